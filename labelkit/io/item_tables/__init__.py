"""Tables with one row per item: features, labels, gold labels and predictions."""
