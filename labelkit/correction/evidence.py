"""What the correction knows about each item before its gold label."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse

from labelkit.core.arrays import FloatArray, IntArray, encode_one_hot
from labelkit.stats.sampling import compute_sampling_keys

ITEM_KEY_SEED = 2**40  # no seed of a spot check, which is below 2**32
PANEL_OPINION_SCALE = 0.25  # there are many annotators, so their blend weights are shrunk more

type FeatureMatrix = FloatArray | sparse.csr_array


def compute_item_keys(items: pd.Index) -> FloatArray:
    """Hash the ids to values from 0 to 1. They order items regardless of row order, partitions and the spot check."""
    return compute_sampling_keys(items, ITEM_KEY_SEED)


@dataclass(frozen=True, eq=False)
class Evidence:
    """Arrays with a row per item. For an item of the random sample, none may depend on its own gold label.

    Attributes:
        baseline: Items × classes: the probabilities to correct, such as the one-hot given labels.
        opinions: Items × classes for each other model, such as an out-of-fold classifier.
        features: Matrices whose rows have a mean squared norm near 1, such as embeddings or one-hot votes.
        panel_labels: Items × annotators: their class codes, or -1. Each annotator counts as a weak opinion.
    """

    baseline: FloatArray
    opinions: tuple[FloatArray, ...]
    features: tuple[FeatureMatrix, ...]
    panel_labels: IntArray

    @classmethod
    def concatenate(cls, parts: Sequence[Evidence]) -> Evidence:
        """Join the rows of several partitions."""

        def join(matrices: Sequence[FeatureMatrix]) -> FeatureMatrix:
            return (
                sparse.vstack(matrices, format="csr") if sparse.issparse(matrices[0]) else np.vstack(matrices)
            )

        opinions = zip(*(part.opinions for part in parts), strict=True)
        features = zip(*(part.features for part in parts), strict=True)
        return cls(
            np.vstack([part.baseline for part in parts]),
            tuple(map(np.vstack, opinions)),
            tuple(map(join, features)),
            np.vstack([part.panel_labels for part in parts]),
        )

    def __len__(self) -> int:
        return len(self.baseline)

    def take_rows(self, rows: IntArray | slice) -> Evidence:
        return Evidence(
            self.baseline[rows],
            tuple(opinion[rows] for opinion in self.opinions),
            tuple(matrix[rows] for matrix in self.features),
            self.panel_labels[rows],
        )

    def iter_directions(self) -> Iterator[FloatArray]:
        """Yield the difference from the baseline, items × classes, of each opinion and then each panel annotator."""
        for opinion in self.opinions:
            yield opinion - self.baseline
        for labels in self.panel_labels.T:
            votes = encode_one_hot(labels, self.baseline.shape[1])
            yield PANEL_OPINION_SCALE * (labels >= 0)[:, None] * (votes - self.baseline)

    @cached_property
    def labels(self) -> IntArray:
        """The baseline's most probable class."""
        return self.baseline.argmax(axis=1)

    @cached_property
    def blocks(self) -> tuple[FeatureMatrix, ...]:
        """The inputs of the linear kernels: first the models' probabilities with an intercept, then the features."""
        scale = np.sqrt(2 / len(self.opinions))
        intercept = np.ones((len(self), 1))
        return np.hstack([*(scale * opinion for opinion in self.opinions), intercept]), *self.features
