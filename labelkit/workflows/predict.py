"""`predict`: from a model file and features to a file of predictions."""

import warnings
from functools import partial
from pathlib import Path

import pandas as pd

from labelkit.core.errors import InputError, InputWarning, format_values, prefix_errors
from labelkit.data.registry import get_kind
from labelkit.encoders.features import resolve_image_paths
from labelkit.io.layouts.names import ColumnNames
from labelkit.io.output.files import has_matching_checksum, validate_output_file, write_with_checksum
from labelkit.io.output.writers import write_table
from labelkit.training.storage import read_model_kind
from labelkit.workflows.image_inputs import list_image_directories, read_raw_features
from labelkit.workflows.inputs import InputReader


def write_predictions(
    model_file: Path,
    features: Path,
    output_path: Path,
    *,
    item: ColumnNames = None,
    encoding: str | None = None,
    encoder: str | None = None,
    images: Path | None = None,
) -> tuple[pd.DataFrame, list[str]]:
    """Predict with the model in `model_file`, and write the result to `output_path`.

    The keyword arguments are the options of `labelkit predict`.

    Returns:
        The predictions by item, in the columns that the kind's `Trainer` defines, and notes on `features`.
    """
    inputs = InputReader(item, encoding)
    validate_output_file(output_path, has_matching_checksum, [model_file, features])
    trainer = get_kind(read_model_kind(model_file)).trainer
    model = trainer.model_type.load(inputs.register_path(model_file), encoder)
    rows = read_raw_features(inputs, features, None, model.feature_kinds())
    if "image" in model.feature_kinds().values():
        rows = resolve_image_paths(rows, list_image_directories(images, features))
    elif images is not None:
        raise InputError("The model was not trained on images. Leave out --images.")
    with prefix_errors(features), warnings.catch_warnings(record=True, action="always") as caught:
        predictions = trainer.predict_table(model, rows).rename_axis("item")
    inputs.notes += [str(warning.message) for warning in caught if warning.category is InputWarning]
    if unreadable_columns := model.unreadable_columns(rows):
        inputs.notes.append(
            "These columns hold only missing values, or values not seen in training: "
            f"{format_values(unreadable_columns)}."
        )
    write_with_checksum(output_path, partial(write_table, predictions), inputs.paths)
    return predictions, inputs.notes
