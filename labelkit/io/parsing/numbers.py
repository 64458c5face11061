"""Parse text columns as numbers, with either decimal mark."""

from collections.abc import Collection

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from labelkit.core.arrow import to_arrow
from labelkit.core.errors import format_count, format_values
from labelkit.data.alignment import expand_vectors
from labelkit.io.parsing.cells import to_text
from labelkit.io.parsing.formulas import unescape_formulas

MISSING_NUMBER_MARKERS = ["", "na", "n/a", "nan", "null", "none", "?", "-", "#n/a", "<na>"]
MISSING_NUMBER_SPELLINGS = sorted(
    {*MISSING_NUMBER_MARKERS, *map(str.upper, MISSING_NUMBER_MARKERS), "NaN", "None"}
)
MIN_NUMERIC_PROPORTION = 0.95
MAX_TYPE_INFERENCE_ROWS = 1000  # the first rows, which show how a column is written

_DECIMAL_POINT_NUMBER = r"[+\-]?(\d+\.?\d*|\.\d+|[1-9]\d{0,2}(,\d{3})+(\.\d*)?)([eE][+\-]?\d+)?|[+\-]?[iI]nf"
_DECIMAL_COMMA_NUMBER = r"[+\-]?(\d+,?\d*|,\d+|[1-9]\d{0,2}(\.\d{3})+(,\d*)?)([eE][+\-]?\d+)?|[+\-]?[iI]nf"
_UNAMBIGUOUS_POINT_NUMBER = r"[+\-]?(\d*\.(\d{1,2}|\d{4,})|(0|\d{4,})\.\d{3})"


def get_decimal_mark(separator: str | None) -> str:
    """Return the default decimal mark for the field `separator`: a comma for semicolons, otherwise a point."""
    return "," if separator == ";" else "."


def has_decimal_commas(frame: pd.DataFrame, separator: str | None) -> bool:
    """Return whether `separator` implies decimal commas, and no cell in the first rows of `frame` contradicts it."""
    return get_decimal_mark(separator) == "," and not any(
        to_text(column[:100]).str.fullmatch(_UNAMBIGUOUS_POINT_NUMBER).any()
        for _, column in frame.items()
        if not pd.api.types.is_float_dtype(column)
    )


def is_plain_decimal_column(cells: pa.ChunkedArray, mark: str) -> bool:
    """Return whether `parse_numeric_columns` can only read `cells` as floats with the decimal `mark`."""
    canonical = rf"^(-?(0|[1-9]\d*)([{mark}]\d+)?([eE][+\-]?\d+)?)$"
    is_number = pc.match_substring_regex(cells, canonical)
    # 1.200 may be a whole number.
    is_fraction = pc.match_substring_regex(cells, rf"[{mark}](\d\d?([eE]|$)|\d{{4}})|^-?0[{mark}]")
    return bool(
        pc.any(is_fraction).as_py()
        and pc.all(pc.or_(is_number, pc.is_in(cells, pa.array(MISSING_NUMBER_SPELLINGS)))).as_py()
    )


def parse_numbers(column: pd.Series) -> pd.Series:
    """Parse `column` as floats, with NaN for cells that are not numbers."""
    if not pd.api.types.is_numeric_dtype(column):
        text = to_text(column)
        numbers = _cast_to_numbers(text.mask(text == ""))
        column = (
            _parse_localized_numbers(_strip_number_formatting(text), prefers_comma=False)
            if numbers is None
            else numbers
        )
    return pd.Series(column.to_numpy(dtype=float, na_value=float("nan")), column.index)


def parse_numeric_columns(
    frame: pd.DataFrame, separator: str | None, text_columns: Collection[str] = ()
) -> tuple[pd.DataFrame, list[str]]:
    """Convert the numeric columns of `frame`. Other columns stay text, with blank cells as missing values.

    Args:
        frame: The table as it was read.
        separator: The file's field separator, which suggests the decimal mark.
        text_columns: The columns to keep as text in any case.

    Returns:
        The converted table, and a note for each numeric column with non-numeric cells.
    """
    if set(frame.dtypes) == {np.dtype(float)} and not frame.columns.isin(text_columns).any():
        return frame, []  # without a copy
    columns, notes = {}, []
    prefers_comma = has_decimal_commas(frame, separator)
    for name, column in expand_vectors(frame.reset_index(drop=True)).items():
        if name in text_columns or pd.api.types.is_float_dtype(column):
            columns[name] = _to_nullable_text(to_text(column)) if name in text_columns else column
            continue
        columns[name], invalid_cells = _convert_column(to_text(column), prefers_comma)
        if len(invalid_cells):
            notes.append(
                f"In {name!r}, {format_count(len(invalid_cells), 'cell')} without a number count as missing "
                f"values: {format_values(invalid_cells.unique())}."
            )
    return pd.DataFrame(columns, pd.RangeIndex(len(frame))).set_axis(frame.index), notes


