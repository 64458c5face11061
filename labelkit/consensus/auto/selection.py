"""Three fits of the same votes, and the choice among them."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from labelkit.consensus.auto.held_out import HeldOutEvaluation
from labelkit.consensus.auto.latent_class import LatentClassFit, LatentClassFitter
from labelkit.consensus.posterior import Posterior
from labelkit.core.partitions import Partitions, limit_blas_threads

type Initializer = Callable[[], Partitions[Posterior]]  # lazy, as the result is items × classes


class ModelSelection(NamedTuple):
    """`accuracy_fit` is the fit of the accuracy model, which is `best` or among the `other_fits`."""

    best: HeldOutEvaluation
    accuracy_fit: LatentClassFit
    other_fits: list[LatentClassFit]


def select_model(
    fitter: LatentClassFitter, initialize: Initializer, reinitialize: Initializer
) -> ModelSelection:
    """Fit three models; a more flexible one is selected only if its held-out likelihood is significantly higher.

    The first confusion model starts from the accuracy model. It fixes a nearly uniform class prior at uniform, as
    a free prior lets one class absorb a similar one. The accuracy model can overrate an annotator who always gives
    the most frequent label, so the second confusion model starts independently.

    Args:
        fitter: The votes and assumptions.
        initialize: Returns the initial posteriors of the accuracy model.
        reinitialize: Returns those of the second confusion model.
    """
    problem, config = fitter.problem, fitter.assumptions.config
    with limit_blas_threads():
        accuracy = HeldOutEvaluation(fitter.fit(initialize(), use_confusion_model=False))
        if problem.columns.is_sparse:
            return ModelSelection(accuracy, accuracy.fit, [])
        is_nearly_uniform = bool(
            np.log(accuracy.fit.parameters.class_prior.pooled).std() < config.max_uniform_log_prior_std
        )
        first_fitter = fitter.replace_assumptions(has_uniform_prior=is_nearly_uniform)
        first = HeldOutEvaluation(first_fitter.fit(accuracy.fit.states, use_confusion_model=True))
        second = HeldOutEvaluation(fitter.fit(reinitialize(), use_confusion_model=True))
        best = second if second.compute_z_score_against(first) > config.significance_z_score else first
        # A bias estimated from earlier batches may not be detectable in this batch's votes.
        if problem.history is None and best.compute_z_score_against(accuracy) <= config.significance_z_score:
            best = accuracy
    return ModelSelection(
        best, accuracy.fit, [other.fit for other in (accuracy, first, second) if other is not best]
    )
