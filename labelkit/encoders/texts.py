"""Texts to embeddings, by ONNX Runtime or by torch."""

import hashlib
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib.util import find_spec
from itertools import chain
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from joblib import cpu_count

from labelkit.core.arrays import FloatArray, IntArray
from labelkit.core.backends import NUMPY, Backend, DeviceArray, TorchBackend
from labelkit.core.errors import InputError, MissingExtraError, format_values, require_extra
from labelkit.core.partitions import split_range
from labelkit.encoders.checkpoints import Checkpoint
from labelkit.encoders.pooling import ACTIVATION_FUNCTIONS, POOLING_FUNCTIONS
from labelkit.encoders.text_settings import DenseLayer

if TYPE_CHECKING:
    from labelkit.encoders.torch_model import TorchModel

with require_extra("embed"):
    from safetensors.numpy import load_file
    from tokenizers import Tokenizer

MAX_CHARACTERS_PER_TOKEN = 40  # a longer text is truncated before tokenization
MAX_BATCH_TEXTS = 32
MAX_BATCH_TOKENS = 32 * 512
FEED_FORWARD_RATIO = 4  # the widest layer, relative to the hidden size
CUDA_CHUNK_SIZE = 8_192


class TokenizedTexts(NamedTuple):
    """`ids` has the tokens of all texts, concatenated."""

    ids: IntArray
    lengths: IntArray
    is_truncated: list[bool]


class TextEncoder:
    modality = "text"
    chunk_size = 512

    def __init__(self, checkpoint: Checkpoint) -> None:
        self._checkpoint = checkpoint

    def load_model(self) -> None:
        checkpoint = self._checkpoint
        self._settings = settings = checkpoint.text_settings
        self._max_characters = MAX_CHARACTERS_PER_TOKEN * settings.max_tokens
        self._tokenizer = Tokenizer.from_file(str(checkpoint.directory / "tokenizer.json"))
        self._tokenizer.no_padding()
        self._tokenizer.enable_truncation(settings.max_tokens, direction=settings.truncation_side)
        self._first_pooled_token = 0
        if not settings.pools_prompt:
            is_special = self._tokenizer.encode(self._preprocess_text("")).special_tokens_mask
            self._first_pooled_token = len(is_special) - is_special[-1]
        self._layers = [_load_layer(checkpoint, layer) for layer in settings.layers]
        if checkpoint.is_onnx:
            self._run_model = _build_onnx_runner(checkpoint)
        else:
            from labelkit.encoders.torch_model import TorchModel

            model = TorchModel.from_checkpoint(checkpoint)
            self._run_model = partial(_embed_with_torch, model)
            self.chunk_size = CUDA_CHUNK_SIZE if model.is_on_cuda else self.chunk_size

    @staticmethod
    def compute_cache_keys(texts: Sequence[str]) -> list[bytes | str]:
        """Return the SHA-256 of each of `texts`, or a key of `WARNING_TEMPLATES` if it is empty."""
        return [
            hashlib.sha256(text.encode(errors="replace")).digest() if text.strip() else "empty"
            for text in texts
        ]

    def prepare_inputs(self, texts: Sequence[str]) -> TokenizedTexts:
        encodings = self._tokenizer.encode_batch_fast([self._preprocess_text(text) for text in texts])
        # No list per text stays alive, because that would trigger full garbage collections.
        ids = np.fromiter(chain.from_iterable(tokens.ids or [0] for tokens in encodings), np.int64)
        is_truncated = [
            bool(tokens.overflowing) or len(text) > self._max_characters
            for tokens, text in zip(encodings, texts, strict=True)
        ]
        return TokenizedTexts(ids, np.fromiter(map(len, encodings), np.int64).clip(min=1), is_truncated)

    def __call__(self, texts: TokenizedTexts) -> tuple[FloatArray, list[str]]:
        """Return the vector of each text, and its status: "truncated" or ""."""
        vectors = self._run_model(texts, self._pool_states)
        for layer in self._layers:
            vectors = np.array(
                [layer(vector) for vector in vectors]
            )  # by row, to be independent of the batch
        vectors = vectors[:, : self._settings.max_dimensions].astype(np.float32, copy=False)
        return vectors, ["truncated" * is_truncated for is_truncated in texts.is_truncated]

    def _preprocess_text(self, text: str) -> str:
        settings, limit = self._settings, self._max_characters
        text = settings.prompt + (text[:limit] if settings.truncation_side == "right" else text[-limit:])
        return (text.lower() if settings.lowercases else text).encode(errors="replace").decode()

    def _pool_states(self, states: DeviceArray, backend: Backend) -> DeviceArray:
        """Pool the `states` of texts of equal length, of shape (text_count, token_count, dimension_count)."""
        start = min(self._first_pooled_token, states.shape[1] - 1)
        return backend.xp.hstack(
            [
                POOLING_FUNCTIONS[mode](states[:, start:], start, backend)
                for mode in self._settings.pooling_modes
            ]
        )


