from itertools import combinations

import pandas as pd
import pytest

import labelkit as lk
from tests.regions.support import simulate_crowd


def test_exact_f1_equals_naive_count_over_annotator_pairs():
    votes = simulate_crowd("span")[0].query("item < 30")
    rows = []
    for _, item in votes.groupby("item"):
        answers = {
            name: set(each.dropna().iloc[:, 2:].itertuples(index=False))
            for name, each in item.groupby("annotator")
        }
        for pair in combinations(answers, 2):
            first, second = (answers[name] for name in pair)
            rows += [(*pair, span.label, span in first & second) for span in [*first, *second]]
    expected = pd.DataFrame(rows, columns=["first", "second", "label", "is_matched"])
    agreement = lk.agreement(votes)
    assert agreement.table.loc["f1_exact", "value"] == pytest.approx(expected["is_matched"].mean())
    by_pair = agreement.by_pair.set_index(["first", "second"]).dropna()
    for table, keys in [(agreement.by_class, "label"), (by_pair, ["first", "second"])]:
        assert table["f1_exact"].to_dict() == pytest.approx(
            expected.groupby(keys)["is_matched"].mean().to_dict()
        )


def test_overlap_matches_one_to_one_within_class():
    rows = [
        ("ann", 0, 10, "A"),
        ("ann", 20, 25, "A"),
        ("bob", 0, 4, "A"),
        ("bob", 5, 10, "A"),
        ("bob", 20, 25, "B"),
    ]
    votes = pd.DataFrame(rows, columns=["annotator", "start", "end", "label"]).assign(item=0)
    assert lk.agreement(votes).table["value"].to_dict() == pytest.approx({"f1_exact": 0, "f1_overlap": 2 / 5})


def test_alpha_and_judges_raise_input_error():
    votes = simulate_crowd("box")[0].query("item < 30")
    with pytest.raises(lk.InputError, match="pairwise F1"):
        lk.krippendorff_alpha(votes)
    with pytest.raises(lk.InputError, match="agreement_by_pair"):
        lk.compare_judges(votes, humans=[0, 1])
