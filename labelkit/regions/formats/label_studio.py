"""Label Studio's region results: select them from any export, and write tasks that suggest them."""

from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from operator import methodcaller
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from labelkit.core.errors import InputError, format_values
from labelkit.data.forms import Form
from labelkit.io.exports.label_studio import flat, reader
from labelkit.io.exports.label_studio.keys import DRAW_KEY, ITEM_KEY, SPOT_CHECK_SKIP_REASON, TASK_KEYS
from labelkit.io.exports.label_studio.tasks import build_label_config
from labelkit.io.formats.images import is_image_name
from labelkit.io.formats.sources import Source
from labelkit.io.layouts.extract import ReadOptions
from labelkit.io.layouts.names import parse_names
from labelkit.io.output.files import Writer
from labelkit.io.parsing.cells import format_cell, to_text
from labelkit.regions.cells import concat_text
from labelkit.regions.formats.serialization import (
    Labelling,
    format_numbers,
    format_objects,
    format_strings,
    write_texts,
)
from labelkit.regions.formats.table import Annotation, RegionTable, format_counts, parse_list

type Record = dict[str, Any]

NAME = "Label Studio export"
MAX_TASK_REGIONS = 250_000  # about 70 MB of JSON, which is uploaded through a browser
# By a key that only their results have.
_SHAPE_NAMES = {
    "from_id": "relation",
    "points": "polygon",
    "vertices": "polygon",
    "rle": "mask",
    "radiusX": "ellipse",
    "sequence": "video track",
    "ranges": "timeline range",
    "startOffset": "HTML or paragraph range",
    "instant": "time range",
    "original_length": "audio range",
    "channel": "audio range",
    "item_index": "region in a list of objects",
    "height": "box",
    "x": "keypoint",
    "start": "span",
}


class Control(NamedTuple):
    """A control that draws regions.

    Attributes:
        kind: The name of the regions' kind and shape.
        coordinate: A key that each result's `value` has.
        result_type: The key of the labels in `value`.
        data_key: The usual key of the labeled object in a task's data.
    """

    kind: str
    coordinate: str
    result_type: str
    data_key: str


class Export(NamedTuple):
    """The annotations of an export. Each region is a result merged with its `value`, plus `label`."""

    annotations: list[Annotation[Record]]
    skipped: Counter[str]
    form: Form
    is_unanswered: bool
    draws: dict[str, int]

    def annotate_table(self, table: RegionTable) -> RegionTable:
        """Add what only Label Studio states to `table`, which was built from `annotations`."""
        return replace(table, form=self.form, is_unanswered=self.is_unanswered, draws=self.draws)


def read_export(source: Source, options: ReadOptions, control: Control) -> Export | None:
    """Select the regions of `control` from `source`.

    Unless `options` names the kind or the control, it returns None for an export without such regions, or with
    questions about the whole item.
    """
    if options.kind != control.kind and not _has_region_key(source.frame, control):
        return None
    if (frame := _to_task_frame(source.frame)) is None:
        return None
    records = frame.to_dict("records")
    is_unanswered = "result" not in frame and not any(map(reader.get_annotations, records))
    if is_unanswered:
        frame = frame.assign(annotations=[_list_suggestions(record) for record in records])
    if "id" not in frame:
        frame = frame.assign(id=range(1, len(frame) + 1))
    tasks, _, items = reader.list_tasks(replace(source, frame=frame), options)
    results = [
        each for task in tasks for entry in reader.get_annotations(task) for each in entry["result"] or []
    ]
    if (form := _select_form(source, results, options, control)) is None:
        return None
    names = parse_names(options.label)
    annotations, skipped = [], Counter[str]()
    for task, item in zip(tasks, items, strict=True):
        skipped["draft"] += len(task.get("drafts") or [])
        skipped["model suggestion"] += 0 if is_unanswered else len(task.get("predictions") or [])
        content = (_find_object(task["data"], form.target, control),)
        for entry in reader.get_annotations(task):
            reason = reader.find_skip_reason(task, entry)
            if reason in (None, reader.GOLD_SKIP_REASON, SPOT_CHECK_SKIP_REASON):
                regions = _select_regions(entry["result"] or [], control, names, skipped)
                annotations.append(
                    Annotation(item, reader.get_annotator(entry), content, regions, bool(reason))
                )
            else:
                skipped[str(reason)] += 1
    draws = {
        task["data"][ITEM_KEY]: int(task["data"][DRAW_KEY]) for task in tasks if DRAW_KEY in task["data"]
    }
    return Export(annotations, skipped, form, is_unanswered, draws)


