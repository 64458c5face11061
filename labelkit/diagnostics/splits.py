"""Train-test splits without leakage."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from labelkit.core.arrays import BoolArray, FloatArray, IntArray
from labelkit.core.errors import InputError
from labelkit.core.progress import report_progress
from labelkit.core.seeds import RandomState, create_generator
from labelkit.data.alignment import Features, align_groups, align_values, to_features
from labelkit.data.tables import to_pandas
from labelkit.diagnostics.duplicates import assign_near_duplicate_groups
from labelkit.diagnostics.neighbors import NeighborIndex
from labelkit.encoders.features import EncoderName, add_embeddings
from labelkit.models.dates import infer_dayfirst, parse_dates
from labelkit.models.folds import merge_groups


@dataclass(frozen=True, eq=False, repr=False)
class Split:
    """The result of `split`.

    Attributes:
        train: The ids of the items to train on.
        test: The ids of the items to test on.
        left_out: The ids of the items that would leak on either side. Only a split by time has any.
    """

    train: pd.Index
    test: pd.Index
    left_out: pd.Index

    def __repr__(self) -> str:
        return f"Split({len(self.train):,} train, {len(self.test):,} test, {len(self.left_out):,} left out)"


@report_progress("Splitting")
def split(
    features: Features,
    test_size: float = 0.2,
    *,
    labels: Any = None,
    groups: Any = None,
    time: Any = None,
    encoder: EncoderName = None,
    random_state: RandomState = 0,
) -> Split:
    """Split the items so that exact and near duplicates are never on both sides.

    Identical rows are not duplicates if the columns have so few values that they often match by chance.

    Args:
        features: A row per item.
        test_size: The proportion of the items to test on.
        labels: Each class is split in that proportion, and is on both sides if it can be.
        groups: Values, or the name of a column. Items that share one stay on one side.
        time: Dates or numbers, or the name of a column. The latest items are tested, so it takes no `labels`.
            A late row whose duplicate or group is in training would leak on either side, and is left out.
        encoder: Embeds the texts and images, as in `embed`.
        random_state: The seed.

    Returns:
        The item ids on each side.

    Examples:
        >>> import labelkit as lk, sklearn.datasets
        >>> X, y = sklearn.datasets.load_iris(return_X_y=True)
        >>> parts = lk.split(X, 0.2, labels=y)
        >>> len(parts.train), len(parts.test)
        (120, 30)
    """
    if not 0 < test_size < 1:
        raise InputError(f"test_size must be between 0 and 1; got {test_size}.")
    if labels is not None and time is not None:
        raise InputError("A split by time tests the latest items, whatever their labels. Leave out `labels`.")
    features = to_pandas(features)
    groups, time = (
        _get_column(features, value) if isinstance(value, str) else value for value in (groups, time)
    )
    index = NeighborIndex.from_features(add_embeddings(features, encoder))
    items = index.items
    duplicate_groups = (
        np.arange(len(items)) if index.is_low_cardinality else assign_near_duplicate_groups(index)
    )
    group_codes = np.unique(
        merge_groups(duplicate_groups, align_groups(groups, items, items)), return_inverse=True
    )[1]
    if time is None:
        codes = align_groups(labels, items, items, "labels")
        classes = np.zeros(len(items), dtype=np.int64) if codes is None else codes + 1
        is_test = _select_stratified_test_rows(
            group_codes, classes, test_size, create_generator(random_state)
        )
        is_train = ~is_test
    else:
        ranks = _rank_times(align_values(time, items, items, "times"))
        is_train = ranks <= np.quantile(ranks, 1 - test_size, method="lower")
        is_test = ~np.isin(group_codes, group_codes[is_train])
    if not (is_train.any() and is_test.any()):
        raise InputError("The rows cannot be split: too many are duplicates, or share a group or a time.")
    return Split(items[is_train], items[is_test], items[~is_train & ~is_test])


def _get_column(features: Features, name: str) -> pd.Series:
    if name not in getattr(features, "columns", ()):
        raise InputError(f"The features have no column {name!r}.")
    return to_features(features)[name]


def _rank_times(times: pd.Series) -> FloatArray:
    if not pd.api.types.is_numeric_dtype(times):
        times = parse_dates(times, infer_dayfirst(times))
    if times.isna().any():
        raise InputError(f"{times.isna().sum():,} of the times are missing, or are not dates.")
    return np.asarray(times.rank(method="dense"))


def _select_stratified_test_rows(
    group_codes: IntArray, classes: IntArray, test_size: float, rng: np.random.Generator
) -> BoolArray:
    """Select whole groups, stratified by their rarest class. A class with two groups is on both sides."""
    rarity = np.bincount(classes).argsort(kind="stable").argsort()[classes]
    group_table = pd.DataFrame({"rarest": rarity}).groupby(group_codes)["rarest"].agg(["min", "size"])
    group_table = group_table.iloc[rng.permutation(len(group_table))]
    by_class = group_table.groupby("min")["size"]
    is_within_quota = by_class.cumsum() - group_table["size"] / 2 <= test_size * by_class.transform("sum")
    is_test = (is_within_quota | (by_class.cumcount() == 0)) & (by_class.cumcount(ascending=False) > 0)
    return np.asarray(is_test.sort_index().to_numpy()[group_codes])
