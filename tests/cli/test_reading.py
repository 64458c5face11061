import os
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd

from tests.support import run

INPUT_DIRECTORY = Path(__file__).parents[1] / "fixtures" / "inputs"


def test_inspect_shows_each_question_and_writes_nothing(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    output = run("inspect", shutil.copy(INPUT_DIRECTORY / "question_column.csv", tmp_path)).output
    for line in (
        "mood: 18 votes, 6 items, 3 annotators",
        "Kind: choice",
        "delivery (",
        "item = 'item'",
        "w2",
    ):
        assert line in output
    assert [path.name for path in tmp_path.iterdir()] == ["question_column.csv"]
    assert "3 candidates" in run("inspect", INPUT_DIRECTORY / "arena.csv").output
    assert "price (47)" in run("inspect", INPUT_DIRECTORY / "comma_joined.csv").output
    assert (
        "labelkit clean"
        in run("inspect", INPUT_DIRECTORY / "text_without_ids.csv", "--label", "category").output
    )


def test_labels_are_escaped_when_stdout_cannot_encode_them():
    command = [sys.executable, "-m", "labelkit", "inspect", INPUT_DIRECTORY / "greek_labels_utf8.csv"]
    result = subprocess.run(
        command, env=os.environ | {"PYTHONIOENCODING": "cp1252"}, capture_output=True, check=True
    )
    assert rb"\u03b8" in result.stdout


def test_clean_train_predict_evaluate_accept_table_without_ids(tmp_path):
    table, cleaned, model = tmp_path / "table.csv", tmp_path / "clean/cleaned.csv", tmp_path / "model"
    rows = pd.read_csv(INPUT_DIRECTORY / "text_without_ids.csv").replace("fee", "£")
    rows.to_csv(table, index=False, encoding="cp850")
    for command in (
        ["clean", table, "--label", "category", "--out", cleaned.parent],
        ["train", cleaned, "--features", cleaned, "--label", "category", "--out", model],
        ["predict", model, table, "--out", tmp_path / "p.csv"],
        ["evaluate", tmp_path / "p.csv", "--truth", table, "--features", table, "--out", tmp_path / "scores"],
    ):
        result = run(*command, "--encoding", "cp850")
        assert result.exit_code == 0, result.output
    assert (pd.read_csv(tmp_path / "p.csv")["label"] == rows["category"]).mean() > 0.9
