"""Base classes of the results of `audit`, `clean` and `evaluate`: the report, requirements and saving."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from labelkit.core.progress import report_progress
from labelkit.io.output.files import Writer
from labelkit.io.output.saving import TableFormat, save_result
from labelkit.report.findings.common import Finding, replace_table_extensions
from labelkit.report.page import REPORT_FILE, Page, format_decisions_file_name
from labelkit.workflows.requirements import parse_requirements
from labelkit.workflows.runs import RecordedResult
from labelkit.workflows.tasks import TaskExporter, TaskListName


class WorkflowResult(RecordedResult, ABC):
    input_paths: tuple[Path, ...]

    @property
    @abstractmethod
    def summary(self) -> dict[str, Any]:
        """The contents of summary.json."""

    @property
    @abstractmethod
    def findings(self) -> list[Finding]:
        """The findings in descending importance. Each has a `headline` and a next `step`."""

    @abstractmethod
    def _build_page(self) -> Page: ...

    @abstractmethod
    def _get_tables(self) -> Mapping[str, pd.DataFrame]: ...

    def _get_file_writers(self, table_format: TableFormat) -> Mapping[str, Writer]:
        return {}

    @report_progress("Rendering the report")
    def to_html(self) -> str:
        """Render the report as one self-contained HTML page."""
        return self._build_page().render_html()

    def unmet(self, *rules: str) -> list[str]:
        """Evaluate `rules` on the summary's metrics, such as "alpha>=0.6".

        Returns:
            A failure message for each rule that is not met.

        Examples:
            >>> import labelkit as lk
            >>> lk.evaluate(["oak", "oak"], truth=["oak", "elm"]).unmet("accuracy>=0.9", "items>1")
            ['accuracy>=0.9: accuracy is 0.5.']
        """
        requirements = parse_requirements(rules, self.summary["command"])
        return [
            failure for requirement in requirements if (failure := requirement.describe_failure(self.summary))
        ]

    @report_progress("Saving")
    def save(self, folder: str | Path, table_format: TableFormat = "csv") -> None:
        """Write the tables, summary.json and report.html to `folder` atomically."""
        self._save_files(folder, table_format, {})

    def _save_files(
        self,
        directory: str | Path,
        table_format: TableFormat,
        extra_writers: Mapping[str, Writer],
        tasks: int | None = None,
    ) -> None:
        page, writers = self._build_page(), {**self._get_file_writers(table_format), **extra_writers}
        page = replace(page, findings=replace_table_extensions(page.findings, table_format))
        if (run := self._run) is not None:
            writers |= run.build_file_writers(Path(directory), table_format, tasks)
            page = replace(
                page,
                rerun_command=run.format_rerun_command(format_decisions_file_name(page.question)),
                review_command=run.format_review_command(),
                queue=page.queue and page.queue | {"loggedCells": run.decisions.labelled_cells},
            )
        writers[REPORT_FILE] = page.write_html
        save_result(directory, self._get_tables(), table_format, self.summary, self.input_paths, writers)

    @report_progress("Rendering the report")
    def _repr_html_(self) -> str:
        return self._build_page().render_iframe()


class TaskExportingResult(WorkflowResult):
    """A result whose items can be exported as Label Studio tasks."""

    @abstractmethod
    def _build_task_exporter(self) -> TaskExporter: ...

    @report_progress("Building tasks")
    def tasks(self, which: TaskListName, limit: int = 1000) -> list[dict[str, Any]]:
        """Build Label Studio tasks for the first `limit` items of a list.

        Args:
            which: "next_to_check", "flagged" or "spot_check"; or an audit's "next", for more votes.
            limit: The maximum number of tasks.

        Returns:
            The tasks, ready to import. Only those of "flagged" have a prediction.

        Examples:
            >>> import labelkit as lk
            >>> audit = lk.audit(lk.Annotations.from_wide([["oak", "oak", "elm"], ["elm", "elm", "elm"]]))
            >>> audit.tasks("next", 1)
            [{'data': {'labelkit_item': '0', 'labelkit_user_prefix': 'Label Studio'}}]
        """
        return self._build_task_exporter().build_tasks(which, limit)

    @report_progress("Saving")
    def save(
        self, folder: str | Path, table_format: TableFormat = "csv", *, tasks: int | None = None
    ) -> None:
        """Write the tables, summary.json and report.html to `folder` atomically.

        With `tasks`, also write up to that many Label Studio tasks of each list, and a labeling configuration.
        """
        self._save_files(
            folder,
            table_format,
            {} if tasks is None else self._build_task_exporter().build_file_writers(tasks),
            tasks,
        )
