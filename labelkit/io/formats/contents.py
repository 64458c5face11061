"""Lazy access to a file's bytes."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

BLOCK_BYTES = 2**18


class ByteStatistics(NamedTuple):
    is_ascii: bool
    has_nul: bool
    quote_count: int


@dataclass(frozen=True, eq=False)
class FileContents:
    """The bytes of a file or buffer, starting at `offset`."""

    storage: Path | bytes
    offset: int = 0

    @classmethod
    def from_path(cls, file: Path) -> FileContents:
        """Reference `file`, or read it into memory if it is a pipe, which can be read only once."""
        return cls(file if file.is_file() else file.read_bytes())

    def __len__(self) -> int:
        size = len(self.storage) if isinstance(self.storage, bytes) else self.storage.stat().st_size
        return size - self.offset

    def skip_bytes(self, byte_count: int) -> FileContents:
        """Return a view of the contents without their first `byte_count` bytes."""
        return FileContents(self.storage, self.offset + byte_count)

    def read(self, max_bytes: int | None = None) -> bytes:
        """Read at most `max_bytes` from the start of the contents, or all of them for None."""
        if isinstance(self.storage, bytes):
            return self.storage[self.offset : None if max_bytes is None else self.offset + max_bytes]
        with self.storage.open("rb") as file:
            file.seek(self.offset)
            return file.read(max_bytes)

    def open_stream(self) -> pa.NativeFile:
        storage = self.storage
        stream = pa.BufferReader(storage) if isinstance(storage, bytes) else pa.OSFile(os.fsencode(storage))
        stream.seek(self.offset)
        return stream

    def iterate_blocks(self) -> Iterator[bytes]:
        with self.open_stream() as stream:
            while block := stream.read(BLOCK_BYTES):
                yield block

    def count_byte(self, byte: bytes) -> int:
        """Count the occurrences of the single `byte`, reading one block at a time."""
        return sum(_count_byte(block, byte) for block in self.iterate_blocks())

    @cached_property
    def statistics(self) -> ByteStatistics:
        """The statistics of all bytes, computed in one pass."""
        is_ascii, has_nul, quote_count = True, False, 0
        for block in self.iterate_blocks():
            is_ascii = is_ascii and block.isascii()
            has_nul = has_nul or b"\0" in block
            quote_count += _count_byte(block, b'"')
        return ByteStatistics(is_ascii, has_nul, quote_count)


def _count_byte(block: bytes, byte: bytes) -> int:
    """Count `byte` in `block`; several times faster than `bytes.count`."""
    return int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord(byte))) if byte in block else 0
