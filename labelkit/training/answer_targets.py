"""Training targets for numbers and label sets, built from a result or from labels with certainties."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils import check_array, check_consistent_length, column_or_1d

from labelkit.cleaning.policies import Cleaned
from labelkit.consensus.answer_result import AnswerConsensus, get_annotations, get_gold_mask
from labelkit.consensus.result import Consensus
from labelkit.core.arrays import FloatArray
from labelkit.core.errors import InputError, format_count, format_values
from labelkit.data.alignment import Features, set_item_index, to_features
from labelkit.data.codes import compute_sort_order, find_indices, to_index
from labelkit.data.label_cells import LabelCells
from labelkit.data.label_sets import is_collection
from labelkit.data.registry import get_kind
from labelkit.data.soft_labels import SoftLabels
from labelkit.data.tables import to_pandas
from labelkit.models.estimators import align_rows, validate_features
from labelkit.stats.calibration import Z_SCORE_95
from labelkit.training.likelihoods import Bernoulli, Gaussian
from labelkit.training.targets import (
    Targets,
    align_certainty,
    parse_certainty,
    select_cleaned_features,
    select_item_rows,
)

NUMBER_KIND, LABEL_SET_KIND = "rating", "multilabel"
MIN_ROW_WEIGHT = 1e-6


def align_number_targets(estimator: Any, X: Features, y: Any, certainty: Any) -> tuple[Features, Targets]:
    """Validate the arguments of `CrowdTeacherRegressor.fit`, and return the training rows with their targets."""
    if y is None:
        raise InputError(f"{type(estimator).__name__} requires y to be passed, but the target y is None.")
    X, y, certainty, soft_labels = _unpack_targets(X, y, certainty, NUMBER_KIND)
    numbers = _parse_numbers(y)
    X = _validate_rows(estimator, X, y, len(numbers))
    certainty = parse_certainty(align_certainty(certainty, y), len(numbers))
    weights = certainty.clip(min=MIN_ROW_WEIGHT)
    offset = float(np.average(numbers, weights=weights))
    scale = float(np.sqrt(np.average(np.square(numbers - offset), weights=weights)))
    return X, Targets(
        likelihood=Gaussian(offset, scale),
        classes=np.empty(0),
        labels=np.zeros(len(numbers), dtype=np.int64),
        certainty=certainty,
        values=(numbers[:, None] - offset) / (scale or 1.0),
        weights=weights,
        is_gold=np.zeros(len(numbers), dtype=bool) if soft_labels is None else soft_labels.is_gold,
    )


def align_label_set_targets(
    estimator: Any, X: Features, y: Any, certainty: Any
) -> tuple[Features, Targets] | None:
    """Do as `align_number_targets` for label sets. Return None if `y` does not hold label sets."""
    if (is_result := _is_result(y)) and _get_result_kind(y) == NUMBER_KIND:
        raise InputError("y is a result for numbers, not classes or label sets. Use CrowdTeacherRegressor.")
    if is_result and not _has_label_sets(y):
        return None
    X, y, certainty, soft_labels = _unpack_targets(X, y, certainty, LABEL_SET_KIND)
    probabilities = pd.DataFrame() if soft_labels is None else soft_labels.probabilities
    if (indicators := _parse_indicators(y, probabilities.columns, is_stated=is_result)) is None:
        return None
    index = pd.Series(index=y.index) if isinstance(y, pd.DataFrame | pd.Series) else None
    X, is_present = _validate_rows(estimator, X, index, len(indicators)), indicators.to_numpy(dtype=bool)
    certainty = parse_certainty(align_certainty(certainty, index), len(indicators))
    values, weights = is_present.astype(np.float64), certainty.clip(min=MIN_ROW_WEIGHT)
    if probabilities.shape[1]:  # where a row has them, they express its uncertainty in place of the weight
        saved = probabilities.reindex(columns=indicators.columns).to_numpy(np.float64)
        values = np.where(np.isnan(saved), values, saved)
        weights = np.where(np.isnan(saved).all(axis=1), weights, 1.0)
    return X, Targets(
        likelihood=Bernoulli(),
        classes=np.asarray(indicators.columns),
        labels=2 * np.arange(is_present.shape[1]) + is_present,
        certainty=certainty,
        values=values,
        weights=weights,
        is_gold=np.zeros(len(values), dtype=bool) if soft_labels is None else soft_labels.is_gold,
    )


def compute_score_certainty(scores: pd.DataFrame) -> FloatArray:
    """Return variance / (variance + standard_error²) for each row of `scores`, which is as `Ratings.scores`.

    With the variance of the scores standing for a model's residual variance, this is the inverse-variance weight.
    """
    score, low, high = (scores[name].to_numpy(np.float64) for name in ("score", "low", "high"))
    # The range is cut at the ends of the scale, so its longer side is used.
    standard_error, variance = np.maximum(high - score, score - low) / Z_SCORE_95, np.nanvar(score) or 1.0
    return np.asarray(variance / (variance + standard_error**2))


def _is_result(y: Any) -> bool:
    """Return whether `y` is a consensus, an `Audit`, a `Cleaning` or a `Cleaned`."""
    return not isinstance(y, pd.DataFrame | pd.Series) and (
        hasattr(y, "annotators") or isinstance(getattr(y, "cleaned", y), Cleaned)
    )


def _get_result_kind(result: Any) -> str | None:
    """Return the kind of a result's labels, or None for a `Cleaned`, which does not record it."""
    if isinstance(result, Cleaned):
        return None
    if hasattr(result, "cleaned") and not hasattr(result, "curated"):
        return str(result.kind)
    consensus = getattr(result, "consensus", result)
    if isinstance(consensus, AnswerConsensus):
        return get_annotations(consensus).kind
    return consensus.annotations.kind if isinstance(consensus, Consensus) else type(consensus).__name__


