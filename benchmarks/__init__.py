"""Accuracy and speed against the peers. Run one with `python -m benchmarks.NAME`."""
