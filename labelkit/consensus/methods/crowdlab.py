"""CROWDLAB (Goh et al. 2022): a weighted average of the annotators and one or more models."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from labelkit.consensus.base import Estimate, Problem
from labelkit.consensus.methods.majority import compute_majority_labels, find_top_classes
from labelkit.consensus.partition import override_with_gold
from labelkit.core.arrays import (
    EPSILON,
    FloatArray,
    IntArray,
    compute_row_dots,
    normalize_rows,
    sum_rows,
    take_per_row,
)
from labelkit.core.errors import InputError

MIN_WEIGHT = 1e-6
PRIOR_COMPARISON_COUNT = 10  # the strength of the prior on an annotator's kappa, in comparisons with peers


@dataclass(frozen=True, eq=False)
class CrowdlabFit:
    """One pass of CROWDLAB."""

    annotator_weights: FloatArray
    model_weights: FloatArray
    posterior: FloatArray


@dataclass(frozen=True)
class Crowdlab:
    """Weights each annotator by agreement with peers, and each model by agreement with the consensus.

    Args:
        weighting: "chance" measures each one's errors against random votes at their own label frequencies.
            "published" measures them against always giving the most frequent class, as the paper and cleanlab
            do; on imbalanced classes no annotator beats that, and all weights are near 0.
        prune: The proportion of lowest-scoring votes to drop before taking the majority again.

    Examples:
        >>> import labelkit as lk
        >>> votes = lk.Annotations.from_wide([["oak", "oak", "elm"], ["elm", "elm", "elm"], ["oak", "oak", "oak"]])
        >>> lk.aggregate(votes, lk.Crowdlab(weighting="published")).labels.tolist()
        ['oak', 'elm', 'oak']
    """

    weighting: Literal["chance", "published"] = "chance"
    prune: float = 0.0
    name = "crowdlab"

    def __post_init__(self) -> None:
        if self.weighting not in ("chance", "published"):
            raise InputError(f'weighting must be "chance" or "published", not {self.weighting!r}.')
        if not 0 <= self.prune < 1:
            raise InputError(f"prune must be a proportion of the votes in [0, 1), not {self.prune}.")

    def estimate(self, problem: Problem) -> Estimate:
        labels, fit = fit_crowdlab(problem, problem.models, self.weighting)
        if self.prune:
            labels = _compute_pruned_majority(problem, fit.posterior, self.prune)
        elif self.weighting == "chance":
            labels = _select_most_probable(fit.posterior, labels)
        columns = {
            "weight": fit.annotator_weights,
            "crowdlab_quality": _compute_annotator_quality(problem, labels, fit),
        }
        return Estimate(fit.posterior, labels=labels, annotator_columns=columns)


def fit_crowdlab(problem: Problem, models: list[FloatArray], weighting: str) -> tuple[IntArray, CrowdlabFit]:
    """Run the two published passes of CROWDLAB, starting from the majority vote.

    Args:
        problem: Votes in memory.
        models: Each model's probabilities, with shape (item_count, class_count).
        weighting: "published" measures skill against the most frequent class; any other value, against chance
            agreement.

    Returns:
        The labels of the first pass, and the fit of the second.
    """
    majority = compute_majority_labels(problem)
    labels = _select_most_probable(_fit_weights(problem, models, weighting, majority).posterior, majority)
    return labels, _fit_weights(problem, models, weighting, labels)


def _fit_weights(problem: Problem, models: list[FloatArray], weighting: str, labels: IntArray) -> CrowdlabFit:
    votes = problem.votes
    has_reference = votes.has_multiple_annotators | (problem.gold >= 0)
    if not has_reference.any():
        return _compute_weighted_average(
            problem, models, np.ones(votes.annotator_count), np.ones(len(models)), likelihood=1.0
        )
    reference = labels[has_reference]
    class_proportions = np.bincount(reference, minlength=votes.class_count) / len(reference)
    predictions = [model[has_reference].argmax(axis=1) for model in models]
    model_errors = np.array([np.mean(predicted != reference) for predicted in predictions])
    agreements, comparisons = _count_peer_agreement(problem)
    annotator_skill: FloatArray
    if weighting == "published":
        baseline = max(MIN_WEIGHT, 1 - class_proportions.max())
        agreement = agreements / np.maximum(comparisons, EPSILON)
        agreement[comparisons == 0] = agreement[comparisons > 0].mean()
        annotator_skill, model_skill = 1 - (1 - agreement) / baseline, 1 - model_errors / baseline
    else:
        annotator_skill = _estimate_peer_kappa(problem, agreements, comparisons)
        baselines = np.array([1 - class_proportions[predicted].mean() for predicted in predictions])
        model_skill = 1 - (model_errors + EPSILON) / (baselines + EPSILON)
    return _compute_weighted_average(
        problem,
        models,
        np.maximum(annotator_skill, MIN_WEIGHT),
        np.maximum(model_skill, MIN_WEIGHT) * np.sqrt(votes.item_weights.mean()),
        likelihood=float(np.mean((take_per_row(problem.counts, labels) / votes.item_weights)[has_reference])),
    )


def _count_peer_agreement(problem: Problem) -> tuple[FloatArray, FloatArray]:
    """Count each annotator's agreements and comparisons with peers. A gold label replaces an item's peers."""
    votes = problem.votes
    peers = votes.item_weights[votes.item] - 1
    agreeing = (problem.counts[votes.item, votes.label] - votes.weight) * votes.has_multiple_annotators[
        votes.item
    ]
    gold = problem.gold[votes.item]
    peers = np.where(gold >= 0, np.maximum(peers, 1), peers)
    agreeing = np.where(gold >= 0, peers * (votes.label == gold), np.minimum(agreeing, peers))
    return votes.sum_by_annotator(agreeing), votes.sum_by_annotator(peers)


def _estimate_peer_kappa(problem: Problem, agreements: FloatArray, comparisons: FloatArray) -> FloatArray:
    """Estimate each annotator's Cohen's kappa with peers, shrunk to the crowd's."""
    label_counts = problem.votes.count_by_annotator_and_class()
    chance = compute_row_dots(
        normalize_rows(label_counts), normalize_rows(label_counts.sum(axis=0) - label_counts)
    )
    excess, max_excess = agreements - chance * comparisons, (1 - chance) * comparisons + EPSILON
    crowd_kappa = float(excess.sum() / max_excess.sum())
    return np.asarray((excess + PRIOR_COMPARISON_COUNT * crowd_kappa) / (max_excess + PRIOR_COMPARISON_COUNT))


