"""Simulated data, annotators and label noise, for demos, tests and benchmarks."""
