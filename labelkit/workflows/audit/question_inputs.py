"""Split the inputs of an audit that hold answers (gold labels, probabilities, a previous audit) by question."""

import json
from collections.abc import Iterator, Mapping, Sequence
from copy import deepcopy
from pathlib import Path
from typing import Any

import pandas as pd

from labelkit.core.errors import InputError, format_values, prefix_errors
from labelkit.data.alignment import set_item_index
from labelkit.data.tables import to_pandas
from labelkit.io.formats.sources import read_source
from labelkit.io.layouts.names import normalize_name
from labelkit.io.output.files import SUMMARY_FILE
from labelkit.workflows.audit.questions import Audits
from labelkit.workflows.audit.result import HISTORY_FILE
from labelkit.workflows.decisions import Decisions
from labelkit.workflows.inputs import FileColumn, InputReader, is_path, list_paths


def split_inputs(
    questions: list[str], arguments: dict[str, Any], inputs: InputReader, *, is_single: bool
) -> Iterator[tuple[str, InputReader, dict[str, Any]]]:
    """Yield each question's name, a copy of `inputs`, and its own `arguments`.

    Args:
        questions: The questions' names.
        arguments: `gold`, `random_gold`, `pred_probs` and `previous`, as passed to `audit`.
        inputs: The reader of the votes.
        is_single: There is one question, which `arguments` therefore need not name.
    """
    splits = {}
    for option in ("gold", "random_gold"):
        gold = arguments[option]
        if not is_single or (
            isinstance(gold, list) and any(isinstance(each, Mapping | Decisions) for each in gold)
        ):
            splits[option] = _split_gold(gold, questions, option, inputs.encoding)
    if (previous := _split_previous(arguments["previous"], questions)) is not None:
        splits["previous"] = previous
    if not is_single:
        splits |= {
            option: _split_mapping(value, questions, option)
            for option, value in arguments.items()
            if option not in splits
        }
    for name in questions:
        own_inputs = deepcopy(inputs)
        if previous is not None and name not in previous:
            own_inputs.notes.append("The previous audit has no annotator history for this question.")
        yield name, own_inputs, arguments | {option: split.get(name) for option, split in splits.items()}


def _split_gold(gold: Any, questions: Sequence[str], option: str, encoding: str | None) -> dict[str, Any]:
    """Split gold labels by question.

    Args:
        gold: A mapping by question; a table or a file with a column per question; or a list of these.
        questions: The questions' names.
        option: "gold" or "random_gold", for error messages.
        encoding: That of text files; None to detect it.

    Returns:
        The `gold` argument of `InputReader.read_gold` for each question that has gold labels.
    """
    sources: dict[str, list[Any]] = {}
    for source in gold if isinstance(gold, list | tuple) else [] if gold is None else [gold]:
        for question, labels in _split_gold_source(source, questions, option, encoding):
            sources.setdefault(question, []).append(labels)
    return {
        question: own[0]
        if len(own) == 1 and not isinstance(own[0], Decisions)
        else [part for each in own for part in list_paths(each) or [each]]
        for question, own in sources.items()
    }


def _split_mapping(value: Any, questions: Sequence[str], option: str) -> dict[str, Any]:
    """Validate that `value`, the argument named `option`, is empty or a mapping by question, and return it."""
    if value is None or (isinstance(value, list | tuple) and not value):
        return {}
    if not isinstance(value, Mapping):
        raise InputError(
            f"There are several questions ({format_values(questions)}), and {option} can be for only one. "
            f"Choose it with --label and a directory of its own, or in Python pass {option} as a dict by question."
        )
    matches = _match_names(list(value), questions)
    if unknown := [name for name in value if name not in matches]:
        raise InputError(
            f"{option} names {format_values(unknown)}, but the questions are {format_values(questions, 20)}."
        )
    return {matches[name]: each for name, each in value.items() if each is not None}


def _split_previous(previous: Any, questions: Sequence[str]) -> dict[str, Any] | None:
    """Return each question's earlier audit or directory; None unless `previous` is an audit of several questions.

    A question is absent from the result if it is new, or if its earlier audit saved no annotator history.
    """
    earlier: Any = _list_question_directories(Path(previous)) if is_path(previous) else previous
    if not isinstance(previous, str | Path | Audits) or not earlier:
        return None
    matches = _match_names(list(earlier), questions)
    if not matches:
        raise InputError(
            f"previous has the questions {format_values(earlier, 20)}, and the votes {format_values(questions, 20)}."
        )
    return {
        question: earlier[name]
        for name, question in matches.items()
        if not is_path(earlier[name]) or (Path(earlier[name]) / HISTORY_FILE).is_file()
    }


def _list_question_directories(directory: Path) -> dict[str, Path]:
    try:
        questions = json.loads((directory / SUMMARY_FILE).read_bytes())["questions"]
        return {name: directory / Path(row["folder"]).name for name, row in questions.items()}
    except OSError, ValueError, KeyError, TypeError, AttributeError:
        return {}


def _match_names(names: Sequence[Any], questions: Sequence[str]) -> dict[Any, str]:
    """Map each of `names` that denotes a question to it. An exact match takes precedence."""
    normalized = {normalize_name(question): question for question in questions}
    matches = {name: name if name in questions else normalized.get(normalize_name(name)) for name in names}
    return {name: question for name, question in matches.items() if question is not None}


def _split_gold_source(
    source: Any, questions: Sequence[str], option: str, encoding: str | None
) -> Iterator[tuple[str, Any]]:
    if isinstance(source, Decisions):
        yield from source.split_by_question(questions)
        return
    if isinstance(source, Mapping):
        yield from _split_mapping(source, questions, option).items()
        return
    if is_path(source):
        with prefix_errors(source):
            table = read_source(source, encoding).frame
    else:
        table = set_item_index(to_pandas(source))
    matches = _match_names(list(table.columns), questions) if isinstance(table, pd.DataFrame) else {}
    if not matches:
        raise InputError(
            f"There are several questions ({format_values(questions)}), and {source if is_path(source) else option} "
            f"has a column for none of them. Name a column after each question; name the question, as in "
            f"--{option.replace('_', '-')} '{questions[0]}=decisions.csv' (in Python, a dict by question); "
            "or audit one question with --label."
        )
    for column, question in matches.items():
        if is_path(source):
            yield question, FileColumn(source, column)
        elif table[column].notna().any():
            yield (
                question,
                table[table.columns.intersection([column, "draw"])].rename(columns={column: "label"}),
            )
