"""Apply gold labels to a confident learning result: correct the other labels, and verify the error rate."""

from dataclasses import replace

import numpy as np

from labelkit.confident.evidence import PRIOR_BLEND_WEIGHTS, LabelEvidence
from labelkit.confident.flags import (
    ErrorEstimate,
    FlaggedPartition,
    concatenate_estimates,
    estimate_errors_from_posterior,
    override_with_gold,
)
from labelkit.confident.result import LabelIssues
from labelkit.confident.verification import verify_error_rate
from labelkit.core.arrays import BoolArray, IntArray
from labelkit.core.partitions import MAX_PARTITION_CELLS, InMemoryPartitions, limit_blas_threads, split_range
from labelkit.correction.config import CorrectionConfig
from labelkit.correction.evidence import compute_item_keys
from labelkit.correction.model import Correction, GoldRows, fit_correction

MAX_GOLD_CELLS = 5_000_000  # gold labels × classes from which the correction learns


def apply_gold(issues: LabelIssues, gold: IntArray, is_sampled: BoolArray) -> LabelIssues:
    """Return `issues` with these gold labels in place of any earlier ones. No classifier is trained again.

    Args:
        issues: A result in memory.
        gold: A class code per labeled item, or -1.
        is_sampled: The mask of the random sample.
    """
    original = issues._without_gold or issues
    if (gold < 0).all():
        return original
    evidence = original._get_evidence()
    given, held_out, is_correctable = evidence.given, evidence.estimate, None
    if original.method == "auto" and (correction := _fit_correction(evidence, gold, is_sampled)):
        held_out, is_correctable = _apply_correction(correction, evidence, gold, original)
    estimate = override_with_gold(held_out, given.codes, gold)
    fixed_count = int(np.count_nonzero((gold >= 0) & (gold != given.codes)))
    error_count = estimate.error_probability.sum() if original.method == "auto" else original.estimated_errors
    min_error_rate = max(original.error_range[0], fixed_count / len(gold))
    if np.isnan(original.estimated_errors) and is_correctable is None:
        error_count = np.nan
    updated = replace(
        original,
        estimated_errors=float(np.maximum(error_count, min_error_rate * len(gold))),
        error_range=(min_error_rate, 1.0) if (gold < 0).any() else (fixed_count / len(gold),) * 2,
        n_flagged=int(estimate.flagged.sum()),
        n_fixed=fixed_count,
        _partitions=InMemoryPartitions([FlaggedPartition(given, estimate, gold, is_sampled, is_correctable)]),
        _without_gold=original,
    )
    return verify_error_rate(updated, held_out) if is_sampled.any() else updated


def _fit_correction(evidence: LabelEvidence, gold: IntArray, is_sampled: BoolArray) -> Correction | None:
    """Return None unless cross-validation shows a gain."""
    rows, config = np.flatnonzero(gold >= 0), CorrectionConfig()
    if len(rows) < config.min_gold_count:  # this spares computing the components
        return None
    keys = compute_item_keys(evidence.given.items[rows])
    kept = np.argsort(keys)[: MAX_GOLD_CELLS // len(evidence.given.classes)]
    rows, keys = rows[kept], keys[kept]
    gold_rows = GoldRows(evidence.take_rows(rows), gold[rows], is_sampled[rows], keys)
    correction = fit_correction(gold_rows, PRIOR_BLEND_WEIGHTS, config)
    return correction if correction and correction.regression else None


def _apply_correction(
    correction: Correction, evidence: LabelEvidence, gold: IntArray, issues: LabelIssues
) -> tuple[ErrorEstimate, BoolArray]:
    """Return each item's estimate without its own gold label, and the mask of the labels that it changes."""
    given = evidence.given

    def estimate_errors(rows: slice) -> ErrorEstimate:
        gold_rows = np.flatnonzero(gold[rows] >= 0)
        keys = compute_item_keys(given.items[rows][gold_rows])
        probabilities = correction.predict_probabilities(evidence.take_rows(rows), gold_rows, keys)
        return estimate_errors_from_posterior(probabilities, given.codes[rows])

    partitions = InMemoryPartitions(split_range(len(gold), MAX_PARTITION_CELLS // (32 + len(given.classes))))
    with limit_blas_threads():
        corrected = concatenate_estimates(partitions.gather(estimate_errors))
    # The model's disagreement says nothing about a class that it cannot find, unless a check has confirmed an error.
    is_assessed = ~given.classes.isin(issues.not_assessed)
    is_assessed[given.codes[(gold >= 0) & (gold != given.codes)]] = True
    is_changed = is_assessed[given.codes] & (
        corrected.alternative_probability > 1 - corrected.error_probability
    )
    is_replaced = is_assessed[given.codes] if correction.is_representative else is_changed
    pairs = zip(corrected, evidence.estimate, strict=True)
    return ErrorEstimate(*(np.where(is_replaced, new, old) for new, old in pairs)), is_changed
