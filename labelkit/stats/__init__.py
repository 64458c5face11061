"""Intervals, random samples and multiple testing."""
