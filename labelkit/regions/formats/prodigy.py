"""Prodigy's manual interfaces, whose records hold spans or image regions under `spans`."""

from collections import Counter
from typing import Any

import pandas as pd

from labelkit.io.exports import prodigy
from labelkit.io.layouts.extract import ReadOptions, build_item_ids
from labelkit.regions.formats.table import Annotation

NAME = "Prodigy export"
# These show one suggested region, so an answer is not a whole annotation of the item.
BINARY_VIEWS = ("ner", "pos", "spans", "image")


def has_regions(frame: pd.DataFrame, content_key: str, *, is_stated: bool) -> bool:
    """Return whether `frame` is Prodigy's, with regions in `content_key` and, unless `is_stated`, no other question."""
    has_question = "accept" in frame or "label" in frame
    return (
        prodigy.has_export_fields(frame)
        and {"spans", content_key} <= set(frame)
        and (is_stated or not has_question)
    )


def list_annotations(
    frame: pd.DataFrame, options: ReadOptions, skipped: Counter[str]
) -> list[Annotation[dict[str, Any]]]:
    """Return the accepted records of `frame`, each with the record as its content, and count the rest in `skipped`."""
    items = build_item_ids(frame, options.item or ("_input_hash" if "_input_hash" in frame else "_task_hash"))
    annotators = prodigy.get_annotators(frame, options)
    annotations = []
    for record, item, annotator in zip(
        frame.to_dict("records"),
        items,
        [None] * len(frame) if annotators is None else annotators,
        strict=True,
    ):
        if record.get("_view_id") in BINARY_VIEWS:
            skipped["decision on one suggestion"] += 1
        elif record["answer"] != "accept":
            skipped["skipped" if record["answer"] == "ignore" else "rejected"] += 1
        else:
            skipped["relation"] += len(record.get("relations") or [])
            is_adjudication = record.get("_view_id") == "review"
            annotations.append(Annotation(item, annotator, (record,), record["spans"] or [], is_adjudication))
    return annotations
