"""Pairs: Bradley-Terry with Davidson's ties, a shrunk sharpness per annotator, and a shared left bias.

The log odds of left against right are the annotator's sharpness × the score difference + the bias. Neither explains
what the scores can, so an unidentified one leaves plain Bradley-Terry: the bias is fitted only if the sides were
swapped, and the sharpness to scores that exclude the annotator's own votes.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from labelkit.core.arrays import EPSILON, FloatArray, IntArray
from labelkit.core.compiled import compile_kernel
from labelkit.core.progress import track_progress
from labelkit.data.votes import Votes
from labelkit.kinds.pair.config import DEFAULT_CONFIG, PairConfig
from labelkit.kinds.pair.graph import Graph
from labelkit.kinds.pair.outcomes import LEFT, RIGHT, TIE

MAX_STEP = 1.0
MAX_ITERATIONS = 100
CONVERGENCE_TOLERANCE, INTERMEDIATE_TOLERANCE = 1e-3, 3e-2


class Sharpness(NamedTuple):
    """Unshrunk estimates by annotator, with their precisions."""

    value: FloatArray
    precision: FloatArray

    def compute_posterior(self, prior_variance: float) -> tuple[FloatArray, FloatArray]:
        """Return the posterior mean and variance under a normal prior with mean 1 and `prior_variance`."""
        variance = 1 / (self.precision + 1 / prior_variance)
        return 1 + (self.value - 1) * self.precision * variance, variance


class SideEffect(NamedTuple):
    """How far the design separates a bias that all annotators share from the scores.

    Attributes:
        score_shift: By candidate, the change in the plain score per unit of shared bias.
        variance: Of the shared bias's estimate, given free scores.
        is_identified: Whether fitting the shared bias adds little enough error to the scores.
    """

    score_shift: FloatArray
    variance: float
    is_identified: bool

    @classmethod
    def from_curvature(cls, graph: Graph, curvature: FloatArray, max_error: float) -> SideEffect:
        """Regress a constant on the score differences, to separate a shared left bias from the scores.

        Args:
            graph: The comparisons.
            curvature: Per comparison, its weight in the regression.
            max_error: The bias is identified if correcting it adds a smaller root mean square error to the scores.
        """
        shift, _ = graph.solve_scores(curvature, 1e-6, graph.sum_by_candidate(curvature, -1), rtol=1e-4)
        variance = 1 / (float(curvature @ (1 - graph.compute_differences(shift)) ** 2) + EPSILON)
        return cls(shift, variance, bool(np.mean(shift**2) * variance < max_error**2))


@dataclass(frozen=True, eq=False)
class BradleyTerryParameters:
    """The model's data and parameters.

    Attributes:
        discrimination_variance: Relative to the best-measured annotator, who fixes the scale of the scores.
        tie_odds: The odds of a tie between equal candidates against one of them winning.
        ridge: The prior precision of a score.
        shrinkage: How far `ridge` moves from `config.plain_ridge` to its empirical Bayes estimate, from 0 to 1.
    """

    votes: Votes
    graph: Graph
    scores: FloatArray
    discrimination: FloatArray
    discrimination_variance: FloatArray
    bias: FloatArray
    tie_odds: float
    ridge: float = DEFAULT_CONFIG.plain_ridge
    config: PairConfig = DEFAULT_CONFIG
    shrinkage: float = 0.0
    n_iter: int = 0
    converged: bool = True

    def differentiate_votes(
        self, difference: FloatArray, *, in_scores: bool = False
    ) -> tuple[FloatArray, FloatArray, float]:
        """Return each vote's gradient and expected curvature in its log odds, and the expected tie count.

        Args:
            difference: The score difference, by vote.
            in_scores: Differentiate in `difference` instead, averaged over the sharpness's posterior.
        """
        votes, annotators = (
            self.votes,
            np.column_stack([self.discrimination, self.discrimination_variance, self.bias]),
        )
        return _differentiate_votes(
            difference, votes.annotator, votes.label, votes.weight, annotators, self.tie_odds, in_scores
        )

    def compute_vote_differences(self) -> FloatArray:
        return self.graph.compute_differences(self.scores).take(self.votes.item)

    def differentiate_scores(self) -> tuple[FloatArray, FloatArray, float]:
        return self.differentiate_votes(self.compute_vote_differences(), in_scores=True)

    def sum_by_comparison(self, values: FloatArray) -> FloatArray:
        """Sum the per-vote `values` by comparison."""
        return np.asarray(np.bincount(self.votes.item, values, self.votes.item_count), dtype=np.float64)

    def sum_by_annotator(self, values: FloatArray) -> FloatArray:
        """Sum the per-vote `values` by annotator."""
        return np.asarray(np.bincount(self.votes.annotator, values, len(self.bias)), dtype=np.float64)

    def step_scores(self, gradient: FloatArray, curvature: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Take one damped Newton step on the scores.

        Args:
            gradient: Per comparison, the log-likelihood's derivative in the score difference.
            curvature: Per comparison, the corresponding curvature.

        Returns:
            The new scores and their conditional precisions, by candidate.
        """
        gradient = self.graph.sum_by_candidate(gradient, -1) - self.ridge * self.scores
        step, precision = self.graph.solve_scores(curvature, self.ridge, gradient)
        return self.scores + step / max(np.abs(step).max() / (3 * MAX_STEP), 1), precision


