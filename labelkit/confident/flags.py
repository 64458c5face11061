"""Flagged labels from any method, in memory or on a cluster."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from labelkit.core.arrays import BoolArray, FloatArray, IntArray, sum_rows, take_per_row
from labelkit.core.partitions import InMemoryPartitions, Partitions, Table
from labelkit.data.labels import Labels
from labelkit.stats.sampling import MAX_SAMPLE_ITEMS, build_sampling_rows, build_spot_check_table

FLAG_COLUMNS = ["given", "suggested", "error_probability", "flagged"]


class ErrorEstimate(NamedTuple):
    """Per item: the error probability, the best other class and its probability, and the flag."""

    error_probability: FloatArray
    alternative_label: IntArray
    alternative_probability: FloatArray
    flagged: BoolArray


def estimate_errors_from_posterior(probabilities: FloatArray | None, labels: IntArray) -> ErrorEstimate:
    """Flag the `labels` whose posterior error probability is at least 0.5; NaN if `probabilities` is None."""
    if probabilities is None:
        missing = np.full(len(labels), np.nan)
        return ErrorEstimate(missing, labels, missing, np.zeros(len(labels), dtype=bool))
    others = probabilities.copy()
    others[np.arange(len(labels)), labels] = 0
    error, alternative = sum_rows(others), others.argmax(axis=1)
    return ErrorEstimate(error, alternative, take_per_row(others, alternative), error >= 0.5 - 1e-9)


def override_with_gold(estimate: ErrorEstimate, labels: IntArray, gold: IntArray) -> ErrorEstimate:
    """Make `estimate` certain for the items whose `gold` is not -1."""
    if gold.max() < 0:
        return estimate
    is_wrong = gold != labels
    pairs = zip((is_wrong, gold, np.ones(1), is_wrong), estimate, strict=True)
    return ErrorEstimate(*(np.where(gold >= 0, from_gold, estimated) for from_gold, estimated in pairs))


def concatenate_estimates(estimates: list[ErrorEstimate]) -> ErrorEstimate:
    """Concatenate each field of `estimates`."""
    fields = InMemoryPartitions(list(zip(*estimates, strict=True)), use_threads=len(estimates) > 4)
    return ErrorEstimate(*fields.map(np.concatenate).partitions)


@dataclass(frozen=True, eq=False)
class FlaggedPartition:
    """Arrays cover the items that have a label, and tables all items.

    Attributes:
        is_sampled: The mask of the random sample.
        is_correctable: The labels that the correction from gold labels changes. None if none was learned.
    """

    given: Labels
    estimate: ErrorEstimate
    gold: IntArray
    is_sampled: BoolArray | None = None
    is_correctable: BoolArray | None = None

    @property
    def suggested(self) -> IntArray:
        return np.where(self.estimate.flagged, self.estimate.alternative_label, self.given.codes)

    @property
    def corrected_labels(self) -> IntArray:
        """The given labels, with the changes that the correction makes to items without gold."""
        if self.is_correctable is None:
            return self.given.codes
        return np.where(
            self.is_correctable & (self.gold < 0), self.estimate.alternative_label, self.given.codes
        )

    @property
    def suggestion_probability(self) -> FloatArray:
        error, _, alternative_probability, flagged = self.estimate
        return np.where(flagged, alternative_probability, 1 - error)

    @property
    def table(self) -> pd.DataFrame:
        given = self.given
        columns = (
            given.decode_labels(given.codes),
            given.decode_labels(self.suggested),
            given.expand_to_all_items(self.estimate.error_probability),
        )
        flagged = given.expand_to_all_items(self.estimate.flagged, fill_value=False)
        return pd.DataFrame(dict(zip(FLAG_COLUMNS, (*columns, flagged), strict=True)), copy=False)


@dataclass(frozen=True, eq=False, repr=False)
class Flags:
    """The labels that need review.

    Attributes:
        classes: The class names.
        n_flagged: How many items are flagged.
        notes: How the inputs were interpreted, and any warnings.
    """

    classes: pd.Index
    n_flagged: int
    _partitions: Partitions[FlaggedPartition]
    notes: tuple[str, ...] = field(default=(), kw_only=True)
    _seed: int = field(default=0, kw_only=True)

    @cached_property
    def table(self) -> Table:
        """By item: given, suggested, error_probability and flagged.

        `suggested` is the best other class for a flagged item, and the given label for the rest.
        """
        return self._partitions.concat_tables(lambda part: part.table)

    @cached_property
    def suggestion_probability(self) -> Table:
        """By item, the probability that `suggested` is right."""
        return self._partitions.concat_tables(
            lambda part: part.given.expand_to_all_items(part.suggestion_probability)
        )

    @cached_property
    def is_gold(self) -> Table:
        """By item, whether its true label was supplied."""
        return self._partitions.concat_tables(
            lambda part: part.given.expand_to_all_items(part.gold >= 0, fill_value=False)
        )

    @cached_property
    def ranked(self) -> pd.DataFrame:
        """The flagged items, most likely wrong first."""
        return self._rank_by_error_probability(lambda part: part.estimate.flagged)

    @cached_property
    def to_review(self) -> pd.DataFrame:
        """As `ranked`, without the items that have a gold label."""
        return self._rank_by_error_probability(lambda part: part.estimate.flagged & (part.gold < 0))

    @cached_property
    def spot_check(self) -> pd.DataFrame:
        """Up to 100,000 items in a random order, with a `label` to fill in from the top and pass as `random_gold`."""
        rows = partial(_build_sampling_rows, self._seed)
        return build_spot_check_table(self._partitions.select_top_rows(rows, MAX_SAMPLE_ITEMS))

    def _rank_by_error_probability(
        self, select_rows: Callable[[FlaggedPartition], BoolArray]
    ) -> pd.DataFrame:
        def build_rows(part: FlaggedPartition) -> pd.DataFrame:
            table = part.table[part.given.expand_to_all_items(select_rows(part), fill_value=False).to_numpy()]
            return table[sorted(FLAG_COLUMNS, key="error_probability".__ne__)]

        return self._partitions.select_top_rows(build_rows)[FLAG_COLUMNS]


def _build_sampling_rows(seed: int, part: FlaggedPartition) -> pd.DataFrame:
    is_sampled = np.zeros(len(part.gold), dtype=bool) if part.is_sampled is None else part.is_sampled
    return build_sampling_rows(part.given.items, part.given.classes, part.gold, is_sampled, seed)


def get_flagged_partitions(flags: Flags) -> Partitions[FlaggedPartition]:
    """Return the arrays behind the tables of `flags`."""
    return flags._partitions
