"""Each judge's bias for position, for length and for its own outputs.

A bias is the coefficient of a covariate in a regression of the judge's scores that controls for the item's quality.
Quality is the gold score where the random sample suffices. Otherwise it is the other judges' mean, with one more
judge as an instrument, because their noise would make any covariate that is related to quality look like a bias.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtr, stdtr, stdtrit

from labelkit.core.arrays import EPSILON, FloatArray, IntArray
from labelkit.data.codes import fold_text
from labelkit.stats.calibration import Z_SCORE_95
from labelkit.stats.means import SIGNIFICANCE_LEVEL
from labelkit.stats.multiple_testing import select_discoveries
from labelkit.systems.scores import ScoredVotes

MIN_CLUSTER_COUNT = 30
TIE_SCORE = 0.5
MAX_JUDGES = 100  # those with the most votes
MAX_REMOVED_JUDGES = 5


class _BiasRow(NamedTuple):
    annotator: Any
    bias: str
    effect: float
    low: float
    high: float
    p_value: float
    reference: str


class _Judgments(NamedTuple):
    """A row per item and annotator: the annotator's score, and two independent scores by the other annotators."""

    item: IntArray
    annotator: IntArray
    score: FloatArray
    peer_mean: FloatArray
    next_peer_score: FloatArray


def estimate_biases(scored: ScoredVotes) -> pd.DataFrame:
    """Build the table of `SystemComparison.biases`."""
    rows = [*_generate_position_rows(scored), *_generate_regression_rows(scored)]
    table = pd.DataFrame(rows, columns=list(_BiasRow._fields))
    p_values = table.pop("p_value").to_numpy(np.float64)
    table["significant"] = select_discoveries(p_values)
    return table.iloc[np.argsort(p_values, kind="stable")].reset_index(drop=True)


def _generate_position_rows(scored: ScoredVotes) -> Iterator[_BiasRow]:
    if scored.estimate_position_bias is None:
        return
    for annotator, effect, low, high in scored.estimate_position_bias().dropna().itertuples():
        margin = effect - low if effect > 0 else high - effect
        p_value = 2 * ndtr(-Z_SCORE_95 * abs(effect) / (margin + EPSILON))
        yield _BiasRow(annotator, "position", effect, low, high, p_value, "ranking")


def _generate_regression_rows(scored: ScoredVotes) -> Iterator[_BiasRow]:
    annotations, (system_codes, names) = scored.annotations, scored.systems
    judges = np.argsort(-annotations.votes.annotator_weights, kind="stable")[:MAX_JUDGES].tolist()
    if scored.log_lengths is not None:
        yield from _fit_judges(scored, "length", dict.fromkeys(judges, scored.log_lengths))
    codes_by_name = {fold_text(str(name)): code for code, name in enumerate(names)}
    signs = np.array([1.0, -1.0])[: system_codes.shape[1]]
    own_outputs = {
        judge: (system_codes == code) @ signs
        for judge in judges
        if (code := codes_by_name.get(fold_text(str(annotations.annotators[judge])))) is not None
    }
    yield from _fit_judges(scored, "own outputs", own_outputs)


def _fit_judges(scored: ScoredVotes, bias: str, covariates: dict[int, FloatArray]) -> Iterator[_BiasRow]:
    """Fit each judge's covariate by item.

    A biased judge makes the others look biased the opposite way. So the clearest is reported and removed from the
    reference, and the rest are fitted again.
    """
    removed: list[int] = []
    while len(removed) < len(covariates):
        judgments = _collect_judgments(scored, removed)
        rows = {
            judge: row
            for judge, covariate in covariates.items()
            if (row := _fit_judge(scored, judgments, judge, bias, covariate))
        }
        significant = [
            judge
            for judge, row in rows.items()
            if row.reference != "gold" and row.p_value < SIGNIFICANCE_LEVEL / len(rows)
        ]
        if not significant or len(removed) == MAX_REMOVED_JUDGES:
            yield from rows.values()
            return
        removed.append(min(significant, key=lambda judge: rows[judge].p_value))
        yield rows[removed[-1]]


