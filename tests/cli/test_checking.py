import json
from pathlib import Path

import pandas as pd
import pytest
from sklearn.datasets import load_iris

from labelkit.report.findings.common import Finding, quote_name, replace_table_extensions
from tests.support import run

VOTES_PATH = Path(__file__).parents[1] / "fixtures" / "format-1" / "votes.csv"


@pytest.mark.parametrize("command", [("audit", VOTES_PATH), ("clean", "iris.csv", "--label", "target")])
def test_random_gold_option_is_repeatable(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    load_iris(as_frame=True).frame.to_csv("iris.csv", index=False)
    run(*command, "--out", "first")
    random_sample = pd.read_csv("first/spot_check.csv")[["item"]]
    random_sample["label"] = json.loads(Path("first/summary.json").read_text("utf-8"))["classes"][0]
    random_sample[:5].to_csv("a.csv", index=False)
    random_sample[5:12].to_csv("b.csv", index=False)
    run(*command, "--random-gold", "a.csv", "--random-gold", "b.csv", "--out", "second")
    assert json.loads(Path("second/summary.json").read_text("utf-8"))["random_checks"] == 12


def test_humans_option_splits_at_commas(tmp_path):
    *humans, judge = pd.read_csv(VOTES_PATH)["annotator"].unique()
    result = run("audit", VOTES_PATH, "--humans", ", ".join(humans), "--out", tmp_path)
    assert result.exit_code == 0, result.output
    assert pd.read_csv(tmp_path / "judges.csv").iloc[:, 0].tolist() == [judge]


def test_findings_name_parquet_tables_with_parquet_format(tmp_path):
    result = run("audit", VOTES_PATH, "--format", "parquet", "--out", tmp_path)
    for text in (result.output, (tmp_path / "report.html").read_text("utf-8")):
        assert "next_to_check.parquet" in text
        assert "next_to_check.csv" not in text


def test_table_extension_is_not_replaced_in_quoted_names():
    finding = Finding("", f"Retrain {quote_name('ann.csv')}. See annotators.csv.", "")
    [replaced] = replace_table_extensions([finding], "parquet")
    assert replaced.step == "Retrain “ann.csv”. See annotators.parquet."
