import json

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.special import expit, logit
from sklearn import metrics as reference
from typer.testing import CliRunner

import labelkit as lk
from labelkit.cli.app import app
from labelkit.kinds.multilabel.metrics import compute_metrics

CLASSES = np.array(["ash", "elm", "fir", "oak"])
PREVALENCES = np.array([0.4, 0.3, 0.1, 0.02])


def simulate_tags(count, seed):
    rng = np.random.default_rng(seed)
    truth = rng.random((count, 4)) < PREVALENCES
    return truth, expit(4 * truth - 2 + 2 * rng.normal(size=truth.shape) + logit(PREVALENCES))


def to_lists(matrix):
    return [CLASSES[row].tolist() for row in matrix]


def to_text(matrix):
    return pd.Series(["|".join(names) for names in to_lists(matrix)], name="label").rename_axis("item")


TRUTH, PROBABILITIES = simulate_tags(400, 0)
PREDICTED = PROBABILITIES >= 0.5


def test_metrics_match_scikit_learn():
    probabilities = PROBABILITIES.round(1)
    result = lk.evaluate(probabilities, TRUTH)
    for average in ("micro", "macro"):
        assert result.metrics.loc[f"{average}_f1", "value"] == pytest.approx(
            reference.f1_score(TRUTH, probabilities >= 0.5, average=average)
        )
        assert result.metrics.loc[f"{average}_average_precision", "value"] == pytest.approx(
            reference.average_precision_score(TRUTH, probabilities, average=average)
        )
    assert result.metrics.loc["exact_match", "value"] == reference.accuracy_score(TRUTH, probabilities >= 0.5)
    expected = reference.precision_recall_fscore_support(TRUTH, probabilities >= 0.5, average=None)
    np.testing.assert_allclose(result.by_class[["precision", "recall", "f1", "items"]].T, expected)
    np.testing.assert_allclose(
        result.by_class["average_precision"],
        reference.average_precision_score(TRUTH, probabilities, average=None),
    )


NOTATIONS = {
    "lists": to_lists,
    "sets by item": lambda matrix: dict(enumerate(map(set, to_lists(matrix)))),
    "text": to_text,
    "columns": lambda matrix: pd.DataFrame(1 * matrix, columns=CLASSES).iloc[:, ::-1],
}


@pytest.mark.parametrize("predicted_notation", NOTATIONS)
@pytest.mark.parametrize("true_notation", NOTATIONS)
def test_notations_give_same_result(true_notation, predicted_notation):
    result = lk.evaluate(NOTATIONS[predicted_notation](PREDICTED), NOTATIONS[true_notation](TRUTH))
    expected = reference.f1_score(TRUTH, PREDICTED, average=None)
    assert result.by_class["f1"].to_dict() == pytest.approx(dict(zip(CLASSES, expected, strict=True)))
    assert len(result.metrics) == 3


def test_array_columns_follow_true_matrix():
    expected = lk.evaluate(PROBABILITIES, sparse.csr_array(TRUTH)).metrics
    pd.testing.assert_frame_equal(
        lk.evaluate(PROBABILITIES[:, ::-1], NOTATIONS["columns"](TRUTH)).metrics, expected
    )


def test_intervals_cover_population_values_with_rare_class():
    def compute(count, seed):
        truth, probabilities = simulate_tags(count, seed)
        estimates, _ = compute_metrics(truth, probabilities >= 0.5, probabilities)
        return np.array([estimate[:3] for estimate in estimates.values()]).T

    expected = compute(100_000, 0)[0]
    _, low, high = np.stack([compute(400, seed) for seed in range(1, 301)], axis=1)
    assert (((low <= expected) & (expected <= high)).mean(axis=0) >= 0.92).all()
    assert (np.median(high - low, axis=0) < 0.25).all()


@pytest.mark.parametrize(
    ("predictions", "truth", "message"),
    [
        (PROBABILITIES, np.eye(4, dtype=int)[np.arange(400) % 4], "--kind multilabel"),
        (PROBABILITIES[:, :3], TRUTH, "3 columns for the 4 classes"),
        (2 * PROBABILITIES, TRUTH, "from 0 to 1"),
        ([["yew"]] * 400, to_lists(TRUTH), "No predicted class"),
        ([["yew"], []], [[], []], "Every true label set is empty"),
    ],
)
def test_unclear_or_invalid_input_is_refused(predictions, truth, message):
    with pytest.raises(lk.InputError, match=message):
        lk.evaluate(predictions, truth)


def test_random_gold_file_corrects_micro_f1_and_reverses_comparison(tmp_path):
    truth, probabilities = simulate_tags(2000, 1)
    given = truth & [False, True, True, True]
    given[:50] = truth[:50]
    models = {"biased": to_lists(given), "right": to_lists(truth & (probabilities > 0.1))}
    before = lk.evaluate(models, to_lists(given))
    checks = before.spot_check.head(300).assign(label=to_text(truth).replace("", "[]"))
    checks.to_csv(tmp_path / "checks.csv")
    after = lk.evaluate(models, to_lists(given), random_gold=tmp_path / "checks.csv")
    assert (before.best, after.best) == ("biased", "right")
    row = after.metrics.loc["biased"].loc["micro_f1"]
    assert row["low"] < reference.f1_score(truth, given, average="micro") < row["high"] < row["given"]
    assert after.models["right"].metrics["verified"].tolist() == [True, False, True]
    assert after.spot_check["label"].head(300).tolist() == checks["label"].tolist()
    assert "per-class metrics" in after.models["right"].to_html()


@pytest.mark.parametrize("notation", ["text", "columns"])
def test_command_reads_labels_with_probabilities_and_finds_weak_slice(notation, tmp_path):
    is_weak = np.arange(400) % 4 == 1
    predicted = PREDICTED ^ is_weak[:, None]
    tables = {
        "truth": NOTATIONS[notation](TRUTH),
        "features": pd.Series(list("ABCD") * 100, name="site"),
        "model": pd.DataFrame(PROBABILITIES, columns=CLASSES)
        .add_prefix("p_")
        .assign(label=to_text(predicted)),
    }
    for name, table in tables.items():
        table.rename_axis("item").to_csv(tmp_path / f"{name}.csv")
    options = [f"--{name}={tmp_path / name}.csv" for name in ("truth", "features")]
    run = CliRunner().invoke(
        app, ["evaluate", str(tmp_path / "model.csv"), *options, f"--out={tmp_path / 'out'}"]
    )
    assert run.exit_code == 0, run.output
    summary = json.loads((tmp_path / "out/summary.json").read_text())
    assert summary["metrics"]["micro_f1"]["value"] == pytest.approx(
        reference.f1_score(TRUTH, predicted, average="micro")
    )
    assert summary["by_class"]["elm"]["average_precision"] == pytest.approx(
        reference.average_precision_score(TRUTH[:, 1], PROBABILITIES[:, 1])
    )
    assert summary["slices"][0]["slice"] == "site = B"
