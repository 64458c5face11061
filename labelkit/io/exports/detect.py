"""Detect the tool that wrote an export, and call its reader."""

from dataclasses import replace

import pandas as pd

from labelkit.core.errors import InputError
from labelkit.io.exports import (
    appen,
    argilla,
    doccano,
    google_forms,
    langfuse,
    mturk,
    prodigy,
    qualtrics,
    sagemaker,
    toloka,
    zooniverse,
)
from labelkit.io.exports.kind_formats import ExtractedSource
from labelkit.io.exports.label_studio import flat as label_studio_flat
from labelkit.io.exports.label_studio import reader as label_studio
from labelkit.io.exports.protocol import ExportReader
from labelkit.io.formats.sources import Source
from labelkit.io.layouts.extract import ReadOptions, VotesByQuestion
from labelkit.io.layouts.roles import count_distinct, hash_email_domains
from labelkit.io.parsing.cells import to_text

READERS: tuple[ExportReader, ...] = (
    label_studio,
    label_studio_flat,
    mturk,
    toloka,
    prodigy,
    argilla,
    appen,
    sagemaker,
    zooniverse,
    langfuse,
    qualtrics,
    doccano,
    google_forms,
)


def _find_reader(frame: pd.DataFrame) -> ExportReader | None:
    return next((reader for reader in READERS if reader.has_export_fields(frame)), None)


def read_export(source: Source, read_options: ReadOptions) -> VotesByQuestion | None:
    """Read an annotation tool's export with the reader that recognizes its columns.

    Args:
        source: The table of one file.
        read_options: The user's column options. One that the tool's reader does not support raises `InputError`.

    Returns:
        The votes by question, or None if no reader recognizes `source`.
    """
    if isinstance(source, ExtractedSource):
        return source.questions
    reader = _find_reader(source.frame)
    names = [name.lower().replace(" ", "_") for name in source.frame]
    if reader is None and names != list(source.frame) and len(set(names)) == len(names):
        # The headers may have been reformatted in a spreadsheet.
        source = replace(source, frame=source.frame.set_axis(names, axis=1))
        reader = _find_reader(source.frame)
    # doccano writes no annotator column, so a file that has one is an ordinary table.
    if reader is None or (reader is doccano and read_options.annotator):
        return None
    for option, value in (("annotator", read_options.annotator), ("item", read_options.item)):
        if value and option not in reader.COLUMN_OPTIONS:
            raise InputError(
                f"It is a {reader.NAME} export, which names its own {option}s. Leave out --{option}."
            )
    try:
        questions = reader.extract_questions(source, read_options)
    except InputError:
        raise
    except (LookupError, TypeError, AttributeError, ValueError, RecursionError) as error:
        raise InputError(
            f"It looks like a {reader.NAME} export, but a field is missing or malformed: {error}."
        ) from error
    for extract in questions.values():
        extract.has_null_type = True
        extract.description = f"{reader.NAME} export, {extract.description}"
        if len(questions) > 1 and extract.kind is None:  # a form may submit a hidden field with the item's id
            label_count, item_count = (count_distinct(extract.votes[name]) for name in ("label", "item"))
            extract.is_possible_content |= label_count > max(0.75 * item_count, 3)
        if "annotator" in extract.votes:
            annotators = hash_email_domains(to_text(extract.votes["annotator"]))
            extract.votes = extract.votes.assign(annotator=annotators)
    return questions
