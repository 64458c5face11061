"""Label sets as sorted tuples of classes, and as indicator matrices."""

from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from labelkit.core.arrays import BoolArray, IntArray
from labelkit.core.errors import InputError, format_values
from labelkit.data.codes import MAX_CLASSES, CodedColumn, compute_sort_order, to_index


def encode_label_sets(codes: IntArray, sets: Sequence[Iterable[Hashable] | None]) -> CodedColumn:
    """Recode `codes`, which index `sets`, against the distinct sets as sorted tuples. None is a missing answer."""
    try:
        members = [None if names is None else {_to_python_scalar(name) for name in names} for names in sets]
    except TypeError as error:
        raise InputError(f"A multi-label answer must be a flat collection of classes ({error}).") from error
    names = to_index(list({name for names in members for name in names or ()}))
    if len(names) > MAX_CLASSES:
        raise InputError(
            f"The answers name {len(names):,} different classes ({format_values(names, 3)}), and the limit is "
            f"{MAX_CLASSES:,}. Check that the label column is not free text."
        )
    if names.hasnans:
        raise InputError(
            "A multi-label answer holds a missing value. For no answer, leave the whole cell empty."
        )
    sorted_names = names.take(compute_sort_order(names)).tolist()
    rank = {name: index for index, name in enumerate(sorted_names)}
    keys = [None if names is None else tuple(sorted(rank[name] for name in names)) for names in members]
    answers = sorted({key for key in keys if key is not None})
    index_by_value = {key: code for code, key in enumerate(answers)}
    recoded = np.array([*(-1 if key is None else index_by_value[key] for key in keys), -1])
    return recoded[codes], to_index([tuple(sorted_names[name] for name in key) for key in answers], "label")


def collect_positive_classes(sets: pd.Index) -> pd.Index:
    """Return the sorted classes that occur in `sets`."""
    names = to_index(list({name for names in sets for name in names}), "label")
    return names.take(compute_sort_order(names))


def build_indicator_matrix(classes: pd.Index, sets: pd.Index) -> sparse.csr_array:
    """Build the binary membership matrix of shape (len(sets), len(classes))."""
    index_by_value = {name: code for code, name in enumerate(classes)}
    codes = np.array([index_by_value[name] for names in sets for name in names], dtype=np.int64)
    starts = np.cumsum([0, *map(len, sets)])
    return sparse.csr_array((np.ones(len(codes)), codes, starts), (len(sets), len(classes)))


def encode_indicator_matrix(indicators: BoolArray, classes: pd.Index) -> CodedColumn:
    """Encode the rows of `indicators`, which has a column for each of `classes`, as `encode_label_sets` does."""
    packed = np.ascontiguousarray(np.packbits(indicators, axis=1))
    codes, keys = pd.factorize(packed.view(f"S{packed.shape[1]}").ravel().astype(object))
    example_rows = np.empty(len(keys), dtype=np.int64)
    example_rows[codes] = np.arange(len(codes))
    names = classes.to_numpy(dtype=object)
    return encode_label_sets(codes, [names[row] for row in indicators[example_rows]])


def _to_python_scalar(name: Any) -> Any:
    return name.item() if isinstance(name, np.generic) else name
