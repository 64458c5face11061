import numpy as np
import pandas as pd
import pytest

import labelkit as lk
from labelkit.consensus import columns
from tests.support import add_annotator, sample_truth

VOTES = lk.simulate_crowd(sample_truth(80, 3), np.linspace(0.5, 0.9, 5), 3).votes


def run_naive_dawid_skene(votes, n_iter):
    rows = votes.to_numpy()
    posterior = np.zeros((80, 3))
    for item, _, label in rows:
        posterior[item, label] += 1 / 3
    for _ in range(n_iter):
        confusion = np.zeros((5, 3, 3))
        for item, annotator, label in rows:
            confusion[annotator, :, label] += posterior[item]
        confusion /= confusion.sum(axis=2, keepdims=True)
        posterior = np.tile(posterior.mean(axis=0), (80, 1))
        for item, annotator, label in rows:
            posterior[item] *= confusion[annotator, :, label]
        posterior /= posterior.sum(axis=1, keepdims=True)
    return posterior


def test_posterior_matches_naive_implementation():
    result = lk.aggregate(VOTES, lk.DawidSkene(smoothing=0, max_iter=7, tol=0))
    np.testing.assert_allclose(result.probabilities, run_naive_dawid_skene(VOTES, 7), atol=1e-12)
    assert (result.n_iter, result.converged) == (7, False)


def test_recovers_confusion_matrices_and_priors():
    truth = sample_truth(5_000, 2, shares=[0.7, 0.3])
    result = lk.aggregate(lk.simulate_crowd(truth, [0.9, 0.8, 0.7, 0.6], 4).votes, "dawid-skene")
    assert result.converged
    np.testing.assert_allclose(result.priors, [0.7, 0.3], atol=0.02)
    np.testing.assert_allclose(result.confusion(2), [[0.7, 0.3], [0.3, 0.7]], atol=0.03)


@pytest.mark.parametrize(
    ("name", "priors"), [("anaesthesia", [0.40, 0.42, 0.11, 0.07]), ("caries", [0.80, 0.20])]
)
def test_priors_match_published_values(real_data, name, priors):
    votes = lk.read_annotations(real_data / "published" / name / "annotations.csv", repeats="count")
    assert lk.aggregate(votes, lk.DawidSkene(smoothing=0)).priors.round(2).tolist() == priors


def test_an_item_with_thousands_of_votes_does_not_underflow():
    truth = sample_truth(4, 3)
    result = lk.aggregate(lk.simulate_crowd(truth, [0.5] * 5_000, 5_000).votes, "dawid-skene")
    assert result.labels.tolist() == truth.tolist()
    np.testing.assert_allclose(result.probabilities.sum(axis=1), 1)


def test_repeated_answers_share_one_vote():
    repeated = add_annotator(VOTES, 9, pd.concat([sample_truth(80, 3)] * 3))
    expected = lk.aggregate(repeated.drop_duplicates(), "dawid-skene").probabilities
    np.testing.assert_allclose(lk.aggregate(repeated, "dawid-skene").probabilities, expected, atol=1e-6)


@pytest.mark.parametrize("method", ["dawid-skene", "auto"])
def test_sparse_counts_give_nearly_the_dense_result(method, monkeypatch):
    truth = sample_truth(2_000, 6)
    votes = lk.simulate_crowd(truth, np.linspace(0.4, 0.95, 20), 4).votes
    dense = lk.aggregate(votes, method)
    monkeypatch.setattr(columns, "MAX_DENSE_CELLS", 0)
    actual = lk.aggregate(votes, method)
    assert actual.history.columns.is_sparse
    assert (actual.labels == truth).mean() > (dense.labels == truth).mean() - 0.01
    assert (actual.certainty - dense.certainty).abs().mean() < 0.04
