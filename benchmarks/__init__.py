"""Benchmarks. Run each as `python -m benchmarks.NAME --data DIR`; docs/benchmarks.md has the results."""
