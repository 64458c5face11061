"""Findings on annotator trends between batches, and on implausibly short durations."""

from collections.abc import Iterator, Sequence
from typing import Any

import pandas as pd

from labelkit.core.errors import format_count
from labelkit.report.findings.common import Finding, quote_name

MAX_LISTED_ANNOTATORS = 5


def select_changed_annotators(annotators: pd.DataFrame) -> pd.DataFrame:
    """Select the `annotators` whose trend is "worse" or "better", by ascending change in accuracy."""
    if "accuracy_now" not in annotators:
        return annotators.head(0)
    table = annotators[annotators["trend"].isin(["worse", "better"])]
    return table.iloc[(table["accuracy_now"] - table["accuracy_before"]).argsort(kind="stable")]


def select_fast_annotators(annotators: pd.DataFrame) -> pd.DataFrame:
    """Select the `annotators` marked `too_fast`, by ascending ratio of their duration to the usual one."""
    if "too_fast" not in annotators:
        return annotators.head(0)
    table = annotators[annotators["too_fast"]]
    return table.iloc[(table["seconds"] / table["usual_seconds"]).argsort(kind="stable")]


def compute_project_metrics(annotators: pd.DataFrame) -> dict[str, Any]:
    """Compute the summary's `trends` and `too_fast` from `annotators`; each is None if it was not measured."""
    was_compared = "accuracy_now" in annotators and annotators["trend"].notna().any()
    was_timed = "too_fast" in annotators and annotators["seconds"].notna().any()
    return {
        "trends": annotators["trend"].value_counts().to_dict() if was_compared else None,
        "too_fast": int(annotators["too_fast"].sum()) if was_timed else None,
    }


def generate_trend_findings(annotators: pd.DataFrame) -> Iterator[Finding]:
    """Yield findings on the `trend` column of `annotators`, if there is a previous batch."""
    table = select_changed_annotators(annotators)
    steps = {
        "worse": "Item difficulty does not explain the decrease. Check their new votes, and ask them what changed.",
        "better": "Their verdicts still include the earlier votes.",
    }
    for trend, rows in [("worse", table), ("better", table[::-1])] if len(table) else []:
        if names := _format_changes(rows[rows["trend"] == trend]):
            headline = (
                f"The accuracy of {format_count(len(names), 'annotator')} got {trend}: {_join_names(names)}."
            )
            yield Finding(headline, steps[trend], "trend", trend == "worse", "estimated")
    if "accuracy_now" not in annotators:
        return
    if names := _format_changes(annotators[annotators["trend"] == "unclear"]):
        yield Finding(
            f"The accuracy of {format_count(len(names), 'annotator')} changed, or the difficulty of their "
            f"items did: {_join_names(names)}.",
            "Too few of their items have two other votes to distinguish these causes. Collect a third vote on "
            "some of them.",
            "annotators",
            verification_status="estimated",
        )
    elif table.empty and (compared_count := int(annotators["trend"].count())):
        yield Finding(
            f"Of {format_count(compared_count, 'returning annotator')}, none changed significantly in accuracy.",
            "A change in all annotators cannot be distinguished from a change in item difficulty.",
            "annotators",
            False,
        )


def _format_changes(annotators: pd.DataFrame) -> list[str]:
    return [
        f"{quote_name(row.Index)} (from {row.accuracy_before:.0%} to {row.accuracy_now:.0%})"
        for row in annotators.itertuples()
    ]


def generate_speed_findings(annotators: pd.DataFrame) -> Iterator[Finding]:
    """Yield a finding on the `annotators` marked `too_fast`, if any."""
    if (table := select_fast_annotators(annotators)).empty:
        return
    names = [
        f"{quote_name(row.Index)} (median {format_duration(row.seconds)}, against a typical "
        f"{format_duration(row.usual_seconds)})"
        for row in table.itertuples()
    ]
    are_good = bool((table["verdict"] == "good").all())
    yield Finding(
        f"{format_count(len(table), 'annotator')} {'answers' if len(table) == 1 else 'answer'} implausibly fast: "
        f"{_join_names(names)}.",
        "Their quality is good, so check whether a script or a model produces their answers."
        if are_good
        else "Check a sample of their votes. To ignore their votes, use --exclude.",
        "pace",
        not are_good,
    )


def format_duration(seconds: float) -> str:
    """Format `seconds` with two significant digits below 10, and as an integer otherwise."""
    return f"{seconds:.2g} s" if seconds < 10 else f"{seconds:,.0f} s"


def _join_names(names: Sequence[str]) -> str:
    suffix = (
        f", and {len(names) - MAX_LISTED_ANNOTATORS:,} more" if len(names) > MAX_LISTED_ANNOTATORS else ""
    )
    return ", ".join(names[:MAX_LISTED_ANNOTATORS]) + suffix
