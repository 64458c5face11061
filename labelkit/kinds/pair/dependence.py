"""The dependence among the pairs of one ranking, which makes them one observation."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from labelkit.consensus.agreement.calculator import AgreementCalculator
from labelkit.consensus.agreement.nominal import NominalAgreement
from labelkit.core.arrays import EPSILON, FloatArray, IntArray
from labelkit.data.annotations import Annotations
from labelkit.data.votes import Votes, build_votes
from labelkit.kinds.pair.graph import Graph
from labelkit.kinds.pair.outcomes import LEADS, MIRRORED_OUTCOMES
from labelkit.kinds.pair.uncertainty import find_prompts


@dataclass(frozen=True, eq=False)
class RankingDesign:
    """Pairs grouped into rankings: one annotator's votes on one prompt.

    Attributes:
        votes: The votes, weighted by their ranking's inverse design effect.
        annotator_counts: The number of rankings by annotator.
        candidate_counts: The number of rankings by candidate.
    """

    votes: Votes
    annotator_counts: FloatArray
    candidate_counts: FloatArray

    @classmethod
    def from_annotations(cls, annotations: Annotations, graph: Graph) -> RankingDesign:
        """Weight each pair so that, among equal candidates, the likelihood's curvature is its gradient's variance.

        The weight is 2 × decisive pairs / Σ (a candidate's wins − losses)², which is 3 / (k + 1) for a ranking of k
        candidates and 2 / k for the best of k.

        Args:
            annotations: The pairs. Unless `is_ranked`, each is its own observation.
            graph: The two candidates of each comparison.
        """
        votes = annotations.votes
        if not annotations.is_ranked:
            return cls(votes, votes.annotator_weights, graph.sum_by_candidate(votes.item_weights))
        keys = _get_prompts(annotations)[votes.item] * votes.annotator_count + votes.annotator
        keys, rankings = np.unique(keys, return_inverse=True)
        cells = np.tile(rankings, 2), np.append(graph.left[votes.item], graph.right[votes.item])
        leads = votes.weight * LEADS[votes.label]
        net_wins = sparse.csr_array((np.append(leads, -leads), cells))
        squares, sizes = net_wins.power(2).sum(axis=1), np.diff(net_wins.indptr)
        weights = np.where(
            squares > EPSILON, 2 * np.bincount(rankings, np.abs(leads)) / (squares + EPSILON), 3 / (sizes + 1)
        )
        return cls(
            replace(votes, weight=votes.weight * np.minimum(weights, 1)[rankings]),
            np.bincount(keys % votes.annotator_count).astype(np.float64),
            np.bincount(net_wins.indices).astype(np.float64),
        )


class PairAgreementCalculator(AgreementCalculator):
    """For rankings, intervals treat a prompt as one cluster, and chance does not depend on the arbitrary sides."""

    @cached_property
    def nominal(self) -> NominalAgreement:
        votes = self.annotations.votes
        if not self.annotations.is_ranked:
            return NominalAgreement(votes)
        entries = np.arange(len(votes)).repeat(
            1 if self.annotations.times_given is None else self.annotations.times_given
        )
        item, label = votes.item[entries], votes.label[entries]
        both_orders, _ = build_votes(
            np.append(item, item + votes.item_count),
            np.tile(votes.annotator[entries], 2),
            np.append(label, MIRRORED_OUTCOMES[label]),
            (2 * votes.item_count, votes.annotator_count, votes.class_count),
            share_repeats=True,
        )
        return NominalAgreement(both_orders, np.tile(_get_prompts(self.annotations), 2))


def _get_prompts(annotations: Annotations) -> IntArray:
    assert annotations.compared is not None
    prompts = find_prompts(annotations.compared)
    return np.zeros(len(annotations.items), np.int64) if prompts is None else prompts
