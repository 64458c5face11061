"""What each optional analysis adds to an audit's summary, findings, page and tables."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import pandas as pd

from labelkit.report.findings.common import Finding
from labelkit.report.findings.exclusion import Exclusion, build_exclusion_finding
from labelkit.report.findings.judges import build_judge_section, generate_judge_findings
from labelkit.report.findings.planning import (
    build_vote_plan_finding,
    build_vote_plan_section,
    summarize_vote_plan,
)
from labelkit.report.findings.systems import generate_system_findings, generate_system_sections
from labelkit.report.sections import Section
from labelkit.systems.comparison import SystemComparison, summarize_comparison


class AnalysisReport(NamedTuple):
    """The output of one analysis. `summary` is its entry in summary.json, and `tables` are by file stem."""

    summary: Mapping[Any, Any]
    findings: list[Finding]
    sections: list[Section]
    tables: dict[str, pd.DataFrame]


def _report_systems(comparison: SystemComparison) -> AnalysisReport:
    tables = {"systems": comparison.scores, "system_differences": comparison.differences}
    if len(comparison.biases):
        tables["judge_biases"] = comparison.biases
    return AnalysisReport(
        summarize_comparison(comparison),
        list(generate_system_findings(comparison)),
        list(generate_system_sections(comparison)),
        tables,
    )


def _report_exclusion(exclusion: Exclusion) -> AnalysisReport:
    return AnalysisReport(
        exclusion.summary, [build_exclusion_finding(exclusion)], [], {"exclusion_changes": exclusion.changes}
    )


def _report_vote_plan(plan: pd.DataFrame) -> AnalysisReport:
    return AnalysisReport(
        summarize_vote_plan(plan),
        [build_vote_plan_finding(plan)],
        [build_vote_plan_section(plan)] if len(plan) else [],
        {"vote_plan": plan.set_index("item")},
    )


def _report_judges(judges: pd.DataFrame) -> AnalysisReport:
    return AnalysisReport(
        judges.to_dict("index"),
        list(generate_judge_findings(judges)),
        [build_judge_section(judges)],
        {"judges": judges},
    )


ANALYSIS_REPORTERS: Mapping[str, Callable[[Any], AnalysisReport]] = {
    "systems": _report_systems,
    "exclusion": _report_exclusion,
    "vote_plan": _report_vote_plan,
    "judges": _report_judges,
}
"""By attribute of `Audit`, which is also the key in summary.json, in the order of the findings and sections."""
