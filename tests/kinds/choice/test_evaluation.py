from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit, logit
from sklearn import metrics

import labelkit as lk
from benchmarks.datasets import compute_calibration_error
from labelkit.diagnostics.learning_curve import LearningCurve
from labelkit.io.item_tables import indexing
from tests.support import sample_truth, simulate_probabilities


@pytest.mark.parametrize("class_count", [2, 4])
def test_metrics_match_scikit_learn(class_count):
    truth = sample_truth(400, class_count)
    p = simulate_probabilities(truth, 1.0, seed=1).round(1) + 0.01  # with ties
    p /= p.sum(axis=1, keepdims=True)
    result, predicted = lk.evaluate(p, truth), p.argmax(axis=1)
    outcomes, scores = (truth, p[:, 1]) if class_count == 2 else (np.eye(4)[truth], p)
    assert result.metrics["value"].to_dict() == pytest.approx(
        {
            "accuracy": metrics.accuracy_score(truth, predicted),
            "balanced_accuracy": metrics.balanced_accuracy_score(truth, predicted),
            "auroc": metrics.roc_auc_score(outcomes, scores),
            "auprc": metrics.average_precision_score(outcomes, scores),
            "log_loss": metrics.log_loss(truth, p),
            "calibration_error": compute_calibration_error(p.max(axis=1), predicted == truth),
        }
    )
    np.testing.assert_array_equal(result.confusion, metrics.confusion_matrix(truth, predicted))
    np.testing.assert_allclose(
        result.by_class[["precision", "recall"]].T,
        metrics.precision_recall_fscore_support(truth, predicted, average=None)[:2],
    )
    interval = stats.binomtest(int((predicted == truth).sum()), 400).proportion_ci(method="wilson")
    assert result.metrics.loc["accuracy", ["low", "high"]].tolist() == pytest.approx(list(interval))


@pytest.mark.parametrize("positives", [0.5, 0.05])
def test_intervals_cover_the_population_value(positives):
    truth = sample_truth(100_000, 2, shares=[1 - positives, positives]).to_numpy()
    p = simulate_probabilities(truth, 1.0, seed=1) * [1 - positives, positives]
    p /= p.sum(axis=1, keepdims=True)
    population = lk.evaluate(p, truth).metrics["value"]
    population["calibration_error"] = 0
    tables = [lk.evaluate(p[i : i + 300], truth[i : i + 300]).metrics for i in range(0, 60_000, 300)]
    assert np.mean([population.between(table["low"], table["high"]) for table in tables], axis=0).min() >= 0.9


def test_interval_has_width_for_perfect_score_on_few_items():
    truth = np.arange(20) % 2
    table = lk.evaluate(np.eye(2)[truth], truth).metrics
    assert (table.loc["accuracy":"auprc", "low"] < 0.9).all()


def test_interval_width_matches_bootstrap():
    truth = sample_truth(1_000, 4, shares=[0.5, 0.3, 0.1, 0.1]).to_numpy()
    p, rng = simulate_probabilities(truth, 1.0, seed=1), np.random.default_rng(0)
    draws = [
        lk.evaluate(p[rows], truth[rows]).metrics["value"] for rows in rng.integers(1_000, size=(400, 1_000))
    ]
    table = lk.evaluate(p, truth).metrics
    ratios = (table["high"] - table["low"]) / (3.92 * np.std(draws, axis=0))
    np.testing.assert_allclose(ratios.drop("calibration_error"), 1, atol=0.12)


@pytest.mark.parametrize("spread", [0, 1e-16, 0.01], ids=["ties", "last bits", "distinct"])
def test_ranking_intervals_match_the_derivative_by_each_weight(spread):
    rng, truth = np.random.default_rng(0), np.arange(60) % 3
    p = rng.choice([0.1, 0.2, 0.3], (60, 3)) + 0.1 * np.eye(3)[truth] + spread * rng.random((60, 3))
    p[:5, 0] = [0.0, -0.0, 0.0, -0.0, 0.0]
    p[:, 2] = 1 - p[:, 0] - p[:, 1]
    table = lk.evaluate(p, truth).metrics
    for name, score in [("auroc", metrics.roc_auc_score), ("auprc", metrics.average_precision_score)]:
        value = score(np.eye(3)[truth], p)
        nudged = np.array([score(np.eye(3)[truth], p, sample_weight=1 + step) for step in 1e-6 * np.eye(60)])
        margin = 1.96 * np.linalg.norm(nudged - value) / 1e-6 / (value * (1 - value))
        assert table.loc[name, "value"] == pytest.approx(value, rel=1e-12)
        assert table.loc[name, "high"] == pytest.approx(expit(logit(value) + margin), rel=1e-4)


