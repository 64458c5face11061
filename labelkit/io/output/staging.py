"""Staging directories and locks: output is written to a hidden directory, then renamed to its destination."""

import os
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

from filelock import FileLock

from labelkit.core.errors import InputError
from labelkit.io.output.exchange import exchange_directories

STAGE_PREFIX = ".labelkit-"
LOCK_FILE, NEW_DIRECTORY, OLD_DIRECTORY = "lock", "new-output", "old-output"
DIRECTORY_LOCK_FILE = f"{STAGE_PREFIX}lock"
SUMMARY_FILE = "summary.json"
DECISION_LOG_FILE = "decisions.jsonl"
MAX_STAGE_SETUP_SECONDS = 1

_locked_directories: ContextVar[frozenset[Path]] = ContextVar("locked_directories", default=frozenset())


def validate_writable(directory: Path, name: str = "") -> None:
    """Raise `InputError` unless a temporary probe shows that `directory / name` can be written."""
    with _translate_write_errors(directory):
        existing_ancestor = next(
            path for path in (directory, *directory.parents) if path.exists() or path.is_symlink()
        )
        if not existing_ancestor.is_dir():
            raise InputError(f"{existing_ancestor} is a file. The output path must be a directory.")
        remove_abandoned_stages(existing_ancestor)
        with _create_locked_stage(existing_ancestor) as stage:
            probe = stage.joinpath(
                *(part for part in directory.relative_to(existing_ancestor).parts if part != ".."), name
            )
            probe.mkdir(parents=True, exist_ok=True)
            (probe / "probe").write_bytes(b"\0")  # an empty file can be created on a full disk


@contextmanager
def open_staging_directory(directory: Path) -> Iterator[Path]:
    """Yield a temporary directory inside `directory`, so that a rename into `directory` is atomic."""
    with ensure_directory(directory), _create_locked_stage(directory) as stage:
        yield stage


@contextmanager
def ensure_directory(directory: Path) -> Iterator[None]:
    """Create `directory` if it is absent, and in that case remove it again if it stays empty."""
    is_new = not directory.exists()
    try:
        with _translate_write_errors(directory):
            directory.mkdir(parents=True, exist_ok=True)
            yield
    finally:
        if is_new:
            with suppress(OSError):  # it is not empty
                directory.rmdir()


@contextmanager
def lock_directory(directory: Path) -> Iterator[None]:
    """Wait until no other thread or process checks or replaces the result in `directory`. The lock is reentrant."""
    if (resolved := directory.resolve()) in _locked_directories.get():
        yield
        return
    with (
        _translate_write_errors(directory),
        FileLock(directory / DIRECTORY_LOCK_FILE),
        _locked_directories.set(_locked_directories.get() | {resolved}),
    ):
        try:
            yield
        finally:
            with suppress(OSError):  # on Windows, FileLock removes the file
                (directory / DIRECTORY_LOCK_FILE).unlink()


def swap_files(
    output_directory: Path,
    stage: Path,
    outdated: list[str],
    new: list[str],
    roll_back: Callable[[Path, Path], None],
) -> None:
    """Move all `outdated` files out and then all `new` files in, under `lock_directory`.

    So files of two results are never side by side, and `SUMMARY_FILE` exists only beside a complete result.

    Args:
        output_directory: The destination.
        stage: The staging directory that holds the new files.
        outdated: The names of the files to move out, with `SUMMARY_FILE` first.
        new: The names of the files to move in, with `SUMMARY_FILE` last.
        roll_back: Called with the directory and its scratch directory if a move fails.
    """
    with _expose_snapshot(output_directory.resolve(), stage, outdated) as directory:
        scratch = directory / stage.parent.name
        (scratch / OLD_DIRECTORY).mkdir()
        try:
            for name in outdated:
                (directory / name).replace(scratch / OLD_DIRECTORY / name)
            for name in new:
                (scratch / NEW_DIRECTORY / name).replace(directory / name)
        except BaseException:
            roll_back(directory, scratch)
            raise


