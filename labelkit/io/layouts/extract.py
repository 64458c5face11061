"""The options and the result of every reader of votes, and helpers to build that result."""

import json
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from labelkit.core.errors import InputError, format_values
from labelkit.data.forms import Form
from labelkit.data.protocols.codec import AnswerCodec
from labelkit.data.registry import DEFAULT_KIND, get_kind
from labelkit.io.layouts.names import ColumnNames, parse_names, resolve_columns
from labelkit.io.layouts.roles import CHECK_MARKS
from labelkit.io.parsing.cells import join_id_columns, to_text

if TYPE_CHECKING:
    from labelkit.io.formats.sources import Source

LAYOUTS = ("long", "wide", "annotator-rows", "counts", "lists", "annotator-files")
CHECKED_VALUES = ["true", "1", "on", "x", "checked"]
UNCHECKED_VALUES = ["false", "0", "off", "", "unchecked"]


@dataclass(frozen=True)
class ReadOptions:
    """The columns, the questions, the kind and the layout that the user named: see `read_annotations`."""

    item: ColumnNames = None
    annotator: str | None = None
    label: ColumnNames = None
    missing: str | None = None
    kind: str | None = None
    encoding: str | None = None
    layout: str | None = None
    header: bool | None = None
    keep: Sequence[str] = ()

    def __post_init__(self) -> None:
        if self.layout not in (None, *LAYOUTS):
            raise InputError(f"layout must be one of {format_values(LAYOUTS, 10)}, not {self.layout!r}.")

    @property
    def column_names(self) -> list[str]:
        """The names in `item`, `annotator` and `label`."""
        return [name for names in (self.item, self.annotator, self.label) for name in parse_names(names)]


@dataclass(eq=False)
class ExtractedVotes:
    """The votes on one question in one file, with cells as the file had them.

    Attributes:
        votes: item and label; annotator, unless the file does not say; for pairs, left and right; and seconds.
        gold: item and label.
        content: item, and what the item shows.
        has_local_ids: Whether the tool numbers items anew in each project, so that files join by content.
        has_ids: False where items are only numbered by row.
        kind: The kind of answer, where the layout or the tool says it.
        answer_columns: The file's further columns that an answer consists of, such as two compared candidates.
            Only the codec of `kind` can assemble such votes, and `content` has a row per vote.
        task_source: For answers to labelkit's tasks on votes with `answer_columns`, the export that holds them.
        is_anonymous: Whether the votes have no names, so that an annotator id only numbers an item's votes.
        has_numbered_annotators: Whether the annotators are only row numbers, which start anew in each file.
        job_path: Where the tool numbers items anew in each job and shows no content, the job's directory.
        is_possible_content: Whether only the other files can show that the column holds answers.
        is_named: Whether the question's name is in the data, so that another name is another question.
        form: How the tool asks the question, where the file says.
        is_wide: Whether the table has a column per annotator and no empty cell, so that a word may stand for one.
        has_null_type: Whether the file omits an answer in another way than by a word such as NA.
        unread_fields: The file's answers that are not about a whole item, such as spans and regions.
    """

    votes: pd.DataFrame
    description: str
    skipped: Counter[str] = field(default_factory=Counter)
    gold: pd.DataFrame | None = None
    content: pd.DataFrame | None = None
    has_local_ids: bool = False
    has_ids: bool = True
    kind: str | None = None
    answer_columns: tuple[str, ...] = ()
    task_source: Source | None = None
    is_anonymous: bool = False
    has_numbered_annotators: bool = False
    job_path: tuple[str, ...] = ()
    is_possible_content: bool = False
    is_named: bool = False
    form: Form | None = None
    is_wide: bool = False
    has_null_type: bool = False
    unread_fields: Sequence[str] = ()
    notes: Sequence[str] = ()

    @property
    def codec(self) -> AnswerCodec:
        """The codec of `kind`, or of the default kind."""
        return get_kind(self.kind or DEFAULT_KIND).codec

    def skip_rows(self, rows: Any, reason: str) -> None:
        """Remove votes in place, and count them in `skipped`.

        Args:
            rows: A boolean Series over the original rows that marks the votes to remove.
            reason: The key under which they are counted.
        """
        is_skipped = rows.loc[self.votes.index].to_numpy(dtype=bool)
        self.skipped += Counter({reason: int(is_skipped.sum())})
        self.votes = self.votes[~is_skipped]

    def select_rows(self, rows: pd.Series, description_suffix: str) -> ExtractedVotes:
        """Select some of the votes, with their gold and content, as a named question.

        Args:
            rows: A mask over the original rows.
            description_suffix: Appended to the `description` of the result.
        """
        votes, gold, content = (
            None if frame is None else frame[rows.loc[frame.index].to_numpy(dtype=bool)]
            for frame in (self.votes, self.gold, self.content)
        )
        changes = {
            "description": self.description + description_suffix,
            "skipped": self.skipped.copy(),
            "is_named": True,
        }
        return replace(self, votes=votes, gold=gold, content=content, **changes)  # type: ignore[arg-type]


type VotesByQuestion = dict[str, ExtractedVotes]


