"""Sums that the coordinator adds and cannot read: keys, CKKS, packing and routing."""
