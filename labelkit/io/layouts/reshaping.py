"""Extract the votes of a table, given its reading."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from labelkit.core.arrays import IntArray
from labelkit.core.arrow import to_arrow
from labelkit.core.errors import InputError, format_values
from labelkit.data.annotations import has_missing_sentinel
from labelkit.data.registry import DEFAULT_KIND, get_kind
from labelkit.io.layouts import roles
from labelkit.io.layouts.evidence import FILE_COLUMN, ROW_COLUMN, Reading
from labelkit.io.layouts.extract import (
    ExtractedVotes,
    ReadOptions,
    VotesByQuestion,
    build_content_table,
    build_gold_table,
    build_long_table,
    format_checked_names,
    lowercase_cells,
    select_questions,
)
from labelkit.io.layouts.matrix_readings import group_item_columns
from labelkit.io.layouts.names import find_common_prefix, find_role_columns, match_columns, normalize_name
from labelkit.io.layouts.nesting import KEY_COLUMN, expand_rows
from labelkit.io.parsing.cells import factorize_text, join_id_columns, to_text
from labelkit.io.parsing.labels import MISSING_MARKERS
from labelkit.io.parsing.missing_values import find_failure_codes
from labelkit.io.parsing.numbers import parse_numbers

MAX_COUNTED_VOTES = 50_000_000


def extract_questions(frame: pd.DataFrame, reading: Reading, options: ReadOptions) -> VotesByQuestion:
    """Extract the votes of `frame` as `reading` describes. `options` selects questions and names extra content."""
    if reading.layout == "annotator-rows":
        groups = group_item_columns({name: roles.list_cells(frame[name]) for name in reading.item})
        annotator = next(iter(reading.annotator), None)
        return read_annotator_rows(frame, annotator, groups or [list(reading.item)], options)
    for fields in reading.expansions:
        frame = expand_rows(frame.assign(**{ROW_COLUMN: np.arange(len(frame))}), fields)[0]
    if (
        reading.layout == "long"
        and not reading.annotator
        and (names := find_role_columns(frame.columns.drop(list(reading.label)), "count"))
    ):
        frame = frame.take(np.arange(len(frame)).repeat(_parse_counts(frame, names[:1])[:, 0])).reset_index(
            drop=True
        )
        reading = replace(reading, notes=(*reading.notes, f"{names[0]!r} counts the votes of each row"))
    has_ids = reading.item not in ((), (ROW_COLUMN,))
    item = (
        join_id_columns([frame[name] for name in reading.item]) if reading.item else frame.index.to_series()
    )
    others = frame.drop(
        columns=[*reading.item, *reading.annotator, *reading.label, reading.question], errors="ignore"
    )
    if reading.layout == "counts":
        questions = {"label": _extract_counts(frame, item, reading.label)}
    elif not reading.label:
        questions = {"label": _extract_wide(frame, item, reading.annotator, options)}
        reading = replace(
            reading, notes=(f"not votes: {format_values(others.columns, 8)}",) * bool(others.shape[1])
        )
    else:
        questions = _extract_long(frame, item, reading, options)
    content_columns = [*find_role_columns(others, "text"), *(name for name in options.keep if name in frame)]
    for name, extract in questions.items():
        extract.has_ids = has_ids
        extract.description += (
            f", item = {format_values(reading.item)}" if has_ids else ", items numbered by row from 0"
        )
        own_gold = [
            other
            for other in others
            if normalize_name(other) in (f"gold{normalize_name(name)}", f"{normalize_name(name)}gold")
        ]
        if gold := own_gold or (find_role_columns(others, "gold") if len(questions) == 1 else []):
            extract.gold = build_gold_table(item, others[gold[0]])
            extract.description += f", gold = {gold[0]!r}"
        extract.content = build_content_table(item, frame, content_columns)
        extract.description += "".join(f"; {note}" for note in reading.notes)
    if reading.question is None:
        return questions
    names = to_text(frame[reading.question]).str.strip()
    if (is_blank := (names == "").to_numpy(dtype=bool)).any():
        raise InputError(
            f"The {names.name} is empty on row {is_blank.argmax() + 1}. Fill it in, or remove the row."
        )
    (extract,) = questions.values()
    selected = select_questions(
        names.unique(), None if match_columns(frame, options.label) else options.label
    )
    return {
        name: extract.select_rows(names == name, f", where {names.name!r} is {name!r}") for name in selected
    }


def number_anonymous_votes(extract: ExtractedVotes) -> ExtractedVotes:
    """Number each item's anonymous votes in a fixed random order, so that a number implies nothing about the label."""
    items = pd.Series(factorize_text(to_text(extract.votes["item"]))[0]).sample(frac=1, random_state=0)
    extract.votes["annotator"] = items.groupby(items).cumcount().sort_index().to_numpy() + 1
    extract.is_anonymous = True
    extract.description += " (the votes have no names, so there are no verdicts)"
    return extract


