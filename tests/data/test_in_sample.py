"""In-sample probabilities support no claim, and out-of-sample ones are accepted."""

import warnings

import numpy as np
import pytest
from sklearn.datasets import load_digits
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.neighbors import KNeighborsClassifier

import labelkit as lk
from benchmarks.cleaning_cases import simulate_gaussians

PIXELS, DIGITS = load_digits(return_X_y=True)
WIDE_VOTES = np.column_stack([lk.add_label_noise(DIGITS, 0.2, random_state=seed) for seed in range(3)])


@pytest.mark.parametrize(
    "model",
    [
        RandomForestClassifier(30, random_state=0),
        RandomForestClassifier(30, max_depth=12, random_state=0),
        KNeighborsClassifier(1),
    ],
)
def test_in_sample_probabilities_give_no_estimate(model):
    labels = WIDE_VOTES[:, 0]
    probabilities = model.fit(PIXELS, labels).predict_proba(PIXELS)
    with pytest.warns(lk.InputWarning, match="in-sample.*cross_val_predict"):
        issues = lk.find_label_issues(labels, probabilities)
    assert np.isnan(issues.error_rate)
    assert issues.by_class["error_rate"].isna().all()
    for annotator_count in (1, 2, 3):
        votes = lk.Annotations.from_wide(WIDE_VOTES[:, :annotator_count])
        with pytest.warns(lk.InputWarning, match="in-sample"):
            consensus = lk.aggregate(votes, pred_probs=probabilities)
        assert not consensus.error_range[1] < (consensus.labels != DIGITS).mean()


def test_confident_repetition_of_majority_labels_is_ignored():
    votes = lk.Annotations.from_wide(WIDE_VOTES)
    probabilities = 0.9 * np.eye(10)[lk.aggregate(votes, "majority").labels] + 0.01
    with pytest.warns(lk.InputWarning, match="in-sample"):
        consensus = lk.aggregate(votes, pred_probs=probabilities)
    assert consensus.error_rate == pytest.approx((consensus.labels != DIGITS).mean(), abs=0.03)


@pytest.mark.parametrize("model", [RandomForestClassifier(30, random_state=0), LogisticRegression(tol=0.01)])
@pytest.mark.parametrize("data", [(PIXELS / 16, DIGITS), simulate_gaussians(1_000, 3, 6)])
def test_out_of_sample_probabilities_on_correct_labels_are_accepted(model, data):
    features, truth = data
    folds = KFold(3, shuffle=True, random_state=0)
    probabilities = cross_val_predict(model, features, truth, cv=folds, method="predict_proba")
    votes = np.column_stack([lk.add_label_noise(truth, 0.03, random_state=seed) for seed in range(2)])
    with warnings.catch_warnings(action="error", category=lk.InputWarning):
        assert lk.find_label_issues(truth, probabilities).error_rate < 0.02
        consensus = lk.aggregate(lk.Annotations.from_wide(votes), pred_probs=probabilities)
    assert (consensus.labels == truth).mean() > 0.99


def test_model_of_rare_class_does_not_match_constant_annotator():
    features, truth = simulate_gaussians(2_000, 2, 0.5, shares=[0.95, 0.05])
    probabilities = cross_val_predict(LogisticRegression(), features, truth, method="predict_proba")
    votes = [lk.add_label_noise(truth, 0.1, random_state=seed) for seed in range(3)]
    votes = lk.Annotations.from_wide(np.column_stack([*votes, 0 * truth]))
    with warnings.catch_warnings(action="error", category=lk.InputWarning):
        lk.aggregate(votes, pred_probs=probabilities)


def test_partly_memorised_labels_give_no_upper_bound():
    labels = WIDE_VOTES[:, 0]
    model = RandomForestClassifier(30, max_depth=9, random_state=0).fit(PIXELS, labels)
    issues = lk.find_label_issues(labels, model.predict_proba(PIXELS))
    assert issues.error_range[1] == 1
    assert "trained on these rows" in issues.notes[0]
