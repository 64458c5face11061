"""The hyperparameters of the cleaning of numbers."""

from dataclasses import dataclass, field

from labelkit.correction.config import CorrectionConfig


@dataclass(frozen=True, kw_only=True)
class RegressorConfig:
    """Hyperparameters of `OutOfFoldRegressor`.

    Attributes:
        huber_threshold: Training targets are clipped to this many robust deviations from a first fit.
        ridge_penalties: The linear model's candidates, relative to the mean squared row norm.
    """

    huber_threshold: float = 2.5
    ridge_penalties: tuple[float, ...] = (0.03, 3.0)
    boosting_iteration_count: int = 40
    boosting_learning_rate: float = 0.2
    boosting_leaf_count: int = 16


@dataclass(frozen=True, kw_only=True)
class NumberConfig:
    """One setting serves all data. A deviation is a residual in units of its local scale.

    Attributes:
        min_row_count: With fewer labels, no model is fitted.
        max_sentinel_proportion: A more frequent value is never a sentinel.
        max_zero_proportion: Likewise for 0, which is often a true value.
        max_repaired_zero_proportion: A more frequent 0 is an ambiguous sentinel, however isolated it is.
        sentinel_probabilities: The error probability of an ambiguous sentinel, and of an isolated one.
        min_transform_gain: The log likelihood per row by which a transform must beat the identity.
        scale_dead_zone: Local scales within this factor of the overall scale are not distinguished from it.
        degrees_of_freedom: Candidates for the Student-t distribution of the deviations of correct labels.
        min_entry_error_deviation: Only labels that deviate by more are tested for a data entry error.
        min_repair_deviation: The policy "auto" repairs a data entry error that deviates by at least this much,
        min_repair_probability: and is at least this probable.
        max_ordinary_probability: The largest error probability of a label that the mixture takes as correct.
        min_exact_proportion: If this proportion of the random sample equals its gold, any difference is an error.
        max_gold_deviation: The correction clips the differences between gold and given labels to this deviation.
        max_gain_p_value: The correction is applied if its held-out gain and rank correlation both reach this level.
        min_change_variance: The least variance of a replaced label's error, relative to its squared change.
        correction: Its smallest variances are near 0, since noise in numbers often has no systematic part.
    """

    min_row_count: int = 10
    max_sentinel_proportion: float = 0.4
    max_zero_proportion: float = 0.15
    max_repaired_zero_proportion: float = 0.01
    sentinel_probabilities: tuple[float, float] = (0.7, 0.999)
    min_transform_gain: float = 0.1
    scale_dead_zone: float = 1.4
    degrees_of_freedom: tuple[float, ...] = (4.0, 8.0, 30.0)
    min_entry_error_deviation: float = 2.5
    min_repair_deviation: float = 4.0
    min_repair_probability: float = 0.9
    max_ordinary_probability: float = 0.15
    min_exact_proportion: float = 0.6
    max_gold_deviation: float = 8.0
    max_gain_p_value: float = 0.05
    min_change_variance: float = 0.1
    regressor: RegressorConfig = field(default_factory=RegressorConfig)
    correction: CorrectionConfig = field(
        default_factory=lambda: CorrectionConfig(
            probability_variances=(0.001, 0.1), feature_variances=(0.002, 0.1, 3.0), noise_variances=(1.0,)
        )
    )
