"""A normal prior on each item's score, whose mean is predicted from the item's features."""

from typing import NamedTuple

import numpy as np

from labelkit.consensus.answer_features import FeatureRegression
from labelkit.consensus.answers import AnswerPartition
from labelkit.core.arrays import FloatArray
from labelkit.core.partitions import Partitions
from labelkit.kinds.rating.config import RatingConfig


class ItemScores(NamedTuple):
    """The mean and the variance of each item's score, in the units of the ratings."""

    answers: AnswerPartition
    mean: FloatArray
    variance: FloatArray


def update_scores_with_features(
    scores: Partitions[ItemScores], regression: FeatureRegression, is_shrunk: bool, config: RatingConfig
) -> Partitions[ItemScores] | None:
    """Replace the common prior N(μ, σ²) by N(μ + f, σ² - var(f)), where f is the out-of-fold prediction.

    Args:
        scores: From the votes alone, in memory.
        regression: Predicts f.
        is_shrunk: Whether `scores` are posteriors under the common prior, and not plain means.
        config: The hyperparameters.

    Returns:
        The new posteriors, or None if the features do not predict held-out scores.
    """
    mean, variance = np.hstack(scores.gather(lambda part: np.array([part.mean, part.variance])))
    centered = mean - mean.mean()
    predictions = regression.predict_targets(centered[:, None], config.min_feature_z_score)[:, 0]
    if not predictions.any():
        return None
    if is_shrunk:
        score_variance = centered.var() + variance.mean()
        reliability = (1 - variance / score_variance).clip(config.min_residual_proportion)
        predictions /= reliability.mean()  # the targets were shrunk by this factor
        vote_precision = reliability / variance
    else:
        score_variance, vote_precision = (
            max(centered.var() - variance.mean(), predictions.var()),
            1 / variance,
        )
    residual_variance = max(
        score_variance - predictions.var(), config.min_residual_proportion * score_variance
    )
    new_variance = 1 / (vote_precision + 1 / residual_variance)
    new_mean = mean.mean() + new_variance * (centered / variance + predictions / residual_variance)
    new_mean = new_mean.clip(mean.min(), mean.max())
    return scores.map(
        lambda part: ItemScores(part.answers, new_mean[part.answers.rows], new_variance[part.answers.rows])
    )
