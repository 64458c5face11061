"""`SystemComparison`: each system's score, every paired difference, and the sample size for significance."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse.csgraph import connected_components
from scipy.special import chdtrc

from labelkit.charts.display import render_notebook_html
from labelkit.core.arrays import EPSILON, FloatArray, IntArray, count_code_pairs
from labelkit.core.errors import InputError, format_count, format_values
from labelkit.stats.clustered_means import ClusteredMeans, Contrasts, ScoreRows
from labelkit.stats.means import compute_bonferroni_z_score
from labelkit.stats.sampling import MIN_RANDOM_SAMPLE_SIZE, Interval
from labelkit.systems.attrition import allow_for_attrition
from labelkit.systems.biases import estimate_biases
from labelkit.systems.predictions import predict_gold_scores
from labelkit.systems.scores import Metric, ScoredVotes

MAX_SYSTEMS = 1_000
UNEVEN_SCHEDULE_P_VALUE = 0.01
OPINION_NOTE = (
    "The systems' scores are estimated from the judges only. Their intervals cover the sampling of prompts, "
    "not a bias common to all judges. Gold labels of a random sample (--random-gold, or random_gold= in "
    "Python) correct such a bias."
)
UNEVEN_SCHEDULE_NOTE = (
    "The systems were compared with different opponents, so their win rates are not directly comparable. The "
    "interval of each difference is widened to include its value for equal numbers of comparisons between all "
    "systems."
)


@dataclass(frozen=True, eq=False, repr=False)
class SystemComparison:
    """The result of `compare_systems`.

    Attributes:
        scores: By system, best first: `score` with its 95% interval from `low` to `high`; `opinion`, the mean vote
            without the correction; and the numbers of `items` and of random `checks`.
        differences: A row per pair of systems, with the higher score `first`. `difference` is first minus second, and
            the intervals from `low` to `high` are simultaneous at 95%. `settled` is whether one excludes 0. If not, and
            the difference stays as estimated, about `more_checks` more random gold labels would exclude 0; or
            `more_prompts`, judged and checked as these were. Each is missing where no number suffices, or a system
            has fewer than 10 checks.
        verified: Whether random gold labels corrected the scores. Otherwise they are from the judges only.
        notes: Anything that a reader of the result should know.

    Examples:
        >>> import labelkit as lk
        >>> votes = lk.Annotations.from_wide([["pass"], ["pass"], ["pass"], ["fail"]])
        >>> lk.compare_systems(votes, ["new", "old", "new", "old"]).scores["score"].to_dict()
        {'new': 1.0, 'old': 0.5}
    """

    scores: pd.DataFrame
    differences: pd.DataFrame
    verified: bool
    notes: tuple[str, ...]
    _scored: ScoredVotes = field(kw_only=True)

    @classmethod
    def from_scored_votes(cls, scored: ScoredVotes) -> SystemComparison:
        """Estimate the scores and differences of the systems in `scored`."""
        names = scored.systems[1].rename("system")
        if not 2 <= len(names) <= MAX_SYSTEMS:
            raise InputError(
                f"A comparison needs 2 to {MAX_SYSTEMS:,} systems; got {len(names):,}: {format_values(names)}. "
                "Check that systems names the system of each item."
            )
        is_verified = scored.sample_size > 0
        opinions = _build_rows(
            scored, scored.mean_scores, scored.mean_scores, np.ones(len(scored.clusters), bool)
        )
        rows = _build_rows(scored, predict_gold_scores(scored), *scored.gold) if is_verified else opinions
        means = ClusteredMeans.from_rows(rows, scored.metric.bounds, scored.metric.error_size)
        means, attrition_notes = allow_for_attrition(means, scored)
        check_counts = np.bincount(rows.system, rows.is_sampled & ~np.isnan(rows.values)) * is_verified
        columns = dict(zip(("score", "low", "high"), means.compute_intervals(), strict=True)) | {
            "opinion": np.bincount(rows.system, opinions.values) / means.row_counts,
            "items": means.row_counts.astype(np.int64),
            "checks": check_counts.astype(np.int64),
        }
        order = np.argsort(-means.means.round(9), kind="stable")
        schedule = _find_uneven_schedule(scored)
        notes = [*scored.notes, *attrition_notes, *[UNEVEN_SCHEDULE_NOTE] * (schedule is not None)]
        if not is_verified:
            notes.append(OPINION_NOTE)
        elif len(few := names[check_counts < np.minimum(MIN_RANDOM_SAMPLE_SIZE, means.row_counts)]):
            notes.append(
                f"The random sample has fewer than {MIN_RANDOM_SAMPLE_SIZE} items of {format_values(few)}, so "
                "those scores stay near the judges' uncorrected scores, with wide intervals."
            )
        differences = _build_difference_table(scored, means, order, schedule)
        scores = pd.DataFrame(columns, names).iloc[order]
        return cls(scores, differences, is_verified, tuple(notes), _scored=scored)

    @property
    def metric(self) -> str:
        """What a score is: "pass rate", "mean rating" or "win rate"."""
        return self._scored.metric.name

    @cached_property
    def biases(self) -> pd.DataFrame:
        """A row per `annotator` and `bias` that can be tested, most significant first: `effect` from `low` to `high`.

        For "position", the effect is the probability of choosing the left of two equals, minus 0.5. For "length", it
        is the score that the judge adds when an output of the same quality is twice as long. For "own outputs", it is
        the score added to the system that has the judge's name. The `reference` for quality is "gold", or else "other
        judges", which cannot show a bias that they share. `significant` controls the false discovery rate at 5%.
        """
        return estimate_biases(self._scored)

    def _repr_html_(self) -> str:
        return render_notebook_html(
            repr(self), {"Scores": self.scores, "Differences": self.differences}, self.notes
        )

    def __repr__(self) -> str:
        basis = "verified" if self.verified else "judges only"
        return f"{type(self).__name__}({self.metric} of {format_count(len(self.scores), 'system')}, {basis})"


def get_metric(comparison: SystemComparison) -> Metric:
    return comparison._scored.metric


def summarize_comparison(comparison: SystemComparison) -> dict[str, Any]:
    """Build the entry of summary.json. `differences` has each pair in both orders, by first and then second name."""
    scores, differences = comparison.scores, comparison.differences
    by_first: dict[str, dict[str, Any]] = {str(name): {} for name in scores.index}
    for row in differences.itertuples():
        by_first[str(row.first)][str(row.second)] = {
            "value": row.difference,
            "low": row.low,
            "high": row.high,
        }
        by_first[str(row.second)][str(row.first)] = {
            "value": -row.difference,
            "low": -row.high,
            "high": -row.low,
        }
    return {
        "metric": comparison.metric,
        "verified": comparison.verified,
        "scores": scores.rename(index=str, columns={"score": "value"}).to_dict("index"),
        "differences": by_first,
        "open_comparisons": int((~differences["settled"]).sum()),
        "biased_judges": comparison.biases.query("significant")["annotator"].nunique()
        if len(comparison.biases)
        else None,
    }


def _build_rows(
    scored: ScoredVotes, predictions: FloatArray, values: FloatArray, is_sampled: Any
) -> ScoreRows:
    """Expand arrays by item to a row for each system of each item."""
    codes = scored.systems[0]
    item = np.tile(np.arange(len(codes)), codes.shape[1])
    if scored.has_opponents:
        predictions, values = (np.concatenate([scores, 1 - scores]) for scores in (predictions, values))
    return ScoreRows(item, codes.T.ravel(), scored.clusters[item], predictions, values, is_sampled[item])


def _build_difference_table(
    scored: ScoredVotes, means: ClusteredMeans, order: IntArray, schedule: FloatArray | None
) -> pd.DataFrame:
    """Compare each system in `order` with every later one. `schedule` is that of `_find_uneven_schedule`."""
    first, second = (order[indices] for indices in np.triu_indices(len(order), 1))
    z_score, names = compute_bonferroni_z_score(len(first)), scored.systems[1]
    contrasts = means.compute_contrasts(first, second, z_score)
    if schedule is not None:
        contrasts = _allow_for_schedule(contrasts, means, schedule, first, second, z_score)
    difference, low, high = contrasts.interval
    is_settled = (low > 0) | (high < 0)
    # The lead that remains after the allowances for skipped checks and for the schedule, which no sample reduces.
    lead = np.maximum(np.minimum(low + contrasts.margin, difference), 0)
    counts = {
        "more_checks": _count_required_checks(scored, contrasts, lead),
        "more_prompts": (scored.clusters.max() + 1) * ((contrasts.margin / (lead + EPSILON)) ** 2 - 1),
    }
    columns = {
        "first": names[first],
        "second": names[second],
        "difference": difference,
        "low": low,
        "high": high,
    }
    table = pd.DataFrame(columns | {"settled": is_settled})
    # The margin of a nearly unchecked system is a floor, which cannot be extrapolated.
    has_sample = means.sample_sizes >= np.minimum(MIN_RANDOM_SAMPLE_SIZE, means.row_counts)
    for name, count in counts.items():
        is_feasible = (lead > 1e-6) & (count < 1e9) & has_sample[first] & has_sample[second]
        table[name] = (
            pd.Series(np.ceil(np.maximum(count, 1))).where(is_feasible).mask(is_settled, 0).astype("Int64")
        )
    return table


def _count_required_checks(scored: ScoredVotes, contrasts: Contrasts, lead: FloatArray) -> FloatArray:
    """Count the further random gold labels that shrink each margin to `lead`; infinite if all items would not."""
    size, item_count = scored.sample_size, len(scored.clusters)
    if not size:
        return np.full(len(lead), np.inf)
    allowed, present = (margin**2 - contrasts.cluster_margin**2 for margin in (lead, contrasts.margin))
    ratio = np.maximum(allowed, 0) / np.maximum(present, EPSILON)
    return np.where(allowed > 0, 1 / (ratio * (1 / size - 1 / item_count) + 1 / item_count) - size, np.inf)


def _find_uneven_schedule(scored: ScoredVotes) -> FloatArray | None:
    """Count the comparisons of each pair of systems. Return None if they could be a random draw of pairs."""
    codes, names = scored.systems
    if not scored.has_opponents or len(names) == 2:
        return None
    schedule = count_code_pairs(codes[:, 0], codes[:, 1], (len(names), len(names))).astype(np.float64)
    schedule += schedule.T
    counts = schedule[np.triu_indices(len(names), 1)]
    p_value = chdtrc(len(counts) - 1, ((counts - counts.mean()) ** 2).sum() / counts.mean())
    return schedule if p_value < UNEVEN_SCHEDULE_P_VALUE else None


def _allow_for_schedule(
    contrasts: Contrasts,
    means: ClusteredMeans,
    schedule: FloatArray,
    first: IntArray,
    second: IntArray,
    z_score: float,
) -> Contrasts:
    """Widen `contrasts` to include the intervals for a round robin, from Massey's least-squares ratings."""
    counts, system_count = schedule.sum(axis=1), len(schedule)
    matrix = (
        np.linalg.pinv(np.diag(counts) - schedule, rtol=1e-10) * counts * system_count / (system_count - 1)
    )
    balanced = means.transform_linearly(matrix, 0.5 - 0.5 * matrix.sum(axis=1))
    _, balanced_low, balanced_high = balanced.compute_contrasts(first, second, z_score).interval
    _, components = connected_components(schedule, directed=False)
    is_linked, (difference, low, high) = components[first] == components[second], contrasts.interval
    low = np.where(is_linked, np.minimum(low, balanced_low), -1)
    high = np.where(is_linked, np.maximum(high, balanced_high), 1)
    return contrasts._replace(interval=Interval(difference, low, high))
