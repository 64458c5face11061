"""`NumberIssues`: the result of `find_label_issues` for numbers, and the policies on it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from labelkit.cleaning.actions import Actions, EditActions, Policy
from labelkit.cleaning.policies import Cleaned
from labelkit.confident.flags import FlaggedPartition
from labelkit.confident.issues import BaseIssues
from labelkit.core.arrays import BoolArray, FloatArray, IntArray
from labelkit.core.errors import InputError, format_count
from labelkit.core.partitions import InMemoryPartitions
from labelkit.kinds.rating.evidence import NumberEvidence
from labelkit.stats.sampling import (
    compute_sampling_keys,
)


@dataclass(frozen=True, eq=False)
class NumberPartition(FlaggedPartition):
    """Codes index the distinct values of the given, suggested and gold labels.

    Attributes:
        is_repaired: The labels that the policy "auto" replaces.
        predictions: The out-of-fold prediction of each label.
        error_type: The name of the data entry error, or "".
    """

    is_repaired: BoolArray = field(kw_only=True)
    predictions: FloatArray = field(kw_only=True)
    error_type: NDArray[np.object_] = field(kw_only=True)

    @property
    def suggested(self) -> IntArray:
        return np.where(
            self.estimate.flagged | self.is_repaired | (self.gold >= 0),
            self.estimate.alternative_label,
            self.given.codes,
        )

    @property
    def table(self) -> pd.DataFrame:
        return super().table.assign(
            error_type=self.given.expand_to_all_items(self.error_type, "").array,
            predicted=self.given.expand_to_all_items(self.predictions).array,
        )


@dataclass(frozen=True, eq=False)
class _NumberActions(EditActions):
    """Logs each changed row's type of error."""

    flags: NumberPartition

    def build_table(self) -> pd.DataFrame:
        table, flags = super().build_table(), self.flags
        is_adjusted = self.is_changed & ~flags.estimate.flagged
        causes = np.where(
            is_adjusted, "adjusted by the correction model fitted to the gold labels", flags.error_type
        )
        causes = flags.given.expand_to_all_items(np.where(self.is_changed, causes, ""), "").to_numpy()
        reasons = table["reason"].to_numpy(dtype=object, copy=True)
        reasons[causes != ""] += "; " + causes[causes != ""]
        return table.assign(reason=reasons)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class NumberIssues(BaseIssues[NumberPartition]):
    """The result of `find_label_issues` for numbers.

    Its `table` adds `error_type`, the name of a data entry error or "", and the out-of-fold `predicted` value.

    Attributes:
        method: The method that made the flags.
        estimated_errors: An estimate of how many labels are wrong. Unless `verified`, it omits the errors that
            are small or that the model has learned.
        error_range: Bounds on the proportion of wrong labels: a 95% interval if `verified`.
        tolerance: The largest difference from a gold label that is not an error; the median, if it varies by item.
        n_fixed: How many labels differ from their gold label by more than that.
        n_checked: The size of the random sample of gold labels.

    Examples:
        >>> import labelkit as lk
        >>> predictions = [60 + row / 3 for row in range(60)]
        >>> weights = [round(value + row % 3 - 1, 1) for row, value in enumerate(predictions)]
        >>> weights[5] *= 10
        >>> lk.find_label_issues(weights, predictions).ranked["error_type"].to_dict()
        {5: 'factor of ten: 10 times too large'}
    """

    tolerance: float
    _evidence: NumberEvidence
    _is_learned: bool
    _remaining_probability: FloatArray  # of an error after the policy "auto"

    @property
    def probabilities(self) -> pd.DataFrame:
        """Raises `InputError`, since numbers have no classes."""
        raise InputError(
            "Numbers have no class probabilities. See error_probability and predicted in issues.table."
        )

    @cached_property
    def error_types(self) -> pd.Series:
        """The number of flagged items by data entry error, the most frequent first."""
        table = self.table
        return table.loc[table["flagged"] & (table["error_type"] != ""), "error_type"].value_counts()

    def _build_gain_rows(self) -> pd.DataFrame:
        """The `error_probability` is that of the label after the policy "auto"."""
        partition, probability = self._partition, self._remaining_probability
        items, has_gold = partition.given.items, partition.gold >= 0
        is_named = partition.is_repaired & (partition.error_type != "")
        gain = np.where(is_named, probability, partition.estimate.error_probability)
        columns = {
            "gain": gain + 1e-9 * compute_sampling_keys(items, seed=0),
            "error_probability": probability,
        }
        return pd.DataFrame(columns, items)[~has_gold]

    @property
    def _corrected_count(self) -> int:
        return int((self._partition.is_repaired & (self._partition.gold < 0)).sum()) * self._is_learned

    def apply_policy(self, policy: Policy) -> Cleaned:
        """Implement `labelkit.apply_policy`. "auto" repairs data entry errors and applies a learned correction."""
        partition = self._partition
        is_eligible = partition.is_repaired if policy == "auto" else partition.estimate.flagged
        is_protected = np.zeros(len(is_eligible), dtype=bool)
        actions = _NumberActions(
            partition, "relabel" if policy == "auto" else policy, is_eligible, is_protected
        )
        return Cleaned(self._explain_policy(policy, actions), InMemoryPartitions([actions]))

    def _explain_policy(self, policy: Policy, actions: Actions) -> str:
        changed_count, gold_count = int(actions.is_changed.sum()), int(actions.is_corrected.sum())
        rows = format_count(changed_count, "row")
        if policy != "auto":
            verb = {"drop": "Dropped", "relabel": "Relabeled", "reweight": "Reweighted"}[policy]
            return f"{verb} {rows} with the policy {policy!r}."
        gold_text = f" and applied the gold label to {format_count(gold_count, 'row')}" if gold_count else ""
        if not changed_count:
            return f"Kept every row{gold_text}: there is not enough evidence to identify wrong labels."
        if self._is_learned:
            return (
                f"Relabeled {rows}{gold_text}: a model fitted to the gold labels predicts the errors in "
                "cross-validation."
            )
        return f"Relabeled {rows}{gold_text}: each has a data entry error, such as a sentinel value or a wrong unit."

    def _rank_by_error_probability(
        self, select_rows: Callable[[FlaggedPartition], BoolArray]
    ) -> pd.DataFrame:
        is_selected = self._partition.given.expand_to_all_items(
            select_rows(self._partition), False
        ).to_numpy()
        return self.table[is_selected].sort_values("error_probability", ascending=False, kind="stable")

    def __repr__(self) -> str:
        return (
            f"NumberIssues({self.method}: {format_count(len(self._evidence.values), 'item')}, "
            f"an estimated {self.estimated_errors:,.0f} wrong, {self.n_flagged:,} flagged)"
        )
