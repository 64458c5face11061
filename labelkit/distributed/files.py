"""Read one question's votes on the workers: one pass infers the schema, and a second one applies it."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import ceil
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from labelkit.consensus.answers import AnswerSource
from labelkit.core.arrays import IntArray
from labelkit.core.errors import InputError, format_count, prefix_errors
from labelkit.data.annotations import validate_ids
from labelkit.data.kinds import CodedLabels
from labelkit.data.registry import DEFAULT_KIND, get_kind
from labelkit.distributed.partitions import DaskPartitions
from labelkit.distributed.shards import FileShard, read_shard
from labelkit.distributed.votes import distribute_votes
from labelkit.io.annotations.assembly import ParseOptions, assemble_annotations
from labelkit.io.annotations.batches import merge_case_variants
from labelkit.io.layouts.extract import ReadOptions
from labelkit.io.parsing.answers import parse_answers, parse_gold_answers
from labelkit.io.parsing.cells import to_text
from labelkit.io.parsing.ids import encode_ids
from labelkit.io.parsing.labels import drop_conflicting_gold

MAX_PARTITION_VOTES = 1_000_000
MAX_DASK_PARTITION_CELLS = 50_000_000  # votes × classes
MAX_LISTED_NUMBERS = 21  # distinct numeric answers per shard
NO_VOTES_MESSAGE = "There are no votes: the files have no rows, or every label is empty."


class _ShardStatistics(NamedTuple):
    """Additive statistics of shards.

    Attributes:
        labels: Row counts by cell. More than `MAX_LISTED_NUMBERS` distinct numbers are all counted under None.
        annotators: Row counts by cell.
        kinds: Shard counts by inferred kind.
        descriptions: Shard counts by layout description.
        dtypes: Shard counts by column types, under None for a text format.
    """

    labels: Counter[Any]
    annotators: Counter[Any]
    kinds: Counter[str]
    descriptions: Counter[str]
    dtypes: Counter[str | None]
    text_id_shard_count: int
    gold_tables: list[pd.DataFrame]


@dataclass(frozen=True, eq=False)
class _Schema:
    """The meaning of the cells in every shard.

    Attributes:
        annotators: For each of `annotator_cells`, an index into the ids or -1; and the ids.
        labels: The parsed `label_cells`; None for unlisted numbers, which each shard parses itself.
        notes: On spellings that were merged.
    """

    parse_options: ParseOptions
    has_text_ids: bool
    annotator_cells: list[Any]
    annotators: tuple[IntArray, pd.Index]
    label_cells: list[Any]
    labels: CodedLabels | None
    notes: list[str]

    def encode_item_ids(self, column: pd.Series) -> tuple[IntArray, pd.Index]:
        codes, ids = encode_ids(column, "item", typed=self.parse_options.typed)
        if self.has_text_ids:
            ids = pd.Index(to_text(ids.to_series()).astype("string[pyarrow]"))
        return codes, ids


def read_shards(
    shards: list[FileShard],
    read_options: ReadOptions,
    parse_options: ParseOptions,
    subject: str,
    notes: Sequence[str],
) -> AnswerSource:
    """Read one question from `shards`.

    Args:
        shards: The shards that hold the question.
        read_options: The columns that the user named.
        parse_options: How to parse the cells. `typed` is inferred here.
        subject: Names the files in error messages.
        notes: Added to the annotations' notes.

    Returns:
        `DaskVotes`; or the votes in memory, if their kind cannot be partitioned by item.
    """
    is_partitionable = get_kind(parse_options.kind or DEFAULT_KIND).codec.is_partitionable
    load_votes = _distribute_shards if is_partitionable else _collect_shards
    source, descriptions = load_votes(
        DaskPartitions.from_values(shards), read_options, parse_options, subject
    )
    file_count = len({shard.file for shard in shards})
    files = shards[0].file.name if file_count == 1 else format_count(file_count, "file")
    layouts = [f"Read {'part of ' * (len(descriptions) > 1)}{files} as {each}." for each in descriptions]
    annotations = source.annotations
    return replace(source, annotations=replace(annotations, notes=(*layouts, *notes, *annotations.notes)))


def _collect_shards(
    shards: DaskPartitions[FileShard], read_options: ReadOptions, parse_options: ParseOptions, subject: str
) -> tuple[AnswerSource, Counter[str]]:
    extracts, typed = zip(*shards.gather(partial(read_shard, read_options=read_options)), strict=True)
    with prefix_errors(subject):
        annotations = assemble_annotations(list(extracts), replace(parse_options, typed=all(typed)))
    return AnswerSource(annotations), Counter(extract.description for extract in extracts)


def _distribute_shards(
    shards: DaskPartitions[FileShard], read_options: ReadOptions, parse_options: ParseOptions, subject: str
) -> tuple[AnswerSource, Counter[str]]:
    statistics = shards.sum(partial(_compute_statistics, read_options, parse_options))
    if not statistics.labels:
        raise InputError(NO_VOTES_MESSAGE)
    # One shard may lack the evidence for a kind, such as a decimal or a separator.
    kind = min(statistics.kinds, key=lambda name: get_kind(name).codec.is_categorical)
    with prefix_errors(subject):
        schema = _infer_schema(statistics, parse_options, kind)
    classes = pd.Index([]) if schema.labels is None else schema.labels.classes
    class_count = max(len(get_kind(kind).codec.get_vocabulary(classes)), 1)
    max_votes = min(MAX_PARTITION_VOTES, MAX_DASK_PARTITION_CELLS / class_count)
    source = distribute_votes(
        shards.concat_tables(partial(_read_with_schema, read_options, schema)),
        kind,
        None if parse_options.order is None else list(classes),
        parse_options.repeats,
        max(ceil(statistics.labels.total() / max_votes), min(len(shards.group_tasks), 2)),
        schema.labels,
    )
    gold, gold_notes = None, list[str]()
    if statistics.gold_tables:
        cells = pd.concat(statistics.gold_tables, ignore_index=True)
        codes, ids = schema.encode_item_ids(cells["item"])
        gold_cells = cells["label"][codes >= 0].set_axis(ids.take(codes[codes >= 0]))
        typed, exact = schema.parse_options.typed, parse_options.exact
        gold, gold_notes = drop_conflicting_gold(
            parse_gold_answers(gold_cells, kind, source.annotations.classes, typed=typed, exact=exact)
        )
    annotations = replace(source.annotations, gold=gold, notes=(*schema.notes, *gold_notes))
    return replace(source, annotations=annotations), statistics.descriptions


def _compute_statistics(
    read_options: ReadOptions, options: ParseOptions, shard: FileShard
) -> _ShardStatistics:
    extract, typed = read_shard(shard, read_options)
    votes = extract.votes
    with prefix_errors(shard.file):  # free text is refused here, before it is sent to the client
        answers = parse_answers(
            votes["label"],
            kind=options.kind or extract.kind,
            order=options.order,
            missing=options.missing,
            typed=typed,
        )
    is_unlisted = (
        answers.values is not None and options.order is None and len(answers.values) > MAX_LISTED_NUMBERS
    )
    has_integer_ids = (
        votes.empty
        or votes["item"].dtype.kind in "iu"
        or encode_ids(votes["item"], "item")[1].dtype.kind in "iu"
    )
    return _ShardStatistics(
        labels=Counter({None: len(votes)} if is_unlisted else votes["label"].value_counts().to_dict()),
        annotators=Counter(votes["annotator"].value_counts().to_dict()),
        kinds=Counter([answers.kind]),
        descriptions=Counter([extract.description]),
        dtypes=Counter([str(list(votes.dtypes)) if typed else None]),
        text_id_shard_count=int(not has_integer_ids),
        gold_tables=[] if extract.gold is None or extract.gold.empty else [extract.gold.drop_duplicates()],
    )


def _infer_schema(statistics: _ShardStatistics, options: ParseOptions, kind: str) -> _Schema:
    typed = len(statistics.dtypes) == 1 and None not in statistics.dtypes
    label_cells, annotator_cells = list(statistics.labels), list(statistics.annotators)
    dtype, labels, notes = None if typed else object, None, []
    if None not in statistics.labels:
        labels = parse_answers(
            pd.Series(label_cells, dtype=dtype),
            kind=kind,
            order=options.order,
            missing=options.missing,
            typed=typed,
            exact=options.exact,
            has_annotator=np.ones(len(label_cells), dtype=bool),
            row_counts=np.array(list(statistics.labels.values())),
        )
        # These counts would be of distinct cells instead of rows.
        notes = [re.sub(r" on [\d,]+ of [\d,]+ rows", "", note) for note in labels.notes]
    annotators = encode_ids(pd.Series(annotator_cells, dtype=dtype), "annotator", typed=typed)
    if not options.exact:
        annotators, merge_notes = merge_case_variants(*annotators)
        notes += merge_notes
    has_text_ids = not typed and statistics.text_id_shard_count > 0
    options = replace(options, kind=kind, typed=typed)
    return _Schema(options, has_text_ids, annotator_cells, annotators, label_cells, labels, notes)


def _read_with_schema(read_options: ReadOptions, schema: _Schema, shard: FileShard) -> pd.DataFrame:
    """Return the long table for `distribute_votes`. Rows without a label stay, so that they are counted."""
    cells, options = read_shard(shard, read_options)[0].votes, schema.parse_options
    item, item_ids = schema.encode_item_ids(cells["item"])
    annotator = _look_up_codes(cells["annotator"], schema.annotator_cells, schema.annotators[0])
    with prefix_errors(shard.file):
        if schema.labels is None:
            numbers = parse_answers(
                cells["label"], kind=options.kind, missing=options.missing, typed=options.typed
            )
            label, label_column = numbers.codes, _decode_column(numbers.codes, pd.Index(numbers.values))
        else:
            label = label_column = _look_up_codes(cells["label"], schema.label_cells, schema.labels.codes)
        validate_ids(pd.RangeIndex(len(cells)) + shard.first_row + 1, label, item=item, annotator=annotator)
    return pd.DataFrame(
        {
            "item": _decode_column(item, item_ids),
            "annotator": _decode_column(annotator, schema.annotators[1]),
            "label": label_column,
        }
    )


def _look_up_codes(column: pd.Series, cells: list[Any], codes: IntArray) -> IntArray:
    """Return the code of each cell in `column`, or -1 for a null. `codes` is aligned with `cells`."""
    indices, distinct = pd.factorize(column)
    distinct_codes = codes[pd.Index(cells, dtype=object).get_indexer(distinct.tolist())]
    return np.asarray(np.append(distinct_codes, -1)[indices], dtype=np.int64)


def _decode_column(codes: IntArray, values: pd.Index) -> Any:
    """Return `values[codes]` in a nullable type, which is the same whether or not a shard has a code of -1."""
    nullable = pd.Series(values).convert_dtypes(
        convert_floating=False, convert_integer=values.dtype.kind != "f"
    )
    return nullable.array.take(codes, allow_fill=True)
