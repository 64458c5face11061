"""SageMaker Ground Truth's worker responses, consolidation requests, and manifests that keep every answer."""

import json
from pathlib import Path
from typing import Any

import pandas as pd

from labelkit.core.errors import InputError
from labelkit.io.formats.sources import Source
from labelkit.io.layouts.extract import (
    ExtractedVotes,
    ReadOptions,
    VotesByQuestion,
    build_frame_from_records,
    select_questions,
)

NAME = "SageMaker Ground Truth"
COLUMN_OPTIONS = set[str]()
_JOB_SUBDIRECTORIES = (
    "annotations",
    "worker-response",
    "consolidated-annotation",
    "consolidation-request",
    "iteration-",
)

type _Response = tuple[Any, Any, dict[str, Any], Any]
"""The item, the worker, the answers by field, and the duration in seconds."""


def has_export_fields(frame: pd.DataFrame) -> bool:
    is_manifest = ("source" in frame or "source-ref" in frame) and any(
        name.endswith("-metadata") for name in frame
    )
    return is_manifest or list(frame) == ["answers"] or {"datasetObjectId", "annotations"} <= set(frame)


def extract_questions(source: Source, read_options: ReadOptions) -> VotesByQuestion:
    frame, path = source.frame, source.path.resolve()
    is_response = "answers" in frame
    responses = _read_worker_responses(frame, path.parent.name) if is_response else _read_annotations(frame)
    fields = [field for _, _, form, _ in responses for field in form.items()]
    names = [name for name, value in fields if _parse_label(value) is not None]
    unread_fields = sorted({name for name, value in fields if value} - set(names))
    content = None if is_response else _read_content(frame)
    job_path = _get_job_path(path, is_response=is_response, is_manifest="annotations" not in frame)
    questions = {}
    for name in select_questions(names, read_options.label) if names else [""]:
        rows = [
            (item, worker, _parse_label(form.get(name)), seconds) for item, worker, form, seconds in responses
        ]
        votes = build_frame_from_records(rows, "item", "annotator", "label", "seconds")
        questions[name] = ExtractedVotes(
            votes, f"question {name!r}", content=content, unread_fields=unread_fields, job_path=job_path
        )
    return questions


def _read_worker_responses(frame: pd.DataFrame, item: str) -> list[_Response]:
    return [
        (item, answer["workerId"], answer["answerContent"], answer.get("timeSpentInSeconds"))
        for group in frame["answers"]
        for answer in group
    ]


def _read_annotations(frame: pd.DataFrame) -> list[_Response]:
    responses: list[_Response] = []
    for index, record in enumerate(frame.to_dict("records")):
        for annotation in _find_annotations(record):
            if "content" not in annotation["annotationData"]:
                raise InputError(
                    "Its answers are stored on S3, and labelkit fetches nothing. Pass the worker-response directory."
                )
            form = annotation["annotationData"]["content"]
            form = json.loads(form) if isinstance(form, str) else form
            responses.append((record.get("datasetObjectId", index), annotation["workerId"], form, None))
    if not responses:
        raise InputError(
            "It is the output manifest, which has one consolidated label per item and no votes. "
            "Pass the job's annotations/worker-response directory."
        )
    return responses


def _read_content(frame: pd.DataFrame) -> pd.DataFrame:
    rows = []
    for index, record in enumerate(frame.to_dict("records")):
        values = map((record.get("dataObject") or record).get, ("content", "s3Uri", "source", "source-ref"))
        rows.append((record.get("datasetObjectId", index), next(filter(None, values), None)))
    return build_frame_from_records(rows, "item", "text")


def _get_job_path(path: Path, *, is_response: bool, is_manifest: bool) -> tuple[str, ...]:
    """Return the path components of the job's directory, within which item numbers are unique."""
    components = path.parts[:-2] if is_response else path.parts if is_manifest else path.parts[:-1]
    while components and components[-1].startswith(_JOB_SUBDIRECTORIES):
        components = components[:-1]
    return components


def _find_annotations(node: Any) -> list[dict[str, Any]]:
    """Find the workers' answers at any depth of `node`, since a custom job chooses its own keys."""
    if isinstance(node, dict) and "workerId" in node and "annotationData" in node:
        return [node]
    children = node.values() if isinstance(node, dict) else node if isinstance(node, list) else []
    return [annotation for child in children for annotation in _find_annotations(child)]


def _parse_label(value: Any) -> Any:
    """Return a classifier element's label or labels, a group's checked options, or a plain field's value."""
    if not isinstance(value, dict):
        return value if isinstance(value, str | int | float) else None
    if value and all(isinstance(state, bool) for state in value.values()):
        checked_options = [option for option, is_checked in value.items() if is_checked]
        return checked_options if len(value) > 1 else bool(checked_options)
    return value.get("label", value.get("labels"))
