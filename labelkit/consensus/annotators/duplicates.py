"""Groups of annotators whose ratings or label sets are near copies, such as two runs of one LLM.

A model of independent errors takes their agreement for accuracy. Independent annotators correlate by the product of
their correlations with the truth, so a group's correlation with the others implies the one within it.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import sparse

from labelkit.consensus.answers import AnswerPartition
from labelkit.core.arrays import EPSILON, BoolArray, FloatArray, IntArray
from labelkit.core.partitions import Partitions
from labelkit.stats.sampling import compute_sampling_keys

MIN_SHARED_ITEMS = 15
MAX_PRODUCT_COUNT = 400_000  # above this, a random sample of the items is compared
# A distance is 1 - correlation. These are ratios of the distance within a group to that from other annotators.
MAX_CANDIDATE_RATIO = 0.4
MAX_SUSPECT_RATIO = 0.15
MAX_CONFIRMED_RATIO = 0.5  # to the distance that independent errors imply

type AnswerEncoder = Callable[[AnswerPartition, BoolArray], FloatArray]
"""Returns the selected answers as numbers, of shape (answer_count, width)."""


class DuplicateAnnotators(NamedTuple):
    """Group codes by annotator, or None if there is no group.

    Attributes:
        confirmed: Groups that agree more than independent annotators could. Each has one vote.
        suspected: Also the groups that may be either copies or experts. Each has one vote in estimating the
            annotators, so its agreement earns no weight, but all its votes count in the result.
    """

    confirmed: IntArray | None = None
    suspected: IntArray | None = None


class _PairSums(NamedTuple):
    """Annotators × annotators, over shared items. `squares` is of the row annotator's centered answers."""

    item_counts: sparse.csr_array
    products: sparse.csr_array
    squares: sparse.csr_array


def assign_groups(groups: IntArray | None, answers: AnswerPartition) -> AnswerPartition:
    """Return `answers` in which annotators with equal codes in `groups` share one vote per item."""
    return replace(answers, groups=groups)


def find_duplicate_annotators(
    answers: Partitions[AnswerPartition], encode: AnswerEncoder, width: int = 1
) -> DuplicateAnnotators:
    """Group the annotators whose answers are near copies.

    Args:
        answers: The partitions, which are sampled if they hold too many pairs of answers.
        encode: Converts answers to numbers.
        width: The count of numbers that `encode` returns per answer.

    Returns:
        Group codes by annotator for the confirmed groups, and for the confirmed or suspected ones; each is None if
        there is no such group.
    """
    sample_rate = MAX_PRODUCT_COUNT / (width * answers.sum(_count_answer_pairs))
    sample = answers.map(partial(_sample_answers, encode, sample_rate))
    totals = sample.sum(_sum_by_annotator)
    annotator_count = totals.shape[1]
    sums = sample.sum(partial(_sum_by_pair, (totals[1:] / (totals[0] + EPSILON)).T))
    pairs = sums.item_counts.tocoo()
    first, second, counts = (each[pairs.row != pairs.col] for each in (pairs.row, pairs.col, pairs.data))
    if not (counts >= MIN_SHARED_ITEMS).any():
        return DuplicateAnnotators()
    squares = sums.squares[first, second] * sums.squares[second, first]
    distance = 1 - sums.products[first, second] / np.sqrt(squares + EPSILON)

    # Each pair occurs in both orders.
    other_counts = np.bincount(first, counts)[first] - counts
    other_distance = (np.bincount(first, counts * distance)[first] - counts * distance) / (other_counts + 1)
    upper_distance = (distance + 1 / counts) * np.exp(4 / np.sqrt(counts))  # allows for sampling error
    is_close = (counts >= MIN_SHARED_ITEMS) & (upper_distance < MAX_CANDIDATE_RATIO * other_distance)
    if not is_close.any():
        return DuplicateAnnotators()
    links = sparse.coo_array((counts[is_close], (first[is_close], second[is_close])), pairs.shape)
    groups = sparse.csgraph.connected_components(links.multiply(links.T), directed=False)[1]
    is_confirmed, is_suspected = _test_groups(
        groups[first], groups[second], counts, 1 - distance, groups.max()
    )
    is_grouped = np.bincount(groups)[groups] > 1
    own_codes = annotator_count + np.arange(annotator_count)
    masks = (is_grouped & mask[groups] for mask in (is_confirmed, is_confirmed | is_suspected))
    return DuplicateAnnotators(*(np.where(mask, groups, own_codes) if mask.any() else None for mask in masks))


