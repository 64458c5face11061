"""Checks that omit the confirmed labels must not pass as a random sample."""

import pytest

import labelkit as lk
from tests.correction.test_cleaning import TABLE, TRUTH


@pytest.fixture(scope="module")
def cleaning():
    return lk.clean(TABLE)


@pytest.fixture(scope="module")
def checks(cleaning):
    return cleaning.next_to_check.head(100).assign(label=TRUTH)


def test_refit_rejects_checks_with_only_wrong_rows(cleaning, checks):
    with pytest.raises(lk.InputError, match="not a random sample"):
        cleaning.refit(gold=checks[checks["label"] != TABLE["label"][checks.index]])


def test_refit_rejects_checks_with_a_third_of_labels_empty(cleaning, checks):
    with pytest.raises(lk.InputError, match="also those whose label was right"):
        cleaning.refit(gold=checks.assign(label=checks["label"].where(checks["draw"] % 3 > 0)))


def test_refit_accepts_entire_queue(cleaning):
    refitted = cleaning.refit(gold=cleaning.next_to_check.assign(label=TRUTH))
    assert refitted.progress.gold_count == len(TABLE)


def test_refit_notes_gold_that_overrides_random_sample(cleaning, checks):
    other_label = next(label for label in TRUTH if label != checks["label"].iloc[0])
    refitted = cleaning.refit(gold={checks.index[0]: other_label}, random_gold=checks)
    assert any("override the random sample's labels for 1 item" in note for note in refitted.issues.notes)
