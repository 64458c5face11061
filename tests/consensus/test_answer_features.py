"""`features=` for ratings and label sets."""

import pickle
from functools import partial

import numpy as np
import pandas as pd
import pytest

import labelkit as lk
from benchmarks.simulated_kinds import f1, label_sets, ratings
from labelkit.consensus import answers
from labelkit.models import base_learners

KINDS = {
    "rating": (partial(ratings, per_item=2, levels=True), lk.aggregate_ratings),
    "multilabel": (partial(label_sets, per_item=2), lk.aggregate_multilabel),
}
each_kind = pytest.mark.parametrize(("simulate", "aggregate"), KINDS.values(), ids=KINDS)


def simulate_features(truth, noise=0.4):
    """Return the standardized truth plus noise, beside three columns of noise alone."""
    rng, signal = np.random.default_rng(99), pd.DataFrame(truth).to_numpy(float)
    signal = signal / signal.std() + rng.normal(0, noise, signal.shape)
    return pd.DataFrame(np.hstack([signal, rng.normal(size=(len(signal), 3))]))


def compute_error(result, truth):
    if truth.ndim == 2:
        return 1 - f1(result.labels, truth)
    return ((result.scores["score"] - truth) ** 2).mean()


@each_kind
@pytest.mark.parametrize("max_small_rows", [3_500, 100], ids=["exact", "nystroem"])
def test_informative_features_lower_error(simulate, aggregate, max_small_rows, monkeypatch):
    monkeypatch.setattr(base_learners, "MAX_SMALL_TABLE_ROWS", max_small_rows)
    votes, truth = simulate()
    before, after = aggregate(votes), aggregate(votes, features=simulate_features(truth))
    assert compute_error(after, truth) < 0.8 * compute_error(before, truth)
    is_changed = pd.DataFrame(after.labels != before.labels).any(axis=1)
    assert after.notes == (f"The features predict held-out answers, and changed {is_changed.sum()} labels.",)


@each_kind
@pytest.mark.parametrize("column_count", [2, 200])
def test_random_features_change_nothing(simulate, aggregate, column_count):
    votes, truth = simulate()
    result = aggregate(votes, features=np.random.default_rng(1).normal(size=(len(truth), column_count)))
    pd.testing.assert_series_equal(result.certainty, aggregate(votes).certainty, check_exact=True)
    assert "do not predict" in result.notes[0]


@each_kind
def test_result_is_invariant_to_row_order_and_partitions(simulate, aggregate, monkeypatch):
    votes, truth = simulate()
    features = simulate_features(truth)
    expected = pickle.loads(pickle.dumps(aggregate(votes, features=features)))
    monkeypatch.setattr(answers, "MAX_PARTITION_CELLS", 600)
    result = aggregate(votes.sample(frac=1, random_state=0), features=features[::-1])
    pd.testing.assert_series_equal(result.certainty, expected.certainty, atol=1e-4)


def test_score_ranges_cover_truth_with_features_and_previous():
    votes, truth = ratings(0, 800, per_item=2)
    previous, truth = lk.aggregate_ratings(votes[:400]), truth[200:]
    scores = lk.aggregate_ratings(
        votes[400:], previous=previous, features=simulate_features(truth).set_axis(truth.index)
    ).scores
    assert 0.9 < truth.between(scores["low"], scores["high"]).mean() < 0.99


def test_groups_share_a_fold():
    votes, _ = ratings(per_item=2)
    groups = np.arange(300) // 10
    votes["label"] += np.random.default_rng(0).normal(0, 2, 30)[groups][votes["item"]]
    features = np.eye(30)[groups] + np.random.default_rng(1).normal(0, 0.01, (300, 30))
    assert "changed" in lk.aggregate_ratings(votes, features=features).notes[0]
    assert "do not predict" in lk.aggregate_ratings(votes, features=features, groups=groups).notes[0]


@each_kind
def test_features_are_unused_without_overlap(simulate, aggregate):
    votes, truth = simulate(per_item=1)
    assert "were not used" in " ".join(aggregate(votes, features=simulate_features(truth)).notes)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"features": np.ones((300, 2))}, "no usable column"),
        ({"features": np.eye(5)}, "300 items"),
        ({"groups": np.arange(300)}, "requires features"),
    ],
)
def test_invalid_features_are_rejected(options, message):
    with pytest.raises(lk.InputError, match=message):
        lk.aggregate_ratings(ratings()[0], **options)
