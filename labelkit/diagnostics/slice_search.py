"""Beam search for the conjunction of conditions with the most significant excess error."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from labelkit.core.arrays import EPSILON, FloatArray, IntArray
from labelkit.diagnostics.conditions import BinnedColumn
from labelkit.diagnostics.config import SliceConfig

type Conjunction = frozenset[tuple[int, int]]
"""Pairs of a column index and a condition index."""


class ScoredConjunction(NamedTuple):
    score: float
    conjunction: Conjunction


@dataclass(frozen=True, eq=False)
class BeamSearch:
    """A search over the indices `rows`.

    A conjunction scores the z² of its mean error against the other rows', minus `config.condition_penalty`
    for each condition after the first.
    """

    columns: list[BinnedColumn]
    errors: FloatArray
    rows: IntArray
    min_size: int
    config: SliceConfig
    _extensions: dict[Conjunction, list[ScoredConjunction]] = field(default_factory=dict, init=False)

    def find_best_conjunction(self) -> ScoredConjunction | None:
        """Find the highest-scoring conjunction, or None if no subset of `min_size` rows has excess error."""
        beam, finalists = [ScoredConjunction(0.0, frozenset())], []
        for _ in range(self.config.max_condition_count):
            extended = {
                scored.conjunction: scored
                for parent in beam
                for scored in self._extend_conjunction(parent.conjunction)
            }
            # One conjunction per set of columns, or the beam fills with variants of one threshold.
            by_columns = {
                _get_column_indices(scored.conjunction): scored
                for scored in sorted(extended.values(), key=_get_score)
            }
            beam = sorted(by_columns.values(), key=_get_score, reverse=True)[: self.config.beam_width]
            finalists += beam[:2]
        return max(map(self._refine_conjunction, finalists), key=_get_score, default=None)

    def select_rows(self, conjunction: Conjunction) -> IntArray:
        """Select the indices in `rows` that satisfy `conjunction`."""
        rows = self.rows
        for column, condition in conjunction:
            binned = self.columns[column]
            rows = rows[binned.condition_masks[condition][binned.codes[rows]]]
        return rows

    def _refine_conjunction(self, scored: ScoredConjunction) -> ScoredConjunction:
        """Apply coordinate ascent: replace one condition at a time until the score stops improving."""
        while len(scored.conjunction) > 1:
            options = (
                option
                for condition in sorted(scored.conjunction)
                for option in self._extend_conjunction(scored.conjunction - {condition})
            )
            better = max(options, key=_get_score, default=scored)
            if better.score <= scored.score + 1e-9:
                break
            scored = better
        return scored

    def _extend_conjunction(self, conjunction: Conjunction) -> list[ScoredConjunction]:
        """Return, for each column, the best extension of `conjunction` by one condition on that column."""
        if conjunction not in self._extensions:
            self._extensions[conjunction] = self._score_extensions(conjunction)
        return self._extensions[conjunction]

    @cached_property
    def _error_moments(self) -> tuple[float, float]:
        errors = self.errors[self.rows]
        return float(errors.mean()), float(errors.var() + EPSILON)

    @cached_property
    def _bin_offsets(self) -> IntArray:
        return np.cumsum([0, *(column.condition_masks.shape[1] for column in self.columns)])

    @cached_property
    def _bin_indices(self) -> IntArray:
        """The bin of each cell, numbered across all columns, with shape (row_count, column_count)."""
        codes = np.array([column.codes for column in self.columns]).reshape(-1, len(self.errors))
        indices: IntArray = codes.T.astype(np.int32, order="C")
        indices += self._bin_offsets[:-1]
        return indices

    def _score_extensions(self, conjunction: Conjunction) -> list[ScoredConjunction]:
        (mean, variance), rows, extensions = self._error_moments, self.select_rows(conjunction), []
        bins = self._bin_indices.take(rows, axis=0)
        row_starts = np.arange(len(rows) + 1, dtype=np.int32) * len(self.columns)
        indicators = sparse.csc_array(
            (np.ones(bins.size), bins.ravel(), row_starts), (self._bin_offsets[-1], len(rows))
        )
        totals = np.column_stack([indicators @ np.ones(len(rows)), indicators @ (self.errors[rows] - mean)])
        for column_index, column in enumerate(self.columns):
            start, stop = self._bin_offsets[column_index : column_index + 2]
            sizes, sums = (column.condition_masks @ totals[start:stop]).T
            is_allowed = (sizes >= self.min_size) & (sizes < len(rows)) & (sums > 0)
            scores = np.where(
                is_allowed, sums**2 / (variance * sizes * (1 - sizes / len(self.rows)) + EPSILON), 0
            )
            if is_allowed.any():
                best = int(scores.argmax())
                score = scores[best] - self.config.condition_penalty * len(conjunction)
                extensions.append(ScoredConjunction(score, conjunction | {(column_index, best)}))
        return extensions


def _get_score(scored: ScoredConjunction) -> float:
    return scored.score


def _get_column_indices(conjunction: Conjunction) -> tuple[int, ...]:
    return tuple(sorted(column for column, _ in conjunction))
