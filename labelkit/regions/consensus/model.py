"""The EM loop over the models of existence, class and boundaries, and the selection of the consensus regions."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

from labelkit.core.arrays import BoolArray, FloatArray, IntArray
from labelkit.regions.array import Regions, compute_offsets, expand_ranges
from labelkit.regions.consensus.classes import ClassModel
from labelkit.regions.consensus.clusters import Clusters
from labelkit.regions.consensus.dependence import estimate_dependence
from labelkit.regions.consensus.existence import ExistenceModel
from labelkit.regions.consensus.singletons import SingletonBound
from labelkit.regions.geometry import compute_intersections
from labelkit.regions.matching import find_overlaps_within


class Boundaries(NamedTuple):
    """By cluster, `edges` and the `probability` that they are correct; and by mark, that probability for its own."""

    edges: FloatArray
    probability: FloatArray
    mark_probability: FloatArray


class BoundaryModel(ABC):
    """The part of the model that depends on the geometry.

    Attributes:
        class_contexts: Arrays with a code per cluster. Clusters with equal codes tend to have the same class.
    """

    class_contexts: Sequence[IntArray] = ()

    @abstractmethod
    def __init__(self, clusters: Clusters, texts: pd.Series | None) -> None:
        """Start from equal weights. `texts` covers the first items of `clusters`, and may have missing values."""

    @abstractmethod
    def update(self, existence: FloatArray) -> FloatArray | float:
        """Run an EM iteration, in which each cluster weighs as its probability `existence`.

        Returns:
            By cluster, the log-likelihood ratio that its context gives for its existence.
        """

    @abstractmethod
    def get_boundaries(self) -> Boundaries:
        """Return the current estimate."""


class RegionFit(NamedTuple):
    """The estimate for each of `clusters`.

    Attributes:
        posterior: The model's probability that the cluster is a true region.
        existence: `posterior` after calibration.
        certainty: The calibrated probability that it exists, with `labels` and `boundaries.edges`.
        mark_class_probability: By mark, the probability that its class is correct if its cluster exists.
        unmarked_counts: By item, the expected number of true regions that have no cluster.
    """

    clusters: Clusters
    posterior: FloatArray
    existence: FloatArray
    certainty: FloatArray
    labels: IntArray
    boundaries: Boundaries
    mark_class_probability: FloatArray
    unmarked_counts: FloatArray
    iteration_count: int
    converged: bool


def fit_regions(clusters: Clusters, boundary_model: BoundaryModel) -> RegionFit:
    """Run EM from the proportion of each item's votes that mark a cluster."""
    marks, config = clusters.marks, clusters.config
    existence_model, class_model = (
        ExistenceModel(clusters),
        ClassModel(clusters, boundary_model.class_contexts),
    )
    has_gold = marks.has_gold[clusters.items]
    gold_log_odds = np.where(clusters.sum_marks(marks.is_gold.astype(np.float64)) > 0, np.inf, -np.inf)
    vote_counts = existence_model.vote_counts[clusters.items]
    posterior = proportions = np.where(
        has_gold, expit(gold_log_odds), np.minimum(clusters.sizes / vote_counts, 1)
    )
    shrinkage = config.vote_shrinkage / np.maximum(vote_counts - 1, 1) ** 2
    iteration_count, change = 0, np.inf
    while iteration_count < config.max_iterations and change > config.tolerance:
        class_model.update(posterior)
        rates = existence_model.estimate_rates(posterior + shrinkage * (proportions - posterior))
        log_odds = existence_model.compute_log_odds(rates) + boundary_model.update(posterior)
        log_odds = np.where(has_gold, gold_log_odds, log_odds)
        previous, posterior = posterior, expit(log_odds)
        iteration_count += 1
        if iteration_count >= config.min_iterations:
            change = np.abs(posterior - previous).sum() / max(len(posterior), 1)

    dependence, boundaries = estimate_dependence(clusters), boundary_model.get_boundaries()
    bound = SingletonBound.from_clusters(clusters, posterior, vote_counts, rates.recall)
    posterior = bound.compute_probabilities(log_odds)
    existence = bound.compute_probabilities(
        rates.temper_log_odds(log_odds, config.existence_temperature**-dependence)
    )
    best = class_model.options.select_best(class_model.probabilities)
    mark_class_probability = class_model.probabilities[class_model.options.choices]
    certainty = existence * class_model.probabilities[best] * boundaries.probability
    weights = clusters.comparison_weights * posterior[clusters.codes]
    for probability in (mark_class_probability, boundaries.mark_probability):
        error_rate = (weights @ (1 - probability)) / (weights.sum() + 1)
        certainty *= 1 - dependence * config.shared_error_proportion * error_rate
    return RegionFit(
        clusters,
        posterior,
        existence,
        np.where(has_gold, existence, certainty),
        class_model.labels[best],
        boundaries,
        mark_class_probability,
        existence_model.estimate_unmarked_counts(rates, posterior) * ~marks.has_gold,
        iteration_count,
        change <= config.tolerance,
    )


