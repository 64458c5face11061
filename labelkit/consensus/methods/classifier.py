"""A classifier as one more annotator."""

from dataclasses import dataclass

from labelkit.consensus.base import Estimate, Problem
from labelkit.core.arrays import normalize_rows
from labelkit.core.errors import InputError


@dataclass(frozen=True)
class ClassifierVote:
    """Each model casts one vote per item, split by its out-of-fold probabilities.

    It breaks ties, and the certainty of a single vote depends on the model's probability for it.

    Examples:
        >>> import labelkit as lk
        >>> votes = lk.Annotations.from_wide([["oak", "oak", "elm"], ["elm", "elm", "elm"], ["oak", "oak", "oak"]])
        >>> lk.aggregate(votes, lk.ClassifierVote(), pred_probs=[[0.4, 0.6], [0.4, 0.6], [0.7, 0.3]]).labels.tolist()
        ['oak', 'elm', 'oak']
    """

    name = "classifier"

    def estimate(self, problem: Problem) -> Estimate:
        if not problem.models:
            raise InputError('The method "classifier" needs features or pred_probs.')
        return Estimate(normalize_rows(problem.counts + sum(problem.models)))
