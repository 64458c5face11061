"""Find the extra and missing classes in label sets, and update the result with gold labels."""

import warnings
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from labelkit.confident.find import CHANCE_LEVEL_WARNING
from labelkit.confident.flags import ErrorEstimate, FlaggedPartition, override_with_gold
from labelkit.confident.verification import verify_error_rates
from labelkit.core.arrays import BoolArray, FloatArray, IntArray
from labelkit.core.errors import InputError, emit_warning, format_count, format_values
from labelkit.core.partitions import InMemoryPartitions
from labelkit.correction.evidence import compute_item_keys
from labelkit.data.alignment import align_features, align_groups
from labelkit.data.codes import find_indices, to_index
from labelkit.data.gold import GoldLabels
from labelkit.data.labels import NO_LABELS_MESSAGE, Labels, warn_similar_classes
from labelkit.data.probabilities import has_column_names, reject_model_options, validate_column_order
from labelkit.data.protocols.target import CleaningInputs
from labelkit.data.tables import to_pandas
from labelkit.kinds.multilabel.cleaning.config import CleaningConfig, NoiseConfig
from labelkit.kinds.multilabel.cleaning.correction import CellEvidence, correct_cells
from labelkit.kinds.multilabel.cleaning.decisions import suggest_cells
from labelkit.kinds.multilabel.cleaning.issues import LabelSetIssues
from labelkit.kinds.multilabel.cleaning.noise import compute_set_errors, estimate_noise
from labelkit.kinds.multilabel.cleaning.predictions import (
    CellScores,
    align_cell_probabilities,
    predict_cell_scores,
)
from labelkit.kinds.multilabel.codec import convert_gold_to_sets
from labelkit.kinds.multilabel.label_columns import COLUMN_ORDER_KEY
from labelkit.kinds.multilabel.label_sets import (
    build_indicator_matrix,
    collect_positive_classes,
    encode_indicator_matrix,
)
from labelkit.stats.sampling import compute_sampling_keys

METHODS = ("auto", "cleanlab")
MAX_CELLS = 100_000_000


class CleanlabFlags(NamedTuple):
    """cleanlab's flag for each cell, and 1 minus its label quality score for each item."""

    is_flagged: BoolArray
    error_scores: FloatArray


@dataclass(frozen=True, eq=False, kw_only=True)
class LabelSetEvidence:
    """All that a refit with other gold labels needs. The classes of `given` are the distinct label sets."""

    given: Labels
    classes: pd.Index
    cells: CellEvidence
    cleanlab_flags: CleanlabFlags | None
    notes: tuple[str, ...]
    seed: int


def find_set_issues(inputs: CleaningInputs) -> LabelSetIssues:
    """Predict each cell out of sample, estimate the noise, and call `apply_gold_sets`."""
    if inputs.method not in METHODS:
        raise InputError(
            f"For label sets, method must be one of {format_values(METHODS)}; got {inputs.method!r}."
        )
    codes, sets = pd.factorize(inputs.labels.to_numpy(dtype=object))
    given = Labels.from_codes(codes, to_index(list(sets), "label"), inputs.labels.index)
    if not len(given.codes):
        raise InputError(NO_LABELS_MESSAGE)
    gold = _convert_gold(inputs.gold, given)
    column_order = inputs.labels.attrs.get(COLUMN_ORDER_KEY, ())
    classes = collect_positive_classes(to_index([*_list_distinct_sets(given, gold), column_order]))
    if not 0 < len(given.codes) * len(classes) <= MAX_CELLS:
        raise InputError(
            f"Label sets need from 1 to {MAX_CELLS:,} pairs of an item and a class; got "
            f"{format_count(len(given.codes), 'item')} and {format_count(len(classes), 'class')}."
        )
    groups = align_groups(inputs.groups, given.items, given.all_items)
    classes, indicators, scores = _score_cells(inputs, given, classes, groups)
    order = np.argsort(compute_sampling_keys(given.items, inputs.seed), kind="stable")
    noise = estimate_noise(scores.scores, indicators, order, groups, NoiseConfig())
    notes, cleanlab_flags = [*warn_similar_classes(classes), *scores.notes], None
    if inputs.method == "cleanlab":
        probabilities = noise.label_probabilities if scores.probabilities is None else scores.probabilities
        cleanlab_flags = _run_cleanlab(indicators, probabilities)
    elif not noise.is_assessed.any():
        notes.append(emit_warning(CHANCE_LEVEL_WARNING))
    if given.missing_count:
        notes.append(f"Skipped {format_count(given.missing_count, 'item')} without a label.")
    evidence = LabelSetEvidence(
        given=given,
        classes=classes,
        cells=CellEvidence(indicators, noise, scores.components),
        cleanlab_flags=cleanlab_flags,
        notes=tuple(notes),
        seed=inputs.seed,
    )
    return apply_gold_sets(evidence, gold)


