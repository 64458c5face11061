"""Data valuation by KNN-Shapley."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from labelkit.core.errors import InputError
from labelkit.core.progress import report_progress
from labelkit.data.alignment import Features, align_groups
from labelkit.diagnostics.neighbors import NeighborIndex
from labelkit.encoders.features import EncoderName, add_embeddings


@report_progress("Valuing rows")
def value_data(features: Features, labels: Any, *, encoder: EncoderName = None) -> pd.Series:
    """Compute each row's KNN-Shapley value. Below 0.5, a row reduces the k-NN accuracy.

    The values equal cleanlab's for standardized columns and Euclidean distance, in linear memory. All are close
    to 0.5, so use their order.

    Args:
        features: A row per item.
        labels: A class for every row; none may be missing.
        encoder: As in `embed`.

    Returns:
        The values, by item.

    Examples:
        >>> import labelkit as lk, sklearn.datasets
        >>> X, y = sklearn.datasets.load_iris(return_X_y=True)
        >>> y[7] = 2
        >>> int(lk.value_data(X, y).idxmin())
        7
    """
    index = NeighborIndex.from_features(add_embeddings(features, encoder))
    codes = align_groups(labels, index.items, index.items, "labels")
    if codes is None or (codes < 0).any():
        raise InputError("labels must have a value for every row of features.")
    point_codes = index.point_codes
    nearest = index.nearest_neighbors[1][point_codes]
    point_count, k = len(index.is_blank), nearest.shape[1]
    # Per query that has a row as a neighbor: +1 if their labels match, −1 if the k-th neighbor's matches.
    cells = nearest.ravel(), codes.repeat(k)
    near_labels = sparse.csr_array((np.ones(nearest.size), cells), (point_count, codes.max() + 1))
    point_label = codes[np.unique(point_codes, return_index=True)[1]]
    replaceable = np.bincount(cells[0], (point_label[nearest[:, -1]] == codes).repeat(k), point_count)
    gains = near_labels[point_codes, codes] - replaceable[point_codes]
    return pd.Series((1 + gains / nearest.size) / 2, index.items, name="value")
