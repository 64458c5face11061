"""Size limits that reject decompression bombs before they are loaded."""

import gzip
import io
import re
import zipfile

from labelkit.core.errors import InputError

MAX_UNCHECKED_BYTES = 64 * 2**20  # any file may expand to this
MAX_EXPANSION_RATIO = 200  # beyond that, at most this many times its own size
MAX_SHEET_CELLS = 50_000_000
MAX_COLUMNS = 100_000
MAX_NESTING_DEPTH = 50

_CELL = re.compile(rb"""<(?:\w+:)?c\s[^>]*?r=["']([A-Z]+)(\d+)""")


def validate_expansion(expanded_bytes: int, stored_bytes: int) -> None:
    """Raise `InputError` if `expanded_bytes` exceeds both limits for a file of `stored_bytes`."""
    if expanded_bytes > max(MAX_UNCHECKED_BYTES, MAX_EXPANSION_RATIO * stored_bytes):
        raise InputError(
            f"It expands to more than {MAX_EXPANSION_RATIO} times its size, which real data does not. "
            "If it is valid, save it uncompressed, as CSV."
        )


def validate_column_count(column_count: int) -> None:
    """Raise `InputError` if `column_count` exceeds `MAX_COLUMNS`."""
    if column_count > MAX_COLUMNS:
        raise InputError(f"It has {column_count:,} columns, and the limit is {MAX_COLUMNS:,}.")


def decompress_gzip(data: bytes) -> bytes:
    """Decompress `data`, validating the expansion after each chunk."""
    compressed, chunks, expanded_bytes = io.BytesIO(data), [], 0
    with gzip.open(compressed) as stream:
        while chunk := stream.read(2**22):
            chunks.append(chunk)
            expanded_bytes += len(chunk)
            validate_expansion(expanded_bytes, compressed.tell())
    return b"".join(chunks)


def validate_workbook(data: bytes) -> None:
    """Validate the expansion and sheet sizes of `data`. Sheets load densely, so one distant cell can cost gigabytes."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        validate_archive(archive, len(data))
        for name in archive.namelist():
            if "worksheets/" in name and (cells := _CELL.findall(archive.read(name))):
                last_column = max(
                    (letters for letters, _ in cells), key=lambda letters: (len(letters), letters)
                )
                width = sum(
                    (letter - 64) * 26**exponent for exponent, letter in enumerate(reversed(last_column))
                )
                if width * max(int(row) for _, row in cells) > MAX_SHEET_CELLS:
                    raise InputError(f"A sheet spans more than {MAX_SHEET_CELLS:,} cells. Save it as CSV.")


def validate_archive(archive: zipfile.ZipFile, stored_bytes: int) -> None:
    """Validate the declared uncompressed size of `archive` against its file size, `stored_bytes`."""
    validate_expansion(sum(member.file_size for member in archive.infolist()), stored_bytes)
