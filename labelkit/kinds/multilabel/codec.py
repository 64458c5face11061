"""Detect and encode label sets: collections of classes, or class names joined by a separator."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from labelkit.core.arrays import BoolArray, IntArray
from labelkit.data.annotations import Annotations
from labelkit.data.codes import to_index
from labelkit.data.kind_validation import has_label_sets, reject_tag_sequences
from labelkit.data.kinds import CodedLabels, RawAnswers
from labelkit.data.label_cells import LabelCells, ParsedLabels
from labelkit.data.label_sets import find_label_separator, is_collection, split_answer
from labelkit.data.protocols.codec import AnswerCodec
from labelkit.io.annotations.assembly import ParseOptions, build_annotations
from labelkit.io.layouts.extract import ExtractedVotes
from labelkit.io.parsing.answers import (
    FileAnswers,
    build_ambiguous_kind_error,
    parse_gold_answers,
    reject_spans,
)
from labelkit.io.parsing.cells import format_label_set
from labelkit.io.parsing.formulas import unescape_formulas
from labelkit.io.parsing.labels import mask_missing_marker, match_spelling, parse_choice_list, parse_labels
from labelkit.kinds.multilabel.label_columns import (
    format_indicator_columns,
    format_set_column,
    parse_indicator_columns,
)
from labelkit.kinds.multilabel.label_sets import collect_positive_classes, encode_label_sets
from labelkit.kinds.multilabel.notations import convert_labels_to_lists, format_empty_set_note

MAX_NOTATION_ROWS = 20_000

type _ParsedSets = list[list[str] | None]


class MultilabelCodec(AnswerCodec):
    detection_rank = 20
    is_set_valued = True

    def encode_values(self, answers: RawAnswers) -> CodedLabels | None:
        codes, values = answers.factorized
        collections = [value for value in values if is_collection(value)] if values.dtype == object else []
        if not answers.is_stated:
            reject_tag_sequences(values)
            if any(len({isinstance(part, str) for part in value}) > 1 for value in collections):
                return None  # compound keys, such as ("floor", 2)
        if collections:
            sets = [value if is_collection(value) else split_answer(value, None) or None for value in values]
            return _encode_sets(codes, sets, None)
        separator, is_certain = find_label_separator(values, is_stated=answers.is_stated)
        if not (answers.is_stated or is_certain):
            return None
        return _encode_sets(
            codes, [split_answer(value, separator) or None for value in values], answers.has_annotator
        )

    def parse_cells(self, answers: FileAnswers) -> CodedLabels | None:
        if not answers.is_stated:
            reject_tag_sequences(answers.unique_texts)
        if (parsed := _parse_label_sets(answers)) is None:
            return None
        (sets, is_blank_empty_set), codes = parsed, answers.factorized[0]
        is_marker = mask_missing_marker(answers.unique_texts, answers.missing).isna().to_numpy()
        sets = [None if is_missing else names for names, is_missing in zip(sets, is_marker, strict=True)]
        sets, notes = _merge_spellings(sets, answers)
        allows_empty = None
        if is_blank_empty_set and answers.has_annotator is not None:
            allows_empty = answers.has_annotator & ~is_marker[codes]
        labels = _encode_sets(codes, sets, allows_empty)
        return labels._replace(notes=(*notes, *labels.notes))

    def parse_gold(self, answers: FileAnswers, classes: pd.Index) -> pd.Series:
        names = collect_positive_classes(classes)
        codes, texts = pd.factorize(unescape_formulas(answers.text).str.strip())
        class_texts = set(map(str, names))
        separator, _ = find_label_separator(
            [text for text in texts if text not in class_texts], is_stated=True
        )
        sets = []
        for text in texts:
            if (parts := parse_choice_list(text)) is None:
                parts = split_answer(text, None if text in class_texts else separator)
            sets.append(match_spelling(parts, names))
        return _encode_sets(codes, sets, None).to_series(answers.cells.index)

    def count_classes(self, answer_counts: pd.Series) -> pd.Series:
        names = [answer or ("(none of them)",) for answer in answer_counts.index]
        counts = pd.DataFrame({"name": names, "votes": answer_counts.array})
        return counts.explode("name").groupby("name", sort=False)["votes"].sum()

    def format_answers(self, answers: pd.Series) -> pd.Series:
        return answers.map(cache(format_label_set), na_action="ignore")

    def parse_label_columns(self, cells: LabelCells) -> ParsedLabels | None:
        if cells.frame.shape[1] > 1:
            return ParsedLabels(parse_indicator_columns(cells))
        column = cells.frame.iloc[:, 0].reset_index(drop=True)
        if not cells.is_stated and not _has_set_notation(column, cells.is_file):
            return None
        allows_empty = np.ones(len(column), dtype=bool)
        if cells.is_file or _has_list_literals(column):
            labels = self.parse_cells(
                FileAnswers(
                    column, cells.is_stated, None, allows_empty, cells.missing, cells.typed, cells.exact
                )
            )
        else:
            labels = self.encode_values(RawAnswers(column, cells.is_stated, None, allows_empty))
        if labels is None:
            return None
        return ParsedLabels(labels.to_series(column.index).reindex(column.index), labels.notes)

    def format_label_columns(
        self, cells: pd.DataFrame, given: pd.Series, labels: pd.Series, is_changed: BoolArray
    ) -> pd.DataFrame:
        if cells.shape[1] > 1:
            return format_indicator_columns(cells, given, labels, is_changed)
        return format_set_column(cells.iloc[:, 0], given, labels, is_changed).to_frame()

    def get_vocabulary(self, classes: pd.Index) -> pd.Index:
        return to_index([(), *((name,) for name in collect_positive_classes(classes))])

    def merge_rows(self, item: IntArray, annotator: IntArray, labels: CodedLabels) -> CodedLabels:
        """If no row has several classes, take the union of an annotator's rows for an item."""
        if any(len(answer) > 1 for answer in labels.classes):
            return labels
        rows = pd.DataFrame({"item": item, "annotator": annotator, "label": labels.codes})[labels.codes >= 0]
        groups = rows.groupby(["item", "annotator"], sort=False).ngroup().to_numpy()
        _, first_rows = np.unique(groups, return_index=True)
        if len(first_rows) == len(rows):
            return labels
        sets: list[list[Hashable]] = [[] for _ in first_rows]
        for group, answer in zip(groups, labels.classes.take(rows["label"]), strict=True):
            sets[group] += answer
        group_codes = np.full(len(item), -1)
        group_codes[rows.index[first_rows]] = np.arange(len(first_rows))
        codes, classes = encode_label_sets(group_codes, sets)
        return labels._replace(codes=codes, classes=classes)

    def assemble_annotations(
        self, extracts: list[ExtractedVotes], options: ParseOptions
    ) -> Annotations | None:
        notes = convert_labels_to_lists(extracts, options)
        if notes is None:
            return None
        annotations = build_annotations(extracts, options)
        return replace(annotations, notes=(*notes, *annotations.notes))


