"""Input for tests/kinds/test_contract.py."""

from benchmarks.simulated_kinds import ratings

GOLD_LABELS = [1, 5]


def build_votes():
    votes, _ = ratings(n_items=60, n_annotators=6, per_item=3, habits=0.3, levels=True)
    return votes.assign(item=votes["item"].map("id-{:02}".format))
