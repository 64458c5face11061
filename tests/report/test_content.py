"""The texts and images that the review embeds."""

import base64
import io
import json
import re

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import labelkit as lk
from labelkit.report import review
from labelkit.report.content import Content
from tests.report.support import build_spot_check, describe_image, parse_queue


def create_striped_image(foreground, background, dtype):
    return Image.fromarray(np.array([[foreground] * 16 + [background] * 16] * 32, dtype))


@pytest.mark.parametrize(
    "image",
    [
        create_striped_image(3_000, 40_000, np.uint16),
        create_striped_image((255, 255, 255, 255), (255, 255, 255, 0), np.uint8),
        create_striped_image((0, 0, 0, 255), (0, 0, 0, 0), np.uint8),
    ],
    ids=["16 bits", "white on transparent", "black on transparent"],
)
def test_thumbnail_keeps_contrast_for_16_bit_and_transparent_images(tmp_path, image):
    thumbnail = Image.open(
        io.BytesIO(base64.b64decode(describe_image(tmp_path, image)["images"][0]["url"].split(",")[1]))
    )
    assert np.ptp(np.asarray(thumbnail.convert("L"))) > 200


def test_image_size_is_that_of_the_rotated_original(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6  # the orientation of a camera that was held upright
    Image.new("RGB", (1_700, 900)).save(tmp_path / "a.jpg", exif=exif)
    (description,) = Content((), (tmp_path,)).describe_items(pd.Index(["a.jpg"]), 0, 0)
    assert description["images"][0]["size"] == (900, 1_700)


def test_report_embeds_images_only_from_input_directory_also_if_column_is_ignored(tmp_path, blobs):
    (directory := tmp_path / "data").mkdir()
    for path in (directory / "inside.png", tmp_path / "outside.png"):
        Image.new("RGB", (40, 30)).save(path)
    columns = {"picture": "inside.png", "other": "../outside.png", "owner": "Ms Private"}
    blobs[0].assign(label=blobs[1], **columns).to_csv(directory / "table.csv")
    html = lk.clean(directory / "table.csv", ignore=list(columns)).to_html()
    assert [image["name"] for image in parse_queue(html)["items"][0]["images"]] == ["picture"]
    assert "Ms Private" not in html


def test_long_texts_shorten_queue_and_are_truncated_with_notice():
    texts = pd.DataFrame({"prompt": "why " * 500, "reply": ["word " * 3_000] * 299 + ["word " * 9_000]})
    content, items = Content((texts,)), texts.index[::-1]
    entries = list(content.describe_items(items, review.MAX_TEXT_BYTES // 300, 0))
    queue = review.build_queue(
        entries, pd.Index(["a"]), spot_check=build_spot_check(*texts.index), content=content
    )
    assert len(json.dumps(queue)) < 4e6
    assert min(len(queue["items"]), len(queue["spotCheck"])) >= 100
    longest, untruncated = (dict(entry["texts"]) for entry in queue["items"][:2])
    assert untruncated == texts.iloc[0].to_dict()
    assert longest["prompt"] == untruncated["prompt"]
    assert re.search(r"\[29,000 more characters", longest["reply"])
