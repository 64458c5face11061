"""Sampling error of the scores, where the votes on one prompt are one cluster, and the ranks that it allows."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import stdtrit

from labelkit.core.arrays import EPSILON, FloatArray, IntArray
from labelkit.kinds.pair.graph import Graph
from labelkit.kinds.pair.model import BradleyTerryParameters, RankingFit, predict_out_of_fold
from labelkit.kinds.pair.outcomes import extract_prompt_ids

ERROR_RATE = 0.05
# Nominal: the actual rate must stay below ERROR_RATE despite the approximations.
RANK_ERROR_RATE = ERROR_RATE / 2


class ScoreEstimate(NamedTuple):
    """By candidate. `scores` are centered within each group."""

    scores: FloatArray
    variance: FloatArray
    degrees_of_freedom: FloatArray

    def compute_margins(self, error_rate: FloatArray | float = ERROR_RATE) -> FloatArray:
        """Return the half-width of each score's two-sided t interval with coverage 1 - `error_rate`."""
        return np.asarray(stdtrit(self.degrees_of_freedom, 1 - error_rate / 2) * np.sqrt(self.variance))

    def compute_ranks(self, graph: Graph) -> dict[str, IntArray]:
        """Rank the candidates within each connected group of `graph`.

        Returns:
            By candidate: `rank`, from 1, and its range from `rank_low` to `rank_high`, with Bonferroni's correction for
            all pairs of a group.
        """
        scores, sizes = self.scores, np.maximum(graph.group_sizes, 2)
        # Two such margins add up to the critical value of a difference between equally measured candidates.
        margin = self.compute_margins(2 * RANK_ERROR_RATE / sizes / (sizes - 1)) * np.sqrt(
            sizes / (2 * sizes - 2)
        )
        low, high = scores - margin, scores + margin
        return {
            "rank": 1 + _count_above(scores.round(9), scores.round(9), graph.groups),
            "rank_low": 1 + _count_above(low, high, graph.groups),
            "rank_high": np.maximum(_count_above(high, low, graph.groups), 1),
        }


def has_prompts(compared: pd.DataFrame) -> bool:
    """Return whether the ids of `compared` name more than the two candidates."""
    left, right = compared.iloc[0].astype(str)
    return str(compared.index[0]) != f"{left} vs {right}"


def find_prompts(compared: pd.DataFrame) -> IntArray | None:
    """Recover each comparison's prompt from its id.

    Args:
        compared: The columns left and right, indexed by the ids of `encode_pairs`.

    Returns:
        A prompt code per comparison, or None if there are no prompts.
    """
    if not has_prompts(compared):
        return None
    left, right = compared.iloc[0].astype(str)
    if not str(compared.index[0]).endswith(f": {left} vs {right}"):
        return np.arange(len(compared))
    return np.asarray(pd.factorize(extract_prompt_ids(compared))[0])


def estimate_scores(fit: RankingFit, prompts: IntArray | None) -> ScoreEstimate:
    """Multiply the Laplace approximation's variances by each candidate's design effect.

    Args:
        fit: The fitted model.
        prompts: A prompt code per comparison, which defines the clusters; None for no design effect.

    Returns:
        The centered scores, their variances and their degrees of freedom, which are infinite without clusters.
    """
    ranking, graph = fit.ranking, fit.ranking.graph
    gradient, curvature, _ = ranking.differentiate_scores()
    root_curvature = np.sqrt(curvature * ranking.votes.weight)
    gradient, curvature, root_curvature = map(
        ranking.sum_by_comparison, (gradient, curvature, root_curvature)
    )
    variance = graph.compute_variances(curvature, ranking.ridge)
    if fit.side_effect.is_identified:
        variance += fit.side_effect.score_shift**2 * fit.side_effect.variance
    degrees_of_freedom = np.full(len(variance), np.inf)
    if prompts is not None:
        design_effect, cluster_count = _estimate_design_effects(
            ranking, prompts, gradient, curvature, root_curvature
        )
        # A group that has one prompt is a ranking for that prompt, so no prompts were sampled.
        group, any_prompt = graph.groups[graph.left], np.empty(graph.candidate_count, prompts.dtype)
        any_prompt[group] = prompts
        is_clustered = (np.bincount(group, prompts != any_prompt[group]) > 0)[graph.groups]
        variance *= np.where(is_clustered, design_effect, 1)
        degrees_of_freedom[is_clustered] = (cluster_count - 1 + ranking.config.prior_cluster_count)[
            is_clustered
        ]
    return ScoreEstimate(graph.center_scores(ranking.scores), variance, degrees_of_freedom)


def _estimate_design_effects(
    ranking: BradleyTerryParameters,
    prompts: IntArray,
    gradient: FloatArray,
    curvature: FloatArray,
    root_curvature: FloatArray,
) -> tuple[FloatArray, FloatArray]:
    """Return, by candidate, the ratio of clustered to independent variance, and Kish's effective cluster count."""
    graph, prior_count = ranking.graph, ranking.config.prior_cluster_count
    # A row per prompt is short, so SciPy sorts it quickly.
    cells = np.tile(prompts, 2), np.append(graph.left, graph.right)

    def sum_cluster_squares(values: FloatArray, right_sign: int = 1) -> FloatArray:
        return np.asarray(
            sparse.csr_array((np.append(values, right_sign * values), cells)).power(2).sum(axis=0)
        )

    information = graph.sum_by_candidate(curvature) + EPSILON
    cluster_count = np.maximum(information**2 / (sum_cluster_squares(curvature) + EPSILON), 1)
    # The residuals have one degree of freedom fewer than there are clusters.
    pooled = cluster_count * sum_cluster_squares(gradient, -1) + prior_count * sum_cluster_squares(
        root_curvature
    )
    return np.maximum(pooled / (cluster_count - 1 + prior_count) / information, 1), cluster_count


def estimate_annotator_dispersion(ranking: BradleyTerryParameters) -> FloatArray:
    """Return each annotator's design effect in `ranking`, with their votes on one candidate as a cluster.

    An annotator with a private order of the candidates repeats the same residuals, so more votes add no evidence.
    """
    votes, graph = ranking.votes, ranking.graph
    gradient, curvature, _ = ranking.differentiate_votes(predict_out_of_fold(ranking)[0])
    cells = np.tile(votes.annotator, 2), np.append(graph.left[votes.item], graph.right[votes.item])
    squares = sparse.csr_array((np.append(gradient, -gradient), cells)).power(2).sum(axis=1)
    independent = 2 * np.maximum(
        ranking.sum_by_annotator(curvature), ranking.sum_by_annotator(gradient**2 / (votes.weight + EPSILON))
    )
    return np.asarray(np.maximum(squares / (independent + EPSILON), 1))


def _count_above(values: FloatArray, limits: FloatArray, groups: IntArray) -> IntArray:
    """Count, for each of `limits`, the `values` of its group that are higher."""
    _, ranks = np.unique(np.append(values, limits), return_inverse=True)
    value_keys, limit_keys = groups * len(ranks) + ranks.reshape(2, -1)
    ends = np.cumsum(np.bincount(groups))[groups]
    return np.asarray(ends - np.searchsorted(np.sort(value_keys), limit_keys, side="right"))
