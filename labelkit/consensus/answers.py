"""Ratings and label sets in partitions, and their gold. Their (annotator, label) pairs are too many to be columns."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from labelkit.consensus.base import VoteSource
from labelkit.core.arrays import BoolArray, FloatArray, IntArray
from labelkit.core.errors import InputError
from labelkit.core.partitions import MAX_PARTITION_CELLS, InMemoryPartitions, Partitions, split_range
from labelkit.data.alignment import align_gold, to_label_series
from labelkit.data.annotations import Annotations, to_annotations
from labelkit.data.codes import find_indices, to_index
from labelkit.data.gold import GoldLabels
from labelkit.data.kinds import LevelOrder
from labelkit.data.tables import to_pandas
from labelkit.data.votes import Votes

MIN_SPARSE_SUM_ANSWERS = 20_000  # from here a sparse product repays its setup, and beats `reduceat`


@dataclass(frozen=True, eq=False)
class AnswerPartition:
    """Consecutive items with all their answers.

    Attributes:
        rows: The items' indices among the items that were split.
        starts: Where each item's answers begin, with the total as a last element.
        answer: A rating's number, or else an index into `sets`.
        sets: The distinct multi-label answers.
        fractions: Each answer's weight; None where all are 1.
        groups: By annotator, a code that duplicates share; None without duplicates.
        stored_gold: The gold of a partition of earlier batches, whose `items` are hashes; otherwise None.
    """

    items: pd.Index
    rows: slice
    starts: IntArray
    annotator: IntArray
    answer: np.ndarray
    sets: pd.Index | None
    fractions: FloatArray | None
    annotator_count: int
    groups: IntArray | None = None
    stored_gold: GoldRows | None = None

    @classmethod
    def split_annotations(cls, annotations: Annotations, width: int) -> list[AnswerPartition]:
        """Partition `annotations` for a model that keeps `width` values per item."""
        return cls.split_votes(
            annotations.votes,
            annotations.items,
            annotations.classes if annotations.values is None else annotations.values,
            width,
        )

    @classmethod
    def split_votes(
        cls, votes: Votes, items: pd.Index, answers: pd.Index | FloatArray, width: int
    ) -> list[AnswerPartition]:
        """Split `votes` into partitions of consecutive items.

        Args:
            votes: The coded votes, whose labels are indices into `answers`.
            items: The id of each item code.
            answers: The distinct answers: an array of ratings or an index of sets.
            width: The array cells per vote, which limits the number of votes in a partition.
        """
        # Each partition returns a table of all annotators, so it must not be small beside that table.
        vote_count = max(MAX_PARTITION_CELLS // max(width, 4), 4 * votes.annotator_count)
        partitions = []
        for rows in split_range(votes.item_count, vote_count * votes.item_count // len(votes)):
            entries = votes.get_entry_slice(rows)
            label, weight = votes.label[entries], votes.weight[entries]
            if isinstance(answers, pd.Index):
                answer, used_labels = pd.factorize(label)
                sets = answers.take(used_labels)
            else:
                answer, sets = answers[label], None
            starts = (votes.starts[rows.start : rows.stop + 1] - entries.start).astype(np.int32)
            fractions, annotator = (
                None if (weight == 1).all() else weight,
                votes.annotator[entries].astype(np.int32),
            )
            partitions.append(
                cls(items[rows], rows, starts, annotator, answer, sets, fractions, votes.annotator_count)
            )
        return partitions

    def __len__(self) -> int:
        return len(self.items)

    @property
    def weight(self) -> FloatArray:
        return np.ones(len(self.answer)) if self.fractions is None else self.fractions

    @cached_property
    def item_annotator_codes(self) -> IntArray:
        """Per answer, a code for its item and its annotator, or its annotator's group."""
        annotator_codes = self.annotator if self.groups is None else self.groups[self.annotator]
        return np.asarray(
            pd.factorize(
                self.repeat_per_vote(np.arange(len(self))) * (int(annotator_codes.max()) + 1)
                + annotator_codes
            )[0]
        )

    @property
    def independent_weight(self) -> FloatArray:
        """Per answer, `weight` once the duplicates on its item share one vote."""
        weight = self.weight
        if self.groups is None:
            return weight
        codes = self.item_annotator_codes
        max_weight = np.zeros(codes.max() + 1)
        np.maximum.at(max_weight, codes, weight)
        return np.asarray(
            weight * (np.maximum(max_weight, 1) / np.maximum(np.bincount(codes, weight), 1))[codes]
        )

    def sum_peers(self, values: FloatArray) -> FloatArray:
        """Per answer, sum `values` over its item, without its annotator's repeats and duplicates."""
        own_sums = values
        if self.fractions is not None or self.groups is not None:
            own_sums = np.bincount(self.item_annotator_codes, values)[self.item_annotator_codes]
        return np.asarray(self.repeat_per_vote(self.sum_by_item(values)) - own_sums)

    @property
    def vote_counts(self) -> IntArray:
        """By item, the summed weight of its answers."""
        return self.sum_by_item(self.weight).round().astype(np.int64)

    @property
    def is_overlapped(self) -> BoolArray:
        """By item, whether it has answers from more than one annotator."""
        return np.asarray(self.annotator[self.starts[:-1]] != self.annotator[self.starts[1:] - 1])

    def repeat_per_vote(self, rows: np.ndarray) -> np.ndarray:
        """Repeat each of `rows`, one per item, for each of the item's answers."""
        return rows.repeat(np.diff(self.starts), axis=0)

    def build_matrix(self, values: FloatArray) -> sparse.csr_array:
        """Return `values`, one per answer, with shape (item_count, annotator_count). Repeats are separate entries."""
        return sparse.csr_array((values, self.annotator, self.starts), (len(self), self.annotator_count))

    def sum_by_item(self, values: FloatArray) -> FloatArray:
        """Sum `values`, one per answer, over each item's answers."""
        if len(values) >= MIN_SPARSE_SUM_ANSWERS:
            return np.asarray(self.build_matrix(values) @ np.ones(self.annotator_count))
        return np.asarray(np.add.reduceat(values, self.starts[:-1]))

    def count_votes_by_annotator(self) -> FloatArray:
        """Return each annotator's summed `weight`."""
        return np.asarray(self.sum_by_annotator(self.weight)[0])

    def sum_by_annotator(self, *values: FloatArray) -> FloatArray:
        """Sum each of `values`, one number per answer, to shape (len(values), annotator_count)."""
        return np.array([np.bincount(self.annotator, each, self.annotator_count) for each in values])


