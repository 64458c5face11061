"""Errors, arrays, partitions, seeds and progress, which every other package uses."""
