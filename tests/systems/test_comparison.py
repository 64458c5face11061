import pickle
from functools import partial

import numpy as np
import pandas as pd
import pytest

import labelkit as lk
from tests.systems.support import simulate_outputs, simulate_pairs, simulate_votes

OUTPUTS = simulate_outputs({"new": 0.7, "old": 0.55}, 1500)
FAVORED = (OUTPUTS["system"] == "old") & (OUTPUTS["prompt"] % 2 == 0)
VOTES = simulate_votes(OUTPUTS, always_passes={"judge": FAVORED})
GOLD = OUTPUTS["label"].sample(frac=1, random_state=0)


def compare(check_count, votes=VOTES, **options):
    gold = GOLD[:check_count] if check_count else None
    return lk.compare_systems(votes, OUTPUTS["system"], OUTPUTS["prompt"], gold, **options)


def test_random_gold_reverses_opinion_when_judge_favors_worse_system():
    opinion, corrected = compare(0), compare(600)
    assert not opinion.verified
    assert "from the judges only" in opinion.notes[0]
    assert opinion.differences.loc[0, ["first", "settled"]].tolist() == ["old", True]
    row = corrected.differences.iloc[0]
    assert corrected.verified
    assert row["first"] == "new"
    assert 0 < row["low"] < 0.15 < row["high"]
    assert row["difference"] == pytest.approx(-corrected.scores["score"].diff().iloc[1])
    assert corrected.scores["opinion"].to_dict() == pytest.approx(opinion.scores["score"].to_dict())


def test_intervals_cover_truth_in_repeated_samples():
    is_covered = []
    for seed in range(40):
        outputs = simulate_outputs({"a": 0.6, "b": 0.6}, 300, seed)
        votes = simulate_votes(
            outputs,
            always_passes={"judge": (outputs["system"] == "b") & (outputs["prompt"] < 100)},
            seed=seed,
        )
        comparison = lk.compare_systems(
            votes, outputs["system"], outputs["prompt"], outputs["label"].sample(100, random_state=seed)
        )
        scores = comparison.scores
        is_covered.append(
            [*((scores["low"] < 0.6) & (scores["high"] > 0.6)), not comparison.differences["settled"][0]]
        )
    assert np.mean(is_covered) > 0.9


def test_comparison_is_unchanged_by_row_order_and_pickling():
    votes = simulate_votes(OUTPUTS, "abc")
    expected, shuffled = compare(100, votes), compare(100, votes.sample(frac=1, random_state=0))
    pd.testing.assert_frame_equal(pickle.loads(pickle.dumps(shuffled)).differences, expected.differences)


def test_panel_with_one_good_judge_is_nearly_as_precise_as_that_judge():
    good, poor = simulate_votes(OUTPUTS, ["good"], 0.95), simulate_votes(OUTPUTS, ["poor"], 0.5, seed=1)
    copies = [poor.assign(annotator=name) for name in "abc"]
    alone, panel = (
        compare(600, votes).scores.eval("high - low") for votes in (good, pd.concat([good, *copies]))
    )
    assert (panel < 1.25 * alone).all()


def test_more_checks_gives_margin_near_present_difference():
    ratios = []
    for start in range(0, 1000, 100):
        estimate = partial(lk.compare_systems, VOTES, OUTPUTS["system"], OUTPUTS["prompt"])
        before = estimate(GOLD[start : start + 100]).differences.iloc[0]
        if not before["settled"] and pd.notna(before["more_checks"]):
            after = estimate(GOLD[start : start + 100 + before["more_checks"]]).differences.iloc[0]
            ratios.append((after["high"] - after["low"]) / 2 / before["difference"])
    assert len(ratios) > 2
    assert np.median(ratios) == pytest.approx(1, abs=0.1)


def test_more_checks_is_missing_when_prompts_limit_precision():
    outputs = simulate_outputs({"a": 0.6, "b": 0.6}, 100)
    row = lk.compare_systems(
        simulate_votes(outputs), outputs["system"], None, outputs["label"][:150]
    ).differences.iloc[0]
    assert pd.isna(row["more_checks"])
    assert row["more_prompts"] > 100


def test_difference_is_wider_among_more_systems():
    outputs = simulate_outputs(dict.fromkeys("abcdef", 0.5), 200)
    votes, widths = simulate_votes(outputs), []
    for names in ("ab", "abcdef"):
        table = lk.compare_systems(votes[outputs["system"].isin([*names])], outputs["system"]).differences
        widths += table.query("first in ['a', 'b'] and second in ['a', 'b']").eval("high - low").tolist()
    assert len(table) == 15
    assert widths[1] / widths[0] == pytest.approx(2.935 / 1.96, rel=0.01)


