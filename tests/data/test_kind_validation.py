"""Functions that take one class per row reject numbers, label sets and tag sequences."""

import numpy as np
import pandas as pd
import pytest

import labelkit as lk
from labelkit.data.kind_validation import validate_class_objects
from labelkit.io.item_tables.labels import read_item_labels

ROW_COUNT = 600
FEATURES = pd.DataFrame(np.random.default_rng(0).normal(size=(ROW_COUNT, 2)), columns=["x", "y"])


def repeat_labels(labels):
    return pd.Series([labels[row % len(labels)] for row in range(ROW_COUNT)], name="label")


OTHER_KINDS = {
    "half stars": repeat_labels([1.0, 1.5, 4.5]),
    "ages": repeat_labels(range(18, 80)),
    "prices": repeat_labels(np.random.default_rng(0).integers(1000, 9000, ROW_COUNT)),
    "joined": repeat_labels(["a|b", "a", "b"]),
    "spaced": repeat_labels(["a b", "a c", "b c", "a", "b", "c"]),
    "lists": repeat_labels([["a", "b"], ["a"], []]),
    "tuples": repeat_labels([("a", "b"), ("a",)]),
    "tags": repeat_labels(["O B-PER I-PER", "O O"]),
}
# `clean` detects their kind, which the kind's tests cover.
LABEL_SET_KINDS = {"joined", "lists", "tuples"}
CLEANED_KINDS = {"half stars", "ages", "prices", *LABEL_SET_KINDS}


@pytest.mark.parametrize("name", OTHER_KINDS)
def test_class_functions_reject_other_kinds(name, tmp_path):
    labels, path = OTHER_KINDS[name], tmp_path / "table.csv"
    FEATURES.assign(label=labels).to_csv(path, index=False)
    cleaning_calls = (
        lambda: lk.clean(FEATURES.assign(label=labels)),
        lambda: lk.clean(path),
        lambda: lk.find_label_issues(labels, features=FEATURES),
        lambda: lk.evaluate(labels, labels),
        lambda: lk.evaluate(path, path),
    )
    for call in (
        *(() if name in CLEANED_KINDS else cleaning_calls),
        lambda: lk.CleanClassifier().fit(FEATURES, labels),
        *(() if name in LABEL_SET_KINDS else [lambda: lk.CrowdTeacher().fit(FEATURES, labels)]),
    ):
        with pytest.raises(lk.InputError, match=r"look like .* If each distinct label is a class"):
            call()


@pytest.mark.parametrize(
    "classes",
    [
        range(77),
        range(100, 3000, 100),
        [1.0, 2.0],
        ["250.01", "401.9"],
        ["Paris, France", "Paris, Texas", "Yes, partly", "Yes"],
        ["good", "very good", "bad", "very bad", "not bad"],
        ["O", "B-PER", "I-PER"],
        [("floor", 1), ("floor", 2)],
    ],
)
def test_validate_class_objects_accepts_classes(classes):
    validate_class_objects(repeat_labels(classes))


@pytest.mark.parametrize("name", ["half stars", "ages", "joined", "tags"])
def test_validation_is_skipped_when_labels_are_stated_as_classes(name, tmp_path):
    labels, path = OTHER_KINDS[name], tmp_path / "labels.csv"
    labels.rename_axis("item").to_csv(path)
    assert not lk.evaluate(labels, labels, kind="choice").errors.any()
    assert len(lk.evaluate(path, path, kind="choice").by_class) == labels.nunique()
    validate_class_objects(labels.astype("category"))
    validate_class_objects(read_item_labels(path, kind="choice")["label"])  # as `train` passes them on
