"""Cleaning of label sets."""

import json

import numpy as np
import pandas as pd
import pytest
from cleanlab.multilabel_classification.filter import find_label_issues as find_with_cleanlab
from scipy import sparse
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score, f1_score
from typer.testing import CliRunner

import labelkit as lk
from labelkit.cli.app import app
from labelkit.core.errors import InputWarning
from labelkit.kinds.multilabel.label_columns import format_set_column

CLASSES = ["art", "food", "news", "sport"]


def convert_to_sets(indicators):
    return pd.Series([tuple(np.array(CLASSES)[row].tolist()) for row in np.asarray(indicators, bool)])


def create_sample(row_count=900, flip_rate=0.04, overlap=0.0, seed=0):
    """Return the features, the given and the true indicators, and the true model's probabilities."""
    rng = np.random.default_rng(seed)
    features = pd.DataFrame(rng.normal(size=(row_count, 4)), columns=["x0", "x1", "x2", "x3"])
    margins = features.to_numpy() - 0.4
    truth = margins + overlap * rng.logistic(size=margins.shape) > 0
    given = truth ^ (rng.random(truth.shape) < flip_rate)
    return features, given, truth, expit(margins / max(overlap, 0.1))


def count_wrong_rows(labels, truth):
    return int((labels.map(lambda names: tuple(sorted(names))) != convert_to_sets(truth)).sum())


def test_find_label_issues_locates_extra_and_missing_classes():
    features, given, truth, _ = create_sample()
    issues = lk.find_label_issues(convert_to_sets(given).map(set), features=features)
    is_wrong, errors = (given != truth).any(axis=1), issues.table["error_probability"]
    assert average_precision_score(is_wrong, errors) > 0.9
    assert errors.mean() == pytest.approx(is_wrong.mean(), abs=0.04)
    cells = issues.cells
    is_true = truth[cells["item"], cells["class"].map(CLASSES.index)]
    assert ((cells["issue"] == "missing") == is_true).mean() > 0.9
    assert set(cells["item"]) == set(issues.ranked.index)
    assert count_wrong_rows(issues.table["suggested"], truth) < is_wrong.sum() / 3


def test_noise_rates_are_estimated_by_class():
    features, _, truth, _ = create_sample(1500)
    given = truth.copy()
    given[::3, 1] = False
    by_class = lk.find_label_issues(convert_to_sets(given), features=features).by_class
    assert by_class.index[0] == "food"
    assert by_class.loc["food", "missing"] == pytest.approx((given != truth).sum(), rel=0.2)
    assert by_class["missing"].iloc[1:].max() < 15


@pytest.mark.parametrize("overlap", [0.0, 0.3, 1.0])
@pytest.mark.parametrize("sample_size", [0, 100])
def test_default_policy_keeps_a_clean_table(overlap, sample_size):
    features, given, truth, _ = create_sample(flip_rate=0, overlap=overlap)
    sets = convert_to_sets(given)
    cleaning = lk.clean(features.assign(label=sets), random_gold=sets[:sample_size] if sample_size else None)
    assert count_wrong_rows(cleaning.table["label"], truth) <= 0.01 * len(truth)


NOTATIONS = {
    "list": list,
    "set": set,
    "tuple": tuple,
    "bar": "|".join,
    "comma": ", ".join,
    "semicolon": ";".join,
    "json": lambda names: json.dumps(list(names)),
    "python": lambda names: repr(list(names)),
}


@pytest.mark.parametrize("notation", NOTATIONS)
def test_corrected_labels_keep_their_notation(notation):
    features, given, truth, probabilities = create_sample(400)
    cells = convert_to_sets(given).map(NOTATIONS[notation])
    cleaning = lk.clean(features.assign(label=cells), pred_probs=probabilities)
    corrected = cleaning.cleaned.table["label"]
    assert count_wrong_rows(corrected, truth) < (given != truth).any(axis=1).sum() / 2
    assert cleaning.table["label"].tolist() == corrected.map(NOTATIONS[notation]).tolist()
    pd.testing.assert_frame_equal(cleaning.table.drop(columns="label"), features)


