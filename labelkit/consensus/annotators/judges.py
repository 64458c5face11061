"""Comparison of judges with human annotators: the alternative annotator test (Calderon, Reichart and Dror 2025)."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import stdtr

from labelkit.core.arrays import FloatArray, IntArray
from labelkit.core.errors import InputError, format_values
from labelkit.core.progress import report_progress
from labelkit.data.annotations import Annotations, to_annotations
from labelkit.data.codes import find_indices, to_index, to_list
from labelkit.data.registry import get_kind
from labelkit.data.votes import Votes
from labelkit.stats.multiple_testing import select_discoveries

TIE_TOLERANCE = 1e-9


@dataclass(frozen=True)
class JudgeTestConfig:
    """The decision thresholds of `compare_judges`.

    Attributes:
        min_shared_items: Items that a human must share with the judge and another human to be tested.
        min_winning_rate: The proportion of humans that a judge must match.
        min_z_score: Of the judge's association with the humans' answers.
        min_class_items: Items that a class needs to count as missed.
        min_relative_recall: The judge's recall of a class above chance, relative to the humans'.
        significance_level: Of a recall deficit, after Bonferroni's correction.
    """

    min_shared_items: int = 30
    min_winning_rate: float = 0.5
    min_z_score: float = 3.0
    min_class_items: int = 10
    min_relative_recall: float = 2 / 3
    significance_level: float = 0.05


@report_progress("Comparing judges")
def compare_judges(
    votes: Annotations | pd.DataFrame, humans: Sequence[Hashable], margin: float = 0.2
) -> pd.DataFrame:
    """Rank judges by agreement with human annotators, and test whether each can replace one of them.

    Each human is held out in turn. On each of their items, they and the judge are scored against the other
    humans: by the proportion who agree, or for ratings by the root mean square difference.

    Args:
        votes: The votes of both the humans and the judges.
        humans: The human annotators. All others are judges.
        margin: The tolerated deficit of a judge, for its lower cost: 0.2 against experts, 0.1 against crowd workers.

    Returns:
        By judge, best first. `winning_rate` is the proportion of humans that it matches within the margin,
        and it `replaces` a human if that is at least 0.5, it is better than chance, and it has no
        `missed_class`: a class with under two thirds of the humans' recall. `advantage` is how often it
        scores at least as well as a human. `agreement` is how often it gives a human's answer, on their `items`
        in common. It gives the answer `leans_to` more often than humans do, by `lean`; for ratings, that is its
        mean difference. If no human has 30 items in common with it and another human, there is no test, and
        `replaces` is False.

    Examples:
        >>> import labelkit as lk
        >>> votes = lk.simulate_crowd([0, 1] * 100, [0.8, 0.8, 0.8, 0.9, 0.5], 5).votes
        >>> lk.compare_judges(votes, humans=[0, 1, 2])["replaces"].to_dict()
        {3: True, 4: False}
    """
    if not 0 <= margin < 1:
        raise InputError(f"margin must be in [0, 1), such as 0.2, not {margin!r}.")
    annotations = to_annotations(votes, None)
    is_human = _find_humans(annotations.annotators, humans)
    reference = _HumanReference(annotations, is_human, JudgeTestConfig())
    judges = np.flatnonzero(~is_human)
    rows = [reference.compare_judge(int(judge), margin) for judge in judges]
    table = pd.DataFrame(rows, annotations.annotators[judges])
    # As objects, or an integer class beside None would become a float.
    table["missed_class"] = pd.Series([row["missed_class"] for row in rows], table.index, dtype=object)
    return table.sort_values(["advantage", "agreement"], ascending=False, kind="stable").rename_axis("judge")


def _find_humans(annotators: pd.Index, humans: Sequence[Hashable]) -> np.ndarray:
    names = to_index(to_list(humans))
    indices = find_indices(annotators, names)
    if (indices < 0).any():
        raise InputError(
            f"{format_values(names[indices < 0])} is not among the annotators: {format_values(annotators, 12)}."
        )
    is_human = np.isin(np.arange(len(annotators)), indices)
    if is_human.all() or not is_human.any():
        raise InputError(
            f"humans must name at least one annotator and leave at least one judge; got {list(names)}."
        )
    return is_human


def _deduplicate_votes(votes: Votes) -> tuple[IntArray, IntArray, IntArray]:
    """Return item, annotator and label codes, keeping the most frequent of an annotator's repeats."""
    order = np.lexsort((-votes.weight, votes.item, votes.annotator))
    _, first = np.unique((votes.annotator * votes.item_count + votes.item)[order], return_index=True)
    return votes.item[order[first]], votes.annotator[order[first]], votes.label[order[first]]


