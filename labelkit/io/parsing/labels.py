"""Parse cells as class labels. `NA` is a label, and `Cat` equals `cat`."""

import ast
import json
import re
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from labelkit.core.arrays import BoolArray, IntArray
from labelkit.core.errors import InputError, format_values
from labelkit.data.codes import MAX_CLASSES, fold_text
from labelkit.data.kind_validation import KIND_OPTION_HINT, is_choice_stated, require_class_counts
from labelkit.io.parsing.cells import INTEGER, NULL_TEXT, WHOLE_NUMBER, factorize_text, format_cell, to_text
from labelkit.io.parsing.formulas import unescape_formulas
from labelkit.io.parsing.numbers import parse_numbers

MAX_UNREPEATED_CLASSES = 200  # beyond this, labels that rarely repeat are rejected
MAX_LITERAL_CHARACTERS = 10_000  # the limit for `ast.literal_eval`
# What Excel, pandas and SQL dumps write for a missing value, and what may also be the name of a class.
UNAMBIGUOUS_MISSING_MARKERS = frozenset({NULL_TEXT, "#N/A", "#NULL!", "#REF!", "#VALUE!", "#DIV/0!", "\\N"})
MISSING_MARKERS = UNAMBIGUOUS_MISSING_MARKERS | {"NA", "N/A", "n/a", "NULL", "null", "NaN", "nan", "NAN"}
SINGLE_CLASS_MESSAGE = (
    "This takes one class per row. `labelkit audit` also takes ratings, several labels and pairs."
)


def normalize_label(label: Any) -> str:
    """Return the text of `label` without case, outer whitespace, Unicode form or a trailing ".0"."""
    text = fold_text(format_cell(label))
    return integer_match[1] if (integer_match := WHOLE_NUMBER.fullmatch(text)) else text


def parse_labels(
    column: pd.Series,
    *,
    typed: bool = False,
    exact: bool = False,
    expect_repeats: bool = True,
    row_counts: IntArray | None = None,
    keep_lists: bool = False,
) -> tuple[pd.Series, list[str]]:
    """Parse class labels and merge their spellings.

    Args:
        column: The cells.
        typed: Whether the file stores types. Numbers and booleans are then returned unchanged.
        exact: Whether to keep spellings distinct that `normalize_label` would merge.
        expect_repeats: Whether to reject labels that rarely repeat as free text.
        row_counts: The number of rows that each cell represents, if not one.
        keep_lists: Whether a cell with several choices is a class of its own. Otherwise it is rejected.

    Returns:
        The labels as a Categorical, in which blank cells are missing, and a note for each merge.
    """
    keeps_type = typed and pd.api.types.infer_dtype(column) in ("integer", "floating", "boolean")
    if keeps_type:
        return column, []
    codes, distinct = factorize_text(to_text(column))
    counts = np.bincount(codes, row_counts, len(distinct))
    row_count = int(counts.sum())
    if len(distinct) > MAX_CLASSES or (
        expect_repeats and len(distinct) > max(MAX_UNREPEATED_CLASSES, row_count / 2)
    ):
        raise InputError(
            f"The labels take {len(distinct):,} different values in {row_count:,} rows, such as "
            f"{format_values(distinct, 2)}. That is free text or an id, or over the limit of {MAX_CLASSES:,} classes. "
            "Pass --label with the right column."
        )
    spellings = [parse_single_choice(text, keep_lists) for text in unescape_formulas(pd.Series(distinct))]
    # Among codes such as 250.01, trailing zeros are significant: 250.0 is not 250.00.
    has_codes = any(re.fullmatch(r"\s*[A-Z]?\d+\.\d*[1-9]\d*\s*", text) for text in spellings)
    to_key = fold_text if has_codes else normalize_label
    groups: dict[str, list[int]] = {}
    for code in sorted(range(len(spellings)), key=lambda code: (-counts[code], spellings[code])):
        if spellings[code].strip():
            groups.setdefault(spellings[code] if exact else to_key(spellings[code]), []).append(code)
    names: list[Any] = [
        key
        if exact or WHOLE_NUMBER.fullmatch(key)
        else unicodedata.normalize("NFC", spellings[members[0]].strip())
        for key, members in groups.items()
    ]
    if not typed and all(INTEGER.fullmatch(name) for name in names):
        names = [int(name) for name in names]
    merged, notes = np.full(len(distinct), -1, dtype=np.int32), []
    for index, members in enumerate(groups.values()):
        merged[members] = index
        # A list of one class is no other spelling of it.
        if len(variants := list(dict.fromkeys(spellings[code] for code in members))) > 1:
            notes.append(f"Merged {format_values(variants)} into {names[index]!r}.")
    for name in sorted(
        set(names) & {name.rstrip(".!") for name in map(str, names) if name.endswith((".", "!"))}
    ):
        notes.append(
            f"The class {name!r} also occurs with trailing punctuation, which is kept as a separate class."
        )
    return pd.Series(pd.Categorical.from_codes(merged[codes], pd.Index(names)), column.index), notes


