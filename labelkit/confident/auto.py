"""The default method: P(true class | item, given label) ∝ P(true class | item) × P(given | true).

The model was trained on noisy labels, so its probabilities are a mixture of the true ones. The two factors are
not jointly identifiable. The noise matrix is therefore estimated from each class's anchor items, which are its
most certain ones, and only the map from noisy to true probabilities is fitted.

Scores and probabilities have shape (class_count, item_count), in float32, so that NumPy works along long rows.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import scipy  # loads `optimize`, which is slow to import, on first use

from labelkit.confident.config import ConfidentConfig
from labelkit.confident.flags import ErrorEstimate
from labelkit.confident.joint import JointEstimate, compute_top_margins
from labelkit.confident.partitions import LabelledData, LabelPartition, LabelSample
from labelkit.confident.result import ScoredPartition
from labelkit.core.arrays import (
    EPSILON,
    BoolArray,
    FloatArray,
    IntArray,
    count_code_pairs,
    encode_one_hot,
    normalize_rows,
    select_top_k_by_group,
    take_per_row,
)
from labelkit.core.compiled import compile_kernel
from labelkit.core.partitions import Partitions, split_range

MIN_NOISE_RATE = 1e-7  # keeps every likelihood positive
MAX_FIT_CELLS = 100_000
MAX_FIT_ITEMS = 5_000
BLOCK_CELLS = 2**16
MIN_LONG_ROW = 100


@dataclass(frozen=True, eq=False)
class ScoreTransforms:
    """Maps from noisy probabilities to class scores: the logarithm, or a discriminant and the unmixed logarithm."""

    config: ConfidentConfig
    discriminant: tuple[FloatArray, FloatArray] | None = None
    unmixing: FloatArray | None = None

    def __call__(self, probabilities: FloatArray) -> list[FloatArray]:
        logs = np.log(probabilities + self.config.log_probability_offset / len(probabilities))
        if self.discriminant is None or self.unmixing is None:
            return [logs]
        weights, offsets = self.discriminant
        linear, unmixed = weights @ logs, self.unmixing @ probabilities
        linear += offsets[:, None]
        unmixed.clip(0, 1e9, out=unmixed)
        unmixed += self.config.unmixed_probability_offset
        return [linear, np.log(unmixed, out=unmixed)]


@dataclass(frozen=True, eq=False)
class NoiseModel:
    """`noise_matrix` is the confusion matrix of the labels, true × given."""

    noise_matrix: FloatArray
    transforms: ScoreTransforms
    weights: FloatArray
    bias: FloatArray

    def compute_scores(self, probabilities: FloatArray) -> FloatArray:
        """Compute log P(true class | item) from noisy `probabilities`, up to a constant per item."""
        scores, *others = self.transforms(probabilities)
        scores *= self.weights[0]
        for weight, view in zip(self.weights[1:], others, strict=True):
            view *= weight
            scores += view
        scores += self.bias[:, None]
        return scores


class _ErrorSums(NamedTuple):
    flagged_count: int
    flagged_total: float
    total: float


def score_items(
    data: LabelledData, joint: JointEstimate, is_assessed: BoolArray, config: ConfidentConfig
) -> Partitions[ScoredPartition]:
    """Compute each item's error probability under a fitted noise model, and flag to maximize the expected F1.

    Args:
        data: The given labels and their probabilities.
        joint: The prior for the noise matrix.
        is_assessed: Mask of shape (class_count,). Other classes are never suggested.
        config: The hyperparameters.

    Returns:
        The partitions of `data` with their estimates.
    """
    model = _fit_noise_model(data.fit_sample, joint, is_assessed, config)
    noise_matrix = (model.noise_matrix * is_assessed[:, None]).astype(np.float32, order="F")  # read by column
    model = replace(model, noise_matrix=noise_matrix)
    off_diagonal = model.noise_matrix - np.diag(model.noise_matrix.diagonal())
    noise_limits = config.max_miscalibration_ratio * off_diagonal.max(axis=0)
    scored = data.partitions.map(partial(_score_partition, model, noise_limits))
    return scored.map(partial(_flag_above_threshold, _find_f1_optimal_threshold(scored, config)))


def cap_unproven_errors(
    is_noisy_class: BoolArray, max_probability: float, scored: ScoredPartition
) -> ScoredPartition:
    """Rescale error probabilities from [0.5, 1] to [0.5, `max_probability`] outside `is_noisy_class`; keep flags."""
    if is_noisy_class.all():
        return scored
    error, _, alternative_probability, _ = scored.estimate
    excess = np.maximum(error - 0.5, 0) * ~is_noisy_class[scored.partition.labels]
    capped = error - excess * 2 * (1 - max_probability)
    alternative_probability = alternative_probability * capped / (error + EPSILON)
    return ScoredPartition(
        scored.partition,
        scored.estimate._replace(error_probability=capped, alternative_probability=alternative_probability),
    )


def _fit_noise_model(
    sample: LabelSample, joint: JointEstimate, is_assessed: BoolArray, config: ConfidentConfig
) -> NoiseModel:
    """Estimate the noise matrix, and then the map from noisy to true-class probabilities with that matrix fixed.

    The noise matrix counts the labels of the anchor items, with the noise matrix of `joint` as a prior. Both steps
    run twice, except above `config.max_unmixing_class_count` classes, where the true-class probabilities are only the
    noisy ones raised to a fitted power and reweighted by class.
    """
    labels, probabilities = sample.labels, _transpose_to_class_major(sample.probabilities)
    class_count = len(is_assessed)
    limits = np.where(is_assessed, joint.thresholds + EPSILON, np.inf)
    assigned: IntArray = (sample.probabilities / limits).argmax(axis=1)
    is_anchor = _select_anchor_items(take_per_row(sample.probabilities, assigned), assigned, config)
    prior = config.joint_prior_strength * normalize_rows(joint.noise_matrix + MIN_NOISE_RATE)
    noise = normalize_rows(count_code_pairs(assigned[is_anchor], labels[is_anchor], prior.shape) + prior)
    model = _fit_score_weights(
        labels, probabilities, noise, assigned == np.arange(class_count)[:, None], config
    )
    if class_count > config.max_unmixing_class_count or not config.refits_noise_matrix:
        return model

    # Refit on purer anchor items, each weighted by its posterior.
    scores = model.compute_scores(probabilities)
    assigned, margins = compute_top_margins(scores.T)
    is_anchor = _select_anchor_items(margins, assigned, config)
    posterior = _exponentiate_scores(scores) * noise.take(labels, axis=1)
    posterior /= posterior.sum(axis=0)
    noise = normalize_rows(posterior[:, is_anchor] @ encode_one_hot(labels[is_anchor], class_count) + prior)
    return _fit_score_weights(labels, probabilities, noise, posterior, config)


def _find_f1_optimal_threshold(scored: Partitions[ScoredPartition], config: ConfidentConfig) -> float:
    """Solve threshold = expected F1 / 2, which maximizes the expected F1, by fixed-point iteration."""
    threshold = config.min_flag_probability
    for _ in range(config.max_threshold_iterations):
        sums = scored.sum(partial(_sum_partition_errors, threshold))
        half_f1 = sums.flagged_total / (sums.flagged_count + sums.total + EPSILON)
        previous, threshold = threshold, max(config.min_flag_probability, half_f1)
        if abs(threshold - previous) < 1e-4:
            break
    return threshold


def _sum_partition_errors(threshold: float, partition: ScoredPartition) -> _ErrorSums:
    return _ErrorSums(*_sum_errors(threshold, partition.estimate.error_probability))


@compile_kernel
def _sum_errors(threshold: float, errors: FloatArray) -> tuple[int, float, float]:
    flagged_count, flagged_total, total = 0, 0.0, 0.0
    for item in range(len(errors)):
        error = errors[item]
        flagged_count += error >= threshold
        flagged_total += error * (error >= threshold)
        total += error
    return flagged_count, flagged_total, total


def _flag_above_threshold(threshold: float, partition: ScoredPartition) -> ScoredPartition:
    return ScoredPartition(
        partition.partition,
        partition.estimate._replace(flagged=partition.estimate.error_probability >= threshold),
    )


def _score_partition(
    model: NoiseModel, noise_limits: FloatArray, partition: LabelPartition
) -> ScoredPartition:
    """Compute the posterior of each item, with its error probability limited by the noise rates.

    P(wrong | item, label) <= max P(label | another class) / P(label | item). The fitted scores can break this
    inequality for a rare class, which has too few items to constrain them.
    """
    values, labels, label_probabilities = partition.values, partition.labels, partition.self_confidence
    blocks = [
        _compute_error_probabilities(
            _exponentiate_scores(model.compute_scores(_transpose_to_class_major(values[rows]))),
            model.noise_matrix,
            labels[rows],
            label_probabilities[rows],
            noise_limits,
        )
        for rows in split_range(len(labels), max(BLOCK_CELLS // len(model.noise_matrix), 64))
    ]
    error, alternative, alternative_probability = map(np.concatenate, zip(*blocks, strict=True))
    return ScoredPartition(
        partition,
        ErrorEstimate(error, alternative, alternative_probability, np.zeros(len(error), dtype=bool)),
    )


@compile_kernel
def _compute_error_probabilities(
    odds: FloatArray,
    noise: FloatArray,
    labels: IntArray,
    label_probabilities: FloatArray,
    noise_limits: FloatArray,
) -> tuple[FloatArray, IntArray, FloatArray]:
    """Compute each item's error probability, best other class and that class's probability, by Bayes' rule."""
    error, alternative, alternative_probability = (
        np.empty(len(labels)),
        np.empty(len(labels), np.int32),
        np.empty(len(labels)),
    )
    for item, label in enumerate(labels.astype(np.uint32)):
        error_mass, best_mass, best_class = 0.0, 0.0, 0
        for true_class in range(len(noise)):
            value = odds[true_class, item] * noise[true_class, label] * (true_class != label)
            error_mass, best_class, best_mass = (
                error_mass + value,
                true_class if value > best_mass else best_class,
                max(value, best_mass),
            )
        total = error_mass + odds[label, item] * noise[label, label] + EPSILON
        total = max(total, error_mass * label_probabilities[item] / (noise_limits[label] + EPSILON))
        error[item], alternative[item], alternative_probability[item] = (
            error_mass / total,
            best_class,
            best_mass / total,
        )
    return error, alternative, alternative_probability


