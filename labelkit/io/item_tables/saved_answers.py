"""Match a table of numbers or label sets to the uncertainty that `audit` or `clean` saved in the same directory."""

from pathlib import Path

import numpy as np
import pandas as pd

from labelkit.core.arrays import BoolArray
from labelkit.core.errors import format_count
from labelkit.data.codes import find_indices
from labelkit.data.label_cells import LabelCells
from labelkit.data.soft_labels import SoftLabels
from labelkit.io.formats.sources import Source
from labelkit.io.item_tables.labels import AnswerParser, parse_answer_cells
from labelkit.io.item_tables.predictions import read_probabilities
from labelkit.io.item_tables.saved_labels import find_edited_certainty, match_saved_rows


def attach_saved_answers(
    table: pd.DataFrame, path: Path, parse_cells: AnswerParser, classes: pd.Index | None = None
) -> tuple[SoftLabels, pd.DataFrame, list[str]]:
    """Find the saved certainty and gold flag of the rows of `table` that the user has not edited.

    Args:
        table: Every row of the file `path`, from `read_item_answers`.
        path: The file of labels.
        parse_cells: As in `read_item_answers`.
        classes: For label sets, their classes. The saved probabilities are then read too.

    Returns:
        The rows that have a label; in the same order, the numeric columns of the saved record, with NaN for an
        edited row; and notes for the user.
    """

    def parse_labels(column: pd.Series, source: Source) -> pd.Series:
        cells = LabelCells(frame=column.to_frame(), is_stated=True, is_file=True, typed=source.typed)
        return parse_answer_cells(cells, parse_cells)

    probability_path = path.with_stem("probabilities")
    saved, notes = match_saved_rows(table, path, parse_labels, [] if classes is None else [probability_path])
    table = table.dropna(subset="label")
    probabilities = pd.DataFrame(index=table.index)
    if saved is None:
        if "certainty" not in table or table["certainty"].isna().all():
            notes.append("The labels have no certainty, so all have equal weight.")
        return SoftLabels(table, probabilities, np.zeros(len(table), dtype=bool)), probabilities, notes
    is_same_label = saved["is_matched"].to_numpy() & _compare_labels(saved["label"], table["label"])
    certainty, is_new_certainty = find_edited_certainty(table, saved)
    if "certainty" not in saved:
        certainty = 1 - saved["error_probability"].to_numpy(np.float64)
    is_gold = saved["gold"].to_numpy() & is_same_label
    certainty = np.where((is_same_label & ~is_gold) | is_new_certainty, certainty, 1.0)
    is_unchanged = is_same_label & ~is_new_certainty
    if classes is not None:
        probabilities = read_probabilities(probability_path, saved.index, classes, "item")
        probabilities = _mask_rows(
            probabilities.iloc[find_indices(probabilities.index, saved.index)], is_unchanged
        )
    note = "The targets have the uncertainty that was saved beside them"
    if changed_count := int((~is_unchanged).sum()):
        note += f", except for {format_count(changed_count, 'row')} with a new label or certainty"
    labels = SoftLabels(table[["label"]].assign(certainty=certainty), probabilities, is_gold)
    return labels, _mask_rows(saved.select_dtypes("number"), is_unchanged), [f"{note}."]


def _compare_labels(saved: pd.Series, labels: pd.Series) -> BoolArray:
    """Return which labels are equal, allowing for the rounding of saved numbers."""
    if pd.api.types.is_numeric_dtype(labels):
        return np.asarray(np.isclose(saved.to_numpy(np.float64), labels.to_numpy(np.float64), atol=0))
    return np.asarray(saved.to_numpy() == labels.to_numpy())


def _mask_rows(frame: pd.DataFrame, is_kept: BoolArray) -> pd.DataFrame:
    return frame.where(np.broadcast_to(is_kept[:, None], frame.shape))
