"""The file formats of boxes."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from labelkit.core.arrays import BoolArray, FloatArray
from labelkit.core.errors import InputError, format_count
from labelkit.data.alignment import set_item_index
from labelkit.data.codes import find_id_indices, find_indices
from labelkit.io.formats.images import find_image, is_image_name, read_image_size
from labelkit.io.formats.sources import Source
from labelkit.io.layouts.extract import ReadOptions, VotesByQuestion
from labelkit.io.layouts.names import normalize_name
from labelkit.io.output.files import Writer
from labelkit.io.parsing.cells import format_cell, to_text
from labelkit.kinds.box.formats import coco, cvat, tools, voc, yolo
from labelkit.kinds.box.formats.images import build_image_keys
from labelkit.kinds.box.formats.shapes import (
    CONTENT_COLUMNS,
    NORMALIZED_SIZE,
    SIZE_COLUMNS,
    compute_proportions,
    parse_image_sizes,
)
from labelkit.kinds.box.geometry import GEOMETRY
from labelkit.regions.formats import label_studio
from labelkit.regions.formats.base import RegionFormats, Writers
from labelkit.regions.formats.serialization import Labelling
from labelkit.regions.formats.table import RegionTable

CONTENT_ALIASES = {
    "image": ("image", "filename", "imagepath", "path", "file", "url"),
    "image_width": ("imagewidth", "width"),
    "image_height": ("imageheight", "height"),
}
MAX_OVERHANG = 1e-4  # of the image's size: less is rounding error


class BoxFormats(RegionFormats):
    geometry = GEOMETRY
    control = tools.CONTROL
    document_formats = (cvat, voc, yolo)

    def read_records(
        self, source: Source, options: ReadOptions, reference: RegionTable | None
    ) -> RegionTable | None:
        if label_studio.has_export_fields(source.frame):
            return tools.read_label_studio(source, options)
        return coco.read_coco(source.frame, reference) or tools.read_prodigy(source.frame, options)

    def extract_votes(self, sources: Sequence[Source], options: ReadOptions) -> dict[Source, VotesByQuestion]:
        # COCO results are read last, as their ids refer to another file.
        return super().extract_votes(
            sorted(sources, key=lambda source: "category_id" in source.frame), options
        )

    def select_content(self, tables: Sequence[Any], items: pd.Index) -> pd.DataFrame:
        content = pd.DataFrame(index=items, columns=list(CONTENT_COLUMNS), dtype=object)
        for table in (set_item_index(each) for each in tables if isinstance(each, pd.DataFrame)):
            if (rows := find_id_indices(table.index, items)) is None:
                continue
            names = {normalize_name(str(name)): name for name in table}
            for column, aliases in CONTENT_ALIASES.items():
                if name := next((names[alias] for alias in aliases if alias in names), None):
                    content.loc[rows >= 0, column] = table[name].to_numpy(object)[rows[rows >= 0]]
        content[SIZE_COLUMNS] = parse_image_sizes(content)
        return content

    def build_keys(self, content: pd.DataFrame, reference: pd.DataFrame) -> tuple[pd.Series, pd.Series]:
        images, reference_images = (
            each.reindex(columns=["image"])["image"].to_numpy(object, na_value="")
            for each in (content, reference)
        )
        if not reference_images.any() and (find_indices(reference.index, content.index) < 0).any():
            reference_images = reference.index.map(format_cell)  # a long table's ids may name the images
        keys, reference_keys = build_image_keys(images, reference_images)
        return pd.Series(keys, dtype=object), pd.Series(reference_keys, dtype=object)

    def merge_content(self, first: RegionTable, second: RegionTable) -> RegionTable:
        merged = super().merge_content(first, second)
        sizes, later_sizes = (_get_sizes(each, merged.content.index) for each in (merged, second))
        is_improved = _is_normalized(sizes) & ~np.isnan(later_sizes[:, 0])
        merged.content[SIZE_COLUMNS] = np.where(is_improved[:, None], later_sizes, sizes)
        return merged

    def convert_coordinates(self, table: RegionTable, reference: RegionTable) -> RegionTable:
        items = table.content.index
        sizes, targets = _get_sizes(table, items), _get_sizes(reference, items)
        is_shared = find_indices(reference.content.index, items) >= 0
        has_pixels = (reference.regions.reindex(columns=["width"])["width"] > yolo.MAX_PROPORTION).any()
        has_boxes = (
            np.bincount(table.find_content_rows(table.regions), table.regions["x"].notna(), len(items)) > 0
        )
        is_incomparable = (_is_normalized(sizes) & np.isnan(targets[:, 0]) & is_shared & has_pixels) | (
            np.isnan(sizes[:, 0]) & _is_normalized(targets)
        )
        is_incomparable &= has_boxes
        if is_incomparable.any():
            raise InputError(
                f"One file has pixels and another proportions, and the size of {items[is_incomparable.argmax()]} is "
                "unknown. Put the images beside YOLO's labels, or in a directory named images beside theirs."
            )
        scales = np.tile(np.nan_to_num(targets / sizes, nan=1), 2)

        def convert_rows(rows: pd.DataFrame) -> pd.DataFrame:
            coordinates = rows[list(GEOMETRY.columns)] * scales[table.find_content_rows(rows)]
            return rows.assign(**coordinates)

        content = table.content.copy()
        content[SIZE_COLUMNS] = np.where(np.isnan(targets), sizes, targets)
        return replace(table.map_rows(convert_rows), content=content)

    def build_writers(self, table: RegionTable, stem: str, image_directories: Sequence[Path] = ()) -> Writers:
        labelling = Labelling.from_table(table, GEOMETRY.columns, CONTENT_COLUMNS)
        content = labelling.content
        images = to_text(content["image"])
        content["image"] = images.mask(images == "", to_text(content["item"])).astype(object)
        content[SIZE_COLUMNS] = sizes = _complete_sizes(content, image_directories)
        is_in_pixels, has_size = ~_is_normalized(sizes), ~np.isnan(sizes[:, 0])
        has_size |= has_size.any() & (np.diff(labelling.offsets) == 0)  # an image without boxes needs none
        notes = [
            f"{formats} the size of each image, which is unknown for {format_count(count, 'image')}. "
            "Those are left out; pass their directory with --images."
            for formats, is_kept in (
                ("COCO needs", is_in_pixels),
                ("YOLO and Label Studio tasks need", has_size),
            )
            if (count := int((~is_kept).sum()))
        ]
        writers: dict[str, Writer] = {}
        if is_in_pixels.any():
            writers[f"{stem}.coco.json"] = partial(
                coco.write_coco, labelling.filter_items(is_in_pixels), table
            )
        if has_size.any():
            labelling = labelling.filter_items(has_size)
            writers[f"{stem}.yolo.zip"] = partial(
                yolo.write_yolo, labelling, list(table.class_names.values())
            )
            writers |= label_studio.build_task_writers(
                labelling, tools.format_geometry, tools.CONTROL, table.form, stem, notes
            )
            edges = GEOMETRY.to_edges(compute_proportions(labelling))
            if clipped_count := int((np.abs(edges - 0.5) > 0.5 + MAX_OVERHANG).any(axis=1).sum()):
                notes.append(
                    f"{stem}.yolo.zip has {format_count(clipped_count, 'box')} clipped to the image."
                )
        return writers, notes


def _get_sizes(table: RegionTable, items: pd.Index) -> FloatArray:
    """Return the image size that `table` has for each of `items`, or NaN."""
    return np.vstack([parse_image_sizes(table.content), [np.nan, np.nan]])[
        find_indices(table.content.index, items)
    ]


def _is_normalized(sizes: FloatArray) -> BoolArray:
    return np.asarray((sizes == NORMALIZED_SIZE).all(axis=1))


def _complete_sizes(content: pd.DataFrame, directories: Sequence[Path]) -> FloatArray:
    """Return the image size of each row of `content`. A missing one is read from the file in `directories`."""
    sizes, images = parse_image_sizes(content), content["image"].tolist()
    for row in np.flatnonzero(np.isnan(sizes[:, 0])) if directories else []:
        if is_image_name(images[row]) and (file := find_image(images[row], directories)):
            sizes[row] = read_image_size(file) or np.nan
    return sizes


BOX_FORMATS = BoxFormats()
