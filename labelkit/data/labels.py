"""One given label per item, as codes."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from labelkit.core.arrays import BoolArray, IntArray
from labelkit.core.errors import InputError, emit_warning, format_values
from labelkit.data.alignment import set_item_index, to_label_series
from labelkit.data.codes import encode_labels, find_indices, fold_text
from labelkit.data.tables import to_pandas

NO_LABELS_MESSAGE = "There are no labels: the table has no rows, or every label is empty."


@dataclass(frozen=True, eq=False)
class Labels:
    """`codes` and `items` cover the items that have a label; `has_label` marks them among `all_items`.

    `is_nullable` gives decoded labels a nullable dtype, because another partition has missing values.
    """

    codes: IntArray
    classes: pd.Index
    items: pd.Index
    all_items: pd.Index
    has_label: BoolArray
    is_nullable: bool = False

    @classmethod
    def from_complete_codes(cls, codes: IntArray, classes: pd.Index, items: pd.Index) -> Labels:
        """Build labels from `codes`, which hold an index into `classes` for every one of `items`."""
        return cls(codes, classes, items, items, np.ones(len(items), dtype=bool))

    @classmethod
    def from_codes(cls, codes: IntArray, classes: pd.Index, items: pd.Index) -> Labels:
        """Build labels from `codes`, an index into `classes` for each of `items`, or -1 without a label."""
        has_label = codes >= 0
        if has_label.all():
            return cls.from_complete_codes(codes, classes, items)
        return cls(codes[has_label], classes, items[has_label], items, has_label)

    @property
    def missing_count(self) -> int:
        return len(self.all_items) - len(self.items)

    def recode_classes(self, classes: pd.Index) -> Labels:
        """Return the labels coded by `classes`, a superset of the current classes."""
        if classes.equals(self.classes):
            return self
        return replace(self, codes=find_indices(classes, self.classes)[self.codes], classes=classes)

    def decode_labels(self, codes: IntArray) -> pd.Series:
        """Return class names over `all_items`, from `codes` over `items`."""
        names = pd.Series(self.classes.take(codes), copy=False)
        if (self.missing_count or self.is_nullable) and names.dtype.kind in "iub":
            names = names.convert_dtypes()  # or the missing values would turn labels into floats
        return self.expand_to_all_items(names)

    def expand_to_all_items(self, values: Any, fill_value: Any = np.nan) -> pd.Series:
        """Return a Series over `all_items` from `values` over `items`, with `fill_value` elsewhere."""
        series = pd.Series(values, copy=False)
        if self.missing_count:
            series = series.set_axis(np.flatnonzero(self.has_label)).reindex(
                range(len(self.has_label)), fill_value=fill_value
            )
        series.index = self.all_items
        return series


def warn_similar_classes(classes: pd.Index) -> list[str]:
    """Warn of `classes` that differ only in case, whitespace or type, and return the warning as notes."""
    if classes.dtype.kind in "iufb":
        return []
    similar_classes = classes[pd.Index([fold_text(str(name)) for name in classes]).duplicated(keep=False)]
    names = format_values(similar_classes, 8)
    note = f"These labels differ only in case, space or type, and count as different classes: {names}."
    return [emit_warning(note)] if len(similar_classes) else []


def build_labels(labels: Any, index_source: Any = None) -> Labels:
    """Encode `labels`. A bare sequence takes its ids from the rows of `index_source`, if it is a pandas object."""
    given = build_partition_labels(labels, index_source)
    if not len(given.codes):
        raise InputError(NO_LABELS_MESSAGE)
    return given


def build_partition_labels(labels: Any, index_source: Any) -> Labels:
    """Encode `labels` as `build_labels` does, for a partition, which may have no label.

    Args:
        labels: A label per row, in any form that `to_label_series` accepts.
        index_source: If it is a pandas object and `labels` have no ids, its index supplies them.
    """
    labels = to_pandas(labels)
    series, index_source = to_label_series(labels, "labels"), set_item_index(index_source)
    ids = series.index
    if not isinstance(labels, pd.Series | pd.DataFrame | Mapping) and isinstance(
        index_source, pd.Series | pd.DataFrame
    ):
        if len(index_source) != len(series):
            raise InputError(f"There are {len(series):,} labels for a table of {len(index_source):,} rows.")
        ids = index_source.index
    return Labels.from_codes(*encode_labels(series), ids)
