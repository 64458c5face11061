"""Only a plateau proves that labels are wrong."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict
from sklearn.tree import DecisionTreeClassifier

import labelkit as lk
from benchmarks import cleaning_cases as cases
from tests.support import sample_truth, simulate_probabilities


def predict_out_of_sample(features, labels, model=None):
    return cross_val_predict(
        LogisticRegression() if model is None else model, features, labels, method="predict_proba"
    )


@pytest.mark.parametrize(
    "build_case",
    [
        *cases.FALSE_PLATEAUS,
        lambda: cases.simulate_binned_measurement(6_000),
        lambda: cases.simulate_clusters(6_000),
        lambda: cases.simulate_gaussians(20_000, 2, 0.3),
        lambda: cases.simulate_gaussians(5_000, 30, 2.5),
    ],
)
def test_lower_bound_is_near_zero_on_correct_labels(build_case):
    features, labels = build_case()
    issues = lk.find_label_issues(labels, predict_out_of_sample(features, labels))
    assert issues.error_range[0] < 0.02
    assert not np.isnan(issues.error_rate)
    assert issues.table["error_probability"].max() < 0.9
    assert lk.apply_policy(issues).table["kept"].all()


def test_false_proof_is_rare_in_small_tables():
    lower_bounds = []
    for seed in range(40):
        truth = sample_truth(100, 2, seed + 100)
        lower_bounds.append(
            lk.find_label_issues(truth, simulate_probabilities(truth, 1.2, seed)).error_range[0]
        )
    assert np.count_nonzero(np.array(lower_bounds) > 0.02) <= 1


def test_auto_policy_keeps_rows_with_random_outcomes():
    for seed in range(8):
        for name, (features, labels) in cases.simulate_random_outcomes(1_000, seed).items():
            issues = lk.find_label_issues(labels, predict_out_of_sample(features, labels))
            assert lk.apply_policy(issues).table["kept"].all(), (name, seed)


def test_false_proof_is_rare_with_noisy_ranking():
    proven_count = 0
    for seed in range(100):
        features, labels = cases.simulate_random_outcomes(1_000, seed)["a stronger one"]
        probability = expit(2.5 * features[:, 0] + 1.5 * features[:, 1])
        proven_count += (
            lk.find_label_issues(labels, np.column_stack([1 - probability, probability])).error_range[0] > 0
        )
    assert proven_count <= 1


def test_lower_bound_is_zero_with_few_distinct_predictions():
    features, labels = cases.simulate_gaussians(3_000, 2, 1.5)
    stump = predict_out_of_sample(
        features[:, :1] - features[:, 1:2], labels, DecisionTreeClassifier(max_depth=1)
    )
    assert lk.find_label_issues(labels, stump).error_range[0] == 0


@pytest.mark.parametrize("method", ["auto", "prune_by_class"])
@pytest.mark.parametrize(("kind", "rate"), [("uniform", 0.05), ("uniform", 0.4), ("class", 0.2)])
def test_lower_bound_and_estimate_are_close_to_true_rate(kind, rate, method):
    features, truth = cases.simulate_gaussians(3_000, 4, 4)
    given = lk.add_label_noise(truth, rate, kind)
    issues = lk.find_label_issues(given, predict_out_of_sample(features, given), method=method)
    assert 0.6 * rate < issues.error_range[0] <= (given != truth).mean()
    assert issues.error_rate == pytest.approx(rate, abs=0.06)


def test_lower_bound_detects_one_directional_noise():
    features, truth = cases.simulate_gaussians(4_000, 2, 4)
    given = np.where(np.arange(4_000) % 4 == 0, 1, truth)
    assert 0.06 < lk.find_label_issues(given, predict_out_of_sample(features, given)).error_range[0] < 0.125


def test_auto_policy_keeps_rare_class_when_common_classes_are_noisy():
    features, truth = cases.simulate_gaussians(6_000, 3, 3, shares=[0.496, 0.496, 0.008])
    features[:, :2] += np.array([[2, 0], [0, 2], [5, 0]])[truth]  # the rare class lies beside the first
    given = np.where((truth < 2) & (np.arange(6_000) % 5 == 0), 1 - truth, truth)
    issues = lk.find_label_issues(given, predict_out_of_sample(features, given))
    kept = lk.apply_policy(issues).table["kept"]
    assert kept[truth == 2].all()
    assert kept[given != truth].mean() < 0.15


@pytest.mark.parametrize("class_weight", [None, "balanced"])
def test_error_probability_is_capped_with_rare_positives(class_weight):
    features, labels = cases.simulate_rare_positives()
    probabilities = predict_out_of_sample(features, labels, LogisticRegression(class_weight=class_weight))
    issues = lk.find_label_issues(labels, probabilities)
    assert not issues.notes
    assert issues.table["error_probability"].max() < 0.9
    assert issues.table["flagged"][labels == 1].sum() <= 3
    assert (lk.apply_policy(issues).labels == labels).all()


@pytest.mark.parametrize(
    ("row_count", "prior", "distance"), [(20_000, 0.002, 3), (5_000, 0.01, 4), (100_000, 0.0005, 4)]
)
def test_correct_rare_class_is_not_flagged(row_count, prior, distance):
    features, labels = cases.simulate_gaussians(
        row_count, 2, distance / np.sqrt(2), distance, [1 - prior, prior]
    )
    flagged = lk.find_label_issues(labels, predict_out_of_sample(features, labels)).table["flagged"]
    assert flagged[labels == 1].sum() <= 1


def test_wrong_labels_in_rare_class_are_flagged():
    features, truth = cases.simulate_rare_positives()
    given = np.where(np.arange(len(truth)) < 20, 1, truth)
    flagged = lk.find_label_issues(given, predict_out_of_sample(features, given)).table["flagged"]
    assert flagged[given != truth].mean() >= 0.8
    assert flagged[truth == 1].sum() <= 3


def test_lower_bound_counts_gold_mismatches_in_any_row_order():
    truth = sample_truth(500, 3)
    probabilities = pd.DataFrame(simulate_probabilities(truth, 1.0, seed=1))
    gold = (truth[:50] + 1) % 3
    low, high = lk.find_label_issues(truth, probabilities, gold=gold).error_range
    assert low == 0.1
    assert lk.find_label_issues(truth[::-1], probabilities, gold=gold).error_range == (low, high)
