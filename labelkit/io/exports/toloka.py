"""Toloka's TSV of assignments: a row per answer."""

import pandas as pd

from labelkit.io.formats.sources import Source
from labelkit.io.layouts.extract import (
    ExtractedVotes,
    ReadOptions,
    VotesByQuestion,
    build_content_table,
    build_gold_table,
    build_item_ids,
    build_long_table,
    compute_elapsed_seconds,
    lowercase_cells,
    select_questions,
)
from labelkit.io.layouts.names import parse_names
from labelkit.io.parsing.cells import join_id_columns

NAME = "Toloka"
COLUMN_OPTIONS = {"item"}
_ACCEPTED_STATUSES = ["approved", "accepted", "submitted"]


def has_export_fields(frame: pd.DataFrame) -> bool:
    return "ASSIGNMENT:worker_id" in frame


def extract_questions(source: Source, read_options: ReadOptions) -> VotesByQuestion:
    frame = source.frame
    outputs = [name.removeprefix("OUTPUT:") for name in frame if name.startswith("OUTPUT:")]
    requested = [name.removeprefix("OUTPUT:") for name in parse_names(read_options.label, outputs)]
    inputs = [name for name in frame if name.startswith("INPUT:")]
    if read_options.item or "ASSIGNMENT:task_id" in frame:
        item = build_item_ids(frame, read_options.item or "ASSIGNMENT:task_id")
    else:
        item = join_id_columns([frame[name] for name in inputs])
    seconds = compute_elapsed_seconds(
        frame, "ASSIGNMENT:started", "ASSIGNMENT:submitted", ["ASSIGNMENT:assignment_id"]
    )
    questions = {}
    for question in select_questions(outputs, requested or None):
        gold = frame.get(f"GOLDEN:{question}")
        questions[question] = extract = ExtractedVotes(
            build_long_table(item, frame["ASSIGNMENT:worker_id"], frame[f"OUTPUT:{question}"], seconds),
            f"question {question!r}",
            gold=None if gold is None else build_gold_table(item, gold),
            content=build_content_table(item, frame, inputs, "INPUT:"),
            has_local_ids=not read_options.item,
        )
        if "ASSIGNMENT:status" in frame:
            status = lowercase_cells(frame["ASSIGNMENT:status"])
            for reason in sorted(set(status.unique()) - set(_ACCEPTED_STATUSES)):
                extract.skip_rows(status == reason, reason or "no status")
    return questions
