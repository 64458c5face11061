"""Scoring predicted label sets: metrics, paired differences, and the correction by gold labels."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from labelkit.core.arrays import EPSILON, BoolArray, FloatArray
from labelkit.core.errors import InputError, format_count, format_values
from labelkit.data.alignment import Features
from labelkit.data.codes import find_indices, merge_classes, to_index
from labelkit.data.gold import GoldLabels
from labelkit.data.labels import warn_similar_classes
from labelkit.data.protocols.scores import ComparableScores, build_difference_rows, mark_verified_metrics
from labelkit.data.scored_items import ScoredItems
from labelkit.io.item_tables.predictions import rename_class_columns
from labelkit.io.parsing.cells import format_label_set
from labelkit.kinds.multilabel.codec import convert_gold_to_sets
from labelkit.kinds.multilabel.label_columns import COLUMN_ORDER_KEY
from labelkit.kinds.multilabel.label_sets import build_indicator_matrix, collect_positive_classes
from labelkit.kinds.multilabel.metrics import RARE_CLASS_ITEM_COUNT, Estimate, compute_metrics, count_f1_terms
from labelkit.stats.means import correct_mean

PROBABILITY_THRESHOLD = 0.5


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class MultilabelScores(ComparableScores):
    """`truth` and `predicted` have a row for each of `scored.items`, and a column for each row of `by_class`."""

    scored: ScoredItems
    truth: BoolArray
    predicted: BoolArray
    estimates: dict[str, Estimate]

    def verify_metrics(self, gold: GoldLabels) -> Self:
        """Correct exact match, which is a mean, and micro F1, which is a ratio of two means."""
        known_sets = to_index([(name,) for name in self.by_class.index])
        scored, notes = self.scored.add_gold(gold, lambda labels: convert_gold_to_sets(labels, known_sets))
        scores = replace(
            self, scored=scored, random_check_count=scored.gold.size, notes=(*self.notes, *notes)
        )
        intervals = {
            name: scores._correct_mean(values).clip(0, 1) for name, values in scores._item_scores.items()
        }
        return replace(scores, metrics=mark_verified_metrics(self.metrics, intervals))

    def estimate_differences(self, other: Self, comparison_count: int) -> pd.DataFrame:
        rows = {
            name: each.estimate_difference(other.estimates[name], comparison_count)
            for name, each in self.estimates.items()
            if name in other.estimates
        }
        if self.random_check_count:
            for name, values in self._item_scores.items():
                rows[name] = self._correct_mean(values - other._item_scores[name], comparison_count, -1)
        return build_difference_rows({name: row.clip(-1, 1) for name, row in rows.items()}, self.loss_metrics)

    def build_spot_check(self, seed: int) -> pd.DataFrame:
        return self.scored.build_spot_check(seed, lambda names: format_label_set(names) or "[]")

    @cached_property
    def _item_scores(self) -> dict[str, FloatArray]:
        """By metric, scores whose mean it is. Row 0 is under the given labels, and row 1 under the gold labels."""
        classes = _merge_set_classes(self.by_class.index, self.scored.gold_labels)
        given, predicted = np.zeros((2, len(self.truth), len(classes)), dtype=bool)
        columns = find_indices(classes, self.by_class.index)
        given[:, columns], predicted[:, columns] = self.truth, self.predicted
        checked = given.copy()
        checked[self.scored.gold.codes >= 0] = _to_indicators(self.scored.gold_labels, classes)
        numerators, denominators = np.stack([count_f1_terms(each, predicted) for each in (given, checked)], 1)
        # Linearize the ratio at the corrected means of its terms.
        denominator = max(self._correct_mean(denominators)[0], EPSILON)
        f1 = min(self._correct_mean(numerators)[0] / denominator, 1)
        return {
            "micro_f1": f1 + (numerators - f1 * denominators) / denominator,
            "exact_match": 1.0 * np.stack([(each == predicted).all(axis=1) for each in (given, checked)]),
        }

    def _correct_mean(
        self, scores: FloatArray, comparison_count: int = 1, min_score: float = 0
    ) -> FloatArray:
        """Apply `correct_mean`. A score is assumed to lie in the observed range, widened to [`min_score`, 1]."""
        low, high = (
            np.full(scores.shape[1], end) for end in (min(scores.min(), min_score), max(scores.max(), 1))
        )
        return np.array(correct_mean(scores[0], scores[1], (low, high), self.scored.gold, comparison_count))


def score_predictions(
    predictions: pd.Series | pd.DataFrame, truth: pd.Series, features: Features, seed: int
) -> MultilabelScores:
    """Compute F1 and average precision. `errors` and the slices count each item's missing and extra classes."""
    scored = ScoredItems.from_truth(truth)
    true_classes = collect_positive_classes(to_index(scored.labels.unique()))
    if true_classes.empty:
        raise InputError("Every true label set is empty, so F1 is undefined.")
    table, notes = scored.align_predictions(predictions)
    sets, classes = None, true_classes
    if "label" in table:
        sets, table = _parse_predicted_sets(table["label"], true_classes), table.drop(columns="label")
        classes = _merge_set_classes(classes, sets)
    table = _name_class_columns(table, true_classes, truth.attrs.get(COLUMN_ORDER_KEY))
    probabilities = None
    if sets is None or table.columns.isin(true_classes).any():
        classes = merge_classes(classes, table.columns) if sets is None else classes
        probabilities, column_notes = _read_probabilities(table, classes, true_classes)
        notes += column_notes
    if sets is None:
        assert probabilities is not None
        predicted = probabilities >= PROBABILITY_THRESHOLD
        if (predicted == probabilities).all():  # an indicator matrix ranks nothing
            probabilities = None
        else:
            notes += (f"A class counts as predicted if its probability is at least {PROBABILITY_THRESHOLD}.",)
    else:
        predicted = _to_indicators(sets, classes)
    true_matrix = _to_indicators(scored.labels, classes)
    estimates, by_class = compute_metrics(true_matrix, predicted, probabilities)
    if len(rare := classes[by_class["items"].between(1, RARE_CLASS_ITEM_COUNT - 1)]):
        notes += (
            f"Fewer than {RARE_CLASS_ITEM_COUNT} test items have {format_values(rare)}, "
            "so the macro averages are unstable.",
        )
    errors, slices = (true_matrix != predicted).sum(axis=1), None
    if features is not None:
        from labelkit.diagnostics.slices import find_slices  # loads scikit-learn

        slices = find_slices(scored.align_features(features), errors, seed)
    metrics = pd.DataFrame({name: each[:3] for name, each in estimates.items()}, ["value", "low", "high"])
    return MultilabelScores(
        scored=scored,
        truth=true_matrix,
        predicted=predicted,
        estimates=estimates,
        metrics=metrics.T.rename_axis("metric"),
        by_class=by_class.set_axis(classes),
        errors=pd.Series(errors, scored.items, name="error"),
        slices=slices,
        notes=(*warn_similar_classes(classes), *notes),
    )


