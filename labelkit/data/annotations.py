"""`Annotations`: the label that each annotator gave to each item."""

from collections.abc import Hashable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Literal

import numpy as np
import pandas as pd

from labelkit.core.arrays import FloatArray, IntArray
from labelkit.core.errors import InputError, format_count, format_values
from labelkit.core.progress import report_progress
from labelkit.data.alignment import set_item_index
from labelkit.data.codes import (
    MAX_CLASSES,
    CodedColumn,
    encode_combinations,
    encode_integers,
    encode_values,
    find_indices,
    to_index,
)
from labelkit.data.forms import Form
from labelkit.data.kinds import CodedLabels, LevelOrder, encode_answers, get_codecs, resolve_stated_kind
from labelkit.data.registry import DEFAULT_KIND, get_kind
from labelkit.data.tables import Matrix, Table, to_pandas, validate_table
from labelkit.data.votes import Votes, build_votes

type Repeats = Literal["share", "count"]

MAX_ANNOTATORS = 1_000_000


@dataclass(frozen=True, eq=False, repr=False)
class Annotations:
    """Validated votes, stored as integer codes. Build one with a `from_` method or `read_annotations`.

    Attributes:
        items: The items that have a vote: sorted for long input, in row order for wide input.
        annotators: The annotators who gave a vote.
        classes: The distinct answers. Choices are sorted; ratings run from lowest to highest; a multi-label
            answer is a sorted tuple of classes, which is empty for "none of them"; and pairs have "left",
            "right" and "tie".
        all_items: `items`, and the items whose label cells were all empty.
        skipped: How many records were not votes, by reason.
        gold: Gold labels that came with the votes, by item.
        content: What the items show, such as their text, where that came with the votes.
        notes: How the input was understood.
        votes: For a method of your own: the arrays `item`, `annotator` and `label`, which hold indices into
            `items`, `annotators` and `classes`. Identical answers are one entry.
        times_given: How often each entry of `votes` was given; None if each was given once.
        kind: The name of a registered kind, such as "choice", "rating", "multilabel" or "pair".
        values: For ratings, the number of each of `classes`.
        compared: For pairs, by item, the `left` and the `right` candidate; None if the input does not name them.
        seconds: Working times that came with the votes: a table of item, annotator and seconds.
        is_ranked: For pairs, whether an annotator's votes on a prompt come from one ranking or best-of-N choice.
        is_anonymous: Whether the votes have no names. `annotators` then only number each item's votes, at random.

    Examples:
        >>> import labelkit as lk
        >>> lk.Annotations.from_wide([["oak", "oak", None], ["elm", "oak", "elm"]])
        Annotations(5 votes, 2 items, 3 annotators, 2 classes)
    """

    items: pd.Index
    annotators: pd.Index
    classes: pd.Index
    all_items: pd.Index
    votes: Votes
    times_given: IntArray | None = None
    skipped: Mapping[str, int] = field(default_factory=dict)
    gold: pd.Series | None = None
    content: pd.DataFrame | None = None
    notes: tuple[str, ...] = ()
    kind: str = DEFAULT_KIND
    values: FloatArray | None = None
    compared: pd.DataFrame | None = None
    seconds: pd.DataFrame | None = None
    is_ranked: bool = False
    is_anonymous: bool = False
    _form: Form | None = None
    _has_ids: bool = True  # False if `items` are the row numbers of a file
    # Tuples and joined text are also hashable labels, which `aggregate` returns unchanged.
    _choice_annotations: Annotations | None = None

    @classmethod
    @report_progress("Encoding votes")
    def from_long(
        cls,
        frame: Table,
        *,
        item: Hashable | list[Hashable] = "item",
        annotator: Hashable = "annotator",
        label: Hashable = "label",
        repeats: Repeats = "share",
        kind: str | None = None,
        order: LevelOrder = None,
    ) -> Annotations:
        """Read a table with one row per vote. A row with an empty label is no vote.

        Args:
            frame: A pandas or polars frame, an Arrow table or a Hugging Face dataset.
            item: The item id column; or a list of columns, whose values form tuples.
            annotator: The annotator id column.
            label: The column with the answer.
            repeats: An annotator's answers to one item "share" one vote, or each "count" as one.
            kind: The kind of answer. By default, an ordered Categorical and decimals are ratings; sets, lists,
                tuples and joined text are multi-label; and all else is a choice.
            order: The levels of a rating, from lowest to highest.

        Returns:
            The votes, with the items sorted.
        """
        table = to_pandas(frame)
        columns = {"item": item, "annotator": annotator, "label": label}
        if kind := resolve_stated_kind(kind, order):
            codec = get_kind(kind).codec
            if (annotations := codec.read_frame(table, columns, repeats, is_stated=True)) is not None:
                return annotations
        validate_columns(table, columns)
        with ThreadPoolExecutor(1) as pool:  # the item column is the slowest, so it is encoded concurrently
            items = pool.submit(encode_items, table, item)
            annotators = encode_values(table[annotator], "annotator")
            labels = encode_answers(table[label], kind, order, annotators[0] >= 0)
        annotations = cls.from_codes(items.result(), annotators, labels, repeats, table.index)
        if kind is None and (class_labels := _encode_as_choices(table[label], labels)) is not None:
            return replace(
                annotations,
                _choice_annotations=cls.from_codes(
                    items.result(), annotators, class_labels, repeats, table.index
                ),
            )
        return annotations

    @classmethod
    @report_progress("Encoding votes")
    def from_pairs(
        cls,
        frame: Table,
        *,
        annotator: Hashable = "annotator",
        left: Hashable = "left",
        right: Hashable = "right",
        label: Hashable = "label",
        item: Hashable | list[Hashable] = None,
        repeats: Repeats | None = None,
    ) -> Annotations:
        """Read a table with one row per comparison of two candidates.

        Args:
            frame: The table.
            annotator: The annotator id column.
            left: The column of the candidate that was shown left, or first.
            right: The column of the other candidate.
            label: The column with the winner, its side or "tie". An empty cell is no vote if other rows say
                "tie", and otherwise a tie.
            item: Any columns that distinguish comparisons of the same candidates, such as the prompt.
            repeats: As in `from_long`. By default they "share" if `item` is given, and else "count".

        Returns:
            The votes. An item is a left and a right candidate, in that order, with an id such as "oak vs elm".
        """
        columns = {"annotator": annotator, "left": left, "right": right, "label": label, "item": item}
        annotations = get_kind("pair").codec.read_frame(to_pandas(frame), columns, repeats, is_stated=True)
        assert annotations is not None
        return annotations

    @classmethod
    @report_progress("Encoding votes")
    def from_wide(
        cls, matrix: Matrix, *, missing: Hashable = None, kind: str | None = None, order: LevelOrder = None
    ) -> Annotations:
        """Read a table or array with a row per item and a column per annotator.

        Args:
            matrix: The table. Empty cells are missing values.
            missing: A further value that means "no answer", such as -1. Pass `numpy.nan` to state that -1 is a
                class.
            kind: As in `from_long`.
            order: As in `from_long`.

        Returns:
            The votes, with the items in row order.
        """
        frame = _to_wide_frame(matrix)
        items, annotators = to_index(frame.index, "item"), to_index(frame.columns, "annotator")
        for ids in (items, annotators):
            if not ids.is_unique:
                raise InputError(
                    f"The {ids.name} ids {format_values(ids[ids.duplicated()].unique())} appear more than once. "
                    "For repeated answers, use a long table with one row per vote."
                )
        cells = frame.to_numpy()
        is_present = pd.notna(cells)
        rows, columns = np.nonzero(is_present)
        values = pd.Series(cells[is_present]).infer_objects()
        if missing is not None:
            answers = values.map(str) if values.dtype == object else values
            values = values.mask(
                answers.isin([v for v in answers.unique() if _is_missing_marker(v, missing)])
            )
        if len(set(frame.dtypes)) == 1 and getattr(frame.dtypes.iloc[0], "ordered", False):
            values = values.astype(frame.dtypes.iloc[0])
        labels = encode_answers(values, kind, order)
        codes, classes = labels.codes, labels.classes
        if isinstance(matrix, np.ndarray) and matrix.dtype.kind == "U" and "nan" in classes:
            raise InputError(
                'The matrix holds the text "nan", which is what NumPy makes of a missing value among strings. '
                "Pass missing=numpy.nan, or build the array with dtype=object."
            )
        if (
            missing is None
            and get_kind(labels.kind).codec.is_categorical
            and is_present.all()
            and (codes >= 0).all()
            and has_missing_sentinel({str(c).removesuffix(".0") for c in classes})
        ):
            raise InputError(
                'The matrix holds -1 beside other labels, and has no empty cell. If -1 means "no answer", '
                "pass missing=-1. If it is a class, pass missing=numpy.nan."
            )
        build = partial(
            cls.from_codes, (rows, items), (columns, annotators), repeats="share", rows=values.index
        )
        class_labels = None if kind else _encode_as_choices(values, labels)
        # An empty cell of a matrix is not a record, so it does not count as skipped.
        return replace(
            build(labels),
            skipped={},
            _choice_annotations=None if class_labels is None else build(class_labels),
        )

    @classmethod
    def from_codes(
        cls,
        items: CodedColumn,
        annotators: CodedColumn,
        labels: CodedColumn | CodedLabels,
        repeats: Repeats,
        rows: pd.Index,
    ) -> Annotations:
        """Build annotations from encoded columns. This is the constructor for readers and codecs.

        Args:
            items: Each row's code, -1 for a missing value, and the distinct item ids.
            annotators: The same for annotators.
            labels: The same for answers.
            repeats: As in `from_long`.
            rows: The row names to use in error messages.

        Returns:
            The votes, without the items and annotators that have none.
        """
        validate_ids(rows, labels[0], item=items[0], annotator=annotators[0])
        if repeats not in ("share", "count"):
            raise InputError(f'repeats must be "share" or "count", not {repeats!r}.')
        labels = CodedLabels(*labels)
        empty_count = int(np.count_nonzero(labels.codes < 0))
        label, classes, kind, values, notes = get_kind(labels.kind).codec.merge_rows(
            items[0], annotators[0], labels
        )
        has_answer = label >= 0
        if not has_answer.any():
            raise InputError("There are no votes: the table has no rows, or every label is empty.")
        vote_rows = slice(None) if has_answer.all() else has_answer
        item, used_items = encode_integers(items[0][vote_rows], len(items[1]))
        annotator, used_annotators = encode_integers(annotators[0][vote_rows], len(annotators[1]))
        if len(used_annotators) > MAX_ANNOTATORS:
            raise InputError(
                f"There are {len(used_annotators):,} annotators, and the limit is {MAX_ANNOTATORS:,}. "
                "Check that the annotator column does not hold an id of each row."
            )
        shape = len(used_items), len(used_annotators), len(classes)
        votes, repeat_counts = build_votes(
            item, annotator, label[vote_rows], shape, share_repeats=repeats == "share"
        )
        skipped = {"empty label": empty_count} if empty_count else {}
        ids = items[1].take(used_items), annotators[1].take(used_annotators)
        return cls(
            *ids, classes, items[1], votes, repeat_counts, skipped, notes=notes, kind=kind, values=values
        )

    def convert_kind(self, kind: str, order: LevelOrder = None) -> Annotations:
        """Re-encode the answers as `kind`, such as the classes 1 to 5 as ratings. `order` is as in `from_long`."""
        if resolve_stated_kind(kind, order) == self.kind and order is None:
            return self
        if self._choice_annotations is not None:
            return self._choice_annotations.convert_kind(kind, order)
        answers = encode_answers(self.classes.to_series(), kind, order)
        votes, repeat_counts = self.votes, self.times_given
        entries = slice(None) if repeat_counts is None else np.arange(len(votes)).repeat(repeat_counts)
        recoded = self.from_codes(
            (votes.item[entries], self.items),
            (votes.annotator[entries], self.annotators),
            answers._replace(codes=answers.codes[votes.label[entries]]),
            "count" if repeat_counts is not None and np.array_equal(votes.weight, repeat_counts) else "share",
            pd.RangeIndex(len(self)),
        )
        changes = {
            name: getattr(recoded, name) for name in ("classes", "votes", "times_given", "kind", "values")
        }
        return replace(self, compared=None, is_ranked=False, **changes)

    def to_frame(self) -> pd.DataFrame:
        """Return a long table with the columns item, annotator and label; for pairs, also left and right."""
        entries = np.arange(len(self.votes)).repeat(1 if self.times_given is None else self.times_given)
        frame = pd.DataFrame(
            {
                "item": self.items.take(self.votes.item[entries]),
                "annotator": self.annotators.take(self.votes.annotator[entries]),
                "label": self.classes.take(self.votes.label[entries]),
            }
        )
        return frame if self.compared is None else frame.join(self.compared, on="item")

    @property
    def unvoted_items(self) -> pd.Index:
        """The items whose label cells were all empty."""
        if len(self.all_items) == len(self.items):
            return self.items[:0]
        return self.all_items[find_indices(self.items, self.all_items) < 0]

    def recode_classes(self, classes: pd.Index) -> Annotations:
        """Recode the votes against `classes`, a sorted superset of the current classes."""
        if classes.equals(self.classes):
            return self
        label = find_indices(classes, self.classes)[self.votes.label]
        return replace(
            self, classes=classes, votes=replace(self.votes, label=label, class_count=len(classes))
        )

    def __len__(self) -> int:
        return len(self.votes) if self.times_given is None else int(self.times_given.sum())

    def __repr__(self) -> str:
        is_categorical = get_kind(self.kind).codec.is_categorical
        answers = format_count(len(self.classes), "class") if is_categorical else f"kind={self.kind!r}"
        return (
            f"Annotations({format_count(len(self), 'vote')}, {format_count(len(self.items), 'item')}, "
            f"{format_count(len(self.annotators), 'annotator')}, {answers})"
        )


