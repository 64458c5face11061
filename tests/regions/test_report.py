import json

import numpy as np
import pandas as pd
import pytest

import labelkit as lk
from tests.support import run

TEXT = "  🙂 Ann\r\nLee in Rome "
VOTES = """item,annotator,start,end,label
1,ann,4,12,PER
1,bob,4,12,PER
1,eve,4,7,PER
1,ann,16,20,LOC
1,bob,16,20,LOC
1,eve,2,3,PER
2,ann,,,
2,bob,,,
"""


@pytest.fixture
def directory(tmp_path):
    (tmp_path / "spans.csv").write_text(VOTES)
    pd.DataFrame({"item": [1, 2], "text": [TEXT, "007"]}).to_csv(tmp_path / "texts.csv", index=False)
    return tmp_path


def test_command_writes_long_table(directory):
    output = directory / "audit"
    options = ["--features", directory / "texts.csv", "--out", output]
    result = run("audit", directory / "spans.csv", *options, "--require", "f1_overlap>=0.6")
    assert result.exit_code == 0, result.output
    rows = [line.rpartition(",") for line in (output / "curated.csv").read_text("utf-8-sig").splitlines()]
    assert [row[0] for row in rows] == ["item,start,end,label", "1,4,12,PER", "1,16,20,LOC", "2,,,"]
    assert rows[0][2] == "certainty"


def test_review_entry_has_exact_text_and_each_annotators_spans(directory):
    audit = lk.audit(directory / "spans.csv", directory / "texts.csv")
    first, second = audit._build_review_entries(pd.Index([1, 2])).entries
    assert (first["text"], second["text"]) == (TEXT, "007")
    assert [TEXT[span["start"] : span["end"]] for span in first["label"]] == ["Ann\r\nLee", "Rome"]
    assert [span["start"] for span in first["candidates"]] == [2]
    assert second["layers"] == [{"name": "ann", "regions": []}, {"name": "bob", "regions": []}]


@pytest.mark.parametrize(
    "text",
    [
        "item,start,end,label\n1,,,\n2,0,3,loc\n",
        'item,label,draw\n1,[],\n2,"[{""start"":0,""end"":3,""label"":""LOC""}]",\n',
    ],
)
def test_long_table_and_review_decisions_are_read_as_gold(directory, text):
    (directory / "gold.csv").write_text(text)
    labels = lk.audit(directory / "spans.csv", gold=directory / "gold.csv").items["label"]
    assert labels.map(json.loads).tolist() == [[], [{"start": 0, "end": 3, "label": "LOC"}]]


def test_corrected_count_is_zero_when_gold_only_shifts_box_coordinates():
    votes = pd.DataFrame({"item": [*range(30)] * 3, "annotator": sorted("abc" * 30), "label": "oak"})
    offsets = np.random.default_rng(0).integers(8, size=(2, len(votes)))
    votes = votes.assign(x=10 + offsets[0], y=10 + offsets[1], width=50, height=40)
    gold = votes.head(12).drop(columns="annotator")
    before, after = lk.audit(votes, kind="box"), lk.audit(votes, kind="box", gold=gold)
    assert (before.items["label"] != after.items["label"]).loc[12:].any()
    assert after._report.count_corrected_labels() == 0
