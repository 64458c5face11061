"""A record per text, with a list of spans or of tags: doccano, spaCy, Hugging Face data sets and labelkit's own."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from labelkit.core.arrow import to_arrow
from labelkit.core.errors import InputError, format_values
from labelkit.io.layouts.extract import ReadOptions, build_item_ids
from labelkit.io.layouts.names import find_column, find_role_columns, normalize_name, parse_names
from labelkit.io.parsing.cells import format_cell, to_text
from labelkit.kinds.span.formats.offsets import CODE_POINTS, UTF16, Span, build_span_table
from labelkit.kinds.span.formats.tags import UNSEEN, are_tags, decode_tags
from labelkit.regions.array import compute_offsets
from labelkit.regions.formats.serialization import (
    Labelling,
    format_numbers,
    format_objects,
    format_strings,
    write_texts,
)
from labelkit.regions.formats.table import Annotation, RegionTable, parse_list
from labelkit.regions.texts import slice_texts

# Normalized column names, in descending precedence.
SPAN_COLUMNS = ("spans", "entities", "ents", "label", "labels", "annotations")
TAG_COLUMNS = ("nertags", "ner", "biotags", "iobtags", "tags", "labels", "label")
TOKEN_COLUMNS = ("tokens", "words")
TEXT_COLUMNS = ("text", "data", "sentence", "content")
MAX_SAMPLE_CELLS = 2_000
MAX_EMPTY_RUN_PROBABILITY = 0.001


def read_records(frame: pd.DataFrame, options: ReadOptions, *, is_stated: bool) -> RegionTable | None:
    """Read `frame` if a column has lists of spans or of tags and, unless `is_stated`, no other column has labels."""
    names = {normalize_name(str(name)): name for name in frame}
    requested = [normalize_name(str(name)) for name in parse_names(options.label)]
    text_column, token_column = (
        next((names[name] for name in each if name in names), None) for each in (TEXT_COLUMNS, TOKEN_COLUMNS)
    )
    if (token_column := token_column or text_column) is None and not is_stated:
        return None
    for name in (names[name] for name in requested or (*SPAN_COLUMNS, *TAG_COLUMNS) if name in names):
        if not (is_stated or requested) and _has_other_labels(frame.drop(columns=name)):
            continue
        lists = _sample_lists(frame[name])
        values = [value for each in lists for value in each]
        has_spans = all(map(_is_span, values)) if values else is_stated and _has_only_empty_lists(frame[name])
        if has_spans and text_column is not None:
            return _read_span_lists(frame, name, text_column, options)
        if are_tags(values) and (is_stated or len(values) > len(lists)):  # one tag per record is a class
            return _read_tag_lists(frame, name, token_column, options)
        if values and token_column != text_column and "tags" in name and {*map(type, values)} == {int}:
            raise InputError(
                f"The tags in {name!r} are class indices, such as {format_values(values, 3)}. Replace them by their "
                "names, such as O and B-PER; in a Hugging Face data set, with the feature's `int2str`."
            )
    return None


def parse_span(record: Any) -> Span:
    """Parse [start, end, label], or an object with those keys, or with doccano's."""
    if isinstance(record, dict):
        start = record["start"] if "start" in record else record["start_offset"]
        end = record["end"] if "end" in record else record["end_offset"]
        label = record["label"] if "label" in record else record.get("type", record.get("entity_group"))
        span = Span(start, end, label, record.get("score"), record.get("text"))
    else:
        span = Span(*record[:3])
    if type(span.start) is not int or type(span.end) is not int:
        raise InputError(f"A span needs integer offsets; got {format_values([record])}.")
    return span


def _is_span(record: Any) -> bool:
    if isinstance(record, dict):
        return type(record.get("start", record.get("start_offset"))) is int
    return isinstance(record, list | tuple) and [*map(type, record)] == [int, int, str]


def _has_other_labels(frame: pd.DataFrame) -> bool:
    names = [*find_role_columns(frame.columns.astype(str), "label"), "cats"]
    return any(not to_text(frame[name]).isin(["", "[]"]).all() for name in names if name in frame)


def _has_only_empty_lists(column: pd.Series) -> bool:
    return bool((to_text(column) == "[]").all())


