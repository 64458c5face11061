"""`RegionCodec`: an annotator's regions in one item are one answer, in the JSON form of `regions.cells`."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from labelkit.core.arrays import IntArray
from labelkit.core.errors import InputError, format_count
from labelkit.data.annotations import Annotations, Repeats, encode_items, validate_columns
from labelkit.data.codes import encode_values, find_indices
from labelkit.data.kinds import CodedLabels, RawAnswers
from labelkit.data.protocols.codec import AnswerCodec
from labelkit.io.layouts import roles
from labelkit.io.layouts.extract import (
    ExtractedVotes,
    ReadOptions,
    VotesByQuestion,
    build_content_table,
    build_item_ids,
    build_long_table,
)
from labelkit.io.layouts.names import ColumnNames, find_column, find_role_columns
from labelkit.io.parsing.answers import FileAnswers
from labelkit.io.parsing.cells import to_text
from labelkit.io.parsing.labels import match_spelling, parse_labels
from labelkit.io.parsing.numbers import parse_numbers
from labelkit.regions.array import Regions
from labelkit.regions.cells import decode_cells, encode_cells, format_cells, has_region_cells, parse_cells
from labelkit.regions.geometry import Geometry, is_degenerate
from labelkit.regions.table import (
    DEFAULT_CLASS,
    encode_region_labels,
    find_coordinate_columns,
    find_region_columns,
    has_region_columns,
    parse_region_table,
)

MAX_DETECTION_CELLS = 200
MAX_DETECTED_COORDINATE = 1e8  # above it, `start` and `end` are more likely timestamps


class RegionCodec(AnswerCodec):
    """Reads a long table with a row per region, or a label column of JSON cells."""

    detection_rank = 5
    is_partitionable = False
    requires_annotator = False
    has_open_vocabulary = False

    def __init__(self, geometry: Geometry) -> None:
        self.geometry = geometry

    def encode_values(self, answers: RawAnswers) -> CodedLabels | None:
        if not self._has_cells(answers):
            return None
        return encode_regions(parse_cells(answers.cells, self.geometry))

    def parse_cells(self, answers: FileAnswers) -> CodedLabels | None:
        if not self._has_cells(answers):
            return None
        regions = parse_cells(answers.unique_texts, self.geometry)
        regions, notes = parse_classes(
            regions, answers.row_counts[regions.rows], typed=answers.typed, exact=answers.exact
        )
        labels = encode_regions(regions)
        return answers.expand_labels(labels._replace(notes=(*notes, *labels.notes)))

    def parse_gold(self, answers: FileAnswers, classes: pd.Index) -> pd.Series:
        return self.normalize_gold(answers.cells, decode_cells(classes, self.geometry).classes).dropna()

    def count_classes(self, answer_counts: pd.Series) -> pd.Series:
        regions = parse_cells(answer_counts.index, self.geometry)
        counts = np.bincount(regions.labels, answer_counts.to_numpy()[regions.rows], len(regions.classes))
        return pd.Series(counts.astype(int), regions.classes)

    def get_vocabulary(self, classes: pd.Index) -> pd.Index:
        regions = decode_cells(classes, self.geometry)
        return classes.take(np.unique(regions.rows[np.unique(regions.labels, return_index=True)[1]]))

    def normalize_gold(self, cells: pd.Series, class_names: pd.Index) -> pd.Series:
        """Convert `cells` to canonical JSON, with labels that are spelled as in `class_names`."""
        regions = parse_cells(cells, self.geometry)
        regions = _rename_classes(
            regions, pd.Series(match_spelling(regions.classes, class_names), dtype=object)
        )
        return format_cells(regions.filter_regions(~is_degenerate(regions.edges))).set_axis(cells.index)

    def group_label_rows(
        self, frame: pd.DataFrame, item: ColumnNames, *, is_stated: bool
    ) -> pd.DataFrame | None:
        if find_coordinate_columns(frame, self.geometry) is None:
            return None
        frame = frame.reset_index(drop=frame.index.name in (None, *frame))
        options = ReadOptions(item=item)
        if not (is_stated or has_region_columns(frame, self.geometry, options)):
            return None
        items, _, label = find_region_columns(frame, self.geometry, options)
        if not (
            is_stated or (frame.duplicated(items).any() and self.is_region_table(frame, items[0], label))
        ):
            return None
        regions, keys, _ = parse_region_table(frame, self.geometry, items, label)
        table = keys.assign(label=format_cells(regions))
        if "draw" in frame:
            table = table.merge(frame[[*items, "draw"]].drop_duplicates(items), on=items)
        return table.rename(columns={items[0]: "item"}) if item is None else table

    def read_frame(
        self, frame: Any, columns: Mapping[str, Any], repeats: Repeats | None, *, is_stated: bool
    ) -> Annotations | None:
        item, annotator, label = (columns.get(role, role) for role in ("item", "annotator", "label"))
        if not isinstance(frame, pd.DataFrame) or find_coordinate_columns(frame, self.geometry) is None:
            return None
        if not is_stated and not (
            {item, annotator} <= set(frame) and self.is_region_table(frame, item, label)
        ):
            return None
        validate_columns(frame, {"item": item, "annotator": annotator})
        codes, items = encode_items(frame, item)
        table = frame.assign(item=pd.Series(codes, frame.index).where(codes >= 0), annotator=frame[annotator])
        regions, keys, _ = parse_region_table(table, self.geometry, label_column=label)
        return Annotations.from_codes(
            (keys["item"].to_numpy(np.int64), items),
            encode_values(keys["annotator"], "annotator"),
            encode_regions(regions)._replace(kind=self.geometry.kind),
            repeats or "share",
            keys.index,
        )

    def read_table(self, frame: pd.DataFrame, options: ReadOptions) -> VotesByQuestion | None:
        if find_coordinate_columns(frame, self.geometry) is None:
            return None
        if options.kind is None and not has_region_columns(frame, self.geometry, options):
            return None
        items, coordinates, label = find_region_columns(frame, self.geometry, options)
        if options.kind is None and not self.is_region_table(frame, items[0], label):
            return None
        others = [name for name in frame if name not in coordinates.names]
        annotator = find_column(
            [name for name in others if name not in items], "annotator", options.annotator
        )
        item = build_item_ids(frame, items)
        table = frame[list(coordinates.names)].assign(
            **build_long_table(item, *(None if name is None else frame[name] for name in (annotator, label)))
        )
        roles_by_name = {"item": ", ".join(items), "annotator": annotator, "label": label}
        described = ", ".join(f"{role} = {name!r}" for role, name in roles_by_name.items() if name)
        extract = extract_region_votes(table, self.geometry, f"a row per {self.geometry.kind}, {described}")
        # In a table of spans, a column such as "text" often holds the marked phrase.
        content = [
            name
            for name in find_role_columns(others, "text")
            if not roles.is_varying_within(frame[name], item)
        ]
        extract.content = build_content_table(item, frame, content)
        return {label or "label": extract}

    def _has_cells(self, answers: RawAnswers) -> bool:
        if answers.is_stated:
            return True
        if pd.api.types.is_numeric_dtype(answers.cells):
            return False
        return has_region_cells(answers.cells.iloc[:MAX_DETECTION_CELLS], self.geometry)

    def is_region_table(self, frame: pd.DataFrame, item: Any, label: Any) -> bool:
        """Tell marked regions from timestamps, and from fixed regions that the annotators only classify."""
        columns = find_coordinate_columns(frame, self.geometry)
        assert columns is not None
        sample = roles.sample_item_rows(frame, item)
        values = pd.DataFrame({name: parse_numbers(sample[name]) for name in columns.names})
        is_blank = pd.DataFrame(
            {name: to_text(sample[name]).str.strip() == "" for name in columns.names}, dtype=bool
        )
        is_number = values.abs() < MAX_DETECTED_COORDINATE
        if self.geometry.is_discrete:
            is_number &= values % 1 == 0
        if (is_number | is_blank).all(axis=1).mean() < 0.9:
            return False
        is_repeated = roles.count_distinct(sample[item]) < len(sample)
        is_varying = any(roles.is_varying_within(sample[name], sample[item]) for name in columns.names)
        return is_varying or not (is_repeated and label in frame)


def extract_region_votes(table: pd.DataFrame, geometry: Geometry, description: str) -> ExtractedVotes:
    """Convert one file's long `table` to votes with a JSON cell per answer. The annotator column is optional."""
    key_columns = [name for name in ("item", "annotator") if name in table]
    ids = {
        name: to_text(table[name]).str.strip() for name in key_columns if table[name].dtype.kind not in "iuf"
    }
    table = table.assign(**{name: cells.mask(cells == "") for name, cells in ids.items()})
    regions, keys, _ = parse_region_table(table, geometry, key_columns)
    votes = keys.assign(label=to_text(format_cells(regions)))
    return ExtractedVotes(votes, description, kind=geometry.kind, has_null_type=True)


