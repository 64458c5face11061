"""Data entry errors: a sentinel, a factor of ten, another unit, a wrong sign, or swapped digits."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from labelkit.core.arrays import BoolArray, FloatArray
from labelkit.kinds.rating.cleaning_config import NumberConfig

MAX_DECIMALS = 6
MAX_SWAPPED_DIGITS = 9
MIN_DISTINCT_VALUES = 20  # with fewer, a frequent value is a level of the scale
SENTINEL = "sentinel"
SENTINEL_VALUES = (
    0,
    -1,
    *(sign * (10**digit_count - 1) for digit_count in range(1, 10) for sign in (1, -1)),
    *(-99.9, -999.9, 99.9, 999.9, 9999.9, 99.99, 999.99, -99.99, -999.25, -32768, 32767, 65535, 2**31 - 1),
)
UNIT_FACTORS = {
    ("pounds", "kilograms"): 2.20462,
    ("centimeters", "inches"): 2.54,
    ("kilometers", "miles"): 1.609344,
    ("feet", "meters"): 3.28084,
    ("liters", "gallons"): 3.78541,
    ("square feet", "square meters"): 10.7639,
    ("months", "years"): 12.0,
    ("seconds", "minutes"): 60.0,
}


class Repair(NamedTuple):
    """A hypothesis on how labels became wrong.

    Attributes:
        name: The value of `error_type`.
        candidates: Shape (row_count, candidate_count): the equally likely true values, or NaN.
        slope: |d true value / d label|, which converts the density of a true value to that of the label.
        prior_count: The expected number of such errors in a table, before seeing it.
    """

    name: str
    candidates: FloatArray
    slope: float
    prior_count: float


def count_decimals(values: FloatArray) -> int | None:
    """Count the decimals to which nearly all `values` are rounded; None if more than `MAX_DECIMALS`."""
    for decimals in range(MAX_DECIMALS + 1):
        is_rounded = np.isclose(values.round(decimals), values, 1e-7, 0)  # single precision is enough
        if np.count_nonzero(~is_rounded) <= 0.1 * np.count_nonzero(values):
            return decimals
    return None


def find_special_values(values: FloatArray, config: NumberConfig) -> tuple[FloatArray, BoolArray]:
    """Find the values that no regression describes.

    A conventional sentinel is isolated if it is further from the other values than their interquartile range. It
    is ambiguous if it is separated by a smaller gap, or is far more frequent than any other value. A frequent 0
    is always ambiguous, because it is often a valid value.

    Returns:
        Each row's probability of being a sentinel; and the mask of the rows at a floor or a ceiling, such as the
        zeros of a zero-inflated target.
    """
    distinct, codes, counts = np.unique(values, return_inverse=True, return_counts=True)
    probabilities, is_candidate = np.zeros(len(distinct)), np.isin(distinct, SENTINEL_VALUES)
    others = values[~is_candidate[codes]]
    if len(others) < config.min_row_count:
        return probabilities[codes], np.zeros(len(values), dtype=bool)
    low, lower, upper, high = np.quantile(others, [0.01, 0.25, 0.75, 0.99])
    min_gap = 3 * np.median(np.diff(distinct)) if len(distinct) > 2 else np.inf
    is_spike = (counts >= max(10, 5 * int(counts[~is_candidate].max()))) & (
        len(distinct) > MIN_DISTINCT_VALUES
    )
    for index in np.flatnonzero(is_candidate):
        value = distinct[index]
        if counts[index] > len(values) * (
            config.max_sentinel_proportion if value else config.max_zero_proportion
        ):
            continue
        gap = max(low - value, value - high)
        neighbor_count = np.count_nonzero(np.abs(others - value) < gap / 2)
        is_separate = gap > min_gap and neighbor_count < counts[index] / 4
        is_impossible = value < 0 <= others.min() and value != -others.max()  # unlike a scale of -1, 0 and 1
        # One large value may belong to the tail of a skewed target.
        if is_impossible or (
            is_separate and gap > upper - lower and (counts[index] > 1 or gap > 10 * (high - low))
        ):
            is_ambiguous = value == 0 and counts[index] > config.max_repaired_zero_proportion * len(values)
            probabilities[index] = config.sentinel_probabilities[0 if is_ambiguous else 1]
        elif (is_separate and value <= 0) or (is_spike[index] and gap < 0):
            probabilities[index] = config.sentinel_probabilities[0]
    is_limit, regular = np.zeros(len(distinct), dtype=bool), np.flatnonzero(probabilities == 0)
    if len(regular) > MIN_DISTINCT_VALUES:
        ends = regular[[0, -1]]
        is_limit[ends] = counts[ends] >= max(10, 3 * int(counts[regular[1:-1]].max()))
    return probabilities[codes], is_limit[codes]


def generate_repairs(values: FloatArray, decimals: int | None, *, has_unit: bool) -> Iterator[Repair]:
    """Yield each hypothesis for the labels `values`, which are written with `decimals`.

    Without `has_unit` they are levels of a scale, to which unit conversions do not apply.
    """

    def invert_conversion(name: str, factor: float, prior_count: float, offset: float = 0) -> Repair:
        return Repair(name, (values[:, None] - offset) / factor, 1 / abs(factor), prior_count)

    for factor in (10, 100, 1000):
        yield invert_conversion(f"factor of ten: {factor} times too large", factor, 0.2)
        yield invert_conversion(f"factor of ten: {factor} times too small", 1 / factor, 0.2)
    yield invert_conversion("sign", -1, 0.02)
    if decimals is not None:
        yield Repair("swapped digits", _swap_adjacent_digits(values, decimals), 1.0, 0.05)
    if not has_unit:
        return
    for (small, large), ratio in UNIT_FACTORS.items():
        yield invert_conversion(f"unit: ×{ratio:.3g}, as {small} for {large}", ratio, 0.005)
        yield invert_conversion(f"unit: ÷{ratio:.3g}, as {large} for {small}", 1 / ratio, 0.005)
    yield invert_conversion("unit: Fahrenheit for Celsius", 1.8, 0.005, 32)
    yield invert_conversion("unit: Celsius for Fahrenheit", 1 / 1.8, 0.005, -32 / 1.8)


def _swap_adjacent_digits(values: FloatArray, decimals: int) -> FloatArray:
    """Swap each pair of adjacent digits. A swap that changes nothing, or gives a leading zero, is NaN."""
    integers = np.round(np.abs(values[:, None]) * 10.0**decimals)
    powers = 10.0 ** np.arange(MAX_SWAPPED_DIGITS - 1)
    right, left = integers // powers % 10, integers // (10 * powers) % 10
    swapped = integers + 9 * powers * (right - left)
    is_valid = (left != right) & (integers >= 10 * powers) & (swapped >= 10 * powers)
    return np.where(is_valid, np.sign(values[:, None]) * swapped / 10.0**decimals, np.nan)
