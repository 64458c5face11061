"""Tags per token, in the schemes IO, IOB1, IOB2, IOE, BIOES and BILOU."""

import re
from collections.abc import Callable, Iterable
from itertools import pairwise

import numpy as np
import pandas as pd
import pyarrow as pa

from labelkit.core.arrays import IntArray
from labelkit.core.errors import InputError
from labelkit.kinds.span.bio import decode_ranges
from labelkit.kinds.span.formats.offsets import Span
from labelkit.regions.array import compute_offsets

OUTSIDE, UNSEEN = "O", "?"
_TAG = re.compile(r"[O?]|[BIELMSU]([-_].+)?")


def is_tag(value: object) -> bool:
    return isinstance(value, str) and _TAG.fullmatch(value) is not None


def are_tags(values: Iterable[object]) -> bool:
    """Return whether all `values` are tags, and not merely single letters, as the classes of a question may be."""
    distinct = {value if isinstance(value, str) else None for value in values}
    return all(map(is_tag, distinct)) and any(tag == OUTSIDE or len(str(tag)) > 1 for tag in distinct)


def decode_tags(
    tags: pa.Array, token_lengths: IntArray | None, offsets: IntArray, describe_text: Callable[[int], str]
) -> list[list[Span]]:
    """Convert the tags of many texts to a list of spans per text, or raise `InputError` for an invalid tag.

    Args:
        tags: The tag of each token of all texts.
        token_lengths: The spans are in the tokens joined by spaces or, for None, are ranges of token indices.
        offsets: The first token of each text, followed by the token count.
        describe_text: Names the text with an index, for the error message.
    """
    encoded = tags.dictionary_encode()
    codes, names = encoded.indices.to_numpy(), encoded.dictionary.to_pylist()
    if (is_invalid := np.array([not is_tag(name) for name in names], bool)[codes]).any():
        token = int(is_invalid.argmax())
        text = describe_text(int(offsets.searchsorted(token, "right")) - 1)
        raise InputError(f"{text}: {names[codes[token]]!r} is not a tag such as O, B-PER or I-PER.")
    labels, classes = pd.factorize(
        np.array([None if name == OUTSIDE else name[2:] for name in names], object)
    )
    is_inner, is_open = (
        np.array([name[0] in each for name in names], bool)[codes] for each in ("IELM", "BIM")
    )
    labels = labels[codes]
    first, stop = decode_ranges(labels, is_inner & np.roll(is_open, 1), offsets)
    positions = np.arange(len(codes) + 1) if token_lengths is None else compute_offsets(token_lengths + 1)
    text_starts = positions[offsets[offsets.searchsorted(first, "right") - 1]]
    starts, ends = positions[first] - text_starts, positions[stop] - text_starts - (token_lengths is not None)
    class_names = np.array([name or None for name in classes], object)[labels[first]]
    spans = list(map(Span, starts.tolist(), ends.tolist(), class_names, strict=True))
    return [spans[start:end] for start, end in pairwise(first.searchsorted(offsets).tolist())]
