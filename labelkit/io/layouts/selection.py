"""Rank the candidate readings of a table, and offer the best ones if none clearly wins."""

import shlex
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from fnmatch import fnmatchcase
from itertools import islice
from typing import Any

import pandas as pd

from labelkit.core.errors import InputError, format_count, format_values
from labelkit.io.layouts.evidence import FILE_COLUMN, ROW_COLUMN, WEIGHTS, Reading, Table
from labelkit.io.layouts.extract import ReadOptions
from labelkit.io.layouts.long_readings import generate_long_readings
from labelkit.io.layouts.matrix_readings import (
    generate_annotator_row_readings,
    generate_count_readings,
    generate_wide_readings,
)
from labelkit.io.layouts.names import find_role_columns, resolve_columns
from labelkit.io.layouts.nesting import KEY_COLUMN
from labelkit.io.layouts.reshaping import extract_questions
from labelkit.io.parsing.answers import reject_spans
from labelkit.io.parsing.cells import to_text
from labelkit.io.parsing.labels import parse_choice_list

MAX_OFFERED_READINGS = 3
_ROLES = ("item", "annotator", "label")


class NoAnnotatorsError(InputError):
    """The table has one label per row, and no annotator column."""


def choose_reading(tables: list[Table], options: ReadOptions) -> Reading:
    """Return the reading that clearly wins, or raise an `InputError` that offers the best ones.

    Args:
        tables: A table, followed by the expansions of its repeated fields.
        options: What the user stated. Only readings that agree with it are considered.
    """
    readings = _rank_readings(tables, options)
    if winner := _select_winner(readings, options):
        return winner
    columns = [name for table in tables if KEY_COLUMN not in table.elements for name in table.frame]
    columns = [name for name in dict.fromkeys(columns) if name not in (FILE_COLUMN, ROW_COLUMN)]
    for role in () if readings else _ROLES:
        resolve_columns(columns, getattr(options, role), role)
    message = "No layout was detected. Pass"
    if offers := "".join(islice(_generate_offers(tables, readings, options), MAX_OFFERED_READINGS)):
        message = f"The layout is ambiguous. If one of these is right, pass its options:\n{offers}Or pass"
    message += " --layout, --item, --annotator and --label (layout= and so on in Python). "
    message += f"The columns are {format_values(columns, 40)}."
    labels = find_role_columns(tables[0].frame, "label")
    is_plausible = find_role_columns(columns, "annotator") or (
        readings and readings[0].score >= WEIGHTS.min_score
    )
    if is_plausible or not (options.label or labels):
        raise InputError(message)
    for name in labels:  # the deeper problem
        reject_spans(map(parse_choice_list, tables[0].cells[name]))
    raise NoAnnotatorsError(
        "No column is clearly the annotator. For a table with one label per row, use `labelkit clean`. "
        f"For a file per annotator, give all the files. {message}"
    )


def _rank_readings(tables: list[Table], options: ReadOptions) -> list[Reading]:
    readings = [reading for table in tables for reading in generate_long_readings(table, options)]
    # A reading of patterns such as "rater*_fluency" replaces one that takes each such column for an annotator.
    patterns = [
        name
        for each in readings
        if each.layout == "wide" and each.score >= WEIGHTS.min_score
        for name in each.label
    ]
    readings += [
        reading
        for reading in generate_wide_readings(tables[0], options)
        if options.annotator or not any(fnmatchcase(reading.annotator[0], pattern) for pattern in patterns)
    ]
    readings += [
        *generate_annotator_row_readings(tables[0], options),
        *generate_count_readings(tables[0], options),
    ]
    readings = [reading for reading in readings if options.layout in (None, reading.layout)]
    return list(dict.fromkeys(sorted(readings, key=lambda reading: -reading.score)))


def _select_winner(readings: list[Reading], options: ReadOptions) -> Reading | None:
    if not readings or (len(readings) > 1 and readings[0].score - readings[1].score < WEIGHTS.min_margin):
        return None
    is_stated = options.layout or (options.annotator and len(readings[0].annotator) > 1)
    return readings[0] if is_stated or readings[0].score >= WEIGHTS.min_score else None


def _generate_offers(tables: list[Table], readings: list[Reading], options: ReadOptions) -> Iterator[str]:
    """Yield the options and a preview of each leading reading, after checking that these options select it."""
    # A reading without net evidence must not hide a vetoed one that has some.
    if any(0 < reading.score + WEIGHTS.veto - WEIGHTS.min_score < WEIGHTS.veto / 2 for reading in readings):
        readings = [each for each in readings if not -WEIGHTS.veto / 2 < each.score <= WEIGHTS.structure]
    for reading in readings[: 2 * MAX_OFFERED_READINGS]:
        if reading.score <= max(readings[0].score - WEIGHTS.contradiction, -WEIGHTS.veto):
            return
        columns = {role: getattr(reading, role) for role in _ROLES if reading.label or role != "label"}
        for max_length in (2, None):  # a long list of columns is stated only if necessary
            stated: dict[str, Any] = {"layout": reading.layout} | {
                role: ",".join(name for name in names if name != ROW_COLUMN)
                for role, names in columns.items()
                if names != (FILE_COLUMN,) and (max_length is None or 0 < len(names) <= max_length)
            }
            trial = replace(options, **stated)
            if _select_winner(_rank_readings(tables, trial), trial) == reading:
                arguments = " ".join(f"--{name} {shlex.quote(value)}" for name, value in stated.items())
                with suppress(InputError):
                    yield f"  {arguments}\n{_describe_votes(tables[0].frame, reading, trial)}"
                break


def _describe_votes(frame: pd.DataFrame, reading: Reading, options: ReadOptions) -> str:
    """Extract the first question of `frame` by `reading`, and format its counts and first votes."""
    tables = []
    for index, rows in frame.groupby(FILE_COLUMN) if FILE_COLUMN in frame else [(0, frame)]:
        extract = next(iter(extract_questions(rows.reset_index(drop=True), reading, options).values()))
        votes = extract.votes.assign(annotator=extract.votes.get("annotator", f"file {index + 1}"))
        tables.append(pd.DataFrame({role: to_text(votes[role]) for role in _ROLES}))
    votes = pd.concat(tables).loc[lambda rows: rows["label"] != ""]
    counts = [format_count(len(votes), "vote"), format_count(votes["item"].nunique(), "item")]
    counts.append(
        "no annotator names"
        if extract.is_anonymous
        else format_count(votes["annotator"].nunique(), "annotator")
    )
    return (
        f"    {', '.join(counts)}; labels {format_values(votes['label'].unique(), 4)}\n"
        f"    First votes (item, annotator, label): {'; '.join(map(format_values, votes[:2].to_numpy()))}\n"
    )
