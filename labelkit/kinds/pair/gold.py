"""Gold labels of comparisons: their effect on the scores, and the annotators' accuracy on them."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import betaincinv

from labelkit.consensus.annotators.verdicts import VerdictRule, apply_verdict_rules
from labelkit.core.arrays import EPSILON, BoolArray, FloatArray, IntArray
from labelkit.data.votes import Votes
from labelkit.kinds.pair.config import PairConfig
from labelkit.kinds.pair.graph import Graph
from labelkit.kinds.pair.model import (
    CONVERGENCE_TOLERANCE,
    MAX_ITERATIONS,
    MAX_STEP,
    BradleyTerryParameters,
    estimate_prior_variance,
)
from labelkit.kinds.pair.outcomes import LEADS, LEFT, RIGHT, TIE
from labelkit.kinds.pair.uncertainty import ScoreEstimate
from labelkit.stats.sampling import Interval


class PairGold(NamedTuple):
    """By comparison as it was shown.

    Attributes:
        outcome: The gold outcome, or -1.
        is_random: Whether it is in the random sample.
        merged: The index of the comparison that represents both orders.
    """

    outcome: IntArray
    is_random: BoolArray
    merged: IntArray

    @property
    def is_selected(self) -> BoolArray:
        return np.asarray((self.outcome >= 0) & ~self.is_random)


def apply_selected_gold(votes: Votes, gold: PairGold, config: PairConfig) -> Votes:
    """Move vote weight to the gold outcome on selected comparisons, which say nothing of the others.

    Args:
        votes: The votes by comparison.
        gold: The gold outcomes.
        config: Supplies `max_replaced_votes`, the max weight that is moved per merged comparison.

    Returns:
        The votes, with an added entry that holds the moved weight of each affected vote.
    """
    if not gold.is_selected.any():
        return votes
    vote_counts = np.bincount(gold.merged, votes.item_weights)[gold.merged]
    moved = (
        votes.weight * (gold.is_selected * np.minimum(config.max_replaced_votes / vote_counts, 1))[votes.item]
    )
    entries = np.arange(len(votes)).repeat(1 + (moved > 0))
    is_added = np.append(False, np.diff(entries) == 0)
    return replace(
        votes,
        item=votes.item[entries],
        annotator=votes.annotator[entries],
        label=np.where(is_added, gold.outcome[votes.item][entries], votes.label[entries]),
        weight=np.where(is_added, moved[entries], (votes.weight - moved)[entries]),
    )


def correct_scores(estimate: ScoreEstimate, ranking: BradleyTerryParameters, gold: PairGold) -> ScoreEstimate:
    """Fit the random sample with scale × the votes' scores + a correction, both shrunk by empirical Bayes.

    The votes' residuals on the sampled comparisons are a control variate, so annotators who agree with gold do not
    get its sampling noise added to their scores.

    Args:
        estimate: The scores and variances from the votes.
        ranking: The fitted model, which supplies the residuals and the hyperparameters.
        gold: The gold outcomes, of which only the random sample is used.

    Returns:
        The corrected scores, with the correction's sampling variance added; `estimate` without a random sample.
    """
    rows, config = np.unique(gold.merged[gold.is_random]), ranking.config
    if not len(rows):
        return estimate
    graph = Graph.from_sides(ranking.graph.left[rows], ranking.graph.right[rows], len(estimate.scores))
    outcome, count = gold.outcome[rows], len(rows)
    tie_count = np.count_nonzero(outcome == TIE)
    votes = Votes(np.arange(count), np.zeros(count, np.int64), outcome, np.ones(count), count, 1, 3)
    tie = float(2 * tie_count / (count - tie_count + 1))
    model = BradleyTerryParameters(votes, graph, estimate.scores, np.ones(1), np.zeros(1), np.zeros(1), tie)
    control = _compute_vote_residuals(ranking, gold.merged)[rows]
    vote_difference = graph.compute_differences(estimate.scores)
    scale, correction = 1.0, np.zeros(graph.candidate_count)
    scale_variance, correction_variance = config.scale_variance, config.correction_variance
    for _ in range(MAX_ITERATIONS):
        gradient, curvature, _ = model.differentiate_votes(
            scale * vote_difference + graph.compute_differences(correction)
        )
        gradient, curvature = _apply_control_variate(gradient, curvature, control, config.prior_gold_count)
        ridge = 1 / correction_variance
        # A joint Newton step, by the Schur complement. `absorbed` is the part of the scale that `correction` can fit.
        step, precision = graph.solve_scores(
            curvature, ridge, graph.sum_by_candidate(gradient, -1) - ridge * correction
        )
        absorbed, _ = graph.solve_scores(
            curvature, ridge, graph.sum_by_candidate(curvature * vote_difference, -1), 1e-6
        )
        unabsorbed = vote_difference - graph.compute_differences(absorbed)
        information = max(float(curvature * vote_difference @ unabsorbed), 0.0)
        scale_gradient = float(vote_difference @ (gradient - curvature * graph.compute_differences(step)))
        scale_precision = information + 1 / scale_variance
        scale_step = (scale_gradient - (scale - 1) / scale_variance) / scale_precision
        step -= scale_step * absorbed
        distance = np.abs(scale_step * vote_difference + graph.compute_differences(step)).max()
        damping = max(distance / MAX_STEP, 1)
        scale, correction = scale + scale_step / damping, correction + step / damping
        degrees = float((1 - ridge / precision) @ (1 - 1 / graph.group_sizes))
        correction_variance = estimate_prior_variance(
            float(correction @ correction), degrees, config.correction_variance, config
        )
        scale_variance = estimate_prior_variance(
            (scale - 1) ** 2, information / scale_precision, config.scale_variance, config
        )
        if distance < CONVERGENCE_TOLERANCE:
            break
    # The sampling variance of a shrunk estimate: its posterior variance × the data's part of its precision.
    variance = graph.compute_variances(curvature, ridge)
    variance *= np.maximum(1 - ridge * variance / np.maximum(1 - 1 / graph.group_sizes, 0.5), 0)
    variance += (estimate.scores - absorbed) ** 2 * information / scale_precision**2
    return estimate._replace(
        scores=ranking.graph.center_scores(scale * estimate.scores + correction),
        variance=max(scale**2, 1) * estimate.variance + variance,
    )


def _apply_control_variate(
    gradient: FloatArray, curvature: FloatArray, control: FloatArray, prior_count: float
) -> tuple[FloatArray, FloatArray]:
    """Subtract the part of `gradient` that `control` predicts, and weight both derivatives by the variance saved."""
    data_weight, centered = len(control) / (len(control) + prior_count), control - control.mean()
    gradient = (
        gradient
        - data_weight * np.clip(gradient @ centered / (centered @ centered + EPSILON), 0, 1) * control
    )
    dispersion = 1 - data_weight + data_weight * min(float(gradient @ gradient / curvature.sum()), 1.0)
    return gradient / dispersion, curvature / dispersion


def _compute_vote_residuals(ranking: BradleyTerryParameters, merged: IntArray) -> FloatArray:
    """By merged comparison, the mean gradient of its votes in both orders."""
    votes = ranking.votes
    gradient, _, _ = ranking.differentiate_votes(ranking.compute_vote_differences())
    rows = merged[votes.item]
    sums = np.bincount(rows, np.where(rows == votes.item, gradient, -gradient))
    return np.asarray(sums / (np.bincount(rows, votes.weight) + EPSILON))


def measure_annotators(votes: Votes, gold: PairGold, config: PairConfig) -> pd.DataFrame:
    """Measure the annotators on the random sample.

    Quality is the accuracy on comparisons that have a gold winner, where a tie counts as a half. It is balanced over
    the winner's side if that is lower, so that always choosing one side earns nothing.

    Args:
        votes: The votes by comparison.
        gold: The gold outcomes.
        config: The min numbers of votes on gold for an annotator to be included.

    Returns:
        By annotator code: quality with a 95% interval, verdict and reason.
    """
    outcome = gold.outcome[votes.item]
    entries = np.flatnonzero(gold.is_random[votes.item] & (outcome != TIE))
    annotator, outcome, weight = votes.annotator[entries], outcome[entries], pd.Series(votes.weight[entries])
    # An annotator's repeats of a comparison, in either order, are one observation.
    weight /= weight.groupby([annotator, gold.merged[votes.item[entries]]]).transform("sum")
    credit = (1 + LEADS[votes.label[entries]] * LEADS[outcome]) / 2
    counts, correct = (
        np.array(
            [
                np.bincount(annotator, values * (outcome == side), votes.annotator_count)
                for side in (LEFT, RIGHT)
            ]
        )
        for values in (weight.to_numpy(), weight.to_numpy() * credit)
    )
    count = counts.sum(axis=0)
    accuracy = correct.sum(axis=0) / (count + EPSILON)
    value = np.minimum(accuracy, ((correct + accuracy) / (counts + 1)).mean(axis=0))
    effective_count = np.minimum(4 / (1 / (counts + 1)).sum(axis=0), count)
    low, high = (
        betaincinv(value * effective_count + 0.5, (1 - value) * effective_count + 0.5, level)
        for level in (0.025, 0.975)
    )
    mean_quality = np.average(value, weights=count * (value > 0.6) + EPSILON)
    reason = "Accuracy on gold labels is {quality:.0%}"
    rules = [
        VerdictRule(high < 0.4, "adversarial", f"{reason}; they may have the answers reversed."),
        VerdictRule(
            (value < 0.6) & (high < 0.7), "spammer", f"{reason}; random or constant answers score 50%."
        ),
        VerdictRule(
            (high < mean_quality) & (value < mean_quality - 0.1),
            "weak",
            f"{reason}, well below the crowd average.",
        ),
        VerdictRule((value >= 0.65) & (low > 0.5) & (value >= mean_quality - 0.1), "good", f"{reason}."),
        VerdictRule(True, "unknown", f"{reason}. Too few gold labels to distinguish good from weak."),
    ]
    quality = Interval(value, np.minimum(low, value), np.maximum(high, value))
    table = pd.DataFrame(quality.to_columns("quality") | apply_verdict_rules(rules, value))
    is_informative = (table["verdict"] != "unknown") | (value < 0.6)
    return table[
        count.round(9) >= np.where(is_informative, config.min_gold_votes, config.decisive_gold_votes)
    ]
