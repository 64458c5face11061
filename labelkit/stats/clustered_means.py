"""The means of several systems and their differences, with cluster-robust intervals for the population.

Each mean is the spot check's estimate, `SampleSums.estimate_mean`. The spot check's interval is for one mean over the
given, independent items, so this module computes its own. The means' covariance is that of the rows' influences,
summed by cluster, so it covers both the sampling of clusters and the sampling of gold labels.
"""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import ndtr, stdtrit

from labelkit.core.arrays import EPSILON, BoolArray, FloatArray, IntArray
from labelkit.stats.calibration import Z_SCORE_95, compute_wilson_interval
from labelkit.stats.sampling import Interval, SampleSums, SumFunction

MIN_DEGREES_OF_FREEDOM = 0.1  # for a single cluster, whose t quantile is then finite but exceeds any bound


@dataclass(frozen=True)
class IntervalConfig:
    """The small-sample corrections.

    Attributes:
        min_error_count: A variance is at least that of this many errors, which a sample may have missed. The two are
            added in quadrature, so the floor vanishes in a sample with many errors.
        skewness_weight: The weight of Johnson's (1978) shift, for judges whose few errors all have one direction.
    """

    min_error_count: float = field(default=2.0, metadata={"disabled": 0.0})
    skewness_weight: float = field(default=0.5, metadata={"disabled": 0.0})


DEFAULT_CONFIG = IntervalConfig()


class ScoreRows(NamedTuple):
    """One score of one system per row. An item has a row for each system that it scores.

    Attributes:
        predictions: Predictions of `values` that did not use them.
        values: The gold scores; NaN without gold.
        is_sampled: Mask of the random sample, including its skipped rows.
    """

    item: IntArray
    system: IntArray
    cluster: IntArray
    predictions: FloatArray
    values: FloatArray
    is_sampled: BoolArray


class Contrasts(NamedTuple):
    """Differences with their intervals.

    Attributes:
        margin: The margin for sampling error, without skipped rows and before clipping to the bounds.
        cluster_margin: The margin that would remain if every row had gold.
    """

    interval: Interval
    margin: FloatArray
    cluster_margin: FloatArray


class _Moments(NamedTuple):
    """Matrices of systems × systems, whose quadratic forms describe a contrast.

    Attributes:
        covariance: That of the means.
        gold_covariance: The part of it that is due to sampling the gold labels.
        shared_items: The number of items that score both systems.
        cluster_weights: The Gram matrix of the clusters' proportions of each system's variance, if all rows had gold.
        sample_weights: The same for the random sample.
        cubes: The sums of one system's squared gold influence times another's gold influence.
        absolute_cubes: The same for the influences' absolute values.
    """

    covariance: FloatArray
    gold_covariance: FloatArray
    shared_items: FloatArray
    cluster_weights: FloatArray
    sample_weights: FloatArray
    cubes: FloatArray
    absolute_cubes: FloatArray


class _Combinations(NamedTuple):
    """The linear combinations means[first] − second_weight × means[second]. A weight of 0 gives single means."""

    first: IntArray
    second: IntArray
    second_weight: int

    def compute_quadratic_form(self, matrix: FloatArray, second_sign: int) -> FloatArray:
        """Return each sum of (a + second_sign × b)², where `matrix` has the sums of products of the terms a and b."""
        first, second, second_weight = self
        second_terms = matrix[second, second] + 2 * second_sign * matrix[first, second]
        return np.asarray(np.maximum(matrix[first, first] + second_weight * second_terms, 0))

    def compute_cubic_form(self, matrix: FloatArray, second_sign: int) -> FloatArray:
        """Return each sum of (a + second_sign × b)³, where `matrix` has the sums of a² × b."""
        first, second, second_weight = self
        odd_terms = 3 * matrix[first, second] + matrix[second, second]
        second_terms = 3 * matrix[second, first] + second_sign * odd_terms
        return np.asarray(matrix[first, first] + second_weight * second_terms)

    def count_effective_clusters(self, row_counts: FloatArray, weights: FloatArray) -> FloatArray:
        """Return Satterthwaite's count, from `row_counts` by system and a matrix of weights of `_Moments`."""
        total = 1 / row_counts[self.first] + self.second_weight / row_counts[self.second]
        return np.asarray(total**2 / (self.compute_quadratic_form(weights, 1) + EPSILON**2))


