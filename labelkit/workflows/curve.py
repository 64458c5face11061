"""A learning curve from a file, or from a directory of class directories."""

from pathlib import Path
from typing import Literal

from labelkit.diagnostics.learning_curve import CurveShape, LearningCurve, learning_curve
from labelkit.encoders.features import embed_features
from labelkit.io.layouts.names import ColumnNames
from labelkit.workflows.image_inputs import list_image_directories, read_labelled_input


def compute_file_learning_curve(
    path: Path,
    label: str | None,
    item: ColumnNames,
    shape: CurveShape,
    random_state: int,
    encoder: str | None = None,
    encoding: str | None = None,
    kind: Literal["choice"] | None = None,
    missing: str | None = None,
) -> tuple[LearningCurve, list[str]]:
    """Return the learning curve of the table at `path`, and notes on its features. Options are as in `clean`."""
    table = read_labelled_input(
        path, label, item, exact_labels=False, encoding=encoding, kind=kind, missing=missing
    )
    embedded = embed_features(table.features, encoder, list_image_directories(None, path))
    return learning_curve(
        embedded.features, table.labels, shape=shape, random_state=random_state
    ), embedded.notes
