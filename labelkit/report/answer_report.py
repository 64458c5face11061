"""The `KindReport` of an `AnswerConsensus`, which ratings and label sets specialize."""

from abc import abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from types import MappingProxyType
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd

from labelkit.charts.specs import Chart, Histogram, truncate_middle
from labelkit.consensus.answer_result import (
    AnswerConsensus,
    AnswerPosterior,
    build_next_to_check,
    build_spot_check,
    count_corrected_labels,
    get_estimate_and_gold,
)
from labelkit.core.errors import format_count
from labelkit.core.partitions import Partitions, Table
from labelkit.data.annotations import Annotations
from labelkit.data.codes import find_indices
from labelkit.data.protocols.auditor import AnnotatorHistory, AuditInputs, AuditPolicy, KindReport, TaskInputs
from labelkit.report import review, sections
from labelkit.report.content import Content
from labelkit.report.findings.common import Finding, build_item_list
from labelkit.report.findings.spot_check import format_verification_status
from labelkit.report.findings.votes import SHARED_ERRORS_MESSAGE
from labelkit.report.kind_sections import AnnotatorColumns, generate_annotator_sections
from labelkit.stats.sampling import MIN_RANDOM_SAMPLE_SIZE

NO_OVERLAP_ADVICE = "Collect a second vote on some items, or pass gold labels with --gold."

# Arguments: a posterior, a row index, and that row of the posterior's table.
type EvidenceBuilder = Callable[[Any, int, Any], review.Entry]


class ReviewOptions(NamedTuple):
    """The reviewer's input control, its choices, and the function that adds the model's estimate to an entry."""

    answer_format: review.AnswerFormat
    classes: pd.Index
    build_evidence: EvidenceBuilder
    editor_options: Mapping[str, Any] = MappingProxyType({})


@dataclass(frozen=True, eq=False)
class AnswerReport(KindReport):
    """Tables, sections and review queue from the posteriors of `consensus`."""

    consensus: AnswerConsensus[Any]
    annotations: Annotations
    policy: AuditPolicy
    gold_table: pd.DataFrame
    seed: int

    method: ClassVar[str]
    curated_columns: ClassVar[tuple[str, ...]] = ("label", "certainty")
    annotator_columns: ClassVar[AnnotatorColumns]

    @classmethod
    def from_inputs(cls, aggregate: Callable[..., AnswerConsensus[Any]], inputs: AuditInputs) -> Self:
        """Run `aggregate`, the kind's `Auditor.aggregate_annotations`, on `inputs`, and report its result."""
        consensus = aggregate(
            inputs.source,
            inputs.gold,
            features=inputs.features,
            groups=inputs.groups,
            previous=inputs.previous,
            random_state=inputs.seed,
        )
        gold_table = review.build_previous_gold_table(inputs.gold, inputs.items)
        return cls(consensus, inputs.source.annotations, inputs.policy, gold_table, inputs.seed)

    @property
    @abstractmethod
    def review_options(self) -> ReviewOptions: ...

    @staticmethod
    def build_item_table(posterior: AnswerPosterior) -> pd.DataFrame:
        """Build the rows of items.csv for the partition of `posterior`."""
        return posterior.build_table()

    @cached_property
    def tables(self) -> dict[str, Table]:
        items = self._posteriors.concat_tables(self.build_item_table)
        kept = items[~items["flagged"]] if self.policy == "drop" else items
        return {
            "items": items,
            "curated": kept[list(self.curated_columns)],
            "spot_check": self._spot_check,
            "next_to_check": build_next_to_check(self.consensus, self._spot_check),
        }

    @property
    def summary(self) -> dict[str, Any]:
        consensus, gold = self.consensus, get_estimate_and_gold(self.consensus)[1]
        return {
            "kind": self.annotations.kind,
            "method": self.method,
            "items": consensus.n_items,
            "verified": consensus.verified,
            "random_checks": int(gold.is_sampled.sum()),
            "gold": len(gold.items),
            "flagged": self._flagged_count,
            "curated": consensus.n_items - (self._flagged_count if self.policy == "drop" else 0),
        }

    @cached_property
    def next_to_label(self) -> pd.DataFrame:
        return self.consensus.next_to_label()

    @property
    def notes(self) -> tuple[str, ...]:
        if self.policy == "relabel":
            return (
                "The consensus labels already come from the default model, so the policy relabel changes none.",
            )
        return ()

    @property
    def history(self) -> AnnotatorHistory | None:
        return self.consensus.history

    @cached_property
    def charts(self) -> dict[str, Chart]:
        if not (charts := self.consensus.charts):
            return {}
        return {"certainty": self._posteriors.sum(_build_certainty_histogram), **charts}

    def generate_sections(self) -> Iterator[sections.Section]:
        yield from generate_annotator_sections(self.annotators, self.annotator_columns)
        yield from sections.generate_chart_sections(self.charts, "certainty")

    def build_review_queue(self, content: Content) -> dict[str, Any]:
        queue = self.build_review_entries(self._queue_items, content)
        # The items are selected by the risk of a large error, and listed by the probability that the page shows.
        queue.entries.sort(key=lambda entry: -(entry["errorProbability"] or 0))
        return queue.build_queue(self._spot_check, self.gold_table, content)

    def build_review_entries(self, items: pd.Index, content: Content) -> review.ReviewEntries:
        answer_format, classes, build_evidence, editor_options = self.review_options
        vote_entries = dict(
            self._posteriors.sum(
                partial(_build_indexed_entries, items, self.annotations.annotators, build_evidence)
            )
        )
        content_entries = review.build_content_entries(items, content, len(items))
        entries = [content_entries[index] | vote_entries[index] for index in sorted(vote_entries)]
        return review.ReviewEntries(entries, classes, answer_format, editor_options)

    def count_corrected_labels(self) -> int:
        return count_corrected_labels(self.consensus)

    def get_task_inputs(self) -> TaskInputs:
        items = self._posteriors.concat_tables(lambda posterior: posterior.build_table())
        flagged = items[items["flagged"]].sort_values("certainty", kind="stable")
        return TaskInputs(self.annotations, items, flagged)

    def _build_error_rate_finding(self, error_description: str) -> Finding:
        """Report how many items have an error, if that is what `consensus.mean_error` measures."""
        consensus, item_count = self.consensus, self.consensus.n_items
        error_rate, (low, high) = consensus.mean_error, consensus.error_range
        interval = f", from {low:.1%} to {high:.1%}" if consensus.verified else ", from the votes only"
        qualifier = "About" if consensus.verified else "An estimated"
        return self._build_review_finding(
            f"{qualifier} {error_rate * item_count:,.0f} of {item_count:,} items have {error_description} "
            f"({error_rate:.1%}{interval})."
        )

    def _build_review_finding(self, headline: str) -> Finding:
        """Add to `headline` the basis of its error estimate, and the items to review."""
        sample_size, flagged_count = self.summary["random_checks"], self._flagged_count
        is_verified = sample_size >= MIN_RANDOM_SAMPLE_SIZE
        if is_verified:
            basis = "The 95% confidence interval is verified by the spot check."
        elif sample_size:
            checks = format_count(sample_size, "random check")
            basis = f"The 95% interval is from only {checks}, so the value is still estimated."
        else:
            basis = SHARED_ERRORS_MESSAGE
        items = format_count(flagged_count, "flagged item") if flagged_count else "the least certain items"
        step = f"{basis} To correct labels, check {items} with `labelkit review`."
        flagged = build_item_list("Flagged items", self._queue_items[:flagged_count], flagged_count)
        status = format_verification_status(is_verified)
        return Finding(headline, step, "review", flagged_count > 0, status, items=flagged)

    @cached_property
    def _queue_items(self) -> pd.Index:
        """The items of the review queue, the flagged ones first."""
        length = review.compute_queue_length(self._flagged_count, 0)
        return self._posteriors.select_top_rows(_build_error_probability_table, length).index

    @property
    def _posteriors(self) -> Partitions[Any]:
        return get_estimate_and_gold(self.consensus)[0].posteriors

    @cached_property
    def _flagged_count(self) -> int:
        return self._posteriors.sum(lambda posterior: int(posterior.flagged.sum()))

    @cached_property
    def _spot_check(self) -> pd.DataFrame:
        return build_spot_check(self.consensus, self.seed)


