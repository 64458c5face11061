"""What the readers of boxes share: the records, rotation and XML."""

import math
from collections import Counter
from collections.abc import Iterable
from typing import Any, NamedTuple
from xml.etree import ElementTree

import numpy as np
import pandas as pd

from labelkit.core.arrays import FloatArray
from labelkit.core.errors import InputError, format_count
from labelkit.io.parsing.numbers import parse_numbers
from labelkit.kinds.box.geometry import GEOMETRY
from labelkit.regions.formats.serialization import Labelling
from labelkit.regions.formats.table import Annotation, RegionTable

SIZE_COLUMNS = ["image_width", "image_height"]
CONTENT_COLUMNS = ("image", *SIZE_COLUMNS)
NORMALIZED_SIZE = (1.0, 1.0)


class Box(NamedTuple):
    """An axis-aligned box. If `is_enclosing`, it encloses a rotated rectangle."""

    x: float
    y: float
    width: float
    height: float
    label: Any
    score: float | None = None
    is_enclosing: bool = False

    @classmethod
    def from_corners(cls, corners: Iterable[Any], label: Any) -> Box:
        """Build the box from `corners`, the numbers or texts left, top, right and bottom."""
        left, top, right, bottom = map(float, corners)
        return cls(left, top, round(right - left, 9), round(bottom - top, 9), label)

    def enclose_rotation(self, degrees: float, pivot: float) -> Box:
        """Return the box that encloses this one after a clockwise rotation by `degrees`.

        `pivot` is 0 for a rotation about the top left corner, and 0.5 for one about the center.
        """
        if degrees % 360 == 0:
            return self
        cosine, sine = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
        corners = [((x - pivot) * self.width, (y - pivot) * self.height) for x in (0, 1) for y in (0, 1)]
        xs = [self.x + pivot * self.width + x * cosine - y * sine for x, y in corners]
        ys = [self.y + pivot * self.height + x * sine + y * cosine for x, y in corners]
        return Box(min(xs), min(ys), max(xs) - min(xs), max(ys) - min(ys), self.label, self.score, True)


def build_box_table(
    annotations: list[Annotation[Box]], description: str, skipped: Counter[str]
) -> RegionTable:
    """Build the table of `annotations`, whose content is the image and its size. A size of 0 or None is unknown."""
    table = RegionTable.from_annotations(annotations, GEOMETRY.columns, CONTENT_COLUMNS, description, skipped)
    # Rounding removes the error of the conversion from corners or proportions.
    table = table.map_rows(lambda rows: rows.round(dict.fromkeys(GEOMETRY.columns, 8)))
    table.content[SIZE_COLUMNS] = parse_image_sizes(table.content)
    coordinates = table.regions[list(GEOMETRY.columns)].to_numpy()
    if (is_invalid := ~np.isfinite(coordinates).all(axis=1) & ~np.isnan(coordinates).all(axis=1)).any():
        raise InputError(
            f"A box of {table.regions['item'].iloc[is_invalid.argmax()]} has a coordinate that is not a finite number."
        )
    if rotated_count := sum(box.is_enclosing for each in annotations for box in each.regions):
        return table.add_notes(
            f"Replaced {format_count(rotated_count, 'rotated box')} by the enclosing upright ones."
        )
    return table


def parse_image_sizes(content: pd.DataFrame) -> FloatArray:
    """Return the `SIZE_COLUMNS` of each row of `content`, or NaN unless both are positive and finite."""
    columns = content.reindex(columns=SIZE_COLUMNS)
    sizes = np.column_stack([parse_numbers(column).to_numpy() for _, column in columns.items()])
    return np.where(((sizes > 0) & np.isfinite(sizes)).all(axis=1, keepdims=True), sizes, np.nan)


def compute_proportions(labelling: Labelling) -> FloatArray:
    """Return x, y, width and height of each box in `labelling` as proportions of its image's size."""
    sizes = labelling.content[SIZE_COLUMNS].to_numpy()[labelling.regions["row"]]
    return np.asarray(labelling.regions[list(GEOMETRY.columns)].to_numpy() / np.tile(sizes, 2))


def parse_xml(text: str) -> ElementTree.Element:
    """Parse `text`. Entity declarations are rejected, as they can expand without limit or name other files."""
    if "<!ENTITY" in text:
        raise InputError("It declares XML entities, which no annotation tool does. Remove its DOCTYPE.")
    try:
        return ElementTree.fromstring(text.lstrip())
    except ElementTree.ParseError as error:
        raise InputError(f"It is not valid XML: {error}.") from error
