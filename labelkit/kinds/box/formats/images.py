"""The names and sizes of image files."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from urllib.parse import unquote

from labelkit.io.exports.label_studio.reader import strip_upload_prefix
from labelkit.io.formats.images import IMAGE_FORMATS

_UNSAFE_CHARACTERS = re.compile(r'[<>:"|?*\x00-\x1f]|^\.')


def split_image_path(image: str) -> tuple[str, ...]:
    """Split the path or URL `image` into its directories and its stem, without Label Studio's upload prefix."""
    if "://" in image or image.startswith("/data/"):
        image = unquote(image.partition("?d=")[2] or strip_upload_prefix(image).partition("?")[0])
    *directories, name = image.replace("\\", "/").split("/")
    stem, dot, suffix = name.rpartition(".")
    return *directories, stem if (dot + suffix).lower() in IMAGE_FORMATS else name


def build_image_keys(*image_lists: Iterable[str]) -> list[list[str]]:
    """Return each image's stem, with as many directories as tell it from the other images of any one list."""
    path_lists = [[split_image_path(image) for image in images] for images in image_lists]
    key_lists = [[path[-1] for path in paths] for paths in path_lists]
    for depth in range(2, max((len(path) for paths in path_lists for path in paths), default=0) + 1):
        repeated = {key for keys in key_lists for key, count in Counter(keys).items() if key and count > 1}
        if not repeated:
            break
        key_lists = [
            [
                "/".join(path[-depth:]) if key in repeated else key
                for key, path in zip(keys, paths, strict=True)
            ]
            for keys, paths in zip(key_lists, path_lists, strict=True)
        ]
    return key_lists


def list_unique_stems(images: Sequence[str]) -> list[str]:
    """Return for each of `images` a distinct relative path without a suffix, which stays inside any directory."""
    stems, counts = [], Counter[str]()
    for key in build_image_keys(images)[0]:
        stem = "/".join(_UNSAFE_CHARACTERS.sub("_", part) for part in key.split("/") if part) or "_"
        counts[stem.casefold()] += 1
        stems.append(stem if counts[stem.casefold()] == 1 else f"{stem} ({counts[stem.casefold()]})")
    return stems
