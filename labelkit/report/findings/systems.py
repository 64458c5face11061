"""The findings, sections and terminal table of a comparison of systems."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from labelkit.core.errors import format_count
from labelkit.data.protocols.auditor import TerminalTable
from labelkit.report.findings.common import Finding, quote_name
from labelkit.report.findings.spot_check import format_verification_status
from labelkit.report.sections import Section, Table
from labelkit.stats.sampling import MIN_RANDOM_SAMPLE_SIZE
from labelkit.systems.comparison import SystemComparison, get_metric
from labelkit.systems.scores import Metric

MAX_REPORT_ROWS = 50
MAX_TERMINAL_ROWS = 8
SUGGESTED_CHECK_COUNT = 50  # per system
_BIAS_PHRASES = {
    "length": (
        "has a length bias: it gives {effect} {direction} to an equally good output that is twice as long",
        "Instruct the judge to ignore length",
    ),
    "own outputs": (
        "has a self-preference bias: it gives {effect} {direction} to its own outputs than to equally good ones",
        "Use another model to judge these outputs",
    ),
}


def generate_system_findings(comparison: SystemComparison) -> Iterator[Finding]:
    """Yield the finding on the leading system, and then one for each kind of bias that a judge shows."""
    yield _build_leader_finding(comparison)
    biases, metric = comparison.biases.query("significant"), get_metric(comparison)
    # The audit of pairs has its own finding on position.
    for row in biases[biases["bias"].isin(_BIAS_PHRASES)].drop_duplicates("bias").itertuples():
        phrase, advice = _BIAS_PHRASES[row.bias]
        phrase = phrase.format(
            effect=_format_gap(metric, abs(row.effect)), direction="more" if row.effect > 0 else "less"
        )
        correction = (
            "The systems' scores are corrected for this bias"
            if comparison.verified
            else "The systems' scores include this bias"
        )
        yield Finding(
            f"{quote_name(row.annotator)} {phrase}, measured against {row.reference}.",
            f"{advice}. {correction}.",
            "judge-biases",
            verification_status=format_verification_status(row.reference == "gold"),
        )


def generate_system_sections(comparison: SystemComparison) -> Iterator[Section]:
    """Generate the sections on the scores, their differences and the judges' biases."""
    metric, status = get_metric(comparison), format_verification_status(comparison.verified)
    columns, rows = _tabulate_scores(comparison, MAX_REPORT_ROWS)
    table = Table({name.capitalize(): index > 0 for index, name in enumerate(columns)}, rows)
    explanation = (
        "Corrected with the random sample of gold labels. The confidence intervals are for new prompts from "
        "the same distribution."
        if comparison.verified
        else "The mean of the judges' votes. The ranges cover the sampling of prompts, not a bias common to all "
        "judges."
    )
    yield Section("systems", "Systems", explanation, table, len(comparison.scores), True, status)
    rows = [
        (row.first, row.second, *_format_effect(metric, row.difference, row), _describe_status(row))
        for row in comparison.differences.head(MAX_REPORT_ROWS).itertuples()
    ]
    table = Table(
        {"First": False, "Second": False, "Difference": True, "Interval": True, "Significant": False}, rows
    )
    explanation = "First minus second, paired by prompt. The intervals are adjusted for multiple comparisons."
    yield Section(
        "system-differences", "Differences", explanation, table, len(comparison.differences), True, status
    )
    if len(biases := comparison.biases):
        rows = [
            (
                row.annotator,
                row.bias,
                *_format_effect(metric, row.effect, row),
                row.reference,
                "yes" * row.significant,
            )
            for row in biases.head(MAX_REPORT_ROWS).itertuples()
        ]
        headings = {"Judge": False, "Bias": False, "Effect": True, "Interval": True, "Reference": False}
        explanation = (
            "The change in a judge's score for an output that is shown on the left, is twice as long, or is "
            "its own. Significance is adjusted for multiple comparisons; the intervals are not."
        )
        table = Table(headings | {"Significant": False}, rows)
        yield Section("judge-biases", "Judge biases", explanation, table, len(biases), True)


def build_terminal_table(comparison: SystemComparison) -> TerminalTable:
    """Build the table of the leading systems' scores."""
    caption = "The scores are in systems.{suffix}, and every difference is in system_differences.{suffix}."
    return TerminalTable(*_tabulate_scores(comparison, MAX_TERMINAL_ROWS), caption)


