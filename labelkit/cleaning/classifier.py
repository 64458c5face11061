"""`CleanClassifier`: any scikit-learn classifier, trained on cleaned labels."""

import warnings
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin
from sklearn.linear_model import LogisticRegression
from sklearn.utils import get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from labelkit.cleaning.actions import Policy
from labelkit.cleaning.policies import (
    apply_auto_policy,
    apply_policy,
    gather_actions,
    validate_policy,
)
from labelkit.cleaning.validation import Learner
from labelkit.confident.config import ConfidentConfig
from labelkit.confident.find import find_issues_from_features, validate_method
from labelkit.confident.gold import apply_gold
from labelkit.core.arrays import FloatArray, IntArray
from labelkit.core.errors import InputError, InputWarning, format_count, format_values
from labelkit.core.progress import report_progress
from labelkit.core.seeds import RandomState, resolve_seed
from labelkit.data.alignment import Features, align_groups, take_rows
from labelkit.data.gold import GoldLabels
from labelkit.data.labels import build_labels
from labelkit.data.tables import to_pandas
from labelkit.models.estimators import (
    fit_with_weights,
    validate_sample_weight,
    validate_sample_weight_support,
    validate_training_data,
)
from labelkit.models.threads import is_parallelizable, seed_estimator


def _has_estimator_method(method: str) -> Any:
    return lambda self: hasattr(getattr(self, "estimator_", self._get_base_estimator()), method)


@dataclass(frozen=True, eq=False)
class _HeldOutScorer:
    """Scores `estimator` on held-out rows, and reuses a recorded fit that had the same training rows."""

    estimator: Any
    X: Features
    y: np.ndarray
    classes: np.ndarray
    sample_weight: FloatArray
    _fits: dict[bytes, Any] = field(default_factory=dict, init=False)

    def record_fit(self, train: IntArray, fitted: Any) -> None:
        """Record an unweighted fit on the rows `train`, which predicts indices into `classes`."""
        self._fits[train.tobytes()] = fitted

    def fit_and_score(self, train: IntArray, weights: FloatArray, test: IntArray) -> FloatArray:
        weights, test_rows = self.sample_weight[train] * weights, take_rows(self.X, test)
        if (weights == 1).all() and (fitted := self._fits.get(train.tobytes())) is not None:
            predicted = self.classes[fitted.predict(test_rows)]
        else:
            fitted = fit_with_weights(
                self.estimator, take_rows(self.X, train), self.y[train], weights, required=False
            )
            predicted = np.asarray(fitted.predict(test_rows))
        return np.asarray((predicted == self.y[test]) * self.sample_weight[test] / self.sample_weight.mean())


