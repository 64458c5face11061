"""brat's standoff format: NAME.ann has the spans of NAME.txt."""

import codecs
from collections import Counter
from pathlib import PurePosixPath

from labelkit.core.errors import InputError
from labelkit.io.layouts.extract import ReadOptions
from labelkit.kinds.span.formats.offsets import Span, build_span_table
from labelkit.regions.formats.documents import Documents, read_text
from labelkit.regions.formats.table import Annotation, RegionTable

NAME = "brat"
SUFFIXES = (".ann",)
IS_FILE_PER_ITEM = True
_RECORD_NAMES = {
    "R": "relation",
    "*": "relation",
    "E": "event",
    "A": "attribute",
    "M": "attribute",
    "N": "normalization",
    "#": "comment",
}


def has_signature(name: PurePosixPath, head: str) -> bool:
    return True


def read_documents(documents: Documents, options: ReadOptions, reference: RegionTable | None) -> RegionTable:
    annotations, skipped = [], Counter[str]()
    for name, item in zip(documents.names, documents.list_item_ids(), strict=True):
        with documents.open_text(name) as standoff:
            spans = _parse_spans(standoff, skipped)
            # Annotators may share one copy of the texts, in the parent directory.
            candidates = (each / f"{name.stem}.txt" for each in documents.list_ancestors(name)[:2])
            file = next((each for each in candidates if each.is_file()), None)
            text = None if file is None else read_text(file, documents.encoding)
        if file is not None and text is not None and file.read_bytes().startswith(codecs.BOM_UTF8):
            spans = [_exclude_byte_order_mark(span, text) for span in spans]
        annotations.append(Annotation(item, None, (text,), spans))
    return build_span_table(annotations, NAME, skipped)


def _parse_spans(standoff: str, skipped: Counter[str]) -> list[Span]:
    spans = []
    for line_number, line in enumerate(standoff.split("\n"), start=1):
        key, location, phrase, *_ = [*line.removesuffix("\r").split("\t", 2), "", ""]
        label, *offsets = location.split() or [""]
        if not key.startswith("T"):
            skipped[_RECORD_NAMES.get(key[:1], "unrecognized line")] += bool(line.strip())
        elif ";" in location:
            skipped["discontinuous span"] += 1
        elif len(offsets) == 2 and all(map(str.isdecimal, offsets)):
            spans.append(Span(int(offsets[0]), int(offsets[1]), label, text=phrase))
        else:
            raise InputError(f"Line {line_number:,} must have the form 'T1<tab>label start end<tab>text'.")
    return spans


def _exclude_byte_order_mark(span: Span, text: str) -> Span:
    """Shift `span` if it counts the mark, as brat does, which `text` no longer has."""
    is_shifted = text[span.start : span.end] != span.text
    return span._replace(start=max(span.start - 1, 0), end=span.end - 1) if is_shifted else span
