"""`Audits`: several questions in one run, with an overview and a directory for each."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import pandas as pd

from labelkit.consensus.annotators.verdicts import POOR_VERDICTS
from labelkit.core.errors import format_count
from labelkit.core.progress import report_progress
from labelkit.io.output.files import Writer
from labelkit.io.output.saving import TableFormat
from labelkit.report.findings.common import Finding, quote_name
from labelkit.report.page import REPORT_FILE, Page
from labelkit.report.sections import MAX_ANNOTATORS_PER_VERDICT, Link, Section, Table
from labelkit.workflows.audit.result import Audit
from labelkit.workflows.decisions import Decisions
from labelkit.workflows.results import WorkflowResult

MAX_DIRECTORY_NAME_CHARACTERS = 60
_WINDOWS_RESERVED_NAME = re.compile(r"con|prn|aux|nul|(com|lpt)\d", re.IGNORECASE)


@dataclass(frozen=True, eq=False, repr=False)
class Audits(WorkflowResult, Mapping[str, Audit]):
    """The result of `audit` on several questions: each one's `Audit` by its name, and an overview.

    Attributes:
        input_paths: The files that were read, which `save` never replaces.

    Examples:
        >>> import labelkit as lk
        >>> tree = lk.Annotations.from_wide([["oak", "oak"], ["elm", "elm"]])
        >>> height = lk.Annotations.from_wide([[9.5, 9.0], [4.0, 4.5]])
        >>> lk.audit({"tree": tree, "height": height}).overview["kind"].to_dict()
        {'tree': 'choice', 'height': 'rating'}
    """

    _audits: dict[str, Audit]
    input_paths: tuple[Path, ...]

    @cached_property
    def overview(self) -> pd.DataFrame:
        """By question: its kind, its sizes, Krippendorff's alpha, the items flagged, and its directory (`folder`)."""
        rows = [
            {key: audit.summary[key] for key in ("kind", "items", "votes", "annotators", "flagged")}
            | {"alpha": audit.agreement.alpha}
            for audit in self.values()
        ]
        return pd.DataFrame(rows, pd.Index(list(self), name="question")).assign(
            folder=_build_directory_names(list(self))
        )

    @cached_property
    def annotators(self) -> pd.DataFrame:
        """Annotators × questions: their verdicts."""
        verdicts = pd.concat({name: audit.annotators["verdict"] for name, audit in self.items()}, axis=1)
        return verdicts.rename_axis("annotator")

    @cached_property
    def findings(self) -> list[Finding]:
        """Each question's headline, and the annotators with low quality on the most questions."""
        findings = [
            first._replace(headline=f"{quote_name(name)}: {first.headline}", section="questions", items=None)
            for name, audit in self.items()
            for first in audit.findings[:1]
        ]
        if len(poor_counts := self._poor_verdict_counts[self._poor_verdict_counts > 0]):
            names = ", ".join(
                f"{quote_name(name)} on {poor_count:,}" for name, poor_count in poor_counts.head(3).items()
            )
            headline = (
                f"{format_count(len(poor_counts), 'annotator')} {'has' if len(poor_counts) == 1 else 'have'} "
                f"low quality on at least one of the {len(self):,} questions: "
                f"{names}{f' and {len(poor_counts) - 3:,} more' * (len(poor_counts) > 3)}."
            )
            findings.append(Finding(headline, "Each question's report has the reason.", "annotators"))
        return findings

    @property
    def notes(self) -> list[str]:
        """The questions' notes, each under its question's name unless all share it."""
        shared = set.intersection(*(set(audit.notes) for audit in self.values()))
        return [
            note if note in shared else f"{quote_name(name)}: {note}"
            for name, audit in self.items()
            for note in audit.notes
        ]

    @cached_property
    def summary(self) -> dict[str, Any]:
        """What summary.json holds. Each question's directory has its own."""
        return {"command": "audit", "kind": "questions", "questions": self.overview.to_dict("index")}

    def unmet(self, *rules: str) -> list[str]:
        """As `Audit.unmet`. Every question must meet every rule."""
        return [f"{name}: {line}" for name, audit in self.items() for line in audit.unmet(*rules)]

    @report_progress("Saving")
    def save(
        self, folder: str | Path, table_format: TableFormat = "csv", *, tasks: int | None = None
    ) -> None:
        """Write the overview, and a directory for each question as `Audit.save` does, atomically."""
        writers: dict[str, Writer] = {
            self.overview["folder"][name]: partial(
                replace(audit, _run=self._run and self._run.select_question(name)).save,
                table_format=table_format,
                tasks=tasks,
            )
            for name, audit in self.items()
        }
        self._save_files(folder, table_format, writers, tasks)

    @property
    def _poor_verdict_counts(self) -> pd.Series:
        return self.annotators.isin(POOR_VERDICTS).sum(axis=1).sort_values(ascending=False, kind="stable")

    def _validate_decisions(self, decisions: Decisions) -> None:
        for name, audit in self.items():
            audit._validate_decisions(decisions.select_questions(name))

    def _get_tables(self) -> dict[str, pd.DataFrame]:
        return {"questions": self.overview, "annotators": self.annotators}

    def _build_page(self) -> Page:
        columns = {
            "Question": False,
            "Kind": False,
            "Items": True,
            "Votes": True,
            "Alpha": True,
            "Flagged": True,
        }
        rows = [
            (
                Link(row.Index, f"{row.folder}/{REPORT_FILE}"),
                row.kind,
                f"{row.items:,}",
                f"{row.votes:,}",
                "" if pd.isna(row.alpha) else f"{row.alpha:z.2f}",
                f"{row.flagged:,}",
            )
            for row in self.overview.itertuples()
        ]
        explanation = "Each question has a report of its own, with its review, in a subdirectory."
        sections = [Section("questions", "Questions", explanation, Table(columns, rows), is_wide=True)]
        verdicts = self.annotators.loc[self._poor_verdict_counts.index[:MAX_ANNOTATORS_PER_VERDICT]].fillna(
            ""
        )
        body = Table(dict.fromkeys(["Annotator", *map(quote_name, self)], False), list(verdicts.itertuples()))
        explanation = "The verdict on each annotator for each question, lowest quality first."
        sections.append(Section("annotators", "Annotators", explanation, body, len(self.annotators), True))
        sizes = {
            "Questions": len(self),
            "Votes": self.overview["votes"].sum(),
            "Annotators": len(self.annotators),
        }
        return Page("Label audit", self.input_paths, sizes, self.findings, sections, self.notes)

    def __getitem__(self, question: str) -> Audit:
        return self._audits[question]

    def __iter__(self) -> Iterator[str]:
        return iter(self._audits)

    def __len__(self) -> int:
        return len(self._audits)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({list(self)})"


def _build_directory_names(questions: list[str]) -> list[str]:
    """Return a name of letters, digits and dashes for each question, unique even if case is ignored."""
    directories: dict[str, str] = {}
    for question in questions:
        stem = re.sub(r"\W+", "-", str(question)).strip("-")[:MAX_DIRECTORY_NAME_CHARACTERS] or "question"
        name, suffix = stem, 1
        while name.casefold() in directories or _WINDOWS_RESERVED_NAME.fullmatch(name):
            suffix += 1
            name = f"{stem}-{suffix}"
        directories[name.casefold()] = name
    return list(directories.values())
