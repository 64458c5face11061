"""The report on a cleaning of spans or boxes."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd
from scipy import special

from labelkit.cleaning.policies import Cleaned
from labelkit.core.arrays import IntArray
from labelkit.core.errors import format_count
from labelkit.data.protocols.target import TargetReport
from labelkit.regions.cells import parse_cells
from labelkit.regions.cleaning.issues import ISSUE_NAMES, RegionIssues
from labelkit.regions.formats.base import get_formats
from labelkit.regions.review import add_region_attributes, format_region_entries
from labelkit.report import review
from labelkit.report.content import Content
from labelkit.report.findings.common import Finding, build_item_list, quote_name
from labelkit.report.findings.progress import (
    build_cleaning_progress_finding,
    build_item_error_finding,
    build_policy_finding,
    summarize_issues,
)
from labelkit.report.sections import Section, Table, generate_chart_sections, omit_empty_section

MIN_SHOWN_PROBABILITY = 0.05  # the review marks a region's issue from this error probability
START_REVIEW_STEP = (
    "Check about 100 items with `labelkit review`. It starts with a random sample, which verifies the error "
    "rate and tests whether the suggested regions help."
)


def build_cleaning_report(issues: RegionIssues, cleaned: Cleaned) -> TargetReport:
    """Build the summary, findings, sections and review that describe `issues` and the actions in `cleaned`."""
    given, has_phrases = issues._given, issues._evidence.inconsistencies is not None
    return TargetReport(
        sizes={"Regions": given.region_count, "Classes": len(issues.classes)},
        summary=summarize_issues(issues, cleaned)
        | {
            "classes": list(issues.classes),
            "regions": given.region_count,
            "flagged_regions": issues.by_issue["flagged"].to_dict(),
        },
        tables={
            "issues": issues.regions.set_index("item"),
            "items": issues.table.assign(gold=issues.is_gold).rename_axis("item"),
            "next_to_check": issues.next_to_check,
            **({"phrases": issues.inconsistent_phrases.set_index("item")} if has_phrases else {}),
        },
        charts=issues.charts,
        findings=list(_generate_findings(issues, cleaned)),
        sections=[
            *omit_empty_section(_build_issue_section(issues)),
            *generate_chart_sections(issues.charts, "error_probability"),
        ],
        extend_content=partial(add_region_attributes, issues._evidence.content),
        format_flagged=partial(_format_flagged, issues),
        task_control=get_formats(given.geometry).control.result_type,
        build_review=partial(_build_review_entries, issues),
    )


def _format_flagged(issues: RegionIssues, limit: int) -> pd.DataFrame:
    """Format each region as its label and its text or coordinates."""
    regions, columns = _select_flagged(issues).head(limit).set_index("item"), issues._given.geometry.columns

    def format_regions(prefix: str) -> pd.Series:
        coordinates = regions[[prefix + name for name in columns]].astype(float).map("{:.6g}".format)
        location = "at (" + coordinates.agg(", ".join, axis=1) + ")"
        location = regions[f"{prefix}text"].map(quote_name) if "text" in regions else location
        labels = regions[f"{prefix}label"]
        return (labels.astype(str) + " " + location).where(labels.notna(), "none")

    return (
        regions
        if regions.empty
        else regions.assign(given=format_regions(""), suggested=format_regions("suggested_"))
    )


def _select_flagged(issues: RegionIssues) -> pd.DataFrame:
    """Select the flagged regions of the items without a gold label."""
    regions = issues.regions[issues.regions["flagged"]]
    return regions[regions["item"].isin(issues.to_review.index)]


def _build_issue_section(issues: RegionIssues) -> Section:
    rows = [(row.Index, f"{row.flagged:,}", f"{row.expected:,.0f}") for row in issues.by_issue.itertuples()]
    table = Table({"Issue": False, "Flagged": True, "Expected": True}, rows)
    explanation = (
        "Regions in the unchecked items. The expected number is the sum of their error probabilities."
    )
    return Section("issues", "Issue types", explanation, table, len(rows), verification_status="estimated")


def _generate_findings(issues: RegionIssues, cleaned: Cleaned) -> Iterator[Finding]:
    yield build_item_error_finding(
        issues, f"a wrong or missing {issues._given.geometry.kind}", START_REVIEW_STEP
    )
    if issues.progress.gold_count:
        yield build_cleaning_progress_finding(issues.progress, cleaned)
    flagged = _select_flagged(issues)
    for name, count in issues.by_issue["flagged"].loc[lambda counts: counts > 0].head(3).items():
        items = pd.Index(flagged.loc[flagged["issue"] == name, "item"].unique())
        yield Finding(
            f"Flagged {format_count(count, issues._given.geometry.kind)} as {name}, "
            f"in {format_count(len(items), 'item')}.",
            "issues.csv lists each one, with the suggested region.",
            "issues",
            items=build_item_list(f"Flagged as {name}", items),
        )
    if len(phrases := issues.inconsistent_phrases):
        texts = phrases["text"].where(phrases["text"].notna(), phrases["suggested_text"]).value_counts()
        yield Finding(
            f"Found inconsistent labels for {format_count(len(texts), 'phrase')} in identical contexts, such "
            f"as {quote_name(texts.index[0])}.",
            "phrases.csv lists each case. Add the frequent ones to the annotation guidelines.",
            "review",
            items=build_item_list("Inconsistent phrases", pd.Index(phrases["item"].unique())),
        )
    yield build_policy_finding(cleaned, "--policy relabel")


def _build_review_entries(
    issues: RegionIssues, content: Content, items: pd.Index | None
) -> review.ReviewEntries:
    partition, given = issues._partition, issues._given
    rows = review.select_queue_rows(partition, items=items)
    entries = review.build_entries(partition, content, rows, len(rows), lambda _: {})
    suggested = parse_cells(partition.given.classes[partition.suggested[rows]], given.geometry)
    columns = {
        **_describe_edits(issues, rows),
        "suggested": format_region_entries(suggested.recode_classes(given.classes)),
    }
    for entry, *values in zip(entries, *columns.values(), strict=True):
        entry |= dict(zip(columns, values, strict=True)) | {"neighbors": []}
    return review.ReviewEntries(entries, issues.classes, given.geometry.kind)


def _describe_edits(issues: RegionIssues, rows: IntArray) -> dict[str, list[list[review.Entry]]]:
    """Build the entries' `label`, with each region's certainty and issue, and their `candidates` to add."""
    given, edits = issues._given, issues._edits
    edits = edits.filter_edits(
        np.isin(edits.rows, rows) & (edits.log_odds >= special.logit(MIN_SHOWN_PROBABILITY))
    )
    probabilities, names = (
        special.expit(edits.log_odds),
        np.array([*ISSUE_NAMES[edits.issues], None]),
    )
    edit_indices = np.full(given.region_count + 1, -1)
    edit_indices[edits.given_indices] = np.arange(len(edits.rows))
    indices = edit_indices[given.find_region_indices(rows)]
    certainty = np.array([*(1 - probabilities).round(3).tolist(), None])
    added, order = edits.build_added_regions(given)
    order = order[added.find_region_indices(rows)]
    return {
        "label": format_region_entries(
            given.take_rows(rows), certainty=certainty[indices], issue=names[indices]
        ),
        "candidates": format_region_entries(
            added.take_rows(rows), certainty=probabilities[order].round(3), issue=names[order]
        ),
    }
