"""Infer a column's role from its cells.

Content is constant within an item, and an answer varies. An item id repeats across annotators, and a row id
does not. Timestamps, network addresses and comments have none of these roles.
"""

import hashlib
import re
from collections import Counter
from collections.abc import Collection, Sequence
from functools import lru_cache
from itertools import chain
from typing import Literal

import numpy as np
import pandas as pd

from labelkit.core.arrays import IntArray
from labelkit.core.arrow import to_arrow
from labelkit.io.layouts.names import is_metadata_name
from labelkit.io.parsing.cells import TEXT_DTYPE, factorize_text, format_cell, to_text
from labelkit.io.parsing.labels import MISSING_MARKERS, UNAMBIGUOUS_MISSING_MARKERS, normalize_label

type Cells = pd.Series | list[str]  # a column, or the result of `list_cells` for it

MAX_SAMPLE_ROWS = 5_000
CHECK_MARKS = ("true", "1", "1.0", "on", "x", "checked", "yes", *"✓✔√☑✅×✗")
MIN_PROSE_WORDS = 3
MIN_UNITS_DETECTION_ROWS = 10  # in a shorter table, any row may be unlike the others

_TIMESTAMP = (
    r"(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{2,4}),?[ T]+\d\d?[:.]\d\d.{0,22}|\d{4}-\d\d-\d\d"
)
_LABEL_SEPARATOR = re.compile(r"""[|;#]|['"]?, ['"]?""")
_RECORDS = re.compile(r"""\[?\s*\{\s*["'](?!choices)[^"']*["']:|\[\s*\[[^\]]*,""")
_UNIT = r"[(\[].*[)\]]|-+"  # in brackets, or a dash for none
_NUMBER = r"[+\-]?\d*[.,]?\d+([eE][+\-]?\d+)?"


def list_cells(column: Cells, row_count: int = MAX_SAMPLE_ROWS) -> list[str]:
    """List the non-missing cells among the first `row_count` of `column`, as stripped text."""
    if isinstance(column, list):
        return column[:row_count]
    head = column.iloc[:row_count] if len(column) > row_count else column
    cells = map(str.strip, to_arrow(to_text(head)).to_pylist())
    return [cell for cell in cells if cell and cell not in UNAMBIGUOUS_MISSING_MARKERS]


def sample_non_empty_cells(column: pd.Series) -> pd.Series:
    """Return the non-missing cells among the first `MAX_SAMPLE_ROWS` of `column`, as text."""
    return pd.Series(list_cells(column), dtype=TEXT_DTYPE)


def _is_mostly_matching(cells: Collection[str], pattern: str) -> bool:
    counts = {cell: count for cell, count in Counter(cells).items() if cell not in MISSING_MARKERS}
    return (
        sum(map(counts.__getitem__, filter(re.compile(pattern).fullmatch, counts)))
        >= 0.9 * sum(counts.values())
        > 0
    )


def is_timestamp(column: Cells) -> bool:
    """Return whether at least 90% of the first non-empty cells of `column` are timestamps."""
    return _is_mostly_matching(list_cells(column, 200), _TIMESTAMP)


def is_numeric(column: Cells) -> bool:
    """Return whether at least 90% of the first cells of `column` are numbers, ignoring missing values."""
    return _is_mostly_matching(list_cells(column, 200), _NUMBER)


@lru_cache(2**12)
def parse_number(cell: str) -> float:
    """Parse `cell`, with a decimal point or comma. Return NaN if it is not a number."""
    return float(cell.replace(",", ".")) if re.fullmatch(_NUMBER, cell) else np.nan


def has_decimals(column: Cells) -> bool:
    """Return whether `column` is numeric, and one of its first cells has a nonzero fractional part."""
    cells = list_cells(column, 200)
    return _is_mostly_matching(cells, _NUMBER) and bool(re.search(r"[.,]\d*[1-9]", " ".join(cells)))


def is_prose(column: Cells) -> bool:
    """Return whether the first non-empty cells of `column` average `MIN_PROSE_WORDS` words or over 40 characters."""
    cells = list_cells(column, 200)
    text = " ".join(cells)
    return bool(cells) and (len(text.split()) >= MIN_PROSE_WORDS * len(cells) or len(text) > 41 * len(cells))


