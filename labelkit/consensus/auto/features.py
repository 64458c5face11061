"""The evidence of a feature model: its probabilities, raised to the exponent that best predicts the votes."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import scipy  # loads `optimize`, which is slow to import, on first use

from labelkit.consensus.auto.accuracy_model import build_symmetric_confusion
from labelkit.consensus.auto.config import AutoConfig
from labelkit.consensus.auto.latent_class import LatentClassFitter
from labelkit.consensus.auto.selection import ModelSelection, select_model
from labelkit.consensus.base import Estimate, get_posteriors
from labelkit.consensus.partition import override_with_gold
from labelkit.consensus.predictors import Predictor
from labelkit.core.arrays import (
    FloatArray,
    IntArray,
    compute_row_dots,
    compute_row_max,
    compute_safe_log,
    compute_softmax,
    normalize_rows,
)
from labelkit.core.progress import track_progress

MAX_SAMPLE_CELLS = 200_000  # enough to fit one parameter
CENTERING_ITERATION_COUNT = 8


@dataclass(frozen=True, eq=False)
class FeatureEvidence:
    """Arrays with a row per item, followed by any rows without a vote, and a column per class.

    Attributes:
        log_ratios: The term added to the log prior.
        probabilities: The pooled class prior, updated by `log_ratios`.
    """

    log_ratios: FloatArray
    probabilities: FloatArray


def fit_with_features(
    fitter: LatentClassFitter, fits: ModelSelection, predictor: Predictor
) -> tuple[ModelSelection, FeatureEvidence, bool]:
    """Refit the vote models with the evidence of `predictor`.

    A trainable predictor is trained twice, the second time on the posterior that includes its evidence.

    Args:
        fitter: The fitter that produced `fits`.
        fits: The fits to the votes alone.
        predictor: The source of out-of-fold probabilities.

    Returns:
        The new fits, the evidence, and whether the model is accurate enough to override single votes.
    """
    problem, config, model = fitter.problem, fitter.assumptions.config, fits.best.fit.parameters
    has_no_overlap = not problem.totals.overlapped_count
    vote_proportions, posterior = normalize_rows(problem.counts), _gather_posterior(fits)
    priors = np.concatenate(
        fits.best.fit.states.gather(
            lambda state: np.broadcast_to(
                model.compute_item_priors(state), state.probabilities_before_gold.shape
            )
        )
    )
    targets = vote_proportions if has_no_overlap else posterior
    for _ in track_progress(range(1 + predictor.is_trainable), "Combining votes and model"):
        predictions = predictor(override_with_gold(targets, problem.gold))
        log_probabilities = np.mean(
            [np.log(rows + config.model_probability_offset / rows.shape[1]) for rows in predictions], axis=0
        )
        if has_no_overlap:
            evidence, start = _fit_single_vote_evidence(
                log_probabilities, vote_proportions, problem.gold, config
            )
        else:
            likelihoods, pooled = normalize_rows(posterior / priors), model.class_prior.pooled
            evidence, _ = _fit_feature_evidence(
                log_probabilities, priors, likelihoods, problem.gold, pooled, config
            )
            start = normalize_rows(posterior * np.exp(evidence.log_ratios[: len(posterior)]))
        joint_fitter = fitter.replace_assumptions(features=evidence.log_ratios, gold_only=False)
        fits = select_model(joint_fitter, *[partial(get_posteriors, Estimate(start), problem)] * 2)
        targets = _gather_posterior(fits)
    model_errors = 1 - compute_row_max(evidence.probabilities[: len(vote_proportions)]).mean()
    vote_errors = 1 - compute_row_dots(targets, vote_proportions).mean()
    return fits, evidence, bool(has_no_overlap and model_errors < config.max_model_error_ratio * vote_errors)


def _gather_posterior(fits: ModelSelection) -> FloatArray:
    return np.concatenate(fits.best.fit.states.gather(lambda state: state.probabilities_before_gold))


def _fit_feature_evidence(
    log_probabilities: FloatArray,
    priors: FloatArray,
    likelihoods: FloatArray,
    gold: IntArray,
    pooled: FloatArray,
    config: AutoConfig,
) -> tuple[FeatureEvidence, float]:
    """Fit the exponent by maximum likelihood of the votes; return the evidence and that log-likelihood."""
    sample = slice(0, len(gold), 1 + likelihoods.size // MAX_SAMPLE_CELLS)
    log_priors = compute_safe_log(priors[sample])
    likelihoods = override_with_gold(likelihoods[sample], gold[sample])
    log_probabilities = log_probabilities - compute_safe_log(
        compute_softmax(log_probabilities[sample]).mean(axis=0)
    )

    def compute_offsets(exponent: float) -> FloatArray:
        """Compute per-class offsets that keep the mean prediction at `pooled` under `exponent`."""
        offset = np.zeros(len(pooled))
        for _ in range(CENTERING_ITERATION_COUNT):
            offset += np.log(pooled) - compute_safe_log(
                compute_softmax(log_priors + exponent * log_probabilities[sample] + offset).mean(axis=0)
            )
        return offset

    def compute_log_likelihood(exponent: float) -> float:
        predicted = compute_softmax(
            log_priors + exponent * log_probabilities[sample] + compute_offsets(exponent)
        )
        return float(compute_safe_log(compute_row_dots(predicted, likelihoods)).sum())

    bounds, options = (0, config.max_model_exponent), {"xatol": 0.01}
    exponent = scipy.optimize.minimize_scalar(
        lambda exponent: -compute_log_likelihood(exponent), bounds=bounds, method="bounded", options=options
    ).x
    log_ratios = exponent * log_probabilities + compute_offsets(exponent)
    return FeatureEvidence(log_ratios, compute_softmax(np.log(pooled) + log_ratios)), compute_log_likelihood(
        exponent
    )


def _fit_single_vote_evidence(
    log_probabilities: FloatArray, vote_proportions: FloatArray, gold: IntArray, config: AutoConfig
) -> tuple[FeatureEvidence, FloatArray]:
    """Fit the evidence at the highest guess rate that the likelihood ratio test accepts; also return the posterior.

    With one vote per item, annotator noise and model error are confounded, and EM stays at its initial value.
    """
    class_count, marginal = vote_proportions.shape[1], vote_proportions.mean(axis=0)
    fits = []
    for guess_rate in config.single_vote_noise_grid:
        pooled = normalize_rows(
            np.maximum(marginal - guess_rate / class_count, 1 / len(vote_proportions))[None]
        )
        likelihoods = vote_proportions @ build_symmetric_confusion(
            1 - guess_rate * (1 - 1 / class_count), class_count
        )
        priors = pooled.repeat(len(vote_proportions), axis=0)
        evidence, score = _fit_feature_evidence(
            log_probabilities, priors, likelihoods, gold, pooled[0], config
        )
        fits.append((evidence, score, likelihoods))
    min_score = max(score for _, score, _ in fits) - config.significance_z_score**2 / 2
    evidence, _, likelihoods = [fit for fit in fits if fit[1] >= min_score][-1]
    return evidence, normalize_rows(evidence.probabilities[: len(vote_proportions)] * likelihoods)
