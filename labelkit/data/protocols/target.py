"""What a kind supplies to `clean` and `evaluate`, which read the inputs and write the results for every kind."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import pandas as pd

if TYPE_CHECKING:
    from labelkit.charts.specs import Chart
    from labelkit.cleaning.actions import Policy
    from labelkit.cleaning.policies import Cleaned
    from labelkit.confident.flags import Flags
    from labelkit.data.alignment import Features
    from labelkit.data.gold import GoldLabels
    from labelkit.report.content import Content
    from labelkit.report.findings.common import Finding
    from labelkit.report.review import ReviewEntries
    from labelkit.report.sections import Section


@dataclass(frozen=True, eq=False, kw_only=True)
class CleaningInputs:
    """The arguments of `clean`, with files read and features embedded.

    Attributes:
        labels: The given label by item, with missing values.
        predictions: The user's out-of-fold predictions. If None, the adapter predicts from `features`.
        groups: By item, a value that keeps rows in one fold.
        estimator: The user's scikit-learn estimator, to use on `features` in place of the default model.
        tolerance: For numbers, the largest difference from the true value that is not an error.
    """

    labels: pd.Series
    features: Features
    predictions: Any
    gold: GoldLabels
    groups: pd.Series | None
    method: str
    seed: int
    estimator: Any = None
    tolerance: float | None = None


class AccuracyRange(NamedTuple):
    """An estimate of how far the `label_errors` expected among the test labels move the accuracy.

    It is not a bound: certainties omit the errors that annotators share.
    """

    low: float
    high: float
    label_errors: float


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class PredictionScores:
    """The quality of a set of predictions. Intervals are 95%.

    Attributes:
        metrics: value, low and high by metric, the main one first. Classes have accuracy and balanced_accuracy;
            with probabilities also auroc, auprc, log_loss and calibration_error.
        errors: By item, whether the prediction is wrong.
        by_class: items, and precision and recall with intervals.
        confusion: Counts, with a row per true class and a column per predicted class.
        calibration: Per bin of certainty: items, certainty and accuracy. None without probabilities.
        accuracy_range: None unless the test labels are a consensus or have a certainty.
        slices: As from `find_slices`. None without features.
        notes: How the inputs were interpreted, and what was not scored.
    """

    metrics: pd.DataFrame
    errors: pd.Series
    by_class: pd.DataFrame = field(default_factory=pd.DataFrame)
    confusion: pd.DataFrame = field(default_factory=pd.DataFrame)
    calibration: pd.DataFrame | None = None
    accuracy_range: AccuracyRange | None = None
    slices: pd.DataFrame | None = None
    notes: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False, kw_only=True)
class TargetReport:
    """The parts of a result that depend on the kind.

    Attributes:
        sizes: Counts for the report's heading, by name.
        summary: Entries of summary.json.
        tables: Tables to save, by file stem.
        charts: The charts that `plot` can draw, by name.
        build_review: Builds the review's entries for some items, or for None those of the queue. By default, a
            label is one of the result's classes.
        extend_content: As `KindReport.extend_content`.
        format_flagged: Returns up to some number of rows for the terminal, in place of the flagged items' labels.
        task_control: The type of the Label Studio control that takes a label. By default, choices.
    """

    sizes: Mapping[str, int] = field(default_factory=dict)
    summary: Mapping[str, Any] = field(default_factory=dict)
    tables: Mapping[str, pd.DataFrame] = field(default_factory=dict)
    charts: Mapping[str, Chart] = field(default_factory=dict)
    findings: Sequence[Finding] = ()
    sections: Sequence[Section] = ()
    build_review: Callable[[Content, pd.Index | None], ReviewEntries] | None = None
    extend_content: Callable[[Content], Content] | None = None
    format_flagged: Callable[[int], pd.DataFrame] | None = None
    task_control: str | None = None


class TargetAdapter[Issues: Flags = Any](Protocol):
    """Cleans and evaluates labels of one kind."""

    def find_issues(self, inputs: CleaningInputs) -> Issues:
        """Estimate an error probability and a suggestion for each label."""

    def clean_labels(self, inputs: CleaningInputs, policy: Policy) -> tuple[Issues, Cleaned]:
        """Call `find_issues`, and apply `policy` to the result."""

    def refit_labels(self, issues: Issues, gold: GoldLabels, policy: Policy) -> tuple[Issues, Cleaned]:
        """Repeat `clean_labels` with other `gold` labels, from the predictions that `issues` holds."""

    def build_cleaning_report(self, issues: Issues, cleaned: Cleaned) -> TargetReport:
        """Describe the result of `clean_labels`."""

    def score_predictions(
        self, predictions: Any, truth: Any, features: Features, seed: int
    ) -> PredictionScores:
        """Compute the metrics of `predictions` against `truth`, and the weak slices of `features` if given."""

    def build_evaluation_report(self, scores: PredictionScores) -> TargetReport:
        """Describe the result of `score_predictions`."""
