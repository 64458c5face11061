"""The cleaning of numbers, through `clean`, `find_label_issues` and the command line."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression, LogisticRegression
from typer.testing import CliRunner

import labelkit as lk
from labelkit.cli.app import app
from labelkit.io.item_tables.labelled_table import build_labelled_table

ROW_COUNT = 600
RNG = np.random.default_rng(0)
FEATURES = pd.DataFrame(RNG.normal(size=(ROW_COUNT, 3)), columns=["a", "b", "c"])
SIGNAL, NOISE = 0.7 * FEATURES["a"] + 0.5 * FEATURES["b"], RNG.normal(size=ROW_COUNT)
PREDICTIONS = 70 + 10 * SIGNAL
TRUTH = (PREDICTIONS + NOISE).round(1)
BIASED = (TRUTH + 4 * FEATURES["c"] + 2 + RNG.normal(size=ROW_COUNT)).round(1)


def replace_first(values):
    return pd.Series([*values, *TRUTH[len(values) :]])


def clean_labels(labels, **options):
    return lk.clean(FEATURES.assign(label=labels), **options)


@pytest.mark.parametrize(
    ("corrupt", "error_type"),
    [
        (lambda values: values * 10, "factor of ten: 10 times too large"),
        (lambda values: values / 100, "factor of ten: 100 times too small"),
        (lambda values: values * 2.20462, "unit: ×2.2, as pounds for kilograms"),
        (lambda values: -values, "sign"),
        (lambda values: 0 * values - 999, "sentinel"),
    ],
)
def test_default_policy_names_and_repairs_entry_errors(corrupt, error_type):
    issues = lk.find_label_issues(replace_first(corrupt(TRUTH[:20])), PREDICTIONS)
    cleaned = lk.apply_policy(issues)
    assert issues.error_types.to_dict() == {error_type: 20}
    assert cleaned.log["reason"].str.endswith(error_type).sum() == 20
    assert cleaned.labels[20:].equals(TRUTH[20:])
    assert (cleaned.labels - TRUTH).abs().max() < (4 if error_type == "sentinel" else 0.01)


def test_swapped_digits_are_restored():
    truth = TRUTH.round()
    swapped = (truth % 10 * 10 + truth // 10)[(truth % 10).between(1, 4)][:15]
    table = lk.find_label_issues(swapped.combine_first(truth), PREDICTIONS, kind="rating").table.loc[
        swapped.index
    ]
    assert (table["error_type"] == "swapped digits").all()
    assert table["suggested"].equals(truth[swapped.index])


@pytest.mark.parametrize(
    "labels",
    [
        np.exp(10 + SIGNAL + 0.3 * NOISE).round(),
        (100 + 30 * SIGNAL) * (1 + 0.1 * NOISE),
        RNG.poisson(np.exp(SIGNAL)),
        np.exp(4 + SIGNAL + 0.5 * NOISE) * (RNG.random(ROW_COUNT) < 0.4),
        np.full(ROW_COUNT, 2.5),
        np.random.default_rng(2).poisson(
            np.exp(2 + SIGNAL) * np.random.default_rng(3).gamma(2, 0.5, ROW_COUNT)
        ),
    ],
    ids=["skewed", "heteroscedastic", "counts", "zero-inflated", "constant", "overdispersed"],
)
def test_correct_labels_are_rarely_flagged(labels):
    issues = lk.find_label_issues(labels, features=FEATURES, kind="rating")
    assert issues.n_flagged <= 0.02 * ROW_COUNT
    assert (lk.apply_policy(issues).labels == labels).all()


def test_error_probabilities_match_error_count():
    errors = RNG.choice([-1, 1], 60) * RNG.uniform(3, 20, 60)
    issues = lk.find_label_issues(replace_first((TRUTH[:60] + errors).round(1)), features=FEATURES)
    assert issues.estimated_errors == pytest.approx(60, rel=0.25)
    assert (issues.ranked.index < 60).mean() > 0.9


def test_result_is_invariant_to_row_order():
    labels = replace_first([700.5, 20.5])
    forward, backward = (
        lk.find_label_issues(labels[::step], features=FEATURES).table["error_probability"] for step in (1, -1)
    )
    pd.testing.assert_series_equal(forward, backward[::-1], atol=0.01, check_index_type=False)


def test_groups_share_a_fold():
    groups = pd.Series(np.arange(ROW_COUNT) // 30)
    features = pd.DataFrame({"group": "g" + groups.astype(str), "c": FEATURES["c"]})
    labels = (groups % 7 * 10 + NOISE).round(2)
    ungrouped, grouped = (
        (lk.find_label_issues(labels, features=features, groups=each).table["predicted"] - labels)
        .abs()
        .mean()
        for each in (None, groups)
    )
    assert grouped > 5 * ungrouped


def test_own_regressor_is_used():
    issues = lk.find_label_issues(replace_first([20.5]), features=FEATURES, classifier=LinearRegression())
    assert issues.ranked.index[0] == 0


def test_cleanlab_method_gives_its_scores():
    from cleanlab.regression.rank import get_label_quality_scores

    labels = replace_first([20.5])
    issues = lk.find_label_issues(labels, PREDICTIONS, method="cleanlab")
    expected = 1 - get_label_quality_scores(labels, PREDICTIONS)
    np.testing.assert_allclose(issues.table["error_probability"], expected)
    assert issues.ranked.index[0] == 0


@pytest.mark.parametrize(
    ("policy", "weight", "label"), [("drop", None, None), ("relabel", 1, TRUTH[0]), ("reweight", 0, 20.5)]
)
def test_policies_act_on_flagged_rows(policy, weight, label):
    cleaned = lk.apply_policy(lk.find_label_issues(replace_first([20.5]), PREDICTIONS), policy)
    assert cleaned.weights.get(0) == pytest.approx(weight, abs=0.01)
    assert cleaned.labels.get(0) == pytest.approx(label, abs=3)
    assert cleaned.labels.loc[1:].equals(TRUTH[1:])


def test_checks_correct_systematic_errors_and_verify_the_rate():
    cleaning = clean_labels(BIASED, tolerance=3.05)
    assert cleaning.table["label"].equals(BIASED)
    checks = cleaning.next_to_check.head(60)
    corrected = cleaning.refit(checks.assign(label=TRUTH))
    errors, progress = (corrected.table["label"] - TRUTH).abs(), corrected.progress
    assert errors.mean() < 0.4 * (BIASED - TRUTH).abs().mean()
    assert progress.error_before.low < ((BIASED - TRUTH).abs() > 3.05).mean() < progress.error_before.high
    assert (
        progress.error_after.low
        <= (errors > 3.05).mean()
        < progress.error_after.high
        < progress.error_before.low
    )
    assert progress.fixed_count == ((BIASED - TRUTH)[checks.index].abs() > 3.05).sum() < len(checks)
    assert (errors[checks.index] == 0).all()
    assert corrected.next_to_check["error_probability"].nunique() > 100
    assert not corrected.next_to_check.index.isin(checks.index).any()


def test_checks_change_no_correct_label():
    cleaning = clean_labels(TRUTH, random_gold=TRUTH.sample(80, random_state=0))
    assert cleaning.table["label"].equals(TRUTH)
    assert cleaning.issues.error_range[1] < 0.06


@pytest.mark.parametrize("gold_values", [np.arange(1.0, 13), TRUTH[100:112]], ids=["far", "misaligned"])
def test_gold_labels_unrelated_to_their_items_change_no_other_label(gold_values):
    labels, gold = TRUTH[:90], pd.Series([*gold_values, 1e6])
    issues = lk.find_label_issues(labels, PREDICTIONS[:90], random_gold=gold)
    assert lk.apply_policy(issues).labels[13:].equals(labels[13:])


def test_few_checks_rarely_change_labels_with_slight_random_noise():
    rng, change_count = np.random.default_rng(0), 0
    for _ in range(40):
        labels = (TRUTH[:90] + rng.normal(0, 0.2, 90)).round(2)
        issues = lk.find_label_issues(labels, PREDICTIONS[:90], random_gold=TRUTH[:13])
        change_count += (lk.apply_policy(issues).labels != labels).mean() > 0.5
    assert change_count <= 1


def test_checks_refute_a_false_sentinel():
    labels = replace_first([0.0] * 60)
    issues = lk.find_label_issues(labels, PREDICTIONS, random_gold=labels.sample(80, random_state=0))
    assert lk.apply_policy(issues).labels.equals(labels)


def test_selected_corrections_change_only_their_rows():
    cleaning = clean_labels(BIASED, gold=TRUTH[:50])
    assert cleaning.table["label"].equals(pd.concat([TRUTH[:50], BIASED[50:]]))
    assert not cleaning.issues.verified


def test_integer_column_keeps_its_dtype_and_missing_values():
    truth = (TRUTH * 10).round().astype("Int64")
    labels = pd.Series([truth[0] * 100, None, *truth[2:]], dtype="Int64")
    assert clean_labels(labels).table["label"].equals(truth.mask(truth.index == 1))


def test_command_keeps_notation_and_writes_review(tmp_path):
    path, gold_path, output_directory = tmp_path / "table.csv", tmp_path / "gold.csv", tmp_path / "out"
    FEATURES.assign(label=replace_first([TRUTH[0] * 100, 20.5, 30.5])).to_csv(
        path, sep=";", decimal=",", index=False
    )
    gold_path.write_text(f"item,label\n2,{TRUTH[2]}\n")
    arguments = ["clean", path, "--out", output_directory, "--gold", gold_path, "--tasks", "5"]
    result = CliRunner().invoke(app, list(map(str, arguments)))
    assert result.exit_code == 0, result.output
    cleaned = pd.read_csv(output_directory / "cleaned.csv", sep=";", decimal=",")
    assert cleaned["label"].equals(replace_first([TRUTH[0], 20.5]))
    summary = json.loads((output_directory / "summary.json").read_text())
    assert (summary["kind"], summary["fixed"], summary["flagged"]) == ("rating", 1, 2)
    assert '"answerFormat":"number"' in (output_directory / "report.html").read_text()
    assert "<Number" in (output_directory / "label_config.xml").read_text()


@pytest.mark.parametrize(
    ("labels", "is_number"),
    [
        (TRUTH.round().astype(int), True),
        (RNG.integers(1000, 9000, ROW_COUNT), True),
        (np.random.default_rng(1).geometric(0.1, ROW_COUNT), True),
        (np.arange(ROW_COUNT) % 30, False),
        (np.arange(ROW_COUNT) % 5 * 1.0, False),
        (TRUTH.round().astype("category"), False),
    ],
)
def test_kind_is_detected(labels, is_number):
    table = build_labelled_table(FEATURES.assign(label=labels), None, None, any_kind=True)
    assert (table.kind == "rating") == is_number


@pytest.mark.parametrize(
    ("labels", "options", "message"),
    [
        (100 + np.arange(ROW_COUNT) % 30, {}, "could be class codes or numbers"),
        (np.resize([250.01, 401.9, 272.4], ROW_COUNT), {}, "could be class codes or ratings"),
        (np.resize(["low", "high"], ROW_COUNT), {"kind": "rating"}, "must be numbers"),
        (np.resize(["low", "high"], ROW_COUNT), {"tolerance": 1}, "only to numbers"),
        (replace_first([np.inf]), {}, "infinite"),
        (TRUTH, {"tolerance": -1}, "at least 0"),
        (TRUTH, {"method": "both"}, "method must be"),
        (TRUTH, {"classifier": LogisticRegression()}, "regressor"),
        (TRUTH, {"gold": {0: "tall"}}, "not numbers"),
        (TRUTH, {"pred_probs": FEATURES, "kind": "rating"}, "one column"),
        (TRUTH[:5], {"kind": "rating"}, "at least 10"),
    ],
)
def test_unclear_or_invalid_input_is_rejected(labels, options, message):
    with pytest.raises(lk.InputError, match=message):
        lk.find_label_issues(labels, features=FEATURES, **options)


@pytest.mark.parametrize(("zero_count", "is_repaired"), [(4, True), (30, False)])
def test_default_policy_repairs_only_rare_zeros(zero_count, is_repaired):
    issues = lk.find_label_issues(replace_first([0] * zero_count), PREDICTIONS)
    assert issues.table["flagged"][:zero_count].all()
    assert ((lk.apply_policy(issues).labels[:zero_count] != 0) == is_repaired).all()


def test_default_policy_keeps_symmetric_scale():
    labels = SIGNAL.round().clip(-1, 1) + 0.0
    assert clean_labels(labels, kind="rating").table["label"].tolist() == labels.tolist()


def test_gold_replaces_large_label_with_small_relative_error():
    labels = (TRUTH * 200_000).round()
    cleaning = clean_labels(labels, kind="rating", gold={0: labels[0] + 9})
    assert cleaning.table["label"][0] == labels[0] + 9


def test_repair_of_factor_of_ten_keeps_extra_decimals():
    labels = TRUTH.round()
    labels[0] = 10 * labels[0] + 2.5
    cleaned = lk.apply_policy(lk.find_label_issues(labels, PREDICTIONS, kind="rating"))
    assert cleaned.labels[0] == pytest.approx(labels[0] / 10)
