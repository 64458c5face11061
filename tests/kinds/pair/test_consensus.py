import pickle
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import approx_fprime
from scipy.special import expit, logit

import labelkit as lk
from benchmarks.pair_ablation import simulate_arbitrary_annotator, simulate_chain
from benchmarks.simulated_kinds import in_order, pairs
from labelkit.kinds.pair.graph import Graph
from labelkit.kinds.pair.model import BradleyTerryParameters


def test_gradient_matches_davidson_likelihood():
    rng, votes = (
        np.random.default_rng(0),
        lk.Annotations.from_pairs(pairs(n_things=5, n_votes=60, tie=1.0)[0]),
    )
    coded, (left, right) = votes.votes, votes.compared.to_numpy().T
    scores, sharpness, left_bias = rng.normal(size=5), *rng.normal(size=(2, 12))

    def likelihood(difference):
        half = (sharpness[coded.annotator] * difference[coded.item] + left_bias[coded.annotator]) / 2
        odds = np.array([np.exp(half), np.exp(-half), np.full(len(half), 0.7)])
        return coded.weight @ np.log(odds[coded.label, np.arange(len(half))] / odds.sum(axis=0))

    ranking = BradleyTerryParameters(
        coded, Graph.from_sides(left, right, 5), scores, sharpness, np.zeros(12), left_bias, 0.7
    )
    gradient = ranking.sum_by_comparison(ranking.differentiate_scores()[0])
    assert gradient == pytest.approx(approx_fprime(scores[left] - scores[right], likelihood), abs=1e-4)


@pytest.mark.parametrize("design", [{"n_things": 200, "tie": 1.0}, {"n_things": 2500}])
def test_intervals_cover_truth_and_verdicts_are_good_without_spam(design):
    votes, truth = pairs(n_votes=30_000, **design)
    result = lk.aggregate_pairs(votes)
    scores = result.scores.sort_index()
    assert 0.9 < (truth - truth.mean()).between(scores["low"], scores["high"]).mean() < 0.99
    assert truth.rank(ascending=False).between(scores["rank_low"], scores["rank_high"]).mean() > 0.95
    assert set(result.annotators["verdict"]) == {"good"}


def test_annotators_detects_spammer_adversary_and_left_bias():
    votes, _ = pairs(n_votes=8000, spam=0.05, liking=1.0)
    votes["label"] = votes["label"].mask(
        votes["annotator"] == 1, votes["left"] + votes["right"] - votes["label"]
    )
    table = lk.aggregate_pairs(votes).annotators
    assert table["verdict"].tolist() == ["spammer", "adversarial", *["good"] * 10]
    assert table["left_bias"].tolist() == pytest.approx([0] * 11 + [0.23], abs=0.06)


def test_ranks_are_per_group_when_graph_is_disconnected():
    votes = pd.DataFrame({"annotator": 1, "left": list("abx"), "right": list("bcy"), "label": "left"})
    with pytest.warns(lk.InputWarning, match="2 groups.*'x', 'y'"):
        result = lk.aggregate_pairs(votes)
    assert result.scores[["group", "rank"]].to_numpy().tolist() == [[1, 1], [1, 2], [1, 3], [2, 1], [2, 2]]
    assert result.next_to_compare().loc[0, ["left", "right"]].tolist() == ["c", "x"]


def test_comparisons_merge_both_orders_and_separate_prompts():
    rows = [
        (prompt, annotator, *candidates, winner)
        for prompt, winner in [("p", "oak"), ("q", "elm"), ("r", None)]
        for annotator, candidates in enumerate([("oak", "elm"), ("elm", "oak"), ("oak", "elm")])
    ]
    votes = pd.DataFrame(rows, columns=["item", "annotator", "left", "right", "label"])
    result = pickle.loads(pickle.dumps(lk.aggregate_pairs(votes)))
    assert result.comparisons["winner"].fillna("tie").tolist() == ["oak", "elm", "tie"]
    assert result.comparisons["votes"].tolist() == [3, 3, 3]
    assert result.scores["rank"].tolist() == [1, 1]
    for gold in ("right", "elm"):
        assert lk.aggregate_pairs(votes, {"p: oak vs elm": gold}).comparisons["winner"].iloc[0] == "elm"


def test_scores_are_invariant_to_row_order_and_swapped_sides():
    votes, _ = pairs(habits=0.5, tie=0.5)
    swapped = votes.rename(columns={"left": "right", "right": "left"}).sample(frac=1, random_state=0)
    pd.testing.assert_frame_equal(lk.aggregate_pairs(swapped).scores, lk.aggregate_pairs(votes).scores)


def test_rank_follows_unique_order_in_long_chain():
    votes, truth = simulate_chain(0)
    assert lk.aggregate_pairs(votes).scores["rank"][truth.index].tolist() == list(range(1, 81))


def test_scores_keep_trend_with_note_when_sides_are_fixed():
    rng = np.random.default_rng(0)
    left, is_left = rng.integers(1, 10, 3000), rng.random(3000) < expit(0.5)
    votes = pd.DataFrame(
        {"annotator": np.arange(3000) % 10, "left": left, "right": left - 1, "label": left - 1 + is_left}
    )
    result = lk.aggregate_pairs(votes)
    assert result.scores.index.tolist() == list(range(9, -1, -1))
    assert "rarely swapped" in result.notes[0]


