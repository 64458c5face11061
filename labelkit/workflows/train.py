"""`train`: from files of labels and features to a model file."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from labelkit.core.errors import InputError, format_count, format_values, prefix_errors
from labelkit.data.alignment import find_rows
from labelkit.data.labels import NO_LABELS_MESSAGE
from labelkit.data.registry import DEFAULT_KIND, get_kind
from labelkit.encoders.features import resolve_image_paths
from labelkit.io.item_tables.labels import detect_label_kind
from labelkit.io.item_tables.saved_labels import resolve_label_file
from labelkit.io.layouts.extract import ReadOptions
from labelkit.io.layouts.names import ColumnNames, normalize_name
from labelkit.io.output.files import read_recorded_summary, validate_output_file
from labelkit.models.leakage import find_leaking_columns
from labelkit.training.storage import is_model_file
from labelkit.workflows.image_inputs import (
    is_image_directory,
    list_image_directories,
    read_labelled_input,
    read_raw_features,
)
from labelkit.workflows.inputs import InputReader
from labelkit.workflows.labelling import detect_export_kind


@dataclass(frozen=True, eq=False)
class TrainingResult:
    """`model` is a fitted instance of the `model_type` of the kind's `Trainer`."""

    model: Any
    item_count: int
    notes: tuple[str, ...]


def train_model(
    curated: Path,
    features: Path | None,
    output_path: Path,
    *,
    item: ColumnNames = None,
    encoding: str | None = None,
    label: str | None = None,
    kind: str | None = None,
    missing: str | None = None,
    images: Path | None = None,
    **options: Any,
) -> TrainingResult:
    """Train the kind's model on the labels in `curated`, and save it to `output_path`.

    `curated` may be the output directory of `audit` or `clean`. The named keyword arguments are the options of
    `labelkit train`; `options` go to the model's constructor. Without `kind`, the kind is the one recorded by
    the command that wrote `curated`, or else is detected. If `features` is None, `curated` must be the output of
    `clean`, and its other columns are the features.
    """
    inputs, curated = InputReader(item, encoding), resolve_label_file(curated)
    validate_output_file(output_path, is_model_file, [curated, features or curated])
    summary = read_recorded_summary(curated)
    if features is None and not (kind or summary):
        kind = detect_export_kind(curated, ReadOptions(encoding=encoding))
    if label is None and curated.stem == "cleaned":
        label = ",".join(summary.get("label_columns", ())) or None
    read_options = {"item": item, "column": label, "kind": kind, "missing": missing, "encoding": encoding}
    if kind or summary or is_image_directory(curated):
        label_kind = get_kind(kind or summary.get("kind", DEFAULT_KIND))
    else:
        label_kind = get_kind(detect_label_kind(curated, **read_options))
    if label_kind.load_trainer is None:
        raise InputError(
            f"{curated}: Its labels are of the kind {label_kind.name!r}, which train does not take. "
            f"{label_kind.training_advice}".rstrip()
        )
    if features is None:
        if summary.get("command") != "clean":
            raise InputError(f"{curated}: Pass --features. It is optional only for the output of `clean`.")
        features = curated
    has_encoder = options.get("encoder") is not None
    if images is not None and not has_encoder:
        raise InputError("Images can only be read by an encoder. Add --encoder auto, or leave out --images.")
    summaries = [summary, read_recorded_summary(features)]
    if is_image_directory(curated):
        labels = read_labelled_input(curated, label, item, exact_labels=False).labels
        all_rows = labels.astype("category").to_frame()
    else:
        all_rows = label_kind.trainer.read_labels(inputs.register_path(curated), **read_options)
    table = all_rows.dropna(subset="label")
    if table.empty:
        raise InputError(f"{curated}: {NO_LABELS_MESSAGE}")
    rows = read_raw_features(inputs, features, table.index)
    with prefix_errors(features):
        order, unlabeled_items = find_rows(rows, table.index, table.index, "features")
    rows, notes = rows.iloc[order[: len(table)]], list(inputs.notes)
    if len(unlabeled_items):
        notes.append(
            f"The features include {format_count(len(unlabeled_items), 'item')} without a label, which are not used."
        )
    targets, target_notes = label_kind.trainer.build_targets(all_rows, curated)
    notes += target_notes
    ignored_names = {name for each in summaries for name in each.get("ignored_columns", ())}
    if ignored_columns := [name for name in rows if str(name) in ignored_names]:
        notes.append(
            f"Left out of the features, because `clean` ignored them: {format_values(ignored_columns)}."
        )
        rows = rows.drop(columns=ignored_columns)
    label_columns = [label, *all_rows.attrs.get("label_columns", ()), summaries[1].get("weight_column")]
    if leaks := _find_label_columns(rows, table["label"], label_columns):
        notes.append(f"Label columns and their copies are not used as features: {format_values(leaks)}.")
        rows = rows.drop(columns=leaks)
    if has_encoder:
        rows = resolve_image_paths(rows, list_image_directories(images, features))
    model = label_kind.trainer.model_type(**options).fit(rows, targets)
    model.kind_ = label_kind.name
    model.save(output_path)
    return TrainingResult(model, len(table), (*notes, *model.notes_))


def _find_label_columns(features: pd.DataFrame, labels: pd.Series, names: list[str | None]) -> list[Any]:
    """Find the columns that copy `labels` or are named as labels, since one file often serves as both inputs."""
    copies = find_leaking_columns(features, pd.factorize(labels)[0]).label_copies
    reserved_names = {normalize_name(name) for name in ["label", "certainty", *names] if name}
    return [name for name in features if str(name) in copies or normalize_name(name) in reserved_names]
