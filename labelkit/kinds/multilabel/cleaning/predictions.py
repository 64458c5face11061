"""Out-of-fold scores of each cell: from the default models, the user's classifier or the user's probabilities."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import logit
from sklearn.base import clone
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.linear_model import Ridge

from labelkit.core.arrays import BoolArray, FloatArray, IntArray, encode_one_hot
from labelkit.core.errors import InputError, emit_warning, format_count, format_values
from labelkit.data.alignment import Features, take_rows, to_features
from labelkit.data.labels import Labels
from labelkit.data.probabilities import Probabilities, align_probabilities
from labelkit.models.base_learners import (
    MAX_SMALL_TABLE_ROWS,
    MAX_TREE_COLUMNS,
    KernelRidge,
    predict_out_of_fold,
)
from labelkit.models.components import KernelComponents
from labelkit.models.config import DEFAULT_CONFIG
from labelkit.models.encoding import EncodedTable
from labelkit.models.folded_features import FoldedFeatures
from labelkit.models.folds import Folds, select_evenly_spaced
from labelkit.models.leakage import find_leaking_columns
from labelkit.models.nystroem import NystroemRidge
from labelkit.models.out_of_sample import ensure_predict_proba
from labelkit.models.threads import is_parallelizable, run_fits, seed_estimator

MAX_FOREST_TRAINING_ROWS = 5_000
MAX_LEAKAGE_ROWS = 2_000
PROBABILITY_MARGIN = 1e-4  # keeps logits finite
KERNEL_RIDGE = NystroemRidge(min_landmark_count=300, gamma=0.5, ridge=0.1, max_training_rows=20_000)


class CellScores(NamedTuple):
    """Matrices of items × classes that increase with the probability of the class.

    Attributes:
        probabilities: Those of the user's model, from which the only score derives. None for the default models.
        components: The features for the correction from gold labels, if there are any.
    """

    scores: list[FloatArray]
    probabilities: FloatArray | None = None
    components: KernelComponents | None = None
    notes: tuple[str, ...] = ()

    @classmethod
    def from_probabilities(cls, probabilities: FloatArray) -> CellScores:
        return cls([logit(probabilities.clip(PROBABILITY_MARGIN, 1 - PROBABILITY_MARGIN))], probabilities)


def align_cell_probabilities(pred_probs: Any, given: Labels, classes: pd.Index) -> Probabilities:
    """Join `pred_probs` to the items of `given` and to `classes`, and check that each lies from 0 to 1."""
    probabilities = align_probabilities(pred_probs, given.items, given.all_items, classes)
    values = probabilities.get_rows(slice(len(given.items)))
    if (is_invalid := ~((values >= 0) & (values <= 1)).all(axis=1)).any():
        raise InputError(
            f"pred_probs must be from 0 to 1 for every class, but is not in "
            f"{format_count(int(is_invalid.sum()), 'row')}: {format_values(given.items[is_invalid])}. "
            "If they are logits, apply the sigmoid first."
        )
    return probabilities


def predict_cell_scores(
    features: Features, indicators: BoolArray, groups: IntArray | None, classifier: Any, seed: int
) -> CellScores:
    """Predict `indicators` (items × classes) out of fold, with `classifier` for each class or the default models."""
    usable, notes = (features, ()) if classifier is not None else _drop_label_copies(features, indicators)
    folded = FoldedFeatures.from_features(to_features(usable), groups, seed)
    targets, inverse_order = indicators[folded.order], np.argsort(folded.order)
    if classifier is None:
        scores = _predict_default_scores(folded.encoded.take_rows(folded.order), folded.folds, targets, seed)
        result = CellScores([score[inverse_order] for score in scores], notes=(*notes, *folded.notes))
    else:
        model, rows = (
            seed_estimator(ensure_predict_proba(classifier), seed),
            take_rows(features, folded.order),
        )
        folds, threaded = folded.folds.merge_folds(5), is_parallelizable(model)
        columns = [
            predict_out_of_fold(model, rows, folds, encode_one_hot(column, 2), threaded=threaded)[:, 1]
            for column in targets.T.astype(np.int64)
        ]
        result = CellScores.from_probabilities(np.column_stack(columns)[inverse_order])
    return result._replace(components=KernelComponents(folded.encoded, folded.order, folded.scales))


def _predict_default_scores(
    encoded: EncodedTable, folds: Folds, indicators: BoolArray, seed: int
) -> list[FloatArray]:
    """Fit multi-output regressors, whose cost hardly grows with the number of classes."""
    matrix, targets = encoded.to_matrix(), indicators.astype(np.float32)
    is_small = folds.row_count <= MAX_SMALL_TABLE_ROWS
    scores = KernelRidge(matrix, folds)(targets) if is_small else KERNEL_RIDGE(matrix, folds, targets)
    if not is_small:  # the landmarks may span only part of the columns
        penalty = float((matrix * matrix).sum() / matrix.shape[0])
        scores.append(_predict_regression(Ridge(penalty, tol=1e-2), matrix, folds.merge_folds(3), targets))
    table = np.hstack([encoded.numbers, encoded.categories.astype(np.float32)])
    if 0 < table.shape[1] <= MAX_TREE_COLUMNS:
        forest = ExtraTreesRegressor(
            DEFAULT_CONFIG.forest_tree_count if is_small else 8,
            max_features=0.3 if table.shape[1] < 50 else "sqrt",
            min_samples_leaf=DEFAULT_CONFIG.forest_min_leaf_rows if is_small else 10,
            random_state=seed,
        )
        forest_folds = folds.merge_folds(5 if is_small else 2)
        scores.append(_predict_regression(forest, table, forest_folds, targets, MAX_FOREST_TRAINING_ROWS))
    return scores


def _predict_regression(
    regressor: Any, matrix: Features, folds: Folds, targets: FloatArray, max_training_rows: int | None = None
) -> FloatArray:
    scores = np.empty_like(targets)

    def predict_fold(split: tuple[IntArray, IntArray]) -> None:
        train, test = split
        train = train[select_evenly_spaced(len(train), max_training_rows)]
        fitted = clone(regressor).fit(
            matrix[train], targets[train] if targets.shape[1] > 1 else targets[train, 0]
        )
        scores[test] = fitted.predict(matrix[test]).reshape(len(test), -1)

    run_fits(predict_fold, list(folds.iter_splits()), threaded=True)
    return scores


def _drop_label_copies(features: Features, indicators: BoolArray) -> tuple[Features, tuple[str, ...]]:
    """Drop the columns that recode the label set or one of its classes."""
    if not isinstance(features, pd.DataFrame):
        return features, ()
    rows = select_evenly_spaced(len(indicators), MAX_LEAKAGE_ROWS)
    sample, indicators = features.iloc[rows], indicators[rows]
    is_float = np.array([pd.api.types.is_float_dtype(dtype) for dtype in sample.dtypes], dtype=bool)
    set_codes = np.unique(indicators, axis=0, return_inverse=True)[1]
    copies = find_leaking_columns(sample.loc[:, ~is_float], set_codes).label_copies
    is_binary = np.array([column.astype(str).nunique() <= 2 for _, column in sample.head(50).items()], bool)
    for column in indicators.T.astype(np.int64):
        copies += find_leaking_columns(sample.loc[:, is_binary], column).label_copies
    if not copies:
        return features, ()
    note = f"Left out of the model, because of target leakage: {format_values(dict.fromkeys(copies))}."
    return features.loc[:, [str(name) not in copies for name in features.columns]], (emit_warning(note),)
