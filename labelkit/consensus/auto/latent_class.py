"""A model of the annotators and a prior over the classes, fitted together by EM."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from labelkit.consensus.auto.accuracy_model import AccuracyModel
from labelkit.consensus.auto.class_prior import ClassPrior
from labelkit.consensus.auto.config import AutoConfig
from labelkit.consensus.auto.confusion_model import ConfusionModel
from labelkit.consensus.auto.identification import Identification
from labelkit.consensus.auto.labeling_functions import LabelingFunctions
from labelkit.consensus.base import Problem
from labelkit.consensus.columns import ColumnCounts
from labelkit.consensus.em import EmRun, PosteriorChange, run_em
from labelkit.consensus.partition import VotePartition, override_with_gold
from labelkit.consensus.patterns import expand_merged_items, merge_identical_items
from labelkit.consensus.posterior import ExpectedCounts, Posterior
from labelkit.core.arrays import (
    FloatArray,
    compute_row_dots,
    compute_softmax,
    encode_one_hot,
    normalize_rows,
    sum_rows,
)
from labelkit.core.partitions import Partitions


@dataclass(frozen=True, eq=False)
class Assumptions:
    """The fixed inputs of a fit. It holds no partition, so it can be sent to Dask workers.

    Attributes:
        independence: Per annotator, the weight of a vote, discounted for copying.
        features: Per item and class, the log-likelihood ratios of a feature model.
        anchor_weight: The weight of the vote proportions in the responsibilities.
        gold_only: Estimate annotators only from gold labels and earlier batches.
        has_uniform_prior: Fix the pooled class prior at 1 / class_count.
    """

    config: AutoConfig
    independence: FloatArray
    labeling_functions: LabelingFunctions
    identification: Identification
    features: FloatArray | None = None
    anchor_weight: float = 0.0
    gold_only: bool = False
    has_uniform_prior: bool = False

    def count_independent_votes(self, partition: VotePartition) -> FloatArray:
        """Count the votes of `partition` by item and class, weighted by `independence`."""
        return partition.count_votes(partition.compute_vote_weights(self.independence))

    def compute_responsibilities(self, posterior: Posterior) -> FloatArray:
        """Compute the item probabilities that enter the expected counts: `posterior`, anchored, with gold applied."""
        partition, responsibilities = posterior.partition, posterior.probabilities_before_gold
        if self.anchor_weight:
            proportions = normalize_rows(self.count_independent_votes(partition))
            responsibilities = responsibilities + self.anchor_weight * (
                partition.downcast_floats(proportions) - responsibilities
            )
        return override_with_gold(responsibilities, partition.gold)

    def compute_expected_counts(self, posterior: Posterior) -> ExpectedCounts:
        """Compute the M-step's sufficient statistics from the responsibilities of `posterior`."""
        return ExpectedCounts.from_probabilities(
            posterior.partition, self.compute_responsibilities(posterior)
        )


