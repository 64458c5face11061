"""One seeded grid of assignment designs × annotator populations, which every kind of answer runs through."""
