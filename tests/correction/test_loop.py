"""The order of the report's review queue, before and after checks."""

import json
import re

import labelkit as lk
from tests.correction.test_cleaning import TABLE, TRUTH


def read_queue(cleaning):
    return json.loads(re.search(r'id="queue"[^>]*>(.*?)</script>', cleaning.to_html(), re.DOTALL)[1])


def test_review_queue_follows_gain_once_labels_are_corrected():
    unchecked = lk.clean(TABLE)
    assert read_queue(unchecked)["items"][0]["id"] == str(unchecked.issues.to_review.index[0])
    cleaning = unchecked.refit(gold=unchecked.next_to_check.head(100).assign(label=TRUTH))
    queue, expected = read_queue(cleaning), cleaning.next_to_check["gain"].nlargest(50).index
    assert [int(entry["id"]) for entry in queue["items"][:50]] == expected.tolist()
    assert queue["spotCheck"][0]["draw"] == 101