def _tabulate_scores(comparison: SystemComparison, max_rows: int) -> tuple[list[str], list[tuple[Any, ...]]]:
    metric = get_metric(comparison)
    rows: list[tuple[Any, ...]] = [
        (
            row.Index,
            _format_score(metric, row.score),
            f"{_format_score(metric, row.low)} – {_format_score(metric, row.high)}",
            f"{row.items:,}",
            *(_format_score(metric, row.opinion), f"{row.checks:,}") * comparison.verified,
        )
        for row in comparison.scores.head(max_rows).itertuples()
    ]
    if comparison.verified:
        return ["system", metric.name, "95% interval", "items", "judges only", "checks"], rows
    return ["system", f"{metric.name} (judges only)", "sampling range", "items"], rows


def _build_leader_finding(comparison: SystemComparison) -> Finding:
    metric, system_count = get_metric(comparison), len(comparison.scores)
    leads = comparison.differences.head(system_count - 1)
    open_leads = leads[~leads["settled"]]
    row = next((open_leads if len(open_leads) else leads).itertuples())
    first, second = quote_name(row.first), quote_name(row.second)
    gap = "{} ({})".format(*_format_effect(metric, row.difference, row))
    if len(open_leads):
        headline = (
            f"there is no significant difference between {first} and {second}: the difference in {metric.name} "
            f"is {gap}."
        )
    elif system_count > 2:
        headline = (
            f"{first} is the best of {system_count:,} systems: it leads {second} in {metric.name} by {gap}."
        )
    else:
        headline = f"{first} is better than {second}: it leads in {metric.name} by {gap}."
    if comparison.verified:
        headline, step = headline[0].upper() + headline[1:], _advise_after_checks(comparison, row)
    else:
        check_count = min(SUGGESTED_CHECK_COUNT * system_count, len(comparison._scored.clusters))
        headline = f"According to the judges, {headline}"
        step = (
            "Judges can be biased toward a system. To verify the result, check about "
            f"{format_count(check_count, 'random item')} from spot_check.csv, and pass them as --random-gold."
        )
    needs_action = bool(len(open_leads)) or not comparison.verified
    return Finding(headline, step, "systems", needs_action, format_verification_status(comparison.verified))


def _advise_after_checks(comparison: SystemComparison, row: Any) -> str:
    if row.settled:
        opinions, checks = comparison.scores["opinion"], comparison._scored.sample_size
        gap = _format_gap(get_metric(comparison), opinions[row.first] - opinions[row.second])
        return (
            f"The scores are corrected with {format_count(checks, 'random check')}. The uncorrected difference "
            f"is {gap}."
        )
    scores = comparison.scores.loc[[row.first, row.second]]
    if (scores["checks"] < scores["items"].clip(upper=MIN_RANDOM_SAMPLE_SIZE)).any():
        return f"There are too few random checks. Check about {SUGGESTED_CHECK_COUNT} random items of each system."
    if pd.notna(row.more_checks):
        return (
            f"At this effect size, about {format_count(row.more_checks, 'more random check')} would make it "
            "significant."
        )
    if pd.notna(row.more_prompts):
        prompts = format_count(row.more_prompts, "more prompt")
        return f"At this effect size, checking every item would not make it significant. That needs about {prompts}."
    return "The difference is too small for more checks to confirm. Any value in its interval is plausible."


def _describe_status(row: Any) -> str:
    if row.settled:
        return "yes"
    for count, noun in ((row.more_checks, "more check"), (row.more_prompts, "more prompt")):
        if pd.notna(count):
            return f"needs about {format_count(count, noun)}"
    return "no"


def _format_score(metric: Metric, score: float) -> str:
    return f"{score:.1%}" if metric.is_proportion else f"{score:.4g}"


def _format_gap(metric: Metric, gap: float, *, has_unit: bool = True) -> str:
    return f"{100 * gap:.1f}{' points' * has_unit}" if metric.is_proportion else f"{gap:.3g}"


def _format_effect(metric: Metric, value: float, row: Any) -> tuple[str, str]:
    """Format `value`, and the interval from `row.low` to `row.high`."""
    low, high = (_format_gap(metric, end, has_unit=False) for end in (row.low, row.high))
    return _format_gap(metric, value), f"{low} to {high}"
