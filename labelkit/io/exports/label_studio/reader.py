"""Label Studio's full JSON export, with a record per task; and its storage, with a file per annotation."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import pandas as pd

from labelkit.core.errors import InputError, format_count
from labelkit.data.forms import Form
from labelkit.io.exports.branching import find_hidden_rows
from labelkit.io.exports.label_studio.keys import (
    DRAW_KEY,
    SPOT_CHECK_SKIP_REASON,
    TASK_KEYS,
    extract_task_keys,
    restore_item_ids,
)
from labelkit.io.formats.sources import Source
from labelkit.io.layouts.extract import (
    ExtractedVotes,
    ReadOptions,
    VotesByQuestion,
    build_frame_from_records,
    build_item_ids,
    escape_content_name,
    select_questions,
)
from labelkit.io.layouts.names import parse_names
from labelkit.io.parsing.cells import format_cell, to_text

NAME = "Label Studio"
COLUMN_OPTIONS = {"item"}
TAXONOMY_SEPARATOR = " > "
_UPLOAD_PREFIX = re.compile(r"^/data/upload/\d+/[0-9a-f]{8}-")
_REGION_KEYS = ("start", "x", "points", "rle", "vertices", "sequence", "ranges")
GOLD_SKIP_REASON = "gold answer"
_KIND_BY_VALUE_KEY: dict[str, str] = {"rating": "rating", "number": "rating", "selected": "pair"}


def has_export_fields(frame: pd.DataFrame) -> bool:
    return _is_annotation(frame) or _is_export(frame) or _is_import(frame)


def _is_export(frame: pd.DataFrame) -> bool:
    return "data" in frame and ("annotations" in frame or "completions" in frame)


def _is_import(frame: pd.DataFrame) -> bool:
    return set(frame) <= {"data", "predictions"} and extract_task_keys(frame) is not None


def _is_annotation(frame: pd.DataFrame) -> bool:
    return {"result", "task", "completed_by"} <= set(frame)


def merge_storage_sources(sources: list[Source]) -> list[Source]:
    """Merge the `sources` of one project: a file per annotation, or snapshots that repeat annotations."""
    stored = [source for source in sources if len(source.frame) == 1 and _is_annotation(source.frame)]
    records = [dict(zip(source.frame, source.frame.to_numpy()[0], strict=True)) for source in stored]
    if len(stored) < 2:
        stored = [
            each for each in sources if _is_export(each.frame) and extract_task_keys(each.frame) is None
        ]
        records = []
        with suppress(LookupError, TypeError, AttributeError):  # `read_export` reports a malformed task
            records = _merge_snapshots(stored) if len(stored) > 1 else []
    if not records:
        return sources
    frame = pd.DataFrame(records, dtype=object)
    merged = replace(
        stored[0],
        path=stored[0].path.resolve().parent,
        frame=frame.where(frame.notna(), None),
        description=f"{format_count(len(stored), 'file')} of JSON",
    )
    merged_sources = set(stored)
    return [merged, *(source for source in sources if source not in merged_sources)]


def _merge_snapshots(sources: list[Source]) -> list[dict[str, Any]]:
    """Return the tasks of `sources` with each annotation's last version; [] unless they are of one project."""
    snapshots = [task for source in sources for task in source.frame.to_dict("records")]
    tasks = {task["id"]: task for task in snapshots}
    versions = [(task["id"], each) for task in snapshots for each in get_annotations(task)]
    latest = {
        (task_id, each["id"], get_annotator(each), each.get("created_at")): each
        for task_id, each in sorted(versions, key=lambda version: version[1].get("updated_at") or "")
    }
    # Separate installations all have a user 1 and an annotation 1.
    is_identified = all(key[3] for key in latest) or len({key[2] for key in latest}) > 1
    if (
        len(latest) == len(versions)
        or not is_identified
        or any(task["data"] != tasks[task["id"]]["data"] for task in snapshots)
    ):
        return []
    annotations = defaultdict(list)
    for (task_id, *_), annotation in latest.items():
        annotations[task_id].append(annotation)
    return [task | {"annotations": annotations[task_id]} for task_id, task in tasks.items()]


def strip_upload_prefix(value: Any) -> Any:
    """Remove the random upload prefix from `value`, so that the same file matches across projects."""
    return _UPLOAD_PREFIX.sub("", value) if isinstance(value, str) else value


