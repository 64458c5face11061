"""The results of embedding one column, collected from the cache and the model."""

from collections.abc import Sequence

import numpy as np

from labelkit.core.arrays import BoolArray, FloatArray, IntArray
from labelkit.encoders.cache import Embeddings


class EmbeddingTable:
    """The unit vector and the status of each cell. Rows with equal keys share the result of one source row.

    Attributes:
        keys: A cache key, or a key of `WARNING_TEMPLATES` for a cell that has none.
        statuses: "pending", "" for a complete embedding, or a key of `WARNING_TEMPLATES`.
    """

    def __init__(self, keys: list[bytes | str]) -> None:
        self.keys = np.array(keys, object)
        self.statuses = np.array([key if isinstance(key, str) else "pending" for key in keys], object)
        self.vectors: FloatArray = np.zeros((len(keys), 0), np.float32)
        self._rows_by_key = dict(zip(keys, range(len(keys)), strict=True))
        self._source_rows = self._find_rows(keys)
        self._is_source = self._source_rows == np.arange(len(keys))

    def find_pending_rows(self) -> IntArray:
        """Return the source rows that have no result."""
        return np.flatnonzero(self._is_source & (self.statuses == "pending"))

    def store_embeddings(self, embeddings: Embeddings) -> None:
        rows, vectors = self._find_rows(embeddings.keys), embeddings.vectors
        if not self.vectors.size:
            self.vectors = np.empty((len(self.keys), vectors.shape[1]), np.float32)
        self.vectors[rows] = vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)
        self.statuses[rows] = ""
        self.statuses[rows[embeddings.is_truncated]] = "truncated"

    def fill_duplicate_rows(self) -> None:
        """Copy the result of each source row to its duplicates, and set the rows without a vector to NaN."""
        self.statuses = self.statuses[self._source_rows]
        self.vectors[~self._is_source] = self.vectors[self._source_rows[~self._is_source]]
        self.vectors[~has_vector(self.statuses)] = np.nan

    def _find_rows(self, keys: Sequence[bytes | str]) -> IntArray:
        return np.fromiter(map(self._rows_by_key.__getitem__, keys), np.int64, len(keys))


def has_vector(statuses: np.ndarray) -> BoolArray:
    """Return which `statuses` are those of an embedded cell."""
    return np.asarray((statuses == "") | (statuses == "truncated"))
