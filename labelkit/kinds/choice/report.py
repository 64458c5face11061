"""The flags, tables and report sections of an audit of answers that choose one class."""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from labelkit.charts.specs import Chart
from labelkit.cleaning.actions import Actions
from labelkit.cleaning.policies import Cleaned, apply_policy, get_action_partitions, keep_all_rows
from labelkit.confident.flags import (
    FlaggedPartition,
    Flags,
    estimate_errors_from_posterior,
    get_flagged_partitions,
)
from labelkit.confident.result import MIN_FLAG_PROBABILITY, LabelIssues
from labelkit.consensus.annotators.history import History
from labelkit.consensus.methods.majority import is_tied
from labelkit.consensus.posterior import Posterior
from labelkit.consensus.result import (
    Consensus,
    compute_certainty,
    find_corrected_items,
    get_posteriors_with_reference,
    is_measured,
)
from labelkit.core.arrays import BoolArray, take_per_row
from labelkit.core.errors import InputWarning, format_count
from labelkit.core.partitions import Partitions, Table
from labelkit.data.codes import find_indices
from labelkit.data.labels import Labels
from labelkit.data.probabilities import Probabilities
from labelkit.data.protocols.auditor import AuditInputs, KindReport, QueueMethod, TaskInputs, TerminalText
from labelkit.kinds.choice.findings import generate_choice_findings
from labelkit.report import review, sections
from labelkit.report.content import Content
from labelkit.report.findings.common import MAX_LIST_ITEMS, Finding, ItemList, build_item_list, quote_name
from labelkit.report.findings.progress import build_progress_finding, summarize_progress
from labelkit.report.findings.spot_check import build_class_proportion_section


class ItemCounts(NamedTuple):
    """Item counts, named as in summary.json. An `overruled` item has a label that received no vote."""

    gold: int
    tied: int
    overruled: int
    flagged: int
    curated: int
    relabelled: int


@dataclass(frozen=True, eq=False)
class _AuditedPartition:
    """The posteriors of the chosen method and of the default model, and the policy's actions."""

    posterior: Posterior
    default_posterior: Posterior
    actions: Actions
    is_measured: bool

    def build_item_table(self) -> pd.DataFrame:
        partition, flags = self.posterior.partition, self.actions.flags.table
        columns = {
            "label": flags["given"],
            "certainty": compute_certainty(self.is_measured, self.posterior),
            "votes": partition.vote_counts,
            "flagged": flags["flagged"],
            "suggested": flags["suggested"],
            "tied": is_tied(partition.count_votes()),
            "gold": partition.gold >= 0,
        }
        return pd.DataFrame(columns)

    def build_curated_table(self) -> pd.DataFrame:
        actions, flags = self.actions, self.actions.flags
        certainty = np.where(
            actions.is_relabelled,
            flags.suggestion_probability,
            compute_certainty(self.is_measured, self.posterior),
        )
        return pd.DataFrame({"label": flags.given.decode_labels(actions.labels), "certainty": certainty})[
            actions.is_kept
        ]

    def get_flagged_mask(self) -> BoolArray:
        return self.actions.flags.estimate.flagged

    def get_overruled_mask(self) -> BoolArray:
        return _is_overruled(self.posterior)

    def get_confused_mask(self, label: int, vote: int) -> BoolArray:
        """Mask the items whose consensus is the class code `label`, and that got a vote for the code `vote`."""
        return np.asarray(
            (self.posterior.labels == label) & (self.posterior.partition.count_votes()[:, vote] > 0)
        )

    def count_items(self) -> ItemCounts:
        partition, actions = self.posterior.partition, self.actions
        votes = partition.gold >= 0, is_tied(partition.count_votes()), _is_overruled(self.posterior)
        masks = *votes, actions.flags.estimate.flagged, actions.is_kept, actions.is_relabelled
        return ItemCounts(*(int(mask.sum()) for mask in masks))


