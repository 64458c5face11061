"""Conversion of rows of cells to a table: header detection, and removal of non-data rows and columns."""

import re
from collections.abc import Sequence

import pandas as pd

from labelkit.core.errors import InputError, format_values
from labelkit.io.formats.limits import validate_column_count
from labelkit.io.layouts.roles import is_timestamp
from labelkit.io.parsing.cells import TEXT_DTYPE
from labelkit.io.parsing.formulas import unescape_formula

MAX_HEADER_SEARCH_ROWS = 50


def find_header(rows: Sequence[Sequence[str]]) -> int:
    """Return the index of the first of `rows` with over 70% of the typical count of non-empty cells."""
    # The first cell is not counted, because a saved index leaves it without a name.
    cell_counts = [
        0
        if row and row[0].startswith("# ")
        else any(map(str.strip, row)) + sum(bool(cell.strip()) for cell in row[1:])
        for row in rows[:MAX_HEADER_SEARCH_ROWS]
    ]
    if not any(cell_counts):
        raise InputError("It is empty.")
    typical_count = (
        sorted(cell_counts)[-2] if sum(map(bool, cell_counts)) > 3 else max(cell_counts)
    )  # one row may be overlong
    return next(index for index, count in enumerate(cell_counts) if count > 0.7 * typical_count)


def generate_header(rows: Sequence[Sequence[str]], header: bool | None) -> list[str]:
    """Return "column1", "column2" and so on if the first of `rows` is data, and otherwise no names.

    With `header` None, that row is data if its cells, apart from long texts, are like those below them.
    """
    first, *others = [row for row in rows[:MAX_HEADER_SEARCH_ROWS] if any(row)] or [[]]
    names = [f"column{index + 1}" for index in range(max(map(len, [first, *others])))]
    if header is not None:
        return [] if header else names
    # pandas numbers unnamed columns from 0, and spreadsheets from 1.
    numbers = [cell for cell in first if cell]
    if len(first) < max(len(names), 2) or any(
        numbers == list(map(str, range(start, start + len(numbers)))) for start in (0, 1) if len(numbers) > 2
    ):
        return []
    matches = []
    for index, cell in enumerate(first):
        cells = {row[index] for row in others if index < len(row) and row != first} - {""}
        if cell and not (len(cell.split()) > 2 and len(cells) > len(others) / 10):
            matches.append(_mask_digits(cell) in map(_mask_digits, cells))
    return names if matches and all(matches) and sum(map(bool, first)) > 1 - (len(first) > 2) else []


def _mask_digits(cell: str) -> str:
    return re.sub(r"[0-9a-f]{8,}|-?\d+(\.\d+)?", "#", cell)


def build_frame_from_rows(header: Sequence[str], rows: Sequence[Sequence[str]]) -> pd.DataFrame:
    """Build a normalized table of text with the columns `header`, padding short `rows` with empty cells."""
    width = len(header)
    validate_column_count(width)
    columns = [[row[column] if column < len(row) else "" for row in rows] for column in range(width)]
    return normalize_table(pd.DataFrame(dict(enumerate(columns)), dtype=TEXT_DTYPE), header)


def parse_column_names(header: Sequence[str]) -> list[str]:
    """Strip whitespace and formula escapes from the cells of `header`."""
    return [unescape_formula(name.strip()) for name in header]


def find_non_data_candidates(frame: pd.DataFrame, header: Sequence[str]) -> pd.Series:
    """Return a mask of the rows of `frame` whose first cell suggests an empty row or a repeat of `header`."""
    first = frame.iloc[:, 0]
    return first.isin(["", header[0], "\ufeff" + header[0], "```"]) | first.str.isspace()


def normalize_table(frame: pd.DataFrame, header: Sequence[str]) -> pd.DataFrame:
    """Name the columns, and drop empty rows, empty unnamed columns and repeats of the header.

    Args:
        frame: The cells below the header.
        header: The raw header cell of each column.

    Returns:
        The table with a new range index. An unnamed column is called "Unnamed: " and its index.
    """
    names, is_candidate = parse_column_names(header), find_non_data_candidates(frame, header)
    if is_candidate.any():
        candidates = frame[is_candidate]
        cells = candidates.apply(lambda column: column.str.strip("\ufeff \t`"))
        frame = frame.drop(index=candidates.index[(cells == "").all(axis=1) | (cells == names).all(axis=1)])
    is_used = [
        bool(name) or (frame.iloc[:, column].str.strip() != "").any() for column, name in enumerate(names)
    ]
    columns = pd.Index([name or f"Unnamed: {column}" for column, name in enumerate(names)])[is_used]
    if not columns.is_unique and is_timestamp(frame.iloc[:, 0]):  # a form may repeat a question per item
        occurrences = columns.to_series().groupby(columns).cumcount().to_numpy() + 1
        columns = pd.Index(
            [
                name if occurrence == 1 else f"{name} ({occurrence})"
                for name, occurrence in zip(columns, occurrences, strict=True)
            ]
        )
    if not columns.is_unique:
        raise InputError(
            f"More than one column is named {format_values(columns[columns.duplicated()].unique())}."
        )
    return (frame if all(is_used) else frame.loc[:, is_used]).set_axis(columns, axis=1).reset_index(drop=True)
