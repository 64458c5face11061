"""Detect and encode ratings: numbers, or ordered levels."""

import re
from collections.abc import Iterable, Sequence
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from labelkit.core.arrays import FloatArray
from labelkit.core.errors import InputError, format_values
from labelkit.data.codes import MAX_CLASSES, encode_values, find_indices, to_index
from labelkit.data.kind_validation import MAX_UNCHECKED_CLASSES
from labelkit.data.kinds import CodedLabels, LevelOrder, RawAnswers
from labelkit.data.label_cells import LabelCells, ParsedLabels
from labelkit.data.label_sets import find_label_separator
from labelkit.data.protocols.codec import AnswerCodec
from labelkit.io.parsing.answers import (
    FileAnswers,
    build_ambiguous_kind_error,
    extract_single_answers,
    unwrap_single_lists,
)
from labelkit.io.parsing.cells import to_text
from labelkit.io.parsing.labels import mask_missing_marker, match_spelling
from labelkit.io.parsing.numbers import MISSING_NUMBER_MARKERS, parse_numbers
from labelkit.kinds.rating import label_column
from labelkit.kinds.rating.scale import MAX_LEVEL_COUNT

MAX_SAMPLE_CELLS = 1_000
MAX_NON_NUMERIC_PROPORTION = 1 / 3  # with more words than this among decimals, all labels are classes
MIN_ROWS_PER_CODE = 3
DETECTION_NOTE = (
    'The labels were read as numbers. If they are classes, pass --kind choice (kind="choice" in Python).'
)

_DECIMAL = r"\s*[+\-]?\d*\.\d*[1-9]\d*\s*"
_LEADING_NUMBER = re.compile(r"\s*([+\-]?\d*\.?\d+(?:[eE][+\-]?\d+)?)(?![\d,.]\d)")


class RatingCodec(AnswerCodec):
    """Detects decimals and ordered Categoricals. Integers are ratings only if stated."""

    detection_rank = 10
    accepts_order = True

    def encode_values(self, answers: RawAnswers) -> CodedLabels | None:
        if not answers.is_stated and not _is_rating_column(answers.cells):
            return None
        ratings = _encode_ratings(answers.cells, answers.order)
        if not answers.is_stated and not _is_ordered(answers.cells):
            _reject_decimal_codes(ratings)
        return ratings

    def parse_cells(self, answers: FileAnswers) -> CodedLabels | None:
        if answers.typed and _is_ordered(answers.cells):
            return self.encode_values(answers.to_values())
        if answers.order is None and (ratings := _parse_numeric_ratings(answers)) is not None:
            return ratings
        if not answers.is_stated:
            return None
        labels, notes = answers.parse_unique_labels()
        order = None if answers.order is None else _match_level_spelling(answers.order, labels)
        return answers.expand_labels(_encode_ratings(labels, order)._replace(notes=notes))

    def parse_gold(self, answers: FileAnswers, classes: pd.Index) -> pd.Series:
        texts = extract_single_answers(answers)
        if classes.dtype.kind not in "iuf":
            return pd.Series(match_spelling(texts, classes), texts.index)
        numbers = parse_numbers(texts.str.strip("[]"))
        if numbers.isna().any():
            raise InputError(
                f"The gold ratings {format_values(texts[numbers.isna()].unique())} are not numbers."
            )
        return numbers

    def parse_label_columns(self, cells: LabelCells) -> ParsedLabels | None:
        column = cells.frame.iloc[:, 0].reset_index(drop=True)
        if cells.frame.shape[1] > 1 or not (cells.is_stated or label_column.may_hold_numbers(column, cells)):
            return None
        if (numbers := _parse_label_numbers(column, cells)) is None:
            return None
        if cells.is_stated:
            return ParsedLabels(numbers)
        if _has_decimals(numbers.to_numpy()):
            is_short_text = cells.is_file and numbers.nunique() <= MAX_CLASSES
            _reject_decimal_codes(_encode_ratings(numbers), to_text(column).unique() if is_short_text else ())
        elif cells.has_class_columns or not label_column.has_integer_measurements(numbers):
            return None
        return ParsedLabels(numbers, (DETECTION_NOTE,))

    format_label_columns = staticmethod(label_column.format_label_columns)

    def get_vocabulary(self, classes: pd.Index) -> pd.Index:
        """Keep both ends of the scale, and enough values to show that it is continuous."""
        if classes.dtype.kind in "iuf" and len(classes) > MAX_LEVEL_COUNT:
            return classes[:MAX_LEVEL_COUNT].append(classes[-1:])
        return classes


CODEC = RatingCodec()


