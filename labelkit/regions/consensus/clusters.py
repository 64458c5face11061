"""Group the marks that refer to the same region. A cluster has at most one mark of each vote."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd

from labelkit.core.arrays import FloatArray, IntArray
from labelkit.regions.array import Regions, compute_offsets, expand_ranges, sort_regions
from labelkit.regions.consensus.config import RegionConfig
from labelkit.regions.consensus.marks import Marks
from labelkit.regions.matching import RegionPairs, find_overlaps, find_overlaps_within, match_greedily

MAX_PARTITION_PAIRS = 4_000_000  # an upper bound on the pairs of marks, unless one item has more
MAX_OVERLAPPING_PAIRS = 25_000_000
GOLD_WEIGHT = 1e9


class Options(NamedTuple):
    """The distinct values that each cluster's marks have for one attribute, sorted by cluster.

    Attributes:
        clusters: By option.
        examples: By option, a mark that chose it.
        choices: By mark, its option.
        offsets: The first option of each cluster, followed by the option count.
    """

    clusters: IntArray
    examples: IntArray
    choices: IntArray
    offsets: IntArray

    def compute_softmax(self, scores: FloatArray) -> FloatArray:
        """Normalize the exponentials of `scores`, one per option, within each cluster."""
        weights = np.exp(scores - np.maximum.reduceat(scores, self.offsets[:-1])[self.clusters])
        return np.asarray(weights / np.bincount(self.clusters, weights)[self.clusters])

    def select_best(self, probabilities: FloatArray) -> IntArray:
        """Return each cluster's first option with the highest of `probabilities`."""
        maxima = np.maximum.reduceat(probabilities, self.offsets[:-1])
        best = np.flatnonzero(probabilities >= maxima[self.clusters] - 1e-9)
        return best[np.diff(self.clusters[best], prepend=-1) > 0]


@dataclass(frozen=True, eq=False)
class Clusters:
    """`codes` holds each mark's cluster. Clusters are sorted by item."""

    marks: Marks
    codes: IntArray
    config: RegionConfig

    @classmethod
    def from_marks(cls, marks: Marks, config: RegionConfig) -> Clusters:
        """Cluster `marks` in partitions of items, which bounds the memory for pairs."""
        by_item, weights = marks.by_item, np.where(marks.is_gold, GOLD_WEIGHT, marks.weights)
        partitions = compute_offsets(by_item.counts**2)[:-1] // MAX_PARTITION_PAIRS
        codes = np.empty(by_item.region_count, dtype=np.int64)
        for start, stop in pairwise([*np.flatnonzero(np.diff(partitions, prepend=-1)), len(by_item)]):
            regions, first_mark = by_item.take_rows(np.arange(start, stop)), by_item.offsets[start]
            # In the order of their content, so that ties do not depend on the annotators' ids.
            order = sort_regions(regions.rows, regions.coordinates, regions.labels)
            regions = replace(regions, coordinates=regions.coordinates[order], labels=regions.labels[order])
            indices = first_mark + order
            votes = marks.regions.rows[indices]
            seeds = _grow_clusters(regions, votes, weights[indices], config)
            codes[indices] = first_mark + _reassign_marks(regions, votes, weights[indices], seeds, config)
        return cls(marks, compute_offsets(np.bincount(codes) > 0)[codes], config)

    def __len__(self) -> int:
        return len(self.sizes)

    @cached_property
    def sizes(self) -> FloatArray:
        """The total weight of each cluster's marks."""
        return self.sum_marks(self.marks.weights)

    @cached_property
    def items(self) -> IntArray:
        items = np.empty(len(self), dtype=np.int64)
        items[self.codes] = self.marks.by_item.rows
        return items

    @cached_property
    def members(self) -> IntArray:
        """The indices of the marks, sorted by cluster."""
        return np.argsort(self.codes, kind="stable")

    @cached_property
    def comparison_weights(self) -> FloatArray:
        """By mark, its weight if it is not gold and its cluster has another mark to compare it with, or else 0."""
        marks = self.marks
        is_compared = (np.bincount(self.codes) > 1) & marks.is_comparable[self.items]
        return np.asarray(marks.weights * (is_compared[self.codes] & ~marks.is_gold))

    def sum_marks(self, values: FloatArray) -> FloatArray:
        """Sum `values`, one per mark, by cluster."""
        return np.bincount(self.codes, values).astype(np.float64, copy=False)

    def compute_discounts(self, vote_counts: FloatArray) -> FloatArray:
        """Return the factor by which correlated errors reduce the evidence of `vote_counts` votes."""
        return np.asarray(1 / (1 + self.config.error_correlation * np.maximum(vote_counts - 1, 0)))

    def list_options(self, values: np.ndarray) -> Options:
        """Find each cluster's distinct rows of `values`, which has shape (mark_count, column_count)."""
        order = sort_regions(self.codes, values, self.codes)
        is_new = np.diff(np.column_stack([self.codes, values])[order], axis=0, prepend=-1).any(axis=1)
        choices = np.empty_like(order)
        choices[order] = np.cumsum(is_new) - 1
        clusters = self.codes[order[is_new]]
        return Options(clusters, order[is_new], choices, compute_offsets(np.bincount(clusters)))

    def pair_with_options(self, options: Options) -> tuple[IntArray, IntArray]:
        """Return the indices of each mark and each option of its cluster."""
        counts = np.diff(options.offsets)[self.codes]
        return np.arange(len(counts)).repeat(counts), expand_ranges(options.offsets[self.codes], counts)


