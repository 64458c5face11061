"""Prodigy's JSON Lines: a record per decision."""

import pandas as pd

from labelkit.core.errors import InputError
from labelkit.io.formats.sources import Source
from labelkit.io.layouts import roles
from labelkit.io.layouts.extract import (
    ExtractedVotes,
    ReadOptions,
    VotesByQuestion,
    build_content_table,
    build_item_ids,
    build_long_table,
    select_questions,
)
from labelkit.io.layouts.names import resolve_column
from labelkit.io.parsing.cells import to_text

NAME = "Prodigy"
COLUMN_OPTIONS = {"item", "annotator"}


def has_export_fields(frame: pd.DataFrame) -> bool:
    return "answer" in frame and ("_input_hash" in frame or "_task_hash" in frame)


def extract_questions(source: Source, read_options: ReadOptions) -> VotesByQuestion:
    frame = source.frame
    if "accept" in frame:
        if read_options.label not in (None, "accept"):
            raise InputError("It is a Prodigy choice task, which has one question. Leave out --label.")
        return {"accept": _read_decisions(frame, frame["accept"], "a choice task", read_options)}
    if "label" not in frame:
        raise InputError(
            'It has neither "accept" nor "label". These are not answers about whole items, but perhaps spans.'
        )
    questions = {}
    for name in select_questions(frame["label"].dropna(), read_options.label):
        rows = frame[frame["label"] == name]
        questions[name] = _read_decisions(
            rows, rows["answer"], f"accept or reject for {name!r}", read_options
        )
        questions[name].is_named = True
    return questions


def get_annotators(frame: pd.DataFrame, read_options: ReadOptions) -> pd.Series | None:
    """Return the column of `frame` that `read_options` names, or else the session ids; None if they name nobody."""
    if read_options.annotator:
        return frame[resolve_column(frame, read_options.annotator, "annotator")]
    ids = frame.reindex(columns=["_annotator_id", "_session_id"]).astype(object)
    sessions = to_text(ids["_annotator_id"].where(ids["_annotator_id"].notna(), ids["_session_id"]))
    # An unnamed session has the server's start time as its id. One annotator's sessions rarely repeat a task.
    tasks = frame["_task_hash" if "_task_hash" in frame else "_input_hash"]
    is_unnamed = sessions.str.fullmatch(r"(.*\d{4}-\d\d-\d\d_\d\d-\d\d-\d\d)").all()
    is_one_annotator = is_unnamed and roles.count_distinct(tasks) > 0.8 * roles.count_distinct(
        tasks, sessions
    )
    return None if is_one_annotator or (sessions == "").all() else sessions


def _read_decisions(
    frame: pd.DataFrame, label: pd.Series, description: str, read_options: ReadOptions
) -> ExtractedVotes:
    # A text is several items only if its tasks highlight different spans: shuffled options also change _task_hash.
    region_fields = [name for name in ("spans", "arcs") if name in frame]
    is_per_task = "_input_hash" not in frame or (
        "_task_hash" in frame
        and any(roles.is_varying_within(frame[name], frame["_input_hash"]) for name in region_fields)
    )
    item = build_item_ids(frame, read_options.item or ("_task_hash" if is_per_task else "_input_hash"))
    extract = ExtractedVotes(
        build_long_table(item, get_annotators(frame, read_options), label),
        description,
        content=build_content_table(
            item, frame, [name for name in ("text", "html", "input", *region_fields) if name in frame]
        ),
    )
    extract.skip_rows(frame["answer"] == "ignore", "skipped")
    if "accept" in frame:  # in a binary task, the spans are the content and a rejection is a vote
        extract.skip_rows(frame["answer"] != "accept", "rejected")
        extract.unread_fields = [
            name for name in (*region_fields, "relations") if name in frame and frame[name].map(bool).any()
        ]
    if "_view_id" in frame:
        extract.skip_rows(frame["_view_id"] == "review", "adjudication")
    return extract
