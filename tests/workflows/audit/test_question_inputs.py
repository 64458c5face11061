import json

import numpy as np
import pandas as pd
import pytest

import labelkit as lk
from benchmarks.simulated_kinds import label_sets, ratings
from tests.support import run


@pytest.fixture(scope="module")
def votes():
    """Three questions of three kinds, with a question column."""
    table = ratings(n_items=60, per_item=3)[0]
    answers = {
        "height": table["label"],
        "Tree size": np.where(table["label"] > table["label"].median(), "big", "small"),
        "tags": [
            "|".join(f"c{index}" for index in classes) for classes in label_sets(n_items=60)[0]["label"]
        ],
    }
    return pd.concat(table.assign(question=name, label=labels) for name, labels in answers.items())


@pytest.fixture
def votes_file(votes, tmp_path):
    votes.to_csv(tmp_path / "votes.csv", index=False)
    return tmp_path / "votes.csv"


@pytest.mark.parametrize("is_file", [True, False])
def test_gold_table_is_split_by_column_and_skips_empty_cells(votes_file, tmp_path, is_file):
    gold = pd.DataFrame(
        {
            "item": [0, 1, 2],
            "height": [0.25, None, None],
            "tree_size": ["big", "small", None],
            "tags": [None, "c0|c1", "c2"],
        }
    )
    if is_file:
        gold.to_csv(gold := tmp_path / "gold.csv", index=False)
    audits = lk.audit(votes_file, gold=gold)
    assert {name: audit.summary["gold"] for name, audit in audits.items()} == {
        "height": 1,
        "Tree size": 2,
        "tags": 2,
    }
    assert audits["height"].consensus.scores["score"][0] == pytest.approx(0.25)
    assert audits["Tree size"].items["label"][[0, 1]].tolist() == ["big", "small"]


def test_command_merges_decisions_files_with_random_gold_columns(votes, votes_file, tmp_path):
    sample = votes[votes["question"] == "height"].groupby("item")["label"].mean()[:30]
    sample.rename("height").to_csv(tmp_path / "sample.csv")
    (tmp_path / "decisions.csv").write_text('\ufeffitem,label,draw\r\n"0","big",\r\n"1","big",\r\n')
    (tmp_path / "later.csv").write_text("item,Tree size\n1,small\n")
    result = run(
        *("audit", votes_file, "--out", tmp_path / "out", "--random-gold", tmp_path / "sample.csv"),
        *("--gold", f"Tree size={tmp_path / 'decisions.csv'}", "--gold", tmp_path / "later.csv"),
    )
    assert result.exit_code == 0, result.output
    assert pd.read_csv(tmp_path / "out" / "Tree-size" / "curated.csv")["label"][:2].tolist() == [
        "big",
        "small",
    ]
    summaries = [
        json.loads((tmp_path / "out" / name / "summary.json").read_text()) for name in ("height", "tags")
    ]
    assert [(summary["gold"], summary["verified"]) for summary in summaries] == [(30, True), (0, False)]


@pytest.mark.parametrize(
    ("gold", "message"),
    [({"age": {0: 1}}, "gold names 'age'"), (pd.DataFrame({"label": ["big"]}), "a column for none of them")],
)
def test_gold_without_matching_question_raises_input_error(votes_file, gold, message):
    with pytest.raises(lk.InputError, match=message):
        lk.audit(votes_file, gold=gold)


def test_previous_directory_carries_over_each_question_that_it_has(votes, tmp_path):
    first, second = tmp_path / "first.csv", tmp_path / "second.csv"
    votes[(votes["item"] < 40) & (votes["question"] != "tags")].to_csv(first, index=False)
    votes[votes["item"] >= 40].to_csv(second, index=False)
    earlier = lk.audit(first)
    earlier.save(tmp_path / "out")
    actual, from_object = (lk.audit(second, previous=previous) for previous in (tmp_path / "out", earlier))
    for name in earlier:
        expected = lk.audit(second, label=name, previous=earlier[name]).items
        pd.testing.assert_frame_equal(actual[name].items, expected)
        pd.testing.assert_frame_equal(from_object[name].items, expected)
        assert not expected.equals(lk.audit(second, label=name).items)
    assert any("no annotator history" in note for note in actual["tags"].notes)
