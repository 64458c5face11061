"""Report text on verification by a random sample of gold labels."""

from collections.abc import Callable

import pandas as pd

from labelkit.core.errors import format_count
from labelkit.report.sections import MAX_TABLE_ROWS, Section, Table

TARGET_INTERVAL_WIDTHS = (0.2, 0.1, 0.05, 0.02, 0.01)


def format_verification_status(is_verified: bool) -> str:
    """Convert `is_verified` to the value of `Finding.verification_status`."""
    return "verified" if is_verified else "estimated"


def format_verification_advice(compute_sample_size: Callable[[float], int]) -> str:
    """Recommend a sample size; `compute_sample_size` maps an interval width to the additional checks needed."""
    return (
        "To verify the error rate to ±5 percentage points, check about "
        f"{format_count(compute_sample_size(0.1), 'random item')} from spot_check.csv and pass them as "
        "--random-gold."
    )


def format_verification_basis(
    sample_size: int, width: float, compute_sample_size: Callable[[float], int]
) -> str:
    """Describe the sample behind a 95% interval, and the checks needed for the next target width.

    Args:
        sample_size: The number of random checks so far.
        width: The interval's full width, as a proportion.
        compute_sample_size: Returns the number of additional checks for a target width.
    """
    text = f"This 95% confidence interval is verified by {format_count(sample_size, 'random check')}."
    if target_width := next(
        (target_width for target_width in TARGET_INTERVAL_WIDTHS if target_width < 0.8 * width), None
    ):
        text += (
            f" About {compute_sample_size(target_width):,} more would narrow it to ±{50 * target_width:g} "
            "percentage points."
        )
    return text


def build_class_proportion_section(proportions: pd.DataFrame, is_verified: bool) -> Section:
    """Build the "shares" section.

    Args:
        proportions: A table by class, with the columns share, low and high.
        is_verified: Whether a random sample verifies them. Only then is the interval shown.
    """
    columns = {"Class": False} | (
        {"Proportion": True, "95% interval": True} if is_verified else {"Estimated proportion": True}
    )
    rows = [
        (row.Index, f"{row.share:.1%}", f"{row.low:.1%} – {row.high:.1%}")[: len(columns)]
        for row in proportions.nlargest(MAX_TABLE_ROWS, "share").itertuples()
    ]
    explanation = (
        "The proportion of items in each true class, such as a pass rate. It can differ from the proportion "
        "among the consensus labels."
    )
    if not is_verified:
        explanation += (
            " It does not account for errors common to all annotators; a spot check gives it a 95% confidence "
            "interval."
        )
    return Section(
        "shares",
        "Class proportions",
        explanation,
        Table(columns, rows),
        len(proportions),
        verification_status=format_verification_status(is_verified),
    )
