"""A compact nonlinear representation of the features, in which a few gold labels generalize."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from labelkit.core.arrays import EPSILON, FloatArray, IntArray
from labelkit.core.partitions import limit_blas_threads, map_row_partitions
from labelkit.data.alignment import Features
from labelkit.models.encoding import EncodedTable
from labelkit.models.folds import select_evenly_spaced
from labelkit.models.nystroem import RbfKernel


@dataclass(frozen=True, eq=False)
class KernelComponents:
    """The leading components of an RBF kernel on `table`, by Nyström's method. They are computed on first use.

    Attributes:
        order: The row indices in an order that depends only on the rows' values, from which landmarks are taken.
        scales: The standard deviations by which the numeric columns were divided.
        min_common_unit_columns: A purely numeric table this wide, such as an embedding or principal components, keeps
            its columns' relative scales if the largest is at most `max_common_unit_ratio` times the lowest decile.
        gamma: Per mean squared distance. This wide, the kernel is not far from linear.
        spectral_exponent: Above 0, it favors the directions in which the items vary most.
    """

    table: EncodedTable
    order: IntArray
    scales: Sequence[float] = ()
    min_common_unit_columns: int = 50
    max_common_unit_ratio: float = 30.0
    landmark_count: int = 600
    component_count: int = 200
    gamma: float = 0.25
    spectral_exponent: float = 0.25

    @cached_property
    def values(self) -> FloatArray:
        """Rows × components in single precision, with a mean squared row norm of 1."""
        matrix = self._build_matrix()
        landmarks = self.order[select_evenly_spaced(len(self.order), self.landmark_count)]
        kernel = RbfKernel(matrix, landmarks, self.gamma)
        gram = kernel(landmarks).astype(np.float64)
        eigenvalues, eigenvectors = np.linalg.eigh(gram - gram.mean(axis=1, keepdims=True))
        kept = np.flatnonzero(eigenvalues > max(1e-5 * eigenvalues[-1], 1e-6))[-self.component_count :]
        projection = (eigenvectors[:, kept] * eigenvalues[kept] ** (self.spectral_exponent - 0.5)).astype(
            np.float32
        )
        indices = np.arange(matrix.shape[0])
        with limit_blas_threads():
            values = map_row_partitions(
                lambda rows: kernel(indices[rows]) @ projection, len(indices), len(landmarks)
            )
        values /= np.sqrt(np.vdot(values, values) / len(values) + EPSILON)
        return values

    def _build_matrix(self) -> Features:
        matrix = self.table.to_matrix()
        if not matrix.shape[1] == len(self.scales) >= self.min_common_unit_columns:
            return matrix
        scales = np.asarray(self.scales) * matrix.any(axis=0)  # a constant column has the scale 1
        has_common_unit = scales.max() <= self.max_common_unit_ratio * np.quantile(scales, 0.1)
        return matrix * (scales / scales.mean()).astype(np.float32) if has_common_unit else matrix
