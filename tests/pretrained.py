"""Real pretrained models, and small synthetic data for them."""

from functools import cache
from importlib.util import find_spec
from itertools import product

import numpy as np
import pandas as pd
import pytest
from PIL import Image, ImageDraw

from labelkit.encoders.checkpoints import Checkpoint, CheckpointUnavailableError
from tests.support import skip_unless_ci

SMALL_IMAGE_MODEL = "microsoft/resnet-18"
TOPICS = {
    "animal": ["dog", "cat", "horse", "rabbit", "goat", "parrot", "tiger", "sheep"],
    "food": ["pizza", "soup", "salad", "sandwich", "cake", "omelette", "pasta", "burger"],
    "vehicle": ["car", "truck", "bus", "train", "tractor", "van", "scooter", "tram"],
}
SENTENCE_PREFIXES = [
    "I saw a",
    "Where is the",
    "She asked about my",
    "We paid for that",
    "Tell me about this",
]


def open_checkpoint_or_skip(name):
    if not all(map(find_spec, ["onnxruntime", "transformers"])):
        pytest.skip("needs the [embed] extra")
    checkpoint = _open_checkpoint(name)
    if isinstance(checkpoint, str):
        skip_unless_ci(checkpoint)
    return checkpoint


@cache
def _open_checkpoint(name):
    try:
        return Checkpoint.from_name(name)
    except CheckpointUnavailableError as error:
        return str(error)


def build_topic_table():
    """Build a table of 120 texts, labeled with their topics."""
    rows = [
        (f"{prefix} {noun}", topic)
        for topic in TOPICS
        for noun, prefix in product(TOPICS[topic], SENTENCE_PREFIXES)
    ]
    return pd.DataFrame(rows, columns=["text", "label"]).rename(lambda row: f"t{row:03}").rename_axis("item")


def draw_shape(path, shape, seed):
    rng, image = np.random.default_rng(seed), Image.new("RGB", (64, 64), "white")
    left, top, side = rng.integers(2, 20), rng.integers(2, 20), rng.integers(28, 42)
    canvas, color = ImageDraw.Draw(image), tuple(rng.integers(160, size=3).tolist())
    if shape == "disc":
        canvas.ellipse([left, top, left + side, top + side], color)
    else:
        for x in range(left % 4, 64, side // 4):
            canvas.line([x, 0, x, 64], color, 2)
    path.parent.mkdir(parents=True, exist_ok=True)
    image.save(path)
    return path
