import numpy as np
import pandas as pd
import pytest

import labelkit as lk
from benchmarks.datasets import DATA, load_dataset
from benchmarks.planning import replay_plans, select_replayable_votes
from labelkit.consensus.planning.config import PlanningConfig
from labelkit.consensus.planning.plan import build_vote_plan
from tests.support import add_annotator, sample_truth

TRUTH = sample_truth(400, 3)
SKILLS = [0.95, 0.95, 0.9, 0.9, 0.6, 0.6, 0.6, 0.6, 1 / 3]
VOTES = lk.simulate_crowd(TRUTH, SKILLS, 3).votes


@pytest.fixture(scope="module")
def consensus():
    return lk.aggregate(VOTES)


def list_pairs(table):
    return list(zip(table["item"], table["annotator"], strict=True))


def test_plan_spends_budget_on_distinct_new_pairs(consensus):
    plan = lk.plan_votes(consensus, 300)
    assert len(set(list_pairs(plan)) - set(list_pairs(VOTES))) == len(plan) == 300
    assert plan["expected_gain"].between(0, 1).all()


def test_plan_routes_uncertain_items_to_accurate_annotators_within_load_limit(consensus):
    plan = lk.plan_votes(consensus, 80)
    loads = plan["annotator"].value_counts()
    assert consensus.certainty[plan["item"]].mean() < 0.7 < consensus.certainty.mean()
    assert loads.loc[[0, 1, 2, 3]].sum() >= 65
    assert loads.max() <= 2 * 80 / 8
    assert 8 not in loads


def test_plan_ignores_row_order_and_equals_plan_of_consensus(consensus):
    pd.testing.assert_frame_equal(lk.plan_votes(VOTES[::-1], 50), lk.plan_votes(consensus, 50))


def test_plan_gives_each_new_annotator_a_trial_on_voted_items(consensus):
    plan = lk.plan_votes(consensus, 200, [0, 1, 4, "new", "newer"])
    assert set(plan["annotator"]) <= {0, 1, 4, "new", "newer"}
    assert plan["annotator"].value_counts()[["new", "newer"]].min() >= 15
    assert set(plan.loc[plan["reason"] == "trial", "annotator"]) == {"new", "newer"}


def test_plan_uses_only_available_pairs_and_includes_new_items(consensus):
    pairs = [(item, annotator) for item in [*range(20), 1000] for annotator in (0, 4)]
    plan = lk.plan_votes(consensus, 1000, pairs)
    assert sorted(list_pairs(plan)) == sorted(set(pairs) - set(list_pairs(VOTES)))
    assert plan["item"][0] == 1000


def test_plan_reads_available_pairs_from_file(consensus, tmp_path):
    pairs = pd.DataFrame({"item": range(100), "annotator": 1})
    pairs.set_axis(["Task ID", "Worker"], axis=1).to_csv(tmp_path / "available.csv", sep=";", index=False)
    pd.testing.assert_frame_equal(
        lk.plan_votes(consensus, 20, tmp_path / "available.csv"), lk.plan_votes(consensus, 20, pairs)
    )


def test_plan_gives_spammer_no_work():
    result = lk.aggregate(add_annotator(VOTES, 9, sample_truth(300, 3, seed=1)))
    assert result.annotators["verdict"][9] == "spammer"
    assert lk.plan_votes(result, 10, [9]).empty


def test_plan_skips_gold_items():
    plan = lk.plan_votes(lk.aggregate(VOTES, gold=TRUTH[:200]), 100)
    assert plan["item"].min() >= 200


def test_plan_adds_overlap_without_estimate_when_no_item_has_two_votes():
    plan = lk.plan_votes(VOTES.drop_duplicates("item"), 100)
    assert plan["item"].is_unique
    assert set(plan["reason"]) == {"overlap"}
    assert plan["expected_gain"].isna().all()
    assert plan["worthwhile"].all()


@pytest.mark.parametrize("skill", [0.98, 1 / 3], ids=["accurate", "guessing"])
def test_plan_signals_stop_when_votes_cannot_help(skill):
    assert not lk.plan_votes(lk.simulate_crowd(TRUTH, [skill] * 12, 6).votes, 50)["worthwhile"].any()


