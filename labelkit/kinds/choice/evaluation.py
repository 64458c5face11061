"""Scoring predictions, with intervals."""

from typing import Any

import numpy as np
import pandas as pd

from labelkit.consensus.result import Consensus
from labelkit.core.arrays import BoolArray, FloatArray, IntArray, count_code_pairs
from labelkit.core.arrow import release_arrow_memory
from labelkit.core.errors import InputError, format_count, format_values
from labelkit.core.partitions import InMemoryPartitions
from labelkit.data.alignment import (
    Features,
    align_features,
    align_values,
    find_rows,
    set_item_index,
    validate_certainty,
)
from labelkit.data.codes import encode_values, find_indices, merge_classes
from labelkit.data.labels import Labels, build_labels, warn_similar_classes
from labelkit.data.probabilities import Probabilities, build_probabilities, has_column_names
from labelkit.data.protocols.target import AccuracyRange
from labelkit.data.scored_items import format_unscored_notes
from labelkit.kinds.choice.metrics import compute_metrics
from labelkit.kinds.choice.verified_metrics import ChoiceScores
from labelkit.stats.calibration import compute_wilson_interval


def score_predictions(predictions: Any, truth: Any, features: Features, seed: int) -> ChoiceScores:
    """Compute the classification metrics. The arguments are those of `labelkit.evaluate`, without paths."""
    predictions, (truth, certainty) = set_item_index(predictions), _split_truth(truth)
    true_labels = build_labels(truth, index_source=predictions)
    true_labels, predicted, probabilities, notes = _align_predictions(predictions, true_labels)
    classes, is_correct = true_labels.classes, true_labels.codes == predicted
    counts = count_code_pairs(true_labels.codes, predicted, (len(classes), len(classes)))
    by_class: dict[str, np.ndarray] = {"items": counts.sum(axis=1).astype(np.int64)}
    for name, trials in [("precision", counts.sum(axis=0)), ("recall", counts.sum(axis=1))]:
        by_class |= dict(
            zip(
                [name, f"{name}_low", f"{name}_high"],
                compute_wilson_interval(counts.diagonal(), trials),
                strict=True,
            )
        )
    errors, slices = pd.Series(~is_correct, true_labels.items, name="error"), None
    if features is not None:
        from labelkit.diagnostics.slices import find_slices  # loads scikit-learn

        slices = find_slices(
            align_features(features, true_labels.items, true_labels.all_items), ~is_correct, seed
        )
    accuracy_range = None
    if certainty is not None:
        certainties = validate_certainty(
            align_values(certainty, true_labels.items, true_labels.items, "certainties")
        )
        accuracy_range = (
            None
            if np.isnan(certainties).all()
            else _estimate_accuracy_range(is_correct, np.nan_to_num(certainties, nan=1))
        )
        if accuracy_range is not None and np.isnan(certainties).any():
            notes += (
                f"The {format_count(np.isnan(certainties).sum(), 'true label')} without a certainty count as certain.",
            )
    release_arrow_memory()
    metrics, calibration = compute_metrics(true_labels.codes, predicted, probabilities)
    return ChoiceScores(
        labels=true_labels,
        predicted=predicted,
        probabilities=probabilities,
        metrics=metrics,
        errors=errors,
        by_class=pd.DataFrame(by_class, classes),
        confusion=pd.DataFrame(counts.astype(np.int64), classes.rename("true"), classes.rename("predicted")),
        calibration=calibration,
        accuracy_range=accuracy_range,
        slices=slices,
        notes=(*warn_similar_classes(classes), *notes),
    )


def _split_truth(truth: Any) -> tuple[Any, pd.Series | None]:
    truth = set_item_index(truth)
    if isinstance(truth, Consensus):
        return truth.labels, truth.certainty
    return truth, truth.get("certainty") if isinstance(truth, pd.DataFrame) else None


