"""What the server needs of a fit, as plain data that passes from the fitting process to the serving one."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from labelkit.core.errors import InputError, format_values
from labelkit.data.registry import get_kind
from labelkit.io.parsing.cells import format_cell
from labelkit.report.review import format_csv_cells
from labelkit.workflows.decisions import parse_label_cells

type Entry = dict[str, Any]


class GoldRow(NamedTuple):
    """An item's label cell, and its position in the random sample if it has one."""

    label: str
    draw: int | None


@dataclass(frozen=True, eq=False, kw_only=True)
class AnswerSpace:
    """The items and labels that a decision on one question may name. They are the same for every refit.

    Attributes:
        answers: From `AnswerCodec.get_vocabulary`.
        classes: The classes that the editor offers; empty if it offers none.
        row_hashes: By item cell, `Decision.row_hash`.
        validate_gold: The kind's own validation of parsed labels, if it has one.
    """

    kind: str
    answers: pd.Index
    classes: pd.Index
    row_hashes: Mapping[str, str | None]
    validate_gold: Callable[[pd.Series], object] | None

    def validate_label(self, item: str, cell: str) -> None:
        """Raise `InputError`, naming `item`, unless the next fit can use the label `cell`."""
        try:
            self._validate_cell(item, cell)
        except InputError as error:
            raise InputError(f"The label for item {item!r} was not saved. {error}") from error

    def _validate_cell(self, item: str, cell: str) -> None:
        codec = get_kind(self.kind).codec
        if cell in format_csv_cells(self.classes) and codec.is_categorical:
            return
        labels = parse_label_cells([cell], self.answers, self.kind).set_axis([item])
        if labels.isna().any():
            raise InputError(f"{cell!r} stands for a missing value.")
        if codec.is_categorical or codec.is_set_valued:
            class_names = set(map(format_cell, self.classes))
            names = labels.iloc[0] if codec.is_set_valued else labels
            if unknown := [name for name in names if format_cell(name) not in class_names]:
                raise InputError(
                    f"{format_values(unknown)} is not among the classes {format_values(self.classes)}."
                )
        if self.validate_gold is not None:
            self.validate_gold(labels)


@dataclass(frozen=True, eq=False, kw_only=True)
class QuestionSnapshot:
    """One question's review after a fit. Items are identified by their cells.

    Attributes:
        directory: The path of the question's page, which is "" if there is only one question.
        queue: The page's review data, whose `items` are the top of `next_to_check`.
        random_order: The items of the random sample that the log can change, in draw order: first those that
            were drawn in a review, then the next ones.
        next_draw: The number of the first draw after the fit's random sample.
        input_gold: The gold labels that came from input files.
        decided_entries: The entries of decided items that no earlier snapshot had.
        figures: The verified error rate and the count of corrected labels, under the page's names.
        answer_space: None if it is that of the previous snapshot.
    """

    directory: str
    queue: dict[str, Any]
    random_order: list[str]
    next_draw: int
    input_gold: dict[str, GoldRow]
    decided_entries: list[Entry]
    figures: dict[str, Any]
    answer_space: AnswerSpace | None


@dataclass(frozen=True, eq=False)
class Snapshot:
    """A fit of all questions.

    Attributes:
        questions: By name, which is "" if there is only one.
        pages: The HTML documents by directory.
        images: The files that entries link to, by id.
        problems: Messages for the page.
    """

    questions: dict[str, QuestionSnapshot]
    pages: dict[str, str]
    images: dict[str, Path]
    problems: list[str] = field(default_factory=list)
