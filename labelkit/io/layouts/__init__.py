"""Table layouts, and the role of each column.

`nesting` flattens JSON. `long_readings` and `matrix_readings` generate candidate readings, which are scored with
`names`, `roles` and `evidence`. `selection` chooses one or offers several, and `reshaping` extracts its votes.
"""
