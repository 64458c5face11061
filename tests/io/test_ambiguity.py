"""Missing-value markers, decimal codes, separators and exports: each is read correctly, or rejected with an option."""

import csv
import json

import numpy as np
import pandas as pd
import pytest

import labelkit as lk
from labelkit.io.item_tables.labelled_table import read_labelled_table
from labelkit.io.item_tables.labels import read_item_labels
from labelkit.io.layouts.extract import ReadOptions

ANNOTATORS = ["ann", "bob", "cy"]


@pytest.fixture
def write_rows(tmp_path):
    def write_rows(header, rows, name="votes.csv"):
        path = tmp_path / name
        path.write_text("\n".join([header, *(",".join(map(str, row)) for row in rows)]) + "\n")
        return path

    return write_rows


@pytest.fixture
def write_votes(write_rows):
    """Write an items × annotators matrix of raw cells in the long or the wide layout."""

    def write_votes(matrix, layout="long", quote=""):
        names = [f"{quote}{name}{quote}" for name in ["item", "annotator", "label", *ANNOTATORS]]
        if layout == "wide":
            return write_rows(
                ",".join([names[0], *names[3:]]), [(item, *row) for item, row in enumerate(matrix)]
            )
        rows = [
            (item, names[3 + index], cell)
            for item, row in enumerate(matrix)
            for index, cell in enumerate(row)
        ]
        return write_rows(",".join(names[:3]), rows)

    return write_votes


