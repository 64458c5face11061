"""Outputs without a vote, which bias a comparison if a judge fails on one system more often than on another."""

from dataclasses import replace

import numpy as np
from scipy.special import chdtrc

from labelkit.core.arrays import FloatArray
from labelkit.core.errors import format_count, format_values
from labelkit.stats.clustered_means import ClusteredMeans
from labelkit.systems.scores import ScoredVotes

UNEVEN_ATTRITION_P_VALUE = 0.01


def allow_for_attrition(means: ClusteredMeans, scored: ScoredVotes) -> tuple[ClusteredMeans, list[str]]:
    """Widen the intervals of `means` if the systems' proportions of outputs without a vote differ beyond chance.

    The outputs that a system lacks, relative to the most complete system, may have any score.

    Returns:
        The widened `means`, and a note if any output has no vote.
    """
    if scored.unvoted_counts is None or not scored.unvoted_counts.any():
        return means, []
    listed_counts = means.row_counts + scored.unvoted_counts
    note = f"The scores omit {format_count(round(scored.unvoted_counts.sum()), 'output')} without a vote"
    if _compute_homogeneity_p_value(means.row_counts, listed_counts) >= UNEVEN_ATTRITION_P_VALUE:
        return means, [f"{note}."]
    voted_proportions = means.row_counts / listed_counts
    excess = 1 - voted_proportions / voted_proportions.max()
    margins = excess * np.abs(np.array(means.bounds)[:, None] - means.means)
    note += (
        f", disproportionately of {format_values(scored.systems[1][[int(excess.argmax())]])}. The intervals are "
        "widened to allow any score for the excess. Judge those outputs; or, if they were omitted at random, remove "
        "their rows."
    )
    return replace(means, skipped_margins=means.skipped_margins + margins), [note]


def _compute_homogeneity_p_value(counts: FloatArray, totals: FloatArray) -> float:
    """Test whether `counts / totals` is the same for all systems, by Pearson's chi-squared."""
    proportion = counts.sum() / totals.sum()
    statistic = ((counts - proportion * totals) ** 2 / totals).sum() / (proportion * (1 - proportion))
    return float(chdtrc(len(counts) - 1, statistic))
