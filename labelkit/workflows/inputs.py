"""Workflow inputs may be objects or paths. Paths are read here, and recorded so that no output replaces them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import pandas as pd

from labelkit.core.errors import InputError, format_count, format_values
from labelkit.data.alignment import set_item_index
from labelkit.data.annotations import Annotations
from labelkit.data.gold import GoldLabels
from labelkit.data.registry import DEFAULT_KIND, get_kind, load_file_formats
from labelkit.data.tables import to_pandas
from labelkit.io.annotations.votes import list_files
from labelkit.io.formats.sources import split_sheet_name
from labelkit.io.item_tables.features import read_features
from labelkit.io.item_tables.indexing import ROW_INDEX_NAME
from labelkit.io.item_tables.labels import read_item_labels
from labelkit.io.item_tables.predictions import read_probabilities
from labelkit.io.layouts.names import ColumnNames
from labelkit.io.output.decision_log import is_decision_log
from labelkit.io.parsing.cells import to_text
from labelkit.report.content import Content
from labelkit.workflows.decisions import Decisions, merge_decisions, remove_overridden_labels


class ExternalArray(Protocol):
    """A table or an array of another library, such as polars, Arrow, Hugging Face datasets, SciPy or Dask."""

    @property
    def shape(self) -> tuple[Any, ...]: ...


type PathInput = str | Path
type TableInput = pd.DataFrame | pd.Series | np.ndarray | ExternalArray | Sequence[Any] | PathInput
type VotesInput = Annotations | pd.DataFrame | ExternalArray | PathInput | Sequence[PathInput]
type LabelsInput = TableInput | Mapping[Any, Any]


@dataclass(frozen=True)
class FileColumn:
    """One question's column in a file of gold labels. An empty cell is never a label."""

    path: PathInput
    name: str


def is_path(value: Any) -> bool:
    return isinstance(value, str | Path)


def is_dask(*values: Any) -> bool:
    """Return whether any of `values` is a Dask collection, without importing Dask."""
    return any(hasattr(type(value), "__dask_graph__") for value in values)


def reject_dask_options(**options: Any) -> None:
    """Raise `InputError` if any of `options`, which Dask does not support, is not None."""
    if names := [name for name, value in options.items() if value is not None]:
        raise InputError(
            f"On Dask, labelkit cannot use {format_values(names)}. Leave that out, or work in memory."
        )


def list_paths(value: Any) -> list[str | Path]:
    """Return the paths if `value` is a path or a list of them, and otherwise an empty list."""
    values = list(value) if isinstance(value, list | tuple) else [value]
    return values if all(map(is_path, values)) else []


def _find_nested_paths(value: Any) -> Iterator[PathInput]:
    if isinstance(value, Mapping | list | tuple):
        for each in value.values() if isinstance(value, Mapping) else value:
            yield from _find_nested_paths(each)
    elif is_path(value):
        yield value


def format_gold_notes(gold_count: int) -> list[str]:
    return [f"Used gold labels for {format_count(gold_count, 'item')}."] if gold_count else []


