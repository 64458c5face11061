"""The texts that spans refer to, and their tokens. In a script without spaces, each character is a token."""

import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from labelkit.core.arrays import IntArray
from labelkit.core.errors import InputError, format_values
from labelkit.data.alignment import set_item_index
from labelkit.data.codes import find_id_indices
from labelkit.io.layouts.names import find_role_columns
from labelkit.io.parsing.cells import to_text
from labelkit.regions.array import Regions, compute_offsets

ASCII_COUNT = 128
_SPACE, _WORD, _SINGLE, _MARK = range(4)
_UNSPACED_SCRIPTS = ("THAI", "LAO", "KHMER", "MYANMAR", "TIBETAN")


@dataclass(frozen=True, eq=False)
class Tokens:
    """The tokens of many texts. Positions count code points in the concatenation of the texts.

    Attributes:
        text_starts: The position of each text, and finally the total length. One separator follows each text.
        starts: The position of each token.
        ends: The position after each token.
        words: Each token's index in `vocabulary`.
    """

    text_starts: IntArray
    starts: IntArray
    ends: IntArray
    words: IntArray
    vocabulary: list[str]

    @cached_property
    def offsets(self) -> IntArray:
        """Text `i` has the tokens `offsets[i]:offsets[i + 1]`."""
        return self.starts.searchsorted(self.text_starts)

    @cached_property
    def rows(self) -> IntArray:
        """The text index of each token."""
        return np.arange(len(self.offsets) - 1).repeat(np.diff(self.offsets))

    def find_token_ranges(self, spans: Regions) -> tuple[IntArray, IntArray]:
        """Return the first token that each of `spans` touches, and the token after its last. Rows must be the texts."""
        starts, limits = self.text_starts[spans.rows, None], self.text_starts[spans.rows + 1, None]
        positions = np.minimum(spans.coordinates.astype(np.int64) + starts, limits)
        first = self.ends.searchsorted(positions[:, 0], "right")
        return first, np.maximum(self.starts.searchsorted(positions[:, 1]), first)

    def get_coordinates(self, first: IntArray, stop: IntArray) -> np.ndarray:
        """Return the start and end, within its text, of each non-empty token range `first:stop`."""
        positions = np.column_stack([self.starts[first], self.ends[stop - 1]])
        return (positions - self.text_starts[self.rows[first], None]).astype(np.float64)


def read_texts(features: Any, items: pd.Index) -> pd.Series | None:
    """Return the text of each of `items`, or a missing value. None if `features` has no text column.

    `features` is a table, a Series, a dict or a sequence by item. A table's column is the one with a name such as
    "text", or else the only one that is not numeric.
    """
    if isinstance(features, dict | list | tuple) or (isinstance(features, np.ndarray) and features.ndim == 1):
        features = pd.Series(features, dtype=object)
    table = features.to_frame() if isinstance(features, pd.Series) else set_item_index(features)
    if not isinstance(table, pd.DataFrame):
        return None
    names = find_role_columns(table, "text")[:1] or list(table.select_dtypes(exclude=["number", "bool"]))
    if len(names) > 1:
        raise InputError(f'Spans refer to one text. Name one of the columns {format_values(names)} "text".')
    if not names:
        return None
    if (rows := find_id_indices(table.index, items)) is None:
        repeated = table.index[table.index.duplicated()]
        raise InputError(f"The ids {format_values(repeated)} appear more than once among the texts.")
    if len(rows) and rows.max() < 0:
        raise InputError(
            f"No text's id ({format_values(table.index, 3)}) is among the items ({format_values(items, 3)})."
        )
    return to_text(table[names[0]]).iloc[rows].set_axis(items).where(rows >= 0).rename("text")


def slice_texts(texts: Iterable[str], ranges: IntArray) -> list[str]:
    """Return of each of `texts` the characters in its row of `ranges`, which has the columns start and end."""
    return [text[start:end] for text, start, end in zip(texts, *ranges.T.tolist(), strict=True)]


def to_code_points(text: str) -> IntArray:
    """Convert `text`, which may have lone surrogates, to an array of 32-bit code points."""
    return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), np.int32)


def concat_code_points(texts: pd.Series) -> tuple[IntArray, IntArray]:
    """Return the code points of `texts`, with a line break after each text, and `Tokens.text_starts`."""
    values = texts.to_numpy(object, na_value="").tolist()
    text_starts = compute_offsets(np.fromiter(map(len, values), np.int64, len(values)) + 1)
    return to_code_points("\n".join([*values, ""])), text_starts


def tokenize_texts(texts: pd.Series) -> Tokens:
    """Split `texts` into runs of letters and digits, and single other characters. A missing text has no token."""
    code_points, text_starts = concat_code_points(texts)
    types = np.zeros(code_points.max(initial=0) + 1, np.uint8)
    types[:ASCII_COUNT] = types[code_points[code_points >= ASCII_COUNT]] = 1
    distinct = np.flatnonzero(types)
    types[distinct] = [_classify_character(chr(code_point)) for code_point in distinct.tolist()]
    current = types.take(code_points)
    previous = np.roll(current, 1)
    is_inside = current != _SPACE
    is_continued = ((current == _WORD) & ((previous == _WORD) | (previous == _MARK))) | (
        (current == _MARK) & (previous != _SPACE)
    )
    starts = np.flatnonzero(is_inside & ~is_continued)
    ends = np.flatnonzero(is_inside & ~np.roll(is_continued, -1)) + 1
    # The buffer alternates between a token and the characters before the next one.
    byte_offsets = 4 * np.append(np.column_stack([starts, ends]), len(code_points))
    buffers = [None, pa.py_buffer(byte_offsets), pa.py_buffer(code_points)]
    pieces = pa.Array.from_buffers(pa.large_binary(), 2 * len(starts), buffers)
    words = pieces.take(np.arange(0, len(pieces), 2)).dictionary_encode()
    separator = "\n".encode("utf-32-le")  # no token has one
    joined = separator.join(words.dictionary.to_numpy(zero_copy_only=False))
    vocabulary = joined.decode("utf-32-le", "surrogatepass").split("\n") if len(words) else []
    return Tokens(text_starts, starts, ends, words.indices.to_numpy().astype(np.int64), vocabulary)


def _classify_character(character: str) -> int:
    if character.isspace():
        return _SPACE
    is_unspaced = unicodedata.name(character, "").startswith(_UNSPACED_SCRIPTS)
    if is_unspaced or unicodedata.east_asian_width(character) == "W":
        return _SINGLE
    if unicodedata.category(character).startswith("M"):
        return _MARK
    return _WORD if character.isalnum() else _SINGLE
