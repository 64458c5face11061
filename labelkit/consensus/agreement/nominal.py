"""Agreement coefficients with the nominal distance: 0 for equal answers, else 1."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy import sparse

from labelkit.consensus.agreement.ratio import NO_OVERLAP_COEFFICIENT, Coefficient, estimate_coefficient
from labelkit.consensus.columns import VoteColumns
from labelkit.core.arrays import EPSILON, FloatArray, IntArray, compute_row_dots
from labelkit.data.votes import Votes


@dataclass(frozen=True, eq=False)
class NominalAgreement:
    """Nominal coefficients of `votes`. Per-item arrays cover only the items with at least two annotators.

    `clusters` has a code for each of all items, as in `estimate_coefficient`, or is None for independent items.
    """

    votes: Votes
    clusters: IntArray | None = None

    @cached_property
    def vote_counts(self) -> FloatArray:
        return self.votes.item_weights[self.votes.has_multiple_annotators]

    @cached_property
    def class_totals(self) -> FloatArray:
        return self._sum_by_class(self.votes.has_multiple_annotators.astype(np.float64))

    @cached_property
    def item_annotator_codes(self) -> IntArray | None:
        """Per vote, a code for its (item, annotator); None unless an annotator gave conflicting repeats."""
        votes = self.votes
        if votes.weight.min() >= 1:
            return None
        return np.cumsum(np.append(False, (np.diff(votes.item) != 0) | (np.diff(votes.annotator) != 0)))

    def average_over_pairs(self, totals: FloatArray) -> FloatArray:
        """Divide `totals`, which has a sum for each of all items, by the item's number of ordered annotator pairs."""
        return np.asarray(
            totals[self.votes.has_multiple_annotators] / (self.vote_counts * (self.vote_counts - 1))
        )

    @cached_property
    def disagreement(self) -> FloatArray:
        """Per item, the proportion of annotator pairs whose answers differ."""
        votes = self.votes
        totals = votes.item_weights**2 - self._map_items(_count_matching_pairs)
        if self.item_annotator_codes is not None:
            own_weight = (
                np.bincount(self.item_annotator_codes, votes.weight)[self.item_annotator_codes] - votes.weight
            )
            totals -= np.bincount(votes.item, votes.weight * own_weight, votes.item_count)
        return self.average_over_pairs(totals)

    def compute_raw_agreement(self) -> Coefficient:
        """Compute the mean over items of the proportion of annotator pairs that agree."""
        return self._estimate_ratio(self.disagreement, np.ones(len(self.vote_counts)))

    def compute_nominal_alpha(self) -> Coefficient:
        """Compute Krippendorff's alpha with the nominal distance."""
        return self.compute_alpha(self.disagreement, self.class_totals.sum() - self.class_totals)

    def compute_alpha(
        self, observed: FloatArray, class_distance_totals: FloatArray, max_distance: float = 1.0
    ) -> Coefficient:
        """Compute Krippendorff's alpha, 1 − observed / expected distance, for any distance.

        Args:
            observed: Per item, the mean distance between two of its votes.
            class_distance_totals: Per class, the sum of its distances to all compared votes.
            max_distance: As in `estimate_coefficient`.

        Returns:
            Alpha with its 95% interval.
        """
        if not len(self.vote_counts):
            return NO_OVERLAP_COEFFICIENT
        expected = self._sum_by_item(class_distance_totals / (self.vote_counts.sum() - 1))
        return self._estimate_ratio(observed * self.vote_counts, expected, self.vote_counts, max_distance)

    def compute_fleiss_kappa(self) -> Coefficient:
        """Compute Fleiss' kappa, whose chance agreement is Σ p² over the pooled class proportions p."""
        return self.correct_for_chance(self.disagreement, self.pooled_chance_agreement)

    def compute_gwet_ac1(self) -> Coefficient:
        """Compute Gwet's AC1, whose chance agreement is Σ p(1 − p) / (k − 1) over the k classes with votes."""
        used_class_count = int(np.count_nonzero(np.bincount(self.votes.label)))
        return self.correct_for_chance(
            self.disagreement, (1 - self.pooled_chance_agreement) / max(used_class_count - 1, 1)
        )

    def compute_cohen_kappa(self) -> Coefficient:
        """Compute Conger's extension of Cohen's kappa, which uses each annotator's marginal distribution."""
        votes = self.votes
        columns, column = VoteColumns.factorize_pairs(
            votes.annotator, votes.label, votes.annotator_count, votes.class_count
        )
        column_weights = np.bincount(column, votes.weight * votes.has_multiple_annotators[votes.item])
        proportions = (
            column_weights / (columns.annotator_indicator @ column_weights + EPSILON)[columns.annotator]
        )
        marginals = sparse.csr_array(
            (proportions, (columns.annotator, columns.label)), (votes.annotator_count, votes.class_count)
        )
        chance_totals = self._map_items(
            partial(_compute_chance_agreement, marginals if columns.is_sparse else marginals.toarray())
        )
        return self.correct_for_chance(self.disagreement, self.average_over_pairs(chance_totals))

    @cached_property
    def pooled_chance_agreement(self) -> FloatArray:
        """Per item, the mean pooled proportion of its votes' classes."""
        proportions = self._sum_by_class(self.votes.has_multiple_annotators / self.votes.item_weights) / max(
            len(self.vote_counts), 1
        )
        return self._sum_by_item(proportions) / self.vote_counts

    def correct_for_chance(self, disagreement: FloatArray, chance_agreement: FloatArray) -> Coefficient:
        """Compute 1 − Σ `disagreement` / Σ (1 − `chance_agreement`) from per-item arrays."""
        return self._estimate_ratio(disagreement, 1 - chance_agreement, np.ones(len(self.vote_counts)))

    @property
    def _estimate_ratio(self) -> Callable[..., Coefficient]:
        clusters = None if self.clusters is None else self.clusters[self.votes.has_multiple_annotators]
        return partial(estimate_coefficient, clusters=clusters)

    def _map_items(self, step: Callable[[Votes], FloatArray]) -> FloatArray:
        return self.votes.map_item_partitions(step)

    def _sum_by_class(self, per_item: FloatArray) -> FloatArray:
        return np.asarray(per_item @ self.votes.item_class_matrix)

    def _sum_by_item(self, per_class: FloatArray) -> FloatArray:
        return np.asarray((self.votes.item_class_matrix @ per_class)[self.votes.has_multiple_annotators])


def _count_matching_pairs(votes: Votes) -> FloatArray:
    counts = votes.count_by_item_and_class()
    return compute_row_dots(counts, counts)


def _compute_chance_agreement(marginals: Any, votes: Votes) -> FloatArray:
    """Sum, per item, each vote's probability under the `marginals` of the item's other annotators."""
    summed = votes.build_sparse_matrix(votes.annotator, votes.annotator_count) @ marginals
    others = summed[votes.item, votes.label] - marginals[votes.annotator, votes.label]
    return np.bincount(votes.item, votes.weight * others, votes.item_count).astype(np.float64)
