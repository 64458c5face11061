import numpy as np
import pandas as pd
import pytest

import labelkit as lk
from tests.systems.support import simulate_outputs, simulate_pairs, simulate_votes

OUTPUTS = simulate_outputs({"ash": 0.4, "elm": 0.8}, 800)


def list_significant(comparison):
    table = comparison.biases.query("significant")
    return sorted(zip(table["annotator"], table["bias"], np.sign(table["effect"]), strict=True))


@pytest.mark.parametrize(("check_count", "reference"), [(0, "other judges"), (500, "gold")])
def test_planted_biases_are_found(check_count, reference):
    masks = {
        "ash": (OUTPUTS["system"] == "ash") & (OUTPUTS["prompt"] % 2 == 0),
        "oak": OUTPUTS["length"] > 250,
    }
    votes = simulate_votes(OUTPUTS, ["ash", "elm", "oak", *"abcdef"], always_passes=masks)
    gold = OUTPUTS["label"][:check_count] if check_count else None
    comparison = lk.compare_systems(
        votes, OUTPUTS["system"], OUTPUTS["prompt"], gold, lengths=OUTPUTS["length"]
    )
    assert {("ash", "own outputs", 1), ("oak", "length", 1)} == set(list_significant(comparison))
    assert set(comparison.biases["reference"]) == {reference}


def test_accurate_judge_has_no_bias_when_its_outputs_are_better_and_longer():
    votes = pd.concat([simulate_votes(OUTPUTS, ["elm"], 0.99, seed=1), simulate_votes(OUTPUTS, "ab", 0.8)])
    texts = OUTPUTS["length"].map(lambda length: "x" * length)
    comparison = lk.compare_systems(votes, OUTPUTS["system"], lengths=texts)
    assert len(comparison.biases) == 4
    assert not list_significant(comparison)


def test_biases_are_empty_when_one_judge_has_no_gold():
    assert lk.compare_systems(
        simulate_votes(OUTPUTS), OUTPUTS["system"], lengths=OUTPUTS["length"]
    ).biases.empty


@pytest.mark.parametrize("bias", ["position", "length", "own outputs"])
def test_planted_bias_is_found_in_pairs(bias):
    pairs = simulate_pairs({"judge": 0, "other": 0}, [("judge", "other")], 400)
    pairs[["left_size", "right_size"]] = np.random.default_rng(1).integers(50, 500, (400, 2))
    longer = pairs["left"].where(pairs["left_size"] > pairs["right_size"], pairs["right"])
    favored = {"position": pairs["left"], "length": longer, "own outputs": "judge"}[bias]
    pairs["label"] = pairs["label"].where(pairs["item"] % 2 == 0, favored)
    comparison = lk.compare_systems(pairs, random_gold=pairs["winner"][:200], lengths="left_size,right_size")
    assert list_significant(comparison) == [("judge", bias, 1)]


@pytest.mark.parametrize(
    ("cells", "has_lengths"), [(lambda size: "some words " * size, True), (lambda size: -size, False)]
)
def test_only_texts_of_pair_file_are_taken_as_lengths(cells, has_lengths, tmp_path):
    pairs = simulate_pairs({"new": 0, "old": 0}, [("new", "old")], 60)
    sizes = pd.DataFrame(
        np.random.default_rng(0).integers(5, 50, (60, 2)), columns=["response_a", "response_b"]
    )
    pairs.drop(columns="winner").join(sizes.map(cells)).to_csv(tmp_path / "pairs.csv", index=False)
    comparison = lk.compare_systems(tmp_path / "pairs.csv", random_gold=pairs["winner"])
    assert ("length" in set(comparison.biases["bias"])) == has_lengths
