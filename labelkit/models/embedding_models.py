"""Base learners for embeddings. Both average over many rows, so they are robust to label noise."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from labelkit.core.arrays import EPSILON, FloatArray, IntArray
from labelkit.core.backends import NUMPY, Backend, DeviceArray
from labelkit.core.partitions import partition_rows, split_range
from labelkit.models.config import DEFAULT_CONFIG, EnsembleConfig
from labelkit.models.folds import Folds

MAX_REFERENCE_ROWS = 20_000  # searched per query, which keeps the cost linear in row_count
BLOCK_ROWS = 500
DISCRIMINANT_BLOCK_ROWS = 8_192


@dataclass(frozen=True, eq=False)
class LinearDiscriminant:
    """Linear discriminant analysis with the shrunk covariance Σ + trace(Σ) / dimension × I."""

    matrix: FloatArray
    folds: Folds
    backend: Backend = NUMPY

    def __call__(self, targets: FloatArray) -> list[FloatArray]:
        backend, (labeled_count, class_count), column_count = (
            self.backend,
            targets.shape,
            self.matrix.shape[1],
        )
        matrix = backend.upload_if_small(self.matrix)
        stored_targets = backend.upload_if_small(targets.astype(np.float32))
        block_rows = backend.get_block_rows(DISCRIMINANT_BLOCK_ROWS, column_count + class_count)

        def sum_products(rows: IntArray) -> FloatArray:
            """Return the Gram matrix, then each class's row sum, with the class sizes as one more column."""
            products = np.zeros((column_count + class_count, column_count + 1))
            for block in split_range(len(rows), block_rows):
                inputs, weights = (
                    backend.upload(matrix[rows[block]]),
                    backend.upload(stored_targets[rows[block]]),
                )
                products[:column_count, :-1] += backend.download(inputs.T @ inputs)
                products[column_count:, :-1] += backend.download(weights.T @ inputs)
                products[column_count:, -1] += backend.download(weights.sum(axis=0))
            return products

        totals = sum_products(np.arange(labeled_count))
        scores = np.empty((self.folds.row_count, class_count))

        def predict_fold(split: tuple[IntArray, IntArray]) -> None:
            train, test = split
            products = totals - sum_products(test[test < labeled_count])
            gram, class_sizes = products[:column_count, :-1], products[column_count:, -1].clip(min=0)
            means = products[column_count:, :-1] / np.maximum(class_sizes, 1e-3)[:, None]
            covariance = (gram - (means.T * class_sizes) @ means) / len(train)
            covariance += (abs(covariance.trace()) / column_count + 1e-6) * np.eye(column_count)
            weights = np.linalg.solve(covariance, means.T)
            offsets = backend.upload((means * weights.T).sum(axis=1) / 2)
            for rows in (test[block] for block in split_range(len(test), block_rows)):
                inputs = backend.xp.asarray(backend.upload(matrix[rows]), dtype=backend.xp.float64)
                scores[rows] = backend.download(inputs @ backend.upload(weights) - offsets)

        backend.map_tasks(predict_fold, list(self.folds.iter_splits()))
        return [scores]


@dataclass(frozen=True, eq=False)
class NearestNeighborModel:
    """A k-nearest-neighbor vote over other folds, by cosine similarity, with weights 1 / (rank + k / 4)."""

    matrix: FloatArray
    folds: Folds
    config: EnsembleConfig = DEFAULT_CONFIG
    backend: Backend = NUMPY

    @cached_property
    def _neighbor_weights(self) -> list[sparse.csr_array]:
        """For each neighbor count, a matrix of shape (row_count, labeled_count)."""
        backend, xp, max_count = self.backend, self.backend.xp, max(self.config.neighbor_counts)
        matrix = backend.upload_if_small(self.matrix)
        nearest = np.zeros((self.folds.row_count, max_count), np.int64)
        is_filled = np.zeros(nearest.shape, bool)

        def upload_unit_rows(rows: IntArray) -> DeviceArray:
            vectors = backend.upload(matrix[rows])
            norms = xp.sqrt(xp.einsum("ij,ij->i", vectors, vectors))
            return vectors / (norms + (norms == 0))[:, None]

        def search_fold(split: tuple[IntArray, IntArray]) -> None:
            train, test = split
            references, k = upload_unit_rows(train[:MAX_REFERENCE_ROWS]), min(max_count, len(train))
            block_rows = backend.get_block_rows(BLOCK_ROWS, max(references.shape))
            for rows in (test[block] for block in split_range(len(test), block_rows)):
                queries = upload_unit_rows(rows)
                distances = -queries @ references.T
                indices = backend.find_smallest(distances, k)
                order = xp.argsort(backend.take_columns(distances, indices), stable=True)
                nearest[rows, :k] = train[backend.download(backend.take_columns(indices, order))]
                is_filled[rows, :k] = backend.download(queries.any(axis=1))[
                    :, None
                ]  # zero for a missing value

        backend.map_tasks(search_fold, list(self.folds.iter_splits()))
        weight_matrices = []
        for k in self.config.neighbor_counts:
            weights = is_filled[:, :k] / (np.arange(k) + k / 4)
            weights /= weights.sum(axis=1, keepdims=True) + EPSILON
            cells = weights.ravel(), nearest[:, :k].ravel(), k * np.arange(len(nearest) + 1)
            weight_matrices.append(sparse.csr_array(cells, (len(nearest), self.folds.labeled_count)))
        return weight_matrices

    def __call__(self, targets: FloatArray) -> list[FloatArray]:
        means = targets.mean(axis=0)
        return [_multiply_centered(weights, targets, means) for weights in self._neighbor_weights]


def _multiply_centered(weights: sparse.csr_array, targets: FloatArray, means: FloatArray) -> FloatArray:
    """Compute `weights @ (targets - means)` in threads."""
    product, totals = np.empty((weights.shape[0], len(means))), weights.sum(axis=1)[:, None]
    partition_rows(*product.shape).map(
        lambda rows: np.subtract(weights[rows] @ targets, totals[rows] * means, out=product[rows])
    )
    return product