CODEC = MultilabelCodec()


def convert_gold_to_sets(gold: pd.Series, sets: pd.Index) -> pd.Series:
    """Convert `gold`, collections or text as in a file, to sorted tuples. Text takes the spelling of `sets`.

    Blank text is the empty set. Missing values stay missing.
    """
    cells = pd.Series(gold.to_numpy(dtype=object))
    is_text = np.array([isinstance(cell, str) for cell in cells], dtype=bool)
    parsed = parse_gold_answers(cells[is_text], "multilabel", sets) if is_text.any() else {}
    answers = [parsed.get(row) if is_text[row] else cell for row, cell in enumerate(cells)]
    members = [cell if is_collection(cell) else None if pd.isna(cell) else [cell] for cell in answers]
    labels = _encode_sets(np.arange(len(cells)), members, None).to_series(cells.index)
    return labels.reindex(cells.index).set_axis(gold.index)


def _has_set_notation(column: pd.Series, is_file: bool) -> bool:
    """Test whether `column` may hold label sets. A Categorical in memory states that it holds classes."""
    if pd.api.types.is_numeric_dtype(column) or (
        isinstance(column.dtype, pd.CategoricalDtype) and not is_file
    ):
        return False
    cells = column.dropna().head(MAX_NOTATION_ROWS).tolist()
    if any(is_collection(cell) and not isinstance(cell, tuple) for cell in cells):
        return True
    return is_file or has_label_sets(list(dict.fromkeys(cells)))


