"""`previous=` for ratings and label sets."""

import pickle
from functools import partial

import numpy as np
import pandas as pd
import pytest

import labelkit as lk
from benchmarks.simulated_kinds import f1, label_sets, ratings
from labelkit.consensus import answer_history, answers
from labelkit.consensus.answer_history import AnswerHistory

KINDS = {
    "rating": (partial(ratings, habits=0.6, spam=0.2, per_item=3), lk.aggregate_ratings),
    "multilabel": (partial(label_sets, habits=0.8, spam=0.3), lk.aggregate_multilabel),
}
each_kind = pytest.mark.parametrize(("simulate", "aggregate"), KINDS.values(), ids=KINDS)


def compute_error(result, truth):
    truth = truth.loc[result.labels.index]
    if truth.ndim == 2:
        return 1 - f1(result.labels, truth)
    return 1 - result.scores["score"].corr(truth)


@each_kind
def test_previous_lowers_error_of_small_batch(simulate, aggregate):
    errors = []
    for seed in range(4):
        votes, truth = simulate(seed, 620)
        previous, batch = aggregate(votes[votes["item"] >= 20]), votes[votes["item"] < 20]
        errors.append([compute_error(aggregate(batch, previous=each), truth) for each in (None, previous)])
    error_alone, error_with_history = np.mean(errors, axis=0)
    assert error_with_history < 0.85 * error_alone


@each_kind
def test_annotators_match_joint_fit_when_batches_overlap(simulate, aggregate):
    votes, _ = simulate()
    result = None
    for start, stop in [(0, 150), (100, 250), (200, 300)]:
        batch = votes[votes["item"].between(start, stop - 1)]
        result = aggregate(batch, previous=result)
    expected = aggregate(votes).annotators.filter(like="quality")
    pd.testing.assert_frame_equal(result.annotators.filter(like="quality"), expected, atol=1e-6)
    assert result.labels.index.tolist() == list(range(200, 300))
    assert result.annotators["votes"].sum() == len(batch)
    assert "repeats or changes 150 of the earlier votes" in result.notes[0]


@each_kind
def test_votes_are_not_replaced_when_item_ids_are_reused(simulate, aggregate):
    first, second = simulate(0)[0], simulate(1)[0]
    result = aggregate(second, previous=aggregate(first))
    assert len(result.history.records) == len(first) + len(second)


@each_kind
def test_single_votes_are_measured_with_previous(simulate, aggregate):
    votes, _ = simulate()
    batch = votes[votes["annotator"] >= 6].drop_duplicates("item")
    assert aggregate(batch).history is None
    result = aggregate(batch, previous=aggregate(votes))
    assert result.certainty.notna().all()
    assert result.annotators["verdict"].ne("unknown").all()
    assert len(result.history.records) == len(votes)
    assert len(result.history.annotators) == 12


@each_kind
def test_earlier_gold_judges_annotators(simulate, aggregate, monkeypatch):
    monkeypatch.setattr(answers, "MAX_PARTITION_CELLS", 400)
    votes, truth = simulate(0, 700, per_item=1)
    gold = truth if truth.ndim == 1 else truth.apply(lambda row: set(row.index[row]), axis=1)
    previous = aggregate(votes[votes["item"] < 600], gold[:600])
    result = aggregate(votes[votes["item"] >= 600], previous=previous)
    assert result.annotators["quality"].tolist() == pytest.approx(
        previous.annotators["quality"].tolist(), abs=0.05
    )


@each_kind
def test_saved_history_gives_same_result(simulate, aggregate, tmp_path):
    votes, _ = simulate()
    votes["annotator"] = "annotator " + votes["annotator"].astype(str)
    previous, batch = aggregate(votes[:600]), votes[450:]
    previous.history.save(tmp_path / "history.npz")
    result = aggregate(batch, previous=AnswerHistory.load(tmp_path / "history.npz"))
    expected = aggregate(batch, previous=previous)
    pd.testing.assert_frame_equal(pickle.loads(pickle.dumps(result)).annotators, expected.annotators)
    assert result.notes == expected.notes


@each_kind
def test_sampled_history_removes_repeated_batch(simulate, aggregate, monkeypatch):
    monkeypatch.setattr(answer_history, "MAX_HISTORY_ANSWERS", 300)
    votes, _ = simulate()
    previous = aggregate(votes)
    assert len(previous.history.records) < 400
    pd.testing.assert_frame_equal(aggregate(votes, previous=previous).annotators, previous.annotators)


def test_classes_of_earlier_batch_carry_over():
    previous = lk.aggregate_multilabel(lk.Annotations.from_wide([[{"oak"}] * 2, [{"elm"}] * 2]))
    votes = lk.Annotations.from_wide(pd.DataFrame([[{"ash"}] * 2], ["new"]))
    result = lk.aggregate_multilabel(votes, previous=previous)
    assert result.classes.tolist() == ["ash", "elm", "oak"]
    assert result.sets.tolist() == [("ash",)]


def test_incompatible_previous_is_rejected():
    votes, _ = ratings(levels=True)
    previous = lk.aggregate_ratings(votes)
    with pytest.raises(lk.InputError, match="kind='multilabel'"):
        lk.aggregate_multilabel(label_sets()[0], previous=previous)
    with pytest.raises(lk.InputError, match="same scale"):
        lk.aggregate_ratings(votes.assign(label=votes["label"] + 100), previous=previous)
    with pytest.raises(lk.InputError, match="same order"):
        lk.aggregate_ratings(votes, order=[5, 4, 3, 2, 1], previous=previous)
    with pytest.raises(lk.InputError, match="no history to reuse"):
        lk.aggregate_ratings(votes, previous=lk.aggregate_ratings(votes.drop_duplicates("item")))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"format_version": 2}, "newer labelkit"),
        ({"ratings": [1.0]}, "out of range"),
        ({"ratings": [np.nan] * 5}, "NaN"),
        ({"annotators": np.array([{}], dtype=object)}, "allow_pickle"),
    ],
)
def test_corrupt_history_file_is_rejected(changes, message, tmp_path):
    path = tmp_path / "history.npz"
    lk.aggregate_ratings(ratings(levels=True)[0]).history.save(path)
    with np.load(path) as archive:
        arrays = dict(archive)
    np.savez(path, **arrays | changes)
    with pytest.raises(lk.InputError, match=message):
        AnswerHistory.load(path)


@each_kind
def test_previous_on_dask_matches_memory(simulate, aggregate):
    dask_dataframe = pytest.importorskip("dask.dataframe")
    votes, _ = simulate(0, 120)
    previous, batch = aggregate(votes[:240]), votes[180:]
    batch = batch[batch["annotator"] > 0]
    with pytest.importorskip("dask").config.set(
        {"dataframe.convert-string": False, "scheduler": "synchronous"}
    ):
        result = aggregate(dask_dataframe.from_pandas(batch, 2), previous=previous)
        expected = aggregate(batch, previous=previous)
        pd.testing.assert_series_equal(result.certainty.compute().sort_index(), expected.certainty)
        assert len(result.history.records) == len(expected.history.records)
