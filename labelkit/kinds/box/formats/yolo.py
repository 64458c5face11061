"""YOLO: a text file per image, with a line per box whose coordinates are proportions of the image's size."""

import re
import zipfile
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path, PurePosixPath

import numpy as np
import pandas as pd

from labelkit.core.errors import InputError, format_count, format_values, prefix_errors
from labelkit.io.formats.images import IMAGE_FORMATS, read_image_size
from labelkit.io.layouts.extract import ReadOptions
from labelkit.kinds.box.formats.images import list_unique_stems
from labelkit.kinds.box.formats.shapes import NORMALIZED_SIZE, Box, build_box_table, compute_proportions
from labelkit.kinds.box.geometry import GEOMETRY
from labelkit.regions.cells import concat_text
from labelkit.regions.formats.documents import Documents, File, read_text
from labelkit.regions.formats.serialization import Labelling, format_numbers
from labelkit.regions.formats.table import Annotation, RegionTable

NAME = "YOLO"
SUFFIXES = (".txt",)
IS_FILE_PER_ITEM = True
NAMES_FILES = ("data.yaml", "data.yml", "dataset.yaml", "classes.txt", "obj.names", "_darknet.labels")
MAX_PROPORTION = 2  # a box may extend beyond its image, but a larger number is in pixels
_METADATA_FILE = re.compile(r"classes|labels|train|val|valid|test|(readme|license)(\..*)?", re.IGNORECASE)
_LINE = re.compile(r"\s*\d+(\.0*)?([ \t]+-?[\d.]+([eE][-+]?\d+)?){4,}[ \t]*([\r\n]|$)")


def has_signature(name: PurePosixPath, head: str) -> bool:
    match = _LINE.match(head)
    if match is None:
        return not head.strip() and "labels" in name.parent.parts
    # A table of votes that is separated by spaces has only integers.
    return "." in match[0] and abs(float(match[0].split()[1])) <= MAX_PROPORTION


def read_documents(documents: Documents, options: ReadOptions, reference: RegionTable | None) -> RegionTable:
    documents = replace(
        documents, names=[name for name in documents.names if not _is_metadata(documents, name)]
    )
    if not documents.names:
        raise InputError("It has no file of labels that is named after an image.")
    names_file, class_names = _read_class_names(documents)
    if not class_names and reference is not None:
        class_names = {str(index): name for index, name in enumerate(reference.class_names.values())}
    # The other files hold only numbers.
    documents = replace(documents, encoding=documents.encoding or "utf-8")
    list_images = cache(lambda directory: _list_images(documents, directory))
    annotations, skipped = [], Counter[str]()
    for name, item in zip(documents.names, documents.list_item_ids(), strict=True):
        image = list_images(name.parent).get(name.stem)
        size = (image and read_image_size(image)) or NORMALIZED_SIZE
        with documents.open_text(name) as text:
            boxes = _parse_boxes(text, size, class_names, skipped)
        item += image.suffix if image else ""
        annotations.append(
            Annotation(item, None, (str(image.absolute()) if isinstance(image, Path) else item, *size), boxes)
        )
    directories = {name.parent for name in documents.names}
    images = {stem for directory in directories for stem in list_images(directory)}
    skipped["image without a file of labels"] = len(images - {name.stem for name in documents.names})
    description = f"{NAME}, with the classes of {names_file}" if names_file else NAME
    return replace(build_box_table(annotations, description, skipped), class_names=class_names)


def _is_metadata(documents: Documents, name: PurePosixPath) -> bool:
    """Return whether `name` is a file such as classes.txt or train.txt, and does not start with a box."""
    if not _METADATA_FILE.fullmatch(name.stem):
        return False
    return not _LINE.match(documents.get_file(name).read_text("utf-8-sig", "replace"))


