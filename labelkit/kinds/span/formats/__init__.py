"""The file formats of spans."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from labelkit.core.errors import format_count
from labelkit.data.codes import find_indices
from labelkit.io.exports import prodigy
from labelkit.io.formats.sources import Source
from labelkit.io.layouts.extract import ReadOptions
from labelkit.io.output.files import Writer
from labelkit.kinds.span.formats import brat, conll, records, tools
from labelkit.kinds.span.formats.conll_writer import format_lines
from labelkit.kinds.span.formats.offsets import CONTENT_COLUMNS, remove_whitespace, transfer_offsets
from labelkit.kinds.span.geometry import GEOMETRY
from labelkit.regions.formats import label_studio
from labelkit.regions.formats.base import RegionFormats, Writers
from labelkit.regions.formats.serialization import Labelling, write_texts
from labelkit.regions.formats.table import RegionTable, format_counts
from labelkit.regions.texts import read_texts


class SpanFormats(RegionFormats):
    geometry = GEOMETRY
    control = tools.CONTROL
    document_formats = (brat, conll)

    def read_records(
        self, source: Source, options: ReadOptions, reference: RegionTable | None
    ) -> RegionTable | None:
        if prodigy.has_export_fields(source.frame):
            return tools.read_prodigy(source.frame, options)
        if label_studio.has_export_fields(source.frame):
            return tools.read_label_studio(source, options)
        return records.read_records(source.frame, options, is_stated=options.kind == GEOMETRY.kind)

    def select_content(self, tables: Sequence[Any], items: pd.Index) -> pd.DataFrame:
        columns = (read_texts(table, items) for table in reversed(tables) if table is not None)
        return pd.DataFrame({"text": next((texts for texts in columns if texts is not None), None)}, items)

    def build_keys(self, content: pd.DataFrame, reference: pd.DataFrame) -> tuple[pd.Series, pd.Series]:
        return _get_texts(content).map(remove_whitespace), _get_texts(reference).map(remove_whitespace)

    def convert_coordinates(self, table: RegionTable, reference: RegionTable) -> RegionTable:
        texts = _get_texts(table.content).to_numpy()
        targets = _get_texts(reference.content).reset_index(drop=True)
        targets = targets.reindex(
            find_indices(reference.content.index, table.content.index), fill_value=""
        ).to_numpy()
        is_changed = (texts != targets) & (texts != "") & (targets != "")
        if not is_changed.any():
            return table

        def convert_rows(rows: pd.DataFrame) -> pd.DataFrame:
            offsets, items = rows[["start", "end"]].to_numpy(float, copy=True), table.find_content_rows(rows)
            selected = rows.reset_index(drop=True)[is_changed[items] & rows["start"].notna().to_numpy()]
            for item, indices in selected.groupby(items[selected.index]).groups.items():
                offsets[indices] = transfer_offsets(offsets[indices].astype(int), texts[item], targets[item])
            return rows.assign(start=offsets[:, 0], end=offsets[:, 1])

        content = table.content.assign(text=table.content["text"].mask(is_changed, targets))
        return replace(table.map_rows(convert_rows), content=content)

    def build_writers(self, table: RegionTable, stem: str, image_directories: Sequence[Path] = ()) -> Writers:
        labelling = Labelling.from_table(table, GEOMETRY.columns, CONTENT_COLUMNS)
        labelling.content["text"] = texts = _get_texts(labelling.content)
        writers: dict[str, Writer] = {f"{stem}.jsonl": partial(records.write_records, labelling)}
        has_text, notes = (texts != "").to_numpy(), []
        if not has_text.all():
            notes.append(
                "CoNLL and Label Studio tasks need the texts, so they leave out "
                f"{format_count(int((~has_text).sum()), 'item')} without one. Pass the texts with --features."
            )
        if has_text.any():
            labelling = labelling.filter_items(has_text)
            lines, omitted = format_lines(labelling)
            writers[f"{stem}.conll"] = partial(_write_lines, lines)
            writers |= label_studio.build_task_writers(
                labelling, tools.format_geometry, tools.CONTROL, table.form, stem, notes
            )
            if omitted:
                notes.append(f"Unlike {stem}.jsonl, {stem}.conll cannot hold: {format_counts(omitted)}.")
        return writers, notes


def _write_lines(lines: pa.Array, path: Path) -> None:
    write_texts(path, lines)


def _get_texts(content: pd.DataFrame) -> pd.Series:
    texts = content.reindex(columns=list(CONTENT_COLUMNS))["text"]
    return pd.Series(texts.to_numpy(object, na_value=""), content.index, object)


SPAN_FORMATS = SpanFormats()
