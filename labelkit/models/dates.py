"""Date parsing that never guesses whether 01/02/2024 is in January or February.

Every date feature is parsed here.
"""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Literal

import pandas as pd

from labelkit.core.errors import InputError, emit_warning, format_count, format_values

type DateOrder = Literal["day-first", "month-first"]

MAX_CONFLICT_PROPORTION = 0.1  # of rows in the other order; more suggest that the whole column is

# A version number such as 1.2.10 does not match.
_NUMERIC_DATE_PATTERN = r"^\s*(?!\d\.\d\d?\.\d\d?\s*$)(\d\d?)[-/.](\d\d?)[-/.](?:\d{4}|\d\d)(?!\d)"
_DATE_ORDER_HINT = (
    "Pass --date-order day-first or --date-order month-first. In Python, wrap the call in "
    '`with lk.assume_date_order("day-first")`, or convert the column with pandas.to_datetime.'
)
_assumed_order: ContextVar[DateOrder | None] = ContextVar("assumed_order", default=None)


@contextmanager
def assume_date_order(order: DateOrder | None) -> Iterator[None]:
    """State how to read dates such as 01/02/2024 inside the block, where their column does not show it.

    Args:
        order: "day-first" or "month-first". With None, the default, such a column raises `InputError`.

    Returns:
        A context manager.

    Examples:
        >>> import labelkit as lk, pandas as pd
        >>> table = pd.DataFrame({"date": ["01/03/2024", "02/01/2024"], "size": [1.5, 2.5]})
        >>> with lk.assume_date_order("day-first"):
        ...     lk.split(table, 0.5, time="date").test.tolist()
        [0]
    """
    if order not in (None, "day-first", "month-first"):
        raise InputError(f'order must be "day-first" or "month-first"; got {order!r}.')
    token = _assumed_order.set(order)
    try:
        yield
    finally:
        _assumed_order.reset(token)


def get_assumed_date_order() -> DateOrder | None:
    """Return the order of the enclosing `assume_date_order`."""
    return _assumed_order.get()


def parse_dates(column: pd.Series, dayfirst: bool | None) -> pd.Series:
    """Parse each cell of `column` independently, as UTC. `dayfirst` only affects ambiguous cells."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # about dayfirst, which does not apply to ISO dates
        iso = pd.to_datetime(column, errors="coerce", format="ISO8601", utc=True)
        rest = column.where(iso.isna())
        return iso.fillna(
            pd.to_datetime(rest, errors="coerce", format="mixed", dayfirst=bool(dayfirst), utc=True)
        )


def infer_dayfirst(column: pd.Series, fitted_dayfirst: bool | None = None) -> bool | None:
    """Determine whether the day precedes the month in a column of dates.

    Args:
        column: Dates as text or as datetimes.
        fitted_dayfirst: The order in the training data. Only `assume_date_order` overrides it.

    Returns:
        None if no cell has a numeric day and month before the year, as with ISO dates.

    Raises:
        InputError: The order matters, and is neither shown by the column, fitted nor assumed.
    """
    if pd.api.types.is_datetime64_any_dtype(column):
        return fitted_dayfirst
    counts = column.dropna().astype(str).value_counts(sort=False)
    fields = counts.index.to_series().astype(object).str.extract(_NUMERIC_DATE_PATTERN).astype(float)
    first, second = fields[0], fields[1]
    day_first, month_first = counts[(first > 12) & (second <= 12)], counts[(first <= 12) & (second > 12)]
    ambiguous = counts.index[(first <= 12) & (second <= 12) & (first != second)]
    assumed_order, subject = _assumed_order.get(), "The dates" + f" in {column.name!r}" * bool(column.name)

    if fitted_dayfirst is not None and assumed_order is None:
        conflicts = month_first if fitted_dayfirst else day_first
        if len(conflicts) and len(ambiguous):
            message = (
                f"{subject} were {'day' if fitted_dayfirst else 'month'}-first in training, but have the "
                f"other order in {format_count(int(conflicts.sum()), 'row')}: {format_values(conflicts.index, 3)}."
            )
            if conflicts.sum() > max(1, MAX_CONFLICT_PROPORTION * counts.sum()):
                raise InputError(f"{message} {_DATE_ORDER_HINT}")
            emit_warning(f"{message} The other rows were read as in training.")
        return fitted_dayfirst
    if day_first.empty != month_first.empty:
        return bool(month_first.empty)
    if assumed_order is not None:
        return assumed_order == "day-first" if first.notna().any() else None
    if len(ambiguous):
        raise InputError(
            f"{subject}, such as {ambiguous[0]!r}, could be day-first or month-first. {_DATE_ORDER_HINT}"
        )
    return None
