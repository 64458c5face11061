"""The label sets of a table with one label per row: a 0/1 column per class, and write-back in the input's notation."""

import json
from collections.abc import Callable, Hashable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from labelkit.core.arrays import BoolArray
from labelkit.core.errors import InputError, format_values
from labelkit.data.label_cells import LabelCells
from labelkit.data.label_sets import LABEL_SEPARATORS, is_collection, split_answer
from labelkit.io.parsing.cells import format_cell, to_text
from labelkit.io.parsing.labels import parse_choice_list, parse_literal
from labelkit.kinds.multilabel.label_sets import encode_indicator_matrix

# In `Series.attrs`: the classes in the order of the label columns, which an array of probabilities follows.
COLUMN_ORDER_KEY = "column_order"
MAX_NOTATION_SAMPLE_ROWS = 1_000

_OPPOSITE_TEXTS = {"0": "1", "0.0": "1.0", "false": "true", "no": "yes", "n": "y", "f": "t", "": "x"}
_INDICATOR_VALUES = dict.fromkeys(_OPPOSITE_TEXTS, 0.0) | dict.fromkeys(_OPPOSITE_TEXTS.values(), 1.0)

type _LabelSet = tuple[Hashable, ...]


def parse_indicator_columns(cells: LabelCells) -> pd.Series:
    """Parse a column per class to label sets.

    A blank cell means that the class does not apply. Where other rows spell that out, a blank row has no label.
    """
    frame = cells.frame
    values, is_blank = np.empty(frame.shape), np.empty(frame.shape, dtype=bool)
    for index, (name, column) in enumerate(frame.items()):
        codes, distinct = pd.factorize(column, use_na_sentinel=False)
        texts = to_text(pd.Series(distinct)).str.strip().str.lower()
        is_marker = texts == (cells.missing or "").lower() if cells.missing else np.zeros(len(texts), bool)
        if len(unknown := texts[~(texts.isin(_INDICATOR_VALUES) | is_marker)]):
            raise InputError(
                f"Several label columns must hold 0 or 1 for each class of a label set, but {name!r} has "
                f"{format_values(unknown)}."
            )
        values[:, index] = texts.map(_INDICATOR_VALUES).mask(is_marker).to_numpy(dtype=np.float64)[codes]
        is_blank[:, index] = (texts == "").to_numpy(dtype=bool)[codes]
    is_missing = np.isnan(values).any(axis=1) | (is_blank.all(axis=1) & ((values == 0) & ~is_blank).any())
    codes, sets = encode_indicator_matrix(values == 1, frame.columns)
    labels = pd.Series(sets.take(codes), dtype=object).mask(is_missing)
    labels.attrs[COLUMN_ORDER_KEY] = tuple(frame.columns)
    return labels


def format_indicator_columns(
    cells: pd.DataFrame, given: pd.Series, labels: pd.Series, is_changed: BoolArray
) -> pd.DataFrame:
    """Flip the `cells` in which `labels` differ from `given`, in the spelling and dtype of their column."""
    table, rows = cells.copy(), np.flatnonzero(is_changed)
    if unknown := {name for names in labels.iloc[rows] for name in names}.difference(cells.columns):
        raise InputError(
            f"The corrected labels have classes without a label column: {format_values(unknown)}."
        )
    for index, (name, column) in enumerate(cells.items()):
        before, after = (
            np.array([name in names for names in sets.iloc[rows]], bool) for sets in (given, labels)
        )
        spellings = _find_indicator_spellings(column)
        for value in (False, True):
            if len(flipped := rows[(before != after) & (after == value)]):
                table.iloc[flipped, index] = spellings[value]
    return table


def _find_indicator_spellings(column: pd.Series) -> dict[bool, Any]:
    """Return the cell for each of False and True: the column's most frequent one, or else the usual opposite."""
    distinct = pd.Series(column.value_counts(dropna=False).index[::-1])
    values = to_text(distinct).str.strip().str.lower().map(_INDICATOR_VALUES)
    spellings = {bool(value): cell for value, cell in zip(values, distinct, strict=True) if pd.notna(value)}
    defaults: tuple[Any, Any] = (False, True) if pd.api.types.is_bool_dtype(column) else (0, 1)
    if isinstance(example := next(iter(spellings.values()), None), str):
        pairs = (pair for pair in _OPPOSITE_TEXTS.items() if example.strip().lower() in pair)
        defaults = next(pairs)
    return dict(zip((False, True), defaults, strict=True)) | spellings


def format_set_column(
    column: pd.Series, given: pd.Series, labels: pd.Series, is_changed: BoolArray
) -> pd.Series:
    """Return `column`, which was parsed as `given`, with `labels` in its notation where `is_changed`."""
    if not is_changed.any():
        return column
    cells, format_set = column.to_numpy(dtype=object, copy=True), _infer_formatter(column, given)
    for row, names in zip(np.flatnonzero(is_changed), labels[is_changed], strict=True):
        cell = cells[row]  # an object keeps its own other keys
        is_object = (
            isinstance(cell, str)
            and cell.lstrip().startswith("{")
            and isinstance(parse_literal(cell.strip()), dict)
        )
        cells[row] = _format_literal(cell.strip(), names) if is_object else format_set(names)
    keeps_dtype = isinstance(column.dtype, pd.StringDtype | pd.ArrowDtype)
    return pd.Series(cells, column.index, column.dtype if keeps_dtype else object, column.name)


def _infer_formatter(column: pd.Series, given: pd.Series) -> Callable[[_LabelSet], Any]:
    """Return the function that writes a label set as the cells with the most classes are written."""
    sizes = given.map(len, na_action="ignore").fillna(-1).to_numpy()
    rows = np.argsort(-sizes, kind="stable")[:MAX_NOTATION_SAMPLE_ROWS]
    example, size = column.iloc[rows[0]], sizes[rows[0]]
    if is_collection(example):
        return partial(_build_collection, example)
    text = format_cell(example).strip()
    if parse_choice_list(text) is not None and text.startswith(("[", "{", "(")):
        return partial(_format_literal, text)
    separators = (each for each in (*LABEL_SEPARATORS, "\n") if len(split_answer(text, each)) == size > 1)
    separator = next(separators, "|")
    if separator + " " in text:
        separator += " "
    empty_cells = column[sizes == 0]
    return partial(_join_names, separator, empty_cells.iloc[0] if len(empty_cells) else "")


def _build_collection(example: Any, names: _LabelSet) -> Any:
    if isinstance(example, np.ndarray):
        return np.array(names, dtype=None if names and example.dtype.kind == "U" else example.dtype)
    return type(example)(names)


def _format_literal(example: str, names: _LabelSet) -> str:
    """Format `names` as JSON or as a Python literal, whichever the text `example` is."""
    value = parse_literal(example)
    if isinstance(value, dict):
        return json.dumps(value | {"choices": list(names)}, ensure_ascii=False)
    if isinstance(value, list) and not example.startswith("['"):
        separators = (", " if ", " in example or len(value) < 2 else ",", ":")
        return json.dumps(list(names), ensure_ascii=False, separators=separators)
    if isinstance(value, set) and names:  # the order of a set would vary between runs
        return "{" + ", ".join(map(repr, names)) + "}"
    return repr(type(value)(names))


def _join_names(separator: str, empty_cell: Any, names: _LabelSet) -> Any:
    return separator.join(map(format_cell, names)) if names else empty_cell
