"""The public `find_label_issues`. Every input may be an object or a path, and the labels may be on Dask."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import sparse

from labelkit.confident import find as in_memory
from labelkit.confident.result import LabelIssues
from labelkit.core.errors import InputError
from labelkit.core.progress import report_progress
from labelkit.core.seeds import RandomState, resolve_seed
from labelkit.data.alignment import set_item_index, to_label_series
from labelkit.data.gold import GoldLabels
from labelkit.data.kind_validation import is_choice_stated, validate_class_objects
from labelkit.data.label_cells import LabelCells, ParsedLabels, parse_label_cells
from labelkit.data.protocols.target import CleaningInputs
from labelkit.data.registry import DEFAULT_KIND, get_kind
from labelkit.data.tables import to_pandas
from labelkit.io.item_tables.labelled_table import LabelledTable
from labelkit.io.layouts.extract import ReadOptions
from labelkit.regions.cleaning.tables import LabelledRegions
from labelkit.workflows.features import load_model_inputs
from labelkit.workflows.inputs import (
    InputReader,
    LabelsInput,
    PathInput,
    TableInput,
    is_dask,
    list_paths,
    reject_dask_options,
)
from labelkit.workflows.labelling import parse_region_labelling, read_labelling, read_region_inputs
from labelkit.workflows.target import (
    list_distinct_labels,
    read_model_predictions,
    validate_target_kind,
    validate_tolerance,
)

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator


@report_progress("Finding label issues")
def find_label_issues(
    labels: LabelsInput,
    pred_probs: TableInput | None = None,
    features: TableInput | None = None,
    method: str = "auto",
    gold: LabelsInput | None = None,
    *,
    random_gold: LabelsInput | None = None,
    kind: str | None = None,
    tolerance: float | None = None,
    encoder: PathInput | None = None,
    classifier: BaseEstimator | None = None,
    groups: TableInput | None = None,
    random_state: RandomState = 0,
) -> LabelIssues:
    """Find label issues: the given labels that are probably wrong.

    Every input may be an object or a path. pandas inputs and files are matched by index and class name. Arrays are
    matched by position, with a column for each sorted class. Memory-mapped probabilities are read in blocks. With
    Dask labels or probabilities, the work runs on each partition, and the result is a `DaskLabelIssues`.

    Args:
        labels: One label per item; items without one are skipped. Or a file with a label column, or a directory
            of images by class, or a table with a row per span or box, as in `clean`.
        pred_probs: Out-of-fold probabilities. Give these or `features`.
        features: A row per item, from which labelkit makes the probabilities. If it is the path of `labels`, or
            if only `encoder` is given, they are that file's other columns.
        method: "auto", whose error probabilities are calibrated; a published rule, "confident_joint",
            "prune_by_class", "prune_by_noise_rate" or "both"; or "cleanlab" for that package's flags.
        gold: Gold labels by item id.
        random_gold: Gold labels of a random sample, as in `aggregate`. They verify `error_range`, whose
            high end is 1 without them.
        kind: As in `clean`. For numbers, `pred_probs` are predicted values and `classifier` is a regressor. For
            spans and boxes, `pred_probs` are a model's regions with a `score`, and `features` are the texts.
        tolerance: For numbers, the largest difference from the true value that is not an error.
        encoder: Embeds the texts and images among the features, as in `embed`.
        classifier: A scikit-learn classifier to use on `features` in place of the default model.
        groups: As in `aggregate`. Like `classifier`, it is refused beside `pred_probs`.
        random_state: The seed for the folds and the default model.

    Returns:
        Each item's flag as `table`, the proportion of wrong labels as `error_range`, and the noise
        between the classes.

    Examples:
        >>> import labelkit as lk
        >>> labels = ["cat"] * 30 + ["dog"] * 30
        >>> issues = lk.find_label_issues(labels, [[0.9, 0.1]] * 29 + [[0.1, 0.9]] * 31)
        >>> issues.ranked.index.tolist()
        [29]
    """
    validate_target_kind(kind)
    inputs, files, parsed = InputReader(), [], None
    table: LabelledTable | None = None
    if isinstance(labels, str | Path):
        files = [labels]
        table = read_labelling(inputs.register_path(labels), ReadOptions(kind=kind), False)
    elif not is_dask(labels):
        table = parse_region_labelling(to_pandas(labels), ReadOptions(kind=kind))
    if isinstance(table, LabelledRegions):
        labels, inputs.notes = table.labels, list(table.notes)
        features, pred_probs = read_region_inputs(inputs, table, features, pred_probs, encoder)
        parsed = ParsedLabels(labels, kind=table.kind)
    elif table is not None:
        is_same_file = (
            isinstance(features, str | Path) and Path(features).resolve() == Path(files[0]).resolve()
        )
        if is_same_file or (features is None and encoder is not None):
            features = table.features
        labels, inputs.notes = table.labels, list(table.notes)
        if not get_kind(table.kind).codec.is_categorical:
            parsed = ParsedLabels(labels, kind=table.kind)
    if is_dask(labels, pred_probs, features):
        reject_dask_options(features=features, classifier=classifier, groups=groups, encoder=encoder)
        is_choice_stated(kind)
        return _find_issues_on_dask(labels, pred_probs, method, gold, random_gold)
    options: dict[str, Any] = {
        "features": features,
        "pred_probs": pred_probs,
        "classifier": classifier,
        "groups": groups,
    }
    if table is None:
        parsed = _parse_label_objects(to_pandas(labels), features, pred_probs, kind)
    validate_tolerance(tolerance, DEFAULT_KIND if parsed is None else parsed.kind)
    if parsed is not None:
        series, classes = parsed.labels, list_distinct_labels(parsed.labels)
        options |= load_model_inputs(
            inputs, options | {"pred_probs": None}, encoder, series.index, classes, files
        )
        cleaning_inputs = CleaningInputs(
            labels=series,
            features=options["features"],
            predictions=read_model_predictions(inputs, pred_probs, series, parsed.kind),
            gold=inputs.read_gold(
                gold, random_gold, series.index, classes, parsed.kind, [options["features"]]
            ),
            groups=options["groups"],
            method=method,
            seed=resolve_seed(random_state),
            estimator=classifier,
            tolerance=tolerance,
        )
        found: LabelIssues = get_kind(parsed.kind).target.find_issues(cleaning_inputs)
        return replace(found, notes=(*parsed.notes, *inputs.notes, *found.notes))
    series = to_label_series(to_pandas(labels), "labels")
    if kind is None:
        validate_class_objects(series, has_class_columns=pred_probs is not None)
    # Only files need the classes, which take a pass over the labels.
    has_files = any(map(list_paths, (pred_probs, gold, random_gold)))
    classes = pd.Index(series.dropna().unique().tolist() if has_files else [])
    options |= load_model_inputs(inputs, options, encoder, series.index, classes, files)
    gold_labels = inputs.read_gold(gold, random_gold, series.index, classes)
    issues = in_memory.find_label_issues(
        labels,
        method=method,
        gold=gold_labels.selected,
        random_gold=gold_labels.random_sample,
        random_state=random_state,
        **options,
    )
    return replace(issues, notes=(*inputs.notes, *issues.notes)) if inputs.notes else issues


def _parse_label_objects(
    labels: Any, features: Any, pred_probs: Any, kind: str | None
) -> ParsedLabels | None:
    """Apply `parse_label_cells`. Labels without ids take those of `pred_probs` or `features`, if it has any."""
    table = labels.toarray() if sparse.issparse(labels) else set_item_index(labels)
    if isinstance(table, np.ndarray) and table.ndim == 2 and table.shape[1] > 1:
        frame = pd.DataFrame(table)
    elif isinstance(table, pd.DataFrame) and "label" not in table and table.isin([0, 1]).any(axis=None):
        frame = table
    else:
        frame = to_label_series(labels, "labels").to_frame()
    if not isinstance(labels, pd.Series | pd.DataFrame | Mapping):
        source = set_item_index(features if pred_probs is None else pred_probs)
        if isinstance(source, pd.Series | pd.DataFrame) and len(source) == len(frame):
            frame = frame.set_axis(source.index)
    has_class_columns = pred_probs is not None and not _has_one_column(pred_probs)
    cells = LabelCells(frame=frame, is_stated=kind is not None, has_class_columns=has_class_columns)
    return parse_label_cells(cells, kind)


def _has_one_column(predictions: Any) -> bool:
    if isinstance(predictions, list | tuple):
        return all(isinstance(value, Real) for value in predictions[:1])
    return hasattr(predictions, "shape") and predictions.shape[1:] in ((), (1,))


def _find_issues_on_dask(
    labels: Any, pred_probs: Any, method: str, gold: Any, random_gold: Any
) -> LabelIssues:
    from labelkit.distributed.issues import find_issues_on_dask

    if any(map(list_paths, (pred_probs, gold, random_gold))):
        raise InputError("On Dask, pred_probs and gold must be objects, not paths.")
    gold_labels = GoldLabels.from_inputs([gold], [random_gold])
    reject_dask_options(random_gold=gold_labels.random_sample)
    issues = find_issues_on_dask(labels, pred_probs, method, gold_labels.selected)
    if not isinstance(getattr(labels, "dtype", None), pd.CategoricalDtype):
        validate_class_objects(issues.classes, has_class_columns=True)
    return issues
