"""The identity of a trained model's encoders, so that it embeds new rows in the same way."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from labelkit.core.errors import InputError, format_values
from labelkit.data.alignment import Features
from labelkit.encoders.checkpoints import Checkpoint, CheckpointUnavailableError, Modality
from labelkit.encoders.embed import has_image_paths, validate_encoder
from labelkit.encoders.features import EmbeddedFeatures, convert_to_frame, embed_columns, resolve_image_paths
from labelkit.encoders.selection import ENGLISH_INT8_MODEL, ENGLISH_MODEL


@dataclass(frozen=True)
class EncoderRecord:
    """`revision` is the hub's commit, or None for a directory. `digest` is the hash of the model's files."""

    name: str
    revision: str | None
    digest: str
    modality: Modality

    @classmethod
    def from_checkpoint(cls, checkpoint: Checkpoint) -> EncoderRecord:
        return cls(checkpoint.name, checkpoint.revision, checkpoint.digest, checkpoint.modality)

    def open_checkpoint(self, *, download: bool = False) -> Checkpoint:
        """Open the encoder and verify its digest. Only the user may request a `download`, never a model file."""
        if self.revision is None and not Path(self.name).is_dir():
            raise InputError(
                f"The model's encoder was in {self.name}. Pass its new directory as the encoder."
            )
        for is_basic in (True, False):
            if checkpoint := self.match_checkpoint(self._fetch_checkpoint(download, is_basic=is_basic)):
                return checkpoint
        raise InputError(
            f"The files of {self.name} are not those of the encoder that the model was trained with. "
            "Pass a directory that contains those as the encoder, or train again."
        )

    def match_checkpoint(self, checkpoint: Checkpoint) -> Checkpoint | None:
        """Return `checkpoint` with the settings used in training, or None if its digest differs."""
        if checkpoint.basic_digest == self.digest:
            return checkpoint if checkpoint.is_basic else replace(checkpoint, is_basic=True)
        return checkpoint if checkpoint.digest == self.digest else None

    def _fetch_checkpoint(self, download: bool, *, is_basic: bool) -> Checkpoint:
        try:
            return Checkpoint.from_name(str(self), download=download, is_basic=is_basic)
        except CheckpointUnavailableError as error:
            if not download:
                raise CheckpointUnavailableError(
                    f"The model needs the encoder {self}, which is not on this machine. To download it, add "
                    '--encoder auto, or load the model with encoder="auto". Or pass its directory.'
                ) from error
            # A mirror may serve only the latest revision.
            return Checkpoint.from_name(self.name, is_basic=is_basic)

    def __str__(self) -> str:
        return self.name if self.revision is None else f"{self.name}@{self.revision}"


def relocate_encoders(records: Mapping[str, EncoderRecord], encoder: str | Path) -> dict[str, EncoderRecord]:
    """Point `records` to the location `encoder`, or raise `InputError` if it matches none of their digests."""
    validate_encoder(encoder)
    if not records:
        raise InputError("The model was trained without an encoder. Leave the encoder out, or train again.")
    names = {encoder, ENGLISH_INT8_MODEL} if encoder == ENGLISH_MODEL else {encoder}
    checkpoints = {
        column: record.open_checkpoint(download=True)
        for column, record in records.items()
        if names & {"auto", record.name}
    }
    if not checkpoints:
        with suppress(CheckpointUnavailableError):
            given_checkpoint = Checkpoint.from_name(encoder, download="@" in str(encoder))
            checkpoints = {
                column: match
                for column, record in records.items()
                if (match := record.match_checkpoint(given_checkpoint))
            }
    if not checkpoints:
        recorded_names = ", ".join(sorted(set(map(str, records.values()))))
        raise InputError(
            f"The model was trained with the encoder {recorded_names}, and {encoder} is a different one. "
            "Leave the encoder out, or train again."
        )
    return dict(records) | {
        column: EncoderRecord.from_checkpoint(match) for column, match in checkpoints.items()
    }


def restore_column_names(features: Features, columns: list[str]) -> pd.DataFrame:
    """Assign the training `columns` by position to an array, or to a table with a single column."""
    table = resolve_image_paths(convert_to_frame(features), ())
    is_positional = not isinstance(features, pd.DataFrame) or table.shape[1] == 1
    return table.set_axis(columns, axis=1) if is_positional and table.shape[1] == len(columns) else table


def embed_with_records(table: pd.DataFrame, records: Mapping[str, EncoderRecord]) -> EmbeddedFeatures:
    """Embed the columns of `table` with the encoders in `records`, after checking their modality."""
    if missing_columns := [name for name in records if name not in table]:
        raise InputError(
            f"The features lack columns that the model was trained on: {format_values(missing_columns)}."
        )
    for name, record in records.items():
        if pd.api.types.is_numeric_dtype(table[name].dropna()) and table[name].notna().any():
            raise InputError(
                f"The column {name!r} must hold {record.modality}s, as in training, not numbers."
            )
        if record.modality == "text" and has_image_paths(table[name]):
            raise InputError(f"The column {name!r} must hold texts, as in training, not images.")
    return embed_columns(table, {name: record.open_checkpoint() for name, record in records.items()})
