import numpy as np
import pandas as pd
import pytest

import labelkit as lk
from labelkit.correction.queue import CHECKS_PER_DRAW, FIRST_SAMPLE_SIZE, build_gain_rows
from tests.support import sample_truth, simulate_probabilities

TRUTH = sample_truth(900, 3)
PROBABILITIES = simulate_probabilities(TRUTH, 1.2)
LABELS = lk.add_label_noise(TRUTH, 0.2)


def test_gain_falls_with_margin_of_current_label():
    probabilities = np.array([[0.5, 0.4, 0.1], [0.1, 0.9, 0.0], [0.3, 0.3, 0.4]])
    rows = build_gain_rows(
        pd.Index(list("abc")), probabilities, np.array([0, 0, 2]), np.array([False, False, True])
    )
    assert rows.round(6).to_dict("index") == {
        "a": {"gain": 0.45, "error_probability": 0.5},
        "b": {"gain": 0.9, "error_probability": 0.9},
    }


def test_queue_without_checks_begins_with_spot_check():
    issues = lk.find_label_issues(LABELS, PROBABILITIES)
    head = issues.next_to_check.head(FIRST_SAMPLE_SIZE)
    assert head.index.equals(issues.spot_check.index[:FIRST_SAMPLE_SIZE])
    assert head["draw"].tolist() == list(range(1, FIRST_SAMPLE_SIZE + 1))


@pytest.mark.parametrize("sample_size", [12, 40, 150])
def test_every_prefix_keeps_enough_draws_and_omits_checked_items(sample_size):
    sample = lk.find_label_issues(LABELS, PROBABILITIES).spot_check.index[:sample_size]
    queue = lk.find_label_issues(LABELS, PROBABILITIES, random_gold=TRUTH[sample]).next_to_check
    assert sorted(queue.index) == sorted(TRUTH.index.difference(sample))
    head = queue.head(400)
    sample_sizes = sample_size + head["draw"].notna().cumsum()
    assert (sample_sizes >= (sample_size + np.arange(1, 401)) / CHECKS_PER_DRAW - 2).all()
    assert head["draw"].dropna().is_monotonic_increasing
    assert head["draw"].isna().mean() > 0.55
    assert head.loc[head["draw"].isna(), "gain"].is_monotonic_decreasing


def test_filled_queue_is_split_into_sample_and_selected_gold():
    queue = lk.find_label_issues(LABELS, PROBABILITIES).next_to_check
    queue["label"] = TRUTH[queue.index[:350]]
    issues = lk.find_label_issues(LABELS, PROBABILITIES, gold=queue)
    assert issues.progress.gold_count == 350
    assert issues.n_checked == queue["draw"].head(350).count() < 350
