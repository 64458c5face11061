"""The diagnostics that are fast enough to run with every audit and cleaning."""

from dataclasses import dataclass
from typing import Any

import pandas as pd
from scipy import sparse

from labelkit.core.errors import InputError, format_count
from labelkit.core.progress import report_progress
from labelkit.core.seeds import RandomState
from labelkit.data.alignment import Features, align_features

MAX_ROWS = 200_000
REPORTED_NEIGHBOR_COUNT = 3
MAX_SLICE_COLUMNS = 100  # wider tables are embeddings or pixels, whose slices are not interpretable

TOO_MANY_ROWS_NOTE = (
    f"Above {MAX_ROWS:,} items, duplicates, outliers and slices are not checked automatically. Call "
    "find_duplicates, find_outliers or find_slices."
)
LOW_CARDINALITY_NOTE = "The features have too few distinct values to detect duplicates, so none are reported."


@dataclass(frozen=True, eq=False, repr=False)
class Checks:
    """The result of `run_checks`.

    Attributes:
        duplicates: As from `find_duplicates`, for the items that have a duplicate.
        outliers: The `score` of the items that `find_outliers` flags.
        slices: As from `find_slices`.
    """

    duplicates: pd.DataFrame
    outliers: pd.DataFrame
    slices: pd.DataFrame
    _neighbor_indices: pd.DataFrame | None = None  # by item, the indices of the nearest items; -1 for none
    _slice_items: tuple[pd.Index, ...] = ()  # the items of each slice, by descending error

    @property
    def summary(self) -> dict[str, Any]:
        """The entries for summary.json."""
        return {
            "duplicates": len(self.duplicates),
            "duplicate_groups": self.duplicates["group"].nunique(),
            "conflicting_groups": self.duplicates.loc[self.duplicates["conflict"], "group"].nunique(),
            "outliers": len(self.outliers),
            "slices": self.slices.drop(columns="conditions").to_dict("records"),
        }

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        """The output tables, by file name."""
        return {"duplicates": self.duplicates, "outliers": self.outliers}

    def __repr__(self) -> str:
        counts = {"duplicate": self.duplicates, "outlier": self.outliers, "slice": self.slices}
        return f"Checks({', '.join(format_count(len(table), noun) for noun, table in counts.items())})"


@report_progress("Checking the data")
def run_checks(
    features: Features, labels: pd.Series, errors: pd.Series, all_items: pd.Index, random_state: RandomState
) -> tuple[Checks | None, list[str]]:
    """Find duplicates, outliers and slices with high error.

    Args:
        features: The item features, or None to skip the checks.
        labels: The label of each item to check.
        errors: The error probability or loss of each item, in the order of `labels`.
        all_items: The ids of all items, for aligning `features` without an index.
        random_state: The seed of the slice search.

    Returns:
        The result, or None if the checks were skipped; and notes on what was skipped.
    """
    if features is None:
        return None, []
    if len(labels) > MAX_ROWS:
        return None, [TOO_MANY_ROWS_NOTE]
    # These load scikit-learn, which an audit of votes alone does not need.
    from labelkit.diagnostics.duplicates import build_duplicate_table
    from labelkit.diagnostics.neighbors import NeighborIndex
    from labelkit.diagnostics.outliers import build_outlier_table
    from labelkit.diagnostics.slices import SLICE_COLUMNS, find_slices, rank_slice_rows
    from labelkit.models.columns import drop_embedding_columns

    table, items = align_features(features, labels.index, all_items), labels.index.rename("item")
    try:
        index = NeighborIndex.from_features(table)
    except InputError as error:
        return None, [f"Duplicates, outliers and slices were not checked. {error}"]
    duplicates = build_duplicate_table(index, labels.to_numpy()).set_axis(items).dropna(subset="group")
    outliers = build_outlier_table(index).set_axis(items).query("flagged")[["score"]]
    outliers = outliers.sort_values("score", ascending=False)
    table, slices = drop_embedding_columns(table), pd.DataFrame(columns=SLICE_COLUMNS)
    if not sparse.issparse(table) and 0 < table.shape[1] <= MAX_SLICE_COLUMNS:
        slices = find_slices(table, errors.to_numpy(), random_state)
    members = tuple(items[rank_slice_rows(table, errors.to_numpy(), each)] for each in slices["conditions"])
    if index.is_low_cardinality:
        return Checks(duplicates.iloc[:0], outliers, slices, None, members), [LOW_CARDINALITY_NOTE]
    neighbors = pd.DataFrame(index.find_nearest_rows(REPORTED_NEIGHBOR_COUNT), items)
    return Checks(duplicates.sort_values("group", kind="stable"), outliers, slices, neighbors, members), []
