"""Votes of any kind on Dask: shuffle them by item, encode each partition, and merge the partitions' vocabularies."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial
from math import ceil
from operator import call
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from labelkit.consensus.answers import AnswerPartition, AnswerSource
from labelkit.consensus.base import InputCounts
from labelkit.consensus.columns import VoteColumns
from labelkit.consensus.partition import GoldCodes, VotePartition, partition_votes
from labelkit.core.arrays import FloatArray, IntArray
from labelkit.core.errors import InputError
from labelkit.core.partitions import sum_pairwise
from labelkit.data.annotations import Annotations, Repeats, to_annotations, validate_columns
from labelkit.data.codes import encode_values, find_indices
from labelkit.data.kinds import CodedLabels, LevelOrder, encode_answers, resolve_stated_kind
from labelkit.data.registry import get_kind
from labelkit.data.votes import Votes
from labelkit.distributed.ids import DistinctRows, find_gold_items
from labelkit.distributed.partitions import (
    DaskPartitions,
    PartitionGroup,
    broadcast_value,
    compute_tasks,
    create_task,
)

VOTE_COLUMNS = ["item", "annotator", "label"]
MAX_SAMPLE_VOTES = 1_000_000
MAX_INFERENCE_ROWS = 20_000  # per partition
NO_VOTES_MESSAGE = "There are no votes: the table has no rows, or every label is empty."


@dataclass(frozen=True, eq=False)
class _PackedAnnotations:
    """One partition's annotations in its own codes, with the vote arrays in the narrowest integer types.

    Attributes:
        header: The annotations without their vote entries.
        starts: The offset of each item's entries, followed by the entry count.
        weight: By entry; None if all are 1.
    """

    header: Annotations
    starts: IntArray
    annotator: IntArray
    label: IntArray
    weight: FloatArray | None

    @classmethod
    def from_annotations(cls, annotations: Annotations) -> _PackedAnnotations:
        votes, no_entries = annotations.votes, np.zeros(0, np.int64)
        no_votes = Votes(no_entries, no_entries, no_entries, np.zeros(0), 0, 0, 0)
        starts, annotator, label = (
            codes.astype(np.min_scalar_type(codes.max()))
            for codes in (votes.starts, votes.annotator, votes.label)
        )
        header = replace(annotations, votes=no_votes, all_items=annotations.items)
        return cls(header, starts, annotator, label, None if (votes.weight == 1).all() else votes.weight)

    def unpack_votes(self) -> Votes:
        shape = len(self.header.items), len(self.header.annotators), len(self.header.classes)
        item = np.arange(shape[0]).repeat(np.ediff1d(self.starts).astype(np.int64))
        weight = np.ones(len(item)) if self.weight is None else self.weight
        return Votes(item, self.annotator.astype(np.int64), self.label.astype(np.int64), weight, *shape)


class _ReadCounts(NamedTuple):
    counts: InputCounts
    empty_label_count: int


@dataclass(frozen=True, eq=False)
class DaskVotes(AnswerSource):
    """Validated votes on the workers.

    `annotations` is only a vocabulary: it has every annotator, and answers that span the classes or the scale.
    """

    partitions: DaskPartitions[_PackedAnnotations]
    total_counts: InputCounts
    order: LevelOrder
    repeats: Repeats
    is_in_memory = False

    @property
    def counts(self) -> InputCounts:
        return self.total_counts

    def sample_annotations(self) -> tuple[Annotations, tuple[str, ...]]:
        """Return whole items with about `MAX_SAMPLE_VOTES` votes, and a note if some items were omitted."""
        step = ceil(self.total_counts.answer_count / MAX_SAMPLE_VOTES)
        frame = pd.concat(self.partitions.gather(partial(_sample_every_nth_item, step)))
        sample = Annotations.from_long(
            frame, repeats=self.repeats, kind=self.annotations.kind, order=self.order
        )
        return sample, (f"Agreement was measured on one item in {step:,}.",) * (step > 1)

    def find_labelled_items(self, labels: Iterable[Any]) -> pd.Index:
        return find_gold_items(labels, self.partitions.map(lambda packed: packed.header.items))

    def split_votes(
        self, columns: VoteColumns, column: IntArray, gold_labels: GoldCodes
    ) -> DaskPartitions[VotePartition]:
        return self.partitions.flat_map(partial(_split_votes, self.annotations, columns, gold_labels))

    def split_answers(self, width: int = 1) -> DaskPartitions[AnswerPartition]:
        return self.partitions.flat_map(partial(_split_answers, self.annotations.annotators, width))


def load_collection(votes: Any, kind: str | None, order: LevelOrder = None) -> AnswerSource:
    """Validate and encode a Dask collection of votes.

    Args:
        votes: A long Dask DataFrame, or a Dask array of shape (item_count, annotator_count) with NaN for no vote.
        kind: The kind of answer; None to infer it from the first rows of each partition.
        order: The levels of a rating, from lowest to highest.

    Returns:
        `DaskVotes`; or the votes in memory, if their kind cannot be partitioned by item.
    """
    kind = resolve_stated_kind(kind, order) or _infer_kind(votes)
    if not get_kind(kind).codec.is_partitionable:
        return AnswerSource(to_annotations(votes.compute(), kind, order))
    return distribute_votes(votes, kind, _find_level_order(votes, kind) if order is None else order)


def distribute_votes(
    votes: Any,
    kind: str,
    order: LevelOrder = None,
    repeats: Repeats = "share",
    partition_count: int | None = None,
    coded_labels: CodedLabels | None = None,
) -> DaskVotes:
    """Shuffle `votes` by item, and keep each partition encoded on its worker.

    Args:
        votes: As in `load_collection`.
        kind: A kind whose codec is partitionable.
        order: As in `Annotations.from_long`.
        repeats: As in `Annotations.from_long`.
        partition_count: The number of partitions after the shuffle; by default, that of `votes`.
        coded_labels: If given, the label column holds indices into its `classes`, with -1 for no answer.
    """
    encode = broadcast_value(partial(_encode_partition, kind, order, repeats, coded_labels))
    tasks = [
        create_task(call, encode, table, result_count=2) for table in _shuffle_by_item(votes, partition_count)
    ]
    persisted = DaskPartitions.from_persisted_tasks([result for pair in tasks for result in pair]).group_tasks
    read_counts = compute_tasks(*persisted[1::2])
    partitions: DaskPartitions[_PackedAnnotations] = DaskPartitions(
        [group for group, read in zip(persisted[::2], read_counts, strict=True) if read.counts.answer_count]
    )
    if not partitions.group_tasks:
        raise InputError(NO_VOTES_MESSAGE)
    rows = partitions.sum(_select_vocabulary_rows).rows
    rows = rows.assign(item=rows.groupby("annotator", sort=False).cumcount())  # so that no answer is a repeat
    counts, empty_count = sum_pairwise(read_counts)
    skipped = {"empty label": empty_count} if empty_count else {}
    vocabulary = replace(Annotations.from_long(rows, kind=kind, order=order), skipped=skipped)
    return DaskVotes(vocabulary, partitions, counts, order, repeats)


def _find_level_order(votes: Any, kind: str) -> LevelOrder:
    """Return the categories of an ordered label column, if `kind` gives them numeric values."""
    if "label" not in getattr(votes, "columns", ()) or not getattr(votes["label"].dtype, "ordered", False):
        return None
    levels = list(votes["label"].cat.as_known().cat.categories)
    has_values = (
        encode_answers(pd.Series(pd.Categorical(levels, levels, ordered=True)), kind).values is not None
    )
    return levels if has_values else None


def _infer_kind(votes: Any) -> str:
    tables = votes.to_delayed() if hasattr(votes, "columns") else _melt_matrix(votes)
    heads = compute_tasks(*(create_task(_select_first_answers, table) for table in tables))
    return to_annotations(pd.concat(heads, ignore_index=True), None).kind


def _select_first_answers(table: pd.DataFrame) -> pd.DataFrame:
    return table.dropna(subset=table.columns.intersection(["label"]).tolist()).head(MAX_INFERENCE_ROWS)


def _shuffle_by_item(votes: Any, partition_count: int | None) -> list[Any]:
    """Return tasks that each yield a long table with all the votes on its items."""
    if not hasattr(votes, "columns"):
        return _melt_matrix(votes)
    validate_columns(votes._meta, {name: name for name in VOTE_COLUMNS})
    # Dask's default shuffle goes through Arrow, which cannot hold arbitrary objects.
    method = "tasks" if (votes[VOTE_COLUMNS].dtypes == np.dtype(object)).any() else None
    return list(votes[VOTE_COLUMNS].shuffle("item", True, partition_count, method).to_delayed())


def _melt_matrix(matrix: Any) -> list[Any]:
    if getattr(matrix, "ndim", 0) != 2 or np.isnan(matrix.shape).any():
        raise InputError(
            "A Dask array of votes needs a row per item, a column per annotator and known chunk sizes."
        )
    matrix = matrix.rechunk({1: -1})
    starts = np.cumsum([0, *matrix.chunks[0][:-1]])
    return [create_task(_melt_block, *pair) for pair in zip(matrix.to_delayed().ravel(), starts, strict=True)]


def _melt_block(block: np.ndarray, start: int) -> pd.DataFrame:
    has_vote = pd.notna(block)
    if has_vote.all() and (block == -1).any():
        raise InputError(
            "The array holds -1 and no NaN. Mark missing votes with NaN; if -1 is a class, pass a long table."
        )
    rows, columns = np.nonzero(has_vote)
    labels = pd.Series(block[has_vote]).convert_dtypes(convert_string=False, convert_boolean=False)
    return pd.DataFrame({"item": rows + start, "annotator": columns, "label": labels.tolist()})


def _encode_partition(
    kind: str, order: LevelOrder, repeats: Repeats, labels: CodedLabels | None, table: pd.DataFrame
) -> tuple[PartitionGroup[_PackedAnnotations], _ReadCounts]:
    items, annotators = (encode_values(table[name], name) for name in ("item", "annotator"))
    if labels is not None:
        labels = labels._replace(codes=table["label"].to_numpy(np.int64))
    elif table["label"].notna().any():
        labels = encode_answers(table["label"], kind, order, annotators[0] >= 0)
    if labels is None or (labels.codes < 0).all():
        return PartitionGroup([]), _ReadCounts(InputCounts(0, 0, len(items[1])), len(table))
    annotations = Annotations.from_codes(items, annotators, labels, repeats, table.index)
    counts = _ReadCounts(InputCounts.from_annotations(annotations), annotations.skipped.get("empty label", 0))
    return PartitionGroup([_PackedAnnotations.from_annotations(annotations)]), counts


def _factorize_columns(votes: Votes) -> tuple[VoteColumns, IntArray]:
    return VoteColumns.factorize_pairs(votes.annotator, votes.label, votes.annotator_count, votes.class_count)


def _select_vocabulary_rows(packed: _PackedAnnotations) -> DistinctRows:
    """Return the (annotator, label) pairs that occur; or, if the codec abridges the labels, each value once."""
    annotators, classes = packed.header.annotators, packed.header.classes
    labels = get_kind(packed.header.kind).codec.get_vocabulary(classes)
    if labels.equals(classes):
        columns, _ = _factorize_columns(packed.unpack_votes())
        annotator, label = columns.annotator, columns.label
    else:
        rows = np.arange(max(len(annotators), len(labels)))
        annotator, label = rows % len(annotators), rows % len(labels)
    return DistinctRows(pd.DataFrame({"annotator": annotators.take(annotator), "label": labels.take(label)}))


def _sample_every_nth_item(step: int, packed: _PackedAnnotations) -> pd.DataFrame:
    header, votes = packed.header, packed.unpack_votes()
    entries = np.flatnonzero(votes.item % step == 0)
    if header.times_given is not None:
        entries = entries.repeat(header.times_given[entries])
    return pd.DataFrame(
        {
            "item": header.items.take(votes.item[entries]),
            "annotator": header.annotators.take(votes.annotator[entries]),
            "label": header.classes.take(votes.label[entries]),
        }
    )


def _split_votes(
    vocabulary: Annotations, columns: VoteColumns, gold_labels: GoldCodes, packed: _PackedAnnotations
) -> list[VotePartition]:
    header, votes = packed.header, packed.unpack_votes()
    local_columns, local_column = _factorize_columns(votes)
    column = columns.find_indices(
        find_indices(vocabulary.annotators, header.annotators)[local_columns.annotator],
        find_indices(vocabulary.classes, header.classes)[local_columns.label],
    )[local_column]
    gold_labels = gold_labels.select_items(header.items)
    recoded = VotePartition.from_votes(votes, columns, column, gold_labels, slice(0, votes.item_count))
    return partition_votes(recoded.votes, columns, column, gold_labels)


def _split_answers(annotators: pd.Index, width: int, packed: _PackedAnnotations) -> list[AnswerPartition]:
    annotator = find_indices(annotators, packed.header.annotators)[packed.annotator]
    votes = replace(packed.unpack_votes(), annotator=annotator, annotator_count=len(annotators))
    return AnswerPartition.split_annotations(replace(packed.header, votes=votes), width)
