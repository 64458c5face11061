"""The hyperparameters of cleaning label sets."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class NoiseConfig:
    """The model of extra and missing classes without gold labels.

    Attributes:
        weight_penalty: The L2 penalty on the score weights that all classes share.
        class_weight_penalty: The L2 penalty on a class's deviation from those weights.
        prior_noise_ratios: The prior extra rate as a ratio to the prevalence, and missing rate as a ratio to its
            complement.
        max_iterations: Of L-BFGS.
        min_class_rows: A class needs this many rows with it, and without it, to be assessed.
        min_signal_z_score: Of the correlation between a class and its best score, for it to be assessed.
        max_unassessed_error_probability: Of a cell in any other class, which is therefore never flagged.
        overlap_range: The fitted noise rates of a class count fully up to the first overlap, and not at all from
            the second. The overlap is Σ min(p, 1 - p) / Σ p over its true-class probabilities p.
        negative_anchor_proportion: The least likely rows of a class, whose positive labels count as extra.
        positive_anchor_proportion: The most likely cells, as a proportion of the positive labels, whose negative
            labels count as missing.
        min_positive_anchor_count: A lower limit on the number of those cells.
        anchor_prior_strength: The weight, in expected positive labels, of the pooled extra rate in that of a class.
        extra_rate_factor: Real annotators add plausible classes more often than the implausible ones at the anchors.
        max_extra_ratio: The highest extra rate from anchors, as a ratio to the prevalence.
        min_model_probability: The model's probability of a true class is kept this far from 0 and 1.
    """

    weight_penalty: float = 0.1
    class_weight_penalty: float = 10.0
    prior_noise_ratios: tuple[float, float] = (0.3, 0.1)
    max_iterations: int = 60
    min_class_rows: int = 5
    min_signal_z_score: float = 3.0
    max_unassessed_error_probability: float = 0.39
    overlap_range: tuple[float, float] = (0.22, 0.35)
    negative_anchor_proportion: float = 0.4
    positive_anchor_proportion: float = 0.05
    min_positive_anchor_count: int = 30
    anchor_prior_strength: float = 5.0
    extra_rate_factor: float = 1.6
    max_extra_ratio: float = 0.6
    min_model_probability: float = 0.002


@dataclass(frozen=True, kw_only=True)
class CleaningConfig:
    """The decisions on cells, and the correction from gold labels.

    Attributes:
        inclusion_threshold: A class is suggested above this probability, unless its expected F1 would fall.
        f1_gain_margin: The posterior overstates the gain in macro F1 by up to about this much. A smaller expected gain
            must be confirmed on held-out gold labels.
        min_f1_z_score: A larger expected gain is rejected if its held-out z-score is below this.
        min_proven_error_probability: Without a correction, the policy "auto" changes only cells above this.
        weight_penalty: The L2 penalty on the correction's weights that all classes share.
        class_weight_penalty: The L2 penalty on a class's deviation from those weights.
        feature_variances: Candidate prior variances of the part of a cell's logit that depends on the features.
        fold_count: Of the cross-validation on the gold labels.
        max_iterations: Of L-BFGS.
    """

    inclusion_threshold: float = 0.4
    f1_gain_margin: float = 0.04
    min_f1_z_score: float = -1.0
    min_proven_error_probability: float = 0.9
    weight_penalty: float = 0.5
    class_weight_penalty: float = 2.0
    feature_variances: tuple[float, ...] = (1.0, 30.0)
    fold_count: int = 5
    max_iterations: int = 60