def is_link(column: Cells) -> bool:
    """Return whether at least 90% of the first non-empty cells of `column` are URLs or file names."""
    return _is_mostly_matching(list_cells(column, 200), r"\w+://.*|.*\.[A-Za-z]\w{2,3}")


def is_checkbox(column: Cells, *, is_stated: bool = False) -> bool:
    """Return whether `column` holds only check marks and their opposites; if `is_stated`, also yes and no."""
    marks = {*CHECK_MARKS, "false", "0", "0.0", "off", "unchecked", "no"} - (
        set() if is_stated else {"yes", "no"}
    )
    return {cell.lower() for cell in set(list_cells(column))} <= marks


def is_unique_key(column: pd.Series) -> bool:
    """Return whether `column` has no duplicates. A sample is tested first, which is enough for most columns."""
    return len(column) > 2 and all(to_text(part).is_unique for part in (column[:MAX_SAMPLE_ROWS], column))


def is_free_text(column: Cells) -> bool:
    """Return whether `column` has texts that rarely repeat, unlike classes, numbers and lists."""
    if is_numeric(column):
        return False
    cells = [
        cell.strip("[]")
        for cell, count in Counter(list_cells(column)).items()
        if not cell.startswith(("{", "[{", "[["))
        for _ in range(min(count, 2))  # two copies show that its parts repeat
    ]
    if len(distinct := list(dict.fromkeys(cells))) < 3 or is_numeric(distinct):
        return False
    parts = Counter(re.split(r"\s*[|;#,]\s*", ",".join(cells)))
    singleton_proportion = sum(count == 1 for count in parts.values()) / len(parts)
    return singleton_proportion > 0.5 and (
        len(parts) > 20 or (singleton_proportion > 0.8 and is_prose(distinct))
    )


def has_records(column: Cells) -> bool:
    """Return whether one of the first cells of `column` holds JSON objects, other than choices, or nested lists."""
    return any(map(_RECORDS.match, list_cells(column, 200)))


def is_possible_answer_column(name: str, column: Cells) -> bool:
    """Return whether `column`, called `name`, is not metadata, empty, timestamps, records or free text."""
    return not (
        is_metadata_name(name)
        or not list_cells(column)
        or is_timestamp(column)
        or has_records(column)
        or is_free_text(column)
    )


def detect_units_row(frame: pd.DataFrame) -> Literal["yes", "maybe", "no"]:
    """Detect whether the first row of `frame` holds units: it has only words, and none of them recurs below.

    Words above numbers could also be an unusual vote ("maybe"), unless the row lacks the id that all others have.
    """
    if len(frame) < MIN_UNITS_DETECTION_ROWS:
        return "no"
    first = {name: text for name, cell in frame.iloc[0].items() if (text := format_cell(cell).strip())}
    if not first or any(re.fullmatch(_NUMBER, text) for text in first.values()):
        return "no"
    other_cells = {name: sample_non_empty_cells(frame[name][1:]) for name in first}
    if any((other_cells[name] == text).any() for name, text in first.items()):
        return "no"
    if all(re.fullmatch(_UNIT, text) for text in first.values()):
        return "no" if any(cells.str.fullmatch(_UNIT).any() for cells in other_cells.values()) else "yes"
    if not any(len(cells) and cells.str.fullmatch(_NUMBER).all() for cells in other_cells.values()):
        return "no"
    lacks_id = frame.columns[0] not in first and (to_text(frame.iloc[1:, 0]) != "").all()
    return "yes" if lacks_id else "maybe"


def count_distinct(*columns: pd.Series) -> int:
    """Count the distinct combinations of cells in `columns`."""
    codes, values = factorize_text(to_text(columns[0]))
    for column in columns[1:]:
        column_codes, column_values = factorize_text(to_text(column))
        codes, values = pd.factorize(codes.astype(np.int64) * len(column_values) + column_codes)
    return len(values)


