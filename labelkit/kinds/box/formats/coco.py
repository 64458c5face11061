"""COCO: a document with images, annotations and categories; or a list of results with scores."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from labelkit.core.errors import InputError, format_count, format_values
from labelkit.io.parsing.cells import format_cell
from labelkit.kinds.box.formats.shapes import Box, build_box_table
from labelkit.regions.cells import concat_text
from labelkit.regions.formats.serialization import (
    Labelling,
    format_numbers,
    format_objects,
    format_strings,
    write_texts,
)
from labelkit.regions.formats.table import Annotation, RegionTable

type Record = dict[str, Any]

NAME = "COCO"
_SECTIONS = ("images", "annotations", "categories")
_RESULT_KEYS = ("image_id", "category_id", "bbox")


def read_coco(frame: pd.DataFrame, reference: RegionTable | None) -> RegionTable | None:
    """Read a data set, or results whose ids `reference` explains. Return None if `frame` is neither."""
    if set(_SECTIONS) <= set(frame) and len(frame) == 1:
        return _read_data_set(*(frame[name].iloc[0] for name in _SECTIONS))
    if set(_RESULT_KEYS) <= set(frame) and isinstance(frame["bbox"].iloc[0], list):
        return _read_results(frame, reference)
    return None


def _read_data_set(images: list[Record], records: list[Record], categories: list[Record]) -> RegionTable:
    class_names = {
        format_cell(each["id"]): each["name"] for each in sorted(categories, key=lambda each: each["id"])
    }
    image_names = {
        format_cell(each["id"]): format_cell(each.get("file_name") or each["id"]) for each in images
    }
    if len(set(image_names.values())) < len(images):
        raise InputError("Each of its images must have its own id and file_name, and some are repeated.")
    for key, names in (("image_id", image_names), ("category_id", class_names)):
        if unknown := {*map(format_cell, {record[key] for record in records})} - names.keys():
            raise InputError(
                f"Its annotations have the {key} {format_values(sorted(unknown))}, which it does not list."
            )
    skipped = Counter[str]()
    boxes = _group_boxes(records, class_names, skipped)
    annotations = [
        Annotation(name, None, (name, image.get("width"), image.get("height")), boxes.get(image_id, []))
        for (image_id, name), image in zip(image_names.items(), images, strict=True)
    ]
    table = replace(
        build_box_table(annotations, NAME, skipped), class_names=class_names, image_names=image_names
    )
    if mask_count := sum(
        bool(each.get("segmentation") and each.get("bbox") and not each.get("iscrowd")) for each in records
    ):
        return table.add_notes(f"Read only the box of {format_count(mask_count, 'polygon')}.")
    return table


def _read_results(frame: pd.DataFrame, reference: RegionTable | None) -> RegionTable:
    """Results list only the images with a detection, so the other images of `reference` are empty."""
    image_names, class_names = (reference.image_names, reference.class_names) if reference else ({}, {})
    skipped = Counter[str]()
    boxes = _group_boxes(frame.to_dict("records"), class_names, skipped)
    # Ultralytics writes the stem of the file as image_id.
    has_ids = boxes.keys() <= image_names.keys()
    names = image_names if has_ids else {image_id: image_id for image_id in boxes}
    annotations = [
        Annotation(name, None, (name, None, None), boxes.get(key, [])) for key, name in names.items()
    ]
    return build_box_table(annotations, f"{NAME} results", skipped)


def _group_boxes(
    records: Iterable[Record], class_names: Mapping[str, str], skipped: Counter[str]
) -> dict[str, list[Box]]:
    """Return the boxes in `records` by image id, and count other shapes in `skipped`."""
    boxes: dict[str, list[Box]] = {}
    for record in records:
        image_boxes = boxes.setdefault(format_cell(record["image_id"]), [])
        if record.get("keypoints"):
            skipped["keypoint set"] += 1
        if record.get("iscrowd"):
            skipped["crowd region"] += 1
        elif not record.get("bbox"):
            skipped["polygon" if record.get("segmentation") else "annotation without a box"] += 1
        else:
            x, y, width, height = record["bbox"]
            category = format_cell(record["category_id"])
            box = Box(x, y, width, height, class_names.get(category, category), record.get("score"))
            if attributes := record.get("attributes"):  # as CVAT writes it
                box = box.enclose_rotation(attributes.get("rotation", 0), pivot=0.5)
            image_boxes.append(box)
    return boxes


def write_coco(labelling: Labelling, table: RegionTable, path: Path) -> None:
    """Write `labelling` to `path`, with the image and category ids that `table` was read with."""
    content, boxes = labelling.content, labelling.regions
    category_ids = _assign_ids([*table.class_names.values(), *labelling.classes], table.class_names)
    # Items that show the same file stay separate images.
    names = content["image"].mask(content["image"].duplicated(), content["item"].map(format_cell)).tolist()
    image_ids = pd.Series(names).map(_assign_ids(names, table.image_names)).to_numpy()
    sizes = {key: format_numbers(content[f"image_{key}"]) for key in ("width", "height")}
    images = format_objects({"id": format_numbers(image_ids), "file_name": format_strings(names), **sizes})
    x, y, width, height = (format_numbers(boxes[name]) for name in ("x", "y", "width", "height"))
    records = {
        "id": format_numbers(boxes.index + 1),
        "image_id": format_numbers(image_ids[boxes["row"]]),
        "category_id": format_numbers(boxes["label"].map(category_ids)),
        "bbox": concat_text("[", x, ",", y, ",", width, ",", height, "]"),
        "area": format_numbers((boxes["width"] * boxes["height"]).round(6)),
        "iscrowd": format_numbers(np.zeros(len(boxes), int)),
        "certainty": format_numbers(boxes["certainty"]),
    }
    categories = format_objects(
        {"id": format_numbers([*category_ids.values()]), "name": format_strings(category_ids)}
    )
    parts = ['{"info":{},"images":[\n', images, '\n],"annotations":[\n', format_objects(records)]
    write_texts(path, *parts, '\n],"categories":[\n', categories, "\n]}\n", separator=",\n")


def _assign_ids(names: Sequence[str], names_by_id: Mapping[str, str]) -> dict[str, int]:
    """Return the id of each distinct one of `names`: its key in `names_by_id`, or else the next free number."""
    ids = {name: int(key) for key, name in names_by_id.items() if key.isdecimal()}
    new_names = dict.fromkeys(name for name in names if name not in ids)
    ids |= {name: number for number, name in enumerate(new_names, start=max(ids.values(), default=0) + 1)}
    return {name: ids[name] for name in names}
