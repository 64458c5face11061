"""Zooniverse's classification export: a row per classification, with every task's answer in one cell."""

import json
from collections import defaultdict
from typing import Any

import pandas as pd

from labelkit.io.formats.sources import Source
from labelkit.io.layouts.extract import (
    ExtractedVotes,
    ReadOptions,
    VotesByQuestion,
    build_gold_table,
    build_item_ids,
    build_long_table,
    compute_elapsed_seconds,
    lowercase_cells,
    select_questions,
)
from labelkit.io.layouts.names import resolve_column
from labelkit.io.parsing.cells import to_text

NAME = "Zooniverse"
COLUMN_OPTIONS = {"item", "annotator"}
_DRAWING = object()
_ANSWER_KEYS = ("choice", "label", "selection")


def has_export_fields(frame: pd.DataFrame) -> bool:
    return {"classification_id", "user_name", "annotations", "subject_ids"} <= set(frame)


def extract_questions(source: Source, read_options: ReadOptions) -> VotesByQuestion:
    frame = source.frame
    cells = frame.reindex(columns=["workflow_id", "gold_standard", "metadata", "subject_data"]).apply(to_text)
    workflows = cells["workflow_id"] + " " if cells["workflow_id"].nunique() > 1 else [""] * len(frame)
    answers: dict[str, dict[int, Any]] = defaultdict(dict)
    drawing_tasks = set()
    for row, workflow, tasks in zip(frame.index, workflows, to_text(frame["annotations"]), strict=True):
        for task, answer in _parse_answers(json.loads(tasks)).items():
            if answer is _DRAWING:
                drawing_tasks.add(workflow + task)
            else:
                answers[workflow + task][row] = answer

    # `subject_data` maps the subject's id to its fields and its retirement status.
    subjects = [next(iter(json.loads(cell or "{}").values()), None) or {} for cell in cells["subject_data"]]
    content = pd.DataFrame(subjects, frame.index, dtype=object).drop(
        columns=["retired", "item"], errors="ignore"
    )
    item = build_item_ids(
        pd.concat([frame, content.drop(columns=frame.columns, errors="ignore")], axis=1),
        read_options.item or "subject_ids",
    )
    annotator = frame[resolve_column(frame, read_options.annotator or "user_name", "annotator")]
    times = pd.DataFrame([json.loads(cell or "{}") for cell in cells["metadata"]], frame.index).assign(
        row=frame.index
    )
    seconds = compute_elapsed_seconds(times, "started_at", "finished_at", ["row"])
    is_gold = lowercase_cells(cells["gold_standard"]) == "true"
    questions = {}
    for task in select_questions(
        [task for task, task_answers in answers.items() if any(task_answers.values())], read_options.label
    ):
        labels = pd.Series(answers[task], dtype=object)
        extract = ExtractedVotes(
            build_long_table(item, annotator, labels, seconds).loc[labels.index],
            f"task {task!r}",
            gold=build_gold_table(item[labels.index], labels).loc[
                lambda rows: is_gold[rows.index].to_numpy(dtype=bool)
            ],
            content=content.assign(item=item) if content.shape[1] else None,
            unread_fields=sorted(drawing_tasks),
        )
        extract.skip_rows(is_gold, "gold answer")
        questions[task] = extract
    return questions


def _parse_answers(tasks: list[dict[str, Any]]) -> dict[str, Any]:
    """Return, by task, a choice, a list of selected options or species, or `_DRAWING`."""
    answers = {}
    for task in tasks:
        value = task.get("value")
        entries = value if isinstance(value, list) else [value]  # a simple dropdown has one object
        elements = [element for element in entries if isinstance(element, dict)]
        if not elements:
            answers[task["task"]] = value
        elif "task" in elements[0]:  # several tasks on one page
            answers |= _parse_answers(elements)
        elif "x" not in elements[0] and elements[0].keys() & {*_ANSWER_KEYS, "select_label"}:
            selections = ([each[key] for key in _ANSWER_KEYS if key in each][:1] for each in elements)
            answers[task["task"]] = [str(name) for names in selections for name in names] or None
        else:
            answers[task["task"]] = _DRAWING
    return answers
