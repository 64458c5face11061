"""Find the missing, spurious, mislabelled and misplaced regions of one labeling."""
