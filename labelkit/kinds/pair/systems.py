"""Comparisons as scores of the systems that they name: 1 for a win, and a half for a tie."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from labelkit.core.arrays import FloatArray, IntArray
from labelkit.core.errors import InputError, format_values
from labelkit.data.alignment import align_values
from labelkit.data.annotations import Annotations
from labelkit.data.codes import encode_values, find_indices, to_index
from labelkit.data.gold import GoldLabels
from labelkit.io.layouts.roles import is_prose
from labelkit.kinds.choice.systems import predict_class_scores
from labelkit.kinds.pair.comparisons import MergedComparisons
from labelkit.kinds.pair.consensus import aggregate_pairs
from labelkit.kinds.pair.layout import find_side_columns
from labelkit.kinds.pair.outcomes import OUTCOMES
from labelkit.kinds.pair.uncertainty import has_prompts
from labelkit.systems.scores import (
    Metric,
    ScoredGold,
    ScoredVotes,
    SystemInputs,
    compute_log_lengths,
    encode_item_values,
)

_LEFT_SCORES = np.array([1.0, 0.0, 0.5])  # by outcome
MAX_AUDITED_SYSTEMS = 100
NO_PROMPT_NOTE = (
    "The comparisons name no prompt, so each vote counts as a prompt of its own, and gold labels are not used. "
    "If several votes are on one prompt, add an item column that names it."
)


def has_recurring_systems(annotations: Annotations) -> bool:
    """Return whether the candidates are a few systems that are compared on many prompts."""
    compared = annotations.compared
    assert compared is not None
    if not 2 <= (count := pd.concat([compared["left"], compared["right"]]).nunique()) <= MAX_AUDITED_SYSTEMS:
        return False
    # More comparisons than ordered pairs of candidates means that the pairs recur.
    return len(compared) > count * (count - 1) and has_prompts(compared)


def score_pair_votes(inputs: SystemInputs) -> ScoredVotes:
    """Score each comparison, with both orders merged, for its left candidate."""
    if given := [name for name in ("systems", "positive") if getattr(inputs, name) is not None]:
        raise InputError(f"Pairs name their own systems and winners. Leave out {format_values(given)}.")
    original, gold_labels = inputs.annotations, inputs.gold
    assert original.compared is not None
    if not (is_prompt_named := has_prompts(original.compared)):
        if inputs.groups is not None or inputs.lengths is not None:
            raise InputError("groups and lengths need an item column that names each comparison's prompt.")
        original, gold_labels = _separate_votes(original), GoldLabels(None, None)
    merged = MergedComparisons.from_annotations(original)
    annotations = merged.votes
    rows, compared = merged.rows, merged.compared
    codes, names = encode_values(
        pd.concat([compared["left"], compared["right"]], ignore_index=True), "system"
    )
    gold, is_sampled = GoldLabels(*map(merged.recode_gold, gold_labels)).align_to_items(
        annotations.items, OUTCOMES
    )
    gold_scores = np.append(_LEFT_SCORES[OUTCOMES.get_indexer(gold.classes)], np.nan)[gold.codes]
    shown_weights = np.bincount(merged.canonical_indices, original.votes.item_weights)
    return ScoredVotes(
        annotations=annotations,
        metric=Metric("win rate"),
        label_scores=_LEFT_SCORES,
        gold=ScoredGold(gold_scores, is_sampled),
        systems=(codes.reshape(2, -1).T, names),
        clusters=_encode_clusters(inputs.groups, annotations, merged.prompt_ids),
        log_lengths=_compute_length_differences(inputs.lengths, annotations, original.content),
        side_balance=2 * original.votes.item_weights[rows] / shown_weights[rows] - 1,
        predict_scores=partial(predict_class_scores, annotations, _LEFT_SCORES),
        estimate_position_bias=partial(_estimate_position_bias, inputs.annotations, gold_labels),
        notes=() if is_prompt_named else (NO_PROMPT_NOTE,),
    )


def _separate_votes(annotations: Annotations) -> Annotations:
    """Make each vote of `annotations` an item of its own."""
    frame = annotations.to_frame()
    return Annotations.from_pairs(frame.assign(item=np.arange(len(frame))), item="item")


def _encode_clusters(groups: Any, annotations: Annotations, prompts: pd.Series) -> IntArray:
    if isinstance(groups, pd.Series) and (find_indices(annotations.items, to_index(groups.index)) < 0).all():
        groups = align_values(groups, pd.Index(prompts), pd.Index(prompts), "groups").set_axis(prompts.index)
    return encode_item_values(prompts if groups is None else groups, annotations, "groups")[0]


def _compute_length_differences(
    lengths: Any, annotations: Annotations, content: pd.DataFrame | None
) -> FloatArray | None:
    """Return log2 of left over right length. Without `lengths`, use the one pair of texts in `content`."""
    if lengths is None:
        if content is None:
            return None
        sides = [names for names in find_side_columns(content) if is_prose(content[names[0]])]
        if len(sides) != 1:
            return None
        lengths = content[list(sides[0])].reindex(annotations.items)
    if not isinstance(lengths, pd.DataFrame) or lengths.shape[1] != 2:
        raise InputError(
            "For pairs, lengths must be two columns: that of the left output, and that of the right."
        )
    left, right = (compute_log_lengths(column, annotations) for _, column in lengths.items())
    return left - right


def _estimate_position_bias(annotations: Annotations, gold: GoldLabels) -> pd.DataFrame:
    pairs = aggregate_pairs(annotations, gold.selected, random_gold=gold.random_sample)
    return pairs.annotators[["left_bias", "left_bias_low", "left_bias_high"]]
