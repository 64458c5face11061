"""What must hold for every method."""

import pickle

import numpy as np
import pandas as pd
import pytest

import labelkit as lk
from labelkit.consensus import partition
from tests.support import add_annotator, build_long_table, sample_truth, simulate_probabilities

pytestmark = pytest.mark.parametrize("method", ["auto", "majority", "classifier", "crowdlab", "dawid-skene"])

TRUTH = sample_truth(300, 3)
VOTES = lk.simulate_crowd(TRUTH, np.linspace(0.5, 0.9, 8), 3).votes
MODEL = pd.DataFrame(simulate_probabilities(TRUTH, 1.5))


def run_method(votes, method, **inputs):
    """Aggregate `votes`, with an uninformative model if `method` requires one."""
    if method == "classifier" and "pred_probs" not in inputs:
        votes = votes if isinstance(votes, lk.Annotations) else lk.Annotations.from_long(votes)
        inputs["pred_probs"] = np.full((len(votes.items), len(votes.classes)), 1 / len(votes.classes))
    return lk.aggregate(votes, method, **inputs)


def test_outputs_agree_with_each_other(method):
    result = run_method(VOTES, method, pred_probs=MODEL)
    np.testing.assert_allclose(result.probabilities.sum(axis=1), 1)
    np.testing.assert_allclose(result.certainty, result.probabilities.max(axis=1))
    assert (result.labels == TRUTH).mean() > 0.8
    table = result.annotators
    assert table["quality"].between(table["quality_low"], table["quality_high"]).all()
    assert table["votes"].sum() == len(VOTES)
    np.testing.assert_allclose(result.confusion(0).sum(axis=1), 1)


def test_result_is_invariant_to_row_order_and_ids(method):
    names = {
        "item": lambda i: f"i{997 * i % 300}",
        "annotator": lambda a: f"w{7 - a}",
        "label": ["z", "x", "y"].__getitem__,
    }
    renamed = pd.DataFrame({column: VOTES[column].map(name) for column, name in names.items()}).sample(
        frac=1, random_state=0
    )
    model = MODEL.rename(index=names["item"], columns=names["label"]).sample(frac=1, random_state=1)
    before, after = run_method(VOTES, method, pred_probs=MODEL), run_method(renamed, method, pred_probs=model)
    expected = before.probabilities.rename(index=names["item"], columns=names["label"])
    np.testing.assert_allclose(after.probabilities.loc[expected.index, expected.columns], expected, atol=1e-7)
    np.testing.assert_allclose(after.annotators["quality"][::-1], before.annotators["quality"], atol=1e-7)


def test_result_is_invariant_to_partitioning(method, monkeypatch):
    unpartitioned = run_method(VOTES, method)
    quality = unpartitioned.annotators["quality"]
    monkeypatch.setattr(partition, "MAX_PARTITION_CELLS", 300)
    partitioned = run_method(VOTES, method)
    np.testing.assert_allclose(partitioned.probabilities, unpartitioned.probabilities, atol=1e-9)
    np.testing.assert_allclose(partitioned.annotators["quality"], quality, atol=1e-9)


def test_result_is_invariant_to_repeated_votes(method):
    repeated = pd.concat([VOTES, VOTES[VOTES["annotator"] == 0], VOTES[VOTES["annotator"] == 0]])
    np.testing.assert_allclose(
        run_method(repeated, method).probabilities, run_method(VOTES, method).probabilities, atol=1e-9
    )


def test_gold_overrides_votes_and_may_add_class(method):
    gold = {0: (TRUTH[0] + 1) % 3, 1: 7}
    with pytest.warns(lk.InputWarning, match="Only the gold labels use 7"):
        result = lk.aggregate(
            VOTES, method, gold=gold, pred_probs=MODEL.assign(extra=0.0).rename(columns={"extra": 7})
        )
    assert result.labels[[0, 1]].to_dict() == gold
    assert (result.certainty[[0, 1]] == 1).all()


def test_gold_assesses_annotators_without_overlap(method):
    votes = lk.simulate_crowd(TRUTH, [0.95, 0.33], 1).votes
    assert run_method(votes, method, gold=TRUTH).annotators["verdict"].tolist() == ["good", "spammer"]


def test_single_votes_are_returned_unassessed(method):
    result = run_method(build_long_table(*[(i, i % 2, "xxxxy"[i % 5]) for i in range(20)]), method)
    assert "".join(result.labels) == "xxxxy" * 4
    assert (result.annotators["verdict"] == "unknown").all()


def test_aggregate_accepts_single_class(method):
    assert run_method(
        build_long_table((1, "a", "x"), (1, "b", "x"), (2, "a", "x")), method
    ).labels.tolist() == ["x", "x"]


def test_rare_positives_are_kept_and_constant_annotator_is_spammer(method):
    truth = sample_truth(2_000, 2, shares=[0.95, 0.05])
    votes = add_annotator(lk.simulate_crowd(truth, [0.9] * 5, 5).votes, 99, truth * 0)
    result = run_method(votes, method)
    assert result.labels[truth == 1].mean() > 0.8
    assert result.annotators["verdict"].tolist() == ["good"] * 5 + ["spammer"]
    assert result.annotators["quality"].idxmin() == 99


def test_verdicts_distinguish_adversarial_spammer_and_unknown(method):
    truth = sample_truth(400, 2)
    votes = lk.simulate_crowd(truth, [0.9, 0.9, 0.9, 0.9, 0.68, 0.5, 0.05], 7).votes
    votes = add_annotator(votes, 7, sample_truth(100, 2, seed=1).rename(lambda item: item + 1_000))
    table = run_method(add_annotator(votes, 8, truth[:1]), method).annotators
    assert table["verdict"].tolist() == ["good"] * 4 + [
        "weak",
        "spammer",
        "adversarial",
        "unknown",
        "unknown",
    ]
    assert table.loc[7, "quality_high"] - table.loc[7, "quality_low"] > 0.4
    assert table.loc[5, "quality"] < table.loc[8, "quality"] < table.loc[0, "quality"]


def test_result_pickles_and_exposes_only_documented_attributes(method, blobs, blob_votes):
    result = lk.aggregate(blob_votes, method, features=blobs[0])
    copy = pickle.loads(pickle.dumps(result))
    pd.testing.assert_frame_equal(copy.annotators, result.annotators)
    pd.testing.assert_frame_equal(pickle.loads(pickle.dumps(result)).next_to_label(), copy.next_to_label())
    for name in dir(result):
        assert (
            name.startswith("_") or f"{name}:" in lk.Consensus.__doc__ or getattr(lk.Consensus, name).__doc__
        )
