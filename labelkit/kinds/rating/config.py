"""The hyperparameters of `aggregate_ratings`."""

from dataclasses import dataclass, field
from math import inf


@dataclass(frozen=True, kw_only=True)
class RatingConfig:
    """A field with `metadata["disabled"]` is a correction, which that value turns off. Ratings are standardized."""

    max_iterations: int = 100
    convergence_tolerance: float = 5e-4
    prior_vote_count: float = 8.0
    """The weight, in votes, of the pooled noise variance in a rater's."""
    initial_prior_variance: float = 0.2**2
    """Of the raters' offsets and scales."""
    prior_annotator_count: float = 2.0
    """The weight, in raters, of `initial_prior_variance`."""
    use_coefficient_variance: bool = field(default=True, metadata={"disabled": False})
    """Add the uncertainty of a rater's offset and scale to their noise."""
    merge_duplicates: bool = field(default=True, metadata={"disabled": False})
    """Give raters whose ratings are near copies one vote."""

    normal_degrees_of_freedom: float = 30.0
    censored_degrees_of_freedom: float = 6.0
    heavy_tail_degrees_of_freedom: float = 3.0
    max_normal_kurtosis: float = field(default=3.6, metadata={"disabled": inf})
    """Of the residuals of continuous ratings. Above it, the noise has heavy tails."""
    min_censored_proportion: float = field(default=0.1, metadata={"disabled": inf})
    """Of ratings at the ends of the scale, above which heavy tails would treat all others as outliers."""

    design_prior_vote_count: float = 10.0
    """The weight, in votes, of the pooled peer correlation in a rater's."""
    max_design_z_score: float = 3.0
    """Ratings are clipped to this for the peer correlations."""
    peer_weight_iterations: int = field(default=2, metadata={"disabled": 0})
    """Passes that weight peers by their own correlation, so that spammers do not lower that of others."""
    min_peer_weight: float = 0.01
    min_correlation: float = field(default=0.35, metadata={"disabled": -inf})
    """With the peers, for a rater to be identified."""
    min_gold_count: int = 20
    """Gold ratings that identify a rater."""
    use_assignment_means: bool = field(default=True, metadata={"disabled": False})
    """See `RatingDesign.assignment_means`."""
    min_leaf_proportion: float = field(default=0.8, metadata={"disabled": inf})
    """Of a rater's votes beside one single peer, from which that peer can be a hub. See `RatingDesign`."""

    prior_item_count: int = 3
    """The weight, in items, of the identity in the transform from plain means to scores."""
    min_reliability: float = field(default=0.25, metadata={"disabled": -inf})
    """Of the model's scores. Below it they are mostly their prior, and plain means replace them."""
    min_identified_proportion: float = field(default=0.75, metadata={"disabled": 0.0})
    """Of the items. Below it, plain means replace all scores, so that they stay comparable."""
    min_correction: float = field(default=0.5, metadata={"disabled": 0.0})
    """In intervals between possible means. A smaller correction would order equal means by noise."""
    keep_scale_ends: bool = field(default=True, metadata={"disabled": False})
    """Give an item whose ratings are all at one end of the scale that score."""

    huber_z_score: float = 3.0
    """Residuals of the regression on random gold are clipped to this."""
    max_verdict_z_score: float = 4.0
    """A rater's ratings are clipped to this for the verdict, so that one typo cannot decide it."""
    flag_probability: float = 0.2
    """Of a large error, from which an item is flagged."""
    min_feature_z_score: float = 3.0
    """Of the slope of held-out scores on their predictions, up to which the features are not used."""
    min_residual_proportion: float = 0.1
    """Of the scores' variance, which neither the features nor the prior can explain."""


DEFAULT_CONFIG = RatingConfig()
