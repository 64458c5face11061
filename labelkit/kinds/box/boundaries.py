"""The edges of a box: a mean of its marks with Student-t errors, and a precision per annotator."""

import numpy as np
import pandas as pd
from scipy.special import expit

from labelkit.core.arrays import FloatArray
from labelkit.regions.consensus.clusters import GOLD_WEIGHT, Clusters
from labelkit.regions.consensus.model import Boundaries, BoundaryModel
from labelkit.regions.geometry import compute_extents, compute_iou

MIN_VARIANCE = 1e-6
SIGNIFICANT_DIGITS = 4  # of the typical box's size, to which the edges are rounded


class BoxBoundaries(BoundaryModel):
    """Errors are relative to the box's width or height. Arrays have a row for each of the four edges."""

    def __init__(self, clusters: Clusters, texts: pd.Series | None) -> None:
        marks = clusters.marks
        self._clusters, self._mark_edges = clusters, np.ascontiguousarray(marks.regions.edges.T)
        self._weights = np.where(marks.is_gold, GOLD_WEIGHT, marks.weights)
        self._variances = np.full(self._mark_edges.shape, clusters.config.default_edge_error**2)
        self._fuse_edges(self._weights / self._variances)

    def update(self, existence: FloatArray) -> float:
        clusters, config = self._clusters, self._clusters.config
        marks, codes = clusters.marks, clusters.codes
        extents = np.tile(self._edges[2:] - self._edges[:2], (2, 1))
        errors = ((self._mark_edges - self._edges.take(codes, axis=1)) / extents.take(codes, axis=1)) ** 2
        errors += self._edge_variances.take(codes, axis=1)
        robust_weights = (config.degrees_of_freedom + 1) / (
            config.degrees_of_freedom + errors / self._variances
        )
        errors *= robust_weights
        counts = clusters.comparison_weights * existence[codes]
        strength = config.precision_prior_strength
        crowd_variances = (errors @ counts + config.default_edge_error**2) / (counts.sum() + 1) + MIN_VARIANCE
        relative_errors = marks.sum_by_annotator(
            marks.annotators, counts * (1 / crowd_variances @ errors) / 4
        )
        factors = (relative_errors + strength) / (marks.sum_by_annotator(marks.annotators, counts) + strength)
        self._variances = crowd_variances[:, None] * factors[marks.annotators]
        self._fuse_edges(self._weights * robust_weights / self._variances)
        return 0.0

    def get_boundaries(self) -> Boundaries:
        clusters, regions = self._clusters, self._clusters.marks.regions
        edges = self._edges.T
        if len(edges):
            scale = np.median(compute_extents(edges))
            edges = edges.round(max(SIGNIFICANT_DIGITS - int(np.log10(scale)), 0))
            edges = np.where((compute_extents(edges) > 0).all(axis=1, keepdims=True), edges, self._edges.T)
        edges[clusters.codes[clusters.marks.is_gold]] = regions.edges[clusters.marks.is_gold]
        relative_variance = self._edge_variances.mean(axis=0) / clusters.config.critical_edge_error**2
        is_correct = compute_iou(regions.edges, edges[clusters.codes]) >= regions.geometry.min_correct_iou
        return Boundaries(edges, expit(-2 * np.log(relative_variance)), is_correct.astype(np.float64))

    def _fuse_edges(self, precisions: FloatArray) -> None:
        sum_marks = self._clusters.sum_marks
        self._edge_variances = 1 / np.array([sum_marks(row) for row in precisions])
        edges = np.array([sum_marks(row) for row in precisions * self._mark_edges]) * self._edge_variances
        # Opposite edges have different weights, so in a loose cluster they could cross.
        is_valid = (edges[2:] > edges[:2]).all(axis=0)
        self._edges: FloatArray = edges if is_valid.all() else np.where(is_valid, edges, self._edges)
