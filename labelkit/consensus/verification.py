"""Estimates of the error rate, class proportions and annotator accuracy, verified by a random gold sample."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from labelkit.consensus.posterior import Posterior
from labelkit.core.arrays import EPSILON, FloatArray, IntArray, encode_one_hot, take_per_row
from labelkit.correction.queue import build_gain_rows
from labelkit.stats.calibration import Z_SCORE_95
from labelkit.stats.sampling import MIN_RANDOM_SAMPLE_SIZE, Interval, SampleSums, build_sampling_rows

MIN_VERIFYING_VOTES = 20  # for an annotator's accuracy to rest on the sample alone
HALF_WEIGHT_SAMPLE_SIZE = 20  # at which the sample and the model have equal weight in an estimate
MODEL_ACCURACY_STD = 0.07  # the standard deviation of an accuracy by the corrected model, on real crowds


class Verification(NamedTuple):
    """Sample sums of the observed and predicted values, for each of the three estimates."""

    errors: SampleSums
    classes: SampleSums
    votes: SampleSums

    @classmethod
    def from_posteriors(cls, posteriors: tuple[Posterior, Posterior]) -> Verification:
        """Sum over the method's and the default model's `posteriors`, which exclude each item's own gold label."""
        posterior, reference = posteriors
        partition, predicted = reference.partition, reference.probabilities_before_gold
        votes, gold, is_sampled = partition.votes, partition.gold, partition.is_sampled
        is_gold, labels = gold >= 0, posterior.labels_before_gold
        truth = encode_one_hot(gold, votes.class_count)
        by_vote = 1.0 * (votes.label == gold[votes.item]), predicted[votes.item, votes.label]
        return cls(
            SampleSums.from_values(
                1.0 * (labels != gold), 1 - take_per_row(predicted, labels), is_gold, is_sampled
            ),
            SampleSums.from_values(
                truth, predicted, is_gold[:, None], is_sampled[:, None], lambda rows: rows.sum(axis=0)
            ),
            SampleSums.from_values(
                *by_vote, is_gold[votes.item], is_sampled[votes.item], votes.sum_by_annotator
            ),
        )

    @property
    def error_rate(self) -> Interval:
        """The error rate over all items, where gold labels count as correct."""
        errors = self.errors
        corrected_rate = (errors.labelled.y + errors.selected.y) / errors.row_count
        return Interval(*(np.maximum(bound - corrected_rate, 0) for bound in _estimate_mean(errors)))

    @property
    def class_proportions(self) -> Interval:
        proportions = _estimate_mean(self.classes)
        value = proportions.value / proportions.value.sum()
        return Interval(value, np.minimum(proportions.low, value), np.maximum(proportions.high, value))

    def compute_annotator_columns(self, estimates: pd.DataFrame) -> dict[str, FloatArray]:
        """Compute the gold accuracy columns, and the `accuracy` columns of `estimates` corrected by gold."""
        votes = SampleSums(
            *(type(sums)(*(column[: len(estimates)] for column in sums)) for sums in self.votes)
        )
        gold_counts, correct_counts = votes.labelled.n + votes.selected.n, votes.labelled.y + votes.selected.y
        is_verified = (votes.labelled.n >= MIN_VERIFYING_VOTES) | (votes.row_count - gold_counts < 1e-9)
        accuracy = _widen_interval_to_gold(
            Interval(*estimates[["accuracy", "accuracy_low", "accuracy_high"]].to_numpy().T), votes
        )
        if self.errors.labelled.n >= MIN_RANDOM_SAMPLE_SIZE:
            accuracy = _estimate_shrunk_accuracy(votes)
        return Interval(*np.where(is_verified, votes.estimate_mean(), accuracy).clip(0, 1)).to_columns(
            "accuracy"
        ) | {
            "gold_accuracy": correct_counts / np.where(gold_counts > 0, gold_counts, np.nan),
            "gold_votes": gold_counts.round().astype(np.int64),
            "verified": is_verified,
        }