def _compute_weighted_average(
    problem: Problem,
    models: list[FloatArray],
    annotator_weights: FloatArray,
    model_weights: FloatArray,
    likelihood: float,
) -> CrowdlabFit:
    votes = problem.votes
    weighted = votes.count_by_item_and_class(annotator_weights[votes.annotator])
    error_likelihood = (1 - likelihood) / max(votes.class_count - 1, 1)
    total = weighted * (likelihood - error_likelihood) + sum_rows(weighted)[:, None] * error_likelihood
    for weight, model in zip(model_weights, models, strict=True):
        total += weight * model
    return CrowdlabFit(
        annotator_weights, model_weights, override_with_gold(normalize_rows(total), problem.gold)
    )


def _select_most_probable(posterior: FloatArray, on_tie: IntArray) -> IntArray:
    best = posterior.argmax(axis=1)
    return np.where(take_per_row(posterior, best) > take_per_row(posterior, on_tie) + 1e-12, best, on_tie)


def _compute_pruned_majority(problem: Problem, posterior: FloatArray, proportion: float) -> IntArray:
    votes = problem.votes
    scores = posterior[votes.item, votes.label]
    best = np.maximum.reduceat(scores, votes.starts[:-1])
    is_kept = (scores > np.quantile(scores, proportion)) | (scores == best[votes.item])
    labels: IntArray = np.where(
        find_top_classes(votes.count_by_item_and_class(is_kept).round(9)), posterior, -1
    ).argmax(axis=1)
    return labels


def _compute_annotator_quality(problem: Problem, labels: IntArray, fit: CrowdlabFit) -> FloatArray:
    """Compute the paper's annotator quality; NaN for an annotator without overlap."""
    votes = problem.votes
    mean_score = votes.sum_by_annotator(fit.posterior[votes.item, votes.label]) / votes.annotator_weights
    is_overlapped = votes.has_multiple_annotators[votes.item]
    overlap_counts = votes.sum_by_annotator(is_overlapped)
    matches = votes.sum_by_annotator(is_overlapped & (votes.label == labels[votes.item]))
    model = fit.model_weights.mean() if len(fit.model_weights) else 0.0
    model_proportion = model / (model + votes.item_weights.mean() * fit.annotator_weights.mean())
    quality: FloatArray = model_proportion * mean_score + (1 - model_proportion) * matches / np.where(
        overlap_counts > 0, overlap_counts, np.nan
    )
    return quality
