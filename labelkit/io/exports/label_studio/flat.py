"""Label Studio's JSON-MIN and CSV exports: a row per annotation, in which nothing marks a column as an answer."""

from typing import Any

import pandas as pd

from labelkit.core.errors import InputError, format_values
from labelkit.io.exports.branching import find_hidden_rows
from labelkit.io.exports.label_studio.keys import (
    SPOT_CHECK_SKIP_REASON,
    TASK_KEYS,
    extract_task_keys,
    restore_item_ids,
)
from labelkit.io.exports.label_studio.reader import NAME as NAME
from labelkit.io.exports.label_studio.reader import parse_result_value, strip_upload_prefix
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
from labelkit.io.layouts.names import find_role_columns, resolve_column, resolve_columns
from labelkit.io.parsing.cells import to_text
from labelkit.io.parsing.labels import parse_literal

COLUMN_OPTIONS = {"item", "annotator"}
_METADATA_COLUMNS = [
    "id",
    "annotator",
    "annotation_id",
    "created_at",
    "updated_at",
    "lead_time",
    "agreement",
    *TASK_KEYS,
]


def has_export_fields(frame: pd.DataFrame) -> bool:
    return {"id", "annotator", "annotation_id"} <= set(frame) and (
        "lead_time" in frame or "item" not in frame
    )


def extract_questions(source: Source, read_options: ReadOptions) -> VotesByQuestion:
    frame = source.frame
    if read_options.item:
        item = to_text(build_item_ids(frame, read_options.item)).map(strip_upload_prefix)
    else:
        item = _build_task_ids(frame)
    item = restore_item_ids(item, task_keys := extract_task_keys(frame))
    annotator = to_text(
        frame[resolve_column(frame, read_options.annotator or "annotator", "annotator")]
    ).replace("None", "")
    id_columns = resolve_columns(frame, read_options.item, "item")
    fields = [name for name in frame if name not in _METADATA_COLUMNS and name != read_options.annotator]
    requested = resolve_columns(fields, read_options.label, "label")
    data_columns = [
        name
        for name in fields
        if name not in requested and (name in id_columns or _is_task_data(name, frame[name], item))
    ]
    answers = {name: _parse_answers(frame[name]) for name in fields if name not in data_columns}
    questions = [
        name for name, (cells, _) in answers.items() if name in requested or not cells.isin(["", "[]"]).all()
    ]
    if not answers:
        hint = f" If one of {format_values(fields, 40)} holds the answers, name it with --label."
        raise InputError(
            f"It is a {NAME} export without a column of answers, as when no task has been labeled yet. Export "
            f"the project again once it has annotations.{hint if fields else ''}"
        )
    # If questions are requested, other columns that are constant within each item are content.
    data_columns += [
        name
        for name in answers
        if requested and name not in requested and _is_constant_within_item(frame[name], item)
    ]
    content = build_content_table(item, frame, data_columns)
    unread_fields = [
        name
        for name in fields
        if to_text(frame[name]).str.contains(r'^\[\{.*"(?:start|x|points|rle)":').any()
    ]
    labels = pd.DataFrame({name: cells for name, (cells, _) in answers.items()})
    extracts = {
        name: ExtractedVotes(
            build_long_table(
                item, annotator, _fill_empty_label_sets(labels, name, annotator), frame.get("lead_time")
            ),
            f"label = {name!r}",
            content=content,
            has_local_ids=not read_options.item,
            kind=answers[name][1],
            unread_fields=unread_fields,
            is_possible_content=answers[name][1] is None,
        )
        for name in select_questions(questions, read_options.label)
    }
    if task_keys is not None:
        for extract in extracts.values():
            extract.skip_rows(task_keys["draw"] != "", SPOT_CHECK_SKIP_REASON)
    return extracts


def _build_task_ids(frame: pd.DataFrame) -> pd.Series:
    """Return the column "id", with a suffix per task if a non-unique field of the task data has overwritten it."""
    ids = to_text(frame["id"])
    key_count = roles.count_distinct(ids, frame["annotator"])
    for name, column in frame.drop(columns=_METADATA_COLUMNS, errors="ignore").items():
        is_key = key_count < 0.9 * len(ids) <= roles.count_distinct(ids, frame["annotator"], column)
        if is_key and (find_role_columns([name], "text") or roles.is_link(column) or roles.is_prose(column)):
            return (
                ids
                + "-"
                + to_text(to_text(column).groupby(ids).transform(lambda cells: cells.factorize()[0] + 1))
            )
    return frame["id"]


def _is_constant_within_item(column: pd.Series, item: pd.Series) -> bool:
    return roles.count_distinct(item) < len(item) and not roles.is_varying_within(column, item)


def _is_task_data(name: str, column: pd.Series, item: pd.Series) -> bool:
    """Return whether `column` is constant within each item and varies between items, or otherwise resembles content."""
    cells = roles.sample_non_empty_cells(column)
    item_count = roles.count_distinct(item)
    # A text may have been edited between annotations.
    max_edit_count = (len(item) - item_count) / 4 if find_role_columns([name], "text") else 0
    if (
        find_role_columns([name], "label")
        or roles.count_distinct(column, item) > item_count + max_edit_count
        or _parse_answers(column[:20])[1]
        or cells.str.startswith('{"choices"').any()
    ):
        return False
    is_distinct = roles.count_distinct(column) > 0.75 * item_count and cells.nunique() > 2
    return bool(
        is_distinct
        or find_role_columns([name], "text")
        or cells.str.len().mean() > 40
        or cells.str.contains("^/data/|://").any()
    )


def _parse_answers(column: pd.Series) -> tuple[pd.Series, str | None]:
    """Parse ratings, comparisons and taxonomies from JSON cells, and return their kind. Spans become empty cells."""
    cells, kind = to_text(column), None
    values: dict[str, Any] = {}
    for cell in cells[cells.str.match(r"\[?\{")].unique():
        parsed = parse_literal(cell)
        results = [
            parse_result_value(value)
            for value in (parsed if isinstance(parsed, list) else [parsed])
            if isinstance(value, dict)
        ]
        answer = [choice for choices, _ in results for choice in choices]
        kind = kind or next((result_kind for _, result_kind in results if result_kind), None)
        values[cell] = (answer[0] if kind else answer) if answer else ""
    if values:
        cells = to_text(pd.Series([values.get(cell, cell) for cell in cells], cells.index, object))
    return cells, kind


def _fill_empty_label_sets(labels: pd.DataFrame, name: str, annotator: pd.Series) -> pd.Series:
    if not (cells := labels[name]).str.startswith("[").any():
        return cells
    is_hidden = find_hidden_rows(cells != "", labels.drop(columns=name))
    return cells.mask((cells == "") & (annotator != "") & ~is_hidden, "[]")
