"""The correlation of annotators' errors.

The latent class models assume conditionally independent votes. With correlated errors they are overconfident, and
can fit a shared error as the true class.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from labelkit.consensus.auto.accuracy_model import AccuracyModel
from labelkit.consensus.posterior import Posterior
from labelkit.core.arrays import EPSILON, FloatArray, compute_row_dots, normalize_rows, sum_rows
from labelkit.core.partitions import Partitions


class Residuals(NamedTuple):
    """Sums over ordered pairs of votes on one item, of their errors minus the expected errors."""

    products: float
    squares: float
    pair_count: float

    @property
    def covariance(self) -> float:
        return max(self.products, 0) / (self.pair_count + EPSILON)

    def estimate_correlation(self, class_count: int) -> float:
        """Estimate the error correlation minus one standard error, so that independent annotators mostly get 0.

        Args:
            class_count: The number of classes. Each pair of votes has class_count - 1 degrees of freedom.

        Returns:
            The correlation, clipped below at 0.
        """
        standard_error = np.sqrt(2 / ((class_count - 1) * self.pair_count + EPSILON))
        return float(max(self.products / (self.squares + EPSILON) - standard_error, 0))


def compute_residuals(
    annotators: AccuracyModel, posteriors: Partitions[Posterior], vote_weights: FloatArray
) -> Residuals:
    """Sum the residual products of all pairs of votes on an item.

    Under true class k, a vote's residual is the indicator of its wrong class minus the annotator's error rate
    times the crowd's error distribution. Errors that fall on different classes contribute little.

    Args:
        annotators: The fitted model, which supplies the recalls and the confusion counts.
        posteriors: The class probabilities of the items.
        vote_weights: Per annotator, the weight of a vote.
    """
    columns = annotators.columns
    errors = columns.sum_confusion_counts(annotators.counts) + EPSILON
    np.fill_diagonal(errors, 0)
    return posteriors.sum(
        partial(_sum_residuals, 1 - annotators.recall, normalize_rows(errors), vote_weights)
    )


def _sum_residuals(
    error_rates: FloatArray, error_distribution: FloatArray, vote_weights: FloatArray, posterior: Posterior
) -> Residuals:
    partition = posterior.partition
    weight = partition.compute_vote_weights(vote_weights)
    error_rate = error_rates.take(partition.annotator, axis=0)
    counts, squared_norm = (
        partition.count_votes(weight),
        compute_row_dots(error_distribution, error_distribution),
    )
    sizes, expected = sum_rows(counts), partition.sum_by_item(error_rate, weight)
    own_terms = error_rate * (
        error_rate * squared_norm - 2 * error_distribution.T.take(partition.label, axis=0)
    )
    squares = sizes[:, None] - counts + partition.sum_by_item(own_terms, weight)
    summed = compute_row_dots(counts, counts)[:, None] - counts**2
    summed += expected * (expected * squared_norm - 2 * counts @ error_distribution.T)
    # Repeats by one annotator are not pairs, and a wrong gold label would count as a shared error.
    has_repeats = partition.sum_by_item(1.0 * (partition.weight != 1), partition.weight) > 0
    is_paired = partition.is_overlapped & ~has_repeats & (partition.gold < 0)
    paired = posterior.probabilities_before_gold * is_paired[:, None]
    peer_counts = np.maximum(sizes - 1, 0)
    return Residuals(
        products=float(compute_row_dots(paired, summed - squares).sum()),
        squares=float(compute_row_dots(paired, squares) @ peer_counts),
        pair_count=float(sum_rows(paired) @ (sizes * peer_counts)),
    )
