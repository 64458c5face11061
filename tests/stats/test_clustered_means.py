import numpy as np
import pytest
from scipy import stats

from labelkit.stats.clustered_means import ClusteredMeans, IntervalConfig, ScoreRows
from labelkit.stats.sampling import SampleSums

FIRST, SECOND, Z_SCORE = np.array([0]), np.array([1]), stats.norm.ppf(0.975)


def estimate_means(predictions, values, bounds=(0, 1), **config):
    """Estimate from arrays of shape (prompt_count, system_count, output_count)."""
    prompt, system, _ = np.indices(predictions.shape).reshape(3, -1)
    rows = ScoreRows(
        np.arange(len(prompt)), system, prompt, predictions.ravel(), values.ravel(), ~np.isnan(values.ravel())
    )
    return ClusteredMeans.from_rows(rows, bounds, 1.0, IntervalConfig(**config))


def test_contrast_equals_paired_t_interval_of_prompt_means_when_all_rows_have_gold():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(12, 2, 5)) + rng.normal(size=(12, 2, 1)) + 3 * rng.normal(size=(12, 1, 1))
    _, low, high = (
        estimate_means(values, values, (-20, 20), min_error_count=0)
        .compute_contrasts(FIRST, SECOND, Z_SCORE)
        .interval
    )
    expected = stats.ttest_rel(*values.mean(axis=2).T).confidence_interval()
    assert [low[0], high[0]] == pytest.approx(list(expected))


def test_interval_matches_ppi_formula_when_sample_is_large():
    rng = np.random.default_rng(0)
    truth = 1.0 * (rng.random((20_000, 1, 1)) < 0.6)
    predictions = np.abs(truth - (rng.random(truth.shape) < 0.1))
    y, f, unlabeled = truth.ravel()[:2000], predictions.ravel()[:2000], predictions.ravel()[2000:]
    weight = np.cov(y, f)[0, 1] / f.var() * 0.9
    value = y.mean() + weight * (unlabeled.mean() - f.mean())
    margin = Z_SCORE * np.sqrt((y - weight * f).var() / 2000 + weight**2 * unlabeled.var() / 18_000)
    truth[2000:] = np.nan
    interval = estimate_means(predictions, truth).compute_intervals()
    assert np.ravel(interval) == pytest.approx([value, value - margin, value + margin], abs=5e-4)


def test_interval_matches_spot_check_when_items_are_independent_and_mostly_unsampled():
    rng = np.random.default_rng(0)
    truth = 1.0 * (rng.random(20_000) < 0.6)
    predictions, is_sampled = np.abs(truth - (rng.random(20_000) < 0.15)), np.arange(20_000) < 200
    expected = SampleSums.from_values(truth, predictions, is_sampled, is_sampled).estimate_mean()
    values = np.where(is_sampled, truth, np.nan)
    interval = estimate_means(predictions[:, None, None], values[:, None, None]).compute_intervals()
    assert interval.value[0] == pytest.approx(expected.value)
    assert np.ravel(interval) == pytest.approx(np.ravel(expected), abs=0.002)


def estimate_with_overrated_outputs(error_count, **config):
    """Return the difference of equal opinions, where `error_count` of the first system's 100 checks fail."""
    predictions = np.tile([0.0, 1.0], 10_000).reshape(-1, 1, 1).repeat(2, axis=1)
    values = np.where(np.arange(20_000)[:, None, None] < 100, predictions, np.nan)
    values[1 : 2 * error_count : 2, 0] = 0
    return estimate_means(predictions, values, **config).compute_contrasts(FIRST, SECOND, Z_SCORE).interval


def test_contrast_allows_for_unseen_errors_when_sample_has_none():
    assert estimate_with_overrated_outputs(0).high[0] > 0.025
    assert estimate_with_overrated_outputs(0, min_error_count=0).high[0] < 0.001


def test_contrast_extends_toward_more_errors_when_all_have_one_direction():
    value, low, high = np.ravel(estimate_with_overrated_outputs(4))
    assert value - low > 1.2 * (high - value)
