"""F1 and average precision of indicator matrices, of shape (item_count, class_count), with intervals."""

from math import hypot
from typing import NamedTuple

import numpy as np
import pandas as pd

from labelkit.core.arrays import EPSILON, BoolArray, FloatArray
from labelkit.stats.calibration import Z_SCORE_95, compute_wilson_interval
from labelkit.stats.means import compute_bonferroni_z_score, estimate_mean
from labelkit.stats.metrics import Metric, compute_ranking_metrics, compute_scalar_wilson_interval
from labelkit.stats.sampling import Interval

RARE_CLASS_ITEM_COUNT = 10
# Average precision on k positives is too high by up to about this, divided by k + 1.
AVERAGE_PRECISION_BIAS = 0.4


class Estimate(NamedTuple):
    """A metric's 95% interval, and its `influence`: the derivative of the value by each item's weight.

    `rare_class_margin` is the 95% margin from classes with too few items for `influence` to show their variance.
    """

    value: float
    low: float
    high: float
    influence: FloatArray
    rare_class_margin: float = 0

    def estimate_difference(self, other: Estimate, comparison_count: int) -> FloatArray:
        """Return this metric minus `other`, with an interval that is simultaneous for `comparison_count` pairs."""
        scores = self.value - other.value + len(self.influence) * (self.influence - other.influence)
        value, _, high = estimate_mean(scores, comparison_count)
        scale = compute_bonferroni_z_score(comparison_count) / Z_SCORE_95
        margin = hypot(high - value, scale * self.rare_class_margin, scale * other.rare_class_margin)
        return np.array([value, value - margin, value + margin])


def compute_metrics(
    truth: BoolArray, predicted: BoolArray, probabilities: FloatArray | None
) -> tuple[dict[str, Estimate], pd.DataFrame]:
    """Return the overall metrics by name, and a table with a row per class. `truth` must have a positive cell."""
    is_found, is_exact = truth & predicted, (truth == predicted).all(axis=1)
    found_counts, true_counts, predicted_counts = (
        matrix.sum(axis=0).astype(np.float64) for matrix in (is_found, truth, predicted)
    )
    # F1 = 2J / (1 + J) for the Jaccard index J, which is a binomial proportion.
    jaccard = compute_wilson_interval(found_counts, true_counts + predicted_counts - found_counts)
    f1 = Interval(*(2 * end / (1 + end) for end in jaccard))
    influence = np.zeros(len(truth))
    for column in np.flatnonzero(~np.isnan(f1.value)):
        sizes = 1.0 * truth[:, column] + predicted[:, column]
        influence += (2 * is_found[:, column] - f1.value[column] * sizes) / sizes.sum()
    metrics = {
        "micro_f1": _estimate_micro_f1(*count_f1_terms(truth, predicted)),
        "macro_f1": _estimate_macro_average(f1, influence, true_counts),
        "exact_match": Estimate(
            *compute_scalar_wilson_interval(is_exact.sum(), len(truth)),
            (is_exact - is_exact.mean()) / len(truth),
        ),
    }
    columns = {
        "items": true_counts.astype(np.int64),
        "predicted": predicted_counts.astype(np.int64),
        **Interval(*compute_wilson_interval(found_counts, predicted_counts)).to_columns("precision"),
        **Interval(*compute_wilson_interval(found_counts, true_counts)).to_columns("recall"),
        **f1.to_columns("f1"),
    }
    if probabilities is not None:
        ends, influence = np.full((3, truth.shape[1]), np.nan), np.zeros(len(truth))
        for column in np.flatnonzero(true_counts):
            estimate = _estimate_average_precision(truth[:, [column]], probabilities[:, [column]])
            ends[:, column] = estimate[:3]
            influence += estimate.influence
        metrics["micro_average_precision"] = _estimate_average_precision(truth, probabilities)
        metrics["macro_average_precision"] = _subtract_bias(
            _estimate_macro_average(Interval(*ends), influence, true_counts), true_counts[true_counts > 0]
        )
        ends[1] = np.maximum(ends[1] - AVERAGE_PRECISION_BIAS / (true_counts + 1) ** 2, 0)
        columns |= Interval(*ends).to_columns("average_precision")
    return metrics, pd.DataFrame(columns)


