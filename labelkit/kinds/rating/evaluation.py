"""Scoring predicted numbers: metrics, paired differences, and the correction by gold labels."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from labelkit.core.arrays import FloatArray
from labelkit.core.errors import InputError, format_values
from labelkit.data.alignment import Features
from labelkit.data.gold import GoldLabels
from labelkit.data.protocols.scores import ComparableScores, build_difference_rows, mark_verified_metrics
from labelkit.data.scored_items import ScoredItems
from labelkit.io.parsing.cells import to_text
from labelkit.io.parsing.numbers import parse_numbers
from labelkit.kinds.rating.metrics import compute_metrics, estimate_paired_differences
from labelkit.stats.means import UNSEEN_ERROR_COUNT, correct_mean, sum_error_effects
from labelkit.stats.sampling import MIN_RANDOM_SAMPLE_SIZE

ERROR_CAP_RATIO = 1.25  # to the largest absolute error against a gold label


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class RatingScores(ComparableScores):
    """`truth` and `predicted` have a number for each of `scored.items`."""

    loss_metrics = ("mae", "rmse")

    scored: ScoredItems
    truth: FloatArray
    predicted: FloatArray

    def verify_metrics(self, gold: GoldLabels) -> Self:
        """Correct MAE. A sample of checks cannot bound squared errors, so RMSE and R² stay unverified."""
        scored, notes = self.scored.add_gold(
            gold, lambda labels: _parse_finite_numbers(labels, "gold labels")
        )
        scores = replace(
            self, scored=scored, random_check_count=scored.gold.size, notes=(*self.notes, *notes)
        )
        return replace(scores, metrics=mark_verified_metrics(self.metrics, {"mae": scores._correct_mae()}))

    def estimate_differences(self, other: Self, comparison_count: int) -> pd.DataFrame:
        rows = estimate_paired_differences(self.truth, self.predicted, other.predicted, comparison_count)
        # Whatever the true value is, two absolute errors differ by at most the distance between the predictions.
        distances = np.abs(self.predicted - other.predicted)
        if self.random_check_count and (scale := distances.max()):
            given, gold = (
                (np.abs(truth - self.predicted) - np.abs(truth - other.predicted)) / scale
                for truth in (self.truth, self._get_checked_truth())
            )
            bounds = -distances / scale, distances / scale
            rows["mae"] = scale * np.array(
                correct_mean(given, gold, bounds, self.scored.gold, comparison_count)
            )
        return build_difference_rows(rows, self.loss_metrics)

    def build_spot_check(self, seed: int) -> pd.DataFrame:
        return self.scored.build_spot_check(seed, float)

    def _get_checked_truth(self) -> FloatArray:
        """Return `truth` with the gold labels in place of the given ones."""
        truth = self.truth.copy()
        truth[self.scored.gold.codes >= 0] = self.scored.gold_labels
        return truth

    def _correct_mae(self) -> FloatArray:
        """Cap the errors, so that a wrong label's size cannot dominate the estimate.

        The upper bound allows for capped errors that are real and that the sample missed.
        """
        gold, has_gold = self.scored.gold, self.scored.gold.codes >= 0
        given, checked = (np.abs(truth - self.predicted) for truth in (self.truth, self._get_checked_truth()))
        cap = ERROR_CAP_RATIO * checked[has_gold].max()
        if not cap or gold.size < MIN_RANDOM_SAMPLE_SIZE:
            cap = max(cap, given.max()) or 1
        bounds = np.zeros(len(given)), np.ones(len(given))
        interval = cap * np.array(
            correct_mean(np.minimum(given / cap, 1), np.minimum(checked / cap, 1), bounds, gold)
        )
        excess = np.maximum(given[~has_gold] / cap - 1, 0)
        interval[2] += (
            cap * sum_error_effects(excess, UNSEEN_ERROR_COUNT * len(excess) / gold.size) / len(given)
        )
        return np.asarray(np.maximum(interval, 0))


def score_predictions(
    predictions: pd.Series | pd.DataFrame, truth: pd.Series, features: Features, seed: int
) -> RatingScores:
    """Compute the regression metrics. `errors` and the slices are absolute errors."""
    scored = ScoredItems.from_truth(_parse_finite_numbers(truth, "true labels"))
    table, notes = scored.align_predictions(predictions)
    if "label" not in table and table.shape[1] != 1:
        raise InputError(
            f'Predicted numbers need a column named "label"; got {format_values(table.columns)}.'
        )
    numbers = _parse_finite_numbers(table["label"] if "label" in table else table.iloc[:, 0], "predictions")
    if numbers.hasnans:
        raise InputError(f"The prediction is empty for {format_values(numbers.index[numbers.isna()])}.")
    true_values, predicted = scored.labels.to_numpy(), numbers.to_numpy()
    errors, slices = np.abs(true_values - predicted), None
    if features is not None:
        from labelkit.diagnostics.slices import find_slices  # loads scikit-learn

        slices = find_slices(scored.align_features(features), errors, seed)
    return RatingScores(
        scored=scored,
        truth=true_values,
        predicted=predicted,
        metrics=compute_metrics(true_values, predicted),
        errors=pd.Series(errors, scored.items, name="error"),
        slices=slices,
        notes=notes,
    )


def _parse_finite_numbers(cells: pd.Series, input_name: str) -> pd.Series:
    """Convert `cells` to floats, with NaN for an empty cell."""
    if pd.api.types.is_numeric_dtype(cells):
        values = cells.to_numpy(dtype=np.float64, na_value=np.nan)
        is_invalid = np.isinf(values)
    else:
        texts = to_text(cells.reset_index(drop=True)).str.strip()
        values = parse_numbers(texts).to_numpy(dtype=np.float64, na_value=np.nan)
        is_invalid = ~np.isfinite(values) & (texts != "").to_numpy(dtype=bool)
    if is_invalid.any():
        raise InputError(
            f"The {input_name} must be finite numbers; got {format_values(cells[is_invalid])} "
            f"for {format_values(cells.index[is_invalid])}."
        )
    return pd.Series(values, cells.index)
