"""Align other inputs with the items: pandas objects by id, arrays by position."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from labelkit.core.arrays import FloatArray, IntArray
from labelkit.core.errors import InputError, emit_warning, format_count, format_values
from labelkit.core.partitions import gather_rows
from labelkit.data.codes import (
    encode_labels,
    encode_values,
    find_id_indices,
    find_indices,
    merge_classes,
    to_index,
)
from labelkit.data.tables import to_pandas, validate_table

type Features = Any
"""A table, a column or list of texts, a 2-D array or a SciPy sparse matrix."""


def set_item_index(table: Any) -> Any:
    """Use a column named "item" as the index, as it is in a table that was read from labelkit's files."""
    table = to_pandas(table)
    if isinstance(table, pd.DataFrame) and "item" in table.columns and table.index.name != "item":
        return table.set_index("item")
    return table


def to_features(features: Features) -> Features:
    """Convert `features` to a DataFrame, a 2-D array or a CSR matrix."""
    features = to_pandas(features)
    if sparse.issparse(features):
        return sparse.csr_array(features)
    if isinstance(features, pd.Series):
        return expand_vectors(features.to_frame())
    if isinstance(features, pd.DataFrame):
        return expand_vectors(set_item_index(features))
    values = np.asarray(features, dtype=object if isinstance(features, list) else None)
    if values.ndim not in (1, 2):
        raise InputError(
            "Features must be a table or a 2-D array with a row per item, "
            f"not {type(features).__name__} of shape {values.shape}."
        )
    return values if values.ndim == 2 else values[:, None]


def expand_vectors(frame: pd.DataFrame) -> pd.DataFrame:
    """Replace each column of embeddings in `frame` by one column per dimension."""
    for name in frame.columns[frame.dtypes == np.dtype(object)].unique():
        is_present = frame[name].notna().to_numpy()
        if (
            is_present.ndim > 1
            or not is_present.any()
            or not isinstance(frame[name][is_present].iloc[0], list | np.ndarray)
        ):
            continue
        try:
            vectors = np.array(frame[name][is_present].tolist(), dtype=np.float64)
        except TypeError, ValueError:  # lists of words, or of several lengths, are read as text
            continue
        values = np.full((len(frame), vectors[0].size), np.nan)
        values[is_present] = vectors.reshape(len(vectors), -1)
        frame = pd.concat(
            [frame.drop(columns=name), pd.DataFrame(values, frame.index).add_prefix(f"{name}.")], axis=1
        )
    return frame


def get_row_ids(table: Features) -> pd.Index:
    """Return the index of `table` if it is a DataFrame, and otherwise its row numbers."""
    return table.index if isinstance(table, pd.DataFrame) else pd.RangeIndex(table.shape[0])


def stack_rows(first: Features, second: Features) -> Features:
    """Concatenate the rows of `first` and `second`, which must have the same columns."""
    if isinstance(first, pd.DataFrame) and isinstance(second, pd.DataFrame):
        if len(unshared_columns := first.columns.symmetric_difference(second.columns)):
            raise InputError(f"Only one of the two tables has the columns {format_values(unshared_columns)}.")
        return pd.concat([first, second], ignore_index=True)
    if first.shape[1] != second.shape[1]:
        raise InputError(f"One table has {first.shape[1]} columns, and the other {second.shape[1]}.")
    if sparse.issparse(first) or sparse.issparse(second):
        return sparse.vstack([sparse.csr_array(first), sparse.csr_array(second)], format="csr")
    return np.vstack([first, second])


def take_rows(table: Any, rows: IntArray | slice) -> Any:
    """Select `rows` by position from `table`: a pandas object, an array or a sparse matrix."""
    if (
        type(table) is np.ndarray
        and table.ndim == 2
        and isinstance(rows, np.ndarray)
        and rows.dtype.kind == "i"
    ):
        return gather_rows(table, rows)
    return table.iloc[rows] if isinstance(table, pd.DataFrame | pd.Series) else table[rows]


