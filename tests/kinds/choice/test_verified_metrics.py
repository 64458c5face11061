from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression

import labelkit as lk
from labelkit.kinds.choice.evaluation import score_predictions
from labelkit.stats.means import GoldSample

VERIFIED_METRICS = ["accuracy", "balanced_accuracy", "log_loss"]


@pytest.fixture(scope="module")
def noisy_test_set():
    """Return two models' probabilities, and the given and true labels. "old" was trained on the labels' error."""
    rng = np.random.default_rng(0)
    truth = rng.integers(3, size=3000)
    features = np.column_stack([3 * np.eye(3)[truth], np.zeros(3000)]) + rng.normal(size=(3000, 4))
    given = np.where((truth == 0) & (features[:, 3] > -0.25), 1, truth)
    models = {
        name: LogisticRegression().fit(features[:1000], labels[:1000]).predict_proba(features[1000:])
        for name, labels in [("new", truth), ("old", given)]
    }
    return models, pd.Series(given[1000:]), pd.Series(truth[1000:])


def test_random_gold_reverses_false_decrease_in_accuracy(noisy_test_set):
    models, given, truth = noisy_test_set
    unverified = lk.evaluate(models, given)
    verified = lk.evaluate(models, given, random_gold=truth[unverified.spot_check.index[:100]])
    assert (unverified.best, verified.best, lk.evaluate(models, truth).best) == ("old", "new", "new")
    differences = verified.differences.set_index("metric")
    assert differences.index[differences["verified"]].tolist() == VERIFIED_METRICS
    assert differences["better"].notna().equals(differences["verified"])
    assert differences["given"].tolist() == pytest.approx(unverified.differences["difference"].tolist())
    assert [finding.verification_status for finding in verified.findings] == ["verified", ""]
    assert "Not verified: AUROC, AUPRC, calibration error" in verified.findings[1].step


def test_metrics_equal_true_metrics_when_every_item_is_checked(noisy_test_set):
    models, given, truth = noisy_test_set
    verified, expected = lk.evaluate(models, given, random_gold=truth), lk.evaluate(models, truth)
    for name, model in verified.models.items():
        np.testing.assert_allclose(
            model.metrics["value"][VERIFIED_METRICS], expected.models[name].metrics["value"][VERIFIED_METRICS]
        )
        columns = expected.models[name].by_class.columns.drop("items")
        np.testing.assert_allclose(model.by_class[columns], expected.models[name].by_class[columns])
    rows, columns = verified.differences["verified"], ["difference", "low", "high"]
    np.testing.assert_allclose(
        verified.differences.loc[rows, columns], expected.differences.loc[rows, columns]
    )


def test_three_checks_move_metrics_less_than_three_hundred(noisy_test_set):
    models, given, truth = noisy_test_set

    def compute_shifts(items):
        result = lk.evaluate(models, given, random_gold=truth[items])
        shifts = [
            result.metrics.query("verified").eval("value - given"),
            result.differences.query("verified").eval("difference - given"),
        ]
        return np.abs(np.concatenate(shifts)), result.best

    # The worst case: each of the three checks contradicts its given label.
    small_shifts, best = compute_shifts(truth.index[truth != given][:3])
    large_shifts, _ = compute_shifts(truth.index[:300])
    assert (small_shifts < large_shifts).all()
    assert best is None


@pytest.mark.parametrize("check_count", [30, 100, 300])
@pytest.mark.parametrize("error_rate", [0.06, 0.5])
def test_verified_intervals_cover_true_values(check_count, error_rate):
    rng = np.random.default_rng(check_count)
    truth = rng.integers(3, size=1500)
    given = np.where((truth == 0) & (rng.random(1500) < error_rate), 1, truth)
    models = [
        softmax(3 * np.eye(3)[labels] + rng.normal(size=(1500, 3)), axis=1) for labels in (truth, given)
    ]
    scores = [score_predictions(model, given, None, 0) for model in models]
    true_new, true_old = (lk.evaluate(model, truth).metrics["value"] for model in models)
    is_covered = []
    for _ in range(30):
        is_sampled = rng.permutation(1500) < check_count
        gold = GoldSample(np.where(is_sampled, truth, -1), is_sampled)
        new, old = (replace(each, gold=gold) for each in scores)
        for name in VERIFIED_METRICS:
            for expected, (_, low, high) in [
                (true_old[name], old._estimate_verified_metric(name, gold)),
                (true_new[name] - true_old[name], new._estimate_difference(old, name, 1)),
            ]:
                is_covered.append(low <= expected <= high)
    assert np.mean(is_covered) >= 0.93


def test_class_intervals_cover_true_values_and_exclude_given_ones(noisy_test_set):
    models, given, truth = noisy_test_set
    expected, is_covered = lk.evaluate(models["old"], truth).by_class, []
    for seed in range(15):
        table = lk.evaluate(models["old"], given, random_gold=truth.sample(200, random_state=seed)).by_class
        for name in ("precision", "recall"):
            is_covered += list(expected[name].between(table[f"{name}_low"], table[f"{name}_high"]))
        assert table["recall_high"][0] < table["recall_given"][0]
    assert np.mean(is_covered) >= 0.93


def test_skipped_checks_widen_interval(noisy_test_set):
    models, given, truth = noisy_test_set
    skipped = truth[:100].mask(truth.index[:100] < 20)
    complete, partial = (
        lk.evaluate(models["new"], given, random_gold=gold).metrics.eval("high - low")["accuracy"]
        for gold in (skipped.dropna(), skipped)
    )
    assert partial > complete + 0.1


def test_class_that_only_gold_has_is_scored(tmp_path):
    given = pd.Series(["oak", "elm"] * 20)
    probabilities = pd.get_dummies(given) * 0.8 + 0.1
    with pytest.warns(lk.InputWarning, match="Only the gold labels use 'ash'"):
        result = lk.evaluate(
            {"a": probabilities, "b": given}, given, random_gold=given.mask(given.index < 4, "ash")
        )
    result.save(tmp_path / "both")
    result.models["a"].save(tmp_path / "one")
    assert result.models["a"].by_class["recall"].to_dict() == pytest.approx({"ash": 0, "elm": 1, "oak": 1})
    assert result.metrics["value"]["a", "balanced_accuracy"] == pytest.approx(2 / 3)


def test_random_gold_is_refused_when_no_checked_item_is_scored():
    with pytest.raises(lk.InputError, match="No item of `random_gold`"):
        lk.evaluate(["oak", "elm", "elm"], ["oak", "elm", None], random_gold={2: "oak"})
