import pickle

import numpy as np
import pandas as pd
import pytest

import labelkit as lk
from benchmarks.simulated_kinds import ratings
from labelkit.consensus import answers


def simulate_ratings(rng, truth, offsets, noise=0.3):
    return truth[:, None] + offsets + rng.normal(0, noise, (len(truth), len(offsets)))


def test_verdict_is_good_when_rater_has_constant_offset():
    truth = np.random.default_rng(0).integers(1, 5, 100)
    result = lk.aggregate_ratings(lk.Annotations.from_wide(np.column_stack([truth, truth, truth + 1])))
    assert set(result.annotators["verdict"]) == {"good"}
    assert result.annotators["offset"].tolist() == pytest.approx([0, 0, 1], abs=0.05)
    assert result.labels.tolist() == truth.tolist()


def test_score_is_between_disagreeing_ratings_and_equals_unanimous_ones():
    rng = np.random.default_rng(0)
    matrix = simulate_ratings(rng, rng.uniform(1, 5, 200), np.zeros(3), 0.6).round().clip(1, 5).astype(int)
    matrix[0], matrix[1] = [3, 1, 3], 5
    result = lk.aggregate_ratings(lk.Annotations.from_wide(matrix))
    assert 1.5 < result.scores["score"][0] < 2.95
    assert result.certainty[0] < 0.8
    assert result.labels[1] == 5


def test_equal_judges_on_a_continuous_scale_are_all_good():
    rng = np.random.default_rng(0)
    audit = lk.audit(
        lk.Annotations.from_wide(simulate_ratings(rng, rng.random(100), np.zeros(3), 0.08).clip(0, 1))
    )
    assert set(audit.annotators["verdict"]) == {"good"}
    assert audit.consensus.levels is None
    assert audit.agreement.table["value"]["krippendorff_alpha"] == pytest.approx(0.93, abs=0.02)


def test_levels_follow_ordered_categorical():
    words = pd.Categorical(
        ["low", "high", "low", "low", "high", "high"], ["low", "mid", "high"], ordered=True
    )
    votes = pd.DataFrame({"item": [0, 0, 1, 1, 2, 2], "annotator": ["a", "b"] * 3, "label": words})
    assert lk.audit(votes).items["label"].tolist() == ["mid", "low", "high"]


@pytest.mark.parametrize("design", [{}, {"per_item": 2}, {"n_annotators": 600}])
def test_intervals_cover_truth_and_verdicts_are_good_for_equal_raters(design):
    votes, truth = ratings(n_items=1000, **design)
    result = lk.aggregate_ratings(votes)
    assert 0.91 < truth.between(result.scores["low"], result.scores["high"]).mean() < 0.99
    assert result.mean_error == pytest.approx((result.scores["score"] - truth).abs().mean(), rel=0.15)
    assert result.annotators["verdict"].isin(["good", "unknown"]).mean() > 0.99


def test_verdicts_distinguish_random_constant_and_reversed_raters():
    rng = np.random.default_rng(0)
    matrix = simulate_ratings(rng, rng.normal(3, 1, 300), np.zeros(7))
    matrix[:, 4], matrix[:, 5], matrix[:, 6] = rng.uniform(1, 5, 300), 3, 6 - matrix[:, 6]
    verdicts = lk.aggregate_ratings(lk.Annotations.from_wide(matrix)).annotators["verdict"]
    assert verdicts.tolist() == [*["good"] * 4, "spammer", "spammer", "adversarial"]


def test_verdicts_are_unknown_when_two_raters_are_uncorrelated():
    matrix = np.random.default_rng(0).normal(size=(300, 2))
    assert set(lk.aggregate_ratings(lk.Annotations.from_wide(matrix)).annotators["verdict"]) == {"unknown"}


def test_offsets_are_unbiased_when_team_has_better_items():
    votes, _ = ratings(teams=True)
    offsets = lk.aggregate_ratings(votes).annotators["offset"]
    assert abs(offsets[12:].mean() - offsets[:12].mean()) < 0.3  # their items differ by 1.6


