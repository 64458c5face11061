"""The file run.json: the arguments and input checksums from which `labelkit review` repeats a result."""

import hashlib
import json
import os
import shlex
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any, Self

from labelkit.core.errors import InputError, format_count
from labelkit.io.formats.images import is_image_name
from labelkit.io.formats.sources import split_sheet_name
from labelkit.io.output.decision_log import DecisionLog, is_decision_log
from labelkit.io.output.files import read_settled_summary
from labelkit.io.output.saving import TableFormat
from labelkit.io.output.staging import DECISION_LOG_FILE, STAGE_PREFIX, SUMMARY_FILE
from labelkit.models.dates import DateOrder
from labelkit.workflows.decisions import REUSE_ADVICE, Decisions
from labelkit.workflows.inputs import list_paths

RUN_FILE = "run.json"
LABEL_FILE_SUFFIXES = (".ann", ".json", ".parquet", ".txt", ".xml", ".yaml")  # of inputs that are directories
LABEL_SOURCE_PARAMETERS = {"audit": "votes", "clean": "table"}


@dataclass(frozen=True, kw_only=True)
class RunRecord:
    """The contents of `RUN_FILE`.

    Attributes:
        command: A key of `LABEL_SOURCE_PARAMETERS`.
        arguments: The function's arguments. None if they included data in memory or on Dask.
        working_directories: Where `arguments` apply: first relative to the output directory, then absolute.
        checksums: Those of the inputs, by path. A path inside the working directory is relative.
        decision_checksum: `Decisions.checksum` of the decisions that the result used.
        command_line: The arguments of `labelkit`, or None for a call from Python.
    """

    command: str
    arguments: dict[str, Any] | None
    working_directories: list[str]
    checksums: dict[str, str]
    decision_checksum: str
    command_line: list[str] | None
    date_order: DateOrder | None
    table_format: TableFormat
    tasks: int | None

    @classmethod
    def from_directory(cls, directory: Path) -> Self | None:
        """Read the record in `directory`, or return None if it has no valid one."""
        with suppress(OSError, ValueError, TypeError, RecursionError):
            match fields := json.loads((directory / RUN_FILE).read_bytes()):
                case {
                    "command": "audit" | "clean",
                    "arguments": dict() | None,
                    "working_directories": [str(), str()],
                    "checksums": dict(),
                }:
                    return cls(**fields)._replace_output_option(directory)
        return None

    def _replace_output_option(self, directory: Path) -> Self:
        """Return the record with `directory` as the --out of `command_line`, in case it has been moved or copied."""
        if self.command_line is None or self.arguments is None:
            return self
        base, directory, words = (
            self.find_working_directory(directory),
            directory.resolve(),
            [*self.command_line],
        )
        path = directory.relative_to(base) if directory.is_relative_to(base) else directory
        for index, word in enumerate(self.command_line):
            prefix = "--out=" if word.startswith("--out=") else ""
            is_output_path = prefix or self.command_line[index - 1] == "--out"
            if is_output_path and (base / word.removeprefix(prefix)).resolve() != directory:
                words[index] = f"{prefix}{path}"
        return replace(self, command_line=words)

    def write_json(self, path: Path) -> None:
        """Write the record to `path`."""
        path.write_text(json.dumps(asdict(self), indent=2) + "\n", encoding="utf-8")

    def get_call(self) -> Self:
        """Return the part that a refit leaves unchanged: all but the decisions and the working directories."""
        return replace(self, decision_checksum="", working_directories=[])

    def find_working_directory(self, output_directory: Path) -> Path:
        """Return the one of `working_directories` from which the fewest inputs are missing."""
        candidates = [(output_directory / each).resolve() for each in self.working_directories]
        return min(
            filter(Path.is_dir, [*candidates, output_directory]),
            key=lambda base: sum(not (base / name).exists() for name in self.checksums),
        )

    def list_input_paths(self, output_directory: Path) -> list[Path]:
        """Return the absolute paths of the inputs, in the order of `checksums`."""
        base = self.find_working_directory(output_directory)
        return [(base / name).resolve() for name in self.checksums]

    def validate_inputs(self, output_directory: Path) -> None:
        """Raise `InputError` if an input is missing or has changed."""
        for path, checksum in zip(
            self.list_input_paths(output_directory), self.checksums.values(), strict=True
        ):
            if not path.exists():
                raise self.build_input_error(f"The input {path} has been moved or deleted", output_directory)
            if compute_input_checksum(path) != checksum:
                raise self.build_input_error(f"The input {path} has changed", output_directory)

    def build_input_error(self, problem: str, output_directory: Path) -> InputError:
        """Build the error for inputs that differ from the recorded ones, as `problem` describes."""
        command = ""
        if self.command_line:
            base = self.find_working_directory(output_directory)
            command = (
                f" With the inputs' current paths, run in {base}: {format_command_line(self.command_line)}"
            )
        return InputError(
            f"{problem} since this result was saved. Restore it, or run `labelkit {self.command}` into the same "
            f"directory again, which keeps your decisions.{command}"
        )

    def has_same_labels(self, output_directory: Path, arguments: Mapping[str, Any]) -> bool:
        """Return whether `arguments` name the recorded label column, in a file of the recorded path or contents."""
        if self.arguments is None or self.arguments.get("label") != arguments.get("label"):
            return False
        parameter, base = LABEL_SOURCE_PARAMETERS[self.command], self.find_working_directory(output_directory)
        recorded = {(base / path).resolve() for path in list_paths(self.arguments.get(parameter))}
        if any(Path(path).resolve() in recorded for path in list_paths(arguments.get(parameter))):
            return True
        current = list(map(Path, list_paths(arguments.get(parameter))))
        if not all(split_sheet_name(path)[0].exists() for path in current):  # the reader reports that
            return True
        files = [file for path in current for file in [path, *path.glob("*")] if file.is_file()]
        return any(compute_input_checksum(file) in self.checksums.values() for file in files)


