"""The codec of spans."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import pandas as pd

from labelkit.data.annotations import Annotations, Repeats
from labelkit.io.layouts.extract import ReadOptions
from labelkit.kinds.span.formats.records import read_records
from labelkit.kinds.span.geometry import GEOMETRY
from labelkit.regions.cells import has_region_cells
from labelkit.regions.codec import MAX_DETECTION_CELLS, RegionCodec
from labelkit.regions.formats.documents import translate_field_errors


class SpanCodec(RegionCodec):
    """Also reads a DataFrame with a row per item and annotator, whose cells are lists of tags or of spans."""

    def read_frame(
        self, frame: Any, columns: Mapping[str, Any], repeats: Repeats | None, *, is_stated: bool
    ) -> Annotations | None:
        annotations = super().read_frame(frame, columns, repeats, is_stated=is_stated)
        if annotations is not None or not isinstance(frame, pd.DataFrame):
            return annotations
        cells = frame.get(columns.get("label", "label"), pd.Series())
        if has_region_cells(cells.iloc[:MAX_DETECTION_CELLS], GEOMETRY):  # `encode_values` reads those
            return None
        names = {role: name for role, name in columns.items() if name != role}
        with translate_field_errors("a table of spans"):
            table = read_records(frame, ReadOptions(**names), is_stated=is_stated)
        if (
            table is None
            or (annotations := super().read_frame(table.regions, {}, repeats, is_stated=True)) is None
        ):
            return None
        content = table.content.dropna()
        notes = (*table.notes, *annotations.notes)
        return replace(
            annotations, content=content if len(content) else None, skipped=table.skipped, notes=notes
        )


CODEC = SpanCodec(GEOMETRY)
