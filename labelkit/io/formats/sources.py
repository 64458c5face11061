"""Read any supported file as a table, detecting the format from its contents."""

import io
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path, PurePath
from zipfile import BadZipFile, ZipFile

import pandas as pd
import pyarrow as pa
from python_calamine import CalamineError

from labelkit.core.errors import InputError, format_count, format_values, prefix_errors
from labelkit.io.formats.contents import FileContents
from labelkit.io.formats.delimited import (
    MAX_HEAD_BYTES,
    SEPARATORS,
    Dialect,
    TextColumnPredicate,
    insert_missing_header,
    is_text_quoted,
    read_delimited,
    replace_unquoted_markers,
)
from labelkit.io.formats.json_records import read_json
from labelkit.io.formats.limits import decompress_gzip, validate_archive, validate_expansion
from labelkit.io.formats.text import convert_to_utf8
from labelkit.io.formats.workbooks import read_workbook
from labelkit.io.parsing.labels import MISSING_MARKERS

TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx", ".parquet", ".json", ".jsonl", ".gz")
_ZIP_SIGNATURE = b"PK\x03\x04"
_DECODE_ERRORS = (
    EOFError,
    ValueError,
    RuntimeError,
    zlib.error,
    BadZipFile,
    CalamineError,
    pa.ArrowException,
)


@dataclass(frozen=True, eq=False)
class Source:
    """A file's rows. Cells are text, except from Parquet (`typed`) and JSON, whose values keep their types.

    If the reader passed `is_text_column`, other columns of delimited text may be floats.
    """

    path: Path
    frame: pd.DataFrame
    description: str
    dialect: Dialect | None = None
    typed: bool = False
    sheet: str | None = None  # if the user named one, or the workbook has several
    quoted_text: FileContents | None = None  # the delimited text, if it quotes all text cells
    other_sheets: Sequence[str] = ()  # that were read with this one

    @property
    def has_null_type(self) -> bool:
        """Whether the format distinguishes a missing value from the text "NA"."""
        return self.typed or self.quoted_text is not None or self.description.startswith("JSON")

    def mark_nulls(self, columns: Sequence[str] | None = None) -> Source:
        """Replace unquoted markers such as NA by `NULL_TEXT`, if any of `columns` (default: all) has a marker."""
        frame = self.frame if columns is None else self.frame[list(columns)]
        if self.quoted_text is None or self.separator is None:
            return self
        if not any(column.isin(MISSING_MARKERS).any() for _, column in frame.items()):
            return self
        marked = read_delimited(replace_unquoted_markers(self.quoted_text, self.separator))[0]
        return replace(self, frame=marked.set_axis(self.frame.columns, axis=1))

    @property
    def name(self) -> str:
        return self.path.name + (f"#{self.sheet}" if self.sheet else "")

    @property
    def separator(self) -> str | None:
        return None if self.dialect is None else self.dialect.separator


def split_sheet_name(path: str | Path) -> tuple[Path, str | None]:
    """Split a `path` such as "book.xlsx#Votes" into the file and the sheet name, which may be None."""
    file, separator, sheet = str(path).rpartition("#")
    return (Path(file), sheet) if separator and not Path(path).exists() else (Path(path), None)


def is_table_name(path: PurePath) -> bool:
    """Return whether `path` in a directory or archive is a table. Label Studio's storage uses numeric file names."""
    return path.name[0] not in "._~" and (path.suffix.lower() in TABLE_SUFFIXES or path.name.isdigit())


def read_source(
    path: str | Path,
    encoding: str | None = None,
    is_text_column: TextColumnPredicate = None,
    *,
    header: bool | None = True,
) -> Source:
    """Read the one table of a file, and raise `InputError` if it holds several.

    Args:
        path: A file, optionally with "#sheet", or a directory of Parquet shards.
        encoding: The text encoding, or None to detect it.
        is_text_column: Selects the columns of delimited text that must not be parsed as floats.
        header: As in `read_sources`.
    """
    source, *others = read_sources(path, encoding, is_text_column, header=header)
    if others:
        names = [each.path.name for each in (source, *others)]
        raise InputError(
            f"It holds several tables, {format_values(names)}, but one is needed. Unpack it, and name one."
        )
    return source


def read_sources(
    path: str | Path,
    encoding: str | None = None,
    is_text_column: TextColumnPredicate = None,
    *,
    header: bool | None = True,
    all_sheets: bool = False,
) -> list[Source]:
    """Read the table of a file, or each table of a zip archive.

    Args:
        path: A file, optionally with "#sheet", or a directory of Parquet shards.
        encoding: The text encoding, or None to detect it.
        is_text_column: Selects the columns of delimited text that must not be parsed as floats.
        header: Whether delimited text or a sheet has a header row, or None to detect that.
        all_sheets: Whether to read a workbook's sheets with equal columns, instead of asking for one.
    """
    file, sheet = split_sheet_name(path)
    read_contents = partial(
        _read_contents, encoding=encoding, is_text_column=is_text_column, header=header, all_sheets=all_sheets
    )
    with translate_read_errors():
        if file.is_dir() and (shards := sorted(file.glob("*.parquet"))):
            frames = [_read_parquet(shard.read_bytes()) for shard in shards]
            return [Source(file, pd.concat(frames, ignore_index=True), "Parquet", typed=True)]
        data = FileContents.from_path(file)
        if data.read(4) == _ZIP_SIGNATURE and sheet is None:
            with ZipFile(io.BytesIO(data.read())) as archive:
                has_workbook_files = {"[Content_Types].xml", "mimetype"} & set(archive.namelist())
                if not has_workbook_files and file.suffix.lower() != ".xlsx":
                    return _read_archive(file, archive, len(data), read_contents)
        return read_contents(file, data, sheet)


