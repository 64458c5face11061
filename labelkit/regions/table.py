"""The long table: a row per region. A row with empty coordinates says that an item was seen and has no region."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from labelkit.core.arrays import BoolArray, FloatArray, IntArray
from labelkit.core.errors import InputError, format_count, format_values
from labelkit.data.codes import CodedColumn, encode_combinations, encode_labels, encode_values, merge_classes
from labelkit.io.layouts.extract import ReadOptions, build_item_ids
from labelkit.io.layouts.names import build_column_error, find_role_columns, normalize_name, resolve_columns
from labelkit.io.parsing.cells import to_text
from labelkit.io.parsing.labels import MISSING_MARKERS
from labelkit.io.parsing.numbers import parse_numbers
from labelkit.regions.array import Regions, compute_offsets, expand_ranges
from labelkit.regions.geometry import Geometry

DEFAULT_CLASS = "unlabeled"
MAX_COORDINATE = 1e12


class CoordinateColumns(NamedTuple):
    """A table's columns that locate a region. `are_edges` tells corners from `Geometry.columns`."""

    names: tuple[Any, ...]
    are_edges: bool


class RegionColumns(NamedTuple):
    """The columns of a long table, by role."""

    items: list[str]
    coordinates: CoordinateColumns
    label: str | None

    def build_item_ids(self, frame: pd.DataFrame) -> pd.Series:
        """Return the item of each row of `frame`."""
        return build_item_ids(frame, self.items)


class GroupedRegions(NamedTuple):
    """A parsed long table.

    Attributes:
        keys: The sorted distinct values of the key columns, with a row for each row of `regions`.
        source_rows: Each region's position in the table, by which other columns can be looked up.
    """

    regions: Regions
    keys: pd.DataFrame
    source_rows: IntArray


def find_coordinate_columns(frame: pd.DataFrame, geometry: Geometry) -> CoordinateColumns | None:
    """Find the columns of `frame` that have the names or aliases of `geometry`, in any letter case."""
    by_name = {normalize_name(name): name for name in frame}
    for names in (geometry.columns, *geometry.column_aliases, *geometry.edge_aliases):
        if by_name.keys() >= set(names):
            return CoordinateColumns(tuple(by_name[name] for name in names), names in geometry.edge_aliases)
    return None


def has_region_columns(frame: pd.DataFrame, geometry: Geometry, options: ReadOptions) -> bool:
    """Return whether `frame` has the coordinates of `geometry`, and an item column or `options.item`."""
    return find_coordinate_columns(frame, geometry) is not None and bool(
        options.item or find_role_columns(frame, "item")
    )


def find_region_columns(
    frame: pd.DataFrame, geometry: Geometry, options: ReadOptions | None = None
) -> RegionColumns:
    """Find the columns of the long table `frame`, or raise `InputError`. `options` has those that the user named."""
    options, coordinates = options or ReadOptions(), _require_coordinate_columns(frame, geometry)
    others = [name for name in frame if name not in coordinates.names]
    items = resolve_columns(frame, options.item, "item") or find_role_columns(others, "item")[:1]
    if not items:
        raise build_column_error("item", others)
    labels = resolve_columns(frame, options.label, "label") or find_role_columns(others, "label")
    return RegionColumns(items, coordinates, labels[0] if labels else None)


def reset_item_index(frame: pd.DataFrame) -> pd.DataFrame:
    """Make a named index of `frame` a column, since it may hold the items."""
    return frame if frame.index.name in (None, *frame) else frame.reset_index()


def parse_region_table(
    frame: pd.DataFrame,
    geometry: Geometry,
    key_columns: Sequence[Any] = ("item", "annotator"),
    label_column: Any = "label",
) -> GroupedRegions:
    """Group the rows of a long table by `key_columns`. Regions with a zero or negative extent are kept.

    Args:
        frame: The table, whose coordinates may be text.
        geometry: The kind of region.
        key_columns: The columns whose values identify a row of the result. The ids keep their type.
        label_column: The class column. A region without a class gets `DEFAULT_CLASS`.
    """
    coordinates = parse_coordinates(frame, geometry)
    has_region = ~np.isnan(coordinates[:, 0])
    cells = frame[label_column] if label_column in frame else pd.Series(None, frame.index, object)
    source_rows = np.flatnonzero(has_region)
    labels, classes = encode_region_labels(cells.iloc[source_rows])
    groups, keys = encode_combinations(*(encode_values(frame[name], str(name)) for name in key_columns))
    _reject_rows(frame, (groups < 0) & has_region, f"lacks one of the ids {format_values(key_columns)}")
    regions, order = Regions.from_rows(
        geometry, groups[source_rows], len(keys[0]), coordinates[source_rows], labels, classes
    )
    return GroupedRegions(
        regions, pd.DataFrame(dict(zip(key_columns, keys, strict=True))), source_rows[order]
    )


