"""Read the labeling that `clean` and `find_label_issues` assess: a row per item, or a row per span or box."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd

from labelkit.core.errors import InputError, prefix_errors
from labelkit.data.kinds import get_codecs
from labelkit.data.tables import to_pandas
from labelkit.io.formats.sources import Source, read_source
from labelkit.io.item_tables.labelled_table import LabelledTable, parse_labelled_source
from labelkit.io.layouts.extract import ReadOptions
from labelkit.regions.cleaning.tables import LabelledRegions, is_region_labelling
from labelkit.regions.codec import RegionCodec
from labelkit.regions.formats.base import get_formats
from labelkit.regions.geometry import Geometry
from labelkit.regions.table import find_coordinate_columns, reset_item_index
from labelkit.workflows.image_inputs import is_image_directory, read_labelled_input, read_raw_features
from labelkit.workflows.inputs import InputReader, is_path


def read_labelling(path: str | Path, options: ReadOptions, exact_labels: bool) -> LabelledTable:
    """Read `path` as regions in a tool's format or a long table, or else as `read_labelled_input` does."""
    geometries = _list_geometries(options.kind)
    for geometry in geometries:
        formats = get_formats(geometry)
        with prefix_errors(path):
            documents = formats.open_path(Path(path), options.encoding)
        if (documents or options.kind) and (
            export := formats.read_opened_regions(Path(path), documents, options)
        ):
            return LabelledRegions.from_export(export, geometry)
    if is_image_directory(path):
        return read_labelled_input(path, options.label, options.item, exact_labels)
    with prefix_errors(path):
        source = read_source(path, options.encoding)
        if regions := parse_region_labelling(source.frame, options, source, exact_labels):
            return regions
        # A label column shows that the spans or boxes in a record are only features.
        exports = [
            (geometry, table)
            for geometry in ([] if options.label else geometries)
            if (table := get_formats(geometry).read_source(source, options, None))
        ]
    if exports:
        geometry, table = exports[0]
        return LabelledRegions.from_export(
            get_formats(geometry).combine_tables([table], Path(path)), geometry
        )
    return parse_labelled_source(path, source, options, exact_labels=exact_labels, any_kind=True)


def detect_export_kind(path: Path, options: ReadOptions) -> str | None:
    """Return the kind of the regions in `path` if it is a valid export of a tool, or else None."""
    for geometry in _list_geometries(None):
        with suppress(InputError):
            if get_formats(geometry).read_regions(path, options):
                return geometry.kind
    return None


def parse_region_labelling(
    table: Any, options: ReadOptions, source: Source | None = None, exact_labels: bool = True
) -> LabelledRegions | None:
    """Parse `table` if it is a long table of regions, or if `options.kind` states that. `source` is its file."""
    if not isinstance(table, pd.DataFrame) or table.empty:
        return None
    for geometry in _list_geometries(options.kind):
        frame = reset_item_index(table) if find_coordinate_columns(table, geometry) else table
        if options.kind or is_region_labelling(frame, geometry, options):
            return LabelledRegions.from_frame(frame, geometry, options, source, exact=exact_labels)
    return None


def read_region_inputs(
    inputs: InputReader, labelling: LabelledRegions, features: Any, predictions: Any, encoder: Any
) -> tuple[pd.DataFrame, Any]:
    """Return the content by item, with `features` read as they were written, and the long table of `predictions`."""
    if encoder is not None:
        raise InputError(
            f"kind={labelling.kind!r} takes no encoder. Give your model's regions as predictions."
        )
    inputs.keeps_text = True
    content = labelling.merge_content(read_raw_features(inputs, features, labelling.labels.index))
    if features is not None and labelling.regions.geometry.is_discrete and "text" not in content:
        raise InputError("For spans, features must be the texts: a table with the columns item and text.")
    if not is_path(predictions):
        return content, to_pandas(predictions)
    table, notes = labelling.read_predictions(
        inputs.register_path(predictions), content, inputs.item, inputs.encoding
    )
    inputs.notes += notes
    return content, table


def _list_geometries(kind: str | None) -> list[Geometry]:
    return [codec.geometry for codec in get_codecs(kind).values() if isinstance(codec, RegionCodec)]
