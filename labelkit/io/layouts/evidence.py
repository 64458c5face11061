"""A reading of a table, and the evidence by which readings are compared."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from labelkit.core.arrays import IntArray
from labelkit.core.arrow import to_arrow
from labelkit.io.layouts import roles
from labelkit.io.layouts.names import (
    find_role_columns,
    has_role_name,
    is_item_name,
    is_metadata_name,
    score_name,
)
from labelkit.io.layouts.nesting import KEY_COLUMN
from labelkit.io.parsing.cells import factorize_text, to_text

ROW_COLUMN, FILE_COLUMN = "(row)", "(file)"
MAX_UNNAMED_ID_COLUMNS = 20
MIN_EVIDENCE_ROWS = 20  # fewer rows show too little agreement to drop a column

type Columns = tuple[str, ...]


@dataclass(frozen=True)
class ScoreWeights:
    """Points for each type of evidence. A column name gives up to 5: see `score_name`.

    Attributes:
        structure: For items that repeat, and for annotators who answer an item once.
        agreement: For agreement above chance, in full from `full_agreement` upward.
        contradiction: Subtracted for evidence against a reading, such as repeated answers.
        veto: Subtracted from a reading that may be offered, but never chosen.
        rejection: Subtracted from a reading that is used only if the user states it.
        min_score: The least score of a reading that is chosen without `--layout`.
        min_margin: Its least lead over the next reading.
    """

    structure: float = 3
    agreement: float = 4
    full_agreement: float = 0.2
    contradiction: float = 6
    veto: float = 100
    rejection: float = 200
    min_score: float = 6
    min_margin: float = 2


WEIGHTS = ScoreWeights()


@dataclass(frozen=True)
class Reading:
    """One way to read a table. `layout`, `item`, `annotator` and `label` are the options that state it.

    Attributes:
        question: A column that names each row's question.
        expansions: The repeated fields that `expand_rows` turns into rows first.
    """

    layout: str
    item: Columns
    annotator: Columns
    label: Columns
    question: str | None = None
    expansions: tuple[Columns, ...] = ()
    score: float = field(default=0, compare=False)
    notes: Columns = field(default=(), compare=False)

    @property
    def group(self) -> Columns:
        """The columns that identify one question about one item."""
        return (*self.item, self.question) if self.question else self.item


class Agreement(NamedTuple):
    """Bounds on the chance-corrected agreement of the answers to one item."""

    low: float
    high: float

    @property
    def score(self) -> float:
        if self.low <= 0:
            return -WEIGHTS.contradiction if self.high < -0.05 else 0
        return max(1, WEIGHTS.agreement * min(self.low / WEIGHTS.full_agreement, 1))


def count_pairs(*codes: IntArray) -> float:
    """Count the pairs of rows that are equal in each array of `codes`."""
    counts = np.bincount(combine_codes(*codes))
    return float(counts @ (counts - 1) / 2)


def combine_codes(first: IntArray, *others: IntArray) -> IntArray:
    """Encode the combinations of the codes in `first` and `others`."""
    for codes in others:
        first = pd.factorize(first.astype(np.int64) * (codes.max(initial=0) + 1) + codes)[0]
    return first


def estimate_agreement(items: IntArray, cells: pd.Series) -> Agreement:
    """Estimate Fleiss' kappa of `cells` within `items`; for numbers, the rank correlation if that is higher."""
    codes, texts = factorize_text(to_text(cells))
    keys = [roles.normalize_answer(text) for text in to_arrow(texts.to_series()).to_pylist()]
    labels = pd.factorize(np.array([key or None for key in keys], dtype=object))[0][codes]
    items, labels, codes = items[labels >= 0], labels[labels >= 0], codes[labels >= 0]
    if not (pair_count := count_pairs(items)) or labels.min() == labels.max():
        return Agreement(0, 1)
    proportions = np.bincount(labels) / len(labels)
    chance, squares = count_pairs(labels) / count_pairs(np.zeros_like(labels)), proportions @ proportions
    variance = (squares + squares**2 - 2 * np.sum(proportions**3)) / (1 - squares) ** 2  # without agreement
    estimates = [
        ((count_pairs(items, labels) / pair_count - chance) / (1 - chance), float(np.sqrt(abs(variance))))
    ]
    if len(proportions) > 2 and roles.is_numeric(list(filter(None, keys))):
        ranks = pd.Series(np.array(list(map(roles.parse_number, keys)))[codes]).rank().to_numpy()
        scores = np.nan_to_num((ranks - np.nanmean(ranks)) / max(np.nanstd(ranks), 1))
        estimates.append(((np.sum(np.bincount(items, scores) ** 2) - scores @ scores) / (2 * pair_count), 1))
    radius = 2 / np.sqrt(pair_count)
    return Agreement(
        *(max(value + sign * radius * spread for value, spread in estimates) for sign in (-1, 1))
    )


