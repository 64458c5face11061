"""The range of a span: a weighted vote among the marked ranges, with a prior that is learned from the texts."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from labelkit.core.arrays import BoolArray, FloatArray, IntArray
from labelkit.kinds.span.context import SpanContexts, describe_spans
from labelkit.regions.array import Regions
from labelkit.regions.consensus.classes import sum_groups
from labelkit.regions.consensus.clusters import GOLD_WEIGHT, Clusters
from labelkit.regions.consensus.existence import shrink_rates
from labelkit.regions.consensus.model import Boundaries, BoundaryModel


class SpanBoundaries(BoundaryModel):
    """Each annotator has an accuracy for starts and one for ends, so a mark supports every range that shares one."""

    def __init__(self, clusters: Clusters, texts: pd.Series | None) -> None:
        marks = clusters.marks
        self._clusters = clusters
        self._options = options = clusters.list_options(marks.regions.edges)
        self._edges = marks.regions.edges[options.examples]
        self._positions = [clusters.list_options(column[:, None]).choices for column in marks.regions.edges.T]
        self._gold_scores = GOLD_WEIGHT * np.bincount(options.choices, marks.is_gold)
        self._probabilities: FloatArray = (
            np.bincount(options.choices, marks.weights) / clusters.sizes[options.clusters]
        )
        self._prior: ContextPrior | None = None
        if texts is not None and len(clusters):
            self._add_contexts(texts)

    def update(self, existence: FloatArray) -> FloatArray | float:
        clusters, config, options = self._clusters, self._clusters.config, self._options
        marks, counts = clusters.marks, clusters.comparison_weights * existence[clusters.codes]
        trials, scores = marks.sum_by_annotator(marks.annotators, counts), np.zeros(len(self._edges))
        for positions in self._positions:
            is_correct = np.bincount(positions[options.examples], self._probabilities)[positions]
            successes = marks.sum_by_annotator(marks.annotators, counts * is_correct)
            accuracy = shrink_rates(successes, trials, config.prior_strength, config.default_accuracy)
            weights = logit(accuracy) + np.log(config.wrong_boundary_count)
            scores += np.bincount(positions, marks.weights * weights[marks.annotators])[
                positions[options.examples]
            ]
        scores = scores * clusters.compute_discounts(clusters.sizes)[options.clusters] + self._gold_scores
        if self._prior is None:
            self._probabilities = options.compute_softmax(scores)
            return 0.0
        log_ratios = self._prior.update(existence[options.clusters] * self._probabilities)
        self._probabilities = options.compute_softmax(scores + log_ratios)
        return np.log(np.bincount(options.clusters, options.compute_softmax(scores) * np.exp(log_ratios)))

    def get_boundaries(self) -> Boundaries:
        best = self._options.select_best(self._probabilities)
        return Boundaries(
            self._edges[best], self._probabilities[best], self._probabilities[self._options.choices]
        )

    def _add_contexts(self, texts: pd.Series) -> None:
        clusters, options = self._clusters, self._options
        items = clusters.items[options.clusters]
        has_text = np.isin(items, np.flatnonzero(texts.notna()))
        regions = clusters.marks.regions
        spans, order = Regions.from_rows(
            regions.geometry,
            items[has_text],
            len(texts),
            self._edges[has_text],
            items[has_text] * 0,
            regions.classes,
        )
        indices = np.flatnonzero(has_text)[order]
        contexts = SpanContexts(
            *(_encode_hashes(each, indices, options.clusters) for each in describe_spans(spans, texts))
        )
        self._prior = ContextPrior(clusters, options.clusters, contexts[:4], has_text)
        plurality = options.select_best(self._probabilities)
        self.class_contexts = [codes[plurality] for codes in contexts[2:]]


class ContextPrior:
    """Logistic regression of a range's posterior on that of the other clusters' ranges with the same context.

    The phrase itself is not a feature: annotators repeat their boundary errors on it, which the model would learn.
    """

    def __init__(
        self, clusters: Clusters, option_clusters: IntArray, contexts: Sequence[IntArray], has_text: BoolArray
    ) -> None:
        self._config, self._has_text = clusters.config, has_text
        # Without a second annotator, a range's posterior would only repeat the prior.
        self._weights = (has_text & clusters.marks.is_comparable[clusters.items[option_clusters]]).astype(
            np.float64
        )
        self._groups = [
            (codes, pd.factorize(codes * len(clusters) + option_clusters)[0]) for codes in contexts
        ]
        self._counts = [self._sum_others(groups, self._weights) for groups in self._groups]
        self._coefficients = np.zeros(len(contexts) + 1)

    def update(self, posterior: FloatArray) -> FloatArray:
        """Take a Newton step toward each range's `posterior`, and return its prior log-odds relative to the mean."""
        strength, ridge, weights = (
            self._config.context_prior_strength,
            self._config.context_ridge,
            self._weights,
        )
        mean = (weights @ posterior + 1) / (weights.sum() + 2)
        features = np.ones((len(self._coefficients), len(posterior)))
        for row, groups, counts in zip(features[1:], self._groups, self._counts, strict=True):
            rates = (self._sum_others(groups, weights * posterior) + strength * mean) / (counts + strength)
            row[:] = logit(rates) - logit(mean)
        predictions = expit(logit(mean) + self._coefficients @ features)
        hessian = (features * (weights * predictions * (1 - predictions))) @ features.T
        gradient = features @ (weights * (posterior - predictions)) - ridge * self._coefficients
        self._coefficients += np.linalg.solve(hessian + ridge * np.eye(len(hessian)), gradient)
        is_significant = (
            self._coefficients @ hessian @ self._coefficients > self._config.min_context_wald_statistic
        )
        return np.asarray(self._coefficients @ features * (self._has_text & is_significant))

    @staticmethod
    def _sum_others(groups: tuple[IntArray, IntArray], values: FloatArray) -> FloatArray:
        return np.maximum(sum_groups(groups[0], values) - sum_groups(groups[1], values), 0)


def _encode_hashes(hashes: IntArray, indices: IntArray, clusters: IntArray) -> IntArray:
    """Return a code per range, from the `hashes` of those at `indices`, and for the others from their cluster."""
    codes = len(hashes) + clusters
    codes[indices] = pd.factorize(hashes)[0]
    return codes
