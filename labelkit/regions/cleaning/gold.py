"""Build `RegionIssues` from the evidence and the gold labels, which correct it and verify its error rate."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import special

from labelkit.confident.flags import ErrorEstimate, FlaggedPartition
from labelkit.core.arrays import BoolArray, FloatArray, IntArray
from labelkit.core.partitions import InMemoryPartitions
from labelkit.correction.progress import verify_remaining_errors
from labelkit.data.codes import find_indices, merge_classes, to_index
from labelkit.data.gold import GoldLabels
from labelkit.regions.array import Regions
from labelkit.regions.cells import format_cells, parse_cells
from labelkit.regions.cleaning.config import RegionCleaningConfig
from labelkit.regions.cleaning.correction import (
    compute_item_probabilities,
    count_errors,
    fit_region_correction,
    list_differences,
)
from labelkit.regions.cleaning.edits import CERTAIN_LOG_ODDS, Edits, Issue, apply_edits
from labelkit.regions.cleaning.evidence import CleanlabFlags, RegionEvidence
from labelkit.regions.cleaning.issues import RegionIssues
from labelkit.regions.codec import RegionCodec
from labelkit.stats.sampling import SampleSums


def build_region_issues(evidence: RegionEvidence, gold_labels: GoldLabels) -> RegionIssues:
    """Apply `gold_labels`, which may be empty, to `evidence`. No tagger is trained again."""
    gold, is_sampled, gold_notes = _align_gold_regions(gold_labels, evidence)
    given, has_gold = evidence.given.recode_classes(gold.classes), ~gold.is_missing
    new_codes = np.append(find_indices(gold.classes, evidence.given.classes), -1)
    prior_edits = evidence.edits._replace(labels=new_codes[evidence.edits.labels])
    edits, probability, is_learned = fit_region_correction(evidence, given, prior_edits, gold, is_sampled)
    is_flagged = edits.log_odds >= special.logit(evidence.config.min_flag_probability)
    if evidence.cleanlab_flags:
        edits, is_flagged = _rank_with_cleanlab(edits, evidence.cleanlab_flags)
    is_applied = (edits.log_odds >= CERTAIN_LOG_ODDS) | (is_flagged & is_learned & ~edits.is_mechanical)
    suggested, corrected = (
        apply_edits(given, edits.filter_edits(mask), evidence.max_distinct_iou)
        for mask in (is_flagged, is_applied)
    )
    has_flag, is_changed = (
        np.bincount(edits.rows, mask, len(given)) > 0 for mask in (is_flagged, is_applied)
    )
    remaining = np.where(is_changed, _estimate_remaining_errors(edits, is_applied, evidence), probability)

    differences = list_differences(given, gold)
    is_wrong = np.bincount(differences.rows, minlength=len(given)) > 0
    rate, low, high, error_after = (
        float(np.where(has_gold, is_wrong, probability).mean()),
        float(is_wrong.mean()),
        1.0,
        None,
    )
    if is_sampled.any():  # a predictor that was fitted to the sample would make the interval too narrow
        predicted = compute_item_probabilities(prior_edits, evidence.unseen_counts)
        sums = SampleSums.from_values(1.0 * is_wrong, predicted, has_gold, is_sampled)
        rate, low, high = map(float, sums.estimate_mean())
        is_still_wrong = count_errors(corrected, gold) > 0
        error_after = verify_remaining_errors(
            is_still_wrong, remaining, has_gold, is_sampled, is_learned=is_learned
        )
    elif evidence.predictions is None:
        rate = np.nan
        probability = np.where(np.isin(np.arange(len(given)), edits.rows), probability, np.nan)
    suggestion_probability = 1 - _estimate_remaining_errors(edits, is_flagged, evidence)
    if evidence.cleanlab_flags:
        has_flag, probability = (
            has_flag | evidence.cleanlab_flags.is_flagged,
            evidence.cleanlab_flags.error_scores,
        )

    changes = [(suggested, has_flag), (corrected, is_changed), (gold, has_gold)]
    cells, (suggested_codes, auto_codes, gold_codes) = _encode_changes(evidence, changes)
    estimate = ErrorEstimate(
        np.where(has_gold, is_wrong, probability),
        np.where(has_gold, gold_codes, suggested_codes),
        np.where(has_gold, 1.0, suggestion_probability),
        np.where(has_gold, is_wrong, has_flag),
    )
    partition = FlaggedPartition(
        replace(evidence.labels, classes=cells),
        estimate,
        np.where(has_gold, gold_codes, -1),
        is_sampled,
        is_changed if is_learned else None,
    )
    is_listed = ~has_gold[edits.rows] & (is_flagged | _is_worth_listing(edits, evidence.config))
    return RegionIssues(
        given.classes,
        int(estimate.flagged.sum()),
        InMemoryPartitions([partition]),
        notes=(*evidence.notes, *gold_notes),
        _seed=evidence.seed,
        method="cleanlab" if evidence.cleanlab_flags else "auto",
        estimated_errors=float(rate * len(given)),
        error_range=(low, high),
        n_fixed=int(is_wrong.sum()),
        n_checked=int((is_sampled & has_gold).sum()),
        _error_after=error_after,
        _evidence=evidence,
        _given=given,
        _edits=Edits._make(map(np.concatenate, zip(differences, edits.filter_edits(is_listed), strict=True))),
        _is_flagged_edit=np.append(np.ones(len(differences.rows), dtype=bool), is_flagged[is_listed]),
        _auto_labels=auto_codes,
        _remaining_probability=remaining,
    )


def _align_gold_regions(
    gold: GoldLabels, evidence: RegionEvidence
) -> tuple[Regions, BoolArray, tuple[str, ...]]:
    """Return each item's gold regions, with all classes; the mask of the random sample; and notes."""
    given, codec = evidence.given, RegionCodec(evidence.given.geometry)
    gold = gold.convert_labels(
        lambda cells: codec.normalize_gold(cells, given.classes), evidence.labels.all_items
    )
    cells = dict.fromkeys(cell for part in gold if part is not None for cell in part.dropna())
    aligned, is_sampled = gold.align_to_items(evidence.labels.items, to_index(list(cells), "label"))
    regions = parse_cells(aligned.classes, given.geometry).take_rows(aligned.codes)
    classes = merge_classes(given.classes, regions.classes) if len(regions.classes) else given.classes
    return regions.recode_classes(classes), is_sampled, aligned.notes