def _merge_set_classes(classes: pd.Index, sets: pd.Series) -> pd.Index:
    return merge_classes(classes, collect_positive_classes(to_index(sets.unique())))


def _to_indicators(sets: pd.Series, classes: pd.Index) -> BoolArray:
    codes, distinct = pd.factorize(sets.to_numpy(dtype=object))
    return np.asarray(build_indicator_matrix(classes, to_index(distinct)).astype(bool).toarray()[codes])


def _parse_predicted_sets(cells: pd.Series, true_classes: pd.Index) -> pd.Series:
    """Parse collections or text to tuples, spelled as `true_classes`. An empty cell is the empty set."""
    codes = np.arange(len(cells))
    if pd.api.types.infer_dtype(cells) == "string":
        codes, distinct = pd.factorize(cells, use_na_sentinel=False)
        cells = pd.Series(distinct)
    parsed = convert_gold_to_sets(cells, to_index([(name,) for name in true_classes]))
    sets = pd.Series([names if isinstance(names, tuple) else () for names in parsed], dtype=object)
    classes = collect_positive_classes(to_index(sets.unique()))
    if len(classes) and len(true_classes) > 1 and (find_indices(true_classes, classes) < 0).all():
        raise InputError(
            f"No predicted class ({format_values(classes)}) is among the true ones ({format_values(true_classes)})."
        )
    return sets.take(codes)


def _name_class_columns(table: pd.DataFrame, true_classes: pd.Index, column_order: Any) -> pd.DataFrame:
    """Name the columns after classes. An array follows `column_order` of the true matrix, or the sorted classes."""
    if table.columns.empty:
        return table
    if not table.columns.equals(pd.RangeIndex(table.shape[1])):
        return rename_class_columns(table, true_classes)
    names = true_classes if column_order is None else to_index(list(column_order))
    if table.shape[1] == len(names):
        return table.set_axis(names, axis=1)
    if column_order is None and true_classes.isin(table.columns).all():
        return table
    raise InputError(
        f"The predictions have {format_count(table.shape[1], 'column')} for the {len(names):,} classes "
        f"{format_values(names)}. Pass a DataFrame whose columns are named after the classes."
    )


def _read_probabilities(
    table: pd.DataFrame, classes: pd.Index, true_classes: pd.Index
) -> tuple[FloatArray, tuple[str, ...]]:
    """Return a column of `table` for each of `classes`, of zeros if it has none, and a note on those."""
    is_absent = ~true_classes.isin(table.columns)
    if is_absent.all() or not table.columns.is_unique:
        raise InputError(
            f'The predictions need a column "label", or one column for each class ({format_values(true_classes)}); '
            f"got {format_values(table.columns)}."
        )
    numbers = table.reindex(columns=classes, fill_value=0).apply(pd.to_numeric, errors="coerce")
    values = numbers.to_numpy(dtype=np.float64, na_value=np.nan)
    if (is_invalid := ~((values >= 0) & (values <= 1))).any():
        raise InputError(
            f"Probabilities must be numbers from 0 to 1. Check the columns {format_values(classes[is_invalid.any(0)])} "
            f"of the items {format_values(table.index[is_invalid.any(1)])}."
        )
    note = (
        f"The predictions have no column for {format_values(true_classes[is_absent])}; the probability is 0."
    )
    return values, (note,) if is_absent.any() else ()
