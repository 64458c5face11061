"""Outlier detection by k-nearest-neighbor distance."""

import numpy as np
import pandas as pd

from labelkit.core.arrays import compute_safe_log
from labelkit.core.progress import report_progress
from labelkit.data.alignment import Features
from labelkit.diagnostics.config import DEFAULT_OUTLIER_CONFIG, OutlierConfig
from labelkit.diagnostics.neighbors import NeighborIndex
from labelkit.encoders.features import EncoderName, add_embeddings


@report_progress("Finding outliers")
def find_outliers(features: Features, *, encoder: EncoderName = None) -> pd.DataFrame:
    """Find rows of `features` that are unusually far from their neighbors. `encoder` is as in `embed`.

    Returns:
        By item: `score`, the mean distance to its ten nearest distinct rows over the median of that, so that
        1 is typical and higher is more anomalous; and `flagged`.

    Examples:
        >>> import numpy as np, labelkit as lk
        >>> rows = np.random.default_rng(0).normal(size=(200, 5))
        >>> rows[7] += 10
        >>> lk.find_outliers(rows).query("flagged").index.tolist()
        [7]
    """
    return build_outlier_table(NeighborIndex.from_features(add_embeddings(features, encoder)))


def build_outlier_table(
    neighbor_index: NeighborIndex, config: OutlierConfig = DEFAULT_OUTLIER_CONFIG
) -> pd.DataFrame:
    """Build the result of `find_outliers` from an existing index.

    cleanlab's outlier score is a decreasing function of the mean neighbor distance, so with the same metric both rank
    the rows alike.

    Args:
        neighbor_index: The nearest neighbors of the rows.
        config: The quantile, fence multiplier and min score that determine `flagged`.

    Returns:
        By item: `score`, the mean distance to its neighbors relative to the median, and `flagged`.
    """
    log_distances = compute_safe_log(neighbor_index.nearest_neighbors[0].mean(axis=1))
    median, upper = np.quantile(log_distances, [0.5, config.upper_quantile])
    score = np.exp(log_distances - median)
    flagged = (log_distances > upper + config.fence_multiplier * (upper - median)) & (
        score > config.min_score
    )
    points = neighbor_index.point_codes
    return pd.DataFrame({"score": score[points], "flagged": flagged[points]}, neighbor_index.items)
