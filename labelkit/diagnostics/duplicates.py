"""Exact and near duplicates, label conflicts among them, and train-test leakage."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from labelkit.core.arrays import EPSILON, IntArray
from labelkit.core.progress import report_progress
from labelkit.data.alignment import Features, align_groups, get_row_ids, to_features
from labelkit.diagnostics.config import DEFAULT_DUPLICATE_CONFIG, DuplicateConfig
from labelkit.diagnostics.neighbors import NeighborIndex
from labelkit.encoders.features import EncoderName, add_embeddings, stack_and_embed_tables


@report_progress("Finding duplicates")
def find_duplicates(features: Features, labels: Any = None, *, encoder: EncoderName = None) -> pd.DataFrame:
    """Find rows that are identical, or much closer than the local distance between neighbors.

    With low-cardinality columns, distinct items can be identical too.

    Args:
        features: A row per item. Id columns are ignored.
        labels: A label per item, to find duplicates with conflicting labels.
        encoder: Embeds the texts and images, as in `embed`.

    Returns:
        By item: `group`, missing where it has no duplicate; `exact`, whether it has an exact one; and with
        labels, `conflict`, whether its group has more than one label.

    Examples:
        >>> import numpy as np, labelkit as lk
        >>> rows = np.random.default_rng(0).normal(size=(200, 5))
        >>> rows[7] = rows[3] + 0.001
        >>> lk.find_duplicates(rows)["group"].dropna().index.tolist()
        [3, 7]
    """
    return build_duplicate_table(NeighborIndex.from_features(add_embeddings(features, encoder)), labels)


def build_duplicate_table(
    neighbor_index: NeighborIndex, labels: Any = None, config: DuplicateConfig = DEFAULT_DUPLICATE_CONFIG
) -> pd.DataFrame:
    """Build the result of `find_duplicates` from an existing index.

    Args:
        neighbor_index: The nearest neighbors of the rows.
        labels: A label per item, or None.
        config: The distance thresholds.

    Returns:
        By item: `group`, missing without a duplicate; `exact`; and with `labels`, whether the group has a `conflict`.
    """
    items, group_codes = neighbor_index.items, assign_near_duplicate_groups(neighbor_index, config)
    has_duplicate = np.bincount(group_codes)[group_codes] > 1
    group = pd.array(pd.factorize(np.where(has_duplicate, group_codes, np.nan))[0], dtype="Int64")
    group[~has_duplicate] = pd.NA
    points = neighbor_index.point_codes
    table = pd.DataFrame({"group": group, "exact": np.bincount(points)[points] > 1}, items)
    if (codes := align_groups(labels, items, items, "labels")) is not None:
        label_counts = pd.Series(codes).where(codes >= 0).groupby(group_codes).transform("nunique")
        table["conflict"] = label_counts.to_numpy() > 1
    return table


@report_progress("Finding leakage")
def find_leakage(train: Features, test: Features, *, encoder: EncoderName = None) -> pd.DataFrame:
    """Find the test rows that have a duplicate among the training rows.

    Args:
        train: The training rows.
        test: The test rows, with the same columns.
        encoder: As in `embed`.

    Returns:
        By test item: its duplicate, `train_item`, and whether that is `exact`.

    Examples:
        >>> import numpy as np, labelkit as lk
        >>> rows = np.random.default_rng(0).normal(size=(200, 5))
        >>> lk.find_leakage(rows[:150], rows[149:]).to_dict("index")
        {0: {'train_item': 149, 'exact': True}}
    """
    train, test = to_features(train), to_features(test)
    index = NeighborIndex.from_features(stack_and_embed_tables(train, test, encoder))
    train_count = train.shape[0]

    def find_first_training_row(codes: IntArray) -> IntArray:
        first = np.unique(codes, return_index=True)[1][codes[train_count:]]
        return np.where(first < train_count, first, -1)

    identical = find_first_training_row(index.point_codes)
    near = find_first_training_row(assign_near_duplicate_groups(index))
    train_rows = np.where(identical >= 0, identical, near)
    table = pd.DataFrame(
        {"train_item": get_row_ids(train).take(train_rows), "exact": identical >= 0}, get_row_ids(test)
    )
    return table[train_rows >= 0]


def assign_near_duplicate_groups(
    neighbor_index: NeighborIndex, config: DuplicateConfig = DEFAULT_DUPLICATE_CONFIG
) -> IntArray:
    """Assign each row of `neighbor_index` a code, from 0, that its exact and near duplicates share.

    In d dimensions, an unrelated row is within r times the distance to the k-th neighbor with probability
    about k × r^d. The threshold r solves that for `config.max_false_positive_rate`, with d estimated from
    the distances to neighbors k and k / 2.
    """
    distances, nearest = neighbor_index.nearest_neighbors
    point_count, k = distances.shape
    if k < 4:
        return neighbor_index.point_codes
    kth_distances, median_distance = distances[:, -1], np.median(distances[:, -1])
    log_ratios = np.log((kth_distances + EPSILON) / (distances[:, k // 2 - 1] + EPSILON))
    dimension = np.log(k / (k // 2)) / (np.median(log_ratios) + EPSILON)
    ratio = min(config.max_distance_ratio, (config.max_false_positive_rate / k) ** (1 / max(dimension, 1)))
    # In a cluster of more than k duplicates, the k-th neighbor is a duplicate too.
    spacing = np.where(
        kth_distances < config.dense_cluster_distance_ratio * median_distance,
        median_distance,
        np.minimum(kth_distances, median_distance),
    )
    has_content = ~neighbor_index.is_blank
    rows, ranks = np.nonzero(
        (distances <= ratio * spacing[:, None]) & has_content[:, None] & has_content[nearest]
    )
    edges = sparse.coo_array((np.ones(len(rows)), (rows, nearest[rows, ranks])), (point_count, point_count))
    return np.asarray(connected_components(edges, directed=False)[1][neighbor_index.point_codes])
