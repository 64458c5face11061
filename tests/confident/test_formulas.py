import numpy as np
import pytest
from cleanlab import count, filter

import labelkit as lk
from benchmarks.datasets import compute_f1
from labelkit.confident import pruning
from labelkit.data import probabilities as probabilities_module
from tests.support import sample_truth, simulate_probabilities

TRUTH = sample_truth(600, 4, shares=[0.5, 0.3, 0.17, 0.03])
GIVEN = lk.add_label_noise(TRUTH, 0.2, random_state=1).to_numpy()
WEAK_PROBABILITIES = simulate_probabilities(TRUTH, 1.0, seed=2)


def compute_naive_reference(given, probabilities):
    classes = range(probabilities.shape[1])
    thresholds = [probabilities[given == j, j].mean() for j in classes]
    counts, off_diagonal = np.zeros((len(classes), len(classes))), set()
    for row, (label, p) in enumerate(zip(given, probabilities, strict=True)):
        if passing := [j for j in classes if p[j] >= thresholds[j]]:
            guess = max(passing, key=p.__getitem__)
            counts[label, guess] += 1
            off_diagonal |= {row} if guess != label else set()
    scaled = counts / counts.sum(axis=1, keepdims=True) * np.bincount(given)[:, None]
    by_class, by_rate = set(), set()
    for i in classes:
        rows = np.flatnonzero(given == i)
        by_class |= set(rows[np.argsort(probabilities[rows, i])][: round(scaled[i].sum() - scaled[i, i])])
        for j in set(classes) - {i}:
            by_rate |= set(
                rows[np.argsort(probabilities[rows, i] - probabilities[rows, j])][: round(scaled[i, j])]
            )
    flags = {
        "confident_joint": off_diagonal,
        "prune_by_class": by_class,
        "prune_by_noise_rate": by_rate,
        "both": by_class & by_rate,
    }
    return thresholds, counts, scaled / len(given), flags


@pytest.mark.parametrize("method", ["confident_joint", "prune_by_class", "prune_by_noise_rate", "both"])
@pytest.mark.parametrize("block_cells", [100, 10**6])
def test_method_matches_naive_formulas(method, block_cells, monkeypatch):
    monkeypatch.setattr(probabilities_module, "MAX_PARTITION_CELLS", block_cells)
    thresholds, counts, joint, flags = compute_naive_reference(GIVEN, WEAK_PROBABILITIES)
    issues = lk.find_label_issues(GIVEN, WEAK_PROBABILITIES, method=method)
    np.testing.assert_allclose(issues.thresholds, thresholds)
    np.testing.assert_array_equal(issues.confident_joint, counts)
    np.testing.assert_allclose(issues.joint, joint)
    np.testing.assert_allclose(issues.prior, joint.sum(axis=0))
    np.testing.assert_allclose(issues.noise_matrix, joint / joint.sum(axis=0))
    assert set(issues.ranked.index) == flags[method]
    assert issues.ranked["error_probability"].is_monotonic_decreasing
    assert ((issues.table["suggested"] != issues.table["given"]) == issues.table["flagged"]).all()
    assert issues.estimated_errors == pytest.approx(600 * (1 - joint.trace()))


def test_flags_are_exact_when_initial_cutoffs_are_too_high(monkeypatch):
    monkeypatch.setattr(pruning, "CUTOFF_SAFETY_MARGIN", -1.0)
    issues = lk.find_label_issues(GIVEN, WEAK_PROBABILITIES, method="prune_by_noise_rate")
    assert (
        set(issues.ranked.index)
        == compute_naive_reference(GIVEN, WEAK_PROBABILITIES)[3]["prune_by_noise_rate"]
    )


def test_confident_joint_counts_most_probable_class_above_threshold():
    probabilities = [[0.35, 0.25, 0.40], [0.25, 0.1, 0.65], [0.1, 0.2, 0.7], [0.05, 0.05, 0.9]]
    issues = lk.find_label_issues([0, 0, 1, 2], probabilities, method="confident_joint")
    np.testing.assert_allclose(issues.thresholds, [0.3, 0.2, 0.9])
    assert issues.confident_joint.loc[0].tolist() == [1, 0, 0]


@pytest.mark.parametrize("method", ["prune_by_class", "prune_by_noise_rate", "auto"])
def test_flags_ignore_row_order_with_ties(method):
    coarse = (WEAK_PROBABILITIES * 5).round() + 0.1
    coarse /= coarse.sum(axis=1, keepdims=True)
    order = np.random.default_rng(0).permutation(600)
    flagged = lk.find_label_issues(GIVEN, coarse, method=method).table["flagged"].to_numpy()
    assert flagged.any()
    assert (
        lk.find_label_issues(GIVEN[order], coarse[order], method=method).table["flagged"] == flagged[order]
    ).all()


def test_flags_agree_with_cleanlab():
    strong = simulate_probabilities(TRUTH, 3.0)
    issues = lk.find_label_issues(GIVEN, strong, method="cleanlab")
    np.testing.assert_allclose(issues.joint, count.estimate_joint(GIVEN, strong), atol=0.005)
    np.testing.assert_array_equal(issues.table["flagged"], filter.find_label_issues(GIVEN, strong, n_jobs=1))


@pytest.mark.parametrize(("noise", "published"), [(20, [0.75, 0.76, 0.77]), (40, [0.84, 0.84, 0.85])])
def test_rules_reproduce_published_f1(real_data, noise, published):
    data = np.load(real_data / "label-errors" / f"cifar10_noise{noise}_sparsity0.npz")
    scores = [
        compute_f1(
            lk.find_label_issues(data["given"], data["pred_probs"], method=method).table["flagged"],
            data["given"] != data["truth"],
        )
        for method in ("confident_joint", "prune_by_class", "prune_by_noise_rate")
    ]
    assert scores == pytest.approx(published, abs=0.01)
