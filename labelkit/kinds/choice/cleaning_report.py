"""The report on a cleaning of class labels."""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd

from labelkit.cleaning.policies import Cleaned
from labelkit.confident.result import LabelIssues
from labelkit.core.errors import format_count
from labelkit.data.protocols.target import TargetReport
from labelkit.report.content import Content
from labelkit.report.findings.common import (
    Finding,
    ItemList,
    build_item_list,
    generate_confusion_findings,
    quote_name,
)
from labelkit.report.findings.progress import (
    START_CHECKING_STEP,
    build_cleaning_progress_finding,
    build_policy_finding,
    summarize_issues,
)
from labelkit.report.findings.spot_check import (
    format_verification_advice,
    format_verification_basis,
    format_verification_status,
)
from labelkit.report.review import MAX_QUEUE_ITEMS, ReviewEntries, build_label_entries
from labelkit.report.sections import (
    MAX_TABLE_ROWS,
    Section,
    Table,
    generate_chart_sections,
    omit_empty_section,
)

MAX_NARROW_NAME_CHARACTERS = 12  # for a table of half the page's width, with two columns of names


def build_cleaning_report(issues: LabelIssues, cleaned: Cleaned) -> TargetReport:
    """Build the summary, findings and sections that describe `issues` and the actions in `cleaned`."""
    charts, merge_candidates = issues.charts, issues.confused_pairs.query("may_be_one")
    return TargetReport(
        sizes={"Classes": len(issues.classes)},
        summary={
            **summarize_issues(issues, cleaned),
            "classes": list(issues.classes),
            "not_assessed": list(issues.not_assessed),
            "may_be_one_class": merge_candidates[["first", "second"]].to_numpy().tolist(),
        },
        tables={
            "issues": issues.table.assign(gold=issues.is_gold).rename_axis("item"),
            "probabilities": issues.probabilities.rename_axis("item"),
            "next_to_check": issues.next_to_check,
            "classes": issues.by_class,
        },
        charts=charts,
        findings=_build_findings(issues, cleaned, merge_candidates),
        sections=[
            *generate_chart_sections(charts, "error_probability"),
            *_generate_class_sections(issues),
            *generate_chart_sections(charts, "joint"),
        ],
        build_review=partial(_build_review_entries, issues),
    )


def _build_review_entries(issues: LabelIssues, content: Content, items: pd.Index | None) -> ReviewEntries:
    order = _rank_review_items(issues) if items is None else None
    probabilities = issues.probabilities.to_numpy()
    labeled_rows = np.flatnonzero(issues.table["given"].notna())
    return build_label_entries(issues, content, items, order, lambda row: probabilities[labeled_rows[row]])


def _rank_review_items(issues: LabelIssues) -> pd.Index | None:
    """Rank by the gain of a check, or return None while no label is corrected and the flagged ones need a review."""
    if not issues.progress.corrected_count:
        return None
    return issues.next_to_check["gain"].nlargest(MAX_QUEUE_ITEMS).index


def _generate_class_sections(issues: LabelIssues) -> Iterator[Section]:
    table = issues.by_class.query("assessed").dropna(subset="error_rate")
    columns = {"Label": False, "Items": True, "Error rate": True, "Flagged": True, "Top suggestion": False}
    rows = [
        (
            row.Index,
            f"{row.items:,}",
            f"{row.error_rate:.1%}",
            f"{row.flagged:,}",
            row.often_is if row.flagged else "",
        )
        for row in table.head(MAX_TABLE_ROWS).itertuples()
    ]
    explanation = "The estimated error rate of each given label, highest first."
    yield from omit_empty_section(
        Section(
            "classes",
            "Classes",
            explanation,
            Table(columns, rows),
            len(table),
            is_wide=any(len(str(row[0])) > MAX_NARROW_NAME_CHARACTERS for row in rows),
            verification_status="estimated",
        )
    )