def test_system_without_checks_has_no_bounds():
    gold = GOLD[OUTPUTS["system"] == "new"][:100]
    comparison = lk.compare_systems(VOTES, OUTPUTS["system"], random_gold=gold)
    assert comparison.scores.loc["old", ["low", "high"]].tolist() == [0, 1]
    assert not comparison.differences["settled"].any()
    assert "'old'" in comparison.notes[0]


def test_skipped_checks_widen_difference_by_their_proportion():
    skipped = GOLD[:400].mask(np.arange(400) < 40)
    widths = [
        lk.compare_systems(VOTES, OUTPUTS["system"], random_gold=gold).differences.eval("high - low")[0]
        for gold in (skipped, skipped.dropna())
    ]
    assert widths[0] - widths[1] == pytest.approx(0.2, abs=0.03)


def test_single_prompt_settles_nothing():
    comparison = lk.compare_systems(VOTES, OUTPUTS["system"], pd.Series(0, OUTPUTS.index))
    assert comparison.differences.loc[0, ["low", "high"]].tolist() == [-1, 1]


def test_integer_labels_are_ratings_unless_positive_is_given():
    votes = VOTES.assign(label=VOTES["label"].map({"fail": 2, "pass": 5}))
    gold = GOLD[:300].map({"fail": 2, "pass": 5})
    rates, ratings = (
        lk.compare_systems(votes, OUTPUTS["system"], None, gold, positive) for positive in (["5"], None)
    )
    assert (rates.metric, ratings.metric) == ("pass rate", "mean rating")
    assert ratings.scores["score"].tolist() == pytest.approx((2 + 3 * rates.scores["score"]).tolist())


def test_win_rates_are_corrected_by_gold_winners_indexed_by_prompt():
    pairs = simulate_pairs({"new": 0.8, "old": 0}, [("new", "old")], 600)
    biased = pairs.assign(label=pairs["label"].where(pairs["item"] % 2 == 0, "old"))
    mirrored = biased.assign(left=pairs["right"], right=pairs["left"])
    comparison = lk.compare_systems(pd.concat([biased, mirrored]), random_gold=pairs["winner"][:200])
    new, difference = comparison.scores.loc["new"], comparison.differences.iloc[0]
    assert comparison.metric == "win rate"
    assert new["items"] == 600
    assert new["opinion"] < 0.5 < new["low"] < 0.714 < new["high"]
    assert [difference["low"], difference["high"]] == pytest.approx(
        [2 * new["low"] - 1, 2 * new["high"] - 1], abs=0.01
    )


def test_baseline_does_not_beat_stronger_system_when_only_it_met_weak_one():
    pairs = simulate_pairs(
        {"strong": 0.3, "base": 0, "weak": -3}, [("strong", "base"), ("weak", "base")], 400
    )
    comparison = lk.compare_systems(pairs)
    assert comparison.differences[["first", "second", "settled"]].to_numpy().tolist() == [
        ["base", "strong", False],
        ["base", "weak", True],
        ["strong", "weak", True],
    ]
    assert "different opponents" in comparison.notes[0]


def test_each_vote_is_one_comparison_when_pairs_name_no_prompt():
    pairs = simulate_pairs({"new": 0.5, "old": 0}, [("new", "old")])
    pairs = pairs.assign(left="new", right="old", label=pairs["label"].where(pairs["item"] < 150, "tie"))
    comparison = lk.compare_systems(pairs.drop(columns="item"))
    pd.testing.assert_frame_equal(comparison.scores, lk.compare_systems(pairs).scores)
    assert "name no prompt" in comparison.notes[0]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"systems": None}, "systems is required"),
        ({"systems": "model"}, "names no column"),
        ({"systems": OUTPUTS["system"][1:]}, "no row for 1 item"),
        ({"systems": OUTPUTS["system"].mask(OUTPUTS.index == 3)}, "no value for 1 item: 3"),
        ({"systems": pd.Series("one", OUTPUTS.index)}, "needs 2 to"),
        ({"systems": OUTPUTS.index.to_series()}, "got 3,000"),
        ({"positive": "passed"}, "positive must be among"),
        ({"votes": VOTES.replace({"pass": "oak", "fail": "elm"})}, "count as a pass"),
        ({"votes": VOTES.assign(label=[{"oak"}] * len(VOTES))}, "count as a pass"),
        ({"lengths": -OUTPUTS["length"]}, "finite and >= 0"),
    ],
)
def test_invalid_argument_raises_input_error(arguments, message):
    with pytest.raises(lk.InputError, match=message):
        lk.compare_systems(**{"votes": VOTES, "systems": OUTPUTS["system"]} | arguments)
