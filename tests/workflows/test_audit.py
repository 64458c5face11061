import json

import numpy as np
import pandas as pd
import pytest

import labelkit as lk
from benchmarks.datasets import compute_accuracy, load_datasets
from tests.support import build_long_table, sample_truth, simulate_probabilities


def test_audit_does_not_flag_unanimous_items_when_model_is_weak():
    truth = sample_truth(500, 3)
    votes = lk.simulate_crowd(truth, [0.92] * 10, 10).votes
    result = lk.audit(votes, pred_probs=simulate_probabilities(truth, 1.0, seed=1))
    unanimous = votes.groupby("item")["label"].nunique() == 1
    assert result.issues.table["flagged"][unanimous].any()
    assert not result.items["flagged"][unanimous].any()


@pytest.mark.parametrize("policy", ["relabel", "drop"])
def test_curation_improves_on_majority_vote(blobs, blob_votes, policy):
    features, truth = blobs
    result = lk.audit(blob_votes, features, method="majority", policy=policy)
    assert (
        compute_accuracy(result.curated["label"], truth[result.curated.index])
        > compute_accuracy(result.items["label"], truth) + 0.08
    )
    assert (len(result.curated) == 300) == (policy == "relabel")


def test_audit_reaches_reference_accuracy_on_real_data_with_features(real_data):
    scores = []
    for data in load_datasets("features"):
        result = lk.audit(data.votes, data.features)
        scores.append(compute_accuracy(result.items["label"], data.truth))
        assert compute_accuracy(result.curated["label"], data.truth) >= scores[-1]
        assert scores[-1] > compute_accuracy(lk.aggregate(data.votes, "majority").labels, data.truth) - 0.02
    assert np.mean(scores) >= 0.81


def test_save_writes_tables_and_summary(tmp_path, blobs, blob_votes):
    result = lk.audit(blob_votes)
    result.save(tmp_path)
    items, summary = pd.read_csv(tmp_path / "items.csv"), json.loads((tmp_path / "summary.json").read_text())
    assert list(items)[:6] == ["item", "label", "certainty", "votes", "flagged", "suggested"]
    assert list(pd.read_csv(tmp_path / "curated.csv")) == ["item", "label", "certainty"]
    np.testing.assert_allclose(
        pd.read_csv(tmp_path / "probabilities.csv", index_col=0), result.consensus.probabilities, atol=1e-8
    )
    assert (summary["format_version"], summary["flagged"]) == (1, items["flagged"].sum())
    assert summary["estimated_error_rate"] == pytest.approx(
        1 - compute_accuracy(result.items["label"], blobs[1]), abs=0.05
    )


def test_previous_directory_equals_previous_audit(tmp_path, blob_votes):
    earlier, batch = lk.audit(blob_votes), build_long_table(("new", 7, "cat"), ("new", 0, "ant"))
    earlier.save(tmp_path)
    from_directory = lk.audit(batch, previous=tmp_path)
    assert from_directory.items.loc["new", "label"] == "cat"
    pd.testing.assert_frame_equal(from_directory.items, lk.audit(batch, previous=earlier).items)


@pytest.mark.parametrize(
    "rows", [[(1, "a", "x")], [(1, "a", "x"), (2, "a", "y")], [(1, "a", "x"), (1, "b", "y")]]
)
def test_save_writes_valid_json_for_minimal_input(tmp_path, rows):
    lk.audit(build_long_table(*rows)).save(tmp_path)
    summary = json.loads((tmp_path / "summary.json").read_text(), parse_constant=pytest.fail)
    assert summary["votes"] == len(rows)
