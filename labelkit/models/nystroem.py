"""Approximate kernel ridge regression on the RBF kernel between each row and a set of landmark rows."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from sklearn.metrics.pairwise import euclidean_distances
from sklearn.utils.extmath import row_norms, safe_sparse_dot

from labelkit.core.arrays import FloatArray, IntArray
from labelkit.core.backends import NUMPY, Backend, DeviceArray
from labelkit.core.partitions import MAX_PARTITION_CELLS, InMemoryPartitions, limit_blas_threads, split_range
from labelkit.data.alignment import Features
from labelkit.models.folds import Folds, select_evenly_spaced

MAX_LANDMARK_COUNT = 1_000


@dataclass(frozen=True)
class NystroemRidge:
    """The Nyström approximation of RBF kernel ridge regression.

    Attributes:
        gamma: The kernel coefficient, in inverse mean squared distances between landmarks.
        max_training_rows: Larger inputs are subsampled for training.
    """

    min_landmark_count: int
    gamma: float
    ridge: float
    max_training_rows: int
    landmarks_per_class: int = 12
    fold_count: int = 5

    def __call__(
        self, matrix: Features, folds: Folds, targets: FloatArray, backend: Backend = NUMPY
    ) -> list[FloatArray]:
        """Compute out-of-fold scores, by subtracting each fold's terms from the normal equations.

        Args:
            matrix: Encoded features, with the labeled rows first.
            folds: The fold of each labeled row.
            targets: Shape (labeled_count, output_count).
            backend: Must be NumPy for a sparse `matrix`.

        Returns:
            One array of shape (row_count, output_count), which predicts the centered targets.
        """
        labeled_count = len(targets)
        target_count = np.clip(
            self.landmarks_per_class * targets.shape[1], self.min_landmark_count, MAX_LANDMARK_COUNT
        )
        landmark_count = min(target_count, labeled_count)
        kernel = RbfKernel(matrix, select_evenly_spaced(labeled_count, landmark_count), self.gamma, backend)
        means = targets.mean(axis=0)
        step = 1 + (labeled_count - 1) // self.max_training_rows

        def compute_statistics(rows: IntArray) -> _FoldStatistics:
            training_rows = rows[rows < labeled_count][::step]
            inputs = kernel(training_rows)
            gram = backend.download(inputs.T @ inputs).astype(np.float64)
            centered = (targets[training_rows] - means).astype(np.float32)
            products = backend.download(inputs.T @ backend.upload(centered))
            return _FoldStatistics(rows, training_rows, inputs, gram, products)

        def predict_fold(fold: _FoldStatistics) -> None:
            solution = np.linalg.solve(gram - fold.gram, products - fold.target_products)
            weights = backend.upload(solution.astype(np.float32))
            scores[fold.training_rows] = backend.download(fold.kernel_features @ weights)
            other_rows = np.setdiff1d(fold.rows, fold.training_rows, assume_unique=True)
            block_rows = backend.get_block_rows(
                MAX_PARTITION_CELLS // landmark_count, landmark_count + matrix.shape[1]
            )
            for block in split_range(len(other_rows), block_rows):
                scores[other_rows[block]] = backend.download(kernel(other_rows[block]) @ weights)

        scores = np.empty((folds.row_count, targets.shape[1]))
        fold_rows = [rows for _, rows in folds.merge_folds(self.fold_count).iter_splits()]
        use_threads = backend == NUMPY and landmark_count * folds.row_count > 4 * MAX_PARTITION_CELLS
        with limit_blas_threads():
            statistics = InMemoryPartitions(
                InMemoryPartitions(fold_rows, use_threads).map(compute_statistics).partitions, use_threads
            )
            penalty = self.ridge * kernel.landmark_kernel + 0.01 * np.eye(landmark_count)
            gram = penalty + sum(fold.gram for fold in statistics.partitions)
            products = sum(fold.target_products for fold in statistics.partitions)
            statistics.map(predict_fold)
        return [scores]


FAST_RIDGE = NystroemRidge(min_landmark_count=200, gamma=0.5, ridge=0.3, max_training_rows=20_000)
ACCURATE_RIDGE = NystroemRidge(
    min_landmark_count=MAX_LANDMARK_COUNT, gamma=1.0, ridge=0.03, max_training_rows=50_000
)


@dataclass(frozen=True, eq=False)
class _FoldStatistics:
    """A fold's rows, and the kernel features and normal-equation terms of its `training_rows`."""

    rows: IntArray
    training_rows: IntArray
    kernel_features: DeviceArray
    gram: FloatArray
    target_products: FloatArray


class RbfKernel:
    """The RBF kernel between rows of `matrix` and the landmarks, centered on its mean over the landmarks.

    Args:
        matrix: Encoded features, dense or sparse.
        landmarks: Row indices into `matrix`.
        gamma: The kernel coefficient, in inverse mean squared distances between landmarks.
        backend: Holds the results. It must be NumPy for a sparse `matrix`.

    Attributes:
        landmark_kernel: The uncentered kernel matrix of the landmarks.
    """

    def __init__(self, matrix: Features, landmarks: IntArray, gamma: float, backend: Backend = NUMPY) -> None:
        points = matrix[landmarks]
        distances = euclidean_distances(points, squared=True)
        scale = np.float32(-gamma / max(distances.mean(), 1e-2))
        self._matrix, self._scale, self._backend = backend.upload_if_small(matrix), float(scale), backend
        self._weights = backend.upload(-2 * scale * points.T)
        self._offsets = backend.upload(scale * row_norms(points, squared=True))
        self.landmark_kernel: FloatArray = np.exp(scale * distances, dtype=np.float32)
        self._center = backend.upload(self.landmark_kernel.mean(axis=0))

    def __call__(self, rows: IntArray) -> DeviceArray:
        """Compute the kernel for the indices `rows`, with shape (len(rows), landmark_count).

        Stays in float32; `euclidean_distances` upcasts to float64, which is several times slower.
        """
        xp, block = self._backend.xp, self._backend.upload(self._matrix[rows])
        if sparse.issparse(block):
            values, norms = (
                safe_sparse_dot(block, self._weights, dense_output=True),
                row_norms(block, squared=True),
            )
        else:
            values, norms = block @ self._weights, xp.einsum("ij,ij->i", block, block)
        values += self._offsets
        values += self._scale * norms[:, None]
        xp.exp(values, out=values)
        values -= self._center
        return values
