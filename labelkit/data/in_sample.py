"""Detection of probabilities from a model that was trained on the labels that it scores.

A very good model on correct labels can look the same, so a detection withdraws claims and is never an error.
"""

from collections.abc import Iterator

import numpy as np

from labelkit.core.arrays import (
    BoolArray,
    FloatArray,
    IntArray,
    compute_row_max,
    compute_softmax,
    take_per_row,
)
from labelkit.data.votes import Votes

IN_SAMPLE_REMEDY = (
    'Pass out-of-fold probabilities, from cross_val_predict(..., method="predict_proba"), or pass features.'
)

MIN_ROW_COUNT = 100
MAX_SAMPLE_CELLS = 200_000
MAX_ANNOTATOR_COUNT = 10
MIN_REPEAT_PROPORTION = 0.998
PROBABILITY_OFFSET = 0.01  # keeps the log ratio of two probabilities finite
MAX_WEAK_MARGIN = np.log(9)
MIN_CONTRADICTION_MARGIN = np.log(2.5)
MIN_WEAK_PROPORTION = 0.05
MIN_WEAK_PER_CONTRADICTION = 40  # out-of-sample forests on correct labels reach about 20
MIN_ERRORS_PER_DISAGREEMENT = 10


def is_underconfident(labels: IntArray, probabilities: FloatArray, min_excess: float = 0.0) -> bool:
    """Test whether the model disagrees with `labels` at most half as often as its certainty implies.

    Args:
        labels: Per item, the index of the given class.
        probabilities: The model's probabilities, with shape (item_count, class_count).
        min_excess: The min difference between the expected and the observed disagreement rate.
    """
    certainty = compute_row_max(probabilities)
    observed, expected = np.mean(take_per_row(probabilities, labels) < certainty), 1 - certainty.mean()
    return bool(observed <= min(expected / 2, expected - min_excess))


def is_in_sample(labels: IntArray, probabilities: FloatArray) -> bool:
    """Test whether `probabilities` have the signature of a model that has memorized `labels`.

    Such a model is certain of every label, or prefers many labels weakly and contradicts almost none. Out of
    sample, a model that often comes close to another class also passes it. Margins count relative to their median,
    so a model that is underconfident on every row does not match.
    """
    if len(labels) < MIN_ROW_COUNT:
        return False
    label_probabilities = take_per_row(probabilities, labels)
    if label_probabilities.min() >= 0.999:
        return True
    if not is_underconfident(labels, probabilities):
        return False
    others = probabilities.copy()
    others[np.arange(len(labels)), labels] = 0
    margins = np.log(
        (label_probabilities + PROBABILITY_OFFSET) / (compute_row_max(others) + PROBABILITY_OFFSET)
    )
    median = np.median(margins)
    weak_count = np.count_nonzero((margins > 0) & (margins < min(median / 2, MAX_WEAK_MARGIN)))
    contradiction_count = np.count_nonzero(margins < -min(median / 3, MIN_CONTRADICTION_MARGIN))
    return bool(
        weak_count >= MIN_WEAK_PROPORTION * len(labels)
        and (
            np.mean(margins >= 0) >= MIN_REPEAT_PROPORTION
            or weak_count >= MIN_WEAK_PER_CONTRADICTION * (contradiction_count + 1)
        )
    )


def is_trained_on_votes(votes: Votes, probabilities: FloatArray) -> bool:
    """Test for training on the majority labels, with any tie-break, or on the votes of a main annotator.

    Unlike single labels, votes show how often they are wrong, and an out-of-fold model cannot repeat the errors.

    Args:
        votes: The coded votes.
        probabilities: The model's probabilities, with shape (item_count, class_count). Large inputs are subsampled.
    """
    rows = slice(
        0, votes.item_count, 1 + probabilities.size // max(MAX_SAMPLE_CELLS, 1_000 * votes.class_count)
    )
    counts, probabilities = votes.item_class_matrix[rows].toarray(), probabilities[rows]
    posterior, predicted = _estimate_posterior(counts), probabilities.argmax(axis=1)
    for is_candidate in _iterate_label_candidates(votes, rows, counts):
        has_label = is_candidate.any(axis=1)
        labels = np.where(is_candidate, probabilities, -1).argmax(axis=1)[has_label]
        disagreement_count = np.count_nonzero(predicted[has_label] != labels)
        minority_count = len(labels) - np.bincount(labels, minlength=1).max()
        if minority_count <= 2 * disagreement_count:  # predicting one class would repeat these labels too
            continue
        if is_in_sample(labels, probabilities[has_label]):
            return True
        expected_errors = len(labels) - posterior[is_candidate].sum()
        is_repeated = disagreement_count <= (1 - MIN_REPEAT_PROPORTION) * len(labels)
        if is_repeated and expected_errors >= MIN_ERRORS_PER_DISAGREEMENT * (disagreement_count + 1):
            return True
    return False


def _iterate_label_candidates(votes: Votes, rows: slice, counts: FloatArray) -> Iterator[BoolArray]:
    """Yield masks of shape (row_count, class_count), each of the labels that a model may have been trained on."""
    classes = np.arange(votes.class_count)
    yield counts == compute_row_max(counts)[:, None]
    yield counts.argmax(axis=1)[:, None] == classes
    for annotator in np.flatnonzero(votes.annotator_weights > votes.item_count / 2)[:MAX_ANNOTATOR_COUNT]:
        labels, entries = np.full(votes.item_count, -1), votes.annotator == annotator
        labels[votes.item[entries]] = votes.label[entries]
        yield labels[rows, None] == classes


def _estimate_posterior(counts: FloatArray) -> FloatArray:
    """Estimate each item's class from its vote `counts`, for annotators of one accuracy with uniform errors."""
    class_count, totals = max(counts.shape[1], 2), counts.sum(axis=1)
    pair_count = (totals * (totals - 1)).clip(0).sum()
    agreement = (counts * (counts - 1)).clip(0).sum() / pair_count if pair_count else 1.0
    informedness = np.sqrt(np.clip((class_count * agreement - 1) / (class_count - 1), 0, 1 - 1e-9))
    return compute_softmax(counts * np.log1p(class_count * informedness / (1 - informedness)))
