import pytest
from scipy import stats

from labelkit.stats.z_scores import compute_paired_p_value


def test_paired_p_value_equals_scipy(rng):
    differences = rng.normal(0.3, 1, 13)
    expected = stats.ttest_1samp(differences, 0, alternative="greater").pvalue
    assert compute_paired_p_value(differences) == pytest.approx(expected)
