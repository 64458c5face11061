"""The hyperparameters of the correction."""

from dataclasses import dataclass


@dataclass(frozen=True)
class CorrectionConfig:
    """One setting serves all data. docs/methods.md states the model.

    Attributes:
        min_gold_count: With fewer gold labels, nothing is fitted.
        blend_prior_strength: The ridge penalty that holds the blend weights at their prior values.
        vote_feature_scale: The root mean square norm of an item's one-hot votes, as a block of features.
        probability_variances: Candidate prior variances of the residual that depends on the models' probabilities.
        feature_variances: Candidate prior variances of the residual that depends on the features.
        noise_variances: Candidate variances of the residual that nothing predicts.
        max_evidence_dimensions: The marginal likelihood counts at most this many classes as independent outputs.
        min_gain_z_score: The lead over a constant error rate, in standard errors, at which labels are changed.
        max_selected_error_rate: Selected gold with more errors than this is a list of corrections, and is left out.
        max_selection_z_score: Selected gold is left out if it harms the fit on the random sample by this much.
        calibration_prior_strength: The weight, in gold labels, of the prior on the calibration parameters.
    """

    min_gold_count: int = 10
    blend_prior_strength: float = 2.0
    vote_feature_scale: float = 0.4
    probability_variances: tuple[float, ...] = (0.03, 0.3)
    feature_variances: tuple[float, ...] = (0.3, 1.5, 6.0)
    noise_variances: tuple[float, ...] = (0.5, 1.5, 5.0)
    max_evidence_dimensions: int = 3
    min_gain_z_score: float = 0.5
    max_selected_error_rate: float = 0.85
    max_selection_z_score: float = 1.5
    calibration_prior_strength: float = 2.0
