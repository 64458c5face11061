"""Separates a change in an annotator from a change in the difficulty of their items.

A posterior understates difficulty, and depends on the annotator's own vote. Agreement between two peers does neither.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from labelkit.consensus.annotators.config import TrendConfig
from labelkit.consensus.annotators.vote_records import combine_keys
from labelkit.core.arrays import EPSILON, BoolArray, FloatArray

PROBABILITY_EPSILON = 0.01  # keeps odds and ratios of accuracies finite


class _PeerAgreement(NamedTuple):
    """Per annotator, agreement above chance on their items.

    With informedness s for the annotator, and a factor d by which their items scale everyone's informedness:

    Attributes:
        own: Their agreement with peers, scaled to estimate s d².
        peers: The peers' agreement with each other, scaled to estimate d²; NaN without enough pairs of peers.
        covariance: Of `own` and `peers`, with shape (2, 2, annotator_count).
        peer_informedness: The peers' mean informedness on items of the usual difficulty.
    """

    own: FloatArray
    peers: FloatArray
    covariance: FloatArray
    peer_informedness: FloatArray


def compute_change_z_scores(
    earlier_records: pd.DataFrame,
    records: pd.DataFrame,
    is_new: BoolArray,
    accuracy: FloatArray,
    earlier_vote_count: FloatArray,
    chance_accuracy: float,
    config: TrendConfig,
) -> FloatArray:
    """Test per annotator how far their agreement with peers is outside the range that difficulty explains.

    Args:
        earlier_records: The `VoteRecords.table` of the earlier batches.
        records: That of this batch.
        is_new: Per row of `records`, whether the vote is tested. All votes serve as peers.
        accuracy: Per annotator, in the earlier batches.
        earlier_vote_count: Per annotator, the number of votes behind `accuracy`.
        chance_accuracy: The accuracy of guessing.
        config: The thresholds of the test.

    Returns:
        Signed z-scores; NaN where too few items have two peers.
    """
    informedness = (accuracy - chance_accuracy) / (1 - chance_accuracy)
    old = _compute_peer_agreement(
        earlier_records, np.ones(len(earlier_records), bool), informedness, chance_accuracy, config
    )
    new = _compute_peer_agreement(records, is_new, informedness, chance_accuracy, config)
    was_unusual = np.abs(old.peers - 1) > config.difficulty_z_score * np.sqrt(old.covariance[1, 1])
    inputs = np.array(
        [np.where(was_unusual, old.own, informedness), np.where(was_unusual, old.peers, 1), new.peers]
    )
    old_covariance = old.covariance * was_unusual
    accuracy_variance = np.clip(accuracy * (1 - accuracy), PROBABILITY_EPSILON, None) / (
        earlier_vote_count + 1
    )
    old_covariance[0, 0] += ~was_unusual * accuracy_variance / (1 - chance_accuracy) ** 2

    def predict_agreement(inputs: FloatArray) -> FloatArray:
        """Predict the min and max of `new.own` for an unchanged annotator."""
        old_factor, new_factor = np.sqrt(np.maximum(inputs[1:], PROBABILITY_EPSILON))
        peers = new.peer_informedness
        before = np.array([inputs[0] / old_factor, peers * old_factor, peers * new_factor])
        own_before, peers_before, peers_now = chance_accuracy + (1 - chance_accuracy) * before
        low, high = compute_explained_range(own_before, peers_before, peers_now, chance_accuracy)
        # On some items everyone may be equally accurate, at half of the peers' informedness or less.
        equal_proportion = np.clip(2 * (1 - new_factor / old_factor), 0, 1)
        equalized = peers_now + (1 - equal_proportion) * (own_before - peers_before)
        bounds = np.array([np.minimum(low, equalized), np.maximum(high, equalized)])
        return np.asarray((bounds - chance_accuracy) / (1 - chance_accuracy) * new_factor)

    # The delta method, with secants of one standard error, as the prediction is not smooth.
    steps = np.sqrt([old_covariance[0, 0], old_covariance[1, 1], new.covariance[1, 1]]) + 1e-6
    old_own_gradient, old_peer_gradient, new_peer_gradient = (
        (predict_agreement(inputs + steps * unit) - predict_agreement(inputs - steps * unit)) / (2 * step)
        for unit, step in zip(np.eye(3)[:, :, None], steps, strict=True)
    )
    variance = _combine_variances(old_covariance, old_own_gradient, old_peer_gradient) + _combine_variances(
        new.covariance, np.ones_like(new_peer_gradient), -new_peer_gradient
    )
    below, above = (new.own - predict_agreement(inputs)) / np.sqrt(variance + EPSILON)
    return np.asarray(np.minimum(below, 0) + np.maximum(above, 0))


def compute_explained_range(
    before: FloatArray, peers_before: FloatArray, peers_now: FloatArray, chance_accuracy: float
) -> tuple[FloatArray, FloatArray]:
    """Compute the min and max accuracy of an unchanged annotator, given their peers' change in accuracy.

    The interaction of difficulty and skill is unidentified, so the range covers four models of it: no effect, an
    equal factor on informedness, an equal factor on the error rate, and an equal shift in log odds.

    Args:
        before: The annotator's earlier accuracy.
        peers_before: The peers' earlier accuracy.
        peers_now: The peers' current accuracy.
        chance_accuracy: The accuracy of guessing.

    Returns:
        The min and the max current accuracy, each with the shape of `before`.
    """
    own, old, new = np.clip([before, peers_before, peers_now], PROBABILITY_EPSILON, 1 - PROBABILITY_EPSILON)
    unaffected = before
    scaled_informedness = chance_accuracy + (own - chance_accuracy) * (new - chance_accuracy) / np.maximum(
        old - chance_accuracy, PROBABILITY_EPSILON
    )
    scaled_error_rate = 1 - (1 - own) * (1 - new) / (1 - old)
    shifted_log_odds = expit(logit(own) + logit(new) - logit(old))
    outcomes = [unaffected, scaled_informedness, scaled_error_rate, shifted_log_odds]
    return np.min(outcomes, axis=0), np.max(outcomes, axis=0)


def _combine_variances(covariance: FloatArray, first: FloatArray, second: FloatArray) -> FloatArray:
    """Compute the variance of first × own + second × peers."""
    return np.asarray(
        first**2 * covariance[0, 0] + 2 * first * second * covariance[0, 1] + second**2 * covariance[1, 1]
    )


def _compute_peer_agreement(
    records: pd.DataFrame, is_tested: BoolArray, informedness: FloatArray, chance: float, config: TrendConfig
) -> _PeerAgreement:
    """Compute agreement with peers weighted by `informedness`. Each item is one observation for the standard errors."""
    item_keys = combine_keys(records["item_hash"], records["batch"])
    is_first = ~pd.Index(combine_keys(item_keys, records["annotator"])).duplicated()
    item_keys, annotator = item_keys[is_first], records["annotator"].to_numpy()[is_first]
    item = pd.factorize(item_keys)[0]
    answer = pd.factorize(combine_keys(item_keys, records["label"][is_first]))[0]
    weight = np.maximum(informedness, config.min_peer_informedness)[annotator]

    def sum_peers(values: FloatArray, group: np.ndarray = item) -> FloatArray:
        return np.asarray(np.bincount(group, values)[group] - values)

    def sum_peer_pairs(values: FloatArray) -> FloatArray:
        return sum_peers(values) ** 2 - sum_peers(values**2)

    def sum_by_annotator(values: FloatArray | BoolArray) -> FloatArray:
        return np.bincount(annotator, values * is_tested[is_first], len(informedness)).astype(np.float64)

    agreeing = sum_peers(weight, answer)
    agreeing_pairs = sum_peers(weight * agreeing) - weight * agreeing
    observed = np.array(
        [agreeing - chance * sum_peers(weight), agreeing_pairs - chance * sum_peer_pairs(weight)]
    ) / (1 - chance)
    expected = np.array([sum_peers(weight**2), sum_peer_pairs(weight**2)])
    totals = np.array([sum_by_annotator(row) for row in expected]) + EPSILON
    ratios = np.array([sum_by_annotator(row) for row in observed]) / totals
    errors = (observed - ratios[:, annotator] * expected) / totals[:, annotator]
    covariance = np.array([[sum_by_annotator(first * second) for second in errors] for first in errors])
    has_pairs = sum_by_annotator(np.bincount(item)[item] >= 3) >= config.min_peer_pair_items
    peer_informedness = totals[0] / (sum_by_annotator(sum_peers(weight)) + EPSILON)
    return _PeerAgreement(ratios[0], np.where(has_pairs, ratios[1], np.nan), covariance, peer_informedness)
