"""The posterior of each label under a mixture: correct, wrong by a known mechanism, or wrong otherwise.

A correct label's deviation has a Student-t distribution. Under a mechanism, that of the repaired label has. Any
other wrong label has a wide Cauchy distribution. EM estimates the proportions, so a table without errors gets
error probabilities near 0.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special

from labelkit.core.arrays import BoolArray, FloatArray
from labelkit.kinds.rating.cleaning_config import NumberConfig
from labelkit.kinds.rating.entry_errors import MIN_DISTINCT_VALUES, SENTINEL, generate_repairs
from labelkit.kinds.rating.regressor import estimate_robust_scale
from labelkit.kinds.rating.residuals import ResidualModel

EM_ITERATION_COUNT = 40
DEVIATION_BIN_WIDTH = 0.01  # EM pools the rows without a possible repair into bins
SCALE_FACTORS = (0.7, 0.8, 0.9, 1.0)  # wrong labels and heavy tails inflate the robust scale
MIN_ERROR_WIDTH = 4.0  # in deviations
PRIOR_ERROR_RATE = 0.003
SIDE_PRIOR_COUNT = 2.0
CHANCE_MATCH_COUNT = 2.0  # subtracted from the count of each mechanism, since some repairs fit by chance


@dataclass(frozen=True, eq=False)
class NumberErrors:
    """By row, the estimate before gold labels.

    Attributes:
        probability: That the label is wrong.
        replacement: The value if it is: the repaired label, or else the prediction.
        error_type: The name of the mechanism if it explains most of `probability`, or else "".
        repair_probability: That of the named mechanism; 0 if the label is too near its prediction to be repaired.
    """

    probability: FloatArray
    replacement: FloatArray
    error_type: NDArray[np.object_]
    repair_probability: FloatArray


class _MixtureFit(NamedTuple):
    log_likelihood: float
    densities: FloatArray
    weights: FloatArray
    degrees_of_freedom: float
    scale_factor: float


def estimate_number_errors(
    values: FloatArray,
    model: ResidualModel,
    is_regular: BoolArray,
    sentinel_probability: FloatArray,
    decimals: int | None,
    config: NumberConfig,
) -> NumberErrors:
    """Fit the mixture to the rows of `is_regular`. The others are wrong only with their `sentinel_probability`."""
    signed, transform = model.compute_deviations(values), model.transform
    deviations = np.abs(signed)
    is_suspect = is_regular & (deviations > config.min_entry_error_deviation)
    suspects, others = np.flatnonzero(is_suspect), np.flatnonzero(is_regular & ~is_suspect)
    has_unit = len(np.unique(values[others])) > 2 * MIN_DISTINCT_VALUES
    repairs = list(generate_repairs(values[suspects], decimals, has_unit=has_unit))
    suspect_model = model.take_rows(suspects)
    repair_deviations = [suspect_model.compute_deviations(repair.candidates.T) for repair in repairs]
    for repaired_deviations in repair_deviations:  # a smaller change cannot be told from a long tail
        repaired_deviations[np.abs(repaired_deviations - signed[suspects]) < config.min_repair_deviation] = (
            np.nan
        )
    repair_slopes = [
        repair.slope
        * transform.compute_slope(repair.candidates.T)
        / transform.compute_slope(values[suspects])
        / np.maximum(np.isfinite(repair.candidates).sum(axis=1), 1)
        for repair in repairs
    ]
    bin_counts = np.bincount(np.round(deviations[others] / DEVIATION_BIN_WIDTH).astype(int))
    pooled = np.concatenate([deviations[suspects], DEVIATION_BIN_WIDTH * np.arange(len(bin_counts))])
    row_counts = np.concatenate([np.ones(len(suspects)), bin_counts]).astype(np.float64)
    spread = estimate_robust_scale(model.location[is_regular] - np.median(model.location[is_regular]))
    error_width = max(MIN_ERROR_WIDTH, spread / float(np.median(model.scale[is_regular])))
    prior_counts = np.array([repair.prior_count for repair in repairs])

    def fit_mixture(degrees_of_freedom: float, scale_factor: float) -> _MixtureFit:
        densities = np.zeros((len(pooled), 2 + len(repairs)))
        densities[:, 0] = _compute_density(pooled, degrees_of_freedom, scale_factor)
        densities[:, 1] = _compute_density(pooled, 1, error_width)
        for index, (deviation, slope) in enumerate(zip(repair_deviations, repair_slopes, strict=True)):
            candidate_densities = slope * _compute_density(deviation, degrees_of_freedom, scale_factor)
            densities[: len(suspects), 2 + index] = np.nansum(candidate_densities, axis=0)
        weights = _estimate_weights(densities, row_counts, prior_counts)
        log_likelihood = float(row_counts @ np.log(densities @ weights))
        return _MixtureFit(log_likelihood, densities, weights, degrees_of_freedom, scale_factor)

    fits = (fit_mixture(degrees, factor) for degrees in config.degrees_of_freedom for factor in SCALE_FACTORS)
    fit = max(fits, key=lambda fit: fit.log_likelihood)
    wrong = fit.weights[1] * _compute_density(deviations, 1, error_width)
    correct = fit.weights[0] * _compute_density(deviations, fit.degrees_of_freedom, fit.scale_factor)
    is_above = signed > 0  # errors often have a direction, such as under-reporting
    side_counts = (
        np.bincount(is_above[is_regular], (wrong / (wrong + correct))[is_regular], 2) + SIDE_PRIOR_COUNT
    )
    side_factors = np.where(is_above, side_counts[1], side_counts[0]) / side_counts.mean()
    wrong *= side_factors
    repaired = fit.densities[: len(suspects), 2:] * fit.weights[2:]
    wrong[suspects] += repaired.sum(axis=1)
    ordinary = _estimate_ordinary_errors(values - transform.invert(model.location), side_factors, config)
    probability = np.where(is_regular, (wrong + ordinary * correct) / (wrong + correct), sentinel_probability)

    replacement = transform.invert(model.location).clip(values[is_regular].min(), values[is_regular].max())
    error_type = np.where(sentinel_probability > 0, SENTINEL, "").astype(object)
    repair_probability = sentinel_probability.copy()
    posterior = repaired / (wrong + correct)[suspects, None]
    for index, repair in enumerate(repairs):
        if (is_named := posterior[:, index] > 0.5).any():
            rows, best = (
                suspects[is_named],
                np.nanargmin(np.abs(repair_deviations[index][:, is_named]), axis=0),
            )
            replacement[rows] = repair.candidates[is_named, best]
            error_type[rows], repair_probability[rows] = repair.name, posterior[is_named, index]
    repair_probability[is_regular & (deviations < config.min_repair_deviation)] = 0
    return NumberErrors(probability, replacement, error_type, repair_probability)


def _estimate_ordinary_errors(
    residuals: FloatArray, odds_factors: FloatArray, config: NumberConfig
) -> FloatArray:
    """Return the small probability that a label is wrong although its residual is usual for its row.

    The mixture cannot tell noisy labels from rows that are hard to predict. In real tables, large `residuals` in
    the labels' own units are errors more often, so the probability rises with them, but never flags a label.
    """
    odds = odds_factors * (residuals / (3 * estimate_robust_scale(residuals))) ** 4
    return np.asarray(config.max_ordinary_probability * odds / (1 + odds))


def _compute_density(deviations: FloatArray, degrees_of_freedom: float, scale: float) -> FloatArray:
    """Compute the Student-t density, faster than `stats.t.pdf` and never 0."""
    kernel = 1 + (deviations.clip(-1e8, 1e8) / scale) ** 2 / degrees_of_freedom
    normalizer = scale * np.sqrt(degrees_of_freedom) * special.beta(0.5, degrees_of_freedom / 2)
    return np.asarray(kernel ** (-(degrees_of_freedom + 1) / 2) / normalizer)


def _estimate_weights(densities: FloatArray, row_counts: FloatArray, prior_counts: FloatArray) -> FloatArray:
    """Estimate the mixture proportions by EM. `prior_counts` is the minimum row count of each mechanism."""
    weights = np.array([0.9, 0.05, *np.full(len(prior_counts), 0.05 / len(prior_counts))])
    for _ in range(EM_ITERATION_COUNT):
        counts = weights * ((row_counts / (densities @ weights)) @ densities)
        counts[0] = max(counts[0], counts[1:].sum())  # most labels are correct
        counts[1] += 1 + PRIOR_ERROR_RATE * row_counts.sum()
        counts[2:] = np.maximum(counts[2:] - CHANCE_MATCH_COUNT, prior_counts)
        weights = counts / counts.sum()
    return weights