@dataclass(frozen=True, eq=False)
class LatentClassModel:
    annotators: AccuracyModel
    class_prior: ClassPrior
    assumptions: Assumptions

    def compute_item_priors(self, posterior: Posterior) -> FloatArray:
        """Compute the class priors of the items of `posterior`, shaped as in `ClassPrior.compute_item_priors`."""
        return self.class_prior.compute_item_priors(
            posterior.partition, *self._compute_e_step_inputs(posterior)
        )

    def run_e_step(self, before: Posterior) -> tuple[Posterior, PosteriorChange]:
        """Update the posterior `before`; return the new posterior and the size of the change."""
        partition, (responsibilities, weight) = before.partition, self._compute_e_step_inputs(before)
        scores = self.annotators.compute_log_likelihood(
            partition, self._select_counted_probabilities(partition, responsibilities), weight
        )
        scores = self._add_log_priors(partition, responsibilities, weight, scores)
        after = Posterior(partition, compute_softmax(scores))
        return after, PosteriorChange.from_posteriors(
            before.probabilities_before_gold, after.probabilities_before_gold, partition.multiplicity
        )

    def compute_leave_one_out_odds(self, posterior: Posterior) -> tuple[FloatArray, FloatArray]:
        """Compute, per vote and class, the unnormalized posterior without that vote, and the vote's likelihood."""
        partition, (responsibilities, weight) = posterior.partition, self._compute_e_step_inputs(posterior)
        likelihoods = self.annotators.compute_likelihoods(
            partition, self._select_counted_probabilities(partition, responsibilities)
        )
        if partition.fractions is None:  # faster, and precise enough for test statistics
            likelihoods = likelihoods.astype(np.float32, copy=False)
        scores = partition.sum_by_item(np.log(likelihoods), weight)
        scores = self._add_log_priors(partition, responsibilities, weight, scores)
        # Remove the vote at its undiscounted weight, or its copies would predict it perfectly.
        if partition.fractions is None:
            held_out = partition.repeat_per_vote(compute_softmax(scores))
            held_out /= likelihoods
        else:  # in logarithms, as a likelihood to the power of a large count underflows
            own_scores = partition.downcast_floats(partition.fractions)[:, None] * np.log(likelihoods)
            held_out = compute_softmax(partition.repeat_per_vote(scores) - own_scores)
        return override_with_gold(held_out, partition.repeat_per_vote(partition.gold)), likelihoods

    def _compute_e_step_inputs(self, posterior: Posterior) -> tuple[FloatArray, FloatArray]:
        weight = posterior.partition.compute_vote_weights(self.assumptions.independence)
        return self.assumptions.compute_responsibilities(posterior), weight

    def _add_log_priors(
        self, partition: VotePartition, responsibilities: FloatArray, weight: FloatArray, scores: FloatArray
    ) -> FloatArray:
        scores += np.log(self.class_prior.compute_item_priors(partition, responsibilities, weight))
        if self.assumptions.features is not None:
            scores += self.assumptions.features[partition.rows]
        return scores

    def _select_counted_probabilities(
        self, partition: VotePartition, responsibilities: FloatArray
    ) -> FloatArray:
        return _encode_gold_one_hot(partition) if self.assumptions.gold_only else responsibilities


type LatentClassFit = EmRun[Posterior, LatentClassModel]


@dataclass(frozen=True, eq=False)
class LatentClassFitter:
    """Fits one set of votes with different models, starts and assumptions."""

    problem: Problem
    assumptions: Assumptions
    max_iter: int
    tol: float

    def replace_assumptions(self, **changes: Any) -> LatentClassFitter:
        """Return a fitter whose `Assumptions` have the field values in `changes`."""
        return replace(self, assumptions=replace(self.assumptions, **changes))

    def fit(self, start: Partitions[Posterior], *, use_confusion_model: bool) -> LatentClassFit:
        """Run EM until it converges or reaches `max_iter`.

        Args:
            start: The initial posteriors.
            use_confusion_model: Whether to fit a `ConfusionModel` instead of an `AccuracyModel`.
        """
        problem, fixed_counts = self.problem, 0
        if problem.history is not None:
            fixed_counts = problem.history.align_counts(problem.columns)
        if self.assumptions.gold_only:
            fixed_counts = fixed_counts + problem.partitions.sum(_count_on_gold).votes
        run_from = partial(
            run_em,
            compute_statistics=self.assumptions.compute_expected_counts,
            m_step=partial(self._run_m_step, use_confusion_model, fixed_counts),
            e_step=LatentClassModel.run_e_step,
            max_iter=self.max_iter,
            tol=self.tol,
        )
        if self.assumptions.features is not None:  # they distinguish items with identical votes
            return run_from(start)
        fit = run_from(start.map(merge_identical_items))
        return replace(fit, states=fit.states.zip(start).map(expand_merged_items))

    def _run_m_step(
        self, use_confusion_model: bool, fixed_counts: ColumnCounts, expected: ExpectedCounts
    ) -> LatentClassModel:
        columns, config, functions = (
            self.problem.columns,
            self.assumptions.config,
            self.assumptions.labeling_functions,
        )
        is_unidentified = self.assumptions.identification.is_unidentified
        class_prior = ClassPrior.fit(
            columns,
            expected,
            functions,
            is_unidentified,
            config,
            is_uniform=self.assumptions.has_uniform_prior,
        )
        counts = fixed_counts if self.assumptions.gold_only else fixed_counts + expected.votes
        if not use_confusion_model:
            return LatentClassModel(
                AccuracyModel(columns, counts, functions, config), class_prior, self.assumptions
            )
        # A skewed class prior and a label bias are confounded; stronger shrinkage favors the former.
        shrinkage = 1 + config.reference_concentration / class_prior.concentration
        return LatentClassModel(
            ConfusionModel(columns, counts, functions, config, shrinkage), class_prior, self.assumptions
        )


