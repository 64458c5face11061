"""From the regression's scores to probabilities."""

from itertools import product
from typing import NamedTuple

import numpy as np

from labelkit.core.arrays import FloatArray, IntArray, compute_safe_log, normalize_rows, take_per_row

EXPONENTS = tuple(np.geomspace(1 / 3, 3, 9))
OFFSETS = (0.003, 0.01, 0.03, 0.1)
MAX_CALIBRATION_CELLS = 100_000


class Calibration(NamedTuple):
    """The map p_k ∝ (max(score_k, 0) + offset / class_count) ^ exponent, which preserves the best class."""

    exponent: float = 1.0
    offset: float = OFFSETS[0]

    def compute_probabilities(self, scores: FloatArray) -> FloatArray:
        """Map items × classes of `scores` to rows that sum to 1."""
        return normalize_rows((np.maximum(scores, 0) + self.offset / scores.shape[1]) ** self.exponent)


def fit_calibration(scores: FloatArray, gold: IntArray, prior_strength: float) -> Calibration:
    """Minimize the log loss of held-out `scores` on `gold`, plus `prior_strength` × log(exponent)²."""
    rows = slice(MAX_CALIBRATION_CELLS // scores.shape[1] + 1)

    def compute_loss(calibration: Calibration) -> float:
        likelihoods = take_per_row(calibration.compute_probabilities(scores[rows]), gold[rows])
        return float(prior_strength * np.log(calibration.exponent) ** 2 - compute_safe_log(likelihoods).sum())

    return min((Calibration(*parameters) for parameters in product(EXPONENTS, OFFSETS)), key=compute_loss)
