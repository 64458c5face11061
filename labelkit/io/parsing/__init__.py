"""Parse cells as ids, labels and numbers."""
