"""The model file: arrays as safetensors, and the remaining state as JSON in its header."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save
from torch.nn.utils import parameters_to_vector, vector_to_parameters

from labelkit.core.errors import InputError
from labelkit.data.codes import to_index
from labelkit.data.registry import DEFAULT_KIND
from labelkit.encoders.records import EncoderRecord
from labelkit.io.output.files import write_file
from labelkit.models.encoding import ColumnEncoding, TableEncoder
from labelkit.training.likelihoods import CATEGORICAL, LIKELIHOODS_BY_NAME, Likelihood
from labelkit.training.network import Architecture, NetworkEnsemble
from labelkit.training.recipe import Recipe
from labelkit.training.table import Preprocessor

FORMAT_VERSION = 3
BIT_GENERATOR_NAMES = ("MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64")
# For each stored dataclass: stored key -> field name. The keys are part of the format and never change.
# `Recipe` and a `Likelihood` are stored under their field names.
FIELDS_BY_STORED_KEY: dict[type, dict[str, str]] = {
    Architecture: {
        "n_inputs": "input_count",
        "n_classes": "output_count",
        "widths": "hidden_widths",
        "heads_each": "heads_per_network",
    },
    TableEncoder: {
        "width": "input_column_count",
        "columns": "columns",
        "is_sparse": "is_sparse",
        "centre": "means",
        "scale": "scales",
        "has_gaps": "has_missing",
        "whole": "is_integer",
        "embedding_centre": "embedding_means",
        "embedding_scale": "embedding_scales",
    },
    ColumnEncoding: {
        "name": "name",
        "kind": "column_type",
        "dayfirst": "dayfirst",
        "values": "vocabulary",
        "idf": "idf",
    },
    EncoderRecord: {"name": "name", "revision": "revision", "digest": "digest", "modality": "modality"},
}


@dataclass(frozen=True, eq=False, kw_only=True)
class ModelState:
    """The content of a model file.

    Attributes:
        kind: The kind of the training labels.
        options: The arguments of the estimator's constructor.
        encoders: The pretrained encoder of each embedded column.
        raw_columns: The column names before embedding; empty without `encoders`.
        feature_names: Empty if the training features had no column names.
    """

    kind: str
    options: dict[str, Any]
    likelihood: Likelihood
    classes: np.ndarray
    preprocessor: Preprocessor
    networks: NetworkEnsemble
    encoders: dict[str, EncoderRecord]
    raw_columns: list[str]
    feature_count: int | None
    feature_names: list[str]
    history: pd.DataFrame
    notes: list[str]


def write_model_state(state: ModelState, path: Path) -> None:
    """Write `state` to `path` atomically. An existing file is replaced only if it is a model file."""
    classes = state.classes.tolist()
    if _parse_classes(json.loads(json.dumps(classes, default=_to_json))).tolist() != classes:
        raise InputError(
            "Only labels that are text, numbers or tuples of these can be saved. Convert them first."
        )
    arrays = {
        "weights": parameters_to_vector(state.networks.parameters()).detach().numpy(),
        "head_weights": state.networks.head_weights.numpy(),
        "projection": state.preprocessor.projection,
        "offset": state.preprocessor.offset,
    }
    stored = {
        "kind": state.kind,
        "likelihood": {"name": state.likelihood.name, **vars(state.likelihood)},
        "options": state.options,
        "classes": classes,
        "encoder": state.preprocessor.encoder,
        "pretrained": state.encoders,
        "columns": state.raw_columns,
        "feature_count": state.feature_count,
        "feature_names": state.feature_names,
        "architecture": state.networks.architecture,
        "history": state.history.to_dict("list"),
        "notes": state.notes,
    }
    text = json.dumps(stored, default=_to_json)
    header = {"format_version": FORMAT_VERSION, "checksum": _compute_checksum(text, arrays), "state": text}
    # One metadata key, because safetensors writes several in a random order.
    content = save(arrays, {"labelkit": json.dumps(header)})
    write_file(path, lambda target: target.write_bytes(content), is_model_file)


def read_model_state(path: Path) -> ModelState:
    """Read the model file `path`, of any format version up to `FORMAT_VERSION`, or raise `InputError`."""
    with _open_model_file(path) as (stored, arrays):
        encoder = _from_stored(TableEncoder, stored["encoder"])
        columns = [_from_stored(ColumnEncoding, column) for column in stored["encoder"]["columns"]]
        networks = NetworkEnsemble(_from_stored(Architecture, stored["architecture"]))
        vector_to_parameters(torch.tensor(arrays["weights"]), networks.parameters())
        networks.head_weights.copy_(torch.tensor(arrays["head_weights"]))
        options, likelihood = stored["options"], stored.get("likelihood", {"name": CATEGORICAL.name})
        options["random_state"] = _parse_random_state(options["random_state"])
        if isinstance(options["recipe"], dict):
            options["recipe"] = Recipe(**options["recipe"])
        # Files without "feature_names" name the columns of an array by index.
        names = stored["columns"] or [column.name for column in columns]
        return ModelState(
            kind=stored["kind"],
            likelihood=LIKELIHOODS_BY_NAME[likelihood.pop("name")](**likelihood),
            options=options,
            classes=_parse_classes(stored["classes"]),
            preprocessor=Preprocessor(
                replace(encoder, columns=columns), arrays["projection"], arrays["offset"]
            ),
            networks=networks,
            encoders={name: _from_stored(EncoderRecord, item) for name, item in stored["pretrained"].items()},
            raw_columns=stored["columns"],
            feature_count=stored.get("feature_count") or len(stored["columns"]) or encoder.input_column_count,
            feature_names=stored.get("feature_names", [] if all(map(str.isdigit, names)) else names),
            history=pd.DataFrame(stored["history"]).rename_axis("epoch"),
            notes=stored["notes"],
        )


def read_model_kind(path: Path) -> str:
    """Return the kind of the labels that the model in `path` was trained on."""
    with _open_model_file(path) as (stored, _):
        return str(stored["kind"])


def is_model_file(path: Path) -> bool:
    """Return whether `path` starts with the header of a labelkit model."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(40)[8:].startswith(b'{"__metadata__":{"labelkit"')


