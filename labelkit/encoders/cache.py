"""Embeddings on disk, by content and model. Each batch is committed, so an interrupted run resumes."""

import os
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from itertools import batched
from pathlib import Path
from typing import NamedTuple

import numpy as np

from labelkit.core.arrays import BoolArray, FloatArray
from labelkit.core.errors import require_extra

CACHE_VERSION = 1  # increment when the same model would embed the same content differently
LOCK_TIMEOUT_SECONDS = 60
MAX_STATEMENT_ROWS = 4_096  # SQLite accepts 32,766 parameters
PAGE_BYTES = 2**15  # a page of the default size holds only two embeddings
# SQLite splits the concatenated columns into rows, which needs neither the GIL nor a Python object per row.
INSERT_STATEMENT = """
    WITH RECURSIVE indices(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM indices LIMIT :row_count)
    INSERT OR REPLACE INTO embeddings
    SELECT substr(:keys, 1 + i * :key_bytes, :key_bytes),
           substr(:vectors, 1 + i * :vector_bytes, :vector_bytes),
           substr(:is_truncated, 1 + i, 1) = x'01'
    FROM indices
"""


class Embeddings(NamedTuple):
    """Each field has a row per embedding. All `keys` have the same length."""

    keys: list[bytes]
    vectors: FloatArray
    is_truncated: BoolArray


@dataclass
class EmbeddingCache:
    """One SQLite file for each model. An I/O failure sets `error_message` and raises nothing."""

    path: Path
    error_message: str | None = None

    @classmethod
    def from_digest(cls, digest: str) -> EmbeddingCache:
        """Locate the cache of the model with this `digest`, under LABELKIT_CACHE or the user's cache directory."""
        with require_extra("embed"):
            from platformdirs import user_cache_path
        directory = Path(os.environ.get("LABELKIT_CACHE") or user_cache_path("labelkit"))
        return cls(directory / "embeddings" / f"{digest[:32]}-{CACHE_VERSION}.sqlite")

    def read_embeddings(self, keys: Iterable[bytes]) -> Iterator[Embeddings]:
        """Yield the cached embeddings in batches, omitting the `keys` that are not cached."""
        with self._record_errors(), self._open_transaction() as database:
            is_empty = database.execute("SELECT 1 FROM embeddings LIMIT 1").fetchone() is None
            for batch in batched([] if is_empty else keys, MAX_STATEMENT_ROWS, strict=False):
                placeholders = ", ".join("?" * len(batch))
                query = f"SELECT key, vector, is_truncated FROM embeddings WHERE key IN ({placeholders})"
                if rows := database.execute(query, batch).fetchall():
                    cached_keys, blobs, is_truncated = zip(*rows, strict=True)
                    vectors = np.frombuffer(b"".join(blobs), "<f4").reshape(len(rows), -1)
                    yield Embeddings(list(cached_keys), vectors, np.array(is_truncated, bool))

    def write_embeddings(self, embeddings: Embeddings) -> None:
        """Store one or more `embeddings` in one transaction, unless an earlier operation failed."""
        if self.error_message is not None:
            return
        vectors = np.ascontiguousarray(embeddings.vectors, "<f4")
        parameters = {
            "row_count": len(vectors),
            "keys": b"".join(embeddings.keys),
            "key_bytes": len(embeddings.keys[0]),
            "vectors": vectors.data,
            "vector_bytes": vectors[0].nbytes,
            "is_truncated": embeddings.is_truncated.tobytes(),
        }
        with self._record_errors(), self._open_transaction() as database:
            database.execute(INSERT_STATEMENT, parameters)

    @contextmanager
    def _open_transaction(self) -> Iterator[sqlite3.Connection]:
        # Owner-only permissions, because a text can be partly recovered from its embedding.
        self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with closing(sqlite3.connect(self.path, timeout=LOCK_TIMEOUT_SECONDS)) as database, database:
            database.execute(f"PRAGMA page_size = {PAGE_BYTES}")  # applies only to a new file
            database.execute(
                "CREATE TABLE IF NOT EXISTS embeddings (key BLOB PRIMARY KEY, vector BLOB, is_truncated INTEGER)"
            )
            yield database

    @contextmanager
    def _record_errors(self) -> Iterator[None]:
        try:
            yield
        except (OSError, sqlite3.Error) as error:
            self.error_message = (
                f"The embeddings were not cached, because {self.path} cannot be used ({error}). Delete it, or "
                "set LABELKIT_CACHE to a writable directory."
            )
