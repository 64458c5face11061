"""The prior over an item's class, from the class distribution of the items that its annotators labeled.

Items are often assigned by team or in sorted blocks. With one prior for all items, an annotator whose items are
atypical would be fitted as biased.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from labelkit.consensus.auto.config import AutoConfig
from labelkit.consensus.auto.labeling_functions import LabelingFunctions
from labelkit.consensus.columns import VoteColumns
from labelkit.consensus.partition import VotePartition
from labelkit.consensus.posterior import ExpectedCounts
from labelkit.core.arrays import (
    EPSILON,
    BoolArray,
    FloatArray,
    compute_row_dots,
    compute_softmax,
    normalize_rows,
    sum_rows,
)

MIN_PRIOR_PROPORTION = 1e-6  # of the pooled prior, so that no class has probability 0


@dataclass(frozen=True, eq=False)
class ClassPrior:
    """Each annotator's class prior is drawn from a Dirichlet distribution centered on the pooled prior.

    Attributes:
        pooled: The proportion of each class among all items.
        concentration: The Dirichlet concentration, in votes; infinite if the priors differ only by chance.
        column_priors: Per column, its annotator's class prior, followed by the weight of one item in that prior.
        coverage: The model of where labeling functions vote, if it is fitted.
    """

    pooled: FloatArray
    concentration: float = np.inf
    column_priors: FloatArray | None = None
    coverage: _CoverageModel | None = None

    @classmethod
    def fit(
        cls,
        columns: VoteColumns,
        expected: ExpectedCounts,
        labeling_functions: LabelingFunctions,
        is_unidentified: BoolArray,
        config: AutoConfig,
        *,
        is_uniform: bool,
    ) -> ClassPrior:
        """Estimate the pooled class prior, and each annotator's prior shrunk toward it.

        The concentration is 1 / r − 1, for the intraclass correlation r of the true classes within annotators.

        Args:
            columns: The distinct (annotator, label) pairs.
            expected: The expected counts of the E-step.
            labeling_functions: The annotators that get a uniform prior or a coverage model instead.
            is_unidentified: Mask of the annotators that get the pooled prior.
            config: The hyperparameters.
            is_uniform: Whether to fix the pooled prior at 1 / class_count.
        """
        pooled = (expected.items + 1) / (expected.items + 1).sum()
        if columns.is_sparse:  # among so many classes, one vote outweighs any prior
            return cls(pooled)
        is_function, has_coverage = (
            labeling_functions.is_labeling_function,
            labeling_functions.has_coverage_model,
        )
        # An unidentified annotator's class prior would absorb their bias, so they get the pooled prior.
        exposure = (columns.annotator_indicator @ expected.votes) * ~(is_function | is_unidentified)[:, None]
        correlation = _estimate_intraclass_correlation(exposure, pooled)
        if is_uniform:
            pooled = np.full_like(pooled, 1 / len(pooled))
        if correlation <= 0 and not is_function.any():
            return cls(pooled)
        strength = 1 / np.clip(correlation, 1e-9, config.max_intraclass_correlation) - 1
        denominators = (np.maximum(sum_rows(exposure) - 1, 0) + strength)[:, None]
        table = np.hstack([exposure + strength * pooled, np.ones_like(denominators)]) / denominators
        table[is_function] = np.append(np.full(len(pooled), (not has_coverage) / len(pooled)), 0)
        coverage = _CoverageModel.fit(columns, expected, is_function, config) if has_coverage else None
        return cls(pooled, strength, table[columns.annotator], coverage)

    def compute_item_priors(
        self, partition: VotePartition, item_probabilities: FloatArray, weight: FloatArray
    ) -> FloatArray:
        """Average the leave-one-out class priors of each item's annotators.

        Args:
            partition: The votes.
            item_probabilities: The responsibilities to leave out, with shape (item_count, class_count).
            weight: Per vote, its weight in the average.

        Returns:
            Shape (item_count, class_count), or (1, class_count) if all items have the pooled prior.
        """
        if self.column_priors is None:
            return partition.downcast_floats(self.pooled[None])
        sums = partition.build_matrix(weight) @ self.column_priors
        priors = normalize_rows(
            np.maximum(sums[:, :-1] - sums[:, -1:] * item_probabilities, 0)
            + MIN_PRIOR_PROPORTION * self.pooled
        )
        if self.coverage is None:
            return priors
        scores = np.log(priors) + partition.build_matrix(weight) @ self.coverage.log_odds
        return compute_softmax(scores + self.coverage.log_abstention) + EPSILON


class _CoverageModel(NamedTuple):
    """By true class: each labeling function's log odds of voting, by column; and log P(all of them abstain)."""

    log_odds: FloatArray
    log_abstention: FloatArray

    @classmethod
    def fit(
        cls, columns: VoteColumns, expected: ExpectedCounts, is_function: BoolArray, config: AutoConfig
    ) -> _CoverageModel:
        is_function_column, strength = is_function[columns.annotator, None], config.skill_prior_strength
        overall_rates = sum_rows(expected.votes) / expected.items.sum()
        rates = (expected.votes + strength * overall_rates[:, None]) / (expected.items + strength)
        rates = rates.clip(MIN_PRIOR_PROPORTION, 1 - MIN_PRIOR_PROPORTION)
        log_odds = is_function_column * np.log(rates / (1 - rates))
        return cls(log_odds, (is_function_column * np.log1p(-rates)).sum(axis=0))


def _estimate_intraclass_correlation(exposure: FloatArray, pooled: FloatArray) -> float:
    """Estimate by the method of moments: 0 for random assignment, 1 if each annotator sees a single class."""
    item_counts = sum_rows(exposure)
    exposure, item_counts, variance = (
        exposure[item_counts > 0],
        item_counts[item_counts > 0],
        1 - pooled @ pooled,
    )
    deviations = exposure - np.outer(item_counts, pooled)
    excess = (compute_row_dots(deviations, deviations) / item_counts - variance).sum()
    return float(excess / (np.maximum(item_counts - 1, 0).sum() * variance + EPSILON))
