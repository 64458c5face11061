"""Build `NumberIssues` from the evidence and the gold labels, which correct it and verify its error rate."""

import numpy as np
import pandas as pd
from scipy import optimize, special

from labelkit.confident.flags import ErrorEstimate
from labelkit.core.arrays import EPSILON, BoolArray, FloatArray
from labelkit.core.errors import InputError, format_values
from labelkit.core.partitions import InMemoryPartitions
from labelkit.correction.progress import verify_remaining_errors
from labelkit.data.gold import GoldLabels
from labelkit.data.labels import Labels
from labelkit.kinds.rating.correction import (
    NumberCorrection,
    compute_rounding_errors,
    compute_tolerances,
    fit_number_correction,
    get_initial_correction,
    has_exact_labels,
)
from labelkit.kinds.rating.entry_errors import MAX_DECIMALS, SENTINEL, count_decimals
from labelkit.kinds.rating.evidence import NumberEvidence, score_with_cleanlab
from labelkit.kinds.rating.issues import NumberIssues, NumberPartition
from labelkit.stats.sampling import SampleSums


def build_number_issues(evidence: NumberEvidence, gold_labels: GoldLabels, seed: int) -> NumberIssues:
    """Apply `gold_labels` to `evidence`. No regressor is trained again. `seed` orders the spot check."""
    values = evidence.values
    gold, is_sampled, gold_notes = _align_gold_numbers(gold_labels, evidence)
    has_gold = ~np.isnan(gold)
    tolerances = compute_tolerances(evidence, has_exact_labels(evidence, gold, is_sampled))
    is_auto = evidence.method == "auto"
    correction = (
        fit_number_correction(evidence, gold, is_sampled) if is_auto else get_initial_correction(evidence)
    )
    precisions = [evidence.decimals, *([count_decimals(gold[has_gold])] if correction.is_learned else [])]
    if None not in precisions:
        decimals = max(precision or 0 for precision in precisions)
        correction = correction._replace(
            replacement=_round_replacements(evidence, correction.replacement, decimals)
        )
    is_repaired = correction.is_correctable & (correction.replacement != values)
    correction = correction._replace(is_correctable=is_repaired)
    is_wrong = np.abs(gold - values) > tolerances
    # A predictor that was fitted to the sample would make the interval too narrow.
    sums = SampleSums.from_values(1.0 * is_wrong, evidence.errors.probability, has_gold, is_sampled)
    remaining_probability = _estimate_remaining_errors(evidence, correction, gold, tolerances)
    error_after = None
    if is_sampled.any():
        rate, low, high = map(float, sums.estimate_mean())
        is_still_wrong = np.abs(gold - np.where(is_repaired, correction.replacement, values)) > tolerances
        error_after = verify_remaining_errors(
            is_still_wrong, remaining_probability, has_gold, is_sampled, is_learned=correction.is_learned
        )
    else:
        rate, low, high = np.where(has_gold, is_wrong, correction.probability).mean(), is_wrong.mean(), 1.0

    partition = _build_partition(evidence, correction, gold, is_sampled, is_wrong)
    return NumberIssues(
        pd.Index([]),
        int(partition.estimate.flagged.sum()),
        InMemoryPartitions([partition]),
        method=evidence.method,
        estimated_errors=float(rate * len(values)),
        error_range=(float(low), float(high)),
        tolerance=float(np.median(tolerances - compute_rounding_errors(values)))
        if evidence.tolerance is None
        else evidence.tolerance,
        n_fixed=int((partition.estimate.flagged & has_gold).sum()),
        n_checked=int((is_sampled & has_gold).sum()),
        _evidence=evidence,
        _is_learned=correction.is_learned,
        _remaining_probability=remaining_probability,
        _error_after=error_after,
        notes=(*evidence.notes, *gold_notes),
        _seed=seed,
    )


def _round_replacements(evidence: NumberEvidence, replacements: FloatArray, decimals: int) -> FloatArray:
    """Round to `decimals`, except for an exact repair of a label that itself has more decimals."""
    rounded, error_types = replacements.round(decimals), evidence.errors.error_type
    rows = np.flatnonzero((error_types != "") & (evidence.values.round(decimals) != evidence.values))
    exact_rows = [row for row in rows if error_types[row].startswith(("factor of ten", "sign"))]
    rounded[exact_rows] = replacements[exact_rows].round(MAX_DECIMALS)
    return rounded + 0.0


