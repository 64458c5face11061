"""Designs in which the votes cannot identify an annotator's skill. All annotators are simulated."""

import numpy as np
import pandas as pd
import pytest

import labelkit as lk
from benchmarks.datasets import compute_accuracy, load_dataset
from benchmarks.projects import simulate_missed_positives
from tests.support import add_annotator, sample_truth

CLASS_PRIORS = [(0.5, 0.5), (0.8, 0.2), (0.6, 0.25, 0.15)]


def compute_accuracies(votes, truth, baseline="majority"):
    return [compute_accuracy(lk.aggregate(votes, method).labels, truth) for method in ("auto", baseline)]


def simulate_closed_pairs(class_priors, constant_label):
    """Three teams of two. Annotator 0 gives `constant_label` on 90% of their items."""
    truth = sample_truth(900, len(class_priors), shares=class_priors)
    votes = lk.simulate_crowd(truth, [0.9, 0.9], 2).votes
    votes["annotator"] += 2 * (votes["item"] % 3)
    is_constant = (votes["annotator"] == 0) & (np.random.default_rng(0).random(len(votes)) < 0.9)
    return votes.assign(label=votes["label"].mask(is_constant, constant_label)), truth


@pytest.mark.parametrize("class_priors", CLASS_PRIORS)
def test_constant_annotator_does_not_override_only_peer(class_priors):
    votes, truth = simulate_closed_pairs(class_priors, len(class_priors) - 1)
    default, majority = compute_accuracies(votes, truth)
    assert default > majority - 0.015
    assert lk.aggregate(votes).annotators["verdict"].tolist() == ["unknown"] * 2 + ["good"] * 4


def test_gold_identifies_both_members_of_a_closed_pair():
    votes, truth = simulate_closed_pairs((0.5, 0.5), 0)
    verdicts = lk.aggregate(votes, gold=truth[:450]).annotators["verdict"]
    assert verdicts[0] in ("spammer", "weak")
    assert verdicts[1] == "good"


@pytest.mark.parametrize("class_priors", CLASS_PRIORS)
def test_tie_breaking_expert_is_neither_overridden_nor_rated_poor(class_priors):
    truth = sample_truth(1_500, len(class_priors), shares=class_priors)
    votes = lk.simulate_crowd(truth, [0.8] * 6, 2).votes
    expert = lk.simulate_crowd(truth, [0.97], 1, random_state=1).votes.set_index("item")["label"]
    votes = add_annotator(votes, 6, expert[votes.groupby("item")["label"].nunique() > 1])
    default, majority = compute_accuracies(votes, truth)
    assert default > majority - 0.005
    # With two classes, the tied votes say nothing about the truth, so the expert is indistinguishable from a guesser.
    assert lk.aggregate(votes).annotators.loc[6, "verdict"] == (
        "good" if len(class_priors) > 2 else "unknown"
    )


def test_result_does_not_depend_on_row_order_or_annotator_names():
    votes, _ = simulate_closed_pairs((0.5, 0.5), 1)
    renamed = votes.sample(frac=1, random_state=0).assign(annotator=lambda rows: 9 - rows["annotator"])
    pd.testing.assert_frame_equal(
        lk.aggregate(votes).probabilities, lk.aggregate(renamed).probabilities.sort_index(), atol=1e-6
    )


@pytest.mark.parametrize("votes_per_item", [5, 15])
def test_missed_positives_are_recovered_as_by_dawid_skene(votes_per_item):
    project = simulate_missed_positives(votes_per_item)
    default, dawid_skene = compute_accuracies(project.votes, project.truth, "dawid-skene")
    assert default > dawid_skene - 0.015


def test_missed_positives_are_recovered_in_a_real_crowd_with_features(real_data):
    data = load_dataset("features/medical_cause")
    assert compute_accuracy(lk.aggregate(data.votes, features=data.features).labels, data.truth) > 0.92
