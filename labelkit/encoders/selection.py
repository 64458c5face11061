"""Resolution of the `encoder` option to a checkpoint."""

import re
from collections.abc import Container, Sequence
from importlib.util import find_spec
from pathlib import Path

from labelkit.core.device import has_cuda
from labelkit.core.errors import require_extra
from labelkit.encoders.checkpoints import Checkpoint, Modality

ENGLISH_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
ENGLISH_INT8_MODEL = "Xenova/all-MiniLM-L6-v2"
MULTILINGUAL_MODEL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
IMAGE_MODEL = "facebook/dinov2-small"

MAX_SAMPLE_TEXTS = 1_000
STOP_WORD_PATTERN = re.compile(
    "and|are|be|by|for|from|have|it|my|not|of|that|the|this|were|what|which|with|you"
)
MIN_STOP_WORD_PROPORTION = 0.08
MIN_IN_VOCABULARY_PROPORTION = 0.65
MAX_NON_ENGLISH_PROPORTION = 0.1


def open_named_checkpoint(encoder: str | Path) -> Checkpoint:
    """Open `encoder`. Without CUDA, the English model uses its int8 export if ONNX Runtime is installed."""
    is_quantized = encoder == ENGLISH_MODEL and find_spec("onnxruntime") is not None and not has_cuda()
    # The extended settings of the defaults change nothing, so a cached copy without them still works offline.
    is_default = encoder in (ENGLISH_MODEL, MULTILINGUAL_MODEL, IMAGE_MODEL)
    return Checkpoint.from_name(ENGLISH_INT8_MODEL if is_quantized else encoder, is_basic=is_default)


def open_default_checkpoint(modality: Modality, values: Sequence[str]) -> Checkpoint:
    """Open the model that "auto" selects for `modality` and, for text, the language of `values`."""
    if modality == "image":
        return open_named_checkpoint(IMAGE_MODEL)
    english = open_named_checkpoint(ENGLISH_MODEL)
    if estimate_non_english_proportion(values, english) <= MAX_NON_ENGLISH_PROPORTION:
        return english
    return open_named_checkpoint(MULTILINGUAL_MODEL)


def estimate_non_english_proportion(texts: Sequence[str], english_checkpoint: Checkpoint) -> float:
    """Estimate the proportion of unique `texts` that are not English, using the checkpoint's vocabulary."""
    with require_extra("embed"):
        from tokenizers import Tokenizer
    vocabulary = Tokenizer.from_file(str(english_checkpoint.directory / "tokenizer.json")).get_vocab()
    unique_texts = sorted(set(texts))
    sample = unique_texts[:: 1 + len(unique_texts) // MAX_SAMPLE_TEXTS]
    word_lists = [words for text in sample if (words := re.findall(r"[^\W\d_]+", text[:1_000].lower()))]
    return sum(not _is_english(words, vocabulary) for words in word_lists) / max(len(word_lists), 1)


def _is_english(words: list[str], vocabulary: Container[str]) -> bool:
    """Detect English by its stop words or, for keyword lists, by the model's vocabulary."""
    stop_word_count = sum(bool(STOP_WORD_PATTERN.fullmatch(word)) for word in words)
    if stop_word_count >= MIN_STOP_WORD_PROPORTION * len(words):
        return True
    # The vocabulary contains most short ASCII strings, so those are no evidence.
    informative_words = [word for word in words if len(word) > 3 or not word.isascii()]
    in_vocabulary_count = sum(word.isascii() and word in vocabulary for word in informative_words)
    return in_vocabulary_count >= MIN_IN_VOCABULARY_PROPORTION * len(informative_words)
