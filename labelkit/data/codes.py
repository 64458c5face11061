"""Encode ids and labels as integer codes, and look up one set of ids in another."""

import unicodedata
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from labelkit.core.arrays import IntArray
from labelkit.core.arrow import release_arrow_memory, to_arrow
from labelkit.core.errors import InputError, format_values

type CodedColumn = tuple[IntArray, pd.Index]
"""Each row's code, -1 for a missing value, and the distinct values that the codes index."""

MAX_CLASSES = 5_000
MIN_FAST_PATH_IDS = 10_000


def to_index(values: Any, name: str | None = None) -> pd.Index:
    """Convert `values` to a flat index called `name`, in which tuples stay single values."""
    if isinstance(values, pd.MultiIndex):
        values = values.to_flat_index()
    return pd.Index(values, name=name, tupleize_cols=False)


def to_list(values: Any) -> list[Any]:
    """Convert an argument that is None, one id or class, or a collection of them, to a list."""
    if values is None:
        return []
    return list(values) if pd.api.types.is_list_like(values) else [values]


def fold_text(text: str) -> str:
    """Normalize `text` to NFKC, strip it and fold its case."""
    return unicodedata.normalize("NFKC", text).strip().casefold()


def compute_sort_order(values: pd.Index) -> IntArray:
    """Return the indices that sort `values`; by type name and then by text if they are not comparable."""
    if (order := _argsort_by_prefix(values)) is not None:
        return order
    try:
        return np.asarray(values.argsort())
    except TypeError:
        keys = [(type(value).__name__, str(value)) for value in values]
        return np.array(sorted(range(len(keys)), key=keys.__getitem__), dtype=np.int64)


def _argsort_by_prefix(values: pd.Index) -> IntArray | None:
    """Sort text ids as integers, by the eight bytes after their common prefix. Return None if those have ties."""
    if len(values) < MIN_FAST_PATH_IDS or not isinstance(values.dtype, pd.StringDtype):
        return None
    texts = pa.array(values, pa.large_string())
    first, last = (extreme.as_py().encode() for extreme in pc.min_max(texts).values())
    prefix_length = next((index for index, byte in enumerate(first) if byte != last[index]), len(first))
    padded = pc.ascii_rpad(texts, prefix_length + 8, "\0").cast(pa.large_binary())
    prefixes = (
        pa.chunked_array(pc.binary_slice(padded, prefix_length, prefix_length + 8))
        .combine_chunks()
        .cast(pa.binary(8))
    )
    keys = np.frombuffer(prefixes.buffers()[1], ">u8", len(prefixes)).astype(np.uint64)
    order = keys.argsort()
    return order if np.diff(keys[order]).all() else None


def encode_integers(numbers: IntArray, size: int) -> tuple[IntArray, IntArray]:
    """Return the codes and the sorted distinct values of `numbers`, which lie in range(size)."""
    if size > 8 * len(numbers) + 1024:
        return pd.factorize(numbers, sort=True)  # type: ignore[no-any-return]
    is_present = np.zeros(size, dtype=bool)
    is_present[numbers] = True
    if is_present.all():
        return numbers, np.arange(size)
    return (np.cumsum(is_present) - 1)[numbers], np.flatnonzero(is_present)


def encode_values(values: pd.Series, name: str) -> CodedColumn:
    """Return a code per value, -1 if it is missing, and the sorted distinct values as an index called `name`."""
    if values.dtype.kind == "i" and len(values) and not values.hasnans:
        numbers = values.to_numpy(dtype=np.int64)
        if numbers.min() >= 0:
            codes, distinct = encode_integers(numbers, int(numbers.max()) + 1)
            return codes, pd.Index(distinct, dtype=values.dtype, name=name)
    if isinstance(values.dtype, pd.CategoricalDtype):
        codes, used = encode_integers(
            values.cat.codes.to_numpy() + np.int32(1), len(values.cat.categories) + 1
        )
        return sort_codes(
            codes - 1 if len(used) and not used[0] else codes, values.cat.categories[used[used > 0] - 1], name
        )
    try:
        codes, unique_values = pd.factorize(values)
    except TypeError as error:
        raise InputError(
            f"Each {name} must be a single value, such as a string or a number, but some are not ({error}). "
            "This takes one class per row. For several labels per answer, use audit or aggregate_multilabel."
        ) from error
    return sort_codes(codes, unique_values, name)


def sort_codes(codes: IntArray, unique_values: pd.Index, name: str) -> CodedColumn:
    """Sort the distinct values of a coded column.

    Args:
        codes: Per row, an index into `unique_values`, or -1 for a missing value.
        unique_values: The distinct values.
        name: The name of the returned index.

    Returns:
        The remapped codes, in which -1 is kept, and the sorted values.
    """
    order = compute_sort_order(unique_values)
    rank = np.full(len(order) + 1, -1)
    rank[order] = np.arange(len(order))
    return rank[codes], to_index(unique_values.take(order), name)


