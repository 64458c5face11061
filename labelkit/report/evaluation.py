"""The findings and sections on metrics, on their verification and on differences between models."""

from collections.abc import Iterator, Mapping, Sequence
from math import floor, isfinite, log10

import pandas as pd

from labelkit.core.errors import format_count
from labelkit.data.protocols.scores import ComparableScores
from labelkit.data.protocols.target import PredictionScores
from labelkit.report.findings.common import Finding, format_names, quote_name
from labelkit.report.sections import Section, Table, Term
from labelkit.stats.sampling import MIN_RANDOM_SAMPLE_SIZE

GIVEN_LABELS_CAVEAT = "This is measured against the given labels."
SLICE_STEP = "Check the labels in this slice, then add training examples from it or increase their weight."
METRICS_WITH_UNITS = ("mae", "rmse")


def format_metric_name(name: str) -> str:
    """Return the key of a metric as it is written in a sentence."""
    if name in ("auroc", "auprc", *METRICS_WITH_UNITS):
        return name.upper()
    return name.replace("_", " ").replace("f1", "F1").replace("r2", "R²")


def format_quantity(value: float, sign: str = "") -> str:
    """Format `value`, of any magnitude, to at least four significant digits. `sign` is "+" to always show one."""
    if not isfinite(value) or not 1e-5 <= abs(value) < 1e12:
        return f"{value:{sign}.3g}"
    return f"{value:{sign},.{max(3 - floor(log10(abs(value))), 0)}f}"


def format_metric_value(name: str, value: float, sign: str = "") -> str:
    """Format a `value` of the metric `name`. `sign` is as in `format_quantity`."""
    return format_quantity(value, sign) if name in METRICS_WITH_UNITS else f"{value:{sign}.3f}"


def format_metric_rows(metrics: pd.DataFrame) -> list[tuple[str, str, str, str]]:
    """Return the key and the formatted value, low and high of each of `metrics` that has a value."""
    rows = metrics.dropna(subset="value")[["value", "low", "high"]].itertuples()
    return [
        (
            name,
            format_metric_value(name, value),
            format_metric_value(name, low),
            format_metric_value(name, high),
        )
        for name, value, low, high in rows
    ]


def describe_interval(metrics: pd.DataFrame, name: str) -> str:
    """Format the value and the interval of the metric `name` for a sentence."""
    _, value, low, high = format_metric_rows(metrics.loc[[name]])[0]
    return f"{value} (95% interval: {low} to {high})"


def build_metric_section(metrics: pd.DataFrame, descriptions: Mapping[str, tuple[str, str]]) -> Section:
    """Build the section on one model's `metrics`, given the title and meaning of each in `descriptions`."""
    explanation = "The 95% confidence intervals cover the sampling error of the test set."
    if "verified" in metrics:
        explanation += " Verified scores are also corrected for errors in the test labels."
        return Section(
            "metrics", "Scores", explanation, build_score_table(metrics.reset_index()), is_wide=True
        )
    rows = [
        (Term(*descriptions[name]), value, f"{low} – {high}")
        for name, value, low, high in format_metric_rows(metrics)
    ]
    return Section(
        "metrics", "Scores", explanation, Table({"Metric": False, "Value": True, "95% interval": True}, rows)
    )


def mark_verified_findings(
    findings: Sequence[Finding], scores: PredictionScores, given_template: str = ""
) -> list[Finding]:
    """If gold labels corrected `scores`, mark the first of `findings` as verified, and the others as not.

    `given_template` words the main metric's value against the given labels.
    """
    if not (isinstance(scores, ComparableScores) and scores.random_check_count):
        return list(findings)
    name, given = scores.metrics.index[0], scores.metrics["given"].iloc[0]
    step = (
        given_template.format(given)
        or f"Against the given test labels it is {format_metric_value(name, given)}."
    )
    return [
        findings[0]._replace(step=step, verification_status="verified"),
        build_verification_finding(scores, scores.metrics, scores.random_check_count),
        *(finding._replace(step=f"{GIVEN_LABELS_CAVEAT} {finding.step}") for finding in findings[1:]),
    ]