def _is_worth_listing(edits: Edits, config: RegionCleaningConfig) -> BoolArray:
    limits = config.min_listed_spurious_probability, config.min_listed_probability
    return np.asarray(special.expit(edits.log_odds) >= np.where(edits.issues == Issue.SPURIOUS, *limits))


def _estimate_remaining_errors(edits: Edits, is_applied: BoolArray, evidence: RegionEvidence) -> FloatArray:
    """Estimate each item's error probability after the edits `is_applied`, each of which errs if it was not needed."""
    log_odds = np.where(is_applied, -edits.log_odds, edits.log_odds)
    return compute_item_probabilities(edits._replace(log_odds=log_odds), evidence.unseen_counts)


def _rank_with_cleanlab(edits: Edits, flags: CleanlabFlags) -> tuple[Edits, BoolArray]:
    """Keep the mechanical errors, and each item's most probable other edit with cleanlab's score and flag."""
    order = np.flatnonzero(~edits.is_mechanical)
    order = order[np.argsort(-edits.log_odds[order], kind="stable")]
    best = order[np.unique(edits.rows[order], return_index=True)[1]]
    edits = edits.filter_edits(np.append(best, np.flatnonzero(edits.is_mechanical)))
    log_odds = special.logit(flags.error_scores.clip(1e-9, 1 - 1e-9))[edits.rows]
    edits = edits._replace(log_odds=np.where(edits.is_mechanical, edits.log_odds, log_odds))
    return edits, edits.is_mechanical | flags.is_flagged[edits.rows]


def _encode_changes(
    evidence: RegionEvidence, changes: list[tuple[Regions, BoolArray]]
) -> tuple[pd.Index, list[IntArray]]:
    """Encode labellings that differ from the given one only in the rows of their mask.

    Returns:
        The distinct given cells followed by the new ones, and each labeling's codes.
    """
    cells, labellings = evidence.labels.classes, []
    for regions, is_changed in changes:
        new_cells = pd.Index(format_cells(regions.take_rows(np.flatnonzero(is_changed))))
        codes, cells = pd.factorize(cells.append(new_cells))
        labellings.append(evidence.labels.codes.copy())
        labellings[-1][is_changed] = codes[len(codes) - len(new_cells) :]
    return cells, labellings
