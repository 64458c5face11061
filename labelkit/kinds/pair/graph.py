"""The comparison graph: candidates are nodes, and comparisons are edges."""

from dataclasses import dataclass
from functools import cached_property
from graphlib import TopologicalSorter

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import LinearOperator, cg

from labelkit.core.arrays import EPSILON, FloatArray, IntArray

MAX_CG_ITERATIONS = 200
MAX_DENSE_CANDIDATES = 2_000


@dataclass(frozen=True, eq=False)
class Graph:
    """`left`, `right` and `edge` are by comparison. `edge` indexes the entries of the sparse `pattern`."""

    left: IntArray
    right: IntArray
    pattern: sparse.csr_array
    edge: IntArray

    @classmethod
    def from_sides(cls, left: IntArray, right: IntArray, candidate_count: int) -> Graph:
        """Build the graph with an edge per distinct ordered pair of candidates.

        Args:
            left: Per comparison, the code of the left candidate.
            right: Per comparison, the code of the right candidate.
            candidate_count: The exclusive upper bound of the codes.
        """
        left, right = left.astype(np.int64), right.astype(np.int64)
        keys, edge = np.unique(left * candidate_count + right, return_inverse=True)
        shape = candidate_count, candidate_count
        return cls(
            left, right, sparse.csr_array((np.ones(len(keys)), np.divmod(keys, shape[0])), shape), edge
        )

    @property
    def candidate_count(self) -> int:
        return int(self.pattern.shape[0])

    @cached_property
    def groups(self) -> IntArray:
        """Each candidate's connected component, numbered from the largest."""
        _, groups = connected_components(self.pattern, directed=False)
        return np.asarray(np.argsort(np.argsort(-np.bincount(groups), kind="stable"))[groups])

    @cached_property
    def group_sizes(self) -> IntArray:
        """By candidate."""
        return np.asarray(np.bincount(self.groups)[self.groups])

    def compute_differences(self, scores: FloatArray) -> FloatArray:
        """Return, by comparison, left minus right of `scores`, which are by candidate."""
        return np.asarray(scores.take(self.left) - scores.take(self.right))

    def sum_by_candidate(self, values: FloatArray, right_sign: int = 1) -> FloatArray:
        """Sum `values` over each candidate's comparisons, times `right_sign` where it is on the right."""
        left, right = (np.bincount(side, values, self.candidate_count) for side in (self.left, self.right))
        return np.asarray(left + right_sign * right, dtype=np.float64)

    def center_scores(self, scores: FloatArray) -> FloatArray:
        """Subtract each connected component's mean from `scores`."""
        return np.asarray(scores - np.bincount(self.groups, scores)[self.groups] / self.group_sizes)

    def solve_scores(
        self, weights: FloatArray, ridge: float, gradient: FloatArray, rtol: float = 1e-2
    ) -> tuple[FloatArray, FloatArray]:
        """Solve (the weighted Laplacian + `ridge` × identity) × scores = `gradient` by conjugate gradients.

        Args:
            weights: Per comparison, its weight in the Laplacian.
            ridge: The prior precision of each score.
            gradient: The right-hand side, by candidate.
            rtol: The relative tolerance of the residual.

        Returns:
            The centered scores, and the diagonal of that precision matrix.
        """
        adjacency, ones = self._build_adjacency(weights), np.ones(self.candidate_count)
        shape, transposed = adjacency.shape, adjacency.T
        diagonal = adjacency @ ones + transposed @ ones + ridge
        precision = LinearOperator(
            shape, lambda x: diagonal * x - adjacency @ x - transposed @ x, dtype=float
        )
        preconditioner = LinearOperator(shape, lambda x: x / diagonal, dtype=float)
        solution, _ = cg(
            precision, gradient, rtol=rtol, atol=1e-9, maxiter=MAX_CG_ITERATIONS, M=preconditioner
        )
        return self.center_scores(solution), diagonal

    def compute_variances(self, weights: FloatArray, ridge: float) -> FloatArray:
        """Compute the variance of each centered score, under the precision matrix of `solve_scores`.

        Args:
            weights: Per comparison, its weight in the Laplacian.
            ridge: The prior precision of each score.

        Returns:
            The variances by candidate: exact up to `MAX_DENSE_CANDIDATES`, and approximate above.
        """
        adjacency, diagonal = self._build_adjacency(weights), self.sum_by_candidate(weights) + ridge
        adjacency = adjacency + adjacency.T
        if self.candidate_count <= MAX_DENSE_CANDIDATES:
            covariance = np.linalg.inv(np.diag(diagonal) - adjacency.toarray())
            return np.asarray(np.maximum(covariance.diagonal() - 1 / (ridge * self.group_sizes), EPSILON))
        # A second-order approximation: it includes the error of adjacent candidates only.
        return np.asarray(1 / np.maximum(diagonal - adjacency.power(2) @ (1 / diagonal), ridge))

    def find_unique_order(self, left_wins: FloatArray, right_wins: FloatArray) -> list[int] | None:
        """Order the candidates, if the wins imply exactly one order in each group.

        They do so if they are acyclic. On a tree, where no other path links two candidates, majorities suffice.

        Args:
            left_wins: Per comparison, the wins of the left candidate.
            right_wins: Per comparison, the wins of the right candidate.

        Returns:
            The candidate codes, best first, or None if there is no unique order.
        """
        left_wins, right_wins = (wins * (self.left != self.right) for wins in (left_wins, right_wins))
        losses = np.bincount(self.left, right_wins, self.candidate_count) + np.bincount(
            self.right, left_wins, self.candidate_count
        )
        if (
            losses.all() and self.pattern.nnz >= 2 * self.candidate_count
        ):  # a cycle, and too many edges for a tree
            return None
        wins = self._build_adjacency(left_wins) + self._build_adjacency(right_wins).T
        if (wins + wins.T).nnz == 2 * (self.candidate_count - self.groups.max() - 1):
            wins = (wins - wins.T).maximum(0)
        if connected_components(wins, connection="strong", return_labels=False) < self.candidate_count:
            return None
        sorter, order = TopologicalSorter(dict(enumerate(wins.T.tolil().rows))), list[int]()
        sorter.prepare()
        while ready := list(sorter.get_ready()):
            if len(set(self.groups[ready])) < len(ready):
                return None
            order += ready
            sorter.done(*ready)
        return order

    def _build_adjacency(self, weights: FloatArray) -> sparse.csr_array:
        entries = np.bincount(self.edge, weights), self.pattern.indices, self.pattern.indptr
        return sparse.csr_array(entries, self.pattern.shape)
