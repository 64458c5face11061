"""What a result of `audit` or `clean` remembers of the call that produced it, and saves for `labelkit review`."""

import os
from annotationlib import Format
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial, wraps
from inspect import signature
from itertools import pairwise
from pathlib import Path
from typing import Any

import pandas as pd

from labelkit.core.errors import emit_warning, format_count
from labelkit.core.seeds import resolve_seed
from labelkit.io.output.files import Writer
from labelkit.io.output.saving import TableFormat
from labelkit.io.output.staging import DECISION_LOG_FILE
from labelkit.io.output.writers import write_table
from labelkit.models.dates import DateOrder, get_assumed_date_order
from labelkit.workflows.decisions import Decisions, load_decision_logs, merge_decisions
from labelkit.workflows.inputs import list_paths
from labelkit.workflows.run_record import (
    LABEL_SOURCE_PARAMETERS,
    RUN_FILE,
    RunRecord,
    compute_input_checksum,
    format_command_line,
    get_file_state,
    read_directory_decisions,
)

DECISION_TABLE_STEM = "reviewed"


@dataclass(frozen=True, kw_only=True)
class Run:
    """A call of `audit` or `clean`. The attributes not listed are as in `RunRecord`.

    Attributes:
        input_states: The result of `get_file_state` for each input, when the call returned.
        read_options: The arguments `item` and `encoding`, which also apply to the files of a refit.
        decisions: Those among the gold labels.
        question: The question's name if this run belongs to one of several; otherwise None.
    """

    command: str
    arguments: dict[str, Any] | None
    working_directory: Path
    input_states: dict[Path, tuple[int, ...] | None]
    read_options: tuple[Any, Any]
    decisions: Decisions
    date_order: DateOrder | None
    command_line: list[str] | None = None
    question: str | None = None

    def select_question(self, question: str) -> Run:
        """Return the part of the run that concerns `question`."""
        return replace(self, question=question, decisions=self.decisions.select_questions(question))

    def replace_gold(self, gold: Any, random_gold: Any, decisions: Decisions) -> Run:
        """Return the run after a refit with these arguments. It stays repeatable if only `decisions` differ."""
        changes = _serialize_arguments({"gold": gold, "random_gold": random_gold})
        is_same = changes is not None and all(
            list_gold_sources(changes.get(name)) == list_gold_sources((self.arguments or {}).get(name))
            for name in ("gold", "random_gold")
        )
        if is_same:
            return replace(self, decisions=decisions)
        return replace(self, decisions=decisions, arguments=None, command_line=None)

    def format_rerun_command(self, decisions_file_name: str) -> str | None:
        """Format the command line that adds the downloaded file as gold, or return None for a call from Python."""
        if self.command_line is None:
            return None
        gold = decisions_file_name if self.question is None else f"{self.question}={decisions_file_name}"
        words = self.command_line
        if gold not in words and f"--gold={gold}" not in words:
            end = words.index("--") if "--" in words else len(words)
            words = [*words[:end], "--gold", gold, *words[end:]]
        return format_command_line(words)

    def format_review_command(self) -> str | None:
        """Format the command line that reviews the result, or return None if there is none."""
        if self.command_line is None or self.arguments is None:
            return None
        words = [
            part
            for word in self.command_line
            for part in (word.split("=", 1) if word.startswith("--") else [word])
        ]
        return format_command_line(["review", dict(pairwise(words))["--out"]])

    def build_file_writers(
        self, directory: Path, table_format: TableFormat, tasks: int | None
    ) -> dict[str, Writer]:
        """Return the writers of `RUN_FILE` and of the table of decisions, for a result saved in `directory`."""
        writers: dict[str, Writer] = {}
        if (decisions := self.decisions.select_questions(self.question or "")).records:
            writers[f"{DECISION_TABLE_STEM}.{table_format}"] = partial(write_table, decisions.build_table())
        if self.question is None:
            self._warn_of_unused_decisions(directory)
            writers[RUN_FILE] = self._build_record(directory, table_format, tasks).write_json
        return writers

    def _warn_of_unused_decisions(self, directory: Path) -> None:
        if self.decisions.records or self.command_line is not None:
            return
        if (decisions := read_directory_decisions(directory, self.arguments)).records:
            emit_warning(
                f"This result does not use the {format_count(len(decisions.records), 'decision')} of the review "
                f"in {directory}, which are kept. To use them, pass gold={str(directory / DECISION_LOG_FILE)!r}."
            )

    def _build_record(self, directory: Path, table_format: TableFormat, tasks: int | None) -> RunRecord:
        base = self.working_directory
        checksums = {
            str(path.relative_to(base) if path.is_relative_to(base) else path): compute_input_checksum(path)
            if get_file_state(path) == state
            else ""
            for path, state in self.input_states.items()
        }
        return RunRecord(
            command=self.command,
            arguments=self.arguments,
            working_directories=[_get_relative_path(base, directory.resolve()), str(base)]
            if self.arguments
            else ["", ""],
            checksums=checksums,
            decision_checksum=self.decisions.checksum,
            command_line=self.command_line,
            date_order=self.date_order,
            table_format=table_format,
            tasks=tasks,
        )


