"""Serialization of tables and summaries."""

import codecs
import json
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from labelkit.core.arrow import to_arrow
from labelkit.core.partitions import MAX_PARTITION_CELLS, InMemoryPartitions, split_range
from labelkit.io.formats.delimited import Dialect
from labelkit.io.parsing.cells import TEXT_DTYPE, format_cell, to_text
from labelkit.io.parsing.formulas import escape_formulas
from labelkit.io.parsing.numbers import has_decimal_commas

MIN_PARTITION_ROWS = 2_000  # each partition has a fixed cost per column


def write_table(frame: pd.DataFrame, path: Path, dialect: Dialect | None = None) -> None:
    """Write a table as Parquet or CSV.

    Args:
        frame: The table. A named index is the first column.
        path: The destination. Any suffix but ".parquet" selects CSV.
        dialect: The conventions of the CSV file that `frame` was read from. With it, the cells are written back
            unchanged and without the index; otherwise formulas are escaped.
    """
    is_parquet = path.suffix.lower() == ".parquet"
    if dialect is not None and not is_parquet:
        frame = _restore_cells(frame, dialect)
    names = [column.name for column in _list_columns(frame)]
    if is_parquet:
        from pyarrow import parquet  # slow to import

        arrays = [_to_parquet_array(column) for column in _list_columns(frame)]
        parquet.write_table(pa.table(arrays, list(map(format_cell, names))), path)
        return
    serialize = partial(_serialize_csv, dialect)
    max_rows = max(MAX_PARTITION_CELLS // (frame.shape[1] + 1), MIN_PARTITION_ROWS)
    partitions = InMemoryPartitions([frame.iloc[rows] for rows in split_range(len(frame), max_rows)])
    with path.open("wb") as file:
        file.write(codecs.BOM_UTF8 if dialect and dialect.has_bom else b"")
        file.write(serialize(pd.DataFrame([names], dtype=object)))
        file.writelines(partitions.iterate_results(serialize))


def _list_columns(frame: pd.DataFrame) -> list[pd.Series]:
    index = [] if frame.index.name is None else [frame.index.to_series()]
    return [*index, *(column for _, column in frame.items())]


def _restore_cells(frame: pd.DataFrame, dialect: Dialect) -> pd.DataFrame:
    """Restore the empty headers of `frame`, and format its floats, which only added columns hold, as in `dialect`."""
    if has_decimal_commas(frame, dialect.separator):
        floats = frame.select_dtypes("floating").items()
        frame = frame.assign(**{name: to_text(column).str.replace(".", ",") for name, column in floats})
    return frame.rename(columns=lambda name: "" if str(name).startswith("Unnamed: ") else name).rename_axis(
        None
    )


def _serialize_csv(dialect: Dialect | None, frame: pd.DataFrame) -> pa.Buffer:
    separator, newline, _ = dialect or Dialect(",", "\n", has_bom=False)
    columns = []
    for column in _list_columns(frame):
        if dialect is None and isinstance(column.dtype, np.dtype) and column.dtype.kind in "iubf":
            columns.append(pa.chunked_array([pa.array(column, from_pandas=True).cast(pa.string())]))
        else:
            columns.append(_format_cells(column, separator, escapes_formulas=dialect is None))
    lines = pc.binary_join_element_wise(*columns, separator, null_handling="replace")
    return _concatenate_cells(pc.binary_join_element_wise(lines, "", newline))


def _format_cells(column: pd.Series, separator: str, *, escapes_formulas: bool) -> pa.ChunkedArray:
    """Format and quote the cells of `column`. Missing cells stay null, so that no Python loop visits them."""
    if column.dtype != TEXT_DTYPE and (is_missing := column.isna().to_numpy()).any():
        cells = _format_cells(column[~is_missing], separator, escapes_formulas=escapes_formulas)
        return cells.take(pa.array((~is_missing).cumsum() - 1, mask=is_missing))
    text = to_text(column)
    return _quote_cells(to_arrow(escape_formulas(text) if escapes_formulas else text), separator)


def _concatenate_cells(cells: pa.ChunkedArray) -> pa.Buffer:
    values = cells.drop_null().combine_chunks()
    return pc.binary_join(pa.ListArray.from_arrays([0, len(values)], values), "")[0].as_buffer()


def _quote_cells(cells: pa.ChunkedArray, separator: str) -> pa.ChunkedArray:
    """Quote the `cells` that need it. Arrow's writer quotes all text or none, and pandas's is five times slower."""
    content = _concatenate_cells(cells).to_pybytes()  # searching this is much faster than a regex per cell
    if not any(character.encode() in content for character in f'"\r\n{separator}'):
        return cells
    needs_quotes = pc.match_substring_regex(cells, f'["\r\n{separator}]')
    quoted = pc.binary_join_element_wise('"', pc.replace_substring(cells, '"', '""'), '"', "")
    return pc.if_else(needs_quotes, quoted, cells)


def _to_parquet_array(column: pd.Series) -> pa.Array:
    try:
        return pa.array(column, from_pandas=True)
    except pa.ArrowInvalid, pa.ArrowTypeError, OverflowError:  # values of several types
        return pa.array(to_text(column))


def write_json(value: Any, path: Path) -> None:
    """Write `value` to `path` as indented UTF-8 JSON."""
    path.write_text(json.dumps(_to_json_value(value), indent=2, ensure_ascii=False) + "\n", encoding="utf-8")


def _to_json_value(value: Any) -> Any:
    """Convert keys and unknown types to strings, NumPy scalars to Python's, and non-finite numbers to None."""
    if isinstance(value, dict):
        return {str(key): _to_json_value(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_to_json_value(item) for item in value]
    value = value.item() if isinstance(value, np.generic) else value
    if value is None or value is pd.NA or (isinstance(value, float) and not np.isfinite(value)):
        return None
    return value if isinstance(value, str | int | float) else str(value)
