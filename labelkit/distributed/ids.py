"""Additive sets of distinct values, and gold labels that each partition looks up by item id."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from labelkit.core.arrays import IntArray
from labelkit.core.errors import InputError
from labelkit.core.partitions import Partitions
from labelkit.data.alignment import AlignedGold, align_gold, to_label_series
from labelkit.data.codes import find_indices, to_index


@dataclass(frozen=True, eq=False)
class DistinctRows:
    """A set of rows, whose `+` is the union."""

    rows: pd.DataFrame

    def __add__(self, other: DistinctRows) -> DistinctRows:
        non_empty = [rows for rows in (self.rows, other.rows) if len(rows)] or [self.rows]
        return DistinctRows(pd.concat(non_empty, ignore_index=True).drop_duplicates())


def find_gold_items(labels: Iterable[Any], items: Partitions[pd.Index]) -> pd.Index:
    """Return the ids among `items` that occur in any of `labels`, each a Series, a DataFrame, a dict or None."""
    gold_inputs = [gold for gold in labels if gold is not None]
    if not gold_inputs:
        return pd.Index([], name="item")
    if not all(isinstance(gold, pd.Series | pd.DataFrame | dict) for gold in gold_inputs):
        raise InputError("On Dask, gold labels must be a pandas Series or a dict, by item id.")
    gold_ids = [to_index(to_label_series(gold, "gold labels").index).unique() for gold in gold_inputs]

    def select_gold_ids(ids: pd.Index) -> DistinctRows:
        # The first id is kept as an example for the error that no gold id matches.
        is_selected = np.any(
            [np.arange(len(ids)) == 0, *(find_indices(gold, ids) >= 0 for gold in gold_ids)], axis=0
        )
        return DistinctRows(pd.DataFrame({"item": ids[is_selected]}))

    return to_index(items.sum(select_gold_ids).rows["item"])


@dataclass(frozen=True, eq=False)
class GoldById:
    """Gold labels, which are few enough to send to every worker. `codes` index `classes`."""

    items: pd.Index
    codes: IntArray
    classes: pd.Index
    notes: tuple[str, ...] = ()

    @classmethod
    def from_gold(cls, gold: Any, items: Partitions[pd.Index], classes: pd.Index) -> GoldById:
        """Encode the gold labels of the items that a cluster holds.

        Args:
            gold: Labels by item id, or None.
            items: The item ids of each partition.
            classes: The known classes. Classes that only `gold` uses are added.
        """
        gold_items = find_gold_items([gold], items)
        aligned = align_gold(gold, gold_items, classes)
        return cls(gold_items, aligned.codes, aligned.classes, aligned.notes)

    def get_codes(self, items: pd.Index) -> IntArray:
        """Return the gold class of each of `items`, or -1."""
        return (
            np.append(self.codes, -1)[find_indices(self.items, items)]
            if len(self.codes)
            else np.full(len(items), -1)
        )

    def recode_classes(self, classes: pd.Index) -> GoldById:
        """Return the same labels, with codes that index `classes`."""
        return replace(
            self, codes=AlignedGold(self.codes, self.classes).recode_labels(classes), classes=classes
        )