def _sample_lists(column: pd.Series) -> list[Sequence[Any]]:
    """Return the non-empty lists among cells that are spread over `column`. Text is a list of its words."""
    cells = column.iloc[:: len(column) // MAX_SAMPLE_CELLS + 1]
    return [values for cell in cells if (values := parse_list(cell, splits_text=True))]


def _list_keys(frame: pd.DataFrame, content: pd.Series, options: ReadOptions) -> Iterable[tuple[Any, Any]]:
    """Return each record's item and annotator. Without ids, the items are numbered by row or by their `content`."""
    names = [name for name in frame if isinstance(name, str) and normalize_name(name) not in TEXT_COLUMNS]
    id_columns = options.item or find_role_columns(names, "item")[:1]
    items = build_item_ids(frame, id_columns) if id_columns else pd.Series(range(len(frame)))
    annotator_column = find_column(names, "annotator", options.annotator)
    if annotator_column is None or ("Comments" in frame and items.is_unique):  # doccano's metadata
        return zip(items, [None] * len(frame), strict=True)
    if items.is_unique and not options.item and not content.is_unique and content.notna().all():
        items = pd.Series(pd.factorize(content)[0])
    return zip(items, frame[annotator_column], strict=True)


def _read_span_lists(frame: pd.DataFrame, name: str, text_column: str, options: ReadOptions) -> RegionTable:
    texts, annotations, skipped = frame[text_column].map(format_cell), [], Counter[str]()
    records = zip(_list_keys(frame, texts, options), texts, frame[name], strict=True)
    for number, ((item, annotator), text, cell) in enumerate(records, start=1):
        if (spans := parse_list(cell)) is not None:
            annotations.append(Annotation(item, annotator, (text or None,), [*map(parse_span, spans)]))
        elif format_cell(cell):
            raise InputError(
                f"Record {number:,} has {format_values([cell])} in {name!r}, not a list of spans."
            )
        else:
            skipped["record without a list of spans"] += 1
    skipped["relation"] += sum(len(parse_list(cell) or []) for cell in frame.get("relations", []))
    if "Comments" not in frame and not ("id" in frame and name in ("label", "entities")):
        return build_span_table(annotations, f"a list of spans per record, in {name!r}", skipped, CODE_POINTS)
    if "Comments" in frame or text_column == "data":
        visited = _find_visited_range([bool(each.regions) for each in annotations])
        skipped["example before the first or after the last span"] += len(annotations) - len(
            annotations[visited]
        )
        annotations = annotations[visited]
    return build_span_table(annotations, "doccano export", skipped, UTF16)


def _find_visited_range(has_spans: list[bool]) -> slice:
    """Exclude a leading or trailing run of empty examples that is too long to be chance.

    doccano also exports the examples that an annotator never opened, and does not mark them.
    """
    marked = np.flatnonzero(has_spans).tolist()
    if not marked:
        return slice(None)
    first, stop = marked[0], marked[-1] + 1
    empty_rate = (stop - first - len(marked) + 1) / (stop - first + 2)
    max_run_length = np.log(MAX_EMPTY_RUN_PROBABILITY) / np.log(empty_rate)
    return slice(
        first if first > max_run_length else 0, stop if len(has_spans) - stop > max_run_length else None
    )


def _read_tag_lists(
    frame: pd.DataFrame, name: str, token_column: str | None, options: ReadOptions
) -> RegionTable:
    cells = [None] * len(frame) if token_column is None else frame[token_column]
    token_lists = [parse_list(cell, splits_text=True) for cell in cells]
    token_lists = [tokens and [*map(format_cell, tokens)] for tokens in token_lists]
    texts = pd.Series([None if tokens is None else " ".join(tokens) for tokens in token_lists], dtype=object)
    tag_lists = [parse_list(cell, splits_text=True) for cell in frame[name]]
    tags_by_row = {row: tags for row, tags in enumerate(tag_lists) if tags is not None and UNSEEN not in tags}
    keys, contents = list(_list_keys(frame, texts, options)), texts.tolist()
    spans = _decode_records(tags_by_row, token_lists, has_tokens=True)
    spans |= _decode_records(tags_by_row, token_lists, has_tokens=False)
    annotations = [Annotation(*keys[row], (contents[row],), spans[row]) for row in tags_by_row]
    skipped = Counter({"record without tags": len(frame) - len(tags_by_row)})
    table = build_span_table(annotations, f"a list of tags per record, in {name!r}", skipped)
    return (
        table.add_notes("There is no column of tokens, so offsets count tokens.")
        if token_column is None
        else table
    )


def _decode_records(
    tags_by_row: Mapping[int, Sequence[Any]], token_lists: Sequence[Sequence[str] | None], *, has_tokens: bool
) -> dict[int, list[Span]]:
    """Decode those of the records `tags_by_row` that have tokens or, unless `has_tokens`, those that have none."""
    rows = [row for row in tags_by_row if (token_lists[row] is not None) == has_tokens]
    counts = [len(tags_by_row[row]) for row in rows]
    for row, count in zip(rows, counts, strict=True):
        if (tokens := token_lists[row]) is not None and len(tokens) != count:
            raise InputError(
                f"Record {row + 1:,}: It has {len(tokens)} tokens and {count} tags, which must be equally many."
            )
    tags = to_text(pd.Series([tag for row in rows for tag in tags_by_row[row]], dtype=object))
    lengths = np.array([len(token) for row in rows for token in token_lists[row] or ()], np.int64)
    spans = decode_tags(
        to_arrow(tags).combine_chunks(),
        lengths if has_tokens else None,
        compute_offsets(np.array(counts, np.int64)),
        lambda index: f"Record {rows[index] + 1:,}",
    )
    return dict(zip(rows, spans, strict=True))


def format_span_fields(labelling: Labelling) -> dict[str, pa.Array]:
    """Format the start, the end and, if the text is known, the phrase of each span as JSON."""
    texts = labelling.content["text"].to_numpy(object)[labelling.regions["row"].to_numpy()]
    ranges = labelling.regions[["start", "end"]].to_numpy(np.int64)
    phrases, (starts, ends) = [phrase or None for phrase in slice_texts(texts, ranges)], ranges.T
    return {"start": format_numbers(starts), "end": format_numbers(ends), "text": format_strings(phrases)}


def write_records(labelling: Labelling, path: Path) -> None:
    """Write `labelling` as JSON Lines with id, text and spans. An unknown text is empty."""
    regions, items = labelling.regions, labelling.content["item"]
    fields = {"label": format_strings(regions["label"]), "certainty": format_numbers(regions["certainty"])}
    records = {
        "id": format_numbers(items) if items.dtype.kind == "i" else format_strings(to_text(items)),
        "text": format_strings(labelling.content["text"]),
        "spans": labelling.format_lists(format_objects(format_span_fields(labelling) | fields)),
    }
    write_texts(path, format_objects(records), "\n", separator="\n")