def _grow_clusters(regions: Regions, votes: IntArray, weights: FloatArray, config: RegionConfig) -> IntArray:
    """Return each mark's seed. The mark with the most support takes the most similar mark of each other vote."""
    pairs = find_overlaps_within(regions.rows, regions.edges, MAX_OVERLAPPING_PAIRS)
    pairs = pairs.filter_pairs(votes[pairs.first] != votes[pairs.second])
    first, second, similarity = _compute_similarity(pairs, regions, regions, config)
    first, second, similarity = np.append(first, second), np.append(second, first), np.tile(similarity, 2)
    support = weights + np.bincount(first, weights[second] * similarity**2, len(weights))
    ranks = np.empty(len(weights), dtype=np.int64)
    ranks[np.argsort(-support.round(9), kind="stable")] = np.arange(len(ranks))
    seeds = np.full(len(weights), -1)
    # Each round takes all marks that outrank their free neighbors.
    while (is_seed := seeds < 0).any():
        is_seed[first[ranks[second] < ranks[first]]] = False
        seeds[is_seed] = np.flatnonzero(is_seed)
        offers = RegionPairs(first, second, similarity).filter_pairs(is_seed[first])
        matched = _match_with_clusters(offers, votes)
        seeds[matched.second] = matched.first
        is_free = (seeds[first] < 0) & (seeds[second] < 0)
        first, second, similarity = first[is_free], second[is_free], similarity[is_free]
    return seeds


def _reassign_marks(
    regions: Regions, votes: IntArray, weights: FloatArray, seeds: IntArray, config: RegionConfig
) -> IntArray:
    """Match each vote with all clusters at once, since an early seed may have taken the mark of a nested region.

    Returns:
        By mark, the lowest index among the marks of its cluster.
    """
    codes, seeds = pd.factorize(seeds, sort=True)
    geometry = regions.geometry
    coordinates = geometry.from_edges(geometry.fuse_edges(regions.edges, weights, codes))
    centers, _ = Regions.from_rows(
        geometry, regions.rows[seeds], len(regions), coordinates, regions.labels[seeds], regions.classes
    )
    offers = _compute_similarity(find_overlaps(centers, regions), centers, regions, config)
    matched = _match_with_clusters(offers, votes)
    lowest, codes = np.full(len(seeds), len(votes)), np.arange(len(votes))
    np.minimum.at(lowest, matched.first, matched.second)
    codes[matched.second] = lowest[matched.first]
    return codes


def _compute_similarity(
    pairs: RegionPairs, first: Regions, second: Regions, config: RegionConfig
) -> RegionPairs:
    """Keep the `pairs` that may share a cluster, and reduce their IoU where the classes differ."""
    pairs = pairs.filter_pairs(pairs.iou >= first.geometry.min_cluster_iou)
    is_same_class = first.labels[pairs.first] == second.labels[pairs.second]
    return pairs._replace(iou=pairs.iou * np.where(is_same_class, 1, config.other_class_similarity))


def _match_with_clusters(offers: RegionPairs, votes: IntArray) -> RegionPairs:
    """Select pairs of a cluster and a mark, with one cluster per mark and one mark per cluster and vote."""
    slots = pd.factorize(offers.first * (votes.max(initial=0) + 1) + votes[offers.second])[0]
    return offers.filter_pairs(match_greedily(slots, offers.second, offers.iou))
