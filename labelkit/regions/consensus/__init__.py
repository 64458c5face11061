"""Consensus regions: cluster the marks, then estimate the existence, class and boundaries of each cluster."""