def _align_gold_numbers(
    gold_labels: GoldLabels, evidence: NumberEvidence
) -> tuple[FloatArray, BoolArray, tuple[str, ...]]:
    """Return each labeled item's gold value or NaN, the mask of the random sample, and notes."""

    def convert_to_numbers(series: pd.Series) -> pd.Series:
        numbers = pd.to_numeric(series, errors="coerce").astype(np.float64)
        if (is_invalid := series.notna() & (series.astype(str) != "") & ~np.isfinite(numbers)).any():
            raise InputError(f"The gold labels {format_values(series[is_invalid].unique())} are not numbers.")
        return numbers

    numbers = gold_labels.convert_labels(convert_to_numbers, evidence.labels.index)
    distinct = np.unique(np.concatenate([[], *(each.dropna() for each in numbers if each is not None)]))
    aligned, is_sampled = numbers.align_to_items(evidence.items, pd.Index(distinct))
    return np.append(aligned.classes.to_numpy(np.float64), np.nan)[aligned.codes], is_sampled, aligned.notes


def _estimate_remaining_errors(
    evidence: NumberEvidence, correction: NumberCorrection, gold: FloatArray, tolerances: FloatArray
) -> FloatArray:
    """Estimate each item's error probability after the correction.

    The error of a replaced label is normal, with the variance a + b × change². The held-out errors of the gold
    labels give a and b, so a label that moved far keeps a high error probability.
    """
    is_repaired, errors, scale = correction.is_correctable, evidence.errors, evidence.typical_errors
    is_named = (errors.error_type != "") & (errors.error_type != SENTINEL)
    changes = ((correction.replacement - evidence.values) / scale) ** 2 * (errors.error_type == "")
    is_checked = is_repaired & ~is_named & ~np.isnan(gold)
    squares = ((gold - correction.replacement) / scale)[is_checked] ** 2
    design = np.column_stack([np.ones(len(squares)), changes[is_checked]])
    # One more row, with the model's typical error, is the prior.
    constant, slope = optimize.nnls(np.vstack([design, [1, 0]]), np.append(squares, 1))[0]
    variances = constant + max(slope, evidence.config.min_change_variance) * changes + EPSILON
    exceedance = 2 * special.ndtr(-tolerances / scale / np.sqrt(variances))
    repaired = np.where(is_named, 1 - errors.repair_probability, exceedance)
    return np.where(is_repaired, repaired, correction.probability)


def _build_partition(
    evidence: NumberEvidence,
    correction: NumberCorrection,
    gold: FloatArray,
    is_sampled: BoolArray,
    is_wrong: BoolArray,
) -> NumberPartition:
    values, has_gold, probability = evidence.values, ~np.isnan(gold), correction.probability
    flagged = (probability >= 0.5) | (correction.is_correctable & (not correction.is_learned))
    if evidence.method == "cleanlab":  # which ranks the labels, but does not say how many to flag
        probability = score_with_cleanlab(evidence)
        flagged = probability > np.sort(probability)[-1 - min(int(flagged.sum()), len(values) - 1)]
    probability, flagged = np.where(has_gold, is_wrong, probability), np.where(has_gold, is_wrong, flagged)
    is_repaired = correction.is_correctable & ~has_gold & (flagged | correction.is_learned)
    is_confirmed = np.abs(gold - values) <= compute_rounding_errors(values)
    alternatives = np.where(has_gold, np.where(is_confirmed, values, gold), correction.replacement)
    codes, distinct = pd.factorize(np.concatenate([values, alternatives]))
    given_codes, alternative_codes = np.split(codes, 2)
    all_codes = np.full(len(evidence.labels), -1)
    all_codes[evidence.labels.notna()] = given_codes
    return NumberPartition(
        Labels.from_codes(all_codes, pd.Index(distinct), evidence.labels.index),
        ErrorEstimate(probability, alternative_codes, probability, flagged),
        np.where(has_gold, alternative_codes, -1),
        is_sampled,
        is_repaired=is_repaired,
        predictions=evidence.predictions,
        error_type=np.where(flagged, evidence.errors.error_type, ""),
    )