@pytest.mark.parametrize("spellings", [(0, 1), (False, True), (0.0, 1.0), ("No", "Yes"), ("", "x")])
def test_indicator_columns_keep_their_spelling_and_order_the_probabilities(spellings):
    features, given, truth, probabilities = create_sample(400)
    names = CLASSES[::-1]
    table = features.join(pd.DataFrame(np.array(spellings)[given.astype(int)], columns=names))
    cleaned = lk.clean(table, names, pred_probs=probabilities).table
    assert cleaned.dtypes.equals(table.dtypes)
    assert cleaned[names].isin(spellings).all(axis=None)
    assert ((cleaned[names] == spellings[1]) != truth).sum(axis=None) < (given != truth).sum() / 2


@pytest.mark.parametrize("policy", ["drop", "relabel", "reweight"])
def test_explicit_policy_acts_on_every_flagged_row(policy):
    features, given, _, probabilities = create_sample(400)
    cleaning = lk.clean(
        features.assign(label=convert_to_sets(given)), pred_probs=probabilities, policy=policy
    )
    flagged = cleaning.issues.table["flagged"]
    assert flagged.any()
    assert (cleaning.cleaned.table["action"] == policy).equals(flagged.rename("action"))
    assert len(cleaning.table) == len(features) - (policy == "drop") * flagged.sum()
    assert lk.apply_policy(cleaning.issues, policy).table.equals(cleaning.cleaned.table)


def test_checks_correct_a_systematic_error_that_the_model_has_learned():
    features, _, truth, _ = create_sample(1200)
    given = truth.copy()
    given[features["x1"] > 0, 0] = False
    table, true_sets = features.assign(label=convert_to_sets(given)), convert_to_sets(truth)
    cleaning, wrong_count = lk.clean(table), (given != truth).sum()
    assert count_wrong_rows(cleaning.table["label"], truth) > 0.9 * wrong_count
    sample = cleaning.next_to_check.head(100).assign(label=true_sets)
    checked = cleaning.refit(sample)
    batch = checked.next_to_check.head(50).assign(label=true_sets)
    assert batch.index.intersection(sample.index).empty
    checked = cleaning.refit([sample, batch])
    remaining_count = count_wrong_rows(checked.table["label"], truth)
    assert remaining_count < 0.4 * wrong_count
    before, after = checked.progress.error_before, checked.progress.error_after
    assert before.low <= wrong_count / len(table) <= before.high
    assert after.low <= remaining_count / len(table) <= after.high
    pd.testing.assert_frame_equal(lk.clean(table, gold=[sample, batch]).table, checked.table)


def test_verified_error_after_correction_is_unbiased():
    features, given, truth, _ = create_sample(1000, flip_rate=0.2, overlap=0.4)
    cleaning, true_sets = lk.clean(features.assign(label=convert_to_sets(given))), convert_to_sets(truth)
    differences = []
    for start in range(0, 1000, 100):  # disjoint samples, so that sampling error cancels
        checked = cleaning.refit(random_gold=true_sets[start : start + 100])
        assert checked.progress.corrected_count
        differences.append(checked.progress.error_after.value - (checked.table["label"] != true_sets).mean())
    assert abs(np.mean(differences)) < 0.025


def create_ambiguous_sample(seed):
    """Return a table, given and true indicators, and probabilities. "art" is unpredictable and mostly extra."""
    _, given, truth, probabilities = create_sample(1000, overlap=0.3, seed=seed)
    rng = np.random.default_rng(seed + 100)
    truth[:, 0] = rng.random(1000) < 0.1
    given[:, 0] = truth[:, 0] | (rng.random(1000) < 0.25)
    return convert_to_sets(given).to_frame("label"), given, truth, probabilities


