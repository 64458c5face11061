"""The hyperparameters of `aggregate_multilabel`."""

from dataclasses import dataclass, field
from math import inf


@dataclass(frozen=True, kw_only=True)
class MultilabelConfig:
    """A field with `metadata["disabled"]` is a correction, which that value turns off."""

    max_iterations: int = 300
    convergence_tolerance: float = 5e-4
    min_prior_strength: float = 5.0
    max_prior_strength: float = 25.0
    """Bounds on the weight, in votes, of the pooled rate in that of one class or one annotator."""
    max_cardinality_iterations: int = field(default=5, metadata={"disabled": 0})
    """EM iterations for the prior on the number of labels per item."""
    cardinality_prior_strength: float = 50.0
    """The weight, in items, of independent classes in that prior."""
    max_cardinality: int = 6
    """Larger numbers of labels share one prior weight."""
    use_assignment_rates: bool = field(default=True, metadata={"disabled": False})
    """See `MultilabelParameters`."""
    use_error_correlation: bool = field(default=True, metadata={"disabled": False})
    """See `correct_for_shared_errors`."""
    merge_duplicates: bool = field(default=True, metadata={"disabled": False})
    """Give annotators whose answers are near copies one vote."""

    min_correlation: float = field(default=0.12, metadata={"disabled": -inf})
    """With the peers, for an annotator to be identified."""
    prior_cell_count: float = 100.0
    """The weight, in (item, class) cells, of the pooled correlation in an annotator's."""
    min_gold_count: int = 20
    """Gold label sets that identify an annotator."""
    min_default_rates: tuple[float, float] = field(default=(0.5, 0.75), metadata={"disabled": (1.0, 1.0)})
    """Of positive labels against the peers, from which a class is the default of a weak annotator, and of any."""
    weak_correlation_ratio: float = field(default=0.7, metadata={"disabled": 0.0})
    """To the pooled correlation, below which an annotator is weak."""
    prior_true_positive_rates: tuple[float, float] = (0.55, 0.8)
    """For items with up to two votes, and with more."""
    prior_positive_counts: tuple[float, float] = field(
        default=(40.0, 15.0), metadata={"disabled": (0.0, 0.0)}
    )
    """The weights of those rates, in votes, over all annotators."""
    unidentified_positive_count: float = field(default=20.0, metadata={"disabled": 0.0})
    """Their further weight in each annotator whose items are all unidentified."""
    margin_factor: float = field(default=1.5, metadata={"disabled": 0.0})
    """The standard error of a probability, times the square root of the number of agreeing positive labels."""
    tie_margin: float = field(default=0.01, metadata={"disabled": 0.0})
    """The lead that breaks a tie on an unidentified item. See `MultilabelShrinkage.tie_weights`."""

    min_feature_z_score: float = 3.0
    """Of the slope of held-out probabilities on their predictions, up to which a class ignores the features."""
    feature_iterations: int = 12
    feature_l2_penalty: float = 1.0


DEFAULT_CONFIG = MultilabelConfig()
