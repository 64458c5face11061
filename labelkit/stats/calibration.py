"""Calibration tables and the Wilson interval of a proportion."""

import numpy as np
import pandas as pd

from labelkit.core.arrays import BoolArray, FloatArray, IntArray

CALIBRATION_BIN_COUNT = 10
Z_SCORE_95 = 1.959963984540054


def assign_calibration_bins(probability: FloatArray) -> IntArray:
    """Return the index of each `probability` among `CALIBRATION_BIN_COUNT` equal-width bins of [0, 1]."""
    return np.minimum((probability * CALIBRATION_BIN_COUNT).astype(np.int64), CALIBRATION_BIN_COUNT - 1)


def compute_wilson_interval(
    successes: FloatArray, trials: FloatArray
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return `successes / trials` and the bounds of its 95% Wilson score interval; NaN where `trials` is 0."""
    z, trials = Z_SCORE_95, np.where(trials > 0, trials, np.nan)
    proportion = successes / trials
    center = (proportion + z**2 / (2 * trials)) / (1 + z**2 / trials)
    margin = (
        z * np.sqrt(proportion * (1 - proportion) / trials + z**2 / (4 * trials**2)) / (1 + z**2 / trials)
    )
    return proportion, np.clip(center - margin, 0, proportion), np.clip(center + margin, proportion, 1)


def build_calibration_table(certainty: FloatArray, is_correct: BoolArray) -> pd.DataFrame:
    """Compare certainty with observed accuracy, by bin of certainty.

    Args:
        certainty: Per item, the predicted probability that its label is correct.
        is_correct: Per item, whether it is.

    Returns:
        Per non-empty bin: the mean `certainty`, the `accuracy` with a 95% Wilson interval from `accuracy_low` to
        `accuracy_high`, and the number of `items`.
    """
    bins = pd.DataFrame({"certainty": certainty, "accuracy": is_correct}).groupby(
        assign_calibration_bins(certainty)
    )
    _, low, high = compute_wilson_interval(bins["accuracy"].sum().to_numpy(), bins.size().to_numpy())
    return bins.mean().assign(accuracy_low=low, accuracy_high=high, items=bins.size())