def _select_form(
    source: Source, results: list[Record], options: ReadOptions, control: Control
) -> Form | None:
    """Return the control that drew the regions among `results`, or None to decline `source`."""
    shapes, names = [*map(_get_shape, results)], parse_names(options.label)
    own = [each for each, shape in zip(results, shapes, strict=True) if shape == control.kind]
    requested = [each for each in own if each.get("from_name") in names]
    is_other_kind = not own and (not results or not {"span", "box"}.isdisjoint(shapes))
    if options.kind != control.kind and not requested and (is_other_kind or _has_questions(source, results)):
        return None
    if results and not own:
        raise InputError(
            f"It has no {control.kind}, only regions that are not read: {format_counts(Counter(shapes))}."
        )
    if names and not requested:
        controls = dict.fromkeys(each.get("from_name") for each in own)
        raise InputError(
            f"No control {format_values(names)} has a {control.kind}; {format_values(controls)} do."
        )
    own = requested or own
    if len(targets := dict.fromkeys(each.get("to_name") for each in own)) > 1:
        raise InputError(
            f"Its regions are in several objects, {format_values(targets)}. Name one control with --label."
        )
    first = own[0] if own else {}
    return Form(first.get("from_name", Form.name), control.result_type, first.get("to_name"))


def has_export_fields(frame: pd.DataFrame) -> bool:
    """Return whether `frame` has the columns of a nested or flat export, or of tasks with predictions."""
    return flat.has_export_fields(frame) or _is_nested(frame)


def _is_nested(frame: pd.DataFrame) -> bool:
    has_fields = reader.has_export_fields(frame) or {"data", "predictions"} <= set(frame)
    return has_fields and isinstance(frame["task" if "result" in frame else "data"].iloc[0], dict | int)


def _has_region_key(frame: pd.DataFrame, control: Control) -> bool:
    """Return whether a result in the export `frame` may be a region of `control`, a polygon or a mask."""
    keys = {control.coordinate, "points", "rle"}
    lists = [frame[name] for name in ("annotations", "completions", "predictions") if name in frame]
    return not lists or any(
        not keys.isdisjoint(result.get("value") or ())
        for column in lists
        for entries in column
        for entry in entries or ()
        for result in entry["result"] or ()
    )


def _to_task_frame(frame: pd.DataFrame) -> pd.DataFrame | None:
    """Return `frame` as nested tasks or stored annotations, or None if it is a flat export without regions."""
    if _is_nested(frame):
        return frame
    controls = [name for name in frame if to_text(frame[name]).str.contains(r'^\[\{.*"(?:start|x)":').any()]
    tasks = []
    for row in frame.to_dict("records") if controls else []:
        results = [
            {"from_name": name, "value": value}
            for name in controls
            for value in parse_list(row.pop(name)) or []
        ]
        is_annotated = format_cell(row["annotation_id"]) not in ("", "None")
        annotations = [{"completed_by": row["annotator"], "result": results}] if is_annotated else []
        data = {key: value for key, value in row.items() if format_cell(value) and not key.endswith("ed_at")}
        tasks.append({"id": row["id"], "data": data, "annotations": annotations})
    return pd.DataFrame(tasks, dtype=object) if tasks else None


def _list_suggestions(task: Record) -> list[Record]:
    return [{"result": each["result"]} for each in (task.get("predictions") or [])[-1:]]


def _has_questions(source: Source, results: list[Record]) -> bool:
    """Return whether the export `source`, which has the region results `results`, also asks about whole items."""
    if not flat.has_export_fields(source.frame):
        return any(reader.parse_result_value(each.get("value") or {})[0] for each in results)
    try:
        return bool(flat.extract_questions(source, ReadOptions()))
    except InputError:
        return False


