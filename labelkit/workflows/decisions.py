"""The decisions of `labelkit review` as a source of gold labels."""

import hashlib
import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from labelkit.core.errors import InputError, format_count, format_values
from labelkit.data.alignment import to_label_series
from labelkit.data.annotations import Annotations
from labelkit.data.codes import find_indices
from labelkit.data.gold import GoldLabels, omits_too_many
from labelkit.data.registry import get_kind
from labelkit.io.output.decision_log import SKIPPED, Decision, DecisionLog, is_decision_log
from labelkit.io.output.staging import DECISION_LOG_FILE
from labelkit.io.parsing.answers import parse_gold_answers
from labelkit.io.parsing.cells import TEXT_DTYPE, to_text
from labelkit.io.parsing.formulas import unescape_formulas
from labelkit.io.parsing.ids import parse_item_index
from labelkit.report.review import format_csv_cells

REUSE_ADVICE = f"Choose another output directory, or move {DECISION_LOG_FILE} out of this one."


class GoldDomain(NamedTuple):
    """What a decision on a result may name.

    Attributes:
        answers: The distinct answers of the input, whose spelling a label takes.
        validate_labels: As `KindReport.gold_validator`.
    """

    items: pd.Index
    answers: pd.Index
    validate_labels: Callable[[pd.Series], object] | None = None


@dataclass(frozen=True)
class Decisions:
    """The decisions in effect in a log. `audit` and `clean` accept them in the list `gold`."""

    records: tuple[Decision, ...] = ()
    invalid_line_numbers: tuple[int, ...] = ()

    @classmethod
    def from_log(cls, log: DecisionLog) -> Decisions:
        """Copy the current contents of `log`."""
        return cls(tuple(log.decisions.values()), tuple(log.invalid_line_numbers))

    @property
    def checksum(self) -> str:
        """The SHA-256 of `records`."""
        return hashlib.sha256(json.dumps(self.records).encode()).hexdigest()

    @property
    def labelled_cells(self) -> list[str]:
        """The cells of the items that have a label, and were not skipped."""
        return [each.item for each in self.records if each.label]

    def select_questions(self, *questions: str) -> Decisions:
        """Return the decisions on `questions`."""
        return replace(self, records=tuple(each for each in self.records if each.question in questions))

    def split_by_question(self, questions: Sequence[str]) -> Iterator[tuple[str, Decisions]]:
        """Yield each of an audit's `questions` with its decisions."""
        if len(questions) > 1 and self.select_questions("").records:
            raise InputError(
                f"The review's decisions are on one question, but the votes have {format_values(questions)}. "
                f"Select that question with --label. Otherwise: {REUSE_ADVICE}"
            )
        for question in questions:
            yield question, self.select_questions(question, "")

    def build_table(self) -> pd.DataFrame:
        """Build the table of `label` and `draw` by item that `--gold` reads."""
        frame = pd.DataFrame(list(self.records), columns=Decision._fields)
        items, labels = (unescape_formulas(frame[name].astype(TEXT_DTYPE)) for name in ("item", "label"))
        columns = {"item": items, "label": labels, "draw": frame["draw"].astype("Int64")}
        return pd.DataFrame(columns).set_index("item")

    def parse_gold(
        self, items: pd.Index | None, classes: pd.Index, kind: str
    ) -> tuple[pd.Series | None, pd.Series | None, list[str]]:
        """Convert the decisions on one question to gold labels.

        Args:
            items: The item ids, or None on Dask.
            classes: The distinct answers, whose spelling the labels take.
            kind: The kind of answer.

        Returns:
            The selected labels and the random sample in draw order, each None if it is empty; and notes.
        """
        notes = []
        if self.invalid_line_numbers:
            lines = format_values(self.invalid_line_numbers)
            notes.append(f"Skipped incomplete or invalid lines of {DECISION_LOG_FILE}: {lines}.")
        if not self.records:
            return None, None, notes
        records = sorted(self.records, key=lambda each: each.draw or 0)
        labels = parse_label_cells([each.label or SKIPPED for each in records], classes, kind)
        labels.index = _match_items([each.item for each in records], items)
        is_drawn = np.array([each.draw is not None for each in records])
        selected, sample = labels[~is_drawn].dropna(), labels[is_drawn]
        sample = sample.iloc[: np.flatnonzero(sample.notna()).max(initial=-1) + 1]
        notes.append(f"Used {format_count(labels.count(), 'decision')} from the review.")
        if omits_too_many(skipped_count := int(sample.isna().sum()), sample.count()):
            notes.append(
                f"{skipped_count:,} of the review's {len(sample):,} random draws were skipped, so the error "
                "rate is not verified yet. Decide the skipped items, or check more."
            )
            selected, sample = labels.dropna(), sample[:0]
        return selected if len(selected) else None, sample if len(sample) else None, notes

    def validate_row_hashes(self, rows: pd.DataFrame | None) -> None:
        """Raise `InputError` if a decision on a row number was made on other contents than `rows` has there."""
        expected = {each.item: each.row_hash for each in self.records if each.row_hash is not None}
        if not expected:
            return
        actual = {} if rows is None else compute_row_hashes(rows[rows.index.astype(str).isin(list(expected))])
        if changed := [item for item, row_hash in expected.items() if actual.get(item) != row_hash]:
            raise InputError(
                f"The review identified items by row number, and the rows {format_values(changed)} have changed "
                f"since. Restore the table, and append new rows at its end. If no row has moved, pass the "
                f"review's reviewed.csv as --gold, with another output directory."
            )


