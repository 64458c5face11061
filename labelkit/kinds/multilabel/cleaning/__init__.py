"""Cleaning of a table with one label set per row. A cell is a pair of an item and a class."""
