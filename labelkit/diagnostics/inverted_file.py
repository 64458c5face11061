"""Approximate nearest neighbors with an inverted file index: each query searches its nearest k-means cells.

n rows are divided into 2√n cells. The search uses BLAS and a numba loop, because FAISS loads a second OpenMP runtime,
which can crash beside that of scikit-learn on macOS.
"""

import numpy as np
from scipy import sparse

from labelkit.core.arrays import FloatArray, IntArray, compute_row_dots
from labelkit.core.compiled import compile_kernel
from labelkit.core.partitions import InMemoryPartitions, limit_blas_threads, map_row_partitions, split_range

PROBE_COUNT = 12
SAMPLE_ROWS_PER_CELL = 40
K_MEANS_ITERATION_COUNT = 5
BLOCK_ROWS = 2_048
QUERY_PARTITION_ROWS = 16_384


def find_approximate_neighbors(points: FloatArray, k: int) -> tuple[FloatArray, IntArray]:
    """Find the `k` approximate nearest neighbors of each row of the float32 matrix `points`.

    Returns:
        Euclidean distances in ascending order, and neighbor indices; both of shape (point_count, k).
    """
    with limit_blas_threads():
        centroids = _fit_k_means(points, int(2 * len(points) ** 0.5))
        probes = _find_nearest_centroids(points, centroids, min(PROBE_COUNT, len(centroids)))
        rows_by_cell = _group_rows_by_cell(probes[:, :1], len(centroids))

        def search_cells(rows: IntArray) -> tuple[FloatArray, IntArray]:
            best = _allocate_neighbor_buffers(len(rows), k + 1)
            queries = points[rows]
            # The nearest cell comes first, so that few candidates of the other cells need insertion.
            for cells in (probes[rows, :1], probes[rows, 1:]):
                for cell, query_rows in enumerate(_group_rows_by_cell(cells, len(centroids))):
                    cell_rows = rows_by_cell[cell]
                    for block in split_range(len(cell_rows) if len(query_rows) else 0, BLOCK_ROWS):
                        # Subtracting the centroid avoids float32 cancellation for close neighbors.
                        centered = queries[query_rows] - centroids[cell]
                        candidates = points[cell_rows[block]] - centroids[cell]
                        _update_neighbors(centered, candidates, query_rows, cell_rows[block], *best)
            return best

        order = np.concatenate(rows_by_cell)  # nearby rows probe the same cells, which batches the products
        blocks = [order[rows] for rows in split_range(len(points), QUERY_PARTITION_ROWS)]
        results = InMemoryPartitions(blocks).map(search_cells).partitions
    neighbors = np.concatenate([neighbors for _, neighbors in results])[order.argsort()]
    return _drop_self_matches(_compute_squared_distances(points, neighbors), neighbors)


def _fit_k_means(points: FloatArray, cell_count: int) -> FloatArray:
    """Fit centroids deterministically; scikit-learn's KMeans sums in thread completion order."""
    sample = points[np.random.default_rng(0).permutation(len(points))[: SAMPLE_ROWS_PER_CELL * cell_count]]
    centroids = sample[:cell_count]
    for _ in range(K_MEANS_ITERATION_COUNT):
        nearest = _find_nearest_centroids(sample, centroids, 1).ravel()
        _, cell, sizes = np.unique(nearest, return_inverse=True, return_counts=True)
        weights = (1 / sizes[cell]).astype(np.float32)
        centroids = sparse.csr_array((weights, (cell, np.arange(len(sample))))) @ sample
    return centroids


def _find_nearest_centroids(points: FloatArray, centroids: FloatArray, k: int) -> IntArray:
    def search_block(rows: slice) -> IntArray:
        queries = points[rows]
        best = _allocate_neighbor_buffers(len(queries), k)
        _update_neighbors(queries, centroids, np.arange(len(queries)), np.arange(len(centroids)), *best)
        return best[1]

    return map_row_partitions(search_block, len(points), len(centroids))


def _group_rows_by_cell(cells: IntArray, cell_count: int) -> list[IntArray]:
    """List, for each cell, the rows of `cells` that contain its index."""
    rows = (
        np.argsort(cells.astype(np.min_scalar_type(cell_count)), axis=None, kind="stable") // cells.shape[1]
    )
    return np.split(rows, np.bincount(cells.ravel(), minlength=cell_count).cumsum()[:-1])


def _allocate_neighbor_buffers(row_count: int, k: int) -> tuple[FloatArray, IntArray]:
    return np.full((row_count, k), np.inf, np.float32), np.full((row_count, k), -1)


def _update_neighbors(
    queries: FloatArray,
    candidates: FloatArray,
    rows: IntArray,
    ids: IntArray,
    distances: FloatArray,
    neighbors: IntArray,
) -> None:
    squared_norms = compute_row_dots(queries, queries), compute_row_dots(candidates, candidates)
    _insert_nearest_candidates(queries @ candidates.T, *squared_norms, rows, ids, distances, neighbors)


@compile_kernel
def _insert_nearest_candidates(
    products: FloatArray,
    query_norms: FloatArray,
    squared_norms: FloatArray,
    rows: IntArray,
    ids: IntArray,
    distances: FloatArray,
    neighbors: IntArray,
) -> None:
    """Insert the candidates `ids` into the sorted `distances` and `neighbors` of `rows`. All are squared."""
    last = distances.shape[1] - 1
    for query in range(len(rows)):
        row, query_norm = rows[query], query_norms[query]
        limit = distances[row, last]
        for candidate in range(len(ids)):
            squared = query_norm + squared_norms[candidate] - np.float32(2) * products[query, candidate]
            if squared < limit:
                rank = last
                while rank and distances[row, rank - 1] > squared:
                    distances[row, rank], neighbors[row, rank] = (
                        distances[row, rank - 1],
                        neighbors[row, rank - 1],
                    )
                    rank -= 1
                distances[row, rank], neighbors[row, rank] = squared, ids[candidate]
                limit = distances[row, last]


@compile_kernel
def _compute_squared_distances(points: FloatArray, neighbors: IntArray) -> FloatArray:
    """Recompute distances from differences, because dot products lose precision for near duplicates."""
    squared = np.empty(neighbors.shape)
    for row in range(len(neighbors)):
        for rank in range(neighbors.shape[1]):
            other, total = neighbors[row, rank], np.float32(0)
            for column in range(points.shape[1]):
                total += (points[row, column] - points[other, column]) ** 2
            squared[row, rank] = np.inf if other < 0 or other == row else total
    return squared


def _drop_self_matches(squared: FloatArray, neighbors: IntArray) -> tuple[FloatArray, IntArray]:
    """Drop each point's match with itself, and pad missing neighbors with the largest distance found."""
    order = np.argsort(squared, axis=1, kind="stable")[:, :-1]
    squared, neighbors = np.take_along_axis(squared, order, 1), np.take_along_axis(neighbors, order, 1)
    is_missing = np.isinf(squared)
    squared = np.maximum.accumulate(np.where(is_missing, 0, squared), axis=1)
    squared[is_missing[:, 0]] = squared.max()
    return np.sqrt(squared), np.where(is_missing, np.arange(len(neighbors))[:, None], neighbors)
