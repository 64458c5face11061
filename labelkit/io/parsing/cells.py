"""Convert cells of any type to text."""

import json
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from labelkit.core.arrays import IntArray
from labelkit.core.arrow import to_arrow
from labelkit.core.errors import InputError

TEXT_DTYPE = pd.ArrowDtype(pa.string())
NULL_TEXT = "<NA>"  # stands for an unquoted NA in a file that quotes all text
INTEGER = re.compile(r"(0|-?[1-9]\d{0,17})", re.ASCII)
# 1, 1.0 or 1,0; but 1,000 may be a thousand.
WHOLE_NUMBER = re.compile(rf"{INTEGER.pattern}(?:\.0+|,00?)?", re.ASCII)
_ARROW_TYPES = {"string": pa.string(), "empty": pa.string(), "integer": pa.int64()}  # by inferred type
_JSON_ENCODER = json.JSONEncoder(ensure_ascii=False, default=str)


def format_cell(value: Any) -> str:
    """Format `value` as text: "" if it is missing, JSON for a collection, and an integral float as an integer."""
    if type(value) is str or type(value) is int:
        return str(value)
    if isinstance(value, float):
        return "" if value != value else str(int(value)) if value.is_integer() else repr(float(value))
    if isinstance(value, list | dict | np.ndarray):
        value = value.tolist() if isinstance(value, np.ndarray) else value
        return _JSON_ENCODER.encode(value)
    return "" if value is None or value is pd.NA or value is pd.NaT else str(value)


def format_label_set(names: Iterable[Any]) -> str:
    """Join `names` with "|", or format them as JSON if a name contains "|"."""
    texts = [format_cell(name) for name in names]
    return format_cell(texts) if any("|" in text for text in texts) else "|".join(texts)


def to_text(column: pd.Series) -> pd.Series:
    """Convert `column` to `TEXT_DTYPE`, with "" for missing values."""
    if column.dtype == TEXT_DTYPE:
        return column
    try:
        cells = _convert_cells(column).cast(pa.string())
    except UnicodeEncodeError as error:
        raise InputError(f"Some text is not valid Unicode: {error}.") from error
    values = pd.arrays.ArrowExtensionArray(cells.fill_null("") if cells.null_count else cells)
    return pd.Series(values, column.index, name=column.name, copy=False)


def _convert_cells(column: pd.Series) -> pa.Array | pa.ChunkedArray:
    """Convert `column` to Arrow values whose cast to text equals `format_cell`, without a loop where possible."""
    dtype = column.dtype
    if isinstance(dtype, pd.StringDtype) or (dtype.kind in "iu" and not isinstance(dtype, pd.SparseDtype)):
        return to_arrow(column)
    if pd.api.types.is_object_dtype(dtype):
        if arrow_type := _ARROW_TYPES.get(pd.api.types.infer_dtype(column)):
            with suppress(OverflowError, pa.ArrowInvalid, pa.ArrowTypeError):
                return pa.array(column.to_numpy(), arrow_type, from_pandas=True)
    elif dtype == np.float64:
        with suppress(pa.ArrowInvalid):  # unless all are integral
            return pa.array(column.to_numpy(), from_pandas=True).cast(pa.int64())
    elif pd.api.types.is_string_dtype(column):
        return to_arrow(column.astype(TEXT_DTYPE))
    return pa.array([format_cell(cell) for cell in column], pa.string())


def join_id_columns(columns: Sequence[pd.Series]) -> pd.Series:
    """Join `columns` into ids such as "doc7 | gpt". An id is empty if all its parts are."""
    if len(columns) == 1:
        return columns[0]
    ids, *others = (to_text(column).str.strip() for column in columns)
    for other in others:
        ids = ids + " | " + other
    return ids.mask(ids.str.strip(" |") == "", "")


def factorize_text(text: pd.Series) -> tuple[IntArray, pd.Index]:
    """Return codes and distinct values of `text`. `pandas.factorize` would hash them twice to join Arrow's chunks."""
    chunks = to_arrow(text).dictionary_encode().chunks
    if not chunks:
        return np.zeros(0, dtype=np.int32), pd.Index([], dtype=TEXT_DTYPE)
    return np.concatenate([chunk.indices for chunk in chunks]), pd.Index(
        pd.arrays.ArrowExtensionArray(chunks[-1].dictionary)
    )
