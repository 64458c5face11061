"""How far annotators err on the same regions, measured without reference to a consensus."""

import numpy as np

from labelkit.regions.array import compute_offsets, expand_ranges
from labelkit.regions.consensus.clusters import Clusters
from labelkit.regions.geometry import compute_iou

MAX_CLUSTER_MARKS = 12
MAX_SAMPLE_CLUSTERS = 5_000


def estimate_dependence(clusters: Clusters) -> float:
    """Return 0 if errors are independent, and up to 1 if they are as correlated as in real crowds.

    With independent errors, the similarity of two marks says nothing about that of two others in their cluster.
    The correlation between such disjoint pairs is a U-statistic over the clusters with at least four marks.
    """
    config, regions, counts = clusters.config, clusters.marks.regions, np.bincount(clusters.codes)
    sample = np.flatnonzero((counts >= 4) & (clusters.sizes == counts))
    sample = sample[:: 1 + len(sample) // MAX_SAMPLE_CLUSTERS]
    if not len(sample):
        return config.default_dependence
    sizes = np.minimum(counts[sample], MAX_CLUSTER_MARKS)
    marks = clusters.members[expand_ranges(compute_offsets(counts)[sample], sizes)]
    groups = np.arange(len(sample)).repeat(sizes)
    first = np.arange(len(marks)).repeat(sizes[groups])
    left, right = marks[first], marks[expand_ranges(compute_offsets(sizes)[groups], sizes[groups])]
    similarity = compute_iou(regions.edges[left], regions.edges[right])
    similarity *= (regions.labels[left] == regions.labels[right]) & (left != right)
    row_sums = np.bincount(first, similarity)
    sums, squares = np.bincount(groups, row_sums), np.bincount(groups[first], similarity**2)
    disjoint_products = sums**2 - 4 * np.bincount(groups, row_sums**2) + 2 * squares
    pair_counts = sizes * (sizes - 1)
    mean = np.mean(sums / pair_counts)
    covariance = np.mean(disjoint_products / (pair_counts * (sizes - 2) * (sizes - 3))) - mean**2
    correlation = covariance / (np.mean(squares / pair_counts) - mean**2 + 1e-9)
    estimates = [correlation / config.crowd_pair_correlation, config.default_dependence]
    return float(
        np.clip(np.average(estimates, weights=[len(sample), config.dependence_prior_strength]), 0, 1)
    )