def is_interrupted(scratch: Path) -> bool:
    """Return whether `swap_files` has begun in `scratch`, and has neither finished nor been rolled back.

    A symbolic link never counts, because a rollback would move the files of its target.
    """
    directories = scratch, scratch / OLD_DIRECTORY, scratch / NEW_DIRECTORY
    return (
        all(directory.is_dir(follow_symlinks=False) for directory in directories)
        and (scratch / NEW_DIRECTORY / SUMMARY_FILE).is_file()
    )


@contextmanager
def _expose_snapshot(directory: Path, stage: Path, outdated: list[str]) -> Iterator[Path]:
    """Put hard links to the complete `stage` at the path `directory`, and yield the real directory's temporary path.

    A kill inside the block then leaves the complete new result. Afterwards the real directory returns, with its
    inode and permissions. It stays in place if it is the working directory, has other files than `outdated` and
    the decision log, or cannot be exchanged.
    """
    with ExitStack() as stack:
        location = directory
        expected_names = {*outdated, stage.parent.name, DIRECTORY_LOCK_FILE, DECISION_LOG_FILE}
        with suppress(OSError):
            if _list_names(directory) <= expected_names and not Path.cwd().is_relative_to(directory):
                remove_abandoned_stages(directory.parent)
                snapshot = stack.enter_context(_create_locked_stage(directory.parent))
                (snapshot / DIRECTORY_LOCK_FILE).hardlink_to(directory / DIRECTORY_LOCK_FILE)
                if (directory / DECISION_LOG_FILE).exists():
                    (snapshot / DECISION_LOG_FILE).hardlink_to(directory / DECISION_LOG_FILE)
                shutil.copytree(stage, snapshot, copy_function=os.link, dirs_exist_ok=True)
                shutil.copystat(directory, snapshot)
                linked_names = _list_names(snapshot)
                exchange_directories(snapshot, directory)
                location = snapshot
        try:
            yield location
        finally:
            if location != directory:
                exchange_directories(location, directory)
                for name in _list_names(location) - linked_names:  # another program created it meanwhile
                    (location / name).replace(directory / name)


def _list_names(directory: Path) -> set[str]:
    return {path.name for path in directory.iterdir()}


@contextmanager
def _create_locked_stage(directory: Path) -> Iterator[Path]:
    """Yield a temporary `NEW_DIRECTORY`, created under a lock that the system releases when the process ends."""
    with (
        tempfile.TemporaryDirectory(
            prefix=STAGE_PREFIX, dir=directory, ignore_cleanup_errors=True
        ) as scratch,
        FileLock(Path(scratch, LOCK_FILE)),
    ):
        Path(scratch, NEW_DIRECTORY).mkdir()
        yield Path(scratch, NEW_DIRECTORY)


def remove_abandoned_stages(directory: Path) -> None:
    """Remove the staging directories that killed processes left in `directory`, except interrupted swaps."""
    for scratch in directory.glob(f"{STAGE_PREFIX}*"):
        with suppress(OSError):  # a running process holds the lock, or another user owns the directory
            names = _list_names(scratch)
            is_starting = (
                NEW_DIRECTORY not in names and time.time() - scratch.stat().st_mtime < MAX_STAGE_SETUP_SECONDS
            )
            if (
                names <= {LOCK_FILE, NEW_DIRECTORY, OLD_DIRECTORY}
                and not is_starting
                and not scratch.is_symlink()
            ):
                with FileLock(scratch / LOCK_FILE, timeout=0):
                    is_removable = not is_interrupted(scratch)
                if is_removable:
                    shutil.rmtree(scratch)


@contextmanager
def _translate_write_errors(directory: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            f"Cannot write to {directory}: {error.strerror or error}. Nothing there has changed."
        ) from error
