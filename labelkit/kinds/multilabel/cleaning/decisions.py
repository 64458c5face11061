"""Decisions on cells that never lower the expected F1 of a class.

Matrices are items × classes. Changing the labels G of a class to L changes its F1 against the true labels y by
Σ (L - G)(2y - F1(G)) / Σ (L + y). Removing a label therefore raises the expected F1 only below the probability F1 / 2.
"""

import numpy as np

from labelkit.core.arrays import EPSILON, BoolArray, FloatArray, IntArray

MAX_THRESHOLD_ITERATIONS = 10


def suggest_cells(given: BoolArray, posterior: FloatArray, inclusion_threshold: float) -> BoolArray:
    """Return the cells above `inclusion_threshold`, with a lower threshold in a class whose expected F1 would fall."""
    suggested = posterior > inclusion_threshold
    is_harmed = compute_expected_f1(suggested, posterior) < compute_expected_f1(given, posterior)
    suggested[:, is_harmed] = _maximize_expected_f1(
        given[:, is_harmed], posterior[:, is_harmed], inclusion_threshold
    )
    return suggested


def _maximize_expected_f1(given: BoolArray, posterior: FloatArray, inclusion_threshold: float) -> BoolArray:
    """Return the cells with the highest expected F1 in each class, adding none up to `inclusion_threshold`.

    This is Dinkelbach's method from `given`. No iteration lowers the expected F1, so no class loses all its rows
    unless their `posterior` is 0.
    """
    suggested, is_candidate = given, given | (posterior > inclusion_threshold)
    for _ in range(MAX_THRESHOLD_ITERATIONS):
        thresholds = compute_expected_f1(suggested, posterior) / 2
        previous, suggested = suggested, is_candidate & (posterior > thresholds)
        if np.array_equal(previous, suggested):
            break
    return suggested


def compute_f1_gains(
    given: BoolArray, suggested: BoolArray, posterior: FloatArray, rows: IntArray, gold: BoolArray
) -> FloatArray:
    """Return each checked cell's term of the change in its class's F1 from `given` to `suggested`.

    `gold` has the true labels of `rows`. Class totals come from `posterior`, since few checks have a rare class.
    """
    changes = 1.0 * suggested[rows] - given[rows]
    sizes = suggested.sum(axis=0) + posterior.sum(axis=0)
    return np.asarray(changes * (2 * gold - compute_expected_f1(given, posterior)) / np.maximum(sizes, 1))


def compute_expected_f1(labels: BoolArray, posterior: FloatArray) -> FloatArray:
    """Return 2 Σ labels × posterior / Σ (labels + posterior) for each class."""
    sizes = labels.sum(axis=0) + posterior.sum(axis=0)
    return np.asarray(2 * np.einsum("ik,ik->k", posterior, labels) / (sizes + EPSILON))