def to_annotations(votes: Any, kind: str | None = DEFAULT_KIND, order: LevelOrder = None) -> Annotations:
    """Convert `votes` to `Annotations` of one kind.

    Args:
        votes: `Annotations`, a long table, or a table in a kind's own layout.
        kind: The name of the kind. None detects it in a table, and keeps the kind of `Annotations`.
        order: The rating levels from lowest to highest, where they are not numbers.
    """
    kind = resolve_stated_kind(kind, order)
    if isinstance(votes, Annotations):
        return votes if kind is None else votes.convert_kind(kind, order)
    votes = to_pandas(votes)
    for codec in get_codecs(kind).values():
        if (annotations := codec.read_frame(votes, {}, None, is_stated=kind is not None)) is not None:
            return annotations
    return Annotations.from_long(votes, kind=kind, order=order)


def encode_items(frame: pd.DataFrame, item: Hashable | list[Hashable]) -> CodedColumn:
    """Encode the column `item` of `frame`. A list of columns gives tuples as ids."""
    columns = [encode_values(frame[name], "item") for name in (item if isinstance(item, list) else [item])]
    if len(columns) == 1:
        return columns[0]
    codes, parts = encode_combinations(*columns)
    return codes, to_index(pd.MultiIndex.from_arrays(parts), "item")


