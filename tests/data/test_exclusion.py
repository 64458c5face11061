import pandas as pd
import pytest

import labelkit as lk
from labelkit.data.exclusion import drop_annotators


def drop_last_annotator(rows, **options):
    return drop_annotators(lk.Annotations.from_wide(rows, kind="rating", **options), pd.Index([2]))


@pytest.mark.parametrize("off_scale_rating", [99, 1.5])
def test_drop_annotators_removes_ratings_that_only_they_gave(off_scale_rating):
    annotations = drop_last_annotator([[1, 2, off_scale_rating], [3, 3, 1]])
    assert annotations.classes.tolist() == annotations.values.tolist() == [1, 2, 3]
    assert annotations.to_frame()["label"].tolist() == [1, 2, 3, 3]


def test_drop_annotators_keeps_named_levels_that_only_they_gave():
    annotations = drop_last_annotator([["low", "high", "medium"]], order=["low", "medium", "high"])
    assert annotations.classes.tolist() == ["low", "medium", "high"]
    assert annotations.to_frame()["label"].tolist() == ["low", "high"]
