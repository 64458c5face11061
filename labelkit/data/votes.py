"""Votes as integer arrays, and the sparse matrices that the methods multiply by."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from labelkit.core.arrays import BoolArray, FloatArray, IntArray, count_code_pairs
from labelkit.core.partitions import map_row_partitions


@dataclass(frozen=True, eq=False)
class Votes:
    """One entry per distinct (item, annotator, label), sorted in that order. Every item has an entry."""

    item: IntArray
    annotator: IntArray
    label: IntArray
    weight: FloatArray
    item_count: int
    annotator_count: int
    class_count: int

    def __len__(self) -> int:
        return len(self.item)

    @cached_property
    def starts(self) -> IntArray:
        """The offset of each item's first entry, followed by the entry count."""
        return np.concatenate([[0], np.cumsum(np.bincount(self.item, minlength=self.item_count))])

    @cached_property
    def item_weights(self) -> FloatArray:
        """The total weight of each item's votes."""
        # Rounded, because three weights of 1/3 must sum to exactly one vote.
        return np.bincount(self.item, self.weight, self.item_count).astype(np.float64).round(9)

    @cached_property
    def annotator_weights(self) -> FloatArray:
        return self.sum_by_annotator(1.0).round(9)

    @cached_property
    def has_multiple_annotators(self) -> BoolArray:
        """Mask of the items that have votes from more than one annotator."""
        has_multiple: BoolArray = self.annotator[self.starts[:-1]] != self.annotator[self.starts[1:] - 1]
        return has_multiple

    @cached_property
    def item_entry_matrix(self) -> sparse.csr_array:
        """Items × entries: a product with it is a weighted sum over each item's votes."""
        return self.build_sparse_matrix(np.arange(len(self)), len(self))

    @property
    def item_class_matrix(self) -> sparse.csr_array:
        """Items × classes, in which a cell may have several entries."""
        return self.build_sparse_matrix(self.label, self.class_count)

    def build_sparse_matrix(self, columns: IntArray, column_count: int) -> sparse.csr_array:
        """Build a matrix of shape (item_count, column_count) with each entry's weight in its column of `columns`."""
        return sparse.csr_array((self.weight, columns, self.starts), shape=(self.item_count, column_count))

    def count_by_item_and_class(self, scale: FloatArray | float = 1.0) -> FloatArray:
        """Sum weight × `scale` over the entries, into shape (item_count, class_count)."""
        return count_code_pairs(
            self.item, self.label, (self.item_count, self.class_count), self.weight * scale
        )

    def count_by_annotator_and_class(self, scale: FloatArray | BoolArray | float = 1.0) -> FloatArray:
        """Sum weight × `scale` over the entries, into shape (annotator_count, class_count)."""
        shape = (self.annotator_count, self.class_count)
        return count_code_pairs(self.annotator, self.label, shape, self.weight * scale)

    def sum_by_annotator(self, values: FloatArray | BoolArray | float) -> FloatArray:
        """Sum weight × `values` over each annotator's entries."""
        sums = np.bincount(self.annotator, self.weight * values, self.annotator_count)
        return sums.astype(np.float64, copy=False)

    def count_matching_votes(self, codes: IntArray) -> FloatArray:
        """Count each annotator's votes that equal `codes`, which has one class per item."""
        return self.sum_by_annotator(self.label == codes[self.item])

    def map_item_partitions(self, step: Callable[[Votes], np.ndarray]) -> np.ndarray:
        """Apply `step` to each partition of the items, and concatenate the results."""
        return map_row_partitions(
            lambda items: step(self.slice_items(items)), self.item_count, self.class_count
        )

    def get_entry_slice(self, items: slice) -> slice:
        """Return the range of entries that belong to the range `items`."""
        return slice(self.starts[items.start], self.starts[items.stop])

    def slice_items(self, items: slice) -> Votes:
        """Return the votes on the range `items`, with item codes that start at 0."""
        entries = self.get_entry_slice(items)
        return replace(
            self,
            item=self.item[entries] - items.start,
            annotator=self.annotator[entries],
            label=self.label[entries],
            weight=self.weight[entries],
            item_count=items.stop - items.start,
        )


def build_votes(
    item: IntArray, annotator: IntArray, label: IntArray, shape: tuple[int, int, int], *, share_repeats: bool
) -> tuple[Votes, IntArray | None]:
    """Sort encoded rows into `Votes`.

    Args:
        item: Each row's item code.
        annotator: Each row's annotator code.
        label: Each row's class code.
        shape: The item, annotator and class counts.
        share_repeats: Whether an annotator's rows on one item have a total weight of 1.

    Returns:
        The votes, and each entry's row count, or None if no annotator answers an item twice.
    """
    label_bits = shape[2].bit_length()
    key_count = shape[1] << label_bits
    index_dtype = np.int32 if max(key_count, len(item)) < 2**31 else np.int64
    keys = np.left_shift(annotator, label_bits, dtype=index_dtype, casting="unsafe")
    keys |= label.astype(index_dtype)
    # SciPy groups by counting, in linear time, and adds up the repeats.
    cells = np.ones(len(item), np.int32), (item.astype(index_dtype), keys)
    table = sparse.coo_array(cells, (shape[0], key_count)).tocsr()
    item = np.arange(shape[0]).repeat(np.diff(table.indptr))
    annotator = np.right_shift(table.indices, label_bits, dtype=np.int64)
    label = np.bitwise_and(table.indices, (1 << label_bits) - 1, dtype=np.int64)
    is_same_annotator = (annotator[1:] == annotator[:-1]) & (item[1:] == item[:-1])
    if table.nnz == len(keys) and not is_same_annotator.any():
        return Votes(item, annotator, label, np.ones(len(item)), *shape), None
    repeat_counts, groups = table.data.astype(np.int64), np.cumsum(np.append(False, ~is_same_annotator))
    weight = (
        repeat_counts / np.bincount(groups, repeat_counts)[groups]
        if share_repeats
        else repeat_counts.astype(np.float64)
    )
    return Votes(item, annotator, label, weight, *shape), repeat_counts
