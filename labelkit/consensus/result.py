"""`Consensus`: a method's estimate under the user's own ids, in memory or on a cluster."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy import sparse

from labelkit.charts.display import Plottable, render_notebook_html
from labelkit.charts.specs import Chart, Curve, Heatmap, Histogram, Intervals
from labelkit.consensus.active_learning import build_labeling_queue
from labelkit.consensus.annotators.config import CopyingConfig, TrendConfig
from labelkit.consensus.annotators.copying import find_copying
from labelkit.consensus.annotators.history import History
from labelkit.consensus.annotators.overlap import BatchOverlap
from labelkit.consensus.annotators.quality import assess_annotators
from labelkit.consensus.annotators.trend import compute_trend_columns
from labelkit.consensus.annotators.verdicts import (
    QUALITY_AXIS_LABEL,
    UNINFORMATIVE_VERDICTS,
    sort_worst_first,
    withhold_verdicts,
)
from labelkit.consensus.annotators.vote_records import VoteRecords
from labelkit.consensus.auto.method import Auto, AutoEstimate
from labelkit.consensus.base import Estimate, Method, Problem, get_posteriors
from labelkit.consensus.columns import ColumnCounts, sparsify_counts
from labelkit.consensus.gold import GoldItems
from labelkit.consensus.methods.majority import is_tied
from labelkit.consensus.partition import VotePartition
from labelkit.consensus.planning.values import VoteValues, estimate_class_vote_values
from labelkit.consensus.posterior import Posterior
from labelkit.consensus.verification import (
    Verification,
    build_corrected_rows,
    build_posterior_gain_rows,
    build_spot_check_rows,
    count_label_changes,
    estimate_error_count,
)
from labelkit.core.arrays import BoolArray, FloatArray, IntArray, take_per_row
from labelkit.core.errors import InputError, format_count, format_values
from labelkit.core.partitions import Partitions, Table
from labelkit.core.progress import report_progress
from labelkit.correction.progress import CheckProgress, ErrorRate, estimate_next_batch
from labelkit.correction.queue import build_check_queue
from labelkit.data.annotations import Annotations
from labelkit.data.codes import find_indices, to_index
from labelkit.stats.calibration import build_calibration_table
from labelkit.stats.sampling import (
    MAX_SAMPLE_ITEMS,
    MIN_RANDOM_SAMPLE_SIZE,
    build_spot_check_table,
    compute_required_sample_size,
)


@dataclass(frozen=True, eq=False, repr=False)
class Consensus(Plottable):
    """The result of `aggregate`. Tables are computed when they are first read.

    Annotators and the error rate are always estimated by the default model, whichever method chose the
    labels.

    Attributes:
        notes: Anything that a reader of the result should know.

    Examples:
        >>> import labelkit as lk
        >>> result = lk.aggregate(lk.Annotations.from_wide([["oak", "oak", "elm"], ["elm", "elm", "elm"]]))
        >>> result.labels.tolist(), result.probabilities.shape
        (['oak', 'elm'], (2, 2))
    """

    _method: Method
    _problem: Problem
    _estimate: Estimate
    notes: tuple[str, ...]
    _overlap: BatchOverlap | None = None

    @property
    def method(self) -> str:
        """The method's name."""
        return self._method.name

    @property
    def converged(self) -> bool:
        """Whether the method converged before its iteration limit."""
        return self._estimate.converged

    @property
    def n_iter(self) -> int:
        """The number of iterations."""
        return self._estimate.n_iter

    @property
    def classes(self) -> pd.Index:
        """The sorted classes."""
        return self._problem.classes

    @property
    def n_items(self) -> int:
        """The number of items that have a vote."""
        return self._problem.totals.item_count

    @property
    def annotations(self) -> Annotations:
        """The votes, where they are in memory."""
        return self._problem.source.get_all_annotations()

    @property
    def other_items(self) -> pd.Index:
        """Items that have features or probabilities but no vote."""
        predictor = self._problem.predictor
        return self._problem.gold_labels.items[:0] if predictor is None else predictor.other_items

    @cached_property
    def labels(self) -> Table:
        """The consensus label of each item that has a vote."""
        return self._build_item_series("label", partial(_decode_labels, self.classes))

    @cached_property
    def certainty(self) -> Table:
        """By item, the probability that its label is right; missing if the votes have no reference."""
        return self._build_item_series("certainty", partial(compute_certainty, self._estimate.measured))

    @cached_property
    def probabilities(self) -> Table:
        """Items × classes."""
        return self._posteriors.concat_tables(partial(build_probability_table, self.classes))

    @cached_property
    def tied(self) -> Table:
        """By item, whether two classes share its highest vote count."""
        return self._build_item_series("tied", lambda posterior: is_tied(posterior.partition.count_votes()))

    @property
    def dissent(self) -> Table:
        """By item, the proportion of votes that differ from its label, without those of spammers and adversaries."""
        return self._build_item_series("dissent", partial(_compute_dissent, self._is_non_spammer))

    @property
    def priors(self) -> pd.Series:
        """The class prior of the method's model."""
        priors = self._estimate.priors
        if priors is None:
            priors = (
                self._posteriors.sum(lambda posterior: posterior.probabilities.sum(axis=0)) / self.n_items
            )
        return pd.Series(priors, self.classes, name="prior")

    @property
    def verified(self) -> bool:
        """Whether `error_range` and the bounds in `shares` are 95% intervals from a random sample of gold labels."""
        return self.n_checked > 0

    @property
    def n_checked(self) -> int:
        """The size of that sample."""
        return self._problem.totals.random_gold_count

    @property
    def error_rate(self) -> float:
        """The estimated proportion of wrong labels; NaN if the votes have no reference.

        Unless `verified`, it omits errors common to all annotators, and so is usually too low.
        """
        if self.verified:
            return float(self._verification.error_rate.value)
        return self._expected_error_count / self.n_items

    @property
    def error_range(self) -> tuple[float, float]:
        """Bounds on the proportion of wrong labels: a 95% interval if `verified`.

        Votes alone bound nothing, so it is otherwise 0 to the proportion of items without gold, which is 1 if
        there is no gold. It is NaN where `error_rate` is.
        """
        if self.verified:
            rate = ErrorRate(*map(float, self._verification.error_rate))
            return rate[1:] if self._uncorrected_posteriors is None else rate.widen_for_correction()[1:]
        if self._auto_estimate is None:
            return np.nan, np.nan
        return 0.0, 1 - self._problem.totals.gold_count / self.n_items

    @cached_property
    def shares(self) -> pd.DataFrame:
        """By class, its estimated `share` of the items. `low` and `high` are bounds, as in `error_range`."""
        if self.verified:
            share, low, high = self._uncorrected_verification.class_proportions
        else:
            share = (
                self._reference_posteriors.sum(lambda rows: rows.probabilities.sum(axis=0, dtype=np.float64))
                / self.n_items
            )
            gold_counts = self._problem.partitions.sum(_count_gold_labels)
            low = gold_counts / self.n_items + self.error_range[0]
            high = gold_counts / self.n_items + self.error_range[1]
        return pd.DataFrame({"share": share, "low": low, "high": high}, self.classes)

    @cached_property
    def spot_check(self) -> pd.DataFrame:
        """Up to 100,000 items in a random order, with a `label` to fill in from the top and pass as `random_gold`."""
        rows = partial(build_spot_check_rows, self.classes, self._problem.seed)
        return build_spot_check_table(self._posteriors.select_top_rows(rows, MAX_SAMPLE_ITEMS))

    @cached_property
    @report_progress("Ranking items")
    def next_to_check(self) -> pd.DataFrame:
        """The items without gold, the most useful check first. Fill in `label` from the top, and pass it as `gold`.

        Rows with a `draw` continue the random sample. `gain` is the value of a check, from 0 to 1, and
        `error_probability` that of the item's current label.
        """
        ranked = self._reference_posteriors.select_top_rows(build_posterior_gain_rows)
        return build_check_queue(ranked, self.spot_check, self.n_checked, self._problem.totals.gold_count)

    @cached_property
    def progress(self) -> CheckProgress:
        """What the gold labels have corrected, and whether more checks are likely to find errors."""
        uncorrected = self._uncorrected_posteriors
        before = self._held_out_posteriors if uncorrected is None else uncorrected
        fixed_count, corrected_count = before.zip(self._posteriors).sum(count_label_changes)
        error_before = error_after = None
        if self.n_checked >= MIN_RANDOM_SAMPLE_SIZE:
            errors = self._uncorrected_verification.errors
            error_before = ErrorRate(*map(float, errors.estimate_mean()))
            error_after = ErrorRate(self.error_rate, *self.error_range)
        batch_size, expected_fix_count = estimate_next_batch(self.next_to_check)
        return CheckProgress(
            gold_count=self._problem.totals.gold_count,
            fixed_count=int(fixed_count),
            corrected_count=0 if uncorrected is None else int(corrected_count),
            error_before=error_before,
            error_after=error_after,
            next_batch_size=batch_size,
            expected_fix_count=expected_fix_count,
        )

    def checks_needed(self, width: float = 0.1) -> int:
        """Estimate how many more random gold labels would narrow `error_range` to `width`, a proportion."""
        unlabeled_count = self.n_items - self._problem.totals.gold_count + self.n_checked
        return compute_required_sample_size(
            width, self.error_rate, self.error_range, self.n_checked, unlabeled_count
        )

    @cached_property
    @report_progress("Assessing annotators")
    def annotators(self) -> pd.DataFrame:
        """Per annotator: votes, estimated quality and accuracy, worst class, verdict and reason.

        `quality` is balanced accuracy, the mean over classes of recall. `agreement` is the
        proportion of their votes that match the consensus, and `gold_accuracy` that of their `gold_votes` that
        match gold.

        The `_low` and `_high` columns cover sampling error, not errors common to all annotators. Only where
        `verified` is true, which takes 20 votes in a random sample, does `accuracy` have a 95% interval.
        """
        problem, annotators = self._problem, self._problem.source.annotations.annotators
        vote_counts = (problem.columns.annotator_indicator @ problem.totals.column_weights)[: len(annotators)]
        matching = self._posteriors.sum(
            lambda posterior: posterior.partition.votes.count_matching_votes(posterior.labels)
        )
        table = assess_annotators(self._auto_estimate, annotators, self.classes)
        if self._auto_estimate is None or self._overlap is None:
            table = table.assign(trend=None)
        else:
            trend = compute_trend_columns(
                self._auto_estimate, self._overlap, self._vote_records, len(annotators), TrendConfig()
            )
            table = table.assign(**trend)
        table.insert(3, "votes", vote_counts.round().astype(np.int64))
        columns: dict[str, Any] = {"gold_accuracy": np.nan, "gold_votes": 0, "verified": False}
        if problem.totals.gold_count:
            columns = self._verification.compute_annotator_columns(table)
        agreement = matching[: len(annotators)] / vote_counts
        table = table.assign(agreement=agreement, **columns, **self._estimate.annotator_columns)
        return withhold_verdicts(table) if problem.source.annotations.is_anonymous else table

    def confusion(self, annotator: Hashable) -> pd.DataFrame:
        """Return P(given label | true class) for the id `annotator`, with a row per true class."""
        annotators, confusion = self._problem.annotators, self._estimate.confusion
        code = int(find_indices(annotators, to_index([annotator]))[0])
        if code < 0:
            raise InputError(f"{annotator!r} is not among the annotators: {format_values(annotators)}.")
        if confusion is None and self._auto_estimate is not None:
            confusion = self._auto_estimate.annotators[0].compute_confusion
        return self._build_class_matrix(np.nan if confusion is None else confusion(code))

    @cached_property
    def crowd_confusion(self) -> pd.DataFrame:
        """The expected votes by true class and label given, without those of spammers and adversaries."""
        columns = self._problem.columns
        non_spammer_mask = sparse.diags_array(self._is_non_spammer[columns.annotator].astype(np.float64))
        return self._build_class_matrix(columns.sum_confusion_counts(non_spammer_mask @ self._expected_votes))

    @cached_property
    def confusion_counts(self) -> pd.DataFrame:
        """All annotators at once: annotator, true, given, and the expected votes where they reach a half."""
        columns, cells = self._problem.columns, sparsify_counts(self._expected_votes, 0.4)[:, :-1].tocoo()
        column, true, votes = (values[cells.data >= 0.5] for values in (*cells.coords, cells.data))
        names = {
            "annotator": self._problem.annotators.take(columns.annotator[column]),
            "true": self.classes.take(true),
            "given": self.classes.take(columns.label[column]),
        }
        return pd.DataFrame(names | {"votes": votes.round(1)})

    @cached_property
    @report_progress("Detecting copied votes")
    def copying(self) -> pd.DataFrame:
        """Annotator pairs whose agreement, including on wrong answers, far exceeds what their skills imply."""
        pairs = (
            find_copying(self._problem, CopyingConfig())
            if self._auto_estimate is None
            else self._auto_estimate.copying
        )
        return pairs.build_table(self._problem.annotators)

    @cached_property
    def doubtful_gold(self) -> pd.DataFrame:
        """By item: gold labels that the votes strongly contradict, with the class `suggested` and its `certainty`."""
        return GoldItems.from_posteriors(self._reference_posteriors).find_contradicted_labels(self.classes)

    @cached_property
    def calibration(self) -> pd.DataFrame | None:
        """Accuracy by certainty on the random sample, each item predicted without its gold label. None without one."""
        if not (self.verified and self._estimate.measured):
            return None
        gold = GoldItems.from_posteriors(self._held_out_posteriors, random_sample_only=True)
        return build_calibration_table(gold.certainty, gold.predicted == gold.label)

    @cached_property
    def history(self) -> History | None:
        """What this and earlier batches showed about the annotators."""
        if self._auto_estimate is None:
            return None
        earlier = self._problem.history
        if earlier is None:
            return replace(self._auto_estimate.history, records=self._vote_records)
        records = earlier.records.append_batch(self._vote_records)
        return replace(self._auto_estimate.history, batch_hashes=earlier.batch_hashes, records=records)

    @property
    def charts(self) -> dict[str, Chart]:
        """What `plot` can draw: "certainty", "annotators", "confusion" and, if `verified`, "calibration"."""
        if self._auto_estimate is None:
            return {}
        certainty = partial(compute_certainty, self._estimate.measured)
        charts: dict[str, Chart] = {
            "certainty": self._posteriors.sum(
                lambda rows: Histogram.from_values(pd.Series(certainty(rows)), "Certainty")
            ),
            "annotators": Intervals.from_table(
                sort_worst_first(self.annotators), "quality", QUALITY_AXIS_LABEL
            ),
            "confusion": Heatmap.from_matrix(self.crowd_confusion, "True class", "Vote (without spammers)"),
        }
        if self.calibration is not None:
            charts["calibration"] = Curve.from_calibration(self.calibration)
        return charts

    @report_progress("Ranking items")
    def next_to_label(self, method: Literal["gain", "activelab"] = "gain") -> pd.DataFrame:
        """Rank the items without gold, with or without votes, by the value of one more vote.

        Args:
            method: "gain" is the expected decrease in Brier score. "activelab" is 1 − ActiveLab's score, and
                needs features or probabilities.

        Returns:
            By item, the `value` of one more vote and its `votes` so far.
        """
        if method not in ("gain", "activelab"):
            raise InputError(f'method must be "gain" or "activelab", not {method!r}.')
        return build_labeling_queue(
            self._problem, self._reference_posteriors, self._auto_estimate, self.other_items, method
        )

    def estimate_vote_values(self) -> VoteValues:
        """Estimate the gain of further votes, by item and by annotator, for `plan_votes`."""
        return estimate_class_vote_values(
            self.annotations, self.next_to_label(), self.annotators, self._auto_estimate
        )

    @cached_property
    def _posteriors(self) -> Partitions[Posterior]:
        return get_posteriors(self._estimate, self._problem)

    @cached_property
    def _auto_estimate(self) -> AutoEstimate | None:
        """None if the votes have no reference."""
        estimate = self._estimate if isinstance(self._method, Auto) else Auto().estimate(self._problem)
        return estimate if isinstance(estimate, AutoEstimate) else None

    @property
    def _reference_posteriors(self) -> Partitions[Posterior]:
        return self._posteriors if self._auto_estimate is None else self._auto_estimate.probabilities

    @cached_property
    def _vote_records(self) -> VoteRecords:
        """The votes that this batch added to the history: all, or those on gold if the rest have no reference."""
        assert self._auto_estimate is not None
        earlier, vote_count = self._problem.history, float(self._problem.totals.column_weights.sum())
        added_count = self._auto_estimate.history.counts.sum() - (
            0 if earlier is None else earlier.counts.sum()
        )
        return VoteRecords.from_posteriors(
            self._reference_posteriors, vote_count, gold_only=added_count < 0.99 * vote_count
        )

    @cached_property
    def _held_out_posteriors(self) -> Partitions[Posterior]:
        """Posteriors that exclude each gold item's label. Methods other than `Auto` are refitted without gold."""
        if isinstance(self._method, Auto):
            return self._posteriors
        without_gold = self._problem.without_gold()
        pairs = self._posteriors.zip(get_posteriors(self._method.estimate(without_gold), without_gold))
        return pairs.map(lambda pair: pair[0].replace_gold_rows(pair[1]))

    @property
    def _uncorrected_posteriors(self) -> Partitions[Posterior] | None:
        """None unless the labels were corrected from gold labels."""
        return self._estimate.uncorrected if isinstance(self._estimate, AutoEstimate) else None

    @cached_property
    def _uncorrected_verification(self) -> Verification:
        """With predictions that were not fitted to the sample, which would make an interval too narrow."""
        if (posteriors := self._uncorrected_posteriors) is None:
            return self._verification
        # They were fitted without the random sample, so its labels come from the final partitions.
        posteriors = posteriors.zip(self._posteriors).map(
            lambda pair: replace(pair[0], partition=pair[1].partition)
        )
        return posteriors.zip(posteriors).sum(Verification.from_posteriors)

    @cached_property
    def _verification(self) -> Verification:
        posteriors = self._held_out_posteriors if self.verified else self._posteriors
        return posteriors.zip(self._reference_posteriors).sum(Verification.from_posteriors)

    @cached_property
    def _expected_error_count(self) -> float:
        if self._auto_estimate is None:
            return np.nan
        return self._posteriors.zip(self._reference_posteriors).sum(lambda pair: estimate_error_count(*pair))

    @cached_property
    def _is_non_spammer(self) -> BoolArray:
        """Per annotator of the problem, whether they are in this batch and neither spammer nor adversarial."""
        is_non_spammer = ~self.annotators["verdict"].isin(UNINFORMATIVE_VERDICTS).to_numpy()
        return np.pad(is_non_spammer, (0, len(self._problem.annotators) - len(is_non_spammer)))

    @cached_property
    def _expected_votes(self) -> ColumnCounts:
        return self._reference_posteriors.sum(Posterior.compute_expected_counts).votes

    def _build_item_series(self, name: str, values: Callable[[Posterior], Any]) -> Table:
        return self._posteriors.concat_tables(
            lambda rows: pd.Series(values(rows), rows.partition.items, name=name)
        )

    def _build_class_matrix(self, values: FloatArray | float) -> pd.DataFrame:
        return pd.DataFrame(values, self.classes.rename("true"), self.classes.rename("given"))

    def _repr_html_(self) -> str:
        certainty = partial(compute_certainty, self._estimate.measured)
        labels = partial(_decode_labels, self.classes)
        least_certain = self._posteriors.select_top_rows(
            lambda rows: pd.DataFrame(
                {"error_probability": 1 - certainty(rows), "label": labels(rows)}, rows.partition.items
            ),
            10,
        )
        tables = {
            "Least certain items": least_certain[["label"]].assign(
                certainty=1 - least_certain["error_probability"]
            ),
            "Lowest-quality annotators": sort_worst_first(self.annotators)[
                ["quality", "votes", "verdict", "reason"]
            ],
        }
        return render_notebook_html(repr(self), tables, self.notes)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.method}: {format_count(self.n_items, 'item')})"


