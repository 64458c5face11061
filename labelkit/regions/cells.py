"""A row of `Regions` as one JSON cell, such as [{"start":0,"end":5,"label":"PER"}]. `[]` has no region.

Votes, gold labels and review decisions all take this form. Equal rows are formatted as equal text.
"""

import json
import re
import weakref
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from labelkit.core.arrow import to_arrow
from labelkit.core.errors import InputError, format_values
from labelkit.data.codes import CodedColumn, to_index
from labelkit.io.parsing.cells import format_cell, to_text
from labelkit.regions.array import Regions
from labelkit.regions.geometry import Geometry
from labelkit.regions.table import MAX_COORDINATE, encode_region_labels

_REGIONS_BY_INDEX: dict[tuple[int, str], Regions] = {}  # an index is immutable, but not hashable
_INTEGER_LABEL = r'("label"\s*:\s*)(-?\d+)'
TEXT_TYPE = pa.large_string()


def format_cells(regions: Regions) -> pd.Series:
    """Format each row of `regions` as JSON. A missing row is a missing value."""
    geometry = regions.geometry
    is_integer = regions.classes.inferred_type == "integer"
    names = [
        str(name) if is_integer else json.dumps(format_cell(name), ensure_ascii=False)
        for name in regions.classes
    ]
    parts: list[Any] = []
    for index, (name, values) in enumerate(zip(geometry.columns, regions.coordinates.T, strict=True)):
        numbers = pa.array(values.astype(np.int64) if geometry.is_discrete else values + 0.0)
        parts += [pa.scalar(f'{"," if index else "{"}"{name}":', TEXT_TYPE), numbers.cast(TEXT_TYPE)]
    labels = pa.array([f',"label":{name}}}' for name in names], TEXT_TYPE).take(regions.labels)
    records = pa.LargeListArray.from_arrays(
        regions.offsets, concat_text(*parts, labels), mask=pa.array(regions.is_missing)
    )
    cells = concat_text("[", pc.binary_join(records, pa.scalar(",", TEXT_TYPE)), "]")
    return pd.Series(pd.array(cells, pd.StringDtype("pyarrow", np.nan)))


def parse_cells(cells: pd.Series | pd.Index, geometry: Geometry) -> Regions:
    """Parse `cells`, which are JSON text or lists of dicts, or raise `InputError`. A blank cell is a missing row."""
    texts = pc.utf8_trim_whitespace(to_arrow(to_text(pd.Series(cells))).cast(TEXT_TYPE).combine_chunks())
    is_missing = np.asarray(pc.equal(texts, ""))
    try:
        lists = _read_lists(texts.filter(~is_missing), geometry)
    except pa.ArrowInvalid as error:
        raise _build_cell_error(texts.filter(~is_missing).to_pylist(), geometry) from error
    records, counts = lists.flatten(), np.zeros(len(texts), dtype=np.int64)
    counts[~is_missing] = lists.value_lengths().fill_null(0)
    *columns, names = records.flatten()
    coordinates = np.column_stack([column.to_numpy(zero_copy_only=False) for column in columns])
    is_valid = np.abs(coordinates) < MAX_COORDINATE
    if geometry.is_discrete:
        is_valid &= (coordinates >= 0) & (coordinates == np.floor(coordinates))
    rows = np.arange(len(texts)).repeat(counts)
    if not is_valid.all():
        raise _build_cell_error([texts[rows[np.argmin(is_valid.all(axis=1))]].as_py()], geometry)
    regions, _ = Regions.from_rows(
        geometry, rows, len(texts), coordinates, *encode_region_labels(names.to_pandas())
    )
    return replace(regions, is_missing=is_missing)


def encode_cells(regions: Regions) -> CodedColumn:
    """Return a code for each row of `regions`, and the distinct cells, for which `decode_cells` needs no parsing."""
    codes, cells = pd.factorize(format_cells(regions))
    cells = to_index(cells, "label")
    if regions.classes.inferred_type in ("integer", "string"):  # other labels become text in a cell
        example_rows = np.empty(len(cells) + 1, dtype=np.int64)
        example_rows[codes] = np.arange(len(codes))
        _cache_regions(cells, regions.take_rows(example_rows[:-1]))
    return codes, cells


