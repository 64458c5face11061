"""What to label next: the value of one more vote on each item."""

from functools import partial
from typing import Literal

import numpy as np
import pandas as pd
import scipy  # loads `optimize`, which is slow to import, on first use

from labelkit.consensus.auto.averaging import ModelAverage
from labelkit.consensus.auto.method import AutoEstimate
from labelkit.consensus.base import Problem
from labelkit.consensus.methods.crowdlab import fit_crowdlab
from labelkit.consensus.partition import VotePartition
from labelkit.consensus.posterior import Posterior
from labelkit.core.arrays import (
    FloatArray,
    compute_row_dots,
    compute_row_max,
    compute_safe_log,
    compute_softmax,
    normalize_rows,
    take_per_row,
)
from labelkit.core.errors import InputError
from labelkit.core.partitions import Partitions, map_row_partitions
from labelkit.data.codes import find_indices


def build_labeling_queue(
    problem: Problem,
    posteriors: Partitions[Posterior],
    estimate: AutoEstimate | None,
    predicted_items: pd.Index,
    method: Literal["gain", "activelab"],
) -> pd.DataFrame:
    """Rank the items without gold by the value of one more vote.

    Args:
        problem: The votes and model probabilities.
        posteriors: The posteriors of the items that have votes.
        estimate: The fitted default model; None if the votes have no reference.
        predicted_items: The items that have model probabilities but no vote.
        method: As in `Consensus.next_to_label`.

    Returns:
        By item, in descending order of `value`, with the number of `votes`.
    """
    unvoted, item_count = problem.source.annotations.unvoted_items, problem.totals.item_count
    unvoted = predicted_items.append(unvoted[find_indices(predicted_items, unvoted) < 0])
    value = np.full(len(unvoted), 1 - 1 / len(problem.classes))
    build_rows = partial(_build_score_queue, None)
    if method == "activelab":
        if problem.predictor is None:
            raise InputError("ActiveLab needs features or pred_probs.")
        scores = 1 - compute_activelab_scores(problem)
        build_rows, value[: len(predicted_items)] = partial(_build_score_queue, scores), scores[item_count:]
    elif estimate is not None:
        confusion, priors = (
            estimate.annotators[0].crowd_confusion,
            np.tile(estimate.priors, (len(unvoted), 1)),
        )
        if estimate.features is not None:
            priors[: len(predicted_items)] = estimate.features.probabilities[item_count:]
        build_rows = partial(build_gain_queue, confusion, estimate.average)
        value = compute_vote_gain(priors, confusion)
    queue = posteriors.select_top_rows(build_rows)
    if unvoted.empty:
        return queue
    queue = pd.concat([queue, pd.DataFrame({"value": value, "votes": 0}, unvoted)]).rename_axis("item")
    return queue.sort_values("value", ascending=False, kind="stable")


def _build_score_queue(scores: FloatArray | None, posterior: Posterior) -> pd.DataFrame:
    return build_queue_rows(posterior.partition, 0.0 if scores is None else scores[posterior.partition.rows])


def build_queue_rows(partition: VotePartition, value: FloatArray | float) -> pd.DataFrame:
    """Tabulate `value` and the vote count for the items of `partition` that have no gold label."""
    return pd.DataFrame({"value": value, "votes": partition.vote_counts}, partition.items)[partition.gold < 0]


def compute_vote_gain(probabilities: FloatArray, confusion: FloatArray) -> FloatArray:
    """Compute, per row of `probabilities`, the expected decrease in Brier score from a vote with `confusion`.

    For a row p and the matrix M, it is Σ_l Σ_k (p_k M_kl)² / P(l) − Σ_k p_k², where P(l) = Σ_k p_k M_kl.
    """
    confusion = confusion.astype(probabilities.dtype)
    squared = confusion**2

    def compute_gain(rows: slice) -> FloatArray:
        posterior = probabilities[rows]
        return compute_row_dots(posterior**2 @ squared, 1 / (posterior @ confusion)) - compute_row_dots(
            posterior, posterior
        )

    return np.asarray(np.maximum(map_row_partitions(compute_gain, *probabilities.shape), 0))


def build_gain_queue(confusion: FloatArray, average: ModelAverage, posterior: Posterior) -> pd.DataFrame:
    """Build queue rows whose value is the vote gain divided by 1 + damping × the item's vote count.

    Args:
        confusion: P(label | true class) of the next vote, with shape (class_count, class_count).
        average: Supplies the damping, and the annotators' weights in the vote count.
        posterior: The class probabilities of one partition.

    Returns:
        The result of `build_queue_rows` for that partition.
    """
    partition = posterior.partition
    vote_counts = np.add.reduceat(
        partition.compute_vote_weights(average.assumptions.independence), partition.starts[:-1]
    )
    return build_queue_rows(
        partition,
        compute_vote_gain(posterior.probabilities_before_gold, confusion)
        / (1 + average.damping * vote_counts),
    )


def compute_activelab_scores(problem: Problem) -> FloatArray:
    """Compute ActiveLab scores (Goh and Mueller 2023).

    Args:
        problem: Votes in memory, with the probabilities of at least one model.

    Returns:
        A score for each item, followed by one for each unvoted row. Low scores rank first.
    """
    votes, item_count = problem.votes, problem.votes.item_count
    models = problem.predictions
    if votes.has_multiple_annotators.any():
        models = [apply_temperature_scaling(rows, normalize_rows(problem.counts)) for rows in models]
        labels, weighting = fit_crowdlab(problem, [rows[:item_count] for rows in models], "published")
        annotator_weights, model_weights = weighting.annotator_weights, weighting.model_weights
        confidence = take_per_row(weighting.posterior, labels)
    else:
        annotator_weights, model_weights = np.ones(votes.annotator_count), np.ones(len(models))
        confidence = take_per_row(np.mean(problem.models, axis=0), problem.counts.argmax(axis=1))
    others = np.average([rows[item_count:] for rows in models], axis=0, weights=model_weights)
    confidence = np.concatenate([confidence, compute_row_max(others)])
    weight = model_weights.sum() + np.pad(
        votes.item_entry_matrix @ annotator_weights[votes.annotator], (0, len(others))
    )
    mean_weight = annotator_weights.mean()
    scores: FloatArray = (weight * confidence + mean_weight / votes.class_count) / (weight + mean_weight)
    return scores


def apply_temperature_scaling(probabilities: FloatArray, vote_proportions: FloatArray) -> FloatArray:
    """Scale `probabilities` by the temperature at which their first rows best predict `vote_proportions`."""
    log_probabilities = compute_safe_log(probabilities)

    def compute_loss(temperature: float) -> float:
        return -float(
            np.vdot(
                vote_proportions,
                compute_safe_log(compute_softmax(log_probabilities[: len(vote_proportions)] / temperature)),
            )
        )

    return compute_softmax(
        log_probabilities / scipy.optimize.minimize_scalar(compute_loss, bounds=(0.1, 8), method="bounded").x
    )
