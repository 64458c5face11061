"""Feature encoding, folds, and out-of-fold probabilities."""
