"""`audit`: from votes to consensus, annotator verdicts, flags and a curated table."""
