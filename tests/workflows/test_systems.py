import json

import pandas as pd
import pytest

import labelkit as lk
from tests.support import run
from tests.systems.support import simulate_outputs, simulate_pairs, simulate_votes

OUTPUTS = simulate_outputs({"new": 0.8, "old": 0.5}, 300)
ATTRIBUTES = OUTPUTS.drop(columns="label")
VOTES = simulate_votes(OUTPUTS, ["old", "b", "c"], always_passes={"old": OUTPUTS["system"] == "old"})
GOLD = OUTPUTS["label"].sample(200, random_state=0)
OPTIONS = ["--systems", "system", "--groups", "prompt", "--lengths", "length", "--random-gold", "gold.csv"]


@pytest.fixture(scope="module")
def opinion():
    return lk.audit(VOTES.join(ATTRIBUTES, on="item"), systems="system", groups="prompt")


@pytest.mark.parametrize("inputs", [["votes.csv", "--features", "outputs.csv"], ["joined.csv"]])
def test_audit_command_saves_same_comparison_as_function(inputs, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    VOTES.to_csv("votes.csv", index=False)
    VOTES.join(ATTRIBUTES, on="item").to_csv("joined.csv", index=False)
    ATTRIBUTES.to_csv("outputs.csv")
    GOLD.to_csv("gold.csv")
    rules = [
        "difference_low(new, old)>0",
        "difference_high(old,new)<0",
        "score(old)<60%",
        "open_comparisons==0",
    ]
    result = run("audit", *inputs, *OPTIONS, "--out", "out", *(f"--require={rule}" for rule in rules))
    assert result.exit_code == 0, result.output
    assert "1. “new” is better than “old”" in result.output
    assert "[verified]" in result.output
    assert "2. “old” has a self-preference bias: it gives" in result.output
    expected = lk.compare_systems(VOTES, OUTPUTS["system"], OUTPUTS["prompt"], GOLD)
    pd.testing.assert_frame_equal(pd.read_csv("out/systems.csv", index_col=0), expected.scores)
    assert pd.read_csv("out/system_differences.csv")["low"][0] == pytest.approx(
        expected.differences["low"][0]
    )
    assert pd.read_csv("out/judge_biases.csv").loc[0, ["annotator", "bias"]].tolist() == [
        "old",
        "own outputs",
    ]
    assert json.loads((tmp_path / "out/summary.json").read_text())["systems"]["biased_judges"] == 1
    assert 'id="system-differences"' in (tmp_path / "out/report.html").read_text("utf-8")


def test_audit_calls_comparison_opinion_without_random_gold(opinion):
    assert opinion.findings[0].headline.startswith("According to the judges")
    assert not opinion.unmet("score(new)>0.7")
    assert "needs a spot check" in opinion.unmet("score_low(new)>0.1")[0]
    assert "The systems are 'new', 'old'" in opinion.unmet("score(nwe)>0.1")[0]


@pytest.mark.parametrize("rule", ["score>0.5", "difference(new)>0", "items(new)>0"])
def test_rule_with_wrong_number_of_systems_raises_input_error(opinion, rule):
    with pytest.raises(lk.InputError, match="write"):
        opinion.unmet(rule)


def test_audit_rejects_positive_without_systems():
    with pytest.raises(lk.InputError, match="Pass --systems"):
        lk.audit(VOTES, positive="pass")


def test_audit_of_pairs_reports_systems_and_not_sides():
    pairs = simulate_pairs({"new": 1, "old": 0}, [("new", "old")])
    audit = lk.audit(lk.Annotations.from_pairs(pairs, item="item"), random_gold=pairs["winner"][:80])
    assert audit.findings[0].headline.startswith("“new” is better than “old”: it leads in win rate")
    assert not {"shares", "ranking"} & {finding.section for finding in audit.findings}


@pytest.mark.parametrize("source", ["frame", "file"])
def test_interval_covers_truth_when_judge_omits_failures_of_one_system(source, tmp_path):
    outputs = simulate_outputs({"new": 0.6, "old": 0.6}, 300)
    votes = simulate_votes(outputs, accuracy=1).join(outputs[["system", "prompt"]], on="item")
    votes.loc[(votes["system"] == "old") & (votes["label"] == "fail") & (votes["item"] < 450), "label"] = None
    votes.to_csv(tmp_path / "votes.csv", index=False)
    comparison = lk.compare_systems(
        votes if source == "frame" else tmp_path / "votes.csv", "system", "prompt"
    )
    assert comparison.differences["difference"][0] > 0.15
    assert not comparison.differences["settled"][0]
    assert "disproportionately of 'old'" in comparison.notes[0]


def test_interval_is_unchanged_when_outputs_are_omitted_at_random():
    voted = OUTPUTS.sample(300, random_state=0)
    votes = VOTES[VOTES["item"].isin(voted.index)]
    actual, expected = (lk.compare_systems(votes, table["system"]) for table in (OUTPUTS, voted))
    pd.testing.assert_frame_equal(actual.differences, expected.differences)


def test_required_sample_is_missing_when_system_has_no_checks():
    comparison = lk.compare_systems(VOTES, OUTPUTS["system"], random_gold=GOLD[GOLD.index % 2 == 0])
    assert comparison.differences[["more_checks", "more_prompts"]].isna().all(axis=None)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"systems": OUTPUTS["system"].mask(OUTPUTS.index < 5, "New ")}, "differ only in case"),
        ({"groups": OUTPUTS["system"]}, "constant within every system"),
        ({"votes": VOTES.replace({"pass": "excellent", "fail": "good"})}, "count as a pass"),
    ],
)
def test_comparison_rejects_ambiguous_inputs(arguments, message):
    with pytest.raises(lk.InputError, match=message):
        lk.compare_systems(**{"votes": VOTES, "systems": OUTPUTS["system"]} | arguments)