@dataclass(frozen=True, eq=False)
class ChoiceReport(KindReport):
    """The report on `consensus`. `issues` is None without a model of the features."""

    consensus: Consensus
    issues: LabelIssues | None
    flags: Flags
    cleaned: Cleaned
    partitions: Partitions[_AuditedPartition]
    gold_table: pd.DataFrame
    queue_method: QueueMethod

    @classmethod
    def from_consensus(cls, consensus: Consensus, inputs: AuditInputs) -> ChoiceReport:
        """Flag the items of `consensus`, and apply `inputs.policy`.

        An item is flagged if its error probability is at least 0.5, if its label received no vote, or if
        confident learning flags it and its error probability is at least `MIN_FLAG_PROBABILITY`.
        """
        posterior_pairs, default = get_posteriors_with_reference(consensus)
        issues = None
        if default is not None and default.features is not None:
            issues = _find_model_issues(consensus, posterior_pairs, default.features.probabilities)
        model_flags = None if issues is None else issues.table["flagged"].to_numpy()
        flagged = posterior_pairs.map(
            partial(_flag_partition, consensus.classes, default is not None, model_flags)
        )
        flags = Flags(
            consensus.classes, flagged.sum(lambda partition: int(partition.estimate.flagged.sum())), flagged
        )
        cleaned = keep_all_rows(flags) if inputs.policy == "keep" else apply_policy(flags, inputs.policy)
        audited = posterior_pairs.zip(get_action_partitions(cleaned)).map(
            partial(_build_audited_partition, is_measured(consensus))
        )
        gold_table = review.build_previous_gold_table(inputs.gold, inputs.items)
        return cls(consensus, issues, flags, cleaned, audited, gold_table, inputs.queue)

    @property
    def labels(self) -> Table:
        return self.partitions.concat_tables(_AuditedPartition.build_item_table)["label"]

    @cached_property
    def tables(self) -> dict[str, Table]:
        consensus = self.consensus
        return {
            "items": self.partitions.concat_tables(_AuditedPartition.build_item_table),
            "probabilities": consensus.probabilities,
            "curated": self.partitions.concat_tables(_AuditedPartition.build_curated_table),
            "shares": consensus.shares,
            "spot_check": consensus.spot_check,
            "next_to_check": consensus.next_to_check,
            "annotator_confusion": consensus.confusion_counts,
            "copying": consensus.copying,
        } | ({"doubtful_gold": consensus.doubtful_gold} if self._item_counts.gold else {})

    @property
    def summary(self) -> dict[str, Any]:
        consensus = self.consensus
        return {
            "kind": "choice",
            "method": consensus.method,
            "items": consensus.n_items,
            "error_range": list(consensus.error_range),
            "verified": consensus.verified,
            "random_checks": consensus.n_checked,
            "estimated_error_rate": consensus.error_rate,
            "estimated_errors": consensus.error_rate * consensus.n_items,
            "classes": list(consensus.classes),
            "priors": consensus.priors.tolist(),
            "shares": consensus.shares.to_dict("index"),
            **self._item_counts._asdict(),
            "doubtful_gold": len(consensus.doubtful_gold) if self._item_counts.gold else 0,
            "progress": summarize_progress(consensus.progress),
            "copying_pairs": len(consensus.copying),
        }

    @property
    def notes(self) -> tuple[str, ...]:
        return () if self.issues is None else self.issues.notes

    @cached_property
    def next_to_label(self) -> pd.DataFrame:
        return self.consensus.next_to_label(self.queue_method)

    @property
    def terminal_text(self) -> TerminalText:
        quality_description = "Quality is balanced accuracy."
        return TerminalText(format_count(len(self.consensus.classes), "class"), quality_description)

    @property
    def charts(self) -> dict[str, Chart]:
        return self.consensus.charts | ({} if self.issues is None else self.issues.charts)

    def generate_findings(self) -> Iterator[Finding]:
        counts = self._item_counts
        findings = generate_choice_findings(
            self.consensus,
            self._list_items("Flagged items", _AuditedPartition.get_flagged_mask),
            self._list_items("Labels that differ from all votes", _AuditedPartition.get_overruled_mask),
            self._list_confused_items,
            has_gold=counts.gold > 0,
        )
        yield next(findings)
        if counts.gold:
            yield build_progress_finding(
                self.consensus.progress, find_corrected_items(self.consensus, MAX_LIST_ITEMS)
            )
        yield from findings

    def generate_sections(self) -> Iterator[sections.Section]:
        charts = self.charts
        yield from sections.generate_annotator_sections(self.consensus)
        yield from sections.generate_chart_sections(charts, "certainty")
        yield build_class_proportion_section(self.consensus.shares, self.consensus.verified)
        yield from sections.generate_copying_sections(self.consensus.copying)
        yield from sections.generate_chart_sections(charts, "confusion", "joint", "calibration")
        if self._item_counts.gold:
            yield from sections.generate_doubtful_gold_sections(self.consensus.doubtful_gold)

    def build_review_queue(self, content: Content) -> dict[str, Any]:
        length = review.compute_queue_length(
            self.flags.n_flagged, self.consensus.error_rate * self.consensus.n_items
        )
        queue_items = (
            get_flagged_partitions(self.flags).select_top_rows(review.build_priority_table, length).index
        )
        entries = self.build_review_entries(queue_items, content)
        return entries.build_queue(self.consensus.spot_check, self.gold_table, content)

    def build_review_entries(self, items: pd.Index, content: Content) -> review.ReviewEntries:
        entries = self.partitions.sum(partial(_build_indexed_entries, items, self.annotators.index, content))
        return review.ReviewEntries(
            [entry for _, entry in sorted(entries, key=lambda pair: pair[0])], self.consensus.classes
        )

    def get_task_inputs(self) -> TaskInputs:
        return TaskInputs(self.consensus.annotations, self.tables["items"], self.flags.to_review)

    def get_check_inputs(self) -> tuple[pd.Series, pd.Series]:
        return self.consensus.labels, self.consensus.dissent

    @property
    def history(self) -> History | None:
        return self.consensus.history

    def _list_items(self, name: str, get_mask: Callable[[_AuditedPartition], BoolArray]) -> ItemList | None:
        """List the items that `get_mask` selects, by descending error probability."""

        def build_rows(audited: _AuditedPartition) -> pd.DataFrame:
            flags, mask = audited.actions.flags, get_mask(audited)
            return pd.DataFrame(
                {"probability": flags.estimate.error_probability[mask]}, flags.given.items[mask]
            )

        ids = self.partitions.select_top_rows(build_rows, MAX_LIST_ITEMS).index
        is_complete = len(ids) < MAX_LIST_ITEMS
        total_count = (
            None if is_complete else self.partitions.sum(lambda audited: int(get_mask(audited).sum()))
        )
        return build_item_list(name, ids, total_count)

    def _list_confused_items(self, label: int, vote: int) -> ItemList | None:
        classes = self.consensus.classes
        name = f"{quote_name(classes[label])} with a vote for {quote_name(classes[vote])}"
        return self._list_items(name, partial(_AuditedPartition.get_confused_mask, label=label, vote=vote))

    @cached_property
    def _item_counts(self) -> ItemCounts:
        return self.partitions.sum(_AuditedPartition.count_items)


