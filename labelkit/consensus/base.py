"""The input and output types of every consensus method."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np
import pandas as pd

from labelkit.consensus.annotators.history import History
from labelkit.consensus.columns import VoteColumns
from labelkit.consensus.partition import GoldCodes, VotePartition, override_with_gold, partition_votes
from labelkit.consensus.posterior import Posterior
from labelkit.consensus.predictors import Predictor
from labelkit.core.arrays import FloatArray, IntArray, normalize_rows
from labelkit.core.errors import InputError
from labelkit.core.partitions import InMemoryPartitions, Partitions
from labelkit.data.annotations import Annotations
from labelkit.data.votes import Votes


class InputCounts(NamedTuple):
    """Answers, those of them that share a vote with another, and items whose labels were all empty."""

    answer_count: int
    repeat_count: int
    unvoted_item_count: int

    @classmethod
    def from_annotations(cls, annotations: Annotations) -> InputCounts:
        """Count the answers, repeats and unvoted items of `annotations`."""
        answer_count, unvoted_count = len(annotations), len(annotations.all_items) - len(annotations.items)
        return cls(answer_count, answer_count - round(annotations.votes.weight.sum()), unvoted_count)


@dataclass(frozen=True, eq=False)
class VoteSource:
    """Votes in memory. The subclass for a cluster has only one vote of each column in `annotations`."""

    annotations: Annotations
    is_in_memory = True

    @property
    def counts(self) -> InputCounts:
        return InputCounts.from_annotations(self.annotations)

    def get_all_annotations(self) -> Annotations:
        """Return `annotations`, or raise `InputError` if the votes are on a cluster."""
        if not self.is_in_memory:
            raise InputError("The votes of this result are on the cluster, and this needs them in memory.")
        return self.annotations

    def sample_annotations(self) -> tuple[Annotations, tuple[str, ...]]:
        """Return as many votes as fit in memory, with a note if they are a sample."""
        return self.annotations, ()

    def find_labelled_items(self, labels: Iterable[Any]) -> pd.Index:
        """Return item ids that include every voted item in one of the gold tables `labels`."""
        return self.annotations.items

    def split_votes(
        self, columns: VoteColumns, column: IntArray, gold_labels: GoldCodes
    ) -> Partitions[VotePartition]:
        """Split the votes into partitions of consecutive items.

        Args:
            columns: The distinct (annotator, label) pairs.
            column: Per vote of `annotations`, its index in `columns`.
            gold_labels: The gold codes of the items from `find_labelled_items`.
        """
        return InMemoryPartitions(partition_votes(self.annotations.votes, columns, column, gold_labels))


class VoteTotals(NamedTuple):
    """Item counts, and the total vote weight of each column.

    `pair_count` counts ordered pairs of votes on one item, and `paired_vote_sum` sums that item's votes over them.
    """

    item_count: int
    gold_count: int
    random_gold_count: int
    overlapped_count: int
    column_weights: FloatArray
    pair_count: float
    paired_vote_sum: float


@dataclass(frozen=True, eq=False)
class Problem:
    """The input of a consensus method: coded votes, gold labels, model probabilities and history.

    Items, annotators and classes are numbered from 0, in the order of the result's tables. A method reads either
    `votes`, `counts`, `gold` and `models`, or else `partitions`, in which case it can also run on Dask.

    Examples:
        >>> import labelkit as lk
        >>> class LastVote:
        ...     name = "last"
        ...     def estimate(self, problem):
        ...         last = problem.votes.label[problem.votes.starts[1:] - 1]
        ...         return lk.Estimate(problem.counts / problem.counts.sum(axis=1, keepdims=True), labels=last)
        >>> votes = lk.Annotations.from_wide([["oak", "oak", "elm"]])
        >>> lk.aggregate(votes, LastVote()).labels.tolist()
        ['elm']
    """

    source: VoteSource
    gold_labels: GoldCodes
    predictor: Predictor | None = None
    history: History | None = None
    seed: int = 0

    @property
    def classes(self) -> pd.Index:
        return self.source.annotations.classes

    @property
    def annotators(self) -> pd.Index:
        """The annotators of these votes, followed by those who occur only in earlier batches."""
        return self.source.annotations.annotators if self.history is None else self.history.annotators

    @property
    def votes(self) -> Votes:
        """Arrays `item`, `annotator`, `label` and `weight`, sorted by item. `starts` says where each item begins."""
        if not self.source.is_in_memory:
            raise InputError("This method does not run on Dask. Choose auto, majority or dawid-skene.")
        return self.source.annotations.votes

    @property
    def gold(self) -> IntArray:
        """The gold class of each item, or -1."""
        return self.gold_labels.gold

    @cached_property
    def counts(self) -> FloatArray:
        """Items × classes: the votes for each class."""
        counts = self.votes.count_by_item_and_class()
        return counts.round(9, out=counts)

    @property
    def models(self) -> list[FloatArray]:
        """Each model's out-of-fold probabilities, items × classes. Empty without features or `pred_probs`."""
        return [rows[: self.votes.item_count] for rows in self.predictions]

    @cached_property
    def predictions(self) -> list[FloatArray]:
        """As `models`, with further rows for items that have no vote. Training uses the vote proportions."""
        return (
            []
            if self.predictor is None
            else self.predictor(override_with_gold(normalize_rows(self.counts), self.gold))
        )

    @property
    def columns(self) -> VoteColumns:
        return self._columns_and_partitions[0]

    @property
    def partitions(self) -> Partitions[VotePartition]:
        return self._columns_and_partitions[1]

    @cached_property
    def totals(self) -> VoteTotals:
        return self.partitions.sum(_compute_totals)

    def without_gold(self) -> Problem:
        """Return the problem without any gold label."""
        return replace(self, gold_labels=GoldCodes.from_unlabelled_items(self.gold_labels.items))

    def without_sample(self) -> Problem:
        """Return the problem without the gold labels of the random sample."""
        items, gold, is_sampled = self.gold_labels
        return replace(
            self, gold_labels=GoldCodes(items, np.where(is_sampled, -1, gold), np.zeros_like(is_sampled))
        )

    @cached_property
    def _columns_and_partitions(self) -> tuple[VoteColumns, Partitions[VotePartition]]:
        votes = self.source.annotations.votes
        annotator, label = votes.annotator, votes.label
        if self.history is not None:
            earlier = self.history.columns
            annotator, label = np.append(annotator, earlier.annotator), np.append(label, earlier.label)
        columns, column = VoteColumns.factorize_pairs(
            annotator, label, len(self.annotators), votes.class_count
        )
        return columns, self.source.split_votes(columns, column, self.gold_labels)


