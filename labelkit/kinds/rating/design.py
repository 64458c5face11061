"""What the assignment of raters to items can identify, from the ratings alone."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import sparse

from labelkit.consensus.answers import AnswerPartition
from labelkit.core.arrays import EPSILON, BoolArray, FloatArray
from labelkit.core.partitions import Partitions
from labelkit.kinds.rating.config import RatingConfig
from labelkit.kinds.rating.model import RatingParameters


class RatingDesign(NamedTuple):
    """Arrays by rater, in standard units.

    Attributes:
        assignment_means: The mean rating that peers gave the rater's items, shrunk by what random assignment
            explains. EM holds these fixed. Estimated from its scores, they would drift to the overall mean, and
            the offsets would absorb the differences between batches.
        is_identified: Whether the rater, or the rater's peers, correlate with their own peers. Where nobody does,
            the ratings cannot show which rater follows the truth.
        hub_weights: Raters × raters. A hub is a rater whose peers overlap with nobody else, so that only the product of
            its reliability and theirs is identified. Its row averages over those peers; other rows are empty.
    """

    assignment_means: FloatArray
    is_identified: BoolArray
    hub_weights: sparse.csr_array

    def mark_gold_identified(self, has_gold: BoolArray) -> RatingDesign:
        """Return the design in which gold identifies the raters of `has_gold`."""
        hub_weights = sparse.csr_array(self.hub_weights.multiply(~has_gold[:, None]))
        return self._replace(is_identified=self.is_identified | has_gold, hub_weights=hub_weights)

    def equalize_hubs(self, parameters: RatingParameters) -> RatingParameters:
        """Give each hub the scale and the noise of its peers, as the plain mean does. Its offset stays."""
        is_hub = self.hub_weights.sum(axis=1) > 0
        scale, noise, line_error = (
            np.where(is_hub, self.hub_weights @ values, values)
            for values in (parameters.scale, parameters.noise_variance, parameters.coefficient_variance)
        )
        offset = parameters.offset + (parameters.scale - scale) * parameters.assignment_means
        return parameters._replace(
            offset=offset, scale=scale, noise_variance=noise, coefficient_variance=line_error
        )


def analyze_design(answers: Partitions[AnswerPartition], config: RatingConfig) -> RatingDesign:
    """Compare each rater's standardized ratings with the mean of the other ratings of the same items."""
    answers = answers.map(partial(_clip_ratings, config.max_design_z_score))
    counts, sums = answers.sum(_sum_ratings)
    # These are subtracted, so that offsets hide no correlation.
    rater_means, peer_weights = sums / (counts + config.design_prior_vote_count / 2), np.ones(len(counts))
    moments = answers.sum(partial(_sum_peer_moments, rater_means, peer_weights))
    vote_counts = moments[1]
    for _ in range(config.peer_weight_iterations):
        correlation = _estimate_peer_correlation(moments, config.design_prior_vote_count)
        peer_weights = np.maximum(correlation, 0) ** 2 + config.min_peer_weight
        moments = answers.sum(partial(_sum_peer_moments, rater_means, peer_weights))
    is_valid = _estimate_peer_correlation(moments, config.design_prior_vote_count) > config.min_correlation
    moments = answers.sum(partial(_sum_peer_moments, np.zeros_like(rater_means), peer_weights))
    return RatingDesign(
        _shrink_means(*moments[1:4] * _compute_count_factor(moments)) * config.use_assignment_means,
        is_valid | _has_valid_peers(answers, peer_weights, is_valid),
        _find_hubs(answers.sum(_count_pairs), vote_counts, peer_weights, config),
    )


def _clip_ratings(max_z_score: float, answers: AnswerPartition) -> AnswerPartition:
    return replace(answers, answer=answers.answer.clip(-max_z_score, max_z_score))


def _count_pairs(answers: AnswerPartition) -> sparse.csr_array:
    """Count, as raters × raters, the shared items that have only two independent votes."""
    is_pair = answers.sum_by_item(answers.independent_weight).round() == 2
    votes = answers.build_matrix(answers.weight)[is_pair]
    return sparse.csr_array(votes.T @ votes)


