"""Detection of annotator pairs whose agreement exceeds what their skills imply."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from labelkit.consensus.annotators.config import CopyingConfig
from labelkit.consensus.base import Problem
from labelkit.consensus.partition import VotePartition
from labelkit.core.arrays import EPSILON, BoolArray, FloatArray, IntArray, compute_row_dots
from labelkit.core.partitions import map_row_partitions
from labelkit.data.codes import encode_integers

MAX_VOTES_PER_ITEM = 1_000
MAX_COMPARISON_COUNT = 30_000_000  # above it, evenly spaced items are sampled
MAX_PAIR_COUNT = 6_000_000  # the same, for a crowd so large that memory would grow with the comparisons
SKILL_ITERATION_COUNT = 10


class _AnnotatorPairs(NamedTuple):
    first: IntArray
    second: IntArray
    shared_counts: FloatArray
    excess: FloatArray  # agreements beyond chance


@dataclass(frozen=True, eq=False)
class CopyingPairs:
    """One entry per detected pair. `copy_rate` is the proportion of expected disagreements that do not occur."""

    first: IntArray
    second: IntArray
    shared_counts: FloatArray
    agreement: FloatArray
    expected_agreement: FloatArray
    copy_rate: FloatArray
    item_counts: FloatArray  # per annotator

    def compute_independence_weights(self, is_selected: BoolArray | bool = True) -> FloatArray:
        """Compute 1 / (1 + copies per vote) for each annotator, over the pairs in the mask `is_selected`."""
        copied = np.tile(self.copy_rate * self.shared_counts * is_selected, 2)
        copies = np.bincount(np.concatenate([self.first, self.second]), copied, len(self.item_counts))
        return np.asarray(1 / (1 + copies / np.maximum(self.item_counts, 1)))

    def build_table(self, annotators: pd.Index) -> pd.DataFrame:
        """Build a row per pair with the ids in `annotators`, by descending copy rate."""
        columns = {
            "first": annotators.take(self.first),
            "second": annotators.take(self.second),
            "shared_items": self.shared_counts.round().astype(np.int64),
            "agreement": self.agreement,
            "expected_agreement": self.expected_agreement,
            "copy_rate": self.copy_rate,
        }
        return pd.DataFrame(columns).sort_values(
            "copy_rate", ascending=False, kind="stable", ignore_index=True
        )


def find_copying(problem: Problem, config: CopyingConfig) -> CopyingPairs:
    """Test each pair's agreement against the value that their agreement with all other annotators implies.

    The test uses no consensus, which copiers would bias. It needs at least two other annotators.

    Args:
        problem: The votes. They are subsampled if there are too many pairs of votes to compare.
        config: The min shared item count, copy rate and z-score of a copying pair.

    Returns:
        The pairs that reach all three thresholds.
    """
    columns = problem.columns
    max_comparisons = MAX_COMPARISON_COUNT if columns.annotator_count**2 <= MAX_PAIR_COUNT else MAX_PAIR_COUNT
    step = 1 + problem.partitions.sum(_count_comparisons) // max_comparisons
    shared = problem.partitions.sum(partial(_count_cooccurrences, step, by_label=False))
    item_counts = shared.diagonal()
    entries = np.flatnonzero(shared.data >= config.min_shared_items)
    first, second = np.searchsorted(shared.indptr, entries, side="right") - 1, shared.indices[entries]
    is_testable = first < second
    first, second, shared_counts = first[is_testable], second[is_testable], shared.data[entries[is_testable]]
    if not is_testable.any():
        return CopyingPairs(
            first, second, shared_counts, shared_counts, shared_counts, shared_counts, item_counts
        )

    shared -= sparse.diags_array(item_counts)
    agreed = problem.partitions.sum(partial(_count_cooccurrences, step, by_label=True))
    column_weights = problem.totals.column_weights
    marginals = columns.scatter_values(
        column_weights / (columns.annotator_indicator @ column_weights + EPSILON)[columns.annotator]
    )
    chance_agreements = map_row_partitions(
        lambda rows: compute_row_dots(marginals[rows], shared[rows] @ marginals), *marginals.shape
    )
    excess = agreed.sum(axis=1) - agreed.diagonal() - chance_agreements
    agreement = agreed[first, second] / shared_counts
    chance = map_row_partitions(
        lambda rows: compute_row_dots(marginals[first[rows]], marginals[second[rows]]),
        len(first),
        columns.class_count,
    )
    pairs = _AnnotatorPairs(first, second, shared_counts, (agreement - chance) * shared_counts)

    def test_pairs(
        sum_excluded: Callable[[FloatArray], FloatArray],
    ) -> tuple[FloatArray, FloatArray, BoolArray]:
        expected = np.clip(
            chance + _estimate_excess_agreement(shared, excess, pairs, sum_excluded, config), 1e-9, 1 - 1e-9
        )
        rate = (agreement - expected) / (1 - expected)
        z_scores = (agreement - expected) / np.sqrt(expected * (1 - expected) / shared_counts)
        return expected, rate, (rate >= config.min_copy_rate) & (z_scores >= config.min_z_score)

    expected, rate, is_copying = test_pairs(np.zeros_like)
    if is_copying.any():  # a group of copiers makes independent annotators resemble a second group
        is_copying &= test_pairs(partial(_sum_over_closer_components, pairs, agreement, is_copying))[2]
    suspects = first[is_copying], second[is_copying]
    return CopyingPairs(
        *suspects,
        shared_counts[is_copying],
        agreement[is_copying],
        expected[is_copying],
        rate[is_copying],
        item_counts,
    )


def _sum_over_closer_components(
    pairs: _AnnotatorPairs, agreement: FloatArray, is_copying: BoolArray, values: FloatArray
) -> FloatArray:
    """Sum `values`, per pair, over the detected pairs of all components with a higher mean agreement than its own."""
    size = max(pairs.first.max(), pairs.second.max()) + 1
    adjacency = sparse.coo_array(
        (agreement[is_copying], (pairs.first[is_copying], pairs.second[is_copying])), (size, size)
    )
    component = sparse.csgraph.connected_components(adjacency, directed=False)[1][
        pairs.first
    ]  # loaded on first use
    mean_agreement = np.bincount(component, agreement * is_copying) / np.maximum(
        np.bincount(component, is_copying), 1
    )
    order, sums = np.argsort(-mean_agreement), np.bincount(component, values * is_copying)
    closer_counts = np.searchsorted(-mean_agreement[order], -mean_agreement)
    return np.asarray(np.append(0, sums[order].cumsum())[closer_counts][component])


def _count_comparisons(partition: VotePartition) -> int:
    sizes = np.diff(partition.starts).astype(np.int64)
    return int((sizes[sizes <= MAX_VOTES_PER_ITEM] ** 2).sum())


def _count_cooccurrences(step: int, partition: VotePartition, *, by_label: bool) -> sparse.csr_array:
    """Count, for each two annotators, the items that both labeled; if `by_label`, with the same label."""
    is_used_item = (np.diff(partition.starts) <= MAX_VOTES_PER_ITEM) & (np.arange(len(partition)) % step == 0)
    columns, votes = partition.columns, partition.build_matrix(np.minimum(partition.weight, 1))[is_used_item]
    item, annotator = votes.tocoo().row, columns.annotator.astype(np.int32).take(votes.indices)
    group, group_count = item, votes.shape[0]
    if by_label:
        answer = item * np.int64(columns.class_count) + columns.label.take(votes.indices)
        group, distinct = encode_integers(answer, group_count * columns.class_count)
        group_count = len(distinct)
    cells = group.astype(np.int32, copy=False), annotator
    members = sparse.csr_array((votes.data, cells), (group_count, columns.annotator_count))
    return members.T.tocsr() @ members


def _estimate_excess_agreement(
    shared: sparse.csr_array,
    excess: FloatArray,
    pairs: _AnnotatorPairs,
    sum_excluded: Callable[[FloatArray], FloatArray],
    config: CopyingConfig,
) -> FloatArray:
    """Estimate each pair's agreement above chance, per item, under conditional independence.

    Such agreement is a product of two skills. So excess(a, b) = excess(a, rest) × excess(b, rest) /
    excess(rest, rest), once each term is divided by the skill of the partners that it was measured on.
    `sum_excluded` sums a per-pair value over the pairs that are excluded from the rest.
    """
    skill = np.full(len(excess), 0.5)
    for _ in range(SKILL_ITERATION_COUNT):
        skill = (skill + np.clip((excess + 1) / (shared @ skill + 2), -1, 1)) / 2
    comparison_counts, partner_skills = shared.sum(axis=1), shared @ skill
    a, b = pairs.first, pairs.second

    # Each factor has a conservative margin of error, since two experts also agree nearly always.
    def estimate_excess_with_rest(one: IntArray, other: IntArray) -> FloatArray:
        error = np.sqrt(np.maximum(comparison_counts[one] - pairs.shared_counts, 0) + 1)
        partner_skill = np.abs(partner_skills[one] - pairs.shared_counts * skill[other]) + EPSILON
        return np.asarray((np.abs(excess[one] - pairs.excess) + error) / partner_skill)

    def sum_over_rest(per_annotator: FloatArray, per_pair: FloatArray) -> FloatArray:
        return np.asarray(
            per_annotator.sum() / 2 - per_annotator[a] - per_annotator[b] + per_pair - sum_excluded(per_pair)
        )

    rest_error = np.sqrt(np.maximum(sum_over_rest(comparison_counts, pairs.shared_counts), 0) + 1) / 2
    rest_excess = sum_over_rest(excess, pairs.excess) - rest_error
    rest_skill = sum_over_rest(skill * partner_skills, pairs.shared_counts * skill[a] * skill[b])
    is_testable = (rest_excess > config.min_crowd_z_score * rest_error) & (rest_skill > 0)
    implied = (
        estimate_excess_with_rest(a, b)
        * estimate_excess_with_rest(b, a)
        * rest_skill
        / np.maximum(rest_excess, EPSILON)
    )
    return np.where(is_testable, implied, 1.0)