def _compute_totals(partition: VotePartition) -> VoteTotals:
    column_weights = np.bincount(partition.column, partition.fractions, len(partition.columns))
    masks = partition.gold >= 0, partition.is_sampled & (partition.gold >= 0), partition.is_overlapped
    gold_count, random_gold_count, overlapped_count = (int(mask.sum()) for mask in masks)
    vote_counts = partition.vote_counts.astype(np.float64)
    pair_counts = vote_counts * (vote_counts - 1)
    return VoteTotals(
        len(partition),
        gold_count,
        random_gold_count,
        overlapped_count,
        column_weights.astype(np.float64),
        float(pair_counts.sum()),
        float(pair_counts @ vote_counts),
    )


@dataclass(frozen=True, eq=False)
class Estimate:
    """The output of a consensus method. Gold labels override it afterwards.

    Attributes:
        probabilities: Items × classes; or a `Posterior` for each of the problem's partitions.
        labels: The chosen classes, where they are not the most probable.
        priors: The class prior, if the method estimates one.
        measured: False where the probabilities only repeat the votes, and so are no measure of certainty.
        converged: Whether the method converged before its iteration limit.
        n_iter: The number of iterations.
        confusion: Gives an annotator's true × given matrix, where the method has its own.
        annotator_columns: The method's own statistics for each annotator.
        notes: Anything that a reader of the result should know.

    Examples:
        >>> import numpy as np, labelkit as lk
        >>> lk.Estimate(np.array([[0.9, 0.1]])).converged
        True
    """

    probabilities: FloatArray | Partitions[Posterior]
    labels: IntArray | None = None
    priors: FloatArray | None = None
    measured: bool = True
    converged: bool = True
    n_iter: int = 0
    confusion: Callable[[int], FloatArray] | None = None
    annotator_columns: Mapping[str, FloatArray] = field(default_factory=dict)
    notes: tuple[str, ...] = ()


@runtime_checkable
class Method(Protocol):
    """A consensus method with its options."""

    @property
    def name(self) -> str: ...

    def estimate(self, problem: Problem) -> Estimate:
        """Estimate the class probabilities of the items of `problem`."""


def get_posteriors(estimate: Estimate, problem: Problem) -> Partitions[Posterior]:
    """Return the probabilities of `estimate` as one `Posterior` per partition of `problem`."""
    if isinstance(estimate.probabilities, Partitions):
        return estimate.probabilities
    table, labels = np.asarray(estimate.probabilities), estimate.labels
    if table.shape != (shape := (problem.votes.item_count, len(problem.classes))):
        raise InputError(
            f"The method's probabilities have the shape {table.shape}, not items × classes, {shape}."
        )
    return problem.partitions.map(
        lambda partition: Posterior(
            partition, table[partition.rows], None if labels is None else labels[partition.rows]
        )
    )
