"""`evaluate`: from predictions and true labels to metrics and weak slices."""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, fields
from functools import cached_property
from pathlib import Path
from typing import Any, overload

import pandas as pd

from labelkit.charts.display import Plottable
from labelkit.charts.specs import Chart
from labelkit.consensus.result import Consensus
from labelkit.core.errors import InputError, format_count, prefix_errors
from labelkit.core.progress import report_progress
from labelkit.core.seeds import RandomState, resolve_seed
from labelkit.data.alignment import to_label_series
from labelkit.data.kind_validation import KIND_OPTION_HINT, validate_class_labels
from labelkit.data.labels import Labels, build_labels
from labelkit.data.protocols.scores import ComparableScores
from labelkit.data.protocols.target import PredictionScores, TargetAdapter, TargetReport
from labelkit.data.registry import DEFAULT_KIND, get_kind
from labelkit.data.tables import to_pandas
from labelkit.io.formats.sources import Source
from labelkit.io.item_tables.indexing import POSITIONAL_INDEX_NAMES
from labelkit.io.item_tables.labels import read_item_labels
from labelkit.io.item_tables.predictions import (
    parse_class_predictions,
    parse_prediction_table,
    read_prediction_source,
)
from labelkit.io.layouts.names import ColumnNames
from labelkit.io.parsing.labels import MISSING_MARKERS
from labelkit.report.evaluation import format_metric_value
from labelkit.report.findings.common import Finding
from labelkit.report.page import Page
from labelkit.report.sections import Section, generate_slice_sections
from labelkit.workflows.evaluation_inputs import UnparsedTruth, to_row_table
from labelkit.workflows.inputs import ExternalArray, InputReader, LabelsInput, TableInput, is_path, list_paths
from labelkit.workflows.model_comparison import ModelComparison, build_difference_table
from labelkit.workflows.prediction_sets import index_by_item, name_models, select_common_items
from labelkit.workflows.results import WorkflowResult
from labelkit.workflows.target import list_distinct_labels, validate_target_kind


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation(PredictionScores, WorkflowResult, Plottable):
    """The result of `evaluate` for one model.

    With `random_gold`, `metrics` gains the columns `verified`, which marks the corrected rows, and `given`, the
    value against the given labels. For classes, `by_class` is corrected too,
    and gains `precision_given` and `recall_given`.

    `save` writes the metrics to summary.json. It adds classes.csv and confusion.csv for classes, classes.csv for
    label sets, and residuals.csv (true minus predicted) for numbers.

    Attributes:
        metrics: `value`, `low` and `high` by metric. Macro F1 averages the classes that are true or predicted for
            some item, and macro average precision those that are true for some. The upper bounds of MAE and RMSE
            allow for one error beyond the largest in the sample.
        by_class: By class, its items, and its precision and recall with intervals. Label sets add F1 and, with
            probabilities, average precision.
        confusion: For classes, counts with a row per true class and a column per predicted class.
        errors: By item: whether the class is wrong, the absolute error, or the number of missing and extra classes.
        accuracy_range: An estimate of how far errors in the true labels move the accuracy; None unless they have
            certainties.
        slices: As from `find_slices`; None without features.
        input_paths: The files that were read, which `save` never replaces.

    Examples:
        >>> import labelkit as lk
        >>> scores = lk.evaluate(["oak", "oak", "elm"], truth=["oak", "elm", "elm"])
        >>> scores.by_class["recall"].to_dict()
        {'elm': 0.5, 'oak': 1.0}
    """

    input_paths: tuple[Path, ...]
    _target: TargetAdapter
    _scores: PredictionScores
    _seed: int

    @property
    def random_check_count(self) -> int:
        """The number of labels of `random_gold` that corrected the metrics."""
        return self._scores.random_check_count if isinstance(self._scores, ComparableScores) else 0

    @cached_property
    def spot_check(self) -> pd.DataFrame:
        """Up to 100,000 test items in a random order, with a `label` to fill in from the top for `random_gold`."""
        return _require_comparable(self._scores, "A spot check").build_spot_check(self._seed)

    @cached_property
    def _report(self) -> TargetReport:
        return self._target.build_evaluation_report(self._scores)

    @cached_property
    def summary(self) -> dict[str, Any]:
        """The contents of summary.json."""
        slices = None if self.slices is None else self.slices.drop(columns="conditions").to_dict("records")
        return {
            "command": "evaluate",
            "items": len(self.errors),
            "random_checks": self.random_check_count,
            "metrics": self.metrics.to_dict("index"),
            **self._report.summary,
            "slices": slices,
            "notes": list(self.notes),
        }

    @property
    def findings(self) -> list[Finding]:
        """What the result means, most important first. Each has a `headline` and a next `step`."""
        return list(self._report.findings)

    @property
    def charts(self) -> dict[str, Chart]:
        """The charts for `plot`.

        Classes have "confusion", "recall", "precision" and, with probabilities, "calibration". Numbers have
        "residuals". Label sets have "f1", "recall", "precision" and, with probabilities, "average_precision".
        """
        return dict(self._report.charts)

    @property
    def _slice_sections(self) -> list[Section]:
        """The kind's own section on the slices, or else one whose errors are proportions."""
        sections = [section for section in self._report.sections if section.name == "slices"]
        return sections or list(generate_slice_sections(self.slices, "Wrong"))

    def _build_page(self) -> Page:
        sizes = {"Items": len(self.errors), **self._report.sizes}
        sections = [*(each for each in self._report.sections if each.name != "slices"), *self._slice_sections]
        return Page("Model evaluation", self.input_paths, sizes, self.findings, sections, self.notes)

    def _get_tables(self) -> Mapping[str, pd.DataFrame]:
        has_spot_check = isinstance(self._scores, ComparableScores)
        return {**self._report.tables, **({"spot_check": self.spot_check} if has_spot_check else {})}

    def __repr__(self) -> str:
        name, value = self.metrics.index[0], self.metrics["value"].iloc[0]
        return f"Evaluation({name} {format_metric_value(name, value)} on {len(self.errors):,} items)"


