"""Coefficients of the form 1 − observed / expected disagreement, with delta-method intervals."""

from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from labelkit.core.arrays import FloatArray, IntArray
from labelkit.stats.calibration import Z_SCORE_95

MIN_INTERVAL_ITEMS = 5


class Coefficient(NamedTuple):
    """A value with its 95% interval. Where it is undefined, the numbers are NaN and `reason` says why."""

    value: float
    low: float
    high: float
    reason: str = ""


TOO_FEW_ITEMS_REASON = f"A confidence interval needs at least {MIN_INTERVAL_ITEMS} items."
NO_OVERLAP_COEFFICIENT = Coefficient(
    np.nan, np.nan, np.nan, "Undefined: no item has votes from two annotators."
)
ZERO_VARIANCE_COEFFICIENT = Coefficient(
    np.nan, np.nan, np.nan, "Undefined: every compared vote is for one class."
)


def estimate_coefficient(
    observed: FloatArray,
    expected: FloatArray,
    vote_counts: FloatArray | None = None,
    max_distance: float = 1.0,
    clusters: IntArray | None = None,
) -> Coefficient:
    """Estimate 1 − Σ `observed` / Σ `expected`.

    Args:
        observed: Per item, the observed disagreement.
        expected: Per item, the disagreement expected by chance.
        vote_counts: Per item; given where `expected` is quadratic in the votes, as for alpha and kappa.
        max_distance: The distance of a typical disagreement, for the interval of a sample without variance.
        clusters: Per item, a code that dependent items share. The interval then treats a cluster as one item.

    Returns:
        The coefficient with its 95% interval.
    """
    if not len(observed):
        return NO_OVERLAP_COEFFICIENT
    if clusters is not None:
        clusters = np.unique(clusters, return_inverse=True)[1]
        observed, expected = (
            np.bincount(clusters, values).astype(np.float64) for values in (observed, expected)
        )
        vote_counts = None if vote_counts is None else np.bincount(clusters, vote_counts).astype(np.float64)
    if expected.mean() < 1e-12:
        return ZERO_VARIANCE_COEFFICIENT
    ratio = observed.sum() / expected.sum()
    if len(observed) < MIN_INTERVAL_ITEMS:
        return Coefficient(float(1 - ratio), np.nan, np.nan, TOO_FEW_ITEMS_REASON)
    linearized = (
        expected if vote_counts is None else 2 * expected - vote_counts * expected.sum() / vote_counts.sum()
    )
    influence = (observed - ratio * linearized) / expected.mean()
    quantile = Z_SCORE_95 if clusters is None else stdtrit(len(observed) - 1, 0.975)
    margin = quantile * influence.std(ddof=1) / np.sqrt(len(observed))
    if margin < 1e-9:  # zero sample variance: use the rule of three
        max_influence = float(
            max_distance * (1 if vote_counts is None else vote_counts.mean()) / expected.mean()
        )
        margin = 3 / len(observed) * max(max_influence, 1)
    min_value = 0.0 if vote_counts is None else -1.0
    return Coefficient(
        float(1 - ratio), float(max(1 - ratio - margin, min_value)), float(min(1 - ratio + margin, 1))
    )
