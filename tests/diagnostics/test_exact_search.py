import numpy as np
from scipy.spatial.distance import cdist

import labelkit as lk
from labelkit.diagnostics import neighbors
from labelkit.diagnostics.exact_search import find_exact_neighbors


def test_exact_neighbors_match_all_distances_when_rows_are_near_duplicates(backend, rng, monkeypatch):
    monkeypatch.setattr("labelkit.core.backends.MAX_DEVICE_BLOCK_CELLS", 40 * 300)
    points = rng.normal(size=(603, 40)).astype(np.float32)  # the last block has fewer rows than neighbors
    points[:5] = points[-5:] + 1e-4
    expected = cdist(points, points) + np.diag(np.full(603, np.inf))
    distances, indices = find_exact_neighbors(points, 4, backend)
    np.testing.assert_allclose(distances, np.sort(expected)[:, :4], rtol=1e-5)
    np.testing.assert_allclose(distances, np.take_along_axis(expected, indices, axis=1), rtol=1e-5)


def test_outlier_scores_are_exact_on_device(torch_backend, rng, monkeypatch):
    rows = rng.normal(size=(1_000, 30))
    expected = lk.find_outliers(rows)["score"]
    monkeypatch.setattr(neighbors, "MAX_EXACT_SEARCH_ROWS", 100)
    monkeypatch.setattr(neighbors, "select_backend", lambda _: torch_backend)
    np.testing.assert_allclose(lk.find_outliers(rows)["score"], expected, rtol=1e-5)


def test_exact_neighbors_stay_within_memory_limit_below_input_size(cuda_backend, rng):
    torch, points = cuda_backend.xp, rng.standard_normal((50_000, 1_024), np.float32)
    expected_distances = find_exact_neighbors(points, 3, cuda_backend)[0]
    torch.cuda.empty_cache()
    limit = torch.cuda.memory_reserved() + points.nbytes * 0.75
    torch.cuda.set_per_process_memory_fraction(limit / torch.cuda.mem_get_info()[1])
    try:
        distances = find_exact_neighbors(points, 3, cuda_backend)[0]
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    np.testing.assert_allclose(distances, expected_distances, rtol=1e-5)


def test_wide_rows_are_one_point_only_if_identical(rng):
    rows = np.eye(200)[rng.permutation(400) % 200]  # permutations of each other, each twice
    point_codes = neighbors.NeighborIndex.from_features(rows).point_codes
    np.testing.assert_array_equal(point_codes[:, None] == point_codes, rows @ rows.T)
