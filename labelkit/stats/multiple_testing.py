"""False discovery rate control for tests of many annotators."""

import numpy as np

from labelkit.core.arrays import BoolArray, FloatArray

FALSE_DISCOVERY_RATE = 0.05


def select_discoveries(p_values: FloatArray) -> BoolArray:
    """Return a mask of the `p_values` that the Benjamini-Hochberg procedure rejects. NaN is not counted as a test."""
    sorted_values = np.sort(p_values[~np.isnan(p_values)])
    rejected = sorted_values[
        sorted_values * len(sorted_values) <= FALSE_DISCOVERY_RATE * np.arange(1, len(sorted_values) + 1)
    ]
    return np.asarray(p_values <= rejected.max(initial=-1))
