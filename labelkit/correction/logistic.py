"""Recalibrate error probabilities on gold labels, by logistic regression with a normal prior."""

import numpy as np
from scipy import optimize, special

from labelkit.core.arrays import BoolArray, FloatArray, IntArray

FOLD_COUNT = 5


def recalibrate_log_odds(
    design: FloatArray,
    rows: IntArray,
    outcomes: BoolArray,
    groups: IntArray,
    precisions: FloatArray,
    *,
    signed_count: int = 1,
) -> FloatArray:
    """Predict the log odds of every row of `design`. Those of `rows` come from a fit without their group.

    Args:
        design: A column of ones, the log odds before gold labels, and other evidence. The prior mean of the
            weights returns those log odds.
        rows: The indices that have a gold label.
        outcomes: For each of `rows`, whether it is an error.
        groups: For each of `rows`, a code in random order. Rows with equal codes share a fold.
        precisions: Of the prior, by column.
        signed_count: The weights of this many first columns, except for the log odds, may be negative.
    """
    means = 1.0 * (np.arange(design.shape[1]) == 1)
    bounds = [(None if index < signed_count and index != 1 else 0, None) for index in range(len(means))]

    def fit_weights(is_training: BoolArray) -> FloatArray:
        training, targets = design[rows[is_training]], outcomes[is_training]

        def compute_loss(weights: FloatArray) -> tuple[float, FloatArray]:
            scores, offsets = training @ weights, weights - means
            penalty = precisions * offsets
            loss = np.logaddexp(0, scores).sum() - scores @ targets + penalty @ offsets / 2
            return float(loss), training.T @ (special.expit(scores) - targets) + penalty

        return np.asarray(optimize.minimize(compute_loss, means, jac=True, bounds=bounds).x)

    log_odds, folds = design @ fit_weights(np.ones(len(rows), dtype=bool)), groups % FOLD_COUNT
    for fold in range(FOLD_COUNT):
        test = rows[folds == fold]
        log_odds[test] = design[test] @ fit_weights(folds != fold)
    return log_odds
