"""What the gold labels have achieved so far."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from labelkit.core.arrays import BoolArray, FloatArray
from labelkit.stats.sampling import SampleSums

NEXT_BATCH_SIZE = 100
MIN_WORTHWHILE_YIELD = 0.05  # wrong labels found per check


class ErrorRate(NamedTuple):
    """A proportion of wrong labels among all items, with its 95% interval from the random sample."""

    value: float
    low: float
    high: float

    def widen_for_correction(self) -> ErrorRate:
        """Give the low end the high end's margin, for labels that were corrected from the same sample.

        The model learns from the errors that the sample finds, so a high count there overstates what remains.
        """
        return self._replace(low=max(min(self.low, 2 * self.value - self.high), 0.0))


@dataclass(frozen=True, kw_only=True)
class CheckProgress:
    """The effect of the gold labels.

    Attributes:
        gold_count: The number of gold labels, random or selected.
        fixed_count: Those that differ from the label that their item had.
        corrected_count: The labels without gold that the correction changes.
        error_before: Verified for the labels as they were. None without a random sample of ten.
        error_after: Verified for the fixed and corrected labels, each check scored by a fit without it.
        next_batch_size: The number of items at the top of `next_to_check` that the next attribute covers.
        expected_fix_count: An estimate of the wrong labels among those items.
    """

    gold_count: int
    fixed_count: int
    corrected_count: int
    error_before: ErrorRate | None
    error_after: ErrorRate | None
    next_batch_size: int
    expected_fix_count: float

    @property
    def is_worth_continuing(self) -> bool:
        """Whether more checks are worthwhile: true unless a random sample shows that few would find an error."""
        return self.next_batch_size > 0 and (
            self.error_after is None or self.expected_fix_count >= MIN_WORTHWHILE_YIELD * self.next_batch_size
        )


def verify_remaining_errors(
    is_wrong: BoolArray,
    probabilities: FloatArray,
    has_gold: BoolArray,
    is_sampled: BoolArray,
    *,
    is_learned: bool,
) -> ErrorRate:
    """Estimate the error rate that remains after a correction, once the gold labels have fixed their own items.

    Args:
        is_wrong: By item, whether the corrected label differs from the gold label. It counts only where `has_gold`.
        probabilities: The error probability of each corrected label, without its own gold label.
        has_gold: The mask of the items with a gold label.
        is_sampled: The mask of the random sample.
        is_learned: Whether the correction was learned from that sample.
    """
    sums = SampleSums.from_values(1.0 * is_wrong, probabilities, has_gold, is_sampled)
    fixed_rate = np.mean(is_wrong & has_gold)
    rate = ErrorRate(*(max(float(end - fixed_rate), 0.0) for end in sums.estimate_mean()))
    return rate.widen_for_correction() if is_learned else rate


def estimate_next_batch(queue: pd.DataFrame) -> tuple[int, float]:
    """Return `next_batch_size` and `expected_fix_count` for the table `next_to_check`."""
    batch = queue["error_probability"].head(NEXT_BATCH_SIZE)
    return len(batch), float(batch.sum())
