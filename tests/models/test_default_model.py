import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.kernel_ridge import KernelRidge as ReferenceKernelRidge

import labelkit as lk
from labelkit.core.arrays import encode_one_hot
from labelkit.models import base_learners
from labelkit.models.columns import infer_column_type
from labelkit.models.config import DEFAULT_CONFIG, EnsembleConfig
from labelkit.models.encoding import TableEncoder
from labelkit.models.folds import Folds
from labelkit.models.out_of_sample import CrossValidator

RNG = np.random.default_rng(0)
LABELS = RNG.integers(2, size=240)
NOISY = LABELS ^ (RNG.random(240) < 0.05)


def compute_accuracy(features, labels=LABELS, **options):
    probabilities = CrossValidator(features, labels, **options).predict_probabilities(
        encode_one_hot(labels, 2)
    )
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)
    return (probabilities.argmax(axis=1)[: len(labels)] == labels).mean()


SIGNALS = {
    "numbers with missing values": pd.Series(NOISY * 5 + RNG.normal(size=240)).mask(RNG.random(240) < 0.05),
    "missingness only": pd.Series(RNG.normal(size=240)).mask(NOISY == 1),
    "categories": pd.Series(np.where(NOISY, RNG.choice(["a", "b"], 240), RNG.choice(["c", None], 240))),
    "dates": pd.Series(
        pd.Timestamp("2024-01-01") + pd.to_timedelta(NOISY * 400 + RNG.integers(300, size=240), "D")
    ),
    "text": pd.Series([f"a {['dull', 'fine'][label]} film, part {i}" for i, label in enumerate(NOISY)]),
    "text without spaces": pd.Series([f"这部电影很{'差好'[label]}{i}" for i, label in enumerate(NOISY)]),
}
SIGNALS["dates as text"] = SIGNALS["dates"].dt.strftime("%d/%m/%Y")


@pytest.mark.parametrize("signal_name", SIGNALS)
def test_default_model_learns_each_column_type(signal_name, rng):
    assert (
        compute_accuracy(pd.DataFrame({"signal": SIGNALS[signal_name], "noise": rng.normal(size=240)})) > 0.85
    )


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_matrix])
def test_default_model_learns_wide_dense_and_sparse_matrices(convert, rng):
    assert compute_accuracy(convert(rng.normal(size=(240, 300)) + 0.4 * LABELS[:, None])) > 0.9


@pytest.mark.parametrize(
    ("name", "values", "expected"),
    [
        ("x", np.arange(100) + 5, "id"),
        ("customerId", np.arange(100) ** 2, "id"),
        ("price", np.arange(100) ** 2, "number"),
        ("x", [f"AB-{i}" for i in range(100)], "id"),
        ("x", ["New York", "Los Angeles"] * 50, "category"),
        ("x", [f"{1 + i % 28} March 2020" for i in range(100)], "date"),
        ("x", [3] * 100, "constant"),
    ],
)
def test_infer_column_type_returns_expected_type(name, values, expected):
    assert infer_column_type(pd.Series(values, name=name)) == expected


def test_cross_validator_keeps_group_in_one_fold(rng):
    groups = np.arange(240) // 4
    features = rng.normal(size=(60, 10))[groups] + rng.normal(scale=0.01, size=(240, 10))
    labels = LABELS[:60][groups]
    assert compute_accuracy(features, labels) > 0.95
    assert compute_accuracy(features, labels, groups=groups) < 0.7


def test_label_copy_is_reported_and_dropped(blobs):
    features, truth = blobs
    given = lk.add_label_noise(truth, 0.15)
    with pytest.warns(lk.InputWarning, match="target leakage: 'code'"):
        issues = lk.find_label_issues(given, features=features.assign(code=given.str.upper()))
    assert issues.table["flagged"][given != truth].mean() > 0.85


def test_suspected_target_leakage_is_reported(rng):
    with pytest.warns(lk.InputWarning, match="predict the label almost perfectly: 'score'"):
        CrossValidator(pd.DataFrame({"score": LABELS + rng.random(240) / 2}), LABELS)


