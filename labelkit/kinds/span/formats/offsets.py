"""Convert a tool's offsets to indices of code points, and carry spans over to another spelling of a text."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from labelkit.core.arrays import IntArray
from labelkit.core.errors import format_count, format_values
from labelkit.kinds.span.geometry import GEOMETRY
from labelkit.regions.formats.table import Annotation, RegionTable
from labelkit.regions.texts import to_code_points

CONTENT_COLUMNS = ("text",)
_ASTRAL_CHARACTER = re.compile("[\U00010000-\U0010ffff]")


class Span(NamedTuple):
    """A span as a file has it. `text` is the marked phrase, if the file repeats it."""

    start: int
    end: int
    label: Any
    score: float | None = None
    text: str | None = None


class OffsetUnit(NamedTuple):
    """What an offset counts. In UTF-16 an emoji has two units, and a browser may show CRLF as one."""

    is_utf16: bool = False
    merges_crlf: bool = False

    def convert_spans(self, text: str, spans: Iterable[Span]) -> list[Span]:
        """Convert the offsets of `spans` in `text` to code points. An invalid offset becomes -1."""
        codes = to_code_points(text)
        widths = 1 + (self.is_utf16 & (codes > 0xFFFF))
        widths[1:] -= self.merges_crlf & (codes[:-1] == ord("\r")) & (codes[1:] == ord("\n"))
        indices = dict(zip(np.append(0, widths.cumsum()).tolist(), range(len(text) + 1), strict=True))
        return [
            span._replace(start=indices.get(span.start, -1), end=indices.get(span.end, -1)) for span in spans
        ]


CODE_POINTS, UTF16 = OffsetUnit(), OffsetUnit(is_utf16=True)
UNIT_NAMES = {
    CODE_POINTS: "code points",
    UTF16: "UTF-16 units",
    OffsetUnit(merges_crlf=True): "code points, with CRLF as one",
    OffsetUnit(is_utf16=True, merges_crlf=True): "UTF-16 units, with CRLF as one",
}


def build_span_table(
    annotations: Sequence[Annotation[Span]],
    description: str,
    skipped: Counter[str],
    default_unit: OffsetUnit = CODE_POINTS,
) -> RegionTable:
    """Build the table of `annotations`, whose content is the text or None, with offsets in code points.

    Args:
        annotations: With the offsets that the file has.
        description: The name of the format.
        skipped: The counts of what was not read, to which spans outside their text are added.
        default_unit: The tool's documented unit. Another is used only if it fits the text better.
    """
    units = _select_units(annotations, default_unit)
    converted, mismatches, outside_count = [], [], 0
    for index, annotation in enumerate(annotations):
        (text,), spans = annotation.content, annotation.regions
        if text is not None and spans:
            spans = units[index].convert_spans(text, spans) if index in units else spans
            length = len(text)
            spans = [span for span in spans if 0 <= span.start <= length and 0 <= span.end <= length]
            outside_count += len(annotation.regions) - len(spans)
            mismatches += [annotation.item for span in spans if span.text and not _has_phrase(text, span)]
        converted.append(annotation if spans == annotation.regions else annotation._replace(regions=spans))
    skipped["span outside its text"] += outside_count
    notes = [
        f"Converted the offsets of {format_count(count, 'annotation')} from {UNIT_NAMES[unit]}."
        for unit, count in Counter(units.values()).items()
        if unit != CODE_POINTS
    ]
    if mismatches:
        notes.append(
            f"The stored phrase of {format_count(len(mismatches), 'span')} differs from the text at its offsets, "
            f"which were kept. Check the items {format_values(dict.fromkeys(mismatches))}."
        )
    return RegionTable.from_annotations(
        converted, GEOMETRY.columns, CONTENT_COLUMNS, description, skipped
    ).add_notes(*notes)


def _select_units(annotations: Sequence[Annotation[Span]], default_unit: OffsetUnit) -> dict[int, OffsetUnit]:
    """Select the unit of each annotation whose offsets depend on it, by its index.

    An annotation's stored phrases decide. Without them, the word boundaries of the whole file do.
    """
    units = list(dict.fromkeys([default_unit, *UNIT_NAMES]))
    phrase_counts, boundary_counts = {}, np.zeros(len(units))
    for index, (_, _, (text,), spans, _) in enumerate(annotations):
        if text and spans and _has_ambiguous_offsets(text):
            candidates = [unit.convert_spans(text, spans) for unit in units]
            phrase_counts[index] = [sum(_has_phrase(text, span) for span in each) for each in candidates]
            boundary_counts += [
                sum(_count_word_boundaries(text, span) for span in each) for each in candidates
            ]
    return {
        index: units[max(range(len(units)), key=list(zip(counts, boundary_counts, strict=True)).__getitem__)]
        for index, counts in phrase_counts.items()
    }


def _has_ambiguous_offsets(text: str) -> bool:
    return "\r\n" in text or (not text.isascii() and _ASTRAL_CHARACTER.search(text) is not None)


def _has_phrase(text: str, span: Span) -> bool:
    """Return whether `span.text` is at the span's offsets. Label Studio collapses spaces and escapes line breaks."""
    if span.text is None:
        return False
    phrase = text[span.start : span.end]
    return phrase == span.text or phrase.split() == span.text.replace("\\n", " ").split()


def _count_word_boundaries(text: str, span: Span) -> int:
    """Count the edges of `span` that neither split a word nor include a space. An invalid span counts -1."""
    if not 0 <= span.start < span.end:
        return -1
    edges = (
        (text[span.start], text[span.start - 1 : span.start]),
        (text[span.end - 1], text[span.end : span.end + 1]),
    )
    return sum(
        not inner.isspace() and not (_is_spaced_letter(inner) and _is_spaced_letter(outer))
        for inner, outer in edges
    )


def _is_spaced_letter(character: str) -> bool:
    return character.isalnum() and character < "\u0e00"  # Thai and the later scripts may not separate words


def remove_whitespace(text: str) -> str:
    """Return what all tokenizations and newline conventions of `text` have in common."""
    return "".join(text.split())


def transfer_offsets(offsets: IntArray, text: str, target: str) -> IntArray:
    """Convert `offsets`, of shape (span_count, 2), from `text` to `target`, which differs only in whitespace."""
    source_indices, target_indices = (
        np.flatnonzero([not character.isspace() for character in each]) for each in (text, target)
    )
    starts, ends = source_indices.searchsorted(offsets).T
    return np.column_stack(
        [np.append(target_indices, len(target))[starts], np.append(0, target_indices + 1)[ends]]
    )
