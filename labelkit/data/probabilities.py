"""A model's class probabilities, joined to items and classes and checked, without copying them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import scipy  # loads `optimize`, which is slow to import, on first use
from scipy import sparse

from labelkit.core.arrays import FloatArray, IntArray, sum_rows
from labelkit.core.errors import InputError, format_count, format_values
from labelkit.core.partitions import MAX_PARTITION_CELLS, split_range
from labelkit.data.alignment import find_rows, set_item_index
from labelkit.data.codes import find_indices, merge_classes, to_index

SUM_TOLERANCE = 0.02  # admits half precision, and probabilities saved with two decimals
MIN_COLUMN_ORDER_ROWS = 10


@dataclass(frozen=True, eq=False)
class Probabilities:
    """A view of the user's matrix, which may be memory-mapped, with a row per item and a column per class.

    Attributes:
        rows: The matrix's row for each item, and then for each of `other_items`; None for the same order.
        columns: The matrix's column for each class; None for the same order.
        has_named_columns: Whether the columns were matched by name, so that their order needs no validation.
    """

    values: FloatArray
    items: pd.Index
    classes: pd.Index
    other_items: pd.Index
    rows: IntArray | None = None
    columns: IntArray | None = None
    has_named_columns: bool = True

    def get_rows(self, items: slice | IntArray) -> FloatArray:
        """Return the rows at the indices `items` as a contiguous float array, with columns in class order."""
        rows = items if self.rows is None else self.rows[items]
        values = np.asarray(self.values)
        # `take` is the faster way to gather rows, but it would copy a matrix that is stored by column.
        block = (
            values.take(rows, axis=0)
            if isinstance(rows, np.ndarray) and values.flags.c_contiguous
            else values[rows]
        )
        if self.columns is not None:
            block = block[:, self.columns]
        return np.ascontiguousarray(block, dtype=np.float64 if block.itemsize >= 8 else np.float32)

    def add_classes(self, classes: pd.Index) -> Probabilities:
        """Return probabilities that also cover `classes`, with 0 for each new one. That copies the matrix."""
        merged = merge_classes(self.classes, classes)
        if len(merged) == len(self.classes):
            return self
        rows = self.get_rows(slice(len(self.items)))
        values = np.zeros((len(rows), len(merged)), rows.dtype)
        values[:, find_indices(merged, self.classes)] = rows
        return Probabilities(
            values, self.items, merged, self.items[:0], has_named_columns=self.has_named_columns
        )

    def get_cells(self, items: IntArray, classes: IntArray) -> FloatArray:
        """Return the probability at each pair of indices in `items` and `classes`."""
        rows = items if self.rows is None else self.rows[items]
        columns = classes if self.columns is None else self.columns[classes]
        values = np.asarray(self.values)
        return (
            values.take(rows * values.shape[1] + columns)
            if values.flags.c_contiguous
            else values[rows, columns]
        )

    def get_column(self, code: int) -> FloatArray:
        """Return the probability of class `code` for each of `items`."""
        values = np.asarray(self.values)[:, code if self.columns is None else self.columns[code]]
        return values[: len(self.items)] if self.rows is None else values[self.rows[: len(self.items)]]

    def split_rows(self, row_count: int) -> list[slice]:
        # Each partition returns tables of all classes, so partitions are larger with many classes.
        return split_range(
            row_count, MAX_PARTITION_CELLS // min(len(self.classes), 100 + len(self.classes) // 8)
        )

    def get_validated_rows(self, items: slice) -> FloatArray:
        """Return `get_rows(items)`, or raise `InputError` if a row is not a distribution."""
        block = self.get_rows(items)
        sums = sum_rows(block)
        if not (block.min() >= 0 and sums.min() > 1 - SUM_TOLERANCE and sums.max() < 1 + SUM_TOLERANCE):
            raise self.build_invalid_rows_error()
        return block

    def build_invalid_rows_error(self) -> InputError:
        ids = self.items.append(self.other_items)
        blocks = map(self.get_rows, self.split_rows(len(ids)))
        minimums, sums = np.hstack([(block.min(axis=1), sum_rows(block)) for block in blocks])
        if (is_invalid := ~np.isfinite(sums)).any():
            problem, remedy = "are missing or infinite", "Fill them in, or leave those items out."
        elif (is_invalid := minimums < 0).any():
            problem, remedy = "are negative", "If they are logits, apply softmax first."
        else:
            is_invalid = np.abs(sums - 1) >= SUM_TOLERANCE
            problem, remedy = (
                "do not sum to 1",
                "Give a probability for every class, not scores or percentages.",
            )
        rows = format_count(int(is_invalid.sum()), "row")
        return InputError(
            f"The probabilities {problem} in {rows}: {format_values(ids[is_invalid])}. {remedy}"
        )


def reject_model_options(pred_probs: Any, features: Any, classifier: Any, groups: Any) -> None:
    """Raise `InputError` if `pred_probs` is given with an argument that only serves to fit a model."""
    if pred_probs is not None and not (features is None and classifier is None and groups is None):
        raise InputError(
            "With pred_probs, labelkit fits no model, so features, a classifier or groups would have no effect."
        )


def align_probabilities(
    pred_probs: Any, items: pd.Index, all_items: pd.Index, classes: pd.Index
) -> Probabilities:
    """Join probabilities to items and classes. Columns for classes that no label uses add those classes."""
    table = _to_matrix(set_item_index(pred_probs))
    return build_probabilities(table, items, *find_rows(table, items, all_items, "probabilities"), classes)


def _to_matrix(table: Any) -> Any:
    if not isinstance(table, pd.DataFrame | np.ndarray):
        table = np.asarray(table)
    if table.ndim != 2:
        raise InputError(
            f"The probabilities need a row per item and a column per class, but have shape {table.shape}. "
            "With two classes, give both columns."
        )
    return table


def build_probabilities(
    table: Any, items: pd.Index, rows: IntArray, other_items: pd.Index, classes: pd.Index
) -> Probabilities:
    """Align as `align_probabilities` does, given the `rows` and `other_items` from `find_rows`."""
    table = _to_matrix(table)
    values = table.to_numpy() if isinstance(table, pd.DataFrame) else table
    if values.dtype.kind != "f":
        try:
            values = values.astype(np.float64)
        except (TypeError, ValueError) as error:
            raise InputError(f"The probabilities must all be numbers: {error}.") from error
    names = _get_column_names(table, classes)
    if names is None:
        classes, columns = _infer_positional_classes(classes, table.shape[1]), None
    else:
        classes = merge_classes(classes, names)
        columns = find_indices(names, classes)
    return Probabilities(
        values,
        items,
        classes,
        other_items,
        _drop_identity_order(rows),
        _drop_identity_order(columns),
        names is not None,
    )


def _drop_identity_order(indices: IntArray | None) -> IntArray | None:
    return None if indices is None or (indices[1:] > indices[:-1]).all() else indices


def has_column_names(table: Any) -> bool:
    """Test whether `table` is a DataFrame with columns other than the default RangeIndex."""
    if not isinstance(table, pd.DataFrame):
        return False
    return not (
        isinstance(table.columns, pd.RangeIndex) and table.columns.equals(pd.RangeIndex(table.shape[1]))
    )


def _get_column_names(table: Any, classes: pd.Index) -> pd.Index | None:
    if not has_column_names(table):
        return None
    names = to_index(table.columns)
    if not names.is_unique or (find_indices(names, classes) < 0).any():
        raise InputError(
            f"The probabilities need one column for each class ({format_values(classes, 10)}), "
            f"but their columns are {format_values(names, 10)}. Name the columns after the classes."
        )
    return names


def _infer_positional_classes(classes: pd.Index, width: int) -> pd.Index:
    if width == len(classes):
        return classes
    numbered = pd.Index(np.arange(width), name="label")
    if classes.dtype.kind in "iuf" and classes.isin(numbered).all():
        return numbered
    raise InputError(
        f"The probabilities have {format_count(width, 'column')}, but there are {len(classes):,} classes "
        f"({format_values(classes, 10)}). Give a column per class in that order, or a DataFrame named by class."
    )


def sum_probabilities_by_label(block: FloatArray, labels: IntArray) -> FloatArray:
    """Sum the rows of `block` by `labels`, giving shape (class_count, class_count)."""
    members = (np.ones(len(block), dtype=block.dtype), labels, np.arange(len(block) + 1))
    return np.asarray(sparse.csc_array(members, shape=block.shape[::-1]) @ block, dtype=np.float64)


def validate_column_order(probability_sums: FloatArray, class_counts: IntArray, classes: pd.Index) -> None:
    """Raise `InputError` if another column order fits far better; see `sum_probabilities_by_label`."""
    common = np.flatnonzero(class_counts >= MIN_COLUMN_ORDER_ROWS)
    lift = (
        probability_sums / np.maximum(class_counts, 1)[:, None]
        - probability_sums.sum(axis=0) / class_counts.sum()
    )[np.ix_(common, common)]
    best = scipy.optimize.linear_sum_assignment(lift, maximize=True)[1]
    moved = np.flatnonzero(best != np.arange(len(common)))
    gain = (lift[moved, best[moved]] - lift[moved, moved]).sum()
    # Under heavy noise a model can mix up two classes by itself, so a partial swap must gain more.
    min_gain = len(moved) * (0.25 if lift.trace() > 0.2 * lift[np.arange(len(best)), best].sum() else 0.1)
    if gain > max(min_gain, np.sqrt((1 / class_counts[common[moved]]).sum() * 2 * len(moved))):
        order = np.arange(len(classes))
        order[common[best]] = common
        raise InputError(
            f"The probability columns seem to be in the order {format_values(classes.take(order), 20)}, "
            f"but an array is read in sorted class order: {format_values(classes, 20)}. "
            "Reorder them, or pass a DataFrame with the classes as column names."
        )
