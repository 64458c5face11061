"""The votes are a sparse matrix of items × (annotator, label). These are its columns, and counts by column.

Only pairs that occur get a column, so nothing of size annotators × classes² is built.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from labelkit.core.arrays import FloatArray, IntArray
from labelkit.data.codes import encode_integers

MAX_DENSE_CELLS = 10_000_000

type ColumnCounts = Any
"""Expected votes, columns × true classes. A sparse table's last column sums the cells below a threshold."""


@dataclass(frozen=True, eq=False)
class VoteColumns:
    """The (annotator, label) pairs that occur, sorted."""

    annotator: IntArray
    label: IntArray
    annotator_count: int
    class_count: int

    @classmethod
    def factorize_pairs(
        cls, annotator: IntArray, label: IntArray, annotator_count: int, class_count: int
    ) -> tuple[VoteColumns, IntArray]:
        """Find the distinct (annotator, label) pairs.

        Args:
            annotator: Per vote, the annotator code.
            label: Per vote, the class code.
            annotator_count: The exclusive upper bound of `annotator`.
            class_count: The exclusive upper bound of `label`.

        Returns:
            The distinct pairs, and each vote's index among them.
        """
        codes, keys = encode_integers(annotator * class_count + label, annotator_count * class_count)
        return cls(keys // class_count, keys % class_count, annotator_count, class_count), codes

    def __len__(self) -> int:
        return len(self.label)

    @property
    def is_sparse(self) -> bool:
        """Whether their counts must be sparse."""
        return len(self) * self.class_count > MAX_DENSE_CELLS

    def find_indices(self, annotator: IntArray, label: IntArray) -> IntArray:
        """Find the indices of (`annotator`, `label`) pairs, which must all occur."""
        keys = self.annotator * self.class_count + self.label
        return np.searchsorted(keys, annotator * self.class_count + label)

    @cached_property
    def annotator_indicator(self) -> sparse.csr_array:
        return build_group_indicator(self.annotator, self.annotator_count)

    @cached_property
    def label_indicator(self) -> sparse.csr_array:
        return build_group_indicator(self.label, self.class_count)

    def scatter_values(self, values: FloatArray) -> FloatArray:
        """Scatter `values`, one per column, into an annotators × labels array."""
        table = np.zeros((self.annotator_count, self.class_count))
        table[self.annotator, self.label] = values
        return table

    def sum_confusion_counts(self, counts: ColumnCounts) -> FloatArray:
        """Sum `counts` over annotators into a true × given matrix."""
        return densify_counts(self.label_indicator @ counts).T

    def get_confusion_counts(self, counts: ColumnCounts, annotator: int) -> FloatArray:
        """Return the true × given matrix of `counts` for the code `annotator`."""
        rows = slice(*np.searchsorted(self.annotator, [annotator, annotator + 1]))
        table = np.zeros((self.class_count, self.class_count))
        table[:, self.label[rows]] = densify_counts(counts[rows]).T
        return table


def build_group_indicator(group: IntArray, group_count: int) -> sparse.csr_array:
    """Build the `group_count` × len(`group`) indicator matrix, whose product sums rows by `group`."""
    return sparse.csr_array((np.ones(len(group)), (group, np.arange(len(group)))), (group_count, len(group)))


def densify_counts(counts: ColumnCounts) -> FloatArray:
    """Convert `counts` to the dense format, distributing the last sparse column uniformly over the classes."""
    if not sparse.issparse(counts):
        return np.asarray(counts)
    table = counts.toarray()
    return np.asarray(table[:, :-1] + table[:, -1:] / (table.shape[1] - 1))


def sparsify_counts(counts: ColumnCounts, threshold: float = 0.0) -> sparse.csr_array:
    """Convert `counts` to the sparse format; cells up to `threshold` are summed in the last column."""
    if sparse.issparse(counts):
        return counts
    row_count, class_count = counts.shape
    row, column = np.divmod(np.flatnonzero(counts > threshold), class_count)
    kept = counts[row, column].astype(np.float64)
    remainder = np.maximum(counts.sum(axis=1, dtype=np.float64) - np.bincount(row, kept, row_count), 0)
    cells = np.append(row, np.arange(row_count)), np.append(column, np.full(row_count, class_count))
    return sparse.csr_array((np.append(kept, remainder), cells), (row_count, class_count + 1))
