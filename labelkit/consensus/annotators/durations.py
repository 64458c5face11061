"""Detection of implausibly fast annotators from the durations of their answers."""

import numpy as np
import pandas as pd
from scipy.special import bdtrc

from labelkit.data.codes import find_indices
from labelkit.stats.multiple_testing import select_discoveries

MIN_DURATION_RATIO = 0.25  # of the usual duration


def assess_durations(times: pd.DataFrame, annotators: pd.Index) -> pd.DataFrame:
    """Test whether most of each annotator's durations are below `MIN_DURATION_RATIO` × the usual duration.

    An item's usual duration is the geometric mean over its other annotators, which controls for item length. It is
    capped at the median annotator's duration, so that an idle peer causes no false positive.

    Args:
        times: The columns item, annotator and seconds.
        annotators: The index of the result.

    Returns:
        By annotator: median `seconds`, median `usual_seconds` of their items, and `too_fast`.
    """
    times = times[times["seconds"] > 0]  # tools write 0 for an answer that was imported
    annotator, item = find_indices(annotators, times["annotator"]), pd.factorize(times["item"])[0]
    seconds = pd.Series(times["seconds"].to_numpy(np.float64))
    median = seconds.groupby(annotator).median()
    log_seconds = np.log(seconds)
    peer_counts = pd.Series(np.bincount(item)[item] - 1)
    peer_seconds = np.exp(
        (np.bincount(item, log_seconds)[item] - log_seconds) / peer_counts.where(peer_counts > 0)
    )
    usual_seconds = np.fmin(peer_seconds, median.median())
    is_fast = (seconds < MIN_DURATION_RATIO * usual_seconds).groupby(annotator)
    # A one-sided sign test.
    p_values = bdtrc(is_fast.sum().to_numpy() - 1, is_fast.size().to_numpy(), 0.5)
    table = pd.DataFrame({"seconds": median, "usual_seconds": usual_seconds.groupby(annotator).median()})
    codes = pd.RangeIndex(len(annotators))
    too_fast = codes.isin(median.index[select_discoveries(p_values)])
    return table.reindex(codes).assign(too_fast=too_fast).set_axis(annotators)
