"""Input for tests/kinds/test_contract.py."""

import labelkit as lk
from tests.support import sample_truth

GOLD_LABELS = ["oak", "elm"]


def build_votes():
    truth = sample_truth(60, 3).map({0: "ash", 1: "elm", 2: "oak"})
    votes = lk.simulate_crowd(truth, [0.9, 0.85, 0.8, 0.7, 0.6], 3).votes
    return votes.assign(item=votes["item"].map("id-{:02}".format))
