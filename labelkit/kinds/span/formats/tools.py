"""Spans in the exports of Label Studio and Prodigy."""

import re
from collections import Counter
from typing import Any

import pandas as pd

from labelkit.io.formats.sources import Source
from labelkit.io.layouts.extract import ReadOptions
from labelkit.kinds.span.formats.offsets import build_span_table
from labelkit.kinds.span.formats.records import format_span_fields, parse_span
from labelkit.kinds.span.geometry import GEOMETRY
from labelkit.regions.formats import label_studio, prodigy
from labelkit.regions.formats.serialization import (
    Labelling,
)
from labelkit.regions.formats.table import Annotation, RegionTable

CONTROL = label_studio.Control(GEOMETRY.kind, "start", "labels", "text")
_TEXT_FILE_URL = re.compile(r"(\w+://|/data/)\S+")


def read_label_studio(source: Source, options: ReadOptions) -> RegionTable | None:
    if (export := label_studio.read_export(source, options, CONTROL)) is None:
        return None
    annotations = [
        Annotation(item, annotator, (_exclude_url(text),), [*map(parse_span, regions)], is_gold)
        for item, annotator, (text,), regions, is_gold in export.annotations
    ]
    table = build_span_table(annotations, label_studio.NAME, export.skipped)
    return export.annotate_table(table)


def _exclude_url(text: str | None) -> str | None:
    """Return None for `text` that only locates the text, as with valueType="url"."""
    return None if text is None or _TEXT_FILE_URL.fullmatch(text) else text


def format_geometry(labelling: Labelling) -> tuple[dict[str, Any], dict[str, Any]]:
    """Format the fields of a Label Studio result for each span: none outside `value`, and those inside it."""
    return {}, format_span_fields(labelling)


def read_prodigy(frame: pd.DataFrame, options: ReadOptions) -> RegionTable | None:
    if "image" in frame or not prodigy.has_regions(frame, "text", is_stated=options.kind == GEOMETRY.kind):
        return None
    skipped = Counter[str]()
    annotations = [
        Annotation(item, annotator, (record["text"],), [*map(parse_span, regions)], is_gold)
        for item, annotator, (record,), regions, is_gold in prodigy.list_annotations(frame, options, skipped)
    ]
    return build_span_table(annotations, prodigy.NAME, skipped)
