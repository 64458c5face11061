import numpy as np
from sklearn.preprocessing import StandardScaler

from labelkit.models.scaling import ColumnStatistics, standardize_columns


def test_standardization_matches_scikit_learn_across_blocks(rng, monkeypatch):
    monkeypatch.setattr("labelkit.core.partitions.MAX_PARTITION_CELLS", 64)
    matrix = np.c_[rng.normal(1e9, 1, 99), np.full(99, 0.1), rng.integers(9, size=99), rng.normal(size=99)]
    matrix[90:, 2], matrix[0, 3], matrix[98, 3] = np.nan, -np.inf, 1e3
    finite = np.where(np.isfinite(matrix), matrix, np.nan)
    statistics, scaler = ColumnStatistics.from_matrix(matrix), StandardScaler().fit(finite)
    np.testing.assert_allclose([statistics.means, statistics.scales], [scaler.mean_, scaler.scale_])
    assert statistics.is_integer.tolist() == [False, False, True, False]
    np.testing.assert_allclose(
        standardize_columns(matrix, statistics.means, statistics.scales, 5, statistics.has_missing),
        np.c_[np.nan_to_num(scaler.transform(finite)).clip(-5, 5), np.isnan(finite[:, 2:])],
        atol=1e-5,
    )
