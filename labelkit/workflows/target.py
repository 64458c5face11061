"""Selection of the `TargetAdapter` for `clean` and `evaluate`."""

from numbers import Real
from typing import Any

import pandas as pd

from labelkit.core.errors import InputError
from labelkit.data.registry import get_kind, get_kinds
from labelkit.workflows.inputs import InputReader


def validate_target_kind(kind: str | None) -> None:
    """Raise `InputError` unless `kind` is None or has an adapter."""
    supported = [name for name, each in get_kinds().items() if each.load_target]
    if kind not in (None, *supported):
        names = ", ".join(f'"{name}"' for name in supported)
        raise InputError(f"This takes one label per row, so kind must be {names} or None; got {kind!r}.")


def validate_tolerance(tolerance: float | None, kind: str) -> None:
    """Raise `InputError` unless `tolerance` is None, or a non-negative number for a `kind` with ordered labels."""
    if tolerance is None:
        return
    if not get_kind(kind).codec.accepts_order:
        raise InputError(f"tolerance applies only to numbers, but the labels are of kind={kind!r}.")
    if not isinstance(tolerance, Real) or not tolerance >= 0:
        raise InputError(f"tolerance must be a number of at least 0; got {tolerance!r}.")


def list_distinct_labels(labels: pd.Series) -> pd.Index:
    """Return the distinct `labels`, which give the spelling of those in other files."""
    return pd.Index(labels.dropna().unique().tolist(), tupleize_cols=False)


def read_model_predictions(inputs: InputReader, predictions: Any, labels: pd.Series, kind: str) -> Any:
    """Read `pred_probs` for `labels` of `kind`. Unless the kind has one class per row, a file is a plain table."""
    if get_kind(kind).codec.is_categorical:
        return inputs.read_probabilities(predictions, labels.index, list_distinct_labels(labels))
    return inputs.read_features(predictions, labels.index)
