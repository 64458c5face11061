"""The lower bound on the proportion of wrong labels.

Rank the items by the model's margin. Where classes only overlap, the agreement between labels and predictions
keeps rising toward 1. Wrong labels also affect the most certain items, so agreement reaches a plateau below 1.
Only such a plateau counts as proof.

No upper bound exists without a random sample of gold labels: a model learns the errors that follow the features.
"""

from functools import cache

import numpy as np
from scipy.special import ndtri

from labelkit.confident.config import ConfidentConfig
from labelkit.confident.joint import compute_top_margins
from labelkit.confident.partitions import LabelSample
from labelkit.core.arrays import BoolArray, FloatArray, IntArray, count_code_pairs

BIN_COUNT = 20

# The grid of curves: the disagreement rate on the plateau, the proportion of the rise that the median
# item has made, and the agreement at the decision boundary.
NOISE_RATE_GRID = np.concatenate(
    [[0], np.geomspace(0.002, 0.05, 12), np.arange(6, 30) / 100, np.arange(12, 32) / 40]
)
RISE_GRID = np.concatenate([np.arange(2, 40) / 40, [0.99, 0.9999, 1 - 1e-12]])
BOUNDARY_AGREEMENT_GRID = np.linspace(0.02, 0.5, 7)


def compute_min_error_rate(
    sample: LabelSample, is_learned_class: BoolArray, config: ConfidentConfig
) -> float:
    """Compute the proven error rate of `sample`, using the classes in the mask `is_learned_class`; 0 without proof."""
    predicted, margins = compute_top_margins(sample.probabilities)
    agrees, rows = predicted == sample.labels, is_learned_class[sample.labels] & is_learned_class[predicted]
    if not rows.any():
        return 0.0
    return float(
        _estimate_plateau_noise_rate(agrees[rows], predicted[rows], margins[rows], config) * rows.mean()
    )


def _estimate_plateau_noise_rate(
    agrees: BoolArray, predicted: IntArray, margins: FloatArray, config: ConfidentConfig
) -> float:
    """Estimate a lower bound on the noise rate from the plateau of `agrees` as a function of `margins`.

    Items are binned by the rank u of their margin, and the agreement is fitted on a grid by

        a(u) = s + (1 − η − s) × tanh(b × d(u))

    where d is the distance from the class boundary, s ≤ 0.5 the agreement at the boundary, b the rate of increase and
    η the noise rate. The bound is positive only if the best curve beats every curve with η = 0 by the required
    log-likelihood, and with `config.is_strict` every curve with a late plateau too. `CleanClassifier` is not strict.

    The bound is the lowest η within `config.max_log_likelihood_drop` of the best, minus an allowance for the model's
    own confident errors. It is the larger of two results: that of the pooled class rankings, capped by the best η of
    the global ranking, and the sum over the classes that have an early plateau of their own.

    A model that ranks items poorly, such as naive Bayes on a skewed feature, can produce a false plateau. A true one
    can be missed in a few hundred rows, or if one class is nearly clean and the others are very noisy.
    """
    top_half = (margins + 2 * predicted)[margins >= np.median(margins)]
    if len(np.unique(top_half.round(9))) < min(config.min_distinct_predictions, len(top_half) / 3):
        return 0.0
    overall = _count_by_bin(agrees, np.zeros_like(predicted), margins)[0]
    # Ranking within each class keeps a noisier class from looking less certain.
    by_class = _count_by_bin(agrees, predicted, margins)
    large_classes = by_class[by_class.sum(axis=(1, 2)) >= config.min_class_items]
    # Table 0 has the global ranking, table 1 the pooled class rankings, and each other table one class.
    counts = np.stack([overall, by_class.sum(axis=0), *large_classes])
    sizes = counts.sum(axis=(1, 2))
    log_likelihoods = _compute_relative_log_likelihoods(counts, config.is_strict)
    by_noise_rate = log_likelihoods.max(axis=2)
    late_plateau = log_likelihoods[:, :, config.min_rise_proportion > RISE_GRID].max(axis=(1, 2))
    noise_rates = NOISE_RATE_GRID[by_noise_rate.argmax(axis=1)]
    min_noise_rates = NOISE_RATE_GRID[(by_noise_rate > -config.max_log_likelihood_drop).argmax(axis=1)]
    off_plateau_rates = np.maximum(counts[:, 0].sum(axis=1) / sizes - noise_rates, 0)
    required_drop = config.strict_log_likelihood_drop if config.is_strict else config.max_log_likelihood_drop
    proven = np.maximum(min_noise_rates - config.plateau_model_error_ratio * off_plateau_rates, 0)
    has_drop = _has_top_quintile_drop(counts, config.top_quintile_drop_z_score)
    proven[(by_noise_rate[:, 0] >= -required_drop) | has_drop | has_drop[:2].any()] = 0
    # A class between two others has a plateau without noise, so the global ranking must show it too.
    # An inherently random outcome has a late plateau, if any.
    is_early = not config.is_strict or late_plateau[1] < -config.max_log_likelihood_drop
    pooled_rate = min(proven[1], noise_rates[0]) * is_early
    # Noise in a few classes leaves the top of the global ranking clean, but gives those classes an early plateau.
    is_noisy = (late_plateau < -required_drop) & (noise_rates <= config.max_class_noise_rate)
    return float(max(pooled_rate, (proven * sizes * is_noisy)[2:].sum() / len(agrees)))


