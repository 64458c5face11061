"""Interpretable conditions on table columns, and the binning that generates them."""

import operator
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import pandas as pd

from labelkit.core.arrays import BoolArray, IntArray
from labelkit.models.columns import convert_to_floats, infer_column_type
from labelkit.models.dates import infer_dayfirst, parse_dates

MAX_BIN_COUNT = 32
_COMPARISON_OPERATORS = {"<=": operator.le, ">": operator.gt, "=": operator.eq}


@dataclass(frozen=True)
class Condition:
    """A predicate on one column. `dayfirst` is the date order of the table that it was found in."""

    column: Any
    relation: Literal["<=", ">", "=", "is missing"]
    value: Any = None
    dayfirst: bool | None = field(default=None, repr=False, compare=False)

    def __str__(self) -> str:
        if self.relation == "is missing":
            return f"{self.column} is missing"
        value = self.value.date() if isinstance(self.value, pd.Timestamp) else self.value
        return f"{self.column} {self.relation} {f'{value:.12g}' if isinstance(value, float) else value}"

    def compute_mask(self, table: pd.DataFrame) -> BoolArray:
        """Compute the mask of the rows of `table` that satisfy the condition."""
        column = table[self.column]
        if self.relation == "is missing":
            return np.asarray(column.isna())
        if isinstance(self.value, pd.Timestamp):
            column = parse_dates(column, infer_dayfirst(column, self.dayfirst)).dt.floor("D")
        return np.asarray(_COMPARISON_OPERATORS[self.relation](column, self.value).fillna(False), dtype=bool)


def evaluate_conditions(conditions: tuple[Condition, ...], table: pd.DataFrame) -> BoolArray:
    """Compute the mask of the rows of `table` that satisfy all `conditions`."""
    return np.all([condition.compute_mask(table) for condition in conditions], axis=0)


@dataclass(frozen=True, eq=False)
class BinnedColumn:
    """A column as bin codes, where bin 0 holds the missing values.

    `condition_masks[c, b]` is True if `conditions[c]` holds in bin b.
    """

    codes: IntArray
    conditions: list[Condition]
    condition_masks: BoolArray


def bin_column(column: pd.Series, *, include_ids: bool = False) -> BinnedColumn | None:
    """Bin `column`, or return None if its type has no conditions. `include_ids` bins numeric ids too."""
    column_type = infer_column_type(column)
    if column_type == "id" and include_ids and pd.api.types.is_numeric_dtype(column):
        column_type = "number"
    if column_type == "date":
        dayfirst = infer_dayfirst(column)
        days = convert_to_floats(parse_dates(column, dayfirst) - pd.Timestamp(0, tz="UTC")) // 86_400
        edges = np.unique(np.floor(_compute_bin_edges(days, rounded=False)))
        dates = [pd.Timestamp(edge, unit="D", tz="UTC") for edge in edges]
        return _bin_by_edges(column, days, edges, dates, dayfirst)
    if column_type == "number" and column.nunique() > 2 and not pd.api.types.is_timedelta64_dtype(column):
        numbers = convert_to_floats(column)
        edges = _compute_bin_edges(numbers, rounded=True)
        return _bin_by_edges(column, numbers, edges, edges.tolist())
    return _bin_by_value(column) if column_type in ("number", "category") else None


def bin_columns(frame: pd.DataFrame, *, include_ids: bool = False) -> dict[Any, BinnedColumn]:
    """Bin each column as `bin_column` does. A text column is binned by length.

    Args:
        frame: A row per item.
        include_ids: Passed to `bin_column`.

    Returns:
        The binned columns by name, without those for which `bin_column` returns None.
    """
    binned = {}
    for name, column in frame.items():
        if infer_column_type(column) == "text":
            lengths = column.astype(str).str.len().where(column.notna())
            column = lengths.astype(float).rename(f"length of {name}")
        binned[name] = bin_column(column, include_ids=include_ids)
    return {name: column for name, column in binned.items() if column is not None}


def _compute_bin_edges(numbers: np.ndarray, *, rounded: bool) -> np.ndarray:
    present = np.sort(numbers[~np.isnan(numbers)])
    distinct = np.unique(present)
    if len(distinct) <= 2 * MAX_BIN_COUNT:
        return np.asarray(distinct[:-1])
    edges = np.unique(present[np.arange(1, 2 * MAX_BIN_COUNT) * len(present) // (2 * MAX_BIN_COUNT)])
    if rounded and len(edges) > 1:  # to the minimum precision that keeps adjacent edges distinct
        digits = -np.floor(np.log10(np.gradient(edges))).astype(int)
        edges = np.unique(
            [round(float(edge), int(digit_count)) for edge, digit_count in zip(edges, digits, strict=True)]
        )
    return np.asarray(edges)


def _bin_by_edges(
    column: pd.Series,
    numbers: np.ndarray,
    edges: np.ndarray,
    edge_values: list[Any],
    dayfirst: bool | None = None,
) -> BinnedColumn:
    codes = np.where(np.isnan(numbers), 0, np.searchsorted(edges, numbers) + 1)
    bins, last_below = np.arange(len(edges) + 2), np.arange(1, len(edges) + 1)[:, None]
    conditions = [Condition(column.name, "<=", edge, dayfirst) for edge in edge_values]
    conditions += [Condition(column.name, ">", edge, dayfirst) for edge in edge_values]
    masks = np.vstack([(bins > 0) & (bins <= last_below), bins > last_below, bins == 0])
    return BinnedColumn(codes.astype(np.uint8), [*conditions, Condition(column.name, "is missing")], masks)


def _bin_by_value(column: pd.Series) -> BinnedColumn:
    levels = pd.Index(column.value_counts().index[: 4 * MAX_BIN_COUNT].tolist(), tupleize_cols=False)
    level_indices = levels.get_indexer(column)
    codes = np.where(column.isna(), 0, np.where(level_indices >= 0, level_indices, len(levels)) + 1)
    conditions = [Condition(column.name, "=", level) for level in levels]
    masks = np.eye(len(levels) + 1, len(levels) + 2, dtype=bool)
    return BinnedColumn(codes.astype(np.uint8), [Condition(column.name, "is missing"), *conditions], masks)
