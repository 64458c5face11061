"""`embed`: one column of texts or images to embeddings, through the cache."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from labelkit.core.arrays import FloatArray, IntArray
from labelkit.core.errors import InputError, MissingExtraError, emit_warning, format_count, format_values
from labelkit.core.partitions import split_range
from labelkit.core.progress import report_progress, track_progress
from labelkit.data.tables import to_pandas
from labelkit.encoders.cache import EmbeddingCache, Embeddings
from labelkit.encoders.checkpoints import Checkpoint, Modality
from labelkit.encoders.selection import open_default_checkpoint, open_named_checkpoint
from labelkit.encoders.table import EmbeddingTable, has_vector
from labelkit.io.formats.images import MAX_PIXELS, is_image_name

PREFETCHED_CHUNK_COUNT = 2
WARNING_TEMPLATES = {
    "empty": "No embedding for {} without content: {}.",
    "missing": "No embedding for {} whose file was not found: {}. Check the paths, or the image directory.",
    "damaged": "No embedding for {} that could not be decoded: {}.",
    "too large": f"No embedding for {{}} of over {MAX_PIXELS // 10**6} megapixels: {{}}.",
    "truncated": "The encoder truncated {}: {}.",
}


@report_progress("Embedding")
def embed(texts_or_image_paths: Any, encoder: str | Path = "auto") -> FloatArray:
    """Embed texts or images with a pretrained model, which is downloaded on first use.

    Embeddings are cached by content and model. This needs the `[embed]` extra.

    Args:
        texts_or_image_paths: A list or a column of either.
        encoder: "auto" picks a small model for English, other languages or images. Or give a model's name on the
            Hugging Face hub, perhaps with "@revision", or a directory.

    Returns:
        A float32 array with one unit vector per input. An empty text or an unreadable image gets zeros, and
        an `InputWarning` names it.

    Examples:
        >>> import labelkit as lk
        >>> card, same, other = lk.embed(["My card is lost", "I cannot find my card", "What is the rate?"])
        >>> bool(card @ same > card @ other)
        True
    """
    column = _parse_column(to_pandas(texts_or_image_paths))
    cells = convert_to_strings(column)
    validate_encoder(encoder)
    modality: Modality = "image" if has_image_paths(column) else "text"
    checkpoint = (
        open_default_checkpoint(modality, cells) if encoder == "auto" else open_named_checkpoint(encoder)
    )
    if checkpoint.modality == "text" and modality == "image":
        raise InputError(f"These are paths of images, but {checkpoint.name} is an encoder of text.")
    if checkpoint.modality == "image" and modality == "text" and not any(map(os.path.isfile, cells)):
        raise InputError(f"These are texts, but labelkit uses {checkpoint.name} as an encoder of images.")
    vectors, notes = embed_cells(cells, column.index, checkpoint)
    if not vectors.size:
        raise InputError(" ".join(["Nothing could be embedded.", *notes]))
    for note in notes:
        emit_warning(note)
    vectors[np.isnan(vectors[:, 0])] = 0
    return vectors


def validate_encoder(encoder: Any) -> None:
    """Raise `InputError` unless `encoder` is a non-empty string or a path."""
    if not isinstance(encoder, str | Path) or not encoder:
        raise InputError(f'encoder must be "auto", a hub repository or a directory, not {encoder!r}.')


def has_image_paths(column: pd.Series | pd.Index) -> bool:
    """Return whether most values in a sample of `column` are names of image files."""
    if pd.api.types.is_numeric_dtype(column):
        return False
    present = column.dropna()
    sample = [cell for cell in present.array[:: 1 + len(present) // 200] if str(cell).strip()]
    return sum(map(is_image_name, sample)) > len(sample) / 2


def convert_to_strings(column: pd.Series) -> list[str]:
    """Convert `column` to strings, with "" for missing values."""
    return [
        "" if is_missing else str(cell)
        for cell, is_missing in zip(column.tolist(), column.isna().tolist(), strict=True)
    ]


def embed_cells(
    cells: Sequence[str], items: pd.Index, checkpoint: Checkpoint
) -> tuple[FloatArray, list[str]]:
    """Embed `cells` with `checkpoint`, through the cache.

    Returns:
        Unit vectors of shape (len(cells), dimension_count), and warnings that name the affected `items`.
        A cell that cannot be embedded gets NaN; if none can, dimension_count is 0.
    """
    cache = EmbeddingCache.from_digest(checkpoint.digest)
    with ExitStack() as resources:
        encoder = _create_encoder(checkpoint, len(cells), resources)
        table = EmbeddingTable(encoder.compute_cache_keys(cells))
        for embeddings in cache.read_embeddings(table.keys[table.find_pending_rows()]):
            table.store_embeddings(embeddings)
        if len(rows := table.find_pending_rows()):
            # Sorting by length minimizes padding, and sorting by key makes the batches independent of row order.
            rows = rows[table.keys[rows].astype(bytes).argsort()]
            if encoder.modality == "text":
                rows = rows[np.fromiter(map(len, cells), np.int64)[rows].argsort(kind="stable")]
            _load_model(encoder, checkpoint)
            _embed_rows(encoder, cells, rows, table, cache)
    table.fill_duplicate_rows()
    notes = _format_warnings(table.statuses, items, encoder.modality)
    return table.vectors, [*notes, *filter(None, [cache.error_message])]


def _embed_rows(
    encoder: Any, cells: Sequence[str], rows: IntArray, table: EmbeddingTable, cache: EmbeddingCache
) -> None:
    """Run the model on each chunk of `rows`, while threads prepare the next chunks and store the previous one.

    `encoder` returns the vectors of the cells that it can embed, and the status of each cell.
    """
    chunks = [rows[chunk] for chunk in split_range(len(rows), encoder.chunk_size)]
    with ThreadPoolExecutor(PREFETCHED_CHUNK_COUNT) as readers, ThreadPoolExecutor(1) as writer:
        inputs = readers.map(
            lambda chunk: encoder.prepare_inputs([cells[row] for row in chunk.tolist()]),
            chunks,
            buffersize=PREFETCHED_CHUNK_COUNT,
        )
        writes = []
        for chunk in track_progress(chunks, f"Embedding {encoder.modality}s"):
            vectors, table.statuses[chunk] = encoder(next(inputs))
            if len(embedded_rows := chunk[has_vector(table.statuses[chunk])]):
                is_truncated = table.statuses[embedded_rows] == "truncated"
                embeddings = Embeddings(table.keys[embedded_rows].tolist(), vectors, is_truncated)
                writes.append(writer.submit(cache.write_embeddings, embeddings))
                writes.append(writer.submit(table.store_embeddings, embeddings))
    for write in writes:
        write.result()


def _parse_column(values: Any) -> pd.Series:
    if isinstance(values, pd.DataFrame) and values.shape[1] == 1:
        values = values.iloc[:, 0]
    if (
        isinstance(values, str | Path | dict | set)
        or getattr(values, "ndim", 1) != 1
        or not np.iterable(values)
    ):
        raise InputError("texts_or_image_paths must be a list or one column of texts or image paths.")
    column = values if isinstance(values, pd.Series) else pd.Series(list(values), dtype=object)
    if not any(isinstance(cell, str | Path) for cell in column):
        raise InputError("There are no texts or image paths to embed.")
    return column


def _create_encoder(checkpoint: Checkpoint, cell_count: int, resources: ExitStack) -> Any:
    if checkpoint.modality == "image":
        from labelkit.encoders.images import ImageEncoder

        return ImageEncoder(checkpoint, cell_count, resources)
    from labelkit.encoders.texts import TextEncoder

    return TextEncoder(checkpoint)


def _load_model(encoder: Any, checkpoint: Checkpoint) -> None:
    try:
        encoder.load_model()
    except MissingExtraError:
        raise
    except Exception as error:  # tokenizers and ONNX Runtime raise plain Exceptions
        reason = str(error).strip().partition("\n")[0]
        raise InputError(f"The encoder {checkpoint.name} cannot be loaded: {reason}") from error


def _format_warnings(statuses: np.ndarray, items: pd.Index, modality: str) -> list[str]:
    affected = {status: items[statuses == status] for status in WARNING_TEMPLATES}
    return [
        WARNING_TEMPLATES[status].format(format_count(len(ids), modality), format_values(ids))
        for status, ids in affected.items()
        if len(ids)
    ]
