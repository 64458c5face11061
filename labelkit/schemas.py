"""pandera schemas for the input and output tables.

Each takes the table as a file holds it, or with its ids in the index, as results do. Ids and labels may have any
type. Further columns are allowed, and no value is converted.

Attributes:
    votes: A row per vote: item, annotator and label. A row without a label is no vote.
    gold: Gold labels: item and label.
    curated: Labels to train on: item, label and perhaps certainty.
    items: An audit's verdict on each item.
    annotators: An audit's verdict on each annotator.

Examples:
    >>> import pandas as pd, labelkit as lk
    >>> table = pd.DataFrame({"item": ["a", "b"], "label": ["oak", "elm"], "certainty": [0.9, 0.6]})
    >>> lk.schemas.curated.validate(table).shape
    (2, 3)
"""

from collections.abc import Callable
from functools import partial

import pandas as pd
from pandera.pandas import Check, Column, DataFrameSchema, Parser

__all__ = ["annotators", "curated", "gold", "items", "votes"]


def _build_check(predicate: Callable[..., pd.Series], problem: str, remedy: str) -> Check:
    """Build a check whose `problem` and `remedy` become the message of labelkit's `InputError`."""
    return Check(predicate, error=problem, description=remedy, ignore_na=False)


def _is_present_if_labelled(role: str, table: pd.DataFrame) -> pd.Series:
    return table[role].notna() | table["label"].isna() | (table["label"].astype(str).str.strip() == "")


def _has_one_label(table: pd.DataFrame) -> pd.Series:
    answers = table[["item", "label"]]
    is_new_label = answers["label"].notna() & ~answers.duplicated()
    return ~(is_new_label & answers.assign(label=is_new_label).duplicated())


def _is_proportion(values: pd.Series) -> pd.Series:
    """Test for missing values or [0, 1], with a tolerance for rounding in sums of probabilities."""
    return values.isna() | pd.to_numeric(values, errors="coerce").between(0, 1 + 1e-9)


def _build_proportion_column(name: str, *, required: bool = True) -> Column:
    check = _build_check(
        _is_proportion, f"The {name} is not a number from 0 to 1", "Give a probability, not a percentage."
    )
    return Column(checks=check, nullable=True, required=required)


def _reset_id_index(id_column: str, table: pd.DataFrame) -> pd.DataFrame:
    return table.reset_index() if table.index.name == id_column and id_column not in table else table


def _build_schema(name: str, columns: dict[str, Column], *checks: Check) -> DataFrameSchema:
    parser = Parser(partial(_reset_id_index, next(iter(columns))))
    return DataFrameSchema(columns, list(checks), parser, name=name)


def _build_required_id_check(role: str) -> Check:
    predicate = partial(_is_present_if_labelled, role)
    return _build_check(predicate, f"The {role} is empty", "Fill it in, or remove the label there.")


_NULLABLE_COLUMN = Column(nullable=True)
_RATE_COLUMNS = [f"{rate}{end}" for rate in ("quality", "accuracy") for end in ("", "_low", "_high")]

votes = _build_schema(
    "votes",
    {"item": _NULLABLE_COLUMN, "annotator": _NULLABLE_COLUMN, "label": _NULLABLE_COLUMN},
    _build_required_id_check("item"),
    _build_required_id_check("annotator"),
)

gold = _build_schema(
    "gold",
    {"item": _NULLABLE_COLUMN, "label": _NULLABLE_COLUMN},
    _build_check(
        _has_one_label, "The gold labels have more than one row for an item, and differ", "Keep one of them."
    ),
)

curated = _build_schema(
    "curated",
    {
        "item": Column(),
        "label": _NULLABLE_COLUMN,
        "certainty": _build_proportion_column("certainty", required=False),
    },
)

items = _build_schema(
    "items",
    {
        "item": Column(unique=True),
        "label": Column(),
        "certainty": _build_proportion_column("certainty"),
        "votes": Column(int, Check.ge(1)),
        "flagged": Column(bool),
        "suggested": _NULLABLE_COLUMN,
        "tied": Column(bool),
        "gold": Column(bool, required=False),
    },
)

annotators = _build_schema(
    "annotators",
    {
        "annotator": Column(unique=True),
        **{name: _build_proportion_column(name) for name in (*_RATE_COLUMNS, "agreement")},
        "votes": Column(int, Check.ge(1)),
        "gold_accuracy": _build_proportion_column("gold_accuracy", required=False),
        "gold_votes": Column(int, Check.ge(0), required=False),
        "verified": Column(bool, required=False),
        "worst_class": _NULLABLE_COLUMN,
        "verdict": Column(checks=Check.isin(["good", "weak", "spammer", "adversarial", "unknown"])),
        "reason": Column(),
        "trend": Column(
            checks=Check.isin(["better", "worse", "steady", "unclear"]), nullable=True, required=False
        ),
    },
)
