"""Votes in partitions, which is all that an iterative method sees. The partitions may be on a cluster."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from labelkit.consensus.columns import VoteColumns
from labelkit.core.arrays import BoolArray, FloatArray, IntArray, encode_one_hot
from labelkit.core.partitions import MAX_PARTITION_CELLS, split_range
from labelkit.data.codes import find_indices
from labelkit.data.votes import Votes

SPARSE_PARTITION_CELLS = 2**23
MAX_PATTERN_PROPORTION = 0.5  # of the items; with more patterns, merging identical items saves too little


class GoldCodes(NamedTuple):
    """The gold label of each of `items`.

    Attributes:
        gold: The true class, or -1.
        is_sampled: Whether the item is in the random sample. Without gold, it was sampled and then skipped.
    """

    items: pd.Index
    gold: IntArray
    is_sampled: BoolArray

    @classmethod
    def from_unlabelled_items(cls, items: pd.Index) -> GoldCodes:
        """Build codes in which none of `items` has a gold label or is sampled."""
        return cls(items, np.full(len(items), -1, np.int16), np.zeros(len(items), dtype=bool))

    def select_items(self, items: pd.Index) -> GoldCodes:
        """Reindex to `items`, such as those on one worker; unknown items get no gold label."""
        if not len(self.items):
            return GoldCodes.from_unlabelled_items(items)
        rows = find_indices(self.items, items)
        return GoldCodes(items, np.append(self.gold, -1)[rows], np.append(self.is_sampled, False)[rows])


@dataclass(frozen=True, eq=False)
class VotePartition:
    """Consecutive items with all their votes, at about six bytes a vote. Other arrays are computed on access.

    Attributes:
        items: The items' ids.
        rows: Their indices among the items that were split.
        starts: Where each item's votes begin, with the total as a last element.
        column: Each vote's index in `columns`.
        fractions: Each vote's weight; None where all are 1.
        gold: As in `GoldCodes`.
        is_sampled: As in `GoldCodes`.
        multiplicity: How many identical items each one represents in the expected counts; None where all are 1.
    """

    items: pd.Index
    rows: slice
    columns: VoteColumns
    starts: IntArray
    column: IntArray
    fractions: FloatArray | None
    gold: IntArray
    is_sampled: BoolArray
    multiplicity: FloatArray | None = None

    @classmethod
    def from_votes(
        cls, votes: Votes, columns: VoteColumns, column: IntArray, gold_labels: GoldCodes, rows: slice
    ) -> VotePartition:
        """Build the partition of one range of items.

        Args:
            votes: All coded votes.
            columns: Their distinct (annotator, label) pairs.
            column: Per vote of `votes`, its index in `columns`.
            gold_labels: The gold codes of all items of `votes`.
            rows: The range of item codes to select.
        """
        entries = votes.get_entry_slice(rows)
        starts, weight = votes.starts[rows.start : rows.stop + 1] - entries.start, votes.weight[entries]
        return cls(
            gold_labels.items[rows],
            rows,
            columns,
            starts.astype(np.int32),
            column[entries].astype(np.int32),
            None if (weight == 1).all() else weight.copy(),
            gold_labels.gold[rows].astype(np.int16),
            gold_labels.is_sampled[rows],
        )

    def __len__(self) -> int:
        return len(self.gold)

    @property
    def weight(self) -> FloatArray:
        return np.ones(len(self.column)) if self.fractions is None else self.fractions

    @property
    def vote_counts(self) -> IntArray:
        """The number of votes on each item."""
        if self.fractions is None:
            return np.diff(self.starts).astype(np.int64)
        return np.asarray(np.add.reduceat(self.fractions, self.starts[:-1]).round().astype(np.int64))

    @property
    def annotator(self) -> IntArray:
        return self.columns.annotator.take(self.column)

    @property
    def label(self) -> IntArray:
        return self.columns.label.take(self.column)

    @property
    def votes(self) -> Votes:
        sizes = len(self), self.columns.annotator_count, self.columns.class_count
        return Votes(
            self.repeat_per_vote(np.arange(len(self))), self.annotator, self.label, self.weight, *sizes
        )

    @cached_property
    def is_overlapped(self) -> BoolArray:
        """Which items have votes from more than one annotator."""
        first, last = (
            self.columns.annotator.take(self.column.take(indices))
            for indices in (self.starts[:-1], self.starts[1:] - 1)
        )
        return np.asarray(first != last)

    @cached_property
    def pattern_codes(self) -> IntArray | None:
        """Per item, a code for its votes and gold label, from a 64-bit hash; None if few patterns repeat."""
        vote_hashes = pd.util.hash_array(self.weight.view(np.int64) ^ self.column).view(np.int64)
        codes, patterns = pd.factorize(np.add.reduceat(vote_hashes, self.starts[:-1]) + self.gold)
        return codes.astype(np.int32) if len(patterns) <= MAX_PATTERN_PROPORTION * len(self) else None

    def compute_vote_weights(self, annotator_weights: FloatArray) -> FloatArray:
        """Multiply each vote's weight by its annotator's entry in `annotator_weights`."""
        return (
            self.weight if annotator_weights.min() == 1 else self.weight * annotator_weights[self.annotator]
        )

    def build_matrix(self, weight: FloatArray | None = None) -> sparse.csr_array:
        """Build the items × columns matrix of the per-vote `weight`, by default `self.weight`."""
        cells = self.weight if weight is None else weight, self.column, self.starts
        return sparse.csr_array(cells, (len(self), len(self.columns)))

    def count_votes(self, weight: FloatArray | None = None) -> FloatArray:
        """Sum the per-vote `weight`, by default `self.weight`, into an items × classes array."""
        label = self.columns.label.astype(np.int32).take(self.column)
        cells = self.weight if weight is None else weight, label, self.starts
        return np.asarray(sparse.csr_array(cells, (len(self), self.columns.class_count)).toarray())

    def downcast_floats(self, rows: FloatArray) -> FloatArray:
        """Convert `rows` to float32 if `columns.is_sparse`, to limit memory with many classes."""
        return rows.astype(np.float32, copy=False) if self.columns.is_sparse else rows

    def repeat_per_vote(self, rows: np.ndarray) -> np.ndarray:
        """Repeat each item's entry of `rows` once per vote on it."""
        return rows.repeat(np.diff(self.starts), axis=0)

    def sum_by_item(self, rows: FloatArray, weight: FloatArray) -> FloatArray:
        """Sum the per-vote `rows`, times `weight`, by item."""
        vote_indices = np.arange(len(weight), dtype=self.starts.dtype)
        return np.asarray(sparse.csr_array((weight.astype(rows.dtype), vote_indices, self.starts)) @ rows)