@pytest.mark.parametrize("policy", ["auto", "relabel"])
@pytest.mark.parametrize("seed", range(3))
def test_correction_preserves_class_size_and_macro_f1_with_an_ambiguous_class(seed, policy):
    table, given, truth, probabilities = create_ambiguous_sample(seed)
    gold = convert_to_sets(truth)[:100]
    cleaning = lk.clean(table, pred_probs=probabilities, random_gold=gold, policy=policy)
    cleaned = np.array([np.isin(CLASSES, names) for names in cleaning.table["label"]])
    assert (cleaned.sum(axis=0) > 0.8 * truth.sum(axis=0)).all()
    assert f1_score(truth, cleaned, average="macro") >= f1_score(truth, given, average="macro")


def test_class_is_assessed_once_random_checks_find_its_errors():
    table, _, truth, probabilities = create_ambiguous_sample(0)
    cleaning = lk.clean(table, pred_probs=probabilities)
    assert cleaning.issues.not_assessed.tolist() == ["art"]
    assert any("Not assessed" in note for note in cleaning.issues.notes)
    checked = cleaning.refit(random_gold=convert_to_sets(truth)[:100])
    assert checked.issues.not_assessed.empty
    assert not any("Not assessed" in note for note in checked.issues.notes)
    assert any("noisiest class is" in each.headline and "art" in each.headline for each in checked.findings)


def test_list_of_corrections_changes_no_other_row():
    features, given, truth, _ = create_sample(overlap=0.7)
    gold = convert_to_sets(truth)[(given != truth).any(axis=1)][:60]
    cleaning = lk.clean(features.assign(label=convert_to_sets(given)), gold=gold.map(list).to_dict())
    assert cleaning.cleaned.log.query("action == 'relabel'")["label"].to_dict() == gold.to_dict()
    assert not cleaning.issues.verified


def test_gold_selected_by_its_outcome_changes_few_other_rows():
    features, given, truth, _ = create_sample(2000, flip_rate=0.006, overlap=0.7)
    is_wrong, true_sets = (given != truth).any(axis=1), convert_to_sets(truth)
    gold = pd.concat([true_sets[is_wrong][:40], true_sets[~is_wrong][:10]])
    cleaning = lk.clean(features.assign(label=convert_to_sets(given)), gold=gold)
    assert (cleaning.table["label"] != true_sets)[~is_wrong].mean() <= 0.01


def test_cleanlab_method_gives_that_packages_flags():
    _, given, _, probabilities = create_sample(400, overlap=0.3)
    labels = [np.flatnonzero(row).tolist() for row in given]
    issues = lk.find_label_issues(labels, probabilities, method="cleanlab")
    assert issues.table["flagged"].tolist() == find_with_cleanlab(labels, probabilities, n_jobs=1).tolist()


def test_classifier_is_fitted_for_each_class():
    features, given, truth, _ = create_sample(400)
    issues = lk.find_label_issues(sparse.csr_array(given), features=features, classifier=LogisticRegression())
    assert average_precision_score((given != truth).any(axis=1), issues.table["error_probability"]) > 0.9


@pytest.mark.filterwarnings("ignore:The model predicts the labels no better")
def test_groups_hide_labels_that_only_the_group_predicts():
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(60), 8)
    features = rng.normal(size=(60, 30))[groups] + 0.1 * rng.normal(size=(480, 30))
    sets = convert_to_sets((rng.random((60, 4)) < 0.4)[groups])
    assert lk.find_label_issues(sets, features=features).not_assessed.empty
    grouped = lk.find_label_issues(sets, features=features, groups=groups)
    assert len(grouped.not_assessed) >= 3


def test_result_is_independent_of_row_order():
    features, given, _, _ = create_sample(300)
    table = features.assign(label=convert_to_sets(given))
    first, second = (lk.clean(each).probabilities for each in (table, table[::-1]))
    pd.testing.assert_frame_equal(first, second.sort_index(), atol=0.01)


