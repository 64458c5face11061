"""A directory of images as a table. An item id is a relative path; no image is opened."""

import os
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

import pandas as pd

from labelkit.core.errors import InputError, format_count, format_values, prefix_errors
from labelkit.io.formats.images import IMAGE_FORMATS, is_image_name
from labelkit.io.item_tables.features import ItemTable
from labelkit.io.item_tables.labelled_table import LabelledTable
from labelkit.io.parsing.labels import parse_labels

IMAGE_COLUMN = "image"
SYSTEM_FILES = {"__MACOSX", "Thumbs.db", "desktop.ini"}


def read_image_directory(directory: Path, items: pd.Index | None = None) -> ItemTable:
    """List the images under `directory` in the column `image`. `items` may be relative paths, names or stems."""
    with prefix_errors(directory):
        paths, notes = _list_images(directory)
    index = pd.Index(paths, name="item")
    if items is not None:
        items_by_text = dict(zip(map(str, items), items, strict=True))
        spellings = [paths, *([getattr(PurePosixPath(p), part) for p in paths] for part in ("name", "stem"))]
        names = max(spellings, key=lambda names: len(items_by_text.keys() & set(names)))
        index = pd.Index(
            [items_by_text.get(name, path) for name, path in zip(names, paths, strict=True)], name="item"
        )
    return ItemTable(pd.DataFrame({IMAGE_COLUMN: paths}, index), notes)


def read_class_directories(directory: Path, *, exact_labels: bool) -> LabelledTable:
    """Read a directory of images that has a subdirectory per class.

    Args:
        directory: The root. Images outside its subdirectories are omitted with a note.
        exact_labels: Whether to keep variant spellings of a class distinct.

    Returns:
        A table whose item ids are the images' relative paths.
    """
    with prefix_errors(directory):
        paths, notes = _list_images(directory)
        if unlabeled_paths := [path for path in paths if "/" not in path]:
            notes.append(
                f"Left out {format_count(len(unlabeled_paths), 'image')} outside the class directories: "
                f"{format_values(unlabeled_paths)}."
            )
        parts = [path.split("/") for path in paths if "/" in path]
        _validate_layout(parts)
    raw_table = pd.DataFrame({"item": map("/".join, parts), "label": [part[0] for part in parts]})
    items = pd.Index(raw_table["item"])
    labels, merge_notes = parse_labels(raw_table["label"], typed=False, exact=exact_labels)
    source_note = (
        f"Read {directory.resolve().name} as {format_count(len(items), 'image')} in class directories."
    )
    features = pd.DataFrame({IMAGE_COLUMN: items}, items)
    return LabelledTable(
        raw_table, labels.set_axis(items).rename("label"), features, notes=(source_note, *merge_notes, *notes)
    )


def _validate_layout(parts: list[list[str]]) -> None:
    classes = sorted({part[0] for part in parts})
    if len(classes) < 2:
        raise InputError(
            f"It needs at least two subdirectories of images, one per class, but has {len(classes)}."
        )
    subdirectories = pd.Series(
        [name for _, name in sorted({(part[0], part[1]) for part in parts if len(part) > 2})]
    )
    if subdirectories.duplicated().any():
        repeated = subdirectories[subdirectories.duplicated()].unique()
        raise InputError(
            f"Its subdirectories {format_values(classes)} repeat the names {format_values(repeated)}, so either "
            "level could be the classes. Pass the parent of the class directories, or a table of paths and labels."
        )


def _list_images(directory: Path) -> tuple[list[str], list[str]]:
    files = sorted(path.relative_to(directory).as_posix() for path in _walk_directory(directory, ()))
    # A name that is not valid Unicode could not be written to a table.
    sanitized = {file: file.encode(errors="replace").decode() for file in files}
    images = [file for file in files if is_image_name(file) and sanitized[file] == file]
    if not images:
        raise InputError(f"It holds no images. Their names must end in {', '.join(IMAGE_FORMATS)}.")
    others = [sanitized[file] for file in sorted(set(files) - set(images))]
    note = f"Left out {format_count(len(others), 'file')} without an image's name: {format_values(others)}."
    return images, [note] if others else []


def _walk_directory(directory: Path, ancestors: tuple[Path, ...]) -> Iterator[Path]:
    """Yield the files under `directory`, following symbolic links except those to `ancestors`."""
    if (resolved := directory.resolve()) in ancestors:
        return
    try:
        entries = list(os.scandir(directory))
    except OSError as error:
        raise InputError(f"The directory {directory} cannot be read: {error.strerror}.") from error
    for entry in entries:
        if not entry.name.startswith(".") and entry.name not in SYSTEM_FILES:
            yield from (
                _walk_directory(Path(entry), (*ancestors, resolved)) if entry.is_dir() else [Path(entry)]
            )
