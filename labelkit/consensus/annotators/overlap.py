"""Votes that a batch shares with earlier batches. They are removed from the history, so that each counts once."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd
from scipy import sparse

from labelkit.consensus.annotators.history import History, hash_votes
from labelkit.consensus.annotators.vote_records import (
    HashArray,
    VoteRecords,
    combine_keys,
    hash_items,
    is_sampled,
)
from labelkit.consensus.base import Problem
from labelkit.consensus.partition import VotePartition
from labelkit.consensus.posterior import Posterior
from labelkit.core.arrays import EPSILON, BoolArray, FloatArray, IntArray
from labelkit.stats.sampling import MIN_RANDOM_SAMPLE_SIZE

# Limits on Cohen's kappa between two batches' labels for the same (item id, annotator) pairs.
MIN_SAME_ITEM_KAPPA = 0.25  # below it, the ids name different items, as row numbers do
MIN_SAME_VOTE_KAPPA = 0.8  # below it, the annotators labelled the items again


@dataclass(frozen=True, eq=False)
class BatchOverlap:
    """How a batch relates to the history of the earlier ones.

    Attributes:
        earlier: That history, in the batch's codes.
        remaining: The same without the votes that the batch repeats or changes; None if no vote remains.
        repeated_keys: The (item, annotator) keys of votes that were exported again, and so show no trend.
        replaced_count: The number of votes that were removed from the history.
    """

    earlier: History
    remaining: History | None
    repeated_keys: HashArray
    replaced_count: int = 0

    @classmethod
    def from_problem(cls, problem: Problem) -> BatchOverlap:
        """Match the votes of `problem` with the records of `problem.history`, which must not be None."""
        assert problem.history is not None
        earlier = _restore_records(problem.history, problem)
        table = earlier.records.table
        if table.empty:
            return cls(earlier, earlier, np.empty(0, np.uint64))
        # Votes without a reference are not added to the history, so they must not replace any.
        totals = problem.totals
        gold_only = not (
            totals.overlapped_count or problem.predictor or totals.random_gold_count >= MIN_RANDOM_SAMPLE_SIZE
        )
        select_votes = partial(_select_votes, pd.unique(table["item_hash"]), gold_only)
        new_keys, new_labels = map(np.concatenate, zip(*problem.partitions.gather(select_votes), strict=True))
        keys = combine_keys(table["item_hash"], table["annotator"])
        kappa = compute_batch_kappa(table, keys, new_keys, new_labels)
        is_replaced = kappa >= MIN_SAME_ITEM_KAPPA
        if not is_replaced.any():
            return cls(earlier, earlier, keys[:0])
        remaining = _remove_votes(earlier, is_replaced)
        has_absent_annotators = len(earlier.annotators) > len(problem.source.annotations.annotators)
        return cls(
            earlier,
            remaining if has_absent_annotators or remaining.counts.sum() else None,
            keys[kappa >= MIN_SAME_VOTE_KAPPA],
            round(earlier.counts.sum() - remaining.counts.sum()),
        )

    @property
    def notes(self) -> tuple[str, ...]:
        notes = []
        if self.replaced_count:
            notes.append(
                f"This batch repeats or changes {self.replaced_count:,} of the earlier votes. Each counts once, "
                "with its latest label."
            )
        if self.remaining is not None and self.earlier.records.table.empty and self.earlier.counts.sum():
            notes.append(
                "The earlier audit has no record of its individual votes, so repeated votes cannot be "
                "recognized. If this batch includes earlier votes, run that audit again, or omit --previous "
                "(previous= in Python)."
            )
        return tuple(notes)


def is_new_vote(
    repeated_keys: HashArray, sampling_rate: float, item_hashes: HashArray, annotators: IntArray
) -> BoolArray:
    """Test which votes are known not to repeat a vote of an earlier batch.

    Args:
        repeated_keys: The `combine_keys` hashes of the (item, annotator) pairs that repeat.
        sampling_rate: The proportion of items whose votes were recorded.
        item_hashes: Per vote, the hash of its item id.
        annotators: Per vote, its annotator's code.

    Returns:
        A mask of the votes. If any vote repeats, it is False for unsampled items, which cannot be tested.
    """
    if not len(repeated_keys):
        return np.ones(len(item_hashes), dtype=bool)
    is_repeated = pd.Index(combine_keys(item_hashes, annotators)).isin(repeated_keys)
    return np.asarray(~is_repeated & is_sampled(item_hashes, sampling_rate))


def _restore_records(history: History, problem: Problem) -> History:
    """Rebuild the records of a batch that `history` stores only as a hash, if `problem` has the same votes."""
    if not history.batch_hashes:
        return history
    batch_hash = hash_votes(problem.partitions, problem.annotators, problem.classes)
    if batch_hash not in history.batch_hashes:
        return history
    posteriors = problem.partitions.map(Posterior.from_vote_proportions)
    batch = VoteRecords.from_posteriors(posteriors, float(problem.totals.column_weights.sum()))
    return replace(
        history,
        records=history.records.append_batch(batch),
        batch_hashes=tuple(other for other in history.batch_hashes if other != batch_hash),
    )


def _select_votes(
    item_hashes: HashArray, gold_only: bool, partition: VotePartition
) -> tuple[HashArray, IntArray]:
    """Select the (item, annotator) keys and the labels of the votes on the items in `item_hashes`."""
    own_hashes = hash_items(partition.items)
    is_selected = partition.repeat_per_vote(
        pd.Index(own_hashes).isin(item_hashes) & ((partition.gold >= 0) | (not gold_only))
    )
    keys = combine_keys(partition.repeat_per_vote(own_hashes)[is_selected], partition.annotator[is_selected])
    return keys, partition.label[is_selected]


def compute_batch_kappa(
    table: pd.DataFrame, keys: HashArray, new_keys: HashArray, new_labels: IntArray
) -> FloatArray:
    """Compute the kappa between each earlier batch and the new votes, on the keys that they share.

    Args:
        table: The earlier records, with the columns label and batch.
        keys: Per record, the hash of its (item, annotator) pair.
        new_keys: The same hash per new vote.
        new_labels: Per new vote, its label in the codes of `table`.

    Returns:
        Per record, the kappa of its batch; NaN if its key is not in `new_keys`.
    """
    labels_by_key = pd.Series(new_labels, new_keys)
    labels_by_key = labels_by_key[~labels_by_key.index.duplicated()]
    indices = labels_by_key.index.get_indexer(pd.Index(keys))
    old_labels, batches = table["label"].to_numpy(), table["batch"].to_numpy()
    is_unchanged = pd.Index(combine_keys(keys, old_labels)).isin(combine_keys(new_keys, new_labels))
    kappa = np.full(len(table), np.nan)
    for batch in np.unique(batches[indices >= 0]):
        rows = np.flatnonzero((batches == batch) & (indices >= 0))
        old_marginal, new_marginal = (
            pd.Series(labels).value_counts(normalize=True)
            for labels in (old_labels[rows], labels_by_key.to_numpy()[indices[rows]])
        )
        # The offsets of 1 keep kappa high for a single changed vote, which shows nothing about the ids.
        changed_count = max((~is_unchanged[rows]).sum() - 1, 0)
        kappa[rows] = 1 - changed_count / (len(rows) * (1 - (old_marginal * new_marginal).sum()) + 1)
    return kappa


def _remove_votes(history: History, is_removed: BoolArray) -> History:
    """Scale each column's expected correct and wrong votes by the proportion of them that remains."""
    columns, counts, table = history.columns, history.counts, history.records.table
    column = pd.Index(columns.annotator * columns.class_count + columns.label).get_indexer(
        table["annotator"].astype(np.int64) * columns.class_count + table["label"]
    )
    weight, totals = table["weight"].to_numpy(np.float64), counts.sum(axis=1)

    def compute_remaining_proportion(record_mass: FloatArray, total_mass: FloatArray) -> FloatArray:
        recorded = np.bincount(column, record_mass, len(columns))
        kept = np.bincount(column, record_mass * ~is_removed, len(columns))
        if history.records.sampling_rate < 1:  # a column outside the sample follows the others
            return np.asarray((kept + 1e-6 * kept.sum() / recorded.sum()) / (recorded + 1e-6))
        unrecorded_count = (totals - np.bincount(column, weight, len(columns))).clip(0)
        unrecorded = total_mass * unrecorded_count / (totals + EPSILON) * (unrecorded_count > 1e-4 * totals)
        return np.asarray((kept + unrecorded) / (recorded + unrecorded + EPSILON))

    correct = counts[np.arange(len(columns)), columns.label]
    probability = table["probability_correct"].to_numpy(np.float64).clip(0.01, 0.99)
    remaining_totals = totals * compute_remaining_proportion(weight, totals)
    correct_scale = compute_remaining_proportion(weight * probability, correct)
    wrong_scale = compute_remaining_proportion(weight * (1 - probability), totals - correct)
    cells = counts.tocoo()
    row, true_class = cells.coords
    values = cells.data * np.where(true_class == columns.label[row], correct_scale[row], wrong_scale[row])
    values *= (remaining_totals / (np.bincount(row, values, len(columns)) + EPSILON))[row]
    annotator_scale = (columns.annotator_indicator @ remaining_totals) / (
        columns.annotator_indicator @ totals + EPSILON
    )
    overall_scale = remaining_totals.sum() / totals.sum()
    return replace(
        history,
        counts=sparse.csr_array((values, cells.coords), counts.shape),
        class_sizes=history.class_sizes * overall_scale,
        corroborated_counts=history.corroborated_counts * annotator_scale,
        residuals=history.residuals * overall_scale,
        records=replace(history.records, table=table[~is_removed]),
    )
