"""The correction of unchecked numbers from gold labels.

The Gaussian process of `labelkit.correction` predicts the difference between the true and the given value. A
logistic model of its leave-one-out predictions calibrates the error probabilities.
"""

from typing import NamedTuple

import numpy as np
from scipy import special, stats

from labelkit.core.arrays import BoolArray, FloatArray, IntArray
from labelkit.core.partitions import limit_blas_threads
from labelkit.correction.evidence import Evidence, compute_item_keys
from labelkit.correction.logistic import recalibrate_log_odds
from labelkit.correction.regression import RegressionFit, fit_regression
from labelkit.correction.selected_gold import find_usable_gold, is_selected_gold_harmful
from labelkit.kinds.rating.evidence import NumberEvidence
from labelkit.stats.z_scores import compute_paired_p_value

PRIOR_BLEND_WEIGHTS = np.array([0.0, 1.0])  # of the prediction, and of the posterior mean before gold labels
# Of the intercept, the log odds before gold labels, the size of the correction, and the size of the residual.
CALIBRATION_PRIOR_PRECISIONS = np.array([0.1, 2.0, 0.5, 0.5])


class NumberCorrection(NamedTuple):
    """By item, estimates that do not depend on the item's own gold label.

    Attributes:
        probability: That the given label is wrong.
        replacement: The value if it is.
        is_correctable: The labels that the policy "auto" replaces.
        is_learned: Whether cross-validation shows that the gold labels predict the errors.
    """

    probability: FloatArray
    replacement: FloatArray
    is_correctable: BoolArray
    is_learned: bool = False


def get_initial_correction(evidence: NumberEvidence) -> NumberCorrection:
    """Return the estimate without gold labels, which repairs only the data entry errors."""
    errors = evidence.errors
    is_repairable = errors.repair_probability >= evidence.config.min_repair_probability
    return NumberCorrection(errors.probability, errors.replacement, is_repairable)


def compute_rounding_errors(values: FloatArray) -> FloatArray:
    """Compute the difference from each of `values` that float32 storage explains, but never a whole cent."""
    return np.minimum(1e-6 * np.abs(values), 0.005)


def has_exact_labels(evidence: NumberEvidence, gold: FloatArray, is_sampled: BoolArray) -> bool:
    """Test whether most labels equal their `gold` (NaN if none), as opposed to all having some noise."""
    is_checked = is_sampled & ~np.isnan(gold)
    is_equal = (np.abs(gold - evidence.values) <= compute_rounding_errors(evidence.values))[is_checked]
    return bool(is_equal.sum() >= evidence.config.min_exact_proportion * len(is_equal))


def compute_tolerances(evidence: NumberEvidence, is_exact: bool) -> FloatArray:
    """Compute each item's largest difference from the true value that is not an error."""
    if evidence.tolerance is None and not is_exact:
        return evidence.typical_errors
    return (evidence.tolerance or 0.0) + compute_rounding_errors(evidence.values)


def fit_number_correction(
    evidence: NumberEvidence, gold: FloatArray, is_sampled: BoolArray
) -> NumberCorrection:
    """Learn the errors from `gold`, which is NaN for an unchecked item, if the random sample shows a gain."""
    initial, config, model = get_initial_correction(evidence), evidence.config, evidence.model
    rows = np.flatnonzero(~np.isnan(gold))
    if is_sampled[rows].sum() < config.correction.min_gold_count:
        return initial
    rows = rows[np.argsort(compute_item_keys(evidence.items[rows]))]
    is_exact = has_exact_labels(evidence, gold, is_sampled)
    tolerances = compute_tolerances(evidence, is_exact)
    is_wrong = np.abs(gold - evidence.values) > tolerances
    rows = rows[find_usable_gold(is_wrong[rows], is_sampled[rows], config.correction)]
    initial = initial._replace(is_correctable=_reject_refuted_repairs(evidence, initial.is_correctable, gold))
    baseline = model.transform.apply(np.where(initial.is_correctable, initial.replacement, evidence.values))
    shifts, is_learned = _predict_shifts(evidence, baseline, gold, rows, is_sampled)
    estimate = model.transform.invert(baseline + shifts * model.scale)
    plausible = np.concatenate([evidence.values[~initial.is_correctable], initial.replacement, gold[rows]])
    estimate = estimate.clip(plausible.min(), plausible.max())

    shift_sizes = np.abs(estimate - evidence.values) / np.maximum(tolerances, evidence.typical_errors)
    residual_sizes = np.abs(model.compute_deviations(evidence.values))
    probability = _calibrate_probabilities(initial.probability, shift_sizes, residual_sizes, rows, is_wrong)
    if not is_exact:
        if not is_learned:
            return initial._replace(probability=probability)
        return NumberCorrection(probability, estimate, np.ones(len(gold), dtype=bool), True)
    # Most labels are exactly right, so only the probable errors change, and by their whole size.
    is_unexplained = (evidence.errors.error_type == "") & (residual_sizes < 2 * shift_sizes)
    replacement = np.where(
        is_unexplained & is_learned & (initial.probability < 0.5), estimate, initial.replacement
    )
    is_probable = probability >= 0.5
    gains = ((evidence.values - gold) ** 2 - (replacement - gold) ** 2)[rows][is_probable[rows]]
    if not is_learned and (len(gains) < 2 or np.mean(gains > 0) <= 0.5):
        return initial._replace(probability=probability)
    return NumberCorrection(probability, replacement, is_probable | initial.is_correctable, True)


