"""Each simulated vote counts once, however a batch overlaps the earlier ones."""

import numpy as np
import pandas as pd
import pytest

import labelkit as lk
from labelkit.consensus.annotators import vote_records
from tests.support import sample_truth

VOTES = lk.simulate_crowd(sample_truth(600, 3), np.linspace(0.6, 0.9, 6), 3).votes
QUALITY_COLUMNS = ["quality", "quality_low", "quality_high", "accuracy", "accuracy_low", "accuracy_high"]


def select_items(start, stop):
    return VOTES[VOTES["item"].between(start, stop - 1)]


def aggregate_batches(*batches):
    result = None
    for batch in batches:
        result = lk.aggregate(batch, previous=result)
    return result


def count_votes(result):
    history = result.history
    counts = history.columns.annotator_indicator @ history.counts.sum(axis=1)
    return pd.Series(counts, history.annotators).sort_index().tolist()


def count_expected_votes(votes):
    return pytest.approx(votes.groupby("annotator").size().tolist(), abs=0.01)


@pytest.mark.parametrize("stops", [(600, 600), (300, 600), (200, 400, 600)])
def test_cumulative_export_equals_single_audit(stops):
    result, expected = aggregate_batches(*(select_items(0, stop) for stop in stops)), lk.aggregate(VOTES)
    pd.testing.assert_frame_equal(result.probabilities, expected.probabilities)
    pd.testing.assert_frame_equal(result.annotators[QUALITY_COLUMNS], expected.annotators[QUALITY_COLUMNS])
    assert f"repeats or changes {3 * stops[-2]:,} of the earlier votes" in result.notes[0]


@pytest.mark.parametrize(
    "ranges", [[(0, 400), (200, 600)], [(0, 600), (0, 100)], [(0, 200), (200, 400), (100, 600)]]
)
def test_partial_overlap_counts_once(ranges):
    result = aggregate_batches(*(select_items(*bounds) for bounds in ranges))
    assert count_votes(result) == count_expected_votes(VOTES)
    expected = lk.aggregate(VOTES).annotators[QUALITY_COLUMNS]
    np.testing.assert_allclose(result.annotators[QUALITY_COLUMNS], expected, atol=0.03)


def test_repeated_hard_items_do_not_lower_accuracy():
    expected = lk.aggregate(VOTES)
    disputed = VOTES[VOTES.groupby("item")["label"].transform("nunique") > 1]
    result = lk.aggregate(disputed, previous=expected)
    assert result.annotators["accuracy"].mean() == pytest.approx(
        expected.annotators["accuracy"].mean(), abs=0.03
    )


@pytest.mark.parametrize("step", [5, 2000])
def test_changed_vote_replaces_earlier_vote(step):
    changed = VOTES.assign(label=(VOTES["label"] + (np.arange(len(VOTES)) % step == 0)) % 3)
    pd.testing.assert_frame_equal(
        aggregate_batches(VOTES, changed).probabilities, lk.aggregate(changed).probabilities
    )
    assert count_votes(aggregate_batches(VOTES, changed[:3])) == count_expected_votes(VOTES)


def test_batches_without_peers_leave_history_unchanged():
    new_votes = select_items(300, 600).drop_duplicates("item")
    result = aggregate_batches(select_items(0, 300), new_votes, new_votes, VOTES[VOTES["annotator"] == 0])
    assert count_votes(result) == count_expected_votes(select_items(0, 300))
    assert count_votes(lk.aggregate(select_items(300, 600), previous=result)) == count_expected_votes(VOTES)


def test_absent_annotator_keeps_earlier_votes():
    result = aggregate_batches(VOTES, VOTES[VOTES["annotator"] != 0])
    assert count_votes(result) == count_expected_votes(VOTES)


def test_reused_row_numbers_are_new_items():
    second = select_items(300, 600).assign(item=lambda votes: votes["item"] - 300)
    result = aggregate_batches(select_items(0, 300), second, second)
    assert count_votes(result) == count_expected_votes(VOTES)


@pytest.mark.parametrize("dtype", [str, float, object, "category"])
def test_saved_history_matches_ids_of_another_dtype(dtype, tmp_path):
    lk.audit(select_items(0, 100)).save(tmp_path)
    result = lk.audit(select_items(50, 150).astype({"item": dtype}), previous=tmp_path).consensus
    assert count_votes(result) == count_expected_votes(select_items(0, 150))


def test_sampled_records_are_bounded_and_estimate_overlap(monkeypatch):
    monkeypatch.setattr(vote_records, "MAX_RECORD_COUNT", 600)
    assert count_votes(aggregate_batches(select_items(0, 500), VOTES)) == count_expected_votes(VOTES)
    result = aggregate_batches(select_items(0, 400), select_items(200, 600))
    assert len(result.history.records.table) < 700
    assert sum(count_votes(result)) == pytest.approx(len(VOTES), rel=0.05)


def test_overlap_counts_once_on_dask():
    dask = pytest.importorskip("dask")
    dataframe = pytest.importorskip("dask.dataframe")
    batches = [batch.assign(item="id" + batch["item"].astype(str)) for batch in (VOTES[:1200], VOTES[600:])]
    with dask.config.set(scheduler="synchronous"):
        result = aggregate_batches(*(dataframe.from_pandas(batch, 3) for batch in batches))
        assert count_votes(result) == count_expected_votes(VOTES)
        expected = aggregate_batches(*batches).annotators["accuracy_now"]
        np.testing.assert_allclose(result.annotators["accuracy_now"], expected, atol=1e-3)


@pytest.mark.parametrize(
    ("name", "value"), [("record_annotator", 99), ("record_label", -1), ("record_weight", np.nan)]
)
def test_load_raises_when_records_are_corrupt(name, value, tmp_path):
    lk.aggregate(VOTES[:60]).history.save(tmp_path / "history.npz")
    with np.load(tmp_path / "history.npz") as archive:
        arrays = dict(archive)
    arrays[name][0] = value
    np.savez(tmp_path / "history.npz", **arrays)
    with pytest.raises(lk.InputError, match="Cannot read the annotators' history"):
        lk.audit(VOTES, previous=tmp_path)
