"""The action that a policy takes on each row, and the reason that is logged for it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Literal

import numpy as np
import pandas as pd

from labelkit.confident.flags import FlaggedPartition, Flags, get_flagged_partitions
from labelkit.core.arrays import BoolArray, FloatArray, IntArray
from labelkit.core.partitions import Partitions

type Policy = Literal["auto", "drop", "relabel", "reweight"]

MIN_KEPT_ROWS_PER_CLASS = 3

_UNCHANGED_REASON = "flagged, but the given label is still the most probable"
_PROTECTED_REASON = "flagged, but kept because its class has too few other rows"
_NO_BENEFIT_REASON = "flagged, but no evidence that a change improves accuracy"
_CORRECTED_REASON = "differs from the gold label"
# Each percentage is its own index. A lookup is many times faster than formatting one per row.
_REASONS = [
    *(f"error probability {percent}%" for percent in range(100)),
    *(
        f"error probability {percent}%, from the correction model fitted to the gold labels"
        for percent in range(100)
    ),
    "",
    _UNCHANGED_REASON,
    _PROTECTED_REASON,
    _NO_BENEFIT_REASON,
    _CORRECTED_REASON,
]


@dataclass(frozen=True, eq=False)
class Actions:
    """What a policy does to the labeled items of a partition.

    Attributes:
        is_eligible: The flagged items that the policy may change.
        is_protected: The flagged items that stay so that their class keeps `MIN_KEPT_ROWS_PER_CLASS` rows.
        class_weights: By class, the weight of an item that "drop" keeps.
    """

    flags: FlaggedPartition
    policy: Policy
    is_eligible: BoolArray
    is_protected: BoolArray
    class_weights: FloatArray | None = None

    @cached_property
    def is_changed(self) -> BoolArray:
        flags = self.flags
        is_selected = self.is_eligible & (flags.gold < 0) & ~self.is_protected
        return (
            is_selected & (flags.suggestion_probability > 1 - flags.estimate.error_probability)
            if self.policy == "relabel"
            else is_selected
        )

    @property
    def is_corrected(self) -> BoolArray:
        return self.flags.estimate.flagged & (self.flags.gold >= 0)

    @property
    def is_relabelled(self) -> BoolArray:
        return self.is_corrected | (self.is_changed & (self.policy == "relabel"))

    @property
    def is_kept(self) -> BoolArray:
        return ~(self.is_changed & (self.policy == "drop"))

    @property
    def labels(self) -> IntArray:
        return np.where(self.is_relabelled, self.flags.estimate.alternative_label, self.flags.given.codes)

    @property
    def weights(self) -> FloatArray:
        if self.class_weights is not None:
            return self.class_weights[self.labels] * self.is_kept
        return np.where(
            self.is_changed & (self.policy == "reweight"), 1 - self.flags.estimate.error_probability, 1.0
        )

    def build_table(self) -> pd.DataFrame:
        given, (error, _, _, flagged) = self.flags.given, self.flags.estimate
        reason = np.where(flagged, _REASONS.index(_UNCHANGED_REASON), _REASONS.index(""))
        reason[self.is_changed] = np.nan_to_num(100 * error[self.is_changed]).round().clip(max=99)
        if self.flags.is_correctable is not None:
            reason[self.is_changed & self.flags.is_correctable] += 100
        for mask, text in [
            (self.is_protected, _PROTECTED_REASON),
            (flagged & ~self.is_eligible, _NO_BENEFIT_REASON),
            (self.is_corrected, _CORRECTED_REASON),
        ]:
            reason[mask] = _REASONS.index(text)
        action = np.select([self.is_corrected, self.is_changed], [1, 2], 0)
        columns = {
            "label": given.decode_labels(self.labels).array,
            "weight": given.expand_to_all_items(self.weights, 1.0).to_numpy(),
            "kept": given.expand_to_all_items(self.is_kept, True).to_numpy(),
            "action": pd.Index(["keep", "relabel", self.policy]).take(given.expand_to_all_items(action, 0)),
            "reason": pd.Index(_REASONS).take(given.expand_to_all_items(reason, _REASONS.index(""))),
        }
        return pd.DataFrame(columns, given.all_items)

    def build_log(self) -> pd.DataFrame:
        given = self.flags.given
        table = self.build_table().assign(given=given.decode_labels(given.codes).array)
        return table.loc[table["reason"] != "", ["action", "given", "label", "weight", "reason"]]


@dataclass(frozen=True, eq=False)
class EditActions(Actions):
    """Changes every eligible row without gold, for kinds whose error model has already selected the edits."""

    @cached_property
    def is_changed(self) -> BoolArray:
        return self.is_eligible & (self.flags.gold < 0)

    @property
    def is_corrected(self) -> BoolArray:
        """A gold label replaces the given one even if that counts as correct, such as within a tolerance."""
        return np.asarray((self.flags.gold >= 0) & (self.flags.gold != self.flags.given.codes))


def select_no_rows(part: FlaggedPartition) -> BoolArray:
    """Return an all-false mask over the labeled items of `part`."""
    return np.zeros(len(part.gold), dtype=bool)


def build_actions(
    flags: Flags, policy: Policy, select_eligible: Callable[[FlaggedPartition], BoolArray]
) -> Partitions[Actions]:
    """Apply `policy` to the rows of `flags` that `select_eligible` marks, except gold and protected rows.

    Returns:
        The actions on each partition.
    """
    partitions = get_flagged_partitions(flags)
    limits = _compute_protection_limits(partitions)
    actions = partitions.map(
        lambda part: Actions(part, policy, select_eligible(part), _find_protected_rows(limits, part))
    )
    if policy != "drop":
        return actions
    # A class weighs as much as its kept rows plus the dropped rows that are estimated to belong to it.
    kept_counts, dropped_counts = actions.sum(_count_kept_and_dropped)
    weights = (
        (1 + dropped_counts / np.maximum(kept_counts, 1))
        * kept_counts.sum()
        / (kept_counts + dropped_counts * (kept_counts > 0)).sum()
    )
    return actions.map(partial(replace, class_weights=weights))


def _build_candidate_table(part: FlaggedPartition) -> pd.DataFrame:
    rows = np.flatnonzero(part.estimate.flagged & (part.gold < 0))
    return pd.DataFrame(
        {"label": part.given.codes[rows], "error": part.estimate.error_probability[rows], "row": rows}
    )


def _select_lowest_error(candidates: pd.DataFrame, quotas: IntArray) -> pd.DataFrame:
    ranked = candidates[quotas[candidates["label"]] > 0].sort_values(["error", "row"])
    return ranked[ranked.groupby("label").cumcount().to_numpy() < quotas[ranked["label"]]]


def _compute_protection_limits(partitions: Partitions[FlaggedPartition]) -> pd.DataFrame | None:
    """Find the error probability and row of the last protected item in each class that has too few unflagged rows."""

    def count_rows(part: FlaggedPartition) -> IntArray:
        codes, class_count = part.given.codes, len(part.given.classes)
        return np.array(
            [np.bincount(subset, minlength=class_count) for subset in (codes, codes[~part.estimate.flagged])]
        )

    sizes, unflagged_counts = partitions.sum(count_rows)
    quotas = (sizes // 2).clip(1, MIN_KEPT_ROWS_PER_CLASS) - unflagged_counts
    if (quotas <= 0).all():
        return None
    protected = _select_lowest_error(
        pd.concat(partitions.gather(lambda part: _select_lowest_error(_build_candidate_table(part), quotas))),
        quotas,
    )
    return protected.drop_duplicates("label", keep="last")


def _find_protected_rows(limits: pd.DataFrame | None, part: FlaggedPartition) -> BoolArray:
    is_protected = select_no_rows(part)
    if limits is not None:
        candidates = _build_candidate_table(part).merge(limits, on="label", suffixes=("", "_limit"))
        is_tied = (candidates["error"] == candidates["error_limit"]) & (
            candidates["row"] <= candidates["row_limit"]
        )
        is_protected[candidates["row"]] = (candidates["error"] < candidates["error_limit"]) | is_tied
    return is_protected


def _count_kept_and_dropped(actions: Actions) -> FloatArray:
    flags, is_dropped, labels = actions.flags, ~actions.is_kept, actions.labels
    class_count = len(flags.given.classes)
    as_suggested = np.bincount(
        flags.suggested[is_dropped], flags.suggestion_probability[is_dropped], class_count
    )
    as_given = np.bincount(labels[is_dropped], 1 - flags.estimate.error_probability[is_dropped], class_count)
    return np.array([np.bincount(labels[~is_dropped], minlength=class_count), as_suggested + as_given])
