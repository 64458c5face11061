"""Agreement coefficients with the squared distance, computed from sums and sums of squares."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import fdtri

from labelkit.consensus.agreement.nominal import NominalAgreement
from labelkit.consensus.agreement.ratio import (
    MIN_INTERVAL_ITEMS,
    NO_OVERLAP_COEFFICIENT,
    TOO_FEW_ITEMS_REASON,
    ZERO_VARIANCE_COEFFICIENT,
    Coefficient,
    estimate_coefficient,
)
from labelkit.core.arrays import EPSILON, FloatArray


@dataclass(frozen=True, eq=False)
class NumericAgreement:
    """Interval coefficients. `positions` has the value of each class, scaled to [0, 1]."""

    nominal: NominalAgreement
    positions: FloatArray

    @classmethod
    def from_values(cls, nominal: NominalAgreement, values: FloatArray) -> NumericAgreement:
        """Extend `nominal` with `values`, one number per class, which are rescaled to the range 0 to 1."""
        return cls(nominal, (values - values.min()) / (np.ptp(values) or 1))

    def to_midranks(self) -> NumericAgreement:
        """Replace `positions` with midranks, which gives Krippendorff's ordinal distance."""
        order, ranks = np.argsort(self.positions), np.empty(len(self.positions))
        totals = self.nominal.class_totals[order]
        ranks[order] = np.cumsum(totals) - totals / 2
        return NumericAgreement.from_values(self.nominal, ranks)

    def compute_alpha(self) -> Coefficient:
        """Compute Krippendorff's alpha with the squared distance between `positions`."""
        totals, x = self.nominal.class_totals, self.positions
        x = x - totals @ x / (totals.sum() + EPSILON)
        variance = float(totals @ x**2 / (totals.sum() + EPSILON))
        return self.nominal.compute_alpha(self._disagreement, totals.sum() * (x**2 + variance), 2 * variance)

    def compute_weighted_kappa(self) -> Coefficient:
        """Compute Conger's kappa with quadratic weights, from each annotator's first two moments."""
        votes, x = self.nominal.votes, self._ratings
        is_compared = votes.has_multiple_annotators[votes.item]
        vote_counts = votes.sum_by_annotator(is_compared) + EPSILON
        mean, mean_square = (
            (votes.sum_by_annotator(is_compared * power) / vote_counts)[votes.annotator]
            for power in (x, x**2)
        )
        totals = (votes.item_weights - 1) * (self._item_moments[1] + votes.item_entry_matrix @ mean_square)
        totals -= 2 * (
            self._item_moments[0] * (votes.item_entry_matrix @ mean) - votes.item_entry_matrix @ (x * mean)
        )
        expected = self.nominal.average_over_pairs(totals)
        return estimate_coefficient(
            self._disagreement,
            expected,
            np.ones(len(expected)),
            float(expected.sum()) / max(len(expected), 1),
        )

    def compute_gwet_ac2(self) -> Coefficient:
        """Compute Gwet's AC2 with quadratic weights."""
        level_count = len(self.positions)
        mean_weight = level_count * (1 - 2 * self.positions.var()) / max(level_count - 1, 1)
        return self.nominal.correct_for_chance(
            self._disagreement, mean_weight * (1 - self.nominal.pooled_chance_agreement)
        )

    def compute_intraclass_correlations(self) -> dict[str, Coefficient]:
        """Compute Shrout and Fleiss's ICC(1,1) and (1,k), and for a fully crossed design (2,1) and (3,1)."""
        votes, sizes = self.nominal.votes, self.nominal.vote_counts
        sums, squares = (moment[votes.has_multiple_annotators] for moment in self._item_moments)
        item_count, vote_count = len(sizes), float(sizes.sum())
        item_squares = float(sums @ (sums / sizes))
        between = item_squares - float(sums.sum()) ** 2 / (vote_count + EPSILON)
        within = max(float(squares.sum()) - item_squares, 0)
        if item_count == 0:
            return {"icc": NO_OVERLAP_COEFFICIENT}
        if item_count == 1:
            return {"icc": Coefficient(np.nan, np.nan, np.nan, TOO_FEW_ITEMS_REASON)}
        if between + within < 1e-12:
            return {"icc": ZERO_VARIANCE_COEFFICIENT}
        k, item_mean_square = (
            (vote_count - float(sizes @ sizes) / vote_count) / (item_count - 1),
            max(between, 0) / (item_count - 1),
        )
        ratios = _compute_f_ratios(
            item_mean_square, within / (vote_count - item_count), item_count - 1, vote_count - item_count
        )
        correlations: dict[str, FloatArray] = {
            "icc": (ratios - 1) / (ratios + k - 1),
            "icc_of_mean": 1 - 1 / np.maximum(ratios, 1e-12),
        }
        if (
            item_count == votes.item_count
            and (sizes == votes.annotator_count).all()
            and votes.weight.max() <= 1
        ):
            rater_squares = float(
                (votes.sum_by_annotator(self._ratings) ** 2).sum() / item_count - sums.sum() ** 2 / vote_count
            )
            error = max(within - rater_squares, 0) / (item_count - 1) / (k - 1)
            ratios = _compute_f_ratios(item_mean_square, error, item_count - 1, (item_count - 1) * (k - 1))
            correlations["icc_absolute"] = _compute_absolute_icc(
                item_mean_square, rater_squares / (k - 1), error + 1e-15, item_count, k
            )
            correlations["icc_consistency"] = (ratios - 1) / (ratios + k - 1)
        return {
            name: Coefficient(*estimates.tolist())
            if item_count >= MIN_INTERVAL_ITEMS
            else Coefficient(estimates[0], np.nan, np.nan, TOO_FEW_ITEMS_REASON)
            for name, estimates in correlations.items()
        }

    @property
    def _ratings(self) -> FloatArray:
        return self.positions[self.nominal.votes.label]

    @cached_property
    def _item_moments(self) -> tuple[FloatArray, FloatArray]:
        by_class = self.nominal.votes.item_class_matrix
        return by_class @ self.positions, by_class @ self.positions**2

    @cached_property
    def _disagreement(self) -> FloatArray:
        votes, codes, (sums, squares) = (
            self.nominal.votes,
            self.nominal.item_annotator_codes,
            self._item_moments,
        )
        totals = 2 * (votes.item_weights * squares - sums**2)
        if codes is not None:
            x = self._ratings
            own_weight, own_sum = (np.bincount(codes, votes.weight * power)[codes] for power in (1, x))
            totals -= 2 * (votes.item_entry_matrix @ (own_weight * x**2 - x * own_sum))
        return self.nominal.average_over_pairs(np.where(totals > 1e-13, totals, 0))


def _compute_f_ratios(between: float, within: float, *degrees_of_freedom: float) -> FloatArray:
    """Compute the F ratio `between` / `within` of two mean squares, and its 95% bounds."""
    return np.asarray(between / (within + 1e-15) / np.array([1, *fdtri(*degrees_of_freedom, [0.975, 0.025])]))


def _compute_absolute_icc(items: float, raters: float, error: float, n: int, k: float) -> FloatArray:
    """Compute ICC(2,1) and its bounds from the mean squares of n items, k raters and the error.

    The interval uses Satterthwaite's degrees of freedom (McGraw and Wong 1996).
    """
    offset = k * raters + (k * n - k - n) * error
    value = n * (items - error) / (offset + n * items)
    rater_term, error_term = k * value * raters, (n * (1 - value) + k * value * (n - 1)) * error
    degrees_of_freedom = (rater_term + error_term) ** 2 / (
        rater_term**2 / (k - 1) + error_term**2 / (n - 1) / (k - 1) + EPSILON
    )
    ratios = _compute_f_ratios(items, 1.0, n - 1, degrees_of_freedom)
    return np.asarray(n * (ratios - error) / (offset + n * ratios))
