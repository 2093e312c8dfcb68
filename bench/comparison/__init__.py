"""The parts of compare.py. docs/benchmarks.md describes the method."""
