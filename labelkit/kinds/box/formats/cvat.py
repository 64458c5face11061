"""CVAT's XML, version 1.1: images with shapes, or a video's tracks."""

import re
from collections import Counter, defaultdict
from pathlib import PurePosixPath
from xml.etree.ElementTree import Element

from labelkit.io.layouts.extract import ReadOptions
from labelkit.kinds.box.formats.shapes import Box, build_box_table, parse_xml
from labelkit.regions.formats.documents import Documents
from labelkit.regions.formats.table import Annotation, RegionTable

NAME = "CVAT"
SUFFIXES = (".xml",)
IS_FILE_PER_ITEM = False
_SHAPE_NAMES = {"points": "keypoint", "tag": "image tag"}


def has_signature(name: PurePosixPath, head: str) -> bool:
    return re.search(r"<annotations[\s>]", head) is not None


def read_documents(documents: Documents, options: ReadOptions, reference: RegionTable | None) -> RegionTable:
    with documents.open_text(documents.names[0]) as text:
        root = parse_xml(text)
    annotations, skipped = [], Counter[str]()
    for image in root.iterfind("image"):
        content = (image.attrib["name"], image.get("width"), image.get("height"))
        boxes = [_parse_box(shape, shape.get("label")) for shape in image.iterfind("box")]
        skipped.update(_SHAPE_NAMES.get(shape.tag, shape.tag) for shape in image if shape.tag != "box")
        annotations.append(Annotation(content[0], None, content, boxes))
    if annotations:
        skipped["video track"] += len(root.findall("track"))
    return build_box_table(annotations or _read_tracks(root, skipped), NAME, skipped)


def _read_tracks(root: Element, skipped: Counter[str]) -> list[Annotation[Box]]:
    """Return an item per frame in which a track has a shape. CVAT exports the interpolated frames too."""
    boxes = defaultdict[int, list[Box]](list)
    for track in root.iterfind("track"):
        for shape in (shape for shape in track if shape.get("outside") != "1"):
            if shape.tag == "box":
                boxes[int(shape.attrib["frame"])].append(_parse_box(shape, track.get("label")))
            else:
                skipped[_SHAPE_NAMES.get(shape.tag, shape.tag)] += 1
    size = [root.findtext(f"meta//original_size/{key}") for key in ("width", "height")]
    names = {frame: f"frame_{frame:06}" for frame in sorted(boxes)}
    return [Annotation(name, None, (name, *size), boxes[frame]) for frame, name in names.items()]


def _parse_box(shape: Element, label: str | None) -> Box:
    box = Box.from_corners((shape.attrib[key] for key in ("xtl", "ytl", "xbr", "ybr")), label)
    return box.enclose_rotation(float(shape.get("rotation", 0)), pivot=0.5)
