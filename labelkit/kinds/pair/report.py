"""The report of an audit of pairs: that of the outcomes as classes, with the ranking added."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import pandas as pd

from labelkit.charts.specs import Chart
from labelkit.core.errors import format_count
from labelkit.core.partitions import Table
from labelkit.data.annotations import Annotations
from labelkit.data.protocols.auditor import (
    AnnotatorHistory,
    KindReport,
    TaskInputs,
    TerminalTable,
    TerminalText,
)
from labelkit.kinds.choice.report import ChoiceReport
from labelkit.kinds.pair.consensus import QUALITY_COLUMNS, Pairs, assess_by_outcome, get_merged_candidates
from labelkit.kinds.pair.findings import generate_pair_findings
from labelkit.kinds.pair.layout import find_side_columns
from labelkit.report.content import Content
from labelkit.report.findings.common import Finding
from labelkit.report.kind_sections import AnnotatorColumns, build_formatted_table, generate_annotator_sections
from labelkit.report.review import ReviewEntries
from labelkit.report.sections import Section

MAX_REPORT_CANDIDATES = 50
MAX_TERMINAL_CANDIDATES = 8
_SIDE_SECTIONS = ("confusion", "shares")  # on "left" and "right" as classes
ANNOTATOR_COLUMNS = AnnotatorColumns(
    "Quality is the accuracy on pairs where a typical annotator's accuracy is 85%.",
    "Reliability is 1 for a typical annotator and 0 for random answers. Left bias is the probability of "
    "choosing the left of two equal candidates, minus 50%.",
    {"reliability": "{:z.2f}", "left_bias": "{:+z.0%}"},
)


@dataclass(frozen=True, eq=False)
class PairReport(KindReport):
    """`annotations` are the comparisons as shown, and `outcomes` is the report on the merged ones."""

    consensus: Pairs
    annotations: Annotations
    outcomes: ChoiceReport

    @property
    def labels(self) -> Table:
        return self.outcomes.labels

    @cached_property
    def tables(self) -> dict[str, Table]:
        tables = self.outcomes.tables
        candidates = get_merged_candidates(self.consensus)
        return tables | {
            "items": tables["items"].join(candidates),
            "curated": tables["curated"].join(candidates),
            "scores": self.consensus.scores,
            "next_to_compare": self.consensus.next_to_compare(),
        }

    @property
    def summary(self) -> dict[str, Any]:
        scores = self.consensus.scores
        return self.outcomes.summary | {
            "kind": "pair",
            "things": len(scores),
            "groups": int(scores["group"].max()),
        }

    @property
    def next_to_label(self) -> pd.DataFrame:
        return self.outcomes.next_to_label

    @property
    def terminal_text(self) -> TerminalText:
        scores = self.consensus.scores
        rows = [
            (
                f"{row.rank} ({row.rank_low}–{row.rank_high})",
                row.Index,
                f"{row.score:.2f} ({row.low:.2f} to {row.high:.2f})",
            )
            for row in scores.query("group == 1").head(MAX_TERMINAL_CANDIDATES).itertuples()
        ]
        columns = ["rank", "candidate", "estimated score (sampling range)"]
        ranking = TerminalTable(columns, rows, "The full ranking is in scores.{suffix}.")
        answer_count = format_count(len(scores), "candidate")
        return TerminalText(answer_count, ANNOTATOR_COLUMNS.quality_description, tables=[ranking])

    @property
    def notes(self) -> tuple[str, ...]:
        return *self.outcomes.consensus.notes, *self.outcomes.notes

    @property
    def charts(self) -> dict[str, Chart]:
        return self.outcomes.charts | self.consensus.charts

    @cached_property
    def annotators(self) -> pd.DataFrame:
        """The ranking model's verdicts, with "unknown" replaced by the outcome model's verdict."""
        table, by_outcome = self.consensus.annotators.copy(), assess_by_outcome(self.consensus)
        is_replaced = (
            (table["verdict"] == "unknown") & (by_outcome["verdict"] != "unknown") & ~table["verified"]
        )
        is_replaced &= len(table) > 2  # disagreement between two annotators identifies neither
        columns = [*QUALITY_COLUMNS, "verified"]
        table.loc[is_replaced, columns] = by_outcome.loc[is_replaced, columns]
        return table.join(by_outcome.drop(columns=[*table.columns, "worst_class"], errors="ignore"))

    @property
    def history(self) -> AnnotatorHistory | None:
        return self.outcomes.history

    def generate_findings(self) -> Iterator[Finding]:
        yield from generate_pair_findings(self.consensus)
        yield from (
            finding for finding in self.outcomes.generate_findings() if finding.section not in _SIDE_SECTIONS
        )

    def generate_sections(self) -> Iterator[Section]:
        yield _build_ranking_section(self.consensus.scores)
        yield from generate_annotator_sections(self.annotators, ANNOTATOR_COLUMNS)
        yield from (
            section
            for section in self.outcomes.generate_sections()
            if section.name not in ("annotators", *_SIDE_SECTIONS)
        )

    def extend_content(self, content: Content) -> Content:
        assert self.annotations.compared is not None
        return replace(content, tables=(self.annotations.compared, *content.tables))

    def build_review_queue(self, content: Content) -> dict[str, Any]:
        queue = self.outcomes.build_review_queue(content)
        return queue | {"answerFormat": "pair", "editorOptions": _build_editor_options(content)}

    def build_review_entries(self, items: pd.Index, content: Content) -> ReviewEntries:
        entries = self.outcomes.build_review_entries(items, content)
        return entries._replace(answer_format="pair", editor_options=_build_editor_options(content))

    def get_task_inputs(self) -> TaskInputs:
        return self.outcomes.get_task_inputs()._replace(annotations=self.annotations)

    def get_check_inputs(self) -> tuple[pd.Series, pd.Series]:
        return self.outcomes.get_check_inputs()


def _build_editor_options(content: Content) -> dict[str, Any]:
    """List the columns of `content` that describe the left candidate, and those that describe the right one."""
    column_pairs = [
        pair for table in content.tables for pair in find_side_columns(table.head(0).rename(columns=str))
    ]
    return {"sides": [list(columns) for columns in zip(*column_pairs, strict=True)]}


def _build_ranking_section(scores: pd.DataFrame) -> Section:
    shown = scores.head(MAX_REPORT_CANDIDATES)
    shown = shown.assign(
        interval=[f"{row.low:z.2f} – {row.high:z.2f}" for row in shown.itertuples()],
        possible_ranks=[f"{row.rank_low} – {row.rank_high}" for row in shown.itertuples()],
    )
    formats = {"rank": "{}", "possible_ranks": "{}", "score": "{:z.2f}", "interval": "{}", "votes": "{:,}"}
    body = build_formatted_table(
        shown, "Candidate", formats | ({"group": "{}"} if scores["group"].max() > 1 else {})
    )
    explanation = (
        "A score difference of 1 means a 73% win probability, excluding ties. The intervals cover sampling "
        "error only, not errors common to all annotators."
    )
    return Section("ranking", "Ranking", explanation, body, len(scores), True, "estimated")
