"""The finding, section and summary of a vote plan."""

import pandas as pd

from labelkit.consensus.planning.config import DEFAULT_MIN_GAIN
from labelkit.core.errors import format_count
from labelkit.report.findings.common import Finding
from labelkit.report.kind_sections import build_formatted_table
from labelkit.report.sections import MAX_ANNOTATORS_PER_VERDICT, Section


def summarize_vote_plan(plan: pd.DataFrame) -> dict[str, object]:
    """Return the figures of the result of `plan_votes` for summary.json."""
    worthwhile = plan[plan["worthwhile"]]
    return {
        "votes": len(plan),
        "worthwhile_votes": len(worthwhile),
        "expected_gain": float(worthwhile["expected_gain"].sum(skipna=False)),
        "stop": worthwhile.empty,
    }


def build_vote_plan_finding(plan: pd.DataFrame) -> Finding:
    """Build the finding on how many votes of the result of `plan_votes` to collect."""
    worthwhile = plan[plan["worthwhile"]]
    gain = worthwhile["expected_gain"].sum(skipna=False)
    if plan.empty:
        headline = (
            "No vote is planned: the budget is 0, or every available annotator has voted or is a spammer."
        )
        return Finding(
            headline, "Raise --budget above 0, or list more annotators with --available.", "annotators"
        )
    if worthwhile.empty:
        headline = (
            f"Stop collecting votes: correcting one more label takes over {1 / DEFAULT_MIN_GAIN:.0f} votes."
        )
        step = (
            "More votes cannot reveal errors common to all annotators. To measure those, label spot_check.csv "
            "and pass it as --random-gold."
        )
    elif pd.isna(gain):
        headline = (
            f"Collect the {format_count(len(plan), 'planned vote')}: the error rate cannot be estimated yet."
        )
        step = "vote_plan.csv lists them. Then run the audit again."
    else:
        count = (
            f"the {len(plan):,}"
            if len(worthwhile) == len(plan)
            else f"{len(worthwhile):,} of the {len(plan):,}"
        )
        headline = f"Collect {count} planned votes. Their expected gain is {gain:,.1f} corrected labels."
        step = "They are the rows of vote_plan.csv where worthwhile is true. Then run the audit again."
    return Finding(headline, step, "vote-plan", verification_status="estimated")


def build_vote_plan_section(plan: pd.DataFrame) -> Section:
    """Build the section with each annotator's load in the result of `plan_votes`."""
    loads = (
        plan.assign(trial=plan["reason"] == "trial")
        .groupby("annotator", sort=False)
        .agg(
            votes=("item", "size"),
            worthwhile=("worthwhile", "sum"),
            trial_votes=("trial", "sum"),
            expected_gain=("expected_gain", "sum"),
        )
        .sort_values("votes", ascending=False, kind="stable")
    )
    formats = {"votes": "{:,}", "worthwhile": "{:,}", "trial_votes": "{:,}", "expected_gain": "{:.1f}"}
    explanation = (
        "Uncertain items are assigned to accurate annotators, up to twice the mean workload. Annotators with "
        "few votes get trial votes, to estimate their quality. The gain is the estimated number of corrected "
        "labels; for ratings, the decrease in squared error divided by the variance of the scores."
    )
    table = build_formatted_table(loads.head(MAX_ANNOTATORS_PER_VERDICT), "Annotator", formats)
    return Section("vote-plan", "Vote plan", explanation, table, len(loads), verification_status="estimated")
