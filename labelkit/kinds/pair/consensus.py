"""`Pairs`: a score and a rank for each candidate, a verdict for each comparison, and the annotators' quality."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from labelkit.charts.display import Plottable, render_notebook_html
from labelkit.charts.specs import Chart
from labelkit.consensus.aggregate import aggregate
from labelkit.consensus.annotators.verdicts import (
    MIN_COMPARABLE_VOTES,
    POOR_VERDICTS,
    UNINFORMATIVE_VERDICTS,
    assign_verdicts,
)
from labelkit.consensus.answer_result import build_annotator_chart
from labelkit.consensus.em import format_convergence_warning
from labelkit.consensus.planning.values import VoteValues
from labelkit.consensus.result import Consensus
from labelkit.core.arrays import EPSILON, IntArray
from labelkit.core.errors import InputError, emit_warning, format_count, format_values
from labelkit.data.annotations import Annotations
from labelkit.data.codes import encode_values, find_indices
from labelkit.kinds.pair.comparisons import MergedComparisons, has_candidate_names
from labelkit.kinds.pair.config import DEFAULT_CONFIG, PairConfig
from labelkit.kinds.pair.dependence import RankingDesign
from labelkit.kinds.pair.gold import (
    PairGold,
    apply_selected_gold,
    correct_scores,
    measure_annotators,
)
from labelkit.kinds.pair.graph import Graph
from labelkit.kinds.pair.model import RankingFit, fit_biases, fit_bradley_terry
from labelkit.kinds.pair.outcomes import LEFT, RIGHT
from labelkit.kinds.pair.uncertainty import (
    ScoreEstimate,
    estimate_annotator_dispersion,
    estimate_scores,
    find_prompts,
)
from labelkit.stats.calibration import Z_SCORE_95
from labelkit.stats.sampling import Interval

# An annotator's quality is their accuracy on a pair on which a typical annotator has this accuracy.
REFERENCE_WIN_PROBABILITY = 0.85
QUALITY_COLUMNS = ["quality", "quality_low", "quality_high", "verdict", "reason"]
FIXED_SIDES = (
    "The sides were rarely swapped, so score differences are confounded with position bias. Show each pair in "
    "both orders."
)


@dataclass(frozen=True, eq=False, repr=False)
class Pairs(Plottable):
    """The result of `aggregate_pairs`. Tables are computed when they are first read.

    Examples:
        >>> import pandas as pd, labelkit as lk
        >>> frame = pd.DataFrame({"annotator": [1, 2, 3], "left": "oak", "right": "elm", "label": "oak"})
        >>> lk.aggregate_pairs(frame).comparisons["winner"].to_dict()
        {'oak vs elm': 'oak'}
    """

    _votes: Annotations
    _candidates: pd.Index
    _graph: Graph
    _gold: tuple[Any, Any]
    _config: PairConfig
    _verdict_options: dict[str, Any]
    _input_notes: tuple[str, ...] = ()

    @property
    def converged(self) -> bool:
        """Whether the fit converged within its iteration limit."""
        return self._fit.ranking.converged

    @property
    def n_iter(self) -> int:
        """The number of iterations."""
        return self._fit.ranking.n_iter

    @property
    def labels(self) -> pd.Series:
        """By comparison, with both orders merged: "left", "right" or "tie"."""
        return self._verdicts.labels

    @property
    def certainty(self) -> pd.Series:
        """The certainty of each of `labels`."""
        return self._verdicts.certainty

    @cached_property
    def scores(self) -> pd.DataFrame:
        """By candidate, best first: `score` from `low` to `high`, `rank` from `rank_low` to `rank_high`, and `votes`.

        A difference in score is the log odds that a typical annotator, or with `random_gold` the gold label, prefers
        one candidate to the other. The ranges cover the sampling of prompts and votes, and not an error that the
        annotators share. Scores and ranks hold within a `group`, which is a connected component of the
        comparison graph.
        """
        graph, score, margin = self._graph, self._estimate.scores, self._estimate.compute_margins()
        columns = {
            "score": score,
            "low": score - margin,
            "high": score + margin,
            **self._estimate.compute_ranks(graph),
            "votes": self._design.candidate_counts,
            "group": graph.groups + 1,
        }
        table = pd.DataFrame(columns, self._candidates).round({"votes": 0}).astype({"votes": np.int64})
        return table.sort_values(["group", "rank"], kind="stable")

    @cached_property
    def comparisons(self) -> pd.DataFrame:
        """By comparison with more than one vote, in either order: left, right, winner, label, certainty and votes.

        The label uses only its own votes, as in `aggregate`, so it may contradict the ranking. A tie has no winner.
        """
        verdicts = self._verdicts
        vote_counts = verdicts.annotations.votes.item_weights.round().astype(np.int64)
        rows = np.flatnonzero(vote_counts > 1)
        table, side = self._merged.compared.iloc[rows], verdicts.labels.iloc[rows]
        winner = table["left"].astype(object).where(side == "left", table["right"]).where(side != "tie", None)
        return table.assign(
            winner=winner, label=side, certainty=verdicts.certainty.iloc[rows], votes=vote_counts[rows]
        )

    @cached_property
    def annotators(self) -> pd.DataFrame:
        """Per annotator: quality with its range, votes, reliability, left_bias, a verdict and its reason.

        `reliability` is the slope of their log odds on the other annotators' scores: 1 is typical, 0 is random.
        `quality` is their estimated accuracy on a pair that a typical annotator gets right 85% of the time; where
        `verified`, it is their accuracy on `random_gold`. `left_bias` is their probability of choosing the left, minus
        0.5, when the two candidates are equal. Ranges cover sampling error only. A ranking is one of `votes`, and
        has no `left_bias`.
        """
        table = self._estimate_annotators().assign(verified=False)
        if (gold := self._gold_labels) is None:
            return table
        if gold.is_selected.any():  # the consensus allows for a selection that depends on the votes
            by_consensus = self._verdicts.annotators
            is_poor = by_consensus["verdict"].isin(POOR_VERDICTS) & (
                by_consensus["gold_votes"] >= self._config.min_gold_votes
            )
            table.loc[is_poor, QUALITY_COLUMNS] = by_consensus.loc[is_poor, QUALITY_COLUMNS]
        measured = measure_annotators(self._votes.votes, gold, self._config).assign(verified=True)
        for name, column in measured.items():
            table.loc[table.index[measured.index], name] = column.to_numpy()
        return table

    @property
    def notes(self) -> tuple[str, ...]:
        """Anything that a reader of the result should know."""
        convergence_warning = format_convergence_warning(self.n_iter, "ranking")
        return (
            *self._input_notes,
            *_format_disconnected_notes(self._candidates, self._graph.groups),
            *[FIXED_SIDES] * (has_confounded_sides(self) and int(self.scores["rank_low"].max()) > 1),
            *[convergence_warning] * (not self.converged),
        )

    @property
    def charts(self) -> dict[str, Chart]:
        """What `plot` can draw: "annotators"."""
        return build_annotator_chart(self.annotators)

    def estimate_vote_values(self) -> VoteValues:
        """Estimate the gain of further votes in corrected winners, for `plan_votes`."""
        values = self._verdicts.estimate_vote_values()
        verdicts = self.annotators["verdict"].reindex(values.annotators.index)
        is_poor = verdicts.isin(UNINFORMATIVE_VERDICTS)
        return replace(
            values,
            annotators=values.annotators.assign(
                verdict=verdicts.where(is_poor, values.annotators["verdict"])
            ),
        )

    def next_to_compare(self) -> pd.DataFrame:
        """Rank pairs of candidates by the value of one more vote for the ranking.

        Returns:
            `left`, `right` and `value`, the expected decrease in the variance of their difference. They are neighbors
            in rank, and first of all pairs that would link two groups.
        """
        order = self._candidates.get_indexer(self.scores.index)
        left, right, estimate = order[:-1], order[1:], self._estimate
        is_linked = self._graph.groups[left] == self._graph.groups[right]
        variance = estimate.variance[left] + estimate.variance[right]
        win_probability = expit(estimate.scores[left] - estimate.scores[right])
        value = variance**2 / (variance + 1 / (win_probability * (1 - win_probability) + EPSILON))
        columns = {
            "left": self._candidates[left],
            "right": self._candidates[right],
            "value": np.where(is_linked, value, np.inf),
        }
        return pd.DataFrame(columns).sort_values("value", ascending=False, kind="stable", ignore_index=True)

    def _estimate_annotators(self) -> pd.DataFrame:
        (ranking, side_effect, sharpness), vote_counts = self._fit, self._design.annotator_counts
        # Without shrinkage, so that a verdict needs evidence.
        margin = Z_SCORE_95 * np.sqrt(estimate_annotator_dispersion(ranking) / sharpness.precision)
        is_measured = (vote_counts >= MIN_COMPARABLE_VOTES) & (
            sharpness.precision >= self._config.min_sharpness_precision
        )
        bounds = (
            expit(logit(REFERENCE_WIN_PROBABILITY) * (sharpness.value + side * margin)) for side in (0, -1, 1)
        )
        quality = Interval(*(np.where(is_measured, end, np.nan) for end in bounds))
        log_odds, variance = fit_biases(
            replace(ranking, votes=self._votes.votes, scores=self._estimate.scores)
        )
        # A bias that all annotators share is identified by swapped sides, or by random gold.
        shared_precision = 1 / side_effect.variance + self._random_gold_count / 4
        margin = Z_SCORE_95 * np.sqrt(variance + 1 / shared_precision)
        log_odds = np.where(self._votes.is_ranked, np.nan, log_odds)
        bias = Interval(*(expit(log_odds + side * margin) - 0.5 for side in (0, -1, 1)))
        reason = (
            "Estimated accuracy is {quality:.0%} on pairs where a typical annotator's is "
            f"{REFERENCE_WIN_PROBABILITY:.0%}"
        )
        informedness = Interval(*(2 * end - 1 for end in quality))
        return pd.DataFrame(
            quality.to_columns("quality")
            | {
                "votes": vote_counts.round().astype(np.int64),
                "reliability": sharpness.compute_posterior(self._config.sharpness_variance)[0],
            }
            | bias.to_columns("left_bias")
            | assign_verdicts(informedness, quality.value, vote_counts * is_measured, reason),
            self._votes.annotators,
        )

    @cached_property
    def _design(self) -> RankingDesign:
        return RankingDesign.from_annotations(self._votes, self._graph)

    @cached_property
    def _fit(self) -> RankingFit:
        votes, gold = self._design.votes, self._gold_labels
        return fit_bradley_terry(
            votes if gold is None else apply_selected_gold(votes, gold, self._config),
            self._graph,
            self._config,
            self._design.annotator_counts if self._votes.is_ranked else None,
        )

    @cached_property
    def _estimate(self) -> ScoreEstimate:
        assert self._votes.compared is not None
        estimate, gold = estimate_scores(self._fit, find_prompts(self._votes.compared)), self._gold_labels
        return estimate if gold is None else correct_scores(estimate, self._fit.ranking, gold)

    @cached_property
    def _merged(self) -> MergedComparisons:
        return MergedComparisons.from_annotations(self._votes)

    @cached_property
    def _verdicts(self) -> Consensus:
        merged, (gold, random_gold) = self._merged, self._gold
        return aggregate(
            merged.votes,
            gold=merged.recode_gold(gold),
            random_gold=merged.recode_gold(random_gold),
            **self._verdict_options,
        )

    @cached_property
    def _gold_labels(self) -> PairGold | None:
        """The gold labels as the consensus aligned them. Without any, the scores do not compute the consensus."""
        if "_verdicts" not in vars(self) and all(gold is None for gold in (*self._gold, self._votes.gold)):
            return None
        (items, outcomes, is_random) = self._verdicts._problem.gold_labels
        if not (outcomes >= 0).any():
            return None
        merged = self._merged
        outcomes, is_random = (
            merged.align_outcomes(items, outcomes),
            is_random[find_indices(items, self._votes.items)[merged.canonical_indices]],
        )
        return PairGold(outcomes, is_random & (outcomes >= 0), merged.canonical_indices)

    @property
    def _random_gold_count(self) -> int:
        gold = self._gold_labels
        return 0 if gold is None else len(np.unique(gold.merged[gold.is_random]))

    def _repr_html_(self) -> str:
        return render_notebook_html(repr(self), {"Ranking": self.scores}, self.notes)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({format_count(len(self._candidates), 'candidate')})"


def aggregate_pairs(
    annotations: Annotations,
    gold: Any = None,
    *,
    random_gold: Any = None,
    config: PairConfig = DEFAULT_CONFIG,
    **verdict_options: Any,
) -> Pairs:
    """Build the comparison graph. The model is fitted when the result is first read.

    Args:
        annotations: Pairs that name their candidates.
        gold: Gold winners or sides by comparison id.
        random_gold: The same for a random sample.
        config: The hyperparameters.
        **verdict_options: Passed to `aggregate` for the verdict on each comparison.
    """
    if annotations.compared is None or not has_candidate_names(annotations):
        raise InputError(
            "These votes say which side won, but not what was on each side, so there is nothing to rank. "
            "Use `aggregate` for a verdict on each comparison."
        )
    compared = annotations.compared
    codes, candidates = encode_values(
        pd.concat([compared["left"], compared["right"]], ignore_index=True), "thing"
    )
    graph = Graph.from_sides(codes[: len(compared)], codes[len(compared) :], len(candidates))
    for note in _format_disconnected_notes(candidates, graph.groups):
        emit_warning(note)
    return Pairs(annotations, candidates.rename("thing"), graph, (gold, random_gold), config, verdict_options)


def has_confounded_sides(pairs: Pairs) -> bool:
    """Return whether neither the design nor random gold separates the scores of `pairs` from a shared left bias."""
    return not pairs._fit.side_effect.is_identified and not is_corrected(pairs)


def is_corrected(pairs: Pairs) -> bool:
    """Return whether `pairs` has enough random gold to expose a large error that the annotators share."""
    return pairs._random_gold_count >= pairs._config.decisive_gold_votes


def attach_verdicts(pairs: Pairs, merged: MergedComparisons, verdicts: Consensus) -> Pairs:
    """Cache an audit's `merged` comparisons and its own consensus on them, `verdicts`, in `pairs`; return `pairs`."""
    vars(pairs).update(_merged=merged, _verdicts=verdicts)
    return pairs