def test_label_sets_pass_with_any_positive_class():
    sets = {"pass": ["polite", "useful"], "fail": ["polite"]}
    votes = VOTES.assign(label=VOTES["label"].map(sets))
    actual = lk.compare_systems(votes, OUTPUTS["system"], None, GOLD.map(sets), "useful")
    expected = lk.compare_systems(VOTES, OUTPUTS["system"], None, GOLD)
    pd.testing.assert_frame_equal(actual.scores, expected.scores, atol=0.01)


def test_positive_applies_only_to_matching_questions():
    classes = {"grade": ("fine", "poor"), "stars": (5, 3), "size": (5, 3), "topic": ("law", "art")}
    questions = {
        name: VOTES[:100].assign(label=VOTES["label"].map({"pass": first, "fail": second}))
        for name, (first, second) in classes.items()
    }
    audits = lk.audit(questions, systems=OUTPUTS["system"], positive=["fine", "stars=5"])
    metrics = [audit.systems and audit.systems.metric for audit in audits.values()]
    assert metrics == ["pass rate", "pass rate", "mean rating", None]
    assert any("not compared" in note for note in audits["topic"].notes)


@pytest.mark.parametrize("key", ["prompt", "comparison"])
def test_gold_file_names_winners_when_systems_are_named_like_sides(key, tmp_path):
    pairs = pd.concat([simulate_pairs({"A": 0, "B": 0}, [("A", "B")], 60, seed) for seed in (0, 1)])
    pairs = pairs.assign(annotator=["first"] * 60 + ["second"] * 60, topic=pairs["item"] // 2)
    pairs.drop(columns="winner").to_csv(tmp_path / "votes.csv", index=False)
    rows = pairs[:60].astype(str)
    ids = rows["item"] if key == "prompt" else rows["item"] + ": " + rows["left"] + " vs " + rows["right"]
    pd.DataFrame({"item": ids, "label": ["A"] * 54 + ["B"] * 6}).to_csv(tmp_path / "gold.csv", index=False)
    audit = lk.audit(tmp_path / "votes.csv", random_gold=tmp_path / "gold.csv", groups="topic")
    assert audit.systems.scores["score"]["A"] == pytest.approx(0.9)
