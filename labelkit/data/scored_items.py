"""The test items of an evaluation whose labels are not class codes, with their predictions and gold labels."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from labelkit.core.errors import InputError, format_count, format_values
from labelkit.core.partitions import InMemoryPartitions
from labelkit.data.alignment import Features, align_features, find_rows, to_label_series
from labelkit.data.codes import find_indices, to_index
from labelkit.data.gold import GoldLabels
from labelkit.data.labels import NO_LABELS_MESSAGE
from labelkit.stats.means import GoldSample
from labelkit.stats.sampling import MAX_SAMPLE_ITEMS, build_sampling_rows, build_spot_check_table

NO_SCORED_GOLD_MESSAGE = "No item of `random_gold` is among the scored items. Fill in spot_check.csv."


def format_unscored_notes(items: pd.Index) -> tuple[str, ...]:
    """Return a note on the predicted `items` that have no true label, if there are any."""
    note = (
        f"Not scored, because the true label is missing: {format_count(len(items), 'item')} "
        f"({format_values(items)})."
    )
    return (note,) if len(items) else ()


@dataclass(frozen=True, eq=False)
class ScoredItems:
    """The items with a true label.

    Attributes:
        truth: The given label by item, with missing values for the items that are not scored.
        gold: For each of `items`, its index in `gold_labels`, and whether it is sampled.
        gold_labels: The gold labels of the scored items, in the order of `items`.
    """

    truth: pd.Series
    gold: GoldSample
    gold_labels: pd.Series

    @classmethod
    def from_truth(cls, truth: pd.Series) -> Self:
        """Select the items that have a label in `truth`, without gold labels."""
        if not (count := int(truth.count())):
            raise InputError(NO_LABELS_MESSAGE)
        return cls(truth, GoldSample(np.full(count, -1), np.zeros(count, bool)), truth.iloc[:0])

    @property
    def labels(self) -> pd.Series:
        return self.truth.dropna()

    @property
    def items(self) -> pd.Index:
        return self.labels.index

    def align_predictions(
        self, predictions: pd.Series | pd.DataFrame
    ) -> tuple[pd.DataFrame, tuple[str, ...]]:
        """Return a row of `predictions` for each of `items`, and notes. A Series becomes the column `label`."""
        table = predictions.to_frame("label") if isinstance(predictions, pd.Series) else predictions
        rows, unscored_items = find_rows(table, self.items, self.truth.index, "predictions")
        return table.iloc[rows[: len(self.gold.codes)]], format_unscored_notes(unscored_items)

    def align_features(self, features: Features) -> Features:
        """Return a row of `features` for each of `items`."""
        return align_features(features, self.items, self.truth.index)

    def add_gold(
        self, gold: GoldLabels, parse_labels: Callable[[pd.Series], pd.Series]
    ) -> tuple[Self, tuple[str, ...]]:
        """Return these items with `gold`, whose values `parse_labels` converts, and notes on the alignment."""
        sources = [None if labels is None else parse_labels(self._index_gold(labels)) for labels in gold]
        given_sources = [labels.dropna() for labels in sources if labels is not None]
        for labels in given_sources:
            distinct = pd.DataFrame({"item": to_index(labels.index), "label": labels.array}).drop_duplicates()
            if len(conflicts := distinct["item"][distinct["item"].duplicated()]):
                raise InputError(f"`random_gold` has different labels for {format_values(conflicts)}.")
        # With one class for every label, the alignment reports only which items have one.
        presence = (None if labels is None else labels.notna().map({True: "gold"}) for labels in sources)
        aligned, is_sampled = GoldLabels(*presence).align_to_items(self.truth.index, pd.Index(["gold"]))
        is_scored = self.truth.notna().to_numpy()
        has_gold = aligned.codes[is_scored] >= 0
        sample = GoldSample(np.where(has_gold, has_gold.cumsum() - 1, -1), is_sampled[is_scored])
        if not sample.size:
            raise InputError(NO_SCORED_GOLD_MESSAGE)
        merged = pd.concat([labels for labels in given_sources if len(labels)])
        merged = merged[~merged.index.duplicated()]
        gold_labels = merged.iloc[find_indices(to_index(merged.index), self.items[has_gold])]
        return replace(self, gold=sample, gold_labels=gold_labels), aligned.notes

    def build_spot_check(self, seed: int, format_label: Callable[[Any], Any]) -> pd.DataFrame:
        """Return `items` in a random order, with `draw`, and any gold `label` as `format_label` writes it."""
        cells = to_index([*map(format_label, self.gold_labels), None])  # the code -1 takes the last cell
        rows = build_sampling_rows(self.items, cells, *self.gold, seed)
        return build_spot_check_table(
            InMemoryPartitions([rows]).select_top_rows(pd.DataFrame, MAX_SAMPLE_ITEMS)
        )

    def _index_gold(self, labels: Any) -> pd.Series:
        series = to_label_series(labels, "gold labels")
        if not isinstance(labels, np.ndarray | list | tuple):
            return series
        find_rows(series.to_numpy(), self.truth.index, self.truth.index, "gold labels")  # validates the count
        return series.set_axis(self.truth.index).dropna()