class _HumanReference:
    """The human annotators' votes, with which each judge is compared."""

    def __init__(self, annotations: Annotations, is_human: np.ndarray, config: JudgeTestConfig) -> None:
        self._config = config
        self._answers, self._classes = _deduplicate_votes(annotations.votes), annotations.classes
        self._item, self._annotator, self._label = (
            column[is_human[self._answers[1]]] for column in self._answers
        )
        self._values = annotations.values
        self._calculator = get_kind(annotations.kind).auditor.agreement_calculator(annotations)
        self._item_count = len(annotations.items)
        self._peer_counts = self._sum_over_item(np.ones(len(self._item))) - 1
        self._human_scores = self._score_answers(self._label)

    def compare_judge(self, judge: int, margin: float) -> dict[str, Any]:
        """Compute the row of `compare_judges` for the annotator with the code `judge`."""
        item, annotator, label = self._answers
        judge_votes = slice(*np.searchsorted(annotator, [judge, judge + 1]))
        answer_by_item = np.full(self._item_count, -1)
        answer_by_item[item[judge_votes]] = label[judge_votes]
        answer = answer_by_item[self._item]
        is_shared = answer >= 0
        is_tested = is_shared & (self._peer_counts > 0)
        score_differences = (self._score_answers(answer) - self._human_scores)[is_tested]
        winning_rate, advantage = _run_alternative_annotator_test(
            self._annotator[is_tested], score_differences, margin, self._config
        )
        missed_class = self._find_missed_class(answer_by_item, is_tested)
        return {
            "winning_rate": winning_rate,
            "advantage": advantage,
            "replaces": bool(winning_rate >= self._config.min_winning_rate)
            and missed_class is None
            and self._is_better_than_chance(answer[is_shared], self._label[is_shared]),
            "agreement": np.mean(answer[is_shared] == self._label[is_shared]) if is_shared.any() else np.nan,
            "items": len(np.unique(self._item[is_shared])),
            **self._estimate_bias(answer[is_shared], self._label[is_shared]),
            "missed_class": missed_class,
        }

    def _find_missed_class(self, answer_by_item: IntArray, is_tested: np.ndarray) -> Hashable | None:
        """Return the class with the judge's largest recall deficit, if that is large and significant.

        Recall is how often a class that one human gave is also given by the judge, or by another human, minus
        its base rate. The test's margin applies to all items, so it would hide the loss of a rare class.
        """
        if self._values is not None or not is_tested.any():
            return None
        (classes, membership), item = self._calculator.class_indicators, self._item[is_tested]
        answers = sparse.csr_array(
            (np.ones(len(item)), (item, self._label[is_tested])), (self._item_count, len(self._classes))
        )
        cells = (answers @ membership).tocoo()
        if not cells.nnz:
            return None
        sum_by_class = partial(np.bincount, cells.col, minlength=len(classes))
        totals = sum_by_class(cells.data) + TIE_TOLERANCE
        human_hits = (cells.data - 1) / (np.bincount(item)[cells.row] - 1)
        judge_hits = membership[answer_by_item[cells.row], cells.col]
        human_recall, judge_recall = (
            sum_by_class(cells.data * hits) / totals for hits in (human_hits, judge_hits)
        )
        residuals = cells.data * (human_hits - judge_hits - (human_recall - judge_recall)[cells.col])
        standard_error = np.sqrt(sum_by_class(residuals**2)) / totals + TIE_TOLERANCE
        item_counts, is_lower = sum_by_class(), judge_recall < human_recall
        human_recall -= totals / len(item)
        judge_recall -= (
            np.bincount(answer_by_item[item], minlength=len(self._classes)) @ membership / len(item)
        )
        deficit, is_common = human_recall - judge_recall, item_counts >= self._config.min_class_items
        p_values = stdtr(np.maximum(item_counts - 1, 1), -deficit / standard_error) * is_common.sum()
        is_missed = (
            is_common
            & is_lower
            & (p_values < self._config.significance_level)
            & (judge_recall < self._config.min_relative_recall * human_recall)
        )
        return classes.tolist()[np.where(is_missed, deficit, -1).argmax()] if is_missed.any() else None

    @cached_property
    def _cell_counts(self) -> tuple[IntArray, IntArray]:
        """The sorted keys of the (item, label) cells with human votes, and their vote counts."""
        return np.unique(self._item * len(self._classes) + self._label, return_counts=True)

    def _sum_over_item(self, values: FloatArray) -> FloatArray:
        return np.asarray(np.bincount(self._item, values, self._item_count)[self._item])

    def _score_answers(self, answer: IntArray) -> FloatArray:
        """Score `answer`, which has a code for each human vote, against the other humans on that vote's item."""
        if self._values is None:
            cells, counts = self._cell_counts
            query_cells = self._item * len(self._classes) + answer
            indices = np.minimum(np.searchsorted(cells, query_cells), len(cells) - 1)
            return np.asarray(
                counts[indices] * (cells[indices] == query_cells) - 1.0 * (answer == self._label)
            )
        given, value = self._values[self._label], self._values[answer]
        sums, squares = self._sum_over_item(given) - given, self._sum_over_item(given**2) - given**2
        return np.asarray(2 * value * sums - self._peer_counts * value**2 - squares)

    def _is_better_than_chance(self, answer: IntArray, given: IntArray) -> bool:
        """Test `answer` for association with `given`. With noisy humans, the margin alone would pass a random judge."""
        if self._values is not None:
            excess = (self._values[answer] - self._values[answer].mean()) * (
                self._values[given] - self._values[given].mean()
            )
        else:
            excess = (answer == given) - np.bincount(given, minlength=len(self._classes))[answer] / len(given)
        return bool(excess.sum() > self._config.min_z_score * np.sqrt(excess @ excess))

    def _estimate_bias(self, answer: IntArray, given: IntArray) -> dict[str, Any]:
        if not len(answer):
            return {"leans_to": None, "lean": np.nan}
        if self._values is not None:
            bias = float(np.mean(self._values[answer] - self._values[given]))
            return {"leans_to": "higher" if bias >= 0 else "lower", "lean": abs(bias)}
        excess = np.subtract(*(np.bincount(codes, minlength=len(self._classes)) for codes in (answer, given)))
        return {"leans_to": self._classes[excess.argmax()], "lean": excess.max() / len(answer)}


def _run_alternative_annotator_test(
    annotator: IntArray, score_differences: FloatArray, margin: float, config: JudgeTestConfig
) -> tuple[float, float]:
    """Compute the winning rate and the advantage from the judge's score minus the human's, per human vote."""
    judge_wins = 1.0 * (score_differences >= -TIE_TOLERANCE)
    outcomes = pd.DataFrame(
        {"wins": judge_wins, "deficit": (score_differences <= TIE_TOLERANCE) - judge_wins}
    ).groupby(annotator)
    sizes, deficit = outcomes.size(), outcomes["deficit"]
    is_testable = sizes >= config.min_shared_items
    if not is_testable.any():
        return np.nan, np.nan
    t = (deficit.mean() - margin) / np.maximum(deficit.sem(), TIE_TOLERANCE)
    p_values = stdtr(sizes[is_testable] - 1, t[is_testable]).to_numpy()
    # Benjamini and Yekutieli's correction, since the annotators' tests share items.
    is_matched = select_discoveries(p_values * (1 / np.arange(1, len(p_values) + 1)).sum())
    return float(is_matched.mean()), float(outcomes["wins"].mean()[is_testable].mean())