def get_posteriors_with_reference(
    consensus: Consensus,
) -> tuple[Partitions[tuple[Posterior, Posterior]], AutoEstimate | None]:
    """Return the method's posteriors paired with the default model's, and the default model's estimate."""
    return consensus._posteriors.zip(consensus._reference_posteriors), consensus._auto_estimate


def find_corrected_items(consensus: Consensus, max_count: int) -> pd.Index:
    """Return up to `max_count` of the items that `progress.corrected_count` counts, highest error probability first."""
    if (uncorrected := consensus._uncorrected_posteriors) is None:
        return pd.Index([])
    return uncorrected.zip(consensus._posteriors).select_top_rows(build_corrected_rows, max_count).index


def is_measured(consensus: Consensus) -> bool:
    """Test whether the probabilities of `consensus` estimate certainty, rather than repeat the votes."""
    return consensus._estimate.measured


def compute_certainty(measured: bool, posterior: Posterior) -> FloatArray:
    """Compute each label's probability under `posterior`: 1 for gold, and all NaN unless `measured`."""
    certainty = np.where(
        posterior.partition.gold >= 0, 1, take_per_row(posterior.probabilities_before_gold, posterior.labels)
    )
    return certainty if measured else np.full(len(certainty), np.nan)


def build_probability_table(classes: pd.Index, posterior: Posterior) -> pd.DataFrame:
    """Wrap the probabilities of `posterior` in a DataFrame of items × `classes`, without a copy."""
    return pd.DataFrame(posterior.probabilities, posterior.partition.items, classes, copy=False)


def _decode_labels(classes: pd.Index, posterior: Posterior) -> pd.Index:
    return classes.take(posterior.labels)


def _count_gold_labels(partition: VotePartition) -> IntArray:
    return np.bincount(partition.gold[partition.gold >= 0], minlength=partition.columns.class_count)


def _compute_dissent(is_non_spammer: BoolArray, posterior: Posterior) -> FloatArray:
    votes = posterior.partition.votes
    weight = votes.weight * is_non_spammer[votes.annotator]
    totals = np.bincount(votes.item, weight)
    differing = np.bincount(votes.item, weight * (votes.label != posterior.labels[votes.item]))
    return np.asarray(differing / np.where(totals > 0, totals, np.nan))
