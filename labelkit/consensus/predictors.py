"""Sources of model probabilities for a consensus: the user's own, or a model trained on features."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd

from labelkit.core.arrays import FloatArray, IntArray, normalize_rows
from labelkit.core.errors import InputError, emit_warning, format_count, format_values
from labelkit.data.alignment import Features, align_groups, find_rows, take_rows, to_features
from labelkit.data.annotations import Annotations
from labelkit.data.in_sample import IN_SAMPLE_REMEDY, is_trained_on_votes
from labelkit.data.probabilities import (
    align_probabilities,
    sum_probabilities_by_label,
    validate_column_order,
)
from labelkit.data.tables import to_pandas

if TYPE_CHECKING:
    from labelkit.models.components import KernelComponents

IN_SAMPLE_WARNING = (
    "The probabilities look in-sample: they reproduce the votes, which hides wrong votes. They were not used "
    f"for items with a vote. {IN_SAMPLE_REMEDY}"
)


@dataclass(frozen=True, eq=False)
class Predictor(ABC):
    """`other_items` have a row but no vote. A predictor that `is_trainable` trains on the labels that it is given."""

    classes: pd.Index
    other_items: pd.Index
    is_trainable: ClassVar[bool]

    @abstractmethod
    def __call__(self, targets: FloatArray) -> list[FloatArray]:
        """Predict each model's out-of-fold probabilities from soft `targets`: the items, then `other_items`."""

    @property
    @abstractmethod
    def notes(self) -> tuple[str, ...]: ...

    def compute_components(self) -> FloatArray | None:
        """Return the kernel components of the items' features, if there are features."""
        return None


@dataclass(frozen=True, eq=False)
class GivenProbabilities(Predictor):
    models: list[FloatArray]
    warnings: tuple[str, ...]
    is_trainable = False

    @classmethod
    def from_pred_probs(cls, pred_probs: Any, annotations: Annotations) -> GivenProbabilities:
        """Validate `pred_probs`, one table or a list of them, and align it with `annotations`."""
        is_list = (
            isinstance(pred_probs, list | tuple) and pred_probs and np.ndim(to_pandas(pred_probs[0])) == 2
        )
        tables = pred_probs if is_list or getattr(pred_probs, "ndim", 2) == 3 else [pred_probs]
        aligned = [
            align_probabilities(table, annotations.items, annotations.all_items, annotations.classes)
            for table in tables
        ]
        classes, other_items = aligned[0].classes, aligned[0].other_items
        if not all(
            model.classes.equals(classes) and model.other_items.equals(other_items) for model in aligned
        ):
            raise InputError("Every model's probabilities must cover the same items and classes.")
        votes = annotations.recode_classes(classes).votes
        majority = votes.count_by_item_and_class().argmax(axis=1)
        models, warnings = [], list[str]()
        for probabilities in aligned:
            rows = probabilities.get_validated_rows(slice(None)).astype(np.float64, copy=False)
            voted = rows[: len(majority)]
            if not probabilities.has_named_columns:
                class_counts = np.bincount(majority, minlength=len(classes))
                validate_column_order(sum_probabilities_by_label(voted, majority), class_counts, classes)
            normalized = normalize_rows(rows)
            if len(voted) > 1 and (voted == voted[0]).all():
                warnings.append("The probabilities are the same for every item, so they are uninformative.")
            elif is_trained_on_votes(votes, voted):
                warnings.append(emit_warning(IN_SAMPLE_WARNING))
                normalized[: len(majority)] = normalized[: len(majority)].mean(axis=0)
            models.append(normalized)
        return cls(classes, other_items, models, tuple(warnings))

    def __call__(self, targets: FloatArray) -> list[FloatArray]:
        return self.models

    @property
    def notes(self) -> tuple[str, ...]:
        return *_format_unvoted_notes(self.other_items, "probabilities"), *self.warnings


@dataclass(frozen=True, eq=False)
class FeatureModel(Predictor):
    features: Features
    majority: IntArray
    options: dict[str, Any]
    is_trainable = True

    @classmethod
    def from_features(
        cls, features: Features, annotations: Annotations, classifier: Any, groups: Any, seed: int
    ) -> FeatureModel:
        """Align the features with the items of `annotations`. No model is fitted yet.

        Args:
            features: A row per item. Rows for other ids are kept as unvoted items.
            annotations: The votes.
            classifier: A scikit-learn classifier, or None for the default model.
            groups: A value per item, or None. Each group stays in one fold.
            seed: The seed for the folds and the default model.
        """
        table, ids = to_features(features), (annotations.items, annotations.all_items)
        rows, other_items = find_rows(table, *ids, "features")
        options = {"classifier": classifier, "groups": align_groups(groups, *ids), "random_state": seed}
        majority = annotations.votes.count_by_item_and_class().argmax(axis=1)
        return cls(annotations.classes, other_items, take_rows(table, rows), majority, options)

    def __call__(self, targets: FloatArray) -> list[FloatArray]:
        return [self._validator.predict_probabilities(targets)]

    def compute_components(self) -> FloatArray | None:
        components: KernelComponents | None = self._validator.components
        return None if components is None else components.values

    @property
    def notes(self) -> tuple[str, ...]:
        return *_format_unvoted_notes(self.other_items, "features"), *self._validator.notes

    @cached_property
    def _validator(self) -> Any:
        from labelkit.models.estimators import recode_class_weights  # votes alone do not need scikit-learn
        from labelkit.models.out_of_sample import CrossValidator

        classifier = recode_class_weights(self.options["classifier"], self.classes)
        return CrossValidator(self.features, self.majority, **self.options | {"classifier": classifier})

    def __getstate__(self) -> dict[str, Any]:
        """Omit the validator, which is large and is rebuilt identically from the seed."""
        return {name: value for name, value in vars(self).items() if name != "_validator"}


def _format_unvoted_notes(items: pd.Index, input_name: str) -> tuple[str, ...]:
    if items.empty:
        return ()
    return (
        f"The {input_name} include {format_count(len(items), 'item')} without a vote: {format_values(items)}.",
    )
