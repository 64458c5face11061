"""Delimited text. Cells are strings, except that large columns of plain decimals may be parsed as floats."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Collection
from contextlib import suppress
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv as arrow_csv

from labelkit.core.errors import InputError
from labelkit.io.formats.contents import FileContents
from labelkit.io.formats.grid import (
    MAX_HEADER_SEARCH_ROWS,
    build_frame_from_rows,
    find_header,
    find_non_data_candidates,
    generate_header,
    normalize_table,
    parse_column_names,
)
from labelkit.io.formats.limits import validate_column_count
from labelkit.io.parsing.cells import NULL_TEXT, TEXT_DTYPE
from labelkit.io.parsing.labels import MISSING_MARKERS
from labelkit.io.parsing.numbers import (
    MAX_TYPE_INFERENCE_ROWS,
    MISSING_NUMBER_SPELLINGS,
    get_decimal_mark,
    is_plain_decimal_column,
)

SEPARATORS = {"\t": "tab", ";": "semicolon", ",": "comma", "|": "bar"}
MAX_HEAD_BYTES = 2**20
ARROW_BLOCK_BYTES = 2**22
MAX_QUOTING_SAMPLE_BYTES = 2**16
_QUOTED_CELL = re.compile(rb'(?:"[^"]*(?:"|$))+')

type TextColumnPredicate = Callable[[str], bool] | None
"""Returns whether the named column must stay text. None keeps all columns as text."""


class Dialect(NamedTuple):
    """A file's text conventions. With `has_bom`, a copy needs a byte-order mark for Excel to read it as UTF-8."""

    separator: str
    newline: str
    has_bom: bool


class _CsvBody(NamedTuple):
    """The rows below the header."""

    data: FileContents
    header: list[str]
    separator: str
    has_quotes: bool

    def build_arrow_arguments(self, float_columns: Collection[int] = ()) -> dict[str, Any]:
        """Open a stream, and build the options that read `float_columns` as floats and the others as text."""
        types = {
            str(column): pa.float64() if column in float_columns else pa.string()
            for column in range(len(self.header))
        }
        return {
            "input_file": self.data.open_stream(),
            "read_options": arrow_csv.ReadOptions(column_names=list(types), block_size=ARROW_BLOCK_BYTES),
            "parse_options": arrow_csv.ParseOptions(
                delimiter=self.separator, newlines_in_values=self.has_quotes
            ),
            "convert_options": arrow_csv.ConvertOptions(
                column_types=types,
                check_utf8=False,
                null_values=MISSING_NUMBER_SPELLINGS,
                decimal_point=get_decimal_mark(self.separator),
            ),
        }


def read_delimited(
    data: FileContents, is_text_column: TextColumnPredicate = None
) -> tuple[pd.DataFrame, str, int]:
    """Parse delimited text, detecting its separator and its header row.

    Args:
        data: The UTF-8 contents.
        is_text_column: Selects by name the columns that must not be parsed as floats.

    Returns:
        The table, the separator, and the number of rows above the header.
    """
    head, separator, rows = _read_head(data)
    title_row_count = find_header(rows)
    header = rows[title_row_count]
    # Arrow is fast, but requires rows of equal length, and extends an unclosed quote to the end of the file.
    quote_count = data.statistics.quote_count
    is_regular = all(len(row) in (0, len(header)) for row in rows[title_row_count:-1])
    is_header_complete = title_row_count + 1 < len(head) or len(data) <= MAX_HEAD_BYTES
    if is_regular and is_header_complete and not quote_count % 2:
        reader = csv.reader(head, delimiter=separator)
        list(islice(reader, title_row_count + 1))
        header_bytes = "".join(head[: reader.line_num]).encode()
        body = _CsvBody(
            data.skip_bytes(len(header_bytes)),
            header,
            separator,
            has_quotes=quote_count > header_bytes.count(b'"'),
        )
        with suppress(pa.ArrowInvalid):
            frame = _read_with_arrow(body, is_text_column)
            if not (body.has_quotes and _has_unclosed_quote(frame, body.data, separator)):
                return normalize_table(frame, header), separator, title_row_count
    all_bytes = data.read()
    if quote_count and (unquoted := _read_without_quoting(all_bytes, separator, title_row_count)) is not None:
        return unquoted, separator, title_row_count
    return _read_ragged_rows(all_bytes, separator, title_row_count), separator, title_row_count


