"""Reading the files that people have, and writing results safely."""