def build_long_table(item: Any, annotator: Any, label: Any, seconds: Any = None) -> pd.DataFrame:
    """Build a table with a row per vote. A column whose argument is None is omitted.

    Args:
        item: The item id of each vote.
        annotator: The annotator id, or None if the file names no annotators.
        label: The unparsed answer.
        seconds: The time that the vote took.
    """
    columns = {"item": item, "annotator": annotator, "label": label, "seconds": seconds}
    return pd.DataFrame({name: cells for name, cells in columns.items() if cells is not None}, copy=False)


def build_frame_from_records(records: list[tuple[Any, ...]], *columns: str) -> pd.DataFrame:
    """Build an object table from `records`. The default `columns` are item, annotator and label."""
    return pd.DataFrame(records, columns=columns or ("item", "annotator", "label"), dtype=object)


def build_item_ids(frame: pd.DataFrame, names: str | Sequence[str]) -> pd.Series:
    """Return the column `names` of `frame`, or several columns joined into one id."""
    return join_id_columns([frame[name] for name in resolve_columns(frame, names, "item")])


def build_gold_table(item: pd.Series, labels: pd.Series) -> pd.DataFrame:
    """Build a table of `item` and label from the non-empty `labels`."""
    return pd.DataFrame({"item": item, "label": labels})[to_text(labels).str.strip() != ""]


def build_content_table(
    item: pd.Series, frame: pd.DataFrame, columns: Iterable[str], prefix: str = ""
) -> pd.DataFrame | None:
    """Build the table of the items' content.

    Args:
        item: The item id of each row of `frame`.
        frame: The source table.
        columns: Its content columns.
        prefix: Removed from the start of their names.

    Returns:
        The content columns and `item`, or None without content columns.
    """
    content = {escape_content_name(name.removeprefix(prefix)): frame[name] for name in columns}
    return pd.DataFrame(content | {"item": item}) if content else None


def escape_content_name(name: str) -> str:
    """Rename a content column called "item", as that name is reserved for the id."""
    return "data.item" if name == "item" else name


def select_questions(questions: Iterable[str], requested_names: ColumnNames) -> list[str]:
    """Return the distinct `questions`, or those that match `requested_names` if it is given."""
    questions = list(dict.fromkeys(questions))
    if not questions:
        raise InputError(
            "It holds no choices, ratings or comparisons, but perhaps spans, regions or free text."
        )
    return questions if requested_names is None else resolve_columns(questions, requested_names, "label")


def build_multiple_questions_error(names: Sequence[str]) -> InputError:
    """Build the error that asks the user to select one of the questions `names`."""
    return InputError(
        f"There are several questions. Pass --label (label= in Python) with one of: {format_values(names, 40)}. "
        "lk.read_questions reads them all."
    )


def lowercase_cells(column: pd.Series) -> pd.Series:
    """Return `column` as stripped lowercase text."""
    return to_text(column).str.strip().str.lower()


def format_checked_names(checkboxes: pd.DataFrame) -> pd.Series:
    """Format the names of each row's checked columns in `checkboxes` as a JSON list."""
    is_checked = pd.DataFrame(
        {name: lowercase_cells(box).isin(CHECK_MARKS) for name, box in checkboxes.items()}
    ).astype(bool)
    pattern = is_checked.groupby(list(is_checked), sort=False).ngroup()
    lists = [
        json.dumps(list(is_checked.columns[row])) for row in is_checked[~pattern.duplicated()].to_numpy()
    ]
    return to_text(pd.Series(lists, dtype=object)).take(pattern.to_numpy()).set_axis(checkboxes.index)


def fill_unchecked(answers: pd.Series) -> pd.Series:
    """If `answers` has one distinct value, fill blanks with its opposite: an unchecked checkbox submits nothing."""
    cells = to_text(answers)
    unique_answers = [cell for cell in cells.unique() if cell.strip()]
    if len(unique_answers) != 1 or unique_answers[0].startswith("["):
        return answers
    opposite = (
        dict(zip(CHECKED_VALUES, UNCHECKED_VALUES, strict=True)).get(unique_answers[0].lower())
        or f"not {unique_answers[0]}"
    )
    return cells.mask(cells.str.strip() == "", opposite)


def compute_elapsed_seconds(
    frame: pd.DataFrame,
    start: str,
    end: str,
    page_columns: Sequence[str],
    time_format: str = "%Y-%m-%dT%H:%M:%S",
) -> pd.Series | None:
    """Compute the working time of each row.

    Args:
        frame: The export.
        start: The column of start times.
        end: The column of end times.
        page_columns: The columns that identify a page of tasks, whose duration is divided among its rows.
        time_format: The `strptime` format of the times.

    Returns:
        Seconds per row, or None if a column is absent.
    """
    if not {start, end, *page_columns} <= set(frame):
        return None
    # Fractions of a second and the zone are cut off.
    times = (pc.utf8_slice_codeunits(pa.array(to_text(frame[name])), 0, 19) for name in (start, end))
    started, ended = (pc.strptime(cells, time_format, "s", error_is_null=True) for cells in times)
    pages = frame.groupby([to_text(frame[name]) for name in page_columns], sort=False).ngroup().to_numpy()
    seconds = pc.seconds_between(started, ended).to_numpy(zero_copy_only=False)
    return pd.Series(seconds / np.bincount(pages)[pages], frame.index)