def _parse_label_numbers(column: pd.Series, cells: LabelCells) -> pd.Series | None:
    """Convert a table's label `column` to floats. Return None if it holds words and the kind is not stated."""
    if pd.api.types.is_numeric_dtype(column):
        numbers = mask_missing_marker(pd.Series(column.to_numpy(np.float64, na_value=np.nan)), cells.missing)
    else:
        answers = FileAnswers(column, is_stated=True, missing=cells.missing)
        if (plain := _parse_plain_decimals(answers.text, cells.missing)) is not None:
            numbers = plain
        elif (distinct := _parse_formatted_numbers(answers)) is not None:
            numbers = pd.Series(distinct.to_numpy(np.float64, na_value=np.nan)[answers.factorized[0]])
        elif cells.is_stated:
            raise InputError(
                f'With kind="rating", labels must be numbers; got {format_values(answers.unique_texts, 3)}.'
            )
        else:
            return None
    if np.isinf(numbers).any():
        raise InputError("Some labels are infinite. Remove them, or leave them empty.")
    return numbers


def _is_ordered(cells: pd.Series) -> bool:
    return bool(getattr(cells.dtype, "ordered", False))


def _has_decimals(numbers: FloatArray) -> bool:
    return any((np.floor(sample) < sample).any() for sample in (numbers[:MAX_SAMPLE_CELLS], numbers))


def _is_rating_column(cells: pd.Series) -> bool:
    if isinstance(cells.dtype, pd.CategoricalDtype):
        return _is_ordered(cells) or _is_rating_column(cells.cat.categories.to_series())
    is_float = pd.api.types.infer_dtype(cells) in ("floating", "mixed-integer-float", "decimal")
    return is_float and _has_decimals(cells.to_numpy(dtype=np.float64, na_value=np.nan))


def _encode_ratings(ratings: pd.Series, order: LevelOrder = None) -> CodedLabels:
    """Encode levels in ascending order. Words get the values 1, 2, 3, ... unless each begins with its number."""
    if order is None and _is_ordered(ratings):
        order = list(ratings.cat.categories)
    if order is None and ratings.dtype.kind == "f":
        return _encode_numbers(ratings.to_numpy(dtype=np.float64, na_value=np.nan))
    codes, observed = encode_values(ratings, "rating")
    is_blank = np.array([isinstance(level, str) and not level.strip() for level in observed], dtype=bool)
    if order is None:
        levels = observed[~is_blank]
        values = _parse_level_values(levels)
        if np.isnan(values).any():
            raise InputError(
                f"The ratings {format_values(levels[np.isnan(values)])} are not numbers. List the levels "
                "from lowest to highest with --order (order= in Python), or mark a non-answer with --missing."
            )
        levels, values = levels.take(values.argsort()), np.sort(values)
    else:
        levels = to_index(list(order), "label")
        if isinstance(order, str) or not levels.is_unique:
            raise InputError(f"order must be a list that names each level once; got {order!r}.")
        values = _parse_level_values(levels)
        if np.isnan(values).any() or (np.diff(values) <= 0).any():
            values = np.arange(1.0, len(levels) + 1)
    level_indices = find_indices(levels, observed)
    if (is_unknown := (level_indices < 0) & ~is_blank).any():
        raise InputError(
            f"The order lacks {format_values(observed[is_unknown])}. List every level, from lowest to highest."
        )
    return CodedLabels(np.append(level_indices, -1)[codes], levels.rename("label"), values=values)


def _encode_numbers(numbers: FloatArray) -> CodedLabels:
    """Factorize by sorting, because a hash table of millions of distinct ratings takes several times their size."""
    if np.isinf(numbers).any():
        raise InputError("Some ratings are infinite. Remove them, or leave them empty.")
    order = numbers.argsort()[: len(numbers) - np.isnan(numbers).sum()]
    sorted_numbers = numbers[order]
    is_first = np.ones(len(order), dtype=bool)
    is_first[1:] = sorted_numbers[1:] != sorted_numbers[:-1]
    codes = np.full(len(numbers), -1, dtype=np.int32)
    codes[order] = np.cumsum(is_first, dtype=np.int32) - 1
    values = sorted_numbers[is_first]
    is_integral = not _has_decimals(values) and np.abs(values).max(initial=0) < 2**53
    classes = pd.Index(values.astype(np.int64) if is_integral else values, name="label", copy=False)
    return CodedLabels(codes, classes, values=values)


def _parse_level_values(levels: pd.Index) -> FloatArray:
    if levels.dtype.kind in "iuf":
        return np.asarray(levels, dtype=np.float64)
    texts = (str(float(level) if isinstance(level, Real) else level) for level in levels)
    return np.array([float(match[1]) if match else np.nan for match in map(_LEADING_NUMBER.match, texts)])


def _match_level_spelling(order: Sequence[Any], labels: pd.Series) -> list[Any]:
    observed = to_index(labels.dropna().unique().tolist())
    return [
        int(level) if observed.dtype.kind == "i" and str(level).lstrip("-").isdigit() else level
        for level in match_spelling(order, observed)
    ]


