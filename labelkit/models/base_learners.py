"""The base learners of the default classifier. Each maps soft labels to out-of-fold class scores."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy import linalg, sparse
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import ExtraTreesRegressor, HistGradientBoostingClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.pairwise import euclidean_distances
from sklearn.utils.extmath import row_norms

from labelkit.core.arrays import BoolArray, FloatArray, IntArray
from labelkit.core.backends import NUMPY, Backend, select_backend
from labelkit.core.partitions import split_range
from labelkit.data.alignment import Features, take_rows
from labelkit.models.config import DEFAULT_CONFIG, EnsembleConfig
from labelkit.models.embedding_models import MAX_REFERENCE_ROWS, LinearDiscriminant, NearestNeighborModel
from labelkit.models.encoding import EncodedTable
from labelkit.models.folds import Folds, select_evenly_spaced
from labelkit.models.nystroem import ACCURATE_RIDGE
from labelkit.models.softmax_regression import SoftmaxRegression
from labelkit.models.threads import run_fits

type BaseLearner = Callable[[FloatArray], list[FloatArray]]

MAX_SMALL_TABLE_ROWS = 3_500  # labeled rows, up to which exact kernels and a forest are used
MAX_TREE_COLUMNS = 200
MAX_BOOSTING_CLASS_COUNT = 20  # the cost of boosting and the linear model is linear in class_count
MIN_BOOSTING_SAMPLE_ROWS = 25_000
MAX_TRAINING_ROWS = 100_000
PREDICTION_BLOCK_ROWS = 1_000
LINEAR_ITERATION_COUNT = 60
LINEAR_TOLERANCE = 1e-3


def select_base_learners(
    encoded: EncodedTable, folds: Folds, class_count: int, seed: int, config: EnsembleConfig
) -> list[BaseLearner]:
    """Select the base learners that suit the size and column types of `encoded`.

    Embeddings get separate learners, so that stacking can ignore an encoder that does not suit the data.
    More than `MAX_TREE_COLUMNS` numeric columns may be the user's own embeddings, and get them too.

    Args:
        encoded: The features of all rows.
        folds: The cross-validation folds.
        class_count: The number of classes. Above `MAX_BOOSTING_CLASS_COUNT`, boosting is omitted.
        seed: The seed for the tabular models.
        config: The hyperparameters of the learners.

    Returns:
        Functions from targets of shape (labeled_count, class_count) to a list of out-of-fold scores,
        each of shape (row_count, class_count).
    """
    tabular, learners = encoded.drop_embeddings(), list[BaseLearner]()
    has_embeddings = encoded.embeddings.shape[1] > 0
    is_wide = has_embeddings or (encoded.numbers.shape[1] > MAX_TREE_COLUMNS and not encoded.terms.shape[1])
    cell_count = encoded.numbers.size + encoded.embeddings.size
    backend = select_backend(cell_count * min(folds.labeled_count, MAX_REFERENCE_ROWS)) if is_wide else NUMPY
    if tabular.numbers.shape[1] or tabular.category_counts or tabular.terms.shape[1]:
        use_boosting = class_count <= MAX_BOOSTING_CLASS_COUNT
        use_linear = use_boosting or not has_embeddings
        learners += _build_tabular_models(tabular, folds, seed, config, use_linear, use_boosting, backend)
    if is_wide:
        matrix = encoded.to_matrix()
        learners += [
            LinearDiscriminant(matrix, folds, backend),
            NearestNeighborModel(matrix, folds, config, backend),
        ]
        if has_embeddings:
            learners.append(_build_kernel_model(matrix, folds, config, backend))
    return learners


def _build_tabular_models(
    encoded: EncodedTable,
    folds: Folds,
    seed: int,
    config: EnsembleConfig,
    use_linear: bool,
    use_boosting: bool,
    backend: Backend,
) -> list[BaseLearner]:
    """Build kernel ridge, plus a forest for a small table, or a linear model and boosting for a large one."""
    matrix = encoded.to_matrix()
    backend = NUMPY if sparse.issparse(matrix) else backend
    use_trees = 0 < encoded.numbers.shape[1] + encoded.categories.shape[1] <= MAX_TREE_COLUMNS
    table = (
        np.hstack([encoded.numbers, encoded.categories.astype(np.float32)]) if use_trees else np.zeros((0, 0))
    )
    learners = [_build_kernel_model(matrix, folds, config, backend)]
    if folds.labeled_count <= MAX_SMALL_TABLE_ROWS:
        if use_trees:
            learners.append(partial(_compute_forest_scores, table, folds.merge_folds(5), seed, config))
        return learners
    if use_linear:
        learners.append(partial(_compute_linear_scores, matrix, folds.merge_folds(3), config, backend))
    if use_trees and use_boosting:
        is_category = np.arange(table.shape[1]) >= encoded.numbers.shape[1]
        learners.append(_build_boosting_model(table, is_category, folds, seed, config))
    return learners


def _build_kernel_model(
    matrix: Features, folds: Folds, config: EnsembleConfig, backend: Backend
) -> BaseLearner:
    is_small = folds.labeled_count <= MAX_SMALL_TABLE_ROWS
    return (
        KernelRidge(matrix, folds, config)
        if is_small
        else partial(ACCURATE_RIDGE, matrix, folds, backend=backend)
    )


def _build_boosting_model(
    table: FloatArray, is_category: BoolArray, folds: Folds, seed: int, config: EnsembleConfig
) -> BaseLearner:
    model = HistGradientBoostingClassifier(
        max_iter=config.boosting_iteration_count,
        learning_rate=config.boosting_learning_rate,
        l2_regularization=config.boosting_l2_penalty,
        max_bins=127,
        early_stopping=False,
        categorical_features=is_category,
        random_state=seed,
    )
    max_rows = int(np.clip(folds.labeled_count // 4, MIN_BOOSTING_SAMPLE_ROWS, MAX_TRAINING_ROWS))
    # If half of the rows already reach max_rows, a third fold adds no training data.
    fold_count = 2 if folds.labeled_count >= 2 * max_rows else 3
    return partial(_compute_classifier_scores, model, table, folds.merge_folds(fold_count), max_rows, config)


def predict_out_of_fold(
    classifier: Any,
    features: Features,
    folds: Folds,
    targets: FloatArray,
    max_training_rows: int | None = None,
    *,
    threaded: bool = False,
    on_fit: Callable[[IntArray, Any], None] | None = None,
) -> FloatArray:
    """Compute the out-of-fold probabilities of a scikit-learn classifier.

    Args:
        classifier: Cloned for each fold.
        features: The labeled rows, followed by any unlabeled rows.
        folds: The fold of each labeled row.
        targets: Soft labels of shape (labeled_count, class_count). The classifier learns their argmax.
        max_training_rows: The limit per fit, or None for no limit.
        threaded: Whether to fit the folds in parallel threads.
        on_fit: Called with the training indices and the fitted clone of each fold.

    Returns:
        Probabilities of shape (row_count, class_count); 0 for a class absent from the training folds.
    """
    labels = targets.argmax(axis=1)
    probabilities = np.zeros((folds.row_count, targets.shape[1]))
    # Calibration splits the training rows again, and rejects a class with fewer rows than splits.
    has_inner_splits = isinstance(classifier, CalibratedClassifierCV) and isinstance(classifier.cv, int)
    min_class_rows = classifier.cv if has_inner_splits else 1

    def predict_fold(split: tuple[IntArray, IntArray]) -> None:
        train, test = split
        train = train[select_evenly_spaced(len(train), max_training_rows)]
        has_enough_rows = np.bincount(labels[train])[labels[train]] >= min_class_rows
        train = train[has_enough_rows] if has_enough_rows.any() else train
        present_classes = np.unique(labels[train])
        if len(present_classes) == 1:
            probabilities[test, present_classes[0]] = 1
            return
        fitted = clone(classifier).fit(take_rows(features, train), labels[train])
        probabilities[np.ix_(test, present_classes)] = fitted.predict_proba(take_rows(features, test))
        if on_fit is not None:
            on_fit(train, fitted)

    run_fits(predict_fold, list(folds.iter_splits()), threaded=threaded)
    return probabilities


@dataclass(frozen=True, eq=False)
class KernelRidge:
    """Exact RBF kernel ridge regression. One matrix inverse serves all folds and all later targets.

    With A = (K + ridge × I)⁻¹, the out-of-fold prediction for fold f is y_f − (A_ff)⁻¹ (A y)_f.
    """

    matrix: Features
    folds: Folds
    config: EnsembleConfig = DEFAULT_CONFIG

    @cached_property
    def _labeled_matrix(self) -> Features:
        return self.matrix[: self.folds.labeled_count]

    @cached_property
    def _distance_scale(self) -> float:
        return _compute_mean_squared_distance(self._labeled_matrix)

    def _compute_distances(self, rows: Features) -> FloatArray:
        return np.asarray(
            euclidean_distances(rows, self._labeled_matrix, squared=True) / self._distance_scale, np.float32
        )

    @cached_property
    def _kernel_inverses(self) -> list[FloatArray]:
        distances = self._compute_distances(self._labeled_matrix)
        identity = np.eye(len(distances), dtype=np.float32)
        return [
            _invert_positive_definite(np.exp(-gamma * distances) + ridge * identity)
            for gamma, ridge in self.config.kernel_parameters
        ]

    def __call__(self, targets: FloatArray) -> list[FloatArray]:
        centered, fold = (targets - targets.mean(axis=0)).astype(np.float32), self.folds.fold_codes
        scores: list[FloatArray] = [
            np.zeros((self.folds.row_count, targets.shape[1])) for _ in self.config.kernel_parameters
        ]
        duals = [inverse @ centered for inverse in self._kernel_inverses]
        for rows in (np.flatnonzero(fold == held_out) for held_out in np.unique(fold)):
            for score, inverse, dual in zip(scores, self._kernel_inverses, duals, strict=True):
                # Leaving a block out of a ridge fit only needs that block of the inverse.
                score[rows] = centered[rows] - np.linalg.solve(inverse[np.ix_(rows, rows)], dual[rows])
        unlabeled = np.arange(len(fold), self.folds.row_count)
        for block in split_range(len(unlabeled), PREDICTION_BLOCK_ROWS):
            rows = unlabeled[block]
            distances = self._compute_distances(self.matrix[rows])
            for score, (gamma, _), dual in zip(scores, self.config.kernel_parameters, duals, strict=True):
                score[rows] = np.exp(-gamma * distances) @ dual
        return scores


def _invert_positive_definite(symmetric: FloatArray) -> FloatArray:
    factor, _ = linalg.lapack.spotrf(symmetric, lower=True)
    lower, _ = linalg.lapack.spotri(factor, lower=True)
    inverse: FloatArray = lower + np.tril(lower, -1).T
    return inverse


def _compute_forest_scores(
    table: FloatArray, folds: Folds, seed: int, config: EnsembleConfig, targets: FloatArray
) -> list[FloatArray]:
    forest = ExtraTreesRegressor(
        config.forest_tree_count,
        max_features=0.3 if table.shape[1] < 50 else "sqrt",
        min_samples_leaf=config.forest_min_leaf_rows,
        random_state=seed,
    )
    probabilities = np.zeros((folds.row_count, targets.shape[1]))
    for train, test in folds.iter_splits():
        probabilities[test] = forest.fit(table[train], targets[train]).predict(table[test])
    return [np.log(probabilities + config.log_probability_offset)]


def _compute_linear_scores(
    matrix: Features, folds: Folds, config: EnsembleConfig, backend: Backend, targets: FloatArray
) -> list[FloatArray]:
    """Compute the log scores of `build_linear_model`, on `backend` unless they need a sparse or binary model."""
    class_count = targets.shape[1]
    if sparse.issparse(matrix) or class_count == 2:
        return _compute_classifier_scores(
            build_linear_model(matrix), matrix, folds, MAX_TRAINING_ROWS, config, targets
        )
    model = SoftmaxRegression(
        _compute_linear_penalty(matrix), LINEAR_ITERATION_COUNT, LINEAR_TOLERANCE, backend
    )
    labels, stored = targets.argmax(axis=1), backend.upload_if_small(matrix)
    offset = config.log_probability_offset / class_count
    scores = np.full((folds.row_count, class_count), np.log(offset))
    block_rows = backend.get_block_rows(PREDICTION_BLOCK_ROWS, matrix.shape[1] + class_count)

    def predict_fold(split: tuple[IntArray, IntArray]) -> None:
        train, test = split
        train = train[select_evenly_spaced(len(train), MAX_TRAINING_ROWS)]
        present_classes, codes = np.unique(labels[train], return_inverse=True)
        parameters = model.fit_parameters(backend.upload(stored[train]), codes)
        for rows in (test[block] for block in split_range(len(test), block_rows)):
            probabilities = model.predict_probabilities(parameters, backend.upload(stored[rows]))
            scores[np.ix_(rows, present_classes)] = backend.download(backend.xp.log(probabilities + offset))

    backend.map_tasks(predict_fold, list(folds.iter_splits()))
    return [scores]


def _compute_classifier_scores(
    classifier: Any,
    features: Features,
    folds: Folds,
    max_rows: int,
    config: EnsembleConfig,
    targets: FloatArray,
) -> list[FloatArray]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # early stopping only regularizes
        probabilities = predict_out_of_fold(classifier, features, folds, targets, max_rows, threaded=True)
    return [compute_log_scores(probabilities, config)]


def compute_log_scores(probabilities: FloatArray, config: EnsembleConfig) -> FloatArray:
    """Compute log(probabilities + offset / class_count), with `config.log_probability_offset`."""
    scores: FloatArray = np.log(probabilities + config.log_probability_offset / probabilities.shape[1])
    return scores


def build_linear_model(matrix: Features) -> LogisticRegression:
    """Build an unfitted logistic regression whose L2 penalty is proportional to the variance of `matrix`."""
    return LogisticRegression(
        alpha=_compute_linear_penalty(matrix), max_iter=LINEAR_ITERATION_COUNT, tol=LINEAR_TOLERANCE
    )


def _compute_linear_penalty(matrix: Features) -> float:
    return _compute_mean_squared_distance(matrix) / 15


def _compute_mean_squared_distance(matrix: Features) -> float:
    mean = np.asarray(matrix.mean(axis=0)).ravel()
    return max(2 * float(row_norms(matrix, squared=True).sum() / matrix.shape[0] - mean @ mean), 1e-12)
