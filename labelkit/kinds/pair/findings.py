"""The findings of an audit of pairs."""

from collections.abc import Iterator

from labelkit.core.errors import format_count
from labelkit.kinds.pair.consensus import FIXED_SIDES, Pairs, has_confounded_sides, is_corrected
from labelkit.report.findings.common import Finding, format_remaining_count, quote_name

MIN_POSITION_BIAS = 0.1


def generate_pair_findings(pairs: Pairs) -> Iterator[Finding]:
    """Generate findings on the top candidate, disconnected groups and position bias in `pairs`."""
    scores, group_count = pairs.scores.query("group == 1"), pairs.scores["group"].max()
    contenders = scores.index[1:][scores["rank_low"].iloc[1:] == 1]
    headline = f"{quote_name(scores.index[0])} ranks first of {format_count(len(scores), 'candidate')}"
    if len(contenders):
        names = (
            quote_name(contenders[0])
            if len(contenders) == 1
            else f"any of {len(contenders):,} other candidates"
        )
        headline += f", but {names} may be better."
        step = "Their rank intervals overlap. To separate them, collect votes on the pairs in next_to_compare.csv."
    elif has_confounded_sides(pairs):
        step = FIXED_SIDES
    elif is_corrected(pairs):
        step = "Its lead is statistically significant after correction with the spot check."
    else:
        step = (
            "Its lead is statistically significant for these annotators. To detect a bias common to all of "
            "them, label spot_check.csv and pass it as --random-gold."
        )
    yield Finding(
        headline + "." * (not len(contenders)), step, "ranking", False, "estimated", is_winner_claim=True
    )
    if group_count > 1:
        yield Finding(
            f"The candidates form {group_count:,} disconnected groups, so each group is ranked separately.",
            "Compare candidates from different groups, such as the first pairs in next_to_compare.csv.",
            "ranking",
        )
    table = pairs.annotators
    is_significant = (table["left_bias_low"] * table["left_bias_high"] > 0) & (
        table["left_bias"].abs() >= MIN_POSITION_BIAS
    )
    if len(biases := table["left_bias"][is_significant].sort_values(key=abs, ascending=False)):
        side = "left" if biases.iloc[0] > 0 else "right"
        others = format_remaining_count(biases, "annotator", "a position bias")
        yield Finding(
            f"{quote_name(biases.index[0])} has a position bias: between equal candidates, they choose the "
            f"{side} one {0.5 + abs(biases.iloc[0]):.0%} of the time{others}.",
            "Show each pair in both orders.",
            "habits",
            verification_status="estimated",
        )
