"""The findings on a cleaning's error rate, its policy, and the effect of the gold labels."""

import math
from dataclasses import asdict
from typing import Any

import pandas as pd

from labelkit.cleaning.policies import Cleaned, find_relabelled_unchecked, recount_corrections
from labelkit.confident.issues import BaseIssues
from labelkit.core.errors import format_count
from labelkit.correction.progress import CheckProgress, ErrorRate
from labelkit.report.findings.common import Finding, build_item_list
from labelkit.report.findings.spot_check import (
    format_verification_advice,
    format_verification_basis,
    format_verification_status,
)

START_CHECKING_STEP = (
    "To verify the error rate and correct other labels, check about 100 items with `labelkit review`. Or enter "
    "the true label in each of the first 100 rows of next_to_check.csv, even if it equals the given label, and "
    "run again with that file as --gold."
)


def build_item_error_finding(
    issues: BaseIssues[Any], error_description: str, first_step: str = START_CHECKING_STEP
) -> Finding:
    """Report the proportion of items with an error, for labels that have several parts.

    Args:
        issues: The label issues of label sets or regions.
        error_description: Completes "the items have ...".
        first_step: The recommended step while there is no gold label.
    """
    low, high = issues.error_range
    if issues.verified:
        headline = f"Between {low:.1%} and {high:.1%} of the items have {error_description}."
        step = format_verification_basis(issues.n_checked, high - low, issues.checks_needed)
    else:
        headline = f"The proportion of items with {error_description} is unknown."
        if not math.isnan(issues.error_rate):
            headline += (
                f" The model estimates {issues.estimated_errors:,.0f} ({issues.error_rate:.1%}); this excludes "
                "systematic errors that it has learned, and may count model errors as label issues."
            )
        advice = (
            format_verification_advice(issues.checks_needed) if issues.progress.gold_count else first_step
        )
        step = f"An upper bound needs a spot check. {advice}"
    return Finding(
        headline,
        step,
        "review",
        verification_status=format_verification_status(issues.verified),
        items=build_item_list("Flagged items", issues.to_review.index),
    )


def build_progress_finding(
    progress: CheckProgress, corrected_items: pd.Index | None = None, *, is_applied: bool = True
) -> Finding:
    """State what the checks corrected and whether to go on.

    Args:
        progress: The effect of the gold labels.
        corrected_items: The first of the items that `progress.corrected_count` counts, for the review to list.
        is_applied: False if the policy does not relabel.
    """
    headline = (
        f"{format_count(progress.gold_count, 'check')} fixed {format_count(progress.fixed_count, 'label')}, and "
        f"{'corrected' if is_applied else 'would correct'} {format_count(progress.corrected_count, 'unchecked label')}."
    )
    before, after = progress.error_before, progress.error_after
    if before is not None and after is not None:
        headline += f" Error rate: {_format_rate(before)} before, {_format_rate(after)} after."
    items = None
    if corrected_items is not None and progress.corrected_count:
        items = build_item_list("Corrected labels", corrected_items, progress.corrected_count)
    return Finding(
        headline,
        _format_advice(progress),
        "review",
        False,
        format_verification_status(after is not None),
        items=items,
    )


def build_cleaning_progress_finding(progress: CheckProgress, cleaned: Cleaned) -> Finding:
    """As `build_progress_finding`, with the count of the labels that changed in `cleaned`."""
    items = find_relabelled_unchecked(cleaned)
    is_applied = not progress.corrected_count or len(items) > 0
    return build_progress_finding(recount_corrections(progress, cleaned), items, is_applied=is_applied)


def build_policy_finding(cleaned: Cleaned, alternative: str = "another --policy") -> Finding:
    """State what the policy did, and list the rows that it changed. If there are none, recommend `alternative`."""
    actions = cleaned.table["action"]
    changed = build_item_list("Changed rows", actions.index[actions != "keep"])
    if changed is None:
        step = f"To change rows anyway, pass gold labels with --gold, or choose {alternative}."
        return Finding(cleaned.explanation, step, "")
    step = "changes.csv has the reason for each row. Do not apply these changes to a test set."
    return Finding(cleaned.explanation, step, "review", items=changed)


def summarize_issues(issues: BaseIssues[Any], cleaned: Cleaned) -> dict[str, Any]:
    """Return the entries of summary.json that a cleaning of any kind has."""
    return {
        "method": issues.method,
        "estimated_error_rate": issues.error_rate,
        "estimated_errors": issues.estimated_errors,
        "error_range": list(issues.error_range),
        "verified": issues.verified,
        "random_checks": issues.n_checked,
        "fixed": issues.n_fixed,
        "flagged": issues.n_flagged - issues.n_fixed,
        "progress": summarize_progress(recount_corrections(issues.progress, cleaned)),
    }


def summarize_progress(progress: CheckProgress) -> dict[str, Any]:
    """Return the entry `progress` of summary.json."""
    return asdict(progress) | {"is_worth_continuing": progress.is_worth_continuing}


def _format_rate(rate: ErrorRate) -> str:
    return f"{rate.value:.1%} ({rate.low:.1%} to {rate.high:.1%})"


def _format_advice(progress: CheckProgress) -> str:
    if not progress.next_batch_size:
        return "Every item is checked."
    if progress.error_after is None:
        return "Verifying the error rate needs a random sample. Continue with next_to_check.csv, which includes one."
    verdict = "are likely" if progress.is_worth_continuing else "are unlikely"
    return (
        f"More checks {verdict} to be worthwhile: the next {progress.next_batch_size:,} items in "
        "next_to_check.csv have an estimated "
        f"{format_count(round(progress.expected_fix_count), 'wrong label')}."
    )
