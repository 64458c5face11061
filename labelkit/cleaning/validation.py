"""Validation of the policy "auto": the effect of dropping flagged rows on held-out accuracy.

Accuracy on noisy labels ranks models much as accuracy on true labels does, provided that the held-out labels did
not influence which rows were dropped. The flags are therefore recomputed inside each training split.
"""

import warnings
from collections.abc import Callable
from functools import partial
from operator import call
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import pairwise_distances_argmin

from labelkit.cleaning.actions import build_actions
from labelkit.cleaning.config import ValidationConfig
from labelkit.confident.find import find_issues_from_probabilities
from labelkit.confident.flags import FlaggedPartition, get_flagged_partitions
from labelkit.confident.result import LabelIssues
from labelkit.core.arrays import BoolArray, FloatArray, IntArray
from labelkit.core.errors import InputWarning
from labelkit.data.labels import Labels
from labelkit.data.probabilities import Probabilities
from labelkit.models.base_learners import build_linear_model
from labelkit.models.out_of_sample import ValidationSample
from labelkit.models.threads import run_fits


class Learner(NamedTuple):
    """A model under validation. `fit_and_score(train, weights, test)` returns the accuracy of each test row."""

    name: str
    fit_and_score: Callable[[IntArray, FloatArray, IntArray], FloatArray]
    threaded: bool = True


class AccuracyGain(NamedTuple):
    """A change in held-out accuracy."""

    mean: float
    standard_error: float

    @classmethod
    def from_differences(cls, differences: FloatArray) -> AccuracyGain:
        return cls(float(differences.mean()), float(differences.std() / np.sqrt(len(differences))))


def select_drop_candidates(
    is_noisy_class: BoolArray, config: ValidationConfig, partition: FlaggedPartition
) -> BoolArray:
    """Select the flagged rows of noisy classes with error probability >= `config.min_drop_probability`.

    Args:
        is_noisy_class: Mask of shape (class_count,).
        config: The thresholds.
        partition: Given labels and their error estimates.

    Returns:
        Mask of shape (row_count,).
    """
    estimate = partition.estimate
    return (
        estimate.flagged
        & is_noisy_class[partition.given.codes]
        & (estimate.error_probability >= config.min_drop_probability)
    )


def evaluate_drop_policy(
    issues: LabelIssues, learner: Learner | None, config: ValidationConfig
) -> tuple[bool, str]:
    """Decide whether to drop the candidates of `issues`, by the gain of `learner` or of the default learners.

    Returns:
        The decision, and its reason as a clause of `Cleaned.explanation`.
    """
    is_noisy_class, (low, high) = issues._is_noisy_class, issues.error_range
    evidence = f"the estimated lower bound on the error rate is {low:.1%}"
    if issues.verified:
        evidence = f"the verified error rate of the given labels is {low:.1%} to {high:.1%}"
    if not is_noisy_class.any():
        reason = "there is not enough evidence to identify wrong labels"
        if issues.verified or low >= issues._config.min_proven_error_rate:
            reason = f"{evidence}, but there is not enough evidence to identify them"
        return False, reason
    partitions = get_flagged_partitions(issues)
    if not partitions.sum(lambda part: int(select_drop_candidates(is_noisy_class, config, part).sum())):
        return False, f"{evidence}, but no flagged row has an error probability of 50% or more"
    if issues._validation_sample is None:
        return True, f"{evidence}, and these rows have the highest error probabilities"
    learners = _build_default_learners(issues._validation_sample) if learner is None else [learner]
    gains = estimate_drop_gains(
        issues._validation_sample, len(issues.classes), issues.method, learners, config
    )
    changes = " and ".join(
        f"{100 * gain.mean:+.1f} points for {name}" for (name, *_), gain in zip(learners, gains, strict=True)
    )
    is_harmless = all(gain.mean >= -config.max_loss_z_score * gain.standard_error for gain in gains)
    if is_harmless and any(gain.mean > 0 for gain in gains):
        return True, (
            f"{evidence}, and dropping the most probable errors changed held-out accuracy by {changes}"
        )
    return False, f"{evidence}, but dropping the most probable errors changed held-out accuracy by {changes}"


def estimate_drop_gains(
    sample: ValidationSample, class_count: int, method: str, learners: list[Learner], config: ValidationConfig
) -> list[AccuracyGain]:
    """Estimate each learner's gain from dropping, on nested splits of `sample`, stopping once all are significant."""
    differences: list[FloatArray] = []
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", InputWarning)
        warnings.simplefilter("ignore", ConvergenceWarning)
        for train, test, probabilities in sample.iter_nested_splits(class_count):
            weights = _compute_drop_weights(sample.labels[train], probabilities, method, config)
            train, test, is_kept = sample.row_indices[train], sample.row_indices[test], weights > 0
            after, before = (train[is_kept], weights[is_kept], test), (train, np.ones(len(train)), test)
            fits = [
                partial(learner.fit_and_score, *arguments)
                for learner in learners
                for arguments in (after, before)
            ]
            scores = np.array(run_fits(call, fits, threaded=all(learner.threaded for learner in learners)))
            differences.append(scores[::2] - scores[1::2])
            gains = [AccuracyGain.from_differences(values) for values in np.hstack(differences)]
            if all(gain.mean > config.early_stop_z_score * gain.standard_error for gain in gains):
                break
    return gains


def _compute_drop_weights(
    labels: IntArray, values: FloatArray, method: str, config: ValidationConfig
) -> FloatArray:
    items, classes = pd.RangeIndex(len(labels)), pd.RangeIndex(values.shape[1])
    given = Labels.from_complete_codes(labels, classes, items)
    probabilities = Probabilities(values, items, classes, items[:0])
    issues = find_issues_from_probabilities(given, probabilities, method, is_out_of_sample=True)
    partitions = build_actions(issues, "drop", lambda part: part.estimate.flagged)
    (actions,) = partitions.gather(lambda part: part)
    is_restored = ~actions.is_kept & (actions.flags.estimate.error_probability < config.min_drop_probability)
    return np.where(is_restored, 1.0, actions.weights)


def _build_default_learners(sample: ValidationSample) -> list[Learner]:
    """Build proxies for the user's unknown model: one that memorizes labels, and one that does not."""
    return [
        Learner(
            "a nearest-neighbor model", partial(_score_default_learner, _predict_nearest_neighbor, sample)
        ),
        Learner("a linear model", partial(_score_default_learner, _predict_linear, sample)),
    ]


def _score_default_learner(
    predict: Callable[[ValidationSample, IntArray, IntArray], IntArray],
    sample: ValidationSample,
    train: IntArray,
    weights: FloatArray,
    test: IntArray,
) -> FloatArray:
    """Score each `test` row. `weights` is unused, because a cleaned table has none."""
    train, test = (pd.Index(sample.row_indices).get_indexer(indices) for indices in (train, test))
    return np.asarray(predict(sample, train, test) == sample.labels[test], dtype=np.float64)


def _predict_nearest_neighbor(sample: ValidationSample, train: IntArray, test: IntArray) -> IntArray:
    return np.asarray(
        sample.labels[train][pairwise_distances_argmin(sample.matrix[test], sample.matrix[train])]
    )


def _predict_linear(sample: ValidationSample, train: IntArray, test: IntArray) -> IntArray:
    model = build_linear_model(sample.matrix).fit(sample.matrix[train], sample.labels[train])
    return np.asarray(model.predict(sample.matrix[test]))
