"""Hashing and decoding of image files. Worker processes import this module, so it loads neither pandas nor torch."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from labelkit.io.formats.images import UnreadableImageError, read_image

DECODED_SIDE_PIXELS = 512  # at least the input size of common models
MAX_ASPECT_RATIO = 4  # a processor scales the short side up, which for a thin strip would take gigabytes


class DecodedImages(NamedTuple):
    """`pixels` has the images whose status is "". The other `statuses` are keys of `WARNING_TEMPLATES`."""

    pixels: np.ndarray
    statuses: list[str]


@dataclass(frozen=True)
class CenterCrop:
    """Resizes the shorter side to `resized_side`, and crops the center, as bytes of shape (height, width, 3)."""

    resized_side: int
    width: int
    height: int
    resample: int

    def __call__(self, image: Image.Image) -> np.ndarray:
        """Resample only the cropped region, which can change a byte by rounding."""
        width, height = (int(self.resized_side * side / min(image.size)) for side in image.size)
        left, top = (width - self.width) // 2, (height - self.height) // 2
        box = (
            left * image.width / width,
            top * image.height / height,
            (left + self.width) * image.width / width,
            (top + self.height) * image.height / height,
        )
        return np.asarray(image.resize((self.width, self.height), self.resample, box))


def decode_images(preprocess: Callable[[Image.Image], np.ndarray], paths: Sequence[str]) -> DecodedImages:
    """Read each of `paths`, and apply `preprocess`, whose results must have one shape."""
    pixels, statuses = [], []
    for path in paths:
        try:
            image = read_image(Path(path), DECODED_SIDE_PIXELS)
        except UnreadableImageError as error:
            statuses.append(str(error))
            continue
        left, top = (max(side - MAX_ASPECT_RATIO * min(image.size), 0) // 2 for side in image.size)
        if left or top:
            image = image.crop((left, top, image.width - left, image.height - top))
        pixels.append(preprocess(image))
        statuses.append("")
    return DecodedImages(np.array(pixels), statuses)


def hash_files(paths: Sequence[str]) -> list[bytes | str]:
    """Return the SHA-256 of each of `paths`, or "missing" if it cannot be read."""
    return list(map(_hash_file, paths))


def _hash_file(path: str) -> bytes | str:
    try:
        if not Path(path).is_file():
            return "missing"
        with Path(path).open("rb", buffering=0) as file:
            return hashlib.file_digest(file, "sha256").digest()
    except OSError:
        return "missing"