def _has_label_sets(result: Any) -> bool:
    if isinstance(result, Cleaned):
        return _parse_indicators(result.labels.dropna(), pd.Index([])) is not None
    return _get_result_kind(result) == LABEL_SET_KIND


def _unpack_targets(
    X: Features, y: Any, certainty: Any, kind: str
) -> tuple[Features, Any, Any, SoftLabels | None]:
    """Return the features, the plain labels and their certainty; and for a result, which is of `kind`, the rest."""
    X, y, certainty = to_pandas(X), set_item_index(y), to_pandas(certainty)
    if _is_result(y):
        if (actual_kind := _get_result_kind(y)) not in (None, kind):
            raise InputError(f"y must be a result for kind={kind!r}; got one for {actual_kind!r}.")
        if certainty is not None:
            raise InputError("A result has its own certainty. Pass its labels to use another.")
        X, y = _select_audited_rows(X, y) if hasattr(y, "annotators") else _select_cleaned_rows(X, y, kind)
        if isinstance(X, pd.DataFrame | pd.Series):
            X = X.reset_index(drop=True)  # so that the labels match by position
        y = replace(y, table=y.table.reset_index(drop=True))
    soft_labels = y if isinstance(y, SoftLabels) else None
    y = y if soft_labels is None else soft_labels.table
    if isinstance(y, pd.DataFrame) and "label" in y:
        y, certainty = y["label"], y.get("certainty") if certainty is None else certainty
    return X, y, certainty, soft_labels


def _select_audited_rows(X: Features, result: Any) -> tuple[Features, SoftLabels]:
    """Select the features and labels of a `Ratings` or a `MultiLabel`, or those that an `Audit` of one keeps."""
    consensus = getattr(result, "consensus", result)
    annotations = get_annotations(consensus)
    items = annotations.items
    is_kept = find_indices(result.curated.index if hasattr(result, "curated") else items, items) >= 0
    if hasattr(consensus, "scores"):
        labels, certainty = consensus.scores["score"], compute_score_certainty(consensus.scores)
        probabilities = pd.DataFrame(index=items)
    else:
        labels, certainty, probabilities = consensus.sets, consensus.certainty, consensus.probabilities
    table = labels.to_frame("label").assign(certainty=np.asarray(certainty))
    return (
        select_item_rows(to_features(X), items, annotations.all_items, is_kept),
        SoftLabels(table[is_kept], probabilities[is_kept], get_gold_mask(consensus)[is_kept]),
    )


