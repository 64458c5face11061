"""Impossible and duplicate regions, which need no model."""

from dataclasses import replace

import numpy as np
from scipy import special

from labelkit.core.arrays import FloatArray
from labelkit.regions.array import Regions
from labelkit.regions.cleaning.config import RegionCleaningConfig
from labelkit.regions.cleaning.edits import CERTAIN_LOG_ODDS, Edits, Issue
from labelkit.regions.geometry import compute_iou, is_degenerate, sort_edges
from labelkit.regions.matching import find_overlaps_within, is_at_least

OUTSIDE_PROBABILITY = 0.99  # not certain, because the text or the image size may be what is wrong


def find_mechanical_errors(given: Regions, sizes: FloatArray, config: RegionCleaningConfig) -> list[Edits]:
    """Find the impossible and the duplicate regions.

    Args:
        given: The labeling.
        sizes: Of shape (item_count, axis_count): each text's length or image's width and height, or NaN.
        config: The hyperparameters.
    """
    return [_find_impossible_regions(given, sizes), _find_duplicate_regions(given, config)]


def _find_impossible_regions(given: Regions, sizes: FloatArray) -> Edits:
    """Swap reversed edges, clip a region that would not count as correct inside its item, and remove an empty one."""
    geometry, ordered = given.geometry, sort_edges(given.edges)
    clipped = np.fmin(ordered.clip(min=0), np.tile(sizes[given.rows], 2))
    is_outside = ~is_at_least(compute_iou(ordered, clipped), geometry.min_correct_iou)
    is_outside &= ~is_degenerate(ordered)
    indices = np.flatnonzero(is_degenerate(given.edges) | is_outside)
    repaired = np.where(is_outside[:, None], clipped, ordered)
    return Edits.from_indices(
        given,
        indices,
        replace(given, coordinates=geometry.from_edges(repaired)),
        np.where(is_degenerate(repaired[indices]), -1, indices),
        Issue.IMPOSSIBLE,
        np.where(is_outside[indices], special.logit(OUTSIDE_PROBABILITY), CERTAIN_LOG_ODDS),
    )


def _find_duplicate_regions(given: Regions, config: RegionCleaningConfig) -> Edits:
    """Remove the later of two regions of one class that have the same boundaries."""
    pairs = find_overlaps_within(given.rows, given.edges)
    is_same_class = given.labels[pairs.first] == given.labels[pairs.second]
    pairs = pairs.filter_pairs(is_same_class & is_at_least(pairs.iou, given.geometry.min_exact_iou))
    log_odds = np.where(
        is_at_least(pairs.iou, 1), CERTAIN_LOG_ODDS, special.logit(config.duplicate_probability)
    )
    return Edits.from_indices(
        given, np.maximum(pairs.first, pairs.second), given, -1, Issue.DUPLICATE, log_odds
    )