@dataclass(frozen=True, eq=False)
class AnswerSource(VoteSource):
    """Answers in memory. The subclass for a cluster has only the annotators and the classes in `annotations`."""

    @classmethod
    def from_votes(cls, votes: Any, kind: str, order: LevelOrder = None) -> AnswerSource:
        """Return `votes` as answers of `kind`, where `order` lists the levels of ratings."""
        return votes if isinstance(votes, AnswerSource) else AnswerSource(to_annotations(votes, kind, order))

    def split_answers(self, width: int = 1) -> Partitions[AnswerPartition]:
        """Partition the answers for a model that keeps `width` values per item."""
        return InMemoryPartitions(AnswerPartition.split_annotations(self.annotations, width))


class GoldRows(NamedTuple):
    """A partition's gold answers: a row of `values` for each item index in `rows`."""

    rows: IntArray
    values: FloatArray

    def build_mask(self, item_count: int) -> BoolArray:
        """Return which of the partition's `item_count` items have gold."""
        has_gold = np.zeros(item_count, dtype=bool)
        has_gold[self.rows] = True
        return has_gold

    def override_estimates(
        self, estimates: FloatArray, values: FloatArray | float | None = None
    ) -> FloatArray:
        """Return `estimates` with `values`, by default the gold answers, in the rows that have gold."""
        if len(self.rows):
            estimates = estimates.copy()
            estimates[self.rows] = self.values if values is None else values
        return estimates


