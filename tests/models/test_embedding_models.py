import numpy as np
import pytest

from labelkit.models.embedding_models import LinearDiscriminant, NearestNeighborModel
from labelkit.models.folds import Folds


@pytest.fixture
def dataset(rng):
    """80 labeled rows, then 10 unlabeled rows."""
    codes = np.arange(90) % 3
    matrix = (rng.normal(size=(90, 6)) + 3 * np.eye(3, 6)[codes]).astype(np.float32)
    return matrix, np.eye(3)[codes[:80]], Folds(np.arange(80) % 5, 90)


def test_discriminant_matches_refitting_each_fold(dataset):
    matrix, targets, folds = dataset
    (scores,) = LinearDiscriminant(matrix, folds)(targets)
    for train, test in folds.iter_splits():
        codes = targets[train].argmax(axis=1)
        means = np.array([matrix[train][codes == code].mean(axis=0) for code in range(3)])
        covariance = np.cov((matrix[train] - means[codes]).T, bias=True)
        weights = np.linalg.inv(covariance + covariance.trace() / 6 * np.eye(6)) @ means.T
        np.testing.assert_allclose(
            scores[test], matrix[test] @ weights - np.diag(means @ weights) / 2, atol=1e-3
        )


def test_neighbor_model_predicts_class_from_other_folds_only(dataset):
    matrix, targets, folds = dataset
    model, held_out = NearestNeighborModel(matrix, folds), np.flatnonzero(folds.fold_codes == 2)
    changed = targets.copy()
    changed[held_out] = targets[np.roll(held_out, 1)]
    for before, after in zip(model(targets), model(changed), strict=True):
        assert (before.argmax(axis=1) == np.arange(90) % 3).mean() > 0.9
        np.testing.assert_allclose(before[held_out], after[held_out])
