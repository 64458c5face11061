import numpy as np
import pandas as pd
import pytest

from labelkit.data.codes import MIN_FAST_PATH_IDS, compute_sort_order, find_id_indices


@pytest.mark.parametrize(
    "template", ["item-{}", "{}", "é{}漢", "{:x}-and-a-long-tail", "{0:.1}-one-long-middle-{0}"]
)
def test_compute_sort_order_matches_sorted_on_fast_path(template):
    numbers = np.random.default_rng(0).permutation(2 * MIN_FAST_PATH_IDS).tolist()
    ids = [template.format(number if ":x" in template else str(number)) for number in numbers]
    assert [ids[index] for index in compute_sort_order(pd.Index(ids, dtype="string[pyarrow]"))] == sorted(ids)


@pytest.mark.parametrize("dtype", ["string[pyarrow]", object])
def test_find_id_indices_matches_whole_ids_and_detects_duplicates(dtype):
    reference_ids = pd.Index(["007", "é", "7"], dtype=dtype)
    query_ids = pd.Index(["7", "é", "007 and more", "", "007", "7"], dtype=dtype)
    assert find_id_indices(reference_ids, query_ids).tolist() == [2, 1, -1, -1, 0, 2]
    assert find_id_indices(reference_ids[[0, 1, 0]], query_ids) is None
