import numpy as np
import pandas as pd
import pytest

import labelkit as lk
from labelkit.consensus import partition


@pytest.mark.parametrize("max_dense_cells", [10_000, 0], ids=["dense", "sparse"])
def test_consensus_is_unchanged_when_identical_items_are_merged(monkeypatch, max_dense_cells):
    monkeypatch.setattr("labelkit.consensus.columns.MAX_DENSE_CELLS", max_dense_cells)
    truth = np.random.default_rng(0).choice(3, 600, p=[0.6, 0.3, 0.1])
    votes = lk.simulate_crowd(truth, [0.9, 0.7, 0.55], 2).votes
    repeats = votes[:90].assign(label=0)  # fractional weights, some on otherwise identical items
    votes, gold = pd.concat([votes, repeats, repeats[:30]]), pd.Series(truth)[::60]

    merged = lk.aggregate(votes, gold=gold)
    monkeypatch.setattr(partition, "MAX_PATTERN_PROPORTION", 0)
    expected = lk.aggregate(votes, gold=gold)

    assert merged._problem.partitions.sum(lambda each: each.pattern_codes.max()) < 200
    assert merged.n_iter == expected.n_iter
    np.testing.assert_allclose(merged.probabilities, expected.probabilities, atol=1e-6)