def build_matrix(classes, marker=None):
    """Unanimous votes on 60 items, of which one vote per item is `marker` if that is given."""
    return [
        [marker if marker and index == item // 20 else classes[item % len(classes)] for index in range(3)]
        for item in range(60)
    ]


@pytest.mark.parametrize("layout", ["long", "wide"])
@pytest.mark.parametrize(
    ("classes", "marker", "quote", "expected"),
    [
        (['"cat"', '"dog"'], "NA", '"', ["cat", "dog"]),
        (['"EU"', '"NA"'], "NA", '"', ["EU", "NA"]),
        (['"a"', '"b"', '"a,NA,b"', '"NA"'], "NA", '"', [("NA",), ("NA", "a", "b"), ("a",), ("b",)]),
        (["cat", "dog"], "#N/A", "", ["cat", "dog"]),
        ([0, 1], "NULL", "", [0, 1]),
        ([-1, 0, 1], "NA", "", [-1, 0, 1]),
        (["1.0", "2.0"], "nan", "", [1, 2]),
        ([0.5, 1, 1.5], "NA", "", [0.5, 1, 1.5]),
        (["TRUE", "FALSE"], "NA", "", ["FALSE", "TRUE"]),
    ],
)
def test_marker_is_missing_where_file_shows_it(write_votes, layout, classes, marker, quote, expected):
    votes = lk.read_annotations(write_votes(build_matrix(classes, marker), layout, quote))
    assert (list(votes.classes), len(votes), votes.skipped) == (expected, 120, {"missing value": 60})


@pytest.mark.parametrize(
    ("layout", "marker"), [("wide", "NA"), ("wide", "None"), ("long", "NULL"), ("long", "nan")]
)
def test_ambiguous_marker_is_rejected_and_option_states_either_meaning(write_votes, layout, marker):
    path = write_votes(build_matrix(["cat", "dog"], marker), layout)
    with pytest.raises(lk.InputError, match=f'--missing="{marker}"'):
        lk.read_annotations(path)
    assert list(lk.read_annotations(path, missing=marker).classes) == ["cat", "dog"]
    assert set(lk.read_annotations(path, missing="").classes) == {"cat", "dog", marker}


def test_marker_is_class_where_annotators_agree_or_empty_cells_are_missing(write_votes):
    matrix = build_matrix(["EU", "NA", "None", "SA"])
    assert list(lk.read_annotations(write_votes(matrix)).classes) == ["EU", "NA", "None", "SA"]
    matrix[0][0] = ""
    assert list(lk.read_annotations(write_votes(matrix, "wide")).classes) == ["EU", "NA", "None", "SA"]


def test_error_value_is_not_an_item_id(write_rows):
    with pytest.raises(lk.InputError, match="item is empty"):
        lk.read_annotations(write_rows("item,annotator,label", [(1, "ann", "cat"), ("#N/A", "bob", "dog")]))


def test_missing_winner_is_skipped(write_rows):
    rows = [
        (ANNOTATORS[row % 3], f"m{row % 4}", f"m{4 + row % 5}", "left" if row % 3 else "NA")
        for row in range(40)
    ]
    assert len(lk.read_annotations(write_rows("annotator,left,right,winner", rows))) == 26


def test_cluster_reader_drops_markers(write_votes):
    shards = pytest.importorskip("labelkit.distributed.shards")
    path = write_votes(build_matrix(['"cat"', '"dog"'], "NA"), "wide", '"')
    assert set(shards.read_shard(shards.FileShard(path), ReadOptions())[0].votes["label"]) == {"cat", "dog"}


def test_marker_in_label_column_and_gold(write_rows):
    path = write_rows("item,label", enumerate(["cat", "dog", "NA"]))
    with pytest.raises(lk.InputError, match="--missing"):
        read_labelled_table(path, None, None, exact_labels=False)
    assert read_labelled_table(path, None, None, exact_labels=False, missing="NA").labels.count() == 2
    assert read_item_labels(path, missing="")["label"].count() == 3
    assert read_item_labels(path, classes=pd.Index(["cat", "dog"]))["label"].count() == 2
    assert read_item_labels(path, classes=pd.Index(["NA", "cat", "dog"]))["label"].count() == 3
    assert (
        read_item_labels(path, classes=pd.Index([("cat",), ("dog",)]), kind="multilabel")["label"].count()
        == 2
    )
    assert len(lk.evaluate(pd.Series(["cat", "dog", "dog"]), path, missing="NA").errors) == 2

    path = write_rows('"item","label"', enumerate(['"EU"', '"NA"', "NA"]))
    table = read_labelled_table(path, None, None, exact_labels=False)
    assert (table.labels.dropna().tolist(), table.raw_table["label"].tolist()) == (
        ["EU", "NA"],
        ["EU", "NA", "NA"],
    )


@pytest.mark.parametrize(
    "codes",
    [
        ["250.0", "250.00", "250.01", "401.9"],
        ["1.1", "1.10", "1.2", "2.1"],
        ["1.1", "1.2", "1.3"],
        ["1", "1.1", "1.2", "2", "2.1", "3"],
    ],
)
def test_decimal_codes_are_rejected_and_never_merged(write_votes, codes):
    path = write_votes(build_matrix(codes))
    for source in (path, pd.read_csv(path)):
        with pytest.raises(lk.InputError, match="--kind choice or --kind rating"):
            lk.audit(source)
    assert list(lk.read_annotations(path, kind="choice").classes) == codes
    assert lk.read_annotations(path, kind="rating").kind == "rating"


@pytest.mark.parametrize(
    "ratings",
    [
        [1, 2.5, 3, 7.5],
        [0.1, 0.7, 0.85, 0.9],
        [1, 1.33, 1.67, 2, 2.33],
        np.random.default_rng(0).normal(9, 2, 60),
    ],
)
def test_decimal_scales_remain_ratings(write_votes, ratings):
    matrix = build_matrix(ratings) if len(ratings) < 60 else np.reshape(ratings, (20, 3))
    assert lk.read_annotations(write_votes(matrix)).kind == "rating"


@pytest.mark.parametrize("separator", ["|", ";"])
@pytest.mark.parametrize("odd_cell", ['"cat\ndog"', "\"['cat', 'dog']\"", "cat|dog", "cat;dog"])
def test_one_odd_cell_leaves_other_label_sets_unchanged(write_votes, separator, odd_cell):
    matrix = build_matrix([f"cat{separator}dog", "cat", "dog", "bird", f"dog{separator}bird", ""])
    expected = lk.read_annotations(write_votes(matrix)).to_frame()
    matrix[0][0] = odd_cell
    assert len(expected) == 180
    pd.testing.assert_frame_equal(lk.read_annotations(write_votes(matrix)).to_frame(), expected)


@pytest.mark.parametrize("format_tags", [" ".join, "|".join, json.dumps])
def test_audit_refuses_tag_sequences(tmp_path, format_tags):
    sequences = [["O", "B-PER", "I-PER", "O"], ["O", "O"], ["B-LOC", "O"]]
    votes = pd.DataFrame({"item": [0, 0, 1], "annotator": ["a", "b", "a"], "label": sequences})
    votes.assign(label=votes["label"].map(format_tags)).to_csv(
        tmp_path / "v.csv", index=False, quoting=csv.QUOTE_ALL
    )
    for source in (votes, tmp_path / "v.csv"):
        with pytest.raises(lk.InputError, match="BIO tags"):
            lk.audit(source)
    assert len(lk.read_annotations(tmp_path / "v.csv", kind="choice").classes) == 3


def write_export(path, tasks):
    records = [
        {
            "id": index,
            "data": data,
            "annotations": [{"completed_by": user, "result": result} for user in (1, 2)],
        }
        for index, (data, result) in enumerate(tasks)
    ]
    path.write_text(json.dumps(records))
    return path


@pytest.mark.parametrize(
    ("keys", "target"),
    [(("left", "right"), "t1,t2"), (("model_a", "model_b"), "text_a,text_b"), (("y", "x"), "y,x")],
)
def test_label_studio_pairwise_export_is_ranked(tmp_path, keys, target):
    tasks = [
        (
            {
                "text_a": f"a{left}{right}",
                "text_b": f"b{left}{right}",
                keys[0]: f"m{left}",
                keys[1]: f"m{right}",
            },
            [
                {
                    "from_name": "q",
                    "to_name": target,
                    "value": {"selected": "left" if left > right else "right"},
                }
            ],
        )
        for left in range(4)
        for right in range(4)
        if left != right
    ]
    scores = lk.aggregate_pairs(lk.read_annotations(write_export(tmp_path / "export.json", tasks))).scores
    assert scores["score"].sort_values().index.tolist() == ["m0", "m1", "m2", "m3"]


def test_label_studio_spans_beside_choices_are_named(tmp_path):
    result = [
        {"from_name": "topic", "value": {"choices": ["sport"]}},
        {"from_name": "entities", "value": {"start": 0, "end": 3, "labels": ["PER"]}},
    ]
    votes = lk.read_annotations(write_export(tmp_path / "export.json", [({"text": "Ann ran"}, result)]))
    assert "Left out, as spans, regions or free text: 'entities'." in votes.notes
