"""Write spans as CoNLL: a token and its IOB2 tag on each line."""

from collections import Counter

import numpy as np
import pandas as pd
import pyarrow as pa

from labelkit.core.arrays import BoolArray, IntArray
from labelkit.kinds.span.bio import encode_ranges
from labelkit.kinds.span.formats.tags import OUTSIDE
from labelkit.regions.array import compute_offsets, expand_ranges
from labelkit.regions.cells import concat_text
from labelkit.regions.formats.serialization import Labelling
from labelkit.regions.texts import concat_code_points, tokenize_texts

# If this proportion of the spans has spaces on both sides, the texts are already tokenized.
MIN_ALIGNED_PROPORTION = 0.99
MAX_SPACE_CODE_POINT = 0x3000


def format_lines(labelling: Labelling) -> tuple[pa.Array, Counter[str]]:
    """Format a line per token of `labelling`, and count what the format cannot hold, by reason."""
    texts, spans = labelling.content["text"], labelling.regions
    code_points, text_starts = concat_code_points(texts)
    edges = spans[["start", "end"]].to_numpy(np.int64) + text_starts[spans["row"], None]
    edges = np.minimum(edges, text_starts[spans["row"] + 1, None] - 1)
    tokens, starts = _split_tokens(texts, code_points, edges)
    first, stop = starts.searchsorted(edges.T)
    is_written = _select_disjoint_ranges(first, stop, len(starts))
    names = ["_".join(name.split()) for name in labelling.classes]
    labels = spans["label"].cat.codes.to_numpy(np.int64)[is_written]
    tags = encode_ranges(first[is_written], stop[is_written], labels, len(starts))
    tag_names = [OUTSIDE, *(f"{prefix}-{name}" for name in names for prefix in "BI")]
    endings = pa.array([f"\t{tag}{end}" for tag in tag_names for end in ("\n", "\n\n")], pa.large_string())
    token_offsets = starts.searchsorted(text_starts)
    is_last = np.bincount(token_offsets)[1:] > 0
    omitted = {
        "span that overlaps a longer one": (~is_written & (first < stop)).sum(),
        "span without a token": (first >= stop).sum(),
        "item without a token": (np.diff(token_offsets) == 0).sum(),
        "space in a class name, written as _": len(set(labelling.classes) - set(names)),
    }
    return concat_text(tokens, endings.take(2 * tags + is_last)), +Counter(omitted)


def _split_tokens(texts: pd.Series, code_points: IntArray, edges: IntArray) -> tuple[pa.Array, IntArray]:
    """Return the tokens of `texts`, of which none crosses one of the span `edges`, and their positions."""
    is_space_by_code = np.array([chr(code).isspace() for code in range(MAX_SPACE_CODE_POINT + 2)])
    is_space = is_space_by_code.take(code_points, mode="clip")
    is_start = np.roll(is_space, 1)
    if (is_start[edges[:, 0]] & is_space[edges[:, 1]]).sum() < MIN_ALIGNED_PROPORTION * len(edges):
        is_start[tokenize_texts(texts).starts] = True
    is_start[edges] = True
    is_start, characters = is_start & ~is_space, code_points[~is_space]
    # Without the spaces, each token ends where the next one starts.
    data = np.frombuffer(characters.tobytes().decode("utf-32-le").encode(), np.uint8)
    character_offsets = np.flatnonzero(data & 0b1100_0000 != 0b1000_0000)  # not UTF-8 continuation bytes
    offsets = np.append(character_offsets[is_start[~is_space]], len(data))
    tokens = pa.LargeStringArray.from_buffers(len(offsets) - 1, pa.py_buffer(offsets), pa.py_buffer(data))
    return tokens, np.flatnonzero(is_start)


def _select_disjoint_ranges(first: IntArray, stop: IntArray, token_count: int) -> BoolArray:
    """Select non-empty token ranges that do not overlap, the longest first."""
    depths = np.bincount(expand_ranges(first, np.maximum(stop - first, 0)), minlength=token_count)
    shared_counts = compute_offsets(depths > 1)
    is_selected, is_used = first < stop, np.zeros(token_count, dtype=bool)
    contested = np.flatnonzero(shared_counts[stop] > shared_counts[first])
    for index in contested[np.argsort((first - stop)[contested], kind="stable")]:
        tokens = is_used[first[index] : stop[index]]
        is_selected[index] = not tokens.any()
        tokens |= is_selected[index]
    return is_selected
