import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

import labelkit as lk
from benchmarks.datasets import compute_f1
from benchmarks.diagnostics import simulate_slice
from labelkit.diagnostics.conditions import evaluate_conditions


@pytest.mark.parametrize("condition_count", [1, 2, 3])
def test_simulated_slice_is_ranked_first(condition_count):
    f1_scores = []
    for seed in range(10):
        table, inside, errors = simulate_slice(20_000, seed, condition_count)
        slices = lk.find_slices(table, errors)
        f1_scores.append(
            compute_f1(evaluate_conditions(slices["conditions"][0], table), inside) if len(slices) else 0
        )
    assert sum(score > 0.8 for score in f1_scores) >= 9


@pytest.mark.parametrize(
    "sample_errors", [lambda rng: rng.random(20_000) < 0.1, lambda rng: rng.exponential(size=20_000)]
)
def test_noise_yields_no_slice(sample_errors):
    table = simulate_slice(20_000, 0, 2)[0]
    assert (
        sum(
            len(lk.find_slices(table, sample_errors(np.random.default_rng(100 + seed)))) > 0
            for seed in range(10)
        )
        <= 1
    )


def test_slices_are_readable_and_not_redundant():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "age": rng.integers(18, 80, 8_000),
            "site": rng.choice(["A", "B", "C", None], 8_000),
            "day": rng.choice(pd.date_range("2024-01-01", periods=20), 8_000),
        }
    )
    weak = ((table["age"] > 60) & (table["site"] == "B")) | (
        table["site"].isna() & (table["day"] > "2024-01-16")
    )
    slices = lk.find_slices(table, pd.Series(rng.random(8_000) < np.where(weak, 0.9, 0.05))[::-1])
    assert slices["slice"].tolist() == ["age > 60 and site = B", "site is missing and day > 2024-01-16"]
    assert slices["size"].sum() == weak.sum()
    assert slices["error"].tolist() == pytest.approx([0.9, 0.9], abs=0.04)


def test_find_slices_detects_rare_large_losses():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"site": rng.choice(list("ABCDEF"), 5_000)})
    losses = np.where(table["site"] == "B", 80.0 * (rng.random(5_000) < 0.1), rng.random(5_000))
    assert lk.find_slices(table, losses)["slice"].tolist() == ["site = B"]


def test_lift_slice_reduces_error_in_slice():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {"x": rng.normal(size=4_000), "y": rng.normal(size=4_000), "new": rng.random(4_000) < 0.1}
    )
    labels = np.where(table["new"], table["y"] > 0, table["x"] > 0)
    errors = LogisticRegression().fit(table, labels).predict(table) != labels
    lift = lk.lift_slice(
        LogisticRegression(), table, pd.Series(labels)[::-1], lk.find_slices(table[["new"]], errors).iloc[0]
    )
    assert lift.errors.loc["slice", "after"] < lift.errors.loc["slice", "before"] - 0.1
    assert lift.errors.loc["rest", "after"] > lift.errors.loc["rest", "before"]
    assert lift.weights[table["new"]].sum() == pytest.approx(2_000, rel=0.05)


def test_lift_slice_accepts_mixed_column_types(blobs):
    table = blobs[0].assign(site=np.tile(list("ABC"), 100))
    weak = lk.find_slices(table, table["site"] == "B").iloc[0]
    assert lk.lift_slice(LogisticRegression(), table, blobs[1], weak).errors.max(axis=None) < 0.1
    with pytest.raises(lk.InputError, match="'site'"):
        lk.lift_slice(LogisticRegression(), blobs[0], blobs[1], weak)