def _collect_judgments(scored: ScoredVotes, removed: list[int]) -> _Judgments:
    votes = scored.annotations.votes
    starts = np.flatnonzero(np.diff(votes.item * votes.annotator_count + votes.annotator, prepend=-1))
    sums = np.add.reduceat(votes.weight * scored.label_scores[votes.label], starts)
    is_kept = ~np.isin(votes.annotator[starts], removed)
    score = (sums / np.add.reduceat(votes.weight, starts))[is_kept]
    item, annotator = votes.item[starts][is_kept], votes.annotator[starts][is_kept]
    counts, first_rows = np.bincount(item)[item], np.searchsorted(item, item)
    next_rows = np.arange(1, len(item) + 1)
    next_score = score[np.where(next_rows < first_rows + counts, next_rows, first_rows)]
    peer_mean = (np.bincount(item, score)[item] - score - next_score) / np.where(
        counts > 2, counts - 2, np.nan
    )
    return _Judgments(item, annotator, score, peer_mean, next_score)


def _fit_judge(
    scored: ScoredVotes, judgments: _Judgments, judge: int, bias: str, covariate: FloatArray
) -> _BiasRow | None:
    rows = np.flatnonzero(judgments.annotator == judge)
    item, score = judgments.item[rows], judgments.score[rows]
    peers = [judgments.peer_mean[rows], judgments.next_peer_score[rows]]
    gold = np.where(scored.gold.is_sampled[item], scored.gold.scores[item], np.nan)
    # With opponents, a score has no intercept about a tie, except for the side on which the systems were shown.
    intercept = np.ones(len(item)) if scored.side_balance is None else scored.side_balance[item]
    for reference, qualities in {"gold": [gold, gold], "other judges": peers}.items():
        design, instruments = (
            np.column_stack([covariate[item], quality - TIE_SCORE, intercept]) for quality in qualities
        )
        if fit := _fit_effect(score - TIE_SCORE, design, instruments, scored.clusters[item]):
            return _BiasRow(scored.annotations.annotators[judge], bias, *fit, reference)
    return None


def _fit_effect(
    score: FloatArray, design: FloatArray, instruments: FloatArray, clusters: IntArray
) -> tuple[float, float, float, float] | None:
    """Regress `score` on the columns of `design`, with one of `instruments` for each, and cluster-robust errors.

    Returns:
        The first coefficient, the ends of its 95% interval, and its p-value. None if fewer than
        `MIN_CLUSTER_COUNT` clusters are complete, or if the coefficient is not identified.
    """
    rows = ~np.isnan(design).any(axis=1)
    clusters, cluster_ids = pd.factorize(clusters[rows])
    if (count := len(cluster_ids)) < MIN_CLUSTER_COUNT:
        return None
    columns = [0, 1, 2] if design[rows, 2].any() else [0, 1]
    design, instruments = design[rows][:, columns], instruments[rows][:, columns]
    if np.linalg.matrix_rank(products := instruments.T @ design, rtol=1e-9) < len(columns):
        return None
    weights = np.linalg.solve(products, instruments.T)
    coefficients = weights @ score[rows]
    influences = np.bincount(clusters, weights[0] * (score[rows] - design @ coefficients))
    # The squared weights give the effective number of clusters, which is small if few have the covariate.
    cluster_weights = np.bincount(clusters, weights[0] ** 2)
    degrees = min(cluster_weights.sum() ** 2 / (cluster_weights @ cluster_weights), count - 3)
    variance = influences @ influences * count / (count - 3)
    # One more error, of the size of the scores' spread, keeps the variance of an exact fit above zero.
    variance += np.ptp(score[rows]) ** 2 * (weights[0] ** 4).sum() / cluster_weights.sum() + EPSILON
    effect, margin = float(coefficients[0]), float(stdtrit(degrees, 0.975) * np.sqrt(variance))
    return (
        effect,
        effect - margin,
        effect + margin,
        float(2 * stdtr(degrees, -abs(effect) / np.sqrt(variance))),
    )
