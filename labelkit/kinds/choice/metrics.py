"""Classification metrics with intervals by the delta method, which needs one pass where a bootstrap needs hundreds."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from labelkit.core.arrays import BoolArray, FloatArray, IntArray
from labelkit.core.partitions import MAX_PARTITION_CELLS, InMemoryPartitions, split_range
from labelkit.data.probabilities import Probabilities
from labelkit.stats.calibration import (
    assign_calibration_bins,
    build_calibration_table,
    compute_wilson_interval,
)
from labelkit.stats.metrics import (
    Metric,
    RankingMetrics,
    compute_ranking_metrics,
    compute_scalar_wilson_interval,
)

MIN_LOG_LOSS_PROBABILITY = 1e-15
MAX_RANKED_SCORES = 2**22  # scores in flight: threads rank several classes at once only if they are short


def compute_metrics(
    truth: IntArray, predicted: IntArray, probabilities: Probabilities | None
) -> tuple[pd.DataFrame, pd.DataFrame | None]:
    """Compute the classification metrics of the class codes `predicted` against `truth`.

    Returns:
        value, low and high by metric; and the calibration table, or None without `probabilities`.
    """
    is_correct = truth == predicted
    rows = {
        "accuracy": compute_scalar_wilson_interval(is_correct.sum(), len(is_correct)),
        "balanced_accuracy": _compute_balanced_accuracy(truth, is_correct),
    }
    calibration = None
    if probabilities is not None:
        sizes = np.bincount(truth)
        min_class_size = int(sizes[sizes > 0].min())
        values, influence = _compute_macro_ranking_metrics(truth, probabilities)
        ranking = map(Metric, values, np.sqrt(np.einsum("ij,ij->j", influence, influence)), strict=True)
        del influence
        # A row that is ranked at random costs its class half of that row's weight.
        row_influence = 0.5 / min_class_size / max(int(np.count_nonzero(sizes)) - 1, 1)
        rows["auroc"], rows["auprc"] = (
            metric.compute_proportion_interval(min_class_size, row_influence) for metric in ranking
        )
        certainty = _take_probabilities(predicted, probabilities)
        rows["log_loss"] = _compute_log_loss(_take_probabilities(truth, probabilities), certainty)
        rows["calibration_error"] = _compute_calibration_error(certainty, is_correct)
        calibration = build_calibration_table(certainty, is_correct)
    return pd.DataFrame(rows, ["value", "low", "high"]).T.rename_axis("metric"), calibration


def compute_log_losses(true_probabilities: FloatArray) -> FloatArray:
    """Return -log of `true_probabilities`, which are clipped at `MIN_LOG_LOSS_PROBABILITY`."""
    return np.asarray(-np.log(np.maximum(true_probabilities, MIN_LOG_LOSS_PROBABILITY)))


def compute_ranking_scores(truth: IntArray, probabilities: Probabilities) -> dict[str, FloatArray]:
    """Return per-item scores with the mean and standard error of AUROC and AUPRC; empty if `truth` has one class."""
    values, influence = _compute_macro_ranking_metrics(truth, probabilities)
    scores = values + len(truth) * influence
    return {} if np.isnan(values).any() else {"auroc": scores[:, 0], "auprc": scores[:, 1]}


def _take_probabilities(classes: IntArray, probabilities: Probabilities) -> FloatArray:
    return probabilities.get_cells(np.arange(len(classes)), classes).astype(np.float64, copy=False)


def _compute_log_loss(true_probabilities: FloatArray, certainty: FloatArray) -> tuple[float, float, float]:
    """Compute the value and its interval, which allows for one more mistake at the model's highest certainty."""
    losses = compute_log_losses(true_probabilities)
    max_loss = max(float(losses.max()), -np.log(max(1 - float(certainty.max()), MIN_LOG_LOSS_PROBABILITY)))
    metric = Metric.from_mean(losses)
    return *metric.compute_interval()[:2], metric.compute_upper_bound(max_loss / len(losses))


def _compute_balanced_accuracy(truth: IntArray, is_correct: BoolArray) -> tuple[float, float, float]:
    """Compute the mean recall, with the classes' Wilson margins added in quadrature.

    Many small classes make that sum too short, so the interval also covers Wilson's at the effective sample size.
    """
    sizes, correct_counts = (np.bincount(truth, weights).astype(np.float64) for weights in (None, is_correct))
    recall, low, high = compute_wilson_interval(correct_counts[sizes > 0], sizes[sizes > 0])
    below, above = (float(np.linalg.norm(end - recall)) / len(recall) for end in (low, high))
    mean_recall = float(recall.mean())
    effective_size = len(recall) ** 2 / (1 / sizes[sizes > 0]).sum()
    _, pooled_low, pooled_high = compute_scalar_wilson_interval(mean_recall * effective_size, effective_size)
    return mean_recall, min(mean_recall - below, pooled_low), max(mean_recall + above, pooled_high)


def _compute_calibration_error(certainty: FloatArray, is_correct: BoolArray) -> tuple[float, float, float]:
    """Compute the expected calibration error in ten equal-width bins.

    Sampling noise alone makes it positive, so the lower end subtracts the expected value of that noise.
    """
    bins, residuals = assign_calibration_bins(certainty), certainty - is_correct
    value, low, high = Metric.from_mean(
        np.sign(np.bincount(bins, residuals))[bins] * residuals
    ).compute_interval()
    noise_floor = np.sqrt(2 / np.pi * np.bincount(bins, certainty * (1 - certainty)).clip(0)).sum() / len(
        residuals
    )
    return value, max(low - noise_floor, 0), high


def _compute_macro_ranking_metrics(
    truth: IntArray, probabilities: Probabilities
) -> tuple[FloatArray, FloatArray]:
    """Average AUROC and AUPRC over the classes in `truth`. Of two classes, the second is positive.

    Returns:
        The two values, and each row's influence on them, of shape (row_count, 2).
    """
    present = np.flatnonzero(np.bincount(truth))
    if len(present) < 2:
        return np.full(2, np.nan), np.zeros((len(truth), 2))
    positives = present[int(len(probabilities.classes) == 2) :].tolist()
    values, influence = np.zeros(2), np.zeros((len(truth), 2))

    def rank_class(positive: int) -> RankingMetrics:
        return compute_ranking_metrics(probabilities.get_column(positive), truth == positive)

    def add_rankings(rankings: Iterable[RankingMetrics]) -> None:
        for ranking in rankings:
            values[:] += ranking.values
            for rows in split_range(len(truth), MAX_PARTITION_CELLS):
                influence[rows] += ranking.influence.take(ranking.cells[rows], axis=0)

    for batch in split_range(len(positives), MAX_RANKED_SCORES // len(truth)):
        add_rankings(InMemoryPartitions(positives[batch]).map(rank_class).partitions)
    influence /= len(positives)
    return values / len(positives), influence
