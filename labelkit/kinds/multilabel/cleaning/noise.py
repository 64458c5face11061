"""The probability that each class truly applies, without gold labels.

A class with true probability p is given with probability q = extra + (1 - extra - missing) × p, where p is logistic
in the out-of-fold scores. If p is nearly always close to 0 or 1, the floor and the ceiling of q identify both
noise rates. Otherwise they come from anchors: the cells of which the model is most certain.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy  # loads `optimize`, which is slow to import, on first use
from scipy.special import expit, logit

from labelkit.core.arrays import EPSILON, BoolArray, FloatArray, IntArray
from labelkit.core.partitions import limit_blas_threads
from labelkit.kinds.multilabel.cleaning.config import NoiseConfig

MAX_FIT_CELLS = 80_000
MIN_FIT_ROWS = 5_000


@dataclass(frozen=True, eq=False)
class NoiseEstimate:
    """Matrices are items × classes.

    Attributes:
        label_probabilities: q, the probability that the class is given.
        posterior: The probability that the class applies. It is the given label in a class with too few rows.
        is_assessed: By class, whether it has enough rows and the model beats chance.
        is_identified: By class, whether the model separates it well enough to identify its noise rates.
    """

    label_probabilities: FloatArray
    posterior: FloatArray
    is_assessed: BoolArray
    is_identified: BoolArray


class _NoisyLogistic(NamedTuple):
    """By class: a weight for each input, an intercept, P(given | false) and P(not given | true)."""

    weights: FloatArray
    intercepts: FloatArray
    extra_rates: FloatArray
    missing_rates: FloatArray


def estimate_noise(
    scores: list[FloatArray], given: BoolArray, order: IntArray, groups: IntArray | None, config: NoiseConfig
) -> NoiseEstimate:
    """Fit the noise model, and apply Bayes' rule to each cell.

    Args:
        scores: Out-of-fold scores, each items × classes.
        given: The given labels, of the same shape.
        order: A random order of the items. Only the first are used in the fit.
        groups: A code per item, or -1. The items of a group are not independent evidence of a signal.
        config: The hyperparameters.
    """
    row_count, class_count = given.shape
    counts = given.sum(axis=0)
    prevalence = (counts + 0.5) / (row_count + 1)
    inputs = [_standardize_columns(score) for score in scores]
    standardized_labels = _standardize_columns(given)
    z_scores = [_compute_signal_z_scores(score * standardized_labels, groups) for score in inputs]
    has_enough_rows = np.minimum(counts, row_count - counts) >= config.min_class_rows
    is_assessed = has_enough_rows & (np.max(z_scores, axis=0) >= config.min_signal_z_score)
    has_other_class = given.sum(axis=1, keepdims=True) > given
    inputs.append((has_other_class - has_other_class.mean(axis=0)).astype(np.float32))

    rows = order[: max(MAX_FIT_CELLS // class_count, MIN_FIT_ROWS)]
    model = _fit_noisy_logistic(
        np.stack([each[rows].T for each in inputs], 1), given[rows].T, prevalence, config
    )
    weights = model.weights.astype(np.float32)
    true_probabilities = expit(sum(map(np.multiply, inputs, weights.T, strict=True)) + model.intercepts)
    label_probabilities = (
        model.extra_rates + (1 - model.extra_rates - model.missing_rates) * true_probabilities
    )

    sample = true_probabilities[rows]
    overlap = np.minimum(sample, 1 - sample).sum(axis=0) / (sample.sum(axis=0) + EPSILON)
    fit_weight = np.interp(overlap, config.overlap_range, (1, 0))
    anchor_extra_rates, anchor_missing_rate = _estimate_anchor_rates(
        label_probabilities[rows], given[rows], prevalence, is_assessed, config
    )
    extra_rates = fit_weight * model.extra_rates + (1 - fit_weight) * anchor_extra_rates
    missing_rates = fit_weight * model.missing_rates + (1 - fit_weight) * anchor_missing_rate
    prior = (label_probabilities - extra_rates) / np.maximum(1 - extra_rates - missing_rates, EPSILON)
    prior = prior.clip(config.min_model_probability, 1 - config.min_model_probability)
    if_true = prior * np.where(given, 1 - missing_rates, missing_rates)
    if_false = (1 - prior) * np.where(given, extra_rates, 1 - extra_rates)
    errors = np.where(given, if_false, if_true) / (if_true + if_false)
    errors[:, ~is_assessed] = errors[:, ~is_assessed].clip(max=config.max_unassessed_error_probability)
    errors[:, ~has_enough_rows] = 0
    posterior = np.abs(given - errors)
    return NoiseEstimate(label_probabilities, posterior, is_assessed, is_assessed & (fit_weight == 1))


def compute_set_errors(labels: BoolArray, posterior: FloatArray) -> FloatArray:
    """Return the probability that a row of `labels` has a wrong cell, if the cells of `posterior` are independent."""
    return np.asarray(1 - np.where(labels, posterior, 1 - posterior).prod(axis=1))


def _compute_signal_z_scores(products: FloatArray, groups: IntArray | None) -> FloatArray:
    """Return the z-score of each class's correlation, the mean of `products`, with the design effect of `groups`."""
    z_scores: FloatArray = products.sum(axis=0) / np.sqrt(len(products))
    if groups is None:
        return z_scores
    centered = products - products.mean(axis=0)
    group_sums = (
        pd.DataFrame(centered).groupby(np.where(groups < 0, -1 - np.arange(len(groups)), groups)).sum()
    )
    design_effects = (group_sums.to_numpy() ** 2).sum(axis=0) / ((centered**2).sum(axis=0) + EPSILON)
    return np.asarray(z_scores / np.sqrt(np.maximum(design_effects, 1)))