@dataclass(frozen=True, eq=False)
class GoldAnswers:
    """Gold answers by item, which are few enough to send to every worker.

    Attributes:
        answers: By item, a number or a sorted tuple of classes.
        values: `answers` as encoded for the model, with a row per item.
        is_sampled: Whether the item is in the random sample.
        skipped: Items of the random sample that have no gold answer.
    """

    items: pd.Index
    answers: pd.Index
    values: FloatArray
    is_sampled: BoolArray
    skipped: pd.Index
    notes: tuple[str, ...] = ()

    @classmethod
    def from_source(
        cls,
        source: VoteSource,
        gold: GoldLabels,
        parse: Callable[[pd.Series], pd.Index],
        encode: Callable[[pd.Index], FloatArray],
    ) -> GoldAnswers:
        """Align `gold` and the gold that came with the votes, with each distinct answer as a class.

        Args:
            source: The votes.
            gold: Its precedence is that of `GoldLabels.align_to_items`, and it overrides the gold of `source`.
            parse: Converts the user's labels, indexed by item, to `answers`, or raises `InputError`.
            encode: Converts `answers` to `values`.
        """
        inputs = [_index_by_item(labels, source) for labels in (source.annotations.gold, *gold)]
        items = source.find_labelled_items([labels for labels in inputs if len(labels)])
        labels = pd.concat(inputs, ignore_index=True)
        ids = pd.Index([item for each in inputs for item in each.index], dtype=object, tupleize_cols=False)
        label_codes, answers = parse(labels.set_axis(ids).dropna()).factorize()
        codes = pd.Series(label_codes, labels.dropna().index, "Int64").reindex(labels.index)
        ends = np.cumsum([len(each) for each in inputs])
        bundled, selected, sample = (
            codes.iloc[end - len(each) : end].set_axis(each.index) if len(each) else None
            for each, end in zip(inputs, ends, strict=True)
        )
        classes = pd.RangeIndex(len(answers))
        fallback = align_gold(bundled, items, classes)
        aligned, is_sampled = GoldLabels(selected, sample).align_to_items(items, classes)
        item_codes = np.where(aligned.codes >= 0, aligned.codes, fallback.codes)
        has_gold = item_codes >= 0
        answers = answers.take(item_codes[has_gold])
        skipped, notes = items[is_sampled & ~has_gold], fallback.notes + aligned.notes
        return cls(items[has_gold], answers, encode(answers), is_sampled[has_gold], skipped, notes)

    def select_items(self, items: pd.Index) -> GoldRows:
        """Return the gold of those `items` that have any."""
        indices = find_indices(self.items, items) if len(self.items) else np.zeros(0, dtype=np.int64)
        return GoldRows(np.flatnonzero(indices >= 0), self.values[indices[indices >= 0]])

    def select_partition(self, answers: AnswerPartition) -> GoldRows:
        """Return the gold of `answers`, which a partition of earlier batches holds itself."""
        return self.select_items(answers.items) if answers.stored_gold is None else answers.stored_gold

    def filter_items(self, is_kept: BoolArray) -> GoldAnswers:
        """Return the gold of the items in the mask `is_kept`."""
        columns = ("items", "answers", "values", "is_sampled")
        return replace(self, **{name: getattr(self, name)[is_kept] for name in columns})


def _index_by_item(labels: Any, source: VoteSource) -> pd.Series:
    if labels is None:
        return pd.Series([], dtype=object)
    series, items = to_label_series(to_pandas(labels), "gold labels").astype(object), source.annotations.items
    if not isinstance(labels, np.ndarray | list | tuple):
        return series.set_axis(to_index(series.index))
    if not source.is_in_memory or len(series) != len(items):
        raise InputError(
            f"Gold is a sequence of length {len(series):,}, which requires in-memory votes on that many items. "
            "Pass a Series or a dict by item id."
        )
    return series.set_axis(items).dropna()
