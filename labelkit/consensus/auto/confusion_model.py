"""The hierarchical annotator model: confusion matrices shrunk to a skill and a bias, and those to the crowd's.

With annotator j's expected counts N_j, the crowd's matrix M, and the posterior q of the item that is left out:

    P_j(l | k) = (N_j(l, k) − q_k + α m_j(l | k)) / (Σ_l N_j(l, k) − q_k + α)
    m_j(l | k) ∝ M(l | k) × skill_j ^ [l = k] × bias_jl

α is `row_prior_strength`. M mixes the smoothed pooled counts with a matrix of uniform errors.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from labelkit.consensus.auto.accuracy_model import AccuracyModel, AnnotatorSkills, build_symmetric_confusion
from labelkit.consensus.partition import VotePartition
from labelkit.core.arrays import (
    FloatArray,
    IntArray,
    compute_row_dots,
    normalize_rows,
    sum_rows,
    take_per_row,
)

BIAS_ITERATION_COUNT = 2
MAX_EXACT_VOTES = 200_000
MAX_EXACT_VOTES_PER_COLUMN = 50  # above both limits, leave-one-out is approximated


class _ConfusionPrior(NamedTuple):
    skill: FloatArray
    bias: FloatArray
    row_totals: FloatArray  # the normalizer of each row of each annotator's prior matrix


@dataclass(frozen=True, eq=False)
class ConfusionModel(AccuracyModel):
    """Confusion matrices whose prior is the crowd's matrix, adjusted per annotator.

    The prior's diagonal is multiplied by the annotator's odds of a correct vote over the crowd's, and its columns
    by their bias, which is fitted to their marginal distribution.

    Attributes:
        shrinkage: The multiplier of the bias and row prior strengths.
    """

    shrinkage: float = 1.0

    @cached_property
    def exposure(self) -> FloatArray:
        """Annotators × true classes: the items of each class that each annotator saw."""
        return np.asarray(self.columns.annotator_indicator @ self.counts)

    @cached_property
    def crowd_confusion(self) -> FloatArray:
        columns, symmetric = (
            self.columns,
            build_symmetric_confusion(self.crowd_accuracy, self.columns.class_count),
        )
        pooled = columns.sum_confusion_counts(
            self.counts * ~self.labeling_functions.is_labeling_function[columns.annotator, None]
        )
        observed = normalize_rows(pooled + self.config.cell_prior_strength * columns.class_count * symmetric)
        return np.asarray(observed + self.config.symmetric_confusion_weight * (symmetric - observed))

    @cached_property
    def row_prior_strength(self) -> FloatArray:
        base_strength = max(
            self.config.row_prior_strength, self.config.cell_prior_strength * self.columns.class_count
        )
        return self.labeling_functions.compute_prior_strength(self.shrinkage * base_strength)[:, None]

    def compute_prior_counts(self, annotator: IntArray, label: IntArray) -> FloatArray:
        """Compute the prior's pseudocounts for each (`annotator`, `label`) pair, with a column per true class."""
        skill, bias, totals = self._prior
        rows = self.crowd_confusion.T[label] * bias[annotator, label, None] / totals[annotator]
        rows[np.arange(len(label)), label] *= skill[annotator]
        is_function = self.labeling_functions.is_labeling_function[annotator]
        class_count = self.columns.class_count
        function_accuracy = self.labeling_functions.get_accuracy(class_count)
        rows[is_function] = build_symmetric_confusion(function_accuracy, class_count)[label[is_function]]
        return np.asarray(rows * self.row_prior_strength[annotator])

    @cached_property
    def recall(self) -> FloatArray:
        skill, bias, totals = self._prior
        expected = skill[:, None] * bias * self.crowd_confusion.diagonal() / totals
        functions = self.labeling_functions
        expected[functions.is_labeling_function] = functions.get_accuracy(self.columns.class_count)
        correct_counts = self.columns.scatter_values(take_per_row(self.counts, self.columns.label))
        return np.asarray(
            (correct_counts + self.row_prior_strength * expected) / (self.exposure + self.row_prior_strength)
        )

    @cached_property
    def skills(self) -> AnnotatorSkills:
        exposure, recall, class_count = self.exposure, self.recall, self.columns.class_count
        class_priors = normalize_rows(exposure + normalize_rows(exposure.sum(axis=0, keepdims=True) + 1))
        # The harmonic mean: the rarest class dominates the variance of a mean over classes.
        pseudocount = self.config.unseen_class_pseudocount
        effective_counts = class_count**2 / sum_rows(1 / (exposure + pseudocount)) - class_count * pseudocount
        worst_class = np.where(exposure >= 1, recall, np.inf).argmin(axis=1)
        return AnnotatorSkills(
            recall.mean(axis=1), compute_row_dots(recall, class_priors), effective_counts, worst_class
        )

    def compute_confusion(self, annotator: int) -> FloatArray:
        labels = np.arange(self.columns.class_count)
        prior = self.compute_prior_counts(np.full_like(labels, annotator), labels).T
        return normalize_rows(self.columns.get_confusion_counts(self.counts, annotator) + prior)

    def compute_likelihoods(self, partition: VotePartition, item_probabilities: FloatArray) -> FloatArray:
        item_probabilities = partition.repeat_per_vote(item_probabilities)
        if partition.fractions is not None:
            item_probabilities *= partition.fractions[:, None]
        likelihood, totals = (table.take(partition.column, axis=0) for table in self._likelihood_terms)
        likelihood -= item_probabilities
        likelihood /= np.subtract(totals, item_probabilities, out=item_probabilities)
        return likelihood

    def compute_log_likelihood(
        self, partition: VotePartition, item_probabilities: FloatArray, weight: FloatArray
    ) -> FloatArray:
        if self.vote_counts.sum() > max(MAX_EXACT_VOTES, MAX_EXACT_VOTES_PER_COLUMN * len(self.columns)):
            return np.asarray(partition.build_matrix(weight) @ self._approximate_log_likelihoods)
        likelihoods = self.compute_likelihoods(partition, item_probabilities)
        return partition.sum_by_item(np.log(likelihoods, out=likelihoods), weight)

    @cached_property
    def _prior(self) -> _ConfusionPrior:
        crowd_accuracy, matrix = self.crowd_accuracy, self.crowd_confusion
        strength = self.shrinkage * self.config.bias_prior_strength
        skill = self.accuracies / (1 - self.accuracies) * (1 - crowd_accuracy) / crowd_accuracy
        diagonal_excess = (skill[:, None] - 1) * matrix.diagonal()
        label_counts = self.columns.scatter_values(sum_rows(self.counts))
        bias = np.ones_like(label_counts)
        for _ in range(BIAS_ITERATION_COUNT):
            scaled = self.exposure / (bias @ matrix.T + bias * diagonal_excess)
            bias *= (label_counts + strength) / (
                bias * (scaled @ matrix + scaled * diagonal_excess) + strength
            )
        return _ConfusionPrior(skill, bias, bias @ matrix.T + bias * diagonal_excess)

    @cached_property
    def _approximate_log_likelihoods(self) -> FloatArray:
        """By column, with its mean item left out, which is three times as fast as exact leave-one-out."""
        mean_item = self.counts / np.maximum(sum_rows(self.counts), 1)[:, None]
        numerators, denominators = self._likelihood_terms
        return np.asarray(np.log((numerators - mean_item) / (denominators - mean_item)))

    @cached_property
    def _likelihood_terms(self) -> tuple[FloatArray, FloatArray]:
        """Columns × true classes: the numerator and denominator of each likelihood."""
        annotator, label = self.columns.annotator, self.columns.label
        numerators = self.counts + self.compute_prior_counts(annotator, label)
        return numerators, (self.exposure + self.row_prior_strength)[annotator]