def test_prediction_file_is_read_once_and_matches_dataframe(tmp_path, monkeypatch):
    truth = pd.Series(list("abc") * 20, [f"{n:03}" for n in range(60)])
    table = pd.DataFrame(np.random.default_rng(0).dirichlet([1, 1, 1], 60), truth.index, list("cab"))
    table = table.assign(label=table.idxmax(axis=1)).iloc[::-1]
    table.to_csv(tmp_path / "p.csv", index_label="item")
    monkeypatch.setattr(indexing, "read_source", reader := Mock(wraps=indexing.read_source))
    from_file = lk.evaluate(tmp_path / "p.csv", truth)
    pd.testing.assert_frame_equal(from_file.metrics, lk.evaluate(table.loc[truth.index], truth).metrics)
    assert reader.call_count == 1


def test_prediction_file_with_only_ids_is_rejected(tmp_path):
    (tmp_path / "p.csv").write_text("item\n0\n1\n")
    with pytest.raises(lk.InputError, match="needs a column of labels"):
        lk.evaluate(tmp_path / "p.csv", ["a", "b"])


def test_accuracy_range_covers_true_accuracy_with_consensus_labels():
    truth = sample_truth(2_000, 3)
    consensus = lk.aggregate(lk.simulate_crowd(truth, [0.75] * 6, 3).votes)
    result = lk.evaluate(truth, consensus)
    measured = result.metrics.loc["accuracy", "value"]
    assert result.accuracy_range.low < measured < measured + 0.04 < result.accuracy_range.high
    assert result.accuracy_range.label_errors == pytest.approx((consensus.labels != truth).mean(), abs=0.03)


def test_predictions_align_by_id_with_missing_class():
    predictions = pd.DataFrame(
        {"label": ["b", "a", "a", "a"], "b": [0.9, 0.2, 0.4, 0], "a": [0.1, 0.8, 0.6, 1]}, [2, 1, 3, 9]
    )
    result = lk.evaluate(predictions, pd.Series({1: "a", 2: "b", 3: "c"}))
    assert result.errors.to_dict() == {1: False, 2: False, 3: True}
    assert "1 item (9)" in result.notes[0]
    with pytest.raises(lk.InputError, match="no row for 1 item: 4"):
        lk.evaluate(predictions, pd.Series({1: "a", 4: "b"}))


def build_curve(floor, shape="saturating"):
    sizes = np.array([100, 200, 400, 800, 1_600, 3_200])
    noise = np.random.default_rng(0).normal(scale=0.001, size=(10, 6))
    return LearningCurve(pd.DataFrame(floor + 2 * sizes**-0.5 + noise, columns=sizes), 40_000, shape)


@pytest.mark.parametrize("shape", ["line", "saturating"])
def test_curve_extrapolates_power_law(shape):
    needed = build_curve(0, shape).data_needed(0.98)
    assert needed.verdict == "reachable"
    assert needed.low <= 10_000 <= needed.high
    assert needed.items == pytest.approx(10_000, rel=0.15)


@pytest.mark.parametrize(
    ("target", "verdict"), [(0.7, "reached"), (0.81, "cannot tell"), (0.95, "not reachable")]
)
def test_data_needed_verdict_on_saturating_curve(target, verdict):
    assert build_curve(0.2).data_needed(target).verdict == verdict


def test_measured_curve_increases():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(1_000, 30))
    accuracy = lk.learning_curve(features, features.sum(axis=1) > 0).table["accuracy"]
    assert accuracy.is_monotonic_increasing
    assert accuracy.index[-1] == 800


def test_curriculum_orders_wrong_labels_last(blobs, blob_votes):
    consensus = lk.aggregate(blob_votes)
    is_right = (consensus.labels == blobs[1])[lk.curriculum(consensus).index]
    assert is_right[:100].mean() > is_right[-100:].mean() + 0.2


def test_missing_marker_in_truth_is_not_scored_as_class(tmp_path):
    truth = tmp_path / "truth.csv"
    truth.write_text("item,label\n0,EU\n1,SA\n2,NA\n")
    with pytest.raises(lk.InputError, match="'NA' for 1 item"):
        lk.evaluate(pd.Series(["EU", "SA", "SA"]), truth)
    assert not lk.evaluate(pd.Series(["EU", "SA", "NA"]), truth).errors.any()
    probabilities = pd.DataFrame([[0.6, 0.3, 0.1]] * 3, columns=["EU", "SA", "NA"])
    assert lk.evaluate(probabilities, truth).by_class["items"].tolist() == [1, 1, 1]


def test_intervals_cover_when_mistakes_are_rare():
    truth = sample_truth(20_000, 2).to_numpy()
    probabilities = simulate_probabilities(truth, 3.0, seed=1)
    expected = lk.evaluate(probabilities, truth).metrics["value"]
    samples = np.random.default_rng(0).integers(len(truth), size=(100, 150))
    tables = [lk.evaluate(probabilities[rows], truth[rows]).metrics for rows in samples]
    coverage = np.mean([expected.between(table["low"], table["high"]) for table in tables], axis=0)
    assert coverage.min() >= 0.92
