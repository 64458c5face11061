"""Whether a cluster is a true region: Dawid-Skene with a recall and a false positive rate per annotator."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from labelkit.core.arrays import EPSILON, FloatArray
from labelkit.regions.consensus.clusters import Clusters


class DetectionRates(NamedTuple):
    """The parameters of `ExistenceModel`.

    Attributes:
        recall: By annotator, the probability of marking a true region.
        false_positive_rate: By annotator, the probability of marking a false one.
        prior_log_odds: That a site, marked or not, is a true region.
        cluster_log_odds: The same for a site that somebody marked.
    """

    recall: FloatArray
    false_positive_rate: FloatArray
    prior_log_odds: float
    cluster_log_odds: float

    def temper_log_odds(self, log_odds: FloatArray, factors: FloatArray | float) -> FloatArray:
        """Scale the distance of `log_odds` from the base rate of the clusters by `factors`."""
        return np.asarray(self.cluster_log_odds + factors * (log_odds - self.cluster_log_odds))


class ExistenceModel:
    """Every vote on an item either marks a cluster or passes over it, so sums over the latter are sums by item."""

    def __init__(self, clusters: Clusters) -> None:
        self._clusters = clusters
        self._marks = marks = clusters.marks
        self._is_comparable = marks.is_comparable[clusters.items]
        self.vote_counts = np.bincount(marks.vote_items, marks.vote_weights).astype(np.float64)

    def estimate_rates(self, existence: FloatArray) -> DetectionRates:
        """Run the M-step, given each cluster's probability `existence`."""
        config = self._clusters.config
        unmarked, strength = config.unmarked_sites_per_cluster, config.prior_strength
        true, false = existence * self._is_comparable, (1 - existence) * self._is_comparable
        true_counts = self._sum_seen(true)
        recall = shrink_rates(self._sum_marked(true), true_counts, strength, config.default_accuracy)
        crowd_recall = np.average(recall, weights=true_counts + EPSILON)
        recall = expit(logit(recall) + max(logit(config.min_crowd_recall) - logit(crowd_recall), 0))
        false_positive_rate = shrink_rates(
            self._sum_marked(false),
            self._sum_seen(false + unmarked * self._is_comparable),
            strength * (1 + unmarked),
            config.default_false_positive_rate,
        )
        base_rate = (true.sum() + 1) / (self._is_comparable.sum() + 2)
        log_odds = logit([base_rate / (1 + unmarked), min(base_rate, config.max_base_rate)])
        return DetectionRates(recall, false_positive_rate, *log_odds)

    def compute_log_odds(self, rates: DetectionRates) -> FloatArray:
        """Run the E-step: return the log-odds that each cluster is a true region."""
        clusters, marks = self._clusters, self._marks
        if_passed = np.log1p(-rates.recall) - np.log1p(-rates.false_positive_rate)
        if_marked = np.log(rates.recall / rates.false_positive_rate)
        log_odds = rates.prior_log_odds + self._sum_votes(if_passed)[clusters.items]
        log_odds += clusters.sum_marks(marks.weights * (if_marked - if_passed)[marks.annotators])
        return rates.temper_log_odds(log_odds, clusters.compute_discounts(self.vote_counts)[clusters.items])

    def estimate_unmarked_counts(self, rates: DetectionRates, existence: FloatArray) -> FloatArray:
        """Return, by item, the expected number of true regions that every annotator missed."""
        log_miss = self._sum_votes(np.log1p(-rates.recall)) * self._clusters.compute_discounts(
            self.vote_counts
        )
        found = np.bincount(self._clusters.items, existence, len(log_miss))
        return np.asarray((found + found.mean()) / 2 * np.exp(log_miss))

    def _sum_votes(self, annotator_values: FloatArray) -> FloatArray:
        marks = self._marks
        sums = np.bincount(marks.vote_items, marks.vote_weights * annotator_values[marks.vote_annotators])
        return sums.astype(np.float64, copy=False)

    def _sum_marked(self, values: FloatArray) -> FloatArray:
        """Sum `values`, one per cluster, over the clusters that each annotator marked."""
        marks = self._marks
        return marks.sum_by_annotator(marks.annotators, marks.weights * values[self._clusters.codes])

    def _sum_seen(self, values: FloatArray) -> FloatArray:
        """Sum `values`, one per cluster, over the clusters in each annotator's items."""
        marks = self._marks
        by_item = np.bincount(self._clusters.items, values, marks.item_count)
        return marks.sum_by_annotator(marks.vote_annotators, marks.vote_weights * by_item[marks.vote_items])


def shrink_rates(
    successes: FloatArray, trials: FloatArray, strength: float, default_rate: float
) -> FloatArray:
    """Shrink each annotator's rate to the crowd's, and that to `default_rate`, by `strength` observations."""
    crowd_rate = (successes.sum() + strength * default_rate) / (trials.sum() + strength)
    return np.asarray((successes + strength * crowd_rate) / (trials + strength))
