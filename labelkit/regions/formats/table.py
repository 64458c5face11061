"""`RegionTable`: what every reader of regions returns, and every writer takes."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from labelkit.core.arrays import IntArray
from labelkit.core.errors import InputError
from labelkit.data.codes import find_indices, to_index
from labelkit.data.forms import Form
from labelkit.io.parsing.cells import format_cell
from labelkit.io.parsing.ids import parse_item_index
from labelkit.io.parsing.labels import parse_literal


class Annotation[Region](NamedTuple):
    """One annotator's regions in one item. Without regions, the annotator saw the item and marked nothing.

    Attributes:
        content: The values of the content columns, such as the text.
        regions: Tuples that start with the coordinates, the label and the score, which may be None.
    """

    item: Hashable
    annotator: Hashable
    content: tuple[Any, ...]
    regions: list[Region]
    is_gold: bool = False


@dataclass(frozen=True, eq=False)
class RegionTable:
    """The regions of one file or directory.

    Attributes:
        regions: item, the coordinates and label; and annotator, score or certainty where they are known. A row with
            missing coordinates says that the item was seen and has no region.
        content: By item, `text`; or `image`, `image_width` and `image_height`. A size of 1 by 1 means that the
            coordinates are proportions of the image's size.
        description: The format, for notes.
        skipped: How many records and shapes were not read, by reason.
        gold: The rows that the tool marks as reference answers, which `regions` does not have.
        form: How Label Studio asks for the regions, if the file is its export.
        is_unanswered: Whether the regions are the suggestions in tasks that nobody has answered.
        draws: By item id as text, the position in the random order of a spot check, whose answers are in `gold`.
        class_names: The name of each class id, for predictions that have only ids.
        image_names: The file name of each image id, likewise.
    """

    regions: pd.DataFrame
    content: pd.DataFrame = field(default_factory=pd.DataFrame)
    description: str = ""
    skipped: Counter[str] = field(default_factory=Counter)
    notes: tuple[str, ...] = ()
    gold: pd.DataFrame | None = None
    form: Form | None = None
    is_unanswered: bool = False
    draws: Mapping[str, int] = field(default_factory=dict)
    class_names: Mapping[str, str] = field(default_factory=dict)
    image_names: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def from_annotations(
        cls,
        annotations: Iterable[Annotation[Any]],
        coordinate_columns: Sequence[str],
        content_columns: Sequence[str],
        description: str,
        skipped: Counter[str],
    ) -> RegionTable:
        """Build the table. Of an annotator's several annotations of an item, the last one counts."""
        annotations = list(annotations)
        if not annotations:
            raise InputError(f"It has no annotated item.{format_skipped(skipped)}")
        codes, items = pd.factorize(
            parse_item_index(pd.Series([each.item for each in annotations], dtype=object))
        )
        if codes.min() < 0:
            raise InputError(f"Annotation {codes.argmin() + 1:,} has no item id.")
        latest = {
            (code, each.annotator, each.is_gold): (code, each)
            for code, each in zip(codes.tolist(), annotations, strict=True)
        }
        skipped = skipped + Counter({"annotation replaced by a later one": len(annotations) - len(latest)})
        items = items.rename("item")
        regions, gold = (
            _build_rows(
                [each for each in latest.values() if each[1].is_gold == is_gold], items, coordinate_columns
            )
            for is_gold in (False, True)
        )
        first_rows = np.unique(codes, return_index=True)[1]
        content = pd.DataFrame(
            [annotations[row].content for row in first_rows.tolist()], items, list(content_columns)
        )
        return cls(regions, content, description, skipped, gold=gold if len(gold) else None)

    def add_notes(self, *notes: str) -> RegionTable:
        """Return the table with `notes` appended."""
        return replace(self, notes=(*self.notes, *notes))

    def rename_items(self, items: pd.Index) -> RegionTable:
        """Replace the ids of `content` by `items`, in all tables."""
        table = self.map_rows(lambda rows: rows.assign(item=items.take(self.find_content_rows(rows))))
        return replace(table, content=self.content.set_axis(items.rename("item")))

    def map_rows(self, convert: Callable[[pd.DataFrame], pd.DataFrame]) -> RegionTable:
        """Apply `convert` to `regions` and to `gold`."""
        return replace(
            self, regions=convert(self.regions), gold=None if self.gold is None else convert(self.gold)
        )

    def find_content_rows(self, rows: pd.DataFrame) -> IntArray:
        """Return the index in `content` of the item of each of `rows`, or -1."""
        return find_indices(self.content.index, to_index(rows["item"]))


def format_skipped(skipped: Counter[str]) -> str:
    """Format the counts in `skipped` as a sentence with a leading space, or return "" if there are none."""
    return f" Not read: {format_counts(+skipped)}." if +skipped else ""


def format_counts(counts: Counter[str]) -> str:
    """Format `counts` as "polygon (3), mask (1)"."""
    return ", ".join(f"{name} ({count:,})" for name, count in counts.items())


def parse_list(cell: Any, *, splits_text: bool = False) -> Sequence[Any] | None:
    """Return the list in `cell`, or None. With `splits_text`, other text is a list of its words."""
    if isinstance(cell, str):
        parsed = parse_literal(cell) if cell.startswith("[") else None
        cell = parsed if isinstance(parsed, list) or not splits_text else cell.split() or None
    cell = cell.tolist() if isinstance(cell, np.ndarray) else cell
    return cell if isinstance(cell, list | tuple) else None


def _build_rows(
    annotations: list[tuple[int, Annotation[Any]]], items: pd.Index, coordinate_columns: Sequence[str]
) -> pd.DataFrame:
    """Build the long table of `annotations`, each of which is paired with its index in `items`."""
    columns = [*coordinate_columns, "label", "score"]
    empty = [(None,) * len(columns)]
    counts = [len(each.regions) or 1 for _, each in annotations]
    records = [region for _, each in annotations for region in each.regions or empty]
    fields = {
        name: np.fromiter(map(itemgetter(index), records), object, len(records))
        for index, name in enumerate(columns)
    }
    codes, names = pd.factorize(fields.pop("label"))
    values = pd.DataFrame({name: field.astype(float) for name, field in fields.items()})
    values.insert(
        len(coordinate_columns), "label", np.array([*map(format_cell, names), None], dtype=object)[codes]
    )
    values.insert(
        0, "item", items.take(np.array([code for code, _ in annotations], dtype=np.int64).repeat(counts))
    )
    annotators = np.array([format_cell(each.annotator) for _, each in annotations], dtype=object)
    if (annotators != "").any():
        values.insert(1, "annotator", np.where(annotators == "", "unnamed", annotators).repeat(counts))
    return values if values["score"].notna().any() else values.drop(columns="score")
