"""Atomic output that never replaces an input or a file that labelkit did not write."""

import hashlib
import json
import shutil
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from importlib.metadata import version
from pathlib import Path
from typing import Any

from labelkit.core.errors import InputError
from labelkit.io.output.staging import (
    NEW_DIRECTORY,
    OLD_DIRECTORY,
    STAGE_PREFIX,
    ensure_directory,
    is_interrupted,
    lock_directory,
    open_staging_directory,
    remove_abandoned_stages,
    swap_files,
    validate_writable,
)
from labelkit.io.output.staging import SUMMARY_FILE as SUMMARY_FILE
from labelkit.io.output.writers import write_json

type Writer = Callable[[Path], object]

FORMAT_VERSION = 1


def write_file(
    path: Path, write: Writer, is_generated_file: Callable[[Path], bool], inputs: Iterable[Path] = ()
) -> None:
    """Write one file atomically.

    Args:
        path: The destination.
        write: Writes the contents to the temporary path that it is given.
        is_generated_file: Returns whether an existing file is labelkit's, and so may be replaced.
        inputs: Paths that must not be replaced.
    """
    inputs = list(inputs)
    validate_output_file(path, is_generated_file, inputs)
    with open_staging_directory(path.parent) as stage:
        write(stage / path.name)
        _validate_replaceable(path, is_generated_file, inputs)  # it may have changed during `write`
        (stage / path.name).replace(path)


def write_directory(
    directory: Path, files: Mapping[str, Writer], summary: dict[str, Any], inputs: Iterable[Path] = ()
) -> None:
    """Write a result atomically, replacing an earlier result of the same command.

    Args:
        directory: The destination, which is created if necessary.
        files: The writer of each file, by name.
        summary: The contents of `SUMMARY_FILE`, with the key "command". Versions and checksums are added.
        inputs: Paths that must not be replaced.
    """
    inputs = list(inputs)

    def validate_existing() -> list[str]:
        names = _validate_existing_result(directory, summary["command"], files, inputs)
        if _read_summary(directory).get("kind") == "questions" != summary.get("kind"):
            raise InputError(
                f"{directory} holds the results of several questions, which this one would replace. "
                "Choose another output directory."
            )
        return names

    with ExitStack() as stack:
        validate_writable(directory)
        stack.enter_context(ensure_directory(directory))
        with lock_directory(directory):
            validate_existing()
            stage = stack.enter_context(open_staging_directory(directory))
        for name, write in files.items():
            write(stage / name)
        checksums = {name: _compute_checksum(stage / name) for name in files}
        versions = {"format_version": FORMAT_VERSION, "labelkit": version("labelkit")}
        write_json({**versions, **summary, "files": checksums}, stage / SUMMARY_FILE)
        with lock_directory(directory):
            # Another run, or the user, may have changed the directory while the files were written.
            outdated = [name for name in validate_existing() if not _is_input(directory / name, inputs)]
            swap_files(directory, stage, outdated, [*files, SUMMARY_FILE], _roll_back_swap)


def validate_output_directory(
    directory: Path, command: str, names: Iterable[str] = (), inputs: Iterable[Path] = ()
) -> list[str]:
    """Raise `InputError` unless a result can be written without replacing an input or a user's file.

    Args:
        directory: The destination, which need not exist.
        command: The command that produces the result.
        names: The names of the files to write.
        inputs: Paths that must not be replaced.

    Returns:
        The names of the unmodified files that labelkit wrote there.
    """
    validate_writable(directory)
    if not directory.is_dir():
        return []
    with lock_directory(directory):
        return _validate_existing_result(directory, command, names, inputs)


def _validate_existing_result(
    directory: Path, command: str, names: Iterable[str], inputs: Iterable[Path]
) -> list[str]:
    """Validate `directory` under its lock. Roll back any swap that a killed process interrupted."""
    _recover_directory(directory)
    existing_command, inputs = _read_summary(directory).get("command", command), list(inputs)
    if existing_command != command:
        raise InputError(
            f"{directory} holds the results of `labelkit {existing_command}`. "
            "Choose another output directory."
        )
    generated_names = list_generated_files(directory)
    for name in (*names, SUMMARY_FILE):
        _validate_replaceable(directory / name, lambda path: path.name in generated_names, inputs)
    return generated_names


def read_settled_summary(directory: Path) -> dict[str, Any]:
    """Read the summary in `directory`, after any replacement has finished or been rolled back; empty if it has none."""
    if any(directory.glob(f"{STAGE_PREFIX}*")):
        with lock_directory(directory):
            _recover_directory(directory)
    return _read_summary(directory)


def _recover_directory(directory: Path) -> None:
    for scratch in directory.glob(f"{STAGE_PREFIX}*"):
        if _read_summary(scratch / NEW_DIRECTORY) and is_interrupted(scratch):
            _roll_back_swap(directory, scratch)
    remove_abandoned_stages(directory)


