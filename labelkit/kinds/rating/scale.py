"""The scale of a set of ratings, and affine transforms from the model's scores to it."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtri, stdtrit

from labelkit.core.arrays import BoolArray, FloatArray, IntArray
from labelkit.core.errors import InputError, format_values
from labelkit.data.annotations import Annotations
from labelkit.data.codes import find_indices
from labelkit.stats.sampling import MIN_RANDOM_SAMPLE_SIZE

MAX_LEVEL_COUNT = 21


@dataclass(frozen=True, eq=False)
class RatingScale:
    """The range of the ratings. `levels` and their `values` are None where the ratings are continuous."""

    min_value: float
    max_value: float
    levels: pd.Index | None = None
    values: FloatArray | None = None

    @classmethod
    def from_annotations(cls, annotations: Annotations) -> RatingScale:
        """Infer the scale of `annotations`. Numbers have levels if they lie on a short, evenly spaced grid."""
        levels, values = annotations.classes, np.asarray(annotations.values)
        ends = float(values[0]), float(values[-1])
        if levels.dtype.kind not in "iuf" or len(levels) == 1:
            return cls(*ends, levels, values)
        if len(levels) > MAX_LEVEL_COUNT or np.ptp(values) == 0:
            return cls(*ends)
        step = np.diff(values).min()
        grid_indices = (values - values[0]) / step
        if grid_indices[-1] >= MAX_LEVEL_COUNT or not np.allclose(grid_indices, grid_indices.round()):
            return (
                cls(*ends, levels, values)
                if levels.dtype.kind != "f" and np.ptp(values) < MAX_LEVEL_COUNT
                else cls(*ends)
            )
        if not np.array_equal(levels, values):  # an order that is not that of the numbers
            return cls(*ends, levels, values)
        grid = (values[0] + step * np.arange(round(grid_indices[-1]) + 1)).round(12)
        return cls(*ends, pd.Index(grid, name="label").astype(levels.dtype), grid)

    @property
    def step(self) -> float:
        """The smallest interval between levels, or 0."""
        return 0.0 if self.values is None or len(self.values) < 2 else float(np.diff(self.values).min())

    @property
    def gold_margin(self) -> float:
        """How far a gold rating may lie beyond the ends of the scale, exclusive; 0 if any distance is allowed."""
        return 2 * (self.max_value - self.min_value)

    @property
    def has_named_levels(self) -> bool:
        """Whether the levels are words, or numbers in another order, and so differ from their `values`."""
        return self.levels is not None and not np.array_equal(self.levels, np.asarray(self.values))

    @property
    def cut_points(self) -> FloatArray:
        """The midpoints between levels, with infinity at both ends."""
        values = np.asarray(self.values)
        return np.concatenate([[-np.inf], (values[1:] + values[:-1]) / 2, [np.inf]])

    def find_nearest_levels(self, scores: FloatArray) -> IntArray:
        """Return the index of the nearest level to each of `scores`."""
        return np.searchsorted(self.cut_points[1:-1], scores)

    def extend_levels(self, gold_values: FloatArray) -> RatingScale:
        """Return the scale with the levels beyond its ends that `gold_values` use."""
        if self.levels is None or self.values is None or not self.step or self.has_named_levels:
            return self
        gold_values = (
            self.min_value + self.step * np.round((gold_values - self.min_value) / self.step)
        ).round(12)
        values = np.union1d(
            self.values, gold_values[(gold_values < self.min_value) | (gold_values > self.max_value)]
        )
        levels = pd.Index(values, name=self.levels.name).astype(self.levels.dtype)
        return RatingScale(float(values[0]), float(values[-1]), levels, values)

    def parse_ratings(self, ratings: pd.Series) -> FloatArray:
        """Convert the gold `ratings`, which are levels or numbers, to numbers, or raise `InputError`."""
        numbers = pd.to_numeric(ratings, errors="coerce").to_numpy(np.float64, copy=True)
        if self.levels is not None and len(ratings):
            level = find_indices(self.levels, pd.Index(ratings).infer_objects())
            numbers = np.where(level >= 0, np.asarray(self.values)[level], numbers)
        if not (is_valid := self._is_near_scale(numbers)).all():
            raise InputError(
                f"The gold ratings {format_values(ratings[~is_valid].unique())} are not on the scale of the others, "
                f"which runs from {self.min_value:g} to {self.max_value:g}. Use its levels or numbers for "
                f"the items {format_values(ratings.index[~is_valid])}."
            )
        return np.asarray(numbers)

    def validate_history(self, named_levels: pd.Index, ratings: FloatArray) -> None:
        """Raise `InputError` unless earlier batches' `named_levels` and distinct `ratings` fit this scale."""
        levels = self.levels if self.levels is not None and self.has_named_levels else named_levels[:0]
        if not np.array_equal(levels.astype(str), named_levels.astype(str)):
            raise InputError(
                f"previous has the named levels [{format_values(named_levels)}], but votes has "
                f"[{format_values(levels)}]. Give both batches the same order."
            )
        if not self._is_near_scale(np.median(ratings, keepdims=True)).all():
            raise InputError(
                f"previous has ratings from {ratings.min():g} to {ratings.max():g}, but votes has "
                f"{self.min_value:g} to {self.max_value:g}. Both batches must use the same scale."
            )

    def _is_near_scale(self, ratings: FloatArray) -> BoolArray:
        margin = self.gold_margin or np.inf
        return (ratings > self.min_value - margin) & (ratings < self.max_value + margin)


