"""Thresholds, the confident joint C, the joint Q and the noise matrix (Northcutt, Jiang and Chuang 2021)."""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from scipy import sparse

from labelkit.confident.partitions import LabelledData, LabelPartition
from labelkit.core.arrays import BoolArray, FloatArray, IntArray, count_code_pairs, normalize_rows
from labelkit.core.compiled import compile_kernel
from labelkit.core.partitions import MAX_PARTITION_CELLS, Partitions
from labelkit.data.probabilities import SUM_TOLERANCE

THRESHOLD_TOLERANCE = 1e-7  # the mean of equal probabilities can exceed them by rounding


@dataclass(frozen=True, eq=False)
class JointEstimate:
    """Matrices are true × given."""

    thresholds: FloatArray
    confident_joint: FloatArray
    class_sizes: IntArray

    @cached_property
    def expected_counts(self) -> FloatArray:
        """N × Q: each column of C scaled to its label's count. One that counted nothing is taken as clean."""
        totals = self.confident_joint.sum(axis=0)
        counts: FloatArray = self.confident_joint / np.maximum(totals, 1)
        counts[totals == 0, totals == 0] = 1
        counts *= self.class_sizes
        return counts

    @property
    def item_count(self) -> int:
        return int(self.class_sizes.sum())

    @property
    def noise_matrix(self) -> FloatArray:
        """P(given | true). A class that is never the true one is taken as clean."""
        matrix, is_empty = normalize_rows(self.expected_counts), ~self.expected_counts.any(axis=1)
        matrix[is_empty, is_empty] = 1
        return matrix

    @cached_property
    def error_count(self) -> float:
        return float(self.expected_counts.sum() - self.expected_counts.trace())

    @property
    def is_learned_class(self) -> BoolArray:
        """By class, whether no other label is twice as common as its own among the items confidently assigned to it."""
        if self.error_count > self.item_count / 2:  # then a class may be a minority among its own items
            return self.class_sizes > 0
        is_learned: BoolArray = 2 * self.confident_joint.diagonal() >= self.confident_joint.max(axis=1).clip(
            1
        )
        return is_learned


@dataclass(frozen=True, eq=False)
class CountedPartition:
    """`confident_labels` has each item's most probable class among those that pass their threshold, or -1."""

    partition: LabelPartition
    confident_labels: IntArray


def estimate_joint(data: LabelledData) -> tuple[JointEstimate, Partitions[CountedPartition]]:
    """Count the confident joint of `data` in one pass, which also validates the probabilities.

    Returns:
        The estimate, and each partition with its items' confident labels.
    """
    thresholds = np.where(
        data.has_enough_rows, np.maximum(data.thresholds - THRESHOLD_TOLERANCE, THRESHOLD_TOLERANCE), np.inf
    )
    counted = data.partitions.map(partial(_assign_confident_labels, thresholds, data.has_enough_rows))
    counts = counted.sum(partial(_count_confident_joint, data.class_count))
    counts = counts if isinstance(counts, np.ndarray) else counts.toarray()
    return JointEstimate(data.thresholds, counts[1:], data.class_sizes), counted


def _assign_confident_labels(
    thresholds: FloatArray, has_enough_rows: BoolArray, partition: LabelPartition
) -> CountedPartition:
    values, labels = partition.values, partition.labels
    confident_labels, is_valid = _find_best_above_threshold(values, thresholds.astype(values.dtype))
    if not is_valid:
        raise partition.probabilities.build_invalid_rows_error()
    return CountedPartition(
        partition,
        confident_labels
        if has_enough_rows.all()
        else np.where(has_enough_rows[labels], confident_labels, labels),
    )


def _count_confident_joint(class_count: int, counted: CountedPartition) -> FloatArray | sparse.csr_array:
    """Count items by (confident label + 1, given label). The result is sparse for many classes."""
    cells, shape = (counted.confident_labels + 1, counted.partition.labels), (class_count + 1, class_count)
    if class_count**3 <= MAX_PARTITION_CELLS * 16:
        return count_code_pairs(*cells, shape)
    return sparse.csr_array((np.ones(len(cells[0])), cells), shape)


@compile_kernel
def _find_best_above_threshold(values: FloatArray, thresholds: FloatArray) -> tuple[IntArray, bool]:
    confident_labels, is_valid = np.empty(len(values), dtype=np.int32), True
    for row in range(len(values)):
        total, negative_count, passing_count, confident_label = 0.0, 0, 0, 0
        for column in range(len(thresholds)):  # no branches, so that it vectorizes
            value = values[row, column]
            total += value
            negative_count += value < 0
            passing_count += value >= thresholds[column]
            confident_label += column * (value >= thresholds[column])
        is_valid &= negative_count == 0 and abs(total - 1) < SUM_TOLERANCE
        if passing_count > 1:
            best = -1.0
            for column in range(len(thresholds)):
                if values[row, column] >= thresholds[column] and values[row, column] > best:
                    best, confident_label = values[row, column], column
        confident_labels[row] = confident_label - (passing_count == 0)
    return confident_labels, is_valid


@compile_kernel
def compute_top_margins(scores: FloatArray) -> tuple[IntArray, FloatArray]:
    """Compute the argmax of each row of `scores`, and its margin over the second highest score."""
    classes, margins = np.empty(len(scores), dtype=np.int64), np.empty(len(scores))
    for row in range(len(scores)):
        best, first, second = 0, -np.inf, -np.inf
        for column in range(scores.shape[1]):
            value = scores[row, column]
            best, second = column if value > first else best, max(second, min(first, value))
            first = max(first, value)
        classes[row], margins[row] = best, first - second
    return classes, margins
