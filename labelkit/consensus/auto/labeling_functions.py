"""Labeling functions: annotators who vote for one class or abstain.

Their label is constant, so their evidence is in their coverage, which a model of labels ignores. With enough
ordinary annotators, their coverage per class is estimated, and abstention is evidence too. Without those, a coverage
model could redefine a rare class, so their votes are only counted.

An annotator who gives one label mostly, but not always, is an ordinary annotator, which can cost some accuracy.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from labelkit.consensus.auto.config import AutoConfig
from labelkit.consensus.base import Problem
from labelkit.consensus.columns import build_group_indicator
from labelkit.consensus.partition import VotePartition
from labelkit.core.arrays import EPSILON, BoolArray, FloatArray, sum_rows

FIXED_PRIOR_STRENGTH = 1e20  # pseudo-votes


@dataclass(frozen=True, eq=False)
class LabelingFunctions:
    """A mask by annotator. `implied_accuracy` is the accuracy that the whole crowd's agreement implies."""

    is_labeling_function: BoolArray
    implied_accuracy: float
    has_coverage_model: bool = False

    def get_accuracy(self, class_count: int) -> float:
        """Return a labeling function's assumed accuracy: 1 / `class_count` if a coverage model holds its evidence."""
        return 1 / class_count if self.has_coverage_model else self.implied_accuracy

    def compute_prior_strength(self, default_strength: float) -> FloatArray:
        """Return `default_strength` per annotator, or for a labeling function a strength that fixes its prior."""
        return np.where(self.is_labeling_function, FIXED_PRIOR_STRENGTH, default_strength)


class _SupportSums(NamedTuple):
    """The vote proportion of a class, summed over each column's items, and over all items."""

    excluding_own_vote: FloatArray
    including_own_vote: FloatArray
    class_totals: FloatArray


def find_labeling_functions(
    problem: Problem, implied_accuracy: float, config: AutoConfig
) -> LabelingFunctions:
    """Classify single-label annotators as labeling functions if they jointly vote where peers favor their label.

    Args:
        problem: The votes.
        implied_accuracy: The accuracy that the annotators' agreement implies, which the result stores.
        config: The min vote counts and the z-score threshold.

    Returns:
        The mask of labeling functions, and whether there are enough other votes to model their coverage.
    """
    columns, vote_counts, item_count = (
        problem.columns,
        problem.totals.column_weights,
        problem.totals.item_count,
    )
    is_only_label = vote_counts == (columns.annotator_indicator @ vote_counts)[columns.annotator]
    candidates = np.flatnonzero(
        is_only_label & (vote_counts >= config.min_testable_votes) & (vote_counts < item_count)
    )
    is_function = np.zeros(columns.annotator_count, dtype=bool)
    if len(candidates):
        support = problem.partitions.sum(_sum_support)
        covered_counts, uncovered_counts = vote_counts[candidates], item_count - vote_counts[candidates]
        inside = support.excluding_own_vote[candidates]
        outside = support.class_totals[columns.label[candidates]] - support.including_own_vote[candidates]
        proportion = (inside + outside) / item_count
        standard_error = (
            np.sqrt(np.abs(proportion * (1 - proportion)) * (1 / covered_counts + 1 / uncovered_counts))
            + EPSILON
        )
        z_scores = (inside / covered_counts - outside / uncovered_counts) / standard_error
        # Stouffer's method, because a function for a dominant class is not significant alone.
        is_function[columns.annotator[candidates]] = (
            z_scores @ np.sqrt(covered_counts / covered_counts.sum()) > config.labeling_function_z_score
        )
    ordinary_vote_count = vote_counts @ ~is_function[columns.annotator]
    has_reference = ordinary_vote_count >= config.min_reference_votes_per_item * item_count
    return LabelingFunctions(is_function, implied_accuracy, bool(is_function.any() and has_reference))


def _sum_support(partition: VotePartition) -> _SupportSums:
    votes, counts, column_count = partition.votes, partition.count_votes(), len(partition.columns)
    sizes = sum_rows(counts)
    same_label_counts, size = counts[votes.item, votes.label], sizes[votes.item]
    others = np.maximum(size - votes.weight, EPSILON)
    without_own = np.where(others > 1e-9, (same_label_counts - votes.weight) / others, 1 / votes.class_count)
    column_indicator = build_group_indicator(partition.column, column_count)
    inside = (
        column_indicator @ (votes.weight * proportion)
        for proportion in (without_own, same_label_counts / size)
    )
    return _SupportSums(next(inside), next(inside), (1 / sizes) @ counts)
