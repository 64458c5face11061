"""`Geometry`: the coordinates of a region. A span is an interval on one axis, and a box on two."""

from abc import ABC, abstractmethod

import numpy as np

from labelkit.core.arrays import BoolArray, FloatArray, IntArray


class Geometry(ABC):
    """Converts a kind's coordinates to *edges*: the lower bound on each axis, then the upper bound on each axis.

    Attributes:
        kind: The name of the kind, which is also the noun for one region.
        columns: The names of the coordinates in tables and cells.
        column_aliases: Other normalized names of `columns`.
        edge_aliases: Normalized names of columns that hold edges.
        is_discrete: Whether coordinates are integers.
        min_exact_iou: The IoU from which two regions have the same boundaries.
        min_correct_iou: The IoU with the true region from which a region counts as correct.
        min_cluster_iou: The IoU from which two annotators' regions may refer to the same true region.
    """

    kind: str
    columns: tuple[str, ...]
    column_aliases: tuple[tuple[str, ...], ...] = ()
    edge_aliases: tuple[tuple[str, ...], ...] = ()
    is_discrete: bool
    min_exact_iou: float
    min_correct_iou: float
    min_cluster_iou: float

    @abstractmethod
    def to_edges(self, coordinates: FloatArray) -> FloatArray:
        """Convert `coordinates`, of shape (region_count, len(columns)), to edges of the same shape."""

    @abstractmethod
    def from_edges(self, edges: FloatArray) -> FloatArray:
        """Invert `to_edges`."""

    @abstractmethod
    def fuse_edges(self, edges: FloatArray, weights: FloatArray, groups: IntArray) -> FloatArray:
        """Combine the `edges` of each group into one row. `groups` holds codes from 0 without gaps."""


def compute_extents(edges: FloatArray) -> FloatArray:
    """Return the length of each region on each axis."""
    lower, upper = np.hsplit(edges, 2)
    return upper - lower


def sort_edges(edges: FloatArray) -> FloatArray:
    """Swap the lower and the upper bound on each axis where they are reversed."""
    lower, upper = np.hsplit(edges, 2)
    return np.hstack([np.minimum(lower, upper), np.maximum(lower, upper)])


def compute_sizes(edges: FloatArray) -> FloatArray:
    """Return the length of each span or the area of each box, which is 0 if an extent is not positive."""
    sizes = np.ones(len(edges))
    for extent in compute_extents(edges).T:
        sizes *= np.maximum(extent, 0)
    return sizes


def is_degenerate(edges: FloatArray) -> BoolArray:
    """Mark the regions that have no positive extent on some axis."""
    return compute_sizes(edges) <= 0


def compute_intersections(first: FloatArray, second: FloatArray) -> FloatArray:
    """Return the size of the intersection of each row of the edges `first` with the same row of `second`."""
    axis_count = first.shape[1] // 2
    sizes = np.ones(len(first))
    for lower, upper in enumerate(range(axis_count, 2 * axis_count)):
        extent = np.minimum(first[:, upper], second[:, upper]) - np.maximum(first[:, lower], second[:, lower])
        sizes *= np.maximum(extent, 0)
    return sizes


def compute_iou(first: FloatArray, second: FloatArray) -> FloatArray:
    """Return the intersection over union of each row of the edges `first` with the same row of `second`."""
    intersections = compute_intersections(first, second)
    unions = compute_sizes(first) + compute_sizes(second) - intersections
    return np.divide(intersections, unions, out=np.zeros(len(first)), where=unions > 0)
