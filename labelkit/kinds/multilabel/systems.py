"""Label sets as scores of systems: 1 for a set with a positive class, and 0 for any other."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from labelkit.consensus.answers import AnswerSource, GoldAnswers
from labelkit.core.arrays import BoolArray, FloatArray
from labelkit.data.annotations import Annotations
from labelkit.kinds.choice.systems import mark_positive_classes
from labelkit.kinds.multilabel.consensus import aggregate_multilabel, parse_gold_sets
from labelkit.kinds.multilabel.label_sets import build_indicator_matrix, collect_positive_classes
from labelkit.systems.scores import Metric, MissingPositiveError, ScoredGold, ScoredVotes, SystemInputs


def score_label_set_votes(inputs: SystemInputs) -> ScoredVotes:
    """Score each set as 1 if it has any class in `inputs.positive`."""
    annotations, classes = inputs.annotations, collect_positive_classes(inputs.annotations.classes)
    if inputs.positive is None:
        raise MissingPositiveError.from_classes(classes)
    is_positive = mark_positive_classes(classes, inputs.positive) > 0

    def score_sets(sets: pd.Index) -> FloatArray:
        return np.asarray(build_indicator_matrix(classes, sets) @ is_positive > 0, np.float64)

    gold = GoldAnswers.from_source(
        AnswerSource(annotations), inputs.gold, partial(parse_gold_sets, classes), score_sets
    )
    return ScoredVotes.from_inputs(
        inputs,
        metric=Metric("pass rate"),
        label_scores=score_sets(annotations.classes),
        gold=ScoredGold.from_answers(gold, annotations.items),
        predict_scores=partial(_predict_set_scores, annotations, is_positive),
    )


def _predict_set_scores(annotations: Annotations, is_positive: BoolArray) -> FloatArray:
    probabilities = aggregate_multilabel(replace(annotations, gold=None)).probabilities.to_numpy()
    return np.asarray(1 - (1 - probabilities[:, is_positive]).prod(axis=1))