def _has_top_quintile_drop(counts: FloatArray, z_score: float) -> BoolArray:
    """Test whether agreement in the top quintile is below that of the two before it by `z_score`."""
    quintiles = counts.reshape(len(counts), 2, 5, -1).sum(axis=3).T
    top, previous = quintiles[4], quintiles[2] + quintiles[3]
    sizes = np.maximum([top.sum(axis=0), previous.sum(axis=0)], 1)
    rate = (top[0] + previous[0]) / sizes.sum(axis=0)
    variance = rate * (1 - rate) * (1 / sizes).sum(axis=0)
    return np.asarray(top[0] / sizes[0] - previous[0] / sizes[1] > z_score * np.sqrt(variance))


def _count_by_bin(agrees: BoolArray, groups: IntArray, margins: FloatArray) -> FloatArray:
    """Count items by (group, agrees, quantile bin of the margin within the group). Ties share a bin."""
    _, value_indices, tie_counts = np.unique(margins + 2 * groups, return_inverse=True, return_counts=True)
    sizes = np.bincount(groups)
    ranks = (tie_counts.cumsum() - tie_counts / 2)[value_indices] - (sizes.cumsum() - sizes)[groups]
    bins = (ranks * BIN_COUNT / sizes[groups]).astype(np.int64)
    return count_code_pairs(2 * groups + agrees, bins, (2 * len(sizes), BIN_COUNT)).reshape(-1, 2, BIN_COUNT)


def _compute_relative_log_likelihoods(counts: FloatArray, strict: bool) -> FloatArray:
    """Compute profile log-likelihoods of shape (table, noise rate, rise), relative to each table's maximum."""
    log_likelihoods = counts.reshape(len(counts), -1).astype(np.float32) @ _build_log_agreement_curves(strict)
    log_likelihoods = log_likelihoods.reshape(len(counts), -1, len(NOISE_RATE_GRID), len(RISE_GRID)).max(
        axis=1
    )
    return np.asarray(log_likelihoods - log_likelihoods.max(axis=(1, 2), keepdims=True))


@cache
def _build_log_agreement_curves(strict: bool) -> FloatArray:
    """Tabulate agreement as a tanh of the distance from the boundary: half-normal or, if `strict`, also uniform."""
    ranks = (np.arange(BIN_COUNT) + 0.5) / BIN_COUNT
    normal, uniform = ndtri(0.5 + ranks / 2) / ndtri(0.75), 2 * ranks
    distances = np.column_stack([normal, uniform] if strict else [normal])[:, :, None, None, None]
    boundary_agreement, noise_rate, rise = np.ix_(BOUNDARY_AGREEMENT_GRID, NOISE_RATE_GRID, RISE_GRID)
    agreement = (
        boundary_agreement + (1 - noise_rate - boundary_agreement) * np.tanh(np.arctanh(rise) * distances)
    ).clip(1e-9, 1 - 1e-9)
    return np.asarray(np.log([1 - agreement, agreement]).reshape(2 * BIN_COUNT, -1), dtype=np.float32)
