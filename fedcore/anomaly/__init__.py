"""FedCIGAR: find anomalous graphs by how badly they are reconstructed."""
