"""Detection of changes in annotator accuracy between batches, controlling for item difficulty."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtr

from labelkit.consensus.annotators.config import TrendConfig
from labelkit.consensus.annotators.difficulty import (
    PROBABILITY_EPSILON,
    compute_change_z_scores,
    compute_explained_range,
)
from labelkit.consensus.annotators.history import History
from labelkit.consensus.annotators.overlap import BatchOverlap, is_new_vote
from labelkit.consensus.annotators.vote_records import HashArray, VoteRecords, hash_items
from labelkit.consensus.auto.method import AutoEstimate
from labelkit.consensus.columns import densify_counts
from labelkit.consensus.posterior import Posterior
from labelkit.core.arrays import EPSILON, BoolArray, FloatArray, IntArray, compute_row_dots, sum_rows
from labelkit.stats.multiple_testing import select_discoveries


class _ClassCounts(NamedTuple):
    """Annotators × true classes: the expected numbers of correct votes and of all votes."""

    correct: FloatArray
    total: FloatArray

    @classmethod
    def from_history(cls, history: History) -> _ClassCounts:
        columns = history.columns
        correct = columns.scatter_values(history.counts[np.arange(len(columns)), columns.label])
        return cls(correct, densify_counts(columns.annotator_indicator @ history.counts))

    def subtract_counts(self, earlier: _ClassCounts) -> _ClassCounts:
        return _ClassCounts(
            np.maximum(self.correct - earlier.correct, 0), np.maximum(self.total - earlier.total, 0)
        )

    def compute_accuracy(self, class_weights: FloatArray) -> FloatArray:
        recall = np.minimum(self.correct / (self.total + EPSILON), 1)
        return np.asarray(compute_row_dots(recall, class_weights) / (sum_rows(class_weights) + EPSILON))


def compute_trend_columns(
    estimate: AutoEstimate,
    overlap: BatchOverlap,
    records: VoteRecords,
    annotator_count: int,
    config: TrendConfig,
) -> dict[str, Any]:
    """Compare each annotator's accuracy in this batch with that in the earlier ones.

    Both accuracies average the recall by class with the Mantel-Haenszel weights n₀n₁ / (n₀ + n₁), where n₀ and n₁ are
    the class's votes in each period. The change is the distance outside `compute_explained_range`. It is tested
    against binomial noise, which is inflated if the earlier record is short and uncertain and this batch is long,
    with the Benjamini-Hochberg correction over annotators. `compute_change_z_scores` must then confirm it, and the
    trend is "unclear" if that test has too few items.

    Args:
        estimate: The fit to this batch, whose history includes the earlier batches.
        overlap: The earlier history, and the votes that this batch repeats.
        records: This batch's votes.
        annotator_count: The number of annotators in this batch.
        config: The thresholds of the tests.

    Returns:
        The columns `trend`, `accuracy_before` and `accuracy_now`, of length `annotator_count`.
    """
    earlier = overlap.earlier
    is_new = partial(is_new_vote, overlap.repeated_keys, earlier.records.sampling_rate)
    old, new = _ClassCounts.from_history(earlier), _ClassCounts.from_history(estimate.history)
    if overlap.remaining is not None:
        new = new.subtract_counts(_ClassCounts.from_history(overlap.remaining))
    if len(overlap.repeated_keys):
        kept, total = estimate.probabilities.sum(partial(_count_new_and_all_votes, is_new))
        new = _ClassCounts(*(np.array(new) * kept / (total + EPSILON)))
    # Mantel and Haenszel's weights put both periods on one class distribution.
    weights = old.total * new.total / (old.total + new.total + EPSILON)
    before, now, matched_counts = (
        old.compute_accuracy(weights),
        new.compute_accuracy(weights),
        sum_rows(weights),
    )
    old_counts, new_counts = sum_rows(old.total), sum_rows(new.total)
    is_compared = np.minimum(old_counts, new_counts) >= config.min_period_votes

    # A new annotator's baseline is the crowd's recall, so that they also measure the batch's difficulty.
    crowd_recall = (old.correct.sum(axis=0) + EPSILON) / (old.total.sum(axis=0) + EPSILON)
    baseline = np.where(is_compared, before, new.total @ crowd_recall / (new_counts + EPSILON))
    current = np.where(is_compared, now, new.compute_accuracy(new.total))

    # A posterior depends on the fitted skills, so it shows only the proportion `reliability` of a change
    # for peers on a few of their items, and `gain` times that for an annotator whose skill is fitted to this batch.
    vote_counts = old_counts + new_counts + EPSILON
    counted_votes = sum_rows(_ClassCounts.from_history(estimate.history).total) + EPSILON
    reliability = np.clip(estimate.history.corroborated_counts / counted_votes, PROBABILITY_EPSILON, 1)
    gain = 1 / (1 - (1 - reliability) * new_counts / vote_counts)
    chance = 1 / len(earlier.classes)
    low, high = compute_explained_range(
        before, *_estimate_peer_accuracy(estimate, baseline, current, gain), chance
    )
    change = now - np.clip(now, low, high)

    pooled = (old_counts * before + new_counts * now + 1) / (vote_counts + 2)
    standard_error = np.sqrt(
        pooled * (1 - pooled) * np.maximum(gain**2 * reliability, 1) / (matched_counts + EPSILON)
    )
    p_values = np.where(is_compared, 2 * ndtr(-np.abs(change) / standard_error), np.nan)
    has_changed = select_discoveries(p_values) & (np.abs(change) >= config.min_accuracy_change)
    trend = np.where(has_changed, np.where(change > 0, "better", "worse"), "steady").astype(object)
    if has_changed.any():
        table = records.table
        is_counted = is_new(table["item_hash"].to_numpy(), table["annotator"].to_numpy())
        z_scores = compute_change_z_scores(
            earlier.records.table, table, is_counted, baseline, old_counts, chance, config
        )
        trend[has_changed & (z_scores * np.sign(change) < config.confirmation_z_score)] = "steady"
        trend[has_changed & np.isnan(z_scores)] = "unclear"
    trend[~is_compared] = None
    accuracies = {"accuracy_before": before, "accuracy_now": now}
    return {"trend": trend[:annotator_count]} | {
        name: np.where(is_compared & (matched_counts >= config.min_matched_votes), values, np.nan)[
            :annotator_count
        ]
        for name, values in accuracies.items()
    }


def _count_new_and_all_votes(
    is_new: Callable[[HashArray, IntArray], BoolArray], posterior: Posterior
) -> FloatArray:
    """Compute `_ClassCounts` arrays for the votes that `is_new` accepts, and for all votes."""
    partition, probabilities = posterior.partition, posterior.probabilities
    votes, columns = partition.votes, partition.columns
    new_weight = votes.weight * is_new(hash_items(partition.items)[votes.item], votes.annotator)
    counts = []
    for weight in (new_weight, votes.weight):
        correct = np.bincount(partition.column, weight * probabilities[votes.item, votes.label], len(columns))
        total = (columns.annotator_indicator @ partition.build_matrix(weight).T) @ probabilities
        counts.append([columns.scatter_values(correct), total])
    return np.array(counts)


def _estimate_peer_accuracy(
    estimate: AutoEstimate, before: FloatArray, now: FloatArray, gain: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Estimate, per annotator, their peers' earlier accuracy and their accuracy on the shared items."""
    vote_counts, correct_counts = estimate.probabilities.sum(_count_total_and_correct_votes)
    own = np.array([np.ones(len(now)), before, now])
    *peer_sums, excess = estimate.probabilities.sum(
        partial(_sum_peer_statistics, own, correct_counts / (vote_counts + EPSILON))
    )
    # One pseudo-vote represents the rest of the crowd, for annotators without peers.
    rest = (own @ vote_counts)[:, None] - own * vote_counts + EPSILON
    peer_counts, peers_before, peers_now = peer_sums + rest / rest[0]
    return peers_before / peer_counts, (peers_now + gain * excess) / peer_counts


def _count_total_and_correct_votes(posterior: Posterior) -> FloatArray:
    votes = posterior.partition.votes
    correct = posterior.probabilities[votes.item, votes.label]
    return np.array([votes.sum_by_annotator(1.0), votes.sum_by_annotator(correct)])


def _sum_peer_statistics(
    statistics: FloatArray, mean_accuracy: FloatArray, posterior: Posterior
) -> FloatArray:
    """Sum over each annotator's peers' votes: the peers' `statistics`, and P(correct) minus `mean_accuracy`."""
    votes = posterior.partition.votes
    excess = posterior.probabilities[votes.item, votes.label] - mean_accuracy[votes.annotator]

    def sum_over_peers(values: FloatArray) -> FloatArray:
        own = votes.weight * values
        return votes.sum_by_annotator((votes.item_entry_matrix @ values)[votes.item] - own)

    return np.array([sum_over_peers(values) for values in (*statistics[:, votes.annotator], excess)])