class CleanClassifier(ClassifierMixin, MetaEstimatorMixin, BaseEstimator):  # type: ignore[misc]
    """Finds label issues, drops them if that improves held-out accuracy, and fits the estimator on the rest.

    Issues are found by a blend of the estimator and a fast kernel model. Only training labels are
    cleaned: `score` uses the labels that it is given.

    Args:
        estimator: Any scikit-learn classifier or pipeline. The default is logistic regression.
        method: As in `find_label_issues`.
        policy: As in `apply_policy`. "auto" is validated by the estimator's own held-out accuracy.
        random_state: The seed for the folds, and for the validation fits of an estimator that has none.

    Attributes:
        estimator_: The fitted estimator.
        issues_: The label issues of the training labels.
        cleaned_: The policy's action on each row.

    Examples:
        >>> import labelkit as lk
        >>> from sklearn.datasets import load_iris
        >>> X, y = load_iris(return_X_y=True)
        >>> model = lk.CleanClassifier().fit(X, y)
        >>> len(model.cleaned_.labels), model.predict(X[:1]).tolist()
        (150, [0])
    """

    def __init__(
        self,
        estimator: Any = None,
        *,
        method: str = "auto",
        policy: Policy = "auto",
        random_state: RandomState = 0,
    ) -> None:
        self.estimator = estimator
        self.method = method
        self.policy = policy
        self.random_state = random_state

    @report_progress("Fitting CleanClassifier")
    def fit(
        self,
        X: Features,
        y: Any,
        groups: Any = None,
        sample_weight: Any = None,
        *,
        gold: Any = None,
        random_gold: Any = None,
    ) -> Self:
        """Clean the labels and fit the estimator. pandas inputs with the same ids are matched by id.

        Args:
            X: The features.
            y: The labels.
            groups: Rows with equal values are in one fold.
            sample_weight: The estimator gets these times the policy's weights. Rows of weight 0 are left out
                of everything, `issues_` included.
            gold: True labels by row id, as in `find_label_issues`. The other labels are corrected from them.
            random_gold: True labels of a random sample of the rows, likewise.

        Returns:
            The fitted classifier.
        """
        validate_policy(self.policy)
        validate_method(self.method)
        estimator = self._get_base_estimator()
        if sample_weight is not None or self.policy == "reweight":
            validate_sample_weight_support(estimator)
        y = to_pandas(y)
        X, labels = validate_training_data(self, to_pandas(X), y)
        given = build_labels(labels, index_source=X if isinstance(X, pd.DataFrame | pd.Series) else None)
        if given.missing_count:
            raise InputError(
                f"The label is blank in {format_count(given.missing_count, 'row')}. Leave those rows out."
            )
        groups, weights = align_groups(groups, given.items, given.items), np.ones(len(labels))
        if sample_weight is not None:
            weights = validate_sample_weight(sample_weight, y, len(labels))
            rows = np.flatnonzero(weights)
            X, labels, weights = take_rows(X, rows), labels[rows], weights[rows]
            given = build_labels(pd.Series(labels, given.items[rows]))
            groups = None if groups is None else groups[rows]

        seed = resolve_seed(self.random_state)
        gold_labels, is_sampled = GoldLabels.from_inputs([gold], [random_gold]).align_to_items(
            given.items, given.classes
        )
        if len(new_classes := gold_labels.classes.difference(given.classes)):
            raise InputError(f"The gold labels have classes that y lacks: {format_values(new_classes)}.")
        classes = given.classes.to_numpy(dtype=labels.dtype)
        scorer = _HeldOutScorer(seed_estimator(estimator, seed), X, labels, classes, weights)
        # Otherwise the cross-validation fits a calibrated estimator, or other labels.
        can_reuse_fits = hasattr(estimator, "predict_proba") and (gold_labels.codes < 0).all()
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", InputWarning)  # an uninformed model cleans nothing, which is safe
            self.issues_ = find_issues_from_features(
                given,
                X,
                self.method,
                gold_labels.codes,
                # No table loses a row here, and the validation uses the final estimator.
                config=ConfidentConfig(is_strict=False),
                classifier=estimator,
                second_opinion=True,
                groups=groups,
                on_fit=scorer.record_fit if can_reuse_fits else None,
                random_state=seed,
            )
        self.issues_ = apply_gold(self.issues_, gold_labels.codes, is_sampled)
        if self.policy == "auto":
            learner = Learner("the estimator", scorer.fit_and_score, is_parallelizable(estimator))
            self.cleaned_ = apply_auto_policy(self.issues_, learner)
        else:
            self.cleaned_ = apply_policy(self.issues_, self.policy)
        # A shared model must not contain training rows.
        self.issues_ = replace(self.issues_, _validation_sample=None, _evidence=None, _without_gold=None)
        actions = gather_actions(self.cleaned_)
        kept_rows = np.flatnonzero(actions.is_kept)
        self.estimator_ = fit_with_weights(
            estimator,
            take_rows(X, kept_rows),
            classes[actions.labels[kept_rows]],
            (weights * actions.weights)[kept_rows],
            required=False,
        )
        self.classes_ = self.estimator_.classes_
        return self

    @report_progress("Predicting")
    def predict(self, X: Features) -> Any:
        check_is_fitted(self)
        return self.estimator_.predict(to_pandas(X))

    @available_if(_has_estimator_method("predict_proba"))  # type: ignore[untyped-decorator]
    @report_progress("Predicting")
    def predict_proba(self, X: Features) -> FloatArray:
        check_is_fitted(self)
        return np.asarray(self.estimator_.predict_proba(to_pandas(X)))

    @available_if(_has_estimator_method("decision_function"))  # type: ignore[untyped-decorator]
    @report_progress("Predicting")
    def decision_function(self, X: Features) -> FloatArray:
        check_is_fitted(self)
        return np.asarray(self.estimator_.decision_function(to_pandas(X)))

    def _get_base_estimator(self) -> Any:
        return LogisticRegression(max_iter=1000) if self.estimator is None else self.estimator

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags = get_tags(self._get_base_estimator()).input_tags
        return tags
