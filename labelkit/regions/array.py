"""`Regions`: a ragged array in which each row is a list of labeled regions."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce

import numpy as np
import pandas as pd

from labelkit.core.arrays import BoolArray, FloatArray, IntArray
from labelkit.data.codes import find_indices, merge_classes
from labelkit.regions.geometry import Geometry


@dataclass(frozen=True, eq=False)
class Regions:
    """Row `i` holds the regions `offsets[i]:offsets[i + 1]`. A row is an item, or one annotator's answer to it.

    Attributes:
        coordinates: Floats of shape (region_count, len(geometry.columns)).
        labels: Each region's index in `classes`.
        is_missing: By row, whether there is no answer. A row that is empty and not missing was seen, and has no region.
    """

    geometry: Geometry
    offsets: IntArray
    coordinates: FloatArray
    labels: IntArray
    classes: pd.Index
    is_missing: BoolArray

    @classmethod
    def from_rows(
        cls,
        geometry: Geometry,
        rows: IntArray,
        row_count: int,
        coordinates: FloatArray,
        labels: IntArray,
        classes: pd.Index,
    ) -> tuple[Regions, IntArray]:
        """Group regions by their index in `rows`, and sort each row by coordinates and label.

        Returns:
            An array with `row_count` rows, of which none is missing, and each region's index in the arguments.
        """
        order = sort_regions(rows, coordinates, labels)
        offsets = compute_offsets(np.bincount(rows, minlength=row_count))
        is_missing = np.zeros(row_count, dtype=bool)
        return cls(geometry, offsets, coordinates[order], labels[order], classes, is_missing), order

    @classmethod
    def from_arrays(cls, arrays: Sequence[Regions]) -> Regions:
        """Concatenate the rows of `arrays`, with the union of their classes."""
        classes = reduce(merge_classes, [array.classes for array in arrays])
        return cls(
            arrays[0].geometry,
            compute_offsets(np.concatenate([array.counts for array in arrays])),
            np.concatenate([array.coordinates for array in arrays]),
            np.concatenate([array.recode_classes(classes).labels for array in arrays]),
            classes,
            np.concatenate([array.is_missing for array in arrays]),
        )

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def region_count(self) -> int:
        return len(self.labels)

    @property
    def counts(self) -> IntArray:
        """The number of regions in each row."""
        return np.diff(self.offsets)

    @cached_property
    def rows(self) -> IntArray:
        """The row index of each region."""
        return np.arange(len(self)).repeat(self.counts)

    @cached_property
    def edges(self) -> FloatArray:
        """`Geometry.to_edges` of `coordinates`."""
        return self.geometry.to_edges(self.coordinates)

    def find_region_indices(self, rows: IntArray) -> IntArray:
        """Return the indices of the regions of `take_rows(rows)`."""
        return expand_ranges(self.offsets[rows], self._count_regions(rows))

    def take_rows(self, rows: IntArray) -> Regions:
        """Select `rows`, which may repeat. The index -1 gives a missing row."""
        indices = self.find_region_indices(rows)
        return replace(
            self,
            offsets=compute_offsets(self._count_regions(rows)),
            coordinates=self.coordinates[indices],
            labels=self.labels[indices],
            is_missing=self.is_missing[rows] | (rows < 0) if len(self) else rows < 0,
        )

    def filter_regions(self, is_kept: BoolArray) -> Regions:
        """Keep all rows, with the regions in the mask `is_kept`."""
        return replace(
            self,
            offsets=compute_offsets(is_kept)[self.offsets],
            coordinates=self.coordinates[is_kept],
            labels=self.labels[is_kept],
        )

    def recode_classes(self, classes: pd.Index) -> Regions:
        """Recode `labels` against `classes`, a superset of the current classes."""
        return replace(self, labels=find_indices(classes, self.classes)[self.labels], classes=classes)

    def _count_regions(self, rows: IntArray) -> IntArray:
        return np.where(rows < 0, 0, self.offsets[rows + 1] - self.offsets[rows])


def align_classes(first: Regions, second: Regions) -> tuple[Regions, Regions]:
    """Recode `first` and `second` against the union of their classes."""
    classes = merge_classes(first.classes, second.classes)
    return first.recode_classes(classes), second.recode_classes(classes)


def sort_regions(rows: IntArray, coordinates: FloatArray, labels: IntArray) -> IntArray:
    """Return the indices that sort regions by `rows`, then by each column of `coordinates`, then by `labels`."""
    # Complex numbers sort by real and then by imaginary part. Few regions tie on both, so only those need more keys.
    keys = rows + 1j * coordinates[:, 0]
    order = np.argsort(keys, kind="stable")
    is_tied = np.diff(keys[order]) == 0
    ties = np.flatnonzero(np.append(is_tied, False) | np.append(False, is_tied)) if len(rows) else order
    tied = order[ties]
    order[ties] = tied[np.lexsort((labels[tied], *coordinates[tied].T[::-1], rows[tied]))]
    return order


def compute_offsets(counts: IntArray | BoolArray) -> IntArray:
    """Return the cumulative sum of `counts`, with a leading 0."""
    return np.cumulative_sum(counts, dtype=np.int64, include_initial=True)


def expand_ranges(starts: IntArray, counts: IntArray) -> IntArray:
    """Concatenate `range(start, start + count)` for each pair of `starts` and `counts`."""
    offsets = compute_offsets(counts)
    return np.asarray(np.arange(offsets[-1]) + (starts - offsets[:-1]).repeat(counts))
