"""The content that the review displays for an item: texts, feature values, or a thumbnail of a local image."""

import base64
import io
import math
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from labelkit.charts.specs import truncate_end, truncate_middle
from labelkit.data.codes import find_indices
from labelkit.diagnostics.checks import Checks
from labelkit.io.formats.images import (
    UnreadableImageError,
    find_image,
    is_image_name,
    read_image,
    read_image_size,
)
from labelkit.io.parsing.cells import format_cell

MAX_FIELDS = 12
MAX_ITEM_IMAGES = 4
MAX_SHORT_FIELD_CHARACTERS = 60
MAX_NEIGHBOR_TEXT_CHARACTERS = 160
MAX_NEIGHBOR_IMAGE_BYTES = 1_300
MAX_NEIGHBOR_SIDE_PIXELS = 72
MAX_IMAGE_SIDE_PIXELS = 800
MAX_SMALL_IMAGE_PIXELS = 128  # smaller images are upscaled, which magnifies compression artifacts
# For an item's text or image. The queue is shortened rather than making its items illegible.
MIN_ITEM_BYTES = 18_000


@dataclass(frozen=True, eq=False)
class Content:
    """The data from which the review displays items.

    Attributes:
        tables: Tables indexed by item.
        image_directories: The only directories from which images are embedded, since reports are shared.
        neighbor_indices: For each item, the row indices of its nearest neighbors; negative if absent.
        labels: The label of each item, displayed with neighbors.
        label_columns: Columns of `tables` that reveal the label.
        attributes: By item, JSON-serializable cells that each entry receives unchanged, for the kind's editor.
        link_image: Returns the URL of an image file. By default, a thumbnail is embedded as a data URL.
    """

    tables: tuple[pd.DataFrame, ...] = ()
    image_directories: tuple[Path, ...] = ()
    neighbor_indices: pd.DataFrame | None = None
    labels: pd.Series | None = None
    label_columns: frozenset[Hashable] = frozenset()
    attributes: pd.DataFrame | None = None
    link_image: Callable[[Path], str] | None = None

    def attach_neighbors(self, checks: Checks | None, labels: pd.Series) -> Content:
        """Return a copy with the nearest neighbors from `checks`, if any, and the items' `labels`."""
        if checks is None:
            return self
        return replace(self, neighbor_indices=checks._neighbor_indices, labels=labels)

    def drop_label_columns(self) -> Content:
        """Return a copy whose tables lack `label_columns`."""
        tables = (table.drop(columns=list(self.label_columns), errors="ignore") for table in self.tables)
        return replace(self, tables=tuple(tables)) if self.label_columns else self

    def get_fields(self, items: pd.Index) -> list[dict[str, str]]:
        """Return the non-empty cells of `items` by column: up to `MAX_FIELDS` per table, non-numeric first."""
        fields: list[dict[str, str]] = [{} for _ in items]
        for table in self.tables:
            if table.empty or not table.index.is_unique:
                continue
            is_number = [pd.api.types.is_numeric_dtype(dtype) for dtype in table.dtypes]
            rows = find_indices(table.index, items)
            columns = np.argsort(is_number, kind="stable")[:MAX_FIELDS]
            selection = table.iloc[rows[rows >= 0]].iloc[:, columns]
            for index, cells in zip(
                np.flatnonzero(rows >= 0), selection.itertuples(index=False), strict=True
            ):
                texts = zip(selection.columns, map(_format_field, cells), strict=True)
                fields[index] |= {truncate_middle(name): text for name, text in texts if text}
        return fields

    def describe_items(
        self, items: pd.Index, text_bytes: int, image_bytes: int, *, hide_labels: bool = False
    ) -> Iterator[dict[str, Any]]:
        """Yield the `texts`, short `values`, `images` and `attributes` of each of `items`.

        An image has the `name` of its column, a `url`, and the original's `size` in pixels.

        Args:
            text_bytes: Budget per item for long texts, raised to `MIN_ITEM_BYTES`.
            image_bytes: Budget per encoded image, raised to `MIN_ITEM_BYTES`.
            hide_labels: Omit `label_columns`, and the path of a displayed image, which often names the class.
        """
        content = self.drop_label_columns() if hide_labels else self
        for item, fields, attributes in zip(
            items, content.get_fields(items), self._get_attributes(items), strict=True
        ):
            images = [
                {"name": name, "url": url, "size": size}
                for name, path in self._find_image_paths(item, fields).items()
                if (size := read_image_size(path))
                and (
                    url := self._get_image_url(path, max(image_bytes, MIN_ITEM_BYTES), MAX_IMAGE_SIDE_PIXELS)
                )
            ]
            if hide_labels and images:
                fields = {name: text for name, text in fields.items() if not is_image_name(text)}
            texts = {name: text for name, text in fields.items() if len(text) > MAX_SHORT_FIELD_CHARACTERS}
            yield {
                "texts": _truncate_texts(texts, max(text_bytes, MIN_ITEM_BYTES)),
                "values": [(name, text) for name, text in fields.items() if name not in texts][:MAX_FIELDS],
                "images": images,
                **attributes,
            }

    def describe_neighbors(self, items: pd.Index, classes: pd.Index) -> list[list[dict[str, Any]]]:
        """Describe the nearest neighbors of some items for the review page.

        Args:
            items: The item ids.
            classes: The classes that each neighbor's `label` indexes.

        Returns:
            Per item, a list of neighbors with `id`, `label`, and `text` or `image`. The lists are empty without
            neighbors or labels, or if ids repeat.
        """
        labels = self.labels
        if (
            self.neighbor_indices is None
            or labels is None
            or not (self.neighbor_indices.index.is_unique and labels.index.is_unique)
        ):
            return [[] for _ in items]
        nearest = self.neighbor_indices.to_numpy()[find_indices(self.neighbor_indices.index, items)]
        rows = np.unique(nearest[nearest >= 0])
        ids = self.neighbor_indices.index[rows]
        codes, descriptions = find_indices(classes, labels.iloc[find_indices(labels.index, ids)]), {}
        for row, item, code, fields in zip(rows, ids, codes, self.get_fields(ids), strict=True):
            path = next(iter(self._find_image_paths(item, fields).values()), None)
            texts = [text for text in fields.values() if len(text.split()) > 1 or not text.isascii()]
            descriptions[row] = {
                "id": truncate_middle(format_cell(item), MAX_SHORT_FIELD_CHARACTERS),
                "label": int(code),
                "text": ""
                if path
                else truncate_end(max(texts, key=len, default=""), MAX_NEIGHBOR_TEXT_CHARACTERS),
                "image": path
                and self._get_image_url(path, MAX_NEIGHBOR_IMAGE_BYTES, MAX_NEIGHBOR_SIDE_PIXELS),
            }
        return [[descriptions[row] for row in neighbor_rows if row >= 0] for neighbor_rows in nearest]

    def _get_attributes(self, items: pd.Index) -> list[dict[Any, Any]]:
        if self.attributes is None:
            return [{} for _ in items]
        rows = find_indices(self.attributes.index, items)
        records = iter(self.attributes.iloc[rows[rows >= 0]].to_dict("records"))
        return [next(records) if row >= 0 else {} for row in rows]

    def _get_image_url(self, path: Path, max_bytes: int, max_side: int) -> str | None:
        return self.link_image(path) if self.link_image else _encode_thumbnail(path, max_bytes, max_side)

    def _find_image_paths(self, item: Any, fields: dict[str, str]) -> dict[str, Path]:
        """Find the files that `fields` name, by column, and the one that the id `item` names, under ""."""
        names: dict[Path, str] = {}
        for name, cell in [*fields.items(), ("", str(item))]:
            if len(names) < MAX_ITEM_IMAGES and (path := self._find_image_path(cell)):
                names.setdefault(path, name)
        return {name: path for path, name in names.items()}

    def _find_image_path(self, cell: str) -> Path | None:
        for directory in map(Path.resolve, self.image_directories if is_image_name(cell) else ()):
            path = find_image(cell, [directory])
            if path is not None and path.resolve().is_relative_to(directory):
                return path
        return None


