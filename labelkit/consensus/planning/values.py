"""The expected gain of a vote, as the product of a value for the item and a factor for the annotator."""

from dataclasses import dataclass
from typing import Protocol, runtime_checkable

import numpy as np
import pandas as pd

from labelkit.consensus.active_learning import compute_vote_gain
from labelkit.consensus.auto.method import AutoEstimate
from labelkit.core.arrays import EPSILON, FloatArray, normalize_rows
from labelkit.data.annotations import Annotations

# The Brier score of a nearly certain item is twice its error probability.
ERRORS_PER_BRIER_SCORE = 0.5


@dataclass(frozen=True, eq=False, kw_only=True)
class VoteValues:
    """What a fitted consensus expects from further votes.

    Attributes:
        annotations: The votes so far.
        item_gains: By item without gold, the expected decrease in error from a typical annotator's vote.
        new_item_gain: The same for an item that `item_gains` does not list.
        annotators: By annotator, `votes`, `verdict`, and `efficiency`: the gain of their vote over a typical one's.
        is_measured: False if the votes have no reference, so that no gain can be estimated.
    """

    annotations: Annotations
    item_gains: pd.Series
    new_item_gain: float
    annotators: pd.DataFrame
    is_measured: bool


@runtime_checkable
class VoteValueEstimator(Protocol):
    """A consensus from which votes can be planned."""

    def estimate_vote_values(self) -> VoteValues:
        """Estimate the gain of further votes."""


def estimate_class_vote_values(
    annotations: Annotations, queue: pd.DataFrame, annotators: pd.DataFrame, estimate: AutoEstimate | None
) -> VoteValues:
    """Estimate the gains of votes for classes, in corrected labels.

    Efficiency is the relative gain on uniform classes, so a constant answer scores 0 however often it is right.

    Args:
        annotations: The votes so far.
        queue: The result of `Consensus.next_to_label`.
        annotators: The table of `Consensus.annotators`.
        estimate: The fitted default model; None if the votes have no reference.
    """
    efficiency: FloatArray = np.ones(len(annotators))
    prior_gain = 1 - 1 / len(annotations.classes)
    if estimate is not None:
        model, uniform = estimate.annotators[0], normalize_rows(np.ones_like(estimate.priors)[None])
        prior_gain, typical_gain = compute_vote_gain(
            np.vstack([estimate.priors, uniform]), model.crowd_confusion
        )
        confusions = map(model.compute_confusion, range(len(annotators)))
        gains = np.concatenate([compute_vote_gain(uniform, confusion) for confusion in confusions])
        efficiency = gains / max(typical_gain, np.average(gains, weights=annotators["votes"]), EPSILON)
    return VoteValues(
        annotations=annotations,
        item_gains=ERRORS_PER_BRIER_SCORE * queue["value"].astype(np.float64),
        new_item_gain=ERRORS_PER_BRIER_SCORE * prior_gain,
        annotators=annotators.assign(efficiency=efficiency),
        is_measured=estimate is not None,
    )
