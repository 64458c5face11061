"""Evaluation of a fit by leave-one-vote-out prediction."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from labelkit.consensus.auto.config import AutoConfig
from labelkit.consensus.auto.latent_class import LatentClassFit, LatentClassModel
from labelkit.consensus.partition import VotePartition
from labelkit.consensus.posterior import Posterior
from labelkit.core.arrays import (
    EPSILON,
    BoolArray,
    FloatArray,
    compute_row_dots,
    compute_row_max,
    compute_safe_log,
    normalize_rows,
    sum_rows,
    take_per_row,
)
from labelkit.core.partitions import Partitions


class PairedDifference(NamedTuple):
    """Sums over items of the paired score differences between two predictions."""

    total: float
    sum_of_squares: float

    @classmethod
    def from_differences(cls, differences: FloatArray) -> PairedDifference:
        """Compute the sum and the sum of squares of `differences`."""
        return cls(float(differences.sum(dtype=np.float64)), float(differences @ differences))

    @property
    def z_score(self) -> float:
        return self.total / float(np.sqrt(self.sum_of_squares) + 1e-9)


class OverrideStatistics(NamedTuple):
    """Agreement with the held-out vote, on items where a fit overrides the other votes.

    Attributes:
        over_unanimous: The fit's agreement minus that of the other votes, where those are unanimous.
        over_majority: The same over all overrides.
        corroborated_counts: Per annotator, their votes weighted by the class variance that other evidence explains.
    """

    over_unanimous: PairedDifference
    over_majority: PairedDifference
    corroborated_counts: FloatArray


@dataclass(frozen=True, eq=False)
class HeldOutEvaluation:
    fit: LatentClassFit

    @cached_property
    def log_likelihoods(self) -> Partitions[FloatArray]:
        """Per item, the log-likelihood of its votes, each predicted from the rest."""
        return self.fit.states.map(partial(_compute_held_out_log_likelihood, self.fit.parameters))

    @cached_property
    def override_statistics(self) -> OverrideStatistics:
        return self.fit.states.sum(partial(_compute_override_statistics, self.fit.parameters))

    def compute_z_score_against(self, other: HeldOutEvaluation) -> float:
        """Compute the paired z-score of this fit's held-out log-likelihood minus that of `other`."""
        pairs = self.log_likelihoods.zip(other.log_likelihoods)
        return pairs.sum(lambda pair: PairedDifference.from_differences(pair[0] - pair[1])).z_score


def _is_comparable(model: LatentClassModel, partition: VotePartition) -> BoolArray:
    """Test per vote whether it has a peer, gold or a model as reference, and is not from a labeling function."""
    has_reference = partition.is_overlapped | (partition.gold >= 0) | (model.assumptions.features is not None)
    is_function_column = model.assumptions.labeling_functions.is_labeling_function[
        partition.columns.annotator
    ]
    return np.asarray(partition.repeat_per_vote(has_reference) & ~is_function_column.take(partition.column))


def _compute_held_out_log_likelihood(model: LatentClassModel, posterior: Posterior) -> FloatArray:
    partition = posterior.partition
    weight = partition.compute_vote_weights(model.assumptions.independence) * _is_comparable(model, partition)
    odds, likelihoods = model.compute_leave_one_out_odds(posterior)
    log_likelihoods = compute_safe_log(compute_row_dots(odds, likelihoods) / sum_rows(odds))
    return np.add.reduceat(weight * log_likelihoods, partition.starts[:-1])


def _compute_override_statistics(model: LatentClassModel, posterior: Posterior) -> OverrideStatistics:
    partition, pooled = posterior.partition, model.class_prior.pooled
    held_out, votes = normalize_rows(model.compute_leave_one_out_odds(posterior)[0]), partition.votes
    weight, predicted = (
        partition.compute_vote_weights(model.assumptions.independence),
        held_out.argmax(axis=1),
    )
    counts = partition.count_votes(weight)

    # Only a class with under half of the other votes can override them, so most votes are skipped.
    row_starts = votes.item * votes.class_count
    own_weight = np.minimum(votes.weight, counts.take(row_starts + votes.label))
    support = counts.take(row_starts + predicted) - own_weight * (predicted == votes.label)
    other_totals = partition.repeat_per_vote(sum_rows(counts)) - own_weight
    rows = np.flatnonzero((2 * support < other_totals - 1e-9) & partition.repeat_per_vote(partition.gold < 0))
    is_identified = ~model.assumptions.identification.is_unidentified
    rows = rows[is_identified[votes.annotator[rows]]]
    item, label = votes.item[rows], votes.label[rows]
    other_counts = counts.take(item, axis=0)
    other_counts[np.arange(len(rows)), label] -= own_weight[rows]
    max_counts = compute_row_max(other_counts)
    top_classes = normalize_rows(1.0 * (other_counts > max_counts[:, None] - 1e-9))
    is_override = take_per_row(top_classes, predicted[rows]) == 0
    gains = weight[rows] * ((predicted[rows] == label) - take_per_row(top_classes, label)) * is_override
    unanimous, overall = (
        PairedDifference.from_differences(np.bincount(item, gains * mask, 1).astype(np.float64))
        for mask in (max_counts > other_totals[rows] - 1e-9, 1)
    )

    held_out -= pooled.astype(held_out.dtype)
    explained = (
        compute_row_dots(held_out, held_out)
        / (1 - pooled @ pooled + EPSILON)
        * _is_comparable(model, partition)
    )
    return OverrideStatistics(unanimous, overall, votes.sum_by_annotator(explained) * is_identified)


def is_supported_by_gold(posteriors: Partitions[Posterior], config: AutoConfig) -> bool:
    """Test whether gold labels significantly favor `posteriors` where they override unanimous votes.

    Args:
        posteriors: The fitted partitions.
        config: Supplies `significance_z_score`, the threshold of the one-sided test.
    """
    return posteriors.sum(_compute_gold_difference).z_score > config.significance_z_score


def _compute_gold_difference(posterior: Posterior) -> PairedDifference:
    partition = posterior.partition
    counts, predicted, gold = partition.count_votes(), posterior.labels_before_gold, partition.gold
    is_override = (
        (gold >= 0) & (compute_row_max(counts) == sum_rows(counts)) & (take_per_row(counts, predicted) == 0)
    )
    return PairedDifference.from_differences(
        (1.0 * (predicted == gold) - (take_per_row(counts, gold) > 0))[is_override]
    )


def count_correct_on_gold(partition: VotePartition) -> FloatArray:
    """Count each annotator's votes on the gold items of `partition`.

    Returns:
        Shape (2, annotator_count): the votes that match gold, and all votes on gold items.
    """
    votes = partition.votes
    return np.array(
        [votes.count_matching_votes(partition.gold), votes.sum_by_annotator(partition.gold[votes.item] >= 0)]
    )