def test_plan_beats_five_uniform_votes_with_honest_estimates_on_simulated_crowd():
    truth = sample_truth(2000, 3)
    votes = lk.simulate_crowd(truth, SKILLS, len(SKILLS)).votes.sample(frac=1, random_state=0)
    scores = replay_plans(votes, truth, 2)
    uniform = lk.aggregate(votes[votes.groupby("item").cumcount() < 5])
    assert scores["error"] < (uniform.labels != truth).mean()
    assert 0.5 < scores["predicted"] / scores["realized"] < 1.2
    assert scores["estimate"] == pytest.approx(scores["error"], abs=0.02)


def test_load_limit_caps_the_most_accurate_annotator():
    truth = sample_truth(300, 2)
    votes = add_annotator(lk.simulate_crowd(truth, [0.8] * 10, 2).votes, 10, truth[:40])
    values = lk.aggregate(votes).estimate_vote_values()
    limited, unlimited = (
        build_vote_plan(values, 100, None, 0.01, 0, PlanningConfig(max_load_ratio=ratio))
        for ratio in (2, 100)
    )
    assert limited["annotator"].value_counts().max() <= 19 < unlimited["annotator"].value_counts().max()


@pytest.mark.skipif(not DATA.exists(), reason="needs LABELKIT_DATA")
def test_plan_matches_five_uniform_votes_on_real_crowd_with_prolific_constant_annotators():
    votes, truth = select_replayable_votes(load_dataset("votes/temporal"))
    assert replay_plans(votes.sample(frac=1, random_state=0), truth, 1)["error"] < 0.09


@pytest.mark.parametrize("kind", ["rating", "multilabel"])
def test_plan_prefers_accurate_annotators_for_other_kinds(kind):
    rng = np.random.default_rng(0)
    votes = pd.DataFrame(
        [(item, annotator) for item in range(200) for annotator in rng.choice(6, 3, replace=False)],
        columns=["item", "annotator"],
    )
    noise = np.where(votes["annotator"] < 3, 0.3, 1.0)[:, None] * rng.normal(size=(len(votes), 3))
    scores = rng.normal(size=(200, 3))[votes["item"]] + noise
    labels = scores[:, 0] if kind == "rating" else [set(np.flatnonzero(row > 0)) for row in scores]
    plan = lk.plan_votes(votes.assign(label=labels), 30, kind=kind)
    assert (plan["annotator"] < 3).mean() > 0.8
    assert plan["worthwhile"].any()


@pytest.mark.parametrize(
    ("budget", "available", "message"),
    [
        (-1, None, "budget must be an integer"),
        (2.5, None, "budget must be an integer"),
        (5, pd.DataFrame({"task": [1], "annotator": [1]}), "needs the columns 'item' and 'annotator'"),
        (5, [(1, None)], "missing id"),
    ],
)
def test_plan_rejects_invalid_arguments(consensus, budget, available, message):
    with pytest.raises(lk.InputError, match=message):
        lk.plan_votes(consensus, budget, available)


@pytest.mark.parametrize(("budget", "available"), [(0, None), (5, [])])
def test_plan_is_empty_without_budget_or_annotator(consensus, budget, available):
    assert lk.plan_votes(consensus, budget, available).empty


def test_plan_matches_available_names_in_any_case():
    votes = VOTES.assign(annotator="worker" + VOTES["annotator"].astype(str))
    pd.testing.assert_frame_equal(
        lk.plan_votes(votes, 20, ["Worker0 "]), lk.plan_votes(votes, 20, ["worker0"])
    )


def test_plan_keeps_overlap_by_weak_annotator_worthwhile():
    votes = VOTES[(VOTES["item"] >= 50) | ~VOTES["item"].duplicated()]
    overlap = lk.plan_votes(votes, 100, min_gain=0.05).query("reason == 'overlap' and expected_gain < 0.05")
    assert overlap["worthwhile"].any()


def test_plan_covers_winners_of_pairs():
    votes = lk.simulate_crowd(sample_truth(200, 2), SKILLS[:8], 2).votes.assign(left=0, right=1)
    plan = lk.plan_votes(votes, 30, kind="pair")
    assert len(set(list_pairs(plan)) - set(list_pairs(votes))) == 30
    assert (plan["annotator"] < 4).mean() > 0.6
