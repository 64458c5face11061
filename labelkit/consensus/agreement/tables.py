"""Agreement by class, and by pair of annotators."""

import numpy as np
import pandas as pd
from scipy import sparse

from labelkit.core.arrays import FloatArray
from labelkit.data.votes import Votes

MAX_ANNOTATOR_COUNT = 100


def compute_class_agreement(votes: Votes, indicators: sparse.csr_array, classes: pd.Index) -> pd.DataFrame:
    """Compute one-versus-rest agreement for each of `classes`.

    Args:
        votes: The votes.
        indicators: Shape (distinct_answer_count, class_count).
        classes: The names of the columns of `indicators`.

    Returns:
        The table of `Agreement.by_class`.
    """
    counts, sizes = votes.item_class_matrix @ indicators, votes.item_weights
    pair_weights = votes.has_multiple_annotators / np.maximum(sizes - 1, 1)
    totals, vote_count = votes.has_multiple_annotators @ counts, sizes @ votes.has_multiple_annotators
    disagreements = (pair_weights * sizes) @ counts - pair_weights @ counts.power(2)
    if votes.weight.min() < 1:  # exclude pairs of one annotator's conflicting repeats
        keys, codes = np.unique(votes.item * votes.annotator_count + votes.annotator, return_inverse=True)
        own_counts = (
            sparse.csr_array((votes.weight, (codes, votes.label)), (len(keys), votes.class_count))
            @ indicators
        )
        disagreements -= pair_weights[keys // votes.annotator_count] @ (own_counts - own_counts.power(2))
    with np.errstate(divide="ignore", invalid="ignore"):
        columns = {
            "votes": totals.round().astype(np.int64),
            "agreement": 1 - disagreements / totals,
            "alpha": 1 - disagreements * (vote_count - 1) / (totals * (vote_count - totals)),
        }
    return pd.DataFrame(columns, classes.rename("label"))


def compute_pairwise_agreement(
    votes: Votes, annotators: pd.Index, positions: FloatArray | None
) -> pd.DataFrame:
    """Compute agreement for each pair of the `MAX_ANNOTATOR_COUNT` annotators with the most votes.

    Args:
        votes: The votes.
        annotators: The annotators' ids, by code.
        positions: A number per class for kappa with quadratic weights, or None for unweighted kappa.

    Returns:
        The table of `Agreement.by_pair`.
    """
    top_annotators = np.sort(np.argsort(-votes.annotator_weights, kind="stable")[:MAX_ANNOTATOR_COUNT])
    annotator_count, indices = len(top_annotators), np.full(votes.annotator_count, -1)
    indices[top_annotators] = np.arange(annotator_count)
    kept = np.flatnonzero(indices[votes.annotator] >= 0)
    item, annotator, label = votes.item[kept], indices[votes.annotator[kept]], votes.label[kept]
    weight = np.minimum(votes.weight[kept], 1)

    def build_matrix(values: FloatArray, rows: np.ndarray = item) -> sparse.csr_array:
        return sparse.csr_array((values, (rows, annotator)), (rows.max() + 1, annotator_count))

    participation = build_matrix(weight)
    by_answer = build_matrix(weight, pd.factorize(item * votes.class_count + label)[0])
    shared, matching = ((matrix.T @ matrix).toarray() for matrix in (participation, by_answer))
    first, second = np.nonzero(np.triu(shared, 1))
    if positions is None:
        columns = sparse.csr_array(
            (weight, (annotator * votes.class_count + label, item)),
            (annotator_count * votes.class_count, participation.shape[0]),
        )
        label_counts = (
            columns @ participation
        ).tocoo()  # (annotator, label) × other annotator, on shared items
        owner, given_label = np.divmod(label_counts.row, votes.class_count)
        marginals = sparse.csr_array(
            (label_counts.data, (owner * annotator_count + label_counts.col, given_label)),
            (annotator_count * annotator_count, votes.class_count),
        )
        chance = (
            marginals[first * annotator_count + second] * marginals[second * annotator_count + first]
        ).sum(axis=1)
        size = shared[first, second]
        observed, expected = size - matching[first, second], size - chance / size
    else:
        x = build_matrix(weight * positions[label])
        sums, squares = (
            (matrix.T @ participation).toarray()
            for matrix in (x, build_matrix(weight * positions[label] ** 2))
        )
        square_sums = (squares + squares.T)[first, second]
        observed = square_sums - 2 * (x.T @ x).toarray()[first, second]
        expected = square_sums - 2 * (sums * sums.T)[first, second] / shared[first, second]
    return pd.DataFrame(
        {
            "first": annotators.take(top_annotators[first]),
            "second": annotators.take(top_annotators[second]),
            "shared_items": shared[first, second].round().astype(np.int64),
            "agreement": matching[first, second] / shared[first, second],
            "kappa": 1 - observed / np.where(expected > 1e-12, expected, np.nan),
        }
    )
