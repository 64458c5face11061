"""The report on a cleaning of numbers."""

from collections.abc import Iterator
from functools import partial

import pandas as pd

from labelkit.cleaning.policies import Cleaned
from labelkit.core.errors import format_count
from labelkit.data.protocols.target import TargetReport
from labelkit.kinds.rating.issues import NumberIssues
from labelkit.report import review
from labelkit.report.content import Content
from labelkit.report.findings.common import Finding, build_item_list
from labelkit.report.findings.progress import (
    START_CHECKING_STEP,
    build_cleaning_progress_finding,
    build_policy_finding,
    summarize_issues,
)
from labelkit.report.findings.spot_check import format_verification_basis, format_verification_status
from labelkit.report.sections import Section, Table, generate_chart_sections, omit_empty_section


def build_cleaning_report(issues: NumberIssues, cleaned: Cleaned) -> TargetReport:
    """Build the summary, findings and sections that describe `issues` and the actions in `cleaned`."""
    charts = issues.charts
    return TargetReport(
        summary={
            **summarize_issues(issues, cleaned),
            "tolerance": issues.tolerance,
            "error_types": issues.error_types.to_dict(),
        },
        tables={
            "issues": issues.table.assign(gold=issues.is_gold).rename_axis("item"),
            "next_to_check": issues.next_to_check,
        },
        charts=charts,
        findings=list(_generate_findings(issues, cleaned)),
        sections=[*generate_chart_sections(charts, "error_probability"), *_generate_type_sections(issues)],
        build_review=partial(_build_review_entries, issues),
        task_control="number",
    )


def _format_example(issues: NumberIssues, error_type: str) -> str:
    row = issues.ranked[issues.ranked["error_type"] == error_type].iloc[0]
    return f"{row['given']:.10g} instead of {row['suggested']:.10g}"


def _generate_type_sections(issues: NumberIssues) -> Iterator[Section]:
    rows = [(name, f"{count:,}", _format_example(issues, name)) for name, count in issues.error_types.items()]
    table = Table({"Error": False, "Items": True, "Example": False}, rows)
    explanation = (
        "Flagged labels that are explained by a sentinel value, a factor of ten, a wrong unit or sign, or "
        "swapped digits."
    )
    yield from omit_empty_section(
        Section(
            "error_types", "Data entry errors", explanation, table, len(rows), verification_status="estimated"
        )
    )


def _generate_findings(issues: NumberIssues, cleaned: Cleaned) -> Iterator[Finding]:
    progress = issues.progress
    yield _build_error_rate_finding(issues)
    if progress.gold_count:
        yield build_cleaning_progress_finding(progress, cleaned)
    for name, count in issues.error_types.head(3).items():
        yield Finding(
            f"A data entry error ({name}) explains {format_count(count, 'label')}, such as "
            f"{_format_example(issues, name)}.",
            "Fix it in the process that produces the table. issues.csv lists the rows by error_type.",
            "error_types",
            items=build_item_list(
                f"Data entry error: {name}", issues.ranked.index[issues.ranked["error_type"] == name]
            ),
        )
    yield build_policy_finding(cleaned)


def _build_error_rate_finding(issues: NumberIssues) -> Finding:
    item_count, (low, high) = int(issues.table["given"].count()), issues.error_range
    flagged_count = len(issues.to_review)
    if issues.verified:
        margin = f" by more than about {issues.tolerance:.3g}" if issues.tolerance else ""
        headline = f"Between {low:.1%} and {high:.1%} of {item_count:,} given labels are wrong{margin}."
        step = format_verification_basis(issues.n_checked, high - low, issues.checks_needed)
        if flagged_count:
            step += f" Review {format_count(flagged_count, 'flagged item')}."
    else:
        headline = (
            f"An estimated {issues.estimated_errors:,.0f} of {item_count:,} labels ({issues.error_rate:.1%}) "
            "are wrong. This excludes small errors, and systematic errors that the model has learned."
        )
        step = START_CHECKING_STEP
    return Finding(
        headline,
        step,
        "review",
        True,
        format_verification_status(issues.verified),
        items=build_item_list("Flagged items", issues.to_review.index),
    )


def _build_review_entries(
    issues: NumberIssues, content: Content, items: pd.Index | None
) -> review.ReviewEntries:
    """Build the queue for the number editor, whose labels are values and not codes."""
    partition = issues._partition
    rows, values = review.select_queue_rows(partition, items=items), partition.given.classes.to_numpy()

    def build_evidence(row: int) -> review.Entry:
        cause = f" Likely error: {partition.error_type[row]}." if partition.error_type[row] else ""
        return {
            "label": float(values[partition.given.codes[row]]),
            "suggested": float(values[partition.suggested[row]]),
            "summary": f"The model predicts {partition.predictions[row]:,.5g}.{cause}",
            "neighbors": [],
        }

    entries = review.build_entries(partition, content, rows, len(rows), build_evidence)
    return review.ReviewEntries(
        entries, pd.Index([]), "number", {"range": [float(values.min()), float(values.max())]}
    )