def encode_combinations(*columns: CodedColumn) -> tuple[IntArray, list[pd.Index]]:
    """Return a code per row for its combination of `columns`, -1 if any is missing, and each column's value by code."""
    complete_rows = np.flatnonzero(np.logical_and.reduce([codes >= 0 for codes, _ in columns]))
    combined: IntArray = np.zeros(len(complete_rows), dtype=np.int64)
    size = 1
    for codes, values in columns:
        combined, used = encode_integers(
            combined * np.int64(len(values)) + codes[complete_rows], size * len(values)
        )
        size = len(used)
    example_rows, result = np.empty(size, dtype=np.int64), np.full(len(columns[0][0]), -1)
    example_rows[combined], result[complete_rows] = complete_rows, combined
    return result, [values.take(codes[example_rows]) for codes, values in columns]


def encode_labels(values: pd.Series) -> CodedColumn:
    """Apply `encode_values` and `normalize_classes` to `values`, a column of class labels."""
    return normalize_classes(*encode_values(values, "label"))


def normalize_classes(codes: IntArray, classes: pd.Index) -> CodedColumn:
    """Drop blank classes, restore integers that pandas made floats, and enforce `MAX_CLASSES`.

    Args:
        codes: Per row, an index into `classes`, or -1 for a missing value.
        classes: The distinct labels.

    Returns:
        The new codes, with -1 for blank labels too, and the remaining classes.
    """
    if len(classes) > MAX_CLASSES:
        raise InputError(
            f"The labels take {len(classes):,} different values ({format_values(classes, 3)}), and the limit is "
            f"{MAX_CLASSES:,} classes. Check that the label column is not free text, a measurement or an id."
        )
    is_blank = np.array([isinstance(label, str) and not label.strip() for label in classes], dtype=bool)
    if is_blank.any():
        codes = np.append(np.where(is_blank, -1, np.cumsum(~is_blank) - 1), -1)[codes]
        classes = classes[~is_blank]
    if classes.dtype.kind == "f" and (codes < 0).any() and all(float(c).is_integer() for c in classes):
        classes = classes.astype(np.int64)  # pandas made them floats only to hold missing values
    return codes, classes


def find_indices(reference_ids: pd.Index, query_ids: pd.Index) -> IntArray:
    """Return the index of each of `query_ids` in the distinct `reference_ids`, or -1.

    Numbers also match their canonical text, so that 7 in one table finds "7", but not "007", in another.
    """
    # `to_index` returns a new object, which would hash all the ids again in each call.
    if type(reference_ids) is not pd.Index:
        reference_ids = to_index(reference_ids)
    query_ids = to_index(query_ids)
    indices = np.asarray(reference_ids.get_indexer(query_ids))
    if (indices < 0).any() and reference_ids.inferred_type != query_ids.inferred_type:
        reference_texts = reference_ids.astype(str)
        if reference_texts.is_unique:
            indices = np.where(indices < 0, reference_texts.get_indexer(query_ids.astype(str)), indices)
    return indices


def match_name_spelling(reference_names: pd.Index, query_names: pd.Index) -> pd.Index:
    """Respell each unknown one of `query_names` as the one of `reference_names` that has the same `fold_text`."""
    codes, names = pd.factorize(query_names, use_na_sentinel=False)
    keys = pd.Index([fold_text(str(name)) for name in reference_names])
    is_unique = ~keys.duplicated(keep=False)
    spellings = dict(zip(keys[is_unique], reference_names[is_unique], strict=True))
    respelled = [
        name if index >= 0 else spellings.get(fold_text(str(name)), name)
        for name, index in zip(names, find_indices(reference_names, names), strict=True)
    ]
    return to_index(respelled).take(codes)


def find_id_indices(reference_ids: pd.Index, query_ids: pd.Index) -> IntArray | None:
    """Return `find_indices(reference_ids, query_ids)`, or None if `reference_ids` has duplicates."""
    if not all(_is_arrow_text(ids) and not ids.hasnans for ids in (reference_ids, query_ids)):
        return find_indices(reference_ids, query_ids) if reference_ids.is_unique else None
    # pandas would create a Python object for each id.
    reference = to_arrow(reference_ids)
    if len(reference.unique()) < len(reference):
        return None
    indices = np.array(pc.index_in(to_arrow(query_ids), reference).fill_null(-1), dtype=np.int64)
    release_arrow_memory()
    return indices


def _is_arrow_text(ids: pd.Index) -> bool:
    return isinstance(ids.dtype, pd.StringDtype) and ids.dtype.storage != "python"


def merge_classes(classes: pd.Index, others: pd.Index) -> pd.Index:
    """Return the sorted union of `classes` and `others`."""
    new_classes = others[find_indices(classes, others) < 0]
    if new_classes.empty:
        return classes
    merged = to_index([*classes, *new_classes], "label")
    return merged.take(compute_sort_order(merged))
