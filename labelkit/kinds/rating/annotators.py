"""The table of raters: their coefficients, and their correlation with the true score."""

from functools import partial

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from labelkit.consensus.annotators.verdicts import MIN_COMPARABLE_VOTES, assign_verdicts
from labelkit.core.arrays import EPSILON, FloatArray
from labelkit.core.partitions import Partitions
from labelkit.kinds.rating.model import (
    RatingParameters,
    RatingState,
    compute_natural_parameters,
    compute_squared_residuals,
)
from labelkit.kinds.rating.scale import AffineTransform
from labelkit.stats.sampling import Interval


def estimate_typical_transform(parameters: RatingParameters, vote_counts: FloatArray) -> AffineTransform:
    """Return the median offset and scale, weighted by `vote_counts` × reliability, so that outliers have no effect."""
    signal = np.maximum(parameters.scale, 0) ** 2 * parameters.score_variance
    weight = vote_counts * signal / (signal + parameters.noise_variance) + EPSILON
    return AffineTransform(
        _compute_weighted_median(parameters.offset, weight),
        max(_compute_weighted_median(parameters.scale, weight), 0.1),
    )


def _compute_weighted_median(values: FloatArray, weight: FloatArray) -> float:
    order = values.argsort()
    cumulative_weight = np.cumsum(weight[order]) / weight.sum()
    # Interpolate between two halves of about equal weight.
    return float(values[order][np.searchsorted(cumulative_weight, [0.45, 0.55])].mean())


def assess_rating_annotators(
    states: Partitions[RatingState],
    parameters: RatingParameters,
    vote_counts: FloatArray,
    unstandardize: AffineTransform,
    score_transform: AffineTransform,
    max_z_score: float,
) -> pd.DataFrame:
    """Estimate each rater's quality, which is the correlation of their ratings with the true score.

    It comes from a regression on the leave-one-out scores, so a rater's own ratings cannot raise it, and a
    rater with only similar items gets a wide interval.

    Args:
        states: The fitted partitions.
        parameters: The fitted raters.
        vote_counts: By rater.
        unstandardize: From standardized ratings to ratings.
        score_transform: From the model's scores to ratings.
        max_z_score: `RatingConfig.max_verdict_z_score`.

    Returns:
        A row per rater code, with the columns of `Ratings.annotators`.
    """
    n, x, y, xx, xy, yy, squares = states.sum(partial(_sum_peer_regression_moments, parameters, max_z_score))
    size, score_deviation = n + EPSILON, np.sqrt(parameters.score_variance)
    xx, xy, yy = np.maximum(xx - x * x / size, 0) + 1e-12, xy - x * y / size, yy - y * y / size
    slope, degrees_of_freedom = xy / xx, np.maximum(n - 2, 1)
    noise = np.maximum(squares / size, parameters.noise_variance)
    unexplained = np.maximum((yy - slope * xy) / degrees_of_freedom, noise)
    signal_to_noise = slope * score_deviation / np.sqrt(noise)
    noise_error = np.minimum(unexplained / noise / np.sqrt(2 * degrees_of_freedom), 0.25)
    margin = stdtrit(degrees_of_freedom, 0.975) * np.sqrt(
        unexplained / xx * score_deviation**2 / noise + (signal_to_noise * noise_error) ** 2
    )
    ends = signal_to_noise, signal_to_noise - margin, signal_to_noise + margin
    quality = Interval(*(np.where(n >= MIN_COMPARABLE_VOTES, end / np.hypot(1, end), np.nan) for end in ends))
    center = x.sum() / size.sum()
    coefficients = {
        "offset": unstandardize.transform_scores(parameters.offset + parameters.scale * center)
        - score_transform.transform_scores(center),
        "scale": unstandardize.slope * parameters.scale / score_transform.slope,
        "noise": unstandardize.slope * np.sqrt(noise),
    }
    if score_transform.slope < 0:  # gold shows that the crowd has the scale reversed
        quality = Interval(-quality.value, -quality.high, -quality.low)
    reason_template = "Estimated correlation with the true score is {quality:z.2f}"
    return pd.DataFrame(
        quality.to_columns("quality")
        | {"votes": vote_counts.round().astype(np.int64)}
        | {name: np.where(n > 0, values, np.nan) for name, values in coefficients.items()}
        | assign_verdicts(quality, quality.value, n, reason_template)
    )


def _sum_peer_regression_moments(
    parameters: RatingParameters, max_z_score: float, state: RatingState
) -> FloatArray:
    answers, (precision, weighted_scores) = state.answers, compute_natural_parameters(parameters, state)
    peer_scores = (
        answers.sum_peers(weighted_scores)
        + answers.repeat_per_vote(state.prior_mean) / parameters.score_variance
    ) / (answers.sum_peers(precision) + 1 / parameters.score_variance)
    mean, variance = state.get_moments_with_gold()
    x, y = (
        np.where(answers.repeat_per_vote(variance == 0), answers.repeat_per_vote(mean), peer_scores),
        answers.answer,
    )
    n = answers.weight * answers.repeat_per_vote(state.is_comparable)
    # One mistyped rating must not decide a verdict.
    expected_rating = parameters.offset + parameters.scale * parameters.assignment_means
    max_deviation = max_z_score * np.sqrt(
        parameters.scale**2 * parameters.score_variance + parameters.noise_variance
    )
    y = y.clip(
        (expected_rating - max_deviation)[answers.annotator],
        (expected_rating + max_deviation)[answers.annotator],
    )
    squares = compute_squared_residuals(parameters, state, y)
    return answers.sum_by_annotator(n, n * x, n * y, n * x * x, n * x * y, n * y * y, n * squares)
