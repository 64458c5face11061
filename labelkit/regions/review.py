"""Regions in the form that the review's editors read."""

from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from labelkit.regions.array import Regions
from labelkit.report.content import Content
from labelkit.report.review import Entry


def add_region_attributes(table: pd.DataFrame, content: Content) -> Content:
    """Give each entry its whole `text` or its image's `size`, from `table`, which has the content columns by item."""
    if "text" in table:
        return replace(content, attributes=table[["text"]].dropna())
    sizes = table.reindex(columns=["image_width", "image_height"]).dropna()
    return replace(content, attributes=pd.DataFrame({"size": sizes.to_numpy().tolist()}, sizes.index))


def format_region_entries(regions: Regions, **columns: Any) -> list[list[Entry]]:
    """Convert each row of `regions` to a list of dicts with the coordinates and `label`, an index into the classes.

    Args:
        regions: The rows to convert.
        columns: Further keys, each with an array of a value per region. None omits the key from that region.
    """
    geometry = regions.geometry
    coordinates = regions.coordinates.astype(np.int64) if geometry.is_discrete else regions.coordinates
    arrays = {**dict(zip(geometry.columns, coordinates.T, strict=True)), "label": regions.labels, **columns}
    records = [
        {name: value for name, value in zip(arrays, values, strict=True) if value is not None}
        for values in zip(*(np.asarray(array).tolist() for array in arrays.values()), strict=True)
    ]
    return [records[start:stop] for start, stop in pairwise(regions.offsets)]
