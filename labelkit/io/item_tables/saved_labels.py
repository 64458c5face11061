"""Match a table of labels to the probabilities that `audit` or `clean` saved in the same directory."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from labelkit.core.arrays import BoolArray, FloatArray
from labelkit.core.errors import format_count
from labelkit.data.codes import find_indices, to_index
from labelkit.data.soft_labels import SoftLabels
from labelkit.io.formats.sources import Source
from labelkit.io.item_tables.features import parse_source_numbers
from labelkit.io.item_tables.indexing import POSITIONAL_INDEX_NAMES, index_by_item, read_table
from labelkit.io.item_tables.labels import parse_known_classes
from labelkit.io.item_tables.predictions import read_probabilities
from labelkit.io.output.files import read_recorded_summary, read_verified_summary
from labelkit.io.parsing.cells import to_text

# By the stem of a file of labels: the stems of the tables that record its original rows.
_RECORD_STEMS = {"curated": ["items"], "cleaned": ["issues", "changes"]}
_NUMERIC_COLUMNS = ["certainty", "error_probability", "score", "low", "high"]

type _LabelParser = Callable[[pd.Series, Source], pd.Series]


def resolve_label_file(path: Path) -> Path:
    """Return the curated or cleaned table in the output directory `path`, or else `path` itself."""
    candidates = (path / f"{stem}.{suffix}" for stem in _RECORD_STEMS for suffix in ("csv", "parquet"))
    return next((file for file in candidates if read_recorded_summary(file)), path)


def attach_saved_probabilities(table: pd.DataFrame, path: Path) -> tuple[SoftLabels | None, list[str]]:
    """Find the saved probabilities of the rows of `table` that the user has not edited.

    Args:
        table: Every row of the file `path`, from `read_item_labels`.
        path: The file of labels.

    Returns:
        The rows that have a label, or None if no saved probabilities apply; and notes for the user.
    """
    summary, probability_path = read_recorded_summary(path), path.with_stem("probabilities")
    if probability_path.name not in summary.get("files", ()):
        return None, []
    classes = table["label"].cat.categories
    saved, notes = match_saved_rows(
        table,
        path,
        lambda cells, source: parse_known_classes(cells, source, summary, classes),
        [probability_path],
    )
    if saved is None:
        return None, notes
    table = table.dropna(subset="label")
    is_same_label = saved["is_matched"].to_numpy() & (
        find_indices(classes, to_index(saved["label"])) == table["label"].cat.codes.to_numpy()
    )
    certainty, is_new_certainty = find_edited_certainty(table, saved)
    # The saved certainty belongs to the saved label, so a label that replaces it is taken as certain.
    certainty = np.where(is_same_label | is_new_certainty, certainty, 1.0)
    is_unchanged = is_same_label & ~is_new_certainty
    probabilities = read_probabilities(probability_path, saved.index, classes, "item")
    priors = pd.Series(summary["priors"], probabilities.columns) if "priors" in summary else None
    probabilities = probabilities.iloc[find_indices(probabilities.index, saved.index)]
    labels = SoftLabels(
        table[["label"]].assign(certainty=certainty),
        probabilities.where(np.broadcast_to(is_unchanged[:, None], probabilities.shape)),
        saved["gold"].to_numpy() & is_same_label,
        priors,
    )
    note = f"The targets are the probabilities in {probability_path.name}"
    if changed_count := int((~is_unchanged).sum()):
        note += f", except for {format_count(changed_count, 'row')} with a new label or certainty"
    return labels, [f"{note}."]


def match_saved_rows(
    table: pd.DataFrame, path: Path, parse_labels: _LabelParser, required_paths: list[Path]
) -> tuple[pd.DataFrame | None, list[str]]:
    """Find the saved record of each labeled row of `table`.

    Args:
        table: Every row of the file `path`.
        path: The file of labels.
        parse_labels: Parses a record's label column.
        required_paths: Other saved files that must be unmodified.

    Returns:
        The rows of `_read_saved_rows`, with `is_matched` false where one stands in for a new item; or None and
        the reason, if no record applies.
    """
    summary = read_recorded_summary(path)
    if path.stem not in _RECORD_STEMS or not summary:
        return None, []
    record_paths = [path.with_stem(stem) for stem in _RECORD_STEMS[path.stem]]
    unused = f"The saved {'probabilities' if required_paths else 'certainties'} are not used, because"
    for file in (*required_paths, *record_paths):
        if not read_verified_summary(file):
            return None, [f"{unused} {file.name} was edited or removed."]
    saved = _read_saved_rows(record_paths, summary, parse_labels)
    if table.index.name not in POSITIONAL_INDEX_NAMES:
        indices = find_indices(saved.index, table.index)
    elif len(table) == len(saved):
        indices = np.arange(len(table))
    else:
        return None, [f"{unused} rows without ids were added or removed."]
    indices = indices[table["label"].notna().to_numpy()]
    return saved.iloc[indices].assign(is_matched=indices >= 0), []


def find_edited_certainty(table: pd.DataFrame, saved: pd.DataFrame) -> tuple[FloatArray, BoolArray]:
    """Return the certainties in `table`, and which differ from `saved`. They are NaN unless both have them."""
    if "certainty" not in saved or "certainty" not in table:
        return np.full(len(table), np.nan), np.zeros(len(table), dtype=bool)
    certainty = table["certainty"].to_numpy(float)
    return certainty, ~np.isclose(certainty, saved["certainty"], atol=1e-4) & ~np.isnan(certainty)


def _read_saved_rows(paths: list[Path], summary: dict[str, Any], parse_labels: _LabelParser) -> pd.DataFrame:
    """Read by item: the `label` that was saved, `gold`, and any of `_NUMERIC_COLUMNS`. Omit dropped rows."""
    rows = _read_record(paths[0], parse_labels)
    if summary["command"] == "clean" and set(summary["actions"]) != {"keep"}:
        changes = _read_record(paths[1], parse_labels)
        indices = find_indices(rows.index, changes.index)
        labels = rows["label"].to_numpy(copy=True)
        labels[indices] = changes["label"].to_numpy()
        rows["label"] = pd.Series(labels, rows.index, object)
        rows.loc[rows.index[indices[changes["is_relabeled"]]], "error_probability"] = 0.0
        rows = rows.drop(rows.index[indices[changes["is_dropped"]]])
    return rows


def _read_record(path: Path, parse_labels: _LabelParser) -> pd.DataFrame:
    """Read one of the tables of `_RECORD_STEMS`."""
    source = read_table(path, None).mark_nulls()
    frame = index_by_item(source, None, "item")
    labels = parse_labels(frame["label" if "label" in frame else "given"], source)
    numbers, _ = parse_source_numbers(source, frame.filter(_NUMERIC_COLUMNS))
    columns = {
        "label": labels.astype(object).to_numpy(),
        "gold": (to_text(frame["gold"]).str.lower() == "true").to_numpy(bool) if "gold" in frame else False,
        "is_dropped": (frame["action"] == "drop").to_numpy(bool) if "action" in frame else False,
        "is_relabeled": (frame["action"] == "relabel").to_numpy(bool) if "action" in frame else False,
    }
    return pd.DataFrame(columns, frame.index).astype({"label": object}).assign(**numbers)
