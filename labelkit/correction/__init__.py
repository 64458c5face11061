"""Correction of unchecked labels from gold labels, for both `clean` and `audit`."""
