import json
import pickle
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import roc_auc_score
from typer.testing import CliRunner

import labelkit as lk
from labelkit.cli.app import app
from labelkit.stats.means import estimate_mean
from tests.support import sample_truth, simulate_probabilities

TRUTH = pd.Series(["oak", "elm"] * 50, pd.Index([f"t{i}" for i in range(100)], name="item"), name="label")


def corrupt_labels(count):
    return TRUTH.mask(np.arange(100) < count, TRUTH.map({"oak": "elm", "elm": "oak"}))


def test_differences_equal_differences_of_metrics():
    truth = sample_truth(300, 3)
    result = lk.evaluate({f"m{i}": simulate_probabilities(truth, 1.0 + i, seed=i) for i in range(3)}, truth)
    values = result.metrics["value"]
    assert len(result.differences) == 5 * 3
    for row in result.differences.itertuples():
        assert row.difference == pytest.approx(values[row.first, row.metric] - values[row.second, row.metric])
    assert result.differences["better"].dropna().isin(["m1", "m2"]).all()
    assert pickle.loads(pickle.dumps(result)).best == "m2"


def test_auroc_difference_interval_matches_paired_bootstrap():
    truth, rng = np.asarray(sample_truth(600, 2)), np.random.default_rng(0)
    first = simulate_probabilities(truth, 1.0, seed=1)
    second = (first + simulate_probabilities(truth, 1.0, seed=2)) / 2
    row = lk.evaluate({"a": first, "b": second}, truth).differences.set_index("metric").loc["auroc"]
    replicates = [
        roc_auc_score(truth[rows], first[rows, 1]) - roc_auc_score(truth[rows], second[rows, 1])
        for rows in rng.integers(600, size=(150, 600))
    ]
    assert 0.9 < (row["high"] - row["low"]) / (3.92 * np.std(replicates)) < 1.3


@pytest.mark.parametrize("item_count", [5, 12, 40, 1000])
def test_exact_false_winner_rate_is_at_most_five_percent(item_count):
    for discordant_count in range(1, min(item_count, 60) + 1):
        win_counts = np.arange(discordant_count + 1)
        intervals = np.array(
            [
                estimate_mean(
                    np.repeat([1.0, -1, 0], [wins, discordant_count - wins, item_count - discordant_count])
                )
                for wins in win_counts
            ]
        )
        is_significant = (intervals[:, 1] > 0) | (intervals[:, 2] < 0)
        assert stats.binom.pmf(win_counts, discordant_count, 0.5) @ is_significant <= 0.05


def test_false_winner_rate_is_at_most_five_percent_among_six_equal_models():
    rng, pairs = np.random.default_rng(0), list(combinations(range(6), 2))
    has_winner = []
    for _ in range(400):
        is_correct = 1.0 * (rng.random((6, 300)) < 0.8)
        intervals = [estimate_mean(is_correct[a] - is_correct[b], len(pairs)) for a, b in pairs]
        has_winner.append(any(low > 0 or high < 0 for _, low, high in intervals))
    assert np.mean(has_winner) <= 0.05


def test_headline_names_undecided_rivals_and_intervals_widen_with_model_count():
    models = {"a": corrupt_labels(2), "b": TRUTH, "c": corrupt_labels(30)}
    result, pair = lk.evaluate(models, TRUTH), lk.evaluate({name: models[name] for name in "ab"}, TRUTH)
    assert result.best is None
    assert (
        result.findings[0].headline
        == "“b” is not significantly different from “a” in accuracy. “b” is better than “c”."
    )
    assert result.differences["low"][0] < pair.differences["low"][0]


@pytest.mark.parametrize("convert", [list, np.asarray, dict, pd.Series.to_frame])
def test_models_are_scored_on_common_items(convert):
    result = lk.evaluate(
        {"full": convert(corrupt_labels(30)), "partial": TRUTH[10:]}, TRUTH, np.zeros((100, 1))
    )
    assert result.omitted_item_count == 10
    assert result.notes[0] == "Left out 10 items that not every model predicts."
    assert not any("Not scored" in note for note in result.notes)
    assert result.differences["difference"][0] == pytest.approx(-20 / 90)


@pytest.mark.parametrize(
    ("predictions", "message"),
    [
        ({"a": TRUTH[:50], "b": TRUTH[50:]}, "is predicted by every model"),
        ({"a": TRUTH, "b": ["oak"]}, "b: The predictions have 1 row"),
        ({"a": TRUTH, "b": TRUTH.str.upper()}, "b: No predicted label"),
        (["a.csv", "a.csv"], "given twice"),
        (["absent.csv", "other.csv"], "absent.csv"),
    ],
)
def test_invalid_predictions_are_refused(predictions, message):
    with pytest.raises(lk.InputError, match=message):
        lk.evaluate(predictions, TRUTH)


def test_files_with_equal_names_are_named_by_directory(tmp_path):
    paths = [tmp_path / name / "predictions.csv" for name in ("before", "after")]
    for path in paths:
        path.parent.mkdir()
        TRUTH.to_csv(path)
    assert list(lk.evaluate(paths, TRUTH).models) == ["before", "after"]


def test_command_compares_files_and_reads_its_spot_check(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, labels in {"new": TRUTH, "old": corrupt_labels(30), "given": corrupt_labels(30)}.items():
        labels.to_csv(f"{name}.csv")
    arguments = ["evaluate", "new.csv", "old.csv", "--truth", "given.csv", "--out", "out"]
    assert "“old” is better than “new” in accuracy, against" in CliRunner().invoke(app, arguments).output
    checks = pd.read_csv("out/spot_check.csv", index_col="item")
    checks.assign(label=TRUTH[checks.index[:60]]).to_csv("checked.csv")

    result = CliRunner().invoke(
        app, [*arguments, "--random-gold", "checked.csv", "--require", "accuracy>0.9"]
    )
    summary = json.loads((tmp_path / "out/summary.json").read_bytes())
    assert (summary["best"], summary["random_checks"]) == ("new", 60)
    assert summary["headline"] in result.output
    assert summary["headline"] in (tmp_path / "out/report.html").read_text("utf-8")
    assert pd.read_csv("out/differences.csv")["better"][0] == "new"
    assert pd.read_csv("out/spot_check.csv")["label"].notna().tolist() == [True] * 60 + [False] * 40
    assert result.exit_code == 3
    assert "old: accuracy>0.9" in result.output
    assert "new: accuracy" not in result.output
