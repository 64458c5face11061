"""NumPy .npy and .npz files as tables indexed by item."""

import zipfile
import zlib
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np
import pandas as pd

from labelkit.core.errors import InputError, format_values
from labelkit.data.codes import to_index
from labelkit.io.formats.limits import validate_archive
from labelkit.io.formats.sources import Source
from labelkit.io.layouts.names import find_role_columns

_LOAD_ERRORS = (OSError, EOFError, ValueError, RuntimeError, MemoryError, zlib.error, zipfile.BadZipFile)
_HEADER_ERRORS = (SyntaxError, TokenError)


def is_matrix_path(path: str | Path) -> bool:
    """Return whether `path` has the suffix .npy or .npz."""
    return Path(path).suffix.lower() in (".npy", ".npz")


def read_matrix(path: Path, items: pd.Index | None, *, is_positional: bool) -> Source:
    """Read one matrix. In .npz, an array such as "items" or "ids" labels the rows, and "classes" the columns.

    Args:
        path: The .npy or .npz file.
        items: The expected ids. A matrix without ids requires ids that are row numbers.
        is_positional: Whether `items` may label the rows in order, whatever their values.
    """
    arrays = _load_arrays(path)
    id_names = [
        name
        for name, array in arrays.items()
        if find_role_columns([name.removesuffix("s")], "item") and array.ndim == 1
    ]
    ids = arrays.pop(id_names[0]) if id_names else None
    classes = arrays.pop("classes", None)
    matrices = [array for array in arrays.values() if array.ndim == 2] or list(arrays.values())
    if len(matrices) != 1 or matrices[0].ndim not in (1, 2):
        raise InputError(
            f'It must hold one matrix, and may hold "items" and "classes", but has {format_values(arrays)}.'
        )
    (values,) = matrices
    try:
        ids = _infer_row_ids(len(values), items, is_positional) if ids is None else ids
        frame = pd.DataFrame(values, to_index(ids, "item"), classes, copy=False)
    except ValueError as error:
        raise InputError(f"Its rows cannot be matched to items: {error}") from error
    return Source(path, frame, "array", typed=True)


def _load_arrays(path: Path) -> dict[str, Any]:
    try:
        if not zipfile.is_zipfile(path):
            return {"values": np.load(path, mmap_mode="r", allow_pickle=False)}
        with zipfile.ZipFile(path) as archive:
            validate_archive(archive, path.stat().st_size)
        with np.load(path, allow_pickle=False) as arrays:
            return {name: np.asarray(array) for name, array in arrays.items()}
    except InputError:
        raise
    except _LOAD_ERRORS + _HEADER_ERRORS as error:
        raise InputError(
            f"It is not an array of numbers or text that loads without pickle: {error}."
        ) from error


def _infer_row_ids(row_count: int, items: pd.Index | None, is_positional: bool) -> Any:
    if items is not None and is_positional and len(items) == row_count:
        return items
    if items is None or (items.dtype.kind in "iu" and items.min() >= 0 and items.max() < row_count):
        return np.arange(row_count)
    if items.dtype.kind in "iu" and len(items) == row_count == items.max() - items.min() + 1:
        return np.arange(row_count) + items.min()
    raise InputError(
        f"its {row_count:,} rows have no ids, and the items ({format_values(items, 3)}) are not row numbers. "
        "Save it with numpy.savez(path, items=ids, values=matrix)."
    )