@dataclass
class InputReader:
    """Reads a workflow's inputs. A method returns an input that is not a path as it is.

    Attributes:
        item: The id columns, if the user named them.
        encoding: That of text files; None to detect it.
        paths: The files that were read.
        notes: How they were read.
        spot_check_files: Files of votes that also answer a spot check.
        keeps_text: As in `read_features`.
    """

    item: ColumnNames = None
    encoding: str | None = None
    paths: list[Path] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    spot_check_files: list[Path] = field(default_factory=list)
    keeps_text: bool = False

    def register_path(self, path: str | Path) -> str | Path:
        self.paths.append(split_sheet_name(path)[0].resolve())
        return path

    def list_vote_files(self, votes: Any, other_inputs: list[Any]) -> list[Path]:
        """List the files of `votes`, if it is paths. Files named in `other_inputs` are omitted from a directory."""
        if not list_paths(votes):
            return []
        # Labels are text too, and most of them repeat.
        files = list_files(votes, {Path(path).resolve() for path in set(_find_nested_paths(other_inputs))})
        return [Path(self.register_path(file)) for file in files if not is_decision_log(file)]

    def read_features(
        self, features: Any, items: pd.Index | None, column_types: Mapping[str, str] | None = None
    ) -> Any:
        """Return a table of features. `items` and `column_types` are as in `read_features`."""
        if not is_path(features):
            return to_pandas(features)
        if (
            items is not None
            and items.name == ROW_INDEX_NAME
            and split_sheet_name(features)[0].resolve() in self.paths
        ):
            items = None  # the labels' own file: its row numbers hold even where a label is missing
        table = read_features(
            self.register_path(features),
            items,
            self.item,
            column_types,
            encoding=self.encoding,
            keeps_text=self.keeps_text,
        )
        self.notes += table.notes
        return table.frame

    def read_probabilities(self, pred_probs: Any, items: pd.Index | None, classes: pd.Index) -> Any:
        """Return a table of probabilities, or a list of them for a list of paths."""
        if isinstance(pred_probs, list | tuple) and all(map(is_path, pred_probs)):
            return [self.read_probabilities(path, items, classes) for path in pred_probs] or None
        if not is_path(pred_probs):
            return pred_probs
        return read_probabilities(
            self.register_path(pred_probs), items, classes, self.item, encoding=self.encoding
        )

    def read_gold(
        self,
        gold: Any,
        random_gold: Any,
        items: pd.Index | None,
        classes: pd.Index,
        kind: str = DEFAULT_KIND,
        content: Sequence[Any] = (),
    ) -> GoldLabels:
        """Read and merge gold labels. `gold` and `random_gold` are each a source, or a list in which later ones win.

        `Decisions` in `gold` override all other sources.
        `content` has tables or files of what the `items` show, by which a tool's file of regions is joined to them.
        """

        def read_source(source: Any) -> Any:
            for formats in load_file_formats(kind) if is_path(source) and items is not None else []:
                reader = InputReader(self.item, self.encoding, keeps_text=True)
                tables = [
                    reader.read_features(each, items)
                    for each in content
                    if not is_path(each) or Path(each).is_file()
                ]
                if result := formats.read_gold(Path(source), items, classes, tables, self.encoding):
                    self.register_path(source)
                    self.notes += result[1]
                    return result[0] if "draw" in result[0] else result[0]["label"]
            return self._read_gold_source(source, items, classes, kind)

        def read_sources(labels: Any) -> list[Any]:
            return [
                read_source(source)
                for source in _list_gold_sources(labels, items)
                if not isinstance(source, Decisions)
            ]

        spot_checks = [
            table[pd.to_numeric(table["draw"], errors="coerce").notna()]
            for table in read_sources(self.spot_check_files)
        ]
        selected, sample, notes = merge_decisions(gold).parse_gold(items, classes, kind)
        self.notes += notes
        labels = GoldLabels.from_inputs(
            [*read_sources(gold), selected], [*spot_checks, *read_sources(random_gold), sample]
        )
        return remove_overridden_labels(labels, sample)

    def _read_gold_source(self, source: Any, items: pd.Index | None, classes: pd.Index, kind: str) -> Any:
        if isinstance(source, pd.DataFrame):
            table = get_kind(kind).codec.group_label_rows(source, None, is_stated=True)
            return source if table is None else table
        if not is_path(source) and not isinstance(source, FileColumn):
            return source
        path, column = (source.path, source.name) if isinstance(source, FileColumn) else (source, None)
        table = read_item_labels(
            self.register_path(path), items, classes, self.item, column, kind=kind, encoding=self.encoding
        )
        if column is not None:
            cells = read_features(path, items, self.item, {column: "text"}, encoding=self.encoding).frame[
                column
            ]
            has_label = (to_text(cells).str.strip() != "").to_numpy(dtype=bool)
            if not has_label.any():
                return None
            table["label"] = table["label"].astype(object).where(has_label)
        return table if "draw" in table else table["label"]

    def build_content(self, images: str | Path | None, *tables: Any) -> Content:
        """Return what the report shows of the items: the frames among `tables`, and the directory of `images`."""
        if images is not None and not Path(images).is_dir():
            raise InputError(f"There is no image directory at {images}.")
        directories = [path.parent for path in self.paths] if images is None else [Path(images)]
        frames = [table.to_frame() if isinstance(table, pd.Series) else table for table in tables]
        return Content(
            tuple(set_item_index(frame) for frame in frames if isinstance(frame, pd.DataFrame)),
            tuple(dict.fromkeys(directories)),
        )


def _list_gold_sources(labels: Any, items: pd.Index | None) -> list[Any]:
    """Distinguish a list of sources from a list with one label for each of `items`, which is one source."""
    if not isinstance(labels, list | tuple):
        return [labels]
    has_text_labels = (
        items is not None and len(labels) == len(items) and all(isinstance(each, str) for each in labels)
    )
    source_types = str | Path | FileColumn | Decisions | pd.Series | pd.DataFrame | Mapping
    is_source_list = not has_text_labels and all(isinstance(each, source_types) for each in labels)
    return list(labels) if is_source_list else [labels]
