"""Dawid-Skene's step per item, compiled. It has its own file because numba is slow to import."""

import numpy as np

from labelkit.core.arrays import FloatArray, IntArray
from labelkit.core.compiled import compile_kernel

MAX_FACTOR_COUNT = 9  # with the prior, so many factors of at least 1e-30 cannot underflow


@compile_kernel
def compute_posterior(
    priors: FloatArray,
    likelihoods: FloatArray,
    log_likelihoods: FloatArray,
    starts: IntArray,
    column: IntArray,
    fractions: FloatArray | None,
) -> FloatArray:
    """Compute the Dawid-Skene E-step for the arrays of one `VotePartition`.

    A few votes are multiplied, which is twice as fast as adding logarithms.

    Args:
        priors: The class prior, with shape (class_count,).
        likelihoods: P(label | true class), with shape (column_count, class_count).
        log_likelihoods: The logarithm of `likelihoods`.
        starts: The index of each item's first vote, followed by the vote count.
        column: Per vote, its row in `likelihoods`.
        fractions: Per vote, its weight; None if all are 1.

    Returns:
        The posterior, with shape (item_count, class_count).
    """
    posterior, log_priors = np.empty((len(starts) - 1, len(priors))), np.log(priors)
    for item in range(len(posterior)):
        # Unsigned indices avoid numba's check for negative indices.
        first, last, total = np.uint32(starts[item]), np.uint32(starts[item + 1]), 0.0
        if fractions is None and last - first <= MAX_FACTOR_COUNT:
            for true_class in range(len(priors)):
                product = priors[true_class]
                for vote in range(first, last):
                    product *= likelihoods[np.uint32(column[vote]), true_class]
                posterior[item, true_class] = product
                total += product
        else:
            max_score = -np.inf
            for true_class in range(len(priors)):
                score = log_priors[true_class]
                for vote in range(first, last):
                    score += log_likelihoods[np.uint32(column[vote]), true_class] * (
                        1.0 if fractions is None else fractions[vote]
                    )
                posterior[item, true_class], max_score = score, max(score, max_score)
            for true_class in range(len(priors)):
                posterior[item, true_class] = np.exp(posterior[item, true_class] - max_score)
                total += posterior[item, true_class]
        scale = 1 / total
        for true_class in range(len(priors)):
            posterior[item, true_class] *= scale
    return posterior