def _estimate_mean(sums: SampleSums) -> Interval:
    """Estimate the sample's interval, with its value shrunk toward the model's prediction for small samples.

    With n gold labels, the sample has the weight n² / (n² + `HALF_WEIGHT_SAMPLE_SIZE`²). The value stays in the
    interval.
    """
    value, low, high = sums.estimate_mean()
    predicted = (sums.labelled.y + sums.selected.y + sums.skipped.f + sums.unsampled.f) / sums.row_count
    weight = sums.labelled.n**2 / (sums.labelled.n**2 + HALF_WEIGHT_SAMPLE_SIZE**2)
    return Interval(np.clip(predicted + weight * (value - predicted), low, high), low, high)


def _estimate_shrunk_accuracy(votes: SampleSums) -> FloatArray:
    """Estimate accuracy and bounds under a normal prior, with `MODEL_ACCURACY_STD`, on the model's bias."""
    sample, unlabeled_counts = votes.labelled, votes.skipped.n + votes.unsampled.n + EPSILON
    predicted = (votes.skipped.f + votes.unsampled.f) / unlabeled_counts
    squares = (votes.skipped.ff + votes.unsampled.ff) / unlabeled_counts
    variance = np.maximum(predicted - squares, MODEL_ACCURACY_STD)
    precision = MODEL_ACCURACY_STD**-2 + sample.n / variance
    rate = predicted + (sample.y - sample.f) / variance / precision
    margin = Z_SCORE_95 * np.sqrt(1 / precision + variance / unlabeled_counts)
    bounds = np.clip([rate, rate - margin, rate + margin], 0, 1)
    return np.asarray((sample.y + votes.selected.y + unlabeled_counts * bounds) / (votes.row_count + EPSILON))


def _widen_interval_to_gold(estimated: Interval, votes: SampleSums) -> FloatArray:
    """Widen `estimated` where accuracy on the selected gold sample differs significantly from the model's."""
    gold = votes.selected
    is_significant = np.abs(gold.y - gold.f) > Z_SCORE_95 * np.sqrt(
        np.maximum(gold.yy - 2 * gold.yf + gold.ff, 0) + 1
    )
    gold_interval = votes._replace(labelled=gold, selected=votes.labelled).estimate_mean()
    low = np.where(is_significant, np.minimum(estimated.low, gold_interval.low), estimated.low)
    high = np.where(is_significant, np.maximum(estimated.high, gold_interval.high), estimated.high)
    return np.array([estimated.value, low, high])


def build_spot_check_rows(classes: pd.Index, seed: int, posterior: Posterior) -> pd.DataFrame:
    """Build the partition's rows of the spot check table, with a random sort key derived from `seed`."""
    partition = posterior.partition
    return build_sampling_rows(partition.items, classes, partition.gold, partition.is_sampled, seed)


def build_posterior_gain_rows(posterior: Posterior) -> pd.DataFrame:
    """Build the partition's rows of `next_to_check`."""
    partition = posterior.partition
    return build_gain_rows(
        partition.items, posterior.probabilities_before_gold, posterior.labels, partition.gold >= 0
    )


def count_label_changes(posteriors: tuple[Posterior, Posterior]) -> IntArray:
    """Count the labels of the first posterior that the second changes: on items with gold, and without."""
    before, after = posteriors
    is_changed, has_gold = before.labels_before_gold != after.labels, after.partition.gold >= 0
    return np.array([(is_changed & has_gold).sum(), (is_changed & ~has_gold).sum()])


def build_corrected_rows(posteriors: tuple[Posterior, Posterior]) -> pd.DataFrame:
    """Select the items without gold whose label the second posterior changes, with their `error_probability`."""
    before, after = posteriors
    is_corrected = (before.labels_before_gold != after.labels) & (after.partition.gold < 0)
    certainty = take_per_row(after.probabilities, after.labels)
    return pd.DataFrame({"error_probability": 1 - certainty}, after.partition.items)[is_corrected]


def estimate_error_count(posterior: Posterior, reference: Posterior) -> float:
    """Sum 1 - P(label) over the items without gold, for the labels of `posterior` under `reference`."""
    errors = 1 - take_per_row(reference.probabilities_before_gold, posterior.labels).astype(np.float64)
    return max(float(errors @ (posterior.partition.gold < 0)), 0.0)
