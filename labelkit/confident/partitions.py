"""Given labels with their out-of-fold probabilities, in partitions."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from labelkit.core.arrays import BoolArray, FloatArray, IntArray, normalize_rows, take_per_row
from labelkit.core.partitions import Partitions
from labelkit.data.probabilities import Probabilities, sum_probabilities_by_label, validate_column_order

MIN_CLASS_ROWS = 5
MIN_ROWS_FOR_RARE_CLASSES = 50  # in a smaller table every class is small, so none is excluded
TARGET_SAMPLE_CELLS = 500_000
SAMPLE_ROW_BOUNDS = (1_000, 20_000)
HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)  # 2⁶⁴ over the golden ratio


@dataclass(frozen=True, eq=False)
class LabelPartition:
    """A contiguous range of items.

    Attributes:
        rows: The items' rows in `probabilities`.
        start: The index of the first one among all items.
        class_weights: If given, each row of probabilities is multiplied by these and normalized.
    """

    probabilities: Probabilities
    rows: slice
    start: int
    labels: IntArray
    gold: IntArray
    class_weights: FloatArray | None = None

    @property
    def values(self) -> FloatArray:
        return self._apply_class_weights(self.probabilities.get_rows(self.rows))

    def take_probabilities(self, items: IntArray) -> FloatArray:
        return self._apply_class_weights(self.probabilities.get_rows(items + self.rows.start))

    @cached_property
    def self_confidence(self) -> FloatArray:
        """Each item's probability of its given label."""
        if self.class_weights is not None:
            return take_per_row(self.values, self.labels)
        items = np.arange(self.rows.start, self.rows.stop)
        return self.probabilities.get_cells(items, self.labels).astype(np.float64, copy=False)

    def _apply_class_weights(self, values: FloatArray) -> FloatArray:
        return values if self.class_weights is None else normalize_rows(values * self.class_weights)


def split_labels(
    labels: IntArray, gold: IntArray, probabilities: Probabilities, start: int = 0
) -> list[LabelPartition]:
    """Split aligned `labels`, `gold` and `probabilities` into partitions; `start` is the first item's global index."""
    row_ranges = probabilities.split_rows(len(labels))
    return [
        LabelPartition(probabilities, rows, start + rows.start, labels[rows], gold[rows])
        for rows in row_ranges
    ]


class LabelSample(NamedTuple):
    labels: IntArray
    probabilities: FloatArray


class _ClassSums(NamedTuple):
    sizes: IntArray
    self_confidence: FloatArray


