import numpy as np
import pandas as pd
import pytest

import labelkit as lk
from benchmarks.datasets import compute_accuracy, load_dataset, load_datasets, score_labels
from tests.support import add_annotator, build_long_table, sample_truth

MIXED = np.linspace(0.55, 0.95, 20)
CROWDS = {
    "plain": (sample_truth(3_000, 2), MIXED, 3, {}),
    "sparse": (sample_truth(3_000, 4), np.tile(MIXED, 70), 3, {}),
    "imbalanced": (sample_truth(3_000, 2, shares=[0.95, 0.05]), MIXED, 5, {}),
    "uneven classes": (sample_truth(3_000, 4, shares=[0.4, 0.3, 0.2, 0.1]), MIXED - 0.1, 3, {}),
    "spammers": (sample_truth(3_000, 3), [0.85, 0.33] * 10, 5, {}),
    "hard items": (sample_truth(3_000, 5), MIXED, 7, {"hard_share": 0.3}),
    "correlated": (sample_truth(3_000, 2), MIXED, 7, {"lure": 0.15}),
    "many classes": (sample_truth(3_000, 20), MIXED, 3, {}),
}


@pytest.mark.parametrize("kind", CROWDS)
def test_auto_is_accurate_and_calibrated_on_simulated_crowds(kind):
    truth, skill, votes_per_item, options = CROWDS[kind]
    votes = lk.simulate_crowd(truth, skill, votes_per_item, **options).votes
    result = lk.aggregate(votes)
    scores = score_labels(result.labels, result.certainty, truth)
    assert (
        scores["accuracy"]
        > max(compute_accuracy(lk.aggregate(votes, m).labels, truth) for m in ("majority", "dawid-skene"))
        - 0.01
    )
    assert scores["ece"] < (0.08 if kind == "correlated" else 0.06)  # votes show only part of a shared error
    assert result.error_rate == pytest.approx(1 - scores["accuracy"], abs=0.08)


def test_auto_does_not_lose_to_majority_on_real_crowds(real_data):
    rows = []
    for data in [*load_datasets("votes"), *load_datasets("judges")]:
        result = lk.aggregate(data.votes)
        scores = score_labels(result.labels, result.certainty, data.truth)
        assert (
            scores["accuracy"]
            >= compute_accuracy(lk.aggregate(data.votes, "majority").labels, data.truth) - 0.015
        )
        rows.append(scores)
    means = pd.DataFrame(rows).mean()
    assert means["accuracy"] >= 0.77
    assert means["ece"] <= 0.08


def test_certainty_is_missing_with_note_without_overlap():
    result = lk.aggregate(build_long_table((1, "a", "x"), (2, "b", "y")))
    assert result.certainty.isna().all()
    assert result.annotators["quality"].isna().all()
    assert "two annotators" in result.notes[0]


def test_features_assess_single_votes(blobs):
    features, truth = blobs
    result = lk.aggregate(lk.simulate_crowd(truth, [0.95, 0.9, 0.33], 1).votes, features=features)
    assert compute_accuracy(result.labels, truth) > 0.93
    assert result.annotators["verdict"].tolist() == ["good", "good", "spammer"]


def test_result_with_features_is_invariant_to_row_order(blobs, blob_votes):
    features, _ = blobs
    names = dict(zip(features.index, np.random.default_rng(0).permutation(300), strict=True))
    renamed = lk.aggregate(
        blob_votes.assign(item=blob_votes["item"].map(names)), features=features.rename(index=names)
    )
    expected = lk.aggregate(blob_votes, features=features).certainty.rename(index=names).sort_index()
    np.testing.assert_allclose(renamed.certainty, expected, atol=1e-4)


def test_gold_on_hardest_items_does_not_bias_result(real_data):
    data = load_dataset("votes/web")
    before = lk.aggregate(data.votes)
    reviewed = data.truth[before.certainty[data.truth.index].nsmallest(260).index]
    after, others = lk.aggregate(data.votes, gold=reviewed), data.truth.drop(reviewed.index)
    assert compute_accuracy(after.labels, others) > compute_accuracy(before.labels, others)


@pytest.mark.parametrize("chosen", ["nsmallest", "nlargest"])
def test_selected_gold_does_not_bias_annotator_estimates(chosen):
    truth = sample_truth(3_000, 3)
    crowd = lk.simulate_crowd(truth, np.linspace(0.55, 0.9, 20), 3, hard_share=0.1)
    before = lk.aggregate(crowd.votes)
    after = lk.aggregate(crowd.votes, gold=truth[getattr(before.certainty, chosen)(300).index])
    assert (after.annotators["accuracy"] - before.annotators["accuracy"]).abs().max() < 0.06


