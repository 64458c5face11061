"""`RegionFormats`: the entry points for reading and writing the files of one kind of region."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import numpy as np
import pandas as pd

from labelkit.core.arrays import IntArray
from labelkit.core.errors import InputError, format_count, format_values, prefix_errors
from labelkit.data.codes import find_indices, to_index
from labelkit.data.forms import Form
from labelkit.data.protocols.formats import FileFormats
from labelkit.data.registry import load_file_formats
from labelkit.io.exports.label_studio.keys import SPOT_CHECK_SKIP_REASON
from labelkit.io.exports.label_studio.reader import GOLD_SKIP_REASON, merge_storage_sources
from labelkit.io.formats.sources import Source, is_table_name, read_sources
from labelkit.io.layouts.extract import ExtractedVotes, ReadOptions, VotesByQuestion
from labelkit.io.layouts.names import find_common_prefix
from labelkit.io.layouts.roles import hash_email_domains
from labelkit.io.output.files import Writer
from labelkit.io.parsing.cells import format_cell, to_text
from labelkit.regions.cells import format_cells, parse_cells
from labelkit.regions.codec import RegionCodec, extract_region_votes
from labelkit.regions.formats import label_studio
from labelkit.regions.formats.documents import (
    DocumentFormat,
    Documents,
    list_document_paths,
    open_documents,
    translate_field_errors,
)
from labelkit.regions.formats.table import RegionTable, format_skipped
from labelkit.regions.geometry import Geometry
from labelkit.regions.table import parse_region_table

type Writers = tuple[dict[str, Writer], list[str]]


class RegionFormats(FileFormats):
    """Detects the format of a file, and matches its items with those of other files."""

    geometry: Geometry
    control: label_studio.Control
    document_formats: Sequence[DocumentFormat]

    @abstractmethod
    def read_records(
        self, source: Source, options: ReadOptions, reference: RegionTable | None
    ) -> RegionTable | None:
        """Read a JSON or tabular export, or return None if `source` has none of the kind's formats."""

    @abstractmethod
    def select_content(self, tables: Sequence[Any], items: pd.Index) -> pd.DataFrame:
        """Collect the content columns of `items` from `tables`, which are by item or None. Later tables win."""

    @abstractmethod
    def build_keys(self, content: pd.DataFrame, reference: pd.DataFrame) -> tuple[pd.Series, pd.Series]:
        """Return, for both content tables, text that is equal where two items show the same; "" if unknown."""

    @abstractmethod
    def convert_coordinates(self, table: RegionTable, reference: RegionTable) -> RegionTable:
        """Express the regions of `table` in the text or image size that `reference` has for the same item."""

    @abstractmethod
    def build_writers(self, table: RegionTable, stem: str, image_directories: Sequence[Path] = ()) -> Writers:
        """Convert one labeling to each output format.

        Args:
            table: The regions, optionally with `certainty`, and any content that is known.
            stem: The start of the file names.
            image_directories: Where to look for the images whose size `table` lacks.

        Returns:
            The writer of each file by name, and notes on what a format cannot hold.
        """

    def read_regions(
        self, path: str | Path, options: ReadOptions | None = None, reference: RegionTable | None = None
    ) -> RegionTable | None:
        """Read one labeling, predictions or gold labels from a file, a directory or an archive.

        Args:
            path: Several files in it, such as splits, are concatenated.
            options: The columns and the encoding that the user named.
            reference: The labeling that `path` refers to. The result has its item ids, classes and coordinates.

        Returns:
            The table, whose notes name the format and what was skipped; or None if `path` is an ordinary table.
        """
        options = options or ReadOptions()
        with prefix_errors(path):
            sources = self.open_path(Path(path), options.encoding)
        return self.read_opened_regions(Path(path), sources, options, reference)

    def read_opened_regions(
        self, path: Path, sources: list[Source], options: ReadOptions, reference: RegionTable | None = None
    ) -> RegionTable | None:
        """Continue `read_regions`, given the `sources` that `open_path` returned for `path`."""
        with prefix_errors(path):
            sources = sources or _read_tables(path, options.encoding)
            tables = [table for source in sources if (table := self.read_source(source, options, reference))]
        return self.combine_tables(tables, path, reference) if tables else None

    def combine_tables(
        self, tables: list[RegionTable], path: Path, reference: RegionTable | None = None
    ) -> RegionTable:
        """Build the result of `read_regions` for `path` and `reference` from the `tables` of its sources."""
        with prefix_errors(path):
            table = _concat_tables(tables)
            if table.regions.empty and table.gold is not None:
                table = replace(table, regions=table.gold, gold=None)
            if reference is not None:
                _reject_unnamed_classes(table, reference)
            table = table if reference is None else self.align_table(table, reference, path.name)
        note = f"Read {path.name} as {table.description}.{format_skipped(table.skipped)}"
        return replace(table, notes=(note, *table.notes))

    def read_gold(
        self, path: Path, items: pd.Index, answers: pd.Index, tables: Sequence[Any], encoding: str | None
    ) -> tuple[pd.DataFrame, Sequence[str]] | None:
        known = parse_cells(answers, self.geometry)
        rows = pd.DataFrame(known.coordinates, columns=self.geometry.columns)
        content = self.select_content(tables, items)
        reference = RegionTable(rows.assign(label=known.classes.take(known.labels)), content)
        table = self.read_regions(path, ReadOptions(kind=self.geometry.kind, encoding=encoding), reference)
        if table is None:
            return None
        cells = self._format_gold(table.regions)
        if table.gold is not None:
            cells = pd.concat([cells[~cells["item"].isin(table.gold["item"])], self._format_gold(table.gold)])
        is_conflict = cells["item"].duplicated(keep=False)
        notes = [*table.notes]
        if is_conflict.any():
            conflicts = cells["item"][is_conflict].unique()
            notes.append(
                f"{path.name} has several different answers for {format_values(conflicts)}, so none is gold."
            )
        cells = cells.assign(label=cells["label"].astype(object).mask(is_conflict)).drop_duplicates("item")
        cells = cells.set_index("item")
        labels = RegionCodec(self.geometry).normalize_gold(cells["label"], known.classes).to_frame("label")
        return labels.assign(
            draw=labels.index.map(format_cell).map(table.draws)
        ) if table.draws else labels, notes

    def _format_gold(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Return the distinct answers in the long table `rows`, as the columns item and label."""
        keys = [name for name in ("item", "annotator") if name in rows]
        regions, ids, _ = parse_region_table(rows, self.geometry, keys)
        return ids[["item"]].assign(label=format_cells(regions)).drop_duplicates()

    def read_source(
        self, source: Source, options: ReadOptions, reference: RegionTable | None
    ) -> RegionTable | None:
        """Read `source` with the reader of its format, or return None."""
        if not isinstance(source, Documents):
            with translate_field_errors(_describe_export(source)):
                return self.read_records(source, options, reference)
        if source.format not in self.document_formats:
            return None
        with translate_field_errors(source.format.NAME):
            return source.format.read_documents(source, options, reference)

    def list_paths(self, directory: Path, files: Sequence[Path]) -> list[Path]:
        return list_document_paths(directory, files, self.document_formats)

    def open_path(self, path: Path, encoding: str | None) -> list[Source]:
        return [*open_documents(path, self.document_formats, encoding)]

    def extract_votes(self, sources: Sequence[Source], options: ReadOptions) -> dict[Source, VotesByQuestion]:
        _reject_item_files(sources)
        tables: dict[Source, RegionTable] = {}
        merged = None
        for number, source in enumerate(sources, start=1):
            with prefix_errors(source.path):
                if (table := self.read_source(source, options, merged)) is None:
                    continue
                if table.is_unanswered:
                    raise InputError("These tasks have no answers yet. Give Label Studio's export of them.")
                tables[source] = (
                    table if merged is None else self._match_items(table, merged, f"file {number}")
                )
            merged = tables[source] if merged is None else self.merge_content(merged, tables[source])
        if merged is None:
            return {}
        return {
            source: {"label": self._to_extract(self.convert_coordinates(table, merged), merged)}
            for source, table in _name_annotators(tables).items()
        }

    def align_table(self, table: RegionTable, reference: RegionTable, name: str) -> RegionTable:
        """Give `table`, which was read from the file `name`, the ids and the coordinates of `reference`."""
        items = to_index(reference.regions.get("item", reference.content.index).unique(), "item")
        content = reference.content.reindex(columns=table.content.columns)
        content = content.reindex(content.index.append(items[find_indices(content.index, items) < 0]))
        reference = replace(reference, content=content)
        return self.convert_coordinates(self._match_items(table, reference, name), reference)

    def merge_content(self, first: RegionTable, second: RegionTable) -> RegionTable:
        """Return `first` with the content and the names of both tables, whose ids are matched."""
        content = pd.concat([first.content, second.content]).groupby(level=0, sort=False).first()
        return replace(
            first,
            content=content,
            class_names=first.class_names or second.class_names,
            image_names=first.image_names or second.image_names,
        )

    def _match_items(self, table: RegionTable, reference: RegionTable, name: str) -> RegionTable:
        """Rename the items that `reference` has under another id, and those whose id it uses for other content."""
        items, reference_items = table.content.index, reference.content.index
        id_rows = find_indices(reference_items, items)
        rows = _match_keys(*self.build_keys(table.content, reference.content), id_rows)
        is_conflict = (rows < 0) & (id_rows >= 0)
        reference_ids = reference_items.tolist()
        ids = [
            reference_ids[row] if row >= 0 else f"{item} ({name})" if has_conflict else item
            for item, row, has_conflict in zip(items.tolist(), rows, is_conflict, strict=True)
        ]
        table = table.rename_items(to_index(ids))
        if joined_count := int(((rows >= 0) & (rows != id_rows)).sum()):
            table = table.add_notes(
                f"Joined {format_count(joined_count, 'item')} of {name} by their content."
            )
        if is_conflict.any():
            table = table.add_notes(
                f"Kept the items {format_values(items[is_conflict])} of {name} separate: an earlier file has "
                "other content under the same id."
            )
        return table

    def _to_extract(self, table: RegionTable, merged: RegionTable) -> ExtractedVotes:
        rows = table.regions
        if "annotator" in rows:
            rows = rows.assign(annotator=hash_email_domains(to_text(rows["annotator"])))
        extract = extract_region_votes(rows, self.geometry, table.description)
        skipped = table.skipped.copy()
        if table.gold is not None:
            gold = self._format_gold(table.gold)
            is_drawn = (
                gold["item"].map(format_cell).isin(table.draws)
            )  # the audit reads those as a random sample
            extract.gold = gold[~is_drawn]
            skipped += Counter(
                {GOLD_SKIP_REASON: len(extract.gold), SPOT_CHECK_SKIP_REASON: int(is_drawn.sum())}
            )
        content = merged.content.iloc[find_indices(merged.content.index, table.content.index)]
        content = content.dropna(axis=1, how="all")
        extract.content = content.rename_axis("item").reset_index() if content.shape[1] else None
        extract.form = replace(table.form or Form(), class_ids=merged.class_names)
        extract.skipped, extract.notes = skipped, table.notes
        return extract


def get_formats(geometry: Geometry) -> RegionFormats:
    """Return the file formats of the kind that has `geometry`."""
    return cast("RegionFormats", load_file_formats(geometry.kind)[0])


def _describe_export(source: Source) -> str:
    return (
        f"a {label_studio.NAME}" if label_studio.has_export_fields(source.frame) else "an export of regions"
    )


def _read_tables(path: Path, encoding: str | None) -> list[Source]:
    files = [file for file in sorted(path.rglob("*")) if is_table_name(file) and file.is_file()]
    return merge_storage_sources(
        [source for file in files or [path] for source in read_sources(file, encoding)]
    )


def _concat_tables(tables: list[RegionTable]) -> RegionTable:
    """Concatenate the parts of one labeling, whose items must be distinct."""
    if len(tables) == 1:
        return tables[0]
    content = pd.concat([table.content for table in tables])
    if not content.index.is_unique:
        raise InputError(
            "Several of its files have the items "
            f"{format_values(content.index[content.index.duplicated()].unique())}, but one annotation per item "
            "is needed. Name one file or directory, or use `labelkit audit` for several annotators."
        )
    gold = [table.gold for table in tables if table.gold is not None]
    return replace(
        tables[0],
        regions=pd.concat([table.regions for table in tables], ignore_index=True),
        content=content,
        skipped=sum((table.skipped for table in tables), Counter[str]()),
        notes=tuple(dict.fromkeys(note for table in tables for note in table.notes)),
        gold=pd.concat(gold, ignore_index=True) if gold else None,
    )


def _reject_unnamed_classes(table: RegionTable, reference: RegionTable) -> None:
    """Raise `InputError` if `table` has only class ids, and `reference` only names."""
    labels, names = (
        to_text(pd.Series(each.regions["label"].dropna().unique(), dtype=object))
        for each in (table, reference)
    )
    if len(labels) and len(names) and labels.str.isdigit().all() and not names.str.isdigit().any():
        raise InputError(
            f"Its classes are the ids {format_values(labels)}, but the labels have names, such as "
            f"{format_values(names, 3)}. For YOLO, add classes.txt; for COCO results, give the labels as COCO."
        )


def _name_annotators(tables: dict[Source, RegionTable]) -> dict[Source, RegionTable]:
    """Name the annotators if several directories have files of the same name, and the files name none.

    The layout is ann/batch1 or batch1/ann: an annotator is the part of the path under which fewer items repeat.
    """
    paths = {
        source: source.path.resolve().parts
        for source, table in tables.items()
        if "annotator" not in table.regions
    }
    if len({parts[-1] for parts in paths.values()}) == len(paths):
        return tables
    depth = len(find_common_prefix(paths.values()))
    by_directory = {source: parts[min(depth, len(parts) - 1)] for source, parts in paths.items()}
    by_file = {source: source.path.stem for source in paths}

    def count_answers(names: dict[Source, str]) -> int:
        return len({(name, item) for source, name in names.items() for item in tables[source].content.index})

    return tables | {
        source: replace(tables[source], regions=tables[source].regions.assign(annotator=name))
        for source, name in max(by_directory, by_file, key=count_answers).items()
    }


def _match_keys(keys: pd.Series, reference_keys: pd.Series, id_rows: IntArray) -> IntArray:
    """Return each item's index in the reference, or -1.

    An item matches `id_rows`, the item with the same id, unless their keys differ. The other items match by key, and
    equal keys in their order of appearance.
    """
    own, other = keys.to_numpy(object), reference_keys.to_numpy(object)
    id_keys = np.append(other, "")[id_rows]
    rows = np.where((own == id_keys) | (own == "") | (id_keys == ""), id_rows, -1)
    pending = np.flatnonzero((rows < 0) & (own != ""))
    free = np.setdiff1d(np.arange(len(other)), rows)
    if len(pending) and len(free):
        rows[pending] = np.append(free, -1)[_number_keys(other[free]).get_indexer(_number_keys(own[pending]))]
    return rows


def _number_keys(keys: np.ndarray) -> pd.MultiIndex:
    return pd.MultiIndex.from_arrays([keys, pd.Series(keys).groupby(keys, sort=False).cumcount()])


def _reject_item_files(sources: Sequence[Source]) -> None:
    """Reject several per-item files of one directory, as from a shell pattern: each would count as an annotator."""
    directories = Counter(
        source.path.parent
        for source in sources
        if isinstance(source, Documents)
        and source.format.IS_FILE_PER_ITEM
        and source.path.name == source.names[0].name
    )
    for directory, file_count in directories.items():
        if file_count > 1:
            raise InputError(
                f"{directory} has a file per item. Name the directory instead of its files, one for each annotator."
            )