def _standardize_columns(matrix: FloatArray | BoolArray) -> FloatArray:
    centered = (matrix - matrix.mean(axis=0, dtype=np.float64)).astype(np.float32)
    centered /= np.sqrt(np.einsum("ik,ik->k", centered, centered) / len(matrix)) + 1e-6
    return centered


def _fit_noisy_logistic(
    inputs: FloatArray, given: BoolArray, prevalence: FloatArray, config: NoiseConfig
) -> _NoisyLogistic:
    """Maximize the penalized likelihood of `given` (classes × rows). `inputs` is classes × inputs × rows.

    The weights, and the logits of the noise rates, are each a shared value plus a deviation by class.
    """
    class_count, input_count, _ = inputs.shape
    inputs, signs = inputs.astype(np.float64), np.where(given, 1.0, -1.0)
    max_rates = np.column_stack([prevalence, 1 - prevalence])
    # The first row is shared. The columns are the weights, the intercept and the two noise rates.
    penalties = np.tile([*[config.class_weight_penalty] * input_count, 1e-3, 1, 1], (class_count + 1, 1))
    penalties[0] = [*[config.weight_penalty] * input_count, 1e-3, 0.5, 0.5]
    prior_means = np.zeros((class_count, input_count + 3))
    prior_means[:, -3], prior_means[:, -2:] = logit(prevalence), logit(config.prior_noise_ratios)

    def build_model(parameters: FloatArray) -> _NoisyLogistic:
        values = prior_means + parameters[0] + parameters[1:]
        return _NoisyLogistic(values[:, :-3], values[:, -3], *(max_rates * expit(values[:, -2:])).T)

    def compute_loss_and_gradient(vector: FloatArray) -> tuple[float, FloatArray]:
        parameters = vector.reshape(penalties.shape)
        weights, intercepts, extra, missing = build_model(parameters)
        true = expit((weights[:, None] @ inputs)[:, 0] + intercepts[:, None])
        scale = (1 - extra - missing)[:, None]
        likelihoods = np.maximum(~given + signs * (extra[:, None] + scale * true), EPSILON)
        label_gradient = -signs / likelihoods
        weighted = label_gradient * true
        logit_gradient = weighted * (1 - true) * scale
        rates = np.column_stack([extra, missing])
        rate_gradient = np.column_stack([(label_gradient - weighted).sum(axis=1), -weighted.sum(axis=1)])
        by_class = np.column_stack(
            [
                (inputs @ logit_gradient[:, :, None])[:, :, 0],
                logit_gradient.sum(axis=1),
                rate_gradient * rates * (1 - rates / max_rates),
            ]
        )
        gradient = np.vstack([by_class.sum(axis=0), by_class]) + 2 * penalties * parameters
        return float((penalties * parameters**2).sum() - np.log(likelihoods).sum()), gradient.ravel()

    with limit_blas_threads():
        optimum = scipy.optimize.minimize(
            compute_loss_and_gradient,
            np.zeros(penalties.size),
            jac=True,
            method="L-BFGS-B",
            options={"maxiter": config.max_iterations},
        )
    return build_model(optimum.x.reshape(penalties.shape))


def _estimate_anchor_rates(
    probabilities: FloatArray,
    given: BoolArray,
    prevalence: FloatArray,
    is_assessed: BoolArray,
    config: NoiseConfig,
) -> tuple[FloatArray, float]:
    """Return the extra rate of each class, and one missing rate for all assessed classes."""
    anchor_count = int(config.negative_anchor_proportion * len(given))
    anchors = np.argsort(probabilities, axis=0, kind="stable")[:anchor_count]
    observed, expected = np.take_along_axis(given, anchors, axis=0).sum(axis=0), anchor_count * prevalence
    pooled_ratio = (observed[is_assessed].sum() + 0.5) / (expected[is_assessed].sum() + 1)
    strength = config.anchor_prior_strength
    ratios = config.extra_rate_factor * (observed + strength * pooled_ratio) / (expected + strength)

    labels = given[:, is_assessed].ravel()
    top_count = max(int(config.positive_anchor_proportion * labels.sum()), config.min_positive_anchor_count)
    top_count = min(top_count, int(labels.sum()) // 2)
    top_labels = labels[np.argsort(-probabilities[:, is_assessed].ravel(), kind="stable")[:top_count]]
    missing_rate = ((~top_labels).sum() + 0.5) / (top_count + 1)
    return prevalence * np.minimum(ratios, config.max_extra_ratio), min(float(missing_rate), 0.5)
