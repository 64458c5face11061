"""`RegionTarget`: the steps of `clean` that spans and boxes share."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Never

import numpy as np
import pandas as pd

from labelkit.cleaning.actions import Policy
from labelkit.cleaning.policies import Cleaned
from labelkit.core.arrays import FloatArray
from labelkit.core.errors import InputError, emit_warning, format_count, format_values
from labelkit.data.codes import to_index
from labelkit.data.gold import GoldLabels
from labelkit.data.labels import NO_LABELS_MESSAGE, Labels, warn_similar_classes
from labelkit.data.probabilities import reject_model_options
from labelkit.data.protocols.target import CleaningInputs
from labelkit.regions.array import Regions
from labelkit.regions.cells import format_cells, parse_cells
from labelkit.regions.cleaning import report
from labelkit.regions.cleaning.config import RegionCleaningConfig
from labelkit.regions.cleaning.disagreements import Predictions, add_item_evidence, weigh_disagreements
from labelkit.regions.cleaning.edits import Edits, estimate_max_distinct_iou
from labelkit.regions.cleaning.evidence import CleanlabFlags, RegionEvidence
from labelkit.regions.cleaning.gold import build_region_issues
from labelkit.regions.cleaning.issues import RegionIssues
from labelkit.regions.cleaning.mechanical_errors import find_mechanical_errors
from labelkit.regions.cleaning.predictions import align_predictions
from labelkit.regions.geometry import Geometry

METHODS = ("auto", "cleanlab")


class ContentEvidence(NamedTuple):
    """What a kind learns from the items' content.

    Attributes:
        content: As in `RegionEvidence`.
        sizes: As in `find_mechanical_errors`.
        predictions: Out of fold, if the user gave none and the kind has a model.
        inconsistencies: Edits that other items with equal content suggest.
        compute_support: Returns for each edit the proportion of those items that support it.
    """

    content: pd.DataFrame
    sizes: FloatArray
    predictions: Predictions | None = None
    inconsistencies: Edits | None = None
    compute_support: Callable[[Edits], FloatArray] | None = None


@dataclass(frozen=True)
class RegionTarget(ABC):
    """Finds wrong regions by their disagreement with out-of-fold predictions."""

    geometry: Geometry
    config: RegionCleaningConfig = field(default_factory=RegionCleaningConfig)

    build_cleaning_report = staticmethod(report.build_cleaning_report)

    @abstractmethod
    def assess_content(self, inputs: CleaningInputs, labels: Labels, given: Regions) -> ContentEvidence:
        """Use `inputs.features`. `given` has a row for each of `labels.items`."""

    @abstractmethod
    def run_cleanlab(self, given: Regions, predictions: Predictions, content: pd.DataFrame) -> CleanlabFlags:
        """Score and flag each item with cleanlab, on scores from 0 to 1."""

    def find_issues(self, inputs: CleaningInputs) -> RegionIssues:
        return build_region_issues(self._collect_evidence(inputs), inputs.gold)

    def clean_labels(self, inputs: CleaningInputs, policy: Policy) -> tuple[RegionIssues, Cleaned]:
        issues = self.find_issues(inputs)
        return issues, issues.apply_policy(policy)

    def refit_labels(
        self, issues: RegionIssues, gold: GoldLabels, policy: Policy
    ) -> tuple[RegionIssues, Cleaned]:
        issues = build_region_issues(issues._evidence, gold)
        return issues, issues.apply_policy(policy)

    def score_predictions(self, *_: Any) -> Never:
        raise InputError(f"labelkit cannot evaluate predictions of kind={self.geometry.kind!r}.")

    build_evaluation_report = score_predictions

    def _collect_evidence(self, inputs: CleaningInputs) -> RegionEvidence:
        config, kind = self.config, self.geometry.kind
        if inputs.method not in METHODS:
            raise InputError(
                f"For kind={kind!r}, method must be one of {format_values(METHODS)}; got {inputs.method!r}."
            )
        if inputs.estimator is not None:
            raise InputError(f"kind={kind!r} takes no classifier. Pass your model's regions as pred_probs.")
        reject_model_options(inputs.predictions, None, None, inputs.groups)
        labels, given = _parse_labels(inputs.labels, self.geometry)
        notes = warn_similar_classes(given.classes)
        if labels.missing_count:
            notes.append(f"Skipped {format_count(labels.missing_count, 'item')} without a label.")
        content = self.assess_content(inputs, labels, given)
        predictions, is_assessed = content.predictions, ~np.isnan(content.sizes[given.rows, 0])
        if inputs.predictions is not None:
            predictions, is_assessed, prediction_notes = align_predictions(
                inputs.predictions, labels, given, config
            )
            notes += prediction_notes
        max_distinct_iou = estimate_max_distinct_iou(given, config)
        disagreements = predictions and weigh_disagreements(
            given, is_assessed, predictions, max_distinct_iou, config
        )
        parts = find_mechanical_errors(given, content.sizes, config)
        if disagreements and (
            inputs.predictions is not None or disagreements.recall >= config.min_tagger_recall
        ):
            edits, unseen_rate, _ = disagreements
            if content.compute_support:
                edits = edits._replace(
                    log_odds=edits.log_odds + config.context_weight * content.compute_support(edits)
                )
            parts.append(add_item_evidence(edits, config))
        else:
            notes.append(self._explain_missing_model(inputs, predictions))
            predictions, unseen_rate = None, config.unassessed_error_rate
        cleanlab_flags = None
        if inputs.method == "cleanlab":
            if predictions is None or predictions.scores.min() < 0 or predictions.scores.max() > 1:
                raise InputError('method="cleanlab" needs predictions with scores from 0 to 1.')
            cleanlab_flags = self.run_cleanlab(given, predictions, content.content)
        return RegionEvidence(
            labels=labels,
            given=given,
            edits=Edits.from_parts([*parts, *filter(None, [content.inconsistencies])]),
            inconsistencies=content.inconsistencies,
            unseen_counts=unseen_rate * (given.counts + given.counts.mean()) / 2,
            predictions=predictions,
            max_distinct_iou=max_distinct_iou,
            content=content.content,
            cleanlab_flags=cleanlab_flags,
            config=config,
            notes=tuple(notes),
            seed=inputs.seed,
        )

    def _explain_missing_model(self, inputs: CleaningInputs, predictions: Predictions | None) -> str:
        kind = self.geometry.kind
        if inputs.predictions is not None:
            raise InputError(
                f"No predicted {kind} matches a given one. Check that both tables have the same item ids, and "
                f"{format_values(self.geometry.columns)} in the same units."
            )
        consequence = "so only errors that need no model are found. Give --predictions (pred_probs in Python)"
        if predictions is not None:
            return emit_warning(f"The default model finds too few of the given regions, {consequence}.")
        return (
            f"There is no model, {consequence}{', or the texts as --features' * self.geometry.is_discrete}."
        )


def _parse_labels(cells: pd.Series, geometry: Geometry) -> tuple[Labels, Regions]:
    regions = parse_cells(cells, geometry)
    codes, distinct = pd.factorize(format_cells(regions))
    labels = Labels.from_codes(codes, to_index(distinct, "label"), cells.index)
    if not len(labels.codes):
        raise InputError(NO_LABELS_MESSAGE)
    if not labels.items.is_unique:
        raise InputError(
            f"The ids {format_values(labels.items[labels.items.duplicated()])} appear more than once."
        )
    return labels, regions.take_rows(np.flatnonzero(labels.has_label))
