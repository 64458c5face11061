import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import labelkit as lk
from benchmarks.simulated_kinds import pairs, ratings
from tests.support import sample_truth, simulate_probabilities

TRUTH = sample_truth(90, 2)
VOTES = lk.simulate_crowd(TRUTH, np.linspace(0.6, 0.9, 5), 3).votes
TEXTS = pd.DataFrame(
    {
        "text": [
            f"The film number {item} was {('awful', 'great')[label]} to watch"
            for item, label in TRUTH.items()
        ]
    }
)


def write_csv(table, path, index=True):
    table.rename_axis("item" if index else None).to_csv(path, index=index)
    return path


def test_aggregate_reads_every_input_from_paths(tmp_path):
    lk.audit(VOTES[VOTES["item"] >= 45].assign(item=lambda rows: rows["item"] + 100)).save(
        tmp_path / "earlier"
    )
    earlier = lk.aggregate(VOTES[VOTES["item"] >= 45].assign(item=lambda rows: rows["item"] + 100))
    inputs = {"pred_probs": pd.DataFrame(simulate_probabilities(TRUTH)), "gold": TRUTH[:5].rename("label")}
    paths = {name: write_csv(table, tmp_path / f"{name}.csv") for name, table in inputs.items()}
    actual = lk.aggregate(
        write_csv(VOTES, tmp_path / "votes.csv", False), previous=tmp_path / "earlier", **paths
    )
    assert_frame_equal(
        actual.probabilities, lk.aggregate(VOTES, previous=earlier, **inputs).probabilities, atol=1e-6
    )
    assert actual.notes[0].startswith("Read votes.csv")


@pytest.mark.parametrize(
    ("function", "votes", "gold"),
    [
        (lk.aggregate_ratings, ratings(n_items=40)[0], {0: 0.5}),
        (lk.aggregate_multilabel, VOTES.assign(label=np.where(VOTES["label"], "a|b", "b")), {0: "a"}),
        (lk.aggregate_pairs, pairs(n_things=4, n_votes=80)[0], {"0 vs 1": "left"}),
    ],
)
def test_other_kinds_read_votes_and_gold_from_paths(function, votes, gold, tmp_path):
    paths = (
        write_csv(votes, tmp_path / "votes.csv", False),
        write_csv(pd.Series(gold, name="label"), tmp_path / "gold.csv"),
    )
    assert_frame_equal(function(*paths).annotators, function(votes, gold).annotators, check_index_type=False)
    assert not function(votes).annotators.equals(function(votes, gold).annotators)


@pytest.mark.xdist_group("encoders")
def test_encoder_embeds_features_as_in_audit(english):
    options = {"features": TEXTS, "encoder": english.directory}
    actual = lk.aggregate(VOTES, **options).probabilities
    assert_frame_equal(actual, lk.audit(VOTES, **options).consensus.probabilities)
    assert not actual.equals(lk.aggregate(VOTES, features=TEXTS).probabilities)
