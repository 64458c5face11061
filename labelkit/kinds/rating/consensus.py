"""`aggregate_ratings`: a score with a range for each item, and each rater's offset, scale and noise."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtr

from labelkit.consensus.annotators.duplicates import (
    DuplicateAnnotators,
    assign_groups,
    find_duplicate_annotators,
)
from labelkit.consensus.answer_features import FeatureRegression
from labelkit.consensus.answer_history import AnswerHistory
from labelkit.consensus.answer_problem import AnswerEncoding, AnswerProblem, get_current_batch
from labelkit.consensus.answer_result import (
    AnswerConsensus,
    AnswerEstimate,
    AnswerPosterior,
    apply_features,
    resolve_history,
)
from labelkit.consensus.answers import AnswerPartition, AnswerSource, GoldAnswers, GoldRows
from labelkit.core.arrays import BoolArray, FloatArray, IntArray
from labelkit.core.partitions import Partitions, Table
from labelkit.core.seeds import RandomState
from labelkit.data.alignment import Features
from labelkit.data.gold import GoldLabels
from labelkit.data.kinds import LevelOrder
from labelkit.kinds.rating.annotators import assess_rating_annotators, estimate_typical_transform
from labelkit.kinds.rating.config import DEFAULT_CONFIG, RatingConfig
from labelkit.kinds.rating.design import analyze_design
from labelkit.kinds.rating.features import ItemScores, update_scores_with_features
from labelkit.kinds.rating.model import (
    RatingParameters,
    RatingState,
    fit_rating_model,
    update_scores,
)
from labelkit.kinds.rating.scale import (
    AffineTransform,
    RatingScale,
    fit_gold_transform,
    format_outlier_notes,
)
from labelkit.kinds.rating.shrinkage import RatingShrinkage
from labelkit.stats.calibration import Z_SCORE_95


@dataclass(frozen=True, eq=False)
class ScorePosterior(AnswerPosterior):
    """A normal distribution for each item.

    Attributes:
        unstandardize: Converts the standardized `answers` back into ratings.
        noise_variance: The variance of a typical rating.
        tolerance: How near a continuous score must be to count as right: half the scores' standard deviation.
    """

    score: FloatArray
    standard_deviation: FloatArray
    scale: RatingScale
    unstandardize: AffineTransform
    noise_variance: float
    tolerance: float
    flag_probability: float
    measured: bool

    def build_table(self) -> pd.DataFrame:
        scale, score = self.scale, self.gold.override_estimates(self.score)
        margin = (
            self.gold.override_estimates(Z_SCORE_95 * self.standard_deviation, 0.0)
            if self.measured
            else np.nan
        )
        return self._build_flagged_table(
            {
                "label": score
                if scale.levels is None
                else scale.levels.take(scale.find_nearest_levels(score)),
                "score": score,
                "low": np.minimum(np.maximum(score - margin, scale.min_value), score),
                "high": np.maximum(np.minimum(score + margin, scale.max_value), score),
                "certainty": self.gold.override_estimates(self._compute_certainty(), 1.0)
                if self.measured
                else np.nan,
            }
        )

    def compute_expected_errors(self) -> FloatArray:
        return np.asarray(np.sqrt(2 / np.pi) * self.standard_deviation)

    def compute_errors(self, gold: GoldRows) -> FloatArray:
        return np.abs(self.score[gold.rows] - gold.values).clip(
            max=self.scale.max_value - self.scale.min_value
        )

    def compute_vote_gain(self) -> FloatArray:
        return np.asarray(self.standard_deviation**4 / (self.standard_deviation**2 + self.noise_variance))

    def compute_error_probability(self) -> FloatArray:
        """Return P(error > max(one level, 2 × tolerance)), rescaled so that `flag_probability` maps to 0.5."""
        probability = (
            2 * ndtr(-max(self.scale.step, 2 * self.tolerance) / self.standard_deviation) * self.measured
        )
        return np.asarray(probability / (probability + self.flag_probability))

    def is_label_changed(self, other: ScorePosterior) -> BoolArray:
        if self.scale.levels is None:
            return np.asarray(np.abs(self.score - other.score) > self.tolerance)
        return np.asarray(
            self.scale.find_nearest_levels(self.score) != self.scale.find_nearest_levels(other.score)
        )

    def format_answers(self, votes: slice) -> list[str]:
        ratings, scale = self.unstandardize.transform_scores(self.answers.answer[votes]), self.scale
        if scale.levels is None:
            return [f"{rating:.6g}" for rating in ratings.round(12) + 0]
        return list(scale.levels.take(scale.find_nearest_levels(ratings)).astype(str))

    def compute_level_probabilities(self, row: int) -> FloatArray:
        """Return the probability of each level for the item at index `row`."""
        return np.asarray(
            np.diff(ndtr((self.scale.cut_points - self.score[row]) / self.standard_deviation[row]))
        )

    def _compute_certainty(self) -> FloatArray:
        if self.scale.levels is None:
            return np.asarray(2 * ndtr(self.tolerance / self.standard_deviation) - 1)
        level, cut_points = self.scale.find_nearest_levels(self.score), self.scale.cut_points
        below, above = (
            ndtr((cut_points[cut] - self.score) / self.standard_deviation) for cut in (level, level + 1)
        )
        return np.asarray(above - below)


@dataclass(frozen=True, eq=False, repr=False)
class Ratings(AnswerConsensus[ScorePosterior]):
    """The result of `aggregate_ratings`.

    `annotators` has the columns `offset` (positive rates higher), `scale` (1 is typical) and `noise` (a standard
    deviation). Their `quality` is the correlation with the true score, which no offset or scale lowers.

    Examples:
        >>> import labelkit as lk
        >>> lk.aggregate_ratings(lk.Annotations.from_wide([[1, 1, 2], [3, 3, 4], [4, 4, 5]])).labels.tolist()
        [1, 3, 4]
    """

    _scale: RatingScale

    @cached_property
    def scores(self) -> Table:
        """By item: the `score` on a typical annotator's scale, or on the random gold's, and an estimated range.

        `low` to `high` covers annotator noise, by about two standard errors. It omits errors common to all
        annotators, except as far as `random_gold` shows them, so it is no confidence interval for an expert's rating.
        """
        return self._table[["score", "low", "high"]]

    @property
    def labels(self) -> Table:
        """By item, the nearest level; or the score, where there are no levels."""
        return self._table["label"]

    @property
    def certainty(self) -> Table:
        """By item, the estimated probability that the level is right, or the score within half a standard deviation."""
        return self._table["certainty"]

    @property
    def levels(self) -> pd.Index | None:
        """From lowest to highest; None for continuous ratings."""
        return self._scale.levels

    @property
    def gold_shift(self) -> float:
        """How far `random_gold` moved an average score. It is 0 unless the sample shows a shift that is significant."""
        return self._estimate.gold_shift

    @property
    def notes(self) -> tuple[str, ...]:
        """Anything that a reader of the result should know."""
        shift_notes = [f"The random gold labels shifted the mean score by {self.gold_shift:+.2g}."] * bool(
            self.gold_shift
        )
        return *super().notes, *shift_notes, *format_outlier_notes(self._source.annotations)

    @property
    def _gain_unit(self) -> float:
        return float(self.scores["score"].var(ddof=0)) or 1.0

    @property
    def _max_error(self) -> float:
        return self._scale.max_value - self._scale.min_value


def aggregate_ratings(
    votes: Any,
    gold: Any = None,
    *,
    random_gold: Any = None,
    order: LevelOrder = None,
    previous: Ratings | AnswerHistory | None = None,
    features: Features = None,
    groups: Any = None,
    random_state: RandomState = 0,
    config: RatingConfig = DEFAULT_CONFIG,
) -> Ratings:
    """Score each item from ordinal or continuous ratings, allowing for each rater's offset, scale and noise.

    Args:
        votes: `Annotations`, or a long table with the columns item, annotator and label, which may be on Dask.
        gold: Gold ratings by item id. They override their items' scores, and count in judging the raters.
        random_gold: The same for a random sample of the items, which also measures the error, and moves the
            other scores to its scale as far as it shows a significant difference.
        order: The levels from lowest to highest, where they are not numbers.
        previous: The result for an earlier batch, or its `history`. What it showed about the raters carries
            over. A rating that it shares with `votes` counts once, with its latest value.
        features: A row per item. Out-of-fold predictions from them are further evidence, as far as they
            predict held-out ratings.
        groups: A value per item. Items that share one are kept in one fold.
        random_state: The seed for the folds.
        config: The model's hyperparameters.

    Returns:
        The scores with estimated ranges, the nearest levels, and the raters.

    Examples:
        >>> import labelkit as lk
        >>> votes = lk.Annotations.from_wide([[0.1, 0.2, 0.1], [0.8, 0.9, None], [0.5, 0.4, 0.6]])
        >>> lk.aggregate_ratings(votes).scores["score"].rank().tolist()
        [1.0, 3.0, 2.0]
    """
    source = AnswerSource.from_votes(votes, "rating", order)
    scale = RatingScale.from_annotations(source.annotations)
    levels = scale.levels if scale.has_named_levels else pd.Index([])
    history = resolve_history(previous, source.annotations.kind)
    if history is not None:
        scale.validate_history(history.classes, np.asarray(history.answers, np.float64))
    problem = AnswerProblem.from_inputs(
        source,
        AnswerEncoding(levels, 1, partial(_parse_gold, scale), _encode_gold),
        GoldLabels.from_inputs([gold], [random_gold]),
        history,
        FeatureRegression.from_features(features, groups, source, random_state),
    )
    scale = scale.extend_levels(problem.gold.values)
    fit = partial(_estimate_ratings, scale, config)
    return Ratings(problem, fit, fit(problem), scale)


def _parse_gold(scale: RatingScale, labels: pd.Series) -> pd.Index:
    return pd.Index(scale.parse_ratings(labels))


def _encode_gold(answers: pd.Index) -> FloatArray:
    return np.asarray(answers, np.float64)


def _estimate_ratings(
    scale: RatingScale, config: RatingConfig, problem: AnswerProblem
) -> AnswerEstimate[ScorePosterior]:
    gold = problem.gold
    answers, unstandardize, vote_counts = _standardize_answers(problem.split_answers(), scale)
    duplicates = DuplicateAnnotators()
    if config.merge_duplicates:
        duplicates = find_duplicate_annotators(answers, _encode_ratings)
    answers = answers.map(partial(assign_groups, duplicates.suspected))
    design = analyze_design(answers, config)
    fit = partial(
        fit_rating_model,
        rounding_variance=max((scale.step / unstandardize.slope) ** 2 / 12, 1e-6),
        assignment_means=design.assignment_means,
        degrees_of_freedom=_select_degrees_of_freedom(answers, scale, unstandardize, config),
        config=config,
    )
    run = fit(answers.map(RatingState.from_means))
    typical = estimate_typical_transform(run.parameters, answers.sum(_count_independent_votes))

    def fit_shrinkage() -> tuple[RatingShrinkage, Partitions[RatingState]]:
        """Score the current batch with the parameters that the design identifies."""
        parameters = design.equalize_hubs(run.parameters)
        states = get_current_batch(run.states)
        states = states.map(partial(_rescore_with_groups, parameters, duplicates.confirmed))
        shrinkage = RatingShrinkage(config, scale, unstandardize, typical, parameters, design.is_identified)
        return shrinkage.fit(states), states

    gold_transform = AffineTransform(0.0, 1.0)
    # Selected gold is often the largest errors, so a regression on it would bias all other scores.
    if gold.is_sampled.any():
        shrinkage, states = fit_shrinkage()
        sample = states.gather(partial(_pair_scores_with_gold, gold.filter_items(gold.is_sampled), shrinkage))
        score, variance, gold_values = np.hstack(sample)
        gold_transform = fit_gold_transform(score, variance, gold_values, config.huber_z_score)
    score_transform = gold_transform.compose(unstandardize).compose(typical)
    if problem.has_gold:
        run = fit(run.states.map(partial(_attach_gold, gold, score_transform)))
        design = design.mark_gold_identified(run.states.sum(_count_gold) >= config.min_gold_count)
    parameters = run.parameters
    states = run.states.map(partial(update_scores, parameters))
    annotators = problem.index_annotator_table(
        assess_rating_annotators(
            states, parameters, vote_counts, unstandardize, score_transform, config.max_verdict_z_score
        )
    )
    measured = bool(annotators["noise"].notna().any())
    precision = float(np.average(parameters.scale**2 / parameters.noise_variance, weights=vote_counts))
    create_posterior = partial(
        ScorePosterior,
        scale=scale,
        unstandardize=unstandardize,
        noise_variance=score_transform.slope**2 / (precision + 1e-12),
        tolerance=unstandardize.slope / 2,
        flag_probability=config.flag_probability,
        measured=measured,
    )
    shrinkage, states = fit_shrinkage()
    build_posterior = partial(_build_posterior, create_posterior, gold_transform, gold)
    scores = states.map(partial(_compute_scores, shrinkage))
    shift = float(gold_transform.compose(unstandardize).intercept - unstandardize.intercept)
    estimate = AnswerEstimate(
        scores.map(build_posterior), annotators, run.iteration_count, run.converged, measured, shift
    )
    if (regression := problem.regression) is None:
        return estimate

    def update_posteriors() -> Partitions[ScorePosterior] | None:
        updated = update_scores_with_features(scores, regression, bool(shrinkage.is_identified.any()), config)
        return None if updated is None else updated.map(build_posterior)

    return apply_features(estimate, update_posteriors)


def _select_degrees_of_freedom(
    answers: Partitions[AnswerPartition],
    scale: RatingScale,
    unstandardize: AffineTransform,
    config: RatingConfig,
) -> float:
    if scale.levels is not None:
        return config.normal_degrees_of_freedom
    ends = (np.array([scale.min_value, scale.max_value]) - unstandardize.intercept) / unstandardize.slope
    count, end_count, residual_count, squares, fourth_powers = answers.sum(partial(_sum_tail_moments, ends))
    if residual_count * fourth_powers <= config.max_normal_kurtosis * squares**2:
        return config.normal_degrees_of_freedom
    is_censored = end_count - len(ends) > config.min_censored_proportion * count
    return config.censored_degrees_of_freedom if is_censored else config.heavy_tail_degrees_of_freedom


def _sum_tail_moments(ends: FloatArray, answers: AnswerPartition) -> FloatArray:
    """Count all ratings, those at `ends` and those with peers, and sum powers of the residuals from item means."""
    weight = answers.independent_weight
    size = answers.sum_by_item(weight)
    residuals = answers.answer - answers.repeat_per_vote(answers.sum_by_item(weight * answers.answer) / size)
    squares = residuals**2 * answers.repeat_per_vote(size / np.maximum(size - 1, 1))
    counts = len(weight), np.isin(answers.answer, ends).sum(), size[size > 1.5].sum()
    return np.array([*counts, weight @ squares, weight @ squares**2])


def _count_independent_votes(answers: AnswerPartition) -> FloatArray:
    return np.asarray(answers.sum_by_annotator(answers.independent_weight)[0])


def _count_gold(state: RatingState) -> FloatArray:
    answers = state.answers
    return np.asarray(
        answers.sum_by_annotator(
            answers.weight * answers.repeat_per_vote(state.gold.build_mask(len(answers)))
        )[0]
    )


def _encode_ratings(answers: AnswerPartition, is_selected: BoolArray) -> FloatArray:
    return np.asarray(answers.answer[is_selected, None])


def _rescore_with_groups(
    parameters: RatingParameters, groups: IntArray | None, state: RatingState
) -> RatingState:
    return update_scores(parameters, replace(state, answers=assign_groups(groups, state.answers)))


def _standardize_answers(
    answers: Partitions[AnswerPartition], scale: RatingScale
) -> tuple[Partitions[AnswerPartition], AffineTransform, FloatArray]:
    """Return the standardized answers, the transform back to ratings, and each rater's vote count."""
    vote_counts, sums, squares = answers.sum(partial(_sum_moments, scale.min_value))
    mean = sums.sum() / vote_counts.sum()
    unstandardize = AffineTransform(
        scale.min_value + mean, np.sqrt(max(squares.sum() / vote_counts.sum() - mean**2, 0)) or 1.0
    )
    return answers.map(partial(_standardize_partition, unstandardize)), unstandardize, vote_counts


