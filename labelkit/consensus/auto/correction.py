"""The correction from gold labels, applied to the posteriors of the default consensus.

The baseline is the averaged posterior. The opinions are the best fit, the accuracy model, the vote proportions, any
feature model, and the votes of the annotators with the most votes. The features are the one-hot votes and any kernel
components. The selected sample helps to fit the annotators, so only the random sample is fully held out.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from labelkit.consensus.base import Problem
from labelkit.consensus.partition import VotePartition
from labelkit.consensus.posterior import Posterior
from labelkit.core.arrays import FloatArray, IntArray, normalize_rows
from labelkit.core.partitions import Partitions
from labelkit.correction.config import CorrectionConfig
from labelkit.correction.evidence import Evidence, compute_item_keys
from labelkit.correction.model import Correction, GoldRows, fit_correction

MAX_PANEL_SIZE = 32  # the annotators with the most votes get a blend weight each
MAX_PANEL_CELLS = 2_000  # annotators × classes

type _Fits = tuple[tuple[Posterior, Posterior], Posterior]
"""The averaged posterior, and those of the best fit and of the accuracy model."""


@dataclass(frozen=True, eq=False)
class _EvidenceBuilder:
    """Builds a partition's evidence. It holds no partition, so it can be sent to a cluster.

    Attributes:
        panel_positions: By annotator, their column in `Evidence.panel_labels`, or -1.
        vote_scale: The value of one vote in the feature block of votes.
        model_probabilities: By item, from the features or `pred_probs`.
        components: By item, the kernel components of the features.
    """

    panel_positions: IntArray
    vote_scale: float
    model_probabilities: FloatArray | None
    components: FloatArray | None

    def __call__(self, fits: _Fits, partition: VotePartition) -> Evidence:
        (averaged, best), accuracy = fits
        opinions = [best.probabilities_before_gold, accuracy.probabilities_before_gold]
        opinions.append(normalize_rows(partition.count_votes()))
        if self.model_probabilities is not None:
            opinions.append(self.model_probabilities[partition.rows])
        features = [self.vote_scale * partition.build_matrix()]
        if self.components is not None:
            features.append(self.components[partition.rows])
        votes = partition.votes
        panel_labels = np.full((len(partition), self.panel_positions.max() + 2), -1, np.int16)
        panel_labels[votes.item, self.panel_positions[votes.annotator]] = votes.label
        return Evidence(
            averaged.probabilities_before_gold, tuple(opinions), tuple(features), panel_labels[:, :-1]
        )


def correct_posteriors(
    problem: Problem,
    fits: Partitions[_Fits],
    model_probabilities: FloatArray | None,
    config: CorrectionConfig,
) -> tuple[Partitions[Posterior], bool] | None:
    """Learn from the gold labels of `problem` how the consensus errs, given the votes and the features.

    Args:
        problem: With all its gold labels.
        fits: Fitted without the random sample.
        model_probabilities: Items × classes, from the features or `pred_probs`.
        config: The hyperparameters.

    Returns:
        Posteriors in which no item has used its own gold label, and whether cross-validation showed a gain, without
        which they are only calibrated. None if too few gold labels are usable.
    """
    vote_counts = problem.columns.annotator_indicator @ problem.totals.column_weights
    panel = np.argsort(-vote_counts, kind="stable")[
        : min(MAX_PANEL_SIZE, MAX_PANEL_CELLS // len(problem.classes))
    ]
    panel_positions = np.full(len(vote_counts), -1)
    panel_positions[panel] = np.arange(len(panel))
    vote_scale = config.vote_feature_scale * float(np.sqrt(problem.totals.item_count / vote_counts.sum()))
    components = None if problem.predictor is None else problem.predictor.compute_components()
    build_evidence = _EvidenceBuilder(panel_positions, vote_scale, model_probabilities, components)

    inputs = fits.zip(problem.partitions)
    gold = GoldRows.concatenate(inputs.sum(partial(_select_gold_rows, build_evidence)))
    correction = fit_correction(gold, (0.0,) * len(gold.evidence.opinions), config)
    if correction is None:
        return None
    return inputs.map(
        partial(_apply_correction, build_evidence, correction)
    ), correction.regression is not None


def _select_gold_rows(
    build_evidence: _EvidenceBuilder, inputs: tuple[_Fits, VotePartition]
) -> list[GoldRows]:
    partition = inputs[1]
    if not len(rows := np.flatnonzero(partition.gold >= 0)):
        return []
    keys = compute_item_keys(partition.items[rows])
    return [
        GoldRows(
            build_evidence(*inputs).take_rows(rows), partition.gold[rows], partition.is_sampled[rows], keys
        )
    ]


def _apply_correction(
    build_evidence: _EvidenceBuilder, correction: Correction, inputs: tuple[_Fits, VotePartition]
) -> Posterior:
    partition = inputs[1]
    rows = np.flatnonzero(partition.gold >= 0)
    keys = compute_item_keys(partition.items[rows])
    probabilities = correction.predict_probabilities(build_evidence(*inputs), rows, keys)
    return Posterior(partition, partition.downcast_floats(probabilities))
