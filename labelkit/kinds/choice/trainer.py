"""Training and prediction with one class per item."""

from pathlib import Path
from typing import Any

import pandas as pd

from labelkit.data.protocols.trainer import Trainer
from labelkit.data.soft_labels import SoftLabels
from labelkit.io.item_tables.labels import read_item_labels
from labelkit.io.item_tables.saved_labels import attach_saved_probabilities
from labelkit.training.crowdteacher import CrowdTeacher


class ChoiceTrainer:
    """The `Trainer` for classes. Predictions have `label` and one column of probabilities per class."""

    model_type = CrowdTeacher

    def read_labels(self, path: str | Path, **options: Any) -> pd.DataFrame:
        return read_item_labels(path, **options)

    def build_targets(self, table: pd.DataFrame, path: Path) -> tuple[SoftLabels | pd.DataFrame, list[str]]:
        soft_labels, notes = attach_saved_probabilities(table, path)
        if soft_labels is not None:
            return soft_labels, notes
        table = table.dropna(subset="label")
        if "certainty" not in table or table["certainty"].isna().all():
            notes.append("The labels have no certainty, so all have equal weight.")
        return table, notes

    def predict_table(self, model: CrowdTeacher, features: pd.DataFrame) -> pd.DataFrame:
        probabilities = model.predict_proba(features)
        table = pd.DataFrame(probabilities, features.index, model.classes_)
        table.insert(0, "label", model.classes_[probabilities.argmax(axis=1)], allow_duplicates=True)
        return table


TRAINER: Trainer[CrowdTeacher] = ChoiceTrainer()
