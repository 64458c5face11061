"""The report sections on annotator trends and implausibly short durations."""

from collections.abc import Iterator

import pandas as pd

from labelkit.report.findings.project import (
    format_duration,
    select_changed_annotators,
    select_fast_annotators,
)
from labelkit.report.sections import MAX_ANNOTATORS_PER_VERDICT, Section, Table


def generate_trend_and_speed_sections(annotators: pd.DataFrame) -> Iterator[Section]:
    """Yield the "trend" and "pace" sections, each only if a row of the `annotators` table qualifies."""
    if len(table := select_changed_annotators(annotators)):
        columns = {
            "Annotator": False,
            "Trend": False,
            "Accuracy before": True,
            "Accuracy now": True,
            "Votes": True,
        }
        rows = [
            (row.Index, row.trend, f"{row.accuracy_before:.0%}", f"{row.accuracy_now:.0%}", f"{row.votes:,}")
            for row in table.head(MAX_ANNOTATORS_PER_VERDICT).itertuples()
        ]
        explanation = "Accuracy in this batch and in all earlier batches, at the same class prior."
        yield Section(
            "trend",
            "Change over time",
            explanation,
            Table(columns, rows),
            len(table),
            verification_status="estimated",
        )
    if len(table := select_fast_annotators(annotators)):
        columns = {
            "Annotator": False,
            "Verdict": False,
            "Median time": True,
            "Typical time": True,
            "Votes": True,
        }
        rows = [
            (
                row.Index,
                row.verdict,
                format_duration(row.seconds),
                format_duration(row.usual_seconds),
                f"{row.votes:,}",
            )
            for row in table.head(MAX_ANNOTATORS_PER_VERDICT).itertuples()
        ]
        explanation = "Most of their answers took under a quarter of the typical time. Times are medians."
        yield Section("pace", "Implausibly fast", explanation, Table(columns, rows), len(table))
