"""The report on an evaluation of predicted classes."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from labelkit.charts.specs import Chart, Curve, Heatmap, Intervals
from labelkit.core.errors import format_count
from labelkit.data.protocols.target import PredictionScores, TargetReport
from labelkit.report.evaluation import (
    GIVEN_LABELS_CAVEAT,
    SLICE_STEP,
    build_metric_section,
    mark_verified_findings,
)
from labelkit.report.findings.common import (
    Finding,
    format_names,
    generate_confusion_findings,
    generate_slice_findings,
)
from labelkit.report.sections import Section, generate_chart_sections

MIN_CALIBRATION_ERROR = 0.05
METRIC_DESCRIPTIONS = {
    "accuracy": ("Accuracy", "The proportion of correct predictions"),
    "balanced_accuracy": ("Balanced accuracy", "The mean recall over the classes"),
    "auroc": ("AUROC", "Area under the ROC curve; 0.5 is chance"),
    "auprc": ("AUPRC", "Area under the precision-recall curve"),
    "log_loss": ("Log loss", "Cross-entropy; lower is better"),
    "calibration_error": ("Calibration error", "The difference between confidence and accuracy"),
}


def build_evaluation_report(scores: PredictionScores) -> TargetReport:
    """Build the summary, findings and sections that describe `scores`."""
    charts = _build_charts(scores)
    return TargetReport(
        sizes={"Classes": len(scores.by_class), "Wrong": int(scores.errors.sum())},
        summary={
            "by_class": scores.by_class.to_dict("index"),
            "accuracy_range": None if scores.accuracy_range is None else scores.accuracy_range._asdict(),
        },
        tables={"confusion": scores.confusion, "classes": scores.by_class},
        charts=charts,
        findings=_build_findings(scores),
        sections=list(_generate_sections(scores, charts)),
    )


def _build_charts(scores: PredictionScores) -> dict[str, Chart]:
    charts: dict[str, Chart] = {"confusion": Heatmap.from_matrix(scores.confusion, "True class", "Predicted")}
    for name in ("recall", "precision"):
        label = f"{name.capitalize()}, with its 95% interval"
        charts[name] = Intervals.from_table(scores.by_class.sort_values(name, kind="stable"), name, label)
    if scores.calibration is not None:
        charts["calibration"] = Curve.from_calibration(scores.calibration)
    return charts


def _generate_sections(scores: PredictionScores, charts: dict[str, Chart]) -> Iterator[Section]:
    is_verified = "verified" in scores.metrics
    yield build_metric_section(scores.metrics, METRIC_DESCRIPTIONS)
    for section in generate_chart_sections(charts, "calibration", "recall", "precision", "confusion"):
        row_count = len(scores.by_class) if isinstance(section.body, Intervals) else 0
        # These charts are counted against true labels, so none is marked as estimated.
        section = replace(section, total_row_count=row_count, verification_status="")
        if is_verified and isinstance(section.body, Intervals):
            section = replace(section, verification_status="verified")
        elif is_verified:
            section = replace(section, explanation=f"{section.explanation} {GIVEN_LABELS_CAVEAT}")
        yield section


def _build_findings(scores: PredictionScores) -> list[Finding]:
    accuracy = scores.metrics.loc["accuracy"]
    majority_accuracy = scores.by_class["items"].max() / len(scores.errors)
    is_uninformative = accuracy["low"] <= majority_accuracy
    overall = Finding(
        f"Accuracy is {accuracy['value']:.1%} (95% interval: {accuracy['low']:.1%} to {accuracy['high']:.1%}).",
        f"The majority-class baseline is {majority_accuracy:.1%}"
        + (", so evaluate the model by per-class recall." if is_uninformative else "."),
        "metrics",
        is_uninformative,
    )
    findings = [
        *_generate_unpredicted_class_findings(scores),
        *_generate_test_label_findings(scores),
        *generate_slice_findings(
            scores.slices,
            "The error rate is higher in the slice {slice}: {error:.0%} on {items}, against {elsewhere:.0%} "
            "elsewhere.",
            SLICE_STEP,
        ),
        *generate_confusion_findings(
            scores.confusion,
            "{share:.0%} of the items of class {true} are predicted as {other}.",
            "Check the training labels of both classes, and add examples.",
        ),
        *_generate_calibration_findings(scores),
    ]
    return mark_verified_findings([overall, *findings], scores, "Against the given test labels it is {:.1%}.")


def _generate_unpredicted_class_findings(scores: PredictionScores) -> Iterator[Finding]:
    items = scores.confusion.sum(axis=1)
    unpredicted = items[(items > 0) & (scores.confusion.sum().to_numpy() == 0)].sort_values(
        ascending=False, kind="stable"
    )
    if len(unpredicted):
        yield Finding(
            f"The model never predicts {format_names(unpredicted.index)}, "
            f"the true class of {format_count(unpredicted.sum(), 'item')}.",
            "Check that the training data has this class under the same name, then add examples or increase "
            "its weight.",
            "recall",
        )


def _generate_test_label_findings(scores: PredictionScores) -> Iterator[Finding]:
    if (bounds := scores.accuracy_range) is not None:
        yield Finding(
            f"An estimated {bounds.label_errors:.1%} of the test labels are wrong. At that error rate, which "
            f"may be an underestimate, the true accuracy is between {bounds.low:.1%} and {bounds.high:.1%}.",
            "Before comparing models within this range, check a random sample of the test labels and pass it "
            "as --random-gold.",
            "metrics",
        )


def _generate_calibration_findings(scores: PredictionScores) -> Iterator[Finding]:
    if scores.calibration is None:
        return
    bins = scores.calibration
    mean_certainty, accuracy = (
        np.average(bins[name], weights=bins["items"]) for name in ("certainty", "accuracy")
    )
    if abs(mean_certainty - accuracy) > max(
        MIN_CALIBRATION_ERROR, 2 * np.sqrt(accuracy * (1 - accuracy) / bins["items"].sum())
    ):
        yield Finding(
            f"The model is {'overconfident' if mean_certainty > accuracy else 'underconfident'}: its mean "
            f"confidence is {mean_certainty:.0%}, and its accuracy is {accuracy:.0%}.",
            "Calibrate its probabilities before you set thresholds on them.",
            "calibration",
        )
