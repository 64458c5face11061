"""Atomic exchange of two directories, which the standard library lacks."""

import ctypes
import errno
import os
import sys
from pathlib import Path

AT_FDCWD = -100
RENAME_EXCHANGE = 2


def exchange_directories(first: Path, second: Path) -> None:
    """Swap `first` and `second` with `renameat2(RENAME_EXCHANGE)`, or raise `OSError` if that is unsupported."""
    library = ctypes.CDLL(None, use_errno=True) if sys.platform == "linux" else None
    if (rename := getattr(library, "renameat2", None)) is None:
        raise OSError(errno.ENOSYS, os.strerror(errno.ENOSYS))
    if rename(AT_FDCWD, os.fsencode(first), AT_FDCWD, os.fsencode(second), RENAME_EXCHANGE):
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
