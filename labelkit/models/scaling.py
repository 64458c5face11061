"""Standardization of a numeric matrix, in parallel blocks of rows that fit the processor's cache."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from labelkit.core.arrays import BoolArray, FloatArray, IntArray
from labelkit.core.partitions import partition_rows


class _ColumnTotals(NamedTuple):
    finite_counts: IntArray
    sums: FloatArray
    has_fraction: BoolArray


@dataclass(frozen=True, eq=False)
class ColumnStatistics:
    """The statistics of scikit-learn's `StandardScaler`, over the finite values of each column.

    A column without any has the mean and variance 0. A constant column has the scale 1.
    """

    means: FloatArray
    variances: FloatArray
    scales: FloatArray
    has_missing: BoolArray
    is_integer: BoolArray

    @classmethod
    def from_matrix(cls, matrix: np.ndarray) -> ColumnStatistics:
        def sum_values(rows: slice) -> _ColumnTotals:
            is_finite = np.isfinite(matrix[rows])
            values = np.where(is_finite, matrix[rows], 0)
            has_fraction = (values != values.round()).any(axis=0)
            return _ColumnTotals(is_finite.sum(axis=0), values.sum(axis=0, dtype=np.float64), has_fraction)

        def sum_deviations(rows: slice) -> FloatArray:
            deviations = matrix[rows] - means
            if has_missing.any():
                deviations[~np.isfinite(deviations)] = 0
            return np.array([deviations.sum(axis=0), np.square(deviations, out=deviations).sum(axis=0)])

        partitions = partition_rows(*matrix.shape)
        totals = partitions.sum(sum_values)
        counts, has_missing = totals.finite_counts.clip(min=1), totals.finite_counts < len(matrix)
        means = totals.sums / counts
        rounding_errors, squares = partitions.sum(sum_deviations)
        variances = (squares - rounding_errors**2 / counts) / counts
        tolerance = counts * np.finfo(np.float64).eps  # the error bound of Chan, Golub and LeVeque (1983)
        is_variable = variances > tolerance * variances + (tolerance * means) ** 2
        scales = np.sqrt(np.where(is_variable, variances, 1))
        return cls(means, variances, scales, has_missing, ~totals.has_fraction)


def standardize_columns(
    matrix: np.ndarray, means: ArrayLike, scales: ArrayLike, max_z_score: float, indicated: BoolArray
) -> FloatArray:
    """Compute (`matrix` - `means`) / `scales` in float32, clipped to ±`max_z_score`, with 0 for non-finite values.

    Each column of the mask `indicated` adds a missing-value indicator after the last column.
    """
    means, scales, column_count = np.asarray(means), np.asarray(scales), matrix.shape[1]
    result = np.empty((len(matrix), column_count + indicated.sum()), np.float32)
    limit = np.float32(min(max_z_score, float(np.finfo(np.float32).max)))

    def standardize_rows(rows: slice) -> None:
        scores, is_missing = result[rows, :column_count], ~np.isfinite(matrix[rows])
        deviations = matrix[rows] - means
        deviations /= scales
        scores[:] = deviations.clip(-limit, limit, out=deviations)
        scores[is_missing] = 0
        result[rows, column_count:] = is_missing[:, indicated]

    partition_rows(*matrix.shape).map(standardize_rows)
    return result
