"""Training and prediction with a label set per item."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from labelkit.data.protocols.trainer import Trainer
from labelkit.data.soft_labels import SoftLabels
from labelkit.io.item_tables.labels import read_item_answers
from labelkit.io.item_tables.saved_answers import attach_saved_answers
from labelkit.io.parsing.cells import format_label_set
from labelkit.kinds.multilabel.codec import CODEC
from labelkit.kinds.multilabel.label_sets import collect_positive_classes, encode_indicator_matrix
from labelkit.training.crowdteacher import CrowdTeacher


class MultilabelTrainer:
    """The `Trainer` for label sets. Predictions have `label`, joined by bars, and a probability column per class."""

    model_type = CrowdTeacher

    def read_labels(self, path: str | Path, **options: Any) -> pd.DataFrame:
        return read_item_answers(path, CODEC.parse_label_columns, **options)

    def build_targets(self, table: pd.DataFrame, path: Path) -> tuple[SoftLabels, list[str]]:
        classes = collect_positive_classes(pd.Index(table["label"].dropna().unique(), tupleize_cols=False))
        labels, _, notes = attach_saved_answers(table, path, CODEC.parse_label_columns, classes)
        # Tuples of one length would be read as compound classes.
        return replace(labels, table=labels.table.assign(label=labels.table["label"].map(frozenset))), notes

    def predict_table(self, model: CrowdTeacher, features: pd.DataFrame) -> pd.DataFrame:
        table = pd.DataFrame(model.predict_proba(features), features.index, model.classes_)
        codes, label_sets = encode_indicator_matrix(table.to_numpy() > 0.5, table.columns)
        texts = pd.Index([format_label_set(names) for names in label_sets])
        table.insert(0, "label", texts.take(codes), allow_duplicates=True)
        return table


TRAINER: Trainer[CrowdTeacher] = MultilabelTrainer()
