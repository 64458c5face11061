"""Power-law fits of error against training size, weighted by size.

Each function takes the measured `sizes`, `errors` of shape (curve_count, len(sizes)) and `query_sizes`, and
returns errors of shape (curve_count, len(query_sizes)).
"""

import numpy as np

from labelkit.core.arrays import FloatArray

EXPONENT_GRID = np.linspace(0.1, 1.2, 23)


def extrapolate_power_law(sizes: FloatArray, errors: FloatArray, query_sizes: FloatArray) -> FloatArray:
    """Fit log error = a − b × log size, with b ≥ 0."""
    log_errors = np.log(np.maximum(errors, 1e-4))
    slope = np.minimum(np.polyfit(np.log(sizes), log_errors.T, 1, w=sizes**0.5)[0], 0)[:, None]
    intercept = np.average(log_errors - slope * np.log(sizes), axis=1, weights=sizes)[:, None]
    return np.asarray(np.exp(intercept + slope * np.log(query_sizes)))


def extrapolate_saturating_power_law(
    sizes: FloatArray, errors: FloatArray, query_sizes: FloatArray
) -> FloatArray:
    """Fit error = floor + scale × size^−b, by non-negative least squares for each b in `EXPONENT_GRID`."""
    weights, powers = sizes / sizes.sum(), sizes ** -EXPONENT_GRID[:, None]
    centered = powers - (powers @ weights)[:, None]
    scale = np.maximum(errors @ (centered * weights).T / (centered**2 @ weights), 0)
    floor = (errors @ weights)[:, None] - scale * (powers @ weights)
    scale = np.where(floor < 0, errors @ (powers * weights).T / (powers**2 @ weights), scale)
    floor = np.maximum(floor, 0)
    residuals = floor[..., None] + scale[..., None] * powers - errors[:, None]
    best = (residuals**2 @ weights).argmin(axis=1, keepdims=True)
    floor, scale = np.take_along_axis(floor, best, 1), np.take_along_axis(scale, best, 1)
    return np.asarray(floor + scale * query_sizes ** -EXPONENT_GRID[best])
