from pathlib import Path

import numpy as np
import pytest

import labelkit as lk
from tests.support import build_long_table

FIXTURE_PATH = Path(__file__).parents[2] / "fixtures" / "format-1" / "audit" / "history.npz"


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("counts", lambda values: values * np.nan),
        ("counts", lambda values: -values),
        ("scrutiny", lambda values: values[1:]),
        ("class_mass", lambda values: values * np.inf),
        ("residuals", lambda values: values[:2]),
        ("answer_annotator", lambda values: values + 100),
        ("answer_label", lambda values: values + 0.5),
        ("classes", lambda values: values[[0, 0, 0]]),
        ("counts", lambda values: values.astype(str)),
    ],
)
def test_load_raises_when_history_is_corrupt(name, damage, tmp_path):
    with np.load(FIXTURE_PATH) as archive:
        np.savez(tmp_path / "history.npz", **dict(archive) | {name: damage(archive[name])})
    with pytest.raises(lk.InputError, match="Cannot read the annotators' history"):
        lk.audit(build_long_table(("new", "careful", "cat")), previous=tmp_path)


def test_previous_accepts_identical_small_batch():
    votes = lk.Annotations.from_wide([["oak", "oak"], ["elm", "elm"]])
    assert lk.aggregate(votes, previous=lk.aggregate(votes)).labels.tolist() == ["oak", "elm"]
