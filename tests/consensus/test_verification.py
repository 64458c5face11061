"""Spot checks on simulated crowds that share mistakes, which their votes cannot show."""

import numpy as np
import pandas as pd
import pytest

import labelkit as lk
from benchmarks.datasets import compute_accuracy, load_dataset, score_labels
from labelkit.stats.calibration import compute_wilson_interval
from tests.support import sample_truth

TRUTH = sample_truth(1_500, 2)
PERCEIVED = TRUTH.mask(
    sample_truth(1_500, 2, 1, [0.6, 0.4]) == 1, 1
)  # the whole crowd misses two in five negatives
VOTES = lk.simulate_crowd(PERCEIVED, [0.95, 0.9, 0.85, 0.8], 4, random_state=2).votes
ANNOTATIONS = lk.Annotations.from_long(VOTES)
TRUE_ACCURACY = (VOTES["label"] == VOTES["item"].map(TRUTH)).groupby(VOTES["annotator"]).mean()


def check_interval_coverage(result):
    (low, high), shares, table = result.error_range, result.shares, result.annotators
    return {
        "errors": low <= (result.labels != TRUTH).mean() <= high,
        "shares": shares.loc[1, "low"] <= TRUTH.mean() <= shares.loc[1, "high"],
        "annotators": TRUE_ACCURACY.between(table["accuracy_low"], table["accuracy_high"]).mean(),
    }


@pytest.mark.parametrize("method", ["auto", "majority", "crowdlab"])
def test_intervals_cover_truth_when_errors_are_shared(method):
    unverified = lk.aggregate(ANNOTATIONS, method)
    assert unverified.error_rate < (unverified.labels != TRUTH).mean() - 0.1
    assert not check_interval_coverage(unverified)["annotators"]
    draws = [
        lk.aggregate(ANNOTATIONS, method, random_gold=TRUTH.sample(100, random_state=s)) for s in range(20)
    ]
    assert pd.DataFrame(map(check_interval_coverage, draws)).mean().min() >= 0.85
    table = draws[0].annotators
    _, low, high = compute_wilson_interval(table["gold_accuracy"] * 100, table["gold_votes"])
    assert draws[0].verified
    assert table["verified"].all()
    assert (table["accuracy_high"] - table["accuracy_low"]).mean() < (high - low).mean()


def test_random_gold_recalibrates_without_loss_on_independent_crowd():
    gold_labels, rest = TRUTH[:150], TRUTH[150:]
    plain, result = lk.aggregate(ANNOTATIONS), lk.aggregate(ANNOTATIONS, random_gold=gold_labels)
    assert score_labels(plain.labels, plain.certainty, rest)["ece"] > 0.15
    assert score_labels(result.labels, result.certainty, rest)["ece"] < 0.06
    independent = lk.simulate_crowd(TRUTH, np.linspace(0.6, 0.9, 8), 3).votes
    before = compute_accuracy(lk.aggregate(independent).labels, rest)
    assert compute_accuracy(lk.aggregate(independent, random_gold=gold_labels).labels, rest) > before - 0.01


def test_gold_item_predictions_are_out_of_sample():
    """Labels that have nothing to do with the votes must not seem predictable."""
    votes = lk.simulate_crowd(sample_truth(600, 5, 1), [0.7] * 60, 5).votes
    result = lk.aggregate(votes, random_gold=sample_truth(600, 5, 2)[:100])
    assert np.average(result.calibration["accuracy"], weights=result.calibration["items"]) < 0.3


@pytest.mark.filterwarnings("ignore:Confident majority votes")
def test_selected_gold_neither_verifies_nor_biases():
    wrong = TRUTH[lk.aggregate(ANNOTATIONS).labels != TRUTH][:150]
    selected_sample = lk.audit(ANNOTATIONS, gold=wrong)
    assert not selected_sample.consensus.verified
    assert selected_sample.consensus.calibration is None
    assert "cannot reveal errors" in selected_sample.summary["headline"]
    assert check_interval_coverage(
        lk.aggregate(ANNOTATIONS, gold=wrong, random_gold=TRUTH.sample(300, random_state=0))
    ) == {
        "errors": True,
        "shares": True,
        "annotators": 1,
    }


