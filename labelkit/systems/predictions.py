"""The prediction of each item's gold score that the spot check's estimator corrects."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from labelkit.core.arrays import EPSILON, FloatArray, compute_row_dots
from labelkit.systems.scores import ScoredVotes


@dataclass(frozen=True)
class PredictionConfig:
    """The ridge regression. A penalty is the number of gold labels at which a coefficient is shrunk by half.

    Attributes:
        min_sample_size: With fewer gold labels, the prediction is the mean vote.
        max_judges: The number of annotators, by vote count, that get a coefficient.
    """

    min_sample_size: int = 20
    max_judges: int = 50
    consensus_penalty: float = 5.0
    judge_penalty: float = 100.0


DEFAULT_CONFIG = PredictionConfig()


def predict_gold_scores(scored: ScoredVotes, config: PredictionConfig = DEFAULT_CONFIG) -> FloatArray:
    """Regress the random sample's scores on the mean vote, and on how the consensus and each judge differ from it.

    The consensus helps where annotators err independently, and the judges' coefficients where they err together. All
    systems share the fit. For a sampled item, the penalized coefficients are those of a fit without it.
    """
    means, gold, votes = scored.mean_scores, scored.gold, scored.annotations.votes
    if scored.sample_size < config.min_sample_size:
        return means
    rows = np.flatnonzero(gold.is_sampled & ~np.isnan(gold.scores))
    centered = means - means[rows].mean()
    columns, penalties = [sparse.csr_array(np.column_stack([np.ones(len(means)), centered]))], [0.0, EPSILON]
    if votes.has_multiple_annotators.any():
        consensus, deviations = (
            scored.predict_scores() - means,
            scored.label_scores[votes.label] - means[votes.item],
        )
        judges = np.argsort(-votes.annotator_weights, kind="stable")[: config.max_judges]
        by_judge = sparse.csr_array((votes.weight * deviations, (votes.item, votes.annotator)))
        columns += [sparse.csr_array(consensus[:, None]), by_judge[:, judges]]
        penalties += [config.consensus_penalty * np.mean(consensus**2) + EPSILON]
        penalties += [config.judge_penalty * np.mean(deviations**2) + EPSILON] * len(judges)
    design = sparse.hstack(columns, format="csr")
    sample, targets = design[rows].toarray(), gold.scores[rows]
    weights = np.linalg.pinv(sample.T @ sample + np.diag(penalties), hermitian=True) @ sample.T
    predictions = np.asarray(design @ (weights @ targets))
    # The estimator allows for the two unpenalized coefficients itself.
    leverage = compute_row_dots(sample, weights.T) - 1 / len(rows)
    leverage -= centered[rows] ** 2 / (centered[rows] @ centered[rows] + EPSILON)
    predictions[rows] = targets - (targets - predictions[rows]) / np.maximum(1 - leverage, 0.1)
    return predictions
