"""Read and embed the inputs from which a consensus method or a label issue search gets its probabilities."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from labelkit.core.errors import InputError
from labelkit.encoders.features import embed_features
from labelkit.io.layouts.names import resolve_column
from labelkit.workflows.image_inputs import list_image_directories, read_raw_features, select_image_directory
from labelkit.workflows.inputs import InputReader, PathInput


def load_model_inputs(
    inputs: InputReader,
    options: Mapping[str, Any],
    encoder: PathInput | None,
    items: pd.Index | None,
    classes: pd.Index,
    files: Sequence[PathInput],
) -> dict[str, Any]:
    """Load those of `features`, `groups` and `pred_probs` that are in `options`.

    Args:
        inputs: Records the paths and the notes.
        options: The caller's arguments. `groups` may name a column of the features.
        encoder: Embeds the texts and images among the features, if not None.
        items: The ids that the files should have.
        classes: The classes that the columns of `pred_probs` should name.
        files: Other inputs, beside which relative image paths are looked up.
    """
    source, groups = options["features"], options.get("groups")
    features = read_raw_features(inputs, source, items)
    if isinstance(groups, str):
        column = resolve_column(getattr(features, "columns", []), groups, "group")
        features, groups = features.drop(columns=column), features[column]
    if encoder is not None:
        if options.get("pred_probs") is not None:
            raise InputError("encoder embeds features, which pred_probs replace. Pass only one of the two.")
        directories = list_image_directories(select_image_directory(None, source, *files), source, *files)
        embedded = embed_features(features, encoder, directories, keep_text=options.get("classifier") is None)
        features = embedded.features
        inputs.notes += embedded.notes
    pred_probs = inputs.read_probabilities(options.get("pred_probs"), items, classes)
    loaded = {"features": features, "groups": groups, "pred_probs": pred_probs}
    return {name: value for name, value in loaded.items() if name in options}
