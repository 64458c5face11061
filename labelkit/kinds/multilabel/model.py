"""Several labels per item: a latent yes or no for each class, with a prior on how many classes an item has.

An annotator's log odds of selecting a class, where it applies and where it does not, are the class's plus the
annotator's own. So a rare class borrows from what the annotator did on the others.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import expit, logit

from labelkit.consensus.answers import AnswerPartition, GoldRows
from labelkit.consensus.em import EmRun, PosteriorChange, run_em
from labelkit.core.arrays import EPSILON, BoolArray, FloatArray, IntArray
from labelkit.core.compiled import compile_kernel
from labelkit.core.partitions import Partitions
from labelkit.kinds.multilabel.config import MultilabelConfig
from labelkit.kinds.multilabel.label_sets import build_indicator_matrix


class MultilabelParameters(NamedTuple):
    """True and false positive rates as annotators × classes, and the prior on sets.

    `assignment_rates` is each class's prevalence among an annotator's items, less its overall prevalence.
    """

    true_positive_rate: FloatArray
    false_positive_rate: FloatArray
    class_log_odds: FloatArray
    cardinality_weights: FloatArray
    assignment_rates: FloatArray


class RatePriors(NamedTuple):
    """What is fixed before the fit.

    Attributes:
        is_default: Annotators × classes: whether the annotator selects the class for any item. Such a cell has
            rates of its own, and informs neither the annotator's other classes nor other annotators.
        positives: By annotator, pseudo-votes on classes that apply. Votes can hardly tell false positives from
            a class that most annotators miss, and two votes per item cannot at all.
        true_positives: The positive labels among those.
    """

    is_default: BoolArray
    positives: FloatArray
    true_positives: FloatArray


@dataclass(frozen=True, eq=False)
class MultilabelState:
    """A partition's positive labels, and the probability of each item and class from its answers alone.

    Attributes:
        answer_weights: Items × annotators: the weight of the answers.
        positive_weights: (Item, class) × (annotator, class): the weight of the positive labels.
        is_comparable: By item, 1 where it has several annotators or gold.
        comparable_counts: `sum_by_annotator` of `is_comparable`, which is constant during EM.
        cardinality_counts: The expected comparable items with 0, 1, 2... labels.
    """

    answers: AnswerPartition
    gold: GoldRows
    answer_weights: sparse.csr_array
    positive_weights: sparse.coo_array
    is_comparable: FloatArray
    comparable_counts: tuple[FloatArray, FloatArray]
    probabilities: FloatArray
    cardinality_counts: FloatArray

    @classmethod
    def from_vote_proportions(
        cls, classes: pd.Index, answers: AnswerPartition, gold: GoldRows, max_cardinality: int
    ) -> MultilabelState:
        """Initialize each item and class at its proportion of positive labels among `answers`."""
        class_count, weight = len(classes), answers.independent_weight
        indicators = build_indicator_matrix(classes, answers.sets)[answers.answer]
        vote = np.arange(len(weight)).repeat(np.diff(indicators.indptr))
        item = answers.repeat_per_vote(np.arange(len(answers)))[vote]
        cells = (
            item * class_count + indicators.indices,
            answers.annotator[vote] * class_count + indicators.indices,
        )
        positive_weights = sparse.coo_array(
            (weight[vote], cells), (len(answers) * class_count, answers.annotator_count * class_count)
        )
        answer_weights = answers.build_matrix(weight)
        counts = np.bincount(cells[0], weight[vote], positive_weights.shape[0]).reshape(
            len(answers), class_count
        )
        probabilities = counts / answers.sum_by_item(weight)[:, None]
        is_comparable = gold.override_estimates(answers.is_overlapped.astype(np.float64), 1.0)
        comparable_counts = (
            (answer_weights.T @ is_comparable)[:, None],
            (positive_weights.T @ is_comparable.repeat(class_count)).reshape(-1, class_count),
        )
        cardinality_counts = np.zeros(min(class_count, max_cardinality) + 1)
        return cls(
            answers,
            gold,
            answer_weights,
            positive_weights,
            is_comparable,
            comparable_counts,
            probabilities,
            cardinality_counts,
        )

    @property
    def positive_counts(self) -> FloatArray:
        """The weight of the positive labels, of shape (item_count, class_count)."""
        return np.asarray(self.positive_weights.sum(axis=1)).reshape(self.probabilities.shape)

    def sum_by_annotator(self, cells: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Sum `cells` (items × classes) over each annotator's answers, and over their positive labels."""
        answered = self.answer_weights.T @ cells
        return answered, (self.positive_weights.T @ cells.ravel()).reshape(answered.shape)

    def sum_by_item(self, answer_values: FloatArray, positive_values: FloatArray) -> FloatArray:
        """Sum `answer_values` over each item's answers and `positive_values` over its positive labels.

        Both have the shape (annotator_count, class_count), and the result (item_count, class_count).
        """
        sums: FloatArray = self.answer_weights @ answer_values
        sums += (self.positive_weights @ positive_values.ravel()).reshape(sums.shape)
        return sums