def encode_regions(regions: Regions) -> CodedLabels:
    """Encode each row of `regions` as an answer, without degenerate and repeated regions, which the notes count."""
    kind, is_empty = regions.geometry.kind, is_degenerate(regions.edges)
    keys = np.column_stack([regions.rows, regions.labels, regions.coordinates])
    is_repeat = ~np.diff(keys, axis=0, prepend=np.nan).any(axis=1) & ~is_empty
    notes = [
        f"Left out {format_count(int(mask.sum()), kind)} {reason}."
        for mask, reason in [
            (is_empty, "of zero or negative size"),
            (is_repeat, "repeated in the same answer"),
        ]
        if mask.any()
    ]
    if len(regions.classes) > 1 and find_indices(regions.classes, pd.Index([DEFAULT_CLASS]))[0] >= 0:
        notes.append(f"A {kind} without a label has the class {DEFAULT_CLASS!r}.")
    if regions.region_count and is_empty.all():
        raise InputError(
            f"Every {kind} has zero or negative size. Check the order of the coordinate columns."
        )
    return CodedLabels(*encode_cells(regions.filter_regions(~(is_empty | is_repeat))), notes=tuple(notes))


def parse_classes(
    regions: Regions, weights: IntArray | None = None, *, typed: bool, exact: bool
) -> tuple[Regions, list[str]]:
    """Apply `parse_labels` to the classes of `regions`. `weights` is each region's number of occurrences."""
    names, notes = parse_labels(
        regions.classes.to_series(),
        typed=typed,
        exact=exact,
        expect_repeats=False,
        row_counts=np.bincount(regions.labels, weights, len(regions.classes)).astype(np.int64),
        keep_lists=True,
    )
    return _rename_classes(regions, names), notes


def _rename_classes(regions: Regions, names: pd.Series) -> Regions:
    """Replace each of `regions.classes` by its entry in `names`, which may merge classes."""
    codes, classes = encode_region_labels(names.astype(object).infer_objects())
    if classes.equals(regions.classes):
        return regions
    renamed, _ = Regions.from_rows(
        regions.geometry, regions.rows, len(regions), regions.coordinates, codes[regions.labels], classes
    )
    return replace(renamed, is_missing=regions.is_missing)
