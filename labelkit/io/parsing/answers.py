"""Dispatch a file's column of answers to the codecs."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from labelkit.core.arrays import BoolArray, IntArray
from labelkit.core.errors import InputError, format_values
from labelkit.data.codes import CodedColumn
from labelkit.data.kinds import CodedLabels, LevelOrder, RawAnswers, encode_answers, encode_with_codecs
from labelkit.data.registry import get_kind
from labelkit.io.parsing.cells import factorize_text, to_text
from labelkit.io.parsing.formulas import unescape_formulas
from labelkit.io.parsing.ids import encode_ids
from labelkit.io.parsing.labels import is_missing_gold, mask_missing_marker, parse_choice_list, parse_labels


@dataclass(frozen=True, eq=False)
class FileAnswers(RawAnswers):
    """A column of answers from a file. The codecs share its cached properties.

    Attributes:
        missing: The label that means "no answer".
        typed: Whether the file format stores types, as Parquet does.
        exact: Whether to keep spellings distinct that differ in case, whitespace or Unicode form.
        cell_weights: The number of rows that each cell represents, if not one.
    """

    missing: str | None = None
    typed: bool = False
    exact: bool = False
    cell_weights: IntArray | None = None

    @cached_property
    def text(self) -> pd.Series:
        return to_text(self.cells)

    @cached_property
    def factorized(self) -> CodedColumn:
        """Each row's code and the distinct texts, in order of appearance. An empty cell is the text ""."""
        return factorize_text(self.text)

    @cached_property
    def unique_texts(self) -> pd.Series:
        """The distinct texts without formula escapes."""
        return unescape_formulas(pd.Series(self.factorized[1]))

    @cached_property
    def row_counts(self) -> IntArray:
        """The number of rows with each of `unique_texts`."""
        return np.bincount(self.factorized[0], self.cell_weights, len(self.unique_texts)).astype(np.int64)

    def expand_labels(self, labels: CodedLabels) -> CodedLabels:
        """Convert `labels` with a code per distinct text to a code per row."""
        return labels._replace(codes=labels.codes.astype(np.int32)[self.factorized[0]])

    def parse_unique_labels(self, *, keep_lists: bool = False) -> tuple[pd.Series, tuple[str, ...]]:
        """Parse each distinct text with `parse_labels`, and mask the label `missing`.

        Args:
            keep_lists: Whether a cell with several choices is a class of its own. Otherwise it is rejected.

        Returns:
            A label per distinct text, and a note for each merge of spellings.
        """
        labels, notes = parse_labels(
            pd.Series(self.factorized[1]),
            typed=self.typed,
            exact=self.exact,
            row_counts=self.row_counts,
            keep_lists=keep_lists,
        )
        return mask_missing_marker(labels, self.missing), tuple(notes)

    def to_values(self) -> RawAnswers:
        """Convert the cells to integers or stripped text, unless they are `typed`, and mask `missing`."""
        values = self.cells
        if not self.typed:
            codes, unique_values = encode_ids(values, "label")
            array = unique_values.to_series().convert_dtypes().array
            values = pd.Series(array.take(codes, allow_fill=True), values.index)
        return RawAnswers(
            mask_missing_marker(values, self.missing), self.is_stated, self.order, self.has_annotator
        )


def parse_answers(
    cells: pd.Series,
    *,
    kind: str | None = None,
    order: LevelOrder = None,
    missing: str | None = None,
    typed: bool = False,
    exact: bool = False,
    has_annotator: BoolArray | None = None,
    row_counts: IntArray | None = None,
) -> CodedLabels:
    """Encode a column of answers from a file.

    Args:
        cells: The column.
        kind: The name of the kind, or None to detect it.
        order: The rating levels from lowest to highest, where they are not numbers.
        missing: The label that means "no answer".
        typed: Whether the file format stores types, as Parquet does.
        exact: Whether to keep spellings distinct that differ in case, whitespace or Unicode form.
        has_annotator: Mask of the rows that name an annotator.
        row_counts: The number of rows that each cell represents, if not one.
    """
    if typed and pd.api.types.infer_dtype(cells) in ("integer", "floating", "boolean"):
        return encode_answers(mask_missing_marker(cells, missing), kind, order)
    answers = FileAnswers(cells, kind is not None, order, has_annotator, missing, typed, exact, row_counts)
    return encode_with_codecs(kind, lambda codec: codec.parse_cells(answers))


def parse_gold_answers(
    cells: pd.Series, kind: str, classes: pd.Index, *, typed: bool = False, exact: bool = False
) -> pd.Series:
    """Parse a file's gold labels.

    Args:
        cells: Gold labels by item. Ids may repeat.
        kind: The kind of the votes.
        classes: The distinct answers of the votes, which supply the spelling.
        typed: As in `FileAnswers`.
        exact: As in `FileAnswers`.

    Returns:
        The answers by item, without empty cells, and without markers such as NA that no vote uses.
    """
    names = classes.to_series().explode().dropna() if classes.dtype.kind not in "iuf" else ()
    answers = FileAnswers(cells[~is_missing_gold(cells, names)], typed=typed, exact=exact)
    return get_kind(kind).codec.parse_gold(answers, classes)


def unwrap_single_lists(cells: pd.Series) -> pd.Series:
    """Replace each list of at most one element in `cells` by that element. Tools export a single choice as a list."""
    lists = {cell: parse_choice_list(cell) for cell in cells[cells.str.startswith("[")].unique()}
    elements = {cell: "".join(names) for cell, names in lists.items() if names is not None and len(names) < 2}
    return to_text(cells.map(lambda cell: elements.get(cell, cell))) if elements else cells


def extract_single_answers(answers: FileAnswers) -> pd.Series:
    """Return the non-empty cells of `answers` as stripped text, with single-element lists unwrapped."""
    texts = unwrap_single_lists(unescape_formulas(answers.text).str.strip())
    return texts[texts != ""]


def reject_spans(lists: Iterable[list[str] | None]) -> None:
    """Raise `InputError` if an element of the parsed `lists` is itself a record or a list of coordinates."""
    if any(re.match(r"\{|\[(\[|.*,)", name) for names in lists for name in names or ()):
        raise InputError(
            "The answers are marked spans or regions. "
            "These are not single-choice labels, nor any other answer about a whole item."
        )


def build_ambiguous_kind_error(example: str, interpretation: str, kind: str) -> InputError:
    """Build the error for a label `example` that could be a label set, or the `interpretation` of another `kind`."""
    return InputError(
        f"A label such as {format_values([example])} could be several classes, or {interpretation}. "
        f"Pass --kind multilabel or --kind {kind} (kind= in Python)."
    )
