"""Decision thresholds of the annotator assessments.

Informedness is accuracy rescaled to 0 for guessing and 1 for no errors.
"""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class VerdictThresholds:
    """Thresholds of the verdict rules. The defaults are those of `assign_verdicts`."""

    min_comparable_votes: float = 5
    max_chance_informedness: float = 0.2  # a spammer's estimate is below it
    max_spammer_informedness: float = 0.4  # a spammer's upper bound is below it
    min_good_informedness: float = 0.3
    min_weak_deficit: float = 0.2  # below the crowd's mean: in informedness, or for classes in quality
    # Used only for classes.
    max_weak_informedness: float = 0.6  # the upper bound below which an annotator who is not good is weak
    max_adversarial_quality_ratio: float = 0.7  # quality over that of guessing


@dataclass(frozen=True, kw_only=True)
class CopyingConfig:
    """Thresholds that a pair of annotators must all reach to be reported as copying."""

    min_shared_items: int = 20
    min_copy_rate: float = 0.5
    min_z_score: float = 5.0  # of observed against expected agreement
    min_crowd_z_score: float = 3.0  # of the other annotators' agreement against chance


@dataclass(frozen=True, kw_only=True)
class TrendConfig:
    """Thresholds of the test for a change in accuracy between batches."""

    min_accuracy_change: float = 0.05  # with very many votes, model bias would otherwise be significant
    confirmation_z_score: float = 2.33  # one-sided 1%, for the agreement test that confirms each change
    difficulty_z_score: float = 2.0  # above it, an annotator's earlier items had atypical difficulty
    min_period_votes: float = 0.5  # expected votes in each period
    min_matched_votes: float = 0.25  # sum of the Mantel-Haenszel weights, to report the two accuracies
    min_peer_pair_items: int = 10  # items with at least two peers
    min_peer_informedness: float = 0.05  # the minimum weight of a peer
