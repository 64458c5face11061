"""`train` reads the labels in cleaned.csv as `clean` read them in its input."""

import numpy as np
import pandas as pd
import pytest

import labelkit as lk
from labelkit.data.registry import get_kind
from labelkit.workflows.train import train_model


@pytest.mark.parametrize(
    ("cells", "missing", "expected"),
    [
        (['"yes"', '"no"', "NA"], None, ["yes", "no", None]),
        (['"EU"', '"NA"', "NA"], None, ["EU", "NA", None]),
        (['"EU"', '"NA"'], None, ["EU", "NA"]),
        (["yes", "no", "unknown"], "unknown", ["yes", "no", None]),
    ],
)
def test_trainer_reads_same_missing_labels_as_clean(tmp_path, cells, missing, expected):
    values = np.random.default_rng(0).normal(size=60)
    rows = [f'"r{row}",{value:.3f},{cells[row % len(cells)]}' for row, value in enumerate(values)]
    (tmp_path / "table.csv").write_text("\n".join(['"item","x","label"', *rows]))
    lk.clean(tmp_path / "table.csv", missing=missing).save(tmp_path / "out")
    table = get_kind("choice").trainer.read_labels(
        tmp_path / "out/cleaned.csv", item=None, column=None, kind=None, missing=None, encoding=None
    )
    labels = table["label"].head(len(cells))
    assert [None if pd.isna(label) else label for label in labels] == expected


def test_missing_number_is_written_as_empty_cell(tmp_path):
    values = np.random.default_rng(0).normal(size=60)
    table = pd.DataFrame({"x": values, "label": np.where(np.arange(60) < 3, -99, values.round(1))})
    table.to_csv(tmp_path / "table.csv", index=False)
    cleaning = lk.clean(tmp_path / "table.csv", kind="rating", missing="-99.0")
    cleaning.save(tmp_path / "out")
    assert pd.read_csv(tmp_path / "out/cleaned.csv")["label"].isna().tolist() == [True] * 3 + [False] * 57


def test_train_defaults_to_features_in_cleaned_file(tmp_path):
    pytest.importorskip("torch")
    values = np.random.default_rng(0).normal(size=60)
    pd.DataFrame({"x": values, "label": ["yes", "no"] * 30}).to_csv(tmp_path / "table.csv", index=False)
    lk.clean(tmp_path / "table.csv").save(tmp_path / "out")
    assert train_model(tmp_path / "out", None, tmp_path / "model", epochs=1).item_count == 60
    with pytest.raises(lk.InputError, match="Pass --features"):
        train_model(tmp_path / "table.csv", None, tmp_path / "model")


def test_clean_has_no_note_on_features_without_feature_columns():
    labels = pd.DataFrame({"label": ["cat"] * 30 + ["dog"] * 30})
    cleaning = lk.clean(labels, pred_probs=np.repeat([[0.9, 0.1], [0.1, 0.9]], [29, 31], axis=0))
    assert not any("usable column" in note for note in cleaning.issues.notes)