def _read_archive(
    file: Path, archive: ZipFile, stored_bytes: int, read_contents: Callable[..., list[Source]]
) -> list[Source]:
    """Read the tables of `archive` in memory, without extracting them."""
    validate_archive(archive, stored_bytes)
    sources, expanded_bytes = [], 0
    for name in sorted(archive.namelist()):
        if not name.endswith("/") and is_table_name(PurePath(name)):
            with prefix_errors(name):
                data = FileContents(archive.read(name))
                sources += read_contents(file / name.lstrip("/"), data, None)
            # A member may itself be compressed.
            expanded_bytes += max(len(data), int(sources[-1].frame.memory_usage().sum()) // 8)
            validate_expansion(expanded_bytes, stored_bytes)
    if not sources:
        raise InputError(
            f"It is an archive without a table in it. It holds {format_values(archive.namelist())}."
        )
    return sources


def _read_contents(
    file: Path,
    data: FileContents,
    sheet: str | None,
    encoding: str | None,
    is_text_column: TextColumnPredicate,
    header: bool | None,
    all_sheets: bool,
) -> list[Source]:
    if data.read(2) == b"\x1f\x8b":
        data = FileContents(decompress_gzip(data.read()))
    signature = data.read(4)
    if sheet is not None and signature != _ZIP_SIGNATURE:
        raise InputError(f"It is not a workbook, so it has no sheet {sheet!r}.")
    if signature == b"PAR1":
        return [Source(file, _read_parquet(data.read()), "Parquet", typed=True)]
    if signature != _ZIP_SIGNATURE:
        return [_read_text(file, data, encoding, is_text_column, header)]
    tables = read_workbook(data.read(), sheet, header)
    # Sheets with other columns than most hold instructions or a codebook.
    names = max(
        (
            [name for name in tables if tables[name][0].columns.equals(frame.columns)]
            for frame, _ in tables.values()
        ),
        key=len,
    )
    if len(tables) > 1 and not (all_sheets and len(names) > 1):
        raise InputError(
            f'It has several sheets: {format_values(tables, 10)}. Name one: "{file}#{names[0]}".'
        )
    omitted = f", without {format_values(tables.keys() - names)}" if len(names) < len(tables) else ""
    return [
        Source(
            file,
            tables[name][0],
            f"sheet {name!r}{_format_title_rows(tables[name][1])}{omitted}",
            sheet=name if len(names) > 1 else sheet,
            other_sheets=[other for other in names if other != name],
        )
        for name in names
    ]


@contextmanager
def translate_read_errors() -> Iterator[None]:
    """Convert I/O and decoding errors in the block to `InputError`."""
    try:
        yield
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"It cannot be read: {error.strerror or error}.") from error
    except _DECODE_ERRORS as error:
        raise InputError(f"It is damaged, or not text or a table that labelkit reads: {error}.") from error


def _read_text(
    path: Path,
    data: FileContents,
    encoding: str | None,
    is_text_column: TextColumnPredicate,
    header: bool | None,
) -> Source:
    text, encoding = convert_to_utf8(data, encoding)
    is_utf8 = encoding == "utf-8"
    if text.statistics.has_nul:
        raise InputError("It is not text, xlsx or Parquet, or it holds NUL bytes. Save it as CSV in UTF-8.")
    encoding_suffix = "" if is_utf8 else f" in {encoding}"
    suffixes = {suffix.lower() for suffix in path.suffixes[-2:]}
    head = text.read(MAX_HEAD_BYTES)
    has_json_prefix = head[:1000].lstrip().startswith((b"[", b"{")) and not suffixes & {".csv", ".tsv"}
    if head[:1000].strip() and (has_json_prefix or suffixes & {".json", ".jsonl"}):
        return Source(path, read_json(text.read()), f"JSON{encoding_suffix}")
    text = text if header else insert_missing_header(text, header)
    frame, separator, title_row_count = read_delimited(text, is_text_column)
    description = (
        f"{SEPARATORS[separator]}-separated text{encoding_suffix}{_format_title_rows(title_row_count)}"
    )
    newline = "\r\n" if b"\r" in head else "\n"
    dialect = Dialect(separator, newline, has_bom=not is_utf8)
    quoted_text = text if text.statistics.quote_count and is_text_quoted(head, separator) else None
    return Source(path, frame, description, dialect, quoted_text=quoted_text)


def _format_title_rows(row_count: int) -> str:
    return f", with {format_count(row_count, 'row')} above the header" if row_count else ""


def _read_parquet(data: bytes) -> pd.DataFrame:
    from pyarrow import parquet  # slow to import

    file = parquet.ParquetFile(pa.BufferReader(data))
    metadata = file.metadata
    expanded_bytes = sum(
        metadata.row_group(group).total_byte_size for group in range(metadata.num_row_groups)
    )
    validate_expansion(max(expanded_bytes, metadata.num_rows * metadata.num_columns), len(data))
    return convert_parquet_table(file.read())


def convert_parquet_table(table: pa.Table, first_row: int = 0) -> pd.DataFrame:
    """Convert `table`, whose first row has index `first_row` in its file. A stored pandas index becomes a column."""
    table.validate(full=True)
    index_names = {name: "Unnamed: 0" for name in table.column_names if name.startswith("__index_level_")}
    frame = table.replace_schema_metadata().to_pandas(integer_object_nulls=True).rename(columns=index_names)
    # A RangeIndex is stored as metadata, not as a column.
    for index in (table.schema.pandas_metadata or {}).get("index_columns", []):
        if isinstance(index, dict) and (index["name"] or (index["start"], index["step"]) != (0, 1)):
            rows = range(first_row, first_row + len(frame))
            frame.insert(0, index["name"] or "Unnamed: 0", index["start"] + index["step"] * pd.Index(rows))
    return frame