class MultilabelCounts(NamedTuple):
    """Annotators × classes: expected answers and positive labels where the class applies, and where it does not."""

    positives: FloatArray
    true_positives: FloatArray
    negatives: FloatArray
    false_positives: FloatArray
    class_sizes: FloatArray
    cardinality_counts: FloatArray
    item_count: float

    def estimate_prevalence(self, config: MultilabelConfig) -> FloatArray:
        """Return each class's proportion of the items, shrunk toward that of all classes."""
        overall = float(self.class_sizes.mean() + 0.5) / (self.item_count + 1)
        return _shrink_rates(
            self.class_sizes, np.full(len(self.class_sizes), self.item_count), overall, config
        )


def fit_multilabel_model(
    initial_states: Partitions[MultilabelState], priors: RatePriors, config: MultilabelConfig
) -> EmRun[MultilabelState, MultilabelParameters]:
    """Fit the rates by EM with independent classes, and then the cardinality prior with fixed rates.

    Many annotators select only one class. A joint fit would attribute that to items that have one label each.
    """
    rate_run = run_em(
        initial_states,
        compute_expected_counts,
        partial(_run_m_step, config, priors),
        _run_independent_e_step,
        max_iter=config.max_iterations,
        tol=config.convergence_tolerance,
    )
    if not config.max_cardinality_iterations:
        return rate_run
    cardinality_m_step = partial(_fit_cardinality_prior, config, rate_run.parameters)
    cardinality_states, _ = rate_run.states.map_and_sum(partial(_run_e_step, rate_run.parameters))
    cardinality_run = run_em(
        cardinality_states,
        compute_expected_counts,
        cardinality_m_step,
        _run_e_step,
        max_iter=config.max_cardinality_iterations,
        tol=config.convergence_tolerance,
    )
    return replace(
        cardinality_run,
        iteration_count=rate_run.iteration_count + cardinality_run.iteration_count,
        converged=rate_run.converged,
    )


def predict_sets(parameters: MultilabelParameters, state: MultilabelState) -> MultilabelState:
    """Return `state` with the posterior probabilities under `parameters`."""
    return _run_e_step(parameters, state)[0]


def compute_expected_counts(state: MultilabelState) -> MultilabelCounts:
    """Return the sufficient statistics of the comparable items in `state`."""
    is_comparable = state.is_comparable[:, None]
    positive_probabilities = state.gold.override_estimates(state.probabilities) * is_comparable
    positive_tables = state.sum_by_annotator(positive_probabilities)
    tables = (
        *positive_tables,
        *(
            np.maximum(total - table, 0)
            for total, table in zip(state.comparable_counts, positive_tables, strict=True)
        ),
    )
    return MultilabelCounts._make(
        [*tables, positive_probabilities.sum(axis=0), state.cardinality_counts, is_comparable.sum()]
    )


def _run_m_step(
    config: MultilabelConfig, priors: RatePriors, counts: MultilabelCounts
) -> MultilabelParameters:
    is_default, prevalence = priors.is_default, counts.estimate_prevalence(config)
    true_positives, positives = (
        values[:, None] / is_default.shape[1] for values in (priors.true_positives, priors.positives)
    )
    rates = (
        _estimate_rates(
            counts.true_positives + true_positives, counts.positives + positives, is_default, config
        ),
        _estimate_rates(counts.false_positives, counts.negatives, is_default, config),
    )
    return MultilabelParameters(
        *rates,
        logit(prevalence),
        np.ones(len(counts.cardinality_counts)),
        _estimate_assignment_rates(counts, prevalence) * config.use_assignment_rates,
    )


