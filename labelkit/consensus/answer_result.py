"""The base classes of the results for ratings and label sets: error estimates, spot checks and the labeling queue."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from operator import methodcaller
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from labelkit.charts.display import Plottable, render_notebook_html
from labelkit.charts.specs import Chart, Intervals
from labelkit.consensus.annotators.verdicts import sort_worst_first, withhold_verdicts
from labelkit.consensus.answer_history import AnswerHistory
from labelkit.consensus.answer_problem import AnswerProblem
from labelkit.consensus.answers import AnswerPartition, AnswerSource, GoldAnswers, GoldRows
from labelkit.consensus.em import format_convergence_warning
from labelkit.consensus.planning.values import VoteValues
from labelkit.core.arrays import BoolArray, FloatArray
from labelkit.core.errors import InputError, format_count
from labelkit.core.partitions import Partitions, Table
from labelkit.core.progress import report_progress
from labelkit.correction.evidence import compute_item_keys
from labelkit.correction.queue import build_check_queue
from labelkit.data.annotations import Annotations
from labelkit.data.codes import find_indices
from labelkit.stats.sampling import (
    MAX_SAMPLE_ITEMS,
    SampleSums,
    build_sampling_rows,
    build_spot_check_table,
    compute_sampling_keys,
)

NO_OVERLAP_NOTE = (
    "No item has answers from two annotators, and none has gold, so certainty cannot be estimated."
)


@dataclass(frozen=True, eq=False)
class AnswerPosterior(ABC):
    """A partition's estimates. Only the tables substitute gold for them."""

    answers: AnswerPartition
    gold: GoldRows

    @abstractmethod
    def build_table(self) -> pd.DataFrame:
        """Return a table by item, with `label`, `certainty`, `votes` and `flagged` among its columns."""

    @abstractmethod
    def compute_expected_errors(self) -> FloatArray:
        """Return, by item, the expectation of `compute_errors` under the model."""

    @abstractmethod
    def compute_errors(self, gold: GoldRows) -> FloatArray:
        """Return the error of the estimate for each row of `gold`."""

    @abstractmethod
    def compute_vote_gain(self) -> FloatArray:
        """Return, by item, the expected reduction in squared error from one more answer."""

    @abstractmethod
    def compute_error_probability(self) -> FloatArray:
        """Return a score from 0 to 1 by item. An item is flagged from 0.5."""

    @abstractmethod
    def format_answers(self, votes: slice) -> list[str]:
        """Format the answers at the indices `votes` for display."""

    @property
    def has_no_gold(self) -> BoolArray:
        return ~self.gold.build_mask(len(self.answers))

    @abstractmethod
    def is_label_changed(self, other: Self) -> BoolArray:
        """Return, by item, whether `other` gives a different label, before gold."""

    @property
    def flagged(self) -> BoolArray:
        return self.has_no_gold & (self.compute_error_probability() >= 0.5)

    def _build_flagged_table(self, columns: dict[str, object]) -> pd.DataFrame:
        flags = {"votes": self.answers.vote_counts, "flagged": self.flagged, "gold": ~self.has_no_gold}
        return pd.DataFrame(columns | flags, self.answers.items)


class AnswerEstimate[PosteriorT: AnswerPosterior](NamedTuple):
    """The result of one fit. `measured` is False if no answer is comparable. See also `Ratings.gold_shift`."""

    posteriors: Partitions[PosteriorT]
    annotators: pd.DataFrame
    iteration_count: int
    converged: bool
    measured: bool
    gold_shift: float = 0.0
    notes: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False, repr=False)
