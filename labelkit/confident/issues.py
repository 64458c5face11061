"""`BaseIssues`: what the result of `find_label_issues` offers for every kind."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import cast

import numpy as np
import pandas as pd

from labelkit.charts.display import Plottable, render_notebook_html
from labelkit.charts.specs import Chart, Histogram
from labelkit.confident.flags import FlaggedPartition, Flags
from labelkit.core.partitions import sort_rows_descending
from labelkit.correction.progress import CheckProgress, ErrorRate, estimate_next_batch
from labelkit.correction.queue import build_check_queue
from labelkit.stats.sampling import MIN_RANDOM_SAMPLE_SIZE, compute_required_sample_size


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class BaseIssues[Partition: FlaggedPartition = FlaggedPartition](Flags, Plottable, ABC):
    """Flags, with the error rate, its verification by gold labels, and the items to check next.

    Attributes:
        method: The method that made the flags.
        estimated_errors: An estimate of how many labels are wrong, flagged or not.
        error_range: Bounds on the proportion of wrong labels. If `verified`, a 95% interval.
        n_fixed: How many wrong labels have a gold label.
        n_checked: The size of the random sample of gold labels.
    """

    method: str
    estimated_errors: float
    error_range: tuple[float, float]
    n_fixed: int
    n_checked: int
    _error_after: ErrorRate | None = None

    @abstractmethod
    def _build_gain_rows(self) -> pd.DataFrame:
        """Build `gain` and `error_probability` for the items without gold, in any order."""

    @cached_property
    def _partition(self) -> Partition:
        """The only partition of a result in memory."""
        (partition,) = self._partitions.gather(lambda partition: partition)
        return cast(Partition, partition)

    @property
    def _labeled_count(self) -> int:
        return len(self._partition.gold)

    @property
    def _corrected_count(self) -> int:
        is_correctable = self._partition.is_correctable
        return 0 if is_correctable is None else int((is_correctable & (self._partition.gold < 0)).sum())

    @property
    def verified(self) -> bool:
        """Whether `error_range` is a 95% interval from a random sample of gold labels."""
        return self.n_checked > 0

    @property
    def error_rate(self) -> float:
        """The estimated proportion of wrong labels."""
        return self.estimated_errors / self._labeled_count

    def checks_needed(self, width: float = 0.1) -> int:
        """Estimate how many more random gold labels would narrow `error_range` to `width`."""
        rate = self.error_rate if self.verified else np.nan  # the model's estimate can be far too low
        return compute_required_sample_size(
            width, rate, self.error_range, self.n_checked, self._labeled_count
        )

    @cached_property
    def next_to_check(self) -> pd.DataFrame:
        """The items without gold, the most useful check first. Fill in `label` from the top, and pass it as `gold`.

        Rows with a `draw` continue the random sample. `gain` is the value of a check, from 0 to 1, and
        `error_probability` that of the item's label after any correction.
        """
        ranked = sort_rows_descending(self._build_gain_rows())
        gold_count = int((self._partition.gold >= 0).sum())
        return build_check_queue(ranked, self.spot_check, self.n_checked, gold_count)

    @cached_property
    def progress(self) -> CheckProgress:
        """What the gold labels have corrected, and whether more checks are likely to find errors."""
        is_verified = self.n_checked >= MIN_RANDOM_SAMPLE_SIZE
        batch_size, expected_fix_count = estimate_next_batch(self.next_to_check)
        return CheckProgress(
            gold_count=int((self._partition.gold >= 0).sum()),
            fixed_count=self.n_fixed,
            corrected_count=self._corrected_count,
            error_before=ErrorRate(self.error_rate, *self.error_range) if is_verified else None,
            error_after=self._error_after if is_verified else None,
            next_batch_size=batch_size,
            expected_fix_count=expected_fix_count,
        )

    @property
    def charts(self) -> dict[str, Chart]:
        """What `plot` can draw: "error_probability", unless the model is at chance."""
        title = "Error probability"
        histogram = self._partitions.sum(
            lambda part: Histogram.from_values(pd.Series(part.estimate.error_probability), title)
        )
        return {"error_probability": histogram} if histogram.counts.any() else {}

    def _get_notebook_tables(self) -> dict[str, pd.DataFrame]:
        return {"Top label issues": self.ranked}

    def _repr_html_(self) -> str:
        return render_notebook_html(repr(self), self._get_notebook_tables(), self.notes)
