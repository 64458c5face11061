"""`--kind` and `--missing` resolve ambiguous labels in `clean` and `train`."""

import numpy as np
import pandas as pd

import labelkit as lk
from tests.support import run


def test_clean_and_train_accept_decimal_codes_with_kind_and_missing(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    codes = np.tile(["1.1", "1.10", "2.1", "unknown"], 30)
    table = pd.DataFrame({"x": np.random.default_rng(0).normal(np.arange(120) % 4, 0.6), "label": codes})
    table.to_csv("table.csv", index_label="item")
    missing, kind = ("--missing", "unknown"), ("--kind", "choice")
    for command in (
        ("clean", "table.csv", "--out", "cleaned"),
        ("train", "table.csv", "--features", "table.csv", "--epochs", 1, "--out", "model"),
    ):
        assert run(*command, *missing).exit_code == 2
        assert run(*command, *missing, *kind).exit_code == 0
    assert list(lk.CrowdTeacher.load("model").classes_) == ["1.1", "1.10", "2.1"]
    assert set(pd.read_csv("cleaned/classes.csv", dtype=str).iloc[:, 0]) == {"1.1", "1.10", "2.1"}
    numbers = table.assign(label=np.arange(120) % 4 + 0.5)
    assert list(lk.clean(numbers, kind="choice").issues.classes) == [0.5, 1.5, 2.5, 3.5]
