"""Functions that drive the review in a browser, and build a report directly from queue data."""

import json
import re

import pandas as pd

from labelkit.report import review
from labelkit.report.content import Content
from labelkit.report.page import Page

TREES = ["ash", "elm", "oak"]


def press_keys(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def set_event_time(page, milliseconds):
    """Give all further events this `timeStamp`, so that the page's timeouts do not depend on the machine's load."""
    page.evaluate(
        "value => void Object.defineProperty(Event.prototype, 'timeStamp', { value })", milliseconds
    )


def get_listed_ids(page):
    """Return the ids on all pages of the open list, and select its first item."""
    return page.evaluate("""() => {
        const [ids, nextButton] = [[], document.getElementById("next-page")];
        const options = { key: "Home", bubbles: true };
        const pressHome = () => document.body.dispatchEvent(new KeyboardEvent("keydown", options));
        for (pressHome(); ; nextButton.click()) {
            ids.push(...[...document.querySelectorAll("#items li")].map((row) => row.dataset.cell));
            if (nextButton.disabled) return pressHome(), ids;
        }
    }""")


def get_selected_id(page):
    return page.get_attribute("#items [aria-selected=true]", "data-cell")


def download_rows(page, path):
    with page.expect_download() as download_info:
        page.evaluate("document.getElementById('download').click()")
    download_info.value.save_as(path)
    return pd.read_csv(path, dtype=str, keep_default_na=False).to_numpy().tolist()


def download_labels(page, path):
    return pd.Series({item: label for item, label, _ in download_rows(page, path)})


def write_review(directory, classes, entry=(), data_id="", **options):
    """Write a report whose queue has the items q0 to q7 with the first class, each updated with `entry`."""
    entries = [
        {"id": f"q{n}", "cell": f"q{n}", "label": 0, "errorProbability": 0.4, **dict(entry)} for n in range(8)
    ]
    queue = review.build_queue(entries, pd.Index(classes), **options)
    Page("Review", [], {"Items": 20}, [], [], [], queue, data_id).write_html(directory / "report.html")
    return directory


def parse_queue(html):
    return json.loads(re.search(r'id="queue">(.*?)</script>', html)[1])


def describe_image(directory, image):
    image.save(directory / "picture.png")
    (description,) = Content((), (directory,)).describe_items(pd.Index(["picture.png"]), 0, 0)
    return description


def build_spot_check(*items):
    return pd.DataFrame({"label": None, "draw": range(1, len(items) + 1)}, pd.Index(items, name="item"))
