"""`read_questions` on Dask: find the questions in the files, and the shards that hold each."""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from math import ceil
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from labelkit.consensus.answers import AnswerSource
from labelkit.core.errors import InputError, format_count
from labelkit.data.annotations import Repeats
from labelkit.data.kinds import LevelOrder, resolve_stated_kind
from labelkit.distributed.files import NO_VOTES_MESSAGE, read_shards
from labelkit.distributed.partitions import DaskPartitions
from labelkit.distributed.shards import FileShard, read_shard_questions, split_file
from labelkit.distributed.votes import MAX_SAMPLE_VOTES
from labelkit.io.annotations.assembly import ParseOptions
from labelkit.io.annotations.questions import drop_content_questions
from labelkit.io.annotations.votes import expand_option_by_question
from labelkit.io.layouts.extract import ExtractedVotes, ReadOptions
from labelkit.io.layouts.names import ColumnNames
from labelkit.io.parsing.cells import to_text

MIN_SAMPLE_ROWS = 100  # per shard and question


class _Question(NamedTuple):
    """The shards that hold a question, the kind that their layout implies, and notes."""

    shards: list[FileShard]
    kind: str | None
    notes: list[str]


class _QuestionSample(NamedTuple):
    name: str
    extract: ExtractedVotes
    row_count: int


def read_questions_on_dask(
    files: Sequence[Path],
    *,
    item: ColumnNames = None,
    annotator: str | None = None,
    label: ColumnNames = None,
    missing: object = None,
    repeats: Repeats = "share",
    exact_labels: bool = False,
    kind: str | Mapping[str, str] | None = None,
    order: LevelOrder | Mapping[str, Sequence[Hashable]] = None,
    encoding: str | None = None,
    layout: str | None = None,
    header: bool | None = None,
) -> dict[str, AnswerSource]:
    """Read plain tables on the workers, with the options of `read_questions`. Return the votes by question."""
    shared_kind = resolve_stated_kind(
        None if isinstance(kind, Mapping) else kind, None if isinstance(order, Mapping) else order
    )
    marker = None if missing is None else str(missing)
    read_options = ReadOptions(item, annotator, label, marker, shared_kind, encoding, layout, header)
    questions = _find_questions(
        [shard for file in files for shard in split_file(file.absolute())], read_options
    )
    kinds: dict[str, str | None] = expand_option_by_question(kind, list(questions))
    orders: dict[str, LevelOrder] = expand_option_by_question(order, list(questions))
    source_name, sources = str(files[0]) if len(files) == 1 else format_count(len(files), "file"), {}
    for name, question in questions.items():
        own_kind = resolve_stated_kind(kinds[name], orders[name]) or question.kind
        parse_options = ParseOptions(own_kind, orders[name], marker, repeats, typed=False, exact=exact_labels)
        subject = source_name if len(questions) == 1 else f"{source_name}, question {name!r}"
        sources[name] = read_shards(question.shards, read_options, parse_options, subject, question.notes)
    return sources


def _find_questions(shards: list[FileShard], read_options: ReadOptions) -> dict[str, _Question]:
    """Read the first shard; and only if it names its questions or has several, sample all the shards."""
    if not shards:
        raise InputError(NO_VOTES_MESSAGE)
    (first,) = DaskPartitions.from_values(shards[:1]).gather(partial(_sample_questions, read_options, None))
    if len(first) == 1 and not first[0].extract.is_named:
        return {first[0].name: _Question(shards, first[0].extract.kind, [])}
    step = max(ceil(sum(sample.row_count for sample in first) * len(shards) / MAX_SAMPLE_VOTES), 1)
    samples = DaskPartitions.from_values(shards).gather(partial(_sample_questions, read_options, step))
    shards_by_name, extracts_by_name = defaultdict(list), defaultdict(list)
    for shard, shard_samples in zip(shards, samples, strict=True):
        for name, extract, _ in shard_samples:
            shards_by_name[name].append(shard._replace(question=name))
            extracts_by_name[name].append(extract)
    questions = {name: (extracts, list[str]()) for name, extracts in extracts_by_name.items()}
    if read_options.label is None:
        questions = drop_content_questions(questions)
    return {
        name: _Question(shards_by_name[name], extracts[0].kind, notes)
        for name, (extracts, notes) in questions.items()
    }


def _sample_questions(read_options: ReadOptions, step: int | None, shard: FileShard) -> list[_QuestionSample]:
    """Keep each question's first rows, and the votes on one item in `step`: the same items in every shard."""
    samples = []
    for name, extract in read_shard_questions(shard, read_options)[0].items():
        votes = extract.votes
        is_kept = np.arange(len(votes)) < MIN_SAMPLE_ROWS
        if step is not None and "item" in votes:
            is_kept |= pd.util.hash_pandas_object(to_text(votes["item"]), index=False).to_numpy() % step == 0
        samples.append(
            _QuestionSample(name, replace(extract, votes=votes[is_kept], gold=None, content=None), len(votes))
        )
    return samples