def _parse_boxes(
    text: str, size: tuple[float, float], class_names: Mapping[str, str], skipped: Counter[str]
) -> list[Box]:
    boxes, (image_width, image_height) = [], size
    for line_number, line in enumerate(text.splitlines(), start=1):
        if len(fields := line.split()) > 6:
            skipped["polygon or keypoint set"] += 1
        elif fields:
            if not _LINE.match(line) or max(abs(float(field)) for field in fields[1:]) > MAX_PROPORTION:
                raise InputError(
                    f"Line {line_number:,} must be a class index, then center x, center y, width and height from 0 "
                    f"to 1, and optionally a score; got {format_values([line])}."
                )
            index, x, y, width, height, *score = map(float, fields)
            label = str(int(index))
            if class_names and label not in class_names:
                count = format_count(len(class_names), "class")
                raise InputError(f"Line {line_number:,} has the class index {label}, but {count} are named.")
            corner = (x - width / 2) * image_width, (y - height / 2) * image_height
            extent = width * image_width, height * image_height
            boxes.append(Box(*corner, *extent, class_names.get(label, label), score[0] if score else None))
    return boxes


def _read_class_names(documents: Documents) -> tuple[str | None, dict[str, str]]:
    """Find the nearest file of class names. Return its name, and the class names by index."""
    files = (
        directory / name for directory in documents.list_ancestors(documents.names[0]) for name in NAMES_FILES
    )
    if (file := next((file for file in files if file.is_file()), None)) is None:
        return None, {}
    with prefix_errors(file.name):
        text = read_text(file, documents.encoding)
        names = _parse_yaml_names(text) if file.suffix in (".yaml", ".yml") else text.rstrip().splitlines()
    pairs = names.items() if isinstance(names, dict) else enumerate(names)
    return file.name, {str(index): name.strip() for index, name in pairs}


def _parse_yaml_names(text: str) -> list[str] | dict[str, str]:
    import yaml

    try:
        # BaseLoader builds only lists, dicts and text, so that "no" stays a name.
        document = yaml.load(text, yaml.BaseLoader)
    except yaml.YAMLError as error:
        raise InputError(f"It is not valid YAML: {error}") from error
    if not isinstance(document, dict) or not isinstance(names := document.get("names"), list | dict):
        raise InputError("It must have the key `names`, with a list or a mapping of class names.")
    return names


def _list_images(documents: Documents, directory: PurePosixPath) -> dict[str, File]:
    """Return by stem the images for the labels in `directory`: in it, or in the nearest directory named images."""
    ancestors = documents.list_ancestors(directory / "label")
    candidates = [ancestors[0]] + [
        each / "images" / split for each in ancestors[1:] for split in (directory.name, "")
    ]
    for candidate in (each for each in candidates if each.is_dir()):
        if images := {
            file.stem: file for file in candidate.iterdir() if file.suffix.lower() in IMAGE_FORMATS
        }:
            return images
    return {}


def write_yolo(labelling: Labelling, class_names: Sequence[str], path: Path) -> None:
    """Write `labelling`, whose images have a size, as a zip archive. The order of `class_names` is kept."""
    import yaml

    labels = labelling.classes
    if not class_names and all(re.fullmatch(r"\d{1,4}", label) for label in labels):  # indices
        class_names = [str(index) for index in range(max(map(int, labels), default=-1) + 1)]
    names = list(dict.fromkeys([*class_names, *labels]))
    indices = pd.Index(names).get_indexer(labels)[labelling.regions["label"].cat.codes]
    # Trainers reject a file with a value above 1.
    lower, upper = np.hsplit(GEOMETRY.to_edges(compute_proportions(labelling)).clip(0, 1), 2)
    numbers = np.hstack([(lower + upper) / 2, upper - lower]).round(8)
    fields = [part for column in numbers.T for part in (" ", format_numbers(column))]
    texts = labelling.join_by_item(concat_text(format_numbers(indices), *fields, "\n"), "")
    settings = {"train": "images", "val": "images", "names": dict(enumerate(names))}
    files = {"data.yaml": yaml.safe_dump(settings, allow_unicode=True, sort_keys=False)}
    files["classes.txt"] = "".join(" ".join(name.splitlines()) + "\n" for name in names)
    stems = list_unique_stems(labelling.content["image"].tolist())
    files |= {f"labels/{stem}.txt": text for stem, text in zip(stems, texts.to_pylist(), strict=True)}
    with zipfile.ZipFile(path, "w") as archive:
        for name, text in files.items():
            member = zipfile.ZipInfo(name)  # its fixed date makes the archive reproducible
            member.external_attr = 0o644 << 16
            archive.writestr(member, text)