def find_rows(table: Any, items: pd.Index, all_items: pd.Index, input_name: str) -> tuple[IntArray, pd.Index]:
    """Find the row of `table` for each item.

    Args:
        table: A pandas object indexed by id, or an array with a row for each of `items` or of `all_items`.
        items: The ids to find.
        all_items: `items`, and the items without a vote.
        input_name: The plural name of `table` in error messages.

    Returns:
        The row indices of `items` followed by those of the other rows, and the ids of the other rows.
    """
    if isinstance(table, pd.DataFrame | pd.Series):
        ids = table.index
    elif table.shape[0] in (len(items), len(all_items)):
        ids = items if table.shape[0] == len(items) else all_items
    else:
        raise InputError(
            f"The {input_name} have {format_count(table.shape[0], 'row')}, but there are {len(all_items):,} items. "
            "An array needs a row per item, in order; a DataFrame is matched by its index."
        )
    if ids.equals(items):
        return np.arange(len(items)), items[:0]
    if (rows := find_id_indices(ids, items)) is None:
        raise _build_duplicate_ids_error(ids, input_name)
    if (rows < 0).any():
        raise InputError(
            f"The {input_name} have no row for {format_count(int((rows < 0).sum()), 'item')}: "
            f"{format_values(items[rows < 0])}. The ids that they do have begin {format_values(ids[:3])}. "
            'Add the rows, and keep the item ids in a column named "item" or in the index.'
        )
    is_other = np.ones(len(ids), dtype=bool)
    is_other[rows] = False
    return np.concatenate([rows, np.flatnonzero(is_other)]), to_index(ids[is_other], "item")


def align_features(features: Features, items: pd.Index, all_items: pd.Index) -> Features:
    """Select the row of `features` for each item.

    Args:
        features: A DataFrame indexed by id, or an array with a row for each of `items` or of `all_items`.
        items: The ids to select.
        all_items: `items`, and the items without a vote.

    Returns:
        The rows in the order of `items`.
    """
    table = to_features(features)
    return take_rows(table, find_rows(table, items, all_items, "features")[0][: len(items)])


def to_label_series(labels: Any, input_name: str) -> pd.Series:
    """Convert one label per item to a Series.

    Args:
        labels: A Series, a mapping by id, a sequence, or a table with one column or a column named "label".
        input_name: The plural name of `labels` in error messages.

    Returns:
        The labels, indexed by id, or by position for a sequence.
    """
    labels = set_item_index(labels)
    if isinstance(labels, pd.DataFrame):
        if "label" not in labels.columns and labels.shape[1] != 1:
            raise InputError(
                f'The {input_name} need a column named "label", but have {format_values(labels.columns)}.'
            )
        return labels["label"] if "label" in labels.columns else labels.iloc[:, 0]
    if isinstance(labels, Mapping):
        return pd.Series(list(labels.values()), index=to_index(list(labels)))
    if isinstance(labels, str) or getattr(labels, "ndim", 1) != 1 or not hasattr(labels, "__len__"):
        raise InputError(f"The {input_name} must be one value per item, such as a Series or a 1-D array.")
    return labels if isinstance(labels, pd.Series) else pd.Series(labels, copy=False)


def align_values(values: Any, items: pd.Index, all_items: pd.Index, input_name: str) -> pd.Series:
    """Select one of `values` per item.

    Args:
        values: Any input of `to_label_series`. A sequence has a value for each of `items` or of `all_items`.
        items: The ids to select.
        all_items: `items`, and the items without a vote.
        input_name: The plural name of `values` in error messages.

    Returns:
        The values in the order of `items`.
    """
    values = to_pandas(values)
    series = to_label_series(values, input_name)
    has_ids = isinstance(values, pd.Series | pd.DataFrame | Mapping)
    rows, _ = find_rows(series if has_ids else series.to_numpy(), items, all_items, input_name)
    return series.iloc[rows[: len(items)]]


def align_groups(
    groups: Any, items: pd.Index, all_items: pd.Index, input_name: str = "groups"
) -> IntArray | None:
    """Encode the group of each item.

    Args:
        groups: A value per item, as for `align_values`, or None.
        items: The ids to select.
        all_items: `items`, and the items without a vote.
        input_name: The plural name of `groups` in error messages.

    Returns:
        A code for each of `items`, -1 where the value is missing; None if `groups` is None.
    """
    return (
        None
        if groups is None
        else encode_values(align_values(groups, items, all_items, input_name), "value")[0]
    )


