"""Pascal VOC: an XML file per image."""

import re
from collections import Counter
from pathlib import PurePosixPath, PureWindowsPath
from xml.etree.ElementTree import Element

from labelkit.core.errors import InputError
from labelkit.io.layouts.extract import ReadOptions
from labelkit.kinds.box.formats.shapes import Box, build_box_table, parse_xml
from labelkit.regions.formats.documents import Documents
from labelkit.regions.formats.table import Annotation, RegionTable

NAME = "Pascal VOC"
SUFFIXES = (".xml",)
IS_FILE_PER_ITEM = True
_OTHER_SHAPES = {
    "polygon": "polygon",
    "robndbox": "rotated box",
    "keypoints": "keypoint",
    "part": "object part",
}


def has_signature(name: PurePosixPath, head: str) -> bool:
    return re.search(r"<annotation[\s>]", head) is not None and "<annotations" not in head


def read_documents(documents: Documents, options: ReadOptions, reference: RegionTable | None) -> RegionTable:
    annotations, skipped = [], Counter[str]()
    for name, item in zip(documents.names, documents.list_item_ids(), strict=True):
        with documents.open_text(name) as text:
            root = parse_xml(text)
            if root.tag != "annotation":
                raise InputError(f"Its root element is <{root.tag}>, not <annotation>.")
            image = PureWindowsPath((root.findtext("filename") or "").strip())
            size = [float(root.findtext(f"size/{key}") or 0) for key in ("width", "height")]
            boxes = _parse_objects(root, skipped)
        # Among several files, <filename> is stale if the files were renamed.
        stem = image.stem if len(documents.names) == 1 and documents.path.is_file() and image.stem else item
        annotations.append(Annotation(stem + image.suffix, None, (stem + image.suffix, *size), boxes))
    return build_box_table(annotations, NAME, skipped)


def _parse_objects(root: Element, skipped: Counter[str]) -> list[Box]:
    boxes = []
    for element in root.iterfind("object"):
        shapes = [_OTHER_SHAPES[child.tag] for child in element if child.tag in _OTHER_SHAPES]
        if (bounds := element.find("bndbox")) is None:
            shapes = shapes or ["object without a box"]
        else:
            corners = {child.tag: child.text for child in bounds}
            label = (element.findtext("name") or "").strip() or None
            boxes.append(Box.from_corners((corners[key] for key in ("xmin", "ymin", "xmax", "ymax")), label))
        skipped.update(shapes)
    return boxes
