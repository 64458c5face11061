import csv
import errno
from pathlib import Path

import pandas as pd
import pytest

import labelkit as lk
from labelkit.io.item_tables.labels import read_item_labels
from labelkit.io.output import files as output
from tests.support import build_long_table

FORMULA_CELLS = ["=1+1", "+cmd", "-2+3", "@x", "'=quoted", "-1", 'a "b",\nc']


@pytest.fixture
def audit(blob_votes):
    return lk.audit(blob_votes)


def read_files(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


def test_csv_output_escapes_formulas_and_round_trips(tmp_path):
    labels = dict(zip(FORMULA_CELLS, ["=A1", "-1"] * 4, strict=False))
    lk.audit(
        build_long_table(
            *[(item, annotator, label) for item, label in labels.items() for annotator in ("@a", "=b")]
        )
    ).save(tmp_path)
    for path in tmp_path.glob("*.csv"):
        with path.open(newline="") as file:
            assert all(
                cell == "-1" or cell[:1] not in tuple("=+-@") for row in csv.reader(file) for cell in row
            )
    assert read_item_labels(tmp_path / "curated.csv")["label"].to_dict() == labels


def test_parquet_output_round_trips_exactly(tmp_path):
    result = lk.audit(
        build_long_table(("007", "a", "=x"), ("007", "b", "1"), ("7", "a", "1"), ("7", "b", "1"))
    )
    result.save(tmp_path, "parquet")
    pd.testing.assert_frame_equal(
        pd.read_parquet(tmp_path / "items.parquet").set_index("item"), result.items, check_exact=True
    )


def test_save_replaces_only_generated_files(tmp_path, audit):
    audit.save(tmp_path)
    (tmp_path / "notes.txt").write_text("mine")
    audit.save(tmp_path, "parquet")
    assert not list(tmp_path.glob("*.csv"))
    assert (tmp_path / "notes.txt").read_text() == "mine"


@pytest.mark.parametrize("name", ["items.csv", "summary.json"])
@pytest.mark.parametrize("has_previous_output", [False, True])
def test_save_raises_when_file_is_user_written_or_modified(tmp_path, audit, name, has_previous_output):
    if has_previous_output:
        audit.save(tmp_path)
    (tmp_path / name).write_text("mine")
    before = read_files(tmp_path)
    with pytest.raises(lk.InputError, match="did not write it"):
        audit.save(tmp_path)
    assert read_files(tmp_path) == before


def test_save_raises_when_output_is_input(tmp_path, audit, blob_votes):
    audit.save(tmp_path)
    with pytest.raises(lk.InputError, match="is an input"):
        lk.audit(blob_votes, gold=tmp_path / "curated.csv").save(tmp_path)


@pytest.mark.parametrize("failing_step", ["write", "move"])
def test_save_keeps_previous_output_when_write_fails(tmp_path, audit, blob_votes, monkeypatch, failing_step):
    audit.save(tmp_path)
    before, move = read_files(tmp_path), Path.replace

    def raise_disk_full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    if failing_step == "write":
        monkeypatch.setattr(output, "write_json", raise_disk_full)
    else:
        monkeypatch.setattr(
            Path,
            "replace",
            lambda a, b: raise_disk_full() if a.name == b.name == "curated.csv" else move(a, b),
        )
    with pytest.raises(lk.InputError, match="No space left"):
        lk.audit(blob_votes[:500]).save(tmp_path)
    assert read_files(tmp_path) == before


def test_save_raises_when_directory_has_other_command_output(tmp_path, audit, blobs):
    audit.save(tmp_path)
    with pytest.raises(lk.InputError, match="results of `labelkit audit`"):
        lk.evaluate(blobs[1], blobs[1]).save(tmp_path)


def test_audit_excludes_gold_and_output_inside_votes_directory(tmp_path, blobs, blob_votes):
    blob_votes.to_csv(tmp_path / "votes.csv", index=False)
    blobs[1][:10].rename("label").to_csv(tmp_path / "gold.csv")
    for _ in range(2):
        result = lk.audit(tmp_path, gold=tmp_path / "gold.csv")
        result.save(tmp_path / "out")
        assert result.summary["votes"] == len(blob_votes)
