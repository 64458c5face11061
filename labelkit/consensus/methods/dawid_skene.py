"""Dawid and Skene (1979): a confusion matrix per annotator, fitted by EM."""

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from labelkit.consensus.base import Estimate, Problem
from labelkit.consensus.columns import ColumnCounts, VoteColumns
from labelkit.consensus.em import PosteriorChange, run_em, validate_stopping_rule
from labelkit.consensus.partition import VotePartition
from labelkit.consensus.posterior import ExpectedCounts, Posterior
from labelkit.core.arrays import EPSILON, FloatArray, compute_safe_log, compute_softmax, normalize_rows
from labelkit.core.errors import InputError

MIN_SMOOTHING = 1e-9  # keeps the sparse terms finite


class _SparseLogLikelihood(NamedTuple):
    """A column's log-likelihood is the crowd's for its label, plus a term for it, minus one for its annotator."""

    by_label: FloatArray
    by_column: sparse.csr_array
    by_annotator: sparse.csr_array


class _Parameters(NamedTuple):
    counts: ColumnCounts
    priors: FloatArray
    likelihood: Any  # columns × true classes, as values and as logs; or _SparseLogLikelihood


@dataclass(frozen=True)
class DawidSkene:
    """The classic model. It uses votes and gold, and no features.

    Args:
        smoothing: Pseudo-votes from the whole crowd's confusion matrix, added to each row of each
            annotator's. 0 gives maximum likelihood.
        max_iter: The maximum number of iterations.
        tol: Stop when the mean L1 change of an item's probabilities is below this value.

    Examples:
        >>> import labelkit as lk
        >>> votes = lk.Annotations.from_wide([["oak", "oak", "elm"], ["elm", "elm", "elm"], ["oak", "oak", "oak"]])
        >>> lk.aggregate(votes, lk.DawidSkene(max_iter=20)).labels.tolist()
        ['oak', 'elm', 'oak']
    """

    smoothing: float = 0.1
    max_iter: int = 200
    tol: float = 1e-5
    name = "dawid-skene"

    def __post_init__(self) -> None:
        validate_stopping_rule(self.max_iter, self.tol)
        if self.smoothing < 0:
            raise InputError(f"smoothing must be at least 0, not {self.smoothing}.")

    def estimate(self, problem: Problem) -> Estimate:
        columns, start = problem.columns, problem.partitions.map(Posterior.from_vote_proportions)
        steps = Posterior.compute_expected_counts, partial(self._run_m_step, columns), _run_e_step
        run = run_em(start, *steps, max_iter=self.max_iter, tol=self.tol)
        return Estimate(
            run.states,
            priors=run.parameters.priors,
            converged=run.converged,
            n_iter=run.iteration_count,
            confusion=partial(self._compute_confusion, columns, run.parameters.counts),
            notes=("Dawid-Skene's labels use the votes alone, not the model.",) if problem.predictor else (),
        )

    def _run_m_step(self, columns: VoteColumns, expected: ExpectedCounts) -> _Parameters:
        counts, priors = expected.votes, expected.items / expected.items.sum()
        pooled = normalize_rows(columns.sum_confusion_counts(counts))
        if columns.is_sparse:
            return _Parameters(
                counts, priors, self._compute_sparse_log_likelihood(columns, counts[:, :-1], pooled)
            )
        exposure = columns.annotator_indicator @ counts + self.smoothing + EPSILON
        likelihood = (counts + self.smoothing * pooled.T[columns.label]) / exposure[columns.annotator]
        return _Parameters(counts, priors, (np.maximum(likelihood, EPSILON), compute_safe_log(likelihood)))

    def _compute_sparse_log_likelihood(
        self, columns: VoteColumns, counts: sparse.csr_array, pooled: FloatArray
    ) -> _SparseLogLikelihood:
        """Compute log((counts + s × pooled) / (exposure + s)), split so that the terms of zero counts are zero."""
        smoothing, cells = max(self.smoothing, MIN_SMOOTHING), counts.tocoo(copy=True)
        cells.data = np.log1p(
            cells.data / (smoothing * (pooled[cells.col, columns.label[cells.row]] + EPSILON))
        )
        exposure = (columns.annotator_indicator @ counts / smoothing).log1p()
        return _SparseLogLikelihood(
            np.log(pooled.T + EPSILON, order="C").astype(np.float32), cells.tocsr(), exposure
        )

    def _compute_confusion(self, columns: VoteColumns, counts: ColumnCounts, annotator: int) -> FloatArray:
        pooled = normalize_rows(columns.sum_confusion_counts(counts))
        table = columns.get_confusion_counts(counts, annotator) + self.smoothing * pooled
        return np.where(table.any(axis=1, keepdims=True), normalize_rows(table), np.nan)


def _run_e_step(parameters: _Parameters, before: Posterior) -> tuple[Posterior, PosteriorChange]:
    partition = before.partition
    step = _compute_sparse_posterior if partition.columns.is_sparse else _compute_dense_posterior
    after = Posterior(partition, step(parameters, partition))
    return after, PosteriorChange.from_posteriors(before.probabilities, after.probabilities)


def _compute_dense_posterior(parameters: _Parameters, partition: VotePartition) -> FloatArray:
    from labelkit.consensus.methods.dawid_skene_kernel import compute_posterior

    priors, (values, logs) = np.maximum(parameters.priors, EPSILON), parameters.likelihood
    return compute_posterior(priors, values, logs, partition.starts, partition.column, partition.fractions)


def _compute_sparse_posterior(parameters: _Parameters, partition: VotePartition) -> FloatArray:
    logs, votes = parameters.likelihood, partition.votes
    annotator_terms = (
        partition.build_matrix() @ logs.by_column
        - votes.build_sparse_matrix(votes.annotator, votes.annotator_count) @ logs.by_annotator
    )
    scores = votes.item_class_matrix.astype(np.float32) @ logs.by_label
    scores += annotator_terms.astype(np.float32).toarray()
    scores += compute_safe_log(parameters.priors).astype(np.float32)
    return compute_softmax(scores)
