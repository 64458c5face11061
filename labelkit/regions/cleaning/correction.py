"""Compare a labeling with gold labels, and learn from them which disagreements with the model are errors."""

from typing import NamedTuple

import numpy as np
from scipy import special

from labelkit.core.arrays import BoolArray, FloatArray, IntArray
from labelkit.correction.evidence import compute_item_keys
from labelkit.correction.logistic import recalibrate_log_odds
from labelkit.correction.selected_gold import find_usable_gold, is_selected_gold_harmful
from labelkit.regions.array import Regions
from labelkit.regions.cleaning.edits import CERTAIN_LOG_ODDS, Edits, Issue, apply_edits
from labelkit.regions.cleaning.evidence import RegionEvidence
from labelkit.regions.matching import find_overlaps, is_at_least, match_regions
from labelkit.stats.z_scores import compute_paired_z_score

# Of the intercept, the log odds before gold labels, and the indicators of three issues or the item's region count.
EDIT_PRIOR_PRECISIONS = np.array([0.5, 8.0, 1.0, 1.0, 1.0])
ITEM_PRIOR_PRECISIONS = np.array([0.5, 8.0, 2.0])


class RegionCorrection(NamedTuple):
    """Estimates that do not depend on an item's own gold label.

    Attributes:
        edits: Those of the evidence, with recalibrated log odds.
        item_probabilities: That an item has an error.
        is_learned: Whether applying the flagged edits reduces the errors in the random sample.
    """

    edits: Edits
    item_probabilities: FloatArray
    is_learned: bool = False


def list_differences(given: Regions, gold: Regions) -> Edits:
    """List the errors of `given` in the rows that `gold` does not lack. Both have the same rows and classes."""
    min_iou = given.geometry.min_correct_iou
    is_wrong, is_absent = ~gold.is_missing[given.rows], np.ones(gold.region_count, dtype=bool)
    matches = match_regions(given, gold, min_iou, requires_same_class=True)
    is_wrong[matches.first], is_absent[matches.second] = False, False
    wrong, absent = np.flatnonzero(is_wrong), np.flatnonzero(is_absent)
    pairs = match_regions(given.filter_regions(is_wrong), gold.filter_regions(is_absent))
    issues = np.where(is_at_least(pairs.iou, min_iou), Issue.MISLABELLED, Issue.MISPLACED)
    changes = [
        (wrong[pairs.first], absent[pairs.second], issues),
        (np.delete(wrong, pairs.first), -1, Issue.SPURIOUS),
        (-1, np.delete(absent, pairs.second), Issue.MISSING),
    ]
    return Edits.from_parts(
        [Edits.from_indices(given, old, gold, new, issue, CERTAIN_LOG_ODDS) for old, new, issue in changes]
    )


def count_errors(regions: Regions, gold: Regions) -> IntArray:
    """Count the differences from `gold` in each row."""
    return np.bincount(list_differences(regions, gold).rows, minlength=len(regions))


def compute_item_probabilities(edits: Edits, unseen_counts: FloatArray) -> FloatArray:
    """Compute the probability of at least one error in each item, if its errors are independent."""
    hazards = np.bincount(edits.rows, np.logaddexp(0, edits.log_odds), len(unseen_counts))
    return np.asarray(-np.expm1(-hazards - unseen_counts))


