"""Exact nearest neighbors by brute force, which on a GPU is faster than an index."""

from itertools import product

import numpy as np

from labelkit.core.arrays import FloatArray, IntArray
from labelkit.core.backends import Backend, DeviceArray
from labelkit.core.partitions import split_range

CPU_BLOCK_ROWS = 512
CANDIDATES_PER_NEIGHBOR = 2


def find_exact_neighbors(points: FloatArray, k: int, backend: Backend) -> tuple[FloatArray, IntArray]:
    """Find the `k` nearest other rows of each row of the float32 matrix `points`.

    Returns:
        Euclidean distances in ascending order, and neighbor indices; both of shape (point_count, k).
    """
    point_count, column_count = points.shape
    stored = backend.upload_if_small(points)
    squared, neighbors = np.full((point_count, k), np.inf, np.float32), np.zeros((point_count, k), np.int64)
    blocks = split_range(point_count, backend.get_block_rows(CPU_BLOCK_ROWS, column_count + 4 * k))
    for rows, block in product(blocks, blocks):
        distances, candidates = _find_candidates(
            backend.upload(stored[rows]), backend.upload(stored[block]), k + 1, backend
        )
        candidates = candidates + block.start
        distances[candidates == backend.upload(np.arange(rows.start, rows.stop))[:, None]] = np.inf
        distances = backend.xp.hstack([backend.upload(squared[rows]), distances])
        candidates = backend.xp.hstack([backend.upload(neighbors[rows]), candidates])
        order = backend.xp.argsort(distances, stable=True)[:, :k]
        squared[rows] = backend.download(backend.take_columns(distances, order))
        neighbors[rows] = backend.download(backend.take_columns(candidates, order))
    return np.sqrt(squared, dtype=np.float64), neighbors


def _find_candidates(
    queries: DeviceArray, references: DeviceArray, k: int, backend: Backend
) -> tuple[DeviceArray, DeviceArray]:
    """Return the squared distances and indices of `references` that include the `k` nearest to each query."""
    xp, candidate_count = backend.xp, min(CANDIDATES_PER_NEIGHBOR * k, len(references))
    # The score |r|² / 2 - q · r is the squared distance, halved, up to a constant per query.
    half_norms = xp.einsum("ij,ij->i", references, references)[:, None] / 2
    score_queries = backend.build_scorer(xp.hstack([references, half_norms]))
    cells_per_query = max(len(references), candidate_count * references.shape[1])
    distances, candidates = [], []
    for rows in split_range(len(queries), backend.get_block_rows(CPU_BLOCK_ROWS, cells_per_query)):
        block = queries[rows]
        nearest = backend.find_smallest(
            score_queries(xp.hstack([-block, xp.ones_like(block[:, :1])])), candidate_count
        )
        # Dot products lose precision for near duplicates, so the distances come from differences.
        distances.append(((references[nearest] - block[:, None]) ** 2).sum(axis=2))
        candidates.append(nearest)
    return xp.vstack(distances), xp.vstack(candidates)
