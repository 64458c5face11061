"""Conversion of text files to UTF-8."""

import codecs
import re
from collections import deque

from labelkit.core.errors import InputError
from labelkit.io.formats.contents import FileContents

MAX_DETECTION_BYTES = 2**22
_BYTE_ORDER_MARKS = re.compile(b"(%s)+" % codecs.BOM_UTF8)


def convert_to_utf8(data: FileContents, encoding: str | None) -> tuple[FileContents, str]:
    """Return `data` as UTF-8 without a byte-order mark, and its original `encoding`, which None leaves to chardet."""
    import chardet  # slow to import

    encoding = (
        encoding
        or chardet.detect(
            data.read(MAX_DETECTION_BYTES),
            encoding_era=chardet.EncodingEra.MODERN_WEB,
            max_bytes=MAX_DETECTION_BYTES,
        )["encoding"]
    )
    try:
        encoding = codecs.lookup("utf-8" if encoding in (None, "ascii") else encoding).name
        blocks = codecs.iterdecode(data.iterate_blocks(), encoding)
        if encoding.startswith("utf-8"):
            deque(blocks, maxlen=0)  # validated without a copy in memory
        else:
            data = FileContents("".join(blocks).encode())
    except UnicodeDecodeError as error:
        excerpt = error.object[max(error.start - 20, 0) : error.end + 20]
        raise InputError(
            f"It is not text in {encoding}, at {excerpt!r}. State its encoding with --encoding (encoding= in Python)."
        ) from error
    except LookupError as error:
        raise InputError(f"There is no encoding {encoding!r}. Use a name such as utf-8 or cp1252.") from error
    bom_match = _BYTE_ORDER_MARKS.match(data.read(6))
    return data.skip_bytes(bom_match.end() if bom_match else 0), encoding
