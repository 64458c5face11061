import pickle

import numpy as np
import pandas as pd
import pytest

import labelkit as lk
from labelkit.data.annotations import to_annotations


def build_votes(labels, **options):
    frame = pd.DataFrame({"item": range(len(labels)), "annotator": "ann", "label": labels})
    return lk.Annotations.from_long(frame, **options)


def list_answers(annotations):
    return annotations.to_frame()["label"].tolist()


@pytest.mark.parametrize(
    ("labels", "options", "classes", "values"),
    [
        ([0.7, None, 0.25, 1.0], {}, [0.25, 0.7, 1.0], [0.25, 0.7, 1.0]),
        ([10, 2, 9], {"kind": "rating"}, [2, 9, 10], [2, 9, 10]),
        (
            pd.Categorical(["high", "low"], ["low", "mid", "high"], True),
            {},
            ["low", "mid", "high"],
            [1, 2, 3],
        ),
        (["good", "bad"], {"order": ["bad", "good"]}, ["bad", "good"], [1, 2]),
        ([1, 5], {"order": [5, 3, 1]}, [5, 3, 1], [1, 2, 3]),
        (["10 - best", "2 - poor"], {"kind": "rating"}, ["2 - poor", "10 - best"], [2, 10]),
    ],
)
def test_rating_levels_are_ascending(labels, options, classes, values):
    actual = build_votes(labels, **options)
    assert (actual.kind, list(actual.classes), list(actual.values)) == ("rating", classes, values)
    assert list_answers(actual) == list(pd.Series(labels).dropna())


@pytest.mark.parametrize(
    "labels",
    [
        [1.0, 2.0, None],
        [1, 2],
        ["Yes", "Yes, partly", "No", "No, never"],
        ["pet|cat", "pet|dog"],
        [("floor", 1)],
    ],
)
def test_detection_returns_choice_for_class_labels(labels):
    assert build_votes(labels).kind == "choice"


def test_ratings_are_exempt_from_class_limit():
    assert len(build_votes(np.random.default_rng(0).random(6000)).classes) == 6000


@pytest.mark.parametrize("collect", [set, list, tuple, frozenset, np.array])
def test_empty_set_differs_from_missing_answer(collect):
    actual = build_votes([collect(["b", "a"]), collect([]), None, collect(["a", "b"]), "a"])
    assert (actual.kind, actual.skipped) == ("multilabel", {"empty label": 1})
    assert list_answers(actual) == [("a", "b"), (), ("a", "b"), ("a",)]


def test_joined_text_is_multilabel_or_warns_when_ambiguous():
    assert list_answers(build_votes(["b|a", "a", "b", None])) == [("a", "b"), ("a",), ("b",), ()]
    with pytest.warns(lk.InputWarning, match="kind="):
        assert build_votes(["a|b", "a", "c"]).kind == "choice"


def test_rows_with_one_positive_label_merge_into_sets():
    frame = pd.DataFrame({"item": [1, 1, 1], "annotator": ["ann", "ann", "bob"], "label": ["y", "x", "y"]})
    actual = lk.Annotations.from_long(frame, kind="multilabel")
    assert (list_answers(actual), actual.skipped) == ([("x", "y"), ("y",)], {})


def test_from_wide_encodes_each_kind():
    assert list_answers(lk.Annotations.from_wide([[["b", "a"], None], [[], ["a"]]])) == [
        ("a", "b"),
        (),
        ("a",),
    ]
    assert list_answers(lk.Annotations.from_wide([[["a"], ["b"]]])) == [("a",), ("b",)]
    assert list(lk.Annotations.from_wide([[0.5, -1], [2, 1]], missing=-1).values) == [0.5, 1, 2]
    levels = pd.CategoricalDtype(["low", "high"], ordered=True)
    matrix = pd.DataFrame({"ann": ["high", "low"], "bob": ["high", None]}, dtype=levels)
    assert list(lk.Annotations.from_wide(matrix).classes) == ["low", "high"]


@pytest.mark.parametrize(
    "labels",
    [[("b", "a"), ("a", "b")], [0.5, 1.5], ["b|a", "a", "b"], pd.Categorical(["b", "a"], ["b", "a"], True)],
)
def test_aggregate_takes_any_hashable_labels_as_classes(labels):
    frame = pd.DataFrame({"item": range(len(labels)), "annotator": "ann", "label": labels})
    for given in (frame, pickle.loads(pickle.dumps(lk.Annotations.from_long(frame)))):
        result = lk.aggregate(given, "majority")
        assert result.labels.tolist() == list(labels)
        assert list(result.probabilities) == sorted(labels)


def test_as_kind_preserves_repeats():
    frame = pd.DataFrame({"item": 1, "annotator": "ann", "label": ["10", "9", "9"]})
    for repeats, weights in [("share", [2 / 3, 1 / 3]), ("count", [2, 1])]:
        actual = to_annotations(lk.Annotations.from_long(frame, repeats=repeats), "rating")
        assert list(actual.values) == [9, 10]
        np.testing.assert_allclose(actual.votes.weight, weights)


def test_from_long_combines_several_item_columns():
    frame = pd.DataFrame(
        {"doc": [2, 1, 1], "system": ["a", "b", "a"], "annotator": "ann", "label": list("xyz")}
    )
    actual = lk.Annotations.from_long(frame, item=["doc", "system"])
    assert list(zip(actual.items, list_answers(actual), strict=True)) == [
        ((1, "a"), "z"),
        ((1, "b"), "y"),
        ((2, "a"), "x"),
    ]


@pytest.mark.parametrize(
    ("left", "right", "winners"),
    [
        ([1, 2, 1], [2, 1, 3], [1, 1, None]),
        (list("ABA"), list("BAC"), ["A", "A", "tie"]),
        (list("pqp"), list("qpr"), ["left", "right", "tie (bothbad)"]),
    ],
)
def test_from_pairs_accepts_winner_name_or_side(left, right, winners):
    frame = pd.DataFrame({"annotator": "ann", "left": left, "right": right, "label": winners})
    actual = lk.Annotations.from_pairs(frame)
    assert (actual.kind, list(actual.classes)) == ("pair", ["left", "right", "tie"])
    assert actual.compared.index.equals(actual.items)
    rows = actual.to_frame()[["left", "right", "label"]].itertuples(index=False, name=None)
    assert sorted(rows) == sorted(zip(left, right, ["left", "right", "tie"], strict=True))


def test_repeated_comparisons_count_separately_across_prompts():
    frame = pd.DataFrame(
        {"annotator": "j", "left": "p", "right": "q", "label": list("ppq"), "prompt": [1, 2, 3]}
    )
    assert lk.Annotations.from_pairs(frame).votes.weight.tolist() == [2, 1]
    assert list(lk.Annotations.from_pairs(frame, item="prompt").items) == [1, 2, 3]
    with pytest.raises(lk.InputError, match="neither of the two candidates on 1 row: 2"):
        lk.Annotations.from_pairs(frame.assign(label=list("ppz")))


@pytest.mark.parametrize(
    ("labels", "options", "message"),
    [
        (["good", "bad"], {"kind": "rating"}, "'bad', 'good' are not numbers"),
        (["good", "bad"], {"order": ["bad"]}, "lacks 'good'"),
        ([0.5, np.inf], {}, "infinite"),
        ([1], {"kind": "score"}, "kind must be"),
        ([1], {"kind": "choice", "order": [1]}, "An order is for ratings"),
        ([[["a"]]], {}, "label must be a single value"),
    ],
)
def test_invalid_answers_error_names_cause(labels, options, message):
    with pytest.raises(lk.InputError, match=message):
        build_votes(labels, **options)