def has_image_names(column: pd.Series) -> bool:
    """Return whether any of the first 100 non-missing values of `column` is an image file name."""
    return any(map(is_image_name, column.dropna().head(100)))


def _format_field(value: Any) -> str:
    is_fraction = isinstance(value, float | np.floating) and abs(float(value)) < 1e5
    return f"{value:.5g}" if is_fraction else format_cell(value)


def _truncate_texts(texts: dict[str, str], max_bytes: int) -> list[tuple[str, str]]:
    """Fit `texts` into `max_bytes`: short texts stay whole, the others split the rest and get a truncation notice."""
    truncated = dict(texts)
    for index, name in enumerate(sorted(texts, key=lambda name: len(texts[name]))):
        prefix_bytes = texts[name].encode(errors="replace")[: max_bytes // (len(texts) - index)]
        max_bytes -= len(prefix_bytes)
        prefix = prefix_bytes.decode(errors="ignore")
        if removed_count := len(texts[name]) - len(prefix):
            truncated[name] = f"{prefix}… [{removed_count:,} more characters are in your file]"
    return list(truncated.items())


def _encode_thumbnail(path: Path, max_bytes: int, max_side: int) -> str | None:
    """Encode the image as a WebP data URL within `max_bytes` and `max_side` pixels, or None if unreadable."""
    try:
        image = read_image(path, max_side // 2, contrast=True)
    except UnreadableImageError:
        return None
    quality = 90 if max(image.size) <= MAX_SMALL_IMAGE_PIXELS < max_side else 40
    while True:
        image.thumbnail((max_side, max_side))
        image.save(stream := io.BytesIO(), "WEBP", quality=quality, method=2)
        if len(encoded := base64.b64encode(stream.getvalue())) <= max_bytes:
            return f"data:image/webp;base64,{encoded.decode()}"
        max_side = int(0.95 * max(image.size) * math.sqrt(max_bytes / len(encoded)))