def find_result_directory(directory: Path) -> Path:
    """Return `directory`, or its parent if it holds one of several questions. It must have a repeatable record."""
    if not directory.is_dir():
        raise InputError(
            f"{directory} is not a directory. Pass the --out of `labelkit audit` or `labelkit clean`."
        )
    parent = directory.resolve().parent
    if not (directory / RUN_FILE).exists() and (parent / RUN_FILE).is_file():
        directory = (
            parent if directory.resolve().name in read_settled_summary(parent).get("files", ()) else directory
        )
    read_repeatable_record(directory)
    return directory


def read_repeatable_record(directory: Path) -> RunRecord:
    """Read the record in `directory`. Raise `InputError` unless the run can be repeated on the same inputs."""
    command = read_settled_summary(directory).get("command")
    if command not in LABEL_SOURCE_PARAMETERS:
        raise InputError(
            f"{directory} holds no result of `labelkit audit` or `labelkit clean`. Run one with --out {directory}."
        )
    if (record := RunRecord.from_directory(directory)) is None:
        raise InputError(
            f"{directory} has no valid {RUN_FILE}; an older labelkit did not record its inputs. "
            f"Run `labelkit {command}` into it again."
        )
    if record.arguments is None or record.arguments.get("on_dask"):
        raise InputError(
            f"The result in {directory} was computed from data in memory or on Dask, so it cannot be refitted. "
            f"Run `{command}` on files and without a cluster, or review in its report.html."
        )
    record.validate_inputs(directory)
    return record


def read_directory_decisions(directory: Path, arguments: Mapping[str, Any] | None) -> Decisions:
    """Read the decisions in `directory`, for a run that is about to replace its result.

    Args:
        directory: The output directory.
        arguments: Those of the run, of which `label`, `gold` and the votes or the table are needed. If they name
            other labels than the decisions were made on, `InputError` is raised. None skips that check.
    """
    path = directory / DECISION_LOG_FILE
    if not is_decision_log(path):
        return Decisions()
    decisions = Decisions.from_log(DecisionLog(path))
    if arguments is None or not decisions.records:
        return decisions
    gold = arguments.get("gold")
    sources = gold if isinstance(gold, list) else [gold]
    is_named = any(Path(each).resolve() == path.resolve() for each in sources if isinstance(each, str | Path))
    record = RunRecord.from_directory(directory)
    if is_named or (record is not None and record.has_same_labels(directory, arguments)):
        return decisions
    raise InputError(
        f"{directory} holds {format_count(len(decisions.records), 'review decision')} on another file or label "
        f"column. If the items and the question are the same, add --gold {path} (gold= in Python). "
        f"Otherwise: {REUSE_ADVICE}"
    )


def format_command_line(arguments: Sequence[str]) -> str:
    """Quote `labelkit` and its `arguments` for the platform's shell. The home directory is not spelled out."""
    if os.name == "nt":
        return subprocess.list2cmdline(["labelkit", *arguments])
    home = os.environ.get("HOME", "").rstrip("/") + "/"

    def quote_argument(argument: str) -> str:
        prefix, separator, path = argument.partition(home)
        if home == "/" or not separator or (prefix and not prefix.endswith("=")):
            return shlex.quote(argument)
        # A shell does not expand "~" after the "=" of --gold=PATH.
        return (f'{shlex.quote(prefix)}"$HOME"/' if prefix else "~/") + shlex.quote(path)

    return " ".join(["labelkit", *map(quote_argument, arguments)])


def get_file_state(path: Path) -> tuple[int, ...] | None:
    """Return values that change when the file `path` is written, or None if it is not a regular file."""
    if not path.is_file():
        return None
    status = path.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns


def compute_input_checksum(path: Path) -> str:
    """Compute the SHA-256 of a file; or of a directory's label files, and its images' names and sizes."""
    if (state := get_file_state(path)) is not None:
        return _compute_file_checksum(path, state)
    listing: dict[str, int | str] = {}
    for directory, subdirectory_names, file_names in path.walk():
        subdirectory_names[:] = [name for name in subdirectory_names if not _is_output(directory / name)]
        for file in filter(Path.is_file, map(directory.joinpath, file_names)):
            if is_image_name(file.name):
                listing[file.relative_to(path).as_posix()] = file.stat().st_size
            elif file.suffix.lower() in LABEL_FILE_SUFFIXES and file.name not in (RUN_FILE, SUMMARY_FILE):
                listing[file.relative_to(path).as_posix()] = compute_input_checksum(file)
    return hashlib.sha256(json.dumps(listing, sort_keys=True).encode()).hexdigest()


def _is_output(directory: Path) -> bool:
    markers = (directory / name for name in (RUN_FILE, SUMMARY_FILE, DECISION_LOG_FILE))
    return directory.name.startswith(STAGE_PREFIX) or any(map(Path.exists, markers))


@cache
def _compute_file_checksum(path: Path, _state: tuple[int, ...]) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
