"""Boxes: `x` and `y` are the top left corner."""

import numpy as np

from labelkit.core.arrays import FloatArray, IntArray
from labelkit.regions.geometry import Geometry


class BoxGeometry(Geometry):
    kind = "box"
    columns = ("x", "y", "width", "height")
    column_aliases = (
        ("x", "y", "w", "h"),
        ("left", "top", "width", "height"),
        ("bboxx", "bboxy", "bboxwidth", "bboxheight"),
    )
    edge_aliases = (
        ("xmin", "ymin", "xmax", "ymax"),
        ("x1", "y1", "x2", "y2"),
        ("xtl", "ytl", "xbr", "ybr"),
        ("left", "top", "right", "bottom"),
    )
    is_discrete = False
    min_exact_iou = 0.9
    min_correct_iou = 0.5
    min_cluster_iou = 0.3

    def to_edges(self, coordinates: FloatArray) -> FloatArray:
        return np.hstack([coordinates[:, :2], coordinates[:, :2] + coordinates[:, 2:]])

    def from_edges(self, edges: FloatArray) -> FloatArray:
        # Rounding removes the error of the subtraction, as in 0.3 - 0.1.
        return np.hstack([edges[:, :2], edges[:, 2:] - edges[:, :2]]).round(9)

    def fuse_edges(self, edges: FloatArray, weights: FloatArray, groups: IntArray) -> FloatArray:
        """Return each group's weighted mean."""
        sums = np.column_stack([np.bincount(groups, weights * column) for column in edges.T])
        return np.asarray(sums / np.bincount(groups, weights)[:, None])


GEOMETRY = BoxGeometry()