def assess_by_outcome(pairs: Pairs) -> pd.DataFrame:
    """Return the annotators of the consensus on each comparison of `pairs`, allowing for the dependence in rankings."""
    table, design, votes = pairs._verdicts.annotators, pairs._design, pairs._votes.votes
    if not pairs._votes.is_ranked:
        return table
    scale, value = (
        np.sqrt(votes.annotator_weights / design.votes.annotator_weights),
        table["quality"].to_numpy(),
    )
    low, high = (
        np.clip(value + scale * (table[end].to_numpy() - value), 0, 1)
        for end in ("quality_low", "quality_high")
    )
    chance = 1 / len(np.unique(np.append(votes.label, [LEFT, RIGHT])))
    informedness = Interval(*((end - chance) / (1 - chance) for end in (value, low, high)))
    counts = design.annotator_counts * (table["verdict"] != "unknown").to_numpy()
    verdicts = assign_verdicts(informedness, value, counts, "Estimated pairwise accuracy is {quality:.0%}")
    return table.assign(quality_low=low, quality_high=high, **verdicts)


def get_merged_candidates(pairs: Pairs) -> pd.DataFrame:
    """Return the left and the right candidate of every merged comparison of `pairs`."""
    return pairs._merged.compared


def _format_disconnected_notes(candidates: pd.Index, groups: IntArray) -> list[str]:
    return [
        f"The comparison graph is disconnected. The candidates form {groups.max() + 1:,} groups, each ranked "
        f"separately; outside the largest are {format_values(candidates[groups > 0])}."
    ] * bool(groups.any())
