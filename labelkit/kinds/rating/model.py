"""The rating model: rating = rater's offset + rater's scale × item's score + Student-t noise.

Ratings are standardized first. Offsets, scales and noise variances have empirical Bayes priors.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from labelkit.consensus.answers import AnswerPartition, GoldRows
from labelkit.consensus.em import EmRun, PosteriorChange, run_em
from labelkit.core.arrays import EPSILON, FloatArray
from labelkit.core.partitions import Partitions
from labelkit.kinds.rating.config import RatingConfig


class RatingParameters(NamedTuple):
    """Arrays by rater, and scalars for all raters, in standard units.

    Attributes:
        assignment_means: `RatingDesign.assignment_means`. Scores are shrunk toward this, and not towards the mean
            of all, so that a team with better items is not taken for lenient.
        coefficient_variance: The variance of each rater's offset and scale, as it affects a rating.
        degrees_of_freedom: The degrees of freedom of the noise.
    """

    offset: FloatArray
    scale: FloatArray
    noise_variance: FloatArray
    assignment_means: FloatArray
    coefficient_variance: FloatArray
    score_variance: float
    degrees_of_freedom: float

    @property
    def rating_weights(self) -> FloatArray:
        """By rater, scale / variance: the weight of a rating, less its offset, in the score."""
        return self.scale / (self.noise_variance + self.coefficient_variance)


@dataclass(frozen=True, eq=False)
class RatingState:
    """The posterior of each item's score from its ratings alone, and each rating's weight against outliers."""

    answers: AnswerPartition
    gold: GoldRows
    mean: FloatArray
    variance: FloatArray
    prior_mean: FloatArray
    robust_weights: FloatArray

    @classmethod
    def from_means(cls, answers: AnswerPartition) -> RatingState:
        """Initialize each item of `answers` at its mean rating."""
        gold = GoldRows(np.zeros(0, dtype=np.int64), np.zeros(0))
        vote_counts = answers.sum_by_item(answers.weight)
        mean = answers.sum_by_item(answers.weight * answers.answer) / vote_counts
        scatter = answers.sum_by_item(answers.weight * (answers.answer - answers.repeat_per_vote(mean)) ** 2)
        variance = scatter / np.maximum(vote_counts - 1, 1) / vote_counts
        return cls(
            answers, gold, mean, variance, np.zeros(len(mean)), np.ones(len(answers.answer), np.float32)
        )

    @property
    def is_comparable(self) -> FloatArray:
        """By item, 1 where a rating can be compared with anything."""
        return self.gold.override_estimates(self.answers.is_overlapped.astype(np.float64), 1.0)

    @property
    def rating_weights(self) -> FloatArray:
        """By rating, its robust weight times its proportion of an independent vote."""
        return self.robust_weights * self.answers.independent_weight

    def get_moments_with_gold(self) -> tuple[FloatArray, FloatArray]:
        """Return `mean` and `variance`, with the gold rating and 0 for items that have gold."""
        return self.gold.override_estimates(self.mean), self.gold.override_estimates(self.variance, 0.0)


class _SufficientStatistics(NamedTuple):
    """By rater, the moments of score x and rating y under the robust weights w; and sums over the comparable items."""

    vote_counts: FloatArray
    score_sums: FloatArray
    w: FloatArray
    x: FloatArray
    xx: FloatArray
    y: FloatArray
    xy: FloatArray
    yy: FloatArray
    item_count: float
    scatter: float


def fit_rating_model(
    initial_states: Partitions[RatingState],
    rounding_variance: float,
    assignment_means: FloatArray,
    degrees_of_freedom: float,
    config: RatingConfig,
) -> EmRun[RatingState, RatingParameters]:
    """Fit the raters and the scores by EM.

    Args:
        initial_states: The partitions.
        rounding_variance: The variance that rounding to levels adds, which is the minimum noise variance.
        assignment_means: As in `RatingParameters`.
        degrees_of_freedom: As in `RatingParameters`.
        config: The hyperparameters.

    Returns:
        The final states and parameters.
    """
    m_step = partial(_run_m_step, config, rounding_variance, assignment_means, degrees_of_freedom)
    return run_em(
        initial_states,
        _compute_statistics,
        m_step,
        _run_e_step,
        max_iter=config.max_iterations,
        tol=config.convergence_tolerance,
    )


def _compute_statistics(state: RatingState) -> _SufficientStatistics:
    answers, is_comparable = state.answers, state.is_comparable
    mean, variance = state.get_moments_with_gold()
    item_moments = is_comparable, is_comparable * mean, is_comparable * (mean**2 + variance)
    weights = answers.weight * state.robust_weights
    matrix, sums = answers.build_matrix(answers.weight).T, []
    # Each answer value is summed against that many of the item moments 1, x and x².
    for values, moment_count in [
        (answers.weight, 2),
        (weights, 3),
        (weighted_ratings := weights * answers.answer, 2),
        (weighted_ratings * answers.answer, 1),
    ]:
        matrix.data = values
        sums += [matrix @ moment for moment in item_moments[:moment_count]]
    scatter = is_comparable @ ((mean - state.prior_mean) ** 2 + variance)
    return _SufficientStatistics._make([*sums, is_comparable.sum(), scatter])


def _run_m_step(
    config: RatingConfig,
    rounding_variance: float,
    assignment_means: FloatArray,
    degrees_of_freedom: float,
    sums: _SufficientStatistics,
) -> RatingParameters:
    n, score_sums, w, x, xx, y, xy, yy, item_count, scatter = sums
    offset, scale = np.zeros(len(n)), np.ones(len(n))
    offset_prior_variance = scale_prior_variance = config.initial_prior_variance
    coefficient_squares, has_votes = np.zeros(len(n)), n > 0
    for _ in range(5):
        squares = (
            yy
            - 2 * (offset * y + scale * xy - offset * scale * x)
            + offset**2 * w
            + scale**2 * xx
            + coefficient_squares
        )
        pooled_variance = max(squares.sum() / (n.sum() + EPSILON), rounding_variance)
        noise = np.maximum(
            (squares + config.prior_vote_count * pooled_variance) / (n + config.prior_vote_count),
            rounding_variance,
        )
        # Each rater's coefficients are a ridge regression toward offset 0 and scale 1.
        offset_precision = w + noise / offset_prior_variance
        scale_precision = xx + noise / scale_prior_variance
        determinant = offset_precision * scale_precision - x**2
        offset = (scale_precision * (y - x) - x * (xy - xx)) / determinant
        scale = 1 + (offset_precision * (xy - xx) - x * (y - x)) / determinant
        offset_variance = noise * scale_precision / determinant
        scale_variance = noise * offset_precision / determinant
        coefficient_squares = w * offset_variance + xx * scale_variance - 2 * noise * x**2 / determinant
        offset_prior_variance = _estimate_prior_variance((offset**2 + offset_variance)[has_votes], config)
        scale_prior_variance = _estimate_prior_variance(
            ((scale - 1) ** 2 + scale_variance)[has_votes], config
        )
    # Parameter expansion: only the priors identify the scores' location and scale, so plain EM converges slowly.
    vote_proportions = (n + EPSILON) / (n + EPSILON).sum()
    unit = max(float(vote_proportions @ np.abs(scale)), EPSILON)
    scale = np.where(has_votes, scale / unit, 1)
    shift = float(vote_proportions @ offset) / max(float(vote_proportions @ scale), 0.5)
    variance = unit**2 * (scatter + 1) / (item_count + 1)
    prior_means = assignment_means + unit * score_sums.sum() / (n.sum() + EPSILON) + shift
    coefficient_variance = (offset_variance + scale_variance * variance) * config.use_coefficient_variance
    return RatingParameters(
        np.where(has_votes, offset - scale * shift, 0),
        scale,
        noise,
        prior_means,
        coefficient_variance,
        variance,
        degrees_of_freedom,
    )


def _estimate_prior_variance(squares: FloatArray, config: RatingConfig) -> float:
    return float(
        (squares.sum() + config.prior_annotator_count * config.initial_prior_variance)
        / (len(squares) + config.prior_annotator_count)
    )


def compute_natural_parameters(
    parameters: RatingParameters, state: RatingState
) -> tuple[FloatArray, FloatArray]:
    """Return, per rating, precision = scale² / noise variance, and precision × (rating - offset) / scale."""
    answers = state.answers
    weight = parameters.rating_weights[answers.annotator] * state.rating_weights
    residuals = answers.answer - parameters.offset[answers.annotator]
    return weight * parameters.scale[answers.annotator], weight * residuals


def update_scores(parameters: RatingParameters, state: RatingState) -> RatingState:
    """Return `state` with each score's normal posterior: the prior plus its `compute_natural_parameters`."""
    answers, rater_weights = state.answers, parameters.rating_weights
    matrix = answers.build_matrix(np.ones(len(answers.answer)))
    prior = np.full(len(answers), parameters.assignment_means[0])
    if np.ptp(parameters.assignment_means):
        prior = matrix @ parameters.assignment_means / np.diff(answers.starts)
    matrix.data = state.rating_weights
    variance = 1 / (matrix @ (rater_weights * parameters.scale) + 1 / parameters.score_variance)
    offsets = matrix @ (rater_weights * parameters.offset)
    matrix.data = matrix.data * answers.answer
    mean = variance * (matrix @ rater_weights - offsets + prior / parameters.score_variance)
    return replace(state, mean=mean, variance=variance, prior_mean=prior)


def compute_squared_residuals(
    parameters: RatingParameters, state: RatingState, ratings: FloatArray
) -> FloatArray:
    """Return E[(rating - offset - scale × score)²] for each of `ratings`, under the posterior in `state`."""
    answers, (mean, variance) = state.answers, state.get_moments_with_gold()
    annotator = answers.annotator.astype(np.intp)
    scale = parameters.scale.take(annotator)
    residuals = ratings - parameters.offset.take(annotator) - scale * answers.repeat_per_vote(mean)
    return np.asarray(residuals**2 + scale**2 * answers.repeat_per_vote(variance))


def _run_e_step(parameters: RatingParameters, before: RatingState) -> tuple[RatingState, PosteriorChange]:
    state, answers = update_scores(parameters, before), before.answers
    squares = compute_squared_residuals(parameters, state, answers.answer)
    robust_weights = (parameters.degrees_of_freedom + 1) / (
        parameters.degrees_of_freedom + squares / parameters.noise_variance.take(answers.annotator)
    )
    return replace(state, robust_weights=robust_weights.astype(np.float32)), PosteriorChange.from_posteriors(
        before.mean, state.mean
    )