def decode_cells(cells: pd.Index, geometry: Geometry) -> Regions:
    """Apply `parse_cells`, with a cache that lasts as long as the object `cells`."""
    if (key := (id(cells), geometry.kind)) not in _REGIONS_BY_INDEX:
        _cache_regions(cells, parse_cells(cells, geometry))
    return _REGIONS_BY_INDEX[key]


def _cache_regions(cells: pd.Index, regions: Regions) -> None:
    key = id(cells), regions.geometry.kind
    _REGIONS_BY_INDEX[key] = regions
    weakref.finalize(cells, _REGIONS_BY_INDEX.pop, key, None)


def has_region_cells(cells: Iterable[Any], geometry: Geometry) -> bool:
    """Return whether one of `cells` is a list that starts with a record with the keys `geometry.columns`."""
    texts = (format_cell(cell) for cell in cells if isinstance(cell, str | list))
    heads = (head[0] for text in texts if (head := re.match(r"\s*\[\s*\{[^}]*", text)))
    return any(all(f'"{name}"' in head for name in geometry.columns) for head in heads)


def concat_text(*parts: Any) -> pa.Array:
    """Concatenate `parts`, which are constant text or arrays of large strings, row by row."""
    arguments = [pa.scalar(part, TEXT_TYPE) if isinstance(part, str) else part for part in (*parts, "")]
    return pc.binary_join_element_wise(*arguments)


def _read_lists(texts: pa.Array, geometry: Geometry) -> pa.ListArray:
    """Parse all `texts` in one call of Arrow's JSON reader. The labels are integers if none is text."""
    from pyarrow import json as arrow_json

    has_text_labels = pc.any(pc.match_substring_regex(texts, r'"label"\s*:\s*"')).as_py()
    if has_text_labels and pc.any(pc.match_substring_regex(texts, r'"label"\s*:\s*[-\d]')).as_py():
        texts = pc.replace_substring_regex(texts, _INTEGER_LABEL, r'\1"\2"')
    fields = [(name, pa.float64()) for name in geometry.columns]
    list_type = pa.list_(pa.struct([*fields, ("label", pa.string() if has_text_labels else pa.int64())]))
    if not len(texts):
        return pa.array([], list_type)
    lines = concat_text('{"cell":', pc.replace_substring(texts, "\n", " "), "}\n")
    lengths = pc.binary_length(lines)
    table = arrow_json.read_json(
        pa.BufferReader(lines.buffers()[2][: pc.sum(lengths).as_py()]),
        arrow_json.ReadOptions(block_size=max(2**20, 2 * pc.max(lengths).as_py())),
        arrow_json.ParseOptions(pa.schema([("cell", list_type)]), unexpected_field_behavior="ignore"),
    )
    if len(table) != len(texts):
        raise pa.ArrowInvalid("A cell holds several JSON values.")
    return table["cell"].combine_chunks()


def _build_cell_error(texts: list[str], geometry: Geometry) -> InputError:
    """Build the error for the first invalid cell of `texts`, which is found by bisection."""
    while len(texts) > 1:
        head, tail = texts[: len(texts) // 2], texts[len(texts) // 2 :]
        try:
            _read_lists(pa.array(head, TEXT_TYPE), geometry)
            texts = tail
        except pa.ArrowInvalid:
            texts = head
    example = json.dumps([dict(zip(geometry.columns, [1, 5, 20, 30], strict=False)) | {"label": "name"}])
    return InputError(
        f"An answer of kind={geometry.kind!r} must be a JSON list such as {example}, or [] if nothing is marked; "
        f"got {format_values(texts)}. A table may instead have the columns {format_values(geometry.columns)}."
    )