def _parse_numeric_ratings(answers: FileAnswers) -> CodedLabels | None:
    if (numbers := _parse_plain_decimals(answers.text, answers.missing)) is not None:
        ratings, spellings = _encode_ratings(numbers), answers.text
    elif (numbers := _parse_formatted_numbers(answers)) is not None:
        ratings, spellings = answers.expand_labels(_encode_ratings(numbers)), answers.unique_texts
    else:
        return None
    if not answers.is_stated:
        _reject_decimal_codes(ratings, spellings.unique() if len(ratings.classes) <= MAX_CLASSES else ())
    return ratings


def _parse_plain_decimals(text: pd.Series, missing: str | None) -> pd.Series | None:
    """Cast the column without factorizing it, as it may hold millions of distinct ratings."""
    if not text[:MAX_SAMPLE_CELLS].str.fullmatch(_DECIMAL).any():
        return None
    is_missing = text.isin(["", "NA", missing or ""])
    try:
        numbers = pa.array(text.mask(is_missing) if is_missing.any() else text).cast(pa.float64())
    except pa.ArrowInvalid:
        return None
    return mask_missing_marker(pd.Series(numbers.to_numpy(zero_copy_only=False), copy=False), missing)


def _parse_formatted_numbers(answers: FileAnswers) -> pd.Series | None:
    """Return the number in each distinct text, or None if the texts are not numeric ratings."""
    texts, is_stated = answers.unique_texts, answers.is_stated
    if not is_stated and not texts.str.contains("[.,\uff0e]|[eE]-").any():
        return None
    cells = unwrap_single_lists(texts).str.strip("[] ")
    cells = cells.mask(cells.str.lower().isin([*MISSING_NUMBER_MARKERS, (answers.missing or "").lower()]), "")
    numbers = parse_numbers(cells)
    is_word = (numbers.isna() & (cells != "")).to_numpy(dtype=bool)
    numbers = mask_missing_marker(numbers, answers.missing)
    if is_stated and cells[is_word].str.match(r"\d").any():  # levels such as "5 - best"
        return None
    if not is_stated and (
        not _has_decimals(numbers.to_numpy()) or (is_word.any() and find_label_separator(cells)[1])
    ):
        return None
    if answers.row_counts[is_word].sum() > MAX_NON_NUMERIC_PROPORTION * answers.row_counts.sum():
        return None
    if is_word.any():
        raise InputError(
            f"The labels are numbers, apart from {format_values(texts[is_word])}. Mark a non-answer with "
            "--missing (missing= in Python), or pass --kind choice if all are classes."
        )
    if not is_stated:
        _reject_comma_joined_classes(cells)
    return numbers


def _reject_comma_joined_classes(cells: pd.Series) -> None:
    """Raise `InputError` if a cell such as "1,3" could be a decimal or the classes 1 and 3."""
    single_values = set(cells[~cells.str.contains(",")])
    split_cells = [cell.split(",") for cell in cells[:MAX_SAMPLE_CELLS] if "," in cell]
    if any(parts[-1] != "5" for parts in split_cells) and all(
        len(set(parts) & single_values) == len(parts) for parts in split_cells
    ):
        raise build_ambiguous_kind_error(",".join(split_cells[0]), "a decimal", "rating")


def _reject_decimal_codes(ratings: CodedLabels, spellings: Iterable[str] = ()) -> None:
    """Raise `InputError` if decimals could be class codes, such as 250.01 or 1.10, which must not be averaged.

    Args:
        ratings: The encoded column.
        spellings: The distinct cells, in which 1.1 and 1.10 are two codes.
    """
    values, codes = ratings.values, ratings.codes
    assert values is not None
    if len(values) < 2 or values[0] < 0 or values[-1] <= 1 or not (values % 0.25).any():
        return
    counts = np.bincount(codes[codes >= 0], minlength=len(values))
    if counts.sum() < MIN_ROWS_PER_CODE * len(values) and len(values) > MAX_UNCHECKED_CLASSES:
        return
    decimals = {cell for cell in map(str.strip, spellings) if re.fullmatch(r"\d+\.\d*[1-9]\d*", cell)}
    is_ambiguous = len({cell.strip("0") for cell in decimals}) < len(decimals)
    if counts.sum() >= MIN_ROWS_PER_CODE * len(values):
        # A scale uses most of its steps, whole numbers included. Its tails may be sparse.
        low, high = np.searchsorted(counts.cumsum(), np.array([0.05, 0.95]) * counts.sum())
        steps = np.diff(values[low : high + 1])
        is_ambiguous |= len(steps) > 0 and bool(steps.mean() > 2 * steps.min())
        is_even_scale = (
            len(steps) > 3 and np.ptp(values) > 1 and float(steps.max()) < min(1.1 * float(steps.min()), 0.99)
        )
        is_ambiguous |= (
            len(values) <= 10 * MAX_UNCHECKED_CLASSES and bool((values % 1).all()) and not is_even_scale
        )
    if is_ambiguous:
        raise InputError(
            f"The labels, such as {format_values(values[values % 1 > 0], 3)}, could be class codes or ratings. "
            "Pass --kind choice or --kind rating (kind= in Python)."
        )