def _encode_gold_one_hot(partition: VotePartition) -> FloatArray:
    return partition.downcast_floats(encode_one_hot(partition.gold, partition.columns.class_count))


def _count_on_gold(partition: VotePartition) -> ExpectedCounts:
    return ExpectedCounts.from_probabilities(partition, _encode_gold_one_hot(partition))


class _PairCounts(NamedTuple):
    agreeing: float
    compared: float


def estimate_accuracy_from_agreement(problem: Problem, independence: FloatArray, config: AutoConfig) -> float:
    """Solve agreement - chance = (accuracy - chance)² / (1 - chance) for the accuracy of identical annotators.

    Args:
        problem: The votes.
        independence: Per annotator, the weight of a vote, discounted for copying.
        config: Supplies `min_excess_agreement`, the lower bound on agreement - chance.

    Returns:
        An accuracy of at least chance, which is 1 / class_count.
    """
    pairs, chance_accuracy = (
        problem.partitions.sum(partial(_count_pairs, independence)),
        1 / len(problem.classes),
    )
    excess = max((pairs.agreeing + 1) / (pairs.compared + 2) - chance_accuracy, config.min_excess_agreement)
    return float(chance_accuracy + np.sqrt(excess * (1 - chance_accuracy)))


def _count_pairs(independence: FloatArray, partition: VotePartition) -> _PairCounts:
    weight, overlapped = partition.compute_vote_weights(independence), partition.is_overlapped
    counts, squared_weights = partition.count_votes(weight), partition.sum_by_item(weight, weight)
    agreeing, compared = (
        compute_row_dots(counts, counts) - squared_weights,
        sum_rows(counts) ** 2 - squared_weights,
    )
    return _PairCounts(float(agreeing @ overlapped), float(compared @ overlapped))


def compute_equal_accuracy_posterior(
    assumptions: Assumptions, partition: VotePartition, weights: FloatArray | float = 1.0
) -> Posterior:
    """Compute the posterior under a uniform prior, if all annotators have the same accuracy.

    Args:
        assumptions: Supplies the implied accuracy, and the discounts for copying.
        partition: The votes.
        weights: A further factor on the votes, per annotator or for all.
    """
    counts = partition.downcast_floats(
        partition.count_votes(partition.compute_vote_weights(assumptions.independence * weights))
    )
    accuracy = assumptions.labeling_functions.implied_accuracy
    odds = accuracy / (1 - accuracy) * (counts.shape[1] - 1)
    return Posterior(partition, compute_softmax(counts * float(np.log(odds))))


def compute_vote_proportion_posterior(assumptions: Assumptions, partition: VotePartition) -> Posterior:
    """Compute the vote proportions of `partition`, discounted for copying as in `assumptions`."""
    return Posterior(partition, normalize_rows(assumptions.count_independent_votes(partition)))
