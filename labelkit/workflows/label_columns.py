"""Columns of an item's content that reveal a label, which an independent vote or a spot check must not see."""

import re
from collections.abc import Hashable, Iterable

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype

from labelkit.core.arrays import IntArray, count_code_pairs
from labelkit.data.codes import find_indices
from labelkit.io.layouts.names import normalize_name
from labelkit.io.parsing.cells import format_cell, format_label_set
from labelkit.models.leakage import find_leaking_columns

MAX_SAMPLE_ROWS = 1_000
MIN_ROW_COUNT = 20
MAX_CELL_CHARACTERS = 200
MAX_NUMERIC_COLUMN_COUNT = 30  # neither a task nor the report shows more
MIN_NAMED_ASSOCIATION = 0.5
MIN_UNNAMED_ASSOCIATION = 0.7
LABEL_NAME = re.compile(
    r"(true|gold|given|noisy|predicted|consensus)?label(s|id|name|text)?|gold|(ground)?truth|consensus|certainty"
    r"|pred(icted|iction)?"
)
POSSIBLE_LABEL_NAME = re.compile(r"label|pred|gold|truth|target|class|category|rating|score|winner|^y$")
# Unrelated features also have these values.
GENERIC_VALUE = re.compile(r"[-+\d.,]+|yes|no|true|false|[a-z]")


def find_label_columns(tables: Iterable[pd.DataFrame], labels: pd.Series) -> frozenset[Hashable]:
    """Find the columns that hold a label, such as an earlier one or a model's, by their names and values.

    Args:
        tables: Content, indexed by item.
        labels: The current label of each item. Its name is that of the label column.
    """
    labels = labels.dropna()
    labels = labels.iloc[:: 1 + len(labels) // MAX_SAMPLE_ROWS]
    names: set[Hashable] = set()
    for table in tables:
        names.update(
            name for name in table if name == labels.name or LABEL_NAME.fullmatch(normalize_name(str(name)))
        )
        if table.index.equals(labels.index):
            rows: IntArray = np.arange(len(table))
        elif table.index.is_unique:
            rows = find_indices(table.index, labels.index)
        else:
            continue
        if (rows >= 0).any():
            is_numeric = np.array([is_numeric_dtype(dtype) for dtype in table.dtypes], dtype=bool)
            columns = np.flatnonzero(~is_numeric | (is_numeric.cumsum() <= MAX_NUMERIC_COLUMN_COUNT))
            names.update(_find_columns_by_values(table.iloc[rows[rows >= 0], columns], labels[rows >= 0]))
    return frozenset(names)


def _find_columns_by_values(table: pd.DataFrame, labels: pd.Series) -> Iterable[Hashable]:
    codes, classes = pd.factorize(_normalize_cells(labels))
    has_generic_classes = all(GENERIC_VALUE.fullmatch(name) for name in classes)
    for name, column in table.items():
        texts = _normalize_cells(column)
        is_present = (texts != "").to_numpy()
        has_class_values = texts[is_present].isin(classes).sum() > is_present.sum() / 2
        has_label_name = POSSIBLE_LABEL_NAME.search(normalize_name(str(name))) is not None
        if (has_class_values and not has_generic_classes) or find_leaking_columns(
            texts.to_frame(), codes
        ).label_copies:
            yield name
        elif has_class_values or has_label_name:
            association = _compute_association(column[is_present], labels[is_present])
            if association >= (MIN_NAMED_ASSOCIATION if has_label_name else MIN_UNNAMED_ASSOCIATION):
                yield name


def _normalize_cells(cells: pd.Series) -> pd.Series:
    texts = (
        format_label_set(cell) if isinstance(cell, tuple) else format_cell(cell) for cell in cells.tolist()
    )
    return pd.Series([text[:MAX_CELL_CHARACTERS].strip().casefold() for text in texts], dtype=object)


def _compute_association(first: pd.Series, second: pd.Series) -> float:
    """Compute the absolute Spearman correlation of numeric columns, and otherwise the bias-corrected Cramér's V."""
    (first_codes, first_values), (second_codes, second_values) = (
        pd.factorize(_normalize_cells(column)) for column in (first, second)
    )
    shape = len(first_values), len(second_values)
    if min(shape) < 2 or len(first) < MIN_ROW_COUNT:
        return 0.0
    if is_numeric_dtype(first) and is_numeric_dtype(second):
        return float(abs(np.corrcoef(first.rank(), second.rank())[0, 1]))
    counts = count_code_pairs(first_codes, second_codes, shape)
    phi_squared = (counts**2 / np.outer(counts.sum(axis=1), counts.sum(axis=0))).sum() - 1
    bias = (shape[0] - 1) * (shape[1] - 1) / (len(first) - 1)
    return float(np.sqrt(max(phi_squared - bias, 0) / (min(shape) - 1)))
