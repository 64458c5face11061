"""Read a model's predicted labels and class probabilities."""

from dataclasses import replace
from pathlib import Path

import pandas as pd

from labelkit.core.errors import InputError, prefix_errors
from labelkit.data.alignment import expand_vectors
from labelkit.data.codes import to_index
from labelkit.io.formats.sources import Source
from labelkit.io.item_tables.features import parse_source_numbers, read_features
from labelkit.io.item_tables.indexing import read_indexed_source
from labelkit.io.item_tables.labels import parse_known_classes
from labelkit.io.layouts.names import ColumnNames, find_role_columns
from labelkit.io.output.files import read_verified_summary
from labelkit.io.parsing.ids import parse_item_index
from labelkit.io.parsing.labels import match_spelling


def read_probabilities(
    path: str | Path,
    items: pd.Index,
    classes: pd.Index,
    item: ColumnNames = None,
    *,
    encoding: str | None = None,
) -> pd.DataFrame:
    """Read a column per class, named after `classes` with an optional prefix such as "p_".

    A label column is ignored. The other arguments are those of `read_features`.
    """
    frame = read_features(path, items, item, encoding=encoding).frame
    if isinstance(frame.columns, pd.RangeIndex):
        return frame
    if "label" in frame and "label" not in classes:
        frame = frame.drop(columns="label")
    return rename_class_columns(frame, classes)


def read_prediction_source(
    path: str | Path, items: pd.Index, item: ColumnNames, encoding: str | None
) -> Source:
    """Read the column `label`, a column per class, or both, unparsed. The arguments are those of `read_features`."""
    with prefix_errors(path):
        source, _ = read_indexed_source(
            path, items, item, encoding, lambda name: bool(find_role_columns([name], "label"))
        )
        frame = source.frame if source.typed else expand_vectors(source.frame)
        if frame.columns.empty:
            raise InputError(
                "It needs a column of labels, or of probabilities for each class, beside the ids."
            )
        return replace(source, frame=frame)


def parse_prediction_table(source: Source, *, has_text_labels: bool = False) -> pd.DataFrame:
    """Name the label column of `source` "label", and parse the numbers, except the labels if `has_text_labels`."""
    frame = source.frame.rename(columns=dict.fromkeys(_find_label_columns(source.frame), "label"))
    return parse_source_numbers(source, frame, ["label"] * has_text_labels)[0]


def parse_class_predictions(source: Source, classes: pd.Index) -> pd.DataFrame:
    """Parse the labels and the probability columns of `source`, spelled as `classes`."""
    frame, label_columns = source.frame, _find_label_columns(source.frame)
    if isinstance(frame.columns, pd.RangeIndex):
        return frame if frame.shape[1] > 1 else frame.set_axis(["label"], axis=1)
    table, _ = parse_source_numbers(source, frame.drop(columns=label_columns))
    table = rename_class_columns(table, classes)
    is_used = table.columns.isin(classes) | table.dtypes.map(pd.api.types.is_numeric_dtype).to_numpy(bool)
    table = table if is_used.all() else table.loc[:, is_used]
    if not label_columns:
        return table
    summary = read_verified_summary(source.path)
    return table.assign(label=parse_known_classes(frame[label_columns[0]], source, summary, classes).array)


def _find_label_columns(frame: pd.DataFrame) -> list[str]:
    if frame.shape[1] == 1:
        return list(frame)
    return [] if isinstance(frame.columns, pd.RangeIndex) else find_role_columns(frame, "label")[:1]


def rename_class_columns(frame: pd.DataFrame, classes: pd.Index) -> pd.DataFrame:
    """Spell the columns of `frame` as `classes`, without a prefix such as "p_" if more of them then match."""
    names = pd.Series(frame.columns.astype(str), dtype=object)
    unprefixed = names.str.replace(r"(?i)^(p|prob\w*?|pred\w*?)[_ .:]", "", regex=True)
    candidates = [to_index(match_spelling(parse_item_index(each), classes)) for each in (names, unprefixed)]
    return frame.set_axis(max(candidates, key=lambda columns: classes.isin(columns).sum()), axis=1)
