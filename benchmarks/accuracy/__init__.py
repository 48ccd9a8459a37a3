"""Accuracy tables. `python -m benchmarks.accuracy --help` says how to make them."""