def _transpose_to_class_major(probabilities: FloatArray) -> FloatArray:
    """Transpose to float32. With many classes the memory order is kept, as an item's row is long enough."""
    return probabilities.T.astype(np.float32, order="C" if probabilities.shape[1] < MIN_LONG_ROW else "F")


def _exponentiate_scores(scores: FloatArray) -> FloatArray:
    odds: FloatArray = scores - scores.max(axis=0)
    return np.exp(odds, out=odds)


def _select_anchor_items(certainty: FloatArray, assigned: IntArray, config: ConfidentConfig) -> BoolArray:
    quotas = np.ceil(config.anchor_proportion * np.bincount(assigned)).astype(np.int64)
    return select_top_k_by_group(certainty, assigned, quotas)


def _fit_score_weights(
    labels: IntArray,
    probabilities: FloatArray,
    noise: FloatArray,
    membership: FloatArray,
    config: ConfidentConfig,
) -> NoiseModel:
    """Fit the weights of the score transforms by penalized maximum likelihood, with `noise` fixed."""
    class_count = len(noise)
    transforms, bias_penalty = ScoreTransforms(config), config.bias_penalty_without_unmixing
    if class_count <= config.max_unmixing_class_count:
        unmixing = np.linalg.solve(noise.T @ noise + 0.01 * np.eye(class_count), noise.T).T.astype(np.float32)
        discriminant = _fit_linear_discriminant(transforms(probabilities)[0], membership)
        transforms, bias_penalty = ScoreTransforms(config, discriminant, unmixing), config.weight_penalty
    items = slice(int(np.clip(MAX_FIT_CELLS // class_count, 300, MAX_FIT_ITEMS)))
    scores, likelihood = (
        transforms(probabilities[:, items]),
        noise.astype(np.float32).take(labels[items], axis=1),
    )
    view_count, item_count = len(scores), likelihood.shape[1]
    stacked_scores = np.stack(scores).reshape(view_count, -1)
    penalty = np.repeat([config.weight_penalty, bias_penalty], [view_count, class_count])

    def compute_loss(parameters: FloatArray) -> tuple[float, FloatArray]:
        weights, bias = parameters[:view_count].astype(np.float32), parameters[view_count:].astype(np.float32)
        true_probabilities = _exponentiate_scores(
            (weights @ stacked_scores).reshape(-1, item_count) + bias[:, None]
        )
        true_probabilities /= true_probabilities.sum(axis=0)
        joint = true_probabilities * likelihood
        evidence = joint.sum(axis=0) + EPSILON
        score_gradient = true_probabilities - joint / evidence
        gradient = (
            np.concatenate([stacked_scores @ score_gradient.ravel(), score_gradient.sum(axis=1)])
            + 2 * penalty * parameters
        )
        loss_sum = float(penalty @ parameters**2 - np.log(evidence).sum(dtype=float))
        return loss_sum / item_count, gradient / item_count

    initial_parameters = np.repeat([2 / view_count, 0], [view_count, class_count])
    bounds = [(0, None)] * view_count + [(None, None)] * class_count
    options = {"maxiter": 30, "ftol": 1e-5}
    best = scipy.optimize.minimize(
        compute_loss, initial_parameters, jac=True, method="L-BFGS-B", bounds=bounds, options=options
    ).x
    return NoiseModel(noise, transforms, *np.split(best.astype(np.float32), [view_count]))


def _fit_linear_discriminant(points: FloatArray, membership: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Fit linear discriminant analysis with soft `membership`, scaled by 1/4 because it is overconfident."""
    points, membership = points.astype(np.float64), membership.astype(np.float64, copy=False)
    (class_count, item_count), sizes = points.shape, membership.sum(axis=1) + EPSILON
    means = membership @ points.T / sizes[:, None]
    means[sizes < 1] = points.mean(axis=1)
    covariance = (points @ points.T - (means.T * sizes) @ means) / item_count
    ridge = (1e-3 + class_count / item_count) * abs(covariance.trace()) / class_count + 1e-3
    weights = np.linalg.solve(covariance + ridge * np.eye(class_count), means.T).T
    return (weights / 4).astype(np.float32), (-(means * weights).sum(axis=1) / 8).astype(np.float32)
