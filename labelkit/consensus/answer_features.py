"""Out-of-fold regression from item features to what the votes say, for ratings and label sets."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np
import scipy  # loads `optimize`, which is slow to import, on first use

from labelkit.consensus.answers import AnswerSource
from labelkit.core.arrays import EPSILON, FloatArray, IntArray
from labelkit.core.errors import InputError
from labelkit.core.seeds import RandomState, resolve_seed
from labelkit.data.alignment import Features, align_features, align_groups

if TYPE_CHECKING:
    from labelkit.models.folds import Folds


@dataclass(frozen=True, eq=False)
class FeatureRegression:
    """Encoded features and their folds. Duplicate rows, and rows of one group, share a fold.

    Attributes:
        matrix: The encoded rows, sorted by their hashes so that results do not depend on the order of the items.
        order: The item index of each row of `matrix`.
    """

    matrix: Features
    order: IntArray
    folds: Folds
    notes: tuple[str, ...]

    @classmethod
    def from_features(
        cls, features: Features, groups: Any, source: AnswerSource, random_state: RandomState
    ) -> FeatureRegression | None:
        """Encode the features of the items, and assign their folds.

        Args:
            features: A row per item, or None.
            groups: A value per item, or None. Items that share a value, or have equal features, share a fold.
            source: The answers, which must be in memory if there are `features`.
            random_state: The seed for the folds.

        Returns:
            None if `features` is None.
        """
        seed = resolve_seed(random_state)
        if features is None:
            if groups is not None:
                raise InputError("groups requires features; got features=None.")
            return None
        if not source.is_in_memory:
            raise InputError("On Dask, labelkit cannot use 'features'. Leave that out, or work in memory.")
        from labelkit.models.folded_features import FoldedFeatures  # votes alone do not need scikit-learn

        ids = source.annotations.items, source.annotations.all_items
        folded = FoldedFeatures.from_features(
            align_features(features, *ids), align_groups(groups, *ids), seed
        )
        return cls(
            folded.encoded.take_rows(folded.order).to_matrix(), folded.order, folded.folds, folded.notes
        )

    def predict_targets(self, targets: FloatArray, min_z_score: float) -> FloatArray:
        """Predict each item's centered `targets` from the items of other folds.

        The base learners are blended by nonnegative least squares. Each column is then multiplied by its
        regression slope on the held-out targets, and by the James-Stein factor max(0, 1 - (min_z_score / z)²),
        where z is the z-score of that slope.

        Args:
            targets: Shape (item_count, width).
            min_z_score: The z-score up to which a column is all zeros.

        Returns:
            Predictions of the same shape, with column means of 0.
        """
        centered = (targets - targets.mean(axis=0))[self.order]
        scores = np.stack([score for learner in self._base_learners for score in learner(centered)], axis=-1)
        scores -= scores.mean(axis=0)
        blend = scores @ scipy.optimize.nnls(scores.reshape(centered.size, -1), centered.ravel())[0]
        products = blend * centered
        covariance = np.maximum(products.sum(axis=0), 0)
        # Two similar items predict each other, so each product occurs twice, which doubles the variance.
        squared_z_scores = covariance**2 / (2 * (products**2).sum(axis=0) + EPSILON)
        shrinkage = np.maximum(1 - min_z_score**2 / (squared_z_scores + EPSILON), 0)
        predictions = np.empty_like(centered)
        predictions[self.order] = blend * shrinkage * covariance / ((blend**2).sum(axis=0) + EPSILON)
        return predictions

    @cached_property
    def _base_learners(self) -> list[Callable[[FloatArray], list[FloatArray]]]:
        from labelkit.models.base_learners import MAX_SMALL_TABLE_ROWS, KernelRidge
        from labelkit.models.nystroem import ACCURATE_RIDGE, FAST_RIDGE

        if len(self.order) <= MAX_SMALL_TABLE_ROWS:
            return [KernelRidge(self.matrix, self.folds)]
        return [partial(ridge, self.matrix, self.folds) for ridge in (FAST_RIDGE, ACCURATE_RIDGE)]

    def __getstate__(self) -> dict[str, Any]:
        """Omit the base learners, whose kernel matrices are large and can be rebuilt."""
        return {name: value for name, value in vars(self).items() if name != "_base_learners"}
