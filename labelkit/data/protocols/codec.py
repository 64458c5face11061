"""`AnswerCodec`: how a kind of answer is detected and encoded, from DataFrames and from files."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Protocol

if TYPE_CHECKING:
    import pandas as pd

    from labelkit.core.arrays import BoolArray, IntArray
    from labelkit.data.annotations import Annotations, Repeats
    from labelkit.data.kinds import CodedLabels, RawAnswers
    from labelkit.data.label_cells import LabelCells, ParsedLabels
    from labelkit.io.annotations.assembly import ParseOptions
    from labelkit.io.layouts.extract import ExtractedVotes, ReadOptions, VotesByQuestion
    from labelkit.io.layouts.names import ColumnNames
    from labelkit.io.parsing.answers import FileAnswers


class AnswerCodec(Protocol):
    """Encodes answers as indices into their distinct values. A subclass needs to implement only `encode_values`.

    Attributes:
        detection_rank: If no kind is stated, codecs are tried in ascending rank until one returns a result.
            A codec without a rank is used only when its kind is stated.
        is_categorical: Whether each answer is one unordered class.
        is_set_valued: Whether each answer is a tuple of classes, which may be empty.
        accepts_order: Whether answers are ordered, so that `order=` applies.
        is_partitionable: Whether partitions of the rows can be encoded independently, as on Dask.
        requires_annotator: Whether a single file must have an annotator column.
        has_open_vocabulary: Whether a word such as NA can be a valid answer.
    """

    detection_rank: int | None = None
    is_categorical: bool = False
    is_set_valued: bool = False
    accepts_order: bool = False
    is_partitionable: bool = True
    requires_annotator: bool = True
    has_open_vocabulary: bool = True

    @abstractmethod
    def encode_values(self, answers: RawAnswers) -> CodedLabels | None:
        """Encode a column of Python values. Return None only if not `answers.is_stated` and they are another kind."""

    def parse_cells(self, answers: FileAnswers) -> CodedLabels | None:
        """Encode a file's column, as `encode_values` does. By default, cells become integers or stripped text."""
        return self.encode_values(answers.to_values())

    def parse_gold(self, answers: FileAnswers, classes: pd.Index) -> pd.Series:
        """Return a file's non-empty gold labels under the index of `answers.cells`, spelled as the votes' `classes`."""
        labels = self.parse_cells(answers)
        assert labels is not None
        return labels.to_series(answers.cells.index)

    def format_answers(self, answers: pd.Series) -> pd.Series:
        """Convert decoded `answers` to cells that `parse_gold` reads back, given the classes."""
        return answers

    def get_vocabulary(self, classes: pd.Index) -> pd.Index:
        """Return a few answers that imply the same classes or scale as all the distinct answers `classes`."""
        return classes

    def count_classes(self, answer_counts: pd.Series) -> pd.Series:
        """Convert `answer_counts`, which is indexed by distinct answer, to the counts of the classes in them."""
        return answer_counts

    # The next two methods are for a table with one label per row. A kind with one class per row needs neither.

    def parse_label_columns(self, cells: LabelCells) -> ParsedLabels | None:
        """Parse a table's labels. Return None if they are another kind, or are to be read as classes."""
        return None

    def format_label_columns(
        self, cells: pd.DataFrame, given: pd.Series, labels: pd.Series, is_changed: BoolArray
    ) -> pd.DataFrame:
        """Return `cells`, which were parsed as `given`, with `labels` in their notation where `is_changed`."""
        column = cells.iloc[:, 0].astype(object)
        return column.mask(is_changed, self.format_answers(labels).to_numpy()).to_frame()

    # The remaining methods are for answers that take several rows or columns.

    def merge_rows(self, item: IntArray, annotator: IntArray, labels: CodedLabels) -> CodedLabels:
        """Combine the rows that form one answer into the first of them, and give the others code -1."""
        return labels

    def group_label_rows(
        self, frame: pd.DataFrame, item: ColumnNames, *, is_stated: bool
    ) -> pd.DataFrame | None:
        """Convert one labeling in the kind's own layout to a row per item with a `label` cell, or return None."""
        return None

    def read_frame(
        self, frame: Any, columns: Mapping[str, Any], repeats: Repeats | None, *, is_stated: bool
    ) -> Annotations | None:
        """Read a DataFrame in the kind's own layout, or return None. `columns` holds the given names by role."""
        return None

    def read_table(self, frame: pd.DataFrame, options: ReadOptions) -> VotesByQuestion | None:
        """Extract the votes from a file's table in the kind's own layout, or return None."""
        return None

    def assemble_annotations(
        self, extracts: list[ExtractedVotes], options: ParseOptions
    ) -> Annotations | None:
        """Combine one question's `extracts`, or return None to have them concatenated and passed to `parse_cells`."""
        return None