def measure_gain(votes, truth):
    """With one annotator, the model is plain Bradley-Terry."""
    default, plain = (lk.aggregate_pairs(each).scores["score"] for each in (votes, votes.assign(annotator=0)))
    return in_order(default, truth) - in_order(plain, truth)


@pytest.mark.parametrize(("copy_count", "min_gain"), [(1, 0.05), (2, -0.015)])
def test_dominant_arbitrary_annotator_does_not_decide_the_ranking(copy_count, min_gain):
    assert (
        np.mean([measure_gain(*simulate_arbitrary_annotator(seed, copy_count)) for seed in range(10)])
        > min_gain
    )


def test_dominant_arbitrary_annotator_gets_a_poor_verdict():
    votes, _ = simulate_arbitrary_annotator(0, 1)
    assert lk.aggregate_pairs(votes).annotators["verdict"][10] in ("weak", "spammer")


def simulate_prompts(seed, system_count, prompt_count, lead=0.0, left_bias=0.0):
    """Five judges see the same responses. System 0 has `lead`; with `left_bias`, it is on the left 85% of the time."""
    rng = np.random.default_rng(seed)
    quality = rng.normal(0, 2, (prompt_count, system_count)) + lead * (np.arange(system_count) == 0)
    rows = [
        (prompt, *(sides if rng.random() < (0.85 if left_bias else 0.5) else sides[::-1]))
        for prompt in range(prompt_count)
        for sides in combinations(range(system_count), 2)
    ]
    item, left, right = np.repeat(rows, 5, axis=0).T
    is_left = rng.random(len(item)) < expit(quality[item, left] - quality[item, right] + left_bias)
    columns = {"item": item, "annotator": np.arange(len(item)) % 5, "left": left, "right": right}
    return pd.DataFrame(columns | {"label": np.where(is_left, left, right)})


@pytest.mark.parametrize(
    ("system_count", "prompt_count", "left_bias"), [(2, 4, 0), (2, 60, 0), (8, 8, 0), (2, 300, 2)]
)
def test_equal_systems_are_rarely_separated(system_count, prompt_count, left_bias):
    simulations = (simulate_prompts(seed, system_count, prompt_count, 0, left_bias) for seed in range(60))
    assert sum(lk.aggregate_pairs(votes).scores["rank_low"].max() > 1 for votes in simulations) <= 3


def test_rank_range_separates_better_system():
    assert lk.aggregate_pairs(simulate_prompts(0, 4, 100, lead=1.5)).scores["rank_high"][0] == 1


@pytest.fixture
def biased_judge():
    """The votes of a judge who picks the left 92% of the time, and gold in which the left wins 40% of the time."""
    draws = np.random.default_rng(0).random((2, 1000))
    label, gold = np.where(draws < [[0.92], [0.4]], "left", "right")
    columns = {"item": range(1000), "annotator": "judge", "left": "new", "right": "old", "label": label}
    return pd.DataFrame(columns), pd.Series(gold)


@pytest.mark.parametrize("option", ["gold", "random_gold"])
def test_gold_moves_scores_in_proportion_to_its_amount(biased_judge, option):
    votes, gold = biased_judge
    before = lk.aggregate_pairs(votes).scores["score"]["new"]
    few, many = (lk.aggregate_pairs(votes, **{option: gold[:count]}).scores for count in (3, 300))
    assert before - many["score"]["new"] > max(0.4, 3 * abs(before - few["score"]["new"]))
    if option == "random_gold":
        assert many["low"]["new"] < logit(0.4) / 2 < many["high"]["new"]


@pytest.mark.filterwarnings("ignore:Confident majority votes")
def test_random_gold_decides_the_verdict_and_the_ranking_of_an_audit(biased_judge):
    votes, gold = biased_judge
    audit = lk.audit(votes, kind="pair", random_gold=gold[:200])
    judge = audit.annotators.loc["judge"]
    assert (judge["verdict"], judge["verified"]) == ("spammer", True)
    assert judge["quality"] == pytest.approx(0.42, abs=0.07)
    assert judge["left_bias"] > 0.35
    assert audit.consensus.scores.index[0] == "old"
    assert lk.aggregate_pairs(votes, random_gold=gold[:3]).annotators["verdict"]["judge"] == "unknown"


def test_scores_are_unchanged_when_gold_matches_votes_in_both_orders():
    votes = simulate_prompts(0, 2, 400, lead=1.0).query("annotator == 0")
    votes = pd.concat([votes, votes.assign(annotator=1, left=votes["right"], right=votes["left"])])
    gold = {f"{row.item}: {row.left} vs {row.right}": row.label for row in votes[:60].itertuples()}
    result = lk.aggregate_pairs(votes, random_gold=gold)
    assert result.scores["score"].tolist() == pytest.approx(
        lk.aggregate_pairs(votes).scores["score"].tolist(), abs=0.04
    )
    assert result.annotators["quality"].tolist() == [1, 1]


def test_rank_ignores_self_comparison():
    votes = pd.DataFrame({"annotator": 1, "left": list("abb"), "right": list("bbc"), "label": "left"})
    assert lk.aggregate_pairs(votes).scores["rank"].to_dict() == {"a": 1, "b": 2, "c": 3}
