"""A pretrained model's files, from a directory or the Hugging Face hub. Only data is fetched, never code."""

import hashlib
import json
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import astuple, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from labelkit.core.errors import InputError, require_extra
from labelkit.core.progress import track_progress
from labelkit.encoders.telemetry import disable_telemetry
from labelkit.encoders.text_settings import (
    TextSettings,
    read_basic_text_settings,
    read_json,
    read_text_settings,
)

type Modality = Literal["text", "image"]

SETTINGS_FILES = [
    "config.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "sentence_bert_config.json",
    "1_Pooling/config.json",
    "preprocessor_config.json",
]
EXTENDED_SETTINGS_FILES = [
    "modules.json",
    "config_sentence_transformers.json",
    "processor_config.json",
    "[0-9]_*/config.json",
    "[0-9]_Dense/model.safetensors",
]
# In order of preference.
WEIGHT_FILE_PATTERNS = ["model*.safetensors*", "onnx/model_quantized.onnx", "onnx/model.onnx", "model.onnx"]


class CheckpointUnavailableError(InputError):
    """The hub did not supply a model, and there is no copy on this machine."""


@dataclass(frozen=True)
class Checkpoint:
    """A model's files. `name` is a hub repository, with the commit as `revision`, or a local directory.

    With `is_basic`, `EXTENDED_SETTINGS_FILES` are neither fetched nor applied, as a stored digest may require.
    """

    name: str
    revision: str | None
    directory: Path
    weight_paths: tuple[Path, ...]
    is_basic: bool = False

    @classmethod
    def from_name(cls, name: str | Path, *, download: bool = True, is_basic: bool = False) -> Checkpoint:
        """Open the directory or hub repository `name[@revision]`. Without `download`, use only local files."""
        disable_telemetry()
        if (directory := Path(name).expanduser()).is_dir():
            return cls._from_first_weight_format(
                str(directory.resolve()), lambda _: directory, is_basic, is_on_hub=False
            )
        if isinstance(name, Path) or name.startswith((".", "/", "~")):
            raise InputError(f"encoder={str(name)!r} is not a directory.")
        repository, _, revision = name.partition("@")
        settings = SETTINGS_FILES if is_basic else [*SETTINGS_FILES, *EXTENDED_SETTINGS_FILES]
        return cls._from_first_weight_format(
            repository,
            lambda weights: _download_snapshot(repository, revision, [*settings, weights], download),
            is_basic,
            is_on_hub=True,
        )

    @classmethod
    def _from_first_weight_format(
        cls, name: str, fetch: Callable[[str], Path], is_basic: bool, *, is_on_hub: bool
    ) -> Checkpoint:
        for pattern in WEIGHT_FILE_PATTERNS:
            directory = fetch(pattern)
            if weights := tuple(sorted(directory.glob(pattern))):
                return cls(name, directory.name if is_on_hub else None, directory, weights, is_basic)
        raise InputError(
            f"The encoder {name} has no safetensors or ONNX weights. Other formats can run code, and are not loaded."
        )

    @property
    def is_onnx(self) -> bool:
        return self.weight_paths[0].suffix == ".onnx"

    @property
    def modality(self) -> Modality:
        has_processor_file = (self.directory / "preprocessor_config.json").is_file()
        if (has_processor_file or self._nested_processor) and not self.is_onnx:
            return "image"
        if (self.directory / "tokenizer.json").is_file():
            return "text"
        raise InputError(
            f"The encoder {self.name} needs a tokenizer.json for text, "
            "or a preprocessor_config.json and safetensors weights for images."
        )

    @property
    def _nested_processor(self) -> Any:
        """transformers 5 saves an image processor inside the settings of its text and image processor."""
        with self._wrap_settings_errors():
            return read_json(self.directory / "processor_config.json").get("image_processor")

    @cached_property
    def text_settings(self) -> TextSettings:
        with self._wrap_settings_errors():
            if self.is_basic:
                return read_basic_text_settings(self.directory)
            return read_text_settings(self.directory, is_onnx=self.is_onnx)

    @property
    def has_image_projection(self) -> bool:
        """Whether sentence-transformers wraps this image model, and so defines its output as CLIP's projection."""
        with self._wrap_settings_errors():
            modules = [] if self.is_basic else read_json(self.directory / "modules.json")
            types = [module["type"].rpartition(".")[2] for module in modules]
            is_clip = read_json(self.directory / "config.json").get("model_type") == "clip"
            if types and not (is_clip and {*types} <= {"Transformer", "CLIPModel", "Normalize"}):
                raise InputError(f"The modules {', '.join(types)} are not supported for images.")
        return bool(types)

    @cached_property
    def digest(self) -> str:
        """The SHA-256 of the files that determine the embeddings, independent of their location.

        It equals `basic_digest` if `EXTENDED_SETTINGS_FILES` have no effect.
        """
        extension: list[Any] = []
        if self.is_basic:
            return self.basic_digest
        if self.modality == "image":
            extension += filter(None, [self._nested_processor, self.has_image_projection])
        elif (settings := self.text_settings) != read_basic_text_settings(self.directory):
            extension += [astuple(settings)]
            extension += (
                _hash_file(self.directory / layer.weights_file).hex() for layer in settings.layers if layer
            )
        if not extension:
            return self.basic_digest
        return hashlib.sha256(json.dumps([self.basic_digest, extension], sort_keys=True).encode()).hexdigest()

    @cached_property
    def basic_digest(self) -> str:
        """The SHA-256 of `SETTINGS_FILES` and the weights."""
        digest = hashlib.sha256()
        paths = [*(self.directory / name for name in SETTINGS_FILES), *self.weight_paths]
        for path in filter(Path.is_file, paths):
            digest.update(_hash_file(path))
        return digest.hexdigest()

    @contextmanager
    def _wrap_settings_errors(self) -> Iterator[None]:
        try:
            yield
        except (InputError, LookupError, TypeError, AttributeError) as error:
            reason = error if isinstance(error, InputError) else f"Its settings are malformed ({error!r})."
            raise InputError(
                f"The encoder {self.name} cannot be used. {reason} "
                "Compute the embeddings with the model's own library, and pass them as the features."
            ) from error


def _hash_file(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


def _download_snapshot(repository: str, revision: str, file_patterns: list[str], download: bool) -> Path:
    with require_extra("embed"):
        from huggingface_hub import snapshot_download
        from tqdm import tqdm

    class SilentProgressBar(tqdm):  # type: ignore[misc]
        def __init__(self, *arguments: Any, **options: Any) -> None:
            super().__init__(*arguments, **options | {"disable": True})

    logger = logging.getLogger("huggingface_hub")
    level = logger.level
    logger.setLevel(logging.ERROR)  # its retries and its advice to log in would go to stderr
    try:
        for patterns in track_progress([file_patterns], f"Fetching {repository!r}"):
            directory = snapshot_download(
                repository,
                revision=revision or None,
                allow_patterns=patterns,
                local_files_only=not download,
                tqdm_class=SilentProgressBar,
                max_workers=1,  # the client's thread pool overflows on a very large HF_HUB_ETAG_TIMEOUT
            )
    except Exception as error:  # the client propagates the exceptions of its HTTP library
        reason = str(error).partition("\n")[0]
        raise CheckpointUnavailableError(
            f"The encoder {repository!r} is not a directory, and could not be fetched from the Hugging Face hub "
            f"({reason}). Check the name and the connection, or pass a directory that contains the model."
        ) from error
    finally:
        logger.setLevel(level)
    return Path(directory)
