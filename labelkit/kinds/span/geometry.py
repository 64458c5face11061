"""Spans: `start` and `end` count Unicode code points, and `end` is exclusive."""

import numpy as np

from labelkit.core.arrays import FloatArray, IntArray
from labelkit.regions.geometry import Geometry


class SpanGeometry(Geometry):
    kind = "span"
    columns = ("start", "end")
    column_aliases = (
        ("startoffset", "endoffset"),
        ("startchar", "endchar"),
        ("charstart", "charend"),
        ("spanstart", "spanend"),
        ("begin", "end"),
    )
    is_discrete = True
    min_exact_iou = 1.0
    min_correct_iou = 1.0
    min_cluster_iou = 0.0

    def to_edges(self, coordinates: FloatArray) -> FloatArray:
        return coordinates

    def from_edges(self, edges: FloatArray) -> FloatArray:
        return edges

    def fuse_edges(self, edges: FloatArray, weights: FloatArray, groups: IntArray) -> FloatArray:
        """Return each group's range with the most weight, since an average could split a word."""
        order = np.lexsort((edges[:, 1], edges[:, 0], groups))
        keys = np.column_stack([groups, edges])[order]
        starts = np.flatnonzero(np.diff(keys, axis=0, prepend=-1).any(axis=1))
        ranked = starts[np.lexsort((-np.add.reduceat(weights[order], starts), keys[starts, 0]))]
        return np.asarray(edges[order[ranked[np.diff(keys[ranked, 0], prepend=-1) > 0]]])


GEOMETRY = SpanGeometry()
