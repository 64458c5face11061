import numpy as np
import pytest
from scipy import sparse
from sklearn.kernel_ridge import KernelRidge

from labelkit.correction import regression
from labelkit.correction.config import CorrectionConfig
from labelkit.correction.evidence import PANEL_OPINION_SCALE, Evidence
from labelkit.correction.regression import fit_regression

FIXED_VARIANCES = CorrectionConfig(
    probability_variances=(0.2,), feature_variances=(0.7,), noise_variances=(1.5,)
)
PRIOR = np.array([0.5])


@pytest.fixture
def evidence(rng):
    features = rng.normal(size=(40, 5)) / 2, sparse.csr_array(1.0 * (rng.random((40, 6)) < 0.3))
    baseline, opinion = np.eye(3)[rng.integers(3, size=40)], rng.dirichlet(np.ones(3), 40)
    return Evidence(baseline, (opinion,), features, rng.integers(-1, 3, (40, 1)))


def test_scores_match_ridge_then_kernel_ridge(evidence, rng):
    gold = rng.integers(3, size=30)
    baseline, (opinion,), panel = evidence.baseline, evidence.opinions, evidence.panel_labels
    directions = np.stack(
        [opinion - baseline, PANEL_OPINION_SCALE * (panel >= 0) * ((panel == [0, 1, 2]) - baseline)], 2
    )
    design, targets = directions[:30].reshape(-1, 2), np.eye(3)[gold]
    weights = np.linalg.solve(
        design.T @ design + 2 * np.eye(2), design.T @ (targets - baseline[:30]).ravel() + [1, 0]
    )
    blend, features = (
        baseline + directions @ weights,
        np.hstack([evidence.features[0], evidence.features[1].toarray()]),
    )
    kernel = (0.2 * (2 * opinion @ opinion.T + 1) + 0.7 * features @ features.T) * (1 + baseline @ baseline.T)
    oracle = KernelRidge(alpha=1.5, kernel="precomputed").fit(kernel[:30, :30], targets - blend[:30])

    fit = fit_regression(evidence.take_rows(slice(30)), gold, PRIOR, FIXED_VARIANCES)
    np.testing.assert_allclose(
        fit.regression.predict_scores(evidence), blend + oracle.predict(kernel[:, :30]), atol=1e-9
    )


def test_held_out_scores_match_refits_without_each_row(evidence, rng):
    gold = rng.integers(3, size=40)
    held_out = fit_regression(evidence, gold, PRIOR, FIXED_VARIANCES).held_out_scores
    for row in range(0, 40, 7):
        others = np.delete(np.arange(40), row)
        refit = fit_regression(evidence.take_rows(others), gold[others], PRIOR, FIXED_VARIANCES).regression
        np.testing.assert_allclose(held_out[row], refit.predict_scores(evidence)[row], atol=1e-9)


def test_rows_beyond_training_limit_are_held_out(evidence, rng, monkeypatch):
    monkeypatch.setattr(regression, "MAX_TRAINING_ROWS", 25)
    fit = fit_regression(evidence, rng.integers(3, size=40), PRIOR, FIXED_VARIANCES)
    np.testing.assert_allclose(fit.held_out_scores[25:], fit.regression.predict_scores(evidence)[25:])
