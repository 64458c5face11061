"""Majority vote."""

from dataclasses import dataclass

import numpy as np

from labelkit.consensus.base import Estimate, Problem
from labelkit.consensus.posterior import Posterior
from labelkit.core.arrays import BoolArray, FloatArray, IntArray, compute_row_max, normalize_rows


@dataclass(frozen=True)
class MajorityVote:
    """The most-voted class wins, and certainty is its proportion of the votes.

    A tie goes to the class that the model finds most probable, or without a model to the first in sorted
    order. It never depends on other items.

    Examples:
        >>> import labelkit as lk
        >>> votes = lk.Annotations.from_wide([["oak", "oak", "elm"], ["elm", "elm", "elm"], ["oak", "oak", "oak"]])
        >>> lk.aggregate(votes, lk.MajorityVote()).certainty.round(2).tolist()
        [0.67, 1.0, 1.0]
    """

    name = "majority"

    def estimate(self, problem: Problem) -> Estimate:
        if problem.predictor is None:
            return Estimate(problem.partitions.map(Posterior.from_vote_proportions))
        return Estimate(normalize_rows(problem.counts), compute_majority_labels(problem))


def find_top_classes(counts: FloatArray) -> BoolArray:
    """Mask the maxima of each row of `counts`."""
    return counts >= compute_row_max(counts)[:, None]


def is_tied(counts: FloatArray) -> BoolArray:
    """Test per row of `counts` whether several classes have the maximum."""
    tied: BoolArray = np.count_nonzero(find_top_classes(counts.round(9)), axis=1) > 1
    return tied


def compute_majority_labels(problem: Problem) -> IntArray:
    """Compute each item's gold code in `problem`, or else its majority label; a model breaks ties."""
    scores = problem.counts
    if problem.predictor is not None and (tied := find_top_classes(scores)).sum() > len(scores):
        scores = np.where(tied, np.mean(problem.models, axis=0), -1.0)
    return np.where(problem.gold >= 0, problem.gold, scores.argmax(axis=1))
