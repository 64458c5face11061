"""Argilla 2's records, nested or flat."""

from collections import Counter
from numbers import Real
from typing import Any

import pandas as pd

from labelkit.io.formats.sources import Source
from labelkit.io.layouts.extract import (
    ExtractedVotes,
    ReadOptions,
    VotesByQuestion,
    build_content_table,
    build_frame_from_records,
    build_item_ids,
    select_questions,
)
from labelkit.io.layouts.names import find_role_columns
from labelkit.io.parsing.cells import format_cell
from labelkit.io.parsing.labels import parse_literal

NAME = "Argilla"
COLUMN_OPTIONS = {"item"}


def has_export_fields(frame: pd.DataFrame) -> bool:
    return {"fields", "responses"} <= set(frame) or any(name.endswith(".responses.users") for name in frame)


def extract_questions(source: Source, read_options: ReadOptions) -> VotesByQuestion:
    frame = source.frame if "responses" not in source.frame else _flatten_records(source.frame)
    questions = [name.removesuffix(".responses.users") for name in frame if name.endswith(".responses.users")]
    item = build_item_ids(frame, read_options.item or "id")
    return {
        question: _read_question(frame, item, question)
        for question in select_questions(questions, read_options.label)
    }


def _read_question(frame: pd.DataFrame, item: pd.Series, question: str) -> ExtractedVotes:
    columns = [
        f"{question}.{suffix}"
        for suffix in ("responses", "responses.users", "responses.status", "suggestion")
    ]
    answers = frame.reindex(columns=columns)
    votes, skipped = [], Counter({"model suggestion": int(answers[columns[3]].replace("", None).count())})
    for record, (values, users, statuses, _) in zip(item, answers.itertuples(index=False), strict=True):
        values = _parse_list(values)
        for value, user, status in zip(
            values, _parse_list(users), _parse_list(statuses) or [None] * len(values), strict=True
        ):
            if status in ("submitted", None):
                votes.append((record, None if user == "None" else user, value))
            else:
                skipped[str(status)] += 1
    description = f"question {question!r}"
    if columns[2] not in frame:
        description += "; this form cannot tell drafts from submitted answers, so prefer the flat export"
    content = build_content_table(item, frame, find_role_columns(frame, "text"))
    # Argilla's labels are always text, so numbers answer a rating question.
    is_rating = bool(votes) and all(
        isinstance(value, Real) and not isinstance(value, bool) for *_, value in votes
    )
    return ExtractedVotes(
        build_frame_from_records(votes),
        description,
        +skipped,
        content=content,
        kind="rating"
        if is_rating
        else "pair"
        if any('"rank": ' in format_cell(vote[2]) for vote in votes[:1])
        else None,
    )


def _parse_list(cell: Any) -> list[Any]:
    if isinstance(cell, str):
        text, cell = cell, parse_literal(cell or "[]")
        if cell is None:
            raise ValueError(f"{text[:60]!r} is not a list")
    return list(cell) if pd.api.types.is_list_like(cell) else []


def _flatten_records(frame: pd.DataFrame) -> pd.DataFrame:
    rows = []
    for record in frame.to_dict("records"):
        row = (record.get("metadata") or {}) | record["fields"] | {"id": record["id"]}
        for question, responses in (record["responses"] or {}).items():
            row[f"{question}.responses"] = [response["value"] for response in responses]
            row[f"{question}.responses.users"] = [response["user_id"] for response in responses]
        for question, suggestion in (record.get("suggestions") or {}).items():
            row[f"{question}.suggestion"] = suggestion["value"]
        rows.append(row)
    return pd.DataFrame(rows, dtype=object)