def test_intervals_cover_the_true_skill():
    truth = sample_truth(4_000, 3)
    crowd = lk.simulate_crowd(truth, np.tile(MIXED, 10) - 0.1, 4)
    table = lk.aggregate(crowd.votes).annotators
    assert crowd.skill.between(table["quality_low"], table["quality_high"]).mean() > 0.92
    assert (table["quality_high"] - table["quality_low"]).mean() < 0.3
    assert table["quality"].corr(crowd.skill) > 0.85


def test_worst_class_has_lowest_recall():
    truth = sample_truth(600, 3)
    votes = add_annotator(lk.simulate_crowd(truth, [0.9] * 3, 3).votes, 9, truth.replace(2, 0))
    result = lk.aggregate(votes)
    assert result.annotators.loc[9, "worst_class"] == 2
    assert result.confusion(9).loc[2, 0] > 0.85


@pytest.mark.parametrize("class_count", [2, 4])
def test_copiers_are_reported_and_experts_are_not(class_count):
    truth = sample_truth(600, class_count)
    votes = lk.simulate_crowd(truth, [0.72, 0.75, 0.8, 0.8, 0.99, 0.99], 6).votes
    copied = add_annotator(votes, 9, votes[votes["annotator"] == 0].set_index("item")["label"])
    assert lk.aggregate(votes).copying.empty
    result = lk.aggregate(copied)
    assert result.copying[["first", "second"]].to_numpy().tolist() == [[0, 9]]
    assert result.annotators.loc[9, "quality"] == pytest.approx(0.72, abs=0.06)


def test_new_batch_uses_previous_annotator_estimates():
    earlier = lk.aggregate(lk.simulate_crowd(sample_truth(1_000, 2), [0.95, 0.9, 0.9, 0.5, 0.1], 5).votes)
    batch = build_long_table(("p", 0, 1), ("p", 3, 0), ("q", 4, 0), ("r", "newcomer", 0))
    result = lk.aggregate(batch, previous=earlier)
    assert result.labels.to_dict() == {"p": 1, "q": 1, "r": 0}
    assert result.certainty["p"] > 0.85 > result.certainty["r"]
    assert result.annotators.loc[4, "verdict"] == "adversarial"
    assert lk.aggregate(build_long_table(("p", 0, 2), ("q", 0, 1)), previous=earlier).labels.tolist() == [
        2,
        1,
    ]


def test_queue_prefers_disputed_and_unvoted_items_and_excludes_gold():
    votes = lk.simulate_crowd(sample_truth(200, 2), [0.8] * 6, 4).votes
    result = lk.aggregate(pd.concat([votes, build_long_table((999, 0, None))]), gold={0: 1})
    queue = result.next_to_label()
    assert 0 not in queue.index
    assert queue.loc[999, "votes"] == 0
    assert set(queue.index[:15]) <= {999, *result.tied[result.tied].index}
    assert queue.index.get_loc(999) <= result.tied.sum()


@pytest.mark.parametrize("positives", [0.05, 0.2])
def test_auto_handles_overlap_conditional_on_first_vote(positives):
    truth = sample_truth(4_000, 2, shares=[1 - positives, positives])
    votes = lk.simulate_crowd(truth, [0.85] * 8, 3).votes
    by_item = votes.groupby("item")
    votes = votes[(by_item.cumcount() == 0) | (by_item["label"].transform("first") == 1)]
    assert (
        compute_accuracy(lk.aggregate(votes).labels, truth)
        > compute_accuracy(lk.aggregate(votes, "majority").labels, truth) - 0.01
    )


def test_single_votes_are_calibrated_by_small_overlap():
    truth = sample_truth(10_000, 3)
    votes = lk.simulate_crowd(truth, [0.8] * 6, 3).votes
    result = lk.aggregate(votes[(votes.groupby("item").cumcount() == 0) | (votes["item"] < 300)])
    assert result.error_rate == pytest.approx(1 - compute_accuracy(result.labels, truth), abs=0.04)


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_held_out_statistics_are_finite_when_vote_counts_are_large():
    votes = lk.simulate_crowd(np.arange(12) % 3, [0.9, 0.8, 0.4], 3).votes
    annotations = lk.Annotations.from_long(votes.loc[votes.index.repeat(2_000)], repeats="count")
    assert np.isfinite(lk.aggregate(annotations).history.corroborated_counts).all()
