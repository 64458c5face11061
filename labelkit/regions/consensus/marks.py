"""`Marks`: every annotator's regions in flat arrays, with gold labels as the votes of one more annotator."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from labelkit.consensus.answers import AnswerPartition, GoldRows
from labelkit.core.arrays import BoolArray, FloatArray, IntArray
from labelkit.regions.array import Regions, compute_offsets
from labelkit.regions.cells import decode_cells, parse_cells
from labelkit.regions.geometry import Geometry


@dataclass(frozen=True, eq=False)
class Marks:
    """A *mark* is one region of one vote.

    Attributes:
        regions: A row per vote, sorted by item.
        vote_offsets: The first vote of each item, followed by the vote count.
        vote_annotators: The code `annotator_count` stands for gold.
    """

    regions: Regions
    vote_offsets: IntArray
    vote_annotators: IntArray
    vote_weights: FloatArray
    annotator_count: int

    @classmethod
    def from_partitions(
        cls, geometry: Geometry, partitions: Sequence[AnswerPartition], gold: Sequence[GoldRows]
    ) -> Marks:
        """Concatenate the items of `partitions`, whose answers are JSON cells, each with its `gold`."""
        annotator_count = partitions[-1].annotator_count  # earlier batches may have more annotators
        cells, columns = [], []
        item_count = cell_count = 0
        for answers, (gold_rows, gold_cells) in zip(partitions, gold, strict=True):
            assert answers.sets is not None
            items = np.append(answers.repeat_per_vote(np.arange(len(answers))), gold_rows)
            codes = np.append(answers.answer, len(answers.sets) + np.arange(len(gold_rows)))
            annotators = np.append(answers.annotator, np.full(len(gold_rows), annotator_count))
            weights = np.append(answers.weight, np.ones(len(gold_rows)))
            columns.append((item_count + items, cell_count + codes, annotators, weights))
            cells.append(decode_cells(answers.sets, geometry))
            if len(gold_cells):
                cells.append(parse_cells(pd.Series(gold_cells), geometry))
            item_count += len(answers)
            cell_count += len(answers.sets) + len(gold_rows)
        items, codes, annotators, weights = map(np.concatenate, zip(*columns, strict=True))
        order = np.argsort(items, kind="stable")
        regions = Regions.from_arrays(cells).take_rows(codes[order])
        offsets = compute_offsets(np.bincount(items))
        return cls(regions, offsets, annotators[order], weights[order], annotator_count)

    @property
    def item_count(self) -> int:
        return len(self.vote_offsets) - 1

    @cached_property
    def vote_items(self) -> IntArray:
        return np.arange(self.item_count).repeat(np.diff(self.vote_offsets))

    @cached_property
    def is_gold_vote(self) -> BoolArray:
        return np.asarray(self.vote_annotators == self.annotator_count)

    @cached_property
    def has_gold(self) -> BoolArray:
        """By item."""
        return np.bincount(self.vote_items, self.is_gold_vote) > 0

    @cached_property
    def is_comparable(self) -> BoolArray:
        """By item, whether it has two annotators or gold. Other items show nothing about an annotator."""
        first_votes = self.vote_offsets[:-1]
        lowest = np.minimum.reduceat(self.vote_annotators, first_votes)
        return np.asarray(lowest < np.maximum.reduceat(self.vote_annotators, first_votes))

    @cached_property
    def by_item(self) -> Regions:
        """The same regions in the same order, with a row per item."""
        offsets = self.regions.offsets[self.vote_offsets]
        return replace(self.regions, offsets=offsets, is_missing=np.zeros(self.item_count, dtype=bool))

    @cached_property
    def annotators(self) -> IntArray:
        """By mark."""
        return self.vote_annotators[self.regions.rows]

    @cached_property
    def weights(self) -> FloatArray:
        """By mark."""
        return self.vote_weights[self.regions.rows]

    @cached_property
    def is_gold(self) -> BoolArray:
        """By mark."""
        return self.is_gold_vote[self.regions.rows]

    def sum_by_annotator(self, annotators: IntArray, values: FloatArray) -> FloatArray:
        """Sum `values` by their codes in `annotators`. The entry for gold, which is the last, is 0."""
        return np.append(np.bincount(annotators, values, self.annotator_count + 1)[:-1], 0.0)
