"""Greedy assignment of a budget of votes to (item, annotator) pairs, on integer codes."""

import heapq
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
from scipy import sparse

from labelkit.consensus.planning.config import PlanningConfig
from labelkit.core.arrays import BoolArray, FloatArray, IntArray

type Reason = Literal["gain", "overlap", "trial"]


class PlannedVote(NamedTuple):
    item: int
    annotator: int
    expected_gain: float
    reason: Reason
    typical_gain: float


@dataclass(frozen=True, eq=False, kw_only=True)
class AssignmentProblem:
    """The items, the annotators, and which may be paired.

    Attributes:
        item_gains: Per item, the gain of a typical vote; NaN for an item that needs none.
        efficiency: Per annotator, the factor on that gain.
        is_eligible: Per annotator, whether they may receive work.
        has_voted: Items × annotators: the pairs that already have a vote.
        is_allowed: Items × annotators: the pairs that may be planned. None allows all.
    """

    item_gains: FloatArray
    efficiency: FloatArray
    is_eligible: BoolArray
    has_voted: sparse.csr_array
    is_allowed: sparse.csr_array | None

    @cached_property
    def uniform_proportions(self) -> FloatArray:
        """Per annotator, their proportion of the votes if each item went to a random allowed annotator."""
        weights = self.is_eligible.astype(np.float64)
        if self.is_allowed is not None:
            weights *= (1 / np.maximum(self.is_allowed @ weights, 1)) @ self.is_allowed
        return np.asarray(weights / (weights.sum() or 1))


def assign_votes(
    problem: AssignmentProblem, budget: int, config: PlanningConfig, seed: int
) -> list[PlannedVote]:
    """Plan up to `budget` votes, each for the item with the highest remaining gain.

    Load limits are exceeded only if the budget cannot be spent within them.
    """
    assigner = _Assigner(problem, config, np.random.default_rng(seed))
    max_loads = np.ceil(config.max_load_ratio * budget * problem.uniform_proportions)
    while len(assigner.plan) < budget and max_loads.max(initial=0) > 0:
        assigner.extend_plan(budget, max_loads)
        if not (assigner.loads >= max_loads)[max_loads > 0].any():
            break
        max_loads *= 2
    return assigner.plan


class _Assigner:
    """The plan so far, with the vote counts and gains that follow from it."""

    def __init__(self, problem: AssignmentProblem, config: PlanningConfig, rng: np.random.Generator) -> None:
        self.problem, self.config, self.rng = problem, config, rng
        self.plan: list[PlannedVote] = []
        self.loads = np.zeros(len(problem.efficiency), dtype=np.int64)
        self._gains = problem.item_gains.copy()
        self._planned_annotators: dict[int, list[int]] = {}
        self._earlier_vote_counts = np.bincount(problem.has_voted.indices, minlength=len(self.loads))
        self._trial_count = 0

    def extend_plan(self, budget: int, max_loads: FloatArray) -> None:
        """Append votes until the plan has `budget` of them, or no annotator below `max_loads` can take an item."""
        has_capacity = self.loads < max_loads
        items = self.rng.permutation(np.flatnonzero(~np.isnan(self._gains)))  # breaks ties at random
        heap = list(zip((-self._gains[items]).tolist(), range(len(items)), items.tolist(), strict=True))
        heapq.heapify(heap)
        while heap and len(self.plan) < budget:
            _, tie_breaker, item = heapq.heappop(heap)
            planned = self._planned_annotators.setdefault(item, [])
            voters = [*_get_row_indices(self.problem.has_voted, item).tolist(), *planned]
            if not len(candidates := self._find_candidates(item, voters, has_capacity)):
                continue
            annotator, reason = self._select_annotator(candidates, len(voters))
            gain = self._gains[item] * self.problem.efficiency[annotator]
            self.plan.append(PlannedVote(item, annotator, gain, reason, self._gains[item]))
            planned.append(annotator)
            self.loads[annotator] += 1
            has_capacity[annotator] = self.loads[annotator] < max_loads[annotator]
            self._gains[item] *= self.config.repeat_discount
            heapq.heappush(heap, (-float(self._gains[item]), tie_breaker, item))

    def _find_candidates(self, item: int, voters: list[int], has_capacity: BoolArray) -> IntArray:
        is_free = has_capacity.copy()
        is_free[voters] = False
        if self.problem.is_allowed is None:
            return np.flatnonzero(is_free)
        allowed = _get_row_indices(self.problem.is_allowed, item)
        return allowed[is_free[allowed]]

    def _select_annotator(self, candidates: IntArray, item_vote_count: int) -> tuple[int, Reason]:
        config = self.config
        if item_vote_count < config.overlap_vote_count:
            return int(candidates[self.rng.integers(len(candidates))]), "overlap"
        if self._trial_count < (len(self.plan) + 1) // config.trial_interval:
            vote_counts = self._earlier_vote_counts[candidates] + self.loads[candidates]
            if vote_counts.min() < config.trial_vote_count:
                self._trial_count += 1
                return int(candidates[vote_counts.argmin()]), "trial"
        return int(candidates[self.problem.efficiency[candidates].argmax()]), "gain"


def _get_row_indices(matrix: sparse.csr_array, row: int) -> IntArray:
    return np.asarray(matrix.indices[matrix.indptr[row] : matrix.indptr[row + 1]])