def _find_model_issues(
    consensus: Consensus, posterior_pairs: Partitions[tuple[Posterior, Posterior]], probabilities: np.ndarray
) -> LabelIssues:
    """Run confident learning on the consensus labels with the feature model's `probabilities`."""
    from labelkit.confident.find import find_issues_from_probabilities  # loads numba, which votes do not need
    from labelkit.confident.gold import apply_gold

    items, classes = consensus.annotations.items, consensus.classes
    codes, gold = np.hstack(posterior_pairs.gather(lambda pair: [pair[0].labels, pair[0].partition.gold]))
    model = Probabilities(probabilities[: len(items)], items, classes, items[:0])
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", InputWarning)  # reported as the audit's notes
        labels = Labels.from_complete_codes(codes, classes, items)
        issues = find_issues_from_probabilities(labels, model, "auto", is_out_of_sample=True)
    return apply_gold(issues, gold, np.zeros(len(gold), dtype=bool))


def _is_overruled(posterior: Posterior) -> BoolArray:
    partition = posterior.partition
    return np.asarray((take_per_row(partition.count_votes(), posterior.labels) == 0) & (partition.gold < 0))


def _flag_partition(
    classes: pd.Index, has_reference: bool, model_flags: BoolArray | None, pair: tuple[Posterior, Posterior]
) -> FlaggedPartition:
    posterior, default = pair
    partition = posterior.partition
    estimate = estimate_errors_from_posterior(
        default.probabilities if has_reference else None, posterior.labels
    )
    flagged = estimate.flagged | _is_overruled(posterior)
    if model_flags is not None:
        flagged |= model_flags[partition.rows] & (estimate.error_probability >= MIN_FLAG_PROBABILITY)
    labels = Labels.from_complete_codes(posterior.labels, classes, partition.items)
    return FlaggedPartition(labels, estimate._replace(flagged=flagged), partition.gold)


def _build_audited_partition(
    measured: bool, inputs: tuple[tuple[Posterior, Posterior], Actions]
) -> _AuditedPartition:
    return _AuditedPartition(*inputs[0], inputs[1], measured)


def _build_indexed_entries(
    queue_items: pd.Index, annotators: pd.Index, content: Content, audited: _AuditedPartition
) -> list[tuple[int, review.Entry]]:
    """Build (index in `queue_items`, entry) for the queue items in the partition `audited`."""
    partition = audited.posterior.partition
    indices = find_indices(queue_items, partition.items)
    if not len(rows := np.flatnonzero(indices >= 0)):
        return []
    evidence = partial(
        review.build_vote_evidence, partition.votes, annotators, audited.default_posterior.probabilities
    )
    return list(
        zip(
            indices[rows],
            review.build_entries(audited.actions.flags, content, rows, len(queue_items), evidence),
            strict=True,
        )
    )