@overload
def evaluate(
    predictions: Sequence[Path] | Mapping[str, ExternalArray | Path],
    truth: LabelsInput | Consensus,
    features: TableInput | None = None,
    *,
    random_gold: LabelsInput | None = None,
    item: ColumnNames = None,
    encoding: str | None = None,
    kind: str | None = None,
    missing: object = None,
    random_state: RandomState = 0,
) -> ModelComparison: ...


@overload
def evaluate(
    predictions: LabelsInput,
    truth: LabelsInput | Consensus,
    features: TableInput | None = None,
    *,
    random_gold: LabelsInput | None = None,
    item: ColumnNames = None,
    encoding: str | None = None,
    kind: str | None = None,
    missing: object = None,
    random_state: RandomState = 0,
) -> Evaluation: ...


@report_progress("Evaluating")
def evaluate(
    predictions: LabelsInput,
    truth: LabelsInput | Consensus,
    features: TableInput | None = None,
    *,
    random_gold: LabelsInput | None = None,
    item: ColumnNames = None,
    encoding: str | None = None,
    kind: str | None = None,
    missing: object = None,
    random_state: RandomState = 0,
) -> Evaluation | ModelComparison:
    """Score predictions against true labels, with intervals. Every input may be an object or a path.

    Args:
        predictions: Labels, which are classes, numbers or label sets; class probabilities; or a table with a label
            column and a column per class.
            To compare models, a list of paths, or a dict of such predictions by name.
        truth: Labels by item. For a `Consensus`, or a table with a certainty column, the result also says
            how far the labels' own errors can move the accuracy. Label sets are lists, joined text or a 0/1 matrix.
        features: A table in which to look for slices with many errors.
        random_gold: Gold labels of a random sample of the test items, such as `spot_check` with its first rows
            filled in. They correct the metrics for errors in `truth`.
        item: The id column of the files, where its name is unusual. Files without ids match by position.
        encoding: The encoding of the text files. By default it is detected.
        kind: "choice", "rating" or "multilabel". By default it is detected from `truth` and `predictions`.
        missing: The label that means "no label" in the file of true labels. "" states that NA is a class.
        random_state: The seed for the slices and the spot check.

    Returns:
        The metrics, overall and by class, with a report that it can `save`. For several models, a
        `ModelComparison`, which also has their paired differences.

    Examples:
        >>> import labelkit as lk
        >>> lk.evaluate(["oak", "oak", "elm", "elm"], truth=["oak", "elm", "elm", "elm"])
        Evaluation(accuracy 0.750 on 4 items)
    """
    validate_target_kind(kind)
    inputs, seed = InputReader(item, encoding), resolve_seed(random_state)
    unparsed = UnparsedTruth.from_input(truth, inputs, kind, missing)
    models = name_models(predictions, unparsed.items) or {"": predictions}
    reads_files = any(map(is_path, (*models.values(), features, truth))) or bool(list_paths(random_gold))
    if item is not None and not reads_files:
        raise InputError('`item` only applies to files. In a table, name the id column "item".')
    if encoding is not None and not reads_files:
        raise InputError("`encoding` only applies to files.")
    if missing is not None and not is_path(truth):
        raise InputError("`missing` only applies to a file of true labels.")
    may_have_markers = is_path(truth) and missing is None
    paths = {name: path for name, path in models.items() if is_path(path)}
    models |= {
        name: read_prediction_source(inputs.register_path(path), unparsed.items, item, encoding)
        for name, path in paths.items()
    }
    labels, gold = None, None
    with prefix_errors(truth) if isinstance(truth, str | Path) else nullcontext():
        indexed = (each for each in models.values() if isinstance(each, pd.Series | pd.DataFrame))
        parsed = unparsed.parse_labels(next(indexed, next(iter(models.values()))))
    if parsed is None:
        target, gold_kind = get_kind(kind or DEFAULT_KIND).target, DEFAULT_KIND
        truth = _read_class_truth(truth, next(iter(models.values())), inputs, kind, missing)
        items, classes = (
            _get_items_and_classes(truth) if reads_files or random_gold is not None else (None, pd.Index([]))
        )
        for name, path in paths.items():
            with prefix_errors(path):
                models[name] = parse_class_predictions(models[name], classes)
    else:
        target, gold_kind, truth = get_kind(parsed.kind).target, parsed.kind, parsed.labels
        items, classes, may_have_markers = truth.index, list_distinct_labels(truth), False
        labels = build_labels(truth.notna().map({True: 0}))  # only states which items have a label
        inputs.notes += parsed.notes
        models = {name: _index_predictions(table, labels, parsed.kind) for name, table in models.items()}
    if is_path(features):
        features = inputs.read_features(features, items)
    if random_gold is not None:
        gold = inputs.read_gold(None, random_gold, items, classes, gold_kind)

    def evaluate_model(model_predictions: Any) -> Evaluation:
        scores = target.score_predictions(model_predictions, truth, features, seed)
        if may_have_markers:
            _reject_missing_markers(scores, model_predictions)
        if gold is not None:
            scores = _require_comparable(scores, "`random_gold`").verify_metrics(gold)
        attributes = {field.name: getattr(scores, field.name) for field in fields(PredictionScores)}
        attributes["notes"] = (*inputs.notes, *scores.notes)
        return Evaluation(tuple(inputs.paths), target, scores, seed, **attributes)

    if len(models) == 1:
        return evaluate_model(*models.values())
    common = select_common_items(models, truth, features, labels)
    features, evaluations = common.features, {}
    truth = common.truth if parsed is None else truth[truth.index.isin(common.truth.index)]
    for name, model_predictions in common.predictions.items():
        with prefix_errors(name):
            evaluations[name] = evaluate_model(model_predictions)
    differences = build_difference_table(
        {name: _require_comparable(model._scores, "Comparing models") for name, model in evaluations.items()}
    )
    notes = dict.fromkeys([*common.notes, *(note for model in evaluations.values() for note in model.notes)])
    return ModelComparison(evaluations, differences, common.omitted_count, tuple(notes), tuple(inputs.paths))


