"""Training and prediction with a number per item."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from labelkit.core.errors import InputError, format_values
from labelkit.data.label_cells import LabelCells, ParsedLabels
from labelkit.data.protocols.trainer import Trainer
from labelkit.data.soft_labels import SoftLabels
from labelkit.io.item_tables.labels import read_item_answers
from labelkit.io.item_tables.saved_answers import attach_saved_answers
from labelkit.io.output.files import read_recorded_summary
from labelkit.io.parsing.answers import parse_gold_answers
from labelkit.kinds.rating.codec import CODEC
from labelkit.training.answer_targets import compute_score_certainty
from labelkit.training.crowdteacher import CrowdTeacherRegressor


class RatingTrainer:
    """The `Trainer` for numbers. Predictions have only `label`."""

    model_type = CrowdTeacherRegressor

    def read_labels(self, path: str | Path, **options: Any) -> pd.DataFrame:
        return read_item_answers(path, partial(_parse_ratings, Path(path)), **options)

    def build_targets(self, table: pd.DataFrame, path: Path) -> tuple[SoftLabels, list[str]]:
        """Replace each level that `audit` saved by its score, unless the row was edited."""
        labels, saved, notes = attach_saved_answers(table, path, partial(_parse_ratings, path))
        if "score" not in saved:
            return labels, notes
        is_saved = saved["score"].notna()
        rows = labels.table.assign(
            label=np.where(is_saved, saved["score"], labels.table["label"]),
            certainty=np.where(is_saved, compute_score_certainty(saved), labels.table["certainty"]),
        )
        return replace(labels, table=rows), notes

    def predict_table(self, model: CrowdTeacherRegressor, features: pd.DataFrame) -> pd.DataFrame:
        return pd.DataFrame({"label": model.predict(features)}, features.index)


def _parse_ratings(path: Path, cells: LabelCells) -> ParsedLabels | None:
    """Parse numbers; or, if the audit that wrote `path` had named levels, return their scores from 1."""
    levels = pd.Index(read_recorded_summary(path).get("levels") or [0])
    if levels.dtype.kind in "iuf" and levels.is_monotonic_increasing:
        return CODEC.parse_label_columns(cells)
    column = cells.frame.iloc[:, 0].reset_index(drop=True)
    names = parse_gold_answers(column, "rating", levels, typed=cells.typed)
    if len(unknown := names[~names.isin(levels)]):
        raise InputError(f"The ratings {format_values(unknown)} are not among {format_values(levels)}.")
    return ParsedLabels(pd.Series(levels.get_indexer(names) + 1.0, names.index).reindex(column.index))


TRAINER: Trainer[CrowdTeacherRegressor] = RatingTrainer()
