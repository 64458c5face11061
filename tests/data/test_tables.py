"""Tables of other libraries give the same results as pandas, and integer column names are matched as names."""

import datasets
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import labelkit as lk
from labelkit.data.alignment import to_features
from labelkit.io.item_tables.labelled_table import build_labelled_table
from tests.support import list_vote_triples, sample_truth, simulate_probabilities

assert_same = pd.testing.assert_frame_equal


@pytest.fixture(
    params=[pl.from_pandas, pa.Table.from_pandas, datasets.Dataset.from_pandas], ids=["polars", "arrow", "hf"]
)
def convert(request):
    return lambda table: request.param(table.reset_index(drop=table.index.name is None))


def test_long_and_wide_votes_match_pandas(convert, blob_votes):
    expected = list_vote_triples(lk.Annotations.from_long(blob_votes))
    assert list_vote_triples(lk.Annotations.from_long(convert(blob_votes))) == expected
    wide = blob_votes.pivot(index="item", columns="annotator", values="label").rename(columns=str)
    assert list_vote_triples(lk.Annotations.from_wide(convert(wide))) == [
        (i, str(a), c) for i, a, c in expected
    ]


def test_audit_joins_every_table_by_item(convert, blobs, blob_votes):
    features, truth = blobs
    probabilities = pd.get_dummies(truth, dtype=float).mul(0.4).add(0.2)[::-1]
    tables = blob_votes, features[::-1], probabilities, truth[10:40].to_frame("label")
    assert_same(lk.audit(*map(convert, tables)).items, lk.audit(*tables).items)


def test_column_is_matched_by_position(convert, blobs):
    features, truth = blobs
    given = lk.add_label_noise(truth, 0.2)
    column = convert(given.to_frame())["label"]
    assert lk.value_data(features, column).equals(lk.value_data(features, given))
    assert_same(lk.evaluate(column, truth).confusion, lk.evaluate(given, truth).confusion)
    assert_same(lk.evaluate(convert(given.to_frame()), column).confusion, lk.evaluate(given, given).confusion)
    assert lk.add_label_noise(column, 0.3).tolist() == lk.add_label_noise(given, 0.3).tolist()
    assert lk.aggregate(lk.Annotations.from_wide(truth.to_frame()), "majority", gold=column).labels.equals(
        given
    )


def test_text_and_vector_columns_match_pandas(convert):
    truth = sample_truth(200, 3)
    vectors = simulate_probabilities(truth)
    table = convert(pd.DataFrame({"text": "a b", "vector": list(vectors), "label": truth}))
    np.testing.assert_array_equal(to_features(table["vector"]).astype(float), vectors)
    assert to_features(table["text"]).tolist() == [["a b"]] * 200
    assert to_features(table).shape == (200, 5)
    assert_same(
        lk.find_label_issues(table["label"], table["vector"]).table,
        lk.find_label_issues(truth, vectors).table,
    )


def test_null_vector_is_missing_and_short_vector_is_rejected():
    np.testing.assert_array_equal(to_features(pl.Series([None, [1.0, 2.0]])), [[np.nan] * 2, [1, 2]])
    with pytest.raises(lk.InputError, match="same length"):
        to_features(pl.Series([[1.0], [1.0, 2.0]]))


def test_diagnostics_and_clean_match_pandas(convert, blobs):
    features, truth = blobs
    table = features.assign(site=np.arange(300) // 10)
    assert_same(lk.find_outliers(convert(table)), lk.find_outliers(table))
    assert lk.split(convert(table), groups="site").test.equals(lk.split(table, groups="site").test)
    assert_same(build_labelled_table(convert(features.assign(label=truth)), None, None).features, features)


def test_crowdteacher_matches_pandas(convert, blobs):
    features, truth = blobs
    curated = truth.to_frame("label").assign(certainty=np.linspace(0.5, 1, 300))
    expected = lk.CrowdTeacher(epochs=1).fit(features, curated).predict_proba(features)
    other = convert(curated)
    for labels in [(other,), (other["label"], other["certainty"])]:
        model = lk.CrowdTeacher(epochs=1).fit(convert(features), *labels)
        np.testing.assert_array_equal(model.predict_proba(convert(features)), expected)


def test_dataset_preserves_selected_rows():
    dataset = datasets.Dataset.from_dict({"x": [10, 11, 12]}).select([2, 0])
    assert to_features(dataset)["x"].tolist() == to_features(dataset["x"])[:, 0].tolist() == [12, 10]


@pytest.mark.parametrize(
    ("classes", "arrange"),
    [
        ([0, 1, 2], lambda frame: frame.iloc[:, ::-1]),
        ([1, 2, 3], lambda frame: frame.set_axis(range(1, 4), axis=1).iloc[:, ::-1]),
        ([1, 2, 3], lambda frame: frame),
        (["a", "b", "c"], lambda frame: frame),
    ],
)
def test_integer_column_names_are_names_unless_they_are_the_default(classes, arrange):
    truth = sample_truth(25, 3)  # too few for a wrong order to be noticed
    labels, values = truth.map(dict(enumerate(classes))), simulate_probabilities(truth)
    frame = arrange(pd.DataFrame(values))
    assert_same(lk.find_label_issues(labels, frame).table, lk.find_label_issues(labels, values).table)
    assert_same(lk.evaluate(frame, labels).metrics, lk.evaluate(values, labels).metrics)


def test_integer_column_names_are_rejected_unless_classes():
    truth = sample_truth(25, 3)
    with pytest.raises(lk.InputError, match="one column for each class"):
        lk.find_label_issues(truth, pd.DataFrame(simulate_probabilities(truth), columns=range(1, 4)))


def test_nan_in_string_array_is_not_a_class():
    rows = [["oak", np.nan], ["elm", "oak"]]
    with pytest.raises(lk.InputError, match="missing=numpy"):
        lk.Annotations.from_wide(np.array(rows))
    assert list_vote_triples(lk.Annotations.from_wide(np.array(rows), missing=np.nan)) == list_vote_triples(
        lk.Annotations.from_wide(rows)
    )
    assert "nan" in lk.Annotations.from_wide(np.array([["nan", "yue"]], dtype=object)).classes