def _read_head(data: FileContents) -> tuple[list[str], str, list[list[str]]]:
    """Return the first lines of `data`, its separator and its first rows."""
    # A cell may hold a whole document.
    csv.field_size_limit(max(csv.field_size_limit(), min(len(data), 2**31 - 1)))
    head = io.StringIO(data.read(MAX_HEAD_BYTES).decode(errors="ignore"), newline="").readlines(
        MAX_HEAD_BYTES
    )
    separator = max(SEPARATORS, key=lambda candidate: _score_separator(_parse_first_rows(head, candidate)))
    return head, separator, _parse_first_rows(head, separator)


def insert_missing_header(data: FileContents, header: bool | None) -> FileContents:
    """Prepend the names from `generate_header` to `data`, if `header` is false, or is None and it has none."""
    _, separator, rows = _read_head(data)
    names = generate_header(rows, header)
    return FileContents(f"{separator.join(names)}\n".encode() + data.read()) if names else data


def is_text_quoted(head: bytes, separator: str) -> bool:
    """Test whether a file quotes every text cell, as R does, so that an unquoted NA is a missing value.

    Args:
        head: The start of the file, of which `MAX_QUOTING_SAMPLE_BYTES` are inspected.
        separator: The cell separator.
    """
    lines = _QUOTED_CELL.sub(b'"', head[:MAX_QUOTING_SAMPLE_BYTES]).splitlines()
    rows = [
        line.decode(errors="ignore").split(separator)
        for line in lines[: -1 if len(head) > MAX_QUOTING_SAMPLE_BYTES else None]
    ]
    cells = {cell.strip() for row in rows if len(row) > 1 for cell in row}
    return '"' in cells and all(
        cell in MISSING_MARKERS or re.fullmatch(r'"|TRUE|FALSE|True|False|-?Inf|[\d\s.,:eE+\-]*', cell)
        for cell in cells
    )


def replace_unquoted_markers(data: FileContents, separator: str) -> FileContents:
    """Replace each unquoted missing-value marker in `data`, whose cells end at `separator`, by `NULL_TEXT`."""
    markers, delimiter = "|".join(map(re.escape, MISSING_MARKERS)), re.escape(separator)
    pattern = re.compile(rf"(?<![^{delimiter}\r\n])(?:{markers})(?![^{delimiter}\r\n])".encode())
    segments = data.read().split(b'"')
    segments[::2] = pattern.sub(NULL_TEXT.encode(), b'"'.join(segments[::2])).split(b'"')
    return FileContents(b'"'.join(segments))


def _parse_first_rows(lines: list[str], separator: str) -> list[list[str]]:
    rows: list[list[str]] = []
    with suppress(csv.Error):  # the rows before the error suffice
        rows.extend(islice(csv.reader(lines, delimiter=separator), MAX_HEADER_SEARCH_ROWS))
    return rows


def _score_separator(rows: list[list[str]]) -> tuple[bool, float]:
    """Return whether most rows have the modal cell count, and a score that increases with their number."""
    widths = Counter(len(row) for row in rows if len(row) > 1)
    if not widths:
        return False, 0
    width, row_count = widths.most_common(1)[0]
    header_index = next(index for index, row in enumerate(rows) if len(row) >= width)
    is_majority = row_count * 2 >= sum(map(bool, rows[header_index:]))
    return is_majority, row_count + (len(rows[header_index]) > width) + 1 - 1 / width


def _read_with_arrow(body: _CsvBody, is_text_column: TextColumnPredicate) -> pd.DataFrame:
    validate_column_count(len(body.header))
    if is_text_column is not None and len(body.data) > ARROW_BLOCK_BYTES:
        float_columns = _find_decimal_columns(body, is_text_column)
        # A single column of decimals may be the labels.
        if len(float_columns) > 1 and (frame := _read_with_floats(body, float_columns)) is not None:
            return frame
    return arrow_csv.read_csv(**body.build_arrow_arguments()).to_pandas(types_mapper=pd.ArrowDtype)


