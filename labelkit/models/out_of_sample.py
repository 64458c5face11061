"""Out-of-fold class probabilities, from the default model or any scikit-learn classifier."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.calibration import CalibratedClassifierCV

from labelkit.core.arrays import FloatArray, IntArray, encode_one_hot
from labelkit.core.errors import InputError, emit_warning, format_values
from labelkit.core.partitions import gather_rows
from labelkit.core.progress import track_progress
from labelkit.data.alignment import Features, take_rows, to_features
from labelkit.models.base_learners import (
    BaseLearner,
    compute_log_scores,
    predict_out_of_fold,
    select_base_learners,
)
from labelkit.models.components import KernelComponents
from labelkit.models.config import DEFAULT_CONFIG, EnsembleConfig
from labelkit.models.encoding import TableEncoder
from labelkit.models.folds import (
    Folds,
    assign_duplicate_groups,
    assign_folds,
    hash_encoded_rows,
    merge_groups,
    select_evenly_spaced,
)
from labelkit.models.leakage import compute_max_lookup_accuracy, find_leaking_columns
from labelkit.models.nystroem import FAST_RIDGE
from labelkit.models.stacking import stack_scores
from labelkit.models.threads import is_parallelizable, seed_estimator

FOLD_COUNT = 15  # adds little cost for the exact kernels; slower base learners merge folds
MAX_VALIDATION_ROWS = 3_600
VALIDATION_FOLD_COUNT = 3
CLASSIFIER_FOLD_COUNT = 5
STACKED_CLASSIFIER_FOLD_COUNT = 2  # the kernel model that it is stacked with trains on 80% of the rows


@dataclass(frozen=True, eq=False)
class ValidationSample:
    """A random sample of the labeled rows, for validating a cleaning policy.

    `row_indices` index the labeled rows, and `matrix` holds their encoded features.
    """

    row_indices: IntArray
    matrix: Features
    labels: IntArray
    fold_codes: IntArray
    split_count: int = VALIDATION_FOLD_COUNT

    def iter_nested_splits(self, class_count: int) -> Iterator[tuple[IntArray, IntArray, FloatArray]]:
        """Yield training indices, test indices, and out-of-fold probabilities within the training rows."""
        folds = Folds(self.fold_codes, len(self.fold_codes)).merge_folds(self.split_count)
        for train, test in folds.iter_splits():
            targets = encode_one_hot(self.labels[train], class_count)
            scores = FAST_RIDGE(self.matrix[train], Folds(self.fold_codes[train], len(train)), targets)
            yield train, test, stack_scores(scores, targets)


class CrossValidator:
    """Encodes the features and fixes the folds once, then predicts from any set of soft labels.

    Args:
        features: A row per labeled item, then any rows that have no label.
        labels: Class codes of the labeled rows, to balance the folds.
        classifier: Fitted on the unencoded features, instead of the default model.
        second_opinion: Stack the classifier with `FAST_RIDGE`. Every row must have a label.
        groups: A code per labeled row. Rows with equal codes share a fold, as duplicates do.
        on_fit: Called with the training row indices and the fitted `classifier` of each fold, which predicts codes.

    Attributes:
        components: The features for the correction from gold labels. None as for `validation_sample`.
        validation_sample: None if only the user's classifier can read the features.
    """

    def __init__(
        self,
        features: Features,
        labels: IntArray,
        *,
        classifier: Any = None,
        second_opinion: bool = False,
        groups: IntArray | None = None,
        on_fit: Callable[[IntArray, Any], None] | None = None,
        random_state: int = 0,
        config: EnsembleConfig = DEFAULT_CONFIG,
    ) -> None:
        labeled_count, row_count = len(labels), features.shape[0]
        self.notes: list[str] = []
        self._config = config
        usable = to_features(
            features if classifier is not None else self._drop_label_copies(features, labels)
        )
        encoder = TableEncoder.fit(usable)
        encoded = encoder.transform(usable)
        hashes = hash_encoded_rows(encoded, random_state)[:labeled_count]
        has_distinct_rows = bool((hashes != hashes[0]).any())
        if classifier is None:
            self.notes += encoder.notes
            if not has_distinct_rows:
                raise InputError(
                    " ".join(["The features have no usable column that differs between rows.", *self.notes])
                )
        elif not has_distinct_rows:  # such as file names, which only the user's pipeline understands
            hashes = np.random.default_rng(random_state).permutation(labeled_count).astype(np.uint64)
        # Sorting by hash makes the result invariant to row order.
        order = np.lexsort((labels, hashes))
        self._order = np.concatenate([order, np.arange(labeled_count, row_count)])
        duplicate_groups = assign_duplicate_groups(hashes[order])
        group_codes = merge_groups(duplicate_groups, None if groups is None else groups[order])
        folds = Folds(assign_folds(group_codes, labels[order], FOLD_COUNT), row_count)

        self.components = KernelComponents(encoded, order, encoder.scales) if has_distinct_rows else None
        self._labeled_count, self._distinct_count = (
            labeled_count,
            1 + np.count_nonzero(np.diff(hashes[order])),
        )
        sampled = select_evenly_spaced(labeled_count, MAX_VALIDATION_ROWS)
        self._sample_indices = order[sampled]
        self._sample = encoded.take_rows(self._sample_indices), labels[self._sample_indices]
        self.validation_sample: ValidationSample | None = None
        if has_distinct_rows:
            sample, sampled_labels = self._sample
            # With the classifier's own folds, the validation can reuse its fits.
            split_count = STACKED_CLASSIFIER_FOLD_COUNT if second_opinion else VALIDATION_FOLD_COUNT
            self.validation_sample = ValidationSample(
                self._sample_indices,
                sample.to_matrix(),
                sampled_labels,
                folds.fold_codes[sampled],
                split_count,
            )

        learners: list[BaseLearner] = []
        if classifier is None:
            learners = select_base_learners(
                encoded.take_rows(self._order), folds, int(labels.max()) + 1, random_state, config
            )
        elif has_distinct_rows and second_opinion:
            learners = [partial(FAST_RIDGE, encoded.take_rows(order).to_matrix(), folds)]
        self._predict: Callable[[FloatArray], FloatArray] = partial(_predict_ensemble, learners, config)
        if classifier is not None:
            classifier_folds = folds.merge_folds(
                STACKED_CLASSIFIER_FOLD_COUNT if learners else CLASSIFIER_FOLD_COUNT
            )
            model = seed_estimator(ensure_predict_proba(classifier), random_state)
            rows = take_rows(features, self._order)
            predict_with_classifier = partial(
                predict_out_of_fold,
                model,
                rows,
                classifier_folds,
                threaded=is_parallelizable(model),
                on_fit=None if on_fit is None else lambda train, fitted: on_fit(order[train], fitted),
            )
            if second_opinion:
                learners.append(
                    lambda targets: [compute_log_scores(predict_with_classifier(targets), config)]
                )
            else:
                self._predict = predict_with_classifier

    def predict_probabilities(self, targets: FloatArray) -> FloatArray:
        """Predict out of fold: no row is scored by a model trained on it, its duplicates or its group.

        Args:
            targets: Soft labels of shape (labeled_count, class_count).

        Returns:
            Probabilities of shape (row_count, class_count), in input order.
        """
        if targets.shape[1] == 1:
            return np.ones((len(self._order), 1))
        probabilities = self._predict(gather_rows(targets, self._order[: len(targets)]))
        return gather_rows(probabilities, self._order.argsort())

    def can_rank(self, probabilities: FloatArray) -> bool:
        """Test whether `probabilities`, from `predict_probabilities`, can rank items by difficulty.

        They cannot if few rows are distinct, or if a lookup on one low-cardinality column is nearly as accurate.
        """
        sample, labels = self._sample
        if self._distinct_count < min(self._config.min_distinct_rows, self._labeled_count / 4):
            return False
        accuracy = np.mean(probabilities[self._sample_indices].argmax(axis=1) == labels)
        majority_accuracy = np.bincount(labels).max() / len(labels)
        lookup_accuracy = compute_max_lookup_accuracy(np.hstack([sample.numbers, sample.categories]), labels)
        return bool(
            lookup_accuracy <= majority_accuracy
            or lookup_accuracy - majority_accuracy
            < self._config.max_lookup_gain_ratio * (accuracy - majority_accuracy)
        )

    def _drop_label_copies(self, features: Features, labels: IntArray) -> Features:
        if not isinstance(features, pd.DataFrame):
            return features
        leaking = find_leaking_columns(features.iloc[: len(labels)], labels)
        if leaking.label_copies:
            names = format_values(leaking.label_copies)
            self.notes.append(emit_warning(f"Left out of the model, because of target leakage: {names}."))
        if leaking.suspected:
            message = (
                "Possible target leakage: these columns alone predict the label almost perfectly: "
                f"{format_values(leaking.suspected)}. If they were derived from the label, remove them, "
                "because they hide label issues."
            )
            self.notes.append(emit_warning(message))
        return features.loc[:, [str(name) not in leaking.label_copies for name in features.columns]]


def _predict_ensemble(learners: list[BaseLearner], config: EnsembleConfig, targets: FloatArray) -> FloatArray:
    scores = [score for learner in track_progress(learners, "Fitting models") for score in learner(targets)]
    return stack_scores(scores, targets, config)


def ensure_predict_proba(classifier: Any) -> Any:
    """Return `classifier`, calibrated by cross-validation if it gives no probabilities."""
    if not hasattr(classifier, "fit"):
        raise InputError(f"classifier must be a scikit-learn estimator; got {type(classifier).__name__}.")
    return classifier if hasattr(classifier, "predict_proba") else CalibratedClassifierCV(classifier, cv=3)
