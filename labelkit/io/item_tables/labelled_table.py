"""A table with one label per row, whose raw cells are kept so that it can be written back."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from labelkit.core.arrays import BoolArray
from labelkit.core.errors import InputError, format_count, format_values, prefix_errors
from labelkit.data.kind_validation import KIND_OPTION_HINT, is_choice_stated, validate_class_labels
from labelkit.data.label_cells import LabelCells, ParsedLabels, parse_label_cells
from labelkit.data.registry import DEFAULT_KIND, get_kind
from labelkit.data.tables import to_pandas
from labelkit.io.formats.delimited import Dialect
from labelkit.io.formats.sources import Source, read_source
from labelkit.io.layouts.extract import ReadOptions
from labelkit.io.layouts.names import (
    ColumnNames,
    build_column_error,
    find_column,
    find_role_columns,
    resolve_column,
    resolve_columns,
)
from labelkit.io.output.files import Writer
from labelkit.io.parsing.cells import join_id_columns
from labelkit.io.parsing.ids import parse_item_index
from labelkit.io.parsing.labels import parse_class_labels
from labelkit.io.parsing.missing_values import mask_missing_labels
from labelkit.io.parsing.numbers import parse_numeric_columns


@dataclass(frozen=True, eq=False)
class LabelledTable:
    """The unparsed `raw_table`, and the `labels` and `features` parsed from it, indexed by item.

    `indicator_columns` names the label columns if there are several. Otherwise `labels` has the column's name.
    """

    raw_table: pd.DataFrame
    labels: pd.Series
    features: pd.DataFrame
    dialect: Dialect | None = None
    notes: tuple[str, ...] = ()
    kind: str = DEFAULT_KIND
    indicator_columns: tuple[Hashable, ...] = ()

    @property
    def label_columns(self) -> list[Hashable]:
        return list(self.indicator_columns) or [self.labels.name]

    def get_column(self, name: str, role: str) -> pd.Series:
        """Return the raw column `name`, indexed by item. `role` names the option in error messages."""
        return self.raw_table[resolve_column(self.raw_table, name, role)].set_axis(self.labels.index)

    def get_raw_feature(self, name: Hashable) -> pd.Series:
        """Return the feature `name` as it was written. The image paths of class directories are no written column."""
        return (self.raw_table if name in self.raw_table else self.features)[name]

    def apply_actions(self, actions: pd.DataFrame, weight_column: str | None) -> pd.DataFrame:
        """Return `raw_table` after `actions`, which is `Cleaned.table`, with any weights in `weight_column`."""
        table = self.replace_labels(actions["label"], (actions["action"] == "relabel").to_numpy())
        if weight_column is not None:
            table[weight_column] = actions["weight"].to_numpy()
        return table[actions["kept"].to_numpy()]

    def build_export_writers(
        self, actions: pd.DataFrame, content: pd.DataFrame, image_directories: Sequence[Path]
    ) -> tuple[dict[str, Writer], list[str]]:
        """Return writers of the cleaned labels in tools' formats, by file name, and notes. A plain table has none."""
        return {}, []

    def replace_labels(self, labels: pd.Series, is_changed: BoolArray) -> pd.DataFrame:
        """Return `raw_table` with `labels` where `is_changed`, in the notation of the other rows.

        A missing label becomes an empty cell, because its marker may depend on quoting or on the option `missing`.
        """
        codec = get_kind(self.kind).codec
        if codec.is_categorical:
            table = self._replace_classes(labels, is_changed)
        else:
            table = self.raw_table.copy()
            cells = codec.format_label_columns(table[self.label_columns], self.labels, labels, is_changed)
            for name in self.label_columns:
                table[name] = cells[name].set_axis(table.index)
        if not codec.is_set_valued:  # there, an empty cell is the empty set
            column = table[self.labels.name]
            if (
                is_marker := (column.notna() & column.ne("")).to_numpy(bool) & labels.isna().to_numpy()
            ).any():
                table[column.name] = column.mask(is_marker, np.nan if self.dialect is None else "")
        return table

    def _replace_classes(self, labels: pd.Series, is_changed: BoolArray) -> pd.DataFrame:
        """Write each class in its most frequent raw spelling."""
        column, table = self.raw_table[self.labels.name], self.raw_table.copy()
        rows = pd.DataFrame({"label": self.labels.array, "cell": column.array, "row": np.arange(len(column))})
        spellings = rows.groupby(["label", "cell"], observed=True)["row"].agg(["size", "first"]).reset_index()
        modal_rows = spellings.sort_values("size", kind="stable").set_index("label")["first"].to_dict()
        new_cells = [
            column.iloc[modal_rows[label]] if label in modal_rows else label for label in labels[is_changed]
        ]
        cells = column.to_numpy(dtype=object, copy=True)
        cells[is_changed] = new_cells
        has_existing_classes = all(label in modal_rows for label in labels[is_changed])
        table[column.name] = pd.Series(cells, table.index).astype(
            column.dtype if has_existing_classes else object
        )
        return table


