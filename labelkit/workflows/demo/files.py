"""Write the demo's tables and images."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from labelkit.io.output.saving import save_result
from labelkit.workflows.demo.digits import DIGIT_SIZE, IMAGE_SCALE, build_digit_tables
from labelkit.workflows.demo.judges import build_judge_tables
from labelkit.workflows.demo.regions import build_box_tables, build_scenes, build_span_tables

DEMO_SUMMARY = {
    "command": "demo",
    "notes": [
        "Images: UCI handwritten digits (Alpaydin and Kaynak), from scikit-learn. All votes are simulated."
    ],
}


def write_demo_files(directory: Path, random_state: int = 0) -> dict[str, pd.DataFrame]:
    """Write CSV files to `directory`/data and PNG files to `directory`/images.

    Returns:
        The tables by file stem.
    """
    rng = np.random.default_rng(random_state)
    tables = build_digit_tables(random_state)
    pixels = tables["features"]
    scenes, true_boxes = build_scenes(pixels, tables["truth"]["label"])
    tables |= build_judge_tables(rng) | build_span_tables(rng) | build_box_tables(true_boxes, rng)
    save_result(directory / "data", tables, "csv", DEMO_SUMMARY, (), {})
    digit_images = dict(zip(pixels.index, pixels.to_numpy().reshape(-1, DIGIT_SIZE, DIGIT_SIZE), strict=True))
    _write_images(directory / "images", digit_images | scenes)
    return tables


def _write_images(directory: Path, images: Mapping[str, np.ndarray]) -> None:
    writers = {name: partial(_write_image, intensities) for name, intensities in images.items()}
    save_result(directory, {}, "csv", DEMO_SUMMARY, (), writers)


def _write_image(intensities: np.ndarray, path: Path) -> None:
    """Write `intensities`, from 0 to 16, as dark pixels on white that are enlarged by `IMAGE_SCALE`."""
    image = Image.fromarray((255 - 15.9 * intensities).astype(np.uint8))
    image.resize((IMAGE_SCALE * image.width, IMAGE_SCALE * image.height), Image.Resampling.NEAREST).save(path)
