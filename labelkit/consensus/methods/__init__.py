"""One published consensus method in each file."""