class AnswerConsensus[PosteriorT: AnswerPosterior](Plottable):
    """The base of `Ratings` and `MultiLabel`. Tables are computed when they are first read."""

    _problem: AnswerProblem
    _fit: Callable[[AnswerProblem], AnswerEstimate[PosteriorT]]
    _estimate: AnswerEstimate[PosteriorT]

    @cached_property
    def history(self) -> AnswerHistory | None:
        """What `previous=` carries over to a later batch; None if no answer can be compared with anything."""
        return self._problem.build_history()

    @property
    def _source(self) -> AnswerSource:
        return self._problem.source

    @cached_property
    def _table(self) -> Table:
        return self._estimate.posteriors.concat_tables(methodcaller("build_table"))

    @property
    @abstractmethod
    def labels(self) -> Table:
        """By item, the consensus answer."""

    @property
    @abstractmethod
    def certainty(self) -> Table:
        """By item, the estimated probability that its label is correct."""

    @property
    def converged(self) -> bool:
        """Whether EM converged within its iteration limit."""
        return self._estimate.converged

    @property
    def n_iter(self) -> int:
        """The number of iterations."""
        return self._estimate.iteration_count

    @cached_property
    def n_items(self) -> int:
        """The number of items that have an answer."""
        return self._estimate.posteriors.sum(lambda posterior: len(posterior.answers))

    @property
    @report_progress("Assessing annotators")
    def annotators(self) -> pd.DataFrame:
        """Per annotator: estimated quality with its range, votes, the kind's own statistics, a verdict and its reason.

        The range covers sampling error under the model. It does not cover errors common to all annotators.
        """
        table = self._estimate.annotators
        return withhold_verdicts(table) if self._source.annotations.is_anonymous else table

    @property
    def notes(self) -> tuple[str, ...]:
        """Anything that a reader of the result should know."""
        convergence_warning = format_convergence_warning(self.n_iter)
        return (
            *self._problem.notes,
            *self._estimate.notes,
            *[NO_OVERLAP_NOTE] * (not self._estimate.measured),
            *[convergence_warning] * (not self.converged),
        )

    @property
    def verified(self) -> bool:
        """Whether `mean_error` and `error_range` come from a spot check."""
        return bool(self._problem.gold.is_sampled.any())

    @property
    def mean_error(self) -> float:
        """The mean absolute error of a score, or the proportion of label sets that are not exactly right.

        Unless `verified`, it is the model's estimate, which omits errors common to all annotators.
        """
        return self._error_interval[0]

    @property
    def error_range(self) -> tuple[float, float]:
        """The 95% interval of `mean_error`. It is NaN without `random_gold`: votes cannot bound common errors."""
        return self._error_interval[1:]

    @property
    def charts(self) -> dict[str, Chart]:
        """What `plot` can draw: "annotators"."""
        return build_annotator_chart(self.annotators) if self._estimate.measured else {}

    @report_progress("Ranking items")
    def next_to_label(self) -> pd.DataFrame:
        """Rank the items without gold by the value of one more answer.

        Returns:
            By item, the `value` of one more answer, as the expected reduction in squared error, and its `votes`.
        """
        queue, unvoted_items = (
            self._estimate.posteriors.select_top_rows(_build_queue_rows),
            self._source.annotations.unvoted_items,
        )
        if len(unvoted_items):
            queue = pd.concat(
                [pd.DataFrame({"value": queue["value"].max(), "votes": 0}, unvoted_items), queue]
            )
        return queue.rename_axis("item")

    def estimate_vote_values(self) -> VoteValues:
        """Estimate the gain of further answers, by item and by annotator, for `plan_votes`."""
        annotations = self._source.get_all_annotations()
        gains = self.next_to_label()["value"] / self._gain_unit
        quality = self.annotators["quality"].clip(lower=0)
        return VoteValues(
            annotations=annotations,
            item_gains=gains,
            new_item_gain=gains.max(),
            annotators=self.annotators.assign(efficiency=(quality**2 / (quality**2).mean()).fillna(1)),
            is_measured=self._estimate.measured,
        )

    @property
    def _gain_unit(self) -> float:
        """The decrease in squared error that counts as one corrected label."""
        return 1.0

    @property
    @abstractmethod
    def _max_error(self) -> float: ...

    @cached_property
    def _error_interval(self) -> tuple[float, float, float]:
        posteriors, gold = self._estimate.posteriors, self._problem.gold
        if not self.verified:
            expected = posteriors.sum(
                lambda posterior: float(posterior.compute_expected_errors() @ posterior.has_no_gold)
            )
            return expected / self.n_items if self._estimate.measured else np.nan, np.nan, np.nan
        # Each half of the sample is scored by a fit that excludes it.
        is_first_half, error_tables = compute_sampling_keys(gold.items, 1) < 0.5, []
        for is_held_out in (gold.is_sampled & is_first_half, gold.is_sampled & ~is_first_half):
            held_out_posteriors = self._fit(
                replace(self._problem, gold=gold.filter_items(~is_held_out))
            ).posteriors
            error_tables += held_out_posteriors.gather(
                partial(_compute_held_out_errors, gold.filter_items(is_held_out))
            )
        sample = pd.concat([rows for rows in error_tables if len(rows)])
        sums = posteriors.sum(partial(_compute_sample_sums, sample, gold.skipped))
        corrected_error = sample["error"].sum() / self.n_items
        value, low, high = (
            max(float(end) - corrected_error, 0.0) for end in sums.estimate_mean((0, self._max_error))
        )
        return value, low, high

    def _repr_html_(self) -> str:
        return render_notebook_html(
            repr(self), {"Lowest-quality annotators": sort_worst_first(self.annotators)}, self.notes
        )

    def __repr__(self) -> str:
        return f"{type(self).__name__}({format_count(self.n_items, 'item')})"