def build_score_table(scores: pd.DataFrame) -> Table:
    """Format `scores`, a table of metrics or of differences with the column `metric`.

    With the column `given`, a row that is not verified shows only its value against the given labels.
    """
    value_column = "difference" if "difference" in scores else "value"
    scores = scores.dropna(subset=value_column)
    sign = "+" * ("difference" in scores)

    def format_column(column: str) -> pd.Series:
        cells = zip(scores["metric"], scores[column], strict=True)
        return pd.Series([format_metric_value(name, value, sign) for name, value in cells], scores.index, str)

    names = {"Model": scores["model"]} if "model" in scores else {}
    names["Metric"] = scores["metric"].map(format_metric_name)
    values = format_column(value_column)
    intervals = format_column("low") + " to " + format_column("high")
    given, verdicts = {}, {}
    if "given" in scores:
        values = values.where(scores["verified"], "")
        intervals = intervals.where(scores["verified"], "not verified")
        given["On given labels"] = format_column("given")
    if "better" in scores:
        names["Models"] = scores["first"] + " − " + scores["second"]
        verdicts["Better"] = scores["better"].fillna("not significant").where(values != "", "")
    numbers = {value_column.capitalize(): values, "95% interval": intervals, **given}
    columns = names | numbers | verdicts
    return Table({name: name in numbers for name in columns}, list(zip(*columns.values(), strict=True)))


def build_verification_finding(
    scores: PredictionScores, metrics: pd.DataFrame, random_check_count: int
) -> Finding:
    """State which of `metrics`, and of the tables of `scores`, the `random_check_count` gold labels corrected."""
    if not random_check_count:
        return Finding(
            "These metrics use the given test labels, which favor a model that makes the same errors.",
            "To verify them, label the first rows of spot_check.csv in order, and pass a copy as --random-gold.",
            "metrics",
            False,
        )
    verified, unverified = (
        [*map(format_metric_name, metrics.index[metrics["verified"] == status].unique())]
        for status in (True, False)
    )
    is_sample_small = random_check_count < MIN_RANDOM_SAMPLE_SIZE
    if "recall_given" in scores.by_class:
        verified.append("and the precision and recall of each class")
    elif len(scores.by_class):
        unverified.append("the per-class metrics")
    unverified.append("the confusion matrix and weak slices" if len(scores.confusion) else "weak slices")
    return Finding(
        f"Verified by {format_count(random_check_count, 'random check')}: {', '.join(verified)}.",
        f"Not verified: {', '.join(unverified)}."
        + " The sample is too small to correct the metrics: check at least 30 items." * is_sample_small,
        "metrics",
        is_sample_small,
    )


def build_winner_finding(differences: pd.DataFrame, leader: str) -> Finding:
    """State whether the model `leader` is better than the others, given the `differences` in the main metric."""
    metric, is_verified = format_metric_name(differences["metric"].iloc[0]), differences["verified"].all()
    pairs = differences[(differences["first"] == leader) | (differences["second"] == leader)]
    rivals = pd.Index(pairs["first"].where(pairs["first"] != leader, pairs["second"]))
    is_beaten = (pairs["better"] == leader).to_numpy()
    if is_beaten.all():
        basis = "" if is_verified else ", against the given labels"
        headline = f"{quote_name(leader)} is better than {format_names(rivals)} in {metric}{basis}."
        advice = ""
    else:
        headline = (
            f"{quote_name(leader)} is not significantly different from {format_names(rivals[~is_beaten])} in "
            f"{metric}."
        )
        if is_beaten.any():
            headline += f" {quote_name(leader)} is better than {format_names(rivals[is_beaten])}."
        advice = f" To narrow the interval, {'check more labels or ' * bool(is_verified)}add test items."
    closest = pairs.iloc[pairs["difference"].abs().argmin()]
    texts = {
        column: format_metric_value(closest["metric"], closest.get(column, 0), "+")
        for column in ("difference", "low", "high", "given")
    }
    evidence = (
        f"{quote_name(closest['first'])} minus {quote_name(closest['second'])} is {texts['difference']} "
        f"(95% interval: {texts['low']} to {texts['high']})."
    )
    if is_verified:
        evidence += f" Against the given labels it is {texts['given']}."
    return Finding(
        headline, evidence + advice, "differences", not is_beaten.all(), "verified" * bool(is_verified)
    )


def generate_comparison_sections(differences: pd.DataFrame, metrics: pd.DataFrame) -> Iterator[Section]:
    """Yield the tables `differences` and `metrics` of a `ModelComparison`."""
    explanation = (
        "First minus second, paired by item. Each metric's intervals have 95% simultaneous coverage."
    )
    yield Section("differences", "Differences", explanation, build_score_table(differences), is_wide=True)
    explanation = "Two intervals can overlap even if the paired difference is significant."
    yield Section("metrics", "Scores", explanation, build_score_table(metrics), is_wide=True)
