"""Find the id column of a table, or match its rows to items by position."""

from collections.abc import Callable, Collection
from dataclasses import replace
from pathlib import Path

import pandas as pd

from labelkit.core.arrays import BoolArray
from labelkit.core.arrow import release_arrow_memory
from labelkit.core.errors import InputError, format_count, format_values
from labelkit.data.codes import find_id_indices, find_indices
from labelkit.io.formats.delimited import TextColumnPredicate
from labelkit.io.formats.sources import Source, read_source
from labelkit.io.item_tables.matrices import is_matrix_path, read_matrix
from labelkit.io.layouts import roles
from labelkit.io.layouts.names import ColumnNames, find_role_columns, normalize_name, parse_names
from labelkit.io.output.files import has_matching_checksum, read_verified_summary
from labelkit.io.parsing.cells import join_id_columns
from labelkit.io.parsing.ids import parse_item_index

# The index of a table without ids has one of these names, so that other tables match it by position.
ROW_INDEX_NAME, TEXT_INDEX_NAME = POSITIONAL_INDEX_NAMES = "row", "text"
MIN_ROW_NUMBER_COVERAGE = 0.99


def read_indexed_source(
    path: str | Path,
    items: pd.Index | None,
    item: ColumnNames,
    encoding: str | None,
    needs_text: Callable[[str], bool],
    non_id_columns: Collection[str] = (),
) -> tuple[Source, list[str]]:
    """Read a table or matrix, and index it as `index_by_item` does.

    Args:
        path: The file.
        items: The expected ids, which help to detect the id column, or None.
        item: The names of the id columns, if the user gave them.
        encoding: The text encoding, or None to detect it.
        needs_text: Selects by name the columns, besides ids, that must not be parsed as floats.
        non_id_columns: Columns that cannot be the id.

    Returns:
        The rows that have an id, and notes on how they were matched.
    """
    if is_matrix_path(path):
        return read_matrix(Path(path), items, is_positional=has_text_ids(items)), []

    def is_id_or_text(name: str) -> bool:
        is_named_id = normalize_name(name) in map(normalize_name, parse_names(item, [name]))
        return is_named_id or bool(find_role_columns([name], "item")) or needs_text(name)

    source = read_table(path, encoding, is_id_or_text)
    frame, notes = index_by_item(source, items, item, non_id_columns), []
    if missing_count := int(frame.index.isna().sum()):
        notes = [f"Left out {format_count(missing_count, 'row')} without an id in {path}."]
    elif items is not None and items.name in POSITIONAL_INDEX_NAMES and frame.index.name == items.name:
        notes = [f"Matched the rows of {path} by position."]
    return replace(source, frame=drop_rows_without_id(frame)), notes


def read_table(path: str | Path, encoding: str | None, needs_text: TextColumnPredicate = None) -> Source:
    """Read one table with `read_source`.

    Args:
        path: The file.
        encoding: The text encoding, or None to detect it. It is ignored for labelkit's own output, which is UTF-8.
        needs_text: Selects by name the columns that must not be parsed as floats.
    """
    if encoding is not None and (read_verified_summary(Path(path)) or has_matching_checksum(Path(path))):
        encoding = "utf-8"
    source = read_source(path, encoding, needs_text)
    release_arrow_memory()
    return source


def drop_rows_without_id(frame: pd.DataFrame) -> pd.DataFrame:
    """Drop the rows of `frame` whose index value is missing."""
    return frame[frame.index.notna()] if frame.index.hasnans else frame


def has_text_ids(items: pd.Index | None) -> bool:
    """Return whether `items` comes from a table without ids, whose texts identify the rows."""
    return items is not None and items.name == TEXT_INDEX_NAME


def is_text_column(frame: pd.DataFrame, name: str) -> bool:
    """Return whether the column `name` of `frame` holds free text, by its name or its cells."""
    return bool(find_role_columns([name], "text")) or roles.is_prose(frame[name])


