"""Spot checks: a random order of the items, and estimates of population means from the gold labels of a sample.

The estimator is prediction-powered inference (Angelopoulos et al. 2023). Each item has a prediction that did not
use its gold label. The sample corrects the mean prediction, so poor predictions widen the interval without bias.
"""

from collections.abc import Callable
from math import ceil
from typing import NamedTuple

import numpy as np
import pandas as pd
from pandas.util import hash_array

from labelkit.core.arrays import EPSILON, BoolArray, FloatArray, IntArray
from labelkit.core.errors import InputError
from labelkit.stats.calibration import Z_SCORE_95, compute_wilson_interval

MAX_SAMPLE_ITEMS = 100_000
MIN_RANDOM_SAMPLE_SIZE = 10  # with fewer, the estimate is shrunk to the predictions
# Residuals of maximum size added to the sample, whose variance is otherwise 0 if every prediction is correct.
PSEUDO_RESIDUAL_COUNT = 0.5

type SumFunction = Callable[[FloatArray], FloatArray]
"""Sums one value per row, over all rows or by group."""


class Interval(NamedTuple):
    """An estimate with its 95% interval; or arrays of them."""

    value: FloatArray
    low: FloatArray
    high: FloatArray

    def to_columns(self, name: str) -> dict[str, FloatArray]:
        """Return the columns `name`, `{name}_low` and `{name}_high`."""
        return {name: self.value, f"{name}_low": self.low, f"{name}_high": self.high}


def compute_sampling_keys(items: pd.Index, seed: int) -> FloatArray:
    """Hash `items` with `seed` to uniform keys in [0, 1], which are independent of row order and partitioning."""
    ids = items.to_numpy() if items.dtype.kind in "iuf" else items.astype(str).to_numpy(dtype=object)
    salt = np.random.default_rng(seed).integers(2**64, dtype=np.uint64)
    return np.asarray(hash_array(hash_array(ids, categorize=False) ^ salt) / 2**64)


def build_sampling_rows(
    items: pd.Index, classes: pd.Index, gold: IntArray, is_sampled: BoolArray, seed: int
) -> pd.DataFrame:
    """Build the candidates for a spot check, to be sorted by descending `key`.

    Args:
        items: The ids.
        classes: The answers that `gold` indexes.
        gold: Each item's gold code, or -1.
        is_sampled: Mask of the items in the random sample. They sort first.
        seed: The seed of the sampling keys.

    Returns:
        The columns `key` and `label`, by item. Items with a gold label outside the random sample are excluded.
    """
    # A skipped item must sort before the last labeled one.
    keys = compute_sampling_keys(items, seed) + is_sampled * (1 + (gold < 0))
    labels = pd.Series(classes.to_numpy(dtype=object)[gold], items, object).where(gold >= 0)
    return pd.DataFrame({"key": keys, "label": labels.array}, items)[is_sampled | (gold < 0)]


def build_spot_check_table(ranked: pd.DataFrame) -> pd.DataFrame:
    """Number `ranked`, the sorted rows of `build_sampling_rows`, from 1 in the column `draw`."""
    return ranked[["label"]].assign(draw=np.arange(1, len(ranked) + 1)).rename_axis("item")


class _MomentSums(NamedTuple):
    """The row count n, and the sums of values y, predictions f and their products."""

    n: FloatArray
    y: FloatArray
    f: FloatArray
    yy: FloatArray
    yf: FloatArray
    ff: FloatArray

    @classmethod
    def from_rows(
        cls, sum_function: SumFunction, rows: BoolArray, y: FloatArray, f: FloatArray
    ) -> _MomentSums:
        y, f = np.where(rows, y, 0.0), np.where(rows, f, 0.0)
        return cls(*map(sum_function, (rows * np.ones_like(f), y, f, y * y, y * f, f * f)))

    @property
    def centered_products(self) -> tuple[FloatArray, FloatArray, FloatArray]:
        """The sums `yy`, `yf` and `ff` about the means."""
        n = np.maximum(self.n, EPSILON)
        return self.yy - self.y**2 / n, self.yf - self.y * self.f / n, self.ff - self.f**2 / n

    @property
    def coefficient(self) -> FloatArray:
        """The least-squares slope of y on f, clipped to [0, 1]."""
        _, yf, ff = self.centered_products
        return np.asarray(np.clip(yf / (ff + 1e-9), 0, 1))

    def add(self, other: _MomentSums) -> _MomentSums:
        return _MomentSums(*map(np.add, self, other, strict=True))

    def impute_constant(self, value: float) -> _MomentSums:
        return self._replace(y=value * self.n, yy=value * value * self.n, yf=value * self.f)

    def impute_predictions(self) -> _MomentSums:
        return self._replace(y=self.f, yy=self.ff, yf=self.ff)


