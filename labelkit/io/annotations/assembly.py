"""Assemble the extracts of one question, from any number of files, into `Annotations`."""

from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from labelkit.core.arrays import FloatArray
from labelkit.core.arrow import release_arrow_memory
from labelkit.data.annotations import Annotations, Repeats
from labelkit.data.codes import CodedColumn, find_indices
from labelkit.data.kinds import LevelOrder, get_codecs
from labelkit.io.annotations.batches import merge_case_variants
from labelkit.io.layouts.extract import ExtractedVotes
from labelkit.io.parsing.answers import parse_answers, parse_gold_answers
from labelkit.io.parsing.cells import to_text
from labelkit.io.parsing.ids import encode_ids, parse_item_index
from labelkit.io.parsing.labels import drop_conflicting_gold
from labelkit.io.parsing.numbers import parse_numbers


@dataclass(frozen=True)
class ParseOptions:
    """How to parse one question's cells. The fields are as in `read_annotations` and `FileAnswers`."""

    kind: str | None
    order: LevelOrder
    missing: str | None
    repeats: Repeats
    typed: bool
    exact: bool


class EncodedRows(NamedTuple):
    """The votes, each input row's item and annotator, and the content with an `item` column."""

    annotations: Annotations
    items: CodedColumn
    annotators: CodedColumn
    content: pd.DataFrame


def assemble_annotations(extracts: list[ExtractedVotes], options: ParseOptions) -> Annotations:
    """Resolve the kind of one question, and combine its votes from all files.

    Args:
        extracts: The question's votes by file. This empties their `votes`.
        options: How to parse the cells. Its `kind` overrides the extracts' kinds, unless their layout requires one.
    """
    required_kinds = [extract.kind for extract in extracts if extract.answer_columns]
    kinds = [*required_kinds, options.kind, *(extract.kind for extract in extracts)]
    options = replace(options, kind=next(filter(None, kinds), None))
    for codec in get_codecs(options.kind).values():
        if (annotations := codec.assemble_annotations(extracts, options)) is not None:
            break
    else:
        annotations = build_annotations(extracts, options)
    return (
        annotations if all(extract.has_ids for extract in extracts) else replace(annotations, _has_ids=False)
    )


def build_annotations(
    extracts: list[ExtractedVotes],
    options: ParseOptions,
    encode_rows: Callable[[pd.DataFrame, pd.DataFrame, ParseOptions], EncodedRows] | None = None,
) -> Annotations:
    """Concatenate and encode `extracts`, and attach their gold labels, content and durations.

    Args:
        extracts: One question's votes from each file.
        options: How to parse the cells.
        encode_rows: Encodes the concatenated votes and content. The default passes the labels to `parse_answers`.
    """
    typed = options.typed
    rows = concat_frames([extract.votes for extract in extracts], typed=typed)
    content = concat_frames([extract.content for extract in extracts], typed=typed)
    gold = concat_frames([extract.gold for extract in extracts], typed=typed)
    seconds = parse_numbers(rows["seconds"]).to_numpy() if "seconds" in rows else None
    for extract in extracts:  # so that each column is freed as soon as it is encoded
        extract.votes = pd.DataFrame()
    annotations, items, annotators, content = (encode_rows or _encode_rows)(rows, content, options)
    if len(gold := _index_by_item(gold, annotations, typed)):
        labels, notes = drop_conflicting_gold(
            parse_gold_answers(
                gold["label"], annotations.kind, annotations.classes, typed=typed, exact=options.exact
            )
        )
        annotations = replace(annotations, gold=labels, notes=(*annotations.notes, *notes))
    content = _index_by_item(content, annotations, typed)
    content = _to_text_frame(content[~content.index.duplicated()])
    return replace(
        annotations,
        skipped=dict(sum((extract.skipped for extract in extracts), Counter(annotations.skipped))),
        content=content if len(content) else None,
        is_anonymous=any(extract.is_anonymous for extract in extracts),
        seconds=None if seconds is None else _build_duration_table(seconds, items, annotators),
    )


def encode_annotators(rows: pd.DataFrame, options: ParseOptions) -> tuple[CodedColumn, list[str]]:
    """Pop and encode the annotator column.

    Args:
        rows: The votes, which are modified in place.
        options: `typed` keeps the type of the ids, and `exact` keeps names distinct that differ only in case.

    Returns:
        The codes and the annotator ids, and notes on merged spellings.
    """
    annotators = encode_ids(rows.pop("annotator"), "annotator", typed=options.typed)
    return (annotators, []) if options.exact else merge_case_variants(*annotators)


def _encode_rows(rows: pd.DataFrame, content: pd.DataFrame, options: ParseOptions) -> EncodedRows:
    with ThreadPoolExecutor(1) as pool:  # the item column is the slowest, so it is encoded concurrently
        item_future = pool.submit(encode_ids, rows.pop("item"), "item", typed=options.typed)
        annotators, notes = encode_annotators(rows, options)
        labels = parse_answers(
            rows.pop("label"),
            kind=options.kind,
            order=options.order,
            missing=options.missing,
            typed=options.typed,
            exact=options.exact,
            has_annotator=annotators[0] >= 0,
        )
    release_arrow_memory()  # the cells and the hash tables
    items = item_future.result()
    labels = labels._replace(notes=(*labels.notes, *notes))
    annotations = Annotations.from_codes(
        items, annotators, labels, options.repeats, pd.RangeIndex(1, len(rows) + 1)
    )
    return EncodedRows(annotations, items, annotators, content)


def _to_text_frame(frame: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame({name: to_text(column) for name, column in frame.items()})


def _build_duration_table(
    seconds: FloatArray, items: CodedColumn, annotators: CodedColumn
) -> pd.DataFrame | None:
    rows = np.flatnonzero((seconds >= 0) & (items[0] >= 0) & (annotators[0] >= 0))
    table = {
        "item": items[1].take(items[0][rows]),
        "annotator": annotators[1].take(annotators[0][rows]),
        "seconds": seconds[rows],
    }
    return pd.DataFrame(table) if len(rows) else None


def concat_frames(frames: Sequence[pd.DataFrame | None], *, typed: bool = False) -> pd.DataFrame:
    """Stack the non-empty `frames`, as text unless they are `typed` and have equal dtypes."""
    present = [frame for frame in frames if frame is not None and len(frame)]
    if len(present) > 1 and not (typed and all(frame.dtypes.equals(present[0].dtypes) for frame in present)):
        present = [_to_text_frame(frame) for frame in present]
    if not present:
        return pd.DataFrame(columns=["item", "annotator", "label"])
    if len(present) == 1:
        return present[0].reset_index(drop=True)
    stacked = pd.concat(present, ignore_index=True)
    is_ragged = any(frame.shape[1] < stacked.shape[1] for frame in present)
    return stacked.fillna("") if is_ragged else stacked


def _index_by_item(frame: pd.DataFrame, annotations: Annotations, typed: bool) -> pd.DataFrame:
    """The rows that concern an item with a vote, indexed by its id."""
    if frame.empty:
        return frame
    rows = find_indices(annotations.items, parse_item_index(frame["item"], typed=typed))
    return frame[rows >= 0].drop(columns="item").set_axis(annotations.items.take(rows[rows >= 0]))
