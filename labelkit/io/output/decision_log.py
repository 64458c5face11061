"""The review's decisions as an append-only JSON Lines file, in which the last line about an item is in effect."""

import errno
import json
import os
from codecs import BOM_UTF8
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from labelkit.core.errors import InputError

HEADER = b'{"labelkit_decision_log": 1}'
SKIPPED = ""


class Decision(NamedTuple):
    """A reviewer's answer for one item. `item` and `label` are cells, as in a CSV file of gold labels.

    Attributes:
        question: The question's name, or "" if the result has only one.
        label: `SKIPPED` for a random draw that could not be judged. None deletes the item's decision.
        draw: The position in the random sample, or None for a selected item.
        row_hash: If `item` is only a row number, the hash of that row.
    """

    question: str
    item: str
    label: str | None
    draw: int | None = None
    row_hash: str | None = None


class DecisionLog:
    """A log file and its parsed contents. Several processes may append to one file.

    Attributes:
        decisions: Those in effect by (question, item), oldest first.
        invalid_line_numbers: Lines that were skipped, such as one that a full disk truncated.
        revision: A counter that increases whenever the contents change.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.decisions: dict[tuple[str, str], Decision] = {}
        self.invalid_line_numbers: list[int] = []
        self.revision = 0
        self._signature: tuple[int, ...] | None = None
        self.refresh()

    def refresh(self) -> None:
        """Read the file again if another process has changed it. An absent file has no decisions."""
        try:
            signature = _get_signature(self.path.stat()) if self.path.exists() else None
            if signature == self._signature:
                return
            lines = [] if signature is None else self.path.read_bytes().removeprefix(BOM_UTF8).splitlines()
        except OSError as error:
            raise InputError(f"Cannot read {self.path}: {error.strerror}.") from error
        if lines and lines[0] != HEADER:
            raise InputError(f"{self.path} is not a decision log of labelkit. Move or rename it.")
        self.decisions, self.invalid_line_numbers = {}, []
        for line_number, line in enumerate(lines, 1):
            if decision := _parse_line(line):
                self._apply_decision(decision)
            elif line.strip() not in (HEADER, b""):
                self.invalid_line_numbers.append(line_number)
        self._signature = signature
        self.revision += 1

    def create_file(self) -> None:
        """Create the file if it is absent or empty. Raise `InputError` unless decisions can be appended to it."""
        try:
            self._append_line(b"")
        except OSError as error:
            raise InputError(f"Cannot write to {self.path}: {error.strerror}.") from error
        self.refresh()

    def append_decision(self, decision: Decision) -> None:
        """Append `decision`, and return once it is on disk. Raise `OSError` if it cannot be written."""
        record = {**decision._asdict(), "time": datetime.now(UTC).isoformat(timespec="seconds")}
        if self._append_line(json.dumps(record, ensure_ascii=False).encode() + b"\n"):
            self._apply_decision(decision)
            self.revision += 1
        else:
            self.refresh()

    def _append_line(self, line: bytes) -> bool:
        """Append `line` durably, and return whether it is the only change since the file was last read."""
        if self.path.is_symlink():  # a directory from someone else could point it at any file
            raise OSError(errno.ELOOP, "It is a symbolic link")
        # Append mode and a single write keep the lines of two processes apart without a lock.
        with self.path.open("a+b") as file:
            before = os.fstat(file.fileno())
            file.seek(max(before.st_size - 1, 0))
            line = {b"": HEADER + b"\n", b"\n": b""}.get(file.read(1), b"\n") + line
            file.write(line)
            file.flush()
            os.fsync(file.fileno())
            after = os.fstat(file.fileno())
        if not before.st_size:
            _sync_directory(self.path.parent)
        if _get_signature(before) != self._signature or after.st_size != before.st_size + len(line):
            return False
        self._signature = _get_signature(after)
        return True

    def _apply_decision(self, decision: Decision) -> None:
        key = decision.question, decision.item
        self.decisions.pop(key, None)
        if decision.label is not None:
            self.decisions[key] = decision


def is_decision_log(path: Path) -> bool:
    """Return whether `path` is a .jsonl file that starts with `HEADER`."""
    with suppress(OSError, ValueError):
        if path.suffix == ".jsonl" and path.is_file():
            with path.open("rb") as file:
                return file.read(2 * len(HEADER)).removeprefix(BOM_UTF8).startswith(HEADER)
    return False


def _parse_line(line: bytes) -> Decision | None:
    with suppress(ValueError, RecursionError):
        match json.loads(line):
            case {
                "question": str(question),
                "item": str(item),
                "label": str() | None as label,
                "draw": int() | None as draw,
                "row_hash": str() | None as row_hash,
            }:
                return Decision(question, item, label, draw, row_hash)
    return None


def _get_signature(status: os.stat_result) -> tuple[int, ...]:
    return status.st_ino, status.st_size, status.st_mtime_ns


def _sync_directory(directory: Path) -> None:
    with suppress(OSError):  # Windows cannot open a directory
        descriptor = os.open(directory, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
