import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import labelkit as lk
from benchmarks.simulated_kinds import label_sets, pairs, ratings

pytestmark = [pytest.mark.usefixtures("client"), pytest.mark.xdist_group("cluster")]
DESIGN = {"n_items": 120, "habits": 0.4}


def write_shards(votes, directory):
    directory.mkdir()
    for index, rows in enumerate(np.array_split(np.arange(len(votes)), 2)):
        votes.iloc[rows].to_csv(directory / f"{index}.csv", index=False)
    return directory


def assert_items_equal(actual, expected):
    assert_frame_equal(actual.sort_index(), expected.sort_index(), check_dtype=False, check_index_type=False)


def test_ratings_match_memory():
    votes, truth = ratings(**DESIGN)
    actual, expected = (lk.aggregate_ratings(each, truth[:10]) for each in (dd.from_pandas(votes, 3), votes))
    assert_frame_equal(actual.scores.compute().sort_index(), expected.scores)
    assert_frame_equal(actual.annotators, expected.annotators)


@pytest.mark.parametrize("answers", ["levels", "decimals", "sets"])
def test_files_match_memory(answers, tmp_path):
    votes = ratings(**DESIGN, levels=answers == "levels")[0]
    if answers == "sets":
        votes = label_sets(**DESIGN, per_item=5)[0]
        votes["label"] = ["|".join(f"c{index}" for index in classes) for classes in votes["label"]]
    directory = write_shards(votes.sample(frac=1, random_state=0), tmp_path / "votes")
    kind = "rating" if answers == "levels" else None
    lk.audit(directory, on_dask=True, kind=kind).save(tmp_path / "out")
    actual = pd.read_parquet(tmp_path / "out" / "items.parquet").set_index("item")
    assert_items_equal(actual, lk.audit(directory, kind=kind).items)


def test_pairs_match_memory(tmp_path):
    votes = pairs(n_things=8, n_votes=300, habits=0.4)[0]
    expected = lk.audit(votes)
    assert_frame_equal(lk.aggregate_pairs(dd.from_pandas(votes, 3)).scores, expected.consensus.scores)
    for source in (dd.from_pandas(votes, 3), write_shards(votes, tmp_path / "votes")):
        actual = lk.audit(source, on_dask=True)
        assert_items_equal(actual.consensus.scores, expected.consensus.scores)
        assert_items_equal(actual.items, expected.items)


@pytest.mark.parametrize("layout", ["question column", "answer columns"])
def test_several_questions_match_memory(layout, tmp_path):
    votes = ratings(n_items=60, per_item=3)[0]
    answers = {
        "height": votes["label"],
        "size": np.where(votes["label"] > votes["label"].median(), "big", "small"),
    }
    if layout == "question column":
        table = pd.concat(votes.assign(question=name, label=labels) for name, labels in answers.items())
    else:
        content = np.where(votes["item"] % 2, "north", "south")
        table = votes.drop(columns="label").assign(**answers, region=content)
    directory = write_shards(table.sample(frac=1, random_state=0), tmp_path / "votes")
    options = {"gold": {"size": {0: "big", 1: "small"}}}
    actual, expected = lk.audit(directory, on_dask=True, **options), lk.audit(directory, **options)
    assert list(actual) == list(answers)
    actual.save(tmp_path / "out")
    assert_frame_equal(actual.overview, expected.overview)
    for name, audit in expected.items():
        assert_items_equal(
            pd.read_parquet(tmp_path / "out" / name / "items.parquet").set_index("item"), audit.items
        )
