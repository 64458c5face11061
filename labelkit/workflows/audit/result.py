"""`Audit`: the tables, summary, findings and report of one question."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from labelkit.charts.display import Plottable
from labelkit.charts.specs import Chart
from labelkit.cleaning.policies import Cleaned
from labelkit.confident.flags import Flags
from labelkit.confident.result import LabelIssues
from labelkit.consensus.agreement.coefficients import Agreement
from labelkit.consensus.annotators.durations import assess_durations
from labelkit.core.errors import InputError
from labelkit.core.partitions import Table
from labelkit.data.annotations import Annotations
from labelkit.data.protocols.auditor import ConsensusResult, KindReport
from labelkit.diagnostics.checks import Checks
from labelkit.io.output.files import Writer
from labelkit.io.output.saving import TableFormat
from labelkit.kinds.choice.report import ChoiceReport
from labelkit.report import review, sections
from labelkit.report.content import Content
from labelkit.report.findings.common import Finding
from labelkit.report.findings.exclusion import Exclusion
from labelkit.report.findings.project import compute_project_metrics
from labelkit.report.findings.votes import build_audit_findings
from labelkit.report.kind_sections import generate_agreement_sections
from labelkit.report.page import Page, compute_data_id
from labelkit.report.project_sections import generate_trend_and_speed_sections
from labelkit.systems.comparison import SystemComparison
from labelkit.workflows.audit.analyses import ANALYSIS_REPORTERS, AnalysisReport
from labelkit.workflows.audit.tasks import build_audit_task_exporter
from labelkit.workflows.decisions import GoldDomain, build_row_keys
from labelkit.workflows.inputs import is_dask
from labelkit.workflows.label_columns import find_label_columns
from labelkit.workflows.results import TaskExportingResult
from labelkit.workflows.tasks import TaskExporter

HISTORY_FILE = "history.npz"


class KindAttributeError(AttributeError, InputError):
    """The kind of answer has no such attribute. As an `AttributeError`, it makes `hasattr` false."""


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Audit(TaskExportingResult, Plottable):
    """The result of `audit`.

    Attributes:
        consensus: As from `aggregate`; or, by the kind of answer, from `aggregate_ratings`, `aggregate_multilabel`
            or `aggregate_pairs`.
        agreement: As from `agreement`.
        next_to_label: Items in descending order of the value of one more vote.
        checks: Duplicates, outliers, and slices in which annotators disagree; None without features.
        judges: As from `compare_judges`; None without `humans`.
        systems: As from `compare_systems`; None without `systems`, unless pairs compare systems on many prompts.
        vote_plan: As from `plan_votes`; None without `budget`.
        exclusion: The `changes` by item, and other effects of `exclude`; None without it.
        n_votes: The number of answers, repeats included.
        skipped: The number of records that were not votes, by reason.
        notes: Warnings and remarks on the input and the fit.
        input_paths: The files that were read, which `save` never replaces.

    Examples:
        >>> import labelkit as lk
        >>> audit = lk.audit(lk.Annotations.from_wide([["oak", "oak", "elm"], ["elm", "elm", "elm"]]))
        >>> audit.curated["label"].tolist()
        ['oak', 'elm']
    """

    consensus: ConsensusResult
    agreement: Agreement
    next_to_label: pd.DataFrame
    checks: Checks | None
    judges: pd.DataFrame | None
    systems: SystemComparison | None
    vote_plan: pd.DataFrame | None = None
    exclusion: Exclusion | None = None
    n_votes: int
    skipped: Mapping[str, int]
    notes: tuple[str, ...]
    input_paths: tuple[Path, ...]
    _report: KindReport
    _file_writers: dict[str, Writer]  # of the kind's own formats
    _content: Content
    _content_table: pd.DataFrame | None
    _durations: pd.DataFrame | None
    _question: str | None = None  # its name, if it is one of several
    _numbered_annotations: Annotations | None = None  # all of the input's votes, if its items are row numbers

    @property
    def items(self) -> Table:
        """By item: label, certainty, votes and flagged, and the kind's own columns."""
        return self._report.tables["items"]

    @property
    def curated(self) -> Table:
        """By item: the label and certainty to train on."""
        return self._report.tables["curated"]

    @property
    def spot_check(self) -> pd.DataFrame:
        """As `Consensus.spot_check`."""
        return self._report.tables["spot_check"]

    @property
    def next_to_check(self) -> pd.DataFrame:
        """As `Consensus.next_to_check`."""
        return self._report.tables["next_to_check"]

    @cached_property
    def annotators(self) -> pd.DataFrame:
        """As `Consensus.annotators`; with working times, also seconds, usual_seconds and too_fast."""
        table = self._report.annotators
        return (
            table if self._durations is None else table.join(assess_durations(self._durations, table.index))
        )

    @property
    def flags(self) -> Flags:
        """The probable label errors, estimated from the votes and the model together."""
        return self._get_choice_report("flags").flags

    @property
    def cleaned(self) -> Cleaned:
        """The policy's actions on the flagged items."""
        return self._get_choice_report("cleaned").cleaned

    @property
    def issues(self) -> LabelIssues | None:
        """Confident learning on the consensus labels, with its joint; None without a model."""
        return self._get_choice_report("issues").issues

    @cached_property
    def summary(self) -> dict[str, Any]:
        """The contents of summary.json."""
        consensus, headline = self.consensus, self.findings[0]
        return {
            "command": "audit",
            "headline": f"{headline.headline} {headline.step}",
            **self._report.summary,
            "converged": consensus.converged,
            "votes": self.n_votes,
            "annotators": len(self.annotators),
            "skipped": dict(self.skipped),
            "verdicts": self.annotators["verdict"].value_counts().to_dict(),
            **compute_project_metrics(self.annotators),
            "agreement": self.agreement.table.to_dict("index"),
            "prevalence": self.agreement.prevalence.to_dict(),
            **dict.fromkeys(ANALYSIS_REPORTERS),
            **{name: analysis.summary for name, analysis in self._analyses.items()},
            "checks": None if self.checks is None else self.checks.summary,
            "notes": list(self.notes),
        }

    @cached_property
    def findings(self) -> list[Finding]:
        """The findings, most important first. Each has a `headline` and a next `step`."""
        first, *others = build_audit_findings(self._report.generate_findings(), self.annotators, self.checks)
        requested = [finding for analysis in self._analyses.values() for finding in analysis.findings]
        if self.systems is None:
            return [first, *requested, *others]
        # The comparison leads, and no finding may name a winner by another test.
        return [*requested, *(finding for finding in (first, *others) if not finding.is_winner_claim)]

    @property
    def charts(self) -> dict[str, Chart]:
        """The charts that `plot` draws: those of `consensus`, and with a model those of `issues`."""
        return self._report.charts

    @cached_property
    def _analyses(self) -> dict[str, AnalysisReport]:
        """The reports of the optional analyses that were run, by attribute name."""
        return {
            name: build_report(result)
            for name, build_report in ANALYSIS_REPORTERS.items()
            if (result := getattr(self, name)) is not None
        }

    def _get_choice_report(self, attribute_name: str) -> ChoiceReport:
        if not isinstance(self._report, ChoiceReport):
            kind = self._report.summary["kind"]
            raise KindAttributeError(f"Audit.{attribute_name} requires kind='choice'; got kind={kind!r}.")
        return self._report

    @cached_property
    def _review_content(self) -> Content:
        if not self._content.tables or is_dask(self.items):
            return self._content
        labels = self._report.get_task_inputs().answers["label"]
        return replace(self._content, label_columns=find_label_columns(self._content.tables, labels))

    @property
    def _numbered_rows(self) -> pd.DataFrame | None:
        return None if self._numbered_annotations is None else build_row_keys(self._numbered_annotations)

    @property
    def _gold_domain(self) -> GoldDomain:
        annotations = self._report.get_task_inputs().annotations
        return GoldDomain(annotations.items, annotations.classes, self._report.gold_validator)

    def _build_page(self) -> Page:
        sizes = {"Votes": self.n_votes, "Items": self.summary["items"], "Annotators": len(self.annotators)}
        if classes := self.summary.get("classes"):
            sizes["Classes"] = len(classes)
        page_sections = list(self._report.generate_sections())
        names = [section.name for section in page_sections]
        index = names.index("annotators") + 1 if "annotators" in names else len(names)
        page_sections[index:index] = generate_agreement_sections(self.agreement)
        page_sections[:0] = [section for analysis in self._analyses.values() for section in analysis.sections]
        page_sections += generate_trend_and_speed_sections(self.annotators)
        if self.checks is not None:
            page_sections += sections.generate_check_sections(
                self.checks, self.items["label"], self._content, "Dissent"
            )
        queue = review.attach_item_lists(
            self._report.build_review_queue(self._report.extend_content(self._review_content)),
            [finding.items for finding in self.findings if finding.items],
            self._build_review_entries,
        )
        # These depend on the votes, and not on gold labels or on the model.
        data_id = compute_data_id(
            self.agreement.table["value"].round(6),
            self.agreement.prevalence.round(6),
            self.annotators["votes"].sort_index(key=lambda ids: ids.map(str)),
        )
        return Page(
            "Label audit",
            self.input_paths,
            sizes,
            self.findings,
            page_sections,
            self.notes,
            queue,
            data_id=data_id,
            question=self._question,
        )

    def _build_review_entries(
        self, items: pd.Index, link_image: Callable[[Path], str] | None = None, *, is_blind: bool = False
    ) -> review.ReviewEntries:
        """Build the entries of `items`, as `review.build_entries_for_items` does. `link_image` is as in `Content`."""
        content = self._report.extend_content(replace(self._review_content, link_image=link_image))
        return review.build_entries_for_items(
            self._report.build_review_entries, items, content, is_blind=is_blind
        )

    def _build_task_exporter(self) -> TaskExporter:
        annotations, answers, flagged = self._report.get_task_inputs()
        lists = {"next": self.next_to_label, "flagged": flagged, "spot_check": self.spot_check}
        if "next_to_check" in self._report.tables:
            lists["next_to_check"] = self.next_to_check
        return build_audit_task_exporter(annotations, self._review_content, answers, lists)

    def _get_tables(self) -> dict[str, Table]:
        tables = self._report.tables | {"annotators": self.annotators, "next_to_label": self.next_to_label}
        tables |= {"agreement_by_class": self.agreement.by_class, "agreement_by_pair": self.agreement.by_pair}
        for analysis in self._analyses.values():
            tables |= analysis.tables
        if self._content_table is not None:
            tables["content"] = self._content_table
        return tables | ({} if self.checks is None else self.checks.tables)

    def _get_file_writers(self, table_format: TableFormat) -> dict[str, Writer]:
        history = self._report.history
        return self._file_writers | ({} if history is None else {HISTORY_FILE: history.save})

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.consensus!r}, {self.summary['flagged']:,} flagged)"
