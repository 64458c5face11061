"""Verdicts on annotators, for any kind of answer."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from labelkit.consensus.annotators.config import VerdictThresholds
from labelkit.core.arrays import EPSILON, BoolArray, FloatArray
from labelkit.stats.sampling import Interval

UNINFORMATIVE_VERDICTS = ("adversarial", "spammer")  # at or below chance
POOR_VERDICTS = (*UNINFORMATIVE_VERDICTS, "weak")
QUALITY_AXIS_LABEL = "Estimated quality (range: sampling error only)"
DEFAULT_THRESHOLDS = VerdictThresholds()
MIN_COMPARABLE_VOTES = DEFAULT_THRESHOLDS.min_comparable_votes


class VerdictRule(NamedTuple):
    """A verdict for the annotators where `condition` holds. `reason` is a template that may use `{quality}`."""

    condition: BoolArray | bool
    verdict: str
    reason: str


def apply_verdict_rules(rules: Sequence[VerdictRule], quality: FloatArray) -> dict[str, list[str]]:
    """Assign each annotator the verdict of their first matching rule.

    Args:
        rules: The rules in order of precedence. The last must match every annotator.
        quality: Per annotator, the value of the field `quality` in the rule's reason.

    Returns:
        The columns `verdict` and `reason`, by annotator.
    """
    rule_indices = np.argmax([np.broadcast_to(rule.condition, len(quality)) for rule in rules], axis=0)
    reasons = [
        rules[index].reason.format(quality=value) for index, value in zip(rule_indices, quality, strict=True)
    ]
    return {"verdict": [rules[index].verdict for index in rule_indices], "reason": reasons}


def withhold_verdicts(annotators: pd.DataFrame) -> pd.DataFrame:
    """Replace the verdicts in the table `annotators`, whose ids only number anonymous votes, by "unknown"."""
    return annotators.assign(verdict="unknown", reason="The votes have no annotator names.")


def sort_worst_first(annotators: pd.DataFrame) -> pd.DataFrame:
    """Sort the `annotators` table by verdict severity, then by descending (1 - quality) × votes."""
    rank = pd.Index([*POOR_VERDICTS, "good", "unknown"]).get_indexer(annotators["verdict"])
    return annotators.iloc[np.lexsort(((annotators["quality"] - 1) * annotators["votes"], rank))]


def assign_verdicts(
    informedness: Interval,
    quality: FloatArray,
    comparable_counts: FloatArray,
    quality_template: str,
    thresholds: VerdictThresholds = DEFAULT_THRESHOLDS,
) -> dict[str, list[str]]:
    """Assign a verdict to each annotator, for any kind of answer.

    Args:
        informedness: By annotator, an estimate with bounds: 0 for guessing and 1 for no errors.
        quality: By annotator, the value that the reason quotes.
        comparable_counts: By annotator, the number of votes that have a reference.
        quality_template: The start of the reason, with a `{quality}` field.
        thresholds: The limits of the rules.

    Returns:
        The columns `verdict` and `reason`.
    """
    value, low, high = informedness
    is_informative = value > thresholds.max_chance_informedness
    weights = comparable_counts[is_informative] + EPSILON
    crowd_informedness = (
        float(np.average(value[is_informative], weights=weights)) if is_informative.any() else 0.0
    )
    rules = [
        VerdictRule(
            ~(comparable_counts >= thresholds.min_comparable_votes),
            "unknown",
            "Too few of their votes can be compared with other votes or gold labels.",
        ),
        VerdictRule(
            ~is_informative & (not (is_informative & (low > 0)).any()),
            "unknown",
            "Their answers are uncorrelated with the other annotators', and no annotator is reliable enough to "
            "be a reference.",
        ),
        VerdictRule(
            high < -thresholds.max_chance_informedness,
            "adversarial",
            f"{quality_template}; they may have the answers reversed.",
        ),
        VerdictRule(
            ~is_informative & (high < thresholds.max_spammer_informedness),
            "spammer",
            f"{quality_template}, which is near chance level.",
        ),
        VerdictRule(
            (high < crowd_informedness - thresholds.min_weak_deficit / 2)
            & (value < crowd_informedness - thresholds.min_weak_deficit),
            "weak",
            f"{quality_template}, well below the crowd average.",
        ),
        VerdictRule(
            (value >= thresholds.min_good_informedness)
            & (low > 0)
            & (value >= crowd_informedness - thresholds.min_weak_deficit),
            "good",
            f"{quality_template}.",
        ),
        VerdictRule(True, "unknown", "Too few votes to distinguish good from weak."),
    ]
    return apply_verdict_rules(rules, quality)