def test_votes_alone_give_an_estimate_and_no_bound():
    audit = lk.audit(ANNOTATIONS)
    assert audit.consensus.error_range == (0, 1)
    assert audit.consensus.shares[["low", "high"]].to_numpy().tolist() == [[0, 1], [0, 1]]
    assert audit.findings[0].headline.startswith("An estimated ")
    assert "95%" not in audit.consensus.charts["annotators"].x_label
    assert "its 95% interval" not in audit.to_html()
    rules = "error_rate_high<=100%", "error_rate_low<50%", "error_rate<50%"
    assert ["needs a spot check" in failure for failure in audit.unmet(*rules)] == [True, True]
    assert not lk.audit(ANNOTATIONS, random_gold=TRUTH[:100]).unmet(*rules)


def test_selected_gold_bounds_only_its_own_items():
    result = lk.aggregate(ANNOTATIONS, gold=TRUTH[:300])
    assert result.error_range == pytest.approx((0, 0.8))
    positive_proportion = TRUTH[:300].sum() / len(TRUTH)
    assert result.shares.loc[1, ["low", "high"]].tolist() == pytest.approx(
        [positive_proportion, positive_proportion + 0.8]
    )


def test_headline_is_estimate_with_three_gold_labels():
    audit = lk.audit(ANNOTATIONS, random_gold=TRUTH[:3])
    assert "from only 3 random checks" in audit.findings[0].step
    assert "verified" not in {finding.verification_status for finding in audit.findings}


def test_estimates_change_little_with_ten_gold_labels():
    truth = sample_truth(600, 3)
    votes = lk.simulate_crowd(truth, [0.9] * 6, 3).votes
    result = lk.aggregate(votes, random_gold=truth[truth > 0][:10])  # a sample that lacks a class
    assert result.shares.loc[0, "share"] == pytest.approx((truth == 0).mean(), abs=0.1)


def test_plain_gold_is_not_contradicted():
    assert check_interval_coverage(lk.aggregate(ANNOTATIONS, gold=TRUTH[:100]))["annotators"] == 1


def test_interval_widens_when_items_are_skipped():
    random_sample = TRUTH[:300].mask((PERCEIVED != TRUTH)[:300] & (TRUTH.index[:300] % 4 > 0))
    assert check_interval_coverage(lk.aggregate(ANNOTATIONS, random_gold=random_sample)) == {
        "errors": True,
        "shares": True,
        "annotators": 1,
    }
    assert not check_interval_coverage(lk.aggregate(ANNOTATIONS, random_gold=random_sample.dropna()))[
        "errors"
    ]


def test_a_single_judge_is_verified():
    votes = VOTES[VOTES["annotator"] == 0]
    result = lk.aggregate(votes, random_gold=TRUTH[:200])
    assert result.shares.loc[1, "low"] < TRUTH.mean() < result.shares.loc[1, "high"] < votes["label"].mean()
    assert (
        result.annotators.loc[0, "accuracy_low"]
        < TRUE_ACCURACY[0]
        < result.annotators.loc[0, "accuracy_high"]
    )


def test_interval_has_zero_width_when_all_items_are_gold():
    result = lk.aggregate(ANNOTATIONS, random_gold=TRUTH)
    assert result.error_range == pytest.approx((0, 0))
    np.testing.assert_allclose(result.shares.loc[1], TRUTH.mean())
    np.testing.assert_allclose(result.annotators["accuracy_low"], TRUE_ACCURACY)


def test_checks_needed_achieves_requested_width():
    first = lk.aggregate(ANNOTATIONS, random_gold=TRUTH[:100])
    low, high = lk.aggregate(ANNOTATIONS, random_gold=TRUTH[: 100 + first.checks_needed(0.08)]).error_range
    assert high - low == pytest.approx(0.08, abs=0.015)


def test_spot_check_order_depends_on_seed_and_ids():
    order = lk.aggregate(VOTES).spot_check
    assert sorted(order.index) == list(TRUTH.index)
    assert order.equals(lk.aggregate(VOTES.sample(frac=1, random_state=0), "majority").spot_check)
    assert not order.equals(lk.aggregate(VOTES, random_state=1).spot_check)
    assert order.index[:300].to_series().mean() == pytest.approx(750, abs=75)


