"""The finding on excluded annotators."""

from typing import NamedTuple

import pandas as pd

from labelkit.core.errors import format_count
from labelkit.report.findings.common import Finding, build_item_list, format_names


class Exclusion(NamedTuple):
    """What excluding annotators changes, against the same audit with their votes.

    Attributes:
        annotators: The excluded annotators.
        vote_count: The number of their votes.
        changes: By item whose label changes, `label_before` and `label`. The latter is missing if no vote is left.
        alpha_before: Krippendorff's alpha with their votes.
        alpha: The same without them.
    """

    annotators: pd.Index
    vote_count: int
    changes: pd.DataFrame
    alpha_before: float
    alpha: float

    @property
    def changed_items(self) -> pd.Index:
        return self.changes.index[self.changes["label"].notna()]

    @property
    def summary(self) -> dict[str, object]:
        return {
            "annotators": list(self.annotators),
            "votes": self.vote_count,
            "changed_labels": len(self.changed_items),
            "unvoted_items": len(self.changes) - len(self.changed_items),
            "alpha_before": self.alpha_before,
        }


def build_exclusion_finding(exclusion: Exclusion) -> Finding:
    """Build the finding on the labels that change without the excluded annotators."""
    changed_items = exclusion.changed_items
    headline = (
        f"Excluding {format_names(exclusion.annotators)} removes {format_count(exclusion.vote_count, 'vote')} "
        f"and changes {format_count(len(changed_items), 'label')}."
    )
    steps = []
    if unvoted_count := len(exclusion.changes) - len(changed_items):
        steps.append(
            f"It leaves {format_count(unvoted_count, 'item')} without a vote, and so without a label."
        )
    if not pd.isna(exclusion.alpha):
        steps.append(
            f"Krippendorff's alpha changes from {exclusion.alpha_before:.2f} to {exclusion.alpha:.2f}."
        )
    steps.append("exclusion_changes.csv lists each change.")
    return Finding(headline, " ".join(steps), "annotators", items=build_item_list("Changed", changed_items))