def _score_cells(
    inputs: CleaningInputs, given: Labels, classes: pd.Index, groups: IntArray | None
) -> tuple[pd.Index, BoolArray, CellScores]:
    """Return `classes` with any that only `inputs.predictions` names, the given cells, and their scores."""
    if inputs.predictions is None:
        if inputs.features is None:
            raise InputError("Give either pred_probs or features; got neither.")
        indicators = _build_indicators(classes, given.classes)[given.codes]
        features = align_features(inputs.features, given.items, given.all_items)
        return (
            classes,
            indicators,
            predict_cell_scores(features, indicators, groups, inputs.estimator, inputs.seed),
        )
    reject_model_options(inputs.predictions, None, inputs.estimator, inputs.groups)
    table, column_order = to_pandas(inputs.predictions), inputs.labels.attrs.get(COLUMN_ORDER_KEY)
    aligned = align_cell_probabilities(table, given, classes)
    values, classes = aligned.get_rows(slice(len(given.codes))), aligned.classes
    indicators = _build_indicators(classes, given.classes)[given.codes]
    if not has_column_names(table):
        if column_order is not None and len(column_order) == len(classes):
            values = values[:, find_indices(to_index(list(column_order)), classes)]
        validate_column_order(indicators.T @ values, indicators.sum(axis=0), classes)
    return classes, indicators, CellScores.from_probabilities(values)


def _run_cleanlab(indicators: BoolArray, probabilities: FloatArray) -> CleanlabFlags:
    from cleanlab.multilabel_classification import filter, rank  # slow to import

    labels = [np.flatnonzero(row).tolist() for row in indicators]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about rare classes
        is_flagged = filter.find_multilabel_issues_per_class(labels, probabilities, n_jobs=1)
        return CleanlabFlags(
            np.asarray(is_flagged, bool), 1 - rank.get_label_quality_scores(labels, probabilities)
        )


