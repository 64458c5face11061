import numpy as np
import pandas as pd

from labelkit.consensus.annotators.durations import assess_durations

ANNOTATORS = pd.Index(list("abcdef"))


def simulate_durations(speeds, item_count=40):
    rng = np.random.default_rng(0)
    seconds = (
        np.exp(rng.normal(3, 0.7, (item_count, 1)) + rng.normal(0, 0.5, (item_count, len(speeds)))) * speeds
    )
    table = pd.DataFrame(seconds, columns=ANNOTATORS[: len(speeds)]).stack()
    return table.rename_axis(["item", "annotator"]).reset_index(name="seconds")


def find_too_fast(table):
    return list(ANNOTATORS[assess_durations(table, ANNOTATORS)["too_fast"]])


def test_too_fast_is_true_only_below_duration_ratio():
    table = simulate_durations([0.08, 0.5, 1, 1, 2])
    assert find_too_fast(table) == ["a"]
    pace = assess_durations(table, ANNOTATORS)
    assert pace.loc["b", "seconds"] == table.query("annotator == 'b'")["seconds"].median()
    assert np.isnan(pace.loc["f", "seconds"])


def test_too_fast_is_false_when_items_are_short():
    table = simulate_durations([1] * 6)
    is_short, is_pair = table["item"] < 20, table["annotator"] < "c"
    table.loc[is_short, "seconds"] /= 20
    assert find_too_fast(table[is_short == is_pair]) == []


def test_too_fast_is_false_when_peer_duration_is_outlier():
    table = simulate_durations([1, 50, 1, 1, 1, 1])
    assert find_too_fast(table[(table["item"] < 20) == (table["annotator"] < "c")]) == []


def test_usual_duration_is_crowd_median_without_peers():
    table = simulate_durations([0.05, 1, 1, 1])
    assert find_too_fast(table.assign(item=range(len(table)))) == ["a"]


def test_too_fast_is_false_with_few_or_zero_durations():
    assert find_too_fast(simulate_durations([0.05, 1, 1, 1], item_count=3)) == []
    assert find_too_fast(simulate_durations([0, 1, 1, 1])) == find_too_fast(simulate_durations([0, 0])) == []
