"""A logistic prior on each item and class, predicted from the item's features."""

import numpy as np
from scipy.special import expit, logit

from labelkit.consensus.answer_features import FeatureRegression
from labelkit.core.arrays import FloatArray
from labelkit.kinds.multilabel.config import MultilabelConfig


def update_probabilities_with_features(
    probabilities: FloatArray, regression: FeatureRegression, config: MultilabelConfig
) -> FloatArray | None:
    """Replace each class's prevalence by the prior expit(a + b × f), where f is the out-of-fold prediction.

    For each class, EM with one Newton step per iteration finds the a and b that maximize the likelihood of the
    votes, which f has not seen.

    Args:
        probabilities: From the votes alone, of shape (item_count, class_count).
        regression: Predicts f.
        config: The hyperparameters.

    Returns:
        The new probabilities, or None if the features predict no class. A class that they do not predict keeps
        its column.
    """
    predictions = regression.predict_targets(probabilities, config.min_feature_z_score)
    is_predicted = predictions.any(axis=0)
    if not is_predicted.any():
        return None
    posterior, inputs = probabilities[:, is_predicted].clip(1e-9, 1 - 1e-9), predictions[:, is_predicted]
    inputs /= inputs.std(axis=0)
    intercept, slope = logit(posterior.mean(axis=0)), np.zeros(inputs.shape[1])
    log_likelihood_ratio = logit(posterior) - intercept
    for _ in range(config.feature_iterations):
        prior = expit(intercept + slope * inputs)
        residuals, weights = posterior - prior, prior * (1 - prior)
        weight_sum = weights.sum(axis=0) + config.feature_l2_penalty
        center = (weights * inputs).sum(axis=0) / weight_sum
        gradient = (residuals * (inputs - center)).sum(axis=0) - config.feature_l2_penalty * slope
        curvature = (weights * (inputs - center) ** 2).sum(axis=0) + config.feature_l2_penalty
        step = (gradient / curvature).clip(-0.5, 0.5)  # a full step overshoots for a rare class
        slope += step
        intercept += residuals.sum(axis=0) / weight_sum - step * center
        posterior = expit(log_likelihood_ratio + intercept + slope * inputs)
    updated = probabilities.copy()
    updated[:, is_predicted] = posterior
    return updated