def test_kernel_ridge_matches_refitting_each_fold(rng):
    points, targets = rng.normal(size=(100, 3)).astype(np.float32), encode_one_hot(LABELS[:90], 2)
    folds = Folds(np.arange(90) % 3, 100)
    scores = base_learners.KernelRidge(points, folds)(targets)
    fold = np.pad(folds.fold_codes, (0, 10), constant_values=-1)
    for score, (gamma, ridge) in zip(scores, DEFAULT_CONFIG.kernel_parameters, strict=True):
        for held_out in (-1, 0, 1, 2):
            train = np.flatnonzero(fold[:90] != held_out)
            reference = ReferenceKernelRidge(
                ridge, kernel="rbf", gamma=gamma / (2 * points[:90].var(axis=0).sum())
            )
            reference.fit(points[train], (targets - targets.mean(axis=0))[train])
            np.testing.assert_allclose(
                score[fold == held_out], reference.predict(points[fold == held_out]), atol=1e-3
            )


def test_scalable_learners_fit_interaction_on_large_table(monkeypatch, rng):
    monkeypatch.setattr(base_learners, "MAX_SMALL_TABLE_ROWS", 30)
    features = pd.DataFrame({"x": rng.normal(size=1_500), "kind": rng.choice(["a", "b"], 1_500)})
    assert compute_accuracy(features, ((features["x"] > 0) ^ (features["kind"] == "a")).to_numpy(int)) > 0.95


def test_features_are_rejected_without_usable_column():
    with pytest.raises(lk.InputError, match=r"no usable column.*'id'"):
        lk.find_label_issues(LABELS, features=pd.DataFrame({"id": np.arange(240)}))


def test_find_label_issues_accepts_column_of_vectors(rng):
    vectors = pd.DataFrame({"embedding": list(rng.normal(size=(240, 8)) + 3 * LABELS[:, None])})
    assert lk.find_label_issues(NOISY, features=vectors).table["flagged"][NOISY != LABELS].mean() > 0.9


def test_frequent_rows_are_not_grouped_as_duplicates():
    flagged = lk.find_label_issues(
        NOISY, features=pd.DataFrame({"kind": np.array(["u", "v"])[LABELS]})
    ).table["flagged"]
    assert (flagged == (NOISY != LABELS)).all()


def test_respelled_categories_and_dates_encode_as_in_training():
    days = pd.date_range("2024-01-01", periods=30)
    table = pd.DataFrame(
        {"color": ["red", "gold"] * 15, "gene": ["AA", "Aa", "aa"] * 10, "day": days.astype(str)}
    )
    encoder = TableEncoder.fit(table)
    respelled = table.assign(color=table["color"].str.upper(), day=days.strftime("%d/%m/%Y"))
    np.testing.assert_array_equal(
        encoder.transform(respelled).to_matrix(), encoder.transform(table).to_matrix()
    )
    assert encoder.transform(table).category_counts == [4, 3]


def test_training_sample_covers_all_distinct_rows_when_rows_repeat(monkeypatch, rng):
    monkeypatch.setattr(base_learners, "MAX_SMALL_TABLE_ROWS", 30)
    monkeypatch.setattr(base_learners, "MIN_BOOSTING_SAMPLE_ROWS", 500)
    monkeypatch.setattr(base_learners, "_build_kernel_model", lambda *_: lambda targets: [])
    features = pd.DataFrame(rng.integers(4, size=(4_000, 2)), columns=["x", "y"])
    assert compute_accuracy(features, ((features["x"] + features["y"]) % 2).to_numpy()) > 0.99


@pytest.mark.parametrize(
    "overrides", [{"weight_penalty": 1e4}, {"kernel_parameters": ((50.0, 0.3),)}, {"forest_tree_count": 1}]
)
def test_config_changes_probabilities(overrides, rng):
    features, targets = rng.normal(size=(240, 3)) + LABELS[:, None], encode_one_hot(LABELS, 2)
    default, changed = (
        CrossValidator(features, LABELS, config=config).predict_probabilities(targets)
        for config in (DEFAULT_CONFIG, EnsembleConfig(**overrides))
    )
    assert abs(default - changed).max() > 1e-3
