"""Policies for flagged labels: drop, relabel, reweight or keep them, with a log of each change."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Protocol, get_args, runtime_checkable

import numpy as np
import pandas as pd

from labelkit.cleaning.actions import Actions, Policy, build_actions, select_no_rows
from labelkit.cleaning.config import DEFAULT_CONFIG, ValidationConfig
from labelkit.confident.flags import FlaggedPartition, Flags, get_flagged_partitions
from labelkit.confident.result import LabelIssues
from labelkit.core.arrays import BoolArray
from labelkit.core.errors import InputError, format_count, format_values
from labelkit.core.partitions import Partitions, Table
from labelkit.core.progress import report_progress
from labelkit.correction.progress import CheckProgress

if TYPE_CHECKING:
    from labelkit.cleaning.validation import Learner

_ACTION_VERBS = {"drop": "Dropped", "relabel": "Relabeled", "reweight": "Reweighted"}


@dataclass(frozen=True, eq=False, repr=False)
class Cleaned:
    """Labels after a policy.

    Attributes:
        explanation: One sentence on what was done, and why.

    Examples:
        >>> import labelkit as lk
        >>> labels = ["cat"] * 30 + ["dog"] * 30
        >>> issues = lk.find_label_issues(labels, [[0.9, 0.1]] * 29 + [[0.1, 0.9]] * 31)
        >>> lk.apply_policy(issues, "drop").log["action"].to_dict()
        {29: 'drop'}
    """

    explanation: str
    _partitions: Partitions[Actions]

    @cached_property
    def table(self) -> Table:
        """By item: label, weight, kept, action ("keep" or a policy) and reason."""
        return self._partitions.concat_tables(Actions.build_table)

    @property
    def labels(self) -> Table:
        """The labels of the items that were kept."""
        return self.table[self.table["kept"]]["label"]

    @property
    def weights(self) -> Table:
        """Sample weights for the items that were kept."""
        return self.table[self.table["kept"]]["weight"]

    @property
    def log(self) -> Table:
        """Every item that was changed, or flagged and left unchanged, with the reason."""
        return self._partitions.concat_tables(Actions.build_log)

    def __repr__(self) -> str:
        return f"Cleaned({self.explanation!r})"


@runtime_checkable
class PolicyProvider(Protocol):
    """A result of `find_label_issues` whose kind has its own implementation of the policies."""

    def apply_policy(self, policy: Policy) -> Cleaned: ...


def get_action_partitions(cleaned: Cleaned) -> Partitions[Actions]:
    """Return the arrays behind the tables of `cleaned`."""
    return cleaned._partitions


def gather_actions(cleaned: Cleaned) -> Actions:
    """Return the only partition of an in-memory `cleaned`, whose arrays are far cheaper than its tables."""
    (actions,) = get_action_partitions(cleaned).gather(lambda actions: actions)
    return actions


def find_relabelled_unchecked(cleaned: Cleaned) -> pd.Index:
    """Return the ids of the rows without a gold label whose label the policy changed."""
    first, *others = get_action_partitions(cleaned).gather(
        lambda part: part.flags.given.items[part.is_relabelled & ~part.is_corrected]
    )
    return first.append(others)


def recount_corrections(progress: CheckProgress, cleaned: Cleaned) -> CheckProgress:
    """Set `corrected_count` to the labels that changed in `cleaned`, if its policy applied the correction.

    The correction can propose more, because a policy protects the last rows of each class.
    """
    changed_count = len(find_relabelled_unchecked(cleaned)) if progress.corrected_count else 0
    return replace(progress, corrected_count=changed_count) if changed_count else progress


def validate_policy(policy: str) -> None:
    """Raise `InputError` unless `policy` is a `Policy`."""
    if policy not in get_args(Policy.__value__):
        raise InputError(
            f"Unknown policy {policy!r}. Choose from {format_values(get_args(Policy.__value__))}."
        )


@report_progress("Applying the policy")
def apply_policy(issues: Flags, policy: Policy = "auto") -> Cleaned:
    """Apply a policy to the flags. Gold labels override it, and every class keeps its most certain rows.

    Args:
        issues: The result of `find_label_issues`.
        policy: "auto" relabels the errors that it learns from gold labels, if cross-validation on them shows a gain.
            Otherwise it drops rows only if the error rate's lower bound is positive and, given features, held-out
            rows show that dropping helps.
            "drop" removes all flagged items, and weights the rest so that each
            class keeps its estimated prior. "relabel" gives a flagged item its suggested label where that is
            the more probable one.
            "reweight" weights each flagged item by the probability that its label is right.

    Returns:
        The labels and weights to train on, with the reason for each change.

    Examples:
        >>> import labelkit as lk
        >>> labels = ["cat"] * 30 + ["dog"] * 30
        >>> issues = lk.find_label_issues(labels, [[0.9, 0.1]] * 29 + [[0.1, 0.9]] * 31)
        >>> lk.apply_policy(issues, "relabel").labels[29]
        'dog'
    """
    validate_policy(policy)
    if isinstance(issues, PolicyProvider):
        return issues.apply_policy(policy)
    if not isinstance(issues, LabelIssues if policy == "auto" else Flags):
        raise InputError(
            f"The policy {policy!r} needs the result of find_label_issues; got {type(issues).__name__}."
        )
    if policy == "auto" and isinstance(issues, LabelIssues):
        return apply_auto_policy(issues)
    actions = build_actions(issues, policy, lambda part: part.estimate.flagged)
    changed_count = actions.sum(lambda part: int(part.is_changed.sum()))
    return Cleaned(
        f"{_ACTION_VERBS[policy]} {format_count(changed_count, 'row')} with the policy {policy!r}.",
        actions,
    )


def keep_all_rows(flags: Flags) -> Cleaned:
    """Apply the gold labels of `flags`, and change no other row."""
    return Cleaned("Kept every row.", build_actions(flags, "relabel", select_no_rows))


def apply_auto_policy(
    issues: LabelIssues, learner: Learner | None = None, config: ValidationConfig = DEFAULT_CONFIG
) -> Cleaned:
    """Apply the correction that gold labels support; or else drop the probable errors if that improves `learner`.

    Without a `learner`, two default learners validate the drop.
    """
    if get_flagged_partitions(issues).sum(lambda part: int(_select_correctable(part).sum())):
        return _apply_correction(issues)
    from labelkit.cleaning.validation import (  # loads numba and scikit-learn
        evaluate_drop_policy,
        select_drop_candidates,
    )

    is_beneficial, reason = evaluate_drop_policy(issues, learner, config)
    select_candidates = partial(select_drop_candidates, issues._is_noisy_class, config)
    actions = build_actions(issues, "drop", select_candidates if is_beneficial else select_no_rows)
    dropped_count, corrected_count = actions.sum(
        lambda part: np.array([part.is_changed.sum(), part.is_corrected.sum()])
    )
    drop_text = f"Dropped {format_count(dropped_count, 'row')}" if dropped_count else "Kept every row"
    gold_text = (
        f" and applied the gold label to {format_count(corrected_count, 'row')}" if corrected_count else ""
    )
    return Cleaned(f"{drop_text}{gold_text}: {reason}.", actions)


def _select_correctable(part: FlaggedPartition) -> BoolArray:
    return select_no_rows(part) if part.is_correctable is None else part.is_correctable & (part.gold < 0)


def _apply_correction(issues: LabelIssues) -> Cleaned:
    actions = build_actions(issues, "relabel", _select_correctable)
    changed_count = actions.sum(lambda part: int(part.is_changed.sum()))
    return Cleaned(
        f"Applied the gold label to {format_count(issues.n_fixed, 'row')} and relabeled {changed_count:,} "
        "more: a model fitted to the gold labels predicts the errors in cross-validation.",
        actions,
    )