class SampleSums(NamedTuple):
    """Sums of values y and their predictions f, additive over partitions.

    Attributes:
        labelled: Rows in the random sample with a gold value.
        skipped: Rows in the random sample without one.
        selected: Rows with a gold value outside the random sample. They are not used to extrapolate.
        unsampled: All other rows.
    """

    labelled: _MomentSums
    skipped: _MomentSums
    selected: _MomentSums
    unsampled: _MomentSums

    @classmethod
    def from_values(
        cls,
        y: FloatArray,
        f: FloatArray,
        has_gold: BoolArray,
        is_sampled: BoolArray,
        sum_function: SumFunction = np.sum,
    ) -> SampleSums:
        """Sum the moments of four groups of items: sampled or not, with or without gold.

        Args:
            y: Per item, the true value. It counts only where `has_gold`.
            f: Per item, the prediction of `y`.
            has_gold: Mask of the items with a gold label.
            is_sampled: Mask of the random sample, including its skipped items.
            sum_function: Reduces the per-item terms of a group.
        """
        y = y * has_gold
        groups = (
            is_sampled & has_gold,
            is_sampled & ~has_gold,
            ~is_sampled & has_gold,
            ~is_sampled & ~has_gold,
        )
        return cls(*(_MomentSums.from_rows(sum_function, rows, y, f) for rows in groups))

    @property
    def row_count(self) -> FloatArray:
        return np.asarray(sum(group.n for group in self))

    def estimate_mean(self, bounds: tuple[float, float] = (0, 1)) -> Interval:
        """Estimate the mean of y, which lies within `bounds`, over all rows.

        Skipped rows may be missing not at random, so each end of the interval imputes that bound for all of them.

        With n < `MIN_RANDOM_SAMPLE_SIZE` gold values, the sample has the weight (n / `MIN_RANDOM_SAMPLE_SIZE`)²
        against the predictions, and the interval is widened to contain the result.
        """
        skipped, unsampled = self.skipped, self.unsampled
        imputations = skipped.impute_predictions(), *map(skipped.impute_constant, bounds)
        samples = map(self.labelled.add, imputations)
        totals = (
            self.selected.y + sample.y + unsampled.n * _predict_mean(sample, unsampled, bounds)[end]
            for end, sample in enumerate(samples)
        )
        value, low, high = (total / np.maximum(self.row_count, EPSILON) for total in totals)
        # A small sample moves the estimate little, and its interval also covers the predictions.
        gold_sum, unknown_count = self.labelled.y + self.selected.y, skipped.n + unsampled.n
        lower_bound, value_range = bounds[0], bounds[1] - bounds[0] + EPSILON
        weight = np.minimum(self.labelled.n / MIN_RANDOM_SAMPLE_SIZE, 1) ** 2
        unknown_sum = weight * (value * self.row_count - gold_sum) + (1 - weight) * (skipped.f + unsampled.f)
        proportion = np.clip(
            (unknown_sum / np.maximum(unknown_count, EPSILON) - lower_bound) / value_range, 0, 1
        )
        sample_size = np.full_like(proportion, MIN_RANDOM_SAMPLE_SIZE)
        shrunk = (
            (gold_sum + unknown_count * (lower_bound + value_range * end))
            / np.maximum(self.row_count, EPSILON)
            for end in compute_wilson_interval(proportion * MIN_RANDOM_SAMPLE_SIZE, sample_size)
        )
        value, shrunk_low, shrunk_high = (np.where(weight < 1, end, value) for end in shrunk)
        return Interval(value, np.minimum(low, shrunk_low), np.maximum(high, shrunk_high))


def _predict_mean(sample: _MomentSums, others: _MomentSums, bounds: tuple[float, float]) -> Interval:
    """Estimate the mean y of `others` by regression on f, with a Wilson interval at the effective sample size.

    That size is 1 / (D × (1 / sample.n + 1 / others.n)). The design effect D is the residual sum of squares over the
    total, each increased by `PSEUDO_RESIDUAL_COUNT`, and is at most 1.
    """
    n, other_count, (lower_bound, upper_bound) = (
        np.maximum(sample.n, EPSILON),
        np.maximum(others.n, EPSILON),
        bounds,
    )
    (yy, yf, ff), coefficient = sample.centered_products, sample.coefficient
    value_range = upper_bound - lower_bound + EPSILON
    proportion = np.clip(
        (sample.y / n + coefficient * (others.f / other_count - sample.f / n) - lower_bound) / value_range,
        0,
        1,
    )
    residual_sum = (
        np.maximum(yy - 2 * coefficient * yf + coefficient**2 * ff, 0)
        / value_range**2
        * n
        / np.maximum(n - 2, 1)
    )
    observed = np.clip((sample.y / n - lower_bound) / value_range, 0, 1)
    design_effect = np.minimum(
        (residual_sum + PSEUDO_RESIDUAL_COUNT) / (n * observed * (1 - observed) + PSEUDO_RESIDUAL_COUNT), 1
    )
    effective_size = 1 / (design_effect * (1 / n + 1 / other_count))
    return Interval(
        *(
            lower_bound + value_range * end
            for end in compute_wilson_interval(proportion * effective_size, effective_size)
        )
    )


def compute_required_sample_size(
    target_width: float, rate: float, interval: tuple[float, float], sample_size: int, item_count: int
) -> int:
    """Compute how many more gold labels give a 95% interval of `target_width`, with finite population correction.

    Args:
        target_width: The interval's width, as a proportion.
        rate: The estimated proportion, or NaN. It sets the variance if `sample_size` is 0.
        interval: The current interval, which sets the variance otherwise.
        sample_size: The current size of the random sample.
        item_count: The population size.
    """
    if not 0 < target_width < 1:
        raise InputError(
            f"The width must be a proportion between 0 and 1, such as 0.1, not {target_width!r}."
        )
    if sample_size >= item_count:
        return 0
    variance = 0.25 if np.isnan(rate) else max(rate * (1 - rate), target_width / 4)
    if sample_size:
        standard_error = (interval[1] - interval[0]) / 2 / Z_SCORE_95
        variance = standard_error**2 / (1 / sample_size - 1 / item_count) + EPSILON
    return max(ceil(1 / ((target_width / 2 / Z_SCORE_95) ** 2 / variance + 1 / item_count)) - sample_size, 0)