def _align_predictions(
    predictions: Any, true_labels: Labels
) -> tuple[Labels, IntArray, Probabilities | None, tuple[str, ...]]:
    """Align labels, probabilities or a table of both; return true labels, predicted codes, probabilities and notes."""
    table, labels, probabilities = predictions, None, None
    if not isinstance(table, pd.DataFrame | pd.Series):
        table = pd.Series(table) if isinstance(table, dict) else np.asarray(table)
    if table.ndim == 1:
        labels, table = table, None
    elif isinstance(table, pd.DataFrame) and "label" in table:
        labels, table = table["label"], table.drop(columns="label")
        table = table if (find_indices(table.columns, true_labels.classes) >= 0).any() else None
    rows, unscored_items = find_rows(
        table if labels is None else labels, true_labels.items, true_labels.all_items, "predictions"
    )
    predicted_labels = (
        None if labels is None else _read_predicted_labels(labels, rows[: len(true_labels.items)])
    )
    if predicted_labels is not None:
        if predicted_labels.missing_count:
            raise InputError(
                f"The prediction is empty for {format_values(true_labels.items[~predicted_labels.has_label])}."
            )
        if (
            len(true_labels.classes) > 1
            and (find_indices(true_labels.classes, predicted_labels.classes) < 0).all()
        ):
            raise InputError(
                f"No predicted label ({format_values(predicted_labels.classes)}) is among the true ones "
                f"({format_values(true_labels.classes)})."
            )
        true_labels = true_labels.recode_classes(merge_classes(true_labels.classes, predicted_labels.classes))
    if table is not None:
        probabilities = build_probabilities(
            _add_unseen_classes(table, true_labels.classes),
            true_labels.items,
            rows,
            unscored_items,
            true_labels.classes,
        )
        true_labels = true_labels.recode_classes(probabilities.classes)
        predicted = _predict_classes(probabilities)
    if predicted_labels is not None:
        predicted = find_indices(true_labels.classes, predicted_labels.classes).astype(np.int32)[
            predicted_labels.codes
        ]
    return true_labels, predicted, probabilities, format_unscored_notes(unscored_items)


def _read_predicted_labels(labels: Any, rows: IntArray) -> Labels:
    """Encode `labels` at `rows`, with the type inferred from the values and not from the column."""
    codes, distinct = encode_values(
        pd.Series(getattr(labels, "array", labels).take(rows), copy=False), "label"
    )
    names = build_labels(distinct.tolist())
    recoded = np.full(len(distinct) + 1, -1, dtype=np.int32)
    recoded[:-1][names.has_label] = names.codes
    return Labels.from_codes(recoded[codes], names.classes, pd.RangeIndex(len(rows)))


def _add_unseen_classes(table: Any, classes: pd.Index) -> Any:
    """Add a column of zeros for each of `classes` that `table` lacks."""
    if not has_column_names(table):
        return table
    unseen = classes[find_indices(table.columns, classes) < 0]
    is_partial = 0 < len(unseen) < len(classes)
    return table.reindex(columns=[*table.columns, *unseen], fill_value=0.0) if is_partial else table


def _predict_classes(probabilities: Probabilities) -> IntArray:
    """Return each item's most probable class. This pass also validates the probabilities."""
    partitions = InMemoryPartitions(probabilities.split_rows(len(probabilities.items)))
    return np.concatenate(
        partitions.map(
            lambda rows: probabilities.get_validated_rows(rows).argmax(axis=1).astype(np.int32)
        ).partitions
    )


def _estimate_accuracy_range(is_correct: BoolArray, certainty: FloatArray) -> AccuracyRange:
    """Bracket the accuracy: wrong test labels all match the prediction, or all hide a correct one."""
    error_weights, accuracy = (1 - certainty) / len(is_correct), is_correct.mean()
    return AccuracyRange(
        float(accuracy - error_weights[is_correct].sum()),
        float(accuracy + error_weights[~is_correct].sum()),
        float(error_weights.sum()),
    )
