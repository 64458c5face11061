"""Appen's (Figure Eight, CrowdFlower) full report: a row per judgment."""

import pandas as pd

from labelkit.core.errors import InputError
from labelkit.io.formats.sources import Source
from labelkit.io.layouts import roles
from labelkit.io.layouts.extract import (
    ExtractedVotes,
    ReadOptions,
    VotesByQuestion,
    build_content_table,
    build_gold_table,
    build_item_ids,
    build_long_table,
    compute_elapsed_seconds,
    fill_unchecked,
    lowercase_cells,
)
from labelkit.io.layouts.names import build_column_error, find_role_columns, resolve_columns
from labelkit.io.parsing.cells import to_text
from labelkit.io.parsing.labels import parse_choice_list

NAME = "Appen"
COLUMN_OPTIONS = {"item"}


def has_export_fields(frame: pd.DataFrame) -> bool:
    return "_unit_id" in frame and ("_worker_id" in frame or "_trusted_judgments" in frame)


def extract_questions(source: Source, read_options: ReadOptions) -> VotesByQuestion:
    frame = source.frame
    if "_worker_id" not in frame:
        raise InputError("It is the aggregated report, which has no votes. Download the full report.")
    # Exclude the platform's metadata, which includes workers' IP addresses and locations.
    fields = [name for name in frame if not name.startswith("_") and "_gold" not in name]
    item = build_item_ids(frame[["_unit_id", *fields]], read_options.item or "_unit_id")
    varying = [name for name in fields if roles.is_varying_within(frame[name], frame["_unit_id"])]
    answers = [name for name in fields if name in varying or f"{name}_gold" in frame]
    names = (
        resolve_columns(fields, read_options.label, "label") or answers or find_role_columns(fields, "label")
    )
    if not names:
        raise build_column_error("label", fields)
    content = build_content_table(item, frame, [name for name in fields if name not in (*answers, *names)])
    seconds = compute_elapsed_seconds(
        frame, "_started_at", "_created_at", ["_worker_id", "_started_at"], "%m/%d/%Y %H:%M:%S"
    )
    questions = {}
    for name in names:
        votes = build_long_table(item, frame["_worker_id"], fill_unchecked(frame[name]), seconds)
        questions[name] = extract = ExtractedVotes(votes, f"label = {name!r}", content=content)
        if f"{name}_gold" in frame:
            gold = build_gold_table(item, frame[f"{name}_gold"])
            # A test question that accepts several answers has no gold label.
            extract.gold = gold.loc[
                [len(parse_choice_list(cell) or [cell]) == 1 for cell in to_text(gold["label"])]
            ]
        if "_tainted" in frame:
            extract.skip_rows(lowercase_cells(frame["_tainted"]) == "true", "tainted")
    return questions
