import numpy as np
import pytest
from sklearn.datasets import make_blobs
from sklearn.neighbors import NearestNeighbors

from labelkit.diagnostics import inverted_file
from labelkit.diagnostics.inverted_file import find_approximate_neighbors


def find_exact_neighbors(points):
    return NearestNeighbors(n_neighbors=10).fit(points.astype(np.float64)).kneighbors()


def test_search_is_exact_when_all_cells_are_probed(rng, monkeypatch):
    monkeypatch.setattr(inverted_file, "PROBE_COUNT", 1_000)
    monkeypatch.setattr(inverted_file, "BLOCK_ROWS", 32)
    points = rng.normal(size=(600, 20)).astype(np.float32)
    for actual, expected in zip(
        find_approximate_neighbors(points, 10), find_exact_neighbors(points), strict=True
    ):
        np.testing.assert_allclose(actual, expected, rtol=1e-5)


@pytest.mark.parametrize("dimension", [1, 2, 32])
def test_recall_is_high_on_clustered_points(dimension):
    points = make_blobs(12_000, dimension, centers=30, random_state=0)[0].astype(np.float32)
    distances, _ = find_approximate_neighbors(points, 10)
    assert np.isclose(distances, find_exact_neighbors(points)[0], rtol=1e-4).mean() > 0.97


def test_search_handles_identical_points_and_too_few_candidates(rng, monkeypatch):
    monkeypatch.setattr(inverted_file, "PROBE_COUNT", 1)
    points = np.vstack([np.zeros((200, 3)), rng.normal(size=(100, 3)) * 50]).astype(np.float32)
    distances, actual = find_approximate_neighbors(points, 10)
    assert not distances[:200].any()
    assert (actual[:200] != np.arange(200)[:, None]).all()
    assert (distances[200:] > 0).all()
    assert (np.diff(distances) >= 0).all()
    assert actual.min() >= 0
