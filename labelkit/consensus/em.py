"""The EM driver of every iterative method: a step per item, and statistics that are additive over partitions."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from labelkit.core.arrays import FloatArray
from labelkit.core.errors import InputError, format_count
from labelkit.core.partitions import Partitions
from labelkit.core.progress import track_progress


class PosteriorChange(NamedTuple):
    """The L1 distance between consecutive posteriors, summed over `item_count` items."""

    distance: float
    item_count: int

    @classmethod
    def from_posteriors(
        cls, before: FloatArray, after: FloatArray, multiplicity: FloatArray | None = None
    ) -> PosteriorChange:
        """Sum the absolute differences between `before` and `after`, both of shape (item_count, class_count).

        `multiplicity` is the number of items that each row represents, by default 1.
        """
        difference = after - before
        np.abs(difference, out=difference)
        if multiplicity is None:
            return cls(float(difference.sum()), len(difference))
        return cls(float((multiplicity @ difference).sum()), int(multiplicity.sum()))


@dataclass(frozen=True, eq=False)
class EmRun[State, Parameters]:
    """Each partition's last state, and the parameters estimated from those."""

    states: Partitions[State]
    parameters: Parameters
    iteration_count: int
    converged: bool


class _StepResult[Statistics](NamedTuple):
    statistics: Statistics
    change: PosteriorChange


def validate_stopping_rule(max_iter: int, tol: float) -> None:
    """Raise `InputError` unless `max_iter` >= 1 and `tol` >= 0."""
    if max_iter < 1 or tol < 0:
        raise InputError(f"max_iter must be at least 1 and tol at least 0, not {max_iter} and {tol}.")


def run_em[State, Statistics, Parameters](
    states: Partitions[State],
    compute_statistics: Callable[[State], Statistics],
    m_step: Callable[[Statistics], Parameters],
    e_step: Callable[[Parameters, State], tuple[State, PosteriorChange]],
    *,
    max_iter: int,
    tol: float,
) -> EmRun[State, Parameters]:
    """Run expectation-maximization over partitions.

    Args:
        states: The initial state of each partition.
        compute_statistics: Maps a state to additive statistics; runs on the partition's worker.
        m_step: Maps the summed statistics to parameters; runs in this process.
        e_step: Maps parameters and a state to the next state and its change; runs on the worker.
        max_iter: The maximum number of iterations.
        tol: Stop when the mean L1 change per item is below this value.
    """
    statistics = states.sum(compute_statistics)
    for iteration in track_progress(range(1, max_iter + 1), "Estimating annotator quality"):
        parameters = m_step(statistics)
        states, result = states.map_and_sum(
            partial(_run_partition_step, compute_statistics, e_step, parameters)
        )
        statistics = result.statistics
        if result.change.distance < tol * result.change.item_count:
            return EmRun(states, m_step(statistics), iteration, converged=True)
    return EmRun(states, m_step(statistics), max_iter, converged=False)


def _run_partition_step[State, Statistics, Parameters](
    compute_statistics: Callable[[State], Statistics],
    e_step: Callable[[Parameters, State], tuple[State, PosteriorChange]],
    parameters: Parameters,
    state: State,
) -> tuple[State, _StepResult[Statistics]]:
    state, change = e_step(parameters, state)
    return state, _StepResult(compute_statistics(state), change)


def format_convergence_warning(iteration_count: int, subject: str = "method") -> str:
    """Format the note that `subject` did not converge within `iteration_count` iterations."""
    return f"The {subject} stopped after {format_count(iteration_count, 'iteration')}, before it converged."
