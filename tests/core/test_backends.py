import numpy as np
import pytest

from labelkit.core.backends import NUMPY, TorchBackend, select_backend


@pytest.mark.parametrize("column_count", [3, 100, 512, 1_001])
def test_find_smallest_matches_sorting(backend, column_count, rng):
    matrix = rng.normal(size=(200, column_count))
    matrix[0, -3:] = matrix[1, :3] = -9  # in the ungrouped columns, and in adjacent groups
    indices = backend.sort_rows(backend.find_smallest(backend.upload(matrix), 3))
    np.testing.assert_array_equal(backend.download(indices), np.sort(matrix.argsort()[:, :3]))


@pytest.mark.parametrize(
    ("has_cuda", "multiplication_count", "expected"),
    [(True, 1e13, TorchBackend("cuda")), (True, 5e11, NUMPY), (False, 1e13, NUMPY)],
)
def test_select_backend_uses_cuda_only_for_large_job(monkeypatch, has_cuda, multiplication_count, expected):
    monkeypatch.setattr("labelkit.core.device.has_cuda", lambda: has_cuda)
    assert select_backend(multiplication_count) == expected


@pytest.mark.parametrize("scale", [1e-6, 1, 1e6])
def test_scorer_has_float32_precision(backend, scale, rng):
    queries, references = (scale * rng.normal(size=(count, 37)).astype(np.float32) for count in (50, 101))
    scores = backend.download(backend.build_scorer(backend.upload(references))(backend.upload(queries)))
    expected = queries.astype(np.float64) @ references.T
    np.testing.assert_allclose(scores / scores.max(), expected / expected.max(), atol=2e-6)


def test_block_rows_shrink_with_available_memory(monkeypatch):
    monkeypatch.setattr("labelkit.core.backends.get_available_bytes", lambda _: 10**6)
    assert 0 < TorchBackend("cuda").get_block_rows(10**6, 100) * 100 * 4 < 10**6 / 4
