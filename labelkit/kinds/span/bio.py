"""Convert between ranges of tokens and a tag per token."""

import numpy as np

from labelkit.core.arrays import BoolArray, IntArray
from labelkit.regions.array import expand_ranges


def encode_ranges(first: IntArray, stop: IntArray, labels: IntArray, token_count: int) -> IntArray:
    """Encode the token ranges `first:stop` with the class codes `labels`. A later range overwrites an earlier one.

    Returns:
        For each of `token_count` tokens: 0 outside, 2k + 1 at the start of a range of class k, and 2k + 2 inside it.
    """
    lengths = stop - first
    indices, tags = expand_ranges(first, lengths), np.zeros(token_count, np.int64)
    tags[indices] = (2 * labels + 1).repeat(lengths) + (indices > first.repeat(lengths))
    return tags


def decode_ranges(labels: IntArray, can_continue: BoolArray, offsets: IntArray) -> tuple[IntArray, IntArray]:
    """Return the first token of each range, and the token after its last.

    Args:
        labels: Each token's class code, or -1 outside.
        can_continue: Whether a token's tag joins it to the previous token, if that has the same class.
        offsets: The first token of each text, followed by the token count. No range crosses one.
    """
    is_continued = np.append(can_continue & (labels == np.roll(labels, 1)), False)
    is_continued[offsets] = False
    is_inside = labels >= 0
    return np.flatnonzero(is_inside & ~is_continued[:-1]), np.flatnonzero(is_inside & ~is_continued[1:]) + 1
