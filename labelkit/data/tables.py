"""Convert input tables to pandas, and validate them against the published schemas."""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
import pandas as pd

from labelkit.core.errors import InputError, format_count, format_values


class SupportsToPandas(Protocol):
    """A polars frame, an Arrow table or a Hugging Face dataset."""

    def to_pandas(self) -> Any: ...


type Table = pd.DataFrame | SupportsToPandas
type Matrix = Table | np.ndarray | Sequence[Sequence[Any]]


def to_pandas(table: Any) -> Any:
    """Convert a polars frame, an Arrow table or a Hugging Face dataset to a DataFrame. Return other objects unchanged.

    One of their columns has no ids, so it becomes an array or a list, which is matched by position.
    """
    if hasattr(type(table), "to_pandas"):
        table = table.to_pandas()
        return _to_array(table) if isinstance(table, pd.Series) else table
    return list(table) if isinstance(table, Sequence) and not isinstance(table, str | list | tuple) else table


def _to_array(column: pd.Series) -> np.ndarray:
    """Convert `column` to an array, which is 2-D for a column of vectors."""
    values = column.to_numpy()
    first = next(iter(column.dropna()), None)
    if not (isinstance(first, np.ndarray) and first.dtype.kind == "f"):
        return np.asarray(values)
    missing_vector = np.full_like(first, np.nan)
    try:
        return np.stack([missing_vector if vector is None else vector for vector in values])
    except ValueError as error:
        raise InputError("The vectors in a column must all have the same length.") from error


def validate_table(table: pd.DataFrame, schema: str, noun: str = "item") -> None:
    """Raise `InputError`, naming the failed rows, unless a table satisfies its schema.

    Args:
        table: Some or all of the schema's columns.
        schema: The name of a schema in `labelkit.schemas`.
        noun: What the error message calls a row.
    """
    # pandera takes a quarter of a second to import, which valid votes never need.
    from pandera.errors import SchemaError

    from labelkit import schemas

    try:
        getattr(schemas, schema).select_columns(list(table)).validate(
            table.reset_index(drop=True), inplace=True
        )
    except SchemaError as error:
        failed_rows = table.index[~error.check_output.to_numpy(dtype=bool)].unique()
        raise InputError(
            f"{error.check.error} on {format_count(len(failed_rows), noun)}: {format_values(failed_rows)}. "
            f"{error.check.description}"
        ) from error
