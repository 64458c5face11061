"""Amazon Mechanical Turk's batch results: a row per assignment."""

import json
import re
from collections import defaultdict
from typing import Any

import pandas as pd

from labelkit.core.errors import InputError, format_values
from labelkit.io.formats.sources import Source
from labelkit.io.layouts import roles
from labelkit.io.layouts.extract import (
    CHECKED_VALUES,
    ExtractedVotes,
    ReadOptions,
    VotesByQuestion,
    build_content_table,
    build_item_ids,
    build_long_table,
    fill_unchecked,
    format_checked_names,
    lowercase_cells,
    select_questions,
)
from labelkit.io.layouts.names import is_metadata_name, parse_names, resolve_column
from labelkit.io.parsing.cells import to_text
from labelkit.io.parsing.numbers import parse_numbers

NAME = "Mechanical Turk"
COLUMN_OPTIONS = {"item"}
MAX_SCALE_LEVELS = 11
_COMMENT_FIELD = re.compile(r"(?i)^(comments?|feedback|submit\w*)$")


def has_export_fields(frame: pd.DataFrame) -> bool:
    return "WorkerId" in frame and any(name.startswith("Answer.") for name in frame)


def extract_questions(source: Source, read_options: ReadOptions) -> VotesByQuestion:
    frame = source.frame
    answers = _parse_answers(frame)
    requested = [
        name.removeprefix("Answer.").removesuffix(".label")
        for name in parse_names(read_options.label, answers)
    ]
    groups = _group_numbered_answers(frame, answers, requested)
    for stem in ("q", "Q", "question"):
        if not requested and len(groups.get(stem, ())) == 2:
            raise InputError(
                f"The answers {format_values(groups[stem])} could be two questions on a pair of inputs, or one "
                f'question on two items. Pass --label "{",".join(groups[stem])}" for the first, '
                f"or --label {stem} for the second."
            )
    names = [
        name for name in groups if requested or not _is_side_field(name, answers[groups[name][0]])
    ] or list(groups)
    return {
        name: _read_question(frame, name, {field: answers[field] for field in groups[name]}, read_options)
        for name in select_questions(names, requested or None)
    }


def _is_side_field(name: str, cells: pd.Series) -> bool:
    """Return whether `name` is a comment, or metadata such as a timer whose `cells` are too varied for a scale."""
    return bool(_COMMENT_FIELD.search(name)) or (
        is_metadata_name(name) and roles.count_distinct(cells) > MAX_SCALE_LEVELS
    )


def _group_numbered_answers(
    frame: pd.DataFrame, answers: dict[str, pd.Series], requested: list[str]
) -> dict[str, list[str]]:
    """Return the answer fields of each question.

    A HIT can hold several items, whose inputs and answers have the same numeric suffixes. Such fields form one
    question, unless their sets of values differ or they are `requested` by name.
    """
    suffixes = {_get_numeric_suffix(name) for name in frame if name.startswith("Input.")} - {""}
    groups: dict[str, list[str]] = defaultdict(list)
    for name in answers:
        is_numbered = len(suffixes) > 1 and _get_numeric_suffix(name) in suffixes and name not in requested
        groups[_strip_numeric_suffix(name) if is_numbered else name].append(name)
    for stem, names in list(groups.items()):
        if names != [stem] and (
            len(names) < len(suffixes) or not _is_single_question([answers[name] for name in names])
        ):
            del groups[stem]
            groups |= {name: [name] for name in names}
    return groups


def _is_single_question(answers: list[pd.Series]) -> bool:
    return len(roles.group_columns_by_answers(answers)) == 1 or all(map(roles.is_free_text, answers))


def _read_question(
    frame: pd.DataFrame, question: str, answers: dict[str, pd.Series], read_options: ReadOptions
) -> ExtractedVotes:
    inputs = [name for name in frame if name.startswith("Input.")]
    seconds = (
        parse_numbers(frame["WorkTimeInSeconds"]) / len(answers) if "WorkTimeInSeconds" in frame else None
    )
    votes, content = [], []
    for name, labels in answers.items():
        number = _get_numeric_suffix(name) if len(answers) > 1 else ""
        input_columns = [
            column for column in inputs if not number or _get_numeric_suffix(column) in ("", number)
        ]
        input_table = frame[input_columns].rename(columns=_strip_numeric_suffix if number else str)
        if read_options.item:
            item = build_item_ids(
                pd.concat([input_table, frame.drop(columns=inputs)], axis=1), read_options.item
            )
        elif "HITId" not in frame and input_columns:
            item = build_item_ids(frame, input_columns)
        else:
            item = to_text(frame[resolve_column(frame, "HITId", "item")]) + (number and f"-{number}")
        votes.append(build_long_table(item, frame["WorkerId"], to_text(labels), seconds))
        content.append(build_content_table(item, input_table, input_table, "Input."))
    table = pd.concat(votes)
    is_checkbox = lowercase_cells(table["label"]).isin([*CHECKED_VALUES, ""]).all()
    extract = ExtractedVotes(
        table.assign(label=fill_unchecked(table["label"])) if is_checkbox else table,
        f"question {question!r}",
        content=pd.concat(content) if inputs else None,
        has_local_ids=not read_options.item,
    )
    if "AssignmentStatus" in frame:
        extract.skip_rows(lowercase_cells(frame["AssignmentStatus"]) == "rejected", "rejected")
    if table["label"].str.contains("|", regex=False).any() and not roles.is_free_text(table["label"]):
        extract.kind = "multilabel"  # the platform joins multiple selections with "|"
    return extract


def _get_numeric_suffix(name: str) -> str:
    return match[0] if (match := re.search(r"\d+$", name)) else ""


def _strip_numeric_suffix(name: str) -> str:
    return re.sub(r"[_\-.]?\d+$", "", name)


def _parse_answers(frame: pd.DataFrame) -> dict[str, pd.Series]:
    """Return a column per question, from plain fields, classifier elements, radio buttons or a JSON form."""
    if "Answer.taskAnswers" in frame:
        forms = [json.loads(cell or "[{}]")[0] for cell in to_text(frame["Answer.taskAnswers"])]
        fields = pd.json_normalize(forms).astype(object).set_axis(frame.index)
    else:
        fields = frame.filter(regex=r"^Answer\.").rename(columns=lambda name: name.removeprefix("Answer."))
    answers: dict[str, Any] = {}
    buttons: dict[str, dict[str, pd.Series]] = defaultdict(dict)
    for name, column in fields.items():
        group, dot, option = name.rpartition(".")
        if dot and option != "label" and lowercase_cells(column).isin(["true", "false", ""]).all():
            buttons[group][group if option == "on" else option] = lowercase_cells(column)
        else:
            answers[re.sub(r"\.labels?$", "", name)] = column
    single_buttons = [group for group, options in buttons.items() if len(options) == 1]
    if len(single_buttons) > 1 and not all(
        map(_get_numeric_suffix, single_buttons)
    ):  # each button has its own name
        buttons["choice"] = {
            option: states for group in single_buttons for option, states in buttons.pop(group).items()
        }
    for group, options in buttons.items():
        first, *others = options.values()
        answers[group] = format_checked_names(pd.DataFrame(options)) if others else first.replace("", "false")
    return answers