def index_by_item(
    source: Source, items: pd.Index | None, item: ColumnNames, non_id_columns: Collection[str] = ()
) -> pd.DataFrame:
    """Index the rows by id or, if `source` or the table of `items` has no ids, by position.

    Args:
        source: The table.
        items: The expected ids, which help to detect the id column.
        item: The names of the id columns, if the user gave them.
        non_id_columns: Columns that cannot be the id.
    """
    frame = source.frame
    if frame.empty:
        raise InputError("It has no rows.")
    id_columns, ids = _find_ids(source, items, item, non_id_columns)
    is_text = len(id_columns) == 1 and is_text_column(frame, id_columns[0])
    is_text_index = is_text and (items is None or has_text_ids(items))
    if ids is not None and is_text_index and not ids.hasnans:
        ids = _number_duplicates(ids)
    # A text that serves as the id is still a feature.
    data = frame if is_text_index or (is_text and frame.shape[1] == 1) else frame.drop(columns=id_columns)
    if items is None:
        if ids is None or (is_text and ids.hasnans):
            return frame.rename_axis(ROW_INDEX_NAME)
        return data.set_axis(ids.rename(TEXT_INDEX_NAME if is_text else "item"))
    is_positional = items.name in POSITIONAL_INDEX_NAMES
    if ids is not None and (
        not is_positional or (is_text_index and ids.isin(items).any()) or _is_in_ids(items, ids).all()
    ):
        return data.set_axis(ids)
    if len(frame) == len(items) and (is_positional or items.equals(pd.RangeIndex(len(frame)))):
        return (frame if is_text else data).set_axis(items)
    if is_positional:
        raise InputError(
            f"It has {format_count(len(frame), 'row')}, and there are {len(items):,} labels. Without ids, "
            'rows match by position. Give both tables a column "item", or pass the same table twice.'
        )
    raise InputError(
        f'No column is clearly the item id. Name one of these "item": {format_values(frame.columns, 20)}.'
    )


def _is_in_ids(items: pd.Index, ids: pd.Index) -> BoolArray:
    indices = find_id_indices(ids, items)
    return (find_indices(ids.unique(), items) if indices is None else indices) >= 0


def _number_duplicates(texts: pd.Index) -> pd.Index:
    """Append the occurrence number to repeated texts, so that they match in order."""
    if texts.is_unique:
        return texts
    cells = pd.Series(texts.astype(str))
    occurrence = cells.groupby(cells).cumcount() + 1
    return pd.Index(cells.mask(occurrence > 1, cells + " (" + occurrence.astype(str) + ")"))


def _find_ids(
    source: Source, items: pd.Index | None, item: ColumnNames, non_id_columns: Collection[str]
) -> tuple[list[str], pd.Index | None]:
    """Return the id columns and the parsed ids, or `([], None)`."""
    frame = source.frame
    eligible = {normalize_name(name): name for name in frame if name not in non_id_columns}
    requested = [eligible.get(normalize_name(name), "") for name in parse_names(item, frame)]
    if requested and all(requested):
        cells = join_id_columns([frame[name] for name in requested])
        return requested, parse_item_index(cells, typed=source.typed)
    named = find_role_columns(eligible.values(), "item")
    # A first column with another name is the id only if it is unique and covers some of `items`.
    candidates = named or [
        name
        for name in frame.columns[:1]
        if name not in non_id_columns and frame.shape[1] > 1 and not roles.has_decimals(frame[name])
    ]
    if not candidates:
        return [], None
    ids = {name: parse_item_index(frame[name], typed=source.typed) for name in candidates}
    if len(named) == 1 and not is_text_column(frame, named[0]):
        return named, ids[named[0]]
    coverage = {name: 1.0 if items is None else _is_in_ids(items, ids[name]).mean() for name in ids}
    column = max(coverage, key=coverage.__getitem__)
    min_coverage = MIN_ROW_NUMBER_COVERAGE if items is not None and items.name == ROW_INDEX_NAME else 0
    is_covering = coverage[column] > min_coverage and (named or ids[column].is_unique)
    if is_covering or (named and not is_text_column(frame, column)):
        return [column], ids[column]
    return [], None