type Pooling = Callable[[DeviceArray, Backend], DeviceArray]
type Runner = Callable[[TokenizedTexts, Pooling], FloatArray]


def _load_layer(checkpoint: Checkpoint, layer: DenseLayer | None) -> Callable[[FloatArray], FloatArray]:
    if layer is None:
        return lambda vector: vector / max(float(np.linalg.norm(vector)), 1e-12)
    tensors = load_file(checkpoint.directory / layer.weights_file)
    activate = ACTIVATION_FUNCTIONS[layer.activation]
    weight, bias = tensors["linear.weight"], tensors.get("linear.bias", 0)
    return lambda vector: activate(weight @ vector + bias)


def _build_onnx_runner(checkpoint: Checkpoint) -> Runner:
    if sys.version_info >= (3, 15) and find_spec("onnxruntime") is None:
        raise MissingExtraError(
            f"The encoder {checkpoint.name} has ONNX weights, and onnxruntime has no build for Python 3.15. "
            "Install labelkit on Python 3.14, or use an encoder with safetensors weights."
        )
    with require_extra("embed"):
        import onnxruntime
    onnxruntime.disable_telemetry_events()  # for a process that loaded it before `disable_telemetry`
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3  # errors only
    options.intra_op_num_threads = 1  # parallelism across texts scales better than within a text
    session = onnxruntime.InferenceSession(checkpoint.weight_paths[0], options, ["CPUExecutionProvider"])
    names = [model_input.name for model_input in session.get_inputs()]
    if unknown_names := sorted(set(names) - {"input_ids", "attention_mask", "token_type_ids"}):
        raise InputError(
            f"it needs the inputs {format_values(unknown_names)}, which are not those of a text encoder"
        )
    if len(session.get_outputs()[0].shape) not in (0, 3):
        raise InputError("its first output is not a vector for each token")

    def compute_states(ids: IntArray) -> FloatArray:
        # Batch size 1: an int8 model quantizes per batch, so a result would depend on the other texts.
        inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        return np.asarray(session.run(None, {name: inputs[name][None] for name in names})[0])

    def embed_tokens(texts: TokenizedTexts, pool: Pooling) -> FloatArray:
        ids_by_text = np.split(texts.ids, texts.lengths.cumsum()[:-1])
        with ThreadPoolExecutor(cpu_count()) as executor:
            return np.vstack(list(executor.map(lambda ids: pool(compute_states(ids), NUMPY), ids_by_text)))

    return embed_tokens


def _embed_with_torch(model: TorchModel, texts: TokenizedTexts, pool: Pooling) -> FloatArray:
    """Run `model` on batches of texts of similar length, and pool their states on its device."""
    backend, lengths = TorchBackend(str(model.module.device)), texts.lengths
    order, starts, vectors = lengths.argsort(kind="stable"), lengths.cumsum() - lengths, []
    batch_size = min(MAX_BATCH_TOKENS // int(lengths.max()), MAX_BATCH_TEXTS)
    if model.is_on_cuda:
        cells_per_text = FEED_FORWARD_RATIO * model.module.config.hidden_size * lengths.max()
        batch_size = backend.get_block_rows(batch_size, cells_per_text)
    for rows in (order[batch] for batch in split_range(len(order), batch_size)):
        positions = np.arange(lengths[rows].max())
        mask = positions < lengths[rows, None]
        ids = texts.ids.take(starts[rows, None] + positions, mode="clip") * mask
        states = model(input_ids=ids, attention_mask=mask.astype(np.int64)).last_hidden_state.float()
        distinct_lengths, counts = np.unique(lengths[rows], return_counts=True)
        for length, group in zip(distinct_lengths, states.split(counts.tolist()), strict=True):
            vectors.append(pool(group[:, :length], backend))
    return backend.download(backend.xp.vstack(vectors)[backend.upload(order.argsort())])
