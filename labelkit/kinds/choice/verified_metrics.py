"""Classification metrics as means of per-item scores, for paired differences and for correction by gold labels."""

from dataclasses import dataclass, replace
from functools import cached_property
from math import hypot
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from labelkit.core.arrays import EPSILON, FloatArray, IntArray, count_code_pairs
from labelkit.core.errors import InputError
from labelkit.core.partitions import MAX_PARTITION_CELLS, InMemoryPartitions, split_range
from labelkit.data.codes import find_indices
from labelkit.data.gold import GoldLabels
from labelkit.data.labels import Labels
from labelkit.data.probabilities import Probabilities
from labelkit.data.protocols.scores import ComparableScores, build_difference_rows, mark_verified_metrics
from labelkit.data.scored_items import NO_SCORED_GOLD_MESSAGE
from labelkit.kinds.choice.metrics import compute_log_losses, compute_ranking_scores
from labelkit.stats.calibration import compute_wilson_interval
from labelkit.stats.means import GoldSample, ItemScorer, estimate_mean, estimate_verified_mean
from labelkit.stats.sampling import (
    MAX_SAMPLE_ITEMS,
    Interval,
    SampleSums,
    build_sampling_rows,
    build_spot_check_table,
)

# Shrinks each recall toward their mean in the linearization, or a small class would show no variance.
RECALL_PRIOR_ITEM_COUNT = 30
MIN_CLASS_SIZE = 0.5  # a class with fewer estimated items has no recall
# Wilson's bound is too short by about this many checks if a stratum shows one or two errors (Brown et al. 2001).
WILSON_CONTINUITY_COUNT = 0.15
RARE_CLASS_SIZE_RATIO = 1 / 3  # to the mean class size


