"""Only a spot check bounds the error rate from above, and no statement contradicts it."""

import json

import numpy as np
import pandas as pd
import pytest

import labelkit as lk
from labelkit.workflows.requirements import Requirement
from tests.support import sample_truth, simulate_probabilities

TRUTH = sample_truth(2_000, 2)
# A labeling function that is wrong on 40% of the items, and a model that has learned it.
LEARNED_LABELS = TRUTH.where(TRUTH.index % 5 > 1, 1 - TRUTH)
LEARNED_PROBABILITIES = simulate_probabilities(LEARNED_LABELS, 3.0, seed=1)
RANDOM_LABELS = lk.add_label_noise(TRUTH, 0.2, random_state=1)
RANDOM_PROBABILITIES = simulate_probabilities(TRUTH, 4.0, seed=2) * 0.6 + 0.2


def clean_learned_labels(**options):
    table = pd.DataFrame({"x": np.random.default_rng(0).normal(size=len(TRUTH)), "label": LEARNED_LABELS})
    return lk.clean(table, "label", pred_probs=LEARNED_PROBABILITIES, **options)


@pytest.mark.parametrize("options", [{}, {"method": "prune_by_class"}, {"gold": TRUTH[:50]}])
def test_upper_bound_is_one_without_spot_check(options, tmp_path):
    cleaning = clean_learned_labels(**options)
    cleaning.save(tmp_path / "out")
    summary = json.loads((tmp_path / "out/summary.json").read_text(), parse_constant=pytest.fail)
    assert summary["estimated_error_rate"] < 0.05
    assert summary["error_range"][1] == 1
    assert Requirement.from_rule("error_rate_high<=0.3", "clean").describe_failure(summary)
    assert any("The error rate is unknown" in finding.headline for finding in cleaning.findings)
    assert cleaning.issues.checks_needed(0.1) > 300


def test_statements_agree_with_verified_interval():
    cleaning = clean_learned_labels(random_gold=TRUTH.sample(300, random_state=0))
    issues = cleaning.issues
    low, high = issues.error_range
    assert 0.3 < low < 0.4 < high < 0.5
    assert f"error rate of the given labels is {low:.1%} to {high:.1%}" in cleaning.cleaned.explanation
    class_mean = np.average(issues.by_class["error_rate"], weights=issues.by_class["items"])
    assert class_mean == pytest.approx(low)


def test_spot_check_refutes_false_proof():
    unverified = lk.find_label_issues(RANDOM_LABELS, RANDOM_PROBABILITIES)
    assert not lk.apply_policy(unverified).table["kept"].all()
    issues = lk.find_label_issues(RANDOM_LABELS, RANDOM_PROBABILITIES, random_gold=RANDOM_LABELS[:300])
    assert issues.error_range[1] < 0.03
    assert issues.n_flagged == issues.table["flagged"].sum() == 0
    assert lk.apply_policy(issues).table["kept"].all()


@pytest.mark.parametrize("wrong_count", range(4))
def test_three_checks_keep_flags_and_move_probabilities_less_than_three_hundred(wrong_count):
    is_wrong = RANDOM_LABELS != TRUTH
    before, shifts = lk.find_label_issues(RANDOM_LABELS, RANDOM_PROBABILITIES), []
    for factor in (100, 1):
        sample = pd.concat(
            [TRUTH[is_wrong][: wrong_count * factor], TRUTH[~is_wrong][: (3 - wrong_count) * factor]]
        )
        after = lk.find_label_issues(RANDOM_LABELS, RANDOM_PROBABILITIES, random_gold=sample)
        shifts.append(abs(after.table["error_probability"].mean() - before.error_rate))
    assert shifts[1] < shifts[0] / 2
    assert after.table["flagged"].drop(sample.index).equals(before.table["flagged"].drop(sample.index))


def test_three_checks_do_not_estimate_zero_for_model_at_chance():
    with pytest.warns(lk.InputWarning, match="no better than chance"):
        issues = lk.find_label_issues(TRUTH, np.full((len(TRUTH), 2), 0.5), random_gold=TRUTH[:3])
    assert 0.05 < issues.error_rate < issues.error_range[1]