def _extract_long(
    frame: pd.DataFrame, item: pd.Series, reading: Reading, options: ReadOptions
) -> VotesByQuestion:
    names = [name for name in reading.annotator if name != FILE_COLUMN]
    seconds = next((frame[name] for name in find_role_columns(frame, "seconds")), None)
    answers = {name: (frame[name], [name]) for name in reading.label}
    if len(answers) > 1 and (not options.kind or get_kind(options.kind).codec.is_set_valued):
        checkboxes = [
            name
            for name in answers
            if roles.is_checkbox(frame[name].drop_duplicates(), is_stated=bool(options.kind))
        ]
        if len(checkboxes) > 1:
            others = {name: answer for name, answer in answers.items() if name not in checkboxes}
            answers = {"labels": (format_checked_names(frame[checkboxes]), checkboxes)} | others
    questions, source = {}, "".join(f" in {format_values(fields, 3)}" for fields in reading.expansions[-1:])
    annotator = f"annotator = {names[0]!r}" if names else "no annotator column"
    for name, (cells, columns) in answers.items():
        votes = build_long_table(item, frame[names[0]] if names else None, cells, seconds)
        extract = ExtractedVotes(
            votes, f"a row per vote{source}: label = {format_values(columns)}, {annotator}"
        )
        if len(columns) > 1 and (cells.str.contains('", "') | (cells == "[]")).any():
            extract.kind = "multilabel"
        questions[name.replace(KEY_COLUMN, "").strip("_. -") or name] = (
            extract if reading.annotator else number_anonymous_votes(extract)
        )
    return questions


def _parse_counts(frame: pd.DataFrame, columns: Sequence[str]) -> IntArray:
    counts = np.column_stack([parse_numbers(to_text(frame[name]).replace("", "0")) for name in columns])
    if not (is_valid := (counts >= 0) & (counts % 1 == 0)).all() or counts.sum() > MAX_COUNTED_VOTES:
        row, column = np.unravel_index(is_valid.argmin(), counts.shape)
        raise InputError(
            f"Counts of votes must be whole numbers from 0, with a total of at most {MAX_COUNTED_VOTES:,}. "
            f"Check {columns[column]!r}, from row {row + 1}."
        )
    return counts.astype(np.int64)


def _extract_counts(frame: pd.DataFrame, item: pd.Series, columns: Sequence[str]) -> ExtractedVotes:
    counts = _parse_counts(frame, columns)
    prefix = re.sub(r"[^\W_]*$", "", "".join(find_common_prefix(columns)))
    classes = [re.sub(r"[\W_](counts?|votes)$", "", name.removeprefix(prefix)) for name in columns]
    rows, labels = np.divmod(np.arange(counts.size).repeat(counts.ravel()), len(columns))
    votes = build_long_table(
        item.array.take(rows), None, to_text(pd.Series(classes, dtype=object)).array.take(labels)
    )
    return number_anonymous_votes(
        ExtractedVotes(votes, f"counts of votes per class ({format_values(columns, 8)})")
    )


