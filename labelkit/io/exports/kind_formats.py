"""Pass files to the formats that only one kind of answer has."""

from dataclasses import dataclass
from pathlib import Path

from labelkit.data.registry import load_file_formats
from labelkit.io.formats.sources import Source
from labelkit.io.layouts.extract import ReadOptions, VotesByQuestion


@dataclass(frozen=True, eq=False, kw_only=True)
class ExtractedSource(Source):
    """A file whose votes a kind has extracted."""

    questions: VotesByQuestion


def open_kind_sources(path: Path, options: ReadOptions) -> list[Source]:
    """Open `path` if it is a kind's format that is not a table, and otherwise return an empty list."""
    opened = (formats.open_path(path, options.encoding) for formats in load_file_formats(options.kind))
    return next(filter(None, opened), [])


def extract_kind_sources(sources: list[Source], options: ReadOptions) -> list[Source]:
    """Replace each of `sources` that has a kind's format by an `ExtractedSource`."""
    extracted: dict[Source, VotesByQuestion] = {}
    for formats in load_file_formats(options.kind):
        extracted |= formats.extract_votes([each for each in sources if each not in extracted], options)
    return [
        ExtractedSource(each.path, each.frame, each.description, sheet=each.sheet, questions=extracted[each])
        if each in extracted
        else each
        for each in sources
    ]
