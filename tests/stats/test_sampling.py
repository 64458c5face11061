import numpy as np
import pytest

from labelkit.stats.calibration import compute_wilson_interval
from labelkit.stats.sampling import SampleSums


def estimate_mean(values, predicted, sample_indices):
    is_sampled = np.isin(np.arange(len(values)), sample_indices)
    return SampleSums.from_values(values, predicted, is_sampled, is_sampled).estimate_mean()


def test_interval_equals_wilson_when_predictions_are_constant():
    values = np.repeat([1.0, 0.0], [20, 10**6])
    estimate = estimate_mean(values, np.full(len(values), 0.9), np.arange(100))
    np.testing.assert_allclose(estimate, compute_wilson_interval(np.array(20), np.array(100)), atol=1e-4)


def test_estimate_equals_regression_estimate(rng):
    predicted = rng.random(5_000)
    values = 1.0 * (rng.random(5_000) < 0.1 + 0.6 * predicted)
    line = np.polyfit(predicted[:200], values[:200], 1)
    estimate = estimate_mean(values, predicted, np.arange(200))
    assert estimate.value == pytest.approx(np.polyval(line, predicted.mean()))


@pytest.mark.parametrize(("proportion", "error_rate"), [(0.5, 0.02), (0.02, 0.01), (0.3, 0.3), (0.1, 0.5)])
def test_interval_has_nominal_coverage_at_any_prediction_error_rate(proportion, error_rate, rng):
    truth = rng.random(3_000) < proportion
    predicted, is_covered = 1.0 * (truth ^ (rng.random(3_000) < error_rate)), []
    for _ in range(400):
        _, low, high = estimate_mean(1.0 * truth, predicted, rng.permutation(3_000)[:100])
        is_covered.append(low <= truth.mean() <= high)
    assert np.mean(is_covered) > 0.91


@pytest.mark.parametrize(("predicted", "gold_value"), [(0.05, 1.0), (0.9, 0.0)])
def test_estimate_moves_with_sample_size_and_stays_inside_interval(predicted, gold_value):
    values, predictions = np.full(1_000, gold_value), np.full(1_000, predicted)
    small, large = (estimate_mean(values, predictions, np.arange(count)) for count in (3, 300))
    assert small.low + 0.02 < small.value < small.high - 0.02
    assert small.low <= gold_value + 0.01
    assert small.high >= gold_value - 0.01
    assert 0 < abs(small.value - predicted) < abs(large.value - predicted) / 5