def _estimate_assignment_rates(counts: MultilabelCounts, prevalence: FloatArray) -> FloatArray:
    """Return zeros unless the annotators' items differ by more than random assignment explains."""
    trials = counts.positives + counts.negatives
    excess, variance = counts.positives - trials * prevalence, prevalence * (1 - prevalence)
    scatter = (excess**2 / (trials + EPSILON)).sum(axis=0) / variance
    degrees_of_freedom = np.count_nonzero(trials > 0.5, axis=0)
    between_variance = np.maximum(scatter - degrees_of_freedom - 2 * np.sqrt(2 * degrees_of_freedom), 0) / (
        trials.sum(axis=0) + EPSILON
    )
    return np.asarray(between_variance * excess / (trials * between_variance + 1))


def _compute_prior_log_odds(parameters: MultilabelParameters, state: MultilabelState) -> FloatArray:
    """Return the log odds of each class, by item where the assignment is not random."""
    if not parameters.assignment_rates.any():
        return parameters.class_log_odds
    rates = state.answer_weights @ parameters.assignment_rates / state.answer_weights.sum(axis=1)[:, None]
    return np.asarray(logit((expit(parameters.class_log_odds) + rates).clip(1e-3, 1 - 1e-3)))


def _estimate_rates(
    successes: FloatArray, trials: FloatArray, is_default: BoolArray, config: MultilabelConfig
) -> FloatArray:
    default_rates = (successes + 1) / (trials + 2)
    successes, trials = successes * ~is_default, trials * ~is_default
    overall = float((successes.sum() + 1) / (trials.sum() + 2))
    by_class = _shrink_rates(successes.sum(axis=0), trials.sum(axis=0), overall, config)
    answer_counts = trials.sum(axis=1)
    expected = (trials @ by_class + overall) / (answer_counts + 1)
    annotator_log_odds = logit(_shrink_rates(successes.sum(axis=1), answer_counts, expected, config)) - logit(
        expected
    )
    pooled = expit(logit(by_class) + annotator_log_odds[:, None]).clip(1e-6, 1 - 1e-6)
    return np.where(is_default, default_rates, pooled)


def _shrink_rates(
    successes: FloatArray, trials: FloatArray, expected: FloatArray | float, config: MultilabelConfig
) -> FloatArray:
    """Return posterior means under a Beta prior, whose strength is estimated by the method of moments."""
    scatter = (successes - trials * expected) ** 2 / (expected * (1 - expected) * trials + EPSILON)
    overdispersion = (scatter - np.minimum(trials, 1)).sum() / (trials.sum() + EPSILON)
    strength = 1 / np.clip(overdispersion, 1 / config.max_prior_strength, 1 / config.min_prior_strength)
    return np.asarray((successes + strength * expected) / (trials + strength))


def _fit_cardinality_prior(
    config: MultilabelConfig, parameters: MultilabelParameters, counts: MultilabelCounts
) -> MultilabelParameters:
    """Match the expected class prevalences and cardinality counts by iterative scaling."""
    prevalence, sizes = counts.estimate_prevalence(config), counts.cardinality_counts
    odds, weights, row_weights = logit(prevalence), np.ones(len(sizes)), np.ones(1)
    target_counts = (
        sizes
        + config.cardinality_prior_strength
        * _apply_cardinality_weights(prevalence[None].copy(), weights, row_weights)
        + 1e-9
    )
    for _ in range(20):
        probabilities = expit(odds)[None]
        weights *= (
            target_counts
            / target_counts.sum()
            / (_apply_cardinality_weights(probabilities.copy(), weights, row_weights) + EPSILON)
        )
        weights = (weights / weights.max()).clip(1e-12)
        _apply_cardinality_weights(probabilities, weights, row_weights)
        odds += (logit(prevalence) - logit(probabilities[0].clip(1e-12, 1 - 1e-12))) / 2
    return parameters._replace(class_log_odds=odds, cardinality_weights=weights)