@compile_kernel
def _differentiate_votes(
    difference: FloatArray,
    annotator: IntArray,
    outcome: IntArray,
    weight: FloatArray,
    annotators: FloatArray,
    tie_odds: float,
    in_scores: bool,
) -> tuple[FloatArray, FloatArray, float]:
    gradients, curvatures, tie_count = np.empty(len(weight)), np.empty(len(weight)), 0.0
    for vote in range(len(weight)):
        index = annotator[vote]
        sharpness, variance, bias = annotators[index, 0], annotators[index, 1], annotators[index, 2]
        odds = np.exp(min(max(sharpness * difference[vote] + bias, -30.0), 30.0) / 2)
        right = 1 / (odds * odds + 1 + tie_odds * odds)
        left = odds * odds * right
        lead = (outcome[vote] == LEFT) * 1.0 - (outcome[vote] == RIGHT)
        gradient = weight[vote] * (lead - left + right) / 2
        curvature = weight[vote] * (left + right - (left - right) ** 2) / 4
        if in_scores:
            gradient = sharpness * gradient - difference[vote] * variance * curvature
            curvature *= sharpness**2 + variance
        gradients[vote], curvatures[vote] = gradient, curvature
        tie_count += weight[vote] * tie_odds * odds * right
    return gradients, curvatures, tie_count


class RankingFit(NamedTuple):
    ranking: BradleyTerryParameters
    side_effect: SideEffect
    sharpness: Sharpness


def fit_bradley_terry(
    votes: Votes, graph: Graph, config: PairConfig, ranking_counts: FloatArray | None = None
) -> RankingFit:
    """Fit the plain scores and the shared bias, then the sharpness and the scores alternately.

    Args:
        votes: The votes, whose items are comparisons and whose labels are `LEFT`, `RIGHT` or `TIE`.
        graph: The two candidates of each comparison.
        config: The hyperparameters.
        ranking_counts: By annotator, if the votes come from rankings. The bias is then 0, as the sides are arbitrary,
            and an annotator with fewer than `config.min_ranking_count` keeps sharpness 1.

    Returns:
        The fitted parameters, the side effect, and the annotators' unshrunk sharpness.
    """
    tie_count = votes.weight[votes.label == TIE].sum()
    tie_odds = float(2 * tie_count / (votes.weight.sum() - tie_count + 1))
    zeros = np.zeros(votes.annotator_count)
    ranking = BradleyTerryParameters(
        votes,
        graph,
        np.zeros(graph.candidate_count),
        zeros + 1,
        zeros,
        zeros,
        tie_odds,
        config.plain_ridge,
        config,
    )
    side_effect = SideEffect.from_curvature(graph, votes.item_weights / 4, config.max_side_correction_error)
    is_bias_fitted = ranking_counts is None and side_effect.is_identified
    plain = _fit_scores(ranking, INTERMEDIATE_TOLERANCE, side_effect if is_bias_fitted else None)
    if ranking_counts is not None:
        side_effect = SideEffect(np.zeros(graph.candidate_count), EPSILON, is_identified=True)
    mixing = min(
        _measure_mixing(graph, votes.item_weights, each) for each in (plain.scores, side_effect.score_shift)
    )
    mixing = mixing if config.scale_by_mixing else 1.0
    # With fixed sides along a chain, bias, sharpness and the trend in the scores are all confounded.
    annotator_weight = np.full(votes.annotator_count, 1.0 if side_effect.is_identified else mixing)
    if ranking_counts is not None:
        annotator_weight *= ranking_counts >= config.min_ranking_count
    ranking = replace(
        plain,
        # No annotator outweighs the typical one in the scores against which the first round measures them.
        discrimination=np.minimum(votes.annotator_weights.mean() / votes.annotator_weights, 1)
        ** config.cap_annotator_weights,
        shrinkage=mixing * config.estimate_ridge,
    )
    for _ in track_progress(range(config.round_count), "Estimating annotator quality"):
        ranking = _fit_scores(ranking, INTERMEDIATE_TOLERANCE)
        estimate = _estimate_sharpness(ranking)
        sharpness, variance = estimate.compute_posterior(config.sharpness_variance)
        ranking = replace(
            ranking,
            discrimination=1 + annotator_weight * (sharpness - 1),
            discrimination_variance=annotator_weight
            * (variance - variance.min())
            * config.marginalize_sharpness,
        )
    ranking = _fit_scores(ranking, CONVERGENCE_TOLERANCE)
    if config.enforce_unique_order:
        ranking = _enforce_unique_order(ranking)
    return RankingFit(ranking, side_effect, estimate)