def _require_comparable(scores: PredictionScores, feature_name: str) -> ComparableScores:
    if not isinstance(scores, ComparableScores):
        raise InputError(f"{feature_name} is not supported for this `kind`.")
    return scores


def _read_class_truth(
    truth: Any, predictions: Any, inputs: InputReader, kind: str | None, missing: object
) -> Any:
    """Return `truth` with each cell as one label. Without `kind`, refuse labels that look like another kind."""
    if isinstance(truth, str | Path):
        return read_item_labels(
            truth,
            item=inputs.item,
            kind=kind and DEFAULT_KIND,
            missing=missing,
            known_classes=MISSING_MARKERS,  # only the predictions can show whether a marker is a class
            encoding=inputs.encoding,
        )
    if kind is None and not isinstance(truth, Consensus):
        _validate_classes(truth, predictions)
    return truth


def _index_predictions(predictions: Any, labels: Labels, kind: str) -> pd.Series | pd.DataFrame:
    """Convert one model's `predictions`, a file or an object, to a table by item. The adapter parses its labels."""
    if isinstance(predictions, Source):
        return parse_prediction_table(predictions, has_text_labels=get_kind(kind).codec.is_set_valued)
    return index_by_item(to_row_table(predictions, "predictions"), labels, "predictions")


def _validate_classes(truth: Any, predictions: Any) -> None:
    """Refuse labels in `truth` that look like another kind, unless they are a Categorical."""
    labels = to_label_series(to_pandas(truth), "labels")
    if not isinstance(labels.dtype, pd.CategoricalDtype):
        shape: tuple[int, ...] = getattr(predictions, "shape", ())
        validate_class_labels(labels, KIND_OPTION_HINT, has_class_columns=len(shape) == 2 and shape[1] > 2)


def _reject_missing_markers(scores: PredictionScores, predictions: Any) -> None:
    """Refuse a true label such as NA that `predictions` lack: as a class, it would bias every macro average."""
    for name in filter(MISSING_MARKERS.__contains__, scores.by_class.index):
        if name not in getattr(predictions, "columns", ()) and not scores.confusion[name].any():
            item_count = format_count(scores.by_class["items"][name], "item")
            raise InputError(
                f"The true label is {name!r} for {item_count}, and the predictions have no such class. "
                f'Pass --missing="{name}" if it means "no label", or --missing="" if it is a class '
                "(missing= in Python)."
            )


def _get_items_and_classes(truth: Any) -> tuple[pd.Index, pd.Index]:
    """Return the items and classes that other files must match. Matching by position includes unlabeled rows."""
    labels = build_labels(truth.labels if isinstance(truth, Consensus) else truth)
    is_positional = labels.items.name in POSITIONAL_INDEX_NAMES
    return labels.all_items if is_positional else labels.items, labels.classes
