"""Hyperparameters of `plan_votes`."""

from dataclasses import dataclass

DEFAULT_MIN_GAIN = 0.01


@dataclass(frozen=True, kw_only=True)
class PlanningConfig:
    """Hyperparameters of the assignment.

    Skill is estimated from agreement, so unrestricted routing is a feedback loop: two annotators who give the same
    constant answer agree, receive every item, and are never contradicted. The first two fields prevent that.

    Attributes:
        max_load_ratio: An annotator's maximum load, relative to their load under uniform assignment.
        overlap_vote_count: The number of an item's first votes that go to random annotators.
        trial_vote_count: An annotator with fewer votes is on trial.
        trial_interval: At most one vote in this many is a trial.
        repeat_discount: The factor on an item's gain for each vote that the plan already gives it.
    """

    max_load_ratio: float = 2.0
    overlap_vote_count: int = 2
    trial_vote_count: int = 20
    trial_interval: int = 10
    repeat_discount: float = 0.5