def test_missing_labels_and_rare_classes_are_not_flagged():
    features, given, _, _ = create_sample(300)
    labels = convert_to_sets(given).map(list)
    labels[0], labels[1] = None, [*labels[1], "rare"]
    cleaning = lk.clean(features.assign(label=labels), policy="relabel")
    assert cleaning.issues.not_assessed.tolist() == ["rare"]
    assert cleaning.table["label"][0] is None
    assert "rare" in cleaning.table["label"][1]
    assert cleaning.probabilities.loc[0].isna().all()


def test_column_that_copies_a_class_is_left_out():
    features, given, _, _ = create_sample(300)
    with pytest.warns(InputWarning, match="target leakage: 'is_art'"):
        lk.clean(features.assign(label=convert_to_sets(given), is_art=given[:, 0]))


def test_uninformative_features_flag_nothing():
    _, given, _, _ = create_sample(300)
    with pytest.warns(InputWarning, match="no better than chance"):
        cleaning = lk.clean(create_sample(300, seed=1)[0].assign(label=convert_to_sets(given)))
    assert cleaning.issues.n_flagged == 0
    assert (
        cleaning.findings[0].headline == "The proportion of items with an extra or missing class is unknown."
    )


@pytest.mark.parametrize(
    ("build_options", "message"),
    [
        (lambda values: {"pred_probs": 2 * values}, "from 0 to 1"),
        (lambda values: {"pred_probs": values[:, :3]}, "3 columns"),
        (lambda values: {"pred_probs": values[:, ::-1]}, "seem to be in the order"),
        (lambda values: {"pred_probs": values, "method": "both"}, "method must be one of"),
        (lambda values: {}, "either pred_probs or features"),
    ],
)
def test_invalid_options_are_rejected(build_options, message):
    _, given, _, probabilities = create_sample(300)
    with pytest.raises(lk.InputError, match=message):
        lk.find_label_issues(convert_to_sets(given), **build_options(probabilities))


def test_command_writes_files_that_it_reads_back_as_gold(tmp_path):
    features, given, truth, _ = create_sample(400)
    features.assign(tags=convert_to_sets(given).map(";".join)).to_csv(
        tmp_path / "table.csv", index_label="item"
    )
    gold = convert_to_sets(truth)[:60].map(lambda names: "|".join(names) or "[]")
    gold.rename("label").to_csv(tmp_path / "gold.csv", index_label="item")
    for gold_path, name in [("gold.csv", "first"), ("first/spot_check.csv", "second")]:
        arguments = [tmp_path / "table.csv", "--label", "tags", "--random-gold", tmp_path / gold_path]
        result = CliRunner().invoke(app, ["clean", *map(str, [*arguments, "--out", tmp_path / name])])
        assert result.exit_code == 0, result.output
        summary = json.loads((tmp_path / name / "summary.json").read_text())
        assert (summary["kind"], summary["random_checks"]) == ("multilabel", 60)
    cleaned = pd.read_csv(tmp_path / "second/cleaned.csv", keep_default_na=False)["tags"]
    labels = cleaned.map(lambda text: text.split(";") if text else [])
    assert count_wrong_rows(labels, truth) < (given != truth).any(axis=1).sum() / 2
    assert '"answerFormat":"several"' in (tmp_path / "second/report.html").read_text()
    assert set(pd.read_csv(tmp_path / "second/cells.csv")["issue"]) == {"extra", "missing"}


def test_changed_json_object_keeps_its_other_keys():
    column = pd.Series(['{"choices": ["a", "b"], "note": "one"}', '{"choices": ["a"], "note": "two"}'])
    given, labels = pd.Series([("a", "b"), ("a",)]), pd.Series([("a", "b"), ("b",)])
    formatted = format_set_column(column, given, labels, np.array([False, True]))
    assert formatted[1] == '{"choices": ["b"], "note": "two"}'