def align_numbers(values: Any, items: pd.Index, input_name: str) -> FloatArray:
    """Convert one number per item to floats.

    Args:
        values: A number per item, as for `align_values`.
        items: The ids to select.
        input_name: The plural name of `values` in error messages.

    Returns:
        The floats in the order of `items`, with NaN for missing values.
    """
    series = align_values(values, items, items, input_name)
    try:
        return np.asarray(series.to_numpy(dtype=np.float64, na_value=np.nan))
    except (TypeError, ValueError) as error:
        raise InputError(f"The {input_name} must be numbers: {error}.") from error


def validate_certainty(certainty: pd.Series) -> FloatArray:
    """Validate `certainty` against the curated schema, and return it as floats with NaN for missing values."""
    validate_table(certainty.to_frame("certainty"), "curated")
    return np.asarray(pd.to_numeric(certainty).to_numpy(dtype=np.float64, na_value=np.nan).clip(0, 1))


@dataclass(frozen=True)
class AlignedGold:
    """Gold labels. `codes` has each item's index in `classes`, or -1 for an item without a gold label."""

    codes: IntArray
    classes: pd.Index
    notes: tuple[str, ...] = ()

    def recode_labels(self, classes: pd.Index) -> IntArray:
        """Return `codes` as indices into `classes`, a superset of the current classes."""
        if classes is self.classes:
            return self.codes
        return np.append(find_indices(classes, self.classes), -1)[self.codes]


def align_gold(gold: Any, items: pd.Index, classes: pd.Index) -> AlignedGold:
    """Encode gold labels in the order of `items`.

    Args:
        gold: Labels by id, a sequence with one label per item, or None.
        items: The item ids.
        classes: The classes of the votes.

    Returns:
        The codes, against `classes` extended by any class that only the gold labels use.
    """
    codes = np.full(len(items), -1)
    if gold is None:
        return AlignedGold(codes, classes)
    gold = to_pandas(gold)
    gold_labels = to_label_series(gold, "gold labels")
    if isinstance(gold, np.ndarray | list | tuple):
        if len(gold_labels) != len(items):
            raise InputError(
                f"There are {len(gold_labels):,} gold labels for {len(items):,} items. "
                "Pass a Series or a dict by item id to give gold for only some items."
            )
        gold_labels = gold_labels.set_axis(items)
    labels, names = encode_labels(gold_labels)
    answers = pd.DataFrame({"item": to_index(gold_labels.index), "label": labels})[
        labels >= 0
    ].drop_duplicates()
    ids = to_index(answers["item"])
    validate_table(answers.set_axis(ids), "gold")
    if not items.is_unique:
        raise _build_duplicate_ids_error(items, "items")
    rows = find_indices(items, ids)
    if len(rows) and (rows < 0).all():
        raise InputError(
            f"No gold id ({format_values(ids, 3)}) is among the items ({format_values(items, 3)}). Use the same ids."
        )
    used_codes = answers["label"].to_numpy()[rows >= 0]
    used_names = names.take(np.unique(used_codes))
    if len(used_codes) > 1 and len(used_names) > 1 and (find_indices(classes, used_names) < 0).all():
        raise InputError(
            f"No gold label ({format_values(used_names)}) is among the classes ({format_values(classes)}). "
            "Spell them the same way."
        )
    merged = merge_classes(classes, used_names)
    codes[rows[rows >= 0]] = find_indices(merged, names)[used_codes]
    notes = []
    if (rows < 0).any():
        unknown_ids = ids[rows < 0]
        notes.append(
            emit_warning(
                f"Gold for {format_count(len(unknown_ids), 'unknown item')} is unused: {format_values(unknown_ids)}."
            )
        )
    if len(merged) > len(classes):
        notes.append(
            emit_warning(
                f"Only the gold labels use {format_values(merged[find_indices(classes, merged) < 0])}."
            )
        )
    return AlignedGold(codes, merged, tuple(notes))


def _build_duplicate_ids_error(ids: pd.Index, input_name: str) -> InputError:
    duplicates = ids[ids.duplicated()].unique()
    return InputError(
        f"The {input_name} have more than one row for {format_values(duplicates)}. Keep one row per id."
    )
