"""Encode comparisons of two candidates."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from labelkit.core.errors import InputError
from labelkit.data.annotations import Annotations, Repeats, encode_items, validate_columns
from labelkit.data.codes import encode_values
from labelkit.data.kinds import CodedLabels, RawAnswers
from labelkit.data.protocols.codec import AnswerCodec
from labelkit.io.annotations.assembly import ParseOptions
from labelkit.io.layouts.extract import ExtractedVotes, ReadOptions, VotesByQuestion
from labelkit.io.parsing.answers import FileAnswers, extract_single_answers
from labelkit.kinds.pair.comparisons import decode_bundled_gold
from labelkit.kinds.pair.layout import read_comparisons
from labelkit.kinds.pair.outcomes import OUTCOMES, encode_pairs, parse_outcome
from labelkit.kinds.pair.ranking_layout import read_rankings
from labelkit.kinds.pair.rankings import has_rankings
from labelkit.kinds.pair.reader import assemble_comparisons

_ROLES = ("annotator", "left", "right", "label", "item")


class PairCodec(AnswerCodec):
    """Detects comparisons by their table layout, or by labels that are rankings or graded preferences."""

    detection_rank = 30
    is_partitionable = False
    requires_annotator = False
    has_open_vocabulary = False

    def encode_values(self, answers: RawAnswers) -> None:
        if answers.is_stated:
            raise InputError("kind='pair' needs the two compared candidates. Use Annotations.from_pairs.")

    def parse_cells(self, answers: FileAnswers) -> CodedLabels | None:
        if not answers.is_stated:
            return None
        outcomes = np.array([parse_outcome(text) if text else -1 for text in answers.unique_texts])
        return answers.expand_labels(CodedLabels(outcomes, OUTCOMES))

    def parse_gold(self, answers: FileAnswers, classes: pd.Index) -> pd.Series:
        """Keep the texts, because only the comparison shows whether "A" is a side or a candidate."""
        return extract_single_answers(answers)

    def read_frame(
        self, frame: Any, columns: Mapping[str, Any], repeats: Repeats | None, *, is_stated: bool
    ) -> Annotations | None:
        present = set(getattr(frame, "columns", ()))
        if (
            "left" not in present
            and "left" not in columns
            and (ranked := _read_ranking_frame(frame, columns, repeats, is_stated=is_stated))
        ):
            return ranked
        if not is_stated and present & {"left", "right", "item"} != {"left", "right"}:
            return None
        names = {role: columns.get(role, role) for role in _ROLES}
        # Unless `from_pairs` names it, the item column is optional.
        if names["item"] is None or (
            names["item"] == "item" and "item" not in present and "left" not in columns
        ):
            del names["item"]
        validate_columns(frame, names, "from_pairs")
        sides = names["left"], names["right"]
        candidates = encode_values(pd.concat([frame[side] for side in sides], ignore_index=True), "candidate")
        context = encode_items(frame, names["item"]) if "item" in names else None
        winners = encode_values(frame[names["label"]], "label")
        items, labels, compared = encode_pairs(
            candidates, winners, context, tuple(map(str, sides)), frame.index
        )
        annotators = encode_values(frame[names["annotator"]], "annotator")
        repeats = repeats or ("share" if context else "count")
        annotations = Annotations.from_codes(items, annotators, labels, repeats, frame.index)
        return replace(
            annotations, compared=compared.loc[annotations.items] if annotations.skipped else compared
        )

    def read_table(self, frame: pd.DataFrame, options: ReadOptions) -> VotesByQuestion | None:
        return read_rankings(frame, options) or read_comparisons(frame, options)

    def assemble_annotations(
        self, extracts: list[ExtractedVotes], options: ParseOptions
    ) -> Annotations | None:
        annotations = assemble_comparisons(extracts, options)
        return None if annotations is None else decode_bundled_gold(annotations)


def _read_ranking_frame(
    frame: Any, columns: Mapping[str, Any], repeats: Repeats | None, *, is_stated: bool
) -> Annotations | None:
    """Read a long table whose labels are rankings, or return None."""
    names = {role: columns.get(role, role) for role in ("item", "annotator", "label")}
    if not isinstance(frame, pd.DataFrame) or any(
        list(frame.columns).count(name) != 1 for name in names.values()
    ):
        return None
    votes = pd.DataFrame({role: frame[name] for role, name in names.items()})
    if not has_rankings(votes["label"], votes["item"], is_stated=is_stated):
        return None
    options = ParseOptions("pair", None, None, repeats or "share", typed=True, exact=True)
    return assemble_comparisons([ExtractedVotes(votes, "")], options)


CODEC = PairCodec()
