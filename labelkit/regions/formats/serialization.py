"""What the writers share: regions grouped by item, and JSON that is formatted a column at a time."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from labelkit.core.arrays import BoolArray, IntArray
from labelkit.core.arrow import to_arrow
from labelkit.data.codes import find_indices
from labelkit.io.parsing.cells import format_cell
from labelkit.regions.array import compute_offsets
from labelkit.regions.cells import TEXT_TYPE, concat_text
from labelkit.regions.formats.table import RegionTable


@dataclass(frozen=True, eq=False)
class Labelling:
    """One set of regions, ready to write.

    Attributes:
        content: A row per item: `item` and the content columns.
        regions: A row per region, sorted by `row`, the position of its item: also the coordinates, `label` as
            categorical text, and `certainty`, which may be missing.
    """

    content: pd.DataFrame
    regions: pd.DataFrame

    @classmethod
    def from_table(
        cls, table: RegionTable, coordinate_columns: Sequence[str], content_columns: Sequence[str]
    ) -> Labelling:
        """Group the regions of `table` by item, in order of appearance. Absent content is missing."""
        rows, items = pd.factorize(table.regions["item"])
        content = table.content.reindex(columns=list(content_columns)).reset_index(drop=True)
        content = content.reindex(find_indices(table.content.index, items)).reset_index(drop=True)
        numbers = [*coordinate_columns, "certainty"]
        regions = table.regions.reindex(columns=numbers).astype("Float64").astype(float)
        labels, classes = pd.factorize(table.regions["label"])
        names = pd.Categorical([*map(format_cell, classes), ""])
        regions = regions.assign(label=names.take(labels), row=rows).dropna(subset=numbers[0])
        regions["label"] = regions["label"].cat.remove_unused_categories()
        return cls(content.assign(item=items), regions.sort_values("row", kind="stable", ignore_index=True))

    @cached_property
    def offsets(self) -> IntArray:
        """Item `i` has the regions `offsets[i]:offsets[i + 1]`."""
        return compute_offsets(np.bincount(self.regions["row"], minlength=len(self.content)))

    @property
    def classes(self) -> list[str]:
        return list(self.regions["label"].cat.categories)

    def filter_items(self, is_kept: BoolArray) -> Labelling:
        """Return the items in the mask `is_kept`, with their regions."""
        regions = self.regions[is_kept[self.regions["row"]]]
        regions = regions.assign(row=is_kept.cumsum()[regions["row"]] - 1)
        return Labelling(self.content[is_kept].reset_index(drop=True), regions.reset_index(drop=True))

    def join_by_item(self, texts: pa.Array, separator: str) -> pa.Array:
        """Join `texts`, one per region, into one per item."""
        return pc.binary_join(
            pa.LargeListArray.from_arrays(self.offsets, texts), pa.scalar(separator, TEXT_TYPE)
        )

    def format_lists(self, values: pa.Array) -> pa.Array:
        """Format the JSON `values`, one per region, as a list per item."""
        return concat_text("[", self.join_by_item(values, ","), "]")


def format_numbers(values: Any) -> pa.Array:
    """Format each of `values` as JSON, an integral one without decimals. NaN becomes null."""
    return pa.array(np.asarray(values), from_pandas=True).cast(TEXT_TYPE)


def format_strings(values: Iterable[str | None]) -> pa.Array:
    """Format each of `values` as a JSON string. None becomes null."""
    if isinstance(values, pd.Series) and isinstance(values.dtype, pd.CategoricalDtype):
        return format_strings(values.cat.categories).take(values.cat.codes.to_numpy())
    cells = to_arrow(values) if isinstance(values, pd.Series) else pa.chunked_array([list(values)], TEXT_TYPE)
    texts = cells.cast(TEXT_TYPE).combine_chunks()
    has_escapes = pc.match_substring_regex(texts, r'["\\\x00-\x1f]').fill_null(False)
    escaped = [json.encoder.encode_basestring(text) for text in texts.filter(has_escapes).to_pylist()]
    return pc.replace_with_mask(concat_text('"', texts, '"'), has_escapes, pa.array(escaped, TEXT_TYPE))


def format_objects(fields: Mapping[str, pa.Array | str]) -> pa.Array:
    """Format a JSON object per row of `fields`, which hold JSON or are constant text.

    A null omits its field, and must not occur in the first one.
    """
    parts: list[pa.Array | str] = []
    for name, values in fields.items():
        key = f"{',' if parts else '{'}{json.dumps(name, ensure_ascii=False)}:"
        if isinstance(values, str):
            parts.append(key + json.dumps(values, ensure_ascii=False))
        else:
            parts += [concat_text(key, values).fill_null("")] if values.null_count else [key, values]
    return concat_text(*parts, "}")


def write_texts(path: Path, *parts: pa.Array | str, separator: str = "") -> None:
    """Write `parts` to `path` as UTF-8, with `separator` between the elements of each array."""
    with path.open("wb") as file:
        for part in parts:
            if isinstance(part, str):
                file.write(part.encode())
            else:
                joined = pc.binary_join(
                    pa.LargeListArray.from_arrays([0, len(part)], part), pa.scalar(separator, TEXT_TYPE)
                )
                file.write(joined[0].as_buffer())
