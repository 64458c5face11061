"""The published pruning rules, whose cutoffs are found in one streaming pass."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from labelkit.confident.flags import ErrorEstimate
from labelkit.confident.joint import CountedPartition, JointEstimate
from labelkit.confident.partitions import LabelledData, LabelPartition
from labelkit.confident.result import ScoredPartition
from labelkit.core.arrays import EPSILON, BoolArray, FloatArray, IntArray
from labelkit.core.compiled import compile_kernel

type Flagger = Callable[[CountedPartition], BoolArray]

CUTOFF_SAFETY_MARGIN = 2.5  # added to the root of a count, whose standard deviation is ½


class QuotaCells(NamedTuple):
    """The (given, true) pairs with a quota, sorted by given label; those of label c begin at `starts[c]`.

    A margin is `true_class_weight` × the probability of the true class, minus that of the given one.
    """

    starts: IntArray
    true_class: IntArray
    quota: IntArray
    true_class_weight: float

    @classmethod
    def from_counts(cls, counts: FloatArray, is_pruned: BoolArray, true_class_weight: float) -> QuotaCells:
        """Round the true × given matrix `counts` to quotas, in the cells of the mask `is_pruned`."""
        given, true_class = np.divmod(np.flatnonzero((is_pruned & (counts > 0.5)).T), len(counts))
        first = np.searchsorted(given, np.arange(len(counts) + 1))
        quota = counts[true_class, given].round().astype(np.int64)
        # Unsigned indices let the kernels skip the wraparound test, which halves their time.
        return cls(first.astype(np.uint32), true_class.astype(np.uint32), quota, true_class_weight)


class TopKBuffers(NamedTuple):
    """Per cell: a rising cutoff, how many margins equal it, and a buffer of twice its quota for those above it."""

    cutoff: FloatArray
    tied_counts: IntArray
    above_counts: IntArray
    start: IntArray
    margins: FloatArray

    @classmethod
    def from_cells(cls, cells: QuotaCells, min_cutoffs: FloatArray | float = -np.inf) -> TopKBuffers:
        capacity, zeros = 2 * cells.quota, np.zeros(len(cells.quota), dtype=np.int64)
        return cls(
            zeros + min_cutoffs, zeros, zeros.copy(), np.cumsum(capacity) - capacity, np.empty(capacity.sum())
        )


def flag_by_confident_joint(data: LabelledData, joint: JointEstimate) -> Flagger:
    """Flag the items that are counted off the diagonal of C."""
    return lambda part: (part.confident_labels >= 0) & (part.confident_labels != part.partition.labels)


def flag_by_class(data: LabelledData, joint: JointEstimate) -> Flagger:
    """Flag in each class the number of errors that Q estimates, lowest self-confidence first."""
    counts = np.diag(data.class_sizes - joint.expected_counts.diagonal())
    is_diagonal = np.eye(data.class_count, dtype=bool)
    return _flag_by_margin(data, QuotaCells.from_counts(counts, is_diagonal, true_class_weight=0.0))


def flag_by_noise_rate(data: LabelledData, joint: JointEstimate) -> Flagger:
    """Flag for each pair of classes the number that Q estimates, largest margin for the other class first."""
    is_error = ~np.eye(data.class_count, dtype=bool)
    return _flag_by_margin(
        data, QuotaCells.from_counts(joint.expected_counts, is_error, true_class_weight=1.0)
    )


def flag_by_class_and_noise_rate(data: LabelledData, joint: JointEstimate) -> Flagger:
    """Flag the items that both rules flag."""
    first, second = flag_by_class(data, joint), flag_by_noise_rate(data, joint)
    return lambda part: first(part) & second(part)


def flag_with_cleanlab(data: LabelledData, joint: JointEstimate) -> Flagger:
    """Flag as cleanlab does by default, which needs all the probabilities in memory."""
    from cleanlab.filter import find_label_issues  # slow to import

    labels, values = zip(
        *data.partitions.gather(lambda partition: (partition.labels, partition.values)), strict=True
    )
    flagged = np.asarray(find_label_issues(np.concatenate(labels), np.concatenate(values), n_jobs=1))
    return lambda part: flagged[part.partition.start :][: len(part.confident_labels)]


PRUNING_METHODS: dict[str, Callable[[LabelledData, JointEstimate], Flagger]] = {
    "confident_joint": flag_by_confident_joint,
    "prune_by_class": flag_by_class,
    "prune_by_noise_rate": flag_by_noise_rate,
    "both": flag_by_class_and_noise_rate,
    "cleanlab": flag_with_cleanlab,
}


def build_pruning_scorer(
    method: str, data: LabelledData, joint: JointEstimate
) -> Callable[[CountedPartition], ScoredPartition]:
    """Build a function that flags by `method`, with approximate error probabilities from Bayes' rule on Q."""
    true_sizes, kept = joint.expected_counts.sum(axis=1), joint.expected_counts.diagonal()
    keep_rate = (kept + 0.5) / (true_sizes + 0.5)
    false_rate = (data.class_sizes - kept + 0.5) / (data.item_count - true_sizes + 1)
    return partial(_score_partition, PRUNING_METHODS[method](data, joint), false_rate / keep_rate)


