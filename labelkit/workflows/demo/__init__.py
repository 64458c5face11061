"""`labelkit demo`, and the data that the tutorials read."""
