"""Weigh each disagreement between a labeling and a model's predictions."""

from typing import NamedTuple

import numpy as np
from scipy import optimize, special

from labelkit.core.arrays import BoolArray, FloatArray, IntArray
from labelkit.regions.array import Regions
from labelkit.regions.cleaning.config import RegionCleaningConfig
from labelkit.regions.cleaning.edits import Edits, Issue, find_suppressed
from labelkit.regions.matching import RegionPairs, find_overlaps, is_at_least, match_greedily


class Predictions(NamedTuple):
    """A model's regions, in the rows and classes of the labeling, and a score for each: higher is more confident."""

    regions: Regions
    scores: FloatArray


class Disagreements(NamedTuple):
    """The result of `weigh_disagreements`.

    Attributes:
        edits: An edit for each assessed region of the labeling, and for each prediction that it may lack.
        unseen_rate: Per given region, the expected number of regions that both the labeling and the model lack.
        recall: The proportion of the assessed regions that a prediction matches.
    """

    edits: Edits
    unseen_rate: float
    recall: float


def weigh_disagreements(
    given: Regions,
    is_assessed: BoolArray,
    predictions: Predictions,
    max_distinct_iou: float,
    config: RegionCleaningConfig,
) -> Disagreements | None:
    """Estimate the log odds of an error at each given region, and at each prediction without a match.

    A prediction matches a given region of its class from the geometry's `min_correct_iou`. Let L be the log odds that
    a prediction with its score has a match, and d and K the results of `_estimate_noise`. A given region's support S
    is max(L − unmatched_log_odds, 0) for its match, or 0 without one. The log odds of an error are:

        missing region:     M = K + score_weight × min(L − logit(1 − d), 0)
        spurious or loose:  K + spurious_offset − score_weight × S + iou_weight × (1 − IoU with its match)
        replacement:        M − rival_support_weight × S, plus boundary_offset if the boundaries differ

    The odds of the last two are added. An unmatched prediction that overlaps one with a higher score is suppressed.

    Args:
        given: The labeling.
        is_assessed: The mask of its regions that the model could have predicted.
        predictions: Out of sample.
        max_distinct_iou: Two regions with a higher IoU are alternatives for one object.
        config: The hyperparameters.

    Returns:
        None if no prediction matches a given region.
    """
    predicted, scores = predictions
    overlaps = find_overlaps(given, predicted)
    overlaps = overlaps.filter_pairs(is_assessed[overlaps.first])
    is_in_place = is_at_least(overlaps.iou, given.geometry.min_correct_iou)
    matches = overlaps.filter_pairs(
        is_in_place & (given.labels[overlaps.first] == predicted.labels[overlaps.second])
    )
    matches = matches.filter_pairs(np.argsort(-matches.iou, kind="stable"))
    matches = matches.filter_pairs(match_greedily(matches.first, matches.second, scores[matches.second]))
    if not len(matches.iou):
        return None
    match_indices, match_iou = _scatter_pairs(matches, given.region_count)
    is_matched = np.bincount(matches.second, minlength=len(scores)) > 0
    unmatched_proportion = 1 - len(matches.iou) / is_assessed.sum()
    match_log_odds = _estimate_match_log_odds(scores, is_matched, config.score_bin_count)
    conflict_rate, noise_log_odds = _estimate_noise(scores, is_matched, unmatched_proportion, config)
    evidence = np.minimum(match_log_odds + special.logit(conflict_rate), 0)
    missing_log_odds = noise_log_odds + config.score_weight * evidence

    # A prediction without a match is a rival of the given region in its place, or else a missing region.
    priorities = np.argsort(np.lexsort((is_matched, scores))).astype(np.float64)
    is_open = ~is_matched & ~find_suppressed(predicted.rows, predicted.edges, priorities, max_distinct_iou)
    min_iou = np.where(match_indices < 0, min(config.min_rival_iou, max_distinct_iou), max_distinct_iou)
    rivals = overlaps.filter_pairs(is_open[overlaps.second] & (overlaps.iou > min_iou[overlaps.first]))
    rivals = rivals.filter_pairs(np.argsort(-priorities[rivals.second], kind="stable"))
    rivals = rivals.filter_pairs(np.unique(rivals.first, return_index=True)[1])
    rival_indices, rival_iou = _scatter_pairs(rivals, given.region_count)
    is_open[rivals.second] = False

    support = np.append(match_log_odds - config.unmatched_log_odds, 0).clip(min=0)[match_indices]
    looseness = (1 - match_iou) * (match_indices >= 0)
    own_log_odds = (
        noise_log_odds
        + config.spurious_offset
        - config.score_weight * support
        + config.iou_weight * looseness
    )
    is_relabelled = is_at_least(rival_iou, given.geometry.min_correct_iou)
    rival_log_odds = (
        np.append(missing_log_odds, -np.inf)[rival_indices]
        - config.rival_support_weight * support
        + config.boundary_offset * ~is_relabelled
    )
    is_reliable = np.append(match_log_odds > 0, False)[rival_indices] & (match_indices < 0)
    has_rival = is_reliable | (rival_log_odds > own_log_odds)
    is_loose = (match_indices >= 0) & ~is_at_least(match_iou, given.geometry.min_exact_iou)
    is_relabelled &= has_rival & (np.append(predicted.labels, -1)[rival_indices] != given.labels)
    replacements = Edits.from_indices(
        given,
        np.arange(given.region_count),
        predicted,
        np.select([has_rival, is_loose], [rival_indices, match_indices], -1),
        np.select(
            [is_relabelled, has_rival | is_loose], [Issue.MISLABELLED, Issue.MISPLACED], Issue.SPURIOUS
        ),
        np.logaddexp(own_log_odds, rival_log_odds),
    )
    replacements.coordinates[is_relabelled] = given.coordinates[is_relabelled]
    missing = np.flatnonzero(is_open)
    additions = Edits.from_indices(given, -1, predicted, missing, Issue.MISSING, missing_log_odds[missing])
    return Disagreements(
        Edits.from_parts([replacements.filter_edits(is_assessed), additions]),
        float(conflict_rate * special.expit(noise_log_odds) * unmatched_proportion),
        float(1 - unmatched_proportion),
    )


