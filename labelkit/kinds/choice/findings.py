"""The findings of an audit of classes."""

import math
from collections.abc import Callable, Iterator

import pandas as pd

from labelkit.consensus.result import Consensus
from labelkit.core.errors import format_count
from labelkit.report.findings.common import (
    Finding,
    ItemList,
    build_item_list,
    format_names,
    generate_confusion_findings,
    quote_name,
)
from labelkit.report.findings.progress import START_CHECKING_STEP
from labelkit.report.findings.spot_check import (
    format_verification_advice,
    format_verification_basis,
    format_verification_status,
)
from labelkit.report.findings.votes import SHARED_ERRORS_MESSAGE
from labelkit.stats.sampling import MIN_RANDOM_SAMPLE_SIZE


def generate_choice_findings(
    consensus: Consensus,
    flagged: ItemList | None,
    overruled: ItemList | None,
    list_confused_items: Callable[[int, int], ItemList | None],
    *,
    has_gold: bool,
) -> Iterator[Finding]:
    """Yield the findings on a class consensus, starting with the error rate.

    Args:
        consensus: The fitted consensus.
        flagged: The items flagged for review.
        overruled: The items whose consensus label received no vote.
        list_confused_items: The `list_items` of `generate_confusion_findings`.
        has_gold: Whether to report the gold labels that the votes contradict.
    """
    yield _build_error_rate_finding(
        consensus, flagged.total_count if flagged else 0, has_gold=has_gold
    )._replace(items=flagged)
    if consensus.n_checked >= MIN_RANDOM_SAMPLE_SIZE:
        yield _build_class_proportion_finding(consensus.shares)
    if overruled:
        yield Finding(
            f"The consensus label of {format_count(overruled.total_count, 'item')} differs from all of the votes.",
            "The other evidence, such as the model's predictions, outweighed the votes. These items are "
            "flagged; check a sample with `labelkit review`.",
            "review",
            items=overruled,
        )
    if has_gold and len(contradicted_gold := consensus.doubtful_gold):
        yield Finding(
            f"The votes strongly contradict {format_count(len(contradicted_gold), 'gold label')}: "
            f"{format_names(contradicted_gold.index)}.",
            "Gold labels always override the votes. Check these again if they may be wrong.",
            "gold",
            False,
            items=build_item_list("Disputed gold labels", contradicted_gold.index),
        )
    yield from _generate_copying_findings(consensus.copying)
    yield from generate_confusion_findings(
        consensus.crowd_confusion,
        "An estimated {share:.0%} of the votes on items of class {true} are for {other}.",
        "Add examples of both classes to the annotation guidelines.",
        list_items=list_confused_items,
    )


def _build_error_rate_finding(consensus: Consensus, flagged_count: int, *, has_gold: bool) -> Finding:
    (low, high), item_count = consensus.error_range, consensus.n_items
    if math.isnan(low):
        headline = "The error rate of the consensus labels cannot be estimated."
        return Finding(headline, "See the notes on the input for the cause and the remedy.", "input")
    error_rate, is_verified = consensus.error_rate, consensus.n_checked >= MIN_RANDOM_SAMPLE_SIZE
    if is_verified:
        headline = (
            f"Between {low * item_count:,.0f} and {high * item_count:,.0f} of {item_count:,} consensus labels are "
            f"wrong ({low:.1%} to {high:.1%})."
        )
        basis = format_verification_basis(consensus.n_checked, high - low, consensus.checks_needed)
    else:
        headline = (
            f"An estimated {error_rate * item_count:,.0f} of {item_count:,} consensus labels are wrong "
            f"({error_rate:.1%})."
        )
        advice = format_verification_advice(consensus.checks_needed) if has_gold else START_CHECKING_STEP
        basis = f"The true error rate can be much higher. {SHARED_ERRORS_MESSAGE} {advice}"
        if consensus.verified:
            basis = (
                f"The 95% interval is {low:.1%} to {high:.1%}, from only "
                f"{format_count(consensus.n_checked, 'random check')}. About {consensus.checks_needed(0.1):,} "
                "more would narrow it to ±5 percentage points."
            )
    step = basis
    if has_gold and flagged_count:
        step += f" The report lists {format_count(flagged_count, 'flagged item')}."
    needs_action = flagged_count > 0 or (low if is_verified else error_rate / 2) > 0.05
    return Finding(headline, step, "review", needs_action, format_verification_status(is_verified))


def _build_class_proportion_finding(proportions: pd.DataFrame) -> Finding:
    """Report the three largest class `proportions`, or only the second of two."""
    reported = proportions.tail(1) if len(proportions) == 2 else proportions.nlargest(3, "share")
    phrases = [
        f"{row.share:.1%} {quote_name(row.Index)} ({row.low:.1%} to {row.high:.1%})"
        for row in reported.itertuples()
    ]
    step = "These are 95% confidence intervals for the true proportions. Report them instead of the label counts."
    return Finding(f"Class proportions: {', '.join(phrases)}.", step, "shares", False, "verified")


def _generate_copying_findings(pairs: pd.DataFrame) -> Iterator[Finding]:
    for pair in pairs.head(1).itertuples():
        suffix = f", as do {format_count(len(pairs) - 1, 'more pair')}" if len(pairs) > 1 else ""
        yield Finding(
            f"{quote_name(pair.first)} and {quote_name(pair.second)} have correlated errors{suffix}.",
            "Check whether one copies the other, or both are the same model. A second vote from such a pair "
            "adds little information.",
            "copying",
        )