def _stack_columns(frame: pd.DataFrame, row_ids: pd.Series, columns: Sequence[str]) -> pd.DataFrame:
    """Build a table of item, annotator and label from the non-empty cells of `columns`; `row_ids` are the items."""
    rows, labels = [], []
    for name in columns:
        cells = to_arrow(to_text(frame[name]))
        rows.append(np.flatnonzero(pc.binary_length(pc.utf8_trim_whitespace(cells)).to_numpy()))
        labels += cells.take(rows[-1]).chunks
    votes = build_long_table(
        row_ids.take(np.concatenate(rows)).reset_index(drop=True),
        pd.Index(columns).repeat(list(map(len, rows))),
        pd.arrays.ArrowExtensionArray(pa.chunked_array(labels, pa.string()).combine_chunks()),
    )
    spellings = set(lowercase_cells(votes["label"].drop_duplicates())) - {
        marker.lower() for marker in MISSING_MARKERS
    }
    if spellings & {"true", "false"} and spellings & {"0", "1"} and spellings <= {"true", "false", "0", "1"}:
        votes["label"] = lowercase_cells(votes["label"]).replace({"true": "1", "false": "0"})
    return votes


def _extract_wide(
    frame: pd.DataFrame, item: pd.Series, columns: Sequence[str], options: ReadOptions
) -> ExtractedVotes:
    votes = _stack_columns(frame, item, columns)
    is_complete = len(votes) == len(frame) * len(columns)
    if (
        options.missing is None
        and is_complete
        and get_kind(options.kind or DEFAULT_KIND).codec.is_categorical
        and has_missing_sentinel(set(roles.count_labels(votes["label"].drop_duplicates())))
        and not votes["label"].isin(MISSING_MARKERS).any()
        and "-1" not in find_failure_codes([votes["label"].drop_duplicates().str.strip()])
    ):
        raise InputError(
            'It holds -1 beside other labels, and has no empty cell. If -1 means "no answer", pass '
            '--missing=-1 (missing=-1 in Python). If it is a class, pass --missing="".'
        )
    if (parent := "".join(find_common_prefix(columns)).rpartition(".")[0]) in frame:
        votes["annotator"] = votes["annotator"].str.removeprefix(f"{parent}.")
    return ExtractedVotes(votes, f"a column per annotator ({format_values(columns, 8)})", is_wide=is_complete)


def read_annotator_rows(
    frame: pd.DataFrame,
    annotator_column: str | None,
    groups: list[list[str]],
    read_options: ReadOptions,
    question_texts: Mapping[str, str] | None = None,
) -> VotesByQuestion:
    """Read a table with a column per item.

    Args:
        frame: One row per annotator.
        annotator_column: The column of annotator ids, or None to number the rows.
        groups: The item columns of each question.
        read_options: Its `label` selects questions.
        question_texts: The text of each column, to keep as content.
    """
    numbers = to_text(pd.Series(np.arange(len(frame)) + 1, frame.index))
    names = numbers if annotator_column is None else to_text(frame[annotator_column]).str.strip()
    annotators = roles.hash_email_domains(names.mask(names == "", "row " + numbers))
    description = (
        "annotators numbered by row from 1"
        if annotator_column is None
        else f"annotator = {annotator_column!r}"
    )
    if unused := frame.columns.difference(
        [annotator_column, *(name for group in groups for name in group)], sort=False
    ).tolist():
        description += f"; not votes: {format_values(unused, 8)}"
    questions = {}
    for group in groups:
        title = " ".join(find_common_prefix([name.split() for name in group])).strip(" :-[(")
        questions[title if title and title not in questions else group[0]] = ExtractedVotes(
            _stack_columns(frame, annotators, group).rename(
                columns={"item": "annotator", "annotator": "item"}
            ),
            f"a row per annotator and a column per item ({format_values(group, 3)}), {description}",
            content=None
            if question_texts is None
            else pd.DataFrame({"text": [question_texts[name] for name in group], "item": group}),
            has_numbered_annotators=annotator_column is None,
            has_null_type=True,  # a form leaves a skipped question empty
        )
    return {name: questions[name] for name in select_questions(questions, read_options.label)}