def resolve_history(previous: object, kind: str) -> AnswerHistory | None:
    """Return the history of the argument `previous`, or raise `InputError` if it has none for answers of `kind`."""
    if previous is None:
        return None
    history = previous.history if isinstance(previous, AnswerConsensus) else previous
    if history is None:
        raise InputError(
            "The previous batch has no estimates of annotator quality, so there is no history to reuse."
        )
    if isinstance(history, AnswerHistory) and history.kind != kind:
        raise InputError(f"previous has kind={history.kind!r}, but the votes have kind={kind!r}.")
    if not isinstance(history, AnswerHistory):
        raise InputError(
            f"previous must be a result or a history of kind={kind!r}; got {type(previous).__name__}."
        )
    return history


def apply_features[PosteriorT: AnswerPosterior](
    estimate: AnswerEstimate[PosteriorT], update: Callable[[], Partitions[PosteriorT] | None]
) -> AnswerEstimate[PosteriorT]:
    """Return `estimate` with the posteriors from `update`, unless it returns None, and a note on the outcome."""
    posteriors = estimate.posteriors
    if not estimate.measured:
        note = "The features were not used, because their weight relative to the answers cannot be estimated."
    elif (updated := update()) is None:
        note = "The features do not predict held-out answers, so the consensus uses only the answers."
    else:
        count = updated.zip(posteriors).sum(_count_changed_labels)
        note = f"The features predict held-out answers, and changed {format_count(count, 'label')}."
        posteriors = updated
    return estimate._replace(posteriors=posteriors, notes=(note,))


def build_annotator_chart(annotators: pd.DataFrame) -> dict[str, Chart]:
    """Return the chart of the quality intervals in the table `annotators`, under its name."""
    table = sort_worst_first(annotators).filter(like="quality").clip(0, 1)
    return {"annotators": Intervals.from_table(table, "quality", "Estimated quality, with its range")}


def get_estimate_and_gold[PosteriorT: AnswerPosterior](
    consensus: AnswerConsensus[PosteriorT],
) -> tuple[AnswerEstimate[PosteriorT], GoldAnswers]:
    """Return the internal estimate and the gold of `consensus`, for the audit."""
    return consensus._estimate, consensus._problem.gold


def get_annotations(consensus: AnswerConsensus[Any]) -> Annotations:
    """Return the votes from which `consensus` was estimated."""
    return consensus._source.annotations


def get_gold_mask(consensus: AnswerConsensus[Any]) -> BoolArray:
    """Return, by item, whether `consensus` has a gold label."""
    return np.concatenate(consensus._estimate.posteriors.gather(lambda posterior: ~posterior.has_no_gold))


