"""Ratings as scores of systems."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from labelkit.consensus.answers import AnswerSource, GoldAnswers
from labelkit.core.arrays import FloatArray
from labelkit.data.annotations import Annotations
from labelkit.data.registry import get_kind
from labelkit.kinds.rating.consensus import aggregate_ratings
from labelkit.kinds.rating.scale import RatingScale
from labelkit.systems.scores import Metric, ScoredGold, ScoredVotes, SystemInputs


def score_rating_votes(inputs: SystemInputs) -> ScoredVotes:
    """Score each vote as its rating. With `inputs.positive`, the levels are classes, and those in it pass."""
    annotations = inputs.annotations
    if inputs.positive is not None:
        return get_kind("choice").auditor.score_votes(
            inputs._replace(annotations=annotations.convert_kind("choice"))
        )
    scale, values = RatingScale.from_annotations(annotations), np.asarray(annotations.values)
    gold = _align_gold_ratings(inputs, scale)
    possible = np.append(values, gold.scores[~np.isnan(gold.scores)])
    error_size = max(scale.step, float(values[annotations.votes.label].std()))
    return ScoredVotes.from_inputs(
        inputs,
        metric=Metric(
            "mean rating", (float(possible.min()), float(possible.max())), error_size, is_proportion=False
        ),
        label_scores=values,
        gold=gold,
        predict_scores=partial(_predict_ratings, annotations),
    )


def _align_gold_ratings(inputs: SystemInputs, scale: RatingScale) -> ScoredGold:
    gold = GoldAnswers.from_source(
        AnswerSource(inputs.annotations),
        inputs.gold,
        lambda labels: pd.Index(scale.parse_ratings(labels)),
        np.asarray,
    )
    return ScoredGold.from_answers(gold, inputs.annotations.items)


def _predict_ratings(annotations: Annotations) -> FloatArray:
    return np.asarray(aggregate_ratings(replace(annotations, gold=None)).scores["score"].to_numpy())
