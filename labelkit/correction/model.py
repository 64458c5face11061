"""`fit_correction`: learn P(true label | evidence) from gold labels, if cross-validation shows a gain."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from labelkit.core.arrays import (
    EPSILON,
    BoolArray,
    FloatArray,
    IntArray,
    compute_row_dots,
    encode_one_hot,
    take_per_row,
)
from labelkit.correction.calibration import Calibration, fit_calibration
from labelkit.correction.config import CorrectionConfig
from labelkit.correction.evidence import Evidence
from labelkit.correction.regression import Regression, fit_regression
from labelkit.correction.selected_gold import find_usable_gold, is_selected_gold_harmful
from labelkit.stats.z_scores import compute_paired_z_score


class GoldRows(NamedTuple):
    """The items that have a gold label.

    Attributes:
        evidence: What is known of them without that label.
        labels: Their gold class codes.
        is_sampled: Whether each belongs to the random sample.
        keys: A hash of each item's id, which orders them independently of row order and partitions.
    """

    evidence: Evidence
    labels: IntArray
    is_sampled: BoolArray
    keys: FloatArray

    @classmethod
    def concatenate(cls, parts: Sequence[GoldRows]) -> GoldRows:
        evidence, *arrays = zip(*parts, strict=True)
        return cls(Evidence.concatenate(evidence), *map(np.concatenate, arrays))

    def take_rows(self, rows: IntArray) -> GoldRows:
        return GoldRows(
            self.evidence.take_rows(rows), self.labels[rows], self.is_sampled[rows], self.keys[rows]
        )


@dataclass(frozen=True, eq=False)
class Correction:
    """A fitted correction. It holds no partition, so it can be sent to a cluster.

    Attributes:
        regression: None if cross-validation shows no gain, in which case the baseline is only calibrated.
        calibration: Fitted to held-out scores.
        is_representative: Whether a random sample validated the fit. If not, the gold labels may overstate
            errors, so a label changes only to the first opinion's class, and other items keep the baseline.
        held_out_keys: The sorted keys of the training rows.
        held_out_scores: For each of those, its scores from a fit without it.
    """

    regression: Regression | None
    calibration: Calibration
    is_representative: bool
    held_out_keys: FloatArray
    held_out_scores: FloatArray

    def predict_probabilities(
        self, evidence: Evidence, gold_rows: IntArray, gold_keys: FloatArray
    ) -> FloatArray:
        """Return items × classes. No item's probabilities depend on its own gold label.

        Args:
            evidence: Any items.
            gold_rows: The indices of those that have a gold label.
            gold_keys: Their keys, as in `GoldRows`.
        """
        scores = evidence.baseline
        if self.regression is not None:
            scores = self.regression.predict_scores(evidence)
            is_trained = np.isin(gold_keys, self.held_out_keys)
            scores[gold_rows[is_trained]] = self.held_out_scores[
                np.searchsorted(self.held_out_keys, gold_keys[is_trained])
            ]
        probabilities = self.calibration.compute_probabilities(scores)
        if self.is_representative:
            return probabilities
        labels = probabilities.argmax(axis=1)
        is_confirmed = (labels != evidence.labels) & (labels == evidence.opinions[0].argmax(axis=1))
        return np.where(is_confirmed[:, None], probabilities, evidence.baseline)


def fit_correction(
    gold: GoldRows, prior_blend_weights: tuple[float, ...], config: CorrectionConfig
) -> Correction | None:
    """Fit the regression, validate it by leave-one-out prediction, and calibrate it.

    Selected gold labels are left out if nearly all are corrections, or if they harm the fit on the random sample.

    Args:
        gold: The items that have a gold label.
        prior_blend_weights: By opinion, its weight beside the baseline in the absence of data.
        config: The hyperparameters.

    Returns:
        None if fewer than `config.min_gold_count` gold labels are usable.
    """
    gold, prior = gold.take_rows(np.argsort(gold.keys)), np.array(prior_blend_weights)
    is_usable = find_usable_gold(gold.labels != gold.evidence.labels, gold.is_sampled, config)
    gold = gold.take_rows(np.flatnonzero(is_usable))
    if len(gold.labels) < config.min_gold_count:
        return None
    is_representative = bool(gold.is_sampled.sum() >= config.min_gold_count)
    regression, scores = fit_regression(gold.evidence, gold.labels, prior, config)
    if is_representative and not gold.is_sampled.all():
        sample = gold.take_rows(np.flatnonzero(gold.is_sampled))
        sample_fit = fit_regression(sample.evidence, sample.labels, prior, config)
        loss_increases = _compute_gains(sample_fit.held_out_scores, scores[gold.is_sampled], sample.labels)
        if is_selected_gold_harmful(loss_increases, config):
            gold, (regression, scores) = sample, sample_fit
    gains = _compute_gains(scores, _predict_constant_error(gold), gold.labels)
    has_gain = compute_paired_z_score(gains) > config.min_gain_z_score
    if not has_gain:
        scores = gold.evidence.baseline
    calibration = fit_calibration(scores, gold.labels, config.calibration_prior_strength)
    return Correction(regression if has_gain else None, calibration, is_representative, gold.keys, scores)


def _predict_constant_error(gold: GoldRows) -> FloatArray:
    """Return the best held-out scores that change no label: the baseline mixed with the uniform distribution.

    A model must beat these, because merely lowering the certainty of every label also beats the baseline.
    """
    baseline = gold.evidence.baseline
    uniform = 1 / baseline.shape[1]
    moments = take_per_row(baseline, gold.labels) - uniform
    squares = compute_row_dots(baseline, baseline) - uniform
    weights = np.clip((moments.sum() - moments) / (squares.sum() - squares + EPSILON), 0, 1)
    return np.asarray(uniform + weights[:, None] * (baseline - uniform))


def _compute_gains(scores: FloatArray, reference: FloatArray, gold: IntArray) -> FloatArray:
    """Return for each item the amount by which `scores` has a lower Brier score on `gold` than `reference`."""
    targets = encode_one_hot(gold, scores.shape[1])
    errors, reference_errors = scores.clip(0, 1) - targets, reference.clip(0, 1) - targets
    return compute_row_dots(reference_errors, reference_errors) - compute_row_dots(errors, errors)
