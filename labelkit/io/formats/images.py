"""Finding and decoding image files."""

import zipfile
from collections.abc import Iterable
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from PIL.Image import Image

IMAGE_FORMATS = {
    ".bmp": "BMP",
    ".gif": "GIF",
    ".jpeg": "JPEG",
    ".jpg": "JPEG",
    ".png": "PNG",
    ".tif": "TIFF",
    ".tiff": "TIFF",
    ".webp": "WEBP",
}
MAX_PIXELS = 80_000_000


class UnreadableImageError(Exception):
    """An image cannot be decoded. The message is "damaged" or "too large"."""


def is_image_name(cell: object) -> bool:
    """Return whether `cell` is a path or URL with a suffix in `IMAGE_FORMATS`."""
    text = str(cell).lower() if isinstance(cell, str | Path) else ""
    # The substring test avoids parsing most cells as paths, which is slow.
    return any(map(text.__contains__, IMAGE_FORMATS)) and _parse_path(text).suffix in IMAGE_FORMATS


def find_image(cell: str, directories: Iterable[Path]) -> Path | None:
    """Find the file that `cell` names in `directories`. A URL or server path matches by file name; none is fetched."""
    from labelkit.io.exports.label_studio.reader import strip_upload_prefix  # loads pandas

    path = _parse_path(cell)
    names = [cell, str(path), *([path.name] if path.is_absolute() or "://" in cell else [])]
    names += map(strip_upload_prefix, names[:])
    for candidate in (directory / name for name in dict.fromkeys(names) for directory in directories):
        try:
            if candidate.is_file():
                return candidate.absolute()
        except OSError:  # such as a name that is too long
            continue
    return None


def _parse_path(cell: str) -> PurePosixPath:
    return PurePosixPath((cell.partition("?")[0] if "://" in cell else cell).strip().replace("\\", "/"))


def read_image(path: Path, min_side_pixels: int, *, contrast: bool = False) -> Image:
    """Decode an image as RGB, with its EXIF orientation applied.

    Args:
        path: The file.
        min_side_pixels: A large image is downsampled, but its shorter side stays at least this long.
        contrast: Whether to fill transparent pixels with the least used of white, black and gray, or with white.
    """
    from PIL import Image, ImageOps

    try:
        with Image.open(path, formats=sorted(set(IMAGE_FORMATS.values()))) as file:
            file.draft("RGB", (min_side_pixels, min_side_pixels))
            if file.width * file.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            ImageOps.exif_transpose(file, in_place=True)
            image = _convert_to_rgb(file, contrast)
    except Image.DecompressionBombError as error:
        raise UnreadableImageError("too large") from error
    except Exception as error:  # Pillow's decoders raise many exception types
        raise UnreadableImageError("damaged") from error
    factor = min(image.size) // min_side_pixels
    return image.reduce(factor) if factor > 1 else image


def read_image_size(path: Path | zipfile.Path) -> tuple[int, int] | None:
    """Return the width and height of an image in its EXIF orientation, or None if `path` is unreadable."""
    from PIL import ExifTags, Image

    try:
        with (
            path.open("rb") as stream,
            Image.open(stream, formats=sorted(set(IMAGE_FORMATS.values()))) as file,
        ):
            # PNG's own `getexif` would decode the pixels.
            is_transposed = Image.Image.getexif(file).get(ExifTags.Base.Orientation) in (5, 6, 7, 8)
            return (file.height, file.width) if is_transposed else file.size
    except Exception:  # Pillow's decoders raise many exception types
        return None


def _convert_to_rgb(image: Image, contrast: bool) -> Image:
    from PIL import Image

    if image.mode.startswith(("I", "F")):  # converting would clip a 16-bit scan to white
        levels = np.nan_to_num(np.asarray(image, dtype=np.float32))
        image = Image.fromarray(((levels - levels.min()) * (255 / (np.ptp(levels) or 1))).astype(np.uint8))
    if image.has_transparency_data:
        image = image.convert("RGBA")
        background = Image.new("RGBA", image.size, _select_background_color(image) if contrast else "white")
        image = Image.alpha_composite(background, image)
    return image if image.mode == "RGB" else image.convert("RGB")


def _select_background_color(image: Image) -> str:
    counts = image.convert("L").histogram(mask=image.getchannel("A"))
    shades = {"white": counts[171:], "black": counts[:85], "grey": counts[85:171]}
    return min(shades, key=lambda shade: sum(shades[shade]))