class _LinearMeanRecall(NamedTuple):
    """Balanced accuracy as the mean of `offset + weights[c] * (is_correct - recalls[c])`, for true class c.

    Errors in the estimated class sizes cancel to first order.

    Attributes:
        uncorrected_weight: The weight removed from rare classes, so that one gold label moves the mean by at most
            the weight of its class. It widens the interval.
    """

    offset: float
    weights: FloatArray
    recalls: FloatArray
    uncorrected_weight: float

    @classmethod
    def from_counts(cls, counts: FloatArray, items_per_check: float) -> _LinearMeanRecall:
        """Linearize at `counts`: the false negatives and true positives, of shape (2, class_count)."""
        sizes, found = counts.sum(axis=0), counts[1]
        is_present = sizes >= MIN_CLASS_SIZE
        mean_size = sizes.sum() / is_present.sum()
        capped_sizes = np.maximum(
            sizes, max(min(items_per_check, RARE_CLASS_SIZE_RATIO * mean_size), MIN_CLASS_SIZE)
        )
        prior_found = RECALL_PRIOR_ITEM_COUNT * found.sum() / sizes.sum()
        recalls = (found + prior_found) / (sizes + RECALL_PRIOR_ITEM_COUNT)
        uncorrected = 1 - sizes / capped_sizes
        offsets = recalls + uncorrected * (found / np.maximum(sizes, EPSILON) - recalls)
        return cls(
            offsets[is_present].mean(),
            is_present * mean_size / capped_sizes,
            recalls,
            uncorrected[is_present].mean(),
        )


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ChoiceScores(ComparableScores):
    """`predicted` and `gold` have a code in `labels.classes` for each of `labels.items`."""

    loss_metrics = ("log_loss",)

    labels: Labels
    predicted: IntArray
    probabilities: Probabilities | None
    gold: GoldSample | None = None

    def verify_metrics(self, gold: GoldLabels) -> Self:
        aligned, is_sampled = gold.align_to_items(self.labels.all_items, self.labels.classes)
        sample = GoldSample(aligned.codes[self.labels.has_label], is_sampled[self.labels.has_label])
        if not sample.size:
            raise InputError(NO_SCORED_GOLD_MESSAGE)
        labels = self.labels.recode_classes(aligned.classes)
        predicted = find_indices(labels.classes, self.labels.classes)[self.predicted]
        scores = replace(self, labels=labels, predicted=predicted, gold=sample)
        intervals = {
            name: np.clip(scores._estimate_verified_metric(name, sample), 0, _get_max_value(name))
            for name in scores._scorers
        }
        by_class = self.by_class.reindex(labels.classes).fillna({"items": 0}).astype({"items": np.int64})
        return replace(
            scores,
            metrics=mark_verified_metrics(self.metrics, intervals),
            by_class=by_class.assign(
                **_estimate_class_metrics(scores._class_counts, predicted),
                precision_given=by_class["precision"],
                recall_given=by_class["recall"],
            ),
            accuracy_range=None,
            random_check_count=sample.size,
            notes=(*self.notes, *aligned.notes),
        )

    def estimate_differences(self, other: Self, comparison_count: int) -> pd.DataFrame:
        rows = {}
        for name in self.metrics.index.intersection(other.metrics.index):
            if name in self._scorers:
                rows[name] = self._estimate_difference(other, name, comparison_count)
            elif name in ("auroc", "auprc") and self._ranking_scores:
                differences = self._ranking_scores[name] - other._ranking_scores[name]
                rows[name] = estimate_mean(differences, comparison_count)
        clipped = {
            name: np.clip(row, -_get_max_value(name), _get_max_value(name)) for name, row in rows.items()
        }
        return build_difference_rows(clipped, self.loss_metrics)

    def build_spot_check(self, seed: int) -> pd.DataFrame:
        items, classes = self.labels.items, self.labels.classes
        gold = self.gold or GoldSample(np.full(len(items), -1, np.int8), np.zeros(len(items), bool))

        def build_rows(rows: slice) -> pd.DataFrame:
            return build_sampling_rows(items[rows], classes, gold.codes[rows], gold.is_sampled[rows], seed)

        partitions = InMemoryPartitions(split_range(len(items), MAX_PARTITION_CELLS))
        return build_spot_check_table(partitions.select_top_rows(build_rows, MAX_SAMPLE_ITEMS))

    def _estimate_verified_metric(self, name: str, gold: GoldSample) -> tuple[float, float, float]:
        class_codes = np.arange(len(self.labels.classes))
        interval = estimate_verified_mean(self._scorers[name], self.labels.codes, gold, class_codes)
        if name != "balanced_accuracy":
            return interval
        # The linearization fails where class sizes are uncertain, so the interval also covers the recalls' margins.
        by_class = pd.DataFrame(_estimate_class_metrics(self._class_counts, self.predicted)).dropna(
            subset="recall"
        )
        below, above = (
            float(np.linalg.norm(by_class[end] - by_class["recall"])) / len(by_class)
            for end in ("recall_low", "recall_high")
        )
        value, low, high = _add_margin(interval, self._mean_recall.uncorrected_weight)
        mean_recall = by_class["recall"].mean()
        return value, min(low, mean_recall - below), max(high, mean_recall + above)

    def _estimate_difference(
        self, other: Self, name: str, comparison_count: int
    ) -> tuple[float, float, float]:
        given, other_codes = self.labels.codes, find_indices(other.labels.classes, self.labels.classes)

        def score_difference(truth: IntArray) -> FloatArray:
            return self._scorers[name](truth) - other._scorers[name](other_codes[truth])

        if self.gold is None:
            return estimate_mean(score_difference(given), comparison_count)
        class_codes = np.flatnonzero(other_codes >= 0)
        interval = estimate_verified_mean(score_difference, given, self.gold, class_codes, comparison_count)
        if name != "balanced_accuracy":
            return interval
        return _add_margin(interval, max(each._mean_recall.uncorrected_weight for each in (self, other)))

    @cached_property
    def _mean_recall(self) -> _LinearMeanRecall:
        items_per_check = 0 if self.gold is None else (self.gold.codes < 0).sum() / self.gold.size
        return _LinearMeanRecall.from_counts(self._class_counts.value, items_per_check)

    @cached_property
    def _class_counts(self) -> Interval:
        """The true items of each class that were missed and found: arrays of shape (2, class_count)."""
        if self.gold is not None:
            return _estimate_class_counts(self.predicted, self.labels, self.gold)
        given = self.labels.codes
        counts = count_code_pairs(1 * (given == self.predicted), given, (2, len(self.labels.classes)))
        return Interval(counts, counts, counts)

    @cached_property
    def _scorers(self) -> dict[str, ItemScorer]:
        scorers: dict[str, ItemScorer] = {
            "accuracy": self._score_accuracy,
            "balanced_accuracy": self._score_balanced_accuracy,
        }
        return scorers if self.probabilities is None else scorers | {"log_loss": self._score_log_loss}

    @cached_property
    def _ranking_scores(self) -> dict[str, FloatArray]:
        assert self.probabilities is not None
        columns = find_indices(self.probabilities.classes, self.labels.classes)
        return compute_ranking_scores(columns[self.labels.codes], self.probabilities)

    def _score_accuracy(self, truth: IntArray) -> FloatArray:
        return np.asarray(truth == self.predicted, dtype=np.float64)

    def _score_balanced_accuracy(self, truth: IntArray) -> FloatArray:
        offset, weights, recalls, _ = self._mean_recall
        return np.asarray(offset + weights[truth] * (self._score_accuracy(truth) - recalls[truth]))

    def _score_log_loss(self, truth: IntArray) -> FloatArray:
        assert self.probabilities is not None
        columns = find_indices(self.probabilities.classes, self.labels.classes)[truth]
        cells = self.probabilities.get_cells(np.arange(len(truth)), np.maximum(columns, 0))
        return compute_log_losses(np.where(columns >= 0, cells.astype(np.float64), 0))


