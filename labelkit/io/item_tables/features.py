"""Read features from a table or matrix."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from labelkit.core.errors import prefix_errors
from labelkit.io.formats.sources import Source
from labelkit.io.item_tables.indexing import read_indexed_source
from labelkit.io.layouts.names import ColumnNames
from labelkit.io.parsing.numbers import parse_numeric_columns


@dataclass(frozen=True, eq=False)
class ItemTable:
    """A table indexed by item, with notes on how it was read."""

    frame: pd.DataFrame
    notes: list[str]


def read_features(
    path: str | Path,
    items: pd.Index | None = None,
    item: ColumnNames = None,
    column_types: Mapping[str, str] | None = None,
    *,
    encoding: str | None = None,
    keeps_text: bool = False,
) -> ItemTable:
    """Read a table, or a matrix from .npy or .npz.

    Args:
        path: The file.
        items: The expected ids, which help to detect the id column. Without them, ids are optional.
        item: The name of the id column, if it is present.
        column_types: A trained model's column types. These columns are never the id, and its categorical and
            text columns are not parsed as numbers.
        encoding: The text encoding, or None to detect it.
        keeps_text: Whether to keep every cell as it was written, because offsets refer to it.
    """
    column_types = column_types or {}
    text_columns = [name for name in column_types if column_types[name] in ("category", "text")]
    with prefix_errors(path):
        source, notes = read_indexed_source(
            path, items, item, encoding, lambda name: keeps_text or name in text_columns, column_types
        )
        if keeps_text:
            return ItemTable(source.frame, notes)
        frame, number_notes = parse_source_numbers(source, source.frame, text_columns)
    return ItemTable(frame, notes + number_notes)


def parse_source_numbers(
    source: Source, frame: pd.DataFrame, text_columns: Collection[str] = ()
) -> tuple[pd.DataFrame, list[str]]:
    """Parse the numeric columns of a table, unless its file format stores types.

    Args:
        source: The file that `frame` comes from.
        frame: A subset of its table.
        text_columns: The columns that stay text.

    Returns:
        The parsed table, and notes.
    """
    return (frame, []) if source.typed else parse_numeric_columns(frame, source.separator, text_columns)
