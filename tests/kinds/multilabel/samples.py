"""Input for tests/kinds/test_contract.py."""

from benchmarks.simulated_kinds import label_sets

GOLD_LABELS = [("c0", "c1", "c2"), ("c3",)]


def build_votes():
    votes, _ = label_sets(n_items=60, n_annotators=6, n_classes=4, share=0.4)
    labels = [tuple(f"c{code}" for code in codes) for codes in votes["label"]]
    return votes.assign(item=votes["item"].map("id-{:02}".format), label=labels)
