"""The worker process, which repeats the recorded run with the review's decisions and saves its outputs.

It is a process because a fit holds the GIL for long enough to delay requests, and so that it can be stopped at once.
"""

import os
from functools import cache
from pathlib import Path
from typing import Any

from labelkit.core.errors import InputError
from labelkit.io.output.staging import lock_directory
from labelkit.models.dates import assume_date_order
from labelkit.server.snapshot import Entry, Snapshot
from labelkit.server.snapshot_builder import ReviewedResult, SnapshotBuilder
from labelkit.workflows.audit.run import audit
from labelkit.workflows.clean import Cleaning, clean
from labelkit.workflows.decisions import Decisions
from labelkit.workflows.run_record import RunRecord, compute_input_checksum, read_repeatable_record
from labelkit.workflows.runs import attach_command_line, list_gold_sources

WORKFLOWS: dict[str, Any] = {"audit": audit, "clean": clean}


class Fitter:
    """Holds the latest result for the output directory `directory`."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._record: RunRecord | None = None
        self._result: ReviewedResult | None = None
        self._builder = SnapshotBuilder()
        self._decision_checksum: str | None = None  # None unless `_result` used the latest decisions

    def fit_decisions(self, decisions: Decisions) -> Snapshot:
        """Fit with `decisions`. If another run has replaced the result meanwhile, adopt its arguments."""
        self._decision_checksum = None
        with lock_directory(self._directory):
            record = read_repeatable_record(self._directory)
        os.chdir(record.find_working_directory(self._directory))
        if self._record is None or record.get_call() != self._record.get_call():
            self._result, self._builder = None, SnapshotBuilder()
        self._record, problems = record, []
        try:
            self._result = self._run_workflow(record, decisions)
            assert self._result._run is not None
            self._decision_checksum = self._result._run.decisions.checksum
        except InputError as error:
            if self._result is not None or not decisions.records:
                raise
            # The review has to open, or the user could not correct the decision that is at fault.
            self._result = self._run_workflow(record, Decisions())
            problems.append(f"The decisions are saved, but cannot be used yet. {error}")
        return self._builder.build_snapshot(self._result, decisions, problems, record.table_format)

    def save_result(self) -> None:
        """Replace the outputs, unless they already reflect the decisions or another run has replaced them."""
        if self._result is None or self._record is None or self._decision_checksum is None:
            return
        with lock_directory(
            self._directory
        ):  # otherwise this could replace a rerun that ends after the check
            record = read_repeatable_record(self._directory)
            is_outdated = record.decision_checksum != self._decision_checksum
            if is_outdated and record.get_call() == self._record.get_call():
                self._result.save(self._directory, record.table_format, tasks=record.tasks)

    def build_entries(self, question: str, items: list[str]) -> tuple[list[Entry], dict[str, Path]]:
        """Build the entries of the item cells `items`, and return them with the images that they link to."""
        assert self._result is not None
        return self._builder.build_entries(self._result, question, items)

    def _run_workflow(self, record: RunRecord, decisions: Decisions) -> ReviewedResult:
        arguments = dict(record.arguments or {})
        arguments["gold"] = [*list_gold_sources(arguments.get("gold")), decisions]
        if isinstance(self._result, Cleaning):
            return self._result.refit(arguments["gold"], arguments.get("random_gold"))
        with assume_date_order(record.date_order):
            result: ReviewedResult = WORKFLOWS[record.command](**arguments)
        for path in result.input_paths:
            if compute_input_checksum(path) not in record.checksums.values():
                raise record.build_input_error(f"The input {path} has been added or changed", self._directory)
        return result if record.command_line is None else attach_command_line(result, record.command_line)


def call_fitter(directory: Path, method: Any, *arguments: Any) -> Any:
    """Call the `Fitter` method `method` on this process's instance for `directory`."""
    return method(_get_fitter(directory), *arguments)


@cache
def _get_fitter(directory: Path) -> Fitter:
    return Fitter(directory)
