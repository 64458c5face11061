"""Find the regions that overlap, by a sweep along the first axis, and match them one to one."""

from typing import NamedTuple

import numpy as np

from labelkit.core.arrays import BoolArray, FloatArray, IntArray
from labelkit.core.errors import InputError
from labelkit.regions.array import Regions, expand_ranges
from labelkit.regions.geometry import compute_iou


class RegionPairs(NamedTuple):
    """Pairs of region indices, with their intersection over union."""

    first: IntArray
    second: IntArray
    iou: FloatArray

    def filter_pairs(self, selection: BoolArray | IntArray) -> RegionPairs:
        """Return the pairs in `selection`, a mask or indices."""
        return RegionPairs(self.first[selection], self.second[selection], self.iou[selection])


def find_overlaps_within(rows: IntArray, edges: FloatArray, max_count: float = np.inf) -> RegionPairs:
    """Find each unordered pair of regions that intersect and have the same value in `rows`.

    Raises:
        InputError: More than `max_count` pairs overlap on the first axis.
    """
    starts = rows + 1j * edges[:, 0]  # complex numbers sort by row, and then by position
    order = np.argsort(starts, kind="stable")
    ends = (rows + 1j * edges[:, edges.shape[1] // 2])[order]
    successors = np.arange(1, len(order) + 1)
    counts = np.maximum(starts[order].searchsorted(ends) - successors, 0)
    if counts.sum() > max_count:
        raise InputError(
            f"An item has {np.bincount(rows).max():,} regions, and about {counts.sum():,} pairs of them overlap. The "
            f"limit is {max_count:,}. Check that the item column identifies one text or image."
        )
    return _build_pairs(order.repeat(counts), order[expand_ranges(successors, counts)], edges, edges)


def find_overlaps(first: Regions, second: Regions) -> RegionPairs:
    """Find each region of `first` and region of `second` that intersect and are in the same row."""
    first_early, second_late = _find_starts_inside(first, second, includes_start=True)
    second_early, first_late = _find_starts_inside(second, first, includes_start=False)
    return _build_pairs(
        np.append(first_early, first_late), np.append(second_late, second_early), first.edges, second.edges
    )


def match_greedily(first: IntArray, second: IntArray, scores: FloatArray) -> IntArray:
    """Select pairs in descending order of `scores`, using each value of `first` and of `second` at most once.

    Returns:
        The indices of the selected pairs, in ascending order. Of pairs with equal scores, the earlier one wins.
    """
    is_isolated = (np.bincount(first)[first] == 1) & (np.bincount(second)[second] == 1)
    selected = [np.flatnonzero(is_isolated)]
    pending = np.flatnonzero(~is_isolated)
    pending = pending[np.argsort(-scores[pending], kind="stable")]
    sides = [(codes, np.zeros(codes.max(initial=0) + 1, dtype=bool)) for codes in (first, second)]
    # Each round takes the pairs that are the best of both their regions, as the sequential algorithm would.
    while len(pending):
        is_best = _is_first_occurrence(first[pending]) & _is_first_occurrence(second[pending])
        selected.append(pending[is_best])
        for codes, is_used in sides:
            is_used[codes[selected[-1]]] = True
            pending = pending[~is_used[codes[pending]]]
    return np.sort(np.concatenate(selected))


def match_regions(
    first: Regions, second: Regions, min_iou: float = 0.0, *, requires_same_class: bool = False
) -> RegionPairs:
    """Match the regions of each row of `first` one to one with those of the same row of `second`, by descending IoU.

    Args:
        first: One labeling.
        second: Another, with the same rows and the same `classes`.
        min_iou: The lowest IoU of a match. With 0, any overlap suffices.
        requires_same_class: Whether a match needs equal labels. Otherwise they only break ties.
    """
    pairs = find_overlaps(first, second)
    is_same_class = first.labels[pairs.first] == second.labels[pairs.second]
    is_eligible = is_at_least(pairs.iou, min_iou) & (is_same_class | (not requires_same_class))
    pairs, scores = pairs.filter_pairs(is_eligible), (pairs.iou + 1e-9 * is_same_class)[is_eligible]
    return pairs.filter_pairs(match_greedily(pairs.first, pairs.second, scores))


def is_at_least(iou: FloatArray, min_iou: float) -> BoolArray:
    """Compare `iou` with `min_iou`, allowing for rounding error."""
    return iou >= min_iou - 1e-12


def _find_starts_inside(outer: Regions, inner: Regions, *, includes_start: bool) -> tuple[IntArray, IntArray]:
    """Pair each region of `outer` with the regions of `inner` that start inside it on the first axis."""
    starts = inner.rows + 1j * inner.edges[:, 0]
    order = np.argsort(starts, kind="stable")
    lower, upper = (outer.rows + 1j * outer.edges[:, column] for column in (0, outer.edges.shape[1] // 2))
    begins = starts[order].searchsorted(lower, "left" if includes_start else "right")
    counts = np.maximum(starts[order].searchsorted(upper) - begins, 0)
    return np.arange(outer.region_count).repeat(counts), order[expand_ranges(begins, counts)]


def _build_pairs(
    first: IntArray, second: IntArray, first_edges: FloatArray, second_edges: FloatArray
) -> RegionPairs:
    iou = compute_iou(first_edges.take(first, axis=0), second_edges.take(second, axis=0))
    return RegionPairs(first, second, iou).filter_pairs(iou > 0)


def _is_first_occurrence(codes: IntArray) -> BoolArray:
    is_first = np.zeros(len(codes), dtype=bool)
    is_first[np.unique(codes, return_index=True)[1]] = True
    return is_first
