"""Hashes of token sequences. Integer overflow wraps around."""

from functools import reduce

import numpy as np
from pandas.util import hash_array

from labelkit.core.arrays import IntArray

_MULTIPLIER = 0x1E3779B97F4A7C15


def hash_codes(codes: IntArray) -> IntArray:
    """Map each of the integer `codes` to a pseudo-random 64-bit integer."""
    return np.asarray(hash_array(codes, categorize=False)).view(np.int64)


def combine_hashes(*columns: IntArray) -> IntArray:
    """Combine `columns` of 64-bit hashes or codes into one hash per row, which depends on their order."""
    return reduce(lambda combined, column: combined * _MULTIPLIER + column, columns)
