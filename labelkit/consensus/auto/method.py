"""`Auto`: fit latent class models, select one by held-out votes, and shrink it according to the error correlation."""

from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from labelkit.consensus.annotators.copying import CopyingPairs, find_copying
from labelkit.consensus.annotators.history import History
from labelkit.consensus.auto.accuracy_model import AccuracyModel
from labelkit.consensus.auto.averaging import ModelAverage
from labelkit.consensus.auto.config import AutoConfig
from labelkit.consensus.auto.confusion_model import ConfusionModel
from labelkit.consensus.auto.correction import correct_posteriors
from labelkit.consensus.auto.features import FeatureEvidence, fit_with_features
from labelkit.consensus.auto.held_out import count_correct_on_gold, is_supported_by_gold
from labelkit.consensus.auto.identification import find_unidentified_annotators
from labelkit.consensus.auto.labeling_functions import find_labeling_functions
from labelkit.consensus.auto.latent_class import (
    Assumptions,
    LatentClassFit,
    LatentClassFitter,
    compute_equal_accuracy_posterior,
    compute_vote_proportion_posterior,
    estimate_accuracy_from_agreement,
)
from labelkit.consensus.auto.selection import ModelSelection, select_model
from labelkit.consensus.auto.shared_errors import Residuals, compute_residuals
from labelkit.consensus.base import Estimate, Problem
from labelkit.consensus.columns import sparsify_counts
from labelkit.consensus.em import validate_stopping_rule
from labelkit.consensus.posterior import Posterior
from labelkit.core.arrays import EPSILON, FloatArray
from labelkit.core.partitions import Partitions
from labelkit.stats.sampling import MIN_RANDOM_SAMPLE_SIZE

NO_OVERLAP_NOTE = (
    "No item has votes from two annotators, so certainty and annotator quality cannot be estimated. Collect a "
    "second vote on some items, or pass features, or gold labels that are not only corrections."
)
SINGLE_CLASS_NOTE = "Every vote is for one class, so annotator quality cannot be estimated."
ACCURACY_MODEL_NOTE = (
    "With so many annotators and classes, each annotator is modeled by one accuracy "
    "instead of a confusion matrix."
)


@dataclass(frozen=True, eq=False, kw_only=True)
class AutoEstimate(Estimate):
    """The estimate of `Auto` with its fitted models, by which the results of every method assess annotators.

    Attributes:
        annotators: The annotator model of each fit, with the best fit first.
        is_assessable: False if single votes have no reference other than a weak feature model.
        history: The statistics of this batch and the earlier ones.
        uncorrected: The posteriors before the correction from gold labels, if there was one.
    """

    probabilities: Partitions[Posterior]
    priors: FloatArray
    annotators: list[AccuracyModel]
    is_assessable: bool
    copying: CopyingPairs
    average: ModelAverage
    features: FeatureEvidence | None
    history: History
    uncorrected: Partitions[Posterior] | None = None


