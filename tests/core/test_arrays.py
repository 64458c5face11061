import numpy as np
import pandas as pd
import pytest
from scipy import special

from labelkit.core.arrays import compute_softmax, select_top_k_by_group
from labelkit.core.partitions import select_top_rows, sort_rows_descending


@pytest.mark.parametrize("column_count", [2, 100])
def test_softmax_matches_scipy(column_count):
    scores = np.random.default_rng(0).normal(scale=300, size=(50, column_count))
    np.testing.assert_allclose(compute_softmax(scores), special.softmax(scores, axis=1))


def test_select_top_k_by_group_matches_per_group_sort():
    rng = np.random.default_rng(0)
    values, groups, quotas = rng.random(200), rng.choice([1, 2, 3, 5], 200), np.array([3, 0, 7, 500, 2, 1, 4])
    expected = [
        row
        for group, quota in enumerate(quotas)
        for row in [index for index in np.argsort(-values) if groups[index] == group][:quota]
    ]
    assert set(np.flatnonzero(select_top_k_by_group(values, groups, quotas))) == set(expected)


@pytest.mark.parametrize(("quota", "expected_count"), [(2, 1), (3, 5)])
def test_select_top_k_by_group_selects_all_or_no_ties_at_cutoff(quota, expected_count):
    values = np.array([9.0, 5, 5, 5, 5, 1])
    assert select_top_k_by_group(values, np.zeros(6, dtype=int), np.array([quota])).sum() == expected_count


@pytest.mark.parametrize("max_rows", [0, 1, 7, 45, 60])
def test_select_top_rows_matches_head_of_stable_sort(max_rows, rng):
    rows = pd.DataFrame({"value": np.append(rng.integers(5, size=40), [np.nan] * 10)}).sample(
        frac=1, random_state=0
    )
    expected = rows.sort_values("value", ascending=False, kind="stable").head(max_rows)
    pd.testing.assert_frame_equal(sort_rows_descending(select_top_rows(rows, max_rows)), expected)