@dataclass(frozen=True, eq=False)
class LabelledData:
    """Partitions with their class statistics. `has_class_names` is `Probabilities.has_named_columns`."""

    partitions: Partitions[LabelPartition]
    classes: pd.Index
    has_class_names: bool

    @property
    def class_count(self) -> int:
        return len(self.classes)

    @property
    def class_sizes(self) -> IntArray:
        return self._class_sums.sizes

    @property
    def item_count(self) -> int:
        return int(self.class_sizes.sum())

    @property
    def thresholds(self) -> FloatArray:
        return self._class_sums.self_confidence / np.where(self.class_sizes > 0, self.class_sizes, np.nan)

    @cached_property
    def has_enough_rows(self) -> BoolArray:
        """The classes with enough rows for a model to have learned them."""
        return self.class_sizes >= (MIN_CLASS_ROWS if self.item_count >= MIN_ROWS_FOR_RARE_CLASSES else 1)

    @cached_property
    def fit_sample(self) -> LabelSample:
        """Enough items to fit a few parameters, chosen and sorted by a hash, whatever the order of the rows."""
        size = int(np.clip(TARGET_SAMPLE_CELLS // self.class_count, *SAMPLE_ROW_BOUNDS))
        sampled = self.partitions.map(partial(_sample_by_hash, size / self.item_count))
        if min(size, self.item_count) / 2 <= sampled.sum(lambda pair: len(pair[1])) <= 2 * size:
            return _merge_samples(sampled.gather(lambda pair: _take_sample(*pair)))
        return self._sample_evenly_spaced(size)  # many items have the very same probability

    def correct_prior_shift(self, max_prior_ratio: float) -> LabelledData:
        """Reweight the classes to match the label frequencies if any exceeds its own by `max_prior_ratio`."""
        values = self.fit_sample.probabilities
        expected = self.class_sizes * len(values) / self.item_count
        if (np.einsum("ik->k", values) < max_prior_ratio * expected + 10).all():
            return self
        weights = np.ones(self.class_count)
        for _ in range(100):  # iterative proportional fitting
            ratios = (expected + 1) / (weights * (1 / (values @ weights) @ values) + 1)
            weights *= ratios
            if abs(ratios - 1).max() < 0.01:
                break
        return replace(self, partitions=self.partitions.map(partial(_set_class_weights, weights)))

    def validate_column_order(self) -> None:
        """Raise `InputError` if unnamed probability columns fit the labels far better in another order."""
        # A misplaced column gives its class no more than the base rate, so most inputs skip the test.
        if not self.has_class_names and (self.thresholds < 1.5 * self.class_sizes / self.item_count).any():
            mass = self.partitions.sum(
                lambda partition: sum_probabilities_by_label(partition.values, partition.labels)
            )
            validate_column_order(mass, self.class_sizes, self.classes)

    def is_better_than_chance(self) -> bool:
        """Test whether the given class has a significantly higher probability than under permuted labels."""
        labels, probabilities = self.fit_sample
        means = np.einsum("ik->k", probabilities) / len(labels)
        class_prior = np.bincount(labels, minlength=self.class_count) / len(labels)
        variances = np.einsum("ik,ik->k", probabilities, probabilities) / len(labels) - means**2
        null_variance = variances @ class_prior - (probabilities @ class_prior).var()
        effect = (take_per_row(probabilities, labels) - means[labels]).mean() / np.sqrt(null_variance + 1e-6)
        # Four standard errors, as out-of-fold rows are not independent. A tiny table only needs a strong effect.
        return bool(effect > np.clip(4 / np.sqrt(len(labels)), 0.04, 0.55))

    @cached_property
    def _class_sums(self) -> _ClassSums:
        return self.partitions.sum(partial(_sum_by_class, self.class_count))

    def _sample_evenly_spaced(self, size: int) -> LabelSample:
        indices = np.linspace(0, self.item_count - 1, min(size, self.item_count)).astype(np.int64)

        def take_range(partition: LabelPartition) -> LabelSample:
            first, last = np.searchsorted(indices, [partition.start, partition.start + len(partition.labels)])
            return _take_sample(partition, indices[first:last] - partition.start)

        return _merge_samples(self.partitions.gather(take_range))


def _set_class_weights(weights: FloatArray, partition: LabelPartition) -> LabelPartition:
    return replace(partition, class_weights=weights)


def _sum_by_class(class_count: int, partition: LabelPartition) -> _ClassSums:
    sums = np.bincount(partition.labels, partition.self_confidence, class_count).astype(
        np.float64, copy=False
    )
    return _ClassSums(np.bincount(partition.labels, minlength=class_count), sums)


def _hash_rows(confidence: FloatArray, labels: IntArray) -> IntArray:
    return np.asarray((confidence + labels).astype(np.float64, copy=False).view(np.uint64) * HASH_MULTIPLIER)


def _sample_by_hash(proportion: float, partition: LabelPartition) -> tuple[LabelPartition, IntArray]:
    limit = np.uint64(min(int(proportion * 2**64), 2**64 - 1))
    return partition, np.flatnonzero(_hash_rows(partition.self_confidence, partition.labels) <= limit)


def _take_sample(partition: LabelPartition, items: IntArray) -> LabelSample:
    return LabelSample(partition.labels[items], partition.take_probabilities(items))


def _merge_samples(samples: list[LabelSample]) -> LabelSample:
    """Concatenate `samples` in the order of the rows' hashes, with one copy of the probabilities."""
    labels = np.concatenate([sample.labels for sample in samples])
    confidence = np.concatenate([take_per_row(sample.probabilities, sample.labels) for sample in samples])
    order = np.argsort(_hash_rows(confidence, labels))
    ranks, values = np.empty_like(order), np.empty((len(labels), samples[0].probabilities.shape[1]))
    ranks[order] = np.arange(len(order))
    for sample in samples:
        rows, ranks = np.split(ranks, [len(sample.labels)])
        values[rows] = sample.probabilities
    return LabelSample(labels[order], values)