def format_outlier_notes(annotations: Annotations) -> list[str]:
    """Return a note if `annotations` have a few numbers far from a short scale, such as 99 beside 1 to 5."""
    values = np.asarray(annotations.values)
    if annotations.classes.dtype.kind not in "iuf" or not 3 < len(values) <= MAX_LEVEL_COUNT:
        return []
    steps = np.diff(values)
    clusters = np.split(values, np.flatnonzero(steps > MAX_LEVEL_COUNT / 2 * np.median(steps)) + 1)
    scale = max(clusters, key=len)
    if not 0 < len(outliers := np.setdiff1d(values, scale)) < len(scale):
        return []
    return [
        f"These ratings are far outside the range of the others, {scale[0]:g} to {scale[-1]:g}, and were used "
        f"unchanged: {', '.join(f'{value:g}' for value in outliers)}. Correct them, or name a code for no "
        "answer with --missing."
    ]


class AffineTransform(NamedTuple):
    """From scores to ratings. `shared_error_variance` is the variance that gold shows beyond the model's."""

    intercept: float
    slope: float
    shared_error_variance: float = 0.0

    def transform_scores(self, scores: FloatArray) -> FloatArray:
        """Return intercept + slope × `scores`."""
        return self.intercept + self.slope * scores

    def compose(self, inner: AffineTransform) -> AffineTransform:
        """Return the transform that applies `inner` first."""
        return AffineTransform(self.intercept + self.slope * inner.intercept, self.slope * inner.slope)


def fit_gold_transform(
    scores: FloatArray, variance: FloatArray, gold: FloatArray, huber_z_score: float
) -> AffineTransform:
    """Fit the transform from `scores`, estimated without `gold` and with posterior `variance`, to `gold`.

    It is the identity, plus as much of the regression's shift and slope as is significant.
    """
    count = len(gold)
    if count < 2:
        return AffineTransform(0.0, 1.0)
    differences, center, mean_variance = gold - scores, float(scores.mean()), float(variance.mean())
    x, fitted = scores - center, np.full(count, np.median(differences))
    x_squares = float(x @ x) + mean_variance
    for _ in range(3):  # Huber's regression, so that one mistyped gold rating moves little
        deviation = max(float(np.median(np.abs(differences - fitted)) / ndtri(0.75)), mean_variance**0.5)
        residuals = (differences - fitted).clip(-huber_z_score * deviation, huber_z_score * deviation)
        shift, slope = float((fitted + residuals).mean()), float(x @ (fitted + residuals)) / x_squares
        fitted = shift + slope * x
    noise = max(float(residuals @ residuals) / max(count - 2, 1), mean_variance)
    shift = _shrink_estimate(shift, noise / count, count)
    slope = 1 + _shrink_estimate(slope, noise / x_squares, count)
    slope = float(np.copysign(max(abs(slope), 0.25), slope))
    transform = AffineTransform(center + shift - slope * center, slope)
    excess = (gold - transform.transform_scores(scores)) ** 2 - slope**2 * variance
    return transform._replace(
        shared_error_variance=max(float(excess.mean()), 0.0) * _compute_sample_weight(count)
    )


def _shrink_estimate(estimate: float, variance: float, count: int) -> float:
    """Return 0 unless the t-test at 5% rejects it, and nearly `estimate` for a large, clear sample."""
    threshold = stdtrit(count - 1, 0.975) ** 2 * variance
    return float(
        estimate * (1 - (threshold / max(estimate**2, threshold)) ** 2) * _compute_sample_weight(count)
    )


def _compute_sample_weight(count: int) -> float:
    return count**2 / (count**2 + MIN_RANDOM_SAMPLE_SIZE**2 / 2)
