"""What a kind's scores supply so that `evaluate` can verify them and compare models."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import pandas as pd

from labelkit.data.protocols.target import PredictionScores

if TYPE_CHECKING:
    from labelkit.data.gold import GoldLabels


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ComparableScores(PredictionScores, ABC):
    """Scores that keep their items. `TargetAdapter.score_predictions` may return them.

    Attributes:
        random_check_count: The number of randomly sampled gold labels that corrected the metrics.
        loss_metrics: The metrics for which lower is better.
    """

    loss_metrics: ClassVar[tuple[str, ...]] = ()

    random_check_count: int = 0

    @abstractmethod
    def verify_metrics(self, gold: GoldLabels) -> Self:
        """Correct the scores with `gold`. `metrics` gains the columns `given` and `verified`."""

    @abstractmethod
    def estimate_differences(self, other: Self, comparison_count: int) -> pd.DataFrame:
        """Return difference, low and high by metric: these scores minus `other`, which has the same test labels.

        The 95% intervals are simultaneous for `comparison_count` pairs. The column `sign` is 1 for a metric
        where higher is better, and -1 where lower is.
        """

    @abstractmethod
    def build_spot_check(self, seed: int) -> pd.DataFrame:
        """Return the test items in a random order, with the columns `label` and `draw`."""


def build_difference_rows(intervals: Mapping[str, Any], loss_metrics: Collection[str]) -> pd.DataFrame:
    """Build the result of `estimate_differences` from each metric's difference, low and high in `intervals`."""
    table = pd.DataFrame(dict(intervals), ["difference", "low", "high"]).T.rename_axis("metric")
    return table.assign(sign=np.where(table.index.isin(loss_metrics), -1, 1))


def mark_verified_metrics(metrics: pd.DataFrame, intervals: Mapping[str, Any]) -> pd.DataFrame:
    """Return `metrics` with the corrected value, low and high in `intervals`, and the columns given and verified."""
    metrics = metrics.assign(given=metrics["value"], verified=metrics.index.isin(intervals))
    for name, interval in intervals.items():
        metrics.loc[name, ["value", "low", "high"]] = interval
    return metrics
