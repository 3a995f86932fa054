"""Benchmarks against other libraries. `make bench` runs them, and docs/performance.md gives the method."""