def _flag_by_margin(data: LabelledData, cells: QuotaCells) -> Flagger:
    def scan(min_cutoffs: FloatArray | float) -> FloatArray:
        create_buffers = partial(TopKBuffers.from_cells, cells, min_cutoffs)
        return data.partitions.scan(
            create_buffers, partial(_update_top_k_from_partition, cells), partial(_finalize_cutoffs, cells)
        )

    cutoffs = scan(_estimate_min_cutoffs(data, cells))
    return partial(_flag_partition, cells, scan(-np.inf) if np.isnan(cutoffs).any() else cutoffs)


def _estimate_min_cutoffs(data: LabelledData, cells: QuotaCells) -> FloatArray:
    """Estimate lower bounds on the cutoffs from the sample, so that the scan skips most items."""
    labels, probabilities = data.fit_sample
    expected = cells.quota * len(labels) / data.item_count
    padded_cells = cells._replace(quota=((np.sqrt(expected) + CUTOFF_SAFETY_MARGIN) ** 2).astype(np.int64))
    buffers = TopKBuffers.from_cells(padded_cells)
    _update_top_k(probabilities, labels, padded_cells, buffers)
    return _finalize_cutoffs(padded_cells, buffers)


def _update_top_k_from_partition(cells: QuotaCells, buffers: TopKBuffers, partition: LabelPartition) -> None:
    _update_top_k(partition.values, partition.labels, cells, buffers)


def _flag_partition(cells: QuotaCells, cutoffs: FloatArray, part: CountedPartition) -> BoolArray:
    return _flag_above_cutoff(part.partition.values, part.partition.labels, cells, cutoffs)


def _score_partition(flagger: Flagger, odds_by_label: FloatArray, part: CountedPartition) -> ScoredPartition:
    partition, flagged = part.partition, flagger(part)
    estimates = _compute_error_probabilities(
        partition.values,
        partition.labels,
        partition.self_confidence,
        part.confident_labels,
        flagged,
        odds_by_label,
    )
    return ScoredPartition(partition, ErrorEstimate(*estimates, flagged))


@compile_kernel
def _compute_error_probabilities(
    values: FloatArray,
    labels: IntArray,
    confidence: FloatArray,
    confident_labels: IntArray,
    flagged: BoolArray,
    odds_by_label: FloatArray,
) -> tuple[FloatArray, IntArray, FloatArray]:
    """Compute error probabilities and, for flagged items, the confident label or else the best other class."""
    error, alternative, alternative_probability = (
        np.empty(len(labels)),
        confident_labels.copy(),
        np.zeros(len(labels)),
    )
    for row, label in enumerate(labels):
        error_mass = max(1 - confidence[row], 0) * odds_by_label[label]
        error[row] = error_mass / (error_mass + confidence[row] + EPSILON)
        if not flagged[row]:
            continue
        if confident_labels[row] < 0 or confident_labels[row] == label:
            best, highest = 0, -1.0
            for column in range(values.shape[1]):
                value = -1.0 if column == label else values[row, column]
                best, highest = column if value > highest else best, max(value, highest)
            alternative[row] = best
        alternative_probability[row] = error[row] * min(
            values[row, alternative[row]] / max(1 - confidence[row], 1e-9), 1
        )
    return error, alternative, alternative_probability


