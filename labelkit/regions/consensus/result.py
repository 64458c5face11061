"""`RegionConsensus`, and the posterior from which its tables are built."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from labelkit.consensus.answer_result import AnswerConsensus, AnswerPosterior
from labelkit.consensus.answers import GoldRows
from labelkit.core.arrays import BoolArray, FloatArray
from labelkit.core.errors import format_count
from labelkit.regions.array import Regions, align_classes
from labelkit.regions.cells import format_cells, parse_cells
from labelkit.regions.matching import match_regions
from labelkit.regions.table import build_region_table


@dataclass(frozen=True, eq=False)
class RegionPosterior(AnswerPosterior):
    """The estimate for all items.

    Attributes:
        votes: A row for each answer of `answers`.
        candidates: A row per item, with a region for each cluster of marks.
        is_selected: By candidate, whether it is in the consensus.
        existence: By candidate, the probability that some true region is there.
        certainty: By candidate, the probability that it is correct; NaN if nothing could be measured.
        unmarked_counts: By item, the expected number of true regions that nobody marked.
        texts: By item, the text to which the coordinates refer; None without any.
    """

    votes: Regions
    candidates: Regions
    is_selected: BoolArray
    existence: FloatArray
    certainty: FloatArray
    unmarked_counts: FloatArray
    texts: pd.Series | None

    @cached_property
    def regions(self) -> Regions:
        """The consensus, with a row per item."""
        return self.candidates.filter_regions(self.is_selected)

    def build_table(self) -> pd.DataFrame:
        columns = {
            "label": self._cells.array,
            "certainty": 1 - self.compute_error_probability(),
            "regions": self.regions.counts,
        }
        return self._build_flagged_table(columns)

    def compute_expected_errors(self) -> FloatArray:
        return np.nan_to_num(self.compute_error_probability())

    def compute_errors(self, gold: GoldRows) -> FloatArray:
        """Return 1 for each item of `gold` in which a consensus or gold region has no match, and 0 for the others."""
        truth = parse_cells(pd.Series(gold.values), self.candidates.geometry)
        return _has_unmatched_region(self.regions.take_rows(gold.rows), truth).astype(np.float64)

    def compute_vote_gain(self) -> FloatArray:
        variance = self._sum_by_item(self.certainty * (1 - self.certainty)) + self.unmarked_counts
        return np.asarray(np.nan_to_num(variance, nan=1.0) / (self.answers.vote_counts + 1))

    def compute_error_probability(self) -> FloatArray:
        """Return, by item, the probability that a consensus region is wrong or a true one is absent."""
        probabilities = np.where(self.is_selected, self.certainty, 1 - self.existence)
        return np.asarray(1 - np.exp(self._sum_by_item(np.log(probabilities)) - self.unmarked_counts))

    def format_answers(self, votes: slice) -> list[str]:
        counts = np.diff(self.votes.offsets[votes.start : votes.stop + 1])
        return [format_count(int(count), self.votes.geometry.kind) for count in counts]

    def is_label_changed(self, other: Self) -> BoolArray:
        return _has_unmatched_region(self.regions, other.regions)

    def build_long_table(self, *, includes_empty: bool) -> pd.DataFrame:
        """Build a row per consensus region. With `includes_empty`, an item without one has its own certainty."""
        keys, certainty = pd.DataFrame({"item": self.answers.items}), self.certainty[self.is_selected]
        table = build_region_table(
            self.regions, keys, {"certainty": certainty}, includes_empty=includes_empty
        )
        if includes_empty:
            table.loc[table["label"].isna(), "certainty"] = (
                1 - self.compute_error_probability()[self.regions.counts == 0]
            )
        return table

    @cached_property
    def _cells(self) -> pd.Series:
        return format_cells(self.regions)

    def _sum_by_item(self, values: FloatArray) -> FloatArray:
        return np.bincount(self.candidates.rows, values, len(self.answers)).astype(np.float64, copy=False)


def _has_unmatched_region(first: Regions, second: Regions) -> BoolArray:
    """Return, by row, whether a region of `first` or `second` has no match of its class in the other."""
    first, second = align_classes(first, second)
    matches = match_regions(first, second, first.geometry.min_correct_iou, requires_same_class=True)
    match_counts = np.bincount(first.rows[matches.first], minlength=len(first))
    return np.asarray(2 * match_counts < first.counts + second.counts)


class RegionConsensus(AnswerConsensus[RegionPosterior]):
    """The result of `aggregate_spans` or `aggregate_boxes`.

    A region is *correct* if a true region of its class has the same range, or for boxes an IoU of at least 0.5.
    `mean_error` is the proportion of items with an incorrect or absent region.

    Examples:
        >>> import pandas as pd, labelkit as lk
        >>> frame = pd.DataFrame({"item": 1, "annotator": [1, 2, 3], "start": 0, "end": [5, 5, 9], "label": "PER"})
        >>> lk.aggregate_spans(frame).labels[1]
        '[{"start":0,"end":5,"label":"PER"}]'
    """

    @cached_property
    def regions(self) -> pd.DataFrame:
        """A row per region: item, its coordinates, label, and certainty, the probability that it is correct."""
        return get_posterior(self).build_long_table(includes_empty=False)

    @property
    def labels(self) -> pd.Series:
        """By item, its regions as a JSON list."""
        return self._table["label"]

    @property
    def certainty(self) -> pd.Series:
        """By item, the estimated probability that its regions are correct and complete."""
        return self._table["certainty"]

    @property
    def classes(self) -> pd.Index:
        """The classes of the votes and of the gold labels."""
        return get_posterior(self).candidates.classes

    @property
    def _max_error(self) -> float:
        return 1.0

    def __repr__(self) -> str:
        regions = get_posterior(self).regions
        counts = format_count(regions.region_count, regions.geometry.kind), format_count(self.n_items, "item")
        return f"{type(self).__name__}({', '.join(counts)})"


def get_posterior(consensus: RegionConsensus) -> RegionPosterior:
    """Return the internal estimate of `consensus`, for the audit."""
    (posterior,) = consensus._estimate.posteriors.gather(lambda posterior: posterior)
    return posterior
