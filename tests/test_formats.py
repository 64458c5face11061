"""Stored files of every released format still load. The fixtures are simulated, and never regenerated."""

import shutil
from pathlib import Path

import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import labelkit as lk
from tests.support import build_long_table, run

FORMAT_DIRECTORIES = sorted((Path(__file__).parent / "fixtures").glob("format-*"))


@pytest.fixture
def stored_directory(request, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(request.param, tmp_path / "stored_directory"))


def parametrize_formats_with(name):
    directories = [directory for directory in FORMAT_DIRECTORIES if (directory / name).exists()]
    return pytest.mark.parametrize(
        "stored_directory", directories, ids=lambda directory: directory.name, indirect=True
    )


def test_fixture_exists_for_each_format_version():
    from labelkit.consensus.annotators import history
    from labelkit.io.output import files as output
    from labelkit.training import storage

    assert len(FORMAT_DIRECTORIES) == max(module.FORMAT_VERSION for module in (history, output, storage))


@parametrize_formats_with("text-model")
@pytest.mark.usefixtures("stored_directory", "english")
def test_stored_encoder_model_reproduces_predictions():
    assert run("predict", "text-model", "texts.csv", "--out", "new.csv").exit_code == 0
    # Integer arithmetic differs a little between processors.
    assert_frame_equal(pd.read_csv("new.csv"), pd.read_csv("text-predictions.csv"), atol=0.03)


@parametrize_formats_with("model")
@pytest.mark.usefixtures("stored_directory")
def test_stored_model_reproduces_predictions():
    assert run("predict", "model", "features.csv", "--out", "new.csv").exit_code == 0
    assert_frame_equal(pd.read_csv("new.csv"), pd.read_csv("predictions.csv"), atol=1e-5)


@parametrize_formats_with("rating-model")
@pytest.mark.parametrize("kind", ["rating", "multilabel"])
@pytest.mark.usefixtures("stored_directory")
def test_stored_model_of_other_kind_reproduces_predictions(kind):
    assert run("predict", f"{kind}-model", "features.csv", "--out", "new.csv").exit_code == 0
    assert_frame_equal(pd.read_csv("new.csv"), pd.read_csv(f"{kind}-predictions.csv"), atol=1e-5)


@parametrize_formats_with("audit")
@pytest.mark.usefixtures("stored_directory")
def test_stored_audit_supports_previous_train_and_overwrite():
    batch = build_long_table(("new", "careful", "cat"), ("new", "guessing", "ant"))
    assert lk.audit(batch, previous="audit").items.loc["new", "label"] == "cat"
    assert (
        run("train", "audit/curated.csv", "--features", "features.csv", "--epochs", 1, "--out", "m").exit_code
        == 0
    )
    assert run("audit", "votes.csv", "--out", "audit").exit_code == 0


@pytest.mark.parametrize("stored_directory", FORMAT_DIRECTORIES[1:2], indirect=True)
@pytest.mark.usefixtures("stored_directory")
def test_stored_batch_is_detected_as_duplicate():
    repeated = lk.audit("votes.csv", previous="audit")
    assert_frame_equal(repeated.items, lk.audit("votes.csv").items)
    assert not any("no record" in note for note in repeated.notes)
    assert any("no record" in note for note in lk.audit(pd.read_csv("votes.csv")[5:], previous="audit").notes)
