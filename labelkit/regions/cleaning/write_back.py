"""Write cleaned regions into the long table that they came from, in its notation."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from labelkit.core.arrays import IntArray
from labelkit.io.parsing.cells import to_text
from labelkit.regions.array import align_classes
from labelkit.regions.cells import parse_cells
from labelkit.regions.geometry import sort_edges
from labelkit.regions.matching import match_regions
from labelkit.regions.table import DEFAULT_CLASS

if TYPE_CHECKING:
    from labelkit.regions.cleaning.tables import LabelledRegions


def apply_region_actions(
    labelling: LabelledRegions, actions: pd.DataFrame, weight_column: str | None
) -> pd.DataFrame:
    """Apply `actions`, which is `Cleaned.table`, to the raw table, with any weights in `weight_column`.

    A corrected region keeps its other columns, and a new one gets those that are constant in its item.
    """
    changed = np.flatnonzero(actions["action"] == "relabel")
    table, positions = labelling.raw_table, np.flatnonzero(~np.isin(labelling.item_rows, changed))
    if len(changed):
        new_rows, new_positions = _build_changed_rows(labelling, changed, actions["label"].iloc[changed])
        unchanged, positions = table.iloc[positions], np.append(positions, new_positions)
        table = _concat_rows(unchanged, new_rows).iloc[np.argsort(positions, kind="stable")]
        table, positions = table.reset_index(drop=True), np.sort(positions)
    item_rows = labelling.item_rows[positions]
    if weight_column is not None:
        table = table.assign(**{weight_column: np.append(actions["weight"], np.nan)[item_rows]})
    return table[np.append(actions["kept"].to_numpy(bool), True)[item_rows]]


def _build_changed_rows(
    labelling: LabelledRegions, changed: IntArray, cells: pd.Series
) -> tuple[pd.DataFrame, IntArray]:
    """Build the rows of the items `changed` from their new `cells`, and the raw row that each one follows."""
    raw, geometry = labelling.raw_table, labelling.regions.geometry
    old, new = align_classes(labelling.regions.take_rows(changed), parse_cells(cells, geometry))
    # A reversed region has no IoU with its repaired form until its edges are sorted.
    matches = match_regions(new, replace(old, coordinates=geometry.from_edges(sort_edges(old.edges))))
    first_rows = labelling.first_rows[changed]
    positions = np.append(first_rows[new.rows], first_rows[new.counts == 0])
    positions[matches.first] = labelling.source_rows[labelling.regions.find_region_indices(changed)][
        matches.second
    ]
    rows = raw.iloc[positions].astype(object).reset_index(drop=True)
    is_text = labelling.dialect is not None
    keep = [*labelling.columns.items, *labelling.item_columns]
    rows.loc[~rows.index.isin(matches.first), [name for name in raw if name not in keep]] = (
        "" if is_text else None
    )

    is_moved, is_relabelled = np.ones((2, new.region_count), dtype=bool)
    is_moved[matches.first] = (new.coordinates[matches.first] != old.coordinates[matches.second]).any(axis=1)
    is_relabelled[matches.first] = new.labels[matches.first] != old.labels[matches.second]
    names, are_edges = labelling.columns.coordinates
    for name, values in zip(
        names, (new.edges.round(9) if are_edges else new.coordinates)[is_moved].T, strict=True
    ):
        rows.loc[np.flatnonzero(is_moved), name] = _format_numbers(values, raw[name])
    if labelling.columns.label is not None:
        labels = pd.Series(new.classes.take(new.labels[is_relabelled]), dtype=object).mask(
            lambda names: names == DEFAULT_CLASS
        )
        rows.loc[np.flatnonzero(is_relabelled), labelling.columns.label] = (
            to_text(labels) if is_text else labels
        ).to_numpy(object)
    return rows, positions


def _format_numbers(values: np.ndarray, column: pd.Series) -> np.ndarray:
    """Return `values` as objects, in the notation of `column`."""
    if pd.api.types.is_numeric_dtype(column):
        return values.astype(object)
    texts = to_text(pd.Series(values))
    has_commas = to_text(column).str.contains(",", regex=False).any()
    return np.asarray(texts.str.replace(".", ",", regex=False) if has_commas else texts, object)


def _concat_rows(rows: pd.DataFrame, new_rows: pd.DataFrame) -> pd.DataFrame:
    """Append `new_rows`, whose columns are objects, in the types of `rows` where those can hold the values."""
    columns = {}
    for name, column in rows.items():
        values = new_rows[name]
        if pd.api.types.is_numeric_dtype(column):
            values = pd.to_numeric(values)
            is_integer = column.dtype.kind in "iu" and (values.dropna() % 1 == 0).all()
            values = values.astype("Int64" if values.hasnans else column.dtype) if is_integer else values
        elif pd.api.types.is_string_dtype(column) and column.dtype != object:
            values = values.astype(column.dtype)
        columns[name] = pd.concat([column, values], ignore_index=True) if len(column) else values
    return pd.DataFrame(columns)
