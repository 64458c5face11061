"""Intervals of a metric by the delta method, and the ranking metrics of one class with their influence functions."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit, gammaincinv, logit

from labelkit.core.arrays import BoolArray, FloatArray, IntArray
from labelkit.stats.calibration import Z_SCORE_95, compute_wilson_interval


class Metric(NamedTuple):
    """The `standard_error` is the norm of the influence: the value's derivative by each row's weight."""

    value: float
    standard_error: float

    @classmethod
    def from_mean(cls, values: FloatArray) -> Metric:
        return cls(float(values.mean()), float(values.std() / np.sqrt(len(values))))

    def compute_interval(self) -> tuple[float, float, float]:
        margin = Z_SCORE_95 * self.standard_error
        return self.value, max(self.value - margin, 0), self.value + margin

    def compute_upper_bound(self, row_influence: float) -> float:
        """Compute the high end of a gamma interval, with one more row that adds `row_influence` to the value.

        A sum of rare, large losses is skewed, and a sample that lacks them also understates its standard error.
        """
        mean, variance = self.value + row_influence, self.standard_error**2 + row_influence**2
        return float(gammaincinv(mean**2 / variance, 0.975) * variance / mean)

    def compute_proportion_interval(
        self, min_class_size: int, row_influence: float
    ) -> tuple[float, float, float]:
        """Compute an interval on the logit scale; for a value of 0 or 1, Wilson's at `min_class_size`."""
        if not 1e-9 < self.value < 1 - 1e-9:
            return compute_scalar_wilson_interval(self.value * min_class_size, min_class_size)
        margin = (self.compute_interval()[2] - self.value) / (self.value * (1 - self.value))
        low = expit(logit(self.value) - margin)
        loss_bound = Metric(1 - self.value, self.standard_error).compute_upper_bound(row_influence)
        return self.value, max(min(low, 1 - loss_bound), 0), expit(logit(self.value) + margin)


class RankingMetrics(NamedTuple):
    """AUROC and AUPRC of one class; each row's cell; and for each metric, the influence of a row in each cell."""

    values: FloatArray
    cells: IntArray
    influence: FloatArray


def compute_scalar_wilson_interval(successes: float, trials: float) -> tuple[float, float, float]:
    """Return the proportion `successes / trials` with its 95% Wilson interval."""
    value, low, high = np.ravel(compute_wilson_interval(np.array([successes]), np.array([trials])))
    return value, low, high


def compute_ranking_metrics(scores: FloatArray, is_positive: BoolArray) -> RankingMetrics:
    """Compute AUROC and AUPRC, which change only at thresholds: the distinct scores of positive rows.

    Each threshold has three cells: the negatives between it and the one below, then the negatives and positives at it.
    """
    order = scores.argsort()
    scores = scores.take(order)
    is_sorted_positive = is_positive.take(order)
    thresholds, positive_counts = np.unique(scores[is_sorted_positive], return_counts=True)
    starts, ends = (scores.searchsorted(thresholds, side) for side in ("left", "right"))
    del scores
    cells = np.empty(len(order), np.min_scalar_type(3 * len(positive_counts)))
    cells[order] = _assign_threshold_cells(starts, ends, is_sorted_positive, cells.dtype)
    del order

    positive_count, negative_count = positive_counts.sum(), len(cells) - positive_counts.sum()
    true_positives, predicted_positives = np.cumsum(positive_counts[::-1])[::-1], len(cells) - starts
    precision = true_positives / predicted_positives
    negatives_below = (
        1 - (predicted_positives - true_positives - (ends - starts - positive_counts) / 2) / negative_count
    )
    auroc, auprc = (
        positive_counts @ negatives_below / positive_count,
        positive_counts @ precision / positive_count,
    )

    influence = np.empty((3 * len(positive_counts) + 1, 2))
    between, tied_negative, tied_positive = influence[0::3].T, influence[1::3].T, influence[2::3].T
    between[0] = (np.append(true_positives, 0) / positive_count - auroc) / negative_count
    tied_negative[0] = ((true_positives - positive_counts / 2) / positive_count - auroc) / negative_count
    tied_positive[0] = (negatives_below - auroc) / positive_count
    # A row counts in the precision at every threshold that it reaches.
    tied_negative[1] = -np.cumsum(precision * positive_counts / predicted_positives) / positive_count
    between[1] = np.append(0, tied_negative[1])
    tied_positive[1] = (
        precision - auprc + np.cumsum((1 - precision) * positive_counts / predicted_positives)
    ) / positive_count
    return RankingMetrics(np.array([auroc, auprc]), cells, influence)


def _assign_threshold_cells(
    starts: IntArray, ends: IntArray, is_sorted_positive: BoolArray, dtype: np.dtype
) -> IntArray:
    steps = np.zeros(len(is_sorted_positive) + 1, np.uint8)
    steps[starts] = 1
    steps[ends] += 2
    cells: IntArray = np.cumsum(steps[:-1], dtype=dtype)
    cells += is_sorted_positive
    return cells
