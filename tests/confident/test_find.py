import tracemalloc

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_digits
from sklearn.ensemble import RandomForestClassifier

import labelkit as lk
from benchmarks.datasets import compute_calibration_error, compute_f1
from tests.support import sample_truth, simulate_probabilities

TRUTH = sample_truth(2_000, 3)
GIVEN = lk.add_label_noise(TRUTH, 0.2, random_state=1)
PROBABILITIES = simulate_probabilities(TRUTH, 2.5, seed=2) @ (
    0.7 * np.eye(3) + 0.1
)  # as if trained on the noisy labels
every_method = pytest.mark.parametrize("method", ["auto", "confident_joint", "prune_by_noise_rate"])


def test_error_probability_is_calibrated():
    issues, wrong = lk.find_label_issues(GIVEN, PROBABILITIES), GIVEN != TRUTH
    assert compute_calibration_error(issues.table["error_probability"], wrong) < 0.03
    assert issues.error_rate == pytest.approx(wrong.mean(), abs=0.025)
    assert compute_f1(issues.table["flagged"], wrong) > 0.85
    assert (issues.ranked["suggested"] == TRUTH[issues.ranked.index]).mean() > 0.8


def test_auto_finds_errors_with_many_classes():
    truth = sample_truth(5_000, 100)
    given = lk.add_label_noise(truth, 0.2, random_state=1)
    issues = lk.find_label_issues(given, simulate_probabilities(truth, 4.0, seed=2))
    assert compute_f1(issues.table["flagged"], given != truth) > 0.85


def test_auto_exceeds_published_f1_on_cifar(real_data):
    sets = [np.load(path) for path in (real_data / "label-errors").glob("*.npz")]
    scores = [
        compute_f1(
            lk.find_label_issues(d["given"], d["pred_probs"]).table["flagged"], d["given"] != d["truth"]
        )
        for d in sets
    ]
    assert np.mean(scores) >= 0.855


def test_few_labels_are_flagged_in_correct_digits():
    pixels, digits = load_digits(return_X_y=True)
    assert lk.find_label_issues(digits, features=pixels).table["flagged"].mean() <= 0.01


@every_method
def test_pandas_inputs_align_by_name(method):
    names = np.array(["cat", "ant", "bee"])
    labels = pd.Series(names[GIVEN], [f"row {i}" for i in GIVEN.index])
    frame = pd.DataFrame(PROBABILITIES, labels.index, names).sample(frac=1, random_state=0)
    expected, issues = (
        lk.find_label_issues(GIVEN, PROBABILITIES, method=method),
        lk.find_label_issues(labels, frame, method=method),
    )
    assert issues.table["suggested"].tolist() == names[expected.table["suggested"]].tolist()
    assert issues.table.index.equals(labels.index)


@every_method
def test_array_with_permuted_columns_is_rejected(method):
    with pytest.raises(lk.InputError, match="in the order 2, 0, 1"):
        lk.find_label_issues(GIVEN, PROBABILITIES[:, [2, 0, 1]], method=method)


@every_method
@pytest.mark.parametrize(
    ("row", "message"),
    [
        ([np.nan] * 3, "missing or infinite"),
        ([2.0, -1.0, 0.0], "logits"),
        ([0.5, 0.5, 0.5], "do not sum to 1"),
    ],
)
def test_error_names_invalid_probability_rows(method, row, message):
    broken = PROBABILITIES.copy()
    broken[[5, 1_700]] = row
    with pytest.raises(lk.InputError, match=message) as error:
        lk.find_label_issues(GIVEN, broken, method=method)
    assert "2 rows: 5, 1700" in str(error.value)


@pytest.mark.parametrize("source", ["pred_probs", "features"])
def test_nothing_is_flagged_by_model_at_chance(source):
    noise = np.random.default_rng(3).dirichlet([1, 1, 1], 500)
    with pytest.warns(lk.InputWarning, match="no better than chance"):
        assert lk.find_label_issues(GIVEN[:500], **{source: noise}).n_flagged == 0


def test_errors_are_found_in_duplicate_rows(blobs):
    features, truth = blobs
    given = lk.add_label_noise(truth, 0.15)
    tripled = pd.concat([features] * 3, ignore_index=True).assign(row_id=np.arange(900))
    flagged = lk.find_label_issues(np.tile(given, 3), features=tripled).table["flagged"]
    assert compute_f1(flagged, np.tile(given != truth, 3)) > 0.85


@every_method
def test_rare_class_is_unassessed_and_unflagged(blobs, method):
    features, truth = blobs
    given = truth.mask(np.arange(300) < 2, "yak")
    issues = lk.find_label_issues(given, features=features, method=method)
    assert list(issues.not_assessed) == ["yak"]
    assert not issues.table["flagged"][:2].any()
    assert "yak" not in set(issues.ranked["suggested"])


def test_unlabeled_items_are_skipped():
    issues = lk.find_label_issues(GIVEN.mask(GIVEN.index < 10), PROBABILITIES)
    assert len(issues.table) == 2_000
    assert not issues.table["flagged"][:10].any()
    assert issues.table["given"][10:].tolist() == GIVEN[10:].tolist()
    assert lk.apply_policy(issues).table["kept"][:10].all()


def test_gold_overrides_estimates():
    error_probability = lk.find_label_issues(GIVEN, PROBABILITIES).table["error_probability"]
    worst, best = error_probability.idxmax(), error_probability.idxmin()
    table = lk.find_label_issues(
        GIVEN, PROBABILITIES, gold={worst: GIVEN[worst], best: (GIVEN[best] + 1) % 3}
    ).table
    assert table.loc[[worst, best], "error_probability"].tolist() == [0, 1]
    assert table.loc[best, "suggested"] == (GIVEN[best] + 1) % 3


def test_class_tables_detect_duplicate_class(blobs):
    features, truth = blobs
    issues = lk.find_label_issues(
        truth.mask((truth == "cat") & (np.arange(300) % 2 == 0), "kitten"), features=features
    )
    assert issues.confused_pairs.query("may_be_one")[["first", "second"]].to_numpy().tolist() == [
        ["cat", "kitten"]
    ]
    assert set(issues.by_class.index[:2]) == {"cat", "kitten"}


@every_method
def test_memory_map_is_not_copied(tmp_path, method):
    truth = sample_truth(100_000, 200)
    np.save(tmp_path / "p.npy", simulate_probabilities(truth, 4.0).astype(np.float32))
    mapped, given = np.load(tmp_path / "p.npy", mmap_mode="r"), lk.add_label_noise(truth, 0.1, random_state=1)
    lk.find_label_issues(given[:5_000], mapped[:5_000], method=method)  # compiles
    tracemalloc.start()
    try:
        issues = lk.find_label_issues(given, mapped, method=method)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 0.75 * mapped.nbytes
    assert compute_f1(issues.table["flagged"], given != truth) > 0.6


@pytest.mark.parametrize("option", [{"classifier": RandomForestClassifier()}, {"groups": TRUTH}])
def test_model_options_are_rejected_with_pred_probs(option):
    with pytest.raises(lk.InputError, match="would have no effect"):
        lk.find_label_issues(GIVEN, PROBABILITIES, **option)


def test_errors_are_found_when_most_labels_are_wrong():
    given = lk.add_label_noise(truth := sample_truth(5_000, 10), 0.7, random_state=1)
    model = simulate_probabilities(truth, 3.0, seed=2) @ (2 / 9 * np.eye(10) + 0.7 / 9)
    assert compute_f1(lk.find_label_issues(given, model).table["flagged"], given != truth) > 0.95