def apply_gold_sets(evidence: LabelSetEvidence, gold: GoldLabels) -> LabelSetIssues:
    """Build the result from `evidence` and `gold`, which may be empty. No model of the features is trained."""
    given, cells, classes, config = evidence.given, evidence.cells, evidence.classes, CleaningConfig()
    gold = _convert_gold(gold, given)
    sets = to_index(_list_distinct_sets(given, gold), "label")
    if new_classes := set(collect_positive_classes(sets)).difference(classes):
        raise InputError(
            f"The gold labels have classes that the model was not trained on: {format_values(new_classes)}. "
            "Pass them to `clean` or `find_label_issues`, which add such classes."
        )
    aligned, is_sampled = gold.align_to_items(given.items, sets)
    rows = np.flatnonzero(aligned.codes >= 0)
    rows = rows[np.argsort(compute_item_keys(given.items[rows]), kind="stable")]
    gold_cells = _build_indicators(classes, aligned.classes)[aligned.codes[rows]]

    correction = (
        None if evidence.cleanlab_flags else correct_cells(cells, rows, gold_cells, is_sampled[rows], config)
    )
    posterior = correction.posterior if correction else cells.noise.posterior.copy()
    cell_errors = np.abs(cells.given - posterior)
    is_flagged = suggest_cells(cells.given, posterior, config.inclusion_threshold) != cells.given
    errors = compute_set_errors(cells.given, posterior)
    if evidence.cleanlab_flags:
        is_flagged, errors = evidence.cleanlab_flags.is_flagged.copy(), evidence.cleanlab_flags.error_scores
    elif not (correction or cells.noise.is_assessed.any()):
        errors[:] = np.nan
    is_learned = correction is not None and correction.has_gain
    is_proven = cells.noise.is_identified & (cell_errors > config.min_proven_error_probability)
    is_changed = is_flagged & (is_learned | is_proven)

    # One list of label sets serves the given, suggested, automatic and gold labels.
    matrices = [cells.given, cells.given ^ is_flagged, cells.given ^ is_changed, gold_cells]
    codes, sets = encode_indicator_matrix(np.vstack(matrices), classes)
    given_codes, suggested, auto_labels, gold_row_codes = np.split(codes, len(given.codes) * np.arange(1, 4))
    gold_codes = np.full(len(given_codes), -1)
    gold_codes[rows] = gold_row_codes
    held_out = ErrorEstimate(
        errors,
        suggested,
        1 - compute_set_errors(cells.given ^ is_flagged, posterior),
        suggested != given_codes,
    )
    partition = FlaggedPartition(
        replace(given, codes=given_codes, classes=sets),
        override_with_gold(held_out, given_codes, gold_codes),
        gold_codes,
        is_sampled,
        held_out.flagged if is_learned else None,
    )
    posterior[rows], is_flagged[rows] = gold_cells, gold_cells != cells.given[rows]
    fixed_count = int(partition.estimate.flagged[rows].sum())
    rate, low, high = float(partition.estimate.error_probability.mean()), fixed_count / len(errors), 1.0
    error_after = None
    if is_sampled.any():
        is_correctable = is_changed.any(axis=1) if is_changed.any() else None
        uncorrected = held_out._replace(
            error_probability=compute_set_errors(cells.given, cells.noise.posterior)
        )
        (rate, low, high), error_after = verify_error_rates(
            replace(partition, is_correctable=is_correctable),
            held_out._replace(alternative_label=auto_labels),
            uncorrected,
        )
    notes, is_assessed = [*evidence.notes, *aligned.notes], (correction or cells.noise).is_assessed
    if is_assessed.any() and not is_assessed.all() and not evidence.cleanlab_flags:
        names = format_values(classes[~is_assessed])
        notes.append(
            f"Not assessed, because they have too few rows or the model cannot predict them: {names}."
        )
    return LabelSetIssues(
        classes,
        int(partition.estimate.flagged.sum()),
        InMemoryPartitions([partition]),
        notes=tuple(notes),
        _seed=evidence.seed,
        method="cleanlab" if evidence.cleanlab_flags else "auto",
        estimated_errors=rate * len(errors),
        error_range=(low, high),
        n_fixed=fixed_count,
        n_checked=int(is_sampled[rows].sum()),
        not_assessed=classes[~is_assessed],
        _evidence=evidence,
        _posterior=posterior,
        _is_flagged_cell=is_flagged,
        _is_changed_cell=is_changed,
        _auto_labels=auto_labels,
        _error_after=error_after,
    )


def _build_indicators(classes: pd.Index, sets: pd.Index) -> BoolArray:
    return np.asarray(build_indicator_matrix(classes, sets).astype(bool).toarray())


def _convert_gold(gold: GoldLabels, given: Labels) -> GoldLabels:
    """Convert both parts of `gold` to Series of sorted tuples."""
    return gold.convert_labels(lambda labels: convert_gold_to_sets(labels, given.classes), given.all_items)


def _list_distinct_sets(given: Labels, gold: GoldLabels) -> list[tuple[Any, ...]]:
    gold_sets = (names for labels in gold if labels is not None for names in labels.dropna())
    return list(dict.fromkeys([*given.classes, *gold_sets]))
