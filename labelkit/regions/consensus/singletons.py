"""An upper bound on the expected number of true singletons, which are the clusters that one annotator marked.

Where true regions are rare, most clusters are spurious singletons, and the existence model overestimates their
probability. At the crowd's minimum recall, the number of true singletons is a known multiple of the number of true
clusters with two or more marks.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import betaln, expit

from labelkit.core.arrays import BoolArray, FloatArray
from labelkit.regions.consensus.clusters import Clusters
from labelkit.regions.consensus.config import RegionConfig

WEIGHT_TOLERANCE = 1e-6  # the weights of duplicate annotators sum to 1, up to rounding error
MAX_LOG_ODDS_SHIFT = 100.0


class SingletonBound(NamedTuple):
    """The probabilities of the clusters in the mask `is_bounded` may sum to at most `max_count`."""

    is_bounded: BoolArray
    max_count: float

    @classmethod
    def from_clusters(
        cls, clusters: Clusters, posterior: FloatArray, vote_counts: FloatArray, recall: FloatArray
    ) -> SingletonBound:
        """Compute the bound from `posterior` and `vote_counts`, by cluster, and `recall`, by annotator."""
        config, has_gold = clusters.config, clusters.marks.has_gold[clusters.items]
        is_singleton = clusters.sizes < 1 + WEIGHT_TOLERANCE
        is_compared = (vote_counts > 1 + WEIGHT_TOLERANCE) & ~has_gold
        # With two votes, rare regions cannot be distinguished from one annotator who marks at random.
        is_bounded = is_singleton & (vote_counts > 2 + WEIGHT_TOLERANCE) & ~has_gold
        is_bounded &= _compute_peer_recall(clusters, vote_counts, recall) >= config.min_peer_recall
        is_counted = is_compared & ~is_singleton
        ratios = compute_singleton_ratios(vote_counts[is_counted], config)
        return cls(is_bounded, float(ratios @ posterior[is_counted]) + config.prior_strength)

    def compute_probabilities(self, log_odds: FloatArray) -> FloatArray:
        """Convert `log_odds` to probabilities, after the smallest shift of the singletons that satisfies the bound."""
        bounded = log_odds[self.is_bounded]

        def compute_excess(shift: float) -> float:
            return float(expit(bounded - shift).sum() - self.max_count)

        if compute_excess(0) <= 0:
            return np.asarray(expit(log_odds))
        from scipy.optimize import brentq  # slow to import

        shift = brentq(compute_excess, 0, bounded.max() + MAX_LOG_ODDS_SHIFT)
        return np.asarray(expit(log_odds - shift * self.is_bounded))


def compute_singleton_ratios(vote_counts: FloatArray, config: RegionConfig) -> FloatArray:
    """Return P(1 mark) / P(2 or more marks) for a true region, whose mark count is beta-binomial."""
    concentration = 1 / max(config.error_correlation, 1e-6) - 1
    alpha, beta = concentration * config.min_crowd_recall, concentration * (1 - config.min_crowd_recall)
    unmarked = np.exp(betaln(alpha, beta + vote_counts) - betaln(alpha, beta))
    singleton = unmarked * vote_counts * alpha / (beta + vote_counts - 1)
    return np.asarray(singleton / np.maximum(1 - unmarked - singleton, 1e-9))


def _compute_peer_recall(clusters: Clusters, vote_counts: FloatArray, recall: FloatArray) -> FloatArray:
    """Average `recall` over the annotators who saw a cluster's item and did not mark the cluster."""
    marks = clusters.marks
    item_sums = np.bincount(marks.vote_items, marks.vote_weights * recall[marks.vote_annotators])
    peer_sums = item_sums[clusters.items] - clusters.sum_marks(marks.weights * recall[marks.annotators])
    return np.asarray(peer_sums / np.maximum(vote_counts - clusters.sizes, WEIGHT_TOLERANCE))
