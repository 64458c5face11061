"""Input validation and sample weights, following scikit-learn's conventions."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils import check_array, check_consistent_length, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import has_fit_parameter, validate_data

from labelkit.core.errors import InputError, format_count
from labelkit.data.alignment import Features, set_item_index
from labelkit.data.codes import find_indices
from labelkit.data.kind_validation import validate_class_objects


def validate_features(estimator: Any, X: Features, *, reset: bool) -> Features:
    """Validate an array `X` by scikit-learn's rules. Tables and lists of texts are not converted.

    Args:
        estimator: Holds the fitted feature count and names.
        X: The features.
        reset: True in `fit`, to record the feature count and names; False to compare with them.
    """
    is_texts = isinstance(X, list | tuple | np.ndarray) and len(X) > 0 and isinstance(X[0], str)
    if is_texts or isinstance(X, pd.Series):
        return np.asarray(X, dtype=object) if is_texts else X
    if not isinstance(X, pd.DataFrame):
        X = check_array(X, accept_sparse="csr", dtype=None, ensure_all_finite=False, estimator=estimator)
    if reset or not isinstance(X, pd.DataFrame):
        validate_data(estimator, X, reset=reset, skip_check_array=True)
    return X


def align_rows(X: Features, y: Any) -> Features:
    """Reorder `X` to the index of `y`, if both are pandas objects and `X` has all ids of `y`."""
    table = set_item_index(X)
    has_indexes = isinstance(table, pd.DataFrame | pd.Series) and isinstance(y, pd.Series)
    if not has_indexes or table.index.equals(y.index):
        return X
    rows = find_indices(table.index, y.index) if table.index.is_unique else np.array([-1])
    if (rows < 0).any():
        return X
    has_default_index = any(isinstance(ids, pd.RangeIndex) and not ids.name for ids in (table.index, y.index))
    if len(rows) == len(table) and has_default_index:
        raise InputError(
            "The features and labels have the same ids in a different order, and one index may be only row "
            "numbers. To match by id, pass X.loc[y.index]. To match by position, pass y.to_numpy()."
        )
    return X.iloc[rows]


def validate_training_data(estimator: Any, X: Features, y: Any) -> tuple[Features, np.ndarray]:
    """Validate the arguments of `fit`.

    Args:
        estimator: The estimator being fitted, whose recorded input features are reset.
        X: The training rows.
        y: A class per row, with at least two classes and no missing value.

    Returns:
        `X` aligned to `y`, and `y` as a 1D array.
    """
    if y is None:
        raise InputError(f"{type(estimator).__name__} requires y to be passed, but the target y is None.")
    if len(getattr(y, "shape", ())) == 2 and y.shape[1] > 1:
        raise InputError(f"y must be a 1d array with one class per row; got label sets of shape {y.shape}.")
    if isinstance(y, list | tuple | pd.Series | np.ndarray) and getattr(y, "ndim", 1) == 1:
        validate_class_objects(y)
    X, labels = validate_features(estimator, align_rows(X, y), reset=True), column_or_1d(y, warn=True)
    check_consistent_length(X, labels)
    if missing_count := int(pd.isna(labels).sum()):
        raise InputError(
            f"The label is NaN or missing in {format_count(missing_count, 'row')}. Drop those rows."
        )
    if labels.dtype != object:
        check_classification_targets(labels)
    elif pd.api.types.infer_dtype(labels) in ("integer", "floating", "mixed-integer-float"):
        raise InputError("Unknown label type: y has numbers with dtype object. Convert it to int or str.")
    if len(pd.unique(labels)) < 2:
        raise InputError("Training needs at least two classes, but the labels have only one class.")
    return X, labels


def fit_with_weights(
    estimator: Any, X: Features, y: np.ndarray, weights: np.ndarray, *, required: bool
) -> Any:
    """Fit a clone of `estimator`, with sample weights if it supports them.

    Args:
        estimator: A scikit-learn estimator. For a pipeline, the weights go to the final step.
        X: The training rows.
        y: Their targets.
        weights: Their weights, which are not passed if all are 1.
        required: Whether an estimator without `sample_weight` raises `InputError`.

    Returns:
        The fitted clone.
    """
    if required:
        validate_sample_weight_support(estimator)
    # Even equal weights change how a forest draws its samples.
    name = None if (weights == 1).all() else _find_sample_weight_parameter(estimator)
    return clone(estimator).fit(X, y, **({} if name is None else {name: weights}))


def recode_class_weights(classifier: Any, classes: pd.Index) -> Any:
    """Return `classifier` with any `class_weight` keyed by index into `classes` instead of by name."""
    parameters = classifier.get_params() if hasattr(classifier, "get_params") else {}
    recoded = {
        name: {classes.get_loc(label): weight for label, weight in weights.items() if label in classes}
        for name, weights in parameters.items()
        if name.endswith("class_weight") and isinstance(weights, dict) and classes.isin(weights).any()
    }
    return clone(classifier).set_params(**recoded) if recoded else classifier


def validate_sample_weight_support(estimator: Any) -> None:
    """Raise `InputError` if `estimator.fit` has no `sample_weight` parameter."""
    if _find_sample_weight_parameter(estimator) is None:
        raise InputError(f"This needs sample_weight, which {estimator} does not support.")


def validate_sample_weight(sample_weight: Any, y: Any, row_count: int) -> np.ndarray:
    """Validate the `sample_weight` argument of `fit`.

    Args:
        sample_weight: Finite, non-negative weights, not all zero.
        y: The labels, to which the weights are aligned by id if both are pandas objects.
        row_count: The number of training rows.

    Returns:
        The weights, with shape (row_count,).
    """
    weights = np.asarray(align_rows(sample_weight, y), dtype=np.float64)
    if weights.shape != (row_count,):
        raise InputError(
            f"sample_weight needs one number for each of {row_count:,} rows, but has shape {weights.shape}."
        )
    if not (np.isfinite(weights).all() and weights.min() >= 0 and weights.any()):
        raise InputError(
            "Each sample weight must be a finite number of at least 0, and not all weights can be zero."
        )
    return weights


def _find_sample_weight_parameter(estimator: Any) -> str | None:
    if isinstance(estimator, Pipeline):
        name, final_step = estimator.steps[-1]
        parameter = _find_sample_weight_parameter(final_step)
        return None if parameter is None else f"{name}__{parameter}"
    return "sample_weight" if has_fit_parameter(estimator, "sample_weight") else None
