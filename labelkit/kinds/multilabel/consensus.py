"""`aggregate_multilabel`: a probability for each item and class, and each annotator's error rates."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from operator import attrgetter
from typing import Any

import numpy as np
import pandas as pd

from labelkit.consensus.annotators.duplicates import (
    DuplicateAnnotators,
    assign_groups,
    find_duplicate_annotators,
)
from labelkit.consensus.annotators.verdicts import MIN_COMPARABLE_VOTES, assign_verdicts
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
from labelkit.core.arrays import EPSILON, BoolArray, FloatArray, IntArray, compute_row_max, sum_rows
from labelkit.core.errors import InputError, format_values
from labelkit.core.partitions import Partitions, Table
from labelkit.core.seeds import RandomState
from labelkit.data.alignment import Features
from labelkit.data.codes import merge_classes, to_index
from labelkit.data.gold import GoldLabels
from labelkit.data.kinds import encode_answers
from labelkit.data.label_sets import (
    find_label_separator,
    is_collection,
    split_answer,
)
from labelkit.kinds.multilabel.config import DEFAULT_CONFIG, MultilabelConfig
from labelkit.kinds.multilabel.features import update_probabilities_with_features
from labelkit.kinds.multilabel.label_sets import build_indicator_matrix, collect_positive_classes
from labelkit.kinds.multilabel.model import (
    MultilabelCounts,
    MultilabelParameters,
    MultilabelState,
    compute_expected_counts,
    correct_for_shared_errors,
    fit_multilabel_model,
    predict_sets,
)
from labelkit.kinds.multilabel.shrinkage import MultilabelShrinkage
from labelkit.stats.calibration import Z_SCORE_95
from labelkit.stats.sampling import Interval

MAX_CELLS = 200_000_000


@dataclass(frozen=True, eq=False)
class SetPosterior(AnswerPosterior):
    """Class probabilities by item. `typical_rates` holds the mean true and false positive rates by class."""

    probabilities_before_gold: FloatArray
    classes: pd.Index
    typical_rates: FloatArray
    measured: bool

    def build_probability_table(self) -> pd.DataFrame:
        """Return the probabilities as items × classes, with gold substituted."""
        return pd.DataFrame(
            self.gold.override_estimates(self.probabilities_before_gold), self.answers.items, self.classes
        )

    def build_label_table(self) -> pd.DataFrame:
        """Return, as items × classes, whether each probability exceeds 0.5."""
        return self.build_probability_table() > 0.5

    def build_table(self) -> pd.DataFrame:
        certainty = (
            self.gold.override_estimates(1 - self.compute_expected_errors(), 1.0) if self.measured else np.nan
        )
        return self._build_flagged_table(
            {"label": _decode_sets(self.build_label_table().to_numpy(), self.classes), "certainty": certainty}
        )

    def compute_expected_errors(self) -> FloatArray:
        return np.asarray(
            1 - np.maximum(self.probabilities_before_gold, 1 - self.probabilities_before_gold).prod(axis=1)
        )

    def compute_errors(self, gold: GoldRows) -> FloatArray:
        return np.asarray(
            ((self.probabilities_before_gold[gold.rows] > 0.5) != gold.values).any(axis=1), dtype=np.float64
        )

    def compute_vote_gain(self) -> FloatArray:
        probabilities, (true_positive_rate, false_positive_rate) = (
            self.probabilities_before_gold,
            self.typical_rates,
        )
        positive_rate = probabilities * true_positive_rate + (1 - probabilities) * false_positive_rate
        return sum_rows(
            (probabilities * (1 - probabilities) * (true_positive_rate - false_positive_rate)) ** 2
            / (positive_rate * (1 - positive_rate))
        )

    def compute_error_probability(self) -> FloatArray:
        return self.compute_expected_errors() * self.measured

    def is_label_changed(self, other: SetPosterior) -> BoolArray:
        is_changed = (self.probabilities_before_gold > 0.5) != (other.probabilities_before_gold > 0.5)
        return np.asarray(is_changed.any(axis=1))

    def format_answers(self, votes: slice) -> list[str]:
        assert self.answers.sets is not None
        return [
            ", ".join(map(str, names)) or "none of them"
            for names in self.answers.sets[self.answers.answer[votes]]
        ]


@dataclass(frozen=True, eq=False, repr=False)
class MultiLabel(AnswerConsensus[SetPosterior]):
    """The result of `aggregate_multilabel`.

    `annotators` has the false negative rate, `misses`, and the false positive rate, `false_ticks`. The
    `quality` is balanced accuracy, which is 0.5 for random or constant answers.

    Attributes:
        classes: The sorted classes.

    Examples:
        >>> import labelkit as lk
        >>> votes = lk.Annotations.from_wide([[{"oak", "elm"}] * 3, [{"oak"}] * 3, [set()] * 3])
        >>> lk.aggregate_multilabel(votes).sets.tolist()
        [('elm', 'oak'), ('oak',), ()]
    """

    classes: pd.Index

    @cached_property
    def labels(self) -> Table:
        """Items × classes: whether the class more likely applies than not."""
        return self._estimate.posteriors.concat_tables(SetPosterior.build_label_table)

    @cached_property
    def probabilities(self) -> Table:
        """Items × classes."""
        return self._estimate.posteriors.concat_tables(SetPosterior.build_probability_table)

    @property
    def sets(self) -> Table:
        """By item, its classes as a tuple, which is empty for "none of them"."""
        return self._table["label"]

    @property
    def certainty(self) -> Table:
        """By item, the estimated probability that all of its row in `labels` is right."""
        return self._table["certainty"]

    @property
    def _max_error(self) -> float:
        return 1.0


def aggregate_multilabel(
    votes: Any,
    gold: Any = None,
    *,
    random_gold: Any = None,
    previous: MultiLabel | AnswerHistory | None = None,
    features: Features = None,
    groups: Any = None,
    random_state: RandomState = 0,
    config: MultilabelConfig = DEFAULT_CONFIG,
) -> MultiLabel:
    """Find which classes apply to each item, where an answer may select any number of them.

    Args:
        votes: `Annotations`, or a long table with the columns item, annotator and label, which may be on Dask. A
            label is a set, list or tuple, or joined text. An empty set is the answer "none of them".
        gold: Gold sets by item id. They override their items' labels and inform the annotators' rates.
        random_gold: The same for a random sample of the items, which also measures the error.
        previous: The result for an earlier batch, or its `history`. What it showed about the annotators carries
            over, and so do its classes. An answer that it shares with `votes` counts once, with its latest set.
        features: A row per item. Out-of-fold predictions from them are further evidence for each class, as far
            as they predict held-out answers.
        groups: A value per item. Items that share one are kept in one fold.
        random_state: The seed for the folds.
        config: The model's hyperparameters.

    Returns:
        The labels and probabilities by item and class, and the annotators.

    Examples:
        >>> import labelkit as lk
        >>> votes = lk.Annotations.from_wide([[{"oak", "elm"}] * 3, [{"oak"}] * 3, [set()] * 3])
        >>> lk.aggregate_multilabel(votes).labels.sum().to_dict()
        {'elm': 1, 'oak': 2}
    """
    source = AnswerSource.from_votes(votes, "multilabel")
    annotations = source.annotations
    classes = collect_positive_classes(annotations.classes)
    history = resolve_history(previous, annotations.kind)
    if history is not None:
        classes = merge_classes(classes, history.classes) if len(classes) else history.classes
        history = history.recode_classes(classes)
    if not len(classes):
        raise InputError('Every answer is "none of them", so there is no class to decide on.')
    for name, size in [("items", len(annotations.items)), ("annotators", len(annotations.annotators))]:
        if size * len(classes) > MAX_CELLS:
            raise InputError(
                f"{size:,} {name} × {len(classes):,} classes is over the limit of {MAX_CELLS:,} cells. "
                "Check the label column, or aggregate in batches."
            )
    problem = AnswerProblem.from_inputs(
        source,
        AnswerEncoding(
            classes, len(classes), partial(parse_gold_sets, classes), partial(_encode_gold, classes)
        ),
        GoldLabels.from_inputs([gold], [random_gold]),
        history,
        FeatureRegression.from_features(features, groups, source, random_state),
    )
    fit = partial(_estimate_label_sets, classes, config)
    return MultiLabel(problem, fit, fit(problem), classes)


def _encode_gold(classes: pd.Index, sets: pd.Index) -> FloatArray:
    return np.asarray(build_indicator_matrix(classes, sets).toarray())


def parse_gold_sets(classes: pd.Index, labels: pd.Series) -> pd.Index:
    """Return sorted tuples. Reject a class that no annotator selected, which is usually a misspelling."""
    if not len(labels):
        return pd.Index([], dtype=object)
    class_names = set(classes)  # a class may have a comma in its name
    labels = labels.map(
        lambda answer: (answer,) if isinstance(answer, str) and answer in class_names else answer
    )
    separator, _ = find_label_separator(labels, is_stated=True)
    labels = labels.map(lambda answer: answer if is_collection(answer) else split_answer(answer, separator))
    codes, sets, *_ = encode_answers(labels, "multilabel", has_annotator=np.ones(len(labels), dtype=bool))
    if len(unknown := {name for names in sets for name in names} - set(classes)):
        raise InputError(
            f"The gold labels name {format_values(unknown)}, which no annotator selected. Spell them as the classes "
            f"({format_values(classes)}), or leave them out."
        )
    return sets.take(codes)


def _decode_sets(labels: BoolArray, classes: pd.Index) -> pd.Index:
    packed = np.ascontiguousarray(np.packbits(labels, axis=1))
    _, first, codes = np.unique(
        packed.view(f"V{packed.shape[1]}").ravel(), return_index=True, return_inverse=True
    )
    names = classes.to_numpy(dtype=object)
    return to_index([tuple(names[row]) for row in labels[first]]).take(codes)


def _estimate_label_sets(
    classes: pd.Index, config: MultilabelConfig, problem: AnswerProblem
) -> AnswerEstimate[SetPosterior]:
    answers, duplicates = problem.split_answers(), DuplicateAnnotators()
    if config.merge_duplicates:
        duplicates = find_duplicate_annotators(answers, partial(_encode_sets, classes), len(classes))
    initialize = partial(_initialize_state, classes, problem.gold, config.max_cardinality)
    initial_states = answers.map(partial(initialize, duplicates.suspected))
    vote_counts = answers.sum(AnswerPartition.count_votes_by_annotator)
    shrinkage = MultilabelShrinkage.from_votes(initial_states, classes, vote_counts, config)
    run = fit_multilabel_model(initial_states, shrinkage.priors, config)
    parameters, states, counts = run.parameters, run.states, run.states.sum(compute_expected_counts)
    excess_variance, max_excess_variance = states.sum(partial(_sum_overdispersion, parameters))
    error_correlation = (
        max(excess_variance / (max_excess_variance + EPSILON), 0) * config.use_error_correlation
    )
    typical_rates = np.average(parameters[:2], axis=1, weights=vote_counts)
    measured = bool(counts.item_count)
    annotators = problem.index_annotator_table(
        _assess_annotators(counts, vote_counts, states.sum(_sum_posterior_variance), classes)
    )
    if not measured:
        states = initial_states
    elif duplicates.suspected is not None:
        states = answers.map(partial(initialize, duplicates.confirmed)).map(partial(predict_sets, parameters))
    posteriors = get_current_batch(states).map(
        partial(_build_posterior, classes, parameters, typical_rates, error_correlation, measured, shrinkage)
    )
    estimate = AnswerEstimate(posteriors, annotators, run.iteration_count, run.converged, measured)
    if problem.regression is None:
        return estimate
    return apply_features(estimate, partial(_update_posteriors, posteriors, problem.regression, config))


def _update_posteriors(
    posteriors: Partitions[SetPosterior], regression: FeatureRegression, config: MultilabelConfig
) -> Partitions[SetPosterior] | None:
    probabilities = np.vstack(posteriors.gather(attrgetter("probabilities_before_gold")))
    if (updated := update_probabilities_with_features(probabilities, regression, config)) is None:
        return None
    return posteriors.map(lambda each: replace(each, probabilities_before_gold=updated[each.answers.rows]))


def _encode_sets(classes: pd.Index, answers: AnswerPartition, is_selected: BoolArray) -> FloatArray:
    return np.asarray(
        build_indicator_matrix(classes, answers.sets)[answers.answer[is_selected]].toarray(), np.float64
    )


def _initialize_state(
    classes: pd.Index,
    gold: GoldAnswers,
    max_cardinality: int,
    groups: IntArray | None,
    answers: AnswerPartition,
) -> MultilabelState:
    return MultilabelState.from_vote_proportions(
        classes, assign_groups(groups, answers), gold.select_partition(answers), max_cardinality
    )


def _sum_overdispersion(parameters: MultilabelParameters, state: MultilabelState) -> FloatArray:
    """Return two sums whose ratio is the correlation between two annotators' errors on one item and class.

    Gold is left out, as a few corrected items would dominate the squares.
    """
    positives, answer_weights, sums = state.probabilities, state.answer_weights, np.zeros(2)
    positive_counts = state.positive_counts
    for probability, rate in (
        (positives, parameters.true_positive_rate),
        (1 - positives, parameters.false_positive_rate),
    ):
        variance = probability * (answer_weights @ (rate * (1 - rate)))
        excess = probability * (positive_counts - answer_weights @ rate) ** 2 - variance
        sums += (
            sum_rows(excess) @ state.answers.is_overlapped,
            sum_rows(variance) @ (state.answer_weights.sum(axis=1) - 1),
        )
    return sums


def _build_posterior(
    classes: pd.Index,
    parameters: MultilabelParameters,
    typical_rates: FloatArray,
    correlation: float,
    measured: bool,
    shrinkage: MultilabelShrinkage,
    state: MultilabelState,
) -> SetPosterior:
    probabilities = state.probabilities
    if correlation > 0:
        probabilities = correct_for_shared_errors(parameters, typical_rates, correlation, state)
    probabilities = shrinkage.restore_majority(state, probabilities)
    return SetPosterior(state.answers, state.gold, probabilities, classes, typical_rates, measured)


def _sum_posterior_variance(state: MultilabelState) -> FloatArray:
    """Sum, by annotator, the posterior variance of the labels of their comparable items."""
    positives = state.gold.override_estimates(state.probabilities)
    return np.asarray(state.answer_weights.T @ (sum_rows(positives * (1 - positives)) * state.is_comparable))


def _assess_annotators(
    counts: MultilabelCounts, vote_counts: FloatArray, posterior_variance: FloatArray, classes: pd.Index
) -> pd.DataFrame:
    """Score annotators by informedness within each class, so that always selecting common classes scores 0."""
    positives, true_positives, negatives, false_positives = (np.maximum(table, 0) for table in counts[:4])
    comparable_counts = (positives + negatives)[:, 0]
    weight = positives * negatives / (comparable_counts + EPSILON)[:, None]
    true_positive_rate, false_positive_rate = (
        true_positives / (positives + EPSILON),
        false_positives / (negatives + EPSILON),
    )
    size = sum_rows(weight) + EPSILON
    value = sum_rows(weight * (true_positive_rate - false_positive_rate)) / size
    miss_proportion, false_positive_proportion = (
        1 - sum_rows(true_positives) / (sum_rows(positives) + EPSILON),
        sum_rows(false_positives) / (sum_rows(negatives) + EPSILON),
    )
    variance = sum(
        (n * rate + 1) * (n * (1 - rate) + 1) / (n + 2) ** 3
        for n, rate in (
            (sum_rows(positives), miss_proportion),
            (sum_rows(negatives), false_positive_proportion),
        )
    )
    # The truth is itself estimated, and in part from the annotator's own labels.
    margin = Z_SCORE_95 * np.sqrt(variance) / np.maximum(1 - posterior_variance / size, 0.1)
    ends = (
        np.where(comparable_counts >= MIN_COMPARABLE_VOTES, end.clip(-1, 1), np.nan)
        for end in (value, value - margin, value + margin)
    )
    informedness = Interval(*ends)
    quality = Interval(*((1 + end) / 2 for end in informedness))
    error_counts = positives - true_positives + false_positives
    worst_class = pd.Series(classes.take(error_counts.argmax(axis=1)), dtype=object)
    reason_template = "Estimated balanced accuracy over positive and negative labels is {quality:.0%}"
    return pd.DataFrame(
        quality.to_columns("quality")
        | {
            "votes": vote_counts.round().astype(np.int64),
            "misses": np.where(comparable_counts > 0, miss_proportion.clip(0, 1), np.nan),
            "false_ticks": np.where(comparable_counts > 0, false_positive_proportion.clip(0, 1), np.nan),
            "worst_class": worst_class.where(
                (comparable_counts >= MIN_COMPARABLE_VOTES) & (compute_row_max(error_counts) >= 1)
            ),
        }
        | assign_verdicts(informedness, quality.value, comparable_counts, reason_template)
    )
