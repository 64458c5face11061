"""Langfuse's scores: a row per score, whose `name` is the question."""

import pandas as pd

from labelkit.io.formats.sources import Source
from labelkit.io.layouts.extract import (
    ExtractedVotes,
    ReadOptions,
    VotesByQuestion,
    build_item_ids,
    build_long_table,
    lowercase_cells,
    select_questions,
)
from labelkit.io.layouts.names import normalize_name, resolve_column
from labelkit.io.parsing.cells import join_id_columns, to_text

NAME = "Langfuse"
COLUMN_OPTIONS = {"item", "annotator"}


def has_export_fields(frame: pd.DataFrame) -> bool:
    names = {normalize_name(name) for name in frame}
    return {"name", "value", "source"} <= names and ("traceid" in names or {"subject", "datatype"} <= names)


def extract_questions(source: Source, read_options: ReadOptions) -> VotesByQuestion:
    frame = source.frame
    empty_cells = to_text(pd.Series("", frame.index))
    fields = {normalize_name(name): to_text(column) for name, column in frame.items()}
    trace, observation, session, author, author_name, string_values = (
        fields.get(name, empty_cells)
        for name in ("traceid", "observationid", "sessionid", "authoruserid", "authorusername", "stringvalue")
    )
    if "subject" in frame:  # version 3 of the API
        trace = to_text(frame["subject"].map(lambda subject: subject["id"], na_action="ignore"))
    item = trace.mask(observation != "", join_id_columns([trace, observation])).mask(trace == "", session)
    author = author.mask(author == "", author_name)
    # A score without an author comes from an LLM judge or the API; its source is the annotator.
    annotator = (
        frame[resolve_column(frame, read_options.annotator, "annotator")]
        if read_options.annotator
        else author.mask(author == "", fields["source"])
    )
    votes = build_long_table(
        build_item_ids(frame, read_options.item) if read_options.item else item,
        annotator,
        string_values.mask(string_values == "", fields["value"]),
    )
    label = read_options.label
    is_value_column = isinstance(label, str) and normalize_name(label) in ("value", "stringvalue")
    is_number = (string_values == "") & lowercase_cells(fields.get("datatype", empty_cells)).isin(
        ["numeric", ""]
    )
    questions = {}
    for name in select_questions(fields["name"].unique(), None if is_value_column else label):
        rows = fields["name"] == name
        is_rating = is_number[rows].all() and ("datatype" in fields or "stringvalue" in fields)
        questions[name] = ExtractedVotes(votes, "", kind="rating" if is_rating else None).select_rows(
            rows, f"score {name!r}"
        )
    return questions
