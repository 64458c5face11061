import numpy as np
import pandas as pd
import pytest
from cleanlab.data_valuation import data_shapley_knn
from scipy import sparse

import labelkit as lk
from benchmarks.datasets import compute_f1
from labelkit.diagnostics import neighbors


@pytest.fixture(params=["exact", "approximate"])
def rng(request, monkeypatch):
    if request.param == "approximate":
        monkeypatch.setattr(neighbors, "MAX_EXACT_SEARCH_ROWS", 100)
    return np.random.default_rng(0)


def generate_texts(rng, row_count):
    return [" ".join(f"w{word}" for word in rng.zipf(1.3, 40) % 2_000) for _ in range(row_count)]


@pytest.mark.parametrize("convert", [np.asarray, pd.DataFrame, sparse.csr_matrix])
def test_find_duplicates_groups_exact_and_near_duplicates(rng, convert):
    rows = rng.normal(size=(1_000, 12))
    table = lk.find_duplicates(
        convert(np.vstack([rows, rows[:10], rows[10:20] + rng.normal(scale=0.02, size=(10, 12))]))
    )
    assert table["group"][:20].tolist() == table["group"][1_000:].tolist() == list(range(20))
    assert table["group"][20:1_000].isna().all()
    assert table["exact"].sum() == 20


def test_large_cluster_of_near_duplicates_is_one_group(rng):
    rows = rng.normal(size=(1_000, 12))
    rows[:50] = rows[0] + rng.normal(scale=0.001, size=(50, 12))
    assert lk.find_duplicates(rows)["group"].dropna().to_dict() == dict.fromkeys(range(50), 0)


def test_edited_texts_are_duplicates_despite_distinct_ids(rng):
    texts = generate_texts(rng, 500)
    frame = pd.DataFrame(
        {"row_id": range(520), "text": texts + [text.upper() + " w1" for text in texts[:20]]}
    )
    assert compute_f1(lk.find_duplicates(frame)["group"].notna(), np.arange(520) % 500 < 20) > 0.95


def test_texts_are_not_duplicates_when_all_terms_are_unique(rng):
    texts = [*generate_texts(rng, 200), "alpha beta", "gamma delta"]
    assert lk.find_duplicates(texts)["group"].isna().all()


@pytest.mark.parametrize("dimension", [1, 2, 5, 50])
@pytest.mark.parametrize("distribution", ["normal", "uniform", "exponential"])
def test_false_positive_rate_is_low_on_clean_data(rng, dimension, distribution):
    rows = getattr(rng, distribution)(size=(3_000, dimension))
    assert lk.find_duplicates(rows)["group"].notna().mean() < 0.01
    assert lk.find_outliers(rows)["flagged"].mean() < 0.012


def test_label_conflicts_and_leakage_are_reported(blobs):
    features, truth = blobs
    doubled = pd.concat([features, features[:2].set_axis(["same", "other"])])
    labels = pd.concat([truth, pd.Series({"same": truth.iloc[0], "other": "yak"})])
    assert lk.find_duplicates(doubled, labels[::-1]).query("conflict").index.tolist() == ["item-001", "other"]
    test = pd.concat([features[250:], (features[:2] + np.array([[0], [1e-4]])).set_axis(["copy", "edit"])])
    assert lk.find_leakage(features[:250], test).to_dict("index") == {
        "copy": {"train_item": "item-000", "exact": True},
        "edit": {"train_item": "item-001", "exact": False},
    }


def test_planted_outliers_are_flagged_even_when_repeated(rng):
    rows = rng.normal(size=(2_000, 20))
    rows[:20] *= 3
    rows[20:35] = rows[0]
    rows[35, 3] = 40
    table = lk.find_outliers(rows)
    assert compute_f1(table["flagged"], np.arange(2_000) < 36) > 0.95
    assert table["score"].median() == pytest.approx(1, abs=0.01)


def test_values_match_cleanlab_and_are_low_for_wrong_labels(blobs):
    features, truth = blobs
    given = lk.add_label_noise(truth, 0.1)
    values = lk.value_data(features, given)
    standardized = ((features - features.mean()) / features.std()).to_numpy()
    np.testing.assert_allclose(
        values, data_shapley_knn(given.factorize()[0], features=standardized, metric="euclidean"), atol=1e-9
    )
    assert values[given != truth].mean() < 0.5 < values[given == truth].mean()


def test_split_keeps_duplicates_and_groups_together_and_stratifies(blobs):
    features, truth = blobs
    doubled = pd.concat([features, features + 1e-4], ignore_index=True)
    labels = np.tile(truth.mask(np.isin(np.arange(300), [0, 100]), "rare"), 2)
    groups = np.tile(np.arange(300) // 3, 2)
    for seed in range(5):
        split = lk.split(doubled, labels=labels, random_state=seed)
        assert not set(split.train % 300) & set(split.test % 300)
        assert set(labels[split.train]) == set(labels[split.test]) == set(labels)
        assert len(split.test) == pytest.approx(120, abs=8)
    split = lk.split(doubled, groups=groups)
    assert not set(groups[split.train]) & set(groups[split.test])


def test_time_split_tests_latest_rows_without_training_duplicates(blobs):
    features = blobs[0].copy()
    features.iloc[-1] = features.iloc[0]
    split = lk.split(features, 0.1, time=pd.date_range("2024-01-01", periods=300).strftime("%d/%m/%Y"))
    assert split.test.tolist() == features.index[270:299].tolist()
    assert split.left_out.tolist() == ["item-299"]


def test_chance_matches_are_not_duplicates():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({name: rng.choice(list("abc"), 600) for name in ("site", "sex", "smoker")})
    assert len(table.loc[lk.split(table).test].drop_duplicates()) > 20
    cleaning = lk.clean(table.assign(label=lk.add_label_noise(table["site"] == "a", 0.2)))
    assert cleaning.checks.duplicates.empty
    assert any("too few distinct values" in note for note in cleaning.issues.notes)
