"""Hyperparameters of the default classifier."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class EnsembleConfig:
    """Hyperparameters of the base learners, and of the stacking model that combines them."""

    # (gamma, ridge) of each exact kernel. Gamma is in inverse mean squared distances between rows.
    kernel_parameters: tuple[tuple[float, float], ...] = ((0.5, 0.05), (0.5, 0.7), (2.0, 0.3))
    neighbor_counts: tuple[int, ...] = (10, 30)
    forest_tree_count: int = 60
    forest_min_leaf_rows: int = 3
    boosting_iteration_count: int = 25
    boosting_learning_rate: float = 0.3
    boosting_l2_penalty: float = 10
    log_probability_offset: float = 0.02  # added to probabilities before the logarithm

    # L2 penalties of the stacking model.
    weight_penalty: float = 2.0
    bias_penalty_ratio: float = 0.1  # relative to weight_penalty

    # Thresholds of `CrossValidator.can_rank`.
    min_distinct_rows: int = 65
    max_lookup_gain_ratio: float = 0.85  # of the model's accuracy gain over the majority class


DEFAULT_CONFIG = EnsembleConfig()
