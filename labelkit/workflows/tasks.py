"""Lists of items as Label Studio tasks.

Each task carries its item's id, by which `io.annotations.task_exports` joins an export to the earlier votes, and
`io.exports.label_studio.gold` reads it as gold labels.
"""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal

import numpy as np
import pandas as pd

from labelkit.confident.flags import Flags
from labelkit.core.errors import InputError, format_values
from labelkit.data.codes import find_indices
from labelkit.data.forms import Form
from labelkit.io.exports.label_studio.keys import DRAW_KEY
from labelkit.io.exports.label_studio.tasks import build_label_config, build_prediction, build_task_data
from labelkit.io.item_tables.labelled_table import LabelledTable
from labelkit.io.output.files import Writer
from labelkit.io.output.writers import write_json
from labelkit.io.parsing.cells import to_text

type TaskListName = Literal["next_to_check", "next", "flagged", "spot_check"]

# In descending precedence: the spot check must stay as drawn. "next_to_check" may overlap these.
DISJOINT_LISTS = ("spot_check", "flagged", "next")
CONFIGURATION_FILE = "label_config.xml"
MAX_NUMERIC_COLUMNS = 30  # columns; more are an embedding or pixels, which nobody can read


def validate_task_limit(limit: int) -> None:
    if isinstance(limit, bool) or not isinstance(limit, int | np.integer) or limit < 1:
        raise InputError(f"The number of tasks must be a whole number from 1 up, not {limit!r}.")


@dataclass(frozen=True, eq=False)
class TaskExporter:
    """What a result can send back to the tool.

    Attributes:
        lists: Each list's items, the most urgent first. The column `draw` numbers the random draws of
            "spot_check" and "next_to_check".
        answers: By item, the `label` to predict in the list "flagged", and perhaps its `certainty`.
        content: Tables by item, of what it shows. Where they share a column, the first wins.
        is_multilabel: Whether an answer may have any number of the classes.
        hidden_keys: Keys that a task needs for its original project, but that a new configuration must not show.
    """

    lists: Mapping[str, pd.DataFrame]
    answers: pd.DataFrame
    content: Sequence[pd.DataFrame]
    form: Form
    classes: Sequence[Any]
    is_multilabel: bool = False
    hidden_keys: frozenset[Hashable] = frozenset()

    def build_tasks(self, list_name: str, limit: int) -> list[dict[str, Any]]:
        validate_task_limit(limit)
        if list_name not in self.lists:
            raise InputError(f"The lists of tasks here are {format_values(self.lists)}, not {list_name!r}.")
        return self._convert_to_tasks(list_name, self._select_pending_items(list_name).head(limit))

    def _select_pending_items(self, list_name: str) -> pd.DataFrame:
        items = self.lists[list_name]
        return items[items["label"].isna()] if list_name == "spot_check" else items

    def _select_saved_items(self, limit: int) -> dict[str, pd.DataFrame]:
        """Select up to `limit` items per list, such that those of `DISJOINT_LISTS` share no item."""
        saved: dict[str, pd.DataFrame] = {}
        for list_name in (name for name in DISJOINT_LISTS if name in self.lists):
            items = self._select_pending_items(list_name)
            for earlier in saved.values():
                items = items[find_indices(earlier.index, items.index) < 0] if len(earlier) else items
            saved[list_name] = items.head(limit)
        return {name: saved.get(name, items.head(limit)) for name, items in self.lists.items()}

    def _convert_to_tasks(self, list_name: str, items: pd.DataFrame) -> list[dict[str, Any]]:
        """Only "flagged" gets predictions: elsewhere they would bias a check or make a vote dependent."""
        records = self._build_task_data(items.index)
        if list_name == "flagged":
            rows = find_indices(self.answers.index, items.index)
            return [
                {"data": data} | self._build_predictions(data, row)
                for data, row in zip(records, rows, strict=True)
            ]
        return [
            {"data": data if pd.isna(draw) else data | {DRAW_KEY: int(draw)}}
            for data, draw in zip(records, items.get("draw", [None] * len(items)), strict=True)
        ]

    def build_file_writers(self, limit: int) -> dict[str, Writer]:
        validate_task_limit(limit)
        tasks = {
            name: self._convert_to_tasks(name, items)
            for name, items in self._select_saved_items(limit).items()
        }
        example = next((each[0]["data"] for each in tasks.values() if each), None)
        if example is None:
            return {}
        example = {key: value for key, value in example.items() if key not in self.hidden_keys}
        xml = build_label_config(self._form, example, self.classes, is_multilabel=self.is_multilabel)
        files: dict[str, Writer] = {
            f"tasks_{name}.json": partial(write_json, each) for name, each in tasks.items() if each
        }
        return files | {CONFIGURATION_FILE: lambda path: path.write_text(xml, encoding="utf-8")}

    @property
    def _form(self) -> Form:
        return replace(self.form, control=self.form.control or "choices")

    def _build_predictions(self, data: dict[str, Any], row: int) -> dict[str, Any]:
        if row < 0:
            return {}
        label = self.answers["label"].iloc[row]
        if self.form.control == "pairwise" and label == "tie":  # which that control cannot show
            return {}
        certainty = self.answers["certainty"].iloc[row] if "certainty" in self.answers else None
        score = None if certainty is None or pd.isna(certainty) else float(certainty)
        return {"predictions": [build_prediction(self._form, data, label, score)]}

    def _build_task_data(self, items: pd.Index) -> list[dict[str, Any]]:
        """Every task has every key, or the tool refuses the import."""
        tables = [_drop_embedding_columns(table) for table in self.content if table.index.is_unique]
        shown: list[dict[str, str]] = [{} for _ in items]
        for table in tables:
            rows = find_indices(table.index, items)
            found = table.iloc[rows[rows >= 0]]
            for name, column in found.items():
                for index, text in zip(np.flatnonzero(rows >= 0), to_text(column), strict=True):
                    shown[index].setdefault(str(name), text)
        blank = {str(name): "" for table in tables for name in table}
        return [
            build_task_data(self.form, item, blank | cells) for item, cells in zip(items, shown, strict=True)
        ]


def _drop_embedding_columns(table: pd.DataFrame) -> pd.DataFrame:
    is_number = np.array([pd.api.types.is_numeric_dtype(dtype) for dtype in table.dtypes], dtype=bool)
    return table.loc[:, ~is_number] if is_number.sum() > MAX_NUMERIC_COLUMNS else table


def build_table_task_exporter(
    source: LabelledTable, visible_columns: list[Hashable], issues: Flags, spot_check: pd.DataFrame
) -> TaskExporter:
    """A task shows these columns of its row as they were written."""
    flagged = issues.to_review
    answers = {"label": flagged["suggested"], "certainty": issues.suggestion_probability.loc[flagged.index]}
    features = _drop_embedding_columns(source.features[visible_columns])
    cells = {name: source.get_raw_feature(name).array for name in features}
    check_queue = {"next_to_check": issues.next_to_check} if hasattr(issues, "next_to_check") else {}
    return TaskExporter(
        {"flagged": flagged, "spot_check": spot_check} | check_queue,
        pd.DataFrame(answers),
        [pd.DataFrame(cells, source.labels.index)],
        Form(str(source.labels.name)),
        list(issues.classes),
    )
