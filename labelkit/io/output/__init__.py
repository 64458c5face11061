"""Writing result directories and tables atomically."""