@pytest.mark.parametrize("option", ["gold", "random_gold"])
def test_spot_check_file_verifies_over_several_rounds(option, tmp_path):
    lk.audit(VOTES).save(tmp_path / "out")
    sheet = pd.read_csv(tmp_path / "out" / "spot_check.csv")
    sheet["label"] = (
        sheet["item"].map(TRUTH).where((sheet["draw"] <= 80) & (sheet["draw"] != 5)).astype("Int64")
    )
    reviewed = pd.DataFrame({"item": sheet["item"].tail(3), "label": sheet["item"].tail(3).map(TRUTH)})
    pd.concat([sheet[:-3], reviewed]).sort_values("item").to_csv(tmp_path / "checks.csv", index=False)
    audit = lk.audit(VOTES, **{option: tmp_path / "checks.csv"})
    assert (audit.summary["random_checks"], audit.summary["gold"]) == (79, 82)
    assert "verified by 79 random checks" in audit.summary["headline"]
    assert audit.spot_check.index[80:].tolist() == sheet["item"][80:-3].tolist()
    assert (
        lk.aggregate(VOTES, random_gold=audit.spot_check, gold=reviewed).error_range
        == audit.consensus.error_range
    )


def test_the_corrections_of_a_sample_may_be_gold_too():
    gold_labels = TRUTH[:100]
    corrections = gold_labels[gold_labels != lk.aggregate(ANNOTATIONS).labels[:100]]
    expected = lk.aggregate(ANNOTATIONS, random_gold=gold_labels).error_range
    assert lk.aggregate(ANNOTATIONS, gold=corrections, random_gold=gold_labels).error_range == expected


def test_interval_is_wide_and_contains_estimate_for_small_sample():
    result = lk.aggregate(ANNOTATIONS, random_gold=TRUTH[TRUTH == 1][:2])
    assert result.shares.loc[1, "low"] < 0.4 < 0.6 < result.shares.loc[1, "share"] < 0.8


def test_random_gold_raises_when_empty_or_not_contiguous():
    with pytest.raises(lk.InputError, match="dropna"):
        lk.aggregate(VOTES, random_gold=TRUTH.where(TRUTH.index % 10 == 0))
    with pytest.raises(lk.InputError, match="Fill in its first rows"):
        lk.aggregate(VOTES, random_gold=lk.aggregate(VOTES).spot_check)


def test_cleaning_is_verified_when_model_cannot_detect_errors(rng):
    table = pd.DataFrame(rng.normal(size=(len(TRUTH), 3))).add(0.5 * TRUTH, axis=0).add_prefix("x")
    table["label"] = lk.add_label_noise(TRUTH, 0.15)
    random_sample = lk.clean(table, "label").spot_check.index[:150]
    cleaning = lk.clean(table, "label", random_gold=TRUTH[random_sample])
    low, high = cleaning.issues.error_range
    assert low < (table["label"] != TRUTH).mean() < high < low + 0.13
    assert cleaning.progress.fixed_count == (table["label"] != TRUTH)[random_sample].sum()
    assert f"{cleaning.progress.fixed_count} " in cleaning.findings[0].headline
    assert cleaning.findings[0].verification_status == "verified"
    assert cleaning.summary["flagged"] == len(cleaning.issues.to_review)


def test_random_gold_identifies_accurate_judges_under_shared_errors(real_data):
    data = load_dataset("features/llmbar_judges")
    gold_labels = data.truth.sample(80, random_state=0)
    assert (
        compute_accuracy(
            lk.aggregate(data.votes, random_gold=gold_labels).labels, data.truth.drop(gold_labels.index)
        )
        > 0.75
    )


def test_intervals_are_narrow_after_correction():
    result = lk.aggregate(ANNOTATIONS, random_gold=TRUTH[:300])
    assert result.progress.corrected_count > 0
    before = result.progress.error_before
    assert before.low < (lk.aggregate(ANNOTATIONS).labels != TRUTH).mean() < before.high < before.low + 0.15
    assert (result.shares["high"] - result.shares["low"]).max() < 0.15