def build_labelled_table(
    frame: Any, label: ColumnNames, item: ColumnNames, kind: str | None = None, *, any_kind: bool = False
) -> LabelledTable:
    """Split the DataFrame `frame` into labels and features. The arguments are those of `read_labelled_table`."""
    frame = to_pandas(frame)
    if not isinstance(frame, pd.DataFrame):
        raise InputError(f"Expected a DataFrame or a path, not {type(frame).__name__}.")
    columns = _find_label_columns(frame, label, any_kind)
    id_columns = _find_id_columns(frame, columns, item)
    indexed = frame.set_index(id_columns) if id_columns else frame
    cells = LabelCells(frame=indexed[columns], is_stated=kind is not None)
    if not (any_kind and (parsed := parse_label_cells(cells, kind))):
        parsed = ParsedLabels(indexed[columns[0]], kind=kind or DEFAULT_KIND)
        if not is_choice_stated(kind) and not isinstance(parsed.labels.dtype, pd.CategoricalDtype):
            validate_class_labels(parsed.labels, KIND_OPTION_HINT)
    return _assemble_table(frame, parsed, columns, indexed.drop(columns=columns), None)


def read_labelled_table(
    path: str | Path,
    label: ColumnNames,
    item: ColumnNames,
    *,
    exact_labels: bool,
    encoding: str | None = None,
    kind: str | None = None,
    missing: str | None = None,
    any_kind: bool = False,
) -> LabelledTable:
    """Read a file with a label column and feature columns.

    Args:
        path: The file.
        label: The name of the label column, or None to detect it.
        item: The names of the id columns, or None to detect one. Without ids, rows are numbered from 0.
        exact_labels: Whether to keep variant spellings of a label as separate classes.
        encoding: The text encoding, or None to detect it.
        kind: The kind of answer, if the user stated it.
        missing: The user's missing-value marker.
        any_kind: Whether to accept every kind that can be cleaned, and several label columns. Otherwise each row
            must have one class.
    """
    with prefix_errors(path):
        source = read_source(path, encoding)
    options = ReadOptions(item=item, label=label, missing=missing, kind=kind)
    return parse_labelled_source(path, source, options, exact_labels=exact_labels, any_kind=any_kind)


def parse_labelled_source(
    path: str | Path, source: Source, options: ReadOptions, *, exact_labels: bool, any_kind: bool
) -> LabelledTable:
    """Parse `source`, which was read from `path`, as `read_labelled_table` does."""
    frame, label, item, kind, missing = (
        source.frame,
        options.label,
        options.item,
        options.kind,
        options.missing,
    )
    with prefix_errors(path):
        if frame.empty:
            raise InputError("It has no rows.")
        columns = _find_label_columns(frame, label, any_kind)
        id_columns = _find_id_columns(frame, columns, item)
        index = (
            parse_item_index(join_id_columns([frame[name] for name in id_columns]), typed=source.typed)
            if id_columns
            else frame.index
        )
        if index.hasnans:
            raise InputError(
                f"The {id_columns[0]} is empty on {format_count(int(index.isna().sum()), 'row')} under the header: "
                f"{format_values(np.flatnonzero(index.isna()) + 1)}. Every row needs an id."
            )
        if not index.is_unique:
            raise InputError(f"The ids {format_values(index[index.duplicated()])} appear more than once.")
        cells = LabelCells(
            frame=frame[columns],
            is_stated=kind is not None,
            is_file=True,
            typed=source.typed,
            exact=exact_labels,
            missing=missing,
        )
        if not (any_kind and (parsed := parse_label_cells(cells, kind))):
            column, missing_notes = mask_missing_labels(
                source.mark_nulls(columns).frame[columns[0]], missing, has_null_type=source.has_null_type
            )
            labels, merge_notes = parse_class_labels(column, kind, typed=source.typed, exact=exact_labels)
            parsed = ParsedLabels(labels, (*missing_notes, *merge_notes), kind or DEFAULT_KIND)
    features, notes = frame.drop(columns=[*columns, *id_columns]), list[str]()
    if not source.typed:
        features, notes = parse_numeric_columns(features, source.separator)
    item_description = f"item = {format_values(id_columns)}" if id_columns else "items numbered by row from 0"
    source_note = (
        f"Read {source.path.name} as {source.description}; {item_description}, "
        f"label = {', '.join(map(repr, columns))}."
    )
    parsed = parsed._replace(labels=parsed.labels.set_axis(index), notes=(source_note, *parsed.notes, *notes))
    return _assemble_table(frame, parsed, columns, features.set_axis(index), source.dialect)


def _assemble_table(
    frame: pd.DataFrame,
    parsed: ParsedLabels,
    columns: list[str],
    features: pd.DataFrame,
    dialect: Dialect | None,
) -> LabelledTable:
    name, indicator_columns = (columns[0], ()) if len(columns) == 1 else ("label", tuple(columns))
    labels = parsed.labels.rename(name)
    return LabelledTable(frame, labels, features, dialect, parsed.notes, parsed.kind, indicator_columns)


def _find_label_columns(frame: pd.DataFrame, label: Any, allows_several: bool) -> list[str]:
    if allows_several and label and isinstance(label, str | list | tuple):
        return resolve_columns(frame, label, "label")
    column = find_column(frame, "label", label)
    if column is None:
        raise build_column_error("label", frame)
    return [column]


def _find_id_columns(frame: pd.DataFrame, label_columns: list[str], item: ColumnNames) -> list[str]:
    if item is not None:
        return resolve_columns(frame, item, "item")
    candidates = (name for name in find_role_columns(frame, "id") if name not in label_columns)
    return [name for name in candidates if frame[name].astype(str).is_unique][:1]