class Table:
    """A table with cached statistics of its columns.

    Attributes:
        frame: The rows.
        elements: If the rows came from a repeated field, the columns of its elements; otherwise all columns.
        parent: The table before that field was expanded.
        expansions: As in `Reading`.
        head: The first rows, as text.
        cells: By column, the first non-empty cells.
    """

    def __init__(
        self,
        frame: pd.DataFrame,
        elements: list[str],
        parent: Table | None = None,
        expansions: tuple[Columns, ...] = (),
        *,
        is_sample: bool = False,
    ) -> None:
        self.frame, self.elements, self.parent, self.expansions = frame, elements, parent, expansions
        rows = frame[: roles.MAX_SAMPLE_ROWS * (4 if parent or is_sample else 1)]
        texts = {name: to_text(column) for name, column in rows.items()}
        self.head = pd.DataFrame(texts, copy=False)
        self.cells = {str(name): roles.list_cells(column) for name, column in texts.items()}
        for name in [name for name, cells in self.cells.items() if not cells and len(rows) < len(frame)]:
            self.cells[name] = roles.list_cells(frame[name][to_text(frame[name]) != ""])  # it may start later
        self._agreements: dict[tuple[Columns, str], Agreement] = {}
        self._codes: dict[Columns, IntArray] = {}

    @cached_property
    def columns(self) -> list[str]:
        """The columns that can have a role: all but empty ones, timestamps, and objects that were flattened."""
        objects = {name.rpartition(".")[0] for name in self.frame}
        return [
            name
            for name, cells in self.cells.items()
            if cells
            and name != ROW_COLUMN
            and not (name in objects and cells[0][0] in "{[")
            and not roles.is_timestamp(cells)
        ]

    @cached_property
    def answer_columns(self) -> list[str]:
        """The columns among `elements` that can hold answers."""
        elements = set(self.elements)
        names = [
            name
            for name in self.columns
            if (name in elements or name.endswith(".key")) and name not in (FILE_COLUMN, KEY_COLUMN)
        ]
        return [
            name
            for name in names
            if roles.is_possible_answer_column(name, self.cells[name])
            or (
                find_role_columns([name], "label")
                and not roles.is_prose(self.cells[name])
                and not roles.has_records(self.cells[name])
            )
        ]

    @cached_property
    def id_columns(self) -> list[str]:
        """The columns that can hold ids: neither records nor measurements nor, by their names, answers or metadata."""
        names = [name for name in self.columns if not roles.has_records(self.cells[name][:5])]
        unnamed = [
            name
            for name in names
            if not (
                is_metadata_name(name) or has_role_name(name, "item", "annotator", "label", "gold", "profile")
            )
        ]
        unnamed = [
            name for name in unnamed[:MAX_UNNAMED_ID_COLUMNS] if not roles.has_decimals(self.cells[name])
        ]
        return [
            name
            for name in names
            if name in (*unnamed, FILE_COLUMN, KEY_COLUMN) or has_role_name(name, "item", "annotator")
        ]

    def encode(self, *names: str) -> IntArray:
        """Encode the combinations of the columns `names` in `head`. Without names, each row has its own code."""
        if names not in self._codes:
            if len(names) > 1:
                self._codes[names] = combine_codes(*map(self.encode, names))
            else:
                self._codes[names] = (
                    factorize_text(self.head[names[0]])[0] if names else np.arange(len(self.head))
                )
        return self._codes[names]

    def count(self, *names: str) -> int:
        """Count the distinct combinations of the columns `names` in `head`."""
        return int(self.encode(*names).max(initial=-1)) + 1

    def has_repeats(self, *names: str) -> bool:
        """Return whether at least a fifth of `head` repeats an earlier combination of the columns `names`."""
        return self.count(*names) <= 0.8 * len(self.head)

    def sample_items(self, item: Columns) -> Table:
        """Sample all the rows of some values of `item`, which takes a pass over a table that is larger than `head`."""
        is_plain = len(self.columns) == 3 and all(
            find_role_columns(self.columns, role) for role in ("item", "annotator", "label")
        )
        if not item or len(self.head) == len(self.frame) or is_plain:
            return self
        return Table(
            roles.sample_item_rows(self.frame, item[0]),
            self.elements,
            self.parent,
            self.expansions,
            is_sample=True,
        )

    def is_varying(self, name: str, *groups: str) -> bool:
        """Return whether the column `name` has several values within some combination of the columns `groups`."""
        return bool(groups) and self.count(name, *groups) > self.count(*groups)

    def estimate_agreement(self, groups: Columns, name: str) -> Agreement:
        """Estimate the agreement of the column `name` within the combinations of the columns `groups`."""
        if (groups, name) not in self._agreements:
            self._agreements[groups, name] = estimate_agreement(self.encode(*groups), self.head[name])
        return self._agreements[groups, name]

    def score_item_name(self, name: str) -> float:
        """Score the column `name` as an item id by its name, or else by whether its cells are texts or links."""
        column = self.cells[name]
        by_cells = 3 * all(map(is_item_name, column[:50])) or 2 * (
            roles.is_link(column) or roles.is_prose(column)
        )
        return max(score_name(name, "item"), by_cells)

    def find_row_key(self, excluded: list[str]) -> Columns:
        """Find the best named column, or two, that identify a row in its file. Columns in `excluded` are skipped."""
        skipped = {*excluded, FILE_COLUMN}
        scores = {
            name: self.score_item_name(name)
            for name in self.id_columns
            if name not in skipped and (self.head[name][:200] != "").mean() >= 0.9
        }
        names = sorted(
            (name for name in scores if scores[name] or name == self.frame.columns[0]),
            key=lambda name: -scores[name],
        )
        ids = [name for name in scores if not roles.is_prose(self.cells[name])]
        keys: list[Columns] = [(name,) for name in names if name in ids]
        parts = [name for name in ids if scores[name] or has_role_name(name, "model")]
        keys += [(first, second) for (first,) in keys[:2] for second in parts if first != second]
        keys += [(name,) for name in names if name not in ids]
        scope = [FILE_COLUMN] if FILE_COLUMN in self.frame else []
        for key in keys:  # a column that is named as the item may list a few items twice
            min_proportion = 0.9 if scores[key[0]] > 2 and len(key) == 1 else 1
            if self.count(*key, *scope) >= min_proportion * len(self.head):
                return key
        return ()
