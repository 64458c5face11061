"""Hyperparameters of the consensus of spans and boxes."""

from dataclasses import dataclass, field


@dataclass(frozen=True, kw_only=True)
class RegionConfig:
    """A prior's strength is a number of pseudo-observations at the crowd's mean."""

    min_iterations: int = 8  # existence may settle before the classes and the boundaries
    max_iterations: int = 50
    tolerance: float = 1e-3  # of the mean change in a cluster's existence probability
    # The similarity of two marks is their IoU, times this if their classes differ.
    other_class_similarity: float = 0.7
    prior_strength: float = 5.0
    default_accuracy: float = (
        0.8  # the prior mean of the crowd's recall, and of its class and boundary accuracy
    )
    default_false_positive_rate: float = 0.05
    # Where true regions are rare, EM would otherwise take the spurious marks for regions that most annotators miss.
    min_crowd_recall: float = field(default=0.7, metadata={"disabled": 1e-6})
    # That recall bounds the number of true singletons. A singleton is exempt if the annotators who did not mark it
    # have a lower mean recall than this.
    min_peer_recall: float = field(default=0.6, metadata={"disabled": 1.0})
    # Tempering moves a posterior toward the proportion of clusters that are true, or this if that is higher.
    max_base_rate: float = 0.6
    # Sites that nobody marked are not observed. This many per cluster count as correct rejections.
    unmarked_sites_per_cluster: float = 2.0
    # Annotators err on the same regions, so n votes weigh as n / (1 + correlation × (n - 1)).
    error_correlation: float = field(default=0.15, metadata={"disabled": 0.0})
    # Two votes that differ do not show who erred, and EM would pick a side. So the rates are estimated from a mix of
    # the posterior and the vote proportion, whose weight is this / (n - 1)² in an item with n votes.
    vote_shrinkage: float = field(default=0.8, metadata={"disabled": 0.0})
    # The next two calibrate the certainty, and do not affect the fit. They apply in full where `estimate_dependence`
    # finds `crowd_pair_correlation`, and not at all where it finds none.
    existence_temperature: float = field(default=2.0, metadata={"disabled": 1.0})
    shared_error_proportion: float = field(default=0.4, metadata={"disabled": 0.0})  # of a mark's error rate
    crowd_pair_correlation: float = 0.2
    default_dependence: float = 0.7
    dependence_prior_strength: float = 30.0
    min_certainty: float = 0.2
    within_vote_correlation: float = 0.1  # of the errors in one vote, for the range of an annotator's quality

    # Spans
    wrong_boundary_count: float = 2.0  # the number of positions over which boundary errors spread
    context_prior_strength: float = 2.0
    context_ridge: float = 5.0
    min_context_wald_statistic: float = 20.0  # about the 0.1% level of chi-squared, for five coefficients
    class_context_weight: float = field(default=0.5, metadata={"disabled": 0.0})

    # Boxes
    degrees_of_freedom: float = field(default=5.0, metadata={"disabled": 1e6})  # of an edge's Student-t error
    precision_prior_strength: float = field(default=2.0, metadata={"disabled": 1e6})
    default_edge_error: float = 0.05  # relative to the box
    # At this standard error of the edges, relative to the box, IoU with the true box is as often below 0.5 as above.
    critical_edge_error: float = 0.2