def _sum_moments(origin: float, answers: AnswerPartition) -> FloatArray:
    weight, value = answers.weight, answers.answer - origin
    return answers.sum_by_annotator(weight, weight * value, weight * value**2)


def _standardize_partition(unstandardize: AffineTransform, answers: AnswerPartition) -> AnswerPartition:
    return replace(answers, answer=(answers.answer - unstandardize.intercept) / unstandardize.slope)


def _pair_scores_with_gold(gold: GoldAnswers, shrinkage: RatingShrinkage, state: RatingState) -> FloatArray:
    rows, values = gold.select_items(state.answers.items)
    score, variance = shrinkage.compute_scores(state)
    return np.array([score[rows], variance[rows], values])


def _attach_gold(gold: GoldAnswers, score_transform: AffineTransform, state: RatingState) -> RatingState:
    rows, values = gold.select_partition(state.answers)
    return replace(state, gold=GoldRows(rows, (values - score_transform.intercept) / score_transform.slope))


def _compute_scores(shrinkage: RatingShrinkage, state: RatingState) -> ItemScores:
    return ItemScores(state.answers, *shrinkage.compute_scores(state))


def _build_posterior(
    create_posterior: Callable[..., ScorePosterior],
    gold_transform: AffineTransform,
    gold: GoldAnswers,
    scores: ItemScores,
) -> ScorePosterior:
    deviation = np.sqrt(gold_transform.slope**2 * scores.variance + gold_transform.shared_error_variance)
    score = gold_transform.transform_scores(scores.mean)
    posterior = create_posterior(scores.answers, gold.select_items(scores.answers.items), score, deviation)
    scale = posterior.scale
    if scale.levels is None:  # random gold can show that a continuous scale extends further
        return posterior
    return replace(posterior, score=score.clip(scale.min_value, scale.max_value))
