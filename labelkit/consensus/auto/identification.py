"""Find the annotators whose skill the assignment of items cannot identify.

Skill is measured against peers. Where the peers' votes carry no signal, as with a single spamming peer or on items
that they split evenly, every skill fits the votes equally well and EM would return an arbitrary one. The test uses no
fitted model, because a fit confirms its own solution.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import sparse

from labelkit.consensus.auto.config import AutoConfig
from labelkit.consensus.base import Problem
from labelkit.consensus.columns import VoteColumns
from labelkit.consensus.partition import VotePartition
from labelkit.core.arrays import EPSILON, BoolArray, FloatArray, compute_row_dots, sum_rows, take_per_row

MIN_PEER_WEIGHT = 1e-9  # below this, the peers' total weight is rounding error


class _PeerSums(NamedTuple):
    """Sums over the votes that have peers. s is the vector of the peers' vote proportions on the vote's item.

    Attributes:
        vote_counts: The sum of 1, by column.
        peer_counts: The sum of the number of peers, by column.
        proportions: The sum of s, columns × classes.
        squared_norms: The sum of |s|², by column.
        references: By annotator, the sum of the peers' chi-squared statistic against an even split, per degree of
            freedom. A vote adds 1 for each peer if they are unanimous, and 0 if they are split evenly.
    """

    vote_counts: FloatArray
    peer_counts: FloatArray
    proportions: FloatArray
    squared_norms: FloatArray
    references: FloatArray


class Identification(NamedTuple):
    """Arrays by annotator.

    Attributes:
        is_unidentified: Whether they lack a reference among informative peers, gold labels and earlier batches.
        tie_weights: Vote weights from 1/2 to 1, which break ties where votes are only counted.
    """

    is_unidentified: BoolArray
    tie_weights: FloatArray


def find_unidentified_annotators(
    problem: Problem, independence: FloatArray, is_labeling_function: BoolArray, config: AutoConfig
) -> Identification:
    """Find the annotators whose skill cannot be estimated.

    Args:
        problem: The votes, gold labels and history.
        independence: By annotator, the weight of a vote, discounted for copying.
        is_labeling_function: By annotator, whether it is a labeling function, whose votes are counted in any case.
        config: The significance and identification thresholds.
    """
    columns = problem.columns
    if columns.is_sparse:  # among so many classes, chance agreement is negligible
        return Identification(np.zeros_like(is_labeling_function), np.ones(len(is_labeling_function)))
    sums = problem.partitions.sum(partial(_sum_peer_votes, independence))
    vote_counts = columns.annotator_indicator @ sums.vote_counts
    marginals = columns.scatter_values(sums.vote_counts) / (vote_counts[:, None] + EPSILON)
    is_testable = (vote_counts >= config.min_testable_votes) & ~is_labeling_function
    is_informative, is_uninformative = _compare_with_peers(columns, sums, marginals, config)
    is_uninformative &= is_testable
    references = sums.references
    if is_uninformative.any():
        informative_sums = problem.partitions.sum(partial(_sum_peer_votes, independence * ~is_uninformative))
        references = np.minimum(references, informative_sums.references)
    lacks_reference = references + 1 < config.min_reference_proportion * (vote_counts + 1)

    external_counts = problem.partitions.sum(_count_votes_on_gold) if problem.totals.gold_count else 0
    if problem.history is not None:
        external_counts = external_counts + problem.history.corroborated_counts
    is_exempt = is_labeling_function | is_informative | (external_counts >= config.min_external_votes)
    tie_weights = np.ones(len(is_labeling_function))
    if is_uninformative.any():
        tie_weights[is_testable] = _compute_tie_weights(
            marginals[is_testable], is_uninformative[is_testable], config
        )
    return Identification(lacks_reference & ~is_exempt, tie_weights)


def _compare_with_peers(
    columns: VoteColumns, sums: _PeerSums, marginals: FloatArray, config: AutoConfig
) -> tuple[BoolArray, BoolArray]:
    """Test each annotator's votes for covariance with their peers'.

    Args:
        columns: The (annotator, label) pairs by which `sums` is indexed.
        sums: The peers' votes.
        marginals: Annotators × labels: the marginal distributions.
        config: The significance and identification thresholds.

    Returns:
        Masks of the clearly informative and the clearly uninformative annotators. Nobody is uninformative who mostly
        gives the same label as their peers, as in a sorted file or with a rare class.
    """
    counts = columns.annotator_indicator @ sums.vote_counts + EPSILON
    peer_marginals = columns.annotator_indicator @ sums.proportions / counts[:, None]
    chance_agreement = compute_row_dots(marginals, peer_marginals)
    agreement = columns.annotator_indicator @ take_per_row(sums.proportions, columns.label) / counts
    covariance = agreement - chance_agreement
    own_variance = np.maximum(1 - compute_row_dots(marginals, marginals), 0)
    peer_variance = np.maximum(
        columns.annotator_indicator @ sums.squared_norms / counts
        - compute_row_dots(peer_marginals, peer_marginals),
        0,
    )
    max_covariance = np.sqrt(own_variance * peer_variance)
    margin = config.significance_z_score * max_covariance / np.sqrt(counts * (columns.class_count - 1))
    is_informative = covariance - margin > config.min_peer_kappa * (1 - chance_agreement)
    is_uncorrelated = covariance + margin <= config.max_uninformative_correlation * max_covariance + 1e-9

    squared_distance = (
        compute_row_dots(marginals - peer_marginals, marginals - peer_marginals)
        - (own_variance + peer_variance) / counts
    )
    is_skewed = chance_agreement > 1 / columns.class_count + config.min_excess_agreement
    # With several peers, one of them who spams moves the peers' marginal distribution without being in the majority.
    max_distance = config.max_marginal_distance * np.maximum(
        columns.annotator_indicator @ sums.peer_counts / counts, 1
    )
    shares_majority_class = is_skewed & (squared_distance < 2 * max_distance**2)
    return is_informative, is_uncorrelated & ~is_informative & ~shares_majority_class


def _compute_tie_weights(
    marginals: FloatArray, is_uninformative: BoolArray, config: AutoConfig
) -> FloatArray:
    """Prefer the annotator whose marginal distribution is nearer the median, if items seem assigned at random."""
    distances = sum_rows(np.abs(marginals - np.median(marginals, axis=0))) / 2
    is_typical = distances < config.max_marginal_distance
    is_random = is_typical.mean() > 1 / 2 and (is_typical | is_uninformative).all()
    return np.asarray(1 / (1 + np.maximum(distances - config.max_marginal_distance / 2, 0) * is_random))


def _sum_peer_votes(peer_weights: FloatArray, partition: VotePartition) -> _PeerSums:
    columns, own_weight = partition.columns, partition.compute_vote_weights(peer_weights)
    counts, item = partition.count_votes(own_weight), partition.repeat_per_vote(np.arange(len(partition)))
    peer_totals = np.maximum(sum_rows(counts).take(item) - own_weight, MIN_PEER_WEIGHT)
    weight = partition.weight * (partition.is_overlapped.take(item) & (peer_totals > MIN_PEER_WEIGHT))
    own_counts = counts.take(item * columns.class_count + partition.label)
    squared_norms = compute_row_dots(counts, counts).take(item) - own_weight * (2 * own_counts - own_weight)
    squared_norms /= peer_totals**2
    sum_by_column = sparse.csc_array(
        (weight, partition.column, np.arange(len(item) + 1, dtype=np.int32)), (len(columns), len(item))
    ).dot

    proportions = partition.build_matrix(weight / peer_totals).T @ counts
    proportions[np.arange(len(columns)), columns.label] -= sum_by_column(own_weight / peer_totals)
    chi_squared = sum_by_column(peer_totals * (columns.class_count * squared_norms - 1))
    references = columns.annotator_indicator @ chi_squared / (columns.class_count - 1)
    vote_counts, peer_counts = sum_by_column(np.ones(len(item))), sum_by_column(peer_totals)
    return _PeerSums(vote_counts, peer_counts, proportions, sum_by_column(squared_norms), references)


def _count_votes_on_gold(partition: VotePartition) -> FloatArray:
    votes = partition.votes
    return votes.sum_by_annotator(partition.gold[votes.item] >= 0)
