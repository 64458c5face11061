import pandas as pd
import pytest

from labelkit.kinds.pair.outcomes import extract_prompt_ids, find_mirror_indices

COMPARED = pd.DataFrame(
    [
        ("skipped: a vs b", "a", "b"),
        ("q: 1: é vs b", "é", "b"),
        ("a vs b: a vs b", "a", "b"),
        ("é", "a", "b"),  # shorter than the suffix
        ("éééééé", "a", "bb"),  # the suffix would start inside a character
        ("q: 1: b vs é", "b", "é"),
        ("q: a vs a", "a", "a"),
    ],
    columns=["item", "left", "right"],
).set_index("item")[1:]


def test_extract_prompt_ids_removes_only_matching_suffix():
    assert extract_prompt_ids(COMPARED).tolist() == ["q: 1", "a vs b", "é", "éééééé", "q: 1", "q"]


def test_find_mirror_indices_matches_swapped_sides_within_prompt():
    assert find_mirror_indices(COMPARED).tolist() == [4, -1, -1, -1, 0, 5]


@pytest.mark.parametrize(("left", "right"), [(1, -20), (1.0, 2.5), (True, "x"), (("a", 1), ("b", 2))])
def test_find_mirror_indices_formats_candidates_as_str(left, right):
    ids = [f"{left} vs {right}", f"{right} vs {left}"]
    compared = pd.DataFrame({"left": [left, right], "right": [right, left]}, ids)
    assert find_mirror_indices(compared).tolist() == [1, 0]