def _find_hubs(
    pair_counts: sparse.csr_array, vote_counts: FloatArray, peer_weights: FloatArray, config: RatingConfig
) -> sparse.csr_array:
    pair_counts = pair_counts - sparse.diags_array(pair_counts.diagonal())
    min_count = config.min_leaf_proportion * np.maximum(vote_counts, 1)
    is_leaf = pair_counts.max(axis=1).toarray() >= min_count
    is_hub = (pair_counts @ is_leaf >= min_count) & (vote_counts >= config.design_prior_vote_count)
    # Of a closed pair, each is the other's hub, so both get their mean.
    weights = (pair_counts + sparse.diags_array(is_leaf * vote_counts)).multiply(peer_weights)
    return sparse.csr_array(weights.multiply((is_hub / (weights.sum(axis=1) + EPSILON))[:, None]))


def _has_valid_peers(
    answers: Partitions[AnswerPartition], peer_weights: FloatArray, is_valid: BoolArray
) -> BoolArray:
    balance = answers.sum(partial(_sum_peer_values, np.where(is_valid, peer_weights, -peer_weights)))
    return np.asarray(balance > 1e-9)


def _compute_count_factor(moments: FloatArray) -> FloatArray:
    """Return the factor from each rater's summed weights to their effective number of ratings."""
    return np.asarray(moments[1] / (moments[0] + 1e-30))


def _estimate_peer_correlation(moments: FloatArray, prior_vote_count: float) -> FloatArray:
    """Return each rater's correlation with their peers, shrunk toward the pooled one by `prior_vote_count` votes."""
    counts, x, xx, y, yy, xy = moments[1:] * _compute_count_factor(moments)
    size, degrees_of_freedom = counts + EPSILON, np.maximum(counts - 1, 0)
    x_squares, y_squares = (np.maximum(squares - sums**2 / size, 0) for squares, sums in ((xx, x), (yy, y)))
    correlation = (xy - x * y / size) / np.sqrt(x_squares * y_squares + 1e-9)
    pooled = degrees_of_freedom @ correlation / (degrees_of_freedom.sum() + EPSILON)
    return np.asarray(
        (degrees_of_freedom * correlation + prior_vote_count * pooled)
        / (degrees_of_freedom + prior_vote_count)
    )


def _shrink_means(counts: FloatArray, sums: FloatArray, squares: FloatArray) -> FloatArray:
    total = counts.sum() + EPSILON
    center = sums.sum() / total
    variance, excess = max(float(squares.sum() / total - center**2), EPSILON), sums - counts * center
    between_raters = float(excess @ (excess / (counts + EPSILON)) - np.count_nonzero(counts) * variance)
    between_variance = max(between_raters, 0) / float(total)
    return np.asarray(
        between_variance * excess / (counts * between_variance + max(variance - between_variance, EPSILON))
    )


def _sum_ratings(answers: AnswerPartition) -> FloatArray:
    return answers.sum_by_annotator(answers.weight, answers.weight * answers.answer)


def _sum_peer_moments(
    rater_means: FloatArray, peer_weights: FloatArray, answers: AnswerPartition
) -> FloatArray:
    """Sum by rater the squared weights, the weights, and the moments of the peers' mean x and the rating y."""
    weight = answers.independent_weight
    peer_count = answers.sum_peers(weight)
    weight = weight * peer_weights[answers.annotator]
    y, total = answers.answer - rater_means[answers.annotator], answers.sum_peers(weight)
    x = answers.sum_peers(weight * y) / np.maximum(total, 1e-9)
    n = answers.weight * (peer_count > 1e-9) * total / np.maximum(peer_count, 1e-9)
    return answers.sum_by_annotator(n * n / answers.weight, n, n * x, n * x * x, n * y, n * y * y, n * x * y)


def _sum_peer_values(rater_values: FloatArray, answers: AnswerPartition) -> FloatArray:
    values = answers.independent_weight * rater_values[answers.annotator]
    return np.asarray(answers.sum_by_annotator(answers.sum_peers(values))[0])
