import re

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import labelkit as lk
from tests.report.support import parse_queue
from tests.support import add_annotator, build_long_table, sample_truth, simulate_probabilities


def parse_section_ids(result):
    return set(re.findall(r'<section id="(\w+)"', result.to_html()))


def test_section_is_omitted_without_data(blobs, blob_votes):
    features, truth = blobs
    base_sections = parse_section_ids(lk.audit(blob_votes))
    assert base_sections == {
        "findings",
        "review",
        "certainty",
        "agreement",
        "shares",
        "annotators",
        "confusion",
        "input",
    }
    features = features.copy()
    features.iloc[1], features.iloc[2] = features.iloc[0], 50
    assert parse_section_ids(lk.audit(blob_votes, features, random_gold=truth[::3])) - base_sections == {
        "joint",
        "calibration",
        "duplicates",
        "outliers",
    }
    assert parse_section_ids(lk.audit(build_long_table((1, "a", "x"), (2, "a", "y")))) == {
        "findings",
        "review",
        "shares",
        "input",
    }


def test_agreement_is_one_section_after_the_annotators_and_has_no_negative_zero():
    # Two annotators who agree on just under half of the items have a kappa of -0.002.
    first, second = np.arange(999) % 2, np.arange(999) // 2 % 2
    votes = pd.DataFrame({"a": first, "b": second, "c": 1 - second, "d": first})
    audit = lk.audit(lk.Annotations.from_wide(votes))
    html = audit.to_html()
    assert audit.agreement.by_pair["kappa"].between(-0.005, 0, inclusive="neither").any()
    assert re.findall(r'<section id="([\w-]+)"', html)[2:4] == ["annotators", "agreement"]
    assert re.findall(r'<details id="([\w-]+)" class="subsection">', html) == ["coefficients", "by-pair"]
    assert "-0.00" not in html[html.index('<section id="agreement"') : html.index("<footer")]


def test_ratings_are_listed_by_doubt_and_a_refused_gold_rating_names_its_item():
    rng = np.random.default_rng(0)
    for step in (0.1, 20):
        ratings = (rng.uniform(0, 100, (80, 1)) + rng.normal(0, 12, (80, 3))).clip(0, 100) // step * step
        votes = pd.DataFrame(ratings).mask(rng.random((80, 3)) < [0, 0.3, 0.5]).rename(index="item{}".format)
        votes = votes.stack().dropna().rename_axis(["item", "annotator"]).reset_index(name="label")
        queue = parse_queue(lk.audit(votes, kind="rating").to_html())
        assert pd.Series([entry["errorProbability"] for entry in queue["items"]]).is_monotonic_decreasing
        assert queue["editorOptions"].get("margin") == (pytest.approx(200, abs=5) if step < 1 else None)
    with pytest.raises(lk.InputError, match=r"5000.* items 'item7'"):
        lk.audit(votes, gold={"item3": 40, "item7": 5000}, kind="rating")


def test_cleaning_findings_list_their_items_with_entries(blobs):
    features, truth = blobs
    table = features.assign(site=np.resize(list("ABCD"), len(truth)), label=truth)
    table["label"] = truth.mask(table["site"] == "B", lk.add_label_noise(truth, 0.4))
    table.iloc[1], table.iloc[2, 0] = table.iloc[0], 90
    cleaning = lk.clean(table, "label", policy="drop")
    queue = parse_queue(cleaning.to_html())
    cells = {name: sorted(item_list["cells"]) for name, item_list in queue["lists"].items()}
    assert cells["Flagged items"] == sorted(cleaning.issues.to_review.index)
    assert cells["Changed rows"] == sorted(table.index.difference(cleaning.table.index))
    assert cells["Duplicates"] == sorted(table.index[:2])
    assert cells["Outliers"] == sorted(cleaning.checks.outliers.index)
    first_slice = cleaning.checks.slices.iloc[0]
    assert table.loc[cells[first_slice["slice"]], "site"].tolist() == ["B"] * first_slice["size"]
    assert {entry["cell"] for entry in queue["items"] + queue["otherItems"]} == set().union(
        *cells.values(), (entry["cell"] for entry in queue["items"])
    )