def _build_certainty_histogram(posterior: AnswerPosterior) -> Histogram:
    return Histogram.from_values(posterior.build_table()["certainty"], "Certainty")


def _build_error_probability_table(posterior: AnswerPosterior) -> pd.DataFrame:
    columns = {"error_probability": posterior.compute_error_probability()}
    return pd.DataFrame(columns, posterior.answers.items)[posterior.has_no_gold]


def _build_indexed_entries(
    queue_items: pd.Index, annotators: pd.Index, build_evidence: EvidenceBuilder, posterior: AnswerPosterior
) -> list[tuple[int, review.Entry]]:
    """Build (index in `queue_items`, entry) for the queue items in the partition of `posterior`."""
    indices = find_indices(queue_items, posterior.answers.items)
    if not len(rows := np.flatnonzero(indices >= 0)):
        return []
    entries = []
    for row, item in zip(rows.tolist(), posterior.build_table().iloc[rows].itertuples(), strict=True):
        entry = {
            "votes": _tally_answers(posterior, row, annotators),
            "voteCount": int(item.votes),
            "errorProbability": None if np.isnan(item.certainty) else round(1 - float(item.certainty), 3),
            "flagged": bool(item.flagged),
        }
        entries.append((int(indices[row]), entry | build_evidence(posterior, row, item)))
    return entries


def _tally_answers(posterior: AnswerPosterior, row: int, annotators: pd.Index) -> list[dict[str, Any]]:
    """Count the votes for each distinct answer to the item in `row`, most frequent first."""
    answers = posterior.answers
    entries = slice(*answers.starts[row : row + 2])
    texts, names = posterior.format_answers(entries), annotators[answers.annotator[entries]].tolist()
    weights, votes_by_text = answers.weight[entries], defaultdict(list)
    for vote in answers.answer[entries].argsort(kind="stable"):
        votes_by_text[texts[vote]].append(vote)
    tallies: list[dict[str, Any]] = [
        {
            "text": text,
            "count": round(float(weights[votes].sum()), 1),
            "annotators": [truncate_middle(names[vote]) for vote in votes[: review.MAX_ENTRY_ANNOTATORS]],
        }
        for text, votes in votes_by_text.items()
    ]
    return sorted(tallies, key=lambda tally: -tally["count"])[: 2 * review.MAX_ENTRY_LABELS]
