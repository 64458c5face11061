"""Gaussian process regression of the gold labels on the evidence, with exact leave-one-out predictions.

The scores are a blend of the baseline with the other models' opinions, plus a residual with the kernel

    k(i, j) = Σ_b variance_b · <x_bi, x_bj> · (1 + [label_i = label_j])

over the blocks b of `Evidence.blocks`. So an error may depend on the label, on the features, or on both.
"""

from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy import linalg

from labelkit.core.arrays import EPSILON, FloatArray, IntArray, compute_softmax, encode_one_hot
from labelkit.correction.config import CorrectionConfig
from labelkit.correction.evidence import Evidence

MAX_TRAINING_ROWS = 2_000  # the fit is cubic in these; further gold labels only validate and calibrate it
MAX_TUNING_ROWS = 400


@dataclass(frozen=True, eq=False)
class Regression:
    """A fitted model.

    Attributes:
        blend_weights: By direction of `Evidence.iter_directions`, how far the scores move from the baseline along it.
        variances: By block, the kernel's prior variance.
        training: The evidence of the training rows.
        dual_coefficients: Training rows × classes.
    """

    blend_weights: FloatArray
    variances: FloatArray
    training: Evidence
    dual_coefficients: FloatArray

    def predict_scores(self, evidence: Evidence) -> FloatArray:
        """Return items × classes: estimates of the class probabilities, which may lie outside 0 to 1."""
        scores = _blend(evidence, self.blend_weights)
        labels, training_labels = evidence.labels, self.training.labels
        groups = [(slice(None), slice(None))] + [
            (np.flatnonzero(labels == label), np.flatnonzero(training_labels == label))
            for label in np.intersect1d(labels, training_labels)
        ]
        for variance, block, training_block in zip(
            self.variances, evidence.blocks, self.training.blocks, strict=True
        ):
            for rows, training_rows in groups:
                inputs, coefficients = (
                    training_block[training_rows].T,
                    variance * self.dual_coefficients[training_rows],
                )
                if (
                    len(coefficients) < scores.shape[1]
                ):  # with many classes, a label's kernel is the smaller product
                    scores[rows] += (block[rows] @ inputs) @ coefficients
                else:
                    scores[rows] += block[rows] @ (inputs @ coefficients).astype(block.dtype)
        return scores


class RegressionFit(NamedTuple):
    """`held_out_scores` has each gold row's scores from a fit without that row."""

    regression: Regression
    held_out_scores: FloatArray


def fit_regression(
    evidence: Evidence, gold: IntArray | FloatArray, prior_blend_weights: FloatArray, config: CorrectionConfig
) -> RegressionFit:
    """Fit the blend weights by ridge regression, and then the Gaussian process to their residuals.

    Args:
        evidence: The rows that have a gold label, in a random order.
        gold: Their class codes; or their target values, with the shape of the baseline.
        prior_blend_weights: By opinion, the weight in the absence of data.
        config: The hyperparameters.
    """
    training = evidence.take_rows(slice(MAX_TRAINING_ROWS))
    gold = gold[:MAX_TRAINING_ROWS]
    targets = np.asarray(
        gold if gold.ndim == 2 else encode_one_hot(gold.astype(int), training.baseline.shape[1]), float
    )
    directions = np.stack(list(training.iter_directions()), axis=2)
    prior_blend_weights = np.pad(prior_blend_weights, (0, training.panel_labels.shape[1]))
    row_grams = directions.transpose(0, 2, 1) @ directions
    row_moments = np.einsum("ikm,ik->im", directions, targets - training.baseline)
    gram = row_grams.sum(axis=0) + config.blend_prior_strength * np.eye(len(prior_blend_weights))
    moments = row_moments.sum(axis=0) + config.blend_prior_strength * prior_blend_weights
    blend_weights = np.linalg.solve(gram, moments)
    held_out_weights = np.linalg.solve(gram - row_grams, (moments - row_moments)[:, :, None])[:, :, 0]

    residuals = targets - _blend(training, blend_weights)
    kernels = _compute_kernels(training)
    *variances, noise_variance = _estimate_variances(kernels, residuals, config)
    covariance = _sum_kernels(kernels, variances, noise_variance)
    precision = linalg.inv(covariance, assume_a="pos", check_finite=False)
    regression = Regression(blend_weights, np.array(variances), training, precision @ residuals)

    # Without row i the blend weights shift, and the process explains part of that shift from the other rows.
    unexplained = np.tensordot(precision, directions, 1) / precision.diagonal()[:, None, None]
    held_out = targets - regression.dual_coefficients / precision.diagonal()[:, None]
    held_out += np.einsum("ikm,im->ik", unexplained, held_out_weights - blend_weights)
    others = regression.predict_scores(evidence.take_rows(slice(MAX_TRAINING_ROWS, None)))
    return RegressionFit(regression, np.vstack([held_out, others]))


def _blend(evidence: Evidence, weights: FloatArray) -> FloatArray:
    scores = evidence.baseline.astype(np.float64)
    for weight, direction in zip(weights, evidence.iter_directions(), strict=True):
        scores += weight * direction
    return scores


def _compute_kernels(evidence: Evidence) -> list[FloatArray]:
    label_factor = 1.0 + (evidence.labels[:, None] == evidence.labels)
    grams = (block @ block.T for block in evidence.blocks)
    return [(gram if isinstance(gram, np.ndarray) else gram.toarray()) * label_factor for gram in grams]


def _sum_kernels(kernels: list[FloatArray], variances: list[float], noise_variance: float) -> FloatArray:
    covariance = noise_variance * np.eye(len(kernels[0]))
    for variance, kernel in zip(variances, kernels, strict=True):
        covariance += variance * kernel
    return covariance


def _estimate_variances(
    kernels: list[FloatArray], residuals: FloatArray, config: CorrectionConfig
) -> list[float]:
    """Return each kernel's variance and then the noise's: the geometric posterior mean over the candidates.

    The overall scale is profiled out of the marginal likelihood.
    """
    kernels, residuals = (
        [kernel[:MAX_TUNING_ROWS, :MAX_TUNING_ROWS] for kernel in kernels],
        residuals[:MAX_TUNING_ROWS],
    )
    axes = (
        config.probability_variances,
        *[config.feature_variances] * (len(kernels) - 1),
        config.noise_variances,
    )
    candidates = np.array(list(product(*axes)))
    log_likelihoods = np.empty(len(candidates))
    for index, (*variances, noise_variance) in enumerate(candidates):
        factor = linalg.cholesky(
            _sum_kernels(kernels, variances, noise_variance), lower=True, check_finite=False
        )
        whitened = linalg.solve_triangular(factor, residuals, lower=True, check_finite=False)
        log_likelihoods[index] = -len(factor) / 2 * np.log((whitened**2).sum() + EPSILON)
        log_likelihoods[index] -= np.log(factor.diagonal()).sum()
    dimension_count = np.clip(residuals.shape[1] - 1, 1, config.max_evidence_dimensions)
    posterior = compute_softmax(dimension_count * log_likelihoods[None])[0]
    return list(np.exp(posterior @ np.log(candidates)))
