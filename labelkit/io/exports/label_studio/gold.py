"""Gold labels from an export of the tasks that labelkit generated."""

from collections import Counter, defaultdict
from dataclasses import replace
from typing import Any

import pandas as pd

from labelkit.core.errors import InputError, format_values
from labelkit.data.registry import get_kind
from labelkit.io.exports.detect import read_export
from labelkit.io.exports.label_studio import flat as label_studio_flat
from labelkit.io.exports.label_studio.keys import DRAW_KEY, extract_task_keys
from labelkit.io.formats.sources import Source
from labelkit.io.layouts.extract import ReadOptions
from labelkit.io.parsing.cells import format_cell, format_label_set, to_text

EMPTY_LABEL_SET = "[]"


def convert_to_decisions(source: Source, kind: str) -> Source:
    """Convert an export of labelkit's tasks to the columns item, label and draw; return any other `source` as is.

    The label is the plurality answer of `kind`. It is empty for a tie or a skipped task.
    """
    frame = source.frame
    if (keys := extract_task_keys(frame)) is None:
        return source
    was_shown = frame["annotations"].map(bool) if "annotations" in frame else True
    is_sampled = (keys["draw"] != "") & was_shown
    # An item may also be in a task with a suggestion, whose answer is excluded from the spot check.
    is_included = is_sampled | (
        (keys["item"] != "") & was_shown & ~keys["item"].isin(keys["item"][is_sampled])
    )
    if not is_included.any():
        raise InputError("This export has no answers to labelkit's tasks yet.")
    questions = read_export(replace(source, frame=_drop_draw_key(frame[is_included])), ReadOptions()) or {}
    if len(questions) > 1:
        raise InputError(
            f"Gold labels must answer one question, and these may answer {format_values(questions)}. "
            "Export a project that asks one, as JSON."
        )
    (extract,) = questions.values()
    empty_answer = EMPTY_LABEL_SET if get_kind(kind).codec.is_set_valued else ""
    answers: dict[str, Counter[str]] = defaultdict(Counter)
    for table in (extract.votes, extract.gold):
        for item, answer in [] if table is None else zip(to_text(table["item"]), table["label"], strict=True):
            if text := _format_answer(answer) or empty_answer:
                answers[item][text] += 1
    draws = keys[is_included].drop_duplicates("item")
    labels = pd.Series([_find_plurality_answer(answers[item]) for item in draws["item"]], draws.index, object)
    return replace(
        source, frame=draws.assign(label=to_text(labels))[["item", "label", "draw"]].reset_index(drop=True)
    )


def _drop_draw_key(frame: pd.DataFrame) -> pd.DataFrame:
    """Remove `DRAW_KEY`, because the readers skip the answers to tasks that have it."""

    def drop_key(data: dict[str, Any]) -> dict[str, Any]:
        return {key: value for key, value in data.items() if key != DRAW_KEY}

    if label_studio_flat.has_export_fields(frame):
        frame = frame.drop(columns=DRAW_KEY, errors="ignore")
    elif "data" in frame:
        frame = frame.assign(data=frame["data"].map(drop_key))
    else:
        frame = frame.assign(task=[task | {"data": drop_key(task["data"])} for task in frame["task"]])
    return frame.reset_index(drop=True)


def _format_answer(answer: Any) -> str:
    if isinstance(answer, list):
        return format_label_set(sorted(map(format_cell, answer)))
    return format_cell(answer)


def _find_plurality_answer(answers: Counter[str]) -> str:
    (first, first_count), (_, second_count), *_ = [*answers.most_common(2), ("", 0), ("", 0)]
    return first if first_count > second_count else ""
