"""Encode answers that choose one class. This codec accepts whatever no other codec detects."""

import pandas as pd

from labelkit.core.errors import emit_warning
from labelkit.data.codes import encode_labels, normalize_classes
from labelkit.data.kinds import CodedLabels, RawAnswers
from labelkit.data.label_sets import find_label_separator
from labelkit.data.protocols.codec import AnswerCodec
from labelkit.io.parsing.answers import FileAnswers
from labelkit.io.parsing.labels import match_spelling, parse_labels


class ChoiceCodec(AnswerCodec):
    detection_rank = 100
    is_categorical = True

    def encode_values(self, answers: RawAnswers) -> CodedLabels:
        if answers.is_stated:
            return CodedLabels(*encode_labels(answers.cells))
        labels = CodedLabels(*normalize_classes(*answers.factorized))
        separator, _ = find_label_separator(labels.classes)
        if separator is None:
            return labels
        warning = (
            f'Some labels may be several classes joined by {separator!r}. If so, pass kind="multilabel".'
        )
        return labels._replace(notes=(emit_warning(warning),))

    def parse_cells(self, answers: FileAnswers) -> CodedLabels:
        labels, notes = answers.parse_unique_labels(keep_lists=answers.is_stated)
        return answers.expand_labels(CodedLabels(*encode_labels(labels), notes=notes))

    def parse_gold(self, answers: FileAnswers, classes: pd.Index) -> pd.Series:
        labels, _ = parse_labels(
            answers.cells, typed=answers.typed, exact=answers.exact, expect_repeats=False
        )
        labels = labels.dropna()
        return pd.Series(match_spelling(labels, classes), labels.index)


CODEC = ChoiceCodec()
