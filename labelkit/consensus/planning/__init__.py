"""Which votes to collect next: the value of a vote, and its assignment to an annotator."""
