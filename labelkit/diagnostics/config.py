"""Hyperparameters and decision thresholds of the diagnostics."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class DuplicateConfig:
    """Thresholds of near-duplicate detection. Distance ratios are relative to the k-th neighbor."""

    max_distance_ratio: float = 0.3
    max_false_positive_rate: float = 0.002  # the proportion of rows with a near duplicate by chance
    # A row whose k-th neighbor is nearer than this proportion of the median is in a cluster of duplicates.
    dense_cluster_distance_ratio: float = 0.02


@dataclass(frozen=True, kw_only=True)
class OutlierConfig:
    """The fence on log distances is upper + fence_multiplier × (upper − median), for the upper quantile."""

    upper_quantile: float = 0.9
    fence_multiplier: float = 2.5
    min_score: float = 1.15


@dataclass(frozen=True, kw_only=True)
class SliceConfig:
    """Hyperparameters of the slice search and of its significance test."""

    max_condition_count: int = 3
    beam_width: int = 12
    condition_penalty: float = 8.0  # in z²; about the gain of the best of many uninformative conditions
    min_rows: int = 15  # in the searched half
    min_proportion: float = 0.002
    max_slice_count: int = 8
    significance_level: float = 0.05


@dataclass(frozen=True, kw_only=True)
class CurveConfig:
    """Hyperparameters of measuring and extrapolating a learning curve."""

    size_count: int = 6
    size_ratio: float = 16  # the largest training size over the smallest
    min_size: int = 20
    fold_count: int = 5
    max_extrapolation_factor: int = 100  # relative to the largest training size
    bootstrap_sample_count: int = 200


DEFAULT_DUPLICATE_CONFIG = DuplicateConfig()
DEFAULT_OUTLIER_CONFIG = OutlierConfig()
DEFAULT_SLICE_CONFIG = SliceConfig()
DEFAULT_CURVE_CONFIG = CurveConfig()
