"""A table's column of numeric labels: how it differs from class codes, and how it is written back."""

import re

import numpy as np
import pandas as pd

from labelkit.core.arrays import BoolArray
from labelkit.core.errors import InputError, format_values
from labelkit.data.kind_validation import MAX_UNCHECKED_CLASSES, has_measurements
from labelkit.data.label_cells import LabelCells
from labelkit.io.parsing.cells import to_text
from labelkit.io.parsing.numbers import parse_numbers

MAX_SAMPLE_CELLS = 1_000
MIN_NUMERIC_PROPORTION = 0.8
MIN_COUNT_AUTOCORRELATION = 0.5  # neighboring numbers have similar frequencies; neighboring codes do not
MIN_UNAMBIGUOUS_VALUE_COUNT = 50
MIN_TAIL_GAP_COUNT = 2


def may_hold_numbers(column: pd.Series, cells: LabelCells) -> bool:
    """Test quickly whether `column` could hold numbers. Categoricals, and text in memory, are classes."""
    if pd.api.types.is_float_dtype(column):
        return True
    if pd.api.types.is_integer_dtype(column):
        return not cells.has_class_columns and column.nunique() > MAX_UNCHECKED_CLASSES
    if cells.typed:
        return column.dtype == object and pd.api.types.infer_dtype(column) in (
            "integer",
            "floating",
            "mixed-integer-float",
            "decimal",
        )
    texts = to_text(column.iloc[:: 1 + len(column) // MAX_SAMPLE_CELLS]).str.strip()
    texts = texts[texts != ""]
    if texts.empty or texts.str.fullmatch(r"0\d+").any():  # zero-padded integers are codes
        return False
    has_few_values = texts.nunique() <= MAX_UNCHECKED_CLASSES
    if has_few_values and not texts.str.contains(r"\.\d*[1-9]|\d,5$").any():  # "1,3" may be a label set
        return False
    return bool(parse_numbers(texts).notna().mean() > MIN_NUMERIC_PROPORTION)


def has_integer_measurements(numbers: pd.Series) -> bool:
    """Return whether the integers `numbers` are measurements or counts, as opposed to class codes.

    Raises:
        InputError: If they could be either.
    """
    frequencies = numbers.value_counts().sort_index()
    values, counts = frequencies.index.to_numpy(), frequencies.to_numpy()
    if len(values) <= MAX_UNCHECKED_CLASSES:
        return False
    centered = np.log(counts) - np.log(counts).mean()
    is_smooth = np.ptp(counts) > 1 and centered[1:] @ centered[:-1] > MIN_COUNT_AUTOCORRELATION * (
        centered @ centered
    )
    if is_smooth and np.count_nonzero(np.diff(values) > 1) >= MIN_TAIL_GAP_COUNT:
        return True
    if not has_measurements(values.tolist(), counts, check_integers=True):
        return False
    if is_smooth or len(values) >= min(MIN_UNAMBIGUOUS_VALUE_COUNT, counts.sum() / 2):
        return True
    raise InputError(
        f"The labels, such as {format_values(values.astype(np.int64), 3)}, could be class codes or numbers. "
        "Pass --kind choice or --kind rating (kind= in Python)."
    )


def format_label_columns(
    cells: pd.DataFrame, given: pd.Series, labels: pd.Series, is_changed: BoolArray
) -> pd.DataFrame:
    """Write `labels` into `cells` where `is_changed`, keeping the dtype if it can hold them, or the decimal mark."""
    column, values = cells.iloc[:, 0], labels.to_numpy(np.float64, na_value=np.nan)[is_changed]
    if not is_changed.any():
        return cells
    if pd.api.types.is_numeric_dtype(column):
        if not pd.api.types.is_float_dtype(column):
            limits = (
                np.iinfo(getattr(column.dtype, "numpy_dtype", column.dtype))
                if column.dtype.kind in "iu"
                else None
            )
            if limits is None or (values % 1).any() or values.min() < limits.min or values.max() > limits.max:
                column = column.astype(np.float64)
        column = column.copy()
        column.iloc[np.flatnonzero(is_changed)] = pd.Series(values).astype(column.dtype).array
        return column.to_frame()
    replacements: list[object] = values.tolist()
    if pd.api.types.infer_dtype(column) == "string":
        is_fraction = (given % 1 > 0).to_numpy()
        has_comma = any(re.search(r",\d+\D*$", cell) for cell in column[is_fraction].head(MAX_SAMPLE_CELLS))
        texts = (np.format_float_positional(value, trim="-") for value in values)
        replacements = [text.replace(".", ",") if has_comma else text for text in texts]
    column = column.astype(object)
    column.iloc[np.flatnonzero(is_changed)] = replacements
    return column.to_frame()
