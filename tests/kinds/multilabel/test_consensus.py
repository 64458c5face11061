import itertools
import pickle

import numpy as np
import pandas as pd
import pytest

import labelkit as lk
from benchmarks.simulated_kinds import compute_mean_scores, label_sets, score_label_sets
from labelkit.consensus import answers
from labelkit.kinds.multilabel.model import _apply_cardinality_weights


def test_cardinality_weights_match_sum_over_all_sets():
    rng = np.random.default_rng(0)
    independent, weights = rng.random((3, 6)), rng.random(4)
    sets = np.array(list(itertools.product([0, 1], repeat=6)))
    size = sets.sum(axis=1).clip(max=3)
    joint = np.where(sets, independent[:, None], 1 - independent[:, None]).prod(axis=2) * weights[size]
    joint /= joint.sum(axis=1, keepdims=True)
    assert _apply_cardinality_weights(independent, weights, np.ones(3)) == pytest.approx(
        np.bincount(size, joint.sum(axis=0))
    )
    assert independent == pytest.approx(joint @ sets)


def test_labels_beat_majority_when_items_have_one_label():
    score, majority = compute_mean_scores(label_sets, score_label_sets, {"share": None, "n_items": 1000})
    assert score > majority + 0.01


def test_empty_set_counts_as_answer_and_missing_value_does_not():
    rows = [[{"a"}] * 3, [{"b"}] * 3, [set()] * 3] * 10 + [[{"a"}, set(), set()], [{"a"}, None, None]]
    result = lk.aggregate_multilabel(lk.Annotations.from_wide(rows))
    assert result.sets.tail(2).tolist() == [(), ("a",)]


def test_rates_certainty_and_verdicts_match_the_simulation():
    votes, truth = label_sets(n_items=1500, spam=0.1)
    result = lk.aggregate_multilabel(votes)
    non_spammers = result.annotators[2:]
    assert result.annotators["verdict"].tolist() == ["spammer"] * 2 + ["good"] * 10
    assert non_spammers[["misses", "false_ticks"]].mean().tolist() == pytest.approx([0.198, 0.057], abs=0.025)
    assert result.mean_error == pytest.approx((result.labels != truth).any(axis=1).mean(), abs=0.04)


def test_error_range_covers_shared_errors_with_random_gold():
    votes, truth = label_sets(n_items=1000, hard=1.5)
    sets = truth.apply(lambda row: set(row.index[row]), axis=1)
    result = lk.aggregate_multilabel(votes, random_gold=sets[:150])
    is_wrong = (result.labels != truth).any(axis=1)
    assert not is_wrong[:150].any()
    assert (
        lk.aggregate_multilabel(votes).mean_error
        < result.error_range[0]
        < is_wrong.mean()
        < result.error_range[1]
    )


def test_result_is_invariant_to_row_order_and_partitions(monkeypatch):
    votes, _ = label_sets(habits=0.5)
    expected = pickle.loads(pickle.dumps(lk.aggregate_multilabel(votes)))
    monkeypatch.setattr(answers, "MAX_PARTITION_CELLS", 600)
    result = lk.aggregate_multilabel(votes.sample(frac=1, random_state=0))
    pd.testing.assert_frame_equal(result.probabilities, expected.probabilities)
    pd.testing.assert_frame_equal(result.annotators, expected.annotators)


def test_gold_is_rejected_when_class_is_unknown():
    with pytest.raises(lk.InputError, match="no annotator selected"):
        lk.aggregate_multilabel(label_sets()[0], {0: {"oak"}})


def test_gold_may_name_a_class_with_a_comma():
    votes = lk.Annotations.from_wide([[{"Hate, abuse"}, {"spam"}], [{"spam"}, {"spam"}]])
    result = lk.aggregate_multilabel(votes, {0: "Hate, abuse", 1: ""})
    assert result.sets.tolist() == [("Hate, abuse",), ()]


def test_similar_class_is_negative_when_large_minority_selects_it():
    rng, truth = np.random.default_rng(0), np.arange(24) % 6
    probabilities = np.full((24, 6), 0.05)
    probabilities[np.arange(24), truth ^ 1], probabilities[np.arange(24), truth] = (
        rng.uniform(0.2, 0.45, 24),
        0.9,
    )
    rows = [[set(np.flatnonzero(rng.random(6) < row)) for _ in range(100)] for row in probabilities]
    assert lk.aggregate_multilabel(lk.Annotations.from_wide(rows)).labels.to_numpy().sum() <= 26