def test_random_gold_shifts_scale_and_measures_shared_error():
    votes, truth = ratings(n_items=600)
    truth = truth + 1 + np.random.default_rng(1).normal(0, 0.5, 600)
    result = lk.aggregate_ratings(votes, random_gold=truth[:100])
    errors = result.scores["score"] - truth
    assert (errors[:100] == 0).all()
    assert abs(errors.mean()) < 0.15
    assert result.error_range[0] < errors.abs().mean() < result.error_range[1]
    assert truth[100:].between(result.scores["low"][100:], result.scores["high"][100:]).mean() > 0.88
    assert np.isnan(lk.aggregate_ratings(votes, truth[:100]).error_range).all()
    assert not set(result.next_to_label().index) & set(range(100))


def test_scores_are_invariant_to_units_row_order_and_partitions(monkeypatch):
    votes, _ = ratings(habits=0.4)
    scores = pickle.loads(pickle.dumps(lk.aggregate_ratings(votes))).scores
    monkeypatch.setattr(answers, "MAX_PARTITION_CELLS", 400)
    changed = votes.assign(label=1e6 + 50 * votes["label"]).sample(frac=1, random_state=0)
    pd.testing.assert_frame_equal((lk.aggregate_ratings(changed).scores - 1e6) / 50, scores)


def test_scores_equal_ratings_and_have_no_range_without_overlap():
    votes, _ = ratings(per_item=1)
    result = lk.aggregate_ratings(votes)
    assert result.scores["score"].tolist() == pytest.approx(votes["label"].tolist())
    assert result.scores["low"].isna().all()
    assert "two annotators" in result.notes[0]


@pytest.mark.parametrize(
    ("gold", "message"),
    [
        ({0: 500}, "not on the scale"),
        ({0: "good"}, "not on the scale"),
        ({"x": 3}, "No gold id"),
        (pd.Series([1, 2], [0, 0]), "more than one row"),
    ],
)
def test_invalid_gold_is_rejected(gold, message):
    with pytest.raises(lk.InputError, match=message):
        lk.aggregate_ratings(ratings(levels=True)[0], gold)


@pytest.mark.parametrize(("role", "correction_count"), [("gold", 1), ("gold", 10), ("random_gold", 1)])
def test_other_labels_stay_accurate_when_gold_corrects_largest_errors(role, correction_count):
    rng = np.random.default_rng(0)
    truth = rng.integers(1, 6, 1000)
    matrix = simulate_ratings(rng, truth, np.zeros(4), 0.6).round().clip(1, 5).astype(int)
    matrix[:correction_count] = 1
    votes = lk.Annotations.from_wide(matrix)
    after = lk.aggregate_ratings(votes, **{role: dict.fromkeys(range(correction_count), 5)}).labels
    assert (after[:correction_count] == 5).all()
    assert (after == truth)[10:].mean() > (lk.aggregate_ratings(votes).labels == truth)[10:].mean() - 0.02


def test_gold_keeps_a_level_that_no_rater_used():
    votes = lk.Annotations.from_wide([[1, 1, 2], [3, 3, 4], [4, 4, 4], [2, 2, 3]])
    assert lk.aggregate_ratings(votes, {2: 5}).labels.tolist() == [1, 3, 5, 2]


def test_outlier_rating_is_reported_and_changes_no_verdict():
    rng = np.random.default_rng(0)
    matrix = simulate_ratings(rng, rng.uniform(1, 5, 130), np.zeros(4), 0.5).round().clip(1, 5).astype(int)
    assert not lk.aggregate_ratings(lk.Annotations.from_wide(matrix)).notes
    matrix[0, 0], matrix[1, 1] = 55, 99
    result = lk.aggregate_ratings(lk.Annotations.from_wide(matrix))
    assert set(result.annotators["verdict"]) == {"good"}
    assert "55, 99" in result.notes[0]
