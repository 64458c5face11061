"""Regression metrics, with intervals that allow for a heavy tail of errors."""

import numpy as np
import pandas as pd
from scipy.special import gammaincinv

from labelkit.core.arrays import FloatArray
from labelkit.stats.means import estimate_mean
from labelkit.stats.metrics import Metric

MAX_TAIL_INDEX = 1.5
# The correlation of two heavy-tailed losses is overestimated when one item dominates both.
MAX_LOSS_CORRELATION = 0.8


def compute_metrics(truth: FloatArray, predicted: FloatArray) -> pd.DataFrame:
    """Return value, low and high for mae, rmse and r2. R² is NaN if `truth` is constant."""
    errors = np.abs(truth - predicted)
    rows = {
        "mae": _estimate_mean_loss(errors),
        "rmse": np.sqrt(_estimate_mean_loss(errors**2)),
        "r2": _estimate_r2(errors**2, (truth - truth.mean()) ** 2) if np.ptp(truth) else np.full(3, np.nan),
    }
    return pd.DataFrame(rows, ["value", "low", "high"]).T.rename_axis("metric")


def estimate_paired_differences(
    truth: FloatArray, first: FloatArray, second: FloatArray, comparison_count: int
) -> dict[str, FloatArray]:
    """Return each metric of the predictions `first` minus that of `second`, with the bounds of its interval.

    Each difference is the mean of a per-item score. For RMSE, √a − √b = (a − b) / (√a + √b).
    """
    first_errors, second_errors = np.abs(truth - first), np.abs(truth - second)
    squared_differences = first_errors**2 - second_errors**2
    rmse_sum = np.sqrt(np.mean(first_errors**2)) + np.sqrt(np.mean(second_errors**2))
    scores = {"mae": first_errors - second_errors, "rmse": squared_differences / (rmse_sum or 1)}
    if np.ptp(truth):
        variance_influence = (truth - truth.mean()) ** 2 / truth.var() - 1
        scores["r2"] = (squared_differences.mean() * variance_influence - squared_differences) / truth.var()
    differences = {}
    for name, values in scores.items():
        scale = np.abs(values).max()  # `estimate_mean` assumes scores of order 1
        differences[name] = scale * np.array(estimate_mean(values / (scale or 1), comparison_count))
    return differences


def _estimate_mean_loss(losses: FloatArray) -> FloatArray:
    """Return the mean of the non-negative `losses` with a gamma interval (Fay and Feuer 1997).

    The upper bound allows for one more loss: the largest, extrapolated by Hill's estimate of the tail index.
    """
    scale, count = losses.max(), len(losses)
    if not scale:
        return np.zeros(3)
    metric = Metric.from_mean(losses / scale)
    tail = np.sort(losses[losses > 0] / scale)[-int(np.sqrt(count)) - 1 :]
    tail_index = min(np.log(tail[1:] / tail[0]).mean(), MAX_TAIL_INDEX) if len(tail) > 1 else MAX_TAIL_INDEX
    shape = metric.value**2 / (metric.standard_error**2 + count**-2.0)
    low = gammaincinv(shape, 0.025) * metric.value / shape
    return np.asarray(
        scale * np.array([metric.value, low, metric.compute_upper_bound(np.exp(tail_index) / count)])
    )


def _estimate_r2(squared_errors: FloatArray, squared_deviations: FloatArray) -> FloatArray:
    """Return 1 − MSE / variance, combining the two intervals on the log scale by MOVER (Zou and Donner 2008)."""
    if not squared_errors.any():
        return np.ones(3)
    mse, variance = (np.log(_estimate_mean_loss(losses)) for losses in (squared_errors, squared_deviations))
    correlation = 0.0
    if np.ptp(squared_errors) and np.ptp(squared_deviations):
        correlation = min(np.corrcoef(squared_errors, squared_deviations)[0, 1], MAX_LOSS_CORRELATION)
    # The first margin of each raises the ratio, and the second lowers it.
    mse_margins, variance_margins = np.abs(mse[[2, 1]] - mse[0]), np.abs(variance[1:] - variance[0])
    above, below = np.sqrt(
        mse_margins**2 + variance_margins**2 - 2 * correlation * mse_margins * variance_margins
    )
    return np.asarray(1 - np.exp(mse[0] - variance[0] + np.array([0, above, -below])))