def _build_findings(issues: LabelIssues, cleaned: Cleaned, merge_candidates: pd.DataFrame) -> list[Finding]:
    item_count = int(issues.table["given"].count())
    swapped = [
        Finding(
            f"The classes {quote_name(pair.first)} and {quote_name(pair.second)} are confused so often in both "
            "directions that they may be one class.",
            "Merge them, or define the difference in the annotation guidelines and relabel their items.",
            "joint",
            items=_list_confused_items(issues, pd.Index([pair.first, pair.second]), is_directed=False),
        )
        for pair in merge_candidates.head(2).itertuples()
    ]
    confused = generate_confusion_findings(
        issues.joint * item_count * issues._is_noisy_class[:, None],
        "An estimated {share:.0%} of the items labeled {true} belong to class {other}.",
        "Review how the annotation guidelines distinguish these two classes.",
        section="joint",
        list_items=lambda *codes: _list_confused_items(issues, issues.classes[list(codes)], is_directed=True),
    )
    status = format_verification_status(issues.verified)
    error_rate = _build_error_rate_finding(issues, item_count)._replace(
        verification_status=status, items=build_item_list("Flagged items", issues.to_review.index)
    )
    progress = issues.progress
    if not progress.gold_count:
        error_rate = error_rate._replace(step=f"An upper bound needs a spot check. {START_CHECKING_STEP}")
        return [error_rate, build_policy_finding(cleaned), *(swapped or confused)]
    progress_finding = build_cleaning_progress_finding(progress, cleaned)
    if progress.corrected_count:
        return [
            progress_finding._replace(needs_action=True),
            build_policy_finding(cleaned),
            *(swapped or confused),
        ]
    return [error_rate, progress_finding, build_policy_finding(cleaned), *(swapped or confused)]


def _list_confused_items(issues: LabelIssues, classes: pd.Index, *, is_directed: bool) -> ItemList | None:
    """List the flagged items with the first of two `classes` and the second suggested; or also the reverse."""
    table = issues.to_review
    is_listed = table["given"].isin(classes[:1] if is_directed else classes) & table["suggested"].isin(
        classes
    )
    name = f"Flagged: {quote_name(classes[0])} {'→' if is_directed else '↔'} {quote_name(classes[1])}"
    return build_item_list(name, table.index[is_listed])


def _build_error_rate_finding(issues: LabelIssues, item_count: int) -> Finding:
    low, high = issues.error_range
    step = _format_review_step(issues)
    if not issues.verified:
        step = f"An upper bound needs a spot check. {format_verification_advice(issues.checks_needed)} {step}"
        section = "input" if math.isnan(issues.error_rate) else "review"
        return Finding(_format_unverified_headline(issues, item_count), step, section)
    step = f"{format_verification_basis(issues.n_checked, high - low, issues.checks_needed)} {step}"
    if issues.n_fixed:
        remaining_count, min_count, max_count = (
            max(rate * item_count - issues.n_fixed, 0) for rate in (issues.error_rate, low, high)
        )
        headline = f"{issues.n_fixed:,} fixed, about {remaining_count:,.0f} left"
        bounds = f"between {min_count:,.0f} and {max_count:,.0f}"
        return Finding(f"{headline}: {bounds} of {item_count:,} labels are still wrong.", step, "review")
    return Finding(f"Between {low:.1%} and {high:.1%} of {item_count:,} labels are wrong.", step, "review")


def _format_unverified_headline(issues: LabelIssues, item_count: int) -> str:
    """State the lower bound if it is positive, and the estimate with the errors that it omits."""
    fixed = f"{issues.n_fixed:,} fixed. " if issues.n_fixed else ""
    if math.isnan(issues.error_rate):
        return f"{fixed}The error rate cannot be estimated from the model's probabilities."
    estimate = f"The model estimates {issues.estimated_errors:,.0f} label issues ({issues.error_rate:.1%})"
    if issues.n_fixed:
        estimate += ", including the fixed ones"
    if issues._is_noisy_class.any():
        bound = f"At least {issues.error_range[0]:.1%} of the {item_count:,} given labels are wrong (lower bound)."
        return f"{fixed}{bound} {estimate}, excluding systematic errors that it has learned."
    return (
        f"{fixed}The error rate is unknown. {estimate}; this excludes systematic errors that it has "
        "learned, and may count class overlap as errors."
    )


def _format_review_step(issues: LabelIssues) -> str:
    if flagged_count := len(issues.to_review):
        return f"The report lists {format_count(flagged_count, 'flagged item')}."
    if issues.by_class["error_rate"].isna().all():
        return (
            "To find label issues, pass more informative --features, or collect a second vote on each item."
        )
    return "No item is flagged."
