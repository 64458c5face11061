"""Slices with a high error rate, and sample weights that reduce the error in a slice."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.model_selection import KFold
from sklearn.pipeline import Pipeline

from labelkit.core.arrays import BoolArray, FloatArray, IntArray
from labelkit.core.errors import InputError, format_values
from labelkit.core.progress import report_progress
from labelkit.core.seeds import RandomState, create_generator
from labelkit.data.alignment import (
    Features,
    align_features,
    align_numbers,
    align_values,
    get_row_ids,
    take_rows,
    to_features,
)
from labelkit.diagnostics.conditions import Condition, bin_column, evaluate_conditions
from labelkit.diagnostics.config import DEFAULT_SLICE_CONFIG, SliceConfig
from labelkit.diagnostics.slice_search import BeamSearch
from labelkit.models.encoding import TableEncoder
from labelkit.models.estimators import fit_with_weights

MAX_SEARCH_ROWS = 50_000
MAX_LIFT_WEIGHT = 10  # relative to a row outside the slice
SLICE_COLUMNS = ["slice", "size", "error", "p_value", "confirmed_error", "error_elsewhere", "conditions"]


@report_progress("Finding slices")
def find_slices(
    table: Features, errors: Any, random_state: RandomState = 0, *, config: SliceConfig = DEFAULT_SLICE_CONFIG
) -> pd.DataFrame:
    """Find conjunctions of up to three conditions under which errors are high.

    Half of the rows are searched, and the others confirm. Each slice must be significant on the rows that no
    earlier slice covers, so that none repeats another.

    Args:
        table: The columns to describe slices by. Text and id columns are ignored.
        errors: Per row, whether it is wrong, or any loss. Rows without a value are left out.
        random_state: The seed for the halves.
        config: The search limits and significance level.

    Returns:
        A row per significant slice, the strongest first: `slice` as text, its `size` in rows, its mean `error`,
        `p_value` corrected for the slices tried, `confirmed_error` on the unsearched rows, `error_elsewhere`,
        and `conditions`.

    Examples:
        >>> import pandas as pd, labelkit as lk
        >>> table = pd.DataFrame({"site": list("ABCD") * 100})
        >>> lk.find_slices(table, errors=table["site"] == "B")["slice"].tolist()
        ['site = B']
    """
    frame = _convert_to_frame(table)
    values = align_numbers(errors, get_row_ids(frame), "errors")
    shuffled = create_generator(random_state).permutation(np.flatnonzero(np.isfinite(values)))
    searched, held_out = np.split(shuffled, [min(len(shuffled) // 2, MAX_SEARCH_ROWS)])
    has_enough_rows = len(searched) >= 2 * config.min_rows
    candidates = _search_slices(frame.iloc[searched], values[searched], config) if has_enough_rows else []

    rows, uncovered = [], np.zeros(len(frame), dtype=bool)
    uncovered[held_out] = True
    for conditions in candidates:
        inside = evaluate_conditions(conditions, frame) & np.isfinite(values)
        p_value = len(candidates) * _compute_p_value(values[uncovered], inside[uncovered])
        if p_value < config.significance_level:
            confirmed = values[held_out][inside[held_out]].mean()
            text = " and ".join(map(str, conditions))
            error, elsewhere = values[inside].mean(), np.nanmean(values[~inside])
            rows.append((text, int(inside.sum()), error, p_value, confirmed, elsewhere, conditions))
            uncovered &= ~inside
    return pd.DataFrame(rows, columns=SLICE_COLUMNS)


def rank_slice_rows(table: Features, errors: Any, conditions: tuple[Condition, ...]) -> IntArray:
    """Return the indices of the rows of `table` that meet `conditions` and have an error, by descending `errors`."""
    values = np.asarray(errors, np.float64)
    rows = np.flatnonzero(evaluate_conditions(conditions, _convert_to_frame(table)) & np.isfinite(values))
    return rows[np.argsort(-values[rows], kind="stable")]


def _convert_to_frame(table: Features) -> pd.DataFrame:
    table = to_features(table)
    if not isinstance(table, pd.DataFrame | np.ndarray):
        raise InputError("Slices need a table with named columns, or a dense array.")
    return table if isinstance(table, pd.DataFrame) else pd.DataFrame(table).add_prefix("x")


def _search_slices(
    frame: pd.DataFrame, errors: FloatArray, config: SliceConfig
) -> list[tuple[Condition, ...]]:
    columns = [binned for _, column in frame.items() if (binned := bin_column(column)) is not None]
    rows, min_size = np.arange(len(frame)), max(config.min_rows, int(config.min_proportion * len(frame)))
    conjunctions: list[tuple[Condition, ...]] = []
    while len(conjunctions) < config.max_slice_count and len(rows) >= 2 * min_size:
        search = BeamSearch(columns, errors, rows, min_size, config)
        best = search.find_best_conjunction()
        if best is None or best.score < config.condition_penalty * (2 if conjunctions else 1):
            break
        conjunctions.append(
            tuple(columns[column].conditions[condition] for column, condition in sorted(best.conjunction))
        )
        rows = np.setdiff1d(rows, search.select_rows(best.conjunction), assume_unique=True)
    return conjunctions


def _compute_p_value(errors: FloatArray, inside: BoolArray) -> float:
    """Compute the one-sided permutation p-value of the mean of `errors[inside]`.

    It is exact for `errors` of 0 and 1, and otherwise approximated.
    """
    inside_count = int(inside.sum())
    if inside_count < 2 or inside_count > len(errors) - 2 or not errors.var():
        return 1.0
    if ((errors == 0) | (errors == 1)).all():
        return float(stats.hypergeom.sf(errors[inside].sum() - 1, len(errors), errors.sum(), inside_count))
    # Losses are skewed, so match the first three moments of a random slice's mean (Pearson III).
    proportion = inside_count / len(errors)
    size = inside_count / (1 - proportion)
    z = (errors[inside].mean() - errors.mean()) / errors.std() * np.sqrt(size)
    skew = stats.skew(errors) * (1 - 2 * proportion) / np.sqrt(inside_count * (1 - proportion))
    return float(stats.pearson3.sf(z, max(skew, 0)))


@dataclass(frozen=True, eq=False, repr=False)
class Lift:
    """The result of `lift_slice`.

    Attributes:
        weights: Sample weights by item, with a mean of 1.
        errors: The cross-validated error before and after, in the slice, in the rest and in all.
    """

    weights: pd.Series
    errors: pd.DataFrame

    def __repr__(self) -> str:
        changes = (f"{name} {before:.1%} to {after:.1%}" for name, before, after in self.errors.itertuples())
        return f"Lift(error: {', '.join(changes)})"


@report_progress("Refitting for the slice")
def lift_slice(
    classifier: Any, features: Features, labels: Any, weak_slice: pd.Series, table: Features = None
) -> Lift:
    """Upweight a slice to at most half of the total weight, by at most 10×, and cross-validate the effect.

    Args:
        classifier: A scikit-learn classifier or pipeline that takes sample weights.
        features: Its input. For a bare classifier, categories, dates, text and missing values are encoded.
        labels: A label per item.
        weak_slice: A row of the result of `find_slices`.
        table: The table that the slice describes, if that is not `features`.

    Returns:
        The weights, and the errors with and without them.

    Examples:
        >>> import pandas as pd, labelkit as lk, sklearn.tree
        >>> table = pd.DataFrame({"site": list("ABCD") * 100})
        >>> weak = lk.find_slices(table, errors=table["site"] == "B").iloc[0]
        >>> lift = lk.lift_slice(sklearn.tree.DecisionTreeClassifier(), table, [0, 1, 0, 0] * 100, weak)
        >>> lift.weights[:3].round(2).tolist()
        [0.67, 2.0, 0.67]
    """
    features = to_features(features)
    items = get_row_ids(features)
    frame = _convert_to_frame(features if table is None else align_features(table, items, items))
    labels = np.asarray(align_values(labels, items, items, "labels"))
    if missing_columns := [c.column for c in weak_slice["conditions"] if c.column not in frame]:
        raise InputError(
            f"The slice is about {format_values(missing_columns)}. Pass the table that has them as `table`."
        )
    inside = evaluate_conditions(weak_slice["conditions"], frame)
    if not isinstance(classifier, Pipeline):
        encoder = TableEncoder.fit(features)
        if encoder.get_column_names("category", "date", "text", "id") or any(encoder.has_missing):
            features = encoder.transform(features).to_matrix()
    if not inside.any() or inside.all():
        raise InputError("There must be rows both inside and outside the slice.")
    weights = np.where(inside, np.clip((~inside).sum() / inside.sum(), 1, MAX_LIFT_WEIGHT), 1.0)
    weights /= weights.mean()
    row_errors = pd.DataFrame(0.0, np.where(inside, "slice", "rest"), ["before", "after"])
    for train, test in KFold(5, shuffle=True, random_state=0).split(labels):
        for column, weight in enumerate([np.ones(len(train)), weights[train]]):
            model = fit_with_weights(
                classifier, take_rows(features, train), labels[train], weight, required=True
            )
            is_wrong = model.predict(take_rows(features, test)) != labels[test]
            row_errors.iloc[test, column] = is_wrong.astype(float)
    errors = pd.concat(
        [row_errors.groupby(level=0).mean().loc[["slice", "rest"]], row_errors.mean().to_frame("all").T]
    )
    return Lift(pd.Series(weights, items, name="weight"), errors)
