"""Conversion from pandas to Arrow, and Arrow's memory pool."""

import pandas as pd
import pyarrow as pa


def to_arrow(column: pd.Series | pd.Index) -> pa.ChunkedArray:
    """Convert the values of `column`. `pa.array(series)` looks up attributes, which hashes the whole index."""
    values = pa.array(column.array)
    return values if isinstance(values, pa.ChunkedArray) else pa.chunked_array([values])


def release_arrow_memory() -> None:
    """Return the unused memory of Arrow's pool to the system, so that NumPy can allocate it."""
    pa.default_memory_pool().release_unused()
