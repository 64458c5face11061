import json
from pathlib import Path

import pandas as pd
import pytest
from sklearn.datasets import load_iris

import labelkit as lk
from benchmarks.simulated_kinds import ratings
from labelkit.workflows.requirements import METRICS_BY_COMMAND
from tests.kinds.box.samples import build_votes as build_box_votes
from tests.support import run

FIXTURE_DIRECTORY = Path(__file__).parents[1] / "fixtures" / "format-1"
COMMANDS = {
    "audit": ["audit", FIXTURE_DIRECTORY / "votes.csv"],
    "clean": ["clean", "iris.csv", "--label", "target"],
    "evaluate": ["evaluate", "predictions.csv", "--truth", "truth.csv"],
}


@pytest.fixture(autouse=True)
def _write_input_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    load_iris(as_frame=True).frame.to_csv("iris.csv", index=False)
    Path("truth.csv").write_text("item,label\n1,a\n2,a\n3,b\n4,b\n")
    Path("predictions.csv").write_text("item,label\n1,a\n2,a\n3,b\n4,a\n")


@pytest.mark.parametrize(
    ("command", "rule"), [("audit", "alpha>=0.99"), ("clean", "items<100"), ("evaluate", "accuracy > 75%")]
)
def test_unmet_requirement_exits_3_after_saving(command, rule):
    result = run(*COMMANDS[command], "--out", "out", "--require", "items>=4", "--require", rule)
    assert result.exit_code == 3
    assert f"Not met: {rule}: " in result.stderr
    assert "items>=4" not in result.stderr
    assert json.loads(Path("out/summary.json").read_text())["command"] == command


def test_met_requirements_exit_0():
    result = run(
        *COMMANDS["evaluate"], "--out", "out", "--require", "accuracy>=0.75", "--require", "items==4"
    )
    assert (result.exit_code, "Met: accuracy>=0.75, items==4" in result.output) == (0, True)


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ("alpha", "in quotes"),
        ("alpha=>0.6", "not a metric"),
        ("alpha>=0,6", "not a metric"),
        ("alpha>=nan", "not a metric"),
        ("alhpa>=0.6", "Did you mean alpha?"),
        ("accuracy>=0.6", "no metric of audit"),
        ("alpha>=60", "from -1 to 1"),
        ("flagged<5%", "is a count"),
    ],
)
def test_invalid_requirement_is_rejected_before_reading_input(rule, message):
    result = run("audit", "absent.csv", "--out", "out", "--require", rule)
    assert (result.exit_code, message in result.stderr, Path("out").exists()) == (2, True, False)


def test_requirement_fails_when_metric_is_missing():
    audit = lk.audit(lk.Annotations.from_wide([["oak", None], [None, "elm"]]))
    failures = audit.unmet("alpha<=1", "error_rate<1", "worse==0", "too_fast==0", "spammers==0")
    assert ["could not be measured" in failure for failure in failures] == [True] * 5


def test_failure_message_does_not_round_to_threshold():
    evaluation = lk.evaluate(["a", "a", "b"], truth=["a", "a", "a"])
    assert "0.66666" in evaluation.unmet("accuracy>=0.667")[0]


def test_summary_contains_every_metric():
    votes = pd.read_csv(FIXTURE_DIRECTORY / "votes.csv")
    two_annotator_votes = votes[votes["annotator"].isin(votes["annotator"].unique()[:2])]
    probabilities = pd.DataFrame({"a": [0.9, 0.6, 0.2, 0.7] * 5}).eval("b = 1 - a")
    rating_votes, truth = ratings(n_items=100, levels=True)
    rating_audit = lk.audit(rating_votes, kind="rating", random_gold=truth[:30])
    results = {
        "audit": lk.audit(
            two_annotator_votes,
            previous=FIXTURE_DIRECTORY / "audit",
            random_gold=lk.aggregate(votes).labels[:20],
        ),
        "clean": lk.clean("iris.csv", "target", random_gold=pd.read_csv("iris.csv")["target"][::10]),
        "evaluate": lk.evaluate(probabilities, truth=list("aabb") * 5),
    }
    other_kinds = {
        "audit": [rating_audit, lk.audit(build_box_votes(), kind="box")],
        "evaluate": [
            lk.evaluate([1.5, 2.5], [1.25, 3]),
            lk.evaluate([[0.9, 0.2], [0.6, 0.7]], [[1, 0], [1, 1]]),
        ],
    }
    for command, result in results.items():
        rules = [
            f"{name}>={max(metric.min_value, 0)}"
            for name, metric in METRICS_BY_COMMAND[command].items()
            if name != "too_fast" and metric.path[0] != "systems"  # see tests/workflows/test_systems.py
        ]
        missing = {failure for failure in result.unmet(*rules) if "measured" in failure}
        assert not missing.intersection(*(other.unmet(*rules) for other in other_kinds.get(command, ())))