def _find_decimal_columns(body: _CsvBody, is_text_column: Callable[[str], bool]) -> set[int]:
    """Detect decimal columns from the first rows. The first and unnamed columns stay text, for `normalize_table`."""
    reader, batches = arrow_csv.open_csv(**body.build_arrow_arguments()), []
    for batch in reader:
        batches.append(batch)
        if sum(map(len, batches)) >= MAX_TYPE_INFERENCE_ROWS:
            break
    head = pa.Table.from_batches(batches, reader.schema)[:MAX_TYPE_INFERENCE_ROWS]
    decimal_mark = get_decimal_mark(body.separator)
    return {
        column
        for column, name in enumerate(parse_column_names(body.header))
        if column
        and name
        and not is_text_column(name)
        and is_plain_decimal_column(head[column], decimal_mark)
    }


def _read_with_floats(body: _CsvBody, float_columns: set[int]) -> pd.DataFrame | None:
    """Parse `float_columns` as floats, or return None if a later row requires parsing them as text."""
    float_indices, text_indices = sorted(float_columns), sorted(set(range(len(body.header))) - float_columns)
    numbers = bytearray()  # grows in place, so that the matrix is never held twice
    texts = []
    try:
        # Unlike `read_csv`, this does not read far ahead of the parser, and so never holds the whole file.
        for batch in filter(len, arrow_csv.open_csv(**body.build_arrow_arguments(float_columns))):
            cells = batch.select(float_indices)
            block = cells.to_tensor(null_to_nan=True).to_numpy()
            if np.count_nonzero(~np.isfinite(block)) > sum(column.null_count for column in cells.columns):
                return None
            numbers += block.data
            texts.append(batch.select(text_indices))
    except pa.ArrowInvalid:
        return None
    text = pa.Table.from_batches(texts).to_pandas(types_mapper=pd.ArrowDtype).set_axis(text_indices, axis=1)
    if find_non_data_candidates(text, body.header).any():
        return None
    frame = pd.DataFrame(np.frombuffer(numbers).reshape(len(text), -1), columns=float_indices, copy=False)
    return pd.concat([text, frame], axis=1).sort_index(axis=1)


def _has_unclosed_quote(frame: pd.DataFrame, body: FileContents, separator: str) -> bool:
    """Return whether most multiline cells have one row's separator count per line, as after an unclosed quote."""
    if body.count_byte(b"\n") <= len(frame):
        return False
    texts = (column for _, column in frame.items() if column.dtype == TEXT_DTYPE)
    cells = pd.concat([column[column.str.contains("\n", regex=False)] for column in texts])
    separator_counts = cells.str.count(re.escape(separator))
    return bool(
        len(cells)
        and frame.shape[1] > 1
        and (separator_counts == cells.str.count("\n") * (frame.shape[1] - 1)).mean() >= 0.5
    )


def _read_without_quoting(data: bytes, separator: str, title_row_count: int) -> pd.DataFrame | None:
    """Parse quotes as literal text. Return None unless all lines then have equal width and one has an odd quote."""
    lines = [line for line in data.splitlines()[title_row_count:] if line.strip()]
    delimiter = separator.encode()
    if (
        len({line.count(delimiter) for line in lines}) > 1
        or delimiter not in lines[0]
        or not any(line.count(b'"') % 2 for line in lines)
    ):
        return None
    header, *rows = ([_unquote_cell(cell) for cell in line.decode().split(separator)] for line in lines)
    return build_frame_from_rows(header, rows)


def _unquote_cell(cell: str) -> str:
    return cell[1:-1].replace('""', '"') if len(cell) > 1 and cell[0] == cell[-1] == '"' else cell


def _read_ragged_rows(data: bytes, separator: str, title_row_count: int) -> pd.DataFrame:
    text = io.TextIOWrapper(io.BytesIO(data), "utf-8", newline="")
    reader = csv.reader(text, delimiter=separator, strict=True)
    rows: list[list[str]] = []
    line = 0
    try:
        for row in islice(reader, title_row_count, None):
            if rows and any(map(str.strip, row[len(rows[0]) :])):
                raise InputError(
                    f"Line {line + 1} has {len(row)} cells, but the header has {len(rows[0])}. "
                    f"Put quotes around any cell that holds a {SEPARATORS[separator]}."
                )
            rows.append(row)
            validate_column_count(len(rows[0]))
            line = reader.line_num
    except csv.Error as error:
        raise InputError(
            f"Line {line + 1} cannot be read ({error}). Look there for an unmatched quote."
        ) from error
    return build_frame_from_rows(rows[0], rows[1:])
