"""Correction of unchecked cells from gold labels.

A logistic regression shifts the logit of each cell's posterior. Its weights are shared by the classes, with a
penalized deviation for each, so that a hundred checks also correct the rare classes.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy  # loads `optimize`, which is slow to import, on first use
from scipy.special import expit, logit

from labelkit.core.arrays import BoolArray, FloatArray, IntArray
from labelkit.core.partitions import MAX_PARTITION_CELLS, limit_blas_threads, split_range
from labelkit.correction.config import CorrectionConfig
from labelkit.correction.selected_gold import find_usable_gold, is_selected_gold_harmful
from labelkit.kinds.multilabel.cleaning.config import CleaningConfig
from labelkit.kinds.multilabel.cleaning.decisions import compute_expected_f1, compute_f1_gains, suggest_cells
from labelkit.kinds.multilabel.cleaning.noise import NoiseEstimate
from labelkit.models.components import KernelComponents
from labelkit.stats.z_scores import compute_paired_z_score

MAX_TRAINING_ROWS = 2_000  # further gold labels only validate the fit
PROBABILITY_MARGIN = 0.002  # keeps logits finite


class _Inputs(NamedTuple):
    """`offsets` is classes × rows, `cells` classes × inputs × rows, and `features` rows × components."""

    offsets: FloatArray
    cells: FloatArray
    features: FloatArray

    def compute_logits(self, weights: FloatArray) -> FloatArray:
        """Return classes × rows. `weights` has a row per class: those of `cells`, then those of `features`."""
        cell_weights, feature_weights = np.split(weights, [self.cells.shape[1]], axis=1)
        return np.asarray(
            self.offsets + (cell_weights[:, None] @ self.cells)[:, 0] + feature_weights @ self.features.T
        )


@dataclass(frozen=True, eq=False)
class CellEvidence:
    """What is known before the gold labels. `given` is items × classes."""

    given: BoolArray
    noise: NoiseEstimate
    components: KernelComponents | None

    def build_inputs(self, rows: IntArray | slice) -> _Inputs:
        given, probabilities = self.given[rows].T.astype(np.float64), self.noise.label_probabilities[rows].T
        offsets, model_logits = (
            logit(each.clip(PROBABILITY_MARGIN, 1 - PROBABILITY_MARGIN))
            for each in (self.noise.posterior[rows].T, probabilities)
        )
        terms = [
            np.ones_like(given),
            model_logits / 3,
            np.log1p(given.sum(axis=0) - given) / 1.5,
            (probabilities.sum(axis=0) - probabilities) / 1.5,
        ]
        cells = [offsets / 4, *(term * mask for mask in (given, 1 - given) for term in terms)]
        features = np.empty((given.shape[1], 0)) if self.components is None else self.components.values[rows]
        return _Inputs(offsets, np.stack(cells, axis=1), features.astype(np.float64))

    def predict_probabilities(self, weights: FloatArray, rows: IntArray | slice) -> FloatArray:
        return np.asarray(expit(self.build_inputs(rows).compute_logits(weights)).T)


class CellCorrection(NamedTuple):
    """`posterior` is items × classes, and no item's row depends on its own gold label.

    `is_assessed` states, by class, whether the model or the gold labels provide evidence. `has_gain` states whether
    the suggestions have fewer wrong cells than the given labels on held-out gold labels, and a higher macro F1.
    """

    posterior: FloatArray
    is_assessed: BoolArray
    has_gain: bool


def correct_cells(
    evidence: CellEvidence, rows: IntArray, gold: BoolArray, is_sampled: BoolArray, config: CleaningConfig
) -> CellCorrection | None:
    """Fit the correction, with the safeguards of `labelkit.correction.model.fit_correction`.

    Args:
        evidence: On all items.
        rows: The indices of the items that have a gold label, in a random order.
        gold: Their gold labels, of shape (len(rows), class_count).
        is_sampled: Whether each of them belongs to the random sample.
        config: The hyperparameters.

    Returns:
        None if too few gold labels are usable, or if they are selected and show no gain.
    """
    limits = CorrectionConfig()
    is_usable = find_usable_gold((gold != evidence.given[rows]).any(axis=1), is_sampled, limits)
    rows, gold, is_sampled = rows[is_usable], gold[is_usable], is_sampled[is_usable]
    if len(rows) < limits.min_gold_count:
        return None
    is_representative = is_sampled.sum() >= limits.min_gold_count
    with limit_blas_threads():
        variance, held_out = _select_feature_variance(evidence, rows, gold, config)
        if is_representative and not is_sampled.all():
            sample_rows, sample_gold = rows[is_sampled], gold[is_sampled]
            sample_held_out = _predict_held_out(evidence, sample_rows, sample_gold, variance, config)
            loss_increase = (held_out[is_sampled] - sample_gold) ** 2 - (sample_held_out - sample_gold) ** 2
            if is_selected_gold_harmful(loss_increase.sum(axis=1), limits):
                rows, gold, held_out = sample_rows, sample_gold, sample_held_out
        weights = _fit_weights(evidence, rows, gold, variance, config)
        blocks = split_range(len(evidence.given), max(MAX_PARTITION_CELLS // gold.shape[1], 1))
        posterior = np.vstack([evidence.predict_probabilities(weights, block) for block in blocks])
    posterior[rows] = held_out

    # The model says nothing about a class that it cannot find, unless a check has confirmed an error in it.
    noise, given, threshold = evidence.noise, evidence.given, config.inclusion_threshold
    is_assessed = noise.is_assessed | (is_representative & (gold != given[rows]).any(axis=0))
    is_replaced = is_assessed
    if not is_representative:  # selected items overstate the errors, so the model must confirm each change
        suggested = suggest_cells(given, posterior, threshold)
        is_replaced = (suggested != given) & (suggested == suggest_cells(given, noise.posterior, threshold))
    posterior = np.where(is_replaced, posterior, noise.posterior)
    suggested = suggest_cells(given, posterior, threshold)
    cell_gains = 1.0 * (given[rows] != gold) - (suggested[rows] != gold)
    f1_z_score = _compute_z_score(compute_f1_gains(given, suggested, posterior, rows, gold))
    expected_gain = np.mean(compute_expected_f1(suggested, posterior) - compute_expected_f1(given, posterior))
    min_f1_z_score = (
        config.min_f1_z_score if expected_gain > config.f1_gain_margin else limits.min_gain_z_score
    )
    has_gain = _compute_z_score(cell_gains) > limits.min_gain_z_score and f1_z_score > min_f1_z_score
    return CellCorrection(posterior, is_assessed, has_gain) if has_gain or is_representative else None


def _compute_z_score(differences: FloatArray) -> float:
    """Return the z-score of the mean row sum of `differences`."""
    return compute_paired_z_score(differences.sum(axis=1))


def _select_feature_variance(
    evidence: CellEvidence, rows: IntArray, gold: BoolArray, config: CleaningConfig
) -> tuple[float, FloatArray]:
    """Return the variance with the lowest held-out Brier score, and its held-out probabilities."""
    variances = config.feature_variances[: 1 if evidence.components is None else None]
    fits = [(variance, _predict_held_out(evidence, rows, gold, variance, config)) for variance in variances]
    return min(fits, key=lambda fit: ((fit[1] - gold) ** 2).sum())


def _predict_held_out(
    evidence: CellEvidence, rows: IntArray, gold: BoolArray, feature_variance: float, config: CleaningConfig
) -> FloatArray:
    probabilities, folds = np.empty(gold.shape), np.arange(len(rows)) % config.fold_count
    for fold in range(config.fold_count):
        weights = _fit_weights(evidence, rows[folds != fold], gold[folds != fold], feature_variance, config)
        probabilities[folds == fold] = evidence.predict_probabilities(weights, rows[folds == fold])
    return probabilities


def _fit_weights(
    evidence: CellEvidence, rows: IntArray, gold: BoolArray, feature_variance: float, config: CleaningConfig
) -> FloatArray:
    """Minimize the penalized log loss on `gold`. Return the weights for `_Inputs.compute_logits`."""
    inputs, targets = evidence.build_inputs(rows[:MAX_TRAINING_ROWS]), gold[:MAX_TRAINING_ROWS].T
    widths = inputs.cells.shape[1], inputs.features.shape[1]
    # Prior standard deviations, which also precondition the problem. The first row is shared by the classes.
    scales = np.tile(
        np.repeat([(2 * config.class_weight_penalty) ** -0.5, feature_variance**0.5], widths),
        (len(targets) + 1, 1),
    )
    scales[0] = np.repeat([(2 * config.weight_penalty) ** -0.5, 0], widths)

    def build_weights(vector: FloatArray) -> FloatArray:
        parameters = vector.reshape(scales.shape) * scales
        return np.asarray(parameters[0] + parameters[1:])

    def compute_loss_and_gradient(vector: FloatArray) -> tuple[float, FloatArray]:
        logits = inputs.compute_logits(build_weights(vector))
        residuals = expit(logits) - targets
        by_class = np.hstack([(inputs.cells @ residuals[:, :, None])[:, :, 0], residuals @ inputs.features])
        gradient = np.vstack([by_class.sum(axis=0), by_class]) * scales
        loss = (np.logaddexp(0, logits) - targets * logits).sum() + vector @ vector / 2
        return float(loss), gradient.ravel() + vector

    options = {"maxiter": config.max_iterations, "ftol": 1e-5}
    start = np.zeros(scales.size)
    return build_weights(
        scipy.optimize.minimize(
            compute_loss_and_gradient, start, jac=True, method="L-BFGS-B", options=options
        ).x
    )