def list_tasks(
    source: Source, read_options: ReadOptions
) -> tuple[list[dict[str, Any]], pd.DataFrame, pd.Series]:
    """Return the tasks in `source`, a table of their data, and their item ids, which `read_options` may select."""
    if _is_import(source.frame):
        raise InputError("These tasks have no answers yet. Give Label Studio's export of them.")
    tasks = source.frame.to_dict("records")
    if _is_annotation(source.frame):
        tasks = [_convert_to_task(annotation) for annotation in tasks]
    data = pd.DataFrame([task["data"] for task in tasks], dtype=object)
    data = data.drop(columns=list(TASK_KEYS), errors="ignore")
    items = pd.Series([task["id"] for task in tasks], dtype=object)
    if read_options.item:
        items = to_text(
            build_item_ids(data if "id" in data else data.assign(id=items), read_options.item)
        ).map(strip_upload_prefix)
    return tasks, data, restore_item_ids(items, extract_task_keys(source.frame))


def get_annotations(task: dict[str, Any]) -> list[dict[str, Any]]:
    return task.get("annotations") or task.get("completions") or []


def get_annotator(annotation: dict[str, Any]) -> Any:
    user = annotation.get("completed_by")
    return user.get("id", user.get("email")) if isinstance(user, dict) else user


def find_skip_reason(task: dict[str, Any], annotation: dict[str, Any]) -> str | None:
    """Return why `annotation` of `task` is not a vote, or None if it is one."""
    if annotation.get("was_cancelled") or annotation.get("skipped"):
        return "skipped"
    if (annotation.get("reviews") or [{}])[-1].get("accepted") is False:
        return "rejected"
    if DRAW_KEY in task["data"]:
        return SPOT_CHECK_SKIP_REASON
    return GOLD_SKIP_REASON if annotation.get("ground_truth") else None


def extract_questions(source: Source, read_options: ReadOptions) -> VotesByQuestion:
    tasks, data, items = list_tasks(source, read_options)
    kinds: dict[str, str | None] = {}
    controls: dict[str, dict[str, Any]] = {}
    records, skipped, elements = [], Counter[str](), {}
    for task, item in zip(tasks, items, strict=True):
        skipped["draft"] += len(task.get("drafts") or [])
        skipped["model suggestion"] += len(task.get("predictions") or [])
        for annotation in get_annotations(task):
            if reason := find_skip_reason(task, annotation):
                skipped[reason] += 1
            # A control with perItem="true" has a result for each element of a list in the task's data.
            results = annotation["result"] or []
            for index in dict.fromkeys([None, *(result.get("item_index") for result in results)]):
                answers = _parse_answers(
                    [each for each in results if each.get("item_index") == index], kinds, controls
                )
                key = item if index is None else f"{item}-{index + 1}"
                if index is not None:
                    elements[key] = {name: _get_element(value, index) for name, value in task["data"].items()}
                records.append(
                    (
                        key,
                        get_annotator(annotation),
                        annotation.get("lead_time"),
                        reason,
                        index is not None,
                        answers,
                    )
                )

    has_results = any(each["result"] for task in tasks for each in get_annotations(task))
    if not has_results and extract_task_keys(source.frame) is not None:
        # No option was selected, so no result names the question.
        kinds = dict.fromkeys(parse_names(read_options.label) or [Form.name])
    table = build_frame_from_records(
        records, "item", "annotator", "seconds", "reason", "is_element", "answers"
    )
    content = pd.concat(
        [data.set_axis(items), pd.DataFrame(list(elements.values()), list(elements), dtype=object)]
    )
    questions, values, unread_fields = {}, _collect_non_text_values(tasks), _find_unread_fields(tasks)
    names = [name for name in kinds if read_options.label or TAXONOMY_SEPARATOR not in name]
    for name in select_questions(names, read_options.label):
        control = controls.get(name, {})
        rows = table[table["is_element"] == (control.get("item_index") is not None)]
        rows = rows.assign(label=_select_answers(rows["answers"], name, controls, is_set=not kinds[name]))
        questions[name] = ExtractedVotes(
            rows.loc[rows["reason"].isna(), ["item", "annotator", "label", "seconds"]],
            f"question {name!r}",
            +skipped,
            rows.loc[
                (rows["reason"] == GOLD_SKIP_REASON)
                & rows["answers"].map(lambda each, name=name: name in each),
                ["item", "label"],
            ],
            content.rename(columns=escape_content_name).reset_index(names="item"),
            has_local_ids=not read_options.item,
            kind=kinds[name],
            unread_fields=unread_fields,
            form=None
            if control.get("type") == "ranker"
            else Form(name, control.get("type"), control.get("to_name"), values),
        )
    return questions