@compile_kernel
def _update_top_k(values: FloatArray, labels: IntArray, cells: QuotaCells, buffers: TopKBuffers) -> None:
    first, true_class, quota, true_class_weight = cells
    cutoff, tied_counts, above_counts, start, margins = buffers
    for row in range(len(labels)):
        label = labels[row]
        self_confidence = np.float64(values[row, label])
        for cell in range(first[label], first[label + 1]):
            margin = true_class_weight * values[row, true_class[cell]] - self_confidence
            if margin < cutoff[cell]:
                continue
            if margin == cutoff[cell]:
                tied_counts[cell] += 1
                continue
            margins[start[cell] + above_counts[cell]] = margin
            above_counts[cell] += 1
            if above_counts[cell] == 2 * quota[cell]:
                _raise_cutoff(cell, quota[cell], buffers)


@compile_kernel
def _finalize_cutoffs(cells: QuotaCells, buffers: TopKBuffers) -> FloatArray:
    """Return each cell's lowest margin to flag. Ties are all flagged if at least half of them fit the quota.

    NaN marks a cell whose initial cutoff was too high to fill its quota.
    """
    for cell, quota in enumerate(cells.quota):
        if buffers.above_counts[cell] >= quota:
            _raise_cutoff(cell, quota, buffers)
        if buffers.above_counts[cell] + buffers.tied_counts[cell] < quota and buffers.cutoff[cell] > -np.inf:
            buffers.cutoff[cell] = np.nan
        elif 2 * buffers.above_counts[cell] + buffers.tied_counts[cell] > 2 * quota:
            buffers.cutoff[cell] = np.nextafter(buffers.cutoff[cell], np.inf)
    return buffers.cutoff


@compile_kernel
def _flag_above_cutoff(
    values: FloatArray, labels: IntArray, cells: QuotaCells, cutoffs: FloatArray
) -> BoolArray:
    first, true_class, _, true_class_weight = cells
    flagged = np.empty(len(labels), dtype=np.bool_)
    for row in range(len(labels)):
        label, is_flagged = labels[row], False
        self_confidence = np.float64(values[row, label])
        for cell in range(first[label], first[label + 1]):
            is_flagged |= true_class_weight * values[row, true_class[cell]] - self_confidence >= cutoffs[cell]
        flagged[row] = is_flagged
    return flagged


@compile_kernel
def _raise_cutoff(cell: int, quota: int, buffers: TopKBuffers) -> None:
    """Make the quota-th largest margin the cutoff, by quickselect, and keep only the margins above it."""
    margins = buffers.margins
    begin = low = buffers.start[cell]
    high = begin + buffers.above_counts[cell]
    while True:
        pivot = margins[(low + high) // 2]
        above = _move_to_front(margins, low, high, pivot)
        if above - begin >= quota:
            high = above
            continue
        tied = _move_to_front(margins, above, high, np.nextafter(pivot, -np.inf))
        if tied - begin >= quota:
            buffers.cutoff[cell], buffers.above_counts[cell], buffers.tied_counts[cell] = (
                pivot,
                above - begin,
                tied - above,
            )
            return
        low = tied


@compile_kernel
def _move_to_front(values: FloatArray, low: int, high: int, limit: float) -> int:
    """Partition `values[low:high]` without branches, values above `limit` first; return the index of their end."""
    for position in range(low, high):
        value = values[position]
        values[position], values[low] = values[low], value
        low += value > limit
    return low
