"""The hyperparameters of cleaning regions."""

from dataclasses import dataclass, field

from labelkit.correction.config import CorrectionConfig


@dataclass(frozen=True, kw_only=True)
class RegionCleaningConfig:
    """One setting serves spans and boxes. docs/methods.md states the model.

    Attributes:
        score_bin_count: The quantile bins in which the match rate of the predictions is measured.
        label_error_rate: Added to the rate of conflicts with confident predictions, which cover the easy regions.
        model_error_rate: The proportion of its most confident predictions that even a good model gets wrong.
        unmatched_error_weight: That proportion grows by this much times the odds that a given region has no match.
        unscored_error_factor: Without scores that are probabilities, it grows by this much times the conflict rate.
        score_weight: The weight of a prediction's match log odds as evidence that its region is right.
        unmatched_log_odds: The match log odds that stand for a given region that no prediction matches.
        spurious_offset: The log odds that such a region is wrong, relative to a most confident prediction's.
        rival_support_weight: The weight of a matching prediction against another prediction in its place.
        iou_weight: The log odds of an error per unit of 1 - IoU with the matching prediction.
        boundary_offset: The log odds of a rival with other boundaries, relative to one with only another class.
        context_weight: The log odds of an error if all other evidence in the data, such as equal phrases, agrees.
        item_weight: The exponent of 1 + the item's other expected errors, by which the odds are multiplied.
        min_rival_iou: The IoU from which a prediction can replace a given region that has no match.
        max_distinct_iou: Where regions may overlap, two with a higher IoU are alternatives for one object.
        max_flat_overlap_proportion: If fewer given spans overlap another, overlapping spans are alternatives.
        min_predicted_proportion: If fewer items with regions have predictions, the model did not see the others.
        min_tagger_recall: A default model that matches a lower proportion of the given regions is not used.
        duplicate_probability: The error probability of a region that nearly repeats another.
        unassessed_error_rate: The prior error rate per region without a model, which orders the items to check.
        min_flag_probability: Regions are flagged from this error probability.
        min_listed_probability: Regions are listed from this error probability.
        min_listed_spurious_probability: Likewise as spurious, which any region that the model confirms may be.
        min_gain_z_score: The gain on the random sample, in standard errors, from which flagged edits are applied.
        correction: The safeguards for learning from gold labels.
    """

    score_bin_count: int = 20
    label_error_rate: float = 0.02
    model_error_rate: float = 0.03
    unmatched_error_weight: float = field(default=0.3, metadata={"disabled": 0.0})
    unscored_error_factor: float = 2.0
    score_weight: float = 0.6
    unmatched_log_odds: float = -4.0
    spurious_offset: float = -1.0
    rival_support_weight: float = 0.3
    iou_weight: float = field(default=2.0, metadata={"disabled": 0.0})
    boundary_offset: float = field(default=-0.5, metadata={"disabled": 0.0})
    context_weight: float = field(default=1.0, metadata={"disabled": 0.0})
    item_weight: float = field(default=0.7, metadata={"disabled": 0.0})
    min_rival_iou: float = 0.2
    max_distinct_iou: float = 0.5
    max_flat_overlap_proportion: float = 0.01
    min_predicted_proportion: float = 0.5
    min_tagger_recall: float = 0.33
    duplicate_probability: float = 0.8
    unassessed_error_rate: float = 0.02
    min_flag_probability: float = 0.5
    min_listed_probability: float = 0.001
    min_listed_spurious_probability: float = 0.01
    min_gain_z_score: float = 1.5
    correction: CorrectionConfig = field(default_factory=CorrectionConfig)
