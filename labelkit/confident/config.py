"""Hyperparameters of confident learning. Numerical tolerances and resource limits are beside their code."""

from dataclasses import dataclass, field

from labelkit.confident.result import MIN_FLAG_PROBABILITY


@dataclass(frozen=True, kw_only=True)
class ConfidentConfig:
    """Hyperparameters of the "auto" method and of the proof of noise.

    A correction is a field whose `metadata["disabled"]` value turns it off.
    """

    # The noise model, in auto.py.
    anchor_proportion: float = 0.15  # the most certain items of each class, which estimate its noise
    # In items per class: the prior of the noise matrix toward the joint.
    joint_prior_strength: float = field(default=50.0, metadata={"disabled": 1e-3})
    log_probability_offset: float = 1e-3
    unmixed_probability_offset: float = 0.02
    weight_penalty: float = 0.02  # L2, on the score weights, and on the biases with unmixing
    bias_penalty_without_unmixing: float = field(default=10.0, metadata={"disabled": 0.02})
    # Unmixing costs class_count² per item, and needs many items per class.
    max_unmixing_class_count: int = field(default=60, metadata={"disabled": 0})
    refits_noise_matrix: bool = field(default=True, metadata={"disabled": False})
    # A class whose mean probability exceeds its prior by this factor triggers the prior shift correction.
    max_prior_ratio: float = field(default=1.5, metadata={"disabled": 1e9})
    # The factor by which the model may overstate the probability of a given label.
    max_miscalibration_ratio: float = field(default=10.0, metadata={"disabled": 1e9})
    # The highest error probability in a class where overlap could explain the labels as well as noise.
    max_unproven_error_probability: float = field(default=0.85, metadata={"disabled": 1.0})
    min_flag_probability: float = MIN_FLAG_PROBABILITY
    max_threshold_iterations: int = field(default=8, metadata={"disabled": 0})

    # The proof of noise, in error_range.py.
    min_proven_error_rate: float = 0.01  # a lower bound below this justifies no change
    # A class counts as noisy if its expected errors reach this proportion of (proven errors / class_count).
    min_class_error_ratio: float = field(default=0.25, metadata={"disabled": 0.0})
    max_log_likelihood_drop: float = 3.0  # curves within this of the best form a one-sided 99% interval
    # A strict proof, required to drop a user's rows, also rules out outcomes that are inherently random.
    is_strict: bool = field(default=True, metadata={"disabled": False})
    # A flexible model ranks its most certain items partly at random, which flattens their curve.
    strict_log_likelihood_drop: float = field(default=6.0, metadata={"disabled": 3.0})
    # The model's own error rate on the plateau, as a proportion of its error rate off the plateau.
    plateau_model_error_ratio: float = field(default=1 / 3, metadata={"disabled": 0.0})
    # With fewer distinct predictions in the more certain half, a flat curve only shows a coarse model.
    min_distinct_predictions: int = field(default=50, metadata={"disabled": 0})
    # Agreement that falls by this z-score in the top quintile shows outliers, and voids the proof.
    top_quintile_drop_z_score: float = field(default=3.0, metadata={"disabled": 1e9})
    min_class_items: int = field(default=50, metadata={"disabled": 10**9})  # for a proof within one class
    min_rise_proportion: float = 0.8  # a plateau is early if the median item has made this much of the rise
    # Above this rate, two classes may just occupy the same region.
    max_class_noise_rate: float = field(default=1 / 3, metadata={"disabled": 1.0})


DEFAULT_CONFIG = ConfidentConfig()
