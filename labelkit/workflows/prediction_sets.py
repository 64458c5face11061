"""The predictions of several models: their names, and the test items that all of them cover."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from labelkit.consensus.result import Consensus
from labelkit.core.errors import InputError, format_count, format_values, prefix_errors
from labelkit.data.alignment import find_rows, set_item_index, to_label_series
from labelkit.data.codes import find_indices, to_index
from labelkit.data.label_sets import is_collection
from labelkit.data.labels import Labels, build_labels
from labelkit.io.formats.sources import TABLE_SUFFIXES, split_sheet_name
from labelkit.io.item_tables.matrices import is_matrix_path
from labelkit.workflows.inputs import is_path


class CommonItems(NamedTuple):
    """The inputs of `evaluate`, without the `omitted_count` labeled items that some model does not predict."""

    predictions: dict[str, Any]
    truth: pd.DataFrame
    features: Any
    omitted_count: int
    notes: list[str]


def name_models(predictions: Any, items: pd.Index) -> dict[str, Any] | None:
    """Return `predictions` by model name if it is a list of paths or a mapping by name; None for one model's.

    A list or mapping of strings holds labels, unless each has the extension of a table. A mapping of collections
    holds label sets if its keys are most of the test `items`, unless each has a value per item.
    """
    if isinstance(predictions, Mapping) and predictions:
        has_item_keys = 2 * len(predictions) > len(items) and items.isin(list(predictions)).mean() > 0.5
        if has_item_keys and any(
            is_collection(each) and len(each) != len(items) for each in predictions.values()
        ):
            return None
        if all(_is_table_path(value) or not pd.api.types.is_scalar(value) for value in predictions.values()):
            return {str(name): value for name, value in predictions.items()}
    elif isinstance(predictions, list | tuple) and predictions and all(map(_is_table_path, predictions)):
        return _name_paths([Path(path) for path in predictions])
    return None


def _is_table_path(value: Any) -> bool:
    if not isinstance(value, str):
        return is_path(value)
    file_name = value.rpartition("#")[0] or value
    return Path(file_name).suffix.lower() in TABLE_SUFFIXES or is_matrix_path(file_name)


def _name_paths(paths: list[Path]) -> dict[str, Path]:
    """Name `paths` by the first of these that is unique: the stem, the file name, the directory name, the path."""
    for get_name in (
        lambda path: split_sheet_name(path)[1] or path.stem,
        lambda path: path.name,
        lambda path: path.resolve().parent.name,
        str,
    ):
        if len(named := {get_name(path): path for path in paths}) == len(paths):
            return named
    repeated = {str(path) for path in paths if paths.count(path) > 1}
    raise InputError(
        f"The predictions {format_values(sorted(repeated))} are given twice. Pass each file once."
    )


def select_common_items(
    models: Mapping[str, Any], truth: Any, features: Any, labels: Labels | None = None
) -> CommonItems:
    """Restrict the inputs to the labeled items that all `models` predict. Arrays match `truth` by position.

    `labels` states which items have a label, if `truth` does not hold classes.
    """
    if isinstance(truth, Consensus):
        truth = pd.DataFrame({"label": truth.labels, "certainty": truth.certainty})
    truth = set_item_index(truth)
    tables = {
        name: to_label_series(table, "predictions") if isinstance(table, Mapping) else set_item_index(table)
        for name, table in models.items()
    }
    indexed_tables = (table for table in tables.values() if isinstance(table, pd.Series | pd.DataFrame))
    labels = labels or build_labels(truth, index_source=next(indexed_tables, None))
    if not isinstance(truth, pd.DataFrame):
        truth = to_label_series(truth, "labels").set_axis(labels.all_items).to_frame("label")
    is_common, notes = np.ones(len(labels.items), dtype=bool), []
    for name, table in tables.items():
        with prefix_errors(name):
            tables[name] = index_by_item(table, labels, "predictions")
        is_covered = find_indices(tables[name].index.unique(), labels.items) >= 0
        is_common &= is_covered
        if not is_common.any():
            raise InputError(
                f"No item with a true label ({format_values(labels.items, 3)}) is predicted by every model. "
                f"The ids of {name!r} begin {format_values(tables[name].index[:3])}. Use the same ids."
            )
        if not is_covered.all():
            uncovered = labels.items[~is_covered]
            notes.append(
                f"{name} has no prediction for {format_count(len(uncovered), 'item')} ({format_values(uncovered)})."
            )
    omitted = to_index(labels.items[~is_common]).unique()
    if omitted.empty:
        return CommonItems(tables, truth, features, 0, notes)

    def drop_omitted(table: Any) -> Any:
        return table[find_indices(omitted, table.index) < 0]

    notes.insert(0, f"Left out {format_count(len(omitted), 'item')} that not every model predicts.")
    tables = {name: drop_omitted(table) for name, table in tables.items()}
    if isinstance(features, np.ndarray | list):
        features = index_by_item(features, labels, "features")
    return CommonItems(tables, drop_omitted(truth), features, len(omitted), notes)


def index_by_item(table: Any, labels: Labels, input_name: str) -> pd.Series | pd.DataFrame:
    """Give an array the ids of `labels`. `input_name` names `table` in error messages."""
    if isinstance(table, pd.Series | pd.DataFrame):
        return table
    values = np.asarray(table)
    if values.ndim not in (1, 2):
        raise InputError(f"The {input_name} need a row per item, but have shape {values.shape}.")
    find_rows(values, labels.items, labels.all_items, input_name)  # validates the row count
    items = labels.items if len(values) == len(labels.items) else labels.all_items
    return pd.Series(values, items) if values.ndim == 1 else pd.DataFrame(values, items, copy=False)
