"""Label Studio's import format: tasks, and a labeling configuration that shows them."""

import json
import re
from collections.abc import Hashable, Mapping, Sequence
from typing import Any
from xml.etree import ElementTree

from labelkit.data.forms import Form
from labelkit.io.exports.label_studio.keys import ITEM_KEY, PREFIX_KEY, TASK_KEYS
from labelkit.io.exports.label_studio.reader import TAXONOMY_SEPARATOR
from labelkit.io.parsing.cells import format_cell

REGION_TAGS = {"labels": "Labels", "rectanglelabels": "RectangleLabels"}
_MEDIA_SUFFIXES = {
    "Image": (".jpg", ".jpeg", ".png", ".gif", ".bmp", ".webp", ".svg"),
    "Audio": (".mp3", ".wav", ".flac", ".ogg", ".m4a"),
    "Video": (".mp4", ".webm"),
}


def build_task_data(form: Form, item: Hashable, cells: Mapping[str, str]) -> dict[str, Any]:
    """Build a task's data from the content `cells` and the id `item`.

    If `form` comes from an export, the original keys and value types are restored. Otherwise column names become
    identifiers that a labeling configuration can reference.
    """
    if form.target is None:
        keys = [re.sub(r"\W", "_", name) for name in cells]
        # The flat exports put the data beside the answer.
        keys = [
            f"{key}_{index}" if keys.count(key) > 1 or key == form.name else key
            for index, key in enumerate(keys)
        ]
    else:
        keys = ["item" if name == "data.item" else name for name in cells]
    data = {key: form.values.get((key, text), text) for key, text in zip(keys, cells.values(), strict=True)}
    return data | {ITEM_KEY: format_cell(item)} | ({PREFIX_KEY: form.user_prefix} if form.user_prefix else {})


def build_prediction(form: Form, data: Mapping[str, Any], answer: Any, score: float | None) -> dict[str, Any]:
    """Build a Label Studio prediction for one task.

    Args:
        form: The control that shows the answer.
        data: The task's data, whose first object is the target if `form` names none.
        answer: A class, a tuple of classes, a number or a side, as the control requires.
        score: The prediction's score, or None to omit it.
    """
    target = form.target or next(iter(_get_object_names(form, data).values()))
    fields = {"from_name": form.name, "to_name": target, "type": form.control}
    values = (
        _build_region_values(form, data, answer)
        if form.control in REGION_TAGS
        else [_build_value(form, answer)]
    )
    results = [fields | {"value": value} for value in values]
    return {"model_version": "labelkit", "result": results} | ({} if score is None else {"score": score})


def _build_region_values(form: Form, data: Mapping[str, Any], cell: str) -> list[dict[str, Any]]:
    """Convert the regions in the JSON `cell`. Boxes become percentages, so there are none without the image's size."""
    width, height = (float(data.get(f"image_{key}") or 0) for key in ("width", "height"))
    sides = {"x": width, "y": height, "width": width, "height": height}
    return [
        {
            key: 100 * value / sides[key] if key in sides else value
            for key, value in region.items()
            if key != "label"
        }
        | {str(form.control): [format_cell(region["label"])]}
        for region in json.loads(cell)
        if width * height or "x" not in region
    ]


def _build_value(form: Form, answer: Any) -> dict[str, Any]:
    names = [format_cell(name) for name in (answer if isinstance(answer, tuple) else [answer])]
    if form.control == "rating":
        return {"rating": round(float(answer))}
    if form.control == "number":
        return {"number": float(answer)}
    if form.control == "pairwise":
        return {"selected": answer}
    if form.control == "taxonomy":
        return {"taxonomy": [name.split(TAXONOMY_SEPARATOR) for name in names]}
    return {"choices": names}


def build_label_config(
    form: Form, data: Mapping[str, Any], classes: Sequence[Any], *, is_multilabel: bool
) -> str:
    """Build the XML labeling configuration of a Label Studio project.

    Args:
        form: The control that collects the answer.
        data: Any task's data. Each of its objects gets a display tag.
        classes: The choices, the taxonomy paths or the rating levels.
        is_multilabel: Whether a choices control accepts several choices.
    """
    view, objects = ElementTree.Element("View"), _get_object_names(form, data)
    for key, name in objects.items():
        if len(objects) > 1:
            ElementTree.SubElement(view, "Header", value=key, size="5")
        is_image = form.control == "rectanglelabels" and key == next(iter(objects))
        ElementTree.SubElement(
            view, "Image" if is_image else _select_object_tag(data[key]), name=name, value=f"${key}"
        )
    target = ",".join(list(objects.values())[: 2 if form.control == "pairwise" else 1])
    tag = REGION_TAGS.get(str(form.control), str(form.control).capitalize())
    control = ElementTree.SubElement(view, tag, name=form.name, toName=target)
    for name in classes if form.control in REGION_TAGS else []:
        ElementTree.SubElement(control, "Label", value=format_cell(name))
    if form.control == "rating":
        control.set("maxRating", str(max(5, *map(round, classes))))
    elif form.control == "number":
        control.set("step", "any")
    elif form.control == "choices":
        control.set("choice", "multiple" if is_multilabel else "single")
    for name in map(format_cell, classes if form.control in ("choices", "taxonomy") else []):
        parent = control
        for step in name.split(TAXONOMY_SEPARATOR) if form.control == "taxonomy" else [name]:
            existing = next((child for child in parent if child.get("value") == step), None)
            parent = ElementTree.SubElement(parent, "Choice", value=step) if existing is None else existing
    ElementTree.indent(view)
    return ElementTree.tostring(view, encoding="unicode") + "\n"


def _get_object_names(form: Form, data: Mapping[str, Any]) -> dict[str, str]:
    """Return the object tag's name for each data key, with the control's targets first."""
    keys = [key for key in data if key not in TASK_KEYS and re.fullmatch(r"\w+", key)] or [ITEM_KEY]
    targets = form.target.split(",") if form.target else []
    spare_keys = iter(key for key in keys if key not in targets)
    target_names = {name if name in keys else next(spare_keys, ITEM_KEY): name for name in targets}
    return target_names | {key: key + "_" * (key == form.name) for key in keys if key not in target_names}


def _select_object_tag(value: Any) -> str:
    if isinstance(value, list) and value and isinstance(value[0], dict) and "text" in value[0]:
        return "Paragraphs"
    url = str(value).lower()
    variants = url, url.partition("?")[0]
    return next(
        (
            tag
            for tag, suffixes in _MEDIA_SUFFIXES.items()
            if any(variant.endswith(suffixes) for variant in variants)
        ),
        "Text",
    )