def fit_region_correction(
    evidence: RegionEvidence, given: Regions, edits: Edits, gold: Regions, is_sampled: BoolArray
) -> RegionCorrection:
    """Recalibrate `edits` on `gold`, and test whether the flagged ones improve the random sample.

    Args:
        evidence: On all items.
        given: `evidence.given`, with the classes of `gold`.
        edits: `evidence.edits`, likewise.
        gold: A row per item, which is missing without a gold label.
        is_sampled: By item, whether it belongs to the random sample.
    """
    limits, differences = evidence.config.correction, list_differences(given, gold)
    error_counts = np.bincount(differences.rows, minlength=len(given))
    rows = np.flatnonzero(~gold.is_missing)
    rows = rows[np.argsort(compute_item_keys(evidence.labels.items[rows]))]
    sample = rows[is_sampled[rows]]
    rows = rows[find_usable_gold(error_counts[rows] > 0, is_sampled[rows], limits)]
    if len(rows) < limits.min_gold_count or evidence.cleanlab_flags:
        return RegionCorrection(edits, compute_item_probabilities(edits, evidence.unseen_counts))
    is_error = _find_confirmed_edits(given, edits, differences)

    def fit_rows(training: IntArray) -> RegionCorrection:
        fitted = _recalibrate_edits(edits, is_error, training, len(given))
        log_odds = special.logit(
            compute_item_probabilities(fitted, evidence.unseen_counts).clip(1e-4, 1 - 1e-6)
        )
        design = np.column_stack([np.ones(len(given)), log_odds, np.log1p(given.counts)])
        outcomes, groups = error_counts[training] > 0, np.arange(len(training))
        log_odds = recalibrate_log_odds(design, training, outcomes, groups, ITEM_PRIOR_PRECISIONS)
        lower_bounds = np.zeros(len(given))
        np.maximum.at(lower_bounds, fitted.rows, special.expit(fitted.log_odds))
        return RegionCorrection(fitted, np.maximum(special.expit(log_odds), lower_bounds))

    correction = fit_rows(rows)
    if len(sample) < limits.min_gold_count:
        return correction
    if len(sample) < len(rows):
        sample_correction = fit_rows(sample)
        loss, sample_loss = (
            (fit.item_probabilities - (error_counts > 0))[sample] ** 2
            for fit in (correction, sample_correction)
        )
        correction = sample_correction if is_selected_gold_harmful(loss - sample_loss, limits) else correction
    fitted, threshold = correction.edits, special.logit(evidence.config.min_flag_probability)
    flagged = fitted.filter_edits(
        (fitted.log_odds >= threshold) & ~fitted.is_mechanical & is_sampled[fitted.rows]
    )
    gains = error_counts - count_errors(apply_edits(given, flagged, evidence.max_distinct_iou), gold)
    return correction._replace(
        is_learned=compute_paired_z_score(1.0 * gains[sample]) > evidence.config.min_gain_z_score
    )


def _find_confirmed_edits(given: Regions, edits: Edits, differences: Edits) -> BoolArray:
    """Mark the `edits` whose given region is among `differences`, or whose missing region is."""
    is_confirmed = np.isin(edits.given_indices, differences.given_indices) & (edits.given_indices >= 0)
    candidates = np.flatnonzero((edits.given_indices < 0) & np.isin(edits.rows, differences.rows))
    added, order = edits.filter_edits(candidates).build_added_regions(given)
    absent, _ = differences.build_added_regions(given)
    first, second, iou = find_overlaps(added, absent)
    is_match = is_at_least(iou, given.geometry.min_correct_iou) & (
        added.labels[first] == absent.labels[second]
    )
    is_confirmed[candidates[order[first[is_match]]]] = True
    return is_confirmed


def _recalibrate_edits(edits: Edits, is_error: BoolArray, training_rows: IntArray, item_count: int) -> Edits:
    ranks = np.full(item_count, -1)
    ranks[training_rows] = np.arange(len(training_rows))
    rows = np.flatnonzero((ranks[edits.rows] >= 0) & ~edits.is_mechanical)
    indicators = [edits.issues == issue for issue in (Issue.MISSING, Issue.MISLABELLED, Issue.MISPLACED)]
    design = np.column_stack([np.ones(len(is_error)), edits.log_odds, *indicators])
    log_odds = recalibrate_log_odds(
        design,
        rows,
        is_error[rows],
        ranks[edits.rows[rows]],
        EDIT_PRIOR_PRECISIONS,
        signed_count=design.shape[1],
    )
    return edits._replace(log_odds=np.where(edits.is_mechanical, edits.log_odds, log_odds))
