"""The correction through `clean`, on simulated labels whose errors follow a rule."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import labelkit as lk
from benchmarks.datasets import compute_calibration_error
from tests.support import run, sample_truth, simulate_probabilities


def simulate_table(row_count=1_200, seed=0):
    """Three classes. Class 1 is labelled 2 wherever column 3 is positive, and 5% of all labels are random."""
    rng = np.random.default_rng(seed)
    truth = sample_truth(row_count, 3, seed)
    features = pd.DataFrame(rng.normal(size=(row_count, 6)) + 2.5 * np.eye(3, 6)[truth]).add_prefix("x")
    labels = lk.add_label_noise(truth.mask((truth == 1) & (features["x3"] > 0), 2), 0.05, random_state=seed)
    return features.assign(label=labels), truth


TABLE, TRUTH = simulate_table()
GIVEN_ERROR_RATE = (TABLE["label"] != TRUTH).mean()


@pytest.fixture(scope="module")
def unchecked():
    return lk.clean(TABLE)


def compute_error_rate(cleaning):
    return (cleaning.table["label"] != TRUTH[cleaning.table.index]).mean()


def test_checks_correct_unchecked_labels_and_log_each_change():
    cleaning = lk.clean(TABLE, random_gold=TRUTH[:120])
    assert compute_error_rate(cleaning) < GIVEN_ERROR_RATE / 2
    changed = TABLE.index[cleaning.table["label"] != TABLE["label"]]
    log = cleaning.cleaned.log.query("action == 'relabel'")
    assert log.index.equals(changed)
    assert log.loc[120:, "reason"].str.endswith("fitted to the gold labels").all()
    assert cleaning.progress.corrected_count == (changed >= 120).sum()
    assert cleaning.probabilities.idxmax(axis=1).equals(cleaning.table["label"].rename(None))


def test_probabilities_are_calibrated_and_certain_on_gold(unchecked):
    probabilities = unchecked.refit(random_gold=TRUTH[:200]).probabilities
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)
    np.testing.assert_allclose(probabilities[:200], np.eye(3)[TRUTH[:200]], atol=1e-9)
    others = probabilities[200:]
    assert compute_calibration_error(others.max(axis=1), others.idxmax(axis=1) == TRUTH[200:]) < 0.04


def test_refit_replaces_earlier_gold(unchecked):
    direct = unchecked.refit(random_gold=TRUTH[:100])
    pd.testing.assert_frame_equal(
        unchecked.refit(TRUTH[500:600]).refit(random_gold=TRUTH[:100]).table, direct.table
    )
    pd.testing.assert_frame_equal(direct.refit().issues.table, unchecked.issues.table)


def test_row_order_changes_nothing():
    table = TABLE[:500]
    first, second = (lk.clean(rows, random_gold=TRUTH[:60]) for rows in (table, table[::-1]))
    pd.testing.assert_frame_equal(first.probabilities, second.probabilities.sort_index(), atol=1e-4)


@pytest.mark.parametrize("wrong_gold_rate", [0, 0.05])
def test_correct_labels_of_overlapping_classes_stay(wrong_gold_rate, rng):
    features = pd.DataFrame(rng.normal(size=(len(TRUTH), 6)) + np.eye(3, 6)[TRUTH]).add_prefix("x")
    cleaning = lk.clean(features.assign(label=TRUTH))
    for seed in range(8):
        gold = lk.add_label_noise(TRUTH, wrong_gold_rate, random_state=seed).sample(100, random_state=seed)
        labels = cleaning.refit(random_gold=gold).table["label"]
        assert labels.drop(gold.index).equals(TRUTH.drop(gold.index).rename("label"))


def test_correction_survives_wrong_gold(unchecked):
    gold = lk.add_label_noise(TRUTH, 0.05, random_state=3)[:150]
    assert compute_error_rate(unchecked.refit(random_gold=gold)) < 0.6 * GIVEN_ERROR_RATE


@pytest.mark.parametrize("selection", ["suspects", "corrections", "corrections beside a sample"])
def test_selected_gold_does_no_harm(unchecked, selection):
    suspects = unchecked.issues.table["error_probability"].nlargest(100).index
    selected = suspects if selection == "suspects" else TABLE.index[TABLE["label"] != TRUTH][-100:]
    cleaning = unchecked.refit(TRUTH[selected], TRUTH[:30] if "sample" in selection else None)
    fixed_rate = (TABLE["label"] != TRUTH)[selected].sum() / len(TABLE)
    assert compute_error_rate(cleaning) <= GIVEN_ERROR_RATE - fixed_rate + 0.005


@pytest.mark.parametrize(("correction_count", "confirmation_count"), [(40, 10), (20, 30)])
def test_gold_selected_by_outcome_does_not_relabel_overlapping_classes(
    correction_count, confirmation_count, rng
):
    positive = expit(2 * rng.normal(size=3_000))
    truth = pd.Series(1 * (rng.random(len(positive)) < positive))
    labels = lk.add_label_noise(truth, 0.03)
    gold = pd.concat([truth[labels != truth][:correction_count], truth[labels == truth][:confirmation_count]])
    cleaned = lk.apply_policy(
        lk.find_label_issues(labels, np.column_stack([1 - positive, positive]), gold=gold)
    )
    assert (cleaned.labels != truth[cleaned.labels.index]).mean() <= (labels != truth).mean() + 0.005


@pytest.mark.parametrize("has_probabilities", [False, True])
def test_gold_adds_class_that_no_row_was_given(has_probabilities):
    table = TABLE.assign(label=TRUTH.replace(0, 1))
    if has_probabilities:
        probabilities = pd.DataFrame(simulate_probabilities(table["label"] - 1), columns=[1, 2])
        cleaning = lk.clean(table, pred_probs=probabilities, random_gold=TRUTH[:150])
    else:
        cleaning = lk.clean(table).refit(random_gold=TRUTH[:150])
        assert compute_error_rate(cleaning) < 0.1
    assert cleaning.probabilities.columns.tolist() == [0, 1, 2]
    assert cleaning.table["label"][:150].tolist() == TRUTH[:150].tolist()


def test_probabilities_alone_correct_77_classes():
    truth = sample_truth(4_000, 77)
    labels = lk.add_label_noise(truth, 0.2)
    probabilities = 0.8 * simulate_probabilities(truth, 3.5) + 0.2 / 77
    cleaned = lk.apply_policy(lk.find_label_issues(labels, probabilities, random_gold=truth[:200]))
    assert len(cleaned.labels) == len(truth)
    assert (cleaned.labels != truth).mean() < 0.09


def test_verified_intervals_hold_when_checks_also_train_the_correction(unchecked):
    is_covered = []
    for seed in range(30):
        sample = TRUTH.sample(60, random_state=seed)
        selected = unchecked.refit(random_gold=sample).next_to_check.index[:60]
        cleaning = unchecked.refit(TRUTH[selected], sample)
        before, after = cleaning.progress.error_before, cleaning.progress.error_after
        is_covered.append(
            [
                before.low <= GIVEN_ERROR_RATE <= before.high,
                after.low <= compute_error_rate(cleaning) <= after.high,
            ]
        )
    assert (np.sum(is_covered, axis=0) >= 27).all()


def test_progress_advises_stopping_only_when_few_errors_are_left(unchecked):
    assert unchecked.refit(random_gold=TRUTH[:60]).progress.is_worth_continuing
    correct = lk.find_label_issues(TRUTH, simulate_probabilities(TRUTH, 3), random_gold=TRUTH[:200])
    assert not correct.progress.is_worth_continuing


def test_clean_classifier_learns_from_gold():
    test_table, test_truth = simulate_table(seed=1)
    features, test_features = TABLE.drop(columns="label"), test_table.drop(columns="label")
    plain = lk.CleanClassifier().fit(features, TABLE["label"])
    checked = lk.CleanClassifier().fit(features, TABLE["label"], random_gold=TRUTH[:120])
    assert checked.score(test_features, test_truth) > plain.score(test_features, test_truth) + 0.05


def test_command_leads_to_checks_and_then_reports_them(tmp_path):
    TABLE.rename_axis("item").to_csv(tmp_path / "table.csv")
    output = " ".join(run("clean", tmp_path / "table.csv", "--out", tmp_path / "out").output.split())
    assert "first 100 rows of next_to_check.csv" in output
    assert "--gold" in output
    assert "random items" not in output
    assert "flagged item" not in output
    queue = pd.read_csv(tmp_path / "out/next_to_check.csv", index_col="item")
    queue.assign(label=TRUTH[queue.index[:100]].astype(str)).to_csv(tmp_path / "checks.csv")
    result = run(
        "clean", tmp_path / "table.csv", "--gold", tmp_path / "checks.csv", "--out", tmp_path / "out"
    )
    summary = json.loads((tmp_path / "out/summary.json").read_text())
    assert summary["random_checks"] == 100
    assert f"corrected {summary['progress']['corrected_count']} unchecked labels" in " ".join(
        result.output.split()
    )
    assert pd.read_csv(tmp_path / "out/probabilities.csv").shape == (len(TABLE), 4)
    assert "% relabeled" in " ".join(result.output.split())


def test_corrected_count_matches_table_when_last_rows_of_class_are_protected(unchecked):
    cleaning = unchecked.refit(random_gold=TABLE["label"].replace(1, 2)[:200])
    changed_count = (cleaning.table["label"] != TABLE["label"])[200:].sum()
    assert cleaning.issues.progress.corrected_count > changed_count
    assert cleaning.progress.corrected_count == changed_count
    assert cleaning.summary["progress"]["corrected_count"] == changed_count
    assert f"corrected {changed_count} unchecked" in cleaning.findings[0].headline
    assert f"relabeled {changed_count} more" in cleaning.cleaned.explanation


def test_first_audit_leads_to_next_to_check(blob_votes):
    step = lk.audit(blob_votes).findings[0].step
    assert "next_to_check.csv" in step
    assert "random items" not in step


def test_audit_learns_which_judge_to_trust(rng):
    """Four judges share an error on a third of the items; the fifth does not."""
    truth = sample_truth(900, 3)
    misled = truth.mask(rng.random(len(truth)) < 1 / 3, (truth + 1) % 3)
    expert = lk.simulate_crowd(truth, [0.92], 1, random_state=1).votes.assign(annotator=4)
    votes = pd.concat([lk.simulate_crowd(misled, [0.9] * 4, 4).votes, expert])
    before, after = lk.aggregate(votes), lk.aggregate(votes, random_gold=truth[:100])
    assert (after.labels != truth)[100:].mean() < (before.labels != truth)[100:].mean() / 2
    assert after.progress.corrected_count == (after.labels != before.labels)[100:].sum()
    assert after.progress.error_after.high < after.progress.error_before.low