@dataclass(frozen=True)
class Auto:
    """The default consensus. docs/methods.md states the model.

    Args:
        max_iter: The maximum number of iterations of each fit.
        tol: Stop when the mean L1 change of an item's probabilities is below this value.
        config: The hyperparameters.

    Examples:
        >>> import labelkit as lk
        >>> votes = lk.Annotations.from_wide([["oak", "oak", "elm"], ["elm", "elm", "elm"], ["oak", "oak", "oak"]])
        >>> lk.aggregate(votes, lk.Auto(max_iter=500)).labels.tolist()
        ['oak', 'elm', 'oak']
    """

    max_iter: int = 100
    tol: float = 1e-3
    config: AutoConfig = field(default_factory=AutoConfig, repr=False)
    name = "auto"

    def __post_init__(self) -> None:
        validate_stopping_rule(self.max_iter, self.tol)

    def estimate(self, problem: Problem) -> Estimate:
        """Estimate the posteriors of `problem`; the result is an `AutoEstimate` if the votes have a reference."""
        if len(problem.classes) == 1 or not _has_reference(problem):
            reason = SINGLE_CLASS_NOTE if len(problem.classes) == 1 else NO_OVERLAP_NOTE
            return Estimate(
                problem.partitions.map(Posterior.from_vote_proportions), measured=False, notes=(reason,)
            )
        fitted_problem = problem
        if problem.totals.random_gold_count >= MIN_RANDOM_SAMPLE_SIZE:
            # Exclude the sample from the fit, so that the correction sees out-of-sample predictions.
            without_sample = problem.without_sample()
            fitted_problem = without_sample if _has_reference(without_sample) else problem
        return _correct_estimate(problem, *self._fit_votes(fitted_problem))

    def _fit_votes(self, problem: Problem) -> tuple[AutoEstimate, ModelSelection]:
        totals, config = problem.totals, self.config
        copying = find_copying(problem, config.copying)
        independence = copying.compute_independence_weights()
        implied_accuracy = estimate_accuracy_from_agreement(problem, independence, config)
        labeling_functions = find_labeling_functions(problem, implied_accuracy, config)
        identification = find_unidentified_annotators(
            problem, independence, labeling_functions.is_labeling_function, config
        )
        # Without overlap, each vote would be its own reference, so accuracy is estimated on gold only.
        assumptions = Assumptions(
            config, independence, labeling_functions, identification, gold_only=not totals.overlapped_count
        )
        fitter = LatentClassFitter(problem, assumptions, self.max_iter, self.tol)
        initializers = compute_equal_accuracy_posterior, compute_vote_proportion_posterior
        fits = select_model(
            fitter, *(partial(problem.partitions.map, partial(start, assumptions)) for start in initializers)
        )
        vote_weights = _compute_vote_weights(copying, _build_reported_model(fits.best.fit))
        residuals = _accumulate_residuals(problem, fits.best.fit, vote_weights)

        # Earlier batches are held-out evidence on the annotators themselves.
        features, is_proven = None, problem.history is not None
        if problem.predictor is not None:
            fits, features, is_proven = fit_with_features(fitter, fits, problem.predictor)
        best, overrides = fits.best.fit, fits.best.override_statistics
        if (
            not totals.overlapped_count
            and _compute_max_gold_informedness(problem) > config.min_gold_informedness
        ):
            is_proven = is_proven or is_supported_by_gold(best.states, config)
        average = ModelAverage(
            best.parameters.assumptions,
            vote_weights,
            residuals.estimate_correlation(len(problem.classes)),
            residuals.covariance,
            totals.paired_vote_sum / (totals.pair_count + EPSILON),
            config.trained_model_temperature if problem.predictor and problem.predictor.is_trainable else 1.0,
            is_proven=is_proven or overrides.over_unanimous.z_score > config.significance_z_score,
            is_refuted=overrides.over_majority.z_score < -config.significance_z_score
            and _compute_min_class_informedness(best) < config.min_class_informedness,
        )
        anchored = _refit_with_anchor(fitter, fits, average.dependence)
        posteriors = anchored.states.zip(fits.accuracy_fit.states).map(average)
        annotators = [_build_reported_model(fit) for fit in (best, *fits.other_fits)]
        estimate = AutoEstimate(
            probabilities=posteriors,
            priors=best.parameters.class_prior.pooled,
            converged=best.converged,
            n_iter=best.iteration_count,
            notes=(ACCURACY_MODEL_NOTE,) * problem.columns.is_sparse,
            annotators=annotators,
            is_assessable=bool(totals.overlapped_count or totals.gold_count or average.is_proven),
            copying=copying,
            average=average,
            features=features,
            history=_build_history(problem, best, overrides.corroborated_counts, residuals),
        )
        return estimate, fits


def _has_reference(problem: Problem) -> bool:
    """Test whether votes can be compared with peers, a model, earlier batches or usable gold labels."""
    has_evidence = problem.totals.overlapped_count or problem.predictor or problem.history
    return bool(has_evidence or _compute_max_gold_informedness(problem) > 0)


def _compute_max_gold_informedness(problem: Problem) -> float:
    """Compute the best annotator's informedness on gold; 1 if the gold includes a random sample.

    Gold labels that are mostly corrections understate every accuracy, and give a result of 0 or less.
    """
    if problem.totals.random_gold_count or not problem.totals.gold_count:
        return float(problem.totals.random_gold_count > 0)
    correct_counts, vote_counts = problem.partitions.sum(count_correct_on_gold)
    chance_accuracy = 1 / len(problem.classes)
    return float(
        ((correct_counts / np.maximum(vote_counts, 1)).max() - chance_accuracy) / (1 - chance_accuracy)
    )