def _test_groups(
    first: IntArray, second: IntArray, counts: FloatArray, correlation: FloatArray, max_group: int
) -> tuple[BoolArray, BoolArray]:
    """Return which groups are confirmed and suspected, given the group codes of each pair of annotators."""
    is_inside = first == second
    inside, outside = (
        np.array(
            [np.bincount(first, mask * values, max_group + 1) for values in (counts, counts * correlation)]
        )
        for mask in (is_inside, ~is_inside)
    )
    rest = np.maximum(outside.sum(axis=1, keepdims=True) / 2 - outside, 0)
    inside_mean, outside_mean, rest_mean = (
        total / (count + EPSILON) for count, total in (inside, outside, rest)
    )
    outside_error = (1 - outside_mean**2) / np.sqrt(outside[0] / 2 + 1)
    rest_error = (1 - rest_mean**2) / np.sqrt(rest[0] + 1)
    implied = (np.abs(outside_mean) + outside_error) ** 2 / np.maximum(rest_mean - rest_error, EPSILON)
    is_confirmed = (rest_mean > 3 * rest_error) & (1 - inside_mean < MAX_CONFIRMED_RATIO * (1 - implied))
    # Annotators who agree only with each other may be the only ones who do not guess.
    is_suspected = (outside_mean > 2 * outside_error) & (
        1 - inside_mean < MAX_SUSPECT_RATIO * (1 - outside_mean)
    )
    return is_confirmed, is_suspected


class _AnswerSample(NamedTuple):
    """Annotators' weights as items × annotators, and the answers' numbers in the order of its entries."""

    weights: sparse.coo_array
    values: FloatArray


def _count_answer_pairs(answers: AnswerPartition) -> int:
    return int((np.diff(answers.starts).astype(np.int64) ** 2).sum())


def _sample_answers(encode: AnswerEncoder, sample_rate: float, answers: AnswerPartition) -> _AnswerSample:
    is_selected = answers.repeat_per_vote(compute_sampling_keys(answers.items, 0) < sample_rate)
    cells = answers.repeat_per_vote(np.arange(len(answers)))[is_selected], answers.annotator[is_selected]
    weights = sparse.coo_array((answers.weight[is_selected], cells), (len(answers), answers.annotator_count))
    return _AnswerSample(weights, encode(answers, is_selected))


def _sum_by_annotator(sample: _AnswerSample) -> FloatArray:
    """Return the weights, and then the weighted sums of each column of `sample.values`."""
    weights = sample.weights
    columns = weights.data, *(weights.data * sample.values.T)
    return np.array([np.bincount(weights.col, column, weights.shape[1]) for column in columns])


def _sum_by_pair(annotator_means: FloatArray, sample: _AnswerSample) -> _PairSums:
    weights, width = sample.weights, sample.values.shape[1]
    centered = sample.values - annotator_means[weights.col]
    cells = (
        (weights.row[:, None].astype(np.int64) * width + np.arange(width)).ravel(),
        weights.col.repeat(width),
    )
    shape = weights.shape[0] * width, weights.shape[1]
    values = sparse.csr_array(((centered * weights.data[:, None]).ravel(), cells), shape)
    squares = sparse.csr_array((weights.data * (centered**2).sum(axis=1), weights.coords), weights.shape)
    answered = weights.tocsr()
    return _PairSums(answered.T.tocsr() @ answered, values.T.tocsr() @ values, squares.T.tocsr() @ answered)