def parse_coordinates(frame: pd.DataFrame, geometry: Geometry) -> FloatArray:
    """Return `geometry.columns` of each row of `frame` as floats, which are all NaN in a row without a region."""
    columns = _require_coordinate_columns(frame, geometry)
    values = np.column_stack([parse_numbers(frame[name]).to_numpy() for name in columns.names])
    names = format_values(columns.names)
    is_invalid = ~(np.abs(values) < MAX_COORDINATE).all(axis=1)
    is_blank = np.zeros_like(is_invalid)
    is_blank[is_invalid] = np.all([_is_blank(frame[name].iloc[is_invalid]) for name in columns.names], axis=0)
    problem = f"needs a number in each of {names}, or in none of them if nothing was marked"
    _reject_rows(frame, is_invalid & ~is_blank, problem)
    if geometry.is_discrete:
        is_offset = (values >= 0) & (values == np.floor(values))
        _reject_rows(frame, ~is_offset.all(axis=1) & ~is_invalid, f"needs non-negative integers in {names}")
    return geometry.from_edges(values) if columns.are_edges else values


def encode_region_labels(cells: pd.Series) -> CodedColumn:
    """Encode the class of each region, with `DEFAULT_CLASS` for empty `cells`."""
    labels, classes = encode_labels(cells)
    if classes.dtype.kind == "f" and (classes % 1 == 0).all():  # rows without a region made the column float
        classes = classes.astype(np.int64)
    if (labels >= 0).all():
        return labels, classes
    merged = merge_classes(classes, pd.Index([DEFAULT_CLASS]))
    return np.append(merged.get_indexer(classes), merged.get_loc(DEFAULT_CLASS))[labels], merged


def build_region_table(
    regions: Regions,
    keys: pd.DataFrame,
    columns: Mapping[str, Any] | None = None,
    *,
    includes_empty: bool = True,
) -> pd.DataFrame:
    """Convert `regions` to a long table: `keys`, the coordinates, `label` and `columns`.

    Args:
        regions: Its missing rows are omitted.
        keys: The ids of each row of `regions`, such as item and annotator.
        columns: Further arrays with a value per region.
        includes_empty: Whether an empty row of `regions` becomes a row with missing values.
    """
    geometry = regions.geometry
    coordinates = regions.coordinates.astype(np.int64) if geometry.is_discrete else regions.coordinates
    values = dict(zip(geometry.columns, coordinates.T, strict=True))
    table = pd.DataFrame({**values, "label": regions.classes.take(regions.labels), **(columns or {})})
    counts = np.maximum(regions.counts, ~regions.is_missing & includes_empty)
    if counts.sum() > len(table):
        integer_types = {name: "Int64" for name, dtype in table.dtypes.items() if dtype.kind == "i"}
        positions = expand_ranges(compute_offsets(counts)[:-1], regions.counts)
        table = table.astype(integer_types).set_axis(positions).reindex(range(counts.sum()))
    return pd.concat([keys.iloc[np.arange(len(keys)).repeat(counts)].reset_index(drop=True), table], axis=1)


def _require_coordinate_columns(frame: pd.DataFrame, geometry: Geometry) -> CoordinateColumns:
    if (columns := find_coordinate_columns(frame, geometry)) is None:
        raise InputError(
            f"kind={geometry.kind!r} needs the columns {format_values(geometry.columns)}; "
            f"got {format_values(frame.columns, 20)}."
        )
    return columns


def _is_blank(cells: pd.Series) -> pd.Series:
    if pd.api.types.is_numeric_dtype(cells):
        return cells.isna()
    return to_text(cells).str.strip().isin(["", *MISSING_MARKERS])


def _reject_rows(frame: pd.DataFrame, is_invalid: BoolArray, problem: str) -> None:
    if len(rows := np.flatnonzero(is_invalid)):
        cells = format_values(frame.iloc[rows[:1]].astype(object).iloc[0].tolist(), 8)
        others = f" The same holds for {format_count(len(rows) - 1, 'more row')}." if len(rows) > 1 else ""
        raise InputError(f"Row {rows[0] + 1:,} ({cells}) {problem}.{others}")
