"""Readers, schema, named benchmarks, partitions and generated examples."""