@dataclass(frozen=True, eq=False)
class ClusteredMeans:
    """Estimated means by system.

    Attributes:
        row_counts: By system, the number of rows.
        sample_sizes: By system, the number of sampled rows.
        skipped_margins: Of shape (2, system_count): how far skipped rows could lower, and raise, each mean.
        bounds: The lowest and highest possible score.
        error_size: The size of the errors for which `config.min_error_count` allows.
    """

    means: FloatArray
    row_counts: FloatArray
    sample_sizes: FloatArray
    skipped_margins: FloatArray
    bounds: tuple[float, float]
    error_size: float
    config: IntervalConfig
    _moments: _Moments

    @classmethod
    def from_rows(
        cls,
        rows: ScoreRows,
        bounds: tuple[float, float],
        error_size: float,
        config: IntervalConfig = DEFAULT_CONFIG,
    ) -> ClusteredMeans:
        """Estimate the mean of `rows.values` for each system code, all of which must occur in `rows`.

        For a system with N rows of which n are sampled, a row's influence is (m − mean + e × N / n) / N, before
        small-sample corrections. m is the system's regression of values on predictions, and e the residual, or 0
        without gold. The t quantiles use the effective number of sampled clusters.
        """
        system, predictions, is_sampled = rows.system, rows.predictions, rows.is_sampled
        sum_by_system: SumFunction = partial(np.bincount, system)  # type: ignore[assignment]
        is_missing = np.isnan(rows.values)
        values, has_value = np.where(is_missing, predictions, rows.values), is_sampled | ~is_missing
        sums = SampleSums.from_values(values, predictions, has_value, is_sampled, sum_by_system)
        means, sample, row_counts = sums.estimate_mean(bounds).value, sums.labelled, sums.row_count
        sizes = np.maximum(sample.n, 1)
        intercepts = (sample.y - sample.coefficient * sample.f) / sizes
        fitted = intercepts[system] + sample.coefficient[system] * predictions
        residuals = (values - fitted) * has_value
        # A sampled row also stands for the unsampled ones. Fitting two parameters shrinks its residual.
        extrapolation = sums.unsampled.n / sizes * np.sqrt(sizes / np.maximum(sizes - 2, 1))
        influences = fitted + residuals * (1 + is_sampled * extrapolation[system])
        influences -= (sum_by_system(influences) / row_counts)[system]
        gold_influences = residuals * is_sampled * np.sqrt(extrapolation * (extrapolation + 1))[system]

        def sum_by_cluster(terms: FloatArray) -> sparse.csr_array:
            return sparse.csr_array((terms, (rows.cluster, system)))

        # The bias-reduced linearization of Bell and McCaffrey (2002), for a mean.
        leverage = sum_by_cluster(1 / row_counts[system])[rows.cluster, system]
        scale = 1 / row_counts[system] / np.sqrt(np.maximum(1 - leverage, EPSILON))
        matrices = (
            sum_by_cluster(influences * scale),
            gold_matrix := sum_by_cluster(gold_influences * scale),
            sparse.csr_array((np.ones(len(system)), (rows.item, system))),
            sum_by_cluster(1 / row_counts[system] ** 2),
            sum_by_cluster(is_sampled / sizes[system] ** 2),
        )
        skipped = [
            sum_by_system(np.abs(end - predictions) * is_sampled * is_missing) / sizes for end in bounds
        ]
        products = [matrix.T @ matrix for matrix in matrices]
        products += [gold_matrix.power(2).T @ matrix for matrix in (gold_matrix, abs(gold_matrix))]
        moments = _Moments(*(product.toarray() for product in products))
        return cls(means, row_counts, sample.n, np.array(skipped), bounds, error_size, config, moments)

    def transform_linearly(self, matrix: FloatArray, offsets: FloatArray) -> ClusteredMeans:
        """Return the estimates of `matrix @ means + offsets`."""
        covariance, gold_covariance = (
            matrix @ each @ matrix.T for each in (self._moments.covariance, self._moments.gold_covariance)
        )
        moments = self._moments._replace(covariance=covariance, gold_covariance=gold_covariance)
        return replace(self, means=matrix @ self.means + offsets, _moments=moments)

    def compute_intervals(self) -> Interval:
        """Return each mean with its 95% Wilson interval at the effective sample size."""
        systems, (lower_bound, upper_bound) = np.arange(len(self.means)), self.bounds
        value_range, sizes = upper_bound - lower_bound + EPSILON, np.maximum(self.sample_sizes, 1)
        margin, _, shift = self._compute_margins(_Combinations(systems, systems, 0), Z_SCORE_95)
        proportion = np.clip((self.means - lower_bound) / value_range, 0, 1)
        # The floor is on both sides of the ratio, so that a sample of equal values keeps its size.
        unit_variance = np.hypot(proportion * (1 - proportion), self.config.min_error_count / sizes)
        effective_size = (unit_variance + EPSILON) * (Z_SCORE_95 * value_range / (margin + EPSILON)) ** 2
        _, low, high = compute_wilson_interval(proportion * effective_size, effective_size)
        low, high = low + shift / value_range, high + shift / value_range
        is_unsampled, (below, above) = self.sample_sizes == 0, self.skipped_margins
        low = np.maximum(lower_bound + value_range * low * ~is_unsampled - below, lower_bound)
        high = np.minimum(lower_bound + value_range * np.maximum(high, is_unsampled) + above, upper_bound)
        return Interval(self.means, np.minimum(low, self.means), np.maximum(high, self.means))

    def compute_contrasts(self, first: IntArray, second: IntArray, z_score: float) -> Contrasts:
        """Estimate the means of `first` minus those of `second`, with t intervals at the level of `z_score`."""
        differences, value_range = self.means[first] - self.means[second], self.bounds[1] - self.bounds[0]
        margin, cluster_margin, shift = self._compute_margins(_Combinations(first, second, 1), z_score)
        below, above = self.skipped_margins
        low = np.maximum(differences + shift - margin - below[first] - above[second], -value_range)
        high = np.minimum(differences + shift + margin + above[first] + below[second], value_range)
        return Contrasts(Interval(differences, low, high), margin, cluster_margin)

    def _compute_margins(
        self, combinations: _Combinations, z_score: float
    ) -> tuple[FloatArray, FloatArray, FloatArray]:
        """Return `margin` and `cluster_margin` as in `Contrasts`, and the shift for skewness."""
        moments, sizes = self._moments, np.maximum(self.sample_sizes, 1)
        variance = combinations.compute_quadratic_form(moments.covariance, -1)
        gold_variance = combinations.compute_quadratic_form(moments.gold_covariance, -1)
        cluster_variance = np.maximum(variance - gold_variance, 0)
        variance = np.hypot(variance, self._compute_variance_floor(combinations))
        cluster_count = combinations.count_effective_clusters(self.row_counts, moments.cluster_weights)
        sample_count = combinations.count_effective_clusters(sizes, moments.sample_weights)
        quantile, cluster_quantile = (
            stdtrit(np.maximum(count - 1, MIN_DEGREES_OF_FREEDOM), ndtr(z_score))
            for count in (np.minimum(sample_count, cluster_count), cluster_count)
        )
        shift = self._compute_skewness_shift(combinations, variance, z_score)
        return quantile * np.sqrt(variance), cluster_quantile * np.sqrt(cluster_variance), shift

    def _compute_variance_floor(self, combinations: _Combinations) -> FloatArray:
        """Return the variance of `config.min_error_count` errors of `error_size`."""
        first, second, second_weight = combinations
        effects = self.error_size / np.maximum(self.sample_sizes, 1)
        first_effect, second_effect = effects[first], second_weight * effects[second]
        # One error in an item that two systems share, as in a pairwise comparison, moves both means.
        min_row_count = np.minimum(self.row_counts[first], self.row_counts[second])
        shared_proportion = self._moments.shared_items[first, second] / min_row_count
        effect = np.maximum(first_effect, second_effect) + shared_proportion * np.minimum(
            first_effect, second_effect
        )
        return np.asarray(self.config.min_error_count * effect**2)

    def _compute_skewness_shift(
        self, combinations: _Combinations, variance: FloatArray, z_score: float
    ) -> FloatArray:
        """Return Johnson's shift of both ends of an interval, times `config.skewness_weight`."""
        third_moment = combinations.compute_cubic_form(self._moments.cubes, -1)
        absolute_moment = combinations.compute_cubic_form(self._moments.absolute_cubes, 1)
        shift = (2 * z_score**2 + 1) / 6 * third_moment / (variance + EPSILON**2)
        # Errors in both directions show some skewness by chance, which this factor discounts.
        one_sidedness = (third_moment / (absolute_moment + EPSILON**3)) ** 2
        return np.asarray(self.config.skewness_weight * shift * one_sidedness)