@contextmanager
def _open_model_file(path: Path) -> Iterator[tuple[dict[str, Any], dict[str, np.ndarray]]]:
    """Yield the verified JSON state and the arrays. Errors inside the block are reported as a damaged file."""
    if not path.is_file():
        raise InputError(f"There is no model file at {path}.")
    try:
        with safe_open(path, "numpy") as file:
            header, names = json.loads(file.metadata()["labelkit"]), file.keys()
            arrays = {name: file.get_tensor(name) for name in names}
        if (version := header["format_version"]) > FORMAT_VERSION:
            raise InputError(f"{path} has format version {version}, and needs a newer labelkit.")
        if header["checksum"] != _compute_checksum(header["state"], arrays):
            raise ValueError("its checksum does not match")
        yield {"kind": DEFAULT_KIND, "pretrained": {}, "columns": []} | json.loads(header["state"]), arrays
    except InputError:
        raise
    except (OSError, SafetensorError, LookupError, TypeError, ValueError, RuntimeError) as error:
        raise InputError(
            f"{path} is damaged, or is not a labelkit model ({error}). Copy or train it again."
        ) from error


def _to_json(value: Any) -> Any:
    """Convert a value that `json` cannot encode. Objects that prediction does not need become their repr."""
    if fields := FIELDS_BY_STORED_KEY.get(type(value)):
        return {key: getattr(value, name) for key, name in fields.items()}
    match value:
        case Recipe():
            return vars(value)
        case Path():
            return str(value)
        case np.generic() | np.ndarray():
            return value.tolist()
        case np.random.RandomState():
            return {"type": "RandomState", "state": value.get_state(legacy=False)}
        case np.random.Generator():
            return {"type": "Generator", "state": value.bit_generator.state}
    return repr(value)


def _from_stored[T](stored_type: type[T], stored: dict[str, Any]) -> T:
    fields = FIELDS_BY_STORED_KEY[stored_type]
    return stored_type(**{fields[key]: value for key, value in stored.items()})


def _parse_random_state(stored: Any) -> Any:
    """Restore a seed or generator. A string is the repr of a generator without state, and becomes seed 0."""
    if not isinstance(stored, dict):
        return 0 if isinstance(stored, str) else stored
    if (name := stored["state"]["bit_generator"]) not in BIT_GENERATOR_NAMES:
        return 0
    bit_generator = getattr(np.random, name)()
    bit_generator.state = stored["state"]
    return (np.random.RandomState if stored["type"] == "RandomState" else np.random.Generator)(bit_generator)


def _parse_classes(values: list[Any]) -> np.ndarray:
    return np.asarray(to_index([tuple(value) if isinstance(value, list) else value for value in values]))


def _compute_checksum(text: str, arrays: Mapping[str, np.ndarray]) -> str:
    digest = hashlib.sha256(text.encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"{name}{array.dtype}{array.shape}".encode() + array.tobytes())
    return digest.hexdigest()