def build_spot_check[PosteriorT: AnswerPosterior](
    consensus: AnswerConsensus[PosteriorT], seed: int
) -> pd.DataFrame:
    """Order the items for a random spot check.

    Args:
        consensus: Supplies the items and their gold answers.
        seed: Determines the order. Items of an earlier sample come first, and selected gold is omitted.

    Returns:
        At most `MAX_SAMPLE_ITEMS` rows by item, with the columns label and draw.
    """
    estimate, gold = get_estimate_and_gold(consensus)
    return build_spot_check_table(
        estimate.posteriors.select_top_rows(partial(_build_spot_check_rows, gold, seed), MAX_SAMPLE_ITEMS)
    )


def build_next_to_check(consensus: AnswerConsensus[Any], spot_check: pd.DataFrame) -> pd.DataFrame:
    """Mix the next draws of `spot_check` into the items without gold, as `Consensus.next_to_check` does."""
    estimate, gold = get_estimate_and_gold(consensus)
    ranked = estimate.posteriors.select_top_rows(_build_gain_rows)
    return build_check_queue(ranked, spot_check, int(gold.is_sampled.sum()), len(gold.items))


def count_corrected_labels(consensus: AnswerConsensus[Any]) -> int:
    """Count the items without gold whose label differs from that of a fit without this batch's gold."""
    estimate, gold = get_estimate_and_gold(consensus)
    if not len(gold.items):
        return 0
    no_gold = gold.filter_items(np.zeros(len(gold.items), dtype=bool))
    uncorrected = consensus._fit(replace(consensus._problem, gold=no_gold))
    return estimate.posteriors.zip(uncorrected.posteriors).sum(_count_changed_labels)


def _count_changed_labels(pair: tuple[AnswerPosterior, AnswerPosterior]) -> int:
    return int((pair[0].has_no_gold & pair[0].is_label_changed(pair[1])).sum())


def _build_gain_rows(posterior: AnswerPosterior) -> pd.DataFrame:
    items = posterior.answers.items
    columns = {
        "gain": np.nan_to_num(posterior.compute_error_probability()) + 1e-9 * compute_item_keys(items),
        "error_probability": 1 - posterior.build_table()["certainty"].to_numpy(),
    }
    return pd.DataFrame(columns, items)[posterior.has_no_gold]


def _build_spot_check_rows(gold: GoldAnswers, seed: int, posterior: AnswerPosterior) -> pd.DataFrame:
    items = posterior.answers.items
    indices = find_indices(gold.items, items)
    is_sampled = np.append(gold.is_sampled, False)[indices] | items.isin(gold.skipped)
    labels = pd.Index(posterior.build_table()["label"]) if is_sampled.any() else pd.RangeIndex(len(items))
    return build_sampling_rows(
        items, labels, np.where(indices >= 0, np.arange(len(items)), -1), is_sampled, seed
    )


def _build_queue_rows(posterior: AnswerPosterior) -> pd.DataFrame:
    answers = posterior.answers
    return pd.DataFrame(
        {"value": posterior.compute_vote_gain(), "votes": answers.vote_counts}, answers.items
    )[posterior.has_no_gold]


def _compute_held_out_errors(held_out_gold: GoldAnswers, posterior: AnswerPosterior) -> pd.DataFrame:
    gold_rows = held_out_gold.select_items(posterior.answers.items)
    columns = {
        "error": posterior.compute_errors(gold_rows),
        "expected": posterior.compute_expected_errors()[gold_rows.rows],
    }
    return pd.DataFrame(columns, posterior.answers.items[gold_rows.rows])


def _compute_sample_sums(sample: pd.DataFrame, skipped: pd.Index, posterior: AnswerPosterior) -> SampleSums:
    items = posterior.answers.items
    indices = find_indices(sample.index, items)
    error, expected = (sample[name].to_numpy()[indices] for name in ("error", "expected"))
    is_sampled = indices >= 0
    expected = np.where(is_sampled, expected, posterior.compute_expected_errors())
    return SampleSums.from_values(
        error * is_sampled, expected, ~posterior.has_no_gold, is_sampled | items.isin(skipped)
    )
