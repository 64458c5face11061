"""Votes for classes as scores of systems: 1 for a positive class, and 0 for any other."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from labelkit.consensus.aggregate import aggregate
from labelkit.core.arrays import FloatArray
from labelkit.core.errors import InputError, format_values
from labelkit.data.annotations import Annotations
from labelkit.data.codes import find_indices, to_list
from labelkit.data.registry import get_kind
from labelkit.systems.scores import (
    Metric,
    MissingPositiveError,
    ScoredGold,
    ScoredVotes,
    SystemInputs,
    normalize_class,
)

POSITIVE_NAMES = frozenset({"1", "yes", "pass", "passed", "correct", "good", "success"})
NEGATIVE_NAMES = frozenset({"0", "no", "fail", "failed", "incorrect", "wrong", "bad", "failure"})


def score_class_votes(inputs: SystemInputs) -> ScoredVotes:
    """Score the classes in `inputs.positive` as 1. Without it, numbers other than 0 and 1 are ratings."""
    annotations, classes = inputs.annotations, inputs.annotations.classes
    if inputs.positive is None and classes.dtype.kind in "iuf" and not classes.isin([0, 1]).all():
        ratings = inputs._replace(annotations=annotations.convert_kind("rating"))
        return get_kind("rating").auditor.score_votes(ratings)
    gold, is_sampled = inputs.gold.align_to_items(annotations.items, classes)
    scores = mark_positive_classes(gold.classes, inputs.positive)
    label_scores = scores[find_indices(gold.classes, classes)]
    return ScoredVotes.from_inputs(
        inputs,
        metric=Metric("pass rate"),
        label_scores=label_scores,
        gold=ScoredGold(np.append(scores, np.nan)[gold.codes], is_sampled),
        predict_scores=partial(predict_class_scores, annotations, label_scores),
    )


def predict_class_scores(annotations: Annotations, label_scores: FloatArray) -> FloatArray:
    """Return each item's expected score under the consensus without gold. `label_scores` is by class."""
    probabilities = aggregate(replace(annotations, gold=None)).probabilities
    return np.asarray(probabilities.to_numpy() @ label_scores)


def mark_positive_classes(classes: pd.Index, positive: Any) -> FloatArray:
    """Return 1 for each of `classes` in `positive`, which is one class or several, and 0 for the others."""
    names = pd.Index([normalize_class(name) for name in classes])
    if positive is None:
        is_positive = names.isin(POSITIVE_NAMES)
        if (
            names.nunique() > 2
            or names[is_positive].nunique() != 1
            or not names[~is_positive].isin(NEGATIVE_NAMES).all()
        ):
            raise MissingPositiveError.from_classes(classes)
        return np.asarray(is_positive, np.float64)
    requested = to_list(positive)
    if not requested or any(normalize_class(name) not in names for name in requested):
        raise InputError(
            f"positive must be among the classes {format_values(classes, 10)}; got [{format_values(requested)}]."
        )
    return np.asarray(names.isin([normalize_class(name) for name in requested]), np.float64)
