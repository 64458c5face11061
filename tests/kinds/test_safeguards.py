"""Ratings and label sets against the plain method, with duplicates, and with small spot checks."""

import numpy as np
import pandas as pd
import pytest

import labelkit as lk
from benchmarks.grid.design import Cell
from benchmarks.grid.run import MAX_LOSS, measure_gains
from benchmarks.simulated_kinds import label_sets, ratings, score_label_sets, score_ratings
from labelkit.consensus import answers


def build_votes(matrix):
    items, annotators = np.indices(matrix.shape).reshape(2, -1)
    return pd.DataFrame({"item": items, "annotator": annotators, "label": matrix.ravel()})


def build_set_votes(is_positive):
    """`is_positive` has the shape (item_count, annotator_count, class_count)."""
    votes = build_votes(is_positive[..., 0])
    rows = is_positive.reshape(len(votes), -1)
    return votes.assign(label=[tuple(np.flatnonzero(row).tolist()) for row in rows])


def simulate_panel(noise, mean=3.0, deviation=1.0, item_count=300):
    rng = np.random.default_rng(0)
    truth = rng.normal(mean, deviation, item_count)
    return truth[:, None] + rng.normal(0, noise, (item_count, len(noise))), pd.Series(truth)


@pytest.mark.parametrize(
    ("task_name", "cell", "min_gain"),
    [
        ("rating-centered", Cell("sorted_batches", "honest", 2), -MAX_LOSS),
        ("rating-centered", Cell("closed_teams", "constant", 2), -MAX_LOSS),
        ("rating-centered", Cell("dominant_annotator", "constant", 2), -MAX_LOSS),
        ("rating-ceiling", Cell("closed_teams", "biased", 3), -MAX_LOSS),
        ("rating-ceiling", Cell("sorted_batches", "honest", 3), -MAX_LOSS),
        ("rating-centered", Cell("random", "spammer", 2), 0.06),
        ("rating-ceiling", Cell("dominant_annotator", "spammer", 3), 0.15),
        ("multilabel-sparse", Cell("sorted_batches", "honest", 3), -MAX_LOSS),
        ("multilabel-sparse", Cell("closed_teams", "constant", 3), 0.0),
        ("multilabel-dense", Cell("dominant_annotator", "spammer", 2), 0.1),
    ],
    ids=str,
)
def test_gain_over_plain_method_in_hard_cells(task_name, cell, min_gain):
    assert measure_gains(task_name, cell, range(4)).mean() > min_gain


@pytest.mark.parametrize(("batch_size", "stride"), [(20, 1), (100, 3)])
def test_sorted_batches_keep_their_order_and_spread(batch_size, stride):
    rng, items = np.random.default_rng(0), np.arange(400).repeat(3)
    truth = pd.Series(np.sort(rng.uniform(1, 5, 400)))
    labels = (truth.to_numpy()[items] + rng.normal(0, 0.5, 1200)).round().clip(1, 5)
    annotators = items // batch_size * stride + np.tile([0, 1, 2], 400)
    scores = lk.aggregate_ratings(
        pd.DataFrame({"item": items, "annotator": annotators, "label": labels})
    ).scores
    assert scores["score"].corr(truth, method="spearman") > 0.94
    assert (scores["score"] - truth).abs().mean() < 0.3
    assert truth.between(scores["low"], scores["high"]).mean() > 0.88


@pytest.mark.parametrize("has_levels", [True, False])
def test_ratings_at_the_top_of_the_scale_match_the_mean(has_levels):
    matrix, truth = simulate_panel([0.6] * 5, mean=5.3, deviation=0.6, item_count=600)
    score, plain = score_ratings(build_votes((matrix.round() if has_levels else matrix).clip(1, 5)), truth)
    assert score > plain - MAX_LOSS


def test_offsets_larger_than_the_item_differences_are_removed():
    votes, truth = ratings(per_item=2)
    votes["label"] += np.random.default_rng(1).normal(0, 3, 12)[votes["annotator"]]
    score, plain = score_ratings(votes, truth)
    assert score > max(0.85, plain + 0.3)