def _has_list_literals(column: pd.Series) -> bool:
    cells = column.dropna().head(MAX_NOTATION_ROWS)
    return all(isinstance(cell, str) for cell in cells) and any(
        cell.startswith(("[", "{", "(")) and parse_choice_list(cell) is not None for cell in cells.unique()
    )


def _encode_sets(
    codes: IntArray, sets: Sequence[Sequence[Hashable] | None], allows_empty: BoolArray | None
) -> CodedLabels:
    """Apply `encode_label_sets`. On the rows in the mask `allows_empty`, a missing answer is the empty set."""
    is_blank = np.array([*(names is None for names in sets), True])[codes]
    if allows_empty is None or not (is_empty := is_blank & allows_empty).any():
        return CodedLabels(*encode_label_sets(codes, sets))
    note = format_empty_set_note(int(is_empty.sum()), len(codes))
    return CodedLabels(*encode_label_sets(np.where(is_empty, len(sets), codes), [*sets, ()]), notes=(note,))


def _parse_label_sets(answers: FileAnswers) -> tuple[_ParsedSets, bool] | None:
    """Return the classes in each distinct text and whether a blank is the empty set, or None for another kind."""
    texts, is_stated = answers.unique_texts, answers.is_stated
    lists = [parse_choice_list(text) for text in texts]
    reject_spans(lists)
    cells = list(zip(texts, lists, strict=True))
    if not any(lists):  # "[]" may stand for the empty set among joined text
        separator, is_certain = find_label_separator(
            (text.lower() for text, names in cells if names is None), is_stated=is_stated
        )
        if not is_stated and (separator is None or answers.exact):
            return None
        if not (is_stated or is_certain):
            example = next(text for text in texts if len(split_answer(text, separator)) > 1)
            raise build_ambiguous_kind_error(example, "one class", "choice")
        split_sets = _split_cells(cells, separator)
        sets = [names if listed is None else [] for names, listed in zip(split_sets, lists, strict=True)]
        has_empty_list = [] in lists
        return sets, not has_empty_list
    has_brackets = texts.str.match(r"\s*[\[{(]").any()
    listed_names = {name for names in lists for name in names or ()}
    # A list or a line break in some cells does not change how the other cells are joined.
    if is_stated or not answers.exact:
        separator, is_certain = find_label_separator(
            text.lower() for text, names in cells if names is None and text not in listed_names
        )
        if separator is not None and (is_certain or (is_stated and not has_brackets)):
            return _split_cells(cells, separator), True
    if not is_stated:
        if all(len(names or ()) < 2 for names in lists):
            return None
        # A line break may be a typo.
        if (
            not has_brackets
            and not find_label_separator("|".join(names or [text]) for text, names in cells)[1]
        ):
            raise build_ambiguous_kind_error(
                next(text for text, names in cells if names), "one class", "choice"
            )
    return [split_answer(text, None) or None if names is None else names for text, names in cells], False


def _split_cells(cells: list[tuple[str, list[str] | None]], separator: str | None) -> _ParsedSets:
    """Split by `separator`, and then by any other separator that clearly joins classes in the remaining names."""
    sets = [[text] if names is None else names for text, names in cells]
    while True:
        sets = [[part for name in names for part in split_answer(name, separator)] for names in sets]
        previous_separator = separator
        separator, is_certain = find_label_separator(
            dict.fromkeys(name.lower() for names in sets for name in names)
        )
        if not is_certain or separator == previous_separator:
            return [names or None for names in sets]


def _merge_spellings(sets: _ParsedSets, answers: FileAnswers) -> tuple[list[list[Any] | None], list[str]]:
    names = pd.Series([name for names in sets for name in names or ()], dtype=object)
    row_counts = np.repeat(answers.row_counts, [len(names or ()) for names in sets])
    merged, notes = parse_labels(names, typed=answers.typed, exact=answers.exact, row_counts=row_counts)
    spellings = dict(zip(names[merged.notna()], merged.dropna().tolist(), strict=True))
    respelled = [names and [spellings[name] for name in names if name in spellings] for names in sets]
    return respelled, notes
