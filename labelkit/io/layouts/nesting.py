"""Flatten nested values: an object becomes columns with dotted paths, and a list becomes rows."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from labelkit.core.errors import InputError, format_values
from labelkit.io.formats.limits import MAX_NESTING_DEPTH, validate_expansion
from labelkit.io.layouts import roles
from labelkit.io.parsing.cells import to_text
from labelkit.io.parsing.labels import parse_literal

KEY_COLUMN = "*"  # holds the part of a column name that a pattern's * matches
MAX_FIELD_COUNT = 50  # an object with more keys, most of which each row lacks, is keyed by ids
# A record with these fields is one answer, which its kind parses.
_REGION_FIELDS = re.compile(r"(start|end)(_?\w+)?|x|y|[xy]_?(min|max|[012])|bbox|points")
_SEPARATOR = re.compile(r"\s*[,;|]\s*|(?<=\b\d) +(?=\d\b)")
_NAME_PARTS = (
    r"(\D*)(\d+)(\D*)",
    r"()(.+)([\W_][^\W_]+)",
    r"(.+[\W_])([^\W_]+)()",
    r"([^.]+\.)([^.]+)(\..+)",
)


def _parse_cell(cell: Any) -> Any:
    if isinstance(cell, str) and cell.startswith(("[", "{")):
        return cell if (value := parse_literal(cell)) is None else value
    return cell.tolist() if isinstance(cell, np.ndarray) else cell


def _parse_head(column: pd.Series) -> list[Any]:
    return [_parse_cell(cell) for cell in roles.list_cells(column, 50)]


def _is_record(value: Any) -> bool:
    return isinstance(value, dict) and sum(bool(_REGION_FIELDS.fullmatch(str(key))) for key in value) < 2


def flatten_objects(frame: pd.DataFrame, max_depth: int = MAX_NESTING_DEPTH) -> pd.DataFrame:
    """Add a column "name.field" for each field of each column of objects, down to `max_depth` levels."""
    for name, column in list(frame.items()) if max_depth else ():
        head = _parse_head(column)
        is_numbers = all(isinstance(cell, list) and all(type(part) is int for part in cell) for cell in head)
        # Lists of one length and one sum are counts by class, not votes.
        is_counts = is_numbers and len(head) > 4 and len({(len(cell), sum(cell)) for cell in head}) == 1
        if not (head and all(map(_is_record, head))) and not (is_counts and 0 in np.ravel(head)):
            continue
        cells = [_parse_cell(cell) for cell in column]
        cells = [dict(enumerate(cell)) if isinstance(cell, list) else cell for cell in cells]
        records = [cell if isinstance(cell, dict) else {} for cell in cells]
        key_count, value_count = len({key for record in records for key in record}), sum(map(len, records))
        is_sparse = key_count > MAX_FIELD_COUNT and (
            len(frame) == 1 or value_count < 0.2 * key_count * len(frame)
        )
        values = [value for record in records[:50] for value in record.values()]
        has_records = all(isinstance(value, dict) and value.keys() & values[0].keys() for value in values)
        has_lists = (
            all(isinstance(value, list) for value in values) and len(set(map(len, values[:key_count]))) > 1
        )
        if is_sparse or (key_count > 1 and (has_records or has_lists)):
            entries = [
                [
                    {"key": key} | (value if isinstance(value, dict) else {"entry": value})
                    for key, value in each
                ]
                for each in map(dict.items, records)
            ]
            frame = frame.assign(**{name: pd.Series(entries, frame.index, object)})
            continue
        validate_expansion(8 * key_count * len(frame), 8 * value_count)
        fields = pd.DataFrame(records, frame.index, dtype=object).add_prefix(f"{name}.")
        fields = flatten_objects(fields.where(fields.notna(), None), max_depth - 1)
        frame = pd.concat([frame, fields.loc[:, ~fields.columns.isin(frame.columns)]], axis=1)
    return frame


def unwrap_document(frame: pd.DataFrame) -> pd.DataFrame:
    """If `frame` is one JSON document with one list of records, return these, followed by its other fields."""
    cells = frame.iloc[0].to_dict() if len(frame) == 1 else {}
    names = [
        name for name, cell in cells.items() if isinstance(cell, list) and cell and all(map(_is_record, cell))
    ]
    if len(names) != 1:
        return frame
    records = pd.DataFrame(cells.pop(names[0]), dtype=object)
    scalars = {
        name: cell
        for name, cell in cells.items()
        if name not in records and not isinstance(cell, list | dict)
    }
    return flatten_objects(records.where(records.notna(), None).assign(**scalars))


def _split_cells(column: pd.Series) -> list[list[Any]]:
    cells = map(_parse_cell, column if column.dtype == object else to_text(column))
    return [
        cell if isinstance(cell, list) else _SEPARATOR.split(str(cell)) if cell or cell == 0 else []
        for cell in cells
    ]


def find_repeated_fields(frame: pd.DataFrame) -> Iterator[tuple[str, ...]]:
    """Find what `expand_rows` can turn into rows: lists of equal lengths, and patterns that match the same keys."""
    groups: dict[Any, list[str]] = defaultdict(list)
    for name, column in frame.items():
        head = _parse_head(column)
        is_joined = all(
            isinstance(cell, str) and len(cell.split()) <= 3 * len(_SEPARATOR.split(cell)) for cell in head
        )
        if any(isinstance(cell, list) for cell in head) or (is_joined and any(map(_SEPARATOR.search, head))):
            lists = _split_cells(column[: roles.MAX_SAMPLE_ROWS // 10])
            if all(_is_record(part) for cell in lists for part in cell if isinstance(part, dict)):
                groups[tuple(map(len, lists))].append(str(name))
    yield from map(tuple, groups.values())
    partitions = {}  # several expressions may find the same columns
    for expression in _NAME_PARTS:
        keys_by_pattern, groups = defaultdict(set), defaultdict(list)
        for parts in filter(None, (re.fullmatch(expression, str(name)) for name in frame)):
            keys_by_pattern[f"{parts[1]}*{parts[3]}"].add(parts[2])
        for pattern, keys in keys_by_pattern.items():
            groups[frozenset(keys)].append(pattern)
        for keys, patterns in groups.items():
            if min(len(keys), len(patterns)) > 1:
                partitions[
                    frozenset(frozenset(each.replace("*", key) for key in keys) for each in patterns)
                ] = tuple(patterns)
    yield from partitions.values()


def _name_positions(cells: pd.Series) -> pd.Series:
    """Convert `cells` such as ["ann", "oak"] to objects, if all are pairs whose two positions share no value."""
    if not all(isinstance(cell, list) and len(cell) == 2 for cell in cells):
        return cells
    is_disjoint = {str(first) for first, _ in cells}.isdisjoint(str(second) for _, second in cells)
    return cells.map(lambda cell: dict(enumerate(cell))) if is_disjoint else cells


def expand_rows(frame: pd.DataFrame, fields: Sequence[str]) -> tuple[pd.DataFrame, list[str]]:
    """Repeat each row once for each element of a repeated field.

    Args:
        frame: The table.
        fields: Columns of parallel lists; or patterns such as "rater*_score", whose matches go into `KEY_COLUMN`.

    Returns:
        The longer table, and the names of the columns that hold the elements.
    """
    if fields[0] in frame:
        lists = [_split_cells(frame[name]) for name in fields]
        lengths = np.max([list(map(len, cells)) for cells in lists], axis=0)
        if is_ragged := [
            row for cells in lists for row, cell in enumerate(cells) if 0 < len(cell) < lengths[row]
        ]:
            raise InputError(
                f"The lists in {format_values(fields)} differ in length on row {is_ragged[0] + 1}."
            )
        rows, source_columns = np.arange(len(frame)).repeat(lengths), list(fields)
        parts = {
            name: pd.Series(
                [
                    part
                    for cell, length in zip(cells, lengths, strict=True)
                    for part in cell or [None] * length
                ],
                dtype=object,
            )
            for name, cells in zip(fields, lists, strict=True)
        }
    else:
        patterns = [re.compile(re.escape(field).replace(r"\*", "(.+)")) for field in fields]
        keys = [match[1] for name in frame if (match := patterns[0].fullmatch(name))]
        keys = [key for key in keys if all(field.replace("*", key) in frame for field in fields)]
        rows = np.tile(np.arange(len(frame)), len(keys))
        source_columns = [field.replace("*", key) for field in fields for key in keys]
        parts = {
            KEY_COLUMN: to_text(pd.Series(keys, dtype=object).repeat(len(frame))).reset_index(drop=True)
        } | {
            field: pd.concat([to_text(frame[field.replace("*", key)]) for key in keys], ignore_index=True)
            for field in fields
        }
        is_filled = np.any([(parts[field] != "").to_numpy(dtype=bool) for field in fields], axis=0)
        rows, parts = (
            rows[is_filled],
            {name: cells[is_filled].reset_index(drop=True) for name, cells in parts.items()},
        )
    elements = flatten_objects(pd.DataFrame({name: _name_positions(cells) for name, cells in parts.items()}))
    parents = (
        frame.drop(columns=[*source_columns, *elements], errors="ignore").take(rows).reset_index(drop=True)
    )
    return pd.concat([parents, elements], axis=1), list(elements)