@pytest.mark.parametrize("command", ["audit", "clean"])
def test_progress_finding_lists_the_labels_that_checks_corrected(blobs, command):
    features, truth = blobs
    given, sample = (
        truth.replace("ant", "bee").where(truth.index != truth.eq("ant").idxmax(), "ant"),
        truth[::2],
    )
    if command == "audit":
        result = lk.audit(lk.simulate_crowd(given, [0.99] * 3, 3).votes, features, random_gold=sample)
        labels = result.items["label"]
    else:
        result = lk.clean(features.assign(label=given), random_gold=sample)
        labels = result.table["label"]
    (items,) = (finding.items for finding in result.findings if "unchecked label" in finding.headline)
    is_corrected = (labels.reindex(given.index) != given).drop(sample.index)
    assert sorted(items.ids) == sorted(is_corrected.index[is_corrected])


def test_review_data_is_valid_json_when_the_model_has_no_skill():
    labels = pd.Series(["ash", "elm"] * 60).mask(lambda labels: labels.index == 0)
    table = pd.DataFrame({"x": [*range(119), 1e6], "label": labels})
    probabilities = pd.DataFrame({"ash": [0.5] * 120, "elm": 0.5})
    with pytest.warns(lk.InputWarning, match="no better than chance"):
        html = lk.clean(table, "label", pred_probs=probabilities).to_html()
    outlier = parse_queue(html)["otherItems"][0]
    assert (outlier["id"], outlier["errorProbability"]) == ("119", None)


def test_findings_list_error_rate_then_spammer():
    votes = lk.simulate_crowd(sample_truth(600, 2), [0.9, 0.9, 0.85, 0.9, 0.5], 4).votes
    first, second = lk.audit(votes).findings[:2]
    assert re.fullmatch(r"An estimated \d+ of 600 consensus labels are wrong \(.*%\)\.", first.headline)
    assert second.headline == "1 annotator has near-chance quality (spammer): “4”."
    assert re.match(r"They gave \d+% of the votes, with a mean quality of (4[5-9]|5[0-5])%", second.step)
    assert second.verification_status == "estimated"


def test_confusion_finding_is_absent_when_caused_by_spammer():
    truth = sample_truth(600, 3)
    votes = add_annotator(lk.simulate_crowd(truth, [0.95] * 3, 3).votes, "lazy", truth * 0)
    audit = lk.audit(votes)
    assert [finding.section for finding in audit.findings] == ["review", "annotators"]
    assert audit.consensus.dissent.mean() < 0.07


def test_evaluate_warns_when_labels_differ_only_in_case():
    with pytest.warns(lk.InputWarning, match="differ only in case"):
        assert "'Yes', 'yes'" in lk.evaluate(["Yes", "no"], ["yes", "no"]).notes[0]


def test_report_omits_input_directory(tmp_path, blob_votes):
    blob_votes.to_csv(tmp_path / "votes.csv", index=False)
    page = lk.audit(tmp_path / "votes.csv").to_html()
    assert "votes.csv" in page
    assert tmp_path.name not in page


NAMES = np.array(["<b>$\\oops$", "plain"])
TRUTH = sample_truth(300, 2)
LABELS, PROBABILITIES = pd.Series(NAMES[TRUTH]), simulate_probabilities(TRUTH)
VOTES = lk.simulate_crowd(LABELS, [0.6, 0.8, 0.9], 3).votes
TABLE = pd.DataFrame(PROBABILITIES[:, :1], columns=["x"])
RESULTS = {
    "aggregate": lambda: lk.aggregate(VOTES, gold=LABELS[:60]),
    "audit": lambda: lk.audit(VOTES, pred_probs=PROBABILITIES),
    "find_label_issues": lambda: lk.find_label_issues(lk.add_label_noise(LABELS, 0.2), PROBABILITIES),
    "clean": lambda: lk.clean(TABLE.assign(label=LABELS)),
    "evaluate": lambda: lk.evaluate(PROBABILITIES, LABELS),
    "learning_curve": lambda: lk.learning_curve(TABLE, LABELS),
}


@pytest.mark.parametrize("name", RESULTS)
def test_plot_and_notebook_html_escape_labels(name):
    matplotlib.use("agg")
    result = RESULTS[name]()
    assert result.charts
    for chart in result.charts:
        axes = result.plot(chart, Figure().subplots())
        axes.figure.draw_without_rendering()
        assert axes.has_data()
        assert axes.get_xlabel()
    assert NAMES[0] not in result._repr_html_()
    with pytest.raises(lk.InputError, match="no chart 'pie'"):
        result.plot("pie")


def test_findings_report_never_predicted_class():
    truth = ["ash"] * 50 + ["elm"] * 50 + ["oak"] * 3
    second = lk.evaluate(truth[:100] + ["ash"] * 3, truth).findings[1]
    assert second.headline == "The model never predicts “oak”, the true class of 3 items."
    assert len(lk.evaluate([*truth[:-1], "yew"], truth).findings) == 1
