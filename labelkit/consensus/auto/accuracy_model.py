"""The one-coin annotator model: one accuracy per annotator, with errors uniform over the other classes."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from labelkit.consensus.auto.config import AutoConfig
from labelkit.consensus.auto.labeling_functions import LabelingFunctions
from labelkit.consensus.columns import ColumnCounts, VoteColumns
from labelkit.consensus.partition import VotePartition
from labelkit.core.arrays import FloatArray, IntArray, sum_rows


class AnnotatorSkills(NamedTuple):
    """Arrays by annotator. `effective_vote_counts` is the sample size of `quality`; `worst_class` may be -1."""

    quality: FloatArray
    accuracy: FloatArray
    effective_vote_counts: FloatArray
    worst_class: IntArray


def build_symmetric_confusion(accuracy: float, class_count: int) -> FloatArray:
    """Build a `class_count` × `class_count` matrix with `accuracy` on the diagonal and uniform errors."""
    return np.where(np.eye(class_count), accuracy, (1 - accuracy) / (class_count - 1))


@dataclass(frozen=True, eq=False)
class AccuracyModel:
    """P(label | true class) for each annotator, from expected counts.

    Likelihoods are leave-one-out: each item's contribution, `item_probabilities`, is subtracted from the counts
    by which its votes are scored. Otherwise an annotator with few votes would be overfitted.
    """

    columns: VoteColumns
    counts: ColumnCounts
    labeling_functions: LabelingFunctions
    config: AutoConfig

    @cached_property
    def vote_counts(self) -> FloatArray:
        return np.asarray(self.columns.annotator_indicator @ self.counts.sum(axis=1))

    @cached_property
    def correct_counts(self) -> FloatArray:
        columns = self.columns
        return np.asarray(columns.annotator_indicator @ self.counts[np.arange(len(columns)), columns.label])

    @cached_property
    def crowd_accuracy(self) -> float:
        prior_accuracy, strength = (1 + 1 / self.columns.class_count) / 2, self.config.crowd_prior_strength
        return float(
            (self.correct_counts.sum() + strength * prior_accuracy) / (self.vote_counts.sum() + strength)
        )

    @cached_property
    def accuracies(self) -> FloatArray:
        correct_counts, vote_counts = self._smoothed_counts
        return correct_counts / vote_counts

    @cached_property
    def crowd_confusion(self) -> FloatArray:
        """The confusion matrix of a typical annotator."""
        return build_symmetric_confusion(self.crowd_accuracy, self.columns.class_count)

    @cached_property
    def recall(self) -> FloatArray:
        """A row per annotator, with a column per true class or one for all."""
        return self.accuracies[:, None]

    @cached_property
    def skills(self) -> AnnotatorSkills:
        return AnnotatorSkills(
            self.accuracies, self.accuracies, self.vote_counts, np.full(len(self.vote_counts), -1)
        )

    def compute_confusion(self, annotator: int) -> FloatArray:
        """Compute the true × given probability matrix for the annotator with the code `annotator`."""
        return build_symmetric_confusion(self.accuracies[annotator], self.columns.class_count)

    def compute_likelihoods(self, partition: VotePartition, item_probabilities: FloatArray) -> FloatArray:
        """Compute each vote's leave-one-out P(label | true class).

        Args:
            partition: The votes.
            item_probabilities: The responsibilities that the model was fitted to, with shape (item_count, class_count).
                Each vote's own contribution is subtracted from the counts.

        Returns:
            Shape (vote_count, class_count).
        """
        accuracy = self._compute_leave_one_out_accuracy(partition, item_probabilities)
        class_count = self.columns.class_count
        likelihoods = partition.downcast_floats((1 - accuracy) / (class_count - 1))[:, None].repeat(
            class_count, axis=1
        )
        likelihoods[np.arange(len(likelihoods)), partition.label] = accuracy
        return likelihoods

    def compute_log_likelihood(
        self, partition: VotePartition, item_probabilities: FloatArray, weight: FloatArray
    ) -> FloatArray:
        """Sum the weighted log-likelihoods of each item's votes, up to a constant per item.

        Args:
            partition: The votes.
            item_probabilities: As in `compute_likelihoods`.
            weight: Per vote, the factor of its log-likelihood.

        Returns:
            Shape (item_count, class_count).
        """
        accuracy = self._compute_leave_one_out_accuracy(partition, item_probabilities)
        log_odds = np.log((self.columns.class_count - 1) * accuracy / (1 - accuracy))
        return partition.count_votes(partition.downcast_floats(weight * log_odds))

    @cached_property
    def _smoothed_counts(self) -> tuple[FloatArray, FloatArray]:
        """Per annotator, the correct and total vote counts, including the prior's pseudocounts."""
        strength = self.labeling_functions.compute_prior_strength(self.config.skill_prior_strength)
        expected = np.where(
            self.labeling_functions.is_labeling_function,
            self.labeling_functions.get_accuracy(self.columns.class_count),
            self.crowd_accuracy,
        )
        return self.correct_counts + strength * expected, self.vote_counts + strength

    def _compute_leave_one_out_accuracy(
        self, partition: VotePartition, responsibilities: FloatArray
    ) -> FloatArray:
        annotator, (correct_counts, vote_counts) = partition.annotator, self._smoothed_counts
        row_starts = partition.repeat_per_vote(np.arange(0, responsibilities.size, responsibilities.shape[1]))
        own_correct = responsibilities.take(row_starts + partition.label)
        own_total = partition.repeat_per_vote(sum_rows(responsibilities))
        if partition.fractions is not None:
            own_correct, own_total = partition.fractions * own_correct, partition.fractions * own_total
        accuracy = correct_counts.take(annotator) - own_correct
        accuracy /= vote_counts.take(annotator) - own_total
        return np.asarray(accuracy.clip(1e-6, 1 - 1e-6, out=accuracy))
