"""The final probabilities: a weighted average of the two latent class models and the vote proportions.

With the dependence d, the error covariance c, n votes on the item and the fields of `AutoConfig`:

    p = (1 − λ) × ((1 − a) × best + a × accuracy) + λ × smoothed proportions
    a = d × accuracy_model_weight
    λ = min(max_vote_proportion_weight, d × (c / vote_proportion_covariance)²)

Both posteriors are first raised to the power 1 / (temperature × (1 + d × vote_damping × (n − 1))), and λ is
multiplied by min(n / paired_vote_count, 1) ^ vote_count_exponent.
"""

from dataclasses import dataclass

import numpy as np

from labelkit.consensus.auto.config import AutoConfig
from labelkit.consensus.auto.latent_class import Assumptions, compute_equal_accuracy_posterior
from labelkit.consensus.partition import VotePartition
from labelkit.consensus.posterior import Posterior
from labelkit.core.arrays import (
    FloatArray,
    compute_row_max,
    compute_safe_log,
    compute_softmax,
    normalize_rows,
    sum_rows,
    take_per_row,
)


@dataclass(frozen=True, eq=False)
class ModelAverage:
    """The averaging weights. With independent annotators, the best model has weight 1.

    Attributes:
        vote_weights: Per annotator, the weight of a vote in the vote proportions.
        correlation: As in `Residuals`.
        covariance: As in `Residuals`.
        paired_vote_count: The mean, over the pairs of votes on an item, of that item's vote count.
        temperature: The divisor of the models' log-probabilities.
        is_proven: Whether held-out evidence shows the best model to be more accurate than unanimous votes.
        is_refuted: Whether held-out votes favor the majority over the best model.
    """

    assumptions: Assumptions
    vote_weights: FloatArray
    correlation: float
    covariance: float
    paired_vote_count: float
    temperature: float
    is_proven: bool
    is_refuted: bool

    @property
    def config(self) -> AutoConfig:
        return self.assumptions.config

    @property
    def dependence(self) -> float:
        """From 0, for independent annotators, to 1."""
        return min(self.correlation / self.config.full_dependence_correlation, 1)

    @property
    def damping(self) -> float:
        return self.dependence * self.config.vote_damping

    @property
    def vote_proportion_weight(self) -> float:
        weight = self.dependence * (self.covariance / self.config.vote_proportion_covariance) ** 2
        return min(weight, self.config.max_vote_proportion_weight)

    def __call__(self, posteriors: tuple[Posterior, Posterior]) -> Posterior:
        """Average the `posteriors` of the best model and of the accuracy model with the vote proportions."""
        partition = posteriors[0].partition
        probabilities = posteriors[0].probabilities_before_gold
        if self.dependence or self.temperature != 1:
            extra_vote_counts = np.maximum(sum_rows(self._count_independent_votes(partition)) - 1, 0)
            exponents = 1 / (self.temperature * (1 + self.damping * extra_vote_counts))
            best_probabilities, accuracy_probabilities = (
                normalize_rows(posterior.probabilities_before_gold ** exponents[:, None])
                for posterior in posteriors
            )
            model_average = _interpolate_probabilities(
                best_probabilities,
                accuracy_probabilities,
                self.dependence * self.config.accuracy_model_weight,
            )
            probabilities = _interpolate_probabilities(
                model_average,
                self.compute_smoothed_proportions(partition),
                self._compute_vote_proportion_weights(partition)[:, None],
            )
        elif not self.is_proven:
            probabilities = self._shrink_contested_overrides(
                partition, probabilities, posteriors[1].probabilities_before_gold
            )
        return self.shrink_to_vote_proportions(Posterior(partition, probabilities))

    def compute_smoothed_proportions(self, partition: VotePartition) -> FloatArray:
        """Compute (votes + pseudocount) × exp(exponent × feature evidence), normalized per item of `partition`."""
        features = self.assumptions.features
        counts = partition.downcast_floats(
            partition.count_votes(partition.compute_vote_weights(self.vote_weights))
        )
        scores = compute_safe_log(counts + self.config.smoothing_pseudocount / counts.shape[1])
        if features is not None:
            scores += self.config.vote_proportion_model_exponent * features[partition.rows]
        return compute_softmax(scores)

    def shrink_to_vote_proportions(self, posterior: Posterior) -> Posterior:
        """Shrink `posterior` toward the vote proportions where it overrides the votes without held-out support."""
        if self.assumptions.identification.is_unidentified.any():
            posterior = self._count_unidentified_votes(posterior)
        if self.is_proven and not self.is_refuted:
            return posterior
        probabilities = posterior.probabilities_before_gold
        counts = self._count_independent_votes(posterior.partition)
        max_counts = compute_row_max(counts)
        rows = np.flatnonzero(take_per_row(counts, probabilities.argmax(axis=1)) < max_counts - 1e-9)
        is_unanimous = max_counts[rows] > sum_rows(counts[rows]) - 1e-9
        # The offset breaks the tie at weight 0.5 in favor of the votes.
        unproven_weight = (self.config.unproven_weight + 1e-6) * (is_unanimous & (not self.is_proven))
        weight = np.maximum(unproven_weight, self.config.refuted_weight * self.is_refuted)
        if not weight.any():
            return posterior
        probabilities = probabilities.copy()
        probabilities[rows] = _interpolate_probabilities(
            probabilities[rows], normalize_rows(counts[rows]), weight[:, None]
        )
        return Posterior(posterior.partition, probabilities)

    def _compute_vote_proportion_weights(self, partition: VotePartition) -> FloatArray:
        """Lower `vote_proportion_weight` for items with fewer votes than those that `covariance` was measured on.

        If contested items receive more votes, they supply most pairs, and the covariance overstates that of the rest.
        """
        vote_count_ratios = np.minimum(partition.vote_counts / max(self.paired_vote_count, 1), 1)
        return partition.downcast_floats(
            self.vote_proportion_weight * vote_count_ratios**self.config.vote_count_exponent
        )

    def _shrink_contested_overrides(
        self, partition: VotePartition, probabilities: FloatArray, accuracy_probabilities: FloatArray
    ) -> FloatArray:
        """Shrink to the vote proportions where the confusion model overrides the majority and the accuracy model.

        Such a label rests on the class prior and the annotators' bias, which few votes per item identify poorly.
        """
        counts = self._count_independent_votes(partition)
        majority_threshold = compute_row_max(counts) - 1e-9
        is_contested = take_per_row(counts, probabilities.argmax(axis=1)) < majority_threshold
        is_contested &= take_per_row(counts, accuracy_probabilities.argmax(axis=1)) > majority_threshold
        weight = is_contested[:, None] * self.config.contested_weight
        return partition.downcast_floats(
            _interpolate_probabilities(probabilities, normalize_rows(counts), weight)
        )

    def _count_unidentified_votes(self, posterior: Posterior) -> Posterior:
        """Replace the model by a count of the votes on each item that an unidentified annotator voted on."""
        partition, (is_unidentified, tie_weights) = posterior.partition, self.assumptions.identification
        is_affected = partition.sum_by_item(1.0 * is_unidentified[partition.annotator], partition.weight) > 0
        equal_accuracy = compute_equal_accuracy_posterior(
            self.assumptions, partition, tie_weights
        ).probabilities_before_gold
        if self.assumptions.features is not None:
            equal_accuracy = compute_softmax(
                compute_safe_log(equal_accuracy) + self.assumptions.features[partition.rows]
            )
        return Posterior(
            partition, np.where(is_affected[:, None], equal_accuracy, posterior.probabilities_before_gold)
        )

    def _count_independent_votes(self, partition: VotePartition) -> FloatArray:
        return partition.downcast_floats(self.assumptions.count_independent_votes(partition))


def _interpolate_probabilities(start: FloatArray, end: FloatArray, weight: FloatArray | float) -> FloatArray:
    return start + weight * (end - start)
