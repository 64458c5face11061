import json
from dataclasses import replace

import pandas as pd
import pytest

import labelkit as lk
from tests.support import add_annotator, run, sample_truth

TRUTH = sample_truth(150, 3)
VOTES = add_annotator(
    lk.simulate_crowd(TRUTH, [0.9, 0.8, 0.7, 0.6], 2).votes, 9, sample_truth(155, 4, seed=1)
)


@pytest.mark.parametrize("kind", ["choice", "rating", "multilabel"])
def test_exclude_equals_audit_without_those_votes(kind):
    votes = VOTES[VOTES["label"] < 3]
    result, expected = (
        lk.audit(votes, kind=kind, exclude=[9]),
        lk.audit(votes[votes["annotator"] != 9], kind=kind),
    )
    pd.testing.assert_frame_equal(result.items, expected.items)
    assert result.exclusion.vote_count == (votes["annotator"] == 9).sum()


def test_exclude_drops_votes_on_pairs():
    votes = VOTES.assign(left=VOTES["item"] % 5, right=5 + VOTES["item"] % 3, label=VOTES["label"] > 0)
    votes = votes.assign(label=votes["left"].where(votes["label"], votes["right"])).drop(columns="item")
    result = lk.audit(votes, exclude=[9])
    pd.testing.assert_frame_equal(
        result.consensus.scores, lk.audit(votes[votes["annotator"] != 9]).consensus.scores
    )


def test_exclusion_lists_exactly_the_changed_and_unvoted_items():
    result, before = lk.audit(VOTES, exclude=["9"]), lk.aggregate(VOTES).labels
    after = result.items["label"].reindex(before.index)
    assert list(result.exclusion.changes.index) == list(before.index[after != before])
    assert result.summary["exclusion"]["unvoted_items"] == 5
    assert result.summary["classes"] == [0, 1, 2]


def test_exclusion_counts_each_change_of_class_when_classes_are_floats():
    votes = VOTES.assign(label=VOTES["label"].map({0: 0.5, 1: 1.5, 2: 100.5, 3: 200.5}))
    result, expected = (lk.audit(each, kind="choice", exclude=0) for each in (votes, VOTES))
    assert list(result.exclusion.changes.index) == list(expected.exclusion.changes.index)


def test_command_plans_votes_without_excluded_annotator(tmp_path):
    VOTES.to_csv(tmp_path / "votes.csv", index=False)
    (tmp_path / "available.csv").write_text("annotator\n0\n1\n9\n")
    options = "--exclude", 9, "--budget", 20, "--available", tmp_path / "available.csv"
    output = run("audit", tmp_path / "votes.csv", *options, "--out", tmp_path / "out").output
    assert "Collect the 20 planned votes" in output
    assert "removes 155 votes" in output
    assert set(pd.read_csv(tmp_path / "out/vote_plan.csv")["annotator"]) == {0, 1}
    assert json.loads((tmp_path / "out/summary.json").read_text())["vote_plan"]["stop"] is False
    assert "Vote plan" in (tmp_path / "out/report.html").read_text()


def test_audit_says_stop_when_labels_are_certain():
    result = lk.audit(lk.simulate_crowd(TRUTH, [0.98] * 8, 5).votes, budget=20)
    assert result.findings[1].headline.startswith("Stop collecting votes")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"exclude": ["nobody"]}, "exclude names 'nobody', who gave no vote"),
        ({"exclude": [0, 1, 2, 3, 9]}, "No vote is left"),
        ({"available": [0]}, "available needs a budget"),
    ],
)
def test_audit_rejects_invalid_planning_options(options, message):
    with pytest.raises(lk.InputError, match=message):
        lk.audit(VOTES, **options)


@pytest.mark.parametrize("options", [{"budget": 5}, {"exclude": [0]}])
def test_audit_rejects_planning_options_for_anonymous_votes(options):
    with pytest.raises(lk.InputError, match="needs annotator names"):
        lk.audit(replace(lk.Annotations.from_long(VOTES), is_anonymous=True), **options)


def test_excluded_annotator_is_removed_from_available_and_humans():
    votes = VOTES.assign(annotator="w" + VOTES["annotator"].astype(str))
    audit = lk.audit(votes, exclude=["W9"], humans=["w0", "w1", "w9"], budget=20, available=["W9 ", "w0"])
    assert set(audit.vote_plan["annotator"]) == {"w0"}
    pd.testing.assert_frame_equal(lk.plan_votes(audit, 20, ["w0"]), audit.vote_plan)
