"""Aggregation of votes into a label and a certainty per item, and an assessment per annotator."""
