"""File shards that one worker can read with the in-memory readers."""

from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from pyarrow import parquet

from labelkit.core.errors import InputError, prefix_errors
from labelkit.io.exports.detect import read_export
from labelkit.io.formats.sources import Source, convert_parquet_table, read_source, translate_read_errors
from labelkit.io.layouts.detection import read_table_questions
from labelkit.io.layouts.extract import (
    ExtractedVotes,
    ReadOptions,
    VotesByQuestion,
    build_multiple_questions_error,
)
from labelkit.io.layouts.names import build_column_error
from labelkit.io.parsing.missing_values import drop_missing_votes

MAX_SHARD_ROWS = 2_000_000


class FileShard(NamedTuple):
    """A whole file, or some row groups of a Parquet file.

    Attributes:
        question: The question to read; None if the file must have only one.
    """

    file: Path
    row_groups: list[int] | None = None
    first_row: int = 0
    question: str | None = None


def split_file(file: Path) -> list[FileShard]:
    """Split a Parquet `file` into shards of about `MAX_SHARD_ROWS` rows. Any other file is one shard."""
    if file.suffix.lower() != ".parquet":
        return [FileShard(file)]
    with prefix_errors(file), translate_read_errors():
        metadata = parquet.read_metadata(file)
    groups_by_first_row = defaultdict(list)
    first_row = row = 0
    for group in range(metadata.num_row_groups):
        if row_count := metadata.row_group(group).num_rows:
            first_row = row if row + row_count - first_row > MAX_SHARD_ROWS else first_row
            groups_by_first_row[first_row].append(group)
            row += row_count
    return [FileShard(file, groups, first_row) for first_row, groups in groups_by_first_row.items()]


def read_shard_questions(shard: FileShard, read_options: ReadOptions) -> tuple[VotesByQuestion, bool]:
    """Read every question in one shard of a plain table.

    Args:
        shard: The part of a file to read. It must have item and annotator ids.
        read_options: The columns and the encoding that the user named.

    Returns:
        The votes by question, and whether the file format has typed cells.
    """
    with prefix_errors(shard.file):
        source = _read_source(shard, read_options)
        if not read_options.layout and read_export(source, read_options) is not None:
            raise InputError("It is an annotation tool's export. Audit it without a cluster.")
        questions = read_table_questions(source.frame, read_options)
        for extract in questions.values():
            if "annotator" not in extract.votes or extract.is_anonymous or not extract.has_ids:
                raise build_column_error("annotator" if extract.has_ids else "item", source.frame)
            extract.has_null_type |= source.has_null_type
            extract.description = f"{source.description}; {extract.description}"
    return questions, source.typed


def read_shard(shard: FileShard, read_options: ReadOptions) -> tuple[ExtractedVotes, bool]:
    """Read one question in one shard, and drop its missing votes.

    Args:
        shard: The part of a file to read. If its `question` is None, it must hold only one.
        read_options: The columns, the encoding and the missing-value marker that the user named.

    Returns:
        The votes, and whether the file format has typed cells.
    """
    questions, typed = read_shard_questions(shard, read_options)
    with prefix_errors(shard.file):
        if shard.question is None and len(questions) > 1:
            raise build_multiple_questions_error(list(questions))
        extract = next(iter(questions.values())) if shard.question is None else questions[shard.question]
        for note in drop_missing_votes([extract], read_options.missing):
            extract.description += f"; {note[0].lower()}{note[1:-1]}"
    return extract, typed


def _read_source(shard: FileShard, read_options: ReadOptions) -> Source:
    if shard.row_groups is None:
        return read_source(shard.file, read_options.encoding, header=read_options.header).mark_nulls()
    with translate_read_errors(), parquet.ParquetFile(shard.file) as file:
        frame = convert_parquet_table(file.read_row_groups(shard.row_groups), shard.first_row)
    return Source(shard.file, frame, "Parquet", typed=True)
