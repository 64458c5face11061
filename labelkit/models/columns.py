"""Column type inference, and the names of embedding columns."""

import re
from typing import Literal

import numpy as np
import pandas as pd
from pandas.api import types
from scipy import sparse

from labelkit.data.alignment import Features, take_rows
from labelkit.models.dates import parse_dates

type ColumnType = Literal["number", "category", "date", "text", "embedding", "id", "constant"]

MAX_SAMPLE_ROWS = 2_000
MIN_ID_ROWS = 20
MIN_EMBEDDING_WIDTH = 128
_EMBEDDING_SEPARATOR = ":embedding:"
_ID_NAME_PATTERN = re.compile(
    r"(?i:(^|[\W_])(id|uuid|guid|idx|index|key|row|item|unnamed)($|[\W_]))|[a-z](Id|ID)$"
)
_DATE_PATTERN = (
    r"\s*(\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}|(\d{1,2}\W+)?[A-Za-z]{3,9}\W+(\d{1,2}\W+)?\d{4})"
    r"([ T,]+\d.{0,20})?\s*"  # an optional time
)


def build_embedding_names(source: str, dimension_count: int) -> list[str]:
    """Build the `dimension_count` column names of the embedding of the column `source`."""
    return [f"{source}{_EMBEDDING_SEPARATOR}{dimension}" for dimension in range(dimension_count)]


def parse_embedding_source(name: object) -> str | None:
    """Return the source column of the embedding column `name`, or None for any other column."""
    source, separator, dimension = str(name).rpartition(_EMBEDDING_SEPARATOR)
    return source if separator and dimension.isdigit() else None


def drop_embedding_columns(table: Features) -> Features:
    """Drop the columns of `table` that `build_embedding_names` named."""
    if not isinstance(table, pd.DataFrame):
        return table
    return table.loc[:, [parse_embedding_source(name) is None for name in table]]


def has_embeddings(features: Features) -> bool:
    """Test whether `features` has an encoder's columns, or is a wide dense matrix of unit-norm rows."""
    if sparse.issparse(features):
        return False
    sample = pd.DataFrame(take_rows(features, slice(MAX_SAMPLE_ROWS)))
    if any(parse_embedding_source(name) is not None for name in sample):
        return True
    numbers = sample.select_dtypes("floating").to_numpy(np.float64, na_value=np.nan)
    if numbers.shape[1] < MIN_EMBEDDING_WIDTH or np.mean(numbers == 0) > 0.5:
        return False
    return bool(np.mean(np.abs(np.linalg.norm(numbers, axis=1) - 1) < 0.01) > 0.5)


def infer_column_type(column: pd.Series) -> ColumnType:
    """Infer the type of `column` from its name, dtype and values."""
    if parse_embedding_source(column.name) is not None:
        return "embedding"
    present = column.dropna()
    if types.is_object_dtype(present):
        present = present.infer_objects()
    if types.is_object_dtype(present):  # may hold lists, which cannot be compared
        present = present.astype(str)
    if present.empty or (len(present) == len(column) and (present == present.iloc[0]).all()):
        return "constant"
    if types.is_bool_dtype(present):
        return "category"
    if types.is_datetime64_any_dtype(present):
        return "date"
    if types.is_numeric_dtype(present) or types.is_timedelta64_dtype(present):
        return "id" if _is_numeric_id(present) else "number"
    return _infer_string_column_type(present)


def convert_to_floats(column: pd.Series) -> np.ndarray:
    """Convert `column` to float64, with NaN for missing and infinite values. Text raises ValueError."""
    if types.is_timedelta64_dtype(column):
        column = column.dt.total_seconds()
    numbers = pd.to_numeric(column).to_numpy(dtype=np.float64, na_value=np.nan)
    return np.where(np.isfinite(numbers), numbers, np.nan)


def _is_numeric_id(values: pd.Series) -> bool:
    if not types.is_integer_dtype(values) or len(values) < MIN_ID_ROWS:
        return False
    if _ID_NAME_PATTERN.search(str(values.name)):
        return bool(values.nunique() > 0.95 * len(values))
    return bool(values.max() - values.min() + 1 == len(values) and values.is_unique)


def _infer_string_column_type(values: pd.Series) -> ColumnType:
    distinct = pd.Series(values.unique()).astype(str)
    sample = distinct.iloc[:: 1 + len(distinct) // MAX_SAMPLE_ROWS]
    if (
        sample.str.fullmatch(_DATE_PATTERN).mean() > 0.95
        and parse_dates(sample, dayfirst=False).notna().mean() > 0.95
    ):
        return "date"
    distinct_proportion = len(distinct) / len(values)
    has_spaces = sample.str.strip().str.contains(" ", regex=False).mean() > 0.3
    is_unspaced_script = sample.str.contains("[\u0e00-\u0e7f\u3040-\u9fff]").mean() > 0.5
    if (has_spaces or is_unspaced_script) and (len(distinct) > 100 or distinct_proportion > 0.25):
        return "text"
    if distinct_proportion > 0.95 and len(values) >= MIN_ID_ROWS:
        is_words = sample.str.isalpha().mean() > 0.9 and not _ID_NAME_PATTERN.search(str(values.name))
        return "text" if is_words else "id"
    return "category"
