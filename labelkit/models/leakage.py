"""Target leakage: columns that determine the label."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from labelkit.core.arrays import FloatArray, IntArray, count_code_pairs

MIN_ROWS = 50
MAX_SAMPLE_ROWS = 5_000
MIN_ROWS_PER_VALUE = 5
MAX_LOOKUP_CARDINALITY = 12
MAX_LOOKUP_ERROR_RATIO = 0.02  # relative to the error count of the majority class


@dataclass(frozen=True)
class LeakingColumns:
    """Column names: `label_copies` recode the label exactly, and `suspected` predict it almost exactly."""

    label_copies: list[str]
    suspected: list[str]


def find_leaking_columns(frame: pd.DataFrame, labels: IntArray) -> LeakingColumns:
    """Find the columns of `frame` that alone predict the class codes `labels`."""
    leaking = LeakingColumns([], [])
    step = 1 + len(labels) // MAX_SAMPLE_ROWS
    frame, labels = frame.iloc[::step], labels[::step]
    baseline_errors = len(labels) - np.bincount(labels).max()
    if len(labels) < MIN_ROWS or baseline_errors < MIN_ROWS_PER_VALUE:
        return leaking
    class_count = int(labels.max()) + 1
    for name, column in frame.items():
        is_number = pd.api.types.is_numeric_dtype(column)
        codes, values = pd.factorize(
            column if is_number else column.astype(str), sort=True, use_na_sentinel=False
        )
        if len(values) * MIN_ROWS_PER_VALUE <= len(labels):
            table = count_code_pairs(codes, labels, (len(values), class_count))
            errors = len(labels) - table.max(axis=1).sum()
        elif is_number:
            errors = np.count_nonzero(np.diff(labels[np.lexsort((labels, codes))])) / 2
        else:
            continue
        if errors == 0 and len(values) <= 2 * class_count:
            leaking.label_copies.append(str(name))
        elif errors <= MAX_LOOKUP_ERROR_RATIO * baseline_errors:
            leaking.suspected.append(str(name))
    return leaking


def compute_max_lookup_accuracy(table: FloatArray, labels: IntArray) -> float:
    """Compute the best accuracy of predicting `labels` by the majority per value of one column of `table`.

    Only columns with at most `MAX_LOOKUP_CARDINALITY` distinct values count; without any, the result is 0.
    """
    cardinalities = 1 + np.count_nonzero(np.diff(np.sort(table, axis=0), axis=0), axis=0)
    shape = MAX_LOOKUP_CARDINALITY, int(labels.max()) + 1
    counts = (
        count_code_pairs(pd.factorize(column)[0], labels, shape)
        for column in table.T[cardinalities <= MAX_LOOKUP_CARDINALITY]
    )
    return float(max((count.max(axis=1).sum() for count in counts), default=0) / len(labels))