@dataclass(frozen=True, eq=False, repr=False)
class RecordedResult:
    """The base of a result that `record_run` can attach its `Run` to."""

    _run: Run | None = field(default=None, kw_only=True)

    @property
    def _numbered_rows(self) -> pd.DataFrame | None:
        """The items' contents if their ids are only row numbers, which an edit of the file can shift."""
        return None

    def _validate_decisions(self, decisions: Decisions) -> None:
        """Raise `InputError` if one of `decisions` names a row number whose contents have changed."""
        if decisions.records:
            decisions.validate_row_hashes(self._numbered_rows)


def record_run[**Parameters, Result: RecordedResult](
    workflow: Callable[Parameters, Result],
) -> Callable[Parameters, Result]:
    """Decorate `audit` or `clean`, so that `gold` may name decision logs, and the result holds its `Run`."""
    workflow_signature = signature(workflow, annotation_format=Format.FORWARDREF)

    @wraps(workflow)
    def call_workflow(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Result:
        call = workflow_signature.bind(*args, **kwargs)
        call.apply_defaults()
        call.arguments["random_state"] = resolve_seed(call.arguments["random_state"])
        given = {**call.arguments, **call.arguments.get("read_options", {}), "read_options": None}
        call.arguments["gold"] = gold = load_decision_logs(call.arguments["gold"])
        result = workflow(*call.args, **call.kwargs)
        decisions = merge_decisions(gold)
        result._validate_decisions(decisions)
        is_from_files = list_paths(given[LABEL_SOURCE_PARAMETERS[workflow.__name__]]) and not given.get(
            "on_dask"
        )
        arguments = _serialize_arguments(given) if is_from_files else None
        run = Run(
            command=workflow.__name__,
            arguments=arguments,
            working_directory=Path.cwd() if arguments else Path(),
            input_states={
                path: get_file_state(path) for path in getattr(result, "input_paths", ()) if arguments
            },
            read_options=(given.get("item"), given.get("encoding")),
            decisions=decisions,
            date_order=get_assumed_date_order(),
        )
        return replace(result, _run=run)

    return call_workflow


def attach_command_line[Result: RecordedResult](result: Result, command_line: list[str]) -> Result:
    """Return `result` with the arguments of the `labelkit` command that produced it."""
    assert result._run is not None
    return replace(result, _run=replace(result._run, command_line=command_line))


def list_gold_sources(gold: Any) -> list[Any]:
    """Return the recorded argument `gold` as a list of sources."""
    return [] if gold is None else list(gold) if isinstance(gold, list) else [gold]


def _serialize_arguments(arguments: Mapping[str, Any]) -> dict[str, Any] | None:
    """Convert the `arguments` that are not None to JSON values without `Decisions`; None if one has no such form."""

    def serialize_value(value: Any) -> Any:
        match value:
            case Path():
                return str(value)
            case None | str() | int() | float():
                return value
            case list() | tuple():
                return [serialize_value(each) for each in value if not isinstance(each, Decisions)]
            case dict() if all(isinstance(key, str) for key in value):
                return {key: serialize_value(each) for key, each in value.items()}
        raise TypeError(type(value))

    try:
        return {name: serialize_value(value) for name, value in arguments.items() if value is not None}
    except TypeError:
        return None


def _get_relative_path(path: Path, start: Path) -> str:
    return os.path.relpath(path, start) if path.drive == start.drive else str(path)