def _select_cleaned_rows(X: Features, result: Any, kind: str) -> tuple[Features, SoftLabels]:
    """Select the features and labels of the rows that a `Cleaning` or a `Cleaned` keeps."""
    X, is_kept = select_cleaned_features(X, result)
    rows = getattr(result, "cleaned", result).table
    probabilities, is_gold = pd.DataFrame(index=rows.index), np.zeros(len(rows), dtype=bool)
    certainty = np.where(rows["action"] == "reweight", rows["weight"], 1.0)
    if not isinstance(result, Cleaned):
        is_gold, error_probability = (
            result.issues.is_gold.to_numpy(),
            result.issues.table["error_probability"],
        )
        certainty = np.where(is_gold | (rows["action"] == "relabel"), 1.0, 1 - error_probability)
        probabilities = result.probabilities if kind == LABEL_SET_KIND else probabilities
    table = rows[["label"]].assign(certainty=certainty)
    return X, SoftLabels(table[is_kept], probabilities[is_kept], is_gold[is_kept])


def _validate_rows(estimator: Any, X: Features, y: Any, row_count: int) -> Features:
    X = validate_features(estimator, align_rows(X, y), reset=True)
    check_consistent_length(X, np.empty(row_count))
    return to_features(X)


def _parse_numbers(y: Any) -> FloatArray:
    cells = pd.Series(column_or_1d(y, warn=True))
    numbers = pd.to_numeric(cells.astype(object) if cells.dtype.kind in "mM" else cells, errors="coerce")
    values = np.asarray(numbers.to_numpy(np.float64, na_value=np.nan))
    if (is_invalid := ~np.isfinite(values)).any():
        raise InputError(
            f"y must hold finite numbers, but has NaN, infinity or another value in "
            f"{format_count(int(is_invalid.sum()), 'row')}: {format_values(cells[is_invalid].astype(str).unique())}."
        )
    if not len(values):
        raise InputError("y has no rows.")
    return values


def _parse_indicators(y: Any, known_classes: pd.Index, *, is_stated: bool = False) -> pd.DataFrame | None:
    """Convert an indicator matrix, or a label set per row, to a column per class. Return None for other labels.

    Unless `is_stated`, tuples of one length are compound classes, such as ("floor", 2).
    """
    if isinstance(y, list | tuple) and all(isinstance(row, list | np.ndarray) for row in y):
        is_matrix = len({len(row) for row in y}) == 1 and all(value in (0, 1) for row in y for value in row)
        y = np.array(y) if is_matrix or {len(row) for row in y} == {1} else y
    shape: tuple[int, ...] = getattr(y, "shape", ())
    if len(shape) == 2 and shape[1] > 1:
        values = check_array(y.toarray() if sparse.issparse(y) else y, dtype=None, ensure_all_finite=False)
        if (is_invalid := ~pd.DataFrame(values).isin([0, 1]).to_numpy()).any():
            raise InputError(
                "A y with several columns must hold 0 or 1 for each class of a label set; "
                f"got {format_values(pd.unique(values[is_invalid]))}."
            )
        return pd.DataFrame(values == 1, columns=getattr(y, "columns", None))
    if not isinstance(y, list | tuple | pd.Series | np.ndarray) or len(shape) > 1 or not len(y):
        return None
    column = pd.Series(y)
    cells = LabelCells(frame=column.to_frame("label"), is_stated=is_stated)
    if (parsed := get_kind(LABEL_SET_KIND).codec.parse_label_columns(cells)) is None:
        return None
    if (missing_count := int(column.isna().sum())) and is_collection(column.dropna().iloc[0]):
        raise InputError(
            f"The label set is missing in {format_count(missing_count, 'row')}. Drop those rows, or pass set()."
        )
    codes, label_sets = pd.factorize(parsed.labels)
    classes = to_index(list({*known_classes, *(name for names in label_sets for name in names)}))
    if classes.empty:
        raise InputError("Training needs at least one class, but every label set is empty.")
    classes = classes.take(compute_sort_order(classes))
    return pd.DataFrame(np.array([classes.isin(names) for names in label_sets])[codes], columns=classes)
