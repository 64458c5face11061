"""`Edits`: possible errors in a labeling, each with the change that would correct it."""

from collections.abc import Sequence
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from labelkit.core.arrays import BoolArray, FloatArray, IntArray
from labelkit.regions.array import Regions
from labelkit.regions.cleaning.config import RegionCleaningConfig
from labelkit.regions.matching import find_overlaps_within

CERTAIN_LOG_ODDS = 40.0  # its probability rounds to 1


class Issue(IntEnum):
    """The types of error. Their lowercase names are the values of the column `issue`."""

    MISSING = 0
    SPURIOUS = 1
    MISLABELLED = 2
    MISPLACED = 3
    INCONSISTENT = 4
    IMPOSSIBLE = 5
    DUPLICATE = 6


class Edits(NamedTuple):
    """Arrays with an entry per possible error.

    Attributes:
        rows: The item's row in the given `Regions`.
        given_indices: The index of the given region to remove, or -1.
        coordinates: Those of the region to add, or NaN.
        labels: Its class code, or -1 if there is none.
        issues: The `Issue`.
        log_odds: That the given region is wrong or, without one, that the added region is missing.
    """

    rows: IntArray
    given_indices: IntArray
    coordinates: FloatArray
    labels: IntArray
    issues: IntArray
    log_odds: FloatArray

    @classmethod
    def from_indices(
        cls,
        given: Regions,
        given_indices: Any,
        source: Regions,
        source_indices: Any,
        issues: Any,
        log_odds: Any,
    ) -> Edits:
        """Replace regions of `given` by regions of `source`. The index -1 is no region, and scalars are broadcast."""
        removed, added, issues, log_odds = np.broadcast_arrays(
            given_indices, source_indices, issues, log_odds
        )
        blank = np.full((1, given.coordinates.shape[1]), np.nan)
        return cls(
            np.maximum(np.append(given.rows, -1)[removed], np.append(source.rows, -1)[added]),
            removed.astype(np.int64),
            np.vstack([source.coordinates, blank])[added],
            np.append(source.labels, -1)[added],
            issues.astype(np.int64),
            log_odds.astype(np.float64),
        )

    @classmethod
    def from_parts(cls, parts: Sequence[Edits]) -> Edits:
        """Concatenate `parts`, keeping the most probable edit of each given region and of each missing region."""
        edits = cls(*map(np.concatenate, zip(*parts, strict=True)))
        order = np.argsort(-edits.log_odds, kind="stable")
        is_missing = edits.given_indices[order] < 0
        missing, others = order[is_missing], order[~is_missing]
        keys = np.column_stack([edits.rows[missing], edits.coordinates[missing]])
        best = (
            others[np.unique(edits.given_indices[others], return_index=True)[1]],
            missing[np.unique(keys, axis=0, return_index=True)[1]],
        )
        return edits.filter_edits(np.concatenate(best))

    @property
    def is_mechanical(self) -> BoolArray:
        """The mask of the errors that need no model."""
        return self.issues >= Issue.IMPOSSIBLE

    def filter_edits(self, selection: BoolArray | IntArray) -> Edits:
        """Return the edits in `selection`, a mask or indices."""
        return Edits._make(array[selection] for array in self)

    def build_added_regions(self, given: Regions) -> tuple[Regions, IntArray]:
        """Return the regions to add, in the rows and classes of `given`, and the index of each one's edit."""
        indices = np.flatnonzero(self.labels >= 0)
        added, order = Regions.from_rows(
            given.geometry,
            self.rows[indices],
            len(given),
            self.coordinates[indices],
            self.labels[indices],
            given.classes,
        )
        return added, indices[order]


def estimate_max_distinct_iou(given: Regions, config: RegionCleaningConfig) -> float:
    """Return the IoU above which two regions are alternatives: 0 for spans that do not nest in `given`."""
    if not given.geometry.is_discrete:
        return config.max_distinct_iou
    pairs = find_overlaps_within(given.rows, given.edges)
    is_flat = np.count_nonzero(pairs.iou < 1) <= config.max_flat_overlap_proportion * given.region_count
    return 0.0 if is_flat else config.max_distinct_iou


def find_suppressed(rows: IntArray, edges: FloatArray, priorities: FloatArray, max_iou: float) -> BoolArray:
    """Mark the regions whose IoU with one of higher priority exceeds `max_iou`. Equal priorities suppress neither."""
    pairs = find_overlaps_within(rows, edges)
    first, second, _ = pairs.filter_pairs(pairs.iou > max_iou)
    is_suppressed = np.zeros(len(rows), dtype=bool)
    is_suppressed[first[priorities[first] < priorities[second]]] = True
    is_suppressed[second[priorities[second] < priorities[first]]] = True
    return is_suppressed


def apply_edits(given: Regions, edits: Edits, max_distinct_iou: float) -> Regions:
    """Return `given` with `edits`. A model's region displaces its alternatives, the most probable edit first."""
    is_kept = np.ones(given.region_count, dtype=bool)
    is_kept[edits.given_indices[edits.given_indices >= 0]] = False
    kept, added = given.filter_regions(is_kept), edits.filter_edits(edits.labels >= 0)
    added = added.filter_edits(np.argsort(added.log_odds, kind="stable"))
    rows, labels = np.append(kept.rows, added.rows), np.append(kept.labels, added.labels)
    coordinates = np.vstack([kept.coordinates, added.coordinates])
    ranks = np.arange(1.0, len(added.rows) + 1) * ~added.is_mechanical
    priorities = np.append(np.zeros(kept.region_count), ranks)
    is_kept = ~find_suppressed(rows, given.geometry.to_edges(coordinates), priorities, max_distinct_iou)
    return Regions.from_rows(
        given.geometry, rows[is_kept], len(given), coordinates[is_kept], labels[is_kept], given.classes
    )[0]
