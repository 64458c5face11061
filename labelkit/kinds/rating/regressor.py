"""Out-of-fold predictions of a number, from a robust stack of regressors or from the user's estimator."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy import optimize, sparse, stats
from sklearn.base import clone, is_classifier
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import Ridge

from labelkit.core.arrays import BoolArray, FloatArray, IntArray
from labelkit.core.errors import InputError
from labelkit.data.alignment import Features, take_rows, to_features
from labelkit.kinds.rating.cleaning_config import RegressorConfig
from labelkit.models.base_learners import MAX_SMALL_TABLE_ROWS, MAX_TREE_COLUMNS, KernelRidge
from labelkit.models.components import KernelComponents
from labelkit.models.folded_features import FoldedFeatures
from labelkit.models.folds import (
    Folds,
    select_evenly_spaced,
)
from labelkit.models.nystroem import ACCURATE_RIDGE, FAST_RIDGE
from labelkit.models.threads import run_fits, seed_estimator

MAX_BOOSTING_ROWS = 20_000
MAX_ACCURATE_KERNEL_ROWS = 20_000
MAX_DENSE_COLUMNS = 2_000  # wider matrices are solved iteratively


def estimate_robust_scale(residuals: FloatArray) -> float:
    """Estimate a normal standard deviation from the 75% quantile of |`residuals`|, or else from their mean."""
    magnitudes = np.abs(residuals)
    return float(np.quantile(magnitudes, 0.75) / stats.norm.ppf(0.875) or magnitudes.mean() or 1.0)


class OutOfFoldRegressor:
    """Encodes the features and fixes the folds once, then predicts any targets.

    No row is predicted by a model that was trained on it, its duplicates or its group.

    Args:
        features: A row per item.
        is_training: Mask of the rows to train on. The others are only predicted.
        groups: A code per row. Rows with equal codes share a fold.
        estimator: A scikit-learn regressor for the unencoded features, in place of the default stack.

    Attributes:
        components: The features for the correction from gold labels.
        notes: How the columns were encoded.
    """

    def __init__(
        self,
        features: Features,
        is_training: BoolArray,
        groups: IntArray | None,
        estimator: Any,
        seed: int,
        config: RegressorConfig,
    ) -> None:
        if estimator is not None and (not hasattr(estimator, "fit") or is_classifier(estimator)):
            raise InputError(
                f"For numbers, classifier must be a scikit-learn regressor; got {type(estimator).__name__}."
            )
        self._features, self._estimator, self._seed, self._config = features, estimator, seed, config
        folded = FoldedFeatures.from_features(to_features(features), groups, seed)
        is_training = is_training[folded.order]
        self._order = np.concatenate([folded.order[is_training], folded.order[~is_training]])
        self._folds = Folds(folded.folds.fold_codes[is_training], len(is_training))
        self._encoded = folded.encoded.take_rows(self._order)
        self.components = KernelComponents(folded.encoded, folded.order, folded.scales)
        self.notes = folded.notes if estimator is None else ()

    def predict_approximately(self, targets: FloatArray) -> FloatArray:
        """Predict the columns of `targets`, of shape (row_count, column_count), by approximate kernel ridge."""
        training = targets[self._order[: self._folds.labeled_count]]
        return self._restore_order(FAST_RIDGE(self._matrix, self._folds, training)[0] + training.mean(axis=0))

    def predict_values(self, targets: FloatArray, initial: FloatArray) -> FloatArray:
        """Predict `targets`, clipped around the `initial` predictions so that wrong labels have little effect.

        The default model is a non-negative stack of linear ridge, kernel ridge, and boosted trees on the
        residuals of the linear model. All three arrays have the shape (row_count,).
        """
        rows = self._order[: self._folds.labeled_count]
        targets, clipped = targets[rows], self._clip_targets(targets[rows], initial[rows])
        if self._estimator is not None:
            model, features = (
                seed_estimator(self._estimator, self._seed),
                take_rows(self._features, self._order),
            )
            return self._restore_order(self._fit_folds(model, features, targets, 5, threaded=False))
        center, scale = clipped.mean(), clipped.std() or 1.0
        targets, clipped = (targets - center) / scale, (clipped - center) / scale
        linear = self._predict_linear(clipped)
        # The initial model underfits extreme rows, whose targets the linear model can restore.
        restored = self._clip_targets(targets, linear[0][: len(rows)])
        clipped = np.where(np.abs(restored - targets) < np.abs(clipped - targets), restored, clipped)
        linear = self._predict_linear(clipped)
        columns = np.column_stack([*linear, *self._predict_nonlinear(clipped, linear[0])])
        for _ in range(2):
            weights = optimize.nnls(columns[: len(rows)], clipped)[0]
            clipped = self._clip_targets(targets, (columns @ weights)[: len(rows)])
        offset = np.mean(clipped - (columns @ weights)[: len(rows)])
        return self._restore_order(center + scale * (columns @ weights + offset))

    @cached_property
    def _matrix(self) -> Features:
        return self._encoded.to_matrix()

    def _restore_order(self, values: FloatArray) -> FloatArray:
        restored = np.empty_like(values)
        restored[self._order] = values
        return restored

    def _clip_targets(self, targets: FloatArray, predictions: FloatArray) -> FloatArray:
        limit = self._config.huber_threshold * estimate_robust_scale(targets - predictions)
        return np.clip(targets, predictions - limit, predictions + limit)

    def _predict_linear(self, targets: FloatArray) -> list[FloatArray]:
        """Predict by ridge regression with each penalty, the most accurate first."""
        matrix, splits = self._matrix, list(self._folds.merge_folds(5).iter_splits())
        row_norm = float((matrix * matrix).sum()) / matrix.shape[0]
        penalties = [row_norm * penalty + 1e-6 for penalty in self._config.ridge_penalties]
        if sparse.issparse(matrix) or matrix.shape[1] > MAX_DENSE_COLUMNS:
            models = (Ridge(max(penalty, row_norm), solver="lsqr", tol=1e-3) for penalty in penalties)
            predictions = [self._fit_folds(model, matrix, targets, 5) for model in models]
        else:
            design = np.column_stack([matrix, np.full(len(matrix), 1e3)]).astype(
                np.float64
            )  # a free intercept
            held_out = [test[test < len(targets)] for _, test in splits]
            grams = np.array([design[rows].T @ design[rows] for rows in held_out])
            moments = np.array([targets[rows] @ design[rows] for rows in held_out])
            predictions = [np.empty(len(design)) for _ in penalties]
            for (_, test), gram, moment in zip(
                splits, grams.sum(0) - grams, moments.sum(0) - moments, strict=True
            ):
                for prediction, penalty in zip(predictions, penalties, strict=True):
                    prediction[test] = design[test] @ np.linalg.solve(
                        gram + penalty * np.eye(len(gram)), moment
                    )
        return sorted(predictions, key=lambda values: np.abs(values[: len(targets)] - targets).sum())

    def _predict_nonlinear(self, targets: FloatArray, linear: FloatArray) -> list[FloatArray]:
        folds, config, encoded = self._folds, self._config, self._encoded
        if len(targets) <= MAX_SMALL_TABLE_ROWS:
            scores = KernelRidge(self._matrix, folds)(targets[:, None])
        else:
            ridge = ACCURATE_RIDGE if len(targets) <= MAX_ACCURATE_KERNEL_ROWS else FAST_RIDGE
            scores = ridge(self._matrix, folds, targets[:, None])
        predictions = [score[:, 0] for score in scores]
        table = np.hstack([encoded.numbers, encoded.categories.astype(np.float32)])
        if 0 < table.shape[1] <= MAX_TREE_COLUMNS:
            model = HistGradientBoostingRegressor(
                max_iter=config.boosting_iteration_count,
                learning_rate=config.boosting_learning_rate,
                max_leaf_nodes=config.boosting_leaf_count,
                max_bins=127,
                early_stopping=False,
                categorical_features=np.arange(table.shape[1] + 1) > encoded.numbers.shape[1],
                random_state=self._seed % 2**32,
            )
            fold_count = 2 if len(targets) >= 2 * MAX_BOOSTING_ROWS else 3
            table, residuals = np.column_stack([linear, table]), targets - linear[: len(targets)]
            predictions.append(
                linear + self._fit_folds(model, table, residuals, fold_count, MAX_BOOSTING_ROWS)
            )
        return predictions

    def _fit_folds(
        self,
        model: Any,
        features: Features,
        targets: FloatArray,
        fold_count: int,
        max_training_rows: int | None = None,
        *,
        threaded: bool = True,
    ) -> FloatArray:
        predictions = np.empty(self._folds.row_count)

        def predict_fold(split: tuple[IntArray, IntArray]) -> None:
            train, test = split
            train = train[select_evenly_spaced(len(train), max_training_rows)]
            fitted = clone(model).fit(take_rows(features, train), targets[train])
            predictions[test] = np.ravel(fitted.predict(take_rows(features, test)))

        run_fits(predict_fold, list(self._folds.merge_folds(fold_count).iter_splits()), threaded=threaded)
        return predictions
