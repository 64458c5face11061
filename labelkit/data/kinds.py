"""Dispatch to the codecs: resolve the stated kind, or detect it, and encode a column of answers."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import pandas as pd

from labelkit.core.arrays import BoolArray, FloatArray, IntArray
from labelkit.core.errors import InputError
from labelkit.data.codes import CodedColumn, encode_values
from labelkit.data.label_sets import is_collection
from labelkit.data.protocols.codec import AnswerCodec
from labelkit.data.registry import DEFAULT_KIND, get_kind, get_kinds

type LevelOrder = Sequence[Hashable] | None


class CodedLabels(NamedTuple):
    """An encoded column of answers.

    Attributes:
        codes: Each row's index in `classes`, or -1 for a missing answer.
        classes: The distinct answers, which must be hashable.
        kind: The name of the kind. `encode_with_codecs` sets it.
        values: The numeric value of each of `classes`, if the kind has one.
        notes: How the column was interpreted.
    """

    codes: IntArray
    classes: pd.Index
    kind: str = DEFAULT_KIND
    values: FloatArray | None = None
    notes: tuple[str, ...] = ()

    def to_series(self, index: pd.Index) -> pd.Series:
        """Decode the rows that have an answer. `index` labels all rows."""
        has_answer = self.codes >= 0
        return pd.Series(self.classes.take(self.codes[has_answer]), index[has_answer])


@dataclass(frozen=True, eq=False)
class RawAnswers:
    """A column of answers before encoding.

    Attributes:
        cells: One answer per row.
        is_stated: Whether the kind was stated. Otherwise the codec must check that the answers are of its kind.
        order: The levels from lowest to highest, if given.
        has_annotator: Mask of the rows that name an annotator, where an empty cell may be an answer.
    """

    cells: pd.Series
    is_stated: bool = True
    order: LevelOrder = None
    has_annotator: BoolArray | None = None

    @cached_property
    def factorized(self) -> CodedColumn:
        """Each row's code and the sorted distinct values, with collections converted to tuples."""
        cells = self.cells
        if isinstance(cells.dtype, pd.ArrowDtype) and cells.dtype.type is list:
            cells = cells.astype(object)
        try:
            return encode_values(cells, "label")
        except InputError:  # lists, sets and arrays are unhashable
            return encode_values(
                cells.map(lambda cell: tuple(cell) if is_collection(cell) else cell), "label"
            )


def get_codecs(kind: str | None) -> dict[str, AnswerCodec]:
    """Return the codec of `kind` by name or, for None, all codecs that have a `detection_rank`, in that order."""
    if kind is not None:
        return {kind: get_kind(kind).codec}
    ranks = {name: entry.codec.detection_rank for name, entry in get_kinds().items()}
    ranked = sorted((rank, name) for name, rank in ranks.items() if rank is not None)
    return {name: get_kind(name).codec for _, name in ranked}


def resolve_stated_kind(kind: str | None, order: LevelOrder = None) -> str | None:
    """Validate `kind`. If only `order` is given, return the first kind that accepts one."""
    codecs = get_codecs(kind)
    if order is None:
        return kind
    for name, codec in codecs.items():
        if codec.accepts_order:
            return name
    raise InputError(f"An order is for ratings, not for kind={kind!r}. Omit order or kind.")


def encode_with_codecs(kind: str | None, encode: Callable[[AnswerCodec], CodedLabels | None]) -> CodedLabels:
    """Return the first result of `encode` over `get_codecs(kind)`, with the name of its kind."""
    for name, codec in get_codecs(kind).items():
        if (labels := encode(codec)) is not None:
            return labels._replace(kind=name)
    raise InputError(f"The labels cannot be read as kind={kind!r}.")


def encode_answers(
    answers: pd.Series, kind: str | None, order: LevelOrder = None, has_annotator: BoolArray | None = None
) -> CodedLabels:
    """Encode Python values as `kind`, or as the detected kind for None. Other arguments are as in `RawAnswers`."""
    kind = resolve_stated_kind(kind, order)
    raw = RawAnswers(answers, kind is not None, order, has_annotator)
    return encode_with_codecs(kind, lambda codec: codec.encode_values(raw))