def is_varying_within(column: pd.Series, *groups: pd.Series) -> bool:
    """Return whether `column` has several values within some combination of `groups`."""
    return count_distinct(column, *groups) > count_distinct(*groups)


def is_repeated_across(column: pd.Series, annotators: pd.Series) -> bool:
    """Return whether `column` is like an item id: several `annotators` answer each value, and each only once."""
    is_repeated = (to_text(column) != "").all() and 1 < count_distinct(column) <= 0.8 * len(column)
    return bool(is_repeated and count_distinct(column, annotators) >= 0.98 * len(column))


def sample_item_rows(frame: pd.DataFrame, key: str) -> pd.DataFrame:
    """Sample `frame` by the column `key`, keeping all rows of each sampled value in any row order."""
    if len(frame) <= MAX_SAMPLE_ROWS:
        return frame
    rows: IntArray = np.flatnonzero(frame[key].isin(frame[key][: MAX_SAMPLE_ROWS // 10]))
    return frame.iloc[rows[: 4 * MAX_SAMPLE_ROWS]]


@lru_cache(2**14)
def normalize_answer(cell: str) -> str:
    """Normalize `cell` as a label. True and false become 1 and 0, and a missing value becomes ""."""
    label = "" if cell.strip() in MISSING_MARKERS else normalize_label(cell)
    return {"true": "1", "false": "0"}.get(label, label)


def count_labels(column: Cells) -> Counter[str]:
    """Count each normalized class in a sample of `column`, alone or within a label set."""
    words = Counter[str]()
    for cell, count in Counter(list_cells(column)).items():
        for part in _LABEL_SEPARATOR.split(cell.strip("[]'\"")):
            words[normalize_answer(part)] += count
    del words[""]
    return words


def has_same_answers(first: Cells, second: Cells) -> bool:
    """Return whether most cells of each of the columns `first` and `second` also occur in the other."""
    return min(_compute_overlap(count_labels(first), count_labels(second))) >= 0.8


def _compute_overlap(first: Counter[str], second: Counter[str]) -> list[float]:
    common = first.keys() & second.keys()
    return [sum(words[word] for word in common) / max(words.total(), 1) for words in (first, second)]


def has_shared_answers(first: Counter[str], second: Counter[str]) -> bool:
    """Return whether the label counts `first` and `second` overlap, or are numbers in a similar range."""
    if not all(_is_mostly_matching(list(words)[:200], _NUMBER) for words in (first, second)):
        return max(_compute_overlap(first, second)) >= 0.5
    samples = [
        sorted(parse_number(word) for word in words if re.fullmatch(_NUMBER, word))
        for words in (first, second)
    ]
    low, high = np.transpose(
        [(sample[len(sample) // 20], sample[-1 - len(sample) // 20]) for sample in samples]
    )
    is_short_scale = high.max() - low.min() <= 10 and all(word.isdigit() for word in (*first, *second))
    return bool(is_short_scale or min(high) - max(low) >= (max(high) - min(low)) / 5)


def group_columns_by_answers(columns: Sequence[Cells]) -> list[list[int]]:
    """Group the indices of `columns` by `has_shared_answers`."""
    groups: list[tuple[Counter[str], list[int]]] = []
    for index, words in enumerate(map(count_labels, columns)):
        matching_groups = [group for group in groups if has_shared_answers(group[0], words)]
        groups = [group for group in groups if not any(group is other for other in matching_groups)]
        members, *others = [group for _, group in matching_groups] + [[index]]
        members.extend(chain.from_iterable(others))
        groups.append((sum((counts for counts, _ in matching_groups), words), members))
    return sorted(sorted(members) for _, members in groups)


def hash_email_domains(annotators: pd.Series) -> pd.Series:
    """Replace the domain of each email address in `annotators` by a short hash, which keeps equal names distinct."""

    def hash_domain(address: re.Match[str]) -> str:
        return "-" + hashlib.sha256(address[0].encode()).hexdigest()[:4]

    if not annotators.str.contains("@", regex=False).any():
        return annotators
    return annotators.map({name: re.sub(r"@[\w.-]+", hash_domain, name) for name in annotators.unique()})
