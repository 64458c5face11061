"""Data set and model diagnostics: duplicates, outliers, distribution shift, slices and learning curves."""