def load_decision_logs(gold: Any) -> Any:
    """Return the argument `gold` with each path of a decision log replaced by its `Decisions`."""

    def load_source(source: Any) -> Any:
        is_path = isinstance(source, str | Path) and str(source).endswith(".jsonl")
        if is_path and is_decision_log(Path(source)):
            return Decisions.from_log(DecisionLog(Path(source)))
        return source

    sources = gold if isinstance(gold, list) else [gold]
    loaded = list(map(load_source, sources))
    return loaded if any(isinstance(source, Decisions) for source in loaded) else gold


def merge_decisions(gold: Any) -> Decisions:
    """Merge the `Decisions` in the list `gold`. For each item the last one wins."""
    sources = [each for each in gold if isinstance(each, Decisions)] if isinstance(gold, list) else []
    records = {(each.question, each.item): each for source in sources for each in source.records}
    line_numbers = {number for source in sources for number in source.invalid_line_numbers}
    return Decisions(tuple(records.values()), tuple(sorted(line_numbers)))


def parse_label_cells(cells: list[str], classes: pd.Index, kind: str) -> pd.Series:
    """Parse `cells` with the codec of `kind`, spelled as in `classes`. An empty cell gives a missing value."""
    texts = to_text(pd.Series(cells, dtype=object))
    # An exact match comes first, since how "07" or "1.0" is parsed would depend on the other cells.
    is_categorical = get_kind(kind).codec.is_categorical
    class_by_cell = dict(zip(format_csv_cells(classes), classes, strict=True)) if is_categorical else {}
    labels = {row: class_by_cell[cell] for row, cell in enumerate(cells) if cell in class_by_cell}
    if len(others := texts[(texts != SKIPPED) & ~texts.index.isin(list(labels))]):
        labels |= parse_gold_answers(others, kind, classes, exact=True).to_dict()
    return pd.Series([labels.get(row) for row in range(len(cells))], dtype=object)


def remove_overridden_labels(gold: GoldLabels, sample: pd.Series | None) -> GoldLabels:
    """Remove the selected labels of the items that the review's `sample` labels, since they would take precedence."""
    if sample is None or gold.selected is None:
        return gold
    selected = to_label_series(gold.selected, "gold labels")
    selected = selected[find_indices(sample.dropna().index, selected.index) < 0]
    return gold._replace(selected=selected if len(selected) else None)


def build_row_keys(annotations: Annotations) -> pd.DataFrame:
    """Build what identifies each item of a table without ids: its content if most are distinct, or else its votes."""
    items, votes, content = annotations.items, annotations.votes, annotations.content
    if content is not None and content.duplicated().mean() < 0.5:
        return content.reindex(items)
    annotator_hashes, label_hashes = (
        pd.util.hash_array(np.array(format_csv_cells(values), dtype=object))
        for values in (annotations.annotators, annotations.classes)
    )
    hashes = np.zeros(len(items), dtype=np.uint64)
    np.add.at(
        hashes, votes.item, pd.util.hash_array(annotator_hashes[votes.annotator] + label_hashes[votes.label])
    )
    return pd.DataFrame({"votes": hashes.astype(str)}, items)


def compute_row_hashes(rows: pd.DataFrame) -> dict[str, str]:
    """Hash each of `rows`, by item cell. Integer and float columns with equal values hash equally."""
    numeric_columns = rows.select_dtypes(["number", "bool"]).astype(np.float64)
    other_columns = rows.drop(columns=numeric_columns.columns).apply(to_text)
    hashes = pd.util.hash_pandas_object(pd.concat([numeric_columns, other_columns], axis=1))
    return dict(zip(format_csv_cells(rows.index), map("{:016x}".format, hashes), strict=True))


def _match_items(cells: list[str], items: pd.Index | None) -> pd.Index:
    """Return the id among `items` of each of `cells`. An unknown cell stays text."""
    if items is None:
        return parse_item_index(pd.Series(cells, dtype=TEXT_DTYPE))
    item_by_cell = dict(zip(format_csv_cells(items), items, strict=True))
    return pd.Index([item_by_cell.get(cell, cell) for cell in cells], tupleize_cols=False)
