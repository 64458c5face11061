"""The nearest-neighbor index over the distinct rows of a feature table."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.neighbors import NearestNeighbors

from labelkit.core.arrays import BoolArray, FloatArray, IntArray
from labelkit.core.backends import NUMPY, select_backend
from labelkit.core.errors import InputError
from labelkit.core.partitions import InMemoryPartitions, map_row_partitions, split_range
from labelkit.data.alignment import Features, get_row_ids, take_rows, to_features
from labelkit.diagnostics.exact_search import find_exact_neighbors
from labelkit.models.columns import MIN_EMBEDDING_WIDTH, parse_embedding_source
from labelkit.models.encoding import TableEncoder
from labelkit.models.folds import HASH_BLOCK_ROWS, hash_sparse_rows

NEIGHBOR_COUNT = 10
MAX_EXACT_SEARCH_ROWS = 10_000
MAX_GPU_SEARCH_ROWS_PER_COLUMN = 5_000  # brute force is quadratic, so above this the index is faster
PROJECTION_DIMENSIONS = 256
MIN_CHANCE_MATCH_PROPORTION = 0.25  # of the identical pairs


@dataclass(frozen=True, eq=False)
class NeighborIndex:
    """An index in which identical rows are one point. Id columns are ignored.

    Attributes:
        point_codes: The index into `points` of each row.
        is_blank: Per point, whether its encoding is empty, as for a text with no term in the vocabulary.
        is_low_cardinality: Whether unrelated rows are often identical by chance.
    """

    items: pd.Index
    point_codes: IntArray
    points: Features
    is_blank: BoolArray
    is_low_cardinality: bool

    @classmethod
    def from_features(cls, features: Features) -> NeighborIndex:
        """Encode and deduplicate `features`. The search runs on first use of `nearest_neighbors`."""
        table = to_features(features)
        if table.shape[0] < 2:
            raise InputError(f"The features need at least two rows; got {table.shape[0]}.")
        encoder = TableEncoder.fit(table)
        encoder.validate_usable_columns()
        hashes, lacks_image = _hash_rows(table, encoder), _find_missing_images(table, encoder)
        hashes = np.where(lacks_image, hashes + np.arange(len(hashes), dtype=np.uint64), hashes)
        _, first_rows, point_codes = np.unique(hashes, return_index=True, return_inverse=True)
        encoded = encoder.transform(table, max_z_score=np.inf).take_rows(first_rows)
        has_content = np.diff(encoded.terms.indptr) > 0
        if encoded.embeddings.shape[1]:
            # A missing embedding is at the mean, close to every row. An indicator column separates it.
            has_content = encoded.embeddings.any(axis=1)
            encoded = replace(encoded, embeddings=np.column_stack([encoded.embeddings, ~has_content]))
        has_tabular_columns = bool(encoded.numbers.shape[1] or encoded.category_counts)
        is_blank = lacks_image[first_rows] | ~(has_content | has_tabular_columns)
        is_low_cardinality = _has_chance_matches(table, encoder, point_codes)
        return cls(get_row_ids(table), point_codes, encoded.to_matrix(), is_blank, is_low_cardinality)

    def find_nearest_rows(self, neighbor_count: int) -> IntArray:
        """Find for each row an exact duplicate, if any, followed by one row of each nearest point.

        Returns:
            Row indices of shape (row_count, neighbor_count), padded with -1.
        """
        rows = np.arange(len(self.point_codes))
        nearest = self.nearest_neighbors[1][self.point_codes, :neighbor_count]
        first_rows = np.unique(self.point_codes, return_index=True)[1]
        last_rows = len(rows) - 1 - np.unique(self.point_codes[::-1], return_index=True)[1]
        duplicate = np.where(
            first_rows[self.point_codes] == rows, last_rows[self.point_codes], first_rows[self.point_codes]
        )
        neighbors = np.column_stack([duplicate, first_rows[nearest]])
        has_content = ~self.is_blank[self.point_codes]
        is_valid = (neighbors != rows[:, None]) & has_content[neighbors] & has_content[:, None]
        order = np.argsort(~is_valid, axis=1, kind="stable")[:, :neighbor_count]
        return np.take_along_axis(np.where(is_valid, neighbors, -1), order, axis=1)

    @cached_property
    def nearest_neighbors(self) -> tuple[FloatArray, IntArray]:
        """Distances in ascending order, and point indices; both of shape (point_count, k)."""
        point_count = self.points.shape[0]
        k = min(NEIGHBOR_COUNT, point_count - 1)
        if not k:
            return np.zeros((1, 1)), np.zeros((1, 1), dtype=np.int64)
        if point_count <= MAX_EXACT_SEARCH_ROWS:
            return NearestNeighbors(n_neighbors=k).fit(self.points).kneighbors()  # type: ignore[no-any-return]
        points = project_to_dense(self.points)
        if point_count <= MAX_GPU_SEARCH_ROWS_PER_COLUMN * points.shape[1]:
            backend = select_backend(point_count * points.size)
            if backend != NUMPY:
                return find_exact_neighbors(points, k, backend)
        from labelkit.diagnostics.inverted_file import find_approximate_neighbors  # loads numba

        return find_approximate_neighbors(points, k)


def project_to_dense(points: Features) -> FloatArray:
    """Convert `points` to dense float32, by a sparse random projection if they are sparse."""
    if sparse.issparse(points):
        rng, column_count, entries_per_column = np.random.default_rng(0), points.shape[1], 8
        dimensions = rng.integers(PROJECTION_DIMENSIONS, size=column_count * entries_per_column)
        cells = np.arange(column_count).repeat(entries_per_column), dimensions
        signs = (
            rng.choice(np.array([-1, 1], np.float32), column_count * entries_per_column)
            / entries_per_column**0.5
        )
        points = (points @ sparse.csr_array((signs, cells), (column_count, PROJECTION_DIMENSIONS))).toarray()
    return np.ascontiguousarray(points, dtype=np.float32)


def _find_missing_images(table: Features, encoder: TableEncoder) -> BoolArray:
    """Find the rows with an unreadable image. They have no content to compare, so are never duplicates."""
    names = encoder.get_column_names("embedding")
    image_columns = [name for name in names if parse_embedding_source(name) not in table]
    return (
        np.asarray(table[image_columns].isna().any(axis=1))
        if image_columns
        else np.zeros(table.shape[0], bool)
    )


def _hash_rows(table: Features, encoder: TableEncoder) -> np.ndarray:
    """Hash the raw cells, because encoding rounds numbers and drops rare terms."""
    if sparse.issparse(table):
        return hash_sparse_rows(table)
    if not encoder.columns and table.shape[1] >= MIN_EMBEDDING_WIDTH:
        return _hash_wide_rows(table)

    def hash_block(rows: slice) -> pd.Series:
        return pd.util.hash_pandas_object(
            _select_hashed_columns(take_rows(table, rows), encoder), index=False
        )

    blocks = InMemoryPartitions(split_range(table.shape[0], HASH_BLOCK_ROWS))
    return np.concatenate(blocks.map(hash_block).partitions)


def _hash_wide_rows(matrix: np.ndarray) -> np.ndarray:
    """Sum the hashes of each row's cells with an odd factor per column. A loop over columns would hold the GIL."""
    factors = pd.util.hash_array(np.arange(1, matrix.shape[1] + 1)) | np.uint64(1)
    return map_row_partitions(
        lambda rows: pd.util.hash_array(matrix[rows].ravel()).reshape(-1, len(factors)) @ factors,
        *matrix.shape,
    )


def _select_hashed_columns(table: Features, encoder: TableEncoder) -> pd.DataFrame:
    frame = pd.DataFrame(table)
    if encoder.columns:
        frame = frame.loc[:, [column.column_type != "id" for column in encoder.columns]]
    return frame.astype({name: str for name, dtype in frame.dtypes.items() if dtype == np.dtype(object)})


def _has_chance_matches(table: Features, encoder: TableEncoder, point_codes: IntArray) -> bool:
    """Test whether independent columns explain `MIN_CHANCE_MATCH_PROPORTION` of the identical pairs."""

    def compute_match_rate(counts: IntArray) -> float:
        return float(counts @ (counts - 1.0)) / (len(point_codes) * (len(point_codes) - 1))

    observed, expected = compute_match_rate(np.bincount(point_codes)), 1.0
    if not observed or sparse.issparse(table) or encoder.get_column_names("text", "embedding"):
        return False
    for _, column in _select_hashed_columns(table, encoder).items():
        expected *= compute_match_rate(column.value_counts(dropna=False).to_numpy())
        if expected < MIN_CHANCE_MATCH_PROPORTION * observed:
            return False
    return True
