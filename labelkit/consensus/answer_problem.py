"""The inputs of a model of ratings or label sets: votes, gold, earlier batches and features."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from labelkit.consensus.answer_features import FeatureRegression
from labelkit.consensus.answer_history import GOLD_ANNOTATOR, AnswerHistory
from labelkit.consensus.answers import AnswerPartition, AnswerSource, GoldAnswers, GoldRows
from labelkit.core.arrays import FloatArray
from labelkit.core.partitions import InMemoryPartitions, Partitions, Table, sum_pairwise
from labelkit.data.gold import GoldLabels
from labelkit.data.votes import Votes


class AnswerEncoding(NamedTuple):
    """How a kind represents its answers.

    Attributes:
        classes: `AnswerHistory.classes`.
        width: The number of values that the model keeps per item.
        parse_gold: Converts the user's gold labels to numbers or sorted tuples, or raises `InputError`.
        encode_gold: Converts those to `GoldRows.values`.
    """

    classes: pd.Index
    width: int
    parse_gold: Callable[[pd.Series], pd.Index]
    encode_gold: Callable[[pd.Index], FloatArray]


@dataclass(frozen=True, eq=False)
class AnswerProblem:
    """Validated and aligned inputs.

    Attributes:
        history: The earlier batches, with this one appended as batch 0; None without `previous`.
        regression: None without features.
    """

    source: AnswerSource
    encoding: AnswerEncoding
    gold: GoldAnswers
    history: AnswerHistory | None
    regression: FeatureRegression | None
    notes: tuple[str, ...]

    @classmethod
    def from_inputs(
        cls,
        source: AnswerSource,
        encoding: AnswerEncoding,
        gold_labels: GoldLabels,
        history: AnswerHistory | None,
        regression: FeatureRegression | None,
    ) -> AnswerProblem:
        """Align the gold labels with the answers, and append the answers to the history.

        Args:
            source: This batch's answers.
            encoding: Parses and encodes the gold answers of the kind.
            gold_labels: The selected and the random gold labels.
            history: The earlier batches, or None. A repeated vote counts once, with its latest label.
            regression: The feature model, or None without features.
        """
        gold = GoldAnswers.from_source(source, gold_labels, encoding.parse_gold, encoding.encode_gold)
        notes = [*gold.notes, *(regression.notes if regression else ())]
        if history is not None:
            batch = AnswerHistory.from_batch(source, gold, encoding.classes, history)
            history, replaced_count = history.append_batch(batch)
            if replaced_count:
                notes.append(
                    f"This batch repeats or changes {replaced_count:,} of the earlier votes. Each counts once, "
                    "with its latest label."
                )
        return cls(source, encoding, gold, history, regression, tuple(notes))

    @property
    def has_gold(self) -> bool:
        """Whether this batch or an earlier one has gold."""
        has_earlier_gold = (
            self.history is not None and (self.history.records["annotator"] == GOLD_ANNOTATOR).any()
        )
        return bool(len(self.gold.items) or has_earlier_gold)

    def build_history(self) -> AnswerHistory | None:
        """Return the history of all batches so far, or None if it has no record."""
        history = self.history or AnswerHistory.from_batch(
            self.source, self.gold, self.encoding.classes, None
        )
        return history if len(history.records) else None

    def split_answers(self) -> Partitions[AnswerPartition]:
        """Return the partitions of this batch and of the earlier ones, whose other annotators have the last codes."""
        current, history = self.source.split_answers(self.encoding.width), self.history
        if history is None or not (earlier := self._split_earlier_batches(history)):
            return current
        current = current.map(partial(replace, annotator_count=len(history.annotators)))
        return BatchPartitions(current, InMemoryPartitions(earlier))

    def index_annotator_table(self, table: pd.DataFrame) -> pd.DataFrame:
        """Select this batch's annotators from `table`, by id, with `votes` for this batch only."""
        annotators = self.source.annotations.annotators
        table = table.iloc[: len(annotators)].set_axis(annotators)
        if self.history is None:
            return table
        vote_counts = self.source.split_answers().sum(AnswerPartition.count_votes_by_annotator)
        return table.assign(votes=vote_counts.round().astype(np.int64))

    def _split_earlier_batches(self, history: AnswerHistory) -> list[AnswerPartition]:
        records = history.records[history.records["batch"] > 0].sort_values(
            ["batch", "item_hash", "annotator"]
        )
        if records.empty:
            return []
        records = records.assign(item=records.groupby(["batch", "item_hash"]).ngroup())
        is_gold = records["annotator"] == GOLD_ANNOTATOR
        gold_items = records["item"][is_gold].to_numpy()
        gold_values = self.encoding.encode_gold(history.answers.take(records["label"][is_gold]))
        items = pd.Index(records.drop_duplicates("item")["item_hash"].to_numpy().view(np.int64))
        item, annotator, label, weight = (
            records[name][~is_gold].to_numpy() for name in ("item", "annotator", "label", "weight")
        )
        votes = Votes(
            item, annotator, label, weight, len(items), len(history.annotators), len(history.answers)
        )
        answers = history.answers.to_numpy() if history.answers.dtype.kind in "iuf" else history.answers
        partitions = []
        for partition in AnswerPartition.split_votes(votes, items, answers, self.encoding.width):
            entries = slice(*gold_items.searchsorted([partition.rows.start, partition.rows.stop]))
            gold = GoldRows(gold_items[entries] - partition.rows.start, gold_values[entries])
            partitions.append(replace(partition, stored_gold=gold))
        return partitions


@dataclass(frozen=True)
class BatchPartitions[Part](Partitions[Part]):
    """Statistics cover the `earlier` batches too. Tables cover only the `current` one, which may be on a cluster."""

    current: Partitions[Part]
    earlier: InMemoryPartitions[Part]

    def map[Result](self, step: Callable[[Part], Result]) -> BatchPartitions[Result]:
        return BatchPartitions(self.current.map(step), self.earlier.map(step))

    def sum[Result](self, statistic: Callable[[Part], Result]) -> Result:
        return sum_pairwise([self.current.sum(statistic), self.earlier.sum(statistic)])

    def map_and_sum[Result, Statistic](
        self, step: Callable[[Part], tuple[Result, Statistic]]
    ) -> tuple[BatchPartitions[Result], Statistic]:
        current, current_sum = self.current.map_and_sum(step)
        earlier, earlier_sum = self.earlier.map_and_sum(step)
        return BatchPartitions(current, earlier), sum_pairwise([current_sum, earlier_sum])

    def scan[State, Result](
        self,
        start: Callable[[], State],
        update: Callable[[State, Part], None],
        finish: Callable[[State], Result],
    ) -> Result:
        return self.current.scan(
            partial(self.earlier.scan, start, update, lambda state: state), update, finish
        )

    def zip[Result](self, other: Partitions[Result]) -> BatchPartitions[tuple[Part, Result]]:
        assert isinstance(other, BatchPartitions)
        return BatchPartitions(self.current.zip(other.current), self.earlier.zip(other.earlier))

    def concat_tables(self, build_table: Callable[[Part], Table]) -> Table:
        return self.current.concat_tables(build_table)

    def select_top_rows(
        self, build_table: Callable[[Part], pd.DataFrame], max_rows: int | None = None
    ) -> pd.DataFrame:
        return self.current.select_top_rows(build_table, max_rows)


def get_current_batch[Part](partitions: Partitions[Part]) -> Partitions[Part]:
    """Return `partitions` without those of earlier batches."""
    return partitions.current if isinstance(partitions, BatchPartitions) else partitions
