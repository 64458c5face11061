"""Policies for labels with several parts. "auto" corrects parts and drops no row, whose other parts are right."""

from dataclasses import replace

import numpy as np

from labelkit.cleaning.actions import EditActions, Policy, select_no_rows
from labelkit.cleaning.policies import Cleaned
from labelkit.confident.flags import FlaggedPartition
from labelkit.core.arrays import IntArray
from labelkit.core.errors import format_count
from labelkit.core.partitions import InMemoryPartitions


def apply_edit_policy(
    partition: FlaggedPartition, auto_labels: IntArray, policy: Policy, parts: str, auto_reason: str
) -> Cleaned:
    """Apply `policy` to `partition`. Gold labels override it.

    Args:
        partition: The flags.
        auto_labels: Each item's code under "auto".
        policy: As in `apply_policy`.
        parts: The plural noun for the parts of a label, such as "classes".
        auto_reason: The reason that "auto" gives for changes that it did not learn from gold labels.
    """
    estimate, is_protected = partition.estimate, select_no_rows(partition)
    if policy != "auto":
        actions = EditActions(partition, policy, estimate.flagged, is_protected)
        verb = {"drop": "Dropped", "relabel": "Relabeled", "reweight": "Reweighted"}[policy]
        explanation = (
            f"{verb} {format_count(int(actions.is_changed.sum()), 'row')} with the policy {policy!r}."
        )
        return Cleaned(explanation, InMemoryPartitions([actions]))
    labels = np.where(partition.gold >= 0, partition.gold, auto_labels)
    partition = replace(partition, estimate=estimate._replace(alternative_label=labels))
    actions = EditActions(partition, "relabel", labels != partition.given.codes, is_protected)
    changed_count = int(actions.is_changed.sum())
    outcome = f"Corrected {parts} in {format_count(changed_count, 'row')}"
    if partition.is_correctable is not None:
        reason = "a model fitted to the gold labels predicts the errors in cross-validation"
    elif changed_count:
        reason = auto_reason
    else:
        outcome, reason = "Kept every row", f"there is not enough evidence to identify wrong {parts}"
    if fixed_count := int(actions.is_corrected.sum()):
        outcome += f" and applied the gold label to {format_count(fixed_count, 'row')}"
    return Cleaned(f"{outcome}: {reason}.", InMemoryPartitions([actions]))