def count_f1_terms(truth: BoolArray, predicted: BoolArray) -> tuple[FloatArray, FloatArray]:
    """Return each item's term in the numerator of micro F1, 2 TP, and in its denominator, 2 TP + FP + FN."""
    return 2.0 * (truth & predicted).sum(axis=1), 1.0 * truth.sum(axis=1) + predicted.sum(axis=1)


def _estimate_micro_f1(numerators: FloatArray, denominators: FloatArray) -> Estimate:
    """Apply Wilson's interval to the Jaccard index, at the effective sample size of cells clustered by item."""
    value = float(numerators.sum() / denominators.sum())
    influence = (numerators - value * denominators) / denominators.sum()
    jaccard, variance = value / (2 - value), float(influence @ influence) * (2 / (2 - value) ** 2) ** 2
    size = float(np.count_nonzero(denominators))
    if variance > EPSILON**2:
        size = min(jaccard * (1 - jaccard) / variance, float((denominators - numerators / 2).sum()))
    _, low, high = (2 * end / (1 + end) for end in compute_scalar_wilson_interval(jaccard * size, size))
    return Estimate(value, min(low, value), max(high, value), influence)


def _estimate_average_precision(truth: BoolArray, probabilities: FloatArray) -> Estimate:
    """Rank all cells together. The interval also covers Wilson's on the positives, as the delta method fails on few."""
    with np.errstate(divide="ignore", invalid="ignore"):  # AUROC, which is unused, needs a negative cell
        ranking = compute_ranking_metrics(probabilities.ravel(), truth.ravel())
    influence = ranking.influence[:, 1].take(ranking.cells).reshape(truth.shape).sum(axis=1)
    value, count = min(float(ranking.values[1]), 1), int(truth.sum())
    metric = Metric(value, float(np.linalg.norm(influence)))
    _, low, high = metric.compute_proportion_interval(count, 0.5 / count)
    _, wilson_low, wilson_high = compute_scalar_wilson_interval(value * count, count)
    return Estimate(value, min(low, wilson_low, value), max(high, wilson_high, value), influence)


def _estimate_macro_average(
    by_class: Interval, influence_sum: FloatArray, true_counts: FloatArray
) -> Estimate:
    """Average the classes that have a value.

    Each margin is the larger of the delta method's and the classes' margins in quadrature. The bias of rare classes
    does not average out, so the interval also covers one around the mean of the classes' midpoints.
    """
    values, lows, highs = (end[~np.isnan(by_class.value)] for end in by_class)
    value, influence = float(values.mean()), influence_sum / len(values)
    delta_margin = Z_SCORE_95 * float(np.linalg.norm(influence))
    below, above = (
        max(float(np.linalg.norm(end - values)) / len(values), delta_margin) for end in (lows, highs)
    )
    midpoint = float((lows + highs).mean()) / 2
    margin = max(float(np.linalg.norm(highs - lows)) / 2 / len(values), delta_margin)
    low, high = min(value - below, midpoint - margin), max(value + above, midpoint + margin)
    is_rare = true_counts[~np.isnan(by_class.value)] < RARE_CLASS_ITEM_COUNT
    rare_class_margin = float(np.linalg.norm(np.maximum(highs - values, values - lows)[is_rare])) / len(
        values
    )
    return Estimate(value, max(low, 0), min(high, 1), influence, rare_class_margin)


def _subtract_bias(estimate: Estimate, true_counts: FloatArray) -> Estimate:
    """Lower the lower bound of macro average precision by the mean bias of classes with these `true_counts`."""
    return estimate._replace(
        low=max(estimate.low - float(np.mean(AVERAGE_PRECISION_BIAS / (true_counts + 1))), 0)
    )