def _reject_refuted_repairs(
    evidence: NumberEvidence, is_repairable: BoolArray, gold: FloatArray
) -> BoolArray:
    """Unmark each type of data entry error for which most `gold` labels are nearer to the given label."""
    errors, is_checked = evidence.errors, is_repairable & ~np.isnan(gold)
    is_harmful = np.abs(errors.replacement - gold) > np.abs(evidence.values - gold)
    refuted = [
        name
        for name in set(errors.error_type[is_checked])
        if is_harmful[is_checked & (errors.error_type == name)].mean() > 0.5
    ]
    return is_repairable & ~np.isin(errors.error_type, refuted)


def _predict_shifts(
    evidence: NumberEvidence, baseline: FloatArray, gold: FloatArray, rows: IntArray, is_sampled: BoolArray
) -> tuple[FloatArray, bool]:
    """Predict the deviations of `gold` from `baseline`, and test whether they may be applied.

    The training `rows` get leave-one-out predictions. These must reduce the squared error, and the corrected values
    must correlate with `gold`. Otherwise, all predictions are 0.
    """
    config, model, errors = evidence.config, evidence.model, evidence.errors
    limit = config.max_gold_deviation
    targets = ((model.transform.apply(gold) - baseline) / model.scale).clip(-limit, limit)
    to_prediction = ((model.location - baseline) / model.scale).clip(-limit, limit)
    to_replacement = ((model.transform.apply(errors.replacement) - baseline) / model.scale).clip(
        -limit, limit
    )
    level = (model.location - model.location.mean()) / (model.location.std() or 1.0)
    gold_evidence = Evidence(
        np.zeros((len(baseline), 1)),
        (to_prediction[:, None], (errors.probability * to_replacement)[:, None]),
        (level[:, None], *([] if evidence.components is None else [evidence.components.values])),
        np.empty((len(baseline), 0), np.int16),
    )

    def fit_rows(training: IntArray) -> RegressionFit:
        return fit_regression(
            gold_evidence.take_rows(training), targets[training, None], PRIOR_BLEND_WEIGHTS, config.correction
        )

    sample = rows[is_sampled[rows]]
    with limit_blas_threads():
        fit = fit_rows(rows)
        if len(sample) < len(rows):
            sample_fit = fit_rows(sample)
            loss_increases = _compute_gains(
                sample_fit.held_out_scores[:, 0], fit.held_out_scores[is_sampled[rows], 0], targets[sample]
            )
            if is_selected_gold_harmful(loss_increases, config.correction):
                fit, rows = sample_fit, sample
    held_out = fit.held_out_scores[:, 0]
    gains = _compute_gains(held_out, np.zeros(len(rows)), targets[rows])
    # Gold labels that are unrelated to their items also show a gain, from moving all labels toward their mean.
    corrected = baseline[rows] + held_out * model.scale[rows]
    rank_products = _center_ranks(corrected) * _center_ranks(gold[rows])
    if max(map(compute_paired_p_value, (gains, rank_products))) > config.max_gain_p_value:
        return np.zeros(len(baseline)), False
    shifts = fit.regression.predict_scores(gold_evidence)[:, 0]
    shifts[rows] = held_out
    return shifts, True


def _center_ranks(values: FloatArray) -> FloatArray:
    return np.asarray(stats.rankdata(values) - (len(values) + 1) / 2)


def _compute_gains(predictions: FloatArray, reference: FloatArray, targets: FloatArray) -> FloatArray:
    """Compute for each item the amount by which `predictions` has a lower squared error than `reference`."""
    return (reference - targets) ** 2 - (predictions - targets) ** 2


def _calibrate_probabilities(
    prior: FloatArray,
    shift_sizes: FloatArray,
    residual_sizes: FloatArray,
    rows: IntArray,
    is_wrong: BoolArray,
) -> FloatArray:
    """Fit a logistic regression of `is_wrong` on `rows`, with a normal prior centered on the probabilities `prior`."""
    log_odds = special.logit(prior.clip(1e-4, 1 - 1e-6))
    design = np.column_stack(
        [np.ones(len(prior)), log_odds, shift_sizes.clip(max=4), residual_sizes.clip(max=4)]
    )
    log_odds = recalibrate_log_odds(
        design, rows, is_wrong[rows], np.arange(len(rows)), CALIBRATION_PRIOR_PRECISIONS
    )
    return np.asarray(special.expit(log_odds))
