"""Annotators who choose among classes: quality with an interval, the worst class, and a verdict."""

from functools import partial

import numpy as np
import pandas as pd
from scipy.special import betaincinv

from labelkit.consensus.annotators.config import VerdictThresholds
from labelkit.consensus.annotators.verdicts import VerdictRule, apply_verdict_rules
from labelkit.consensus.auto.accuracy_model import AccuracyModel
from labelkit.consensus.auto.method import AutoEstimate
from labelkit.core.arrays import EPSILON, FloatArray
from labelkit.stats.sampling import Interval

CHOICE_THRESHOLDS = VerdictThresholds(
    max_chance_informedness=0.15, max_spammer_informedness=0.35, min_weak_deficit=0.1
)
# Interval variance per unit of error covariance, as the consensus may differ from the true classes.
SHARED_ERROR_VARIANCE_FACTOR = 2.0


def assess_annotators(
    estimate: AutoEstimate | None,
    annotators: pd.Index,
    classes: pd.Index,
    thresholds: VerdictThresholds = CHOICE_THRESHOLDS,
) -> pd.DataFrame:
    """Assess each annotator. Quality is balanced accuracy, so that a constant answer scores at chance.

    Args:
        estimate: The fitted default model; None if the votes have no reference.
        annotators: The ids of this batch's annotators.
        classes: The class names, by code.
        thresholds: The limits of the verdict rules.

    Returns:
        By annotator: quality and accuracy with intervals, `worst_class`, `verdict` and `reason`.
    """
    if estimate is None:
        unknown = Interval(*np.full((3, len(annotators)), np.nan))
        unassessed = {
            "worst_class": None,
            "verdict": "unknown",
            "reason": "No other votes, gold labels or model predictions to compare their votes with.",
        }
        return pd.DataFrame(
            unknown.to_columns("quality") | unknown.to_columns("accuracy") | unassessed, annotators
        )
    model, corroborated_counts = estimate.annotators[0], estimate.history.corroborated_counts
    skills, shared_variance = model.skills, SHARED_ERROR_VARIANCE_FACTOR * estimate.average.covariance
    reliability = np.clip(corroborated_counts / (model.vote_counts + EPSILON), 0, 1)
    compute_interval = partial(
        _compute_beta_interval, reliability=reliability, prior_strength=model.config.skill_prior_strength
    )
    quality = compute_interval(skills.quality, skills.effective_vote_counts, shared_variance=shared_variance)
    accuracy = compute_interval(skills.accuracy, model.vote_counts, shared_variance=shared_variance)
    # A shared error shifts all annotators equally, so verdicts exclude its variance.
    within_crowd = compute_interval(skills.quality, skills.effective_vote_counts, shared_variance=0.0)
    worst_class = pd.Series(classes.take(skills.worst_class), dtype=object)
    columns = {
        **quality.to_columns("quality"),
        **accuracy.to_columns("accuracy"),
        "worst_class": worst_class.where(
            (corroborated_counts >= thresholds.min_comparable_votes) & (skills.worst_class >= 0)
        ),
        **apply_verdict_rules(_build_verdict_rules(estimate, within_crowd, thresholds), skills.quality),
    }
    return pd.DataFrame(columns).head(len(annotators)).set_axis(annotators)


def _compute_beta_interval(
    value: FloatArray,
    vote_counts: FloatArray,
    reliability: FloatArray,
    prior_strength: float,
    shared_variance: float,
) -> Interval:
    """Compute Beta quantiles, widened for the uncertainty of the true classes and for correlated errors.

    They miss the true value for about a quarter of real annotators, so no output calls them a 95% interval.
    """
    variance = value * (1 - value)
    # A noisy reference adds variance even for a perfect annotator.
    vote_variance = variance + (1 - reliability) * (0.25 - variance)
    sample_size = np.maximum(vote_counts, 0) * reliability * variance / vote_variance + prior_strength / 2
    sample_size = 1 / (1 / sample_size + shared_variance)
    low, high = (
        betaincinv(value * sample_size + 0.5, (1 - value) * sample_size + 0.5, level)
        for level in (0.025, 0.975)
    )
    return Interval(value, np.minimum(low, value), np.maximum(high, value))


