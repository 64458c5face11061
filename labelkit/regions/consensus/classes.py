"""The class of each cluster: Dawid-Skene over the classes that its marks have, with a prior from its context."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from labelkit.core.arrays import FloatArray, IntArray
from labelkit.regions.consensus.clusters import GOLD_WEIGHT, Clusters


class ClassModel:
    """Confusion matrices are shrunk to the crowd's, and hold only the cells that occur.

    Attributes:
        labels: The class of each of `options`.
        probabilities: The current posterior of each of `options`.
    """

    def __init__(self, clusters: Clusters, contexts: Sequence[IntArray]) -> None:
        """Start from the vote proportions. Each of `contexts` has a code per cluster, such as that of its phrase."""
        marks = clusters.marks
        self._clusters, self._class_count = clusters, len(marks.regions.classes)
        self.options = options = clusters.list_options(marks.regions.labels[:, None])
        self.labels = marks.regions.labels[options.examples]
        self.probabilities: FloatArray = (
            np.bincount(options.choices, marks.weights) / clusters.sizes[options.clusters]
        )
        self._marks, self._options = clusters.pair_with_options(options)
        true, given = self.labels[self._options], marks.regions.labels[self._marks]
        self._is_correct = true == given
        rows = self._combine_codes(marks.annotators[self._marks], true)
        self._crowd_cells = self._combine_codes(true, given), true
        self._own_cells = self._combine_codes(rows, given), rows
        self._contexts = [
            (self._combine_codes(codes[options.clusters], self.labels), codes) for codes in contexts
        ]

    def update(self, existence: FloatArray) -> None:
        """Run an EM iteration, in which each cluster weighs as its probability `existence`."""
        if len(self.labels) == len(existence):  # no cluster has two classes
            return
        clusters, config, options = self._clusters, self._clusters.config, self.options
        marks, strength = clusters.marks, config.prior_strength
        mass = existence[options.clusters] * self.probabilities
        counts = clusters.comparison_weights[self._marks] * mass[self._options]
        wrong_rate = (1 - config.default_accuracy) / (self._class_count - 1)
        rates = np.where(self._is_correct, config.default_accuracy, wrong_rate)
        for cells, rows in (self._crowd_cells, self._own_cells):
            rates = (sum_groups(cells, counts) + strength * rates) / (sum_groups(rows, counts) + strength)
        scores = np.bincount(self._options, marks.weights[self._marks] * np.log(rates))
        scores *= clusters.compute_discounts(clusters.sizes)[options.clusters]
        priors = (sum_groups(self.labels, mass) + 1) / (mass.sum() + self._class_count)
        scores += np.log(priors) + GOLD_WEIGHT * np.bincount(options.choices, marks.is_gold)
        for cells, codes in self._contexts:
            other_mass = (sum_groups(codes, existence) - existence)[options.clusters]
            lift = ((sum_groups(cells, mass) - mass) / priors + strength) / (other_mass + strength)
            log_lift = np.log(lift)
            if mass @ log_lift > 0:  # the other clusters with this context predict a cluster's class
                scores += config.class_context_weight * log_lift
        self.probabilities = options.compute_softmax(scores)

    def _combine_codes(self, codes: IntArray, labels: IntArray) -> IntArray:
        return np.asarray(pd.factorize(codes * self._class_count + labels)[0])


def sum_groups(codes: IntArray, values: FloatArray) -> FloatArray:
    """Return, for each of `values`, the sum of all that have the same entry in `codes`."""
    return np.bincount(codes, values).astype(np.float64, copy=False)[codes]
