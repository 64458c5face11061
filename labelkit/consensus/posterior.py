"""A partition's class probabilities, and the expected counts from which annotators are estimated."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from labelkit.consensus.columns import ColumnCounts, sparsify_counts
from labelkit.consensus.partition import VotePartition, override_with_gold
from labelkit.core.arrays import FloatArray, IntArray, normalize_rows

MIN_SPARSE_PROBABILITY = 0.01  # smaller probabilities are pooled in sparse counts


class ExpectedCounts(NamedTuple):
    """Votes by column and true class; and items by true class."""

    votes: ColumnCounts
    items: FloatArray

    @classmethod
    def from_probabilities(cls, partition: VotePartition, probabilities: FloatArray) -> ExpectedCounts:
        """Sum `probabilities`, of shape (item_count, class_count), over the votes and the items of `partition`."""
        matrix, multiplicity = partition.build_matrix(), partition.multiplicity
        if multiplicity is None:
            items = np.einsum("ik->k", probabilities, dtype=np.float64)
        else:
            items = multiplicity @ probabilities
            matrix.data = matrix.data * partition.repeat_per_vote(multiplicity)
        if partition.columns.is_sparse:
            return cls(matrix.T.tocsr() @ sparsify_counts(probabilities, MIN_SPARSE_PROBABILITY), items)
        return cls(matrix.T @ probabilities, items)


@dataclass(frozen=True, eq=False)
class Posterior:
    """A method's class probabilities and labels for the items of one partition.

    Attributes:
        probabilities_before_gold: Items × classes, before an item's own gold label overrides them.
        explicit_labels: The method's labels, where they are not the most probable classes.
    """

    partition: VotePartition
    probabilities_before_gold: FloatArray
    explicit_labels: IntArray | None = None

    @classmethod
    def from_vote_proportions(cls, partition: VotePartition) -> Posterior:
        """Use the vote proportions of each item in `partition` as its class probabilities."""
        return cls(partition, partition.downcast_floats(normalize_rows(partition.count_votes())))

    @property
    def probabilities(self) -> FloatArray:
        return override_with_gold(self.probabilities_before_gold, self.partition.gold)

    @property
    def labels_before_gold(self) -> IntArray:
        # Rounded, so that a tie goes to the first class and not to rounding error.
        return (
            self.probabilities_before_gold.round(12).argmax(axis=1)
            if self.explicit_labels is None
            else self.explicit_labels
        )

    @cached_property
    def labels(self) -> IntArray:
        return np.where(self.partition.gold >= 0, self.partition.gold, self.labels_before_gold)

    def replace_gold_rows(self, held_out: Posterior) -> Posterior:
        """Replace the rows of gold items by those of `held_out`, a fit without gold labels."""
        is_gold = self.partition.gold >= 0
        labels = np.where(is_gold, held_out.labels_before_gold, self.labels_before_gold)
        return Posterior(
            self.partition,
            np.where(is_gold[:, None], held_out.probabilities_before_gold, self.probabilities_before_gold),
            labels,
        )

    def compute_expected_counts(self) -> ExpectedCounts:
        """Compute the expected counts under `probabilities`, which include the gold labels."""
        return ExpectedCounts.from_probabilities(self.partition, self.probabilities)
