"""Directories of images as workflow inputs, accepted wherever a table is."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from labelkit.core.errors import InputError, format_values
from labelkit.io.formats.image_directories import read_class_directories, read_image_directory
from labelkit.io.item_tables.labelled_table import LabelledTable, read_labelled_table
from labelkit.io.layouts.names import ColumnNames
from labelkit.workflows.inputs import InputReader, is_path


def is_image_directory(source: Any) -> bool:
    """Return whether `source` is a directory without Parquet files, which would make it a table."""
    return is_path(source) and Path(source).is_dir() and not any(Path(source).glob("*.parquet"))


def read_labelled_input(
    path: str | Path,
    label: ColumnNames,
    item: ColumnNames,
    exact_labels: bool,
    encoding: str | None = None,
    *,
    kind: str | None = None,
    missing: object = None,
    any_kind: bool = False,
) -> LabelledTable:
    """Read a labeled table, or a directory with one subdirectory of images per class.

    Args:
        label: Name of the label column, or None to detect it.
        item: Name or names of the id columns, or None to detect them.
        exact_labels: Whether to keep labels apart that differ only in case or spacing.
        missing: The label that marks a missing value.
        any_kind: As in `read_labelled_table`.
    """
    if not is_image_directory(path):
        marker = None if missing is None else str(missing)
        return read_labelled_table(
            path,
            label,
            item,
            exact_labels=exact_labels,
            encoding=encoding,
            kind=kind,
            missing=marker,
            any_kind=any_kind,
        )
    if columns := [
        name for name, default in [(label, "label"), (item, "item")] if name not in (None, default, [default])
    ]:
        raise InputError(
            f"{path} is a directory of class directories, so it has no column {format_values(columns)}."
        )
    return read_class_directories(Path(path), exact_labels=exact_labels)


def read_raw_features(
    inputs: InputReader, source: Any, items: pd.Index | None, column_types: Mapping[str, str] | None = None
) -> Any:
    """Read the features of `items` (all if None) from `source`; a directory gives a table of image paths."""
    if not is_image_directory(source):
        return inputs.read_features(source, items, column_types)
    table = read_image_directory(Path(inputs.register_path(source)), items)
    inputs.notes += table.notes
    return table.frame


def select_image_directory(images: str | Path | None, *sources: Any) -> str | Path | None:
    """Return `images` if given, or else the first of `sources` that is an image directory."""
    return images or next(filter(is_image_directory, sources), None)


def list_image_directories(images: str | Path | None, *sources: Any) -> list[Path]:
    """List the base directories of relative image paths: `images`, or else those of `sources` and "."."""
    if images is not None:
        if not Path(images).is_dir():
            raise InputError(f"images must be a directory; got '{images}'.")
        return [Path(images)]
    paths = [Path(source) for source in sources if is_path(source)]
    return list(dict.fromkeys([*(path if path.is_dir() else path.parent for path in paths), Path()]))
