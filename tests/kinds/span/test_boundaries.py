import numpy as np
import pandas as pd
import pytest

import labelkit as lk
from benchmarks.simulated_regions import RegionDesign, score_regions, simulate_regions

COLUMNS = ["item", "annotator", "start", "end", "label"]


@pytest.mark.parametrize(
    ("text", "start", "end"), [("we met Ann Lee today", 7, 14), ("我们见了「李安」先生", 5, 7)]
)
def test_texts_decide_tied_boundary_by_other_items(text, start, end):
    rows = [(item, name, start, end, "PER") for item in range(60) for name in range(3)]
    rows += [(item, 3, start - 4, end, "PER") for item in range(60)]
    rows += [(60, 4, start, end, "PER"), (60, 5, start - 4, end, "PER")]
    votes = pd.DataFrame(rows, columns=COLUMNS)
    assert lk.aggregate_spans(votes).regions["start"].iloc[-1] == start - 4
    assert lk.aggregate_spans(votes, [text] * 61).regions["start"].iloc[-1] == start


def test_uninformative_texts_do_no_harm_on_long_spans_without_spaces():
    votes, simulator = simulate_regions(RegionDesign(max_length=30, token_width=1, boundary_error_rate=0.25))
    results = (lk.aggregate_spans(votes, texts).regions for texts in (None, simulator.draw_texts()))
    assert np.subtract(*(score_regions(regions, simulator.truth) for regions in results)) < 0.01


def test_spans_after_end_of_texts_raise_input_error():
    votes = pd.DataFrame([(item, 0, 0, 6, "PER") for item in "ab"], columns=COLUMNS)
    with pytest.raises(lk.InputError, match=r"2 items: 'a', 'b'.*code points"):
        lk.aggregate_spans(votes, {"a": "李安", "b": "李白"})
    notes = lk.aggregate_spans(votes, {"a": "李安"}).notes
    assert "Those texts were not used" in notes[0]
    assert "no text for 1 item" in notes[1]
