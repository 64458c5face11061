"""Comparison of gold labels with the consensus on the same items."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from labelkit.consensus.base import Problem
from labelkit.consensus.posterior import Posterior
from labelkit.core.arrays import FloatArray, IntArray, compute_row_max
from labelkit.core.errors import emit_warning
from labelkit.core.partitions import Partitions

MIN_CONFIDENT_PROBABILITY = 0.8
MIN_CONFIDENT_ITEMS = 20
MIN_EXCESS_GOLD_AGREEMENT = 0.1  # above chance


@dataclass(frozen=True, eq=False)
class GoldItems:
    """Per gold item: its label, and the class that the other evidence favours, with its probability."""

    items: pd.Index
    label: IntArray
    predicted: IntArray
    certainty: FloatArray

    @classmethod
    def from_posteriors(
        cls, posteriors: Partitions[Posterior], *, random_sample_only: bool = False
    ) -> GoldItems:
        """Gather the gold items of `posteriors`, or with `random_sample_only` those of the random sample."""
        items, *columns = zip(*posteriors.gather(partial(_select_gold_rows, random_sample_only)), strict=True)
        return cls(items[0].append(list(items[1:])), *map(np.concatenate, columns))

    def find_contradicted_labels(self, classes: pd.Index) -> pd.DataFrame:
        """Tabulate the gold labels for which another of `classes` exceeds `MIN_CONFIDENT_PROBABILITY`."""
        columns = {
            "gold": classes.take(self.label),
            "suggested": classes.take(self.predicted),
            "certainty": self.certainty,
        }
        table = pd.DataFrame(columns, self.items)[
            (self.predicted != self.label) & (self.certainty > MIN_CONFIDENT_PROBABILITY)
        ]
        return table.sort_values("certainty", ascending=False, kind="stable")


def warn_on_gold_mismatch(problem: Problem) -> list[str]:
    """Warn if the confident majorities of `problem` match gold at about the chance rate.

    Other items are ignored, as reviewers often select gold items because the votes on them are wrong.

    Returns:
        The warning as a note, or an empty list.
    """
    if not (problem.gold_labels.gold >= 0).any():
        return []
    gold = GoldItems.from_posteriors(problem.partitions.map(Posterior.from_vote_proportions))
    agrees = (gold.predicted == gold.label)[gold.certainty > MIN_CONFIDENT_PROBABILITY]
    if len(agrees) < MIN_CONFIDENT_ITEMS or agrees.mean() > MIN_EXCESS_GOLD_AGREEMENT + 1 / max(
        len(problem.classes), 2
    ):
        return []
    return [
        emit_warning(
            f"Confident majority votes match only {agrees.mean():.0%} of the gold labels. Check that they are "
            "for these items."
        )
    ]


def _select_gold_rows(
    random_sample_only: bool, posterior: Posterior
) -> tuple[pd.Index, IntArray, IntArray, FloatArray]:
    partition = posterior.partition
    rows = np.flatnonzero((partition.gold >= 0) & (partition.is_sampled | (not random_sample_only)))
    probabilities = posterior.probabilities_before_gold[rows]
    return (
        partition.items[rows],
        partition.gold[rows],
        probabilities.argmax(axis=1),
        compute_row_max(probabilities),
    )
