"""The distribution of a correct label given its features: a transform, a location and a local scale."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np
from scipy import stats

from labelkit.core.arrays import BoolArray, FloatArray, IntArray
from labelkit.kinds.rating.cleaning_config import NumberConfig
from labelkit.kinds.rating.regressor import estimate_robust_scale

if TYPE_CHECKING:
    from labelkit.kinds.rating.regressor import OutOfFoldRegressor

MIN_BIN_ROWS = 60
MAX_BIN_COUNT = 12


class Transform(NamedTuple):
    """A variance-stabilizing map, defined for either sign. "log" is asinh(value / `unit`)."""

    name: Literal["identity", "sqrt", "log"] = "identity"
    unit: float = 1.0

    def apply(self, values: FloatArray) -> FloatArray:
        if self.name == "sqrt":
            return np.asarray(np.sign(values) * (np.sqrt(np.abs(values) / self.unit + 1) - 1))
        return np.arcsinh(values / self.unit) if self.name == "log" else values

    def invert(self, values: FloatArray) -> FloatArray:
        if self.name == "sqrt":
            return np.asarray(np.sign(values) * ((np.abs(values) + 1) ** 2 - 1) * self.unit)
        return np.sinh(values) * self.unit if self.name == "log" else values

    def compute_slope(self, values: FloatArray) -> FloatArray:
        """Compute the derivative of `apply` at `values`."""
        if self.name == "sqrt":
            return np.asarray(0.5 / np.sqrt(self.unit * (np.abs(values) + self.unit)))
        return 1 / np.hypot(values, self.unit) if self.name == "log" else np.ones_like(values)


@dataclass(frozen=True, eq=False)
class ResidualModel:
    """By row, on the scale of `transform`: the prediction, and the scales of residuals below and above it."""

    transform: Transform
    location: FloatArray
    lower_scale: FloatArray
    upper_scale: FloatArray

    @property
    def scale(self) -> FloatArray:
        return (self.lower_scale + self.upper_scale) / 2

    def take_rows(self, rows: IntArray) -> ResidualModel:
        return ResidualModel(
            self.transform, self.location[rows], self.lower_scale[rows], self.upper_scale[rows]
        )

    def compute_deviations(self, values: FloatArray) -> FloatArray:
        """Compute the residuals of `values`, whose last axis is the row, in units of the scale on their side."""
        residuals = self.transform.apply(values) - self.location
        return np.asarray(residuals / np.where(residuals < 0, self.lower_scale, self.upper_scale))


def fit_residual_model(
    values: FloatArray,
    is_regular: BoolArray,
    source: OutOfFoldRegressor | FloatArray,
    resolution: float,
    config: NumberConfig,
) -> ResidualModel:
    """Select the transform by winsorized likelihood, predict the location, and estimate the local scales.

    Args:
        values: The labels.
        is_regular: Mask of the rows to fit.
        source: The regressor, or the user's out-of-fold predictions.
        resolution: The step to which labels are rounded, which bounds the scales from below.
        config: The hyperparameters.
    """
    transforms = _list_transforms(values[is_regular])
    targets = np.column_stack([transform.apply(values) for transform in transforms])
    if isinstance(source, np.ndarray):
        initial = np.column_stack([transform.apply(source) for transform in transforms])
    else:
        low, high = np.quantile(targets[is_regular], [0.1, 0.9], axis=0)
        margin = np.where(high > low, high - low, np.inf)
        initial = source.predict_approximately(targets.clip(low - margin, high + margin))
    losses = [
        _compute_winsorized_loss(transform, values[is_regular], (targets - initial)[is_regular, index])
        + config.min_transform_gain * (index > 0)
        for index, transform in enumerate(transforms)
    ]
    best = int(np.argmin(losses))
    transform, target, location = transforms[best], targets[:, best], initial[:, best]
    if not isinstance(source, np.ndarray):
        location = source.predict_values(target, location)
    residuals = target - location
    min_scale = np.maximum(
        0.5 * resolution * transform.compute_slope(transform.invert(location)),
        1e-6 * estimate_robust_scale(target[is_regular] - np.median(target[is_regular])),
    )
    overall = estimate_robust_scale(residuals[is_regular])
    ratios = _estimate_ratios_by_location(location, residuals, is_regular)
    if not isinstance(source, np.ndarray):  # noise may also depend on the features
        magnitudes = np.abs(residuals / overall / ratios).clip(max=3)
        expected = source.predict_approximately(magnitudes[:, None])[:, 0] / (
            magnitudes[is_regular].mean() or 1.0
        )
        ratios *= np.maximum(expected, 1)
    scale = overall * _shrink_ratios(ratios, config)
    # Rounding alone makes the residuals asymmetric, so each is split into two, a quarter of a step to either side.
    deviations = np.concatenate(
        [((residuals + sign * min_scale / 2) / scale)[is_regular] for sign in (-1, 1)]
    )
    sides = [
        side if len(side) >= MIN_BIN_ROWS else deviations
        for side in (deviations[deviations < 0], deviations[deviations >= 0])
    ]
    side_ratios = np.array([_compute_winsorized_scale(side) for side in sides]) / _compute_winsorized_scale(
        deviations
    )
    return ResidualModel(
        transform,
        location,
        *np.maximum(np.outer(_shrink_ratios(side_ratios, config).clip(1), scale), min_scale),
    )


def _shrink_ratios(ratios: FloatArray, config: NumberConfig) -> FloatArray:
    """Set the `ratios` within `config.scale_dead_zone` to 1, as they are mostly noise. Large ones are unchanged."""
    magnitudes = np.abs(np.log(ratios))
    shrunk = np.clip(2 * (magnitudes - np.log(config.scale_dead_zone)), 0, magnitudes)
    return np.asarray(np.exp(np.sign(ratios - 1) * shrunk))


def _list_transforms(values: FloatArray) -> list[Transform]:
    if np.mean(values >= 0) < 0.95 or not (values > 0).any():
        return [Transform()]
    small, median = np.quantile(values[values > 0], [0.02, 0.5]) / 2
    return [Transform(), Transform("sqrt", small), Transform("log", small), Transform("log", median)]


def _compute_winsorized_loss(transform: Transform, values: FloatArray, residuals: FloatArray) -> float:
    """Compute the mean Student-t loss of `values`, with the worst 2%, which may be wrong labels, clipped."""
    scale = estimate_robust_scale(residuals)
    losses = np.log(scale / transform.compute_slope(values)) - stats.t.logpdf(residuals / scale, 4)
    return float(losses.clip(max=np.quantile(losses, 0.98)).mean())


def _compute_winsorized_scale(residuals: FloatArray) -> float:
    """Compute the root mean square, with the largest 15% clipped. Unlike a quantile, it is stable on integers."""
    squares = residuals**2
    return float(np.sqrt(squares.clip(max=np.quantile(squares, 0.85)).mean())) + 1e-100


def _estimate_ratios_by_location(
    location: FloatArray, residuals: FloatArray, is_used: BoolArray
) -> FloatArray:
    """Interpolate the relative scale of `residuals` between equal-count bins of `location`."""
    rows = np.flatnonzero(is_used)
    bin_count = int(np.clip(len(rows) // MIN_BIN_ROWS, 1, MAX_BIN_COUNT))
    bins = np.array_split(rows[location[rows].argsort(kind="stable")], bin_count)
    centers = [np.median(location[members]) for members in bins]
    scales = np.interp(location, centers, [_compute_winsorized_scale(residuals[members]) for members in bins])
    return np.asarray(scales / _compute_winsorized_scale(residuals[rows])).clip(1e-3, 1e3)
