"""Align the partitions of labels and probabilities: tables by index, arrays by position."""

from typing import Any

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd

from labelkit.core.errors import InputError
from labelkit.data.alignment import set_item_index, to_label_series
from labelkit.distributed.partitions import compute_tasks, create_task

_LABEL_COLUMN = "__label__"


def align_partitions(labels: Any, pred_probs: Any) -> list[tuple[Any, Any]]:
    """Partition labels and probabilities alike. At least one of them is a Dask collection.

    Args:
        labels: A label per item.
        pred_probs: A row per item and a column per class. It is matched by index if both inputs have one, and otherwise
            by position.

    Returns:
        Per partition, two tasks that yield its labels and its probabilities in the same row order.
    """
    if not dask.is_dask_collection(labels):
        labels = to_label_series(labels, "labels") if isinstance(labels, pd.DataFrame | dict) else labels
    labels, pred_probs = _to_dask_collection(labels, pred_probs), _to_dask_collection(pred_probs, labels)
    if isinstance(labels, dd.DataFrame):
        labels = labels[to_label_series(labels._meta, "labels").name]
    if labels.ndim != 1 or pred_probs.ndim != 2:
        raise InputError(
            "Give one label per item, and probabilities with a row per item and a column per class."
        )
    if isinstance(labels, dd.Series) and isinstance(pred_probs, dd.DataFrame):
        return _align_by_index(labels, pred_probs)
    reference = labels if isinstance(labels, dd.Series) else pred_probs
    lengths = _compute_partition_lengths(reference)
    if sum(lengths) != (
        row_count := sum(_compute_partition_lengths(pred_probs if reference is labels else labels))
    ):
        raise InputError(
            f"Labels and probabilities must match row for row, but have {sum(lengths):,} and {row_count:,} rows."
        )
    partitions = zip(
        _list_delayed_partitions(labels, lengths),
        _list_delayed_partitions(pred_probs, lengths),
        np.cumsum([0, *lengths[:-1]]),
        strict=True,
    )
    if isinstance(reference, da.Array):
        return [(create_task(_add_range_index, values, start), rows) for values, rows, start in partitions]
    return [(values, rows) for values, rows, _ in partitions]


def _to_dask_collection(values: Any, other: Any) -> Any:
    if dask.is_dask_collection(values):
        return values.map_partitions(set_item_index) if isinstance(values, dd.DataFrame) else values
    if not isinstance(values, pd.Series | pd.DataFrame):
        return da.from_array(
            np.asarray(values, dtype=object if isinstance(values, list) else None), chunks=-1
        )
    with dask.config.set({"dataframe.convert-string": False}):
        return dd.from_pandas(set_item_index(values), npartitions=other.npartitions, sort=False)


def _compute_partition_lengths(collection: Any) -> tuple[int, ...]:
    if not isinstance(collection, da.Array):
        return compute_tasks(*(create_task(len, partition) for partition in collection.to_delayed()))
    return tuple(
        (collection.compute_chunk_sizes() if np.isnan(collection.shape).any() else collection).chunks[0]
    )


def _list_delayed_partitions(collection: Any, lengths: tuple[int, ...]) -> list[Any]:
    if isinstance(collection, da.Array):
        return list(collection.rechunk((lengths, -1)[: collection.ndim]).to_delayed().ravel())
    return list(collection.to_delayed())


def _add_range_index(labels: np.ndarray, start: int) -> pd.Series:
    return pd.Series(labels, pd.RangeIndex(start, start + len(labels))).infer_objects()


def _align_by_index(labels: Any, pred_probs: Any) -> list[tuple[Any, Any]]:
    if labels.npartitions == pred_probs.npartitions:
        pairs = list(zip(labels.to_delayed(), pred_probs.to_delayed(), strict=True))
        if all(compute_tasks(*(create_task(_has_same_index, *pair) for pair in pairs))):
            return pairs
    joined = labels.to_frame(_LABEL_COLUMN).merge(pred_probs, how="left", left_index=True, right_index=True)
    if len(joined) != len(labels):
        raise InputError(
            "The probabilities have more than one row for some ids. Index both tables by unique ids."
        )
    return [
        tuple(create_task(_split_joined_frame, partition, pred_probs.columns, result_count=2))
        for partition in joined.to_delayed()
    ]


def _has_same_index(labels: pd.Series, probabilities: pd.DataFrame) -> bool:
    return bool(labels.index.equals(probabilities.index))


def _split_joined_frame(joined: pd.DataFrame, columns: pd.Index) -> tuple[pd.Series, pd.DataFrame]:
    return joined[_LABEL_COLUMN], joined.drop(columns=_LABEL_COLUMN).set_axis(columns, axis=1)