def test_two_noisy_continuous_ratings_match_the_mean():
    votes, truth = ratings(n_items=600, per_item=2)
    votes["label"] -= truth.to_numpy()[votes["item"]] / 2
    score, plain = score_ratings(votes, truth)
    assert score > plain - MAX_LOSS


def test_low_scale_rater_with_single_peer_gets_no_extra_weight():
    matrix, truth = simulate_panel([0.5, 0.4])
    matrix[:, 0] -= 0.6 * truth.to_numpy()
    score, plain = score_ratings(build_votes(matrix), truth)
    assert score > plain - MAX_LOSS


@pytest.mark.parametrize(("run_count", "jitter"), [(2, 0.0), (2, 0.2), (5, 0.1)])
def test_repeated_runs_of_a_noisy_rater_count_once(run_count, jitter, monkeypatch):
    matrix, truth = simulate_panel([0.6, 0.6, 0.6, 1.1])
    runs = matrix[:, 3:] + np.random.default_rng(1).normal(0, jitter, (len(matrix), run_count))
    votes = build_votes(np.column_stack([matrix[:, :3], runs]))
    result, single = lk.aggregate_ratings(votes), lk.aggregate_ratings(build_votes(matrix))
    assert (result.scores["score"] - single.scores["score"]).abs().mean() < 0.04
    assert result.annotators["quality"][3:].max() < result.annotators["quality"][:3].min()
    assert (result.annotators["votes"] == len(truth)).all()
    monkeypatch.setattr(answers, "MAX_PARTITION_CELLS", 1000)
    pd.testing.assert_frame_equal(lk.aggregate_ratings(votes).scores, result.scores)


def test_two_precise_raters_keep_their_weight():
    matrix, truth = simulate_panel([0.15, 0.15, 1.0, 1.0, 1.0])
    assert lk.aggregate_ratings(build_votes(matrix)).scores["score"].corr(truth) > 0.98  # the mean gets 0.94


def test_repeated_runs_of_a_noisy_annotator_of_sets_count_once():
    rng = np.random.default_rng(0)
    truth = rng.random((300, 6)) < 0.25
    is_positive = truth[:, None] ^ (rng.random((300, 4, 6)) < np.array([0.08, 0.08, 0.08, 0.2])[:, None])
    single, repeated = (
        lk.aggregate_multilabel(build_set_votes(is_positive[:, runs]))
        for runs in ([0, 1, 2, 3], [0, 1, 2, 3, 3])
    )
    assert (single.labels != repeated.labels).to_numpy().mean() < 0.005
    assert repeated.annotators["quality"][3:].max() < repeated.annotators["quality"][:3].min()


def test_labels_beat_the_majority_where_many_annotators_miss_positives():
    rng = np.random.default_rng(0)
    truth, recall = rng.random((400, 6)) < 0.25, np.array([0.3, 0.3, 0.3, 0.85, 0.85])[:, None]
    is_positive = rng.random((400, 5, 6)) < np.where(truth[:, None], recall, 0.02)
    score, plain = score_label_sets(build_set_votes(is_positive), pd.DataFrame(truth))
    assert score > max(0.9, plain + 0.15)


def test_gold_shift_grows_with_the_sample_and_is_reported():
    votes, truth = ratings(levels=True)
    gold, before = (truth + 1).round().clip(1, 5), lk.aggregate_ratings(votes)
    small, large = (lk.audit(votes, kind="rating", random_gold=gold[:count]) for count in (3, 100))
    assert (small.items["label"] != before.labels)[3:].sum() < 10
    assert small.summary["flagged"] < 10
    assert abs(small.summary["gold_shift"]) < 0.2
    assert large.summary["gold_shift"] == pytest.approx((gold - before.scores["score"]).mean(), abs=0.15)
    assert any("shifted the mean score by +" in note for note in large.notes)


def test_estimate_from_three_checks_of_sets_is_inside_its_interval():
    votes, _ = label_sets()
    before = lk.aggregate_multilabel(votes)
    gold = {item: {0} ^ set(before.sets[item]) for item in range(3)}
    result = lk.aggregate_multilabel(votes, random_gold=gold)
    assert result.error_range[0] + 0.05 < result.mean_error < result.error_range[1] - 0.05
    assert result.mean_error == pytest.approx(before.mean_error, abs=0.1)
