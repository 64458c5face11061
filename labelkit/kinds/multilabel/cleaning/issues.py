"""`LabelSetIssues`: the extra and missing classes that were found, under the user's own ids and class names."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from labelkit.cleaning.actions import Policy
from labelkit.cleaning.partial_edits import apply_edit_policy
from labelkit.cleaning.policies import Cleaned
from labelkit.confident.issues import BaseIssues
from labelkit.core.arrays import BoolArray, FloatArray, IntArray
from labelkit.core.errors import format_count
from labelkit.correction.evidence import compute_item_keys
from labelkit.kinds.multilabel.cleaning.noise import compute_set_errors

if TYPE_CHECKING:  # this loads scikit-learn
    from labelkit.kinds.multilabel.cleaning.find import LabelSetEvidence


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class LabelSetIssues(BaseIssues):
    """The result of `find_label_issues` for label sets: each item's flag in `table`, and each class in `cells`.

    A label is a sorted tuple of classes. An item is flagged if any of its classes is.

    Attributes:
        method: The method that made the flags.
        estimated_errors: An estimate of how many label sets are wrong. Unless `verified`, it omits the errors
            that the model has learned. NaN if no class is assessed.
        error_range: Bounds on the proportion of wrong label sets. If `verified`, a 95% interval. Otherwise the
            low end counts the gold labels that differ, and the high end is 1.
        n_fixed: How many of those wrong label sets have a gold label.
        n_checked: The size of the random sample of gold labels.
        not_assessed: Classes that have too few rows, or that the model cannot predict, unless a random
            sample of gold labels provides the evidence.

    Examples:
        >>> import labelkit as lk
        >>> labels = [{"cat"}] * 30 + [{"cat", "dog"}] * 30 + [{"dog"}] * 30
        >>> pred_probs = [[0.98, 0.02]] * 29 + [[0.98, 0.98]] * 31 + [[0.02, 0.98]] * 30
        >>> lk.find_label_issues(labels, pred_probs).table["error_probability"].idxmax()
        29
    """

    not_assessed: pd.Index
    _evidence: LabelSetEvidence
    _posterior: FloatArray  # labeled items × classes
    _is_flagged_cell: BoolArray
    _is_changed_cell: BoolArray  # by the policy "auto"
    _auto_labels: IntArray  # the codes of the label sets after those changes

    @cached_property
    def probabilities(self) -> pd.DataFrame:
        """Items × classes: the probability that each class applies. It is missing for an item without a label."""
        given = self._partition.given
        table = np.full((len(given.all_items), len(self.classes)), np.nan)
        table[given.has_label] = self._posterior
        return pd.DataFrame(table, given.all_items, self.classes, copy=False)

    @cached_property
    def cells(self) -> pd.DataFrame:
        """A row per flagged class of an item, most likely wrong first.

        The columns are item, class, issue ("missing" or "extra") and error_probability.
        """
        rows, columns = np.nonzero(self._is_flagged_cell)
        is_extra = self._evidence.cells.given[rows, columns]
        table = {
            "item": self._partition.given.items[rows].to_flat_index(),
            "class": self.classes[columns],
            "issue": np.where(is_extra, "extra", "missing"),
            "error_probability": np.abs(is_extra - self._posterior[rows, columns]),
        }
        return pd.DataFrame(table).sort_values(
            "error_probability", ascending=False, kind="stable", ignore_index=True
        )

    @cached_property
    def by_class(self) -> pd.DataFrame:
        """By class, noisiest first: the items given it, the estimated extra and missing labels, and the flags."""
        given = self._evidence.cells.given
        columns = {
            "items": given.sum(axis=0),
            "extra": (1 - self._posterior).sum(axis=0, where=given),
            "missing": self._posterior.sum(axis=0, where=~given),
            "flagged": self._is_flagged_cell.sum(axis=0),
            "assessed": ~self.classes.isin(self.not_assessed),
        }
        table = pd.DataFrame(columns, self.classes)
        return table.iloc[np.argsort(-(columns["extra"] + columns["missing"]), kind="stable")]

    def _build_gain_rows(self) -> pd.DataFrame:
        """The `gain` is the probability that the current label set is wrong."""
        items, has_gold = self._partition.given.items, self._partition.gold >= 0
        error = compute_set_errors(self._evidence.cells.given ^ self._is_changed_cell, self._posterior)
        gain = error + 1e-9 * compute_item_keys(items)
        return pd.DataFrame({"gain": gain, "error_probability": error}, items)[~has_gold]

    def apply_policy(self, policy: Policy) -> Cleaned:
        """Apply `policy`, as `labelkit.apply_policy` does."""
        auto_reason = "the model separates those classes well, and confidently predicts other labels"
        return apply_edit_policy(self._partition, self._auto_labels, policy, "classes", auto_reason)

    def _get_notebook_tables(self) -> dict[str, pd.DataFrame]:
        return {"Top label issues": self.ranked, "Noisiest classes": self.by_class}

    def __repr__(self) -> str:
        sizes = f"{format_count(len(self._posterior), 'item')}, {format_count(len(self.classes), 'class')}"
        return f"LabelSetIssues({self.method}: {sizes}, {self.n_flagged:,} flagged)"