def _convert_column(text: pd.Series, prefers_comma: bool) -> tuple[pd.Series, pd.Series]:
    head, no_invalid_cells = text.head(MAX_TYPE_INFERENCE_ROWS), text.iloc[:0]
    if head.str.fullmatch(r"0\d+").any():  # a code, such as a postcode
        return _to_nullable_text(text), no_invalid_cells
    # In a column that has 950 without decimals, 1.200 has a thousands separator.
    is_grouped = (
        head.str.fullmatch(r"(-?[1-9]\d{0,2}(\.\d{3})*|0|)").all() and head.str.fullmatch(r"-?[1-9]\d*").any()
    )
    prefers_comma = prefers_comma or bool(is_grouped and head.str.fullmatch(r".*\.\d\d0").any())
    if not prefers_comma and (numbers := _cast_to_numbers(text)) is not None:
        return numbers, no_invalid_cells
    if _has_only_words(text):
        return _to_nullable_text(text), no_invalid_cells
    cells = _strip_number_formatting(text)
    cells = cells.mask(cells.str.lower().isin(MISSING_NUMBER_MARKERS))
    numbers = _parse_localized_numbers(cells, prefers_comma)
    if numbers.count() < max(MIN_NUMERIC_PROPORTION * cells.count(), 1):
        return _to_nullable_text(text), no_invalid_cells
    return numbers, text[cells.notna() & numbers.isna()]


def _has_only_words(text: pd.Series) -> bool:
    """Test only the distinct cells, which is fast for a long column of categories."""
    if text.head(MAX_TYPE_INFERENCE_ROWS).str.contains(r"\d").any():
        return False
    return not _parse_localized_numbers(
        _strip_number_formatting(text.drop_duplicates()), prefers_comma=False
    ).count()


def _parse_localized_numbers(cells: pd.Series, prefers_comma: bool) -> pd.Series:
    matches_point, matches_comma = (
        cells.str.fullmatch(f"(?:{pattern})").fillna(False)
        for pattern in (_DECIMAL_POINT_NUMBER, _DECIMAL_COMMA_NUMBER)
    )
    # "1,234" fits both forms; the rest of the column decides, and then the file's separator.
    is_comma = (matches_comma.sum(), prefers_comma) > (matches_point.sum(), False)
    canonical = (
        cells.where(matches_comma if is_comma else matches_point)
        .str.replace("." if is_comma else ",", "", regex=False)
        .str.replace(",", ".")
        .str.lstrip("+")
    )
    numbers = _cast_to_numbers(canonical)
    return pd.Series(float("nan"), cells.index) if numbers is None else numbers


def _strip_number_formatting(text: pd.Series) -> pd.Series:
    """Remove currency signs and spaces between thousands, and rewrite (5) and 5- as -5."""
    cells = to_arrow(text)
    if not pc.all(pc.string_is_ascii(cells), min_count=0).as_py():
        cells = pc.replace_substring(to_arrow(text.str.normalize("NFKC")), "−", "-")
    cells = pc.replace_substring_regex(cells, r"['$€£%]|(\d) (\d{3})", r"\1\2")
    cells = pc.replace_substring_regex(
        pc.utf8_trim_whitespace(cells), r"^\(([\d.,]+)\)$|^([\d.,]+)-$", r"-\1\2"
    )
    return pd.Series(cells, text.index, text.dtype)


def _cast_to_numbers(text: pd.Series) -> pd.Series | None:
    cells = to_arrow(text)
    for arrow_type in (pa.int64(), pa.float64()):
        try:
            cells[:100].cast(arrow_type)  # Arrow is slow to fail
            numbers = cells.cast(arrow_type)
        except pa.ArrowInvalid:
            continue
        nullable = {pa.int64(): pd.Int64Dtype()} if numbers.null_count else {}
        return numbers.to_pandas(types_mapper=nullable.get).set_axis(text.index)
    return None


def _to_nullable_text(text: pd.Series) -> pd.Series:
    words = unescape_formulas(text).str.strip()
    return to_arrow(words.mask(words == "")).to_pandas().set_axis(text.index)
