"""Numeric encoding of mixed-type tables. The fitted state is plain data, so it is saved without pickle."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer

from labelkit.core.arrays import BoolArray, FloatArray, IntArray
from labelkit.core.errors import InputError, format_values
from labelkit.core.partitions import gather_rows
from labelkit.data.alignment import Features
from labelkit.data.codes import find_indices, fold_text, to_index
from labelkit.models.columns import ColumnType, convert_to_floats, infer_column_type, parse_embedding_source
from labelkit.models.dates import infer_dayfirst, parse_dates
from labelkit.models.scaling import ColumnStatistics, standardize_columns

MAX_CATEGORY_COUNT = 100
# A spelling this much rarer than another, such as "RED" beside "red", maps to the same level.
MAX_TYPO_FREQUENCY_RATIO = 0.2
MAX_TERM_COUNT = 50_000
MIN_EMBEDDING_WEIGHT = 16  # in columns, so that a single numeric column cannot dominate an embedding
MAX_Z_SCORE = 5.0  # standard deviations, so that one outlier cannot dominate a distance
# Words, with each character a word in scripts that use no spaces.
TOKEN_PATTERN = "[\u0e00-\u0e7f\u3040-\u9fff]|[^\\W\u0e00-\u0e7f\u3040-\u9fff]+"


@dataclass(frozen=True, eq=False)
class EncodedTable:
    """The numeric encoding of a table.

    Attributes:
        numbers: Standardized, with missing values imputed as 0 and followed by missing-value indicators.
        is_integer: Which of `numbers` have only integer values before standardization.
        categories: Codes below `category_counts`; 0 is a missing, rare or unseen value.
        terms: TF-IDF of the text columns, or the user's own sparse matrix.
        embeddings: Of the text and image columns. Each is centered, with total variance 1; 0 if missing.
    """

    numbers: FloatArray
    is_integer: BoolArray
    categories: IntArray
    category_counts: list[int]
    terms: sparse.csr_array
    embeddings: FloatArray

    def take_rows(self, rows: IntArray) -> EncodedTable:
        """Select the rows at the indices `rows`."""
        dense = {
            name: gather_rows(getattr(self, name), rows) for name in ("numbers", "categories", "embeddings")
        }
        return replace(self, terms=self.terms[rows], **dense)  # type: ignore[arg-type]

    def drop_embeddings(self) -> EncodedTable:
        """Return a copy with no embedding columns."""
        return replace(self, embeddings=self.embeddings[:, :0])

    def to_matrix(self) -> Features:
        """Concatenate all columns, scaling the text to the total weight of the other columns.

        Returns:
            A float32 matrix, which is sparse if it includes `terms`. Embeddings, if any, replace `terms`.
        """
        numbers, indicators = self.numbers, self._encode_one_hot()
        scale = np.float32(np.sqrt(max(numbers.shape[1] + len(self.category_counts), 1)))
        if self.embeddings.shape[1]:
            return np.hstack(
                [numbers, indicators.toarray(), self.embeddings * max(scale, MIN_EMBEDDING_WEIGHT**0.5)]
            )
        if not self.terms.shape[1]:
            return np.hstack([numbers, indicators.toarray()]) if indicators.shape[1] else numbers
        return sparse.hstack([sparse.csr_array(numbers), indicators, self.terms * scale], format="csr")

    def _encode_one_hot(self) -> sparse.csr_array:
        """Encode `categories` as indicator columns."""
        row_count, column_count = self.categories.shape
        columns = (self.categories + np.cumsum([0, *self.category_counts])[:-1]).ravel()
        ones = np.ones(len(columns), dtype=np.float32)
        return sparse.csr_array(
            (ones, columns, np.arange(row_count + 1) * column_count), (row_count, sum(self.category_counts))
        )


@dataclass
class ColumnEncoding:
    """The fitted encoding of one column.

    Attributes:
        dayfirst: The date order in training; None if the dates had none, as with ISO dates.
        vocabulary: The levels of a category column, or the terms of a text column.
        idf: The inverse document frequency of each term.
    """

    name: str
    column_type: ColumnType
    dayfirst: bool | None = False
    vocabulary: list[str] = field(default_factory=list)
    idf: list[float] = field(default_factory=list)


@dataclass
class TableEncoder:
    """Encodes arrays, sparse matrices, and tables of numbers, categories, dates and text.

    `columns` is empty for a numeric matrix. The other lists have an entry per numeric feature, or per
    embedding dimension. `training.storage` maps the fields to stored keys.
    """

    input_column_count: int
    columns: list[ColumnEncoding]
    is_sparse: bool = False
    means: list[float] = field(default_factory=list)
    scales: list[float] = field(default_factory=list)
    has_missing: list[bool] = field(default_factory=list)
    is_integer: list[bool] = field(default_factory=list)
    embedding_means: list[float] = field(default_factory=list)
    embedding_scales: list[float] = field(default_factory=list)

    @classmethod
    def fit(cls, features: Features) -> TableEncoder:
        """Infer the column types of `features`, and fit their scaling and vocabularies."""
        if sparse.issparse(features):
            return cls(features.shape[1], [], is_sparse=True)
        columns = []
        if not _is_numeric_array(features):
            frame = _stringify_column_names(features)
            columns = [_fit_column(name, frame[name]) for name in frame]
        encoder = cls(features.shape[1], columns)
        table = encoder._align_columns(features)
        numbers = encoder._extract_numbers(table)
        if numbers.size:
            statistics = ColumnStatistics.from_matrix(numbers)
            encoder.means, encoder.scales = statistics.means.tolist(), statistics.scales.tolist()
            encoder.has_missing = statistics.has_missing.tolist()
            encoder.is_integer = statistics.is_integer.tolist()
        if names := encoder.get_column_names("embedding"):
            statistics = ColumnStatistics.from_matrix(encoder._extract_embeddings(table))
            # One scale per embedding preserves its distances.
            sources = np.array(list(map(parse_embedding_source, names)))
            variance = pd.Series(statistics.variances).groupby(sources).transform("sum")
            encoder.embedding_means = statistics.means.tolist()
            encoder.embedding_scales = np.sqrt(variance.clip(lower=1e-6)).tolist()
        return encoder

    def get_column_names(self, *column_types: ColumnType) -> list[str]:
        """Return the names of the columns that have one of `column_types`."""
        return [column.name for column in self._get_columns(*column_types)]

    @property
    def notes(self) -> list[str]:
        ids = self.get_column_names("id")
        return [f"Left out of the model, because they look like ids: {format_values(ids)}."] if ids else []

    def validate_usable_columns(self) -> None:
        """Raise `InputError` if every column is constant or an id."""
        usable_names = self.get_column_names("number", "category", "date", "text", "embedding")
        if not (usable_names if self.columns else self.input_column_count):
            raise InputError("The features have no usable column: each is constant or looks like an id.")

    def _get_columns(self, *column_types: ColumnType) -> list[ColumnEncoding]:
        """Return the columns of `column_types`, sorted by name so that input column order has no effect."""
        return sorted(
            (c for c in self.columns if c.column_type in column_types), key=lambda c: (len(c.name), c.name)
        )

    def transform(self, features: Features, max_z_score: float = MAX_Z_SCORE) -> EncodedTable:
        """Encode `features`, clipping standardized numbers to ±`max_z_score`."""
        table = self._align_columns(features)
        row_count = table.shape[0]
        no_categories = np.zeros((row_count, 0), dtype=np.int64)
        if self.is_sparse:
            terms = sparse.csr_array(table, dtype=np.float32)
            if not np.isfinite(terms.data).all():
                raise InputError("The sparse features contain NaN or infinite values. Impute them.")
            no_columns = np.zeros((row_count, 0), np.float32)
            return EncodedTable(no_columns, np.zeros(0, bool), no_categories, [], terms, no_columns)
        has_missing = np.array(self.has_missing, dtype=bool)
        numbers = standardize_columns(
            self._extract_numbers(table), self.means, self.scales, max_z_score, has_missing
        )
        categorical = self._get_columns("category")
        codes = [_encode_categories(column, table[column.name]) for column in categorical]
        texts = [_encode_terms(column, table[column.name]) for column in self._get_columns("text")]
        means, scale = np.array([self.embedding_means, self.embedding_scales], np.float32)
        return EncodedTable(
            numbers=numbers,
            is_integer=np.array(self.is_integer + [True] * sum(self.has_missing), dtype=bool),
            categories=np.column_stack([no_categories, *codes]),
            category_counts=[len(column.vocabulary) + 1 for column in categorical],
            terms=sparse.hstack([sparse.csr_array((row_count, 0)), *texts], format="csr", dtype=np.float32),
            embeddings=standardize_columns(
                self._extract_embeddings(table), means, scale, np.inf, np.zeros(len(means), bool)
            ),
        )

    def find_unreadable_columns(self, table: pd.DataFrame) -> list[str]:
        """Find the columns of `table` in which every value is missing or was unseen in training."""
        frame = self._align_columns(table)
        numeric = self._get_columns("number", "date")
        unreadable = [c for c in numeric if np.isnan(_encode_numeric_column(c, frame[c.name])).all()]
        unreadable += [
            c for c in self._get_columns("category") if not _encode_categories(c, frame[c.name]).any()
        ]
        return [column.name for column in unreadable]

    def _align_columns(self, features: Features) -> Features:
        """Match the columns to those in training: by name if both have names, otherwise by position."""
        if self.columns and isinstance(features, pd.DataFrame):
            frame = _stringify_column_names(features)
            required_names = self.get_column_names("number", "category", "date", "text")
            if missing_names := [name for name in required_names if name not in frame]:
                raise InputError(
                    f"The features lack columns that the model was trained on: {format_values(missing_names)}."
                )
            return frame
        if features.shape[1] != self.input_column_count:
            raise InputError(
                f"The features have {features.shape[1]} columns, but the model expects {self.input_column_count}."
            )
        if sparse.issparse(features) and not self.is_sparse:
            features = features.toarray()
        return pd.DataFrame(features, columns=[c.name for c in self.columns]) if self.columns else features

    def _extract_embeddings(self, table: Features) -> FloatArray:
        """Extract the embedding columns. Those absent from `table`, because no cell was embedded, are NaN."""
        if not (names := self.get_column_names("embedding")):
            return np.zeros((table.shape[0], 0), np.float32)
        return np.ascontiguousarray(table.reindex(columns=names).to_numpy(np.float32))

    def _extract_numbers(self, table: Features) -> FloatArray:
        if not self.columns:
            try:
                return np.asarray(
                    table, np.float32 if getattr(table, "dtype", None) == np.float32 else np.float64
                )
            except (TypeError, ValueError) as error:
                raise InputError(
                    f"The model was trained on numbers, but these features are not: {error}."
                ) from error
        blocks = [_encode_numeric_column(c, table[c.name]) for c in self._get_columns("number", "date")]
        return np.vstack([np.zeros((0, len(table))), *blocks]).T


def _is_numeric_array(features: Features) -> bool:
    return isinstance(features, np.ndarray) and features.dtype.kind in "biuf"


def _stringify_column_names(features: Features) -> pd.DataFrame:
    frame = pd.DataFrame(features)
    frame = frame.set_axis([str(name) for name in frame.columns], axis=1)
    if not frame.columns.is_unique:
        repeated = frame.columns[frame.columns.duplicated()]
        raise InputError(
            f"The features have more than one column named {format_values(repeated)}. Rename them."
        )
    return frame


def _fit_column(name: str, values: pd.Series) -> ColumnEncoding:
    column_type = infer_column_type(values)
    if column_type == "date":
        return ColumnEncoding(name, column_type, dayfirst=infer_dayfirst(values))
    if column_type == "category":
        counts = values.dropna().astype(str).value_counts().sort_index()
        counts = counts.sort_values(ascending=False, kind="stable")
        is_typo = counts < MAX_TYPO_FREQUENCY_RATIO * counts.groupby(fold_text).transform("max")
        return ColumnEncoding(
            name, column_type, vocabulary=counts.index[~is_typo][:MAX_CATEGORY_COUNT].tolist()
        )
    if column_type == "text":
        try:
            vectorizer = _build_vectorizer(min_df=2, max_features=MAX_TERM_COUNT).fit(
                _convert_to_strings(values)
            )
        except ValueError:  # no word occurs twice
            return ColumnEncoding(name, "id")
        return ColumnEncoding(
            name,
            column_type,
            vocabulary=vectorizer.get_feature_names_out().tolist(),
            idf=vectorizer.idf_.tolist(),
        )
    return ColumnEncoding(name, column_type)


def _encode_numeric_column(column: ColumnEncoding, values: pd.Series) -> FloatArray:
    if column.column_type == "date":
        dates = parse_dates(values, infer_dayfirst(values, column.dayfirst))
        elapsed = convert_to_floats(dates - pd.Timestamp(0, tz="UTC"))
        return np.vstack(
            [elapsed, *map(convert_to_floats, (dates.dt.month, dates.dt.day_of_week, dates.dt.hour))]
        )
    try:
        return convert_to_floats(values)[None]
    except (TypeError, ValueError) as error:
        raise InputError(f"The column {column.name!r} must hold numbers, as in training: {error}.") from error


def _encode_categories(column: ColumnEncoding, values: pd.Series) -> IntArray:
    codes, distinct = pd.factorize(values.astype(str).where(values.notna()))
    exact = find_indices(to_index(column.vocabulary), to_index(distinct))
    levels_by_folded_name = {
        name: level for level, name in reversed(list(enumerate(map(fold_text, column.vocabulary))))
    }
    levels = np.where(
        exact >= 0, exact, [levels_by_folded_name.get(fold_text(name), -1) for name in distinct]
    )
    return np.asarray(np.append(levels + 1, 0)[codes], dtype=np.int64)


def _encode_terms(column: ColumnEncoding, values: pd.Series) -> sparse.csr_array:
    vectorizer = _build_vectorizer(vocabulary=column.vocabulary)
    vectorizer.idf_ = np.array(column.idf, dtype=np.float32)
    return sparse.csr_array(vectorizer.transform(_convert_to_strings(values)))


def _build_vectorizer(**options: Any) -> TfidfVectorizer:
    return TfidfVectorizer(
        token_pattern=TOKEN_PATTERN, ngram_range=(1, 2), sublinear_tf=True, dtype=np.float32, **options
    )


def _convert_to_strings(values: pd.Series) -> pd.Series:
    return values.astype(str).where(values.notna(), "")
