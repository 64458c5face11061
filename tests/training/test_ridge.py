"""The ridge regression that CrowdTeacher averages with its co-taught networks."""

import numpy as np
import pytest
import scipy
import torch
from sklearn.linear_model import Ridge

import labelkit as lk
from labelkit.training.coteaching import CrowdTeacherObjective
from labelkit.training.network import Architecture, DenseNetwork, NetworkEnsemble
from labelkit.training.ridge import RidgeConfig, _fit_ridge, fit_ridge_network


@pytest.mark.parametrize("shape", [(30, 5), (12, 40)])
def test_ridge_matches_explicit_leave_one_out_fits(shape):
    rng = np.random.default_rng(0)
    design, targets, weights = rng.normal(size=shape), rng.random((shape[0], 3)), rng.uniform(1, 4, shape[0])
    design -= np.average(design, axis=0, weights=weights)
    coefficients, held_out = _fit_ridge(design, targets, weights, (0.5,))
    reference = Ridge(alpha=0.5 * np.average(np.square(design).sum(axis=1), weights=weights))
    np.testing.assert_allclose(coefficients, reference.fit(design, targets, weights).coef_.T, atol=1e-8)
    expected = reference.fit(design[1:], targets[1:], weights[1:]).predict(design[:1])[0]
    np.testing.assert_allclose(held_out[0] + np.average(targets, axis=0, weights=weights), expected)


def test_ridge_network_is_calibrated_on_shifted_nonlinear_inputs():
    rng = np.random.default_rng(0)
    points = rng.normal(size=(2_000, 2))
    is_positive = rng.random(2_000) < 1 / (1 + np.exp(2 - 2 * np.abs(points[:, 0]) - points[:, 1]))
    inputs = points * 30 + 100
    network, _ = fit_ridge_network(
        inputs[:1_000], np.eye(2)[is_positive[:1_000] * 1], np.ones(1_000), RidgeConfig(), rng
    )
    hidden = np.maximum(inputs @ network.hidden_weight + network.hidden_bias, 0)
    log_odds = np.diff(hidden @ network.output_weight + network.output_bias)[1_000:, 0]
    expected_log_odds = (2 * np.abs(points[:, 0]) + points[:, 1] - 2)[1_000:]
    assert np.abs(np.tanh(log_odds / 2) - np.tanh(expected_log_odds / 2)).mean() / 2 < 0.05


def test_add_network_blends_probabilities():
    rng, ensemble = np.random.default_rng(0), NetworkEnsemble(Architecture(4, 3, [6, 2], 1))
    ensemble.initialize_parameters(0)
    network = DenseNetwork(*(rng.normal(size=shape) for shape in [(4, 5), 5, (5, 3), 3]))
    inputs = rng.normal(size=(7, 4)).astype(np.float32)
    hidden = np.maximum(inputs @ network.hidden_weight + network.hidden_bias, 0)
    added = scipy.special.softmax(hidden @ network.output_weight + network.output_bias, axis=1)
    before, after = (
        networks.predict_mean(torch.from_numpy(inputs)).numpy()
        for networks in (ensemble, ensemble.add_network(network, 0.3))
    )
    np.testing.assert_allclose(after, 0.7 * before + 0.3 * added, atol=1e-6)


@pytest.mark.parametrize(
    ("feature_count", "compute_labels", "is_ridge_better"),
    [
        (2, lambda inputs: np.floor(inputs).sum(axis=1) % 2 == 0, True),
        (20, lambda inputs: inputs[:, 0] * inputs[:, 1] > 0, False),
    ],
)
def test_blend_weight_favors_better_model(feature_count, compute_labels, is_ridge_better):
    inputs = np.random.default_rng(0).uniform(-2, 2, (2_000, feature_count))
    labels = compute_labels(inputs)
    model = lk.CrowdTeacher().fit(inputs[:1_500], labels[:1_500])
    assert model._networks.head_weights[-1] == pytest.approx(float(is_ridge_better), abs=0.25)
    assert model.score(inputs[1_500:], labels[1_500:]) > 0.85


@pytest.mark.parametrize(
    ("recipe", "expected_counts", "head_count"),
    [("default", [180] * 3 + [200] * 2, 3), ("paper", [200] * 5, 2)],
)
def test_sampled_rows_are_held_out_of_first_epochs(monkeypatch, recipe, expected_counts, head_count):
    get_training_rows, row_counts = CrowdTeacherObjective.get_training_rows, []

    def record_rows(objective):
        row_counts.append(len(rows := get_training_rows(objective)))
        return rows

    monkeypatch.setattr(CrowdTeacherObjective, "get_training_rows", record_rows)
    monkeypatch.setattr(CrowdTeacherObjective, "ridge_config", RidgeConfig(max_row_count=100))
    inputs = np.random.default_rng(0).normal(size=(200, 4))
    model = lk.CrowdTeacher(recipe=recipe, epochs=5).fit(inputs, inputs[:, 0] > 0)
    assert (row_counts, len(model._networks.head_weights)) == (expected_counts, head_count)


def test_ridge_network_has_no_random_features_for_sparse_inputs():
    inputs = scipy.sparse.random_array((60, 30), density=0.2, format="csr", rng=0)
    model = lk.CrowdTeacher(epochs=2).fit(inputs, np.arange(60) % 2)
    assert model._networks.architecture.hidden_widths[-1] == 4
    assert np.isfinite(model.predict_proba(inputs)).all()