def _roll_back_swap(directory: Path, scratch: Path) -> None:
    """Undo an interrupted `swap_files`. It is idempotent, and skips files that the user has since changed."""
    if not is_interrupted(scratch):
        return
    new_summary = _read_summary(scratch / NEW_DIRECTORY)
    for path in list(directory.iterdir()):
        if not (scratch / NEW_DIRECTORY / path.name).exists() and _is_unmodified(path, new_summary):
            path.replace(scratch / NEW_DIRECTORY / path.name)
    for path in sorted((scratch / OLD_DIRECTORY).iterdir(), key=lambda path: path.name == SUMMARY_FILE):
        if not (directory / path.name).exists(follow_symlinks=False):
            path.replace(directory / path.name)
    shutil.rmtree(scratch / OLD_DIRECTORY)


def write_with_checksum(path: Path, write: Writer, inputs: Iterable[Path] = ()) -> None:
    """Write one file atomically, and record its checksum in a hidden sibling file that marks it as labelkit's.

    Args:
        path: The destination. An existing file is replaced only if it matches its checksum.
        write: Writes the contents to the temporary path that it is given.
        inputs: Paths that must not be replaced.
    """

    def write_and_record(staged: Path) -> None:
        write(staged)
        with _get_checksum_path(path).open("a") as file:
            file.write(_compute_checksum(staged) + "\n")

    write_file(path, write_and_record, has_matching_checksum, inputs)


def has_matching_checksum(path: Path) -> bool:
    """Return whether `write_with_checksum` wrote `path` and it is unmodified."""
    record = _get_checksum_path(path)
    return path.is_file() and record.is_file() and _compute_checksum(path) in record.read_text()


def _get_checksum_path(path: Path) -> Path:
    return path.with_name(f".{path.name}.labelkit")


def validate_output_file(
    path: Path, is_generated_file: Callable[[Path], bool], inputs: Iterable[Path] = ()
) -> None:
    """Raise `InputError` if `write_file` would reject these arguments.

    Args:
        path: The destination, which must be writable.
        is_generated_file: Returns whether an existing file is labelkit's, and so may be replaced.
        inputs: Paths that must not be replaced.
    """
    validate_writable(path.parent, path.name)
    _validate_replaceable(path, is_generated_file, inputs)


def _validate_replaceable(
    path: Path, is_generated_file: Callable[[Path], bool], inputs: Iterable[Path]
) -> None:
    if _is_input(path, inputs):
        raise InputError(f"{path} is an input, and would be replaced. Choose another output path.")
    if path.is_symlink() or (path.exists() and not is_generated_file(path)):
        raise InputError(
            f"{path} exists, and labelkit did not write it or it has been edited since. "
            "Move it, or choose another output path."
        )


def _is_input(path: Path, inputs: Iterable[Path]) -> bool:
    """Return whether `path` is one of `inputs`, or the parent directory of one."""
    input_paths = (candidate for other in inputs if other.exists() for candidate in (other, other.parent))
    return path.exists() and any(map(path.samefile, input_paths))


def list_generated_files(directory: Path) -> list[str]:
    """Return the names of the unmodified files that labelkit wrote in `directory`."""
    summary = _read_summary(directory)
    if not summary:
        return []
    return [SUMMARY_FILE, *(path.name for path in directory.iterdir() if _is_unmodified(path, summary))]


def read_verified_summary(path: Path) -> dict[str, Any]:
    """Read the summary of the command that wrote `path`; empty if none did, or if the file was modified."""
    summary = _read_summary(path.parent)
    return summary if summary and _is_unmodified(path, summary) else {}


def read_recorded_summary(path: Path) -> dict[str, Any]:
    """Read the summary that lists `path`, without verifying the checksum; empty if there is none."""
    summary = _read_summary(path.parent)
    return summary if path.name in summary.get("files", ()) else {}


def _is_unmodified(path: Path, summary: dict[str, Any]) -> bool:
    checksums = summary["files"]
    return path.name in checksums and path.exists() and _compute_checksum(path) == checksums[path.name]


def _read_summary(directory: Path) -> dict[str, Any]:
    try:
        summary = dict(json.loads((directory / SUMMARY_FILE).read_bytes()))
    except OSError, ValueError, TypeError, RecursionError:
        return {}
    return summary if "labelkit" in summary and isinstance(summary.get("files"), dict) else {}


def _compute_checksum(path: Path) -> str:
    if (path / SUMMARY_FILE).is_file():  # a nested result
        contents = sorted((child.name, _compute_checksum(child)) for child in path.iterdir())
        return hashlib.sha256(json.dumps(contents).encode()).hexdigest()
    if path.is_dir():  # shards that a cluster wrote are too large to hash
        listing = sorted((child.name, child.lstat().st_size) for child in path.iterdir())
        return hashlib.sha256(json.dumps(listing).encode()).hexdigest()
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
