"""Simulated spans in generated sentences, and simulated boxes around handwritten digits."""

import numpy as np
import pandas as pd

from labelkit.workflows.demo.digits import DIGIT_SIZE, IMAGE_SCALE

TEXT_COUNT = 200
CITIES = ("Lisbon", "Oslo", "Nairobi", "Buenos Aires", "New Delhi", "Kyoto", "Cape Town", "Quito")
MONTHS = ("March", "June", "August", "November")
TEMPLATES = (
    "The parcel left {} on {}.",
    "Delivery to {} is due by {}.",
    "It reached {} before {} as planned.",
)
MISS_RATES = {"simulated-0": 0.05, "simulated-1": 0.1, "simulated-2": 0.15, "simulated-3": 0.6}
BOUNDARY_ERROR_RATE = 0.1

SCENE_COUNT = 200
DIGITS_PER_SCENE = 3
BOX_ERROR_RATE = 0.03  # for each of: missing, wrong class, shifted


def build_span_tables(rng: np.random.Generator) -> dict[str, pd.DataFrame]:
    """Return the texts, and the spans of annotators who miss or truncate some, by file stem."""
    texts, rows = [], []
    for item in range(TEXT_COUNT):
        phrases = {"CITY": rng.choice(CITIES), "DATE": f"{rng.integers(1, 29)} {rng.choice(MONTHS)}"}
        texts.append(text := rng.choice(TEMPLATES).format(*phrases.values()))
        for annotator, miss_rate in MISS_RATES.items():
            spans: list[tuple[int | None, int | None, str | None]] = []
            for label, phrase in phrases.items():
                end = text.index(phrase) + len(phrase)
                marked_text = phrase.split()[-1] if rng.random() < BOUNDARY_ERROR_RATE else phrase
                if rng.random() >= miss_rate:
                    spans.append((end - len(marked_text), end, label))
            rows += [(item, annotator, *span) for span in spans or [(None, None, None)]]
    return {
        "texts": pd.DataFrame({"text": texts}).rename_axis("item"),
        "spans": pd.DataFrame(rows, columns=["item", "annotator", "start", "end", "label"]).convert_dtypes(),
    }


def build_scenes(pixels: pd.DataFrame, digits: pd.Series) -> tuple[dict[str, np.ndarray], pd.DataFrame]:
    """Place the first rows of `pixels` side by side, `DIGITS_PER_SCENE` to an image.

    Returns:
        The intensities of each image by file name, and the true boxes in output pixels.
    """
    scenes, rows = {}, []
    for scene_index in range(SCENE_COUNT):
        name = f"scene-{scene_index:02}.png"
        scenes[name] = np.zeros((2 * DIGIT_SIZE, 2 * DIGIT_SIZE * DIGITS_PER_SCENE))
        for position in range(DIGITS_PER_SCENE):
            row_index = scene_index * DIGITS_PER_SCENE + position
            x, y = 2 * DIGIT_SIZE * position + row_index % 5, row_index % 7
            image = pixels.iloc[row_index].to_numpy().reshape(DIGIT_SIZE, DIGIT_SIZE)
            scenes[name][y : y + DIGIT_SIZE, x : x + DIGIT_SIZE] = image
            rows.append(
                (name, *IMAGE_SCALE * np.array([x, y, DIGIT_SIZE, DIGIT_SIZE]), digits.iloc[row_index])
            )
    return scenes, pd.DataFrame(rows, columns=["item", "x", "y", "width", "height", "label"])


def build_box_tables(truth: pd.DataFrame, rng: np.random.Generator) -> dict[str, pd.DataFrame]:
    """Return boxes with errors, and the output of a simulated detector, by file stem."""
    is_missing, is_mislabeled, is_shifted = rng.random((3, len(truth))) < BOX_ERROR_RATE
    boxes = truth.assign(
        label=(truth["label"] + is_mislabeled) % 10, x=truth["x"] + is_shifted * truth["width"] // 2
    )
    detections = truth.assign(
        x=truth["x"] + rng.integers(4, size=len(truth)), score=rng.beta(12, 1, len(truth)).round(3)
    )
    return {"boxes": boxes[~is_missing], "detections": detections}
