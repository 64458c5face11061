"""Stacking: combines the base learners' scores into probabilities by minimizing out-of-fold log loss."""

import numpy as np
import scipy  # loads `optimize`, which is slow to import, on first use

from labelkit.core.arrays import EPSILON, FloatArray, compute_row_dots, compute_softmax, sum_rows
from labelkit.core.partitions import limit_blas_threads, partition_rows
from labelkit.models.config import DEFAULT_CONFIG, EnsembleConfig
from labelkit.models.folds import select_evenly_spaced

MAX_FIT_CELLS = 300_000


def stack_scores(
    scores: list[FloatArray], targets: FloatArray, config: EnsembleConfig = DEFAULT_CONFIG
) -> FloatArray:
    """Compute softmax(Σ weight × score + bias), with non-negative weights fitted on the labeled rows.

    Args:
        scores: Out-of-fold scores of each base learner, of shape (row_count, class_count).
        targets: Soft labels of the first rows, of shape (labeled_count, class_count).
        config: Supplies the L2 penalties.

    Returns:
        Probabilities of shape (row_count, class_count).
    """
    learner_count, class_count = len(scores), targets.shape[1]
    moments = [_compute_moments(score[: len(targets)]) for score in scores]
    sample_indices = select_evenly_spaced(len(targets), max(MAX_FIT_CELLS // class_count, 2_000))
    # Classes × rows, so that NumPy works along long rows.
    sample_targets = np.ascontiguousarray(targets[sample_indices].T)
    sample_size = len(sample_indices)
    sample = np.stack(
        [
            (_center_scores(score[sample_indices], means) / deviation).T.ravel()
            for score, (means, deviation) in zip(scores, moments, strict=True)
        ]
    )
    log_priors = np.log(sample_targets.sum(axis=1) + 1)

    # Preconditioning: a bias depends only on its class's rows, and would converge slower than the weights.
    parameter_scales = np.concatenate(
        [np.ones(learner_count), np.sqrt(sample_size / (sample_targets.sum(axis=1) + 1))]
    )

    def compute_loss_and_gradient(parameters: FloatArray) -> tuple[float, FloatArray]:
        weights, bias = np.split(parameters * parameter_scales, [learner_count])
        logits = (weights @ sample).reshape(sample_targets.shape)
        logits += (log_priors + bias)[:, None]
        logits -= logits.max(axis=0)
        error = np.exp(logits)
        totals = error.sum(axis=0)
        error /= totals
        error -= sample_targets
        penalty = config.weight_penalty * (weights @ weights + config.bias_penalty_ratio * bias @ bias)
        value = np.log(totals).sum() - np.vdot(sample_targets, logits) + penalty
        gradient = [
            sample @ error.ravel() + 2 * config.weight_penalty * weights,
            error.sum(axis=1) + 2 * config.bias_penalty_ratio * config.weight_penalty * bias,
        ]
        return float(value) / sample_size, np.concatenate(gradient) * parameter_scales / sample_size

    bounds = [(0, None)] * learner_count + [(None, None)] * class_count
    with limit_blas_threads():
        optimum = scipy.optimize.minimize(
            compute_loss_and_gradient,
            np.zeros(len(parameter_scales)),
            jac=True,
            method="L-BFGS-B",
            bounds=bounds,
        ).x
    weights, bias = np.split(optimum * parameter_scales, [learner_count])
    probabilities = np.empty(scores[0].shape)

    def predict_rows(rows: slice) -> None:
        logits = np.tile(log_priors + bias, (rows.stop - rows.start, 1))
        for weight, score, (means, deviation) in zip(weights, scores, moments, strict=True):
            term = _center_scores(score[rows], means)
            logits += np.multiply(term, weight / deviation, out=term)
        probabilities[rows] = compute_softmax(logits)

    partition_rows(*probabilities.shape).map(predict_rows)
    return probabilities


def _center_scores(score: FloatArray, column_means: FloatArray) -> FloatArray:
    centered: FloatArray = score - sum_rows(score)[:, None] / score.shape[1]
    centered -= column_means
    return centered


def _compute_moments(score: FloatArray) -> tuple[FloatArray, float]:
    """Return the column means of `score` with its rows centered, and the standard deviation around them."""
    partitions = partition_rows(*score.shape)
    sums = partitions.sum(lambda rows: score[rows].sum(axis=0))
    means = (sums - sums.mean()) / len(score)

    def sum_squares(rows: slice) -> float:
        deviations = _center_scores(score[rows], means)
        return float(compute_row_dots(deviations, deviations).sum())

    return means, float(np.sqrt(partitions.sum(sum_squares) / score.size)) + EPSILON
