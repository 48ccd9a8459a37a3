"""Cluster-adaptive aggregation (Section 3.3 of FedCIGAR): which sites are averaged together."""
