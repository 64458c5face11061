"""The report on an evaluation of predicted numbers."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from labelkit.charts.specs import Scatter
from labelkit.data.protocols.target import PredictionScores, TargetReport
from labelkit.kinds.rating.evaluation import RatingScores
from labelkit.report.evaluation import (
    SLICE_STEP,
    build_metric_section,
    describe_interval,
    format_quantity,
    mark_verified_findings,
)
from labelkit.report.findings.common import Finding, generate_slice_findings
from labelkit.report.sections import Section, generate_slice_sections

MIN_BIAS_RATIO = 0.25  # of the mean residual to RMSE
MIN_BIAS_Z_SCORE = 3.0
LARGEST_ERROR_PROPORTION = 0.01
MIN_ITEMS_FOR_LARGEST_ERRORS = 100
METRIC_DESCRIPTIONS = {
    "mae": ("MAE", "The mean absolute error"),
    "rmse": ("RMSE", "The root mean squared error, which large errors dominate"),
    "r2": ("R²", "Explained variance; 0 for predicting the mean, 1 for no error"),
}


def build_evaluation_report(scores: PredictionScores) -> TargetReport:
    """Build the summary, findings and sections that describe `scores`."""
    assert isinstance(scores, RatingScores)
    residuals = scores.truth - scores.predicted
    table = pd.DataFrame(
        {"true": scores.truth, "predicted": scores.predicted, "residual": residuals}, scores.errors.index
    )
    chart = Scatter.from_values(scores.predicted, residuals, "Predicted", "True − predicted")
    explanation = "A trend indicates bias, and a changing spread indicates heteroscedasticity."
    if len(chart.points) < len(table):
        explanation += f" These {len(chart.points):,} items are a sample, with the largest errors added."
    slice_findings = generate_slice_findings(
        scores.slices,
        "The error is higher in the slice {slice}: the mean error of {items} is {error}, against {elsewhere} "
        "elsewhere.",
        SLICE_STEP,
        format_quantity,
    )
    findings = [_build_overall_finding(scores), *slice_findings, *_generate_residual_findings(scores)]
    return TargetReport(
        summary={"mean_residual": float(residuals.mean())},
        tables={"residuals": table.rename_axis("item")},
        charts={"residuals": chart},
        findings=mark_verified_findings(findings, scores),
        sections=[
            build_metric_section(scores.metrics, METRIC_DESCRIPTIONS),
            Section("residuals", "Residuals", explanation, chart),
            *generate_slice_sections(scores.slices, "Mean error", format_quantity),
        ],
    )


def _build_overall_finding(scores: RatingScores) -> Finding:
    baseline = np.abs(scores.truth - np.median(scores.truth)).mean()
    is_uninformative = bool(scores.metrics["high"].iloc[0] >= baseline > 0)
    return Finding(
        f"The mean absolute error is {describe_interval(scores.metrics, 'mae')}.",
        f"The median baseline has an MAE of {format_quantity(baseline)}"
        + (", so the model is not significantly better." if is_uninformative else "."),
        "metrics",
        is_uninformative,
    )


def _generate_residual_findings(scores: RatingScores) -> Iterator[Finding]:
    residuals = scores.truth - scores.predicted
    bias, squares = residuals.mean(), np.sort(residuals**2)
    standard_error = residuals.std() / np.sqrt(len(residuals))
    if abs(bias) > max(MIN_BIAS_RATIO * np.sqrt(squares.mean()), MIN_BIAS_Z_SCORE * standard_error):
        yield Finding(
            f"The predictions are too {'low' if bias > 0 else 'high'} by {format_quantity(abs(bias))} on average.",
            "Check the units, any transform of the target, and whether the test items differ from the training items.",
            "residuals",
        )
    largest_sum = squares[-int(np.ceil(LARGEST_ERROR_PROPORTION * len(squares))) :].sum()
    if len(squares) >= MIN_ITEMS_FOR_LARGEST_ERRORS and largest_sum > squares.sum() / 2:
        yield Finding(
            f"The worst {LARGEST_ERROR_PROPORTION:.0%} of the items cause {largest_sum / squares.sum():.0%} of the "
            "squared error, so RMSE and R² are unstable.",
            "Check the true labels of the largest errors in residuals.csv, and evaluate the model by MAE.",
            "residuals",
        )
