"""Align a table of predicted regions with a labeling."""

from typing import Any

import numpy as np
import pandas as pd

from labelkit.core.arrays import BoolArray, FloatArray
from labelkit.core.errors import InputError, format_count, format_values, prefix_errors
from labelkit.data.codes import find_indices, to_index
from labelkit.data.labels import Labels
from labelkit.data.tables import to_pandas
from labelkit.io.layouts.names import normalize_name
from labelkit.io.parsing.labels import match_spelling
from labelkit.io.parsing.numbers import parse_numbers
from labelkit.regions.array import Regions
from labelkit.regions.cleaning.config import RegionCleaningConfig
from labelkit.regions.cleaning.disagreements import Predictions
from labelkit.regions.geometry import is_degenerate
from labelkit.regions.table import DEFAULT_CLASS, find_region_columns, parse_region_table, reset_item_index

SCORE_COLUMNS = ("score", "confidence", "conf", "probability", "prob", "certainty")


def align_predictions(
    table: Any, labels: Labels, given: Regions, config: RegionCleaningConfig
) -> tuple[Predictions, BoolArray, list[str]]:
    """Parse `table`, a long table with an optional score, into the rows and classes of `given`.

    Returns:
        The predictions, the mask of the given regions that the model could have predicted, and notes.
    """
    table, geometry, notes = to_pandas(table), given.geometry, list[str]()
    with prefix_errors("The predictions"):
        if not isinstance(table, pd.DataFrame):
            raise InputError(f"Expected a table with a row per {geometry.kind}; got {type(table).__name__}.")
        table = reset_item_index(table)
        columns = find_region_columns(table, geometry)
        frame = table.assign(item=columns.build_item_ids(table))
        regions, keys, source_rows = parse_region_table(frame, geometry, ["item"], columns.label)
        scores = _parse_scores(table.iloc[source_rows])
        item_rows = find_indices(labels.items, to_index(keys["item"]))
        _reject_disjoint("item", item_rows, keys["item"], labels.items)
        class_codes = find_indices(
            given.classes, to_index(list(match_spelling(regions.classes, given.classes)))
        )
        if len(given.classes) == len(regions.classes) == 1 and DEFAULT_CLASS in (
            *given.classes,
            *regions.classes,
        ):
            class_codes[:] = 0
        _reject_disjoint("class", class_codes, regions.classes, given.classes)
    for noun, unknown in [("item", keys["item"][item_rows < 0]), ("class", regions.classes[class_codes < 0])]:
        if len(unknown):
            count = format_count(len(unknown), noun)
            notes.append(
                f"Ignored the predictions for {count} that the labels lack: {format_values(unknown)}."
            )
    rows, codes = item_rows[regions.rows], class_codes[regions.labels]
    kept = np.flatnonzero((rows >= 0) & (codes >= 0) & ~is_degenerate(regions.edges))
    aligned, order = Regions.from_rows(
        geometry, rows[kept], len(given), regions.coordinates[kept], codes[kept], given.classes
    )
    is_predicted_class = np.isin(np.arange(len(given.classes)), class_codes)
    if not is_predicted_class.all():
        notes.append(
            f"Not assessed, because nothing is predicted as them: {format_values(given.classes[~is_predicted_class])}."
        )
    is_seen = np.isin(np.arange(len(given)), item_rows)
    if is_seen[given.counts > 0].mean() < config.min_predicted_proportion:
        notes.append(
            f"Not assessed, because the predictions lack them: {format_count(int((~is_seen).sum()), 'item')}."
        )
    else:  # many formats omit an item without predictions
        is_seen[:] = True
    return (
        Predictions(aligned, scores[kept[order]]),
        is_predicted_class[given.labels] & is_seen[given.rows],
        notes,
    )


def _parse_scores(table: pd.DataFrame) -> FloatArray:
    """Return the score of each row of `table`, which is 1 if it has no such column."""
    by_name = {normalize_name(name): name for name in table}
    if (name := next((by_name[name] for name in SCORE_COLUMNS if name in by_name), None)) is None:
        return np.ones(len(table))
    scores = np.asarray(parse_numbers(table[name]), np.float64)
    if (is_invalid := ~np.isfinite(scores)).any():
        raise InputError(
            f"Each {name} must be a number; got {format_values(table[name][is_invalid].unique())}."
        )
    return scores


def _reject_disjoint(noun: str, indices: np.ndarray, predicted: Any, given: pd.Index) -> None:
    if not (indices >= 0).any():
        raise InputError(
            f"No predicted {noun} ({format_values(predicted, 3)}) is among those of the labels "
            f"({format_values(given, 3)}). Spell them the same way."
        )
