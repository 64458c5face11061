"""Array types, and row-wise operations on tall matrices with few columns."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

type FloatArray = NDArray[np.floating[Any]]
type IntArray = NDArray[np.integer[Any]]
type BoolArray = NDArray[np.bool_]

EPSILON = 1e-30

# NumPy pays a fixed cost per row when it reduces along rows; below this width, columns are faster.
MIN_ROW_MAJOR_COLUMNS = 24


def sum_rows(matrix: FloatArray) -> FloatArray:
    """Return the sum of each row of `matrix`."""
    sums: FloatArray = np.einsum("ij->i", matrix)
    return sums


def compute_row_dots(left: FloatArray, right: FloatArray) -> FloatArray:
    """Return the dot product of each row of `left` with the same row of `right`."""
    dots: FloatArray = np.einsum("ij,ij->i", left, right)
    return dots


def compute_row_max(matrix: FloatArray) -> FloatArray:
    """Return the maximum of each row of `matrix`."""
    is_narrow = matrix.shape[1] < MIN_ROW_MAJOR_COLUMNS
    maxima: FloatArray = (np.asfortranarray(matrix) if is_narrow else matrix).max(axis=1)
    return maxima


def take_per_row(matrix: FloatArray, columns: IntArray) -> FloatArray:
    """Return `matrix[i, columns[i]]` for each row i."""
    return matrix[np.arange(len(columns)), columns]


def normalize_rows(weights: FloatArray) -> FloatArray:
    """Scale each row of `weights` to sum to 1. A row of zeros stays zero."""
    return weights / np.maximum(sum_rows(weights), EPSILON)[:, None]


def compute_softmax(scores: FloatArray) -> FloatArray:
    """Compute the softmax of each row of `scores`; several times faster than SciPy's on narrow matrices."""
    shifted = np.array(scores, order="F" if scores.shape[1] < MIN_ROW_MAJOR_COLUMNS else "C")
    shifted -= shifted.max(axis=1, keepdims=True)
    np.exp(shifted, out=shifted)
    shifted /= shifted.sum(axis=1, keepdims=True)
    return np.ascontiguousarray(shifted)


def compute_safe_log(values: FloatArray) -> FloatArray:
    """Return `log(max(values, EPSILON))`."""
    logs: FloatArray = np.log(np.maximum(values, EPSILON))
    return logs


def encode_one_hot(codes: IntArray, class_count: int) -> FloatArray:
    """Return indicators of shape (len(codes), class_count). A negative code is missing, and gives a row of zeros."""
    rows = np.zeros((len(codes), class_count))
    rows[np.arange(len(codes)), codes] = codes >= 0
    return rows


def count_code_pairs(
    rows: IntArray, columns: IntArray, shape: tuple[int, int], weights: FloatArray | None = None
) -> FloatArray:
    """Cross-tabulate two arrays of non-negative codes.

    Args:
        rows: The row index of each observation.
        columns: The column index of each observation.
        shape: The shape of the result.
        weights: The weight of each observation; None counts each once.
    """
    cells = np.bincount(rows.astype(np.int64, copy=False) * shape[1] + columns, weights, shape[0] * shape[1])
    return cells.reshape(shape).astype(np.float64, copy=False)


def select_top_k_by_group(values: FloatArray, groups: IntArray, quotas: IntArray) -> BoolArray:
    """Select the largest `values` of each group.

    Values that tie at the cutoff are all selected if at least half of them fit, so row order has no effect.

    Args:
        values: Shape (row_count,).
        groups: Each row's index in `quotas`.
        quotas: The number of rows to select in each group.

    Returns:
        Mask of shape (row_count,).
    """
    if not len(values):
        return np.zeros(0, dtype=bool)
    order = np.argsort(values)
    order = order[np.argsort(groups[order].astype(np.min_scalar_type(len(quotas))), kind="stable")]
    sizes = np.bincount(groups, minlength=len(quotas))
    cutoff_indices = (np.cumsum(sizes) - np.clip(quotas, 1, np.maximum(sizes, 1))).clip(0)
    cutoffs = np.where(quotas > 0, values[order[cutoff_indices]], np.inf)[groups]
    is_at_least, is_above = values >= cutoffs, values > cutoffs
    has_room_for_ties = (
        np.bincount(groups, is_at_least.astype(np.float64) + is_above, len(quotas)) <= 2 * quotas
    )
    is_selected: BoolArray = is_above | (is_at_least & has_room_for_ties[groups])
    return is_selected
