"""`task=anomaly` at a site."""
