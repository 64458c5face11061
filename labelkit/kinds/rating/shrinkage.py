"""The safeguard on scores: an item keeps its plain mean unless the model can justify another score."""

from functools import partial
from typing import NamedTuple

import numpy as np

from labelkit.consensus.answers import AnswerPartition
from labelkit.core.arrays import EPSILON, BoolArray, FloatArray
from labelkit.core.partitions import Partitions
from labelkit.kinds.rating.config import RatingConfig
from labelkit.kinds.rating.model import RatingParameters, RatingState
from labelkit.kinds.rating.scale import AffineTransform, RatingScale


class RatingShrinkage(NamedTuple):
    """Converts the model's scores to ratings.

    Attributes:
        unstandardize: From standardized ratings to ratings.
        typical_transform: From the model's scores to standardized ratings.
        is_identified: By rater, from `RatingDesign`.
        mean_transform: From an item's mean to the score that the model gives such items, both standardized.
        rating_variance: Of the standardized ratings of one item.
    """

    config: RatingConfig
    scale: RatingScale
    unstandardize: AffineTransform
    typical_transform: AffineTransform
    parameters: RatingParameters
    is_identified: BoolArray
    mean_transform: AffineTransform = AffineTransform(0.0, 1.0)
    rating_variance: float = 0.0

    def fit(self, states: Partitions[RatingState]) -> RatingShrinkage:
        """Match the mean and the variance of the model's scores, or use none of them if the model is unreliable."""
        item_count, identified_count, variance, squares, degrees_of_freedom, *moments = states.sum(
            partial(_sum_moments, self)
        )
        fitted = self._replace(rating_variance=squares / (degrees_of_freedom + EPSILON))
        reliability = 1 - variance / item_count / self.parameters.score_variance
        if (
            reliability < self.config.min_reliability
            or identified_count < self.config.min_identified_proportion * item_count
        ):
            return fitted._replace(is_identified=np.zeros_like(self.is_identified))
        count, x, y, xx, yy = [identified_count, *moments] + self.config.prior_item_count * np.array(
            [1, 0, 0, 1, 1]
        )
        slope = np.sqrt((yy - y * y / count) / (xx - x * x / count))
        return fitted._replace(mean_transform=AffineTransform((y - slope * x) / count, slope))

    def compute_scores(self, state: RatingState) -> tuple[FloatArray, FloatArray]:
        """Return each item's score and its variance, in the units of the ratings."""
        answers, scale, unstandardize, parameters = (
            state.answers,
            self.scale,
            self.unstandardize,
            self.parameters,
        )
        vote_count, mean = _compute_means(answers)
        model_score, plain_score = (
            self.typical_transform.transform_scores(state.mean),
            self.mean_transform.transform_scores(mean),
        )
        # A smaller correction than half the interval between possible means would only order equal means by noise.
        resolution = self.mean_transform.slope * scale.step / unstandardize.slope / vote_count
        is_identified = _has_annotator(self.is_identified, answers)
        is_corrected = is_identified & (
            np.abs(model_score - plain_score) >= self.config.min_correction * resolution
        )
        score = unstandardize.transform_scores(np.where(is_corrected, model_score, plain_score)).clip(
            scale.min_value, scale.max_value
        )
        # Ratings at an end of the scale are censored, so no offset applies to them.
        for end in (scale.min_value, scale.max_value) * self.config.keep_scale_ends:
            score[np.abs(mean - (end - unstandardize.intercept) / unstandardize.slope) < 1e-8] = end

        # EM takes a rating's weight as known. Student's t has only a proportion of that precision, and less
        # again where most ratings look like outliers, as it is then the item that is hard.
        mean_robust_weight = answers.sum_by_item(answers.weight * state.robust_weights) / answers.sum_by_item(
            answers.weight
        )
        proportion = (
            (parameters.degrees_of_freedom + 1)
            / (parameters.degrees_of_freedom + 3)
            * np.minimum(mean_robust_weight, 1)
        )
        variance = self.typical_transform.slope**2 / (
            proportion / state.variance + (1 - proportion) / parameters.score_variance
        )
        variance = np.maximum(variance, ~is_identified * self.rating_variance / vote_count)
        return score, unstandardize.slope**2 * variance


def _has_annotator(is_selected: BoolArray, answers: AnswerPartition) -> BoolArray:
    return np.asarray(np.logical_or.reduceat(is_selected[answers.annotator], answers.starts[:-1]))


def _compute_means(answers: AnswerPartition) -> tuple[FloatArray, FloatArray]:
    """Return each item's independent votes and their mean, which is rounded so that equal means are equal floats."""
    weight = answers.independent_weight
    vote_count = answers.sum_by_item(weight)
    return vote_count, (answers.sum_by_item(weight * answers.answer) / vote_count).round(11)


def _sum_moments(shrinkage: RatingShrinkage, state: RatingState) -> FloatArray:
    answers = state.answers
    vote_count, mean = _compute_means(answers)
    is_identified = _has_annotator(shrinkage.is_identified, answers)
    x, y = mean[is_identified], shrinkage.typical_transform.transform_scores(state.mean[is_identified])
    squares = answers.independent_weight @ (answers.answer - answers.repeat_per_vote(mean)) ** 2
    return np.array(
        [
            len(mean),
            len(x),
            state.variance.sum(),
            squares,
            (vote_count - 1).sum(),
            x.sum(),
            y.sum(),
            x @ x,
            y @ y,
        ]
    )
