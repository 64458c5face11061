"""Find the questions in a set of files, and each file's votes on them."""

from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from labelkit.core.errors import InputError, format_count, format_values, prefix_errors
from labelkit.io.annotations.assembly import concat_frames
from labelkit.io.annotations.batches import assign_annotator_names, join_by_content, prefix_items_with_job
from labelkit.io.annotations.task_exports import join_task_exports
from labelkit.io.exports.detect import read_export
from labelkit.io.exports.kind_formats import extract_kind_sources, open_kind_sources
from labelkit.io.exports.label_studio.keys import is_generated_task_export
from labelkit.io.exports.label_studio.reader import merge_storage_sources
from labelkit.io.formats.sources import Source, read_sources
from labelkit.io.layouts import roles
from labelkit.io.layouts.detection import read_tables
from labelkit.io.layouts.extract import ExtractedVotes, ReadOptions, VotesByQuestion, escape_content_name
from labelkit.io.layouts.names import (
    find_ip_address_columns,
    find_role_columns,
    normalize_name,
)
from labelkit.io.layouts.selection import NoAnnotatorsError
from labelkit.io.parsing.cells import to_text
from labelkit.io.parsing.missing_values import drop_missing_votes

_UNITS_NOTES = {
    "yes": "; the row under the header was taken for units, and left out",
    "maybe": "; the row under the header counts as votes, so delete it if it holds units",
    "no": "",
}


@dataclass(frozen=True, eq=False)
class CollectedQuestions:
    """By question, its extracts and notes. `source_name` names the files in a message."""

    questions: dict[str, tuple[list[ExtractedVotes], list[str]]]
    source_name: str
    typed: bool


def collect_questions(files: list[Path], read_options: ReadOptions) -> CollectedQuestions:
    """Group the votes of several files by question, and reconcile their ids. The cells are not yet parsed.

    Args:
        files: Plain tables or exports of annotation tools.
        read_options: The columns, the encoding and the missing-value marker that the user named.
    """
    sources = []
    for file in files:
        with prefix_errors(file):
            sources += open_kind_sources(file, read_options) or [
                source.mark_nulls()
                for source in read_sources(
                    file, read_options.encoding, header=read_options.header, all_sheets=True
                )
            ]
    source_name = str(files[0]) if len(files) == 1 else format_count(len(files), "file")
    sources = merge_storage_sources([source for source in sources if len(source.frame)])
    if not sources:
        raise InputError(f"{source_name}: There are no votes: the table has no rows.")
    sources = extract_kind_sources(sources, read_options)
    task_sources = [source for source in sources if is_generated_task_export(source.frame)]
    earlier = [source for source in sources if source not in task_sources]
    questions_by_source = _read_sources_questions(earlier, read_options)
    # The options that name the ids' columns are about the earlier files.
    task_options = replace(read_options, item=None, annotator=None)
    question_names = list(
        dict.fromkeys(name for source_questions in questions_by_source for name in source_questions)
    )
    for source in task_sources:
        # In a flat export, only its name tells the answer from the task's data.
        columns = [
            name for name in question_names if name in source.frame and "annotation_id" in source.frame
        ]
        source_options = replace(task_options, label=read_options.label or columns or None)
        questions_by_source += _read_sources_questions([source], source_options)
    sources = earlier + task_sources

    # Batches may call their one label column differently.
    is_single_question = all(
        len(source_questions) == 1 and not extract.is_named
        for source_questions in questions_by_source
        for extract in source_questions.values()
    )
    groups: dict[str, list[tuple[Source, ExtractedVotes]]] = defaultdict(list)
    for source, source_questions in zip(sources, questions_by_source, strict=True):
        for name, extract in source_questions.items():
            groups[next(iter(questions_by_source[0])) if is_single_question else name].append(
                (source, extract)
            )
    questions = {name: _reconcile_extracts(group, task_sources) for name, group in groups.items()}
    if read_options.label is None:
        with prefix_errors(source_name):
            questions = drop_content_questions(questions)
    for name, (extracts, notes) in questions.items():
        with prefix_errors(source_name if len(questions) == 1 else f"{source_name}, question {name!r}"):
            notes += drop_missing_votes(extracts, read_options.missing)
    return CollectedQuestions(questions, source_name, all(source.typed for source in sources))


