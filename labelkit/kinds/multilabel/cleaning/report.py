"""The report on a cleaning of label sets."""

from functools import partial

import pandas as pd

from labelkit.cleaning.policies import Cleaned
from labelkit.core.errors import format_count
from labelkit.data.protocols.target import TargetReport
from labelkit.kinds.multilabel.cleaning.issues import LabelSetIssues
from labelkit.report import review
from labelkit.report.content import Content
from labelkit.report.findings.common import Finding, build_item_list, quote_name
from labelkit.report.findings.progress import (
    build_cleaning_progress_finding,
    build_item_error_finding,
    build_policy_finding,
    summarize_issues,
)
from labelkit.report.sections import (
    MAX_TABLE_ROWS,
    Section,
    Table,
    generate_chart_sections,
    omit_empty_section,
)

MIN_CLASS_FINDING_ERRORS = 10


def build_cleaning_report(issues: LabelSetIssues, cleaned: Cleaned) -> TargetReport:
    """Build the summary, findings, sections and review that describe `issues` and the actions in `cleaned`."""
    # In a file with a `draw` column a blank is an unchecked item, so the empty set is written as "[]".
    checked_sets = issues.spot_check["label"].map(lambda names: names or ("[]",), na_action="ignore")
    return TargetReport(
        sizes={"Classes": len(issues.classes)},
        summary={
            **summarize_issues(issues, cleaned),
            "classes": list(issues.classes),
            "not_assessed": list(issues.not_assessed),
        },
        tables={
            "issues": issues.table.assign(gold=issues.is_gold).rename_axis("item"),
            "cells": issues.cells.set_index("item"),
            "probabilities": issues.probabilities.rename_axis("item"),
            "next_to_check": issues.next_to_check,
            "classes": issues.by_class,
            "spot_check": issues.spot_check.assign(label=checked_sets),
        },
        charts=issues.charts,
        findings=_build_findings(issues, cleaned),
        sections=[
            *generate_chart_sections(issues.charts, "error_probability"),
            *omit_empty_section(_build_class_section(issues)),
        ],
        build_review=partial(_build_review, issues),
    )


def _build_class_section(issues: LabelSetIssues) -> Section:
    table = issues.by_class.query("assessed")
    columns = {"Class": False, "Items": True, "Extra": True, "Missing": True, "Flagged": True}
    rows = [
        (row.Index, f"{row.items:,}", f"{row.extra:,.0f}", f"{row.missing:,.0f}", f"{row.flagged:,}")
        for row in table.head(MAX_TABLE_ROWS).itertuples()
    ]
    explanation = (
        "The estimated number of items on which each class is extra (false positive) or missing (false "
        "negative), noisiest class first."
    )
    return Section(
        "classes", "Classes", explanation, Table(columns, rows), len(table), verification_status="estimated"
    )


def _build_findings(issues: LabelSetIssues, cleaned: Cleaned) -> list[Finding]:
    progress = issues.progress
    findings = [build_item_error_finding(issues, "an extra or missing class")]
    if progress.gold_count:
        finding = build_cleaning_progress_finding(progress, cleaned)
        # Once labels are corrected, the error rate of the given labels is out of date.
        findings = [finding._replace(needs_action=True)] if progress.corrected_count else [*findings, finding]
    findings.append(build_policy_finding(cleaned, "--policy relabel"))
    noisiest = next(issues.by_class.query("assessed").itertuples(), None)
    if noisiest and noisiest.flagged >= MIN_CLASS_FINDING_ERRORS:
        headline = (
            f"The noisiest class is {quote_name(noisiest.Index)}: it is extra on an estimated "
            f"{format_count(round(noisiest.extra), 'item')}, and missing from {noisiest.missing:,.0f}."
        )
        ids = pd.Index(issues.cells["item"][issues.cells["class"] == noisiest.Index])
        items = build_item_list(f"Flagged for {quote_name(noisiest.Index)}", ids)
        findings.append(
            Finding(
                headline,
                "Review the definition of this class in the annotation guidelines.",
                "classes",
                False,
                "estimated",
                items=items,
            )
        )
    return findings


def _build_review(issues: LabelSetIssues, content: Content, items: pd.Index | None) -> review.ReviewEntries:
    partition, class_codes = issues._partition, {name: code for code, name in enumerate(issues.classes)}
    # Once labels are corrected, a check is most useful where the corrected label is uncertain.
    order = issues.next_to_check["gain"].nlargest(review.MAX_QUEUE_ITEMS).index
    rows = review.select_queue_rows(partition, order if issues.progress.corrected_count else None, items)

    def build_evidence(row: int) -> review.Entry:
        return {"probabilities": review.select_top_probabilities(issues._posterior[row])}

    def list_class_codes(set_code: int) -> list[int]:
        return sorted(class_codes[name] for name in partition.given.classes[set_code])

    entries = review.build_entries(partition, content, rows, len(rows), build_evidence)
    for entry in entries:
        entry |= {key: list_class_codes(entry[key]) for key in ("label", "suggested")}
        entry["neighbors"] = [
            neighbor | {"label": list_class_codes(neighbor["label"]) if neighbor["label"] >= 0 else -1}
            for neighbor in entry["neighbors"]
        ]
    return review.ReviewEntries(entries, issues.classes, "several")
