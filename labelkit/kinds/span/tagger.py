"""A quick tagger: softmax regression of each token's BIO tag on hashed features of it and its neighbors."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pandas.util import hash_array

from labelkit.core.arrays import FloatArray, IntArray
from labelkit.core.compiled import compile_kernel
from labelkit.core.partitions import InMemoryPartitions
from labelkit.kinds.span.bio import decode_ranges, encode_ranges
from labelkit.regions.array import Regions
from labelkit.regions.cleaning.disagreements import Predictions
from labelkit.regions.texts import Tokens

MAX_WEIGHT_COUNT = 2**21
MIN_TRAINING_TOKENS = 100  # per fold
MAX_TRAINING_TOKENS = 200_000  # per fold

_NONE, _WORD, _LOWERCASE, _SHAPE, _PREFIX, _SUFFIX = range(6)
_SHAPE_PATTERNS = {
    r"\p{Lu}{2,}": "AA",
    r"\p{Lu}": "A",
    r"[\p{Ll}\p{Lo}]+": "a",
    r"\pN{2,}": "00",
    r"\pN": "0",
}
# A feature joins an attribute of the token with an attribute of the token at an offset.
_TEMPLATES = np.array(
    [
        *((attribute, _NONE, 0) for attribute in range(6)),
        *((_NONE, _LOWERCASE, offset) for offset in (-2, -1, 1, 2)),
        *((_SHAPE, _SHAPE, offset) for offset in (-1, 1)),
        *((_SHAPE, _LOWERCASE, offset) for offset in (-1, 1)),
        *((_LOWERCASE, _LOWERCASE, offset) for offset in (-1, 1)),
    ]
)


@dataclass(frozen=True, kw_only=True)
class TaggerConfig:
    """The hyperparameters of `predict_spans`.

    Attributes:
        fold_count: Of the cross-validation.
        epoch_count: Of AdaGrad.
        learning_rate: Of AdaGrad.
        outside_weight: The factor on the probability of no span when a tag is chosen. Below 1, it raises the recall.
    """

    fold_count: int = 5
    epoch_count: int = 3
    learning_rate: float = 0.3
    outside_weight: float = 0.3


def predict_spans(given: Regions, tokens: Tokens, keys: FloatArray, config: TaggerConfig) -> Predictions:
    """Predict the spans of each text with a tagger that was trained on other texts.

    Args:
        given: The labeling, with a row per text. Of nested spans, the tagger learns the longest.
        tokens: Of the texts.
        keys: Per text, a uniform value in [0, 1), which sets its fold and the order of training.
        config: The hyperparameters.

    Returns:
        Spans that do not overlap. A score is the lowest probability among the span's tags.
    """
    tags, tag_count = _encode_tags(given, tokens), 2 * len(given.classes) + 1
    attributes = _hash_attributes(tokens.vocabulary)
    folds, order_keys = np.divmod(keys * config.fold_count, 1)
    order = np.argsort(order_keys, kind="stable")
    token_counts = np.diff(tokens.offsets)
    predicted, probabilities = np.zeros_like(tags), np.zeros(len(tags))
    row_count = 2 ** int(np.log2(min(MAX_WEIGHT_COUNT // tag_count, 16 * len(tags) + 1)))

    def predict_fold(fold: int) -> None:
        training, held_out = order[folds[order] != fold], np.flatnonzero(folds == fold)
        training = training[token_counts[training].cumsum() - token_counts[training] < MAX_TRAINING_TOKENS]
        if token_counts[training].sum() < MIN_TRAINING_TOKENS:
            return  # weights near 0 would tag every token as a span
        weights = np.zeros((row_count, tag_count), np.float32)
        _run_tagger(
            np.concatenate([*[training] * config.epoch_count, held_out]),
            len(training) * config.epoch_count,
            (tokens.offsets, tokens.words, attributes, tags),
            weights,
            (config.learning_rate, -np.log(config.outside_weight)),
            (predicted, probabilities),
        )

    InMemoryPartitions(list(range(config.fold_count))).gather(predict_fold)
    return _decode_tags(predicted, probabilities, given, tokens)


def _hash_attributes(vocabulary: list[str]) -> NDArray[np.uint64]:
    words = pa.array(vocabulary, pa.large_string())
    shapes, lowercase = words, pc.utf8_lower(words)
    for pattern, symbol in _SHAPE_PATTERNS.items():
        shapes = pc.replace_substring_regex(shapes, pattern, symbol)
    empty, prefixes, suffixes = (
        pc.utf8_slice_codeunits(lowercase, *ends) for ends in [(0, 0), (0, 3), (-3,)]
    )
    columns = [empty, words, lowercase, shapes, prefixes, suffixes]
    return np.column_stack([hash_array(column.to_numpy(zero_copy_only=False)) for column in columns])


def _encode_tags(given: Regions, tokens: Tokens) -> IntArray:
    first, stop = tokens.find_token_ranges(given)
    order = np.argsort(stop - first, kind="stable")
    return encode_ranges(first[order], stop[order], given.labels[order], len(tokens.words))


def _decode_tags(tags: IntArray, probabilities: FloatArray, given: Regions, tokens: Tokens) -> Predictions:
    labels = (tags - 1) // 2
    first, stop = decode_ranges(labels, tags % 2 == 0, tokens.offsets)
    scores = np.minimum.reduceat(np.where(labels >= 0, probabilities, np.inf), first)
    coordinates = tokens.get_coordinates(first, stop)
    spans, order = Regions.from_rows(
        given.geometry, tokens.rows[first], len(given), coordinates, labels[first], given.classes
    )
    return Predictions(spans, scores[order])


@compile_kernel
def _run_tagger(
    texts: IntArray,
    training_count: int,
    data: tuple[IntArray, IntArray, NDArray[np.uint64], IntArray],
    weights: NDArray[np.float32],
    settings: tuple[float, float],
    outputs: tuple[IntArray, FloatArray],
) -> None:
    """Train `weights` on the first `training_count` of `texts`, and write the tags and probabilities of the others."""
    (offsets, words, attributes, tags), (learning_rate, outside_margin) = data, settings
    predicted, probabilities = outputs
    templates = _TEMPLATES  # a global array is a constant to numba, which unrolls the loops over it
    row_count, tag_count = weights.shape
    squares = np.full(row_count, 0.01)
    features, values = np.zeros(len(templates), np.uint64), np.zeros(tag_count, np.float32)
    scales = np.zeros(len(templates))
    for step, text in enumerate(texts):
        start, stop = offsets[text], offsets[text + 1]
        for token in range(start, stop):
            word = np.uint64(words[token])  # an unsigned index needs no check for a negative value
            for index in range(len(templates)):
                key = (
                    np.uint64(index + 1) * np.uint64(0xC2B2AE3D27D4EB4F)
                    + attributes[word, templates[index, 0]]
                )
                neighbor = token + templates[index, 2]
                if start <= neighbor < stop:
                    key += (
                        np.uint64(3) * attributes[np.uint64(words[np.uint64(neighbor)]), templates[index, 1]]
                    )
                key *= np.uint64(0x9E3779B97F4A7C15)
                features[index] = (key >> np.uint64(32)) & np.uint64(row_count - 1)
            for tag in range(tag_count):
                score = np.float32(0)
                for index in range(len(templates)):
                    score += weights[features[index], tag]
                values[tag] = score
            best = 1
            for tag in range(2, tag_count):
                best = tag if values[tag] > values[best] else best
            is_training, margin = step < training_count, values[0] - values[best]
            # Most tokens are clearly outside a span, and need neither probabilities nor an update.
            if margin > outside_margin and (not is_training or (margin > 7 and tags[token] == 0)):
                continue
            highest, total = max(values[0], values[best]), 0.0
            for tag in range(tag_count):
                values[tag] = np.exp(values[tag] - highest)
                total += values[tag]
            error = 1 - values[tags[token]] / total
            if not is_training:
                predicted[token], probabilities[token] = best, values[best] / total
            elif error > 0.005:
                values[tags[token]] -= total
                for index in range(len(templates)):
                    squares[features[index]] += error * error
                    scales[index] = squares[features[index]]
                for index in range(len(templates)):
                    scales[index] = learning_rate / (total * np.sqrt(scales[index]))
                for tag in range(tag_count):
                    value = values[tag]
                    for index in range(len(templates)):
                        weights[features[index], tag] -= scales[index] * value