def _correct_estimate(problem: Problem, estimate: AutoEstimate, fits: ModelSelection) -> AutoEstimate:
    """Correct the posteriors of `estimate` from the gold labels of `problem`, if there are enough."""
    config = estimate.average.config.correction
    if problem.totals.gold_count < config.min_gold_count:
        return estimate
    models = estimate.probabilities.zip(fits.best.fit.states).zip(fits.accuracy_fit.states)
    model_probabilities = None if estimate.features is None else estimate.features.probabilities
    if (result := correct_posteriors(problem, models, model_probabilities, config)) is None:
        return estimate
    posteriors, has_gain = result
    is_proven = estimate.average.is_proven or is_supported_by_gold(posteriors, estimate.average.config)
    posteriors = posteriors.map(
        replace(estimate.average, is_proven=is_proven, is_refuted=False).shrink_to_vote_proportions
    )
    estimate = replace(
        estimate, probabilities=posteriors, uncorrected=estimate.probabilities if has_gain else None
    )
    if problem.totals.random_gold_count < MIN_RANDOM_SAMPLE_SIZE:
        return estimate
    expected = posteriors.sum(Posterior.compute_expected_counts)
    counts = expected.votes + (
        0 if problem.history is None else problem.history.align_counts(problem.columns)
    )
    return replace(
        estimate,
        is_assessable=True,
        priors=expected.items / problem.totals.item_count,
        # The sample resolves the model uncertainty that the other fits represent.
        annotators=[replace(estimate.annotators[0], counts=counts)],
        history=replace(estimate.history, counts=sparsify_counts(counts)),
    )


def _refit_with_anchor(fitter: LatentClassFitter, fits: ModelSelection, dependence: float) -> LatentClassFit:
    """Refit a confusion model with responsibilities shrunk toward the vote proportions by `dependence`."""
    best = fits.best.fit
    annotators, assumptions = best.parameters.annotators, best.parameters.assumptions
    if not (dependence and isinstance(annotators, ConfusionModel)):
        return best
    # If annotators' class priors differ, noise in the vote proportions would be fitted as bias.
    anchor = dependence * assumptions.config.anchor_weight / annotators.shrinkage
    return replace(fitter, assumptions=replace(assumptions, anchor_weight=anchor)).fit(
        best.states, use_confusion_model=True
    )


def _compute_min_class_informedness(fit: LatentClassFit) -> float:
    """Compute the minimum over classes of the crowd's recall minus its false positive rate.

    If annotators miss positives, held-out votes favor the majority even over a correct model. They therefore
    refute a model only if some latent class is also poorly separated from the others.
    """
    annotators = fit.parameters.annotators
    counts = annotators.columns.sum_confusion_counts(annotators.counts) + EPSILON
    true_positives, class_totals = counts.diagonal(), counts.sum(axis=1)
    return float(
        (
            true_positives / class_totals
            - (counts.sum(axis=0) - true_positives) / (counts.sum() - class_totals)
        ).min()
    )


def _build_reported_model(fit: LatentClassFit) -> AccuracyModel:
    """Build a confusion model from the counts of `fit`, or an accuracy model if the counts are sparse."""
    annotators = fit.parameters.annotators
    model = AccuracyModel if annotators.columns.is_sparse else ConfusionModel
    return model(annotators.columns, annotators.counts, annotators.labeling_functions, annotators.config)


def _compute_vote_weights(copying: CopyingPairs, annotators: AccuracyModel) -> FloatArray:
    """Compute each annotator's weight in the vote proportions.

    With shared errors, experts resemble copiers, so only near-duplicate or uninformative pairs are merged.
    """
    class_count, config = annotators.columns.class_count, annotators.config
    is_uninformative = class_count * annotators.skills.quality - 1 < config.min_informedness * (
        class_count - 1
    )
    are_both_uninformative = is_uninformative[copying.first] & is_uninformative[copying.second]
    return copying.compute_independence_weights(
        are_both_uninformative | (copying.copy_rate >= config.min_duplicate_copy_rate)
    )


def _accumulate_residuals(problem: Problem, fit: LatentClassFit, vote_weights: FloatArray) -> Residuals:
    residuals = compute_residuals(fit.parameters.annotators, fit.states, vote_weights)
    return residuals if problem.history is None else Residuals(*(problem.history.residuals + residuals))


def _build_history(
    problem: Problem, fit: LatentClassFit, corroborated_counts: FloatArray, residuals: Residuals
) -> History:
    class_sizes = fit.parameters.class_prior.pooled * problem.totals.item_count
    if (earlier := problem.history) is not None:
        class_sizes = class_sizes + earlier.class_sizes
        corroborated_counts = corroborated_counts + earlier.corroborated_counts
    counts = sparsify_counts(fit.parameters.annotators.counts)
    vocabulary = problem.annotators, problem.classes, problem.columns
    return History(*vocabulary, counts, class_sizes, corroborated_counts, np.array(residuals))
