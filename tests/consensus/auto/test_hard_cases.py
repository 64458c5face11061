"""Common assignment designs that bias a latent class model. All annotators are simulated."""

import numpy as np
import pandas as pd
import pytest

import labelkit as lk
from benchmarks.no_harm import measure_gain, measure_loss
from benchmarks.projects import Design, build_designs, sample_designs, simulate
from tests.support import add_annotator, sample_truth, simulate_probabilities


def count_errors(result, truth):
    return int((result.labels != truth[result.labels.index]).sum())


def count_majority_errors(votes, truth):
    return count_errors(lk.aggregate(votes, "majority"), truth)


def simulate_teams(positives, skill, item_count=400, size=3, seed=0):
    """A team for each batch."""
    batches = [
        sample_truth(item_count, 2, seed + team, [1 - proportion, proportion]).rename(
            lambda item, t=team: item + t * item_count
        )
        for team, proportion in enumerate(positives)
    ]
    votes = [
        lk.simulate_crowd(truth, [skill] * size, size, random_state=seed + team).votes.eval(
            f"annotator = annotator + {team * size}"
        )
        for team, truth in enumerate(batches)
    ]
    return pd.concat(votes, ignore_index=True), pd.concat(batches)


@pytest.mark.parametrize(
    "design",
    sample_designs(build_designs(), 36, seed=1) + sample_designs(build_designs((0.5, 3.0)), 3),
    ids=str,
)
def test_no_design_loses_to_majority_vote(design):
    assert measure_loss(design)["loss"] == 0


def test_team_is_not_overridden_when_class_prior_differs():
    votes, truth = simulate_teams([0.01, 0.01, 0.01, 0.01, 0.9], 0.9)
    assert count_errors(lk.aggregate(votes), truth) <= count_majority_errors(votes, truth)
    audit = lk.audit(votes, method="majority")
    assert audit.curated["label"].equals(lk.aggregate(votes, "majority").labels)


def test_verdict_is_good_when_team_class_prior_differs():
    votes, truth = simulate_teams([0.1, 0.1, 0.1, 0.9], 0.97)
    result = lk.aggregate(votes)
    assert count_errors(result, truth) <= count_majority_errors(votes, truth) + 2
    assert set(result.annotators["verdict"]) == {"good"}


@pytest.mark.parametrize("class_count", [2, 5])
def test_auto_does_not_lose_when_items_are_sorted_by_class(class_count):
    project = simulate(Design("sorted", "equal", class_count))
    result = lk.aggregate(project.votes)
    assert count_errors(result, project.truth) < count_majority_errors(project.votes, project.truth) / 2
    assert not result.annotators["verdict"].isin(["spammer", "adversarial"]).any()


@pytest.mark.parametrize(("class_count", "rarest_proportion"), [(2, None), (3, None), (2, 0.05)])
def test_labeling_function_votes_are_counted(class_count, rarest_proportion):
    votes = simulate(Design("rules", "equal", class_count, rarest_proportion)).votes
    result = lk.aggregate(votes)
    assert result.labels[~result.tied].equals(lk.aggregate(votes, "majority").labels[~result.tied])
    assert set(result.annotators["verdict"]) == {"unknown"}


def test_constant_annotator_is_not_labeling_function():
    truth = sample_truth(1_000, 2)
    votes = add_annotator(lk.simulate_crowd(truth, [0.85] * 4, 3).votes, 9, truth[::2] * 0)
    assert lk.aggregate(votes).annotators.loc[9, "verdict"] == "spammer"


def test_class_prior_is_estimated_per_batch():
    earlier = lk.simulate_crowd(sample_truth(5_000, 2, shares=[0.98, 0.02]), [0.9] * 5, 3).votes
    truth = sample_truth(500, 2, 1, [0.4, 0.6])
    result = lk.aggregate(lk.simulate_crowd(truth, [0.9] * 5, 1).votes, previous=lk.aggregate(earlier))
    assert result.priors[1] == pytest.approx(0.6, abs=0.12)
    assert count_errors(result, truth) < 65


@pytest.mark.parametrize("positives", [0.05, 0.5])
def test_weak_features_do_not_override_correct_single_votes(positives, rng):
    truth = sample_truth(1_200, 2, shares=[1 - positives, positives])
    features = pd.DataFrame(rng.normal(size=(len(truth), 4))).add(0.4 * truth, axis=0)
    result = lk.aggregate(lk.simulate_crowd(truth, [1.0] * 3, 1).votes, features=features)
    assert count_errors(result, truth) == 0
    assert not result.annotators["verdict"].isin(["spammer", "adversarial"]).any()


@pytest.mark.parametrize(("option", "gold_count"), [("gold", 3), ("gold", 30), ("random_gold", 30)])
def test_rare_class_is_kept_with_single_votes_and_few_gold_labels(option, gold_count):
    for seed in range(5):
        truth = sample_truth(2_000, 2, seed, [0.9, 0.1])
        votes = lk.simulate_crowd(truth, [0.95], 1, random_state=seed).votes
        assert count_errors(
            lk.aggregate(votes, **{option: truth[:gold_count]}), truth
        ) <= count_majority_errors(votes, truth)


def test_gold_corrects_inverted_single_votes():
    truth = sample_truth(600, 2)
    assert (
        count_errors(lk.aggregate(lk.simulate_crowd(truth, [0.95, 0.05], 1).votes, gold=truth[:60]), truth)
        < 45
    )


