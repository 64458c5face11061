import numpy as np
import pandas as pd
import pytest

import labelkit as lk
from tests.support import build_long_table, list_vote_triples


@pytest.mark.parametrize(
    "values",
    [
        ["b", "a"],
        [10, 3],
        [-5, 10**12],
        [("x", 1), ("x", 2)],
        [1, "1"],
        ["NA", "None"],
        ["007", "7"],
        [1.7, 1.0],
        [True, False],
    ],
)
def test_annotations_round_trip_any_hashable_value(values):
    rows = [(item, annotator, item) for item in values for annotator in values]
    round_trip = lk.Annotations.from_long(build_long_table(*rows)).to_frame().astype(object)
    assert sorted(map(repr, round_trip.itertuples(index=False, name=None))) == sorted(map(repr, rows))


def test_categorical_columns_ignore_unused_categories_and_their_order():
    frame = build_long_table((1, "a", "y"), (1, "b", "x"), (2, "a", None))
    frame["label"] = pd.Categorical(frame["label"], ["z", "y", "x"])
    assert list(lk.Annotations.from_long(frame).classes) == ["x", "y"]


def test_empty_label_is_skipped_and_adds_no_class():
    votes = lk.Annotations.from_long(
        build_long_table((1, "a", "x"), (1, "b", " "), (2, "a", None), (3, "a", "y"))
    )
    assert (len(votes), votes.skipped) == (2, {"empty label": 2})
    assert list(lk.aggregate(votes).labels.index) == [1, 3]


def test_repeats_share_one_vote_unless_counted():
    frame = build_long_table(*[(1, "a", "x")] * 3, (1, "b", "y"), (1, "c", "y"))
    assert lk.aggregate(frame, "majority").labels[1] == "y"
    assert lk.aggregate(lk.Annotations.from_long(frame, repeats="count"), "majority").labels[1] == "x"
    assert len(lk.Annotations.from_long(frame).to_frame()) == 5


def test_conflicting_repeats_split_the_vote():
    result = lk.aggregate(build_long_table((1, "a", "x"), (1, "a", "y"), (1, "b", "y")), "majority")
    assert result.probabilities.loc[1].tolist() == [0.25, 0.75]


def test_wide_equals_long():
    wide = pd.DataFrame({"a": [0, np.nan, 1], "b": [1, 1, np.nan]}, index=["p", "q", "r"])
    assert list_vote_triples(lk.Annotations.from_wide(wide)) == [
        ("p", "a", 0),
        ("p", "b", 1),
        ("q", "b", 1),
        ("r", "a", 1),
    ]


def test_from_wide_requires_missing_when_matrix_has_minus_one():
    matrix = np.array([[0, -1], [1, 1], [-1, 0]])
    assert list(lk.Annotations.from_wide(matrix, missing=-1).classes) == [0, 1]
    assert list(lk.Annotations.from_wide(matrix, missing=np.nan).classes) == [-1, 0, 1]
    assert list(lk.Annotations.from_wide([[-1, 1], [1, 1]]).classes) == [-1, 1]
    with pytest.raises(lk.InputError, match="missing=-1"):
        lk.Annotations.from_wide(matrix)


def test_array_rows_follow_a_wide_matrix_with_an_empty_row():
    votes = lk.Annotations.from_wide([[0, 1], [None, None], [0, 1]])
    probabilities = np.array([[0.9, 0.1], [0.5, 0.5], [0.1, 0.9]])
    assert lk.aggregate(votes, "majority", pred_probs=probabilities).labels.to_dict() == {0: 0, 2: 1}


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (build_long_table((1, "a", "x")).rename(columns={"item": "task"}), "'task'"),
        (build_long_table((1, "a", "x"), (None, "b", "x")), "item is empty on 1 row"),
        (build_long_table((1, None, "x")), "annotator is empty"),
        (build_long_table(), "no votes"),
        (build_long_table((1, "a", ["x", "y"])), "single value"),
        (build_long_table(*[(i, "a", i) for i in range(5_001)]), "limit is 5,000"),
        ([[1, 2, 3]], "DataFrame"),
    ],
)
def test_invalid_table_error_names_cause(frame, message):
    with pytest.raises(lk.InputError, match=message):
        lk.aggregate(frame)
