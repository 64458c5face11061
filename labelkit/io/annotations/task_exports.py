"""Join exports of the tasks that labelkit wrote with the earlier votes."""

from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from labelkit.core.errors import format_count, prefix_errors
from labelkit.io.exports.kind_formats import open_kind_sources
from labelkit.io.exports.label_studio.keys import extract_task_keys
from labelkit.io.exports.label_studio.reader import NAME
from labelkit.io.formats.sources import Source, read_sources
from labelkit.io.layouts.extract import ExtractedVotes, ReadOptions
from labelkit.io.layouts.roles import MAX_SAMPLE_ROWS
from labelkit.io.parsing.cells import to_text

_POINT_NUMBER = r'^((?:\[")?-?\d+)\.(\d+(?:"\])?)$'  # alone, or as the one choice in a list


def select_user_prefix(extracts: list[ExtractedVotes]) -> str:
    """Select the prefix that distinguishes Label Studio's numbered users from numbered annotators in `extracts`.

    Tasks carry the prefix, as their export may later be read without the other files.
    """
    names = [to_text(entry.votes["annotator"]) for entry in extracts if entry.description.startswith(NAME)]
    return NAME if not names or any(entry.str.startswith(NAME).any() for entry in names) else ""


def join_task_exports(
    task_exports: list[ExtractedVotes],
    sources: list[Source],
    earlier: list[ExtractedVotes],
) -> list[str]:
    """Adapt `task_exports`, read from `sources`, to the `earlier` extracts, whose content is kept. Return notes."""
    for extract, source in zip(task_exports, sources, strict=True):
        if (keys := extract_task_keys(source.frame)) is not None and (prefix := keys["prefix"].max()):
            names = to_text(extract.votes["annotator"])
            extract.votes = extract.votes.assign(
                annotator=names.mask(names.str.isdigit(), f"{prefix} " + names)
            )
        if earlier:
            extract.content = extract.form = None
        if earlier and earlier[0].answer_columns:
            extract.task_source = source
        elif any(_has_decimal_commas(earlier_extract.votes["label"]) for earlier_extract in earlier):
            # A column has one decimal mark, and the tool's is the point.
            answers = to_text(extract.votes["label"])
            answers = answers.mask(
                answers.str.match(_POINT_NUMBER), answers.str.replace(".", ",", regex=False)
            )
            extract.votes = extract.votes.assign(label=answers)
    answer_count = sum(len(extract.votes) for extract in task_exports)
    return [f"Joined {format_count(answer_count, 'answer')} to labelkit's tasks with the earlier votes."] * (
        bool(earlier) and answer_count > 0
    )


def _has_decimal_commas(labels: pd.Series) -> bool:
    """Return whether a label has an unambiguous decimal comma, which 1,200 does not."""
    return bool(to_text(labels[:MAX_SAMPLE_ROWS]).str.fullmatch(r"\s*-?\d+,(\d\d?|\d{4,})\s*").any())


def find_spot_check_files(files: Iterable[Path], encoding: str | None) -> list[Path]:
    """Return the `files` that hold tasks of a spot check."""
    spot_check_files = []
    for file in files:
        with prefix_errors(file):
            sources = open_kind_sources(file, ReadOptions(encoding=encoding)) or read_sources(file, encoding)
            keys = [extract_task_keys(source.frame) for source in sources]
        if any(source_keys is not None and (source_keys["draw"] != "").any() for source_keys in keys):
            spot_check_files.append(file)
    return spot_check_files
