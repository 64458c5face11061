"""The mean of a per-item score on a test set whose labels may be wrong, with an interval for the population."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri, stdtrit

from labelkit.core.arrays import EPSILON, BoolArray, FloatArray, IntArray
from labelkit.stats.calibration import Z_SCORE_95
from labelkit.stats.sampling import Interval, SampleSums

SIGNIFICANCE_LEVEL = 0.05
# The margin allows for this many label errors of maximum effect that the sample missed, as in the rule of three.
UNSEEN_ERROR_COUNT = 3.0

type ItemScorer = Callable[[IntArray], FloatArray]
"""Returns each item's score, given a true class code for each item."""


class GoldSample(NamedTuple):
    """By item: the gold class code or -1, and whether the item is in the random sample."""

    codes: IntArray
    is_sampled: BoolArray

    @property
    def size(self) -> int:
        """The number of sampled items with a gold label."""
        return int((self.is_sampled & (self.codes >= 0)).sum())


def compute_bonferroni_z_score(comparison_count: int) -> float:
    """Return the z-score at which `comparison_count` two-sided intervals hold together at `SIGNIFICANCE_LEVEL`."""
    return float(ndtri(1 - SIGNIFICANCE_LEVEL / 2 / comparison_count))


def estimate_mean(scores: FloatArray, comparison_count: int = 1) -> tuple[float, float, float]:
    """Return the mean of `scores` with a 95% interval that is simultaneous for `comparison_count` means."""
    mean = float(scores.mean())
    margin = _compute_sampling_margin(mean, float(scores @ scores) / len(scores), scores, comparison_count)
    return mean, mean - margin, mean + margin


def estimate_verified_mean(
    scorer: ItemScorer, given: IntArray, gold: GoldSample, class_codes: IntArray, comparison_count: int = 1
) -> tuple[float, float, float]:
    """Estimate the mean score under the true labels, by prediction-powered inference.

    The score under the given label predicts the score under the gold label. Items whose score is the same under
    every class, such as those on which two models agree, need no estimate. The margins for the gold sample and
    for the test set are added in quadrature.

    Args:
        scorer: The per-item score.
        given: The given class codes.
        gold: The gold labels.
        class_codes: The classes that a true label can have.
        comparison_count: The number of intervals that must hold simultaneously.

    Returns:
        The estimate, and the bounds of its 95% interval.
    """
    given_scores, gold_scores = scorer(given), scorer(np.where(gold.codes >= 0, gold.codes, given))
    min_scores, max_scores = given_scores.copy(), given_scores.copy()
    for code in class_codes:
        scores = scorer(np.full_like(given, code))
        np.minimum(min_scores, scores, out=min_scores)
        np.maximum(max_scores, scores, out=max_scores)
    return correct_mean(given_scores, gold_scores, (min_scores, max_scores), gold, comparison_count)


def correct_mean(
    given_scores: FloatArray,
    gold_scores: FloatArray,
    score_bounds: tuple[FloatArray, FloatArray],
    gold: GoldSample,
    comparison_count: int = 1,
) -> tuple[float, float, float]:
    """Apply the estimator of `estimate_verified_mean` to scores by item.

    Args:
        given_scores: The scores under the given labels.
        gold_scores: The scores under the gold labels, and `given_scores` where there is none.
        score_bounds: Each item's lowest and highest possible score.
        gold: Which items have a gold label, and which are sampled.
        comparison_count: The number of intervals that must hold simultaneously.
    """
    (min_scores, max_scores), has_gold = score_bounds, gold.codes >= 0
    is_variable = min_scores < max_scores
    if not is_variable.any():
        return estimate_mean(given_scores, comparison_count)
    bounds = float(min_scores[is_variable].min()), float(max_scores[is_variable].max())
    has_gold, is_sampled = has_gold[is_variable], gold.is_sampled[is_variable]

    def estimate_moment(power: int, moment_bounds: tuple[float, float]) -> Interval:
        values, predictions = gold_scores**power, given_scores**power
        sums = SampleSums.from_values(values[is_variable], predictions[is_variable], has_gold, is_sampled)
        constant_sum = predictions[~is_variable].sum()
        ends = sums.estimate_mean(moment_bounds)
        return Interval(*((constant_sum + end * sums.row_count) / len(given_scores) for end in ends))

    mean, low, high = map(float, estimate_moment(1, bounds))
    mean_square = float(estimate_moment(2, (0, np.square(bounds).max())).value)
    sampling_margin = _compute_sampling_margin(mean, mean_square, gold_scores, comparison_count)
    unseen_count = UNSEEN_ERROR_COUNT * int((~has_gold).sum()) / max(int((has_gold & is_sampled).sum()), 1)
    min_margins = (
        sum_error_effects(np.abs(end - given_scores)[gold.codes < 0], unseen_count) / len(given_scores)
        for end in (min_scores, max_scores)
    )
    scale = compute_bonferroni_z_score(comparison_count) / Z_SCORE_95
    below, above = (
        float(np.hypot(scale * np.hypot(margin, min_margin), sampling_margin))
        for margin, min_margin in zip((mean - low, high - mean), min_margins, strict=True)
    )
    return mean, mean - below, mean + above


def sum_error_effects(effects: FloatArray, error_count: float) -> float:
    """Return `error_count` times the size-biased mean of `effects`, or their sum if that is less."""
    total = float(effects.sum())
    return min(total, error_count * float(effects @ effects) / (total + EPSILON))


def _compute_sampling_margin(
    mean: float, mean_square: float, scores: FloatArray, comparison_count: int
) -> float:
    """Compute Student's margin with Bonferroni's correction.

    Two pseudo-items of extreme score (Bonett and Price 2012) and a continuity correction keep the level where
    few `scores` differ from 0.
    """
    count, extreme = len(scores), max(float(np.abs(scores).max()), 1)
    sum_of_squares = count * max(mean_square, mean**2) + 2 * extreme**2 - (count * mean) ** 2 / (count + 2)
    quantile = stdtrit(max(count - 1, 1), 1 - SIGNIFICANCE_LEVEL / 2 / comparison_count)
    return float(quantile * np.sqrt(sum_of_squares) + extreme) / count
