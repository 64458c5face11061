import numpy as np
import pytest
from scipy import sparse
from sklearn.datasets import make_circles

from labelkit.core.arrays import encode_one_hot
from labelkit.models.folds import Folds
from labelkit.models.nystroem import ACCURATE_RIDGE, FAST_RIDGE


def predict_scores(points, labels):
    return FAST_RIDGE(points, Folds(np.arange(len(labels)) % 15, len(labels)), encode_one_hot(labels, 2))[0]


@pytest.mark.parametrize("row_count", [150, 25_000])
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_ridge_learns_circles_but_not_random_labels(row_count, container):
    points, labels = make_circles(row_count, noise=0.1, factor=0.3, random_state=0)
    points = container(points.astype(np.float32))
    assert (predict_scores(points, labels).argmax(axis=1) == labels).mean() > 0.97
    labels = np.random.default_rng(0).permutation(labels)
    assert (predict_scores(points, labels).argmax(axis=1) == labels).mean() < 0.58


def test_ridge_learns_when_duplicates_are_contiguous():
    labels = np.repeat([0, 1], 15_000)
    assert (predict_scores(labels[:, None].astype(np.float32), labels).argmax(axis=1) == labels).all()


def test_ridge_predicts_held_out_and_unlabeled_rows_from_other_folds():
    points, labels = make_circles(600, noise=0.1, factor=0.3, random_state=0)
    points, folds = points.astype(np.float32), Folds(np.arange(500) % 5, 600)
    (scores,) = ACCURATE_RIDGE(points, folds, encode_one_hot(labels[:500], 2))
    assert (scores.argmax(axis=1) == labels)[500:].mean() > 0.97

    shuffled, held_out = labels[:500].copy(), np.flatnonzero(folds.fold_codes == 2)
    shuffled[held_out] = np.random.default_rng(0).permutation(shuffled[held_out])
    (shuffled_scores,) = ACCURATE_RIDGE(points, folds, encode_one_hot(shuffled, 2))
    np.testing.assert_allclose(shuffled_scores[held_out], scores[held_out], atol=1e-3)
    assert abs(shuffled_scores - scores).max() > 0.1