def _enforce_unique_order(ranking: BradleyTerryParameters) -> BradleyTerryParameters:
    """Follow an order that the votes imply. The ridge alone flattens the middle of a long chain of wins."""
    votes, graph = ranking.votes, ranking.graph
    wins = (ranking.sum_by_comparison(votes.weight * (votes.label != loser)) for loser in (RIGHT, LEFT))
    if (order := graph.find_unique_order(*wins)) is None:
        return ranking
    by_group = np.array(order)[np.argsort(graph.groups[order], kind="stable")]
    scores = np.empty(len(order))
    scores[by_group] = ranking.scores[np.lexsort((-ranking.scores, graph.groups))] - 1e-7 * np.arange(
        len(order)
    )
    return replace(ranking, scores=scores)


def _fit_scores(
    ranking: BradleyTerryParameters, tolerance: float, side_effect: SideEffect | None = None
) -> BradleyTerryParameters:
    """Fit the scores, `tie_odds` and `ridge` by Newton's method; with `side_effect`, also the shared bias."""
    graph, tie_count = ranking.graph, ranking.votes.weight[ranking.votes.label == TIE].sum()
    for _ in range(MAX_ITERATIONS):
        *by_vote, expected_tie_count = ranking.differentiate_scores()
        gradient, curvature = map(ranking.sum_by_comparison, by_vote)
        scores, precision = ranking.step_scores(gradient, curvature)
        bias_step, ridge = 0.0, _estimate_ridge(ranking, scores, precision)
        if side_effect is not None:  # a joint Newton step, by the Schur complement
            residual = 1 - graph.compute_differences(side_effect.score_shift)
            bias_gradient = gradient.sum() - curvature @ graph.compute_differences(scores - ranking.scores)
            bias_step = np.clip(
                (bias_gradient - ranking.bias[0]) / (curvature @ residual**2 + 1), -MAX_STEP, MAX_STEP
            )
            scores -= bias_step * side_effect.score_shift
        converged = bool(
            np.abs(scores - ranking.scores).mean() + abs(bias_step) + abs(ridge / ranking.ridge - 1) / 10
            < tolerance
        )
        ranking = replace(
            ranking,
            scores=scores,
            bias=ranking.bias + bias_step,
            tie_odds=float(ranking.tie_odds * np.clip(tie_count / (expected_tie_count + EPSILON), 0.5, 2)),
            ridge=ridge,
            n_iter=ranking.n_iter + 1,
            converged=converged,
        )
        if converged:
            break
    return ranking


def _measure_mixing(graph: Graph, weights: FloatArray, scores: FloatArray) -> float:
    """Return 1 if compared candidates differ as much as random ones, and near 0 if only neighbors in rank meet.

    In the latter design, a strong prior of independent scores would flatten the trend along the neighbors.
    """
    squared_differences = weights @ graph.compute_differences(scores) ** 2
    rayleigh_quotient = (squared_differences + EPSILON) / (
        graph.sum_by_candidate(weights) @ scores**2 + EPSILON
    )
    return float(np.clip(3 * rayleigh_quotient - 1, 0, 1))


def _estimate_ridge(ranking: BradleyTerryParameters, scores: FloatArray, precision: FloatArray) -> float:
    config = ranking.config
    degrees = (1 - ranking.ridge / precision) @ (1 - 1 / ranking.graph.group_sizes)
    estimate = 1 / estimate_prior_variance(
        float(scores @ scores), float(degrees), config.score_variance, config
    )
    return config.plain_ridge + ranking.shrinkage * max(estimate - config.plain_ridge, 0)


