"""Remove some annotators' votes from `Annotations`."""

from dataclasses import replace

import numpy as np
import pandas as pd

from labelkit.core.arrays import BoolArray
from labelkit.core.errors import InputError, format_values
from labelkit.data.annotations import Annotations
from labelkit.data.codes import encode_integers, find_indices
from labelkit.data.votes import Votes


def drop_annotators(annotations: Annotations, annotators: pd.Index) -> Annotations:
    """Drop the votes of those of `annotators` who occur. An item that loses all its votes becomes unvoted.

    An answer that only they gave is dropped too, unless it is an outcome of pairs or a named level of a rating.
    """
    votes = annotations.votes
    is_kept = ~np.isin(votes.annotator, find_indices(annotations.annotators, annotators))
    if not is_kept.any():
        raise InputError(f"No vote is left without the annotators {format_values(annotators)}.")
    item, used_items = encode_integers(votes.item[is_kept], votes.item_count)
    annotator, used_annotators = encode_integers(votes.annotator[is_kept], votes.annotator_count)
    is_class_kept = _select_remaining_classes(annotations, is_kept)
    label, used_classes = (np.cumsum(is_class_kept) - 1)[votes.label[is_kept]], np.flatnonzero(is_class_kept)
    shape = len(used_items), len(used_annotators), len(used_classes)
    seconds, choices = annotations.seconds, annotations._choice_annotations
    kept_annotators = annotations.annotators.take(used_annotators)
    return replace(
        annotations,
        items=annotations.items.take(used_items),
        annotators=kept_annotators,
        classes=annotations.classes.take(used_classes),
        values=None if annotations.values is None else annotations.values[used_classes],
        votes=Votes(item, annotator, label, votes.weight[is_kept], *shape),
        times_given=None if annotations.times_given is None else annotations.times_given[is_kept],
        compared=None if annotations.compared is None else annotations.compared.iloc[used_items],
        seconds=None if seconds is None else seconds[seconds["annotator"].isin(kept_annotators)],
        _choice_annotations=None if choices is None else drop_annotators(choices, annotators),
    )


def _select_remaining_classes(annotations: Annotations, is_kept: BoolArray) -> BoolArray:
    """Return a mask of `annotations.classes`, without those that only the votes outside `is_kept` use."""
    classes, values, label = annotations.classes, annotations.values, annotations.votes.label
    is_remaining = np.ones(len(classes), dtype=bool)
    has_named_levels = values is not None and not np.array_equal(classes, values)
    if annotations.compared is None and not has_named_levels:
        is_remaining[label[~is_kept]] = False
        is_remaining[label[is_kept]] = True
    return is_remaining
