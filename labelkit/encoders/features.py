"""Conversion of a table's text and image columns to embedding columns, for every workflow."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

from labelkit.core.errors import InputError, emit_warning, format_values
from labelkit.data.alignment import Features, stack_rows, to_features
from labelkit.encoders.checkpoints import Checkpoint, Modality
from labelkit.encoders.embed import convert_to_strings, embed_cells, has_image_paths, validate_encoder
from labelkit.encoders.selection import open_default_checkpoint, open_named_checkpoint
from labelkit.io.formats.image_directories import IMAGE_COLUMN
from labelkit.io.formats.images import find_image
from labelkit.models.columns import build_embedding_names, infer_column_type

EncoderName = str | Path | None

ENCODER_HINT = 'Add --encoder auto, or encoder="auto" in Python, which downloads a small pretrained model.'
NO_EMBEDDABLE_COLUMN_MESSAGE = (
    "An encoder needs a column of text or of image paths, and the features have none."
)


@dataclass(frozen=True, eq=False)
class EmbeddedFeatures:
    """Features after embedding. `checkpoints` has the model of each embedded column."""

    features: Features
    checkpoints: Mapping[str, Checkpoint] = field(default_factory=dict)
    warning_messages: Sequence[str] = ()
    info_messages: Sequence[str] = ()

    @property
    def notes(self) -> list[str]:
        return [*self.info_messages, *self.warning_messages]


def embed_features(
    features: Features, encoder: EncoderName, directories: Sequence[Path] = (), *, keep_text: bool = True
) -> EmbeddedFeatures:
    """Embed the text and image columns. Without an encoder, return `features` unchanged, with a hint.

    Args:
        features: A row per item.
        encoder: As in `embed`.
        directories: Base directories of relative image paths. By default, the working directory.
        keep_text: Keep the text columns, whose terms help if the model does not know the language or
            the jargon. Path columns are always dropped, because they often contain the label.
    """
    if encoder is None:
        return EmbeddedFeatures(features, info_messages=_format_encoder_hints(features))
    validate_encoder(encoder)
    if features is None or sparse.issparse(features):
        raise InputError(NO_EMBEDDABLE_COLUMN_MESSAGE)
    table = resolve_image_paths(convert_to_frame(features), directories)
    columns = _find_embeddable_columns(table)
    if not columns:
        raise InputError(NO_EMBEDDABLE_COLUMN_MESSAGE)
    if encoder == "auto":
        checkpoints = {
            name: open_default_checkpoint(modality, convert_to_strings(table[name]))
            for name, modality in columns.items()
        }
    else:
        named_checkpoint = open_named_checkpoint(encoder)
        checkpoints = {
            name: named_checkpoint
            for name, modality in columns.items()
            if modality == named_checkpoint.modality
        }
        if not checkpoints:
            raise InputError(
                f"{named_checkpoint.name} embeds {named_checkpoint.modality}s, but no column of the features holds any."
            )
    unused_columns = [
        name for name, modality in columns.items() if modality == "image" and name not in checkpoints
    ]
    embedded = embed_columns(table.drop(columns=unused_columns), checkpoints, keep_text=keep_text)
    exclusion_warnings = (
        [f"Left out {format_values(unused_columns)}, because the encoder reads no images."]
        if unused_columns
        else []
    )
    return EmbeddedFeatures(
        embedded.features,
        checkpoints,
        [*embedded.warning_messages, *exclusion_warnings],
        embedded.info_messages,
    )


def embed_columns(
    table: pd.DataFrame, checkpoints: Mapping[str, Checkpoint], *, keep_text: bool = True
) -> EmbeddedFeatures:
    """Embed each column of `table` that `checkpoints` names. `keep_text` is as in `embed_features`."""
    blocks, warning_messages, info_messages = [], [], []
    for name, checkpoint in checkpoints.items():
        vectors, notes = embed_cells(convert_to_strings(table[name]), table.index, checkpoint)
        blocks.append(pd.DataFrame(vectors, table.index, build_embedding_names(name, vectors.shape[1])))
        warning_messages += [f"In {name!r}: {note}" if len(checkpoints) > 1 else note for note in notes]
        revision = f" at revision {checkpoint.revision[:7]}" if checkpoint.revision else ""
        info_messages += [f"Embedded {name!r} with {checkpoint.name}{revision}."] if vectors.size else []
    is_text_only = all(checkpoint.modality == "text" for checkpoint in checkpoints.values())
    if not is_text_only and not any(block.size for block in blocks):
        raise InputError(" ".join(["Nothing could be embedded.", *warning_messages]))
    replaced_columns = [
        name for name, checkpoint in checkpoints.items() if checkpoint.modality == "image" or not keep_text
    ]
    return EmbeddedFeatures(
        pd.concat([table.drop(columns=replaced_columns), *blocks], axis=1),
        checkpoints,
        warning_messages,
        info_messages,
    )


def add_embeddings(features: Features, encoder: EncoderName, *, keep_text: bool = True) -> Features:
    """Call `embed_features` and emit its warnings, for callers whose result has no notes."""
    if encoder is None:
        return features
    embedded = embed_features(features, encoder, keep_text=keep_text)
    for message in embedded.warning_messages:
        emit_warning(message)
    return embedded.features


def stack_and_embed_tables(first: Features, second: Features, encoder: EncoderName) -> Features:
    """Concatenate the rows of `first` and `second`, and embed them with the same model."""
    if encoder is not None and isinstance(first, pd.DataFrame) and isinstance(second, pd.DataFrame):
        # Stacking discards the ids, which may be the image paths.
        first, second = resolve_image_paths(first, ()), resolve_image_paths(second, ())
    return add_embeddings(stack_rows(first, second), encoder)


def convert_to_frame(features: Features) -> pd.DataFrame:
    """Convert `features` to a DataFrame with unique string column names."""
    table = pd.DataFrame(to_features(features)).rename(columns=str)
    if not table.columns.is_unique:
        duplicate_names = table.columns[table.columns.duplicated()]
        raise InputError(
            f"The features have more than one column named {format_values(duplicate_names)}. Rename them."
        )
    return table


def resolve_image_paths(table: pd.DataFrame, directories: Sequence[Path]) -> pd.DataFrame:
    """Resolve image paths against `directories`. If only the index has paths, add them as the column `image`."""

    def resolve_column(column: pd.Series) -> pd.Series:
        cells = convert_to_strings(column)
        return pd.Series(
            [str(find_image(cell, directories or [Path()]) or cell) for cell in cells], table.index
        )

    paths = {name: resolve_column(column) for name, column in table.items() if has_image_paths(column)}
    if not paths and IMAGE_COLUMN not in table and has_image_paths(table.index):
        ids = resolve_column(table.index.to_series())
        # Ids that resemble file names but match no file are ignored if there are other columns.
        if not table.shape[1] or any(find_image(path, [Path()]) for path in ids):
            paths[IMAGE_COLUMN] = ids
    return table.assign(**{str(name): column.array for name, column in paths.items()})


def _find_embeddable_columns(table: pd.DataFrame) -> dict[str, Modality]:
    columns: dict[str, Modality] = {}
    for name, column in table.select_dtypes(exclude=np.number).items():
        if has_image_paths(column):
            columns[name] = "image"
        elif infer_column_type(column) == "text":
            columns[name] = "text"
    return columns


def _format_encoder_hints(features: Features) -> list[str]:
    if not isinstance(features, pd.DataFrame | pd.Series):
        return []
    table = pd.DataFrame(features)
    columns = _find_embeddable_columns(table)
    if image_columns := [name for name, modality in columns.items() if modality == "image"]:
        if len(image_columns) == table.shape[1]:
            raise InputError(f"Images can only be read by an encoder. {ENCODER_HINT}")
        return [f"The images in {format_values(image_columns)} were not used. {ENCODER_HINT}"]
    if not columns:
        return []
    return [
        f"The text in {format_values(columns)} was encoded as a bag of words. Pretrained embeddings usually "
        f"find more label issues and improve accuracy. {ENCODER_HINT}"
    ]
