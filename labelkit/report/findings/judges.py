"""The finding and the section that compare judges with human annotators."""

from collections.abc import Iterator

import pandas as pd

from labelkit.report.findings.common import Finding, quote_name
from labelkit.report.sections import MAX_ANNOTATORS_PER_VERDICT, Section, Table

MIN_CLASS_BIAS = 0.1


def generate_judge_findings(judges: pd.DataFrame) -> Iterator[Finding]:
    """Yield a finding on the first row of the `judges` table that has an agreement."""
    for best in judges.dropna(subset="agreement").head(1).itertuples():
        headline = (
            f"{quote_name(best.Index)} is the judge with the highest agreement with the human annotators: "
        )
        headline += f"{best.agreement:.0%}."
        if pd.isna(best.winning_rate):
            step = "To test whether it can replace a human annotator, two humans must each label 30 of its items."
        elif judges["replaces"].any():
            step = (
                f"{judges['replaces'].sum():,} of {len(judges):,} judges passed the alternative annotator test "
                "for replacing one human."
            )
        else:
            step = "No judge passed the alternative annotator test for replacing a human."
        for judge, name in judges["missed_class"].dropna().head(1).items():
            step += f" {quote_name(judge)} has a much lower recall of the class {quote_name(name)} than the humans."
        if best.lean >= MIN_CLASS_BIAS:
            step += f" {quote_name(best.Index)} is biased toward {quote_name(best.leans_to)}."
        yield Finding(headline, step, "judges")


def build_judge_section(judges: pd.DataFrame) -> Section:
    """Build the "judges" section from the audit's `judges` table."""

    def format_percent(proportion: float) -> str:
        return "" if pd.isna(proportion) else f"{proportion:.0%}"

    columns = {
        "Judge": False,
        "Agreement": True,
        "Advantage": True,
        "Winning rate": True,
        "Replaces": False,
        "Biased toward": False,
        "Missed class": False,
    }
    rows = [
        (
            row.Index,
            *map(format_percent, (row.agreement, row.advantage, row.winning_rate)),
            "not tested" if pd.isna(row.winning_rate) else "yes" if row.replaces else "no",
            "" if pd.isna(row.lean) else f"{row.leans_to} (+{row.lean:.2f})",
            "" if pd.isna(row.missed_class) else str(row.missed_class),
        )
        for row in judges.head(MAX_ANNOTATORS_PER_VERDICT).itertuples()
    ]
    explanation = (
        "The alternative annotator test holds out each human in turn. Advantage is how often the judge agrees "
        "with the other humans at least as well as the held-out one. Winning rate is the proportion of humans "
        "that it matches within a margin. A judge can replace a human if that rate is at least 50% and it has "
        "no class with a much lower recall."
    )
    return Section("judges", "Judges and humans", explanation, Table(columns, rows), len(judges), True)
