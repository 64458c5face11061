"""The report on an evaluation of predicted label sets."""

from collections.abc import Iterator

import pandas as pd

from labelkit.charts.specs import Intervals
from labelkit.core.errors import format_count
from labelkit.data.protocols.target import PredictionScores, TargetReport
from labelkit.report.evaluation import (
    GIVEN_LABELS_CAVEAT,
    SLICE_STEP,
    build_metric_section,
    describe_interval,
    mark_verified_findings,
)
from labelkit.report.findings.common import Finding, format_names, generate_slice_findings
from labelkit.report.sections import Section, generate_slice_sections

WEAK_CLASS_F1_RATIO = 0.75  # of a class's upper bound to micro F1
METRIC_DESCRIPTIONS = {
    "micro_f1": ("Micro F1", "F1 pooled over all items and classes"),
    "macro_f1": ("Macro F1", "The mean of the classes' F1"),
    "exact_match": ("Exact match", "The proportion of items whose whole label set is correct"),
    "micro_average_precision": (
        "Micro average precision",
        "Average precision pooled over all items and classes",
    ),
    "macro_average_precision": ("Macro average precision", "The mean of the classes' average precision"),
}
CHART_DESCRIPTIONS = {
    "f1": ("F1", "The harmonic mean of each class's precision and recall. Lowest first."),
    "average_precision": ("Average precision", "The area under each class's precision-recall curve."),
    "recall": ("Recall", "The proportion of each class's items that are predicted as that class."),
    "precision": ("Precision", "The proportion of each class's predictions that are correct."),
}


def build_evaluation_report(scores: PredictionScores) -> TargetReport:
    """Build the summary, findings and sections that describe `scores`."""
    by_class, caveat = scores.by_class, f" {GIVEN_LABELS_CAVEAT}" * ("verified" in scores.metrics)
    sections, charts = [build_metric_section(scores.metrics, METRIC_DESCRIPTIONS)], {}
    for name, (title, explanation) in CHART_DESCRIPTIONS.items():
        if name in by_class and (row_count := int(by_class[name].count())):
            label = f"{title}, with its 95% interval"
            charts[name] = Intervals.from_table(by_class.sort_values(name, kind="stable"), name, label)
            sections.append(Section(name, title, explanation + caveat, charts[name], row_count))
    findings = [
        Finding(
            f"Micro F1 is {describe_interval(scores.metrics, 'micro_f1')}.",
            f"Macro F1, which counts each class equally, is {scores.metrics.loc['macro_f1', 'value']:.3f}.",
            "metrics",
            False,
        ),
        *_generate_class_findings(by_class, scores.metrics["value"].iloc[0]),
        *generate_slice_findings(
            scores.slices,
            "The error is higher in the slice {slice}: {items} have {error:.2f} missing or extra classes each, "
            "against {elsewhere:.2f} elsewhere.",
            SLICE_STEP,
        ),
    ]
    return TargetReport(
        sizes={"Classes": len(by_class), "Wrong": int((scores.errors > 0).sum())},
        summary={"by_class": by_class.to_dict("index")},
        tables={"classes": by_class},
        charts=charts,
        findings=mark_verified_findings(findings, scores),
        sections=[
            *sections,
            *generate_slice_sections(scores.slices, "Wrong classes per item", "{:.2f}".format),
        ],
    )


def _generate_class_findings(by_class: pd.DataFrame, micro_f1: float) -> Iterator[Finding]:
    present = by_class[by_class["items"] > 0].sort_values("items", ascending=False, kind="stable")
    if len(unpredicted := present[present["predicted"] == 0]):
        yield Finding(
            f"The model never predicts {format_names(unpredicted.index)}, "
            f"which the true labels have {format_count(unpredicted['items'].sum(), 'time')}.",
            "Check that the training data has this class under the same name, then add examples or lower the "
            "threshold.",
            "f1",
        )
    weak = present[(present["predicted"] > 0) & (present["f1_high"] < WEAK_CLASS_F1_RATIO * micro_f1)]
    if len(weak):
        yield Finding(
            f"F1 is significantly below micro F1 for {format_names(weak.sort_values('f1').index)}.",
            "Compare precision and recall in classes.csv. If they differ widely, tune the threshold; otherwise "
            "add training examples.",
            "f1",
        )
    if len(unknown := by_class[(by_class["items"] == 0) & (by_class["predicted"] > 0)]):
        yield Finding(
            f"The model predicts {format_names(unknown.index)}, which no true label has. Each counts as 0 in macro F1.",
            "Check that the predictions and the true labels use the same class names.",
            "precision",
        )