def _read_sources_questions(sources: list[Source], read_options: ReadOptions) -> list[VotesByQuestion]:
    """Read each export with its tool's reader, and plain tables with the same columns together."""
    requested_names = set(map(normalize_name, read_options.column_names))
    questions: dict[Source, VotesByQuestion] = {}
    batches: dict[frozenset[str], dict[Source, tuple[pd.DataFrame, str]]] = defaultdict(dict)
    for source in sources:
        addresses = [
            name
            for name in find_ip_address_columns(source.frame)
            if normalize_name(name) not in requested_names
        ]
        frame = source.frame.drop(columns=addresses)
        with prefix_errors(source.path):
            export = None if read_options.layout else read_export(replace(source, frame=frame), read_options)
        if export:
            questions[source] = export
        else:
            units = "no" if source.typed else roles.detect_units_row(frame)
            batches[frozenset(frame)][source] = frame[int(units == "yes") :], _UNITS_NOTES[units]
    for batch in batches.values():
        frames, notes = zip(*batch.values(), strict=True)
        with prefix_errors(next(iter(batch)).path if len(batch) == 1 else format_count(len(batch), "table")):
            tables = read_tables(frames, read_options, is_batch=len(sources) > 1)
        for source, table, note in zip(batch, tables, notes, strict=True):
            questions[source] = table
            for extract in table.values():
                extract.has_null_type |= source.has_null_type
                extract.description += note
    for source in sources:
        first = next(iter(questions[source].values()))
        if not first.has_ids and len(sources) > 1:
            raise InputError(
                f"{source.path}: It has no item ids, so its rows cannot be matched with the other files'. "
                "Name the id column with --item, or add one."
            )
        if source.other_sheets and "annotator" in first.votes and not read_options.layout:
            raise InputError(
                f"{source.path}: It has several sheets: {format_values([source.sheet, *source.other_sheets], 10)}. "
                f'Name one, as in "{source.path}#{source.sheet}"; or pass --layout to read them all.'
            )
        if len(sources) == 1 and "annotator" not in first.votes and first.codec.requires_annotator:
            raise NoAnnotatorsError(f"{source.path}: It names no annotators. Give one file per annotator.")
    return [questions[source] for source in sources]


def _reconcile_extracts(
    group: list[tuple[Source, ExtractedVotes]], task_sources: list[Source]
) -> tuple[list[ExtractedVotes], list[str]]:
    sources, extracts = [source for source, _ in group], [extract for _, extract in group]
    description_counts = Counter(f"{source.description}; {extract.description}" for source, extract in group)
    notes = [
        f"Read {sources[0].name if len(group) == 1 else format_count(count, 'file')} as {description}."
        for description, count in description_counts.items()
    ]
    notes += dict.fromkeys(note for extract in extracts for note in extract.notes)
    if unread_fields := sorted({name for extract in extracts for name in extract.unread_fields}):
        notes.append(f"Left out, as spans, regions or free text: {format_values(unread_fields, 20)}.")
    earlier_count = sum(source not in task_sources for source in sources)
    earlier, later = extracts[:earlier_count], extracts[earlier_count:]
    notes += (
        prefix_items_with_job(earlier)
        + join_by_content(earlier)
        + assign_annotator_names(earlier, sources[:earlier_count])
    )
    notes += assign_annotator_names(later, sources[earlier_count:])
    return extracts, notes + join_task_exports(later, sources[earlier_count:], earlier)


def drop_content_questions(
    questions: dict[str, tuple[list[ExtractedVotes], list[str]]],
) -> dict[str, tuple[list[ExtractedVotes], list[str]]]:
    """Remove free text from `questions`, and convert possible content to content if it is constant within items."""
    if len(questions) == 1:
        return questions
    votes = {
        name: concat_frames([extract.votes[["item", "label"]] for extract in extracts])
        for name, (extracts, _) in questions.items()
        if not extracts[0].answer_columns
    }
    possible_content = [
        name for name in votes if all(extract.is_possible_content for extract in questions[name][0])
    ]
    answers = {name: votes[name][~to_text(votes[name]["label"]).isin(["", "[]"])] for name in votes}
    constant = [
        name
        for name in possible_content
        if not roles.is_varying_within(answers[name]["label"], answers[name]["item"])
    ]
    if len(constant) == len(questions):  # all answers are unanimous, so only the names can decide
        constant = [
            name for name in constant if name not in (find_role_columns(constant, "label") or constant)
        ]
    unread = [
        name
        for name in votes
        if answers[name].empty
        or roles.is_free_text(answers[name]["label"])
        or (questions[name][0][0].kind is None and roles.has_records(answers[name]["label"]))
    ]
    kept = {name: question for name, question in questions.items() if name not in (*constant, *unread)}
    for extracts, notes in kept.values():
        for name in constant:
            _add_content(extracts, name, answers[name])
        notes += [
            f"{name!r} never varies within an item, so it is content. --label reads it as a question."
            for name in constant
        ]
        notes += [
            f"{name!r} is free text, spans, a log or empty, and was not read."
            for name in unread
            if name not in constant
        ]
    return kept or questions


def _add_content(extracts: list[ExtractedVotes], name: str, cells: pd.DataFrame) -> None:
    by_item = dict(zip(to_text(cells["item"]), cells["label"], strict=True))
    for extract in extracts:
        content = extract.votes[["item"]] if extract.content is None else extract.content
        extract.content = content.assign(
            **{escape_content_name(name): [by_item.get(item) for item in to_text(content["item"])]}
        )
