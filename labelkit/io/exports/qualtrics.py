"""Qualtrics' responses: a row per annotator, below one or two extra header rows."""

import re
from collections import Counter
from dataclasses import replace
from itertools import groupby, product
from typing import Any

import numpy as np
import pandas as pd

from labelkit.core.errors import InputError
from labelkit.io.formats.sources import Source
from labelkit.io.layouts import roles
from labelkit.io.layouts.detection import read_table_questions
from labelkit.io.layouts.extract import (
    ExtractedVotes,
    ReadOptions,
    VotesByQuestion,
    build_long_table,
    lowercase_cells,
)
from labelkit.io.layouts.matrix_readings import group_item_columns
from labelkit.io.layouts.names import find_role_columns, parse_names, resolve_column
from labelkit.io.layouts.reshaping import read_annotator_rows
from labelkit.io.parsing.cells import to_text
from labelkit.io.parsing.numbers import parse_numbers

NAME = "Qualtrics"
COLUMN_OPTIONS = {"item", "annotator"}
_METADATA_NAME = re.compile(
    r"^(StartDate|EndDate|Status|IPAddress|Progress|Duration|Finished|RecordedDate|ResponseId|Recipient|Q_|SC\d+$"
    r"|ExternalReference|Location|DistributionChannel|UserLanguage)"
    r"|_(First Click|Last Click|Page Submit|Click Count|TEXT|DO|DO_.*)$"  # DO is the display order
)
# A status code is a sum of flags: 1 preview, 2 test, 4 imported, 8 spam, 16 offline.
_TEST_STATUS = "|".join([".*(preview|test|spam).*", *(str(code) for code in range(32) if code & 0b1011)])
_SEEN_BUT_UNANSWERED = "-99"
MIN_EXPECTED_COLLISIONS = 3
MIN_ROW_PER_ITEM_FILL_RATE = 0.6  # in a sparser table, a repeating field selects a block of item columns


def has_export_fields(frame: pd.DataFrame) -> bool:
    return "ResponseId" in frame and ("StartDate" in frame or "RecordedDate" in frame)


def extract_questions(source: Source, read_options: ReadOptions) -> VotesByQuestion:
    frame = source.frame
    ids = to_text(frame["ResponseId"])
    is_header = (frame.index < 2) & ids.str.contains("ImportId| ").to_numpy(dtype=bool)
    question_texts = frame.iloc[0].to_dict() if is_header[0] else None
    frame = frame[~is_header]
    is_test = lowercase_cells(frame.get("Status", ids[frame.index].str[:0])).str.fullmatch(
        f"(?:{_TEST_STATUS})"
    )
    frame = frame[~is_test].reset_index(drop=True).apply(to_text).replace(_SEEN_BUT_UNANSWERED, "")
    fields = [name for name in frame if not _METADATA_NAME.search(name)]
    columns = [name for name in fields if roles.is_possible_answer_column(name, frame[name])]
    named = [name for name in find_role_columns(fields, "annotator") if (frame[name] != "").all()]
    annotator = resolve_column(frame, read_options.annotator or [*named, "ResponseId"][0], "annotator")
    if (frame[columns] != "").to_numpy(dtype=bool).mean() > MIN_ROW_PER_ITEM_FILL_RATE:
        read_options = _find_key_columns(frame[fields], read_options)
    if read_options.item:  # each response is about one item, which an embedded field names
        read_options = replace(read_options, annotator=read_options.annotator or annotator)
        metadata = frame.columns.difference([*fields, annotator, *parse_names(read_options.item)])
        questions = read_table_questions(frame.drop(columns=metadata), read_options)
    else:
        rankings, ranked = _extract_rankings(frame[columns], frame[annotator], question_texts or {})
        columns = [name for name in columns if name not in (annotator, *ranked)]
        is_selected = read_options.label is None or "ranking" in parse_names(read_options.label)
        questions = rankings if is_selected else {}
        groups = group_item_columns({name: roles.list_cells(frame[name]) for name in columns})
        if groups and read_options.label != "ranking":
            questions |= read_annotator_rows(frame, annotator, groups, read_options, question_texts)
    if not questions:
        raise InputError(
            "No two of its questions share their answers, so there are no items on which to compare annotators. "
            "If each response is about one item, name its column with --item."
        )
    for extract in questions.values():
        extract.skipped += Counter({"preview or spam": int(is_test.sum())})
    return questions


def _extract_rankings(
    answers: pd.DataFrame, annotators: pd.Series, texts: dict[Any, Any]
) -> tuple[VotesByQuestion, list[str]]:
    """Return the rank order questions among `answers` as one question, and their columns, such as Q1_1 to Q1_3."""
    votes, columns = [], []
    for item, group in groupby(answers, lambda name: str(name).rpartition("_")[0]):
        ranks = answers[names := list(group)].apply(parse_numbers).dropna()
        if item and min(ranks.shape) > 2 and (np.sort(ranks) == np.arange(len(names)) + 1).all():
            candidates = [texts.get(name, name).rpartition(" - ")[2] for name in names]
            labels = pd.Series(ranks.set_axis(candidates, axis=1).to_dict("index"), dtype=object)
            votes.append(build_long_table(item, annotators[ranks.index], labels))
            columns += names
    return {
        "ranking": ExtractedVotes(pd.concat(votes, ignore_index=True), "rank order", kind="pair")
    } if votes else {}, columns


def _find_key_columns(fields: pd.DataFrame, read_options: ReadOptions) -> ReadOptions:
    """Set `item` and `annotator` in `read_options` if two repeating `fields` identify each row, beyond chance."""
    frequencies = {
        name: column.value_counts(normalize=True)
        for name, column in fields.items()
        if (column != "").all() and not read_options.item and 1 < column.nunique() <= 0.8 * len(column)
    }
    annotators = [
        name
        for name in frequencies
        if name == read_options.annotator
        or any(find_role_columns(re.split(r"[\W_]+", name), role) for role in ("annotator", "respondent"))
    ]
    for annotator, item in product(annotators, frequencies):
        collision_rate = (frequencies[annotator] ** 2).sum() * (frequencies[item] ** 2).sum()
        is_key = roles.is_repeated_across(fields[item], fields[annotator])
        if is_key and collision_rate * len(fields) ** 2 / 2 >= MIN_EXPECTED_COLLISIONS:
            return replace(read_options, item=item, annotator=read_options.annotator or annotator)
    return read_options