def _estimate_max_quality(model: AccuracyModel, thresholds: VerdictThresholds) -> FloatArray:
    """Estimate quality from kappa on the labeled items, which credits an annotator who abstains selectively."""
    columns, chance = model.columns, 1 / model.columns.class_count
    label_counts, class_votes = (
        model.counts.sum(axis=1),
        columns.sum_confusion_counts(model.counts).sum(axis=1),
    )
    chance_correct = (
        columns.annotator_indicator
        @ (label_counts * class_votes[columns.label])
        / (class_votes.sum() + EPSILON)
    )
    kappa = (model.correct_counts - chance_correct) / (
        model.vote_counts - chance_correct + model.config.skill_prior_strength
    )
    is_informative = kappa >= thresholds.max_spammer_informedness
    return np.where(is_informative, chance + (1 - chance) * kappa, model.skills.quality)


def _build_verdict_rules(
    estimate: AutoEstimate, quality: Interval, thresholds: VerdictThresholds
) -> list[VerdictRule]:
    """Build the rules for `apply_verdict_rules`, in order of precedence.

    The verdicts "spammer" and "adversarial" must hold under every fit in `estimate.annotators`. After a correction
    from a random sample, that list has one fit.
    """
    model = estimate.annotators[0]
    chance = 1 / model.columns.class_count
    max_quality = np.max([_estimate_max_quality(other, thresholds) for other in estimate.annotators], axis=0)
    informedness, low, high, max_informedness = (
        (rate - chance) / (1 - chance) for rate in (*quality, max_quality)
    )
    crowd_quality = float(
        np.average(
            quality.value,
            weights=model.vote_counts * (informedness > thresholds.max_chance_informedness) + EPSILON,
        )
    )
    description = "Estimated balanced accuracy is {quality:.0%}"
    comparison = f"{description}, against a crowd average of {crowd_quality:.0%}."
    is_uninformative = (informedness < thresholds.max_chance_informedness) & (
        high < thresholds.max_spammer_informedness
    )
    return [
        VerdictRule(
            not estimate.is_assessable,
            "unknown",
            "No item has two votes, and the model is too inaccurate to estimate annotator quality.",
        ),
        VerdictRule(
            model.labeling_functions.is_labeling_function,
            "unknown",
            "A labeling function: it votes for one class or abstains, so balanced accuracy does not apply.",
        ),
        VerdictRule(
            estimate.history.corroborated_counts < thresholds.min_comparable_votes,
            "unknown",
            "Too few of their votes can be compared with other votes or gold labels.",
        ),
        VerdictRule(
            is_uninformative & (max_informedness >= thresholds.max_spammer_informedness),
            "unknown",
            "The fitted annotator models disagree on whether their votes are better than chance.",
        ),
        VerdictRule(
            (high < 0) & (max_quality < thresholds.max_adversarial_quality_ratio * chance),
            "adversarial",
            f"{description}, below the chance level of {chance:.0%}; they may have the labels reversed.",
        ),
        VerdictRule(
            is_uninformative,
            "spammer",
            f"{description}; random or constant answers score {chance:.0%}.",
        ),
        VerdictRule(
            (quality.high < crowd_quality) & (quality.value < crowd_quality - thresholds.min_weak_deficit),
            "weak",
            comparison,
        ),
        VerdictRule(
            (informedness >= thresholds.min_good_informedness)
            & (low > 0)
            & (quality.value >= crowd_quality - thresholds.min_weak_deficit),
            "good",
            comparison,
        ),
        VerdictRule(
            high < thresholds.max_weak_informedness,
            "weak",
            f"{description}; the chance level is {chance:.0%}.",
        ),
        VerdictRule(True, "unknown", "Too few votes to distinguish good from weak."),
    ]
