"""CoNLL: a line per token with its tags, and a blank line between sentences."""

from collections import Counter
from operator import attrgetter
from pathlib import PurePosixPath
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from labelkit.core.arrays import IntArray
from labelkit.core.errors import InputError, format_count, format_values
from labelkit.io.layouts.extract import ReadOptions
from labelkit.io.layouts.names import parse_names
from labelkit.kinds.span.formats.offsets import build_span_table
from labelkit.kinds.span.formats.tags import UNSEEN, are_tags, decode_tags, is_tag
from labelkit.regions.array import compute_offsets
from labelkit.regions.formats.documents import Documents
from labelkit.regions.formats.table import Annotation, RegionTable

NAME = "CoNLL"
_OWN_SUFFIXES = (
    ".conll",
    ".conll03",
    ".iob",
    ".iob2",
    ".bio",
    ".bioes",
    ".bmes",
    ".train",
    ".testa",
    ".testb",
)
SUFFIXES = (*_OWN_SUFFIXES, ".txt", ".tsv")
IS_FILE_PER_ITEM = False
MIN_TAGGED_PROPORTION = 0.9  # of the lines, for detection; the rest cause an error that names the line


class Sentences(NamedTuple):
    """The lines of a file that hold a token.

    Attributes:
        rows: The list of fields of each such line.
        offsets: The first row of each sentence, followed by the row count.
        line_numbers: Of each sentence's first row.
    """

    rows: pa.ListArray
    offsets: IntArray
    line_numbers: IntArray

    def describe_sentence(self, index: int) -> str:
        """Name the sentence with the `index`, for an error message."""
        return f"The sentence at line {self.line_numbers[index]:,}"


def has_signature(name: PurePosixPath, head: str) -> bool:
    if name.suffix.lower() in _OWN_SUFFIXES:
        return True
    sentences = _split_sentences(head)
    rows, sentence_count = sentences.rows.to_pylist(), len(sentences.line_numbers)
    tagged = [row[-1] for row in rows if len(row) > 1 and is_tag(row[-1])]
    # A table of votes may have tags as its labels, but has neither blank lines nor a tag in its header.
    is_table = not rows or not is_tag(rows[0][-1]) or (name.suffix.lower() == ".tsv" and sentence_count < 2)
    return not is_table and len(tagged) >= MIN_TAGGED_PROPORTION * len(rows) and are_tags(tagged)


def read_documents(documents: Documents, options: ReadOptions, reference: RegionTable | None) -> RegionTable:
    with documents.open_text(documents.names[0]) as text:
        sentences = _split_sentences(text)
    columns, offsets = _split_columns(sentences), sentences.offsets
    token_column, tag_columns, notes = _select_columns(columns, options)
    tokens = columns[token_column]
    texts = pc.binary_join(pa.LargeListArray.from_arrays(offsets, tokens), pa.scalar(" ", tokens.type))
    contents = [(text,) for text in texts.to_pylist()]
    token_lengths = pc.utf8_length(tokens).to_numpy()
    annotations = []
    for number, column in enumerate(tag_columns, start=1):
        is_unseen = np.logical_or.reduceat(np.asarray(pc.equal(columns[column], UNSEEN)), offsets[:-1])
        items, is_seen_token = np.flatnonzero(~is_unseen), ~is_unseen.repeat(np.diff(offsets))
        seen = sentences._replace(
            offsets=compute_offsets(np.diff(offsets)[items]), line_numbers=sentences.line_numbers[items]
        )
        spans = decode_tags(
            columns[column].filter(is_seen_token),
            token_lengths[is_seen_token],
            seen.offsets,
            seen.describe_sentence,
        )
        annotator = number if len(tag_columns) > 1 else None
        annotations += [
            Annotation(item, annotator, contents[item], each)
            for item, each in zip(items.tolist(), spans, strict=True)
        ]
    annotations.sort(key=attrgetter("item"))
    description = NAME if len(tag_columns) == 1 else f"{NAME}, with a column per annotator"
    return build_span_table(annotations, description, Counter()).add_notes(*notes)


def _split_sentences(text: str) -> Sentences:
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    lines = pc.split_pattern(pa.array([text], pa.large_string()), "\n").flatten()
    trimmed = pc.ascii_trim(lines, " \t")
    separated = (
        pc.replace_substring_regex(trimmed, " +", "\t")
        if "  " in text
        else pc.replace_substring(trimmed, " ", "\t")
    )
    if "\t" in text:  # between tabs, a token may have spaces
        separated = pc.if_else(pc.match_substring(trimmed, "\t"), pc.ascii_rtrim(lines, " \t"), separated)
    fields = pc.split_pattern(separated, "\t")
    is_blank = np.asarray(pc.equal(trimmed, ""))
    is_token = ~is_blank & ~np.asarray(pc.starts_with(lines, "-DOCSTART-"))
    comments = np.flatnonzero(pc.starts_with(lines, "#"))
    is_token[comments] = [is_tag(row[-1]) for row in fields.take(comments).to_pylist()]
    indices = np.flatnonzero(is_token)
    starts = np.flatnonzero(np.diff(is_blank.cumsum()[indices], prepend=-1))
    return Sentences(fields.take(indices), np.append(starts, len(indices)), indices[starts] + 1)


def _split_columns(sentences: Sentences) -> list[pa.Array]:
    """Return the fields of `sentences` by column, or raise `InputError` unless all rows have equally many."""
    counts = sentences.rows.value_lengths().to_numpy()
    if not len(counts):
        raise InputError("It has no token.")
    column_count = int(counts[np.bincount(counts)[counts].argmax()])
    if (is_ragged := counts != column_count).any():
        row = int(is_ragged.argmax())
        sentence = sentences.describe_sentence(int(sentences.offsets.searchsorted(row, "right")) - 1)
        raise InputError(
            f"{sentence} has the row {format_values(sentences.rows[row].as_py(), 8)}, "
            f"but other rows have {format_count(column_count, 'field')}."
        )
    fields = sentences.rows.flatten()
    return [fields.take(np.arange(column, len(fields), column_count)) for column in range(column_count)]


def _select_columns(columns: list[pa.Array], options: ReadOptions) -> tuple[int, list[int], list[str]]:
    """Return the index of the token column and of each annotator's tag column, and a note on other tag columns."""
    values = [set(column.unique().to_pylist()) for column in columns]
    if len(values) < 2:
        raise InputError("Each line must have a token and a tag, separated by a space or a tab.")
    token_column = int(len(values) > 2 and all(map(str.isdigit, values[0])))
    later = list(range(token_column + 1, len(values)))
    tagged = [column for column in later if values[column] == {UNSEEN} or are_tags(values[column])] or later[
        -1:
    ]
    if names := parse_names(options.label):
        if len(names) > 1 or names[0] not in (numbers := [str(column + 1) for column in tagged]):
            raise InputError(
                f"label must be the number of one column of tags, from {[each + 1 for each in tagged]}."
            )
        return token_column, [tagged[numbers.index(names[0])]], []
    labels = Counter(label for column in tagged for label in {tag[2:] for tag in values[column]} if label)
    is_crowd = max(labels.values(), default=2) > 1 or any(UNSEEN in values[column] for column in tagged)
    if tagged == later and is_crowd and not token_column:
        return token_column, tagged, []
    # After numbered tokens, further columns hold nested entities. Otherwise, earlier columns hold chunks.
    selected = tagged[0] if token_column else later[-1]
    note = f"Read the tags in column {selected + 1}. --label with its number selects another column of tags."
    return token_column, [selected], [note] * (tagged != [selected])
