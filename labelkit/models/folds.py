"""Cross-validation folds that keep duplicates and groups together, and are invariant to row order."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from pandas.util import hash_array
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from labelkit.core.arrays import IntArray
from labelkit.core.errors import InputError
from labelkit.core.partitions import InMemoryPartitions, split_range
from labelkit.models.encoding import EncodedTable

MIN_FREQUENT_ROW_COUNT = 10
MIN_FREQUENT_ROW_PROPORTION = 0.01
HASH_BLOCK_ROWS = 2**15
TRANSPOSED_COLUMNS = 16  # one cache line of float32


@dataclass(frozen=True, eq=False)
class Folds:
    """The fold code of each labeled row. The remaining rows, up to `row_count`, are only predicted."""

    fold_codes: IntArray
    row_count: int

    @property
    def labeled_count(self) -> int:
        return len(self.fold_codes)

    def merge_folds(self, fold_count: int) -> Folds:
        """Merge the folds into at most `fold_count`, by fold code modulo `fold_count`."""
        return Folds(self.fold_codes % fold_count, self.row_count)

    def iter_splits(self) -> Iterator[tuple[IntArray, IntArray]]:
        """Yield the training and test indices of each fold. Unlabeled rows are test rows of the first fold."""
        fold = np.pad(
            self.fold_codes, (0, self.row_count - self.labeled_count), constant_values=self.fold_codes.min()
        )
        for held_out in np.unique(self.fold_codes):
            yield np.flatnonzero(self.fold_codes != held_out), np.flatnonzero(fold == held_out)


def select_evenly_spaced(row_count: int, max_count: int | None) -> IntArray:
    """Select up to `max_count` evenly spaced indices below `row_count`; all of them if it is None.

    Rows are sorted by hash, so duplicates are adjacent and a prefix would be a biased sample.
    """
    size = row_count if max_count is None else min(max_count, row_count)
    return np.arange(size) * row_count // max(size, 1)


def hash_encoded_rows(encoded: EncodedTable, seed: int) -> NDArray[np.uint64]:
    """Hash each row of `encoded` with `seed`. Sorting by hash is a shuffle invariant to row order."""

    def hash_block(rows: slice) -> NDArray[np.uint64]:
        hashes = np.full(rows.stop - rows.start, seed % 2**64, dtype=np.uint64)
        for matrix in (encoded.numbers, encoded.embeddings, encoded.categories):
            for columns in split_range(matrix.shape[1], TRANSPOSED_COLUMNS):
                block = matrix[rows, columns] + matrix.dtype.type(0)  # adding 0 turns -0 into 0
                for cell_hashes in hash_array(block.T.ravel()).reshape(block.T.shape):
                    hashes = hash_array(hashes ^ cell_hashes)
        return hashes

    blocks = InMemoryPartitions(split_range(len(encoded.numbers), HASH_BLOCK_ROWS))
    hashes = np.concatenate(blocks.map(hash_block).partitions)
    return np.asarray(hash_array(hashes ^ hash_sparse_rows(encoded.terms)))


def hash_sparse_rows(matrix: sparse.csr_array) -> NDArray[np.uint64]:
    """Hash each row of `matrix`, with values rounded to 5 decimals."""
    cell_hashes = hash_array(hash_array(matrix.indices.astype(np.int64)) ^ hash_array(matrix.data.round(5)))
    cumulative = np.concatenate([np.zeros(1, dtype=np.uint64), np.cumsum(cell_hashes)])
    return np.asarray(np.diff(cumulative[matrix.indptr]))


def assign_duplicate_groups(hashes: NDArray[np.uint64]) -> IntArray:
    """Assign one group code to rows with equal `hashes`. Codes increase with the hash.

    A frequent row is a common combination of values, not a duplicate. Holding out all of its occurrences
    together could remove a class from training, so each occurrence gets its own code.
    """
    order = np.argsort(hashes, kind="stable")
    _, hash_codes, sizes = np.unique(hashes[order], return_inverse=True, return_counts=True)
    is_frequent = sizes >= max(MIN_FREQUENT_ROW_COUNT, MIN_FREQUENT_ROW_PROPORTION * len(hashes))
    is_new = (np.diff(hash_codes, prepend=-1) > 0) | is_frequent[hash_codes]
    codes = np.empty(len(hashes), dtype=np.int64)
    codes[order] = np.cumsum(is_new) - 1
    return codes


def merge_groups(duplicate_groups: IntArray, groups: IntArray | None) -> IntArray:
    """Merge duplicate groups that are connected through a user-defined group.

    Args:
        duplicate_groups: A code per row.
        groups: A code per row, with -1 for no group; or None.

    Returns:
        A connected-component code per row, ordered by the component's lowest duplicate group.
    """
    if groups is None:
        return duplicate_groups
    duplicate_group_count, has_group = int(duplicate_groups.max()) + 1, groups >= 0
    node_count = duplicate_group_count + int(groups.max()) + 1
    edges = sparse.coo_array(
        (np.ones(has_group.sum()), (duplicate_groups[has_group], duplicate_group_count + groups[has_group])),
        (node_count, node_count),
    )
    return np.asarray(connected_components(edges, directed=False)[1][duplicate_groups])


def assign_folds(group_codes: IntArray, labels: IntArray, fold_count: int) -> IntArray:
    """Assign whole groups to folds round-robin, stratified by the label of each group's first row.

    Args:
        group_codes: A code per row. Rows with equal codes share a fold.
        labels: A class code per row.
        fold_count: The maximum number of folds.

    Returns:
        A fold code per row.
    """
    _, first_rows, group_indices = np.unique(group_codes, return_index=True, return_inverse=True)
    if len(first_rows) < 2:
        raise InputError(
            "Out-of-fold predictions need at least two rows, or groups, with different features."
        )
    fold = np.empty(len(first_rows), dtype=np.int64)
    fold[np.argsort(labels[first_rows], kind="stable")] = np.arange(len(first_rows)) % fold_count
    return fold[group_indices]