def partition_votes(
    votes: Votes, columns: VoteColumns, column: IntArray, gold_labels: GoldCodes
) -> list[VotePartition]:
    """Split `votes` into partitions of consecutive items, sized by vote count × class count.

    Args:
        votes: The coded votes.
        columns: Their distinct (annotator, label) pairs.
        column: Per vote, its index in `columns`.
        gold_labels: The gold codes of all items of `votes`.
    """
    # Each partition returns a table of all columns, so it must not be small beside that table.
    cells = (
        SPARSE_PARTITION_CELLS
        if columns.is_sparse
        else max(MAX_PARTITION_CELLS, 2 * len(columns) * votes.class_count)
    )
    item_slices = split_range(votes.item_count, cells // votes.class_count * votes.item_count // len(votes))
    return [VotePartition.from_votes(votes, columns, column, gold_labels, rows) for rows in item_slices]


def override_with_gold(probabilities: FloatArray, gold: IntArray) -> FloatArray:
    """Return `probabilities` with one-hot rows where `gold` >= 0; the input is not modified."""
    gold_rows = np.flatnonzero(gold >= 0)
    if len(gold_rows):
        probabilities = probabilities.copy()
        probabilities[gold_rows] = encode_one_hot(gold[gold_rows], probabilities.shape[1])
    return probabilities
