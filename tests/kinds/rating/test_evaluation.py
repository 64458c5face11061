import json

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics as reference
from typer.testing import CliRunner

import labelkit as lk
from labelkit.cli.app import app
from labelkit.kinds.rating.metrics import compute_metrics


def simulate_prices(count, seed):
    rng = np.random.default_rng(seed)
    predicted = pd.Series(1000 * np.exp(0.8 * rng.normal(size=count)))
    return predicted * np.exp(0.4 * rng.normal(size=count)), predicted


def test_metrics_match_scikit_learn():
    truth, predicted = simulate_prices(300, 0)
    result = lk.evaluate(predicted.iloc[::-1], truth)
    functions = reference.mean_absolute_error, reference.root_mean_squared_error, reference.r2_score
    assert result.metrics["value"].tolist() == pytest.approx([each(truth, predicted) for each in functions])
    assert result.errors.tolist() == pytest.approx((truth - predicted).abs().tolist())
    assert len(result.plot("residuals").collections[0].get_offsets()) == 300


def test_intervals_cover_population_values_with_skewed_errors():
    def compute(count, seed):
        return compute_metrics(*map(np.asarray, simulate_prices(count, seed))).to_numpy().T

    expected = compute(500_000, 0)[0]
    _, low, high = np.stack([compute(300, seed) for seed in range(1, 301)], axis=1)
    assert (((low <= expected) & (expected <= high)).mean(axis=0) >= 0.93).all()
    assert np.median(high - low, axis=0)[0] < 0.6 * expected[0]


@pytest.mark.parametrize("scale", [1e-6, 1e6])
def test_differences_scale_with_unit(scale):
    truth, predicted = simulate_prices(300, 0)
    plain, scaled = (
        lk.evaluate({"old": 2 * predicted * unit, "new": predicted * unit}, truth * unit, kind="rating")
        for unit in (1, scale)
    )
    assert scaled.best == "new"
    assert scaled.differences["better"].iloc[0] == "new"
    assert scaled.differences["low"].tolist() == pytest.approx(plain.differences["low"] * [scale, scale, 1])
    values = plain.metrics["value"]
    assert plain.differences["difference"].tolist() == pytest.approx((values["old"] - values["new"]).tolist())


def test_kind_is_detected_from_decimal_predictions():
    stars = [1, 2, 3, 4, 5] * 4
    assert lk.evaluate(np.add(stars, 0.3), stars).metrics.loc["mae", "value"] == pytest.approx(0.3)
    assert lk.evaluate(np.array(stars, float), stars).metrics.index[0] == "accuracy"
    assert lk.evaluate(stars, stars, kind="rating").metrics["value"].tolist() == [0, 0, 1]
    with pytest.raises(lk.InputError, match="--kind rating"):
        lk.evaluate([0.2, 0.9, 0.4], [0, 1, 1])


@pytest.mark.parametrize(
    ("predictions", "message"),
    [
        ([1.5, None, 2.0], "empty for 1"),
        ([1.5, np.inf, 2.0], "finite"),
        ([1.5, "x", 2.0], "finite"),
        ([1.5], "1 row"),
    ],
)
def test_invalid_predictions_are_refused(predictions, message):
    with pytest.raises(lk.InputError, match=message):
        lk.evaluate(predictions, [1.25, 2.5, 3.75])


def test_constant_truth_has_no_r2():
    result = lk.evaluate([1.0, 4.0, 9.0], [2.5, 2.5, None])
    assert result.metrics["value"].isna().tolist() == [False, False, True]
    assert "Residuals" in result.to_html()


def test_random_gold_corrects_mae_and_reverses_comparison():
    rng = np.random.default_rng(0)
    truth = pd.Series(rng.normal(size=2000))
    given = truth + 2 * (rng.random(2000) < 0.6)
    models = {"biased": truth + 2 + rng.normal(0, 0.3, 2000), "right": truth + rng.normal(0, 0.3, 2000)}
    before = lk.evaluate(models, given)
    checks = before.spot_check.head(200).assign(label=truth)
    after = lk.evaluate(models, given, random_gold=checks)
    assert (before.best, after.best) == ("biased", "right")
    metrics = after.models["right"].metrics
    assert metrics["verified"].tolist() == [True, False, False]
    assert (
        metrics.loc["mae", "low"] < (models["right"] - truth).abs().mean() < metrics.loc["mae", "high"] < 0.5
    )
    assert after.spot_check["label"].head(200).tolist() == checks["label"].tolist()


def test_command_reports_weak_slice_in_units_of_target(tmp_path):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"site": list("ABCD") * 200, "label": rng.normal(5000, 2000, 800).round()})
    predicted = table["label"] + rng.normal(size=800) * np.where(table["site"] == "B", 1000, 100)
    files = {
        "truth": table["label"],
        "features": table["site"],
        "new": predicted,
        "old": predicted.iloc[5:] + 400,
    }
    for name, column in files.items():
        column.rename_axis("item").to_csv(tmp_path / f"{name}.csv")
    options = [f"--{name}={tmp_path / name}.csv" for name in ("truth", "features")]
    for names in (["new"], ["new", "old"]):
        output_directory = tmp_path / f"out{len(names)}"
        paths = [str(tmp_path / f"{name}.csv") for name in names]
        run = CliRunner().invoke(
            app, ["evaluate", *paths, *options, f"--out={output_directory}", "--require=r2>0.5"]
        )
        assert run.exit_code == 0, run.output
        assert "Mean error" in (output_directory / "report.html").read_text()
    summary = json.loads((tmp_path / "out1/summary.json").read_text())
    assert summary["slices"][0]["slice"] == "site = B"
    assert summary["slices"][0]["error"] == pytest.approx(800, rel=0.15)
    assert json.loads((tmp_path / "out2/summary.json").read_text())["best"] == "new"
