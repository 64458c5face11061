"""A confident learning result before gold labels, as the correction's evidence."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from labelkit.confident.flags import ErrorEstimate
from labelkit.core.arrays import EPSILON, FloatArray, IntArray, encode_one_hot, normalize_rows
from labelkit.correction.evidence import Evidence
from labelkit.data.labels import Labels
from labelkit.data.probabilities import Probabilities

if TYPE_CHECKING:  # this loads scikit-learn
    from labelkit.models.components import KernelComponents

PRIOR_BLEND_WEIGHTS = (0.0, 0.5)  # of confident learning's posterior and of the model's probabilities


@dataclass(frozen=True, eq=False)
class LabelEvidence:
    """All that a refit with other gold labels needs. Arrays cover the items that have a label.

    Attributes:
        given: The given labels.
        probabilities: The model's out-of-fold probabilities.
        estimate: Confident learning's estimate.
        components: None without features.
    """

    given: Labels
    probabilities: Probabilities
    estimate: ErrorEstimate
    components: KernelComponents | None = None

    def take_rows(self, rows: IntArray | slice) -> Evidence:
        """Build the evidence on some items. It is dense, so callers take a partition at a time."""
        baseline = encode_one_hot(self.given.codes[rows], len(self.given.classes))
        opinions = self.compute_posterior(rows, self.estimate), self.probabilities.get_rows(rows)
        features = () if self.components is None else (self.components.values[rows],)
        return Evidence(baseline, opinions, features, panel_labels=np.empty((len(baseline), 0), np.int16))

    def compute_posterior(self, rows: IntArray | slice, estimate: ErrorEstimate) -> FloatArray:
        """Expand `estimate` to items × classes.

        The classes other than the label and its alternative share the remainder as the model does. A missing error
        probability counts as 0.
        """
        labels, alternatives = self.given.codes[rows], estimate.alternative_label[rows]
        errors = np.nan_to_num(estimate.error_probability[rows].astype(np.float64)).clip(0, 1)
        indices, others = (
            np.arange(len(labels)),
            self.probabilities.get_rows(rows).astype(np.float64) + EPSILON,
        )
        others[indices, alternatives] = EPSILON**2
        others[indices, labels] = 0
        alternative_probabilities = np.fmin(estimate.alternative_probability[rows], errors)
        posterior = normalize_rows(others) * (errors - alternative_probabilities)[:, None]
        posterior[indices, alternatives] += alternative_probabilities
        posterior[indices, labels] += 1 - errors
        return np.asarray(posterior)
