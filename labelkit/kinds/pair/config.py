"""Hyperparameters and decision thresholds of the pair model."""

from dataclasses import dataclass, field


@dataclass(frozen=True, kw_only=True)
class PairConfig:
    """A field with `disabled` metadata is a correction, which `benchmarks.pair_ablation` ablates with that value.

    Attributes:
        plain_ridge: The plain model's prior precision of a score, which keeps the score finite.
        score_variance: The initial prior variance of a score.
        bias_variance: The initial prior variance of an annotator's left bias, in squared log odds.
        sharpness_variance: The fixed prior variance of a sharpness, wide enough to include 0 (guessing).
        variance_prior_strength: The weight of an initial prior variance, in candidates or annotators.
        fold_count: The number of annotator folds for the out-of-fold scores.
        round_count: The number of alternations between the scores and the sharpness.
        min_mean_sharpness: The lower bound on the mean by which the sharpness is divided, which may be 0.
        max_side_correction_error: The standard error that fitting a shared left bias may add to a score.
        scale_by_mixing: Weaken the ridge and the annotators' weights where only neighbors in rank are compared.
        estimate_ridge: Estimate the prior precision of a score by empirical Bayes.
        cap_annotator_weights: In the first round, cap each annotator's total weight at the mean.
        marginalize_sharpness: Average the likelihood over the posterior of the sharpness.
        correct_attenuation: Correct the sharpness for noise in the out-of-fold scores.
        enforce_unique_order: Follow the order that acyclic wins imply.
        min_ranking_count: The number of rankings from which an annotator's sharpness weights their votes.
        prior_cluster_count: The weight of the assumption that the votes on a prompt are perfectly correlated.
        max_replaced_votes: The number of votes that one selected gold label replaces.
        correction_variance: The initial prior variance of the additive error that the votes share.
        scale_variance: The initial prior variance of their multiplicative error.
        prior_gold_count: The weight of the assumption that the votes' residuals do not predict gold labels.
        min_gold_votes: From this count, a conclusive verdict on gold labels replaces the model's.
        decisive_gold_votes: From this count, the gold labels replace the model's estimate in any case.
        min_sharpness_precision: Below this precision, an annotator's quality is not reported.
    """

    plain_ridge: float = 0.1
    score_variance: float = 1.0
    bias_variance: float = 0.3**2
    sharpness_variance: float = 2.0
    variance_prior_strength: float = 2.0
    fold_count: int = 4
    round_count: int = field(default=2, metadata={"disabled": 1})
    min_mean_sharpness: float = 0.4
    max_side_correction_error: float = field(default=0.15, metadata={"disabled": 0.0})
    scale_by_mixing: bool = field(default=True, metadata={"disabled": False})
    estimate_ridge: bool = field(default=True, metadata={"disabled": False})
    cap_annotator_weights: bool = field(default=True, metadata={"disabled": False})
    marginalize_sharpness: bool = field(default=True, metadata={"disabled": False})
    correct_attenuation: bool = field(default=True, metadata={"disabled": False})
    enforce_unique_order: bool = field(default=True, metadata={"disabled": False})
    min_ranking_count: int = 10
    prior_cluster_count: float = 3.0
    max_replaced_votes: float = 5.0
    correction_variance: float = 0.3**2
    scale_variance: float = 0.15**2
    prior_gold_count: float = 10.0
    min_gold_votes: int = 10
    decisive_gold_votes: int = 30
    min_sharpness_precision: float = 0.01


DEFAULT_CONFIG = PairConfig()