@pytest.mark.filterwarnings("ignore:Confident majority votes")
@pytest.mark.parametrize(("correction_count", "confirmation_count"), [(1, 0), (20, 0), (30, 20), (20, 30)])
def test_gold_corrections_do_not_invert_single_votes(correction_count, confirmation_count):
    truth = sample_truth(1_500, 2, shares=[0.7, 0.3])
    votes = lk.simulate_crowd(truth, [0.9] * 3, 1).votes
    is_wrong = votes["label"] != truth
    result = lk.aggregate(
        votes, gold=pd.concat([truth[is_wrong][:correction_count], truth[~is_wrong][:confirmation_count]])
    )
    assert count_errors(result, truth) == is_wrong.sum() - correction_count


def test_verdict_is_not_poor_with_weak_model_and_single_votes():
    truth = sample_truth(1_500, 2)
    result = lk.aggregate(
        lk.simulate_crowd(truth, [0.8] * 10, 1).votes, pred_probs=simulate_probabilities(truth, 0.35)
    )
    assert set(result.annotators["verdict"]) == {"unknown"}


def simulate_labeling_function(truth, target, rng, error_probability=0.05):
    return truth[rng.random(len(truth)) < np.where(truth == target, 0.5, error_probability)] * 0 + target


def test_abstention_is_evidence_with_ordinary_annotators(rng):
    truth = sample_truth(1_500, 2)
    votes = lk.simulate_crowd(truth, [0.85] * 2, 2).votes
    for labeling_function in range(3):
        votes = add_annotator(votes, 10 + labeling_function, simulate_labeling_function(truth, 1, rng, 0.02))
    assert count_errors(lk.aggregate(votes), truth) <= count_majority_errors(votes, truth) + 5


def test_noisy_labeling_functions_are_not_spammers(rng):
    truth, votes = sample_truth(1_500, 2), None
    for labeling_function in range(6):
        labels = simulate_labeling_function(truth, labeling_function % 2, rng)
        votes = add_annotator(votes, labeling_function, labels ^ (rng.random(len(labels)) < 0.01))
    result = lk.aggregate(votes)
    assert not result.annotators["verdict"].isin(["spammer", "adversarial"]).any()
    assert count_errors(result, truth) <= count_majority_errors(votes, truth) + 20


def test_label_without_votes_is_flagged_and_counted(blobs):
    features, truth = blobs
    votes = lk.simulate_crowd(truth, [0.95, 0.9, 0.33], 1).votes
    audit = lk.audit(votes, features)
    overridden = audit.items["label"] != votes.set_index("item")["label"]
    assert audit.summary["overruled"] == overridden.sum() > 30
    assert audit.items["flagged"][overridden].all()
    assert any("differs from all of the votes" in finding.headline for finding in audit.findings)


@pytest.mark.parametrize("seed", [0, 1])
def test_rare_class_does_not_absorb_noise(seed):
    truth = sample_truth(10_000, 2, seed, [0.995, 0.005])
    result = lk.aggregate(lk.simulate_crowd(truth, [0.8] * 5, 5, random_state=seed).votes)
    assert result.error_rate * len(truth) == pytest.approx(count_errors(result, truth), abs=35)
    assert result.priors[1] < 0.012
    assert result.annotators["verdict"].nunique() == 1


@pytest.mark.parametrize("error_probability", [0.0, 0.05])
def test_copies_count_as_one_vote(error_probability):
    truth = sample_truth(1_000, 2)
    votes = lk.simulate_crowd(truth, [0.9] * 3, 3).votes
    bots = lk.simulate_crowd(
        sample_truth(1_000, 2, seed=5), [1 - error_probability] * 4, 4, random_state=1
    ).votes
    result = lk.aggregate(pd.concat([votes, bots.assign(annotator=bots["annotator"] + 10)]))
    assert count_errors(result, truth) <= count_majority_errors(votes, truth) + 10
    assert result.annotators["verdict"].tolist() == ["good"] * 3 + ["spammer"] * 4


def test_wrong_gold_is_listed_and_does_not_inflate_the_estimate():
    truth = sample_truth(1_500, 2)
    votes = lk.simulate_crowd(truth, [0.9] * 8, 3).votes
    gold = pd.concat([1 - truth[:20], truth[20:200]])
    audit = lk.audit(votes, gold=gold)
    assert audit.summary["estimated_errors"] == pytest.approx(
        count_errors(audit.consensus, truth) - 20, rel=0.4
    )
    assert audit.consensus.doubtful_gold.index.isin(range(20)).sum() >= 17
    assert "Disputed gold labels" in audit.to_html()


def test_accuracy_model_is_robust_to_constant_spammers():
    assert measure_gain(Design("random", "spammers", 2, None, 3))["gain"] > 0.03


def test_finding_advises_no_removal_when_peers_only_disagree():
    """Either of a pair may be the one who guesses."""
    truth = sample_truth(600, 2, shares=[0.8, 0.2])
    votes = add_annotator(lk.simulate_crowd(truth, [0.9], 1).votes, 1, truth * 0)
    assert lk.aggregate(votes).annotators.loc[0, "verdict"] == "unknown"


def test_first_finding_states_estimate_and_its_limits():
    truth = sample_truth(2_000, 3)
    audit = lk.audit(lk.simulate_crowd(truth, np.linspace(0.6, 0.9, 9), 3).votes)
    error_rate = audit.summary["estimated_error_rate"]
    assert abs(error_rate - count_errors(audit.consensus, truth) / len(truth)) < 0.03
    assert f"({error_rate:.1%})" in audit.findings[0].headline
    assert "cannot reveal errors common to all annotators" in audit.summary["headline"]