def _get_max_value(metric_name: str) -> float:
    return np.inf if metric_name == "log_loss" else 1.0


def _add_margin(interval: tuple[float, float, float], margin: float) -> tuple[float, float, float]:
    value, low, high = interval
    return value, value - hypot(value - low, margin), value + hypot(high - value, margin)


def _estimate_class_counts(predicted: IntArray, labels: Labels, gold: GoldSample) -> Interval:
    """Estimate the false negatives and true positives of each class: arrays of shape (2, class_count).

    For each class, the items form four strata, by whether the prediction and the given label are that class.
    Each stratum is estimated from its own gold labels, and their margins are added in quadrature.
    """
    class_count = len(labels.classes)
    # An item's cell for a class has five bits: predicted, given, gold, has gold and is sampled.
    status = 2 * (gold.codes >= 0) + gold.is_sampled
    counts = np.zeros((class_count, 32))
    is_new_given = labels.codes != predicted
    is_new_gold = (gold.codes >= 0) & (gold.codes != predicted) & (gold.codes != labels.codes)
    for codes, rows in [(predicted, slice(None)), (labels.codes, is_new_given), (gold.codes, is_new_gold)]:
        cells = 16 * (predicted == codes) + 8 * (labels.codes == codes) + 4 * (gold.codes == codes) + status
        counts += count_code_pairs(codes[rows], cells[rows], (class_count, 32))
    counts[:, :4] = np.bincount(status, minlength=4) - counts.reshape(-1, 8, 4).sum(axis=1)
    _, is_given, is_gold, has_gold, is_sampled = np.indices((2,) * 5).reshape(5, 2, 2, 1, 8)
    strata = counts.T.reshape(2, 2, 8, class_count)
    sums = SampleSums.from_values(
        1.0 * is_gold, 1.0 * is_given, has_gold > 0, is_sampled > 0, lambda values: (values @ strata)[:, :, 0]
    )
    value, low, high = (end * sums.row_count for end in sums.estimate_mean())
    total = value.sum(axis=1)
    continuity = WILSON_CONTINUITY_COUNT * sums.unsampled.n / np.maximum(sums.labelled.n, 1)
    low, high = np.maximum(low - continuity, 0), np.minimum(high + continuity, sums.row_count)
    below, above = (np.linalg.norm(end - value, axis=1) for end in (low, high))
    return Interval(total, np.maximum(total - below, 0), total + above)


def _estimate_class_metrics(counts: Interval, predicted: IntArray) -> dict[str, FloatArray]:
    """Return the columns of precision and recall, from the `counts` of `_estimate_class_counts`."""
    (missed, found), (min_missed, min_found), (max_missed, max_found) = counts
    predicted_counts = np.bincount(predicted, minlength=len(found)).astype(np.float64)
    sizes = np.where(found + missed >= MIN_CLASS_SIZE, found + missed, 0)
    columns: dict[str, FloatArray] = {}
    for name, trials, low_trials, high_trials in [
        ("precision", predicted_counts, predicted_counts, predicted_counts),
        ("recall", sizes, min_found + max_missed, max_found + min_missed),
    ]:
        value, low, high = compute_wilson_interval(np.minimum(found, trials), trials)
        below = np.hypot(value - low, value - min_found / np.maximum(low_trials, EPSILON))
        above = np.hypot(high - value, max_found / np.maximum(high_trials, EPSILON) - value)
        columns |= Interval(value, np.maximum(value - below, 0), np.minimum(value + above, 1)).to_columns(
            name
        )
    return columns