def parse_class_labels(
    cells: pd.Series, kind: str | None, *, typed: bool, exact: bool, expect_repeats: bool = True
) -> tuple[pd.Series, list[str]]:
    """Parse one class per row with `parse_labels`.

    Args:
        cells: The label column.
        kind: The stated kind. With None, measurements, label sets and tag sequences are rejected.
        typed: Whether the file stores types.
        exact: Whether to keep spellings distinct that `normalize_label` would merge.
        expect_repeats: Whether to reject labels that rarely repeat as free text.

    Returns:
        The labels, and a note for each merge of spellings.
    """
    if not is_choice_stated(kind):
        counts = to_text(cells).value_counts(sort=False)
        counts = counts.groupby(counts.index.str.strip(), sort=False).sum().drop("", errors="ignore")
        numbers = parse_numbers(counts.index.to_series())
        # Zero-padded integers, such as 007, are codes.
        if numbers.notna().mean() > 0.8 and not counts.index.str.fullmatch(r"0\d+").any():
            require_class_counts(counts.groupby(numbers.to_numpy(), sort=False).sum(), KIND_OPTION_HINT)
        if not exact:
            require_class_counts(counts, KIND_OPTION_HINT)
    elif pd.api.types.is_float_dtype(cells) and (cells % 1 > 0).any():
        cells = to_text(cells)  # scikit-learn accepts no decimals as classes
    return parse_labels(
        cells, typed=typed, exact=exact, expect_repeats=expect_repeats, keep_lists=kind is not None
    )


def mask_missing_marker(labels: pd.Series, missing: str | None) -> pd.Series:
    """Replace the `labels` that equal the marker `missing` by missing values."""
    if not missing:
        return labels
    if labels.dtype.kind == "f":  # there may be millions of distinct ratings
        return labels.mask(labels == pd.to_numeric(missing, errors="coerce"))
    markers = [
        label for label in labels.dropna().unique() if normalize_label(label) == normalize_label(missing)
    ]
    return labels.mask(labels.isin(markers))


def is_missing_gold(cells: pd.Series, classes: Iterable[Any]) -> BoolArray:
    """Mark the gold `cells` that are missing-value markers, such as NA, and not among `classes`."""
    markers = MISSING_MARKERS - set(map(str, classes))
    return np.asarray(to_text(cells).str.strip().isin(markers), dtype=bool)


def drop_conflicting_gold(gold: pd.Series) -> tuple[pd.Series, list[str]]:
    """Return one label per id of `gold`, without the ids that have several different labels, and a note on those."""
    gold = gold.rename("label")
    conflicting_ids = gold.index[gold.groupby(level=0).transform("nunique") > 1].unique()
    notes = (
        [f"Conflicting gold labels were ignored: {format_values(conflicting_ids)}."]
        if len(conflicting_ids)
        else []
    )
    return gold[~gold.index.duplicated()].drop(conflicting_ids), notes


def match_spelling(labels: Iterable[Any], classes: pd.Index) -> list[Any]:
    """Replace each of `labels` by the member of `classes` with the same normalized text, if there is one."""
    by_key = {normalize_label(name): name for name in classes}
    by_text = {format_cell(name): name for name in classes}
    return [by_text.get(format_cell(label), by_key.get(normalize_label(label), label)) for label in labels]


def parse_choice_list(text: str) -> list[str] | None:
    """Return the elements of a `text` that holds a list, or None for a plain cell."""
    text = text.strip()
    if text == "set()":
        return []
    if text.startswith(("[", "{", "(")):
        value = parse_literal(text)
        if isinstance(value, dict):
            value = value.get("choices", [value])
        if isinstance(value, list | tuple | set):
            return [format_cell(choice) for choice in value]
    parts = re.split(r"\s*\n\s*|(?<=\])\s+(?=\[)", text)
    return parts if len(parts) > 1 else None


def parse_literal(text: str) -> Any:
    """Parse a list or mapping in JSON, Python or NumPy notation, without running code. Return None for other `text`."""
    with suppress(ValueError, RecursionError):
        return json.loads(text)
    if len(text) > MAX_LITERAL_CHARACTERS:
        return None
    if "," not in text:  # NumPy leaves out the commas
        text = re.sub(r"""(?<=['"\d])\s+(?=['"\d])(?=(?:[^']*'[^']*')*[^']*$)""", ", ", text)
    with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return ast.literal_eval(text)
    return None


def parse_single_choice(text: str, keep_lists: bool) -> str:
    """Unwrap a list of one choice. A `text` with several is returned unchanged if `keep_lists`, and else rejected."""
    choices = parse_choice_list(text)
    if choices is None or (keep_lists and len(choices) > 1):
        return text
    if len(choices) > 1 or (choices and choices[0].startswith(("[", "{"))):
        raise InputError(
            f"An answer holds several choices or marked spans: {format_values([text])}. "
            f"These are not single-choice labels. {SINGLE_CLASS_MESSAGE}"
        )
    return choices[0] if choices else ""
