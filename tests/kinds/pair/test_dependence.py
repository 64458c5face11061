from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import labelkit as lk
from benchmarks.ranking_coverage import Design, simulate_rankings
from labelkit.consensus.annotators.verdicts import POOR_VERDICTS


@pytest.mark.parametrize(("is_best_only", "weight"), [(False, 3 / 7), (True, 2 / 6)])
def test_pairs_of_a_ranking_are_weighted_by_its_inverse_design_effect(is_best_only, weight):
    votes = simulate_rankings(
        Design(3, 2, 6, 0, is_best_only=is_best_only), np.zeros(6), np.random.default_rng(0)
    )
    pairs = lk.aggregate_pairs(votes)
    assert pairs._design.votes.weight == pytest.approx(weight)
    assert pairs.annotators["votes"].tolist() == [3, 3]
    assert pairs.annotators["left_bias"].isna().all()


def test_score_intervals_cover_equal_candidates_only_when_rankings_are_one_observation():
    rng, coverage = np.random.default_rng(0), {True: [], False: []}
    for _ in range(15):
        votes = simulate_rankings(Design(1, 30, 8, 0), np.zeros(8), rng)
        for is_ranked, results in coverage.items():
            scores = lk.aggregate_pairs(replace(votes, is_ranked=is_ranked)).scores
            results += (scores["low"] * scores["high"] < 0).tolist()
    assert np.mean(coverage[True]) > 0.88
    assert np.mean(coverage[False]) < 0.7


def test_audit_gives_no_verdict_from_one_long_ranking():
    votes = simulate_rankings(Design(1, 20, 10, 0), np.zeros(10), np.random.default_rng(0))
    assert set(lk.audit(votes).annotators["verdict"]) == {"unknown"}


def test_audit_finds_an_annotator_who_reverses_rankings():
    rng, names = np.random.default_rng(0), np.array(list("abcde"))
    rows = []
    for item in range(25):
        scores = rng.normal(0, 3, 5)
        rows += [
            (item, index, list(names[np.argsort(sign * scores + rng.normal(size=5))]))
            for index, sign in enumerate([-1, -1, -1, -1, 1])
        ]
    audit = lk.audit(pd.DataFrame(rows, columns=["item", "annotator", "label"]))
    verdicts = audit.annotators["verdict"]
    assert verdicts[verdicts.isin(POOR_VERDICTS)].to_dict() == {4: "adversarial"}


def test_agreement_on_rankings_is_kendalls_tau_with_an_interval_from_five_prompts():
    def compute_kappa(prompt_count):
        orders = [list("abcd"), list("abdc")]
        rows = [(item, *entry) for item in range(prompt_count) for entry in enumerate(orders)]
        return lk.agreement(pd.DataFrame(rows, columns=["item", "annotator", "label"])).table.loc[
            "fleiss_kappa"
        ]

    assert compute_kappa(4)["value"] == pytest.approx((5 - 1) / 6)
    assert np.isnan(compute_kappa(4)["low"])
    assert compute_kappa(5)["low"] < 2 / 3