def correct_for_shared_errors(
    parameters: MultilabelParameters, typical_rates: FloatArray, correlation: float, state: MultilabelState
) -> FloatArray:
    """Return the probabilities of `state` if annotators' errors on an item have this `correlation`.

    The log odds are scaled by the inverse design effect, 1 / (1 + correlation × (vote_count - 1)). Shared false
    positives also bias the rates, so the same factor interpolates toward equal votes at `typical_rates`.
    """
    vote_counts = state.answer_weights.sum(axis=1)[:, None]
    effective_proportion = 1 / (1 + correlation * (vote_counts - 1))
    vote_log_odds = (2 * state.positive_counts - vote_counts) * logit(
        (1 + (typical_rates[0] - typical_rates[1]).mean()) / 2
    )
    evidence = (
        effective_proportion * _compute_log_likelihood_ratio(parameters, state)
        + (1 - effective_proportion) * vote_log_odds
    )
    probabilities: FloatArray = expit(
        effective_proportion * (evidence + _compute_prior_log_odds(parameters, state))
    )
    _apply_cardinality_weights(probabilities, parameters.cardinality_weights, np.zeros(len(probabilities)))
    return probabilities


def _compute_log_likelihood_ratio(parameters: MultilabelParameters, state: MultilabelState) -> FloatArray:
    """Return the log likelihood ratio of the answers, of shape (item_count, class_count)."""
    negative_log_ratio = np.log((1 - parameters.true_positive_rate) / (1 - parameters.false_positive_rate))
    return state.sum_by_item(
        negative_log_ratio,
        np.log(parameters.true_positive_rate / parameters.false_positive_rate) - negative_log_ratio,
    )


def _compute_independent_posterior(parameters: MultilabelParameters, state: MultilabelState) -> FloatArray:
    negative_odds = -_compute_prior_log_odds(parameters, state) - _compute_log_likelihood_ratio(
        parameters, state
    )
    np.exp(
        np.minimum(negative_odds, 700, out=negative_odds), out=negative_odds
    )  # several times faster than SciPy's expit
    return np.asarray(1 / (1 + negative_odds))


def _run_independent_e_step(
    parameters: MultilabelParameters, before: MultilabelState
) -> tuple[MultilabelState, PosteriorChange]:
    after = replace(before, probabilities=_compute_independent_posterior(parameters, before))
    return after, PosteriorChange.from_posteriors(before.probabilities, after.probabilities)


def _run_e_step(
    parameters: MultilabelParameters, before: MultilabelState
) -> tuple[MultilabelState, PosteriorChange]:
    probabilities, gold = _compute_independent_posterior(parameters, before), before.gold
    sizes = _apply_cardinality_weights(
        probabilities, parameters.cardinality_weights, gold.override_estimates(before.is_comparable, 0.0)
    )
    label_counts: IntArray = gold.values.sum(axis=1).astype(np.int64).clip(max=len(sizes) - 1)
    after = replace(
        before,
        probabilities=probabilities,
        cardinality_counts=sizes + np.bincount(label_counts, minlength=len(sizes)),
    )
    return after, PosteriorChange.from_posteriors(before.probabilities, probabilities)


@compile_kernel
def _apply_cardinality_weights(
    probabilities: FloatArray, weights: FloatArray, row_weights: FloatArray
) -> FloatArray:
    """Turn independent probabilities, in place, into the marginals when each set is weighted by its size.

    Returns the expected `row_weights` of each size. A forward and a backward pass replace the sum over all sets.
    """
    row_count, class_count = probabilities.shape
    last = len(weights) - 1
    sizes, backward = np.zeros(last + 1), np.empty(last + 1)
    forward = np.zeros((class_count + 1, last + 1))  # P(size) among the first k classes
    forward[0, 0] = 1.0
    for row in range(row_count):
        for k in range(class_count):
            p = probabilities[row, k]
            forward[k + 1, 0] = forward[k, 0] * (1 - p)
            for size in range(1, last + 1):
                forward[k + 1, size] = forward[k, size] * (1 - p) + forward[k, size - 1] * p
            forward[k + 1, last] += forward[k, last] * p
        total = 0.0
        for size in range(last + 1):
            total += forward[class_count, size] * weights[size]
        for size in range(last + 1):
            backward[size] = weights[size] / total
            sizes[size] += row_weights[row] * forward[class_count, size] * backward[size]
        for k in range(class_count - 1, -1, -1):
            p = probabilities[row, k]
            with_class = forward[k, last] * backward[last]
            for size in range(last):
                with_class += forward[k, size] * backward[size + 1]
                backward[size] = backward[size] * (1 - p) + backward[size + 1] * p
            probabilities[row, k] = min(p * with_class, 1.0)
    return sizes
