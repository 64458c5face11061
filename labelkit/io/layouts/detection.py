"""Read plain tables: in a kind's own layout, or else by the reading that the names and the data support best."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pandas as pd

from labelkit.data.kinds import get_codecs
from labelkit.io.layouts import roles
from labelkit.io.layouts.evidence import FILE_COLUMN, ROW_COLUMN, Table
from labelkit.io.layouts.extract import ReadOptions, VotesByQuestion
from labelkit.io.layouts.names import find_role_columns, match_columns
from labelkit.io.layouts.nesting import expand_rows, find_repeated_fields, flatten_objects, unwrap_document
from labelkit.io.layouts.reshaping import extract_questions
from labelkit.io.layouts.selection import choose_reading

MAX_LIST_DEPTH = 3
MAX_NESTED_SAMPLE_ROWS = 300


def read_table_questions(frame: pd.DataFrame, read_options: ReadOptions) -> VotesByQuestion:
    """Extract the votes of the one plain table `frame`, as `read_tables` does with `read_options`."""
    return read_tables([frame], read_options, is_batch=False)[0]


def read_tables(
    frames: Sequence[pd.DataFrame], options: ReadOptions, *, is_batch: bool
) -> list[VotesByQuestion]:
    """Choose one reading for several plain tables, and extract the votes of each.

    Args:
        frames: Tables with the same columns.
        options: What the user stated.
        is_batch: Whether the run has several files or sheets, so that each may be one annotator's.

    Returns:
        For each table, the votes by question.
    """
    stacked = pd.concat(frames, ignore_index=True)
    has_paths = "." in "".join(options.column_names)
    # Parsing the side columns of a large table would take longer than reading its votes.
    is_flat = (
        all(find_role_columns(stacked, role) for role in ("item", "annotator", "answer")) and not has_paths
    )
    if len(stacked) <= roles.MAX_SAMPLE_ROWS or not is_flat:
        stacked = unwrap_document(flatten_objects(stacked))
    lengths = list(map(len, frames)) if len(frames) > 1 else [len(stacked)]
    frames = [
        stacked[start:stop].reset_index(drop=True) for start, stop in pairwise(np.cumsum([0, *lengths]))
    ]
    options = replace(
        options, keep=[name for each in options.keep for name in match_columns(stacked, each) or ()]
    )
    for codec in get_codecs(options.kind).values() if options.layout in (None, "long") else ():
        if all(questions := [codec.read_table(frame, options) or {} for frame in frames]):
            return questions
    if is_batch:
        stacked = stacked.assign(**{FILE_COLUMN: np.arange(len(frames)).repeat(lengths)})
    reading = choose_reading(list(_generate_tables(Table(stacked, list(stacked)))), options)
    return [extract_questions(frame, reading, options) for frame in frames]


def _generate_tables(table: Table) -> Iterator[Table]:
    """Yield `table`, and a sample of each table that results from expanding a repeated field of it."""
    yield table
    rows = table.frame[:MAX_NESTED_SAMPLE_ROWS]
    if len(table.expansions) == MAX_LIST_DEPTH:
        return
    for fields in find_repeated_fields(rows[table.elements]):
        frame, elements = expand_rows(rows.assign(**{ROW_COLUMN: np.arange(len(rows))}), fields)
        if len(frame):
            child = Table(frame, elements, table, (*table.expansions, fields))
            yield from _generate_tables(child) if fields[0] in rows else [child]
