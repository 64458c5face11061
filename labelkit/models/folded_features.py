"""Encoded features in an order and with folds that depend only on the rows' values."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from labelkit.core.arrays import IntArray
from labelkit.core.errors import InputError
from labelkit.data.alignment import Features
from labelkit.models.encoding import EncodedTable, TableEncoder
from labelkit.models.folds import (
    Folds,
    assign_duplicate_groups,
    assign_folds,
    hash_encoded_rows,
    merge_groups,
)
from labelkit.models.out_of_sample import FOLD_COUNT


@dataclass(frozen=True, eq=False)
class FoldedFeatures:
    """Unstratified folds, for targets that are not one class. Duplicate rows, and rows of one group, share a fold.

    Attributes:
        encoded: The rows in input order.
        scales: As in `KernelComponents`.
        order: The row indices sorted by hash.
        folds: The fold of each row of `order`.
    """

    encoded: EncodedTable
    scales: Sequence[float]
    order: IntArray
    folds: Folds
    notes: tuple[str, ...]

    @classmethod
    def from_features(cls, features: Features, groups: IntArray | None, seed: int) -> FoldedFeatures:
        """Encode `features`. `groups` has a code per row, or -1 for no group."""
        encoder = TableEncoder.fit(features)
        encoded = encoder.transform(features)
        hashes = hash_encoded_rows(encoded, seed)
        if (hashes == hashes[0]).all():
            raise InputError(
                " ".join(["The features have no usable column that differs between rows.", *encoder.notes])
            )
        order = hashes.argsort(kind="stable")
        units = merge_groups(
            assign_duplicate_groups(hashes[order]), None if groups is None else groups[order]
        )
        folds = Folds(assign_folds(units, np.zeros_like(order), FOLD_COUNT), len(order))
        return cls(encoded, encoder.scales, order, folds, tuple(encoder.notes))
