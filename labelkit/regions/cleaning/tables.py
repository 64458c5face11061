"""One labeling as a long table, which is cleaned by item and written back by region."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from labelkit.core.arrays import IntArray
from labelkit.core.errors import InputError, format_values, prefix_errors
from labelkit.data.codes import find_indices, to_index
from labelkit.io.formats.sources import Source, read_source
from labelkit.io.item_tables.labelled_table import LabelledTable
from labelkit.io.layouts import roles
from labelkit.io.layouts.extract import ReadOptions
from labelkit.io.layouts.names import ColumnNames, find_role_columns, resolve_columns
from labelkit.io.output.files import Writer
from labelkit.io.parsing.cells import to_text
from labelkit.io.parsing.ids import parse_item_index
from labelkit.regions.array import Regions
from labelkit.regions.cells import format_cells, parse_cells
from labelkit.regions.cleaning.write_back import apply_region_actions
from labelkit.regions.codec import RegionCodec, parse_classes
from labelkit.regions.formats.base import get_formats
from labelkit.regions.formats.table import RegionTable
from labelkit.regions.geometry import Geometry, compute_sizes
from labelkit.regions.table import (
    RegionColumns,
    build_region_table,
    find_region_columns,
    has_region_columns,
    parse_region_table,
)

CONTENT_COLUMNS = ("text", "image", "image_width", "image_height")


def is_region_labelling(frame: pd.DataFrame, geometry: Geometry, options: ReadOptions) -> bool:
    """Tell a long table of regions from a table with a row per item, whose features are named like coordinates."""
    if not has_region_columns(frame, geometry, options):
        return False
    columns = find_region_columns(frame, geometry, options)
    roles_count = len(columns.items) + len(columns.coordinates.names) + 1
    content_count = len(frame.filter(CONTENT_COLUMNS).columns.difference(columns.items))
    if frame.shape[1] > roles_count + content_count and not frame.duplicated(columns.items).any():
        return False
    return RegionCodec(geometry).is_region_table(frame, columns.items[0], None)


@dataclass(frozen=True, eq=False, kw_only=True)
class LabelledRegions(LabelledTable):
    """`raw_table` has a row per region, while `labels` and `features` have one per item.

    Attributes:
        item_columns: The other columns that are constant within each item.
        regions: The parsed `labels`.
        source_rows: The position of each region in `raw_table`.
        item_rows: The index in `labels` of each row of `raw_table`, or -1 for a blank row.
        first_rows: The position of each item's first row in `raw_table`.
        export: The tool's file that `raw_table` comes from, if any.
    """

    columns: RegionColumns
    item_columns: list[Any]
    regions: Regions
    source_rows: IntArray
    item_rows: IntArray
    first_rows: IntArray
    export: RegionTable | None = None

    @classmethod
    def from_frame(
        cls,
        frame: pd.DataFrame,
        geometry: Geometry,
        options: ReadOptions,
        source: Source | None = None,
        *,
        exact: bool = True,
    ) -> LabelledRegions:
        """Parse the long table `frame`. If it is the table of `source`, ids and labels are parsed as in any file."""
        columns = find_region_columns(frame, geometry, options)
        ids = columns.build_item_ids(frame)
        if source is not None:
            ids = pd.Series(parse_item_index(ids, typed=source.typed), frame.index)
        _reject_several_annotators(frame, ids)
        regions, keys, source_rows = parse_region_table(
            frame.assign(item=ids), geometry, ["item"], columns.label
        )
        notes: list[str] = []
        if source is not None:
            regions, notes = parse_classes(regions, typed=source.typed, exact=exact)
            notes = [
                f"Read {source.path.name} as {source.description}; a row per {geometry.kind}, "
                f"item = {format_values(columns.items)}, label = {columns.label!r}.",
                *notes,
            ]
        items = to_index(keys["item"], "item")
        item_rows = find_indices(items, to_index(ids))
        first_rows = np.unique(item_rows, return_index=True)[1][-len(items) :]
        others = [
            name for name in frame if name not in (*columns.items, *columns.coordinates.names, columns.label)
        ]
        item_columns = [name for name in others if not roles.is_varying_within(frame[name], ids)]
        content = _select_content(frame[item_columns], regions, source_rows)
        return cls(
            frame,
            format_cells(regions).set_axis(items).rename(columns.label or "label"),
            content.iloc[first_rows].set_axis(items),
            None if source is None else source.dialect,
            tuple(notes),
            geometry.kind,
            columns=columns,
            item_columns=item_columns,
            regions=regions,
            source_rows=source_rows,
            item_rows=item_rows,
            first_rows=first_rows,
        )

    @classmethod
    def from_export(cls, export: RegionTable, geometry: Geometry) -> LabelledRegions:
        """Use the regions of a tool's file. An answer that the tool marks as a reference replaces its item's others."""
        frame = export.regions
        if export.gold is not None:
            frame = pd.concat(
                [frame[~frame["item"].isin(export.gold["item"])], export.gold], ignore_index=True
            )
        if geometry.is_discrete:
            frame = frame.astype(dict.fromkeys(geometry.columns, "Int64"))
        labelling = cls.from_frame(frame, geometry, ReadOptions())
        return replace(
            labelling, features=labelling.merge_content(export.content), notes=export.notes, export=export
        )

    def merge_content(self, features: Any) -> pd.DataFrame:
        """Select the texts, or the images and their sizes, by item. The user's `features` override the labeling's."""
        content = get_formats(self.regions.geometry).select_content(
            [self.features, features], self.labels.index
        )
        return content.dropna(axis=1, how="all")

    def read_predictions(
        self, path: str | Path, content: pd.DataFrame, item: ColumnNames, encoding: str | None
    ) -> tuple[pd.DataFrame, list[str]]:
        """Read a model's regions from a tool's format or a long table, and return a long table and notes."""
        geometry, options = self.regions.geometry, ReadOptions(encoding=encoding)
        reference = self._to_region_table(self.regions, self.labels.index, content)
        if export := get_formats(geometry).read_regions(path, options, reference):
            return export.regions, list(export.notes)
        with prefix_errors(path):
            source = read_source(path, encoding)
            frame = source.frame
            columns = find_region_columns(frame, geometry, replace(options, item=item))
            ids = parse_item_index(columns.build_item_ids(frame), typed=source.typed)
        return frame.drop(columns=columns.items).assign(item=ids), []

    def build_export_writers(
        self, actions: pd.DataFrame, content: pd.DataFrame, image_directories: Sequence[Path]
    ) -> tuple[dict[str, Writer], list[str]]:
        geometry, is_changed = self.regions.geometry, (actions["action"] == "relabel").to_numpy()
        both = Regions.from_arrays([self.regions, parse_cells(actions["label"][is_changed], geometry)])
        rows = np.where(is_changed, len(actions) - 1 + is_changed.cumsum(), np.arange(len(actions)))
        is_kept = actions["kept"].to_numpy(bool)
        table = self._to_region_table(both.take_rows(rows[is_kept]), actions.index[is_kept], content[is_kept])
        return get_formats(geometry).build_writers(table, "cleaned", image_directories)

    def _to_region_table(self, regions: Regions, items: pd.Index, content: pd.DataFrame) -> RegionTable:
        table = build_region_table(regions, pd.DataFrame({"item": items}))
        return replace(self.export or RegionTable(table), regions=table, content=content, gold=None)

    def get_column(self, name: str, role: str) -> pd.Series:
        (column,) = resolve_columns(self.raw_table, name, role)
        return self.raw_table[column].iloc[self.first_rows].set_axis(self.labels.index)

    def get_raw_feature(self, name: Hashable) -> pd.Series:
        return self.features[name]

    def apply_actions(self, actions: pd.DataFrame, weight_column: str | None) -> pd.DataFrame:
        return apply_region_actions(self, actions, weight_column)


def _select_content(frame: pd.DataFrame, regions: Regions, source_rows: IntArray) -> pd.DataFrame:
    """Select the columns of `frame` that describe the item. A text as long as its span is only the marked phrase."""
    if not regions.geometry.is_discrete:
        return frame
    for name in find_role_columns(frame, "text"):
        lengths = to_text(frame[name]).str.len().to_numpy(np.int64)[source_rows]
        if not ((lengths == compute_sizes(regions.edges)) & (lengths < regions.edges[:, 1])).any():
            return frame[name].to_frame("text")
    return frame.iloc[:, :0]


def _reject_several_annotators(frame: pd.DataFrame, ids: pd.Series) -> None:
    for name in find_role_columns(frame, "annotator")[:1]:
        if roles.is_varying_within(frame[name], ids):
            raise InputError(
                f"Items have regions from several values of {name!r}, but clean takes one annotation per item. "
                "Use `labelkit audit` for several annotators, or remove that column."
            )
