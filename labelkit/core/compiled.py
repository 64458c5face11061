"""Numba compilation of memory-bound loops that NumPy cannot vectorize."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, cast

import numba
from numba.core.caching import FunctionCache


class _OptionalCache(FunctionCache):
    """A Numba cache that ignores write errors, such as a full disk."""

    def save_overload(self, sig: Any, data: Any) -> None:
        try:
            super().save_overload(sig, data)  # type: ignore[no-untyped-call]
        except OSError:
            with suppress(OSError):  # the index is written first, and may now point to outdated code
                Path(self._cache_file._index_path).unlink()


def compile_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile `function` on first call, without the GIL. Sums may be reassociated; NaN semantics are kept."""
    compiled: Any = numba.njit(nogil=True, fastmath={"reassoc"}, error_model="numpy")(function)
    with suppress(RuntimeError):  # no cache directory is writable
        compiled._cache = _OptionalCache(function)  # type: ignore[no-untyped-call]
    return cast(Function, compiled)
