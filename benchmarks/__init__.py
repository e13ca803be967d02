"""Benchmarks. Each runs as `python -m benchmarks.NAME`, on loopback only, and stops by itself."""