def _get_shape(result: Record) -> str:
    value = result.get("value") or {}
    return next((name for key, name in _SHAPE_NAMES.items() if key in value or key in result), "other answer")


def _select_regions(
    results: list[Record], control: Control, names: list[str], skipped: Counter[str]
) -> list[Record]:
    """Return a record per region and label, and count the other `results` in `skipped`."""
    # A region has a result for each control that applies to it, all with the region's id.
    by_region = defaultdict(list)
    for index, result in enumerate(results):
        value = result.get("value") or {}
        by_region[result.get("id", index), value.get("start"), value.get("x"), _get_shape(result)].append(
            result
        )
    regions = []
    for (*_, shape), members in by_region.items():
        if shape != control.kind:
            skipped[shape] += 1
        elif names and not any(each.get("from_name") in names for each in members):
            skipped[f"{shape} of another control"] += 1
        else:
            labels = [each["value"].get(control.result_type, each["value"].get("labels")) for each in members]
            if len(members) > 1:
                skipped["attribute of a region"] += len(members) - 1 - (labels[0] is None)
            regions += [
                {**members[0], **members[0]["value"], "label": name}
                for name in next(filter(None, labels), [None])
            ]
    return regions


def _find_object(data: Record, target: str | None, control: Control) -> str | None:
    """Return the text or the image path in a task's `data`. The key need not equal the object's name, `target`."""
    texts = {key: value for key, value in data.items() if isinstance(value, str) and key not in TASK_KEYS}
    for key in (target, control.data_key):
        if key in texts:
            return texts[key]
    is_image = control.data_key == "image"
    return max(texts.values(), key=lambda text: (is_image_name(text) == is_image, len(text)), default=None)


def build_task_writers(
    labelling: Labelling,
    format_geometry: Callable[[Labelling], tuple[Record, Record]],
    control: Control,
    form: Form | None,
    stem: str,
    notes: list[str],
) -> dict[str, Writer]:
    """Build the writers of tasks that have the regions as predictions, and of a labeling configuration.

    Args:
        labelling: Its content has the text or the image of each item.
        format_geometry: Returns the fields of the results, and of their `value`, as `format_objects` takes them.
        control: The kind's control.
        form: The names of the control and of its object in the original project, if any.
        stem: The start of the file names.
        notes: Receives a note if there are too many regions to write.
    """
    if len(labelling.regions) > MAX_TASK_REGIONS:
        notes.append(
            f"Label Studio tasks are written for at most {MAX_TASK_REGIONS:,} regions, so there are none."
        )
        return {}
    name, target = (form.name, form.target) if form and form.target else (Form.name, control.data_key)
    task_form = Form(name, control.result_type, target)
    configuration = build_label_config(task_form, {target: ""}, labelling.classes, is_multilabel=False)
    return {
        f"{stem}.label_studio.json": partial(_write_tasks, labelling, format_geometry, control, task_form),
        f"{stem}.label_studio.xml": methodcaller("write_text", configuration, encoding="utf-8"),
    }


def _write_tasks(
    labelling: Labelling,
    format_geometry: Callable[[Labelling], tuple[Record, Record]],
    control: Control,
    form: Form,
    path: Path,
) -> None:
    assert form.target is not None
    regions, (fields, value) = labelling.regions, format_geometry(labelling)
    value[control.result_type] = concat_text("[", format_strings(regions["label"]), "]")
    names = {"from_name": form.name, "to_name": form.target, "type": control.result_type}
    results = format_objects(
        {"id": concat_text('"r', format_numbers(regions.index), '"'), **names, **fields}
        | {"value": format_objects(value), "score": format_numbers(regions["certainty"])}
    )
    predictions = format_objects({"model_version": "labelkit", "result": labelling.format_lists(results)})
    data = {
        form.target: format_strings(labelling.content[control.data_key]),
        ITEM_KEY: format_strings(to_text(labelling.content["item"])),
    }
    tasks = format_objects({"data": format_objects(data), "predictions": concat_text("[", predictions, "]")})
    write_texts(path, "[\n", tasks, "\n]\n", separator=",\n")
