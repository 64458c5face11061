"""Boxes in the exports of Label Studio and Prodigy."""

from collections import Counter
from typing import Any

import numpy as np
import pandas as pd

from labelkit.io.formats.sources import Source
from labelkit.io.layouts.extract import ReadOptions
from labelkit.kinds.box.formats.shapes import (
    NORMALIZED_SIZE,
    SIZE_COLUMNS,
    Box,
    build_box_table,
    compute_proportions,
)
from labelkit.kinds.box.geometry import GEOMETRY
from labelkit.regions.formats import label_studio, prodigy
from labelkit.regions.formats.serialization import (
    Labelling,
    format_numbers,
)
from labelkit.regions.formats.table import Annotation, RegionTable

CONTROL = label_studio.Control(GEOMETRY.kind, "x", "rectanglelabels", "image")


def read_label_studio(source: Source, options: ReadOptions) -> RegionTable | None:
    if (export := label_studio.read_export(source, options, CONTROL)) is None:
        return None
    # Only a region states the size of its image.
    sizes = {
        each.item: (region["original_width"], region["original_height"])
        for each in export.annotations
        for region in each.regions
        if region.get("original_width") and region.get("original_height")
    }
    sizes = {each.item: NORMALIZED_SIZE for each in export.annotations if each.regions} | sizes
    annotations = [
        Annotation(
            item,
            annotator,
            (image, *sizes.get(item, (None, None))),
            [_parse_rectangle(region, *sizes[item]) for region in regions],
            is_gold,
        )
        for item, annotator, (image,), regions, is_gold in export.annotations
    ]
    table = build_box_table(annotations, label_studio.NAME, export.skipped)
    return export.annotate_table(table)


def _parse_rectangle(region: dict[str, Any], image_width: float, image_height: float) -> Box:
    x, y = region["x"] * image_width / 100, region["y"] * image_height / 100
    width, height = region["width"] * image_width / 100, region["height"] * image_height / 100
    box = Box(x, y, width, height, region["label"], region.get("score"))
    return box.enclose_rotation(region.get("rotation") or 0, pivot=0)


def format_geometry(labelling: Labelling) -> tuple[dict[str, Any], dict[str, Any]]:
    """Format the fields of a Label Studio result for each box: those outside `value`, and those inside it."""
    sizes = labelling.content[SIZE_COLUMNS].to_numpy()[labelling.regions["row"]]
    widths, heights = np.where(sizes == NORMALIZED_SIZE, np.nan, sizes).T
    percentages = (100 * compute_proportions(labelling)).round(8)
    value = dict(zip(GEOMETRY.columns, map(format_numbers, percentages.T), strict=True))
    fields = {"original_width": format_numbers(widths), "original_height": format_numbers(heights)}
    return fields, value | {"rotation": format_numbers(np.zeros(len(sizes), int))}


def read_prodigy(frame: pd.DataFrame, options: ReadOptions) -> RegionTable | None:
    if not prodigy.has_regions(frame, "image", is_stated=options.kind == GEOMETRY.kind):
        return None
    annotations, skipped = [], Counter[str]()
    for item, annotator, (record,), regions, is_gold in prodigy.list_annotations(frame, options, skipped):
        rectangles = [each for each in regions if each.get("type", "rect") == "rect" and "x" in each]
        skipped["polygon"] += len(regions) - len(rectangles)
        boxes = [
            Box(each["x"], each["y"], each["width"], each["height"], each.get("label")) for each in rectangles
        ]
        image = record.get("path") or (None if record["image"].startswith("data:") else record["image"])
        content = (image, record.get("width"), record.get("height"))
        annotations.append(Annotation(item, annotator, content, boxes, is_gold))
    return build_box_table(annotations, prodigy.NAME, skipped)
