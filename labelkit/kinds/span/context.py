"""The words and the word shapes around spans, as hashes."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from labelkit.core.arrays import IntArray
from labelkit.kinds.span.hashes import combine_hashes, hash_codes
from labelkit.regions.array import Regions, compute_offsets
from labelkit.regions.texts import tokenize_texts


class SpanContexts(NamedTuple):
    """A hash per span. Words are case-folded. A shape covers the tokens on both sides of a boundary, and the gaps."""

    start_shape: IntArray
    end_shape: IntArray
    previous_word: IntArray
    next_word: IntArray
    first_word: IntArray
    last_word: IntArray
    phrase: IntArray


def describe_spans(spans: Regions, texts: pd.Series) -> SpanContexts:
    """Describe `spans`, which has a row for each of `texts`."""
    tokens = tokenize_texts(texts)
    # The last entry stands for the start or the end of a text.
    words = _hash_words(tokens.vocabulary)[np.append(tokens.words, -1)]
    first_shapes, last_shapes = (_get_shapes([word[end] for word in tokens.vocabulary]) for end in (0, -1))
    shapes = pd.factorize(combine_hashes(first_shapes, last_shapes))[0][np.append(tokens.words, -1)]
    first, stop = tokens.find_token_ranges(spans)
    previous = np.where(first > tokens.offsets[spans.rows], first - 1, -1)
    following = np.where(stop < tokens.offsets[spans.rows + 1], stop, -1)
    starts, ends = spans.coordinates.astype(np.int64).T + tokens.text_starts[spans.rows]
    token_starts, token_ends = np.append(tokens.starts, -1), np.append(tokens.ends, -1)
    start_gaps = np.sign(token_starts[first] - starts), (token_ends[previous] == starts).astype(np.int64)
    end_gaps = np.sign(token_ends[stop - 1] - ends), (token_starts[following] == ends).astype(np.int64)
    word_sums = compute_offsets(words)
    return SpanContexts(
        combine_hashes(shapes[previous], shapes[first], *start_gaps),
        combine_hashes(shapes[following], shapes[stop - 1], *end_gaps),
        words[previous],
        words[following],
        words[first],
        words[stop - 1],
        word_sums[stop] - word_sums[first],
    )


def _get_shapes(characters: list[str]) -> IntArray:
    """Return the code point of "A", "a" or "0" for letters and digits, and their own for other `characters`."""
    array = np.array([*characters, " "], dtype="U1")
    conditions = [np.strings.isupper(array), np.strings.isalpha(array), np.strings.isdigit(array)]
    return np.select(conditions, list(b"Aa0"), array.view(np.uint32).astype(np.int64))


def _hash_words(words: list[str]) -> IntArray:
    codes = pd.factorize(np.array([*map(str.casefold, words), ""], dtype=object))[0]
    return hash_codes(codes + 1)