def fit_biases(ranking: BradleyTerryParameters) -> tuple[FloatArray, FloatArray]:
    """Return each annotator's bias at fixed scores, shrunk to the mean of `ranking.bias`, and its variance."""
    bias, mean, difference = ranking.bias, ranking.bias.mean(), ranking.compute_vote_differences()
    config, prior_variance = ranking.config, ranking.config.bias_variance
    for _ in range(MAX_ITERATIONS):
        gradient, curvature, _ = replace(ranking, bias=bias).differentiate_votes(difference)
        variance = 1 / (ranking.sum_by_annotator(curvature) + 1 / prior_variance)
        step = variance * (ranking.sum_by_annotator(gradient) - (bias - mean) / prior_variance)
        bias = bias + step.clip(-MAX_STEP, MAX_STEP)
        degrees = (1 - variance / prior_variance).sum()
        prior_variance = estimate_prior_variance(
            ((bias - mean) ** 2).sum(), degrees, config.bias_variance, config
        )
        if np.abs(step).mean() < INTERMEDIATE_TOLERANCE / 3:
            break
    return bias, variance


def predict_out_of_fold(ranking: BradleyTerryParameters) -> tuple[FloatArray, FloatArray]:
    """Predict each vote of `ranking` from scores refitted without the votes of its annotator's fold.

    Returns:
        By vote, the score difference and its sampling variance.
    """
    votes, graph, fold_count = ranking.votes, ranking.graph, ranking.config.fold_count
    gradient, curvature, _ = ranking.differentiate_scores()
    # Residuals break ties in the number of votes, so that the folds do not depend on the annotators' ids.
    squared_residuals = ranking.sum_by_annotator(gradient**2).round(6)
    folds = (np.lexsort((squared_residuals, -votes.annotator_weights)).argsort() % fold_count)[
        votes.annotator
    ]
    cells = folds * votes.item_count + votes.item
    by_fold = (
        np.bincount(cells, values, fold_count * votes.item_count).reshape(fold_count, -1)
        for values in (gradient, curvature)
    )
    other_gradients, other_curvatures = (sums.sum(axis=0) - sums for sums in by_fold)
    scores, precision = np.stack(
        list(map(ranking.step_scores, other_gradients, other_curvatures, strict=True)), axis=1
    )
    scores *= precision > ranking.ridge + 1e-9  # the other folds have no vote on this candidate
    variance = (precision - ranking.ridge) / precision**2 * (1 - 1 / graph.group_sizes)
    left, right = (folds * graph.candidate_count + side[votes.item] for side in (graph.left, graph.right))
    return scores.take(left) - scores.take(right), variance.take(left) + variance.take(right)


def _estimate_sharpness(ranking: BradleyTerryParameters) -> Sharpness:
    """Regress each annotator's votes on the out-of-fold score differences. The mean sharpness is 1."""
    config = ranking.config
    difference, noise = predict_out_of_fold(ranking)
    sharpness, squares = ranking.discrimination, difference**2
    for _ in range(MAX_ITERATIONS):
        gradient, curvature, _ = replace(ranking, discrimination=sharpness).differentiate_votes(difference)
        precision = ranking.sum_by_annotator(squares * curvature) + 1e-9
        gradient = ranking.sum_by_annotator(difference * gradient)
        unshrunk = sharpness + gradient / precision
        step = (gradient - (sharpness - 1) / config.sharpness_variance) / (
            precision + 1 / config.sharpness_variance
        )
        sharpness = sharpness + step.clip(-MAX_STEP / 2, MAX_STEP / 2)
        if np.abs(step).mean() < INTERMEDIATE_TOLERANCE:
            break
    # Errors in variables: an annotator who saw only near-equal candidates was regressed on noise.
    signal, noise = (
        ranking.sum_by_annotator(ranking.votes.weight * each) + EPSILON for each in (squares, noise)
    )
    if config.correct_attenuation:
        reliability = np.clip((1 - noise / signal) / max(1 - noise.sum() / signal.sum(), 0.5), 1e-3, 1)
        unshrunk, precision = unshrunk / reliability, precision * reliability**2
    weight = precision / (precision + 1 / config.sharpness_variance)
    mean = (weight @ unshrunk + 0.1) / (weight.sum() + 0.1)  # 1 without evidence
    scale = max(mean, config.min_mean_sharpness)
    return Sharpness(1 + (unshrunk - mean) / scale, precision * min(scale, 1) ** 2)


def estimate_prior_variance(
    sum_of_squares: float, degrees_of_freedom: float, initial: float, config: PairConfig
) -> float:
    """Apply MacKay's update, (sum_of_squares + k × initial) / (degrees_of_freedom + k), with prior strength k.

    Args:
        sum_of_squares: The sum of the parameters' squared deviations from their prior mean.
        degrees_of_freedom: The effective number of parameters that the data determine.
        initial: The variance toward which the estimate is shrunk.
        config: Supplies k as `variance_prior_strength`.
    """
    strength = config.variance_prior_strength
    return float((sum_of_squares + strength * initial) / (degrees_of_freedom + strength))