def select_clusters(fit: RegionFit) -> BoolArray:
    """Select the clusters that maximize the expected F1, which are those whose certainty exceeds half of it."""
    clusters = fit.clusters
    has_gold = clusters.marks.has_gold[clusters.items]
    ranked = np.sort(fit.certainty[~has_gold])[::-1]
    expected_f1 = 2 * ranked.cumsum() / (np.arange(1, len(ranked) + 1) + fit.existence[~has_gold].sum())
    is_selected = fit.certainty >= max(expected_f1.max(initial=0) / 2, clusters.config.min_certainty)
    is_selected[_find_conflicts(fit, np.flatnonzero(is_selected & ~has_gold))] = False
    return is_selected


def build_regions(fit: RegionFit, item_count: int) -> tuple[Regions, IntArray]:
    """Return the clusters of the first `item_count` items, with a row per item, and each region's cluster."""
    regions, items = fit.clusters.marks.regions, fit.clusters.items
    kept = slice(items.searchsorted(item_count))
    coordinates = regions.geometry.from_edges(fit.boundaries.edges[kept])
    return Regions.from_rows(
        regions.geometry, items[kept], item_count, coordinates, fit.labels[kept], regions.classes
    )


def _find_conflicts(fit: RegionFit, selected: IntArray) -> IntArray:
    """Find the less certain of two `selected` clusters that overlap, unless one vote has overlapping marks in both."""
    clusters, regions = fit.clusters, fit.clusters.marks.regions
    pairs = find_overlaps_within(clusters.items[selected], fit.boundaries.edges[selected])
    pairs = pairs.filter_pairs(pairs.iou >= regions.geometry.min_cluster_iou)
    first, second = selected[pairs.first], selected[pairs.second]
    counts = np.bincount(clusters.codes)

    def list_marks(codes: IntArray) -> tuple[IntArray, IntArray]:
        """Return the marks of the clusters `codes`, and for each a key of its pair and its vote."""
        marks = clusters.members[expand_ranges(compute_offsets(counts)[codes], counts[codes])]
        return marks, np.arange(len(codes)).repeat(counts[codes]) * len(regions) + regions.rows[marks]

    (first_marks, first_keys), (second_marks, second_keys) = list_marks(first), list_marks(second)
    keys, first_indices, second_indices = np.intersect1d(first_keys, second_keys, return_indices=True)
    edges = regions.edges[first_marks[first_indices]], regions.edges[second_marks[second_indices]]
    is_attested = np.isin(np.arange(len(first)), keys[compute_intersections(*edges) > 0] // len(regions))
    is_duplicate = (pairs.iou == 1) & (fit.labels[first] == fit.labels[second])
    losers = np.where(fit.certainty[first] < fit.certainty[second] - 1e-9, first, second)
    return np.asarray(losers[~is_attested | is_duplicate])
