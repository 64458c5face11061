import csv
import json
import pickle

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from sklearn.datasets import load_digits

import labelkit as lk
from benchmarks import cleaning_cases as cases


@pytest.fixture
def table(blobs):
    features, truth = blobs
    cells = features.map(lambda value: f"{value:.3f}".replace(".", ","))
    odd = np.tile(["007", "1.50", "NA", " padded ", "=1+1", 'say "hi";\r\nok'], 50)
    return cells.assign(Class=lk.add_label_noise(truth, 0.15), odd=odd).reset_index()


@pytest.mark.parametrize("policy", ["drop", "relabel", "reweight"])
def test_clean_preserves_text_of_other_columns(tmp_path, blobs, table, policy):
    table.to_csv(tmp_path / "table.csv", index=False, sep=";")
    lk.clean(tmp_path / "table.csv", policy=policy).save(tmp_path / "out")
    with (tmp_path / "out" / "cleaned.csv").open(newline="") as file:
        cleaned = pd.DataFrame(csv.DictReader(file, delimiter=";")).set_index("item")
    others = ["a", "b", "c", "d", "odd"]
    assert (
        cleaned[others].to_numpy().tolist()
        == table.set_index("item").loc[cleaned.index, others].to_numpy().tolist()
    )
    weights = cleaned["weight"].str.replace(",", ".").astype(float) if policy == "reweight" else None
    assert np.average(cleaned["Class"] == blobs[1][cleaned.index], weights=weights) > 0.96
    assert set(pd.read_csv(tmp_path / "out" / "changes.csv")["action"]) <= {policy, "keep"}


def test_weights_use_decimal_mark_of_input(tmp_path, table):
    table.drop(columns="odd").to_csv(tmp_path / "table.csv", index=False, sep=";")
    result = lk.clean(tmp_path / "table.csv", policy="reweight")
    result.save(tmp_path / "out")
    written = pd.read_csv(tmp_path / "out" / "cleaned.csv", sep=";", decimal=",")
    assert written["weight"].min() < 0.5
    np.testing.assert_allclose(written["weight"], result.table["weight"])


def test_formula_from_typed_file_is_escaped(tmp_path, blobs):
    blobs[0].assign(label=blobs[1], note="=1+1").to_parquet(tmp_path / "table.parquet")
    lk.clean(tmp_path / "table.parquet").save(tmp_path / "out")
    assert set(pd.read_csv(tmp_path / "out" / "cleaned.csv")["note"]) == {"'=1+1"}


def test_clean_preserves_index_and_dtypes(blobs):
    features, truth = blobs
    frame = features.assign(
        kind=lk.add_label_noise(truth, 0.1).astype("category"), site=np.arange(300) // 10, answer=truth
    )
    result = lk.clean(frame, "kind", policy="relabel", groups="site", ignore=["answer"])
    assert result.table.drop(columns="kind").equals(frame.drop(columns="kind"))
    assert result.table["kind"].dtype == frame["kind"].dtype
    assert (result.table["kind"] == truth).mean() > 0.97
    assert not result.issues.notes


def build_table(features, labels):
    return pd.DataFrame(features).add_prefix("x").assign(label=labels)


@pytest.mark.parametrize("name", ["diabetes", "five overlapping classes", "sixty rows", "one telling flag"])
def test_clean_keeps_rows_and_reports_class_overlap(name):
    table = build_table(*cases.CORRECT_LABEL_CASES[name]())
    result = lk.clean(table)
    assert result.table.equals(table)
    assert result.issues.error_range[0] <= 0.02
    assert not (result.issues.table["error_probability"] > 0.9).any()
    first, second, *_ = result.findings
    assert first.headline.startswith("The error rate is unknown")
    assert "spot check" in first.step
    assert second.headline.startswith("Kept every row")


def test_clean_proves_nothing_with_few_distinct_rows(rng):
    features = rng.integers(2, size=(600, 2))
    labels = features[:, 0] ^ features[:, 1] ^ (rng.random(600) < 0.2)
    jitter = rng.integers(4, size=(600, 1))
    assert len(lk.clean(build_table(np.hstack([features, jitter]), labels)).table) == 600


def test_inseparable_class_is_not_assessed():
    result = lk.clean(build_table(*cases.simulate_inseparable_class()), policy="drop")
    assert result.summary["not_assessed"] == [3]
    assert (result.table["label"] == 3).sum() == 30
    assert "cannot separate them from other classes: 3" in result.issues.notes[0]


def test_clean_keeps_all_rows_of_banking77(real_data):
    features, labels = cases.load_banking77()
    table = features.assign(label=labels)[::4]
    assert lk.clean(table).table.equals(table)


def test_clean_drops_noisy_digits_with_explanation(tmp_path):
    pixels, digits = load_digits(return_X_y=True)
    given = lk.add_label_noise(digits[:900], 0.2)
    result, wrong = lk.clean(build_table(pixels[:900], given)), given != digits[:900]
    gone = ~given.index.isin(result.table.index)
    assert gone[wrong].mean() > 0.85
    assert gone[~wrong].mean() < 0.02
    result.save(tmp_path)
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert 0.1 < summary["error_range"][0] < wrong.mean() < summary["error_range"][1]
    assert summary["explanation"].startswith(f"Dropped {gone.sum()} rows: the estimated lower bound")
    assert "held-out accuracy" in (tmp_path / "report.html").read_text("utf-8")


def test_results_pickle(blobs):
    result = lk.clean(blobs[0].assign(label=lk.add_label_noise(blobs[1], 0.15)))
    restored = pickle.loads(pickle.dumps(result))
    assert restored.table.equals(result.table)
    assert restored.summary == result.summary
    assert lk.apply_policy(restored.issues).table.equals(result.cleaned.table)


def test_clean_accepts_arrow_table_and_random_generator(blobs):
    table = blobs[0].assign(label=blobs[1]).reset_index(drop=True)
    assert len(lk.clean(pa.table(table), random_state=np.random.default_rng(0)).table) == 300
    with pytest.raises(lk.InputError, match="only applies to files"):
        lk.clean(table, exact_labels=True)