def add_item_evidence(edits: Edits, config: RegionCleaningConfig) -> Edits:
    """Shift the odds toward the items with many other expected errors.

    The shifts average 0, so that long documents or crowded images do not raise every probability.
    """
    probabilities = special.expit(edits.log_odds)
    others = np.bincount(edits.rows, probabilities)[edits.rows] - probabilities
    shifts = config.item_weight * np.log1p(others)
    return edits._replace(log_odds=edits.log_odds + shifts - np.average(shifts, weights=probabilities))


def _scatter_pairs(pairs: RegionPairs, count: int) -> tuple[IntArray, FloatArray]:
    """Return for each of `count` regions its `second` and `iou` in `pairs`, or -1 and 0."""
    indices, iou = np.full(count, -1), np.zeros(count)
    indices[pairs.first], iou[pairs.first] = pairs.second, pairs.iou
    return indices, iou


def _estimate_match_log_odds(scores: FloatArray, is_matched: BoolArray, bin_count: int) -> FloatArray:
    """Estimate for each score the log odds that a prediction has a match, by isotonic regression on quantile bins."""
    bounds = np.unique(scores)
    if len(bounds) > 2 * bin_count:
        bounds = np.unique(np.quantile(scores, np.arange(bin_count) / bin_count, method="lower"))
    bins = bounds.searchsorted(scores, "right") - 1
    counts = np.bincount(bins)
    rates = optimize.isotonic_regression(
        (np.bincount(bins, is_matched) + 0.5) / (counts + 1), weights=counts
    ).x
    return np.asarray(np.interp(scores, np.bincount(bins, scores) / counts, special.logit(rates)))


def _estimate_noise(
    scores: FloatArray, is_matched: BoolArray, unmatched_proportion: float, config: RegionCleaningConfig
) -> tuple[float, float]:
    """Return the proportion of the most confident predictions without a match, and the log odds that they are right.

    Without gold labels, the model's errors cannot be told from the labeling's. So the odds compare that proportion
    with the error rate to expect of this model, from its own scores and from the given regions that it misses.

    With that proportion d, and u = `unmatched_proportion`, the log odds are

        log((d + label_error_rate) / (model_error_rate + e + unmatched_error_weight × u / (1 − u)))

    The most confident predictions are half as many as the matches. e is 1 minus their mean score, or
    `unscored_error_factor` × d if `scores` are not probabilities.
    """
    is_confident = scores >= np.sort(scores)[-1 - is_matched.sum() // 2]
    conflict_rate = (np.count_nonzero(is_confident & ~is_matched) + 0.5) / (is_confident.sum() + 1)
    has_probabilities = 0 <= scores.min() < 1 and scores.max() <= 1
    stated_error_rate = (
        1 - scores[is_confident].mean() if has_probabilities else config.unscored_error_factor * conflict_rate
    )
    unmatched_odds = unmatched_proportion / (1 - unmatched_proportion)
    model_error_rate = (
        config.model_error_rate + stated_error_rate + config.unmatched_error_weight * unmatched_odds
    )
    return float(conflict_rate), float(np.log((config.label_error_rate + conflict_rate) / model_error_rate))
