"""The safeguard on label sets: the majority decides unless the votes show which annotators follow the truth."""

from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from labelkit.core.arrays import EPSILON, BoolArray, FloatArray, sum_rows
from labelkit.core.partitions import Partitions
from labelkit.kinds.multilabel.config import MultilabelConfig
from labelkit.kinds.multilabel.label_sets import build_indicator_matrix
from labelkit.kinds.multilabel.model import MultilabelState, RatePriors


class MultilabelShrinkage(NamedTuple):
    """What the votes can identify. The arrays are by annotator.

    Attributes:
        is_identified: Whether their answers correlate with their peers' within classes, or gold checks them.
        tie_weights: One annotator is more probably at fault than all of their many peers, so a tie goes against
            the annotator with several times the votes.
        priors: For the fit.
        margin: How far from 0.5 a probability must be to overrule the majority.
    """

    is_identified: BoolArray
    tie_weights: FloatArray
    priors: RatePriors
    margin: float
    tie_margin: float

    @classmethod
    def from_votes(
        cls,
        states: Partitions[MultilabelState],
        classes: pd.Index,
        vote_counts: FloatArray,
        config: MultilabelConfig,
    ) -> MultilabelShrinkage:
        """Identify the annotators of `states` by their peer correlation. `vote_counts` is by annotator."""
        count, x, y, xx, xy = states.sum(partial(_sum_peer_moments, classes))
        size = count + EPSILON
        covariance, x_squares, y_squares = (
            sum_rows(products - first * second / size)
            for products, first, second in ((xy, x, y), (xx, x, x), (y, y, y))
        )
        correlation = covariance / np.sqrt(np.maximum(x_squares * y_squares, 1e-9))
        cell_count = sum_rows(np.maximum(count - 1, 0))
        pooled = cell_count @ correlation / cell_count.sum() if cell_count.any() else 1.0
        correlation = (cell_count * correlation + config.prior_cell_count * pooled) / (
            cell_count + config.prior_cell_count
        )
        has_gold = states.sum(_count_gold) >= config.min_gold_count
        is_identified = (correlation > config.min_correlation) | has_gold
        # Significantly many positive labels where the peers gave none.
        default_rate = np.where(
            correlation < config.weak_correlation_ratio * pooled, *config.min_default_rates
        )
        is_default = y - xy > default_rate[:, None] * (count - x) + np.sqrt(np.maximum(count - x, 0)) / 2 + 2
        all_votes, unidentified_votes = states.sum(partial(_count_votes_by_overlap, is_identified))
        positives = np.array(config.prior_positive_counts)[:, None] * all_votes / vote_counts.sum()
        positives += (
            config.unidentified_positive_count
            * unidentified_votes
            / (vote_counts + config.unidentified_positive_count)
        )
        priors = RatePriors(
            is_default, positives.sum(axis=0), np.array(config.prior_true_positive_rates) @ positives
        )
        return cls(
            is_identified,
            -np.log(vote_counts + 1) / np.log(3),
            priors,
            config.margin_factor / np.sqrt(xy.sum() + 1),
            config.tie_margin,
        )

    def restore_majority(self, state: MultilabelState, probabilities: FloatArray) -> FloatArray:
        """Return `probabilities`, with the vote's smoothed proportion wherever they overrule it without support."""
        is_counted = 1.0 - self.priors.is_default
        vote_count = np.maximum(state.answer_weights @ is_counted, EPSILON)
        is_unidentified = _find_unidentified_items(self.is_identified, state)[:, None]
        majority_margin = (state.sum_by_item(-is_counted / 2, is_counted) / vote_count).round(9)
        if is_unidentified.any():
            weights = self.tie_weights[:, None] * is_counted
            balance = np.trunc(state.sum_by_item(-weights, 2 * weights) * 2 / vote_count).clip(-1, 1)
            majority_margin += self.tie_margin * balance * (is_unidentified & (majority_margin == 0))
        is_overruled = (majority_margin != 0) & ((majority_margin > 0) != (probabilities > 0.5))
        is_unsupported = is_unidentified | (np.abs(probabilities - 0.5) < self.margin)
        return np.where(
            is_overruled & is_unsupported,
            0.5 + majority_margin * vote_count / (vote_count + 2),
            probabilities,
        )


def _sum_peer_moments(classes: pd.Index, state: MultilabelState) -> FloatArray:
    """Sum 1, x, y, x² and xy by annotator and class: y is the own label, and x the mean label of the peers."""
    answers = state.answers
    weight, y = (
        answers.independent_weight,
        build_indicator_matrix(classes, answers.sets)[answers.answer].toarray(),
    )
    peer_count, entries = answers.sum_peers(weight), np.arange(len(weight) + 1, dtype=np.int32)
    own_counts = y
    if answers.fractions is not None or answers.groups is not None:
        codes = answers.item_annotator_codes
        own_counts = (sparse.csc_array((weight, codes, entries)) @ y)[codes]
    x = answers.repeat_per_vote(state.positive_counts)
    x -= own_counts
    x /= np.maximum(peer_count, 1e-9)[:, None]
    shape = answers.annotator_count, len(weight)
    summation = sparse.csc_array((weight * (peer_count > 1e-9), answers.annotator, entries), shape)
    sums = [summation @ values for values in (x, y, x * x, x * y)]
    return np.array(np.broadcast_arrays(summation.sum(axis=1)[:, None], *sums))


def _find_unidentified_items(is_identified: BoolArray, state: MultilabelState) -> BoolArray:
    return np.asarray(state.answer_weights @ np.where(is_identified, 1.0, -1.0) <= 0)


def _count_votes_by_overlap(is_identified: BoolArray, state: MultilabelState) -> FloatArray:
    """Count as (all items, unidentified items) × (up to two votes, more) × annotators."""
    has_majority = state.answer_weights.sum(axis=1).round() > 2
    masks = np.array([~has_majority, has_majority])
    return np.array(
        [
            masks @ state.answer_weights,
            (masks & _find_unidentified_items(is_identified, state)) @ state.answer_weights,
        ]
    )


def _count_gold(state: MultilabelState) -> FloatArray:
    return np.asarray(state.answer_weights.T @ state.gold.build_mask(len(state.answers)))
