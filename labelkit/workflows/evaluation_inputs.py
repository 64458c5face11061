"""The true labels and predictions of `evaluate`, and the detection of their kind."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from labelkit.consensus.result import Consensus
from labelkit.core.errors import InputError, format_values
from labelkit.data.alignment import set_item_index, to_label_series
from labelkit.data.kind_validation import KIND_OPTION_HINT
from labelkit.data.label_cells import LabelCells, ParsedLabels, parse_label_cells
from labelkit.data.label_sets import is_collection
from labelkit.data.registry import get_kind
from labelkit.io.formats.sources import Source
from labelkit.io.item_tables.labels import read_label_cells
from labelkit.io.item_tables.predictions import parse_prediction_table
from labelkit.workflows.inputs import InputReader

MAX_DETECTION_ROWS = 20_000


@dataclass(frozen=True, eq=False)
class UnparsedTruth:
    """The argument `truth` of `evaluate`.

    Attributes:
        cells: The label columns by item; None for a consensus of classes.
        kind: The kind that the user stated, or that the file's summary.json has.
        has_ids: Whether the items have their own ids. Otherwise they take those of the predictions.
    """

    cells: LabelCells | None
    items: pd.Index
    kind: str | None
    has_ids: bool = True

    @classmethod
    def from_input(cls, truth: Any, inputs: InputReader, kind: str | None, missing: object) -> UnparsedTruth:
        """Read the path or object `truth`. `missing` is the missing-value marker of a file."""
        if isinstance(truth, Consensus):
            return cls(None, truth.labels.index, kind)
        if isinstance(truth, str | Path):
            cells, kind = read_label_cells(
                inputs.register_path(truth), inputs.item, kind, missing, inputs.encoding
            )
            return cls(cells, cells.frame.index, kind)
        table = to_row_table(truth, "labels")
        has_ids = isinstance(table, pd.Series | pd.DataFrame)
        if table.ndim == 2 and not has_ids:
            frame = pd.DataFrame(table)
        elif table.ndim == 2 and "label" not in table and table.isin([0, 1]).any(axis=None):
            frame = table
        else:
            frame = to_label_series(table, "labels").infer_objects().to_frame()
        return cls(LabelCells(frame=frame, is_stated=kind is not None), frame.index, kind, has_ids)

    def parse_labels(self, predictions: Any) -> ParsedLabels | None:
        """Return the labels, or None if each is one class. One model's `predictions` help to detect the kind."""
        if self.cells is None:
            return None
        table = parse_prediction_table(predictions) if isinstance(predictions, Source) else predictions
        table = to_row_table(table, "predictions")
        cells = replace(self.cells, has_class_columns=table.ndim == 2 and table.shape[1] > 2)
        if not self.has_ids and isinstance(table, pd.Series | pd.DataFrame) and len(table) == len(self.items):
            cells = replace(cells, frame=cells.frame.set_axis(table.index))
        parsed = None
        is_categorical = isinstance(cells.frame.dtypes.iloc[0], pd.CategoricalDtype) and not cells.is_file
        if self.kind is None and not is_categorical and cells.frame.shape[1] == 1:
            parsed = _parse_as_predicted_kind(cells, table)
        parsed = parsed or parse_label_cells(cells, self.kind)
        is_matrix = parsed is not None and self.kind is None and cells.frame.shape[1] > 1
        if parsed is not None and is_matrix and (parsed.labels.dropna().map(len) == 1).all():
            raise InputError(
                "Each row of the true labels has exactly one class. To score classes, pass one column of labels. "
                f'To score label sets, pass --kind {parsed.kind} (kind="{parsed.kind}" in Python).'
            )
        return parsed


def to_row_table(values: Any, input_name: str) -> Any:
    """Convert `values` to a Series or DataFrame if they have ids, and otherwise to an array with a row per item.

    Equally long lists of numbers from 0 to 1 are a matrix. Other lists are one label each.
    """
    values = set_item_index(values)
    if isinstance(values, pd.Series | pd.DataFrame | Mapping):
        return to_label_series(values, input_name) if isinstance(values, Mapping) else values
    if sparse.issparse(values):
        return values.toarray()
    if isinstance(values, list | tuple) and any(map(is_collection, values)):
        with suppress(TypeError, ValueError):
            matrix = np.array(values)
            is_numeric = matrix.dtype.kind in "biuf" and matrix.ndim == 2 and matrix.size > 0
            if is_numeric and (
                matrix.dtype.kind == "f" or (matrix.shape[1] > 1 and np.isin(matrix, (0, 1)).all())
            ):
                return matrix
    array = pd.Series(values).to_numpy() if isinstance(values, list | tuple) else np.asarray(values)
    if array.ndim not in (1, 2) or array.shape[1:] == (0,):
        raise InputError(f"The {input_name} need a row per item, but have shape {array.shape}.")
    return array[:, 0] if array.shape[1:] == (1,) else array


def _parse_as_predicted_kind(cells: LabelCells, predictions: Any) -> ParsedLabels | None:
    """Parse `cells` as the kind that the predicted labels clearly have, such as integers against decimals."""
    if isinstance(predictions, pd.DataFrame) and predictions.shape[1] == 1:
        predictions = predictions.iloc[:, 0]
    if predictions.ndim == 2 and "label" not in getattr(predictions, "columns", ()):
        return None
    labels = pd.Series(predictions["label"] if predictions.ndim == 2 else predictions).head(
        MAX_DETECTION_ROWS
    )
    if pd.api.types.is_float_dtype(labels):
        labels = labels[labels % 1 > 0].drop_duplicates()  # whole numbers may be classes
    elif pd.api.types.is_numeric_dtype(labels):
        return None
    parsed = None
    with suppress(InputError):  # the true labels decide, or raise their own error
        predicted = parse_label_cells(LabelCells(frame=labels.to_frame(), is_stated=False), None)
        if predicted is not None and len(labels):
            parsed = parse_label_cells(replace(cells, is_stated=True), predicted.kind)
    if parsed is None:
        return None
    kind = get_kind(parsed.kind)
    note = f"The labels were read as kind={kind.name!r}. If they are classes, {KIND_OPTION_HINT}."
    parsed = parsed._replace(notes=(note, *parsed.notes))
    if kind.codec.is_set_valued:
        return parsed
    if len(distinct := parsed.labels.dropna().unique()) <= 2 and set(distinct) <= {-1, 0, 1}:
        raise InputError(
            f"The true labels are {format_values(distinct)}, and the predictions are decimals. If they are "
            "probabilities, give a column for each class. "
            f'To score them as numbers, pass --kind {parsed.kind} (kind="{parsed.kind}" in Python).'
        )
    return (
        None if labels.isin(distinct).mean() > 0.5 else parsed
    )  # repeats of the true labels are no evidence
