"""A spot check of the given labels: the verified error rate, and estimates that are consistent with it."""

from dataclasses import replace

import numpy as np

from labelkit.confident.flags import ErrorEstimate, FlaggedPartition, get_flagged_partitions
from labelkit.confident.result import LabelIssues
from labelkit.core.arrays import EPSILON, BoolArray, FloatArray, IntArray
from labelkit.core.partitions import InMemoryPartitions
from labelkit.correction.progress import ErrorRate
from labelkit.stats.sampling import SampleSums


def verify_error_rate(issues: LabelIssues, held_out: ErrorEstimate) -> LabelIssues:
    """Replace the estimated error rate by a verified one, and verify the rate after the corrections.

    Args:
        issues: In memory, with a random sample.
        held_out: Each item's estimate without its own gold label, so that it predicts the check.
    """
    (partition,) = get_flagged_partitions(issues).gather(lambda partition: partition)
    is_sampled = partition.is_sampled
    assert is_sampled is not None
    (rate, low, high), error_after = verify_error_rates(partition, held_out, issues._get_evidence().estimate)
    if partition.is_correctable is None:  # a correction would be calibrated on the sample already
        flag_threshold = issues._config.min_flag_probability if issues.method == "auto" else 0.0
        partition = _rescale_error_probabilities(partition, low, high, flag_threshold)
    # A random outcome can show a plateau without any wrong label. The sample refutes that proof.
    is_refuted = high < max(issues.error_range[0], issues._config.min_proven_error_rate)
    return replace(
        issues,
        estimated_errors=rate * len(is_sampled),
        error_range=(low, high),
        n_flagged=int(partition.estimate.flagged.sum()),
        _error_after=error_after,
        n_checked=int((is_sampled & (partition.gold >= 0)).sum()),
        _partitions=InMemoryPartitions([partition]),
        _is_noisy_class=issues._is_noisy_class & (not is_refuted),
    )


def verify_error_rates(
    partition: FlaggedPartition, held_out: ErrorEstimate, uncorrected: ErrorEstimate | None = None
) -> tuple[ErrorRate, ErrorRate]:
    """Return the verified error rates of the given labels, and of the fixed and corrected labels.

    Args:
        partition: With a random sample.
        held_out: Each item's estimate without its own gold label.
        uncorrected: The estimate before the correction, if there was one. It predicts the given labels' errors,
            because a predictor that was fitted to the sample would make their interval too narrow.
    """
    labels, is_sampled = partition.given.codes, partition.is_sampled
    assert is_sampled is not None
    error_probabilities = held_out.error_probability
    sums = _sum_errors(labels, (uncorrected or held_out).error_probability, partition.gold, is_sampled)
    error_before = ErrorRate(*map(float, sums.estimate_mean()))
    if partition.is_correctable is not None:
        labels = np.where(partition.is_correctable, held_out.alternative_label, labels)
        error_probabilities = np.where(
            partition.is_correctable, 1 - held_out.alternative_probability, error_probabilities
        )
    remaining = _sum_errors(labels, error_probabilities, partition.gold, is_sampled)
    fixed_rate = (remaining.labelled.y + remaining.selected.y) / remaining.row_count
    error_after = ErrorRate(*(max(float(end - fixed_rate), 0.0) for end in remaining.estimate_mean()))
    if partition.is_correctable is not None:
        error_after = error_after.widen_for_correction()
    return error_before, error_after


def _sum_errors(
    labels: IntArray, error_probabilities: FloatArray, gold: IntArray, is_sampled: BoolArray
) -> SampleSums:
    has_gold, is_wrong = gold >= 0, gold != labels
    # Where the model gives no probability, Laplace's rule of succession replaces it.
    is_sampled_error = is_wrong[has_gold & is_sampled]
    sample_rate = (is_sampled_error.sum() + 1) / (len(is_sampled_error) + 2)
    predicted = np.nan_to_num(error_probabilities.astype(np.float64), nan=sample_rate)
    return SampleSums.from_values(1.0 * is_wrong, predicted, has_gold, is_sampled)


def _rescale_error_probabilities(
    partition: FlaggedPartition, low: float, high: float, flag_threshold: float
) -> FlaggedPartition:
    """Move the mean error probability to the nearest value from `low` to `high`, preserving the items' order.

    A small sample has a wide interval, so it moves little. Missing errors are spread over all items without gold.
    """
    estimate, lacks_gold = partition.estimate, partition.gold < 0
    error, flagged = estimate.error_probability.copy(), estimate.flagged.copy()
    alternative_probability = estimate.alternative_probability.copy()
    row_count, total, adjustable_total = len(error), error.sum(), error[lacks_gold].sum()
    if total < low * row_count:
        error[lacks_gold] += (
            (1 - error[lacks_gold])
            * (low * row_count - total)
            / (lacks_gold.sum() - adjustable_total + EPSILON)
        )
    elif total > high * row_count:
        scale = np.maximum(1 - (total - high * row_count) / (adjustable_total + EPSILON), 0)
        error[lacks_gold] *= scale
        alternative_probability[lacks_gold] *= scale
        flagged &= error >= flag_threshold
    estimate = estimate._replace(
        error_probability=error.clip(0, 1), alternative_probability=alternative_probability, flagged=flagged
    )
    return replace(partition, estimate=estimate)
