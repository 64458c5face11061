"""Dispatch the label columns of a table, with one label per row, to the codec of their kind."""

from dataclasses import dataclass
from typing import NamedTuple

import pandas as pd

from labelkit.core.errors import InputError, format_values
from labelkit.data.kinds import get_codecs
from labelkit.data.registry import DEFAULT_KIND, get_kind


@dataclass(frozen=True, eq=False, kw_only=True)
class LabelCells:
    """The unparsed label columns of a table.

    Attributes:
        frame: A row per item. Several columns hold one label together, such as a 0/1 column per class.
        is_stated: Whether the kind was stated. Otherwise the codec must check that the labels are of its kind.
        is_file: Whether the cells come from a file. Otherwise they are the user's Python values.
        typed: Whether the cells keep their types, as in Parquet and in memory.
        exact: Whether to keep spellings distinct that differ in case, whitespace or Unicode form.
        missing: The label that means "no label".
        has_class_columns: Whether probabilities for each class were given, which shows that integers are codes.
    """

    frame: pd.DataFrame
    is_stated: bool
    is_file: bool = False
    typed: bool = True
    exact: bool = True
    missing: str | None = None
    has_class_columns: bool = False


class ParsedLabels(NamedTuple):
    """One hashable label or a missing value per row, and notes on the parsing. `parse_label_cells` sets `kind`."""

    labels: pd.Series
    notes: tuple[str, ...] = ()
    kind: str = DEFAULT_KIND


def parse_label_cells(cells: LabelCells, kind: str | None) -> ParsedLabels | None:
    """Parse `cells` as `kind`, or as the detected kind for None. Return None if each row has one class."""
    for name, codec in get_codecs(kind).items():
        if get_kind(name).load_target and (parsed := codec.parse_label_columns(cells)) is not None:
            return parsed._replace(labels=parsed.labels.set_axis(cells.frame.index), kind=name)
    if cells.frame.shape[1] > 1:
        raise InputError(
            "Several label columns must hold 0 or 1 for each class of a label set; "
            f"got {format_values(cells.frame.columns)} with kind={kind!r}."
        )
    if kind is not None and not get_kind(kind).codec.is_categorical:  # its codec needs no parsing
        return ParsedLabels(cells.frame.iloc[:, 0], kind=kind)
    return None