def _select_answers(answers: pd.Series, name: str, controls: Iterable[str], *, is_set: bool) -> pd.Series:
    """Select question `name` from `answers`. If `is_set`, a displayed control without a result is the empty set."""
    labels = pd.Series([each.get(name) for each in answers], answers.index, object)
    if not is_set or labels.notna().all():
        return labels
    others = {
        other: [str(each.get(other)) for each in answers]
        for other in controls
        if not name.startswith(other + TAXONOMY_SEPARATOR) and other != name
    }
    is_hidden = find_hidden_rows(labels.notna(), pd.DataFrame(others, answers.index))
    return pd.Series(
        [None if hidden else label or [] for label, hidden in zip(labels, is_hidden, strict=True)],
        answers.index,
        object,
    )


def _get_element(value: Any, index: int) -> Any:
    return value[index] if isinstance(value, list) and index < len(value) else value


def _find_unread_fields(tasks: list[dict[str, Any]]) -> list[str]:
    """Name the controls whose results `parse_result_value` ignores. An empty list of choices is no such result."""
    results = (
        result
        for task in tasks
        for annotation in get_annotations(task)
        for result in annotation["result"] or []
    )
    return sorted(
        {
            result.get("from_name") or result.get("type", "")
            for result in results
            if not parse_result_value(value := result.get("value") or {})[0]
            and (any(value.values()) or "from_id" in result)
        }
    )


def _collect_non_text_values(tasks: list[dict[str, Any]]) -> dict[tuple[str, str], Any]:
    values = ((key, value) for task in tasks for key, value in task["data"].items())
    return {(key, format_cell(value)): value for key, value in values if not isinstance(value, str | None)}


def _convert_to_task(annotation: dict[str, Any]) -> dict[str, Any]:
    task = annotation["task"] if isinstance(annotation["task"], dict) else {"id": annotation["task"]}
    return {"id": task["id"], "data": task.get("data") or {}, "annotations": [annotation]}


def parse_result_value(value: dict[str, Any]) -> tuple[list[Any], str | None]:
    """Return the whole-task answers in a result's `value`, and their kind if the control determines it."""
    if not value.keys().isdisjoint(_REGION_KEYS):
        return [], None
    for key, kind in _KIND_BY_VALUE_KEY.items():
        if key in value:
            return [value[key]], kind
    if len(rankings := list(value.get("ranker", {}).values())) == 1:  # several lists are buckets
        return rankings, "pair"
    paths = [*value.get("taxonomy", []), *value.get("choices", [])]  # a nested choice is a path too
    return [TAXONOMY_SEPARATOR.join(path) if isinstance(path, list) else path for path in paths], None


def _parse_answers(
    results: list[dict[str, Any]], kinds: dict[str, str | None], controls: dict[str, dict[str, Any]]
) -> dict[str, Any]:
    """Return the answers by question, and record each question's kind in `kinds` and a result in `controls`.

    Each top-level branch of a taxonomy is also a question.
    """
    answers: dict[str, Any] = defaultdict(list)
    region_ids = {each.get("id") for each in results if (each.get("value") or {}).keys() & _REGION_KEYS} - {
        None
    }
    for result in results:
        selections, kind = parse_result_value(value := result.get("value") or {})
        if selections and result.get("id") not in region_ids:
            name = result["from_name"]
            controls[name] = result
            answers[name], kinds[name] = selections[0] if kind else answers[name] + selections, kind
            for path in value.get("taxonomy", []):
                answers[name + TAXONOMY_SEPARATOR + path[0]].append(TAXONOMY_SEPARATOR.join(path[1:] or path))
                kinds[name + TAXONOMY_SEPARATOR + path[0]] = None
    return answers
