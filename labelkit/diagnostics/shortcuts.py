"""Shortcut features: single columns that predict the label."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from labelkit.core.arrays import EPSILON, IntArray, count_code_pairs
from labelkit.core.errors import InputError
from labelkit.core.progress import report_progress
from labelkit.data.alignment import Features, align_groups, get_row_ids, to_features
from labelkit.diagnostics.conditions import bin_columns
from labelkit.models.columns import infer_column_type

MIN_ROWS = 20
MIN_SHORTCUT_KAPPA = 0.8
MIN_ID_SHORTCUT_KAPPA = 0.2  # for ids and text lengths


@report_progress("Finding shortcuts")
def find_shortcuts(features: Features, labels: Any) -> pd.DataFrame:
    """Find columns of `features` that alone predict `labels` so well that a model may learn nothing else.

    Returns:
        By column, strongest first: `skill`, the kappa of label agreement among rows in one bin; and
        `flagged`, for a skill from 0.8, or from 0.2 for an id or a text's length.

    Examples:
        >>> import pandas as pd, labelkit as lk
        >>> table = pd.DataFrame({"scanner": ["old", "new"] * 20, "age": [30, 30, 60, 60] * 10})
        >>> lk.find_shortcuts(table, ["ill", "well"] * 20)["flagged"].to_dict()
        {'scanner': True, 'age': False}
    """
    table = to_features(features)
    codes = align_groups(labels, get_row_ids(table), get_row_ids(table), "labels")
    if codes is None or sparse.issparse(table) or (codes >= 0).sum() < MIN_ROWS:
        raise InputError(f"Shortcuts need a dense table, and at least {MIN_ROWS} labels.")
    frame, codes = pd.DataFrame(table)[codes >= 0], codes[codes >= 0]
    columns = bin_columns(frame, include_ids=True)
    kappas = {name: _compute_lookup_kappa(binned.codes, codes) for name, binned in columns.items()}
    skill = pd.Series(kappas, dtype=float)
    is_id_or_text = [infer_column_type(frame[name]) in ("id", "text") for name in skill.index]
    threshold = np.where(
        is_id_or_text, max(MIN_ID_SHORTCUT_KAPPA, 4 / np.sqrt(len(codes))), MIN_SHORTCUT_KAPPA
    )
    result = pd.DataFrame({"skill": skill, "flagged": skill >= threshold}).rename_axis("column")
    return result.sort_values("skill", ascending=False)


def _compute_lookup_kappa(bins: IntArray, labels: IntArray) -> float:
    """Compute the kappa of predicting each row's label from the other rows in its bin."""
    counts = count_code_pairs(bins, labels, (int(bins.max()) + 1, int(labels.max()) + 1))
    class_priors = counts.sum(axis=0) / len(labels)
    matches = (counts * (counts - 1) + counts * class_priors) / np.maximum(
        counts.sum(axis=1, keepdims=True), 1
    )
    return float(
        (matches.sum() / len(labels) - class_priors @ class_priors)
        / (1 - class_priors @ class_priors + EPSILON)
    )