def _to_wide_frame(matrix: Matrix) -> pd.DataFrame:
    rows = set_item_index(matrix)
    cells = rows if isinstance(rows, pd.DataFrame | np.ndarray) else np.array(rows, dtype=object)
    if cells.ndim == 3 and cells is not rows:  # every answer is a list of the same length
        return pd.DataFrame(rows)
    if cells.ndim != 2:
        raise InputError(
            f"matrix needs a row per item and a column per annotator, of equal lengths; got shape {cells.shape}."
        )
    return pd.DataFrame(cells)


def _encode_as_choices(answers: pd.Series, labels: CodedLabels) -> CodedLabels | None:
    """Encode each distinct label set as one class, if that is possible."""
    if get_kind(labels.kind).codec.is_set_valued and len(labels.classes) <= MAX_CLASSES:
        with suppress(InputError):
            return encode_answers(answers, DEFAULT_KIND)
    return None


def _is_missing_marker(value: Any, missing: Hashable) -> bool:
    return bool(value == missing) or str(missing) in (str(value), str(value).removesuffix(".0"))


def validate_columns(
    frame: pd.DataFrame, columns: Mapping[str, Any], constructor_name: str = "from_long"
) -> None:
    """Raise `InputError` unless each requested name is exactly one column, and no name is requested twice.

    Args:
        frame: The table of votes.
        columns: The column name, or list of names, for each role, such as "item".
        constructor_name: The constructor of `Annotations` that the error message suggests.
    """
    if not isinstance(frame, pd.DataFrame):
        raise InputError(
            f"Expected a DataFrame with one row per vote, not {type(frame).__name__}. "
            "For a file use read_annotations; for a matrix, Annotations.from_wide."
        )
    roles = [
        (role, name)
        for role, names in columns.items()
        for name in (names if isinstance(names, list) and names else [names])
    ]
    for role, name in roles:
        if list(frame.columns).count(name) != 1:
            raise InputError(
                f"The votes need exactly one column named {name!r}, but have {format_values(frame.columns, 20)}. "
                f"Name the right one with Annotations.{constructor_name}(frame, {role}=...), or use "
                "Annotations.from_wide if each annotator has a column."
            )
    if len({name for _, name in roles}) < len(roles):
        raise InputError(f"The {', '.join(columns)} must all be different columns; got {dict(columns)}.")


def validate_ids(rows: pd.Index, label: IntArray, **ids: IntArray) -> None:
    """Validate the rows that lack an id against the votes schema.

    Args:
        rows: The row names to use in the error message.
        label: Per row, the label code, or -1 without a label.
        **ids: Per row, the codes of `item` and of `annotator`; -1 is a missing id.
    """
    if any(codes.min(initial=0) < 0 for codes in ids.values()):
        invalid_rows = np.flatnonzero((ids["item"] < 0) | (ids["annotator"] < 0))
        table = pd.DataFrame({role: codes[invalid_rows] for role, codes in {**ids, "label": label}.items()})
        validate_table(table.where(table >= 0).set_axis(rows[invalid_rows]), "votes", "row")


def has_missing_sentinel(labels: set[str]) -> bool:
    """Return whether "-1" in `labels` looks like a missing-value marker: it occurs with class codes or names."""
    has_class_codes = {"0", "1"} <= labels or {"1", "2"} <= labels
    return "-1" in labels and "-2" not in labels and (has_class_codes or any(map(str.isalpha, labels)))
