"""The z-score of paired differences, by which a correction is compared with its reference."""

import numpy as np
from scipy import special

from labelkit.core.arrays import FloatArray


def compute_paired_z_score(differences: FloatArray) -> float:
    """Return the mean of `differences`, which has one value per item, divided by its standard error."""
    return float(differences.mean() / (differences.std() / np.sqrt(len(differences)) + 1e-9))


def compute_paired_p_value(differences: FloatArray) -> float:
    """Return the p-value of a one-sided t-test that the mean of `differences` is positive."""
    count = len(differences)
    return float(special.stdtr(count - 1, -compute_paired_z_score(differences) * np.sqrt(1 - 1 / count)))
