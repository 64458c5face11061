"""The review loop, in headless Chromium."""

import contextlib
import json
import shlex
from importlib import import_module

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

import labelkit as lk
from tests.kinds.multilabel.test_cleaning import convert_to_sets, create_sample
from tests.report.support import (
    TREES,
    build_spot_check,
    download_labels,
    download_rows,
    get_listed_ids,
    press_keys,
    write_review,
)
from tests.support import build_long_table, run, sample_truth

pytestmark = pytest.mark.xdist_group("browser")


def test_rerun_keeps_undownloaded_decisions_and_earlier_ones_can_be_changed(
    open_report, tmp_path, blob_votes
):
    blob_votes.to_csv(tmp_path / "votes.csv", index=False)
    out, path = tmp_path / "out", tmp_path / "decisions.csv"
    with contextlib.chdir(tmp_path):
        run("audit", "votes.csv", "--out", "out")
    before, page = pd.read_csv(out / "items.csv", index_col="item"), open_report(out)
    first, second, third, fourth = get_listed_ids(page)[:4]
    press_keys(page, "Enter", "s", "3")
    page.reload()
    expect(page.locator("#save-status")).to_have_text("3 not downloaded")
    decisions = download_labels(page, path)
    assert page.inner_text("#save-status") == "All downloaded"
    assert list(decisions.index) == [first, second, third]
    assert decisions[first] == before.loc[first, "label"]
    assert decisions[second] != before.loc[second, "label"]
    assert decisions[third] == "cat"
    page.click(f"#items [data-cell={fourth}]")
    press_keys(page, "2")

    with contextlib.chdir(tmp_path):
        assert run(*shlex.split(page.inner_text(".command code >> nth=0"))[1:]).exit_code == 0
    after = pd.read_csv(out / "items.csv", index_col="item")
    assert after.loc[decisions.index, "label"].tolist() == decisions.tolist()
    page.reload()
    expect(page.locator("#save-status")).to_have_text("1 not downloaded")
    page.click("#decisions")
    assert get_listed_ids(page) == [fourth, third, second, first]
    assert page.locator("#items .tag").all_inner_texts() == ["not downloaded"]
    page.click(f"#items [data-cell={second}]")
    page.click("#clear")
    page.fill("#search", third)
    assert page.locator("#evidence .votes").count() == 1
    press_keys(page, "Enter", "1")
    assert download_labels(page, path).to_dict() == {first: decisions[first], third: "ant", fourth: "bee"}


def test_gold_of_the_rerun_replaces_only_decisions_that_were_downloaded(
    open_report, tmp_path, download_decisions
):
    page = open_report(write_review(tmp_path, TREES))
    press_keys(page, "1", "1")
    download_decisions(page)
    press_keys(page, "Home", "2")
    edited = pd.DataFrame({"item": ["q0", "q1"], "label": "oak", "draw": None})
    second_tab = open_report(write_review(tmp_path, TREES, previous_gold=edited))
    press_keys(second_tab, "1")
    expect(page.locator("#decision-count")).to_have_text("3")
    assert download_decisions(second_tab) == {"q0": "elm", "q1": "oak", "q2": "ash"}


def test_decisions_on_another_version_of_the_input_apply_only_on_request(
    open_report, tmp_path, download_decisions
):
    page = open_report(write_review(tmp_path, TREES, data_id="first"))
    press_keys(page, "2", "3")
    page = open_report(write_review(tmp_path, TREES, data_id="second"))
    press_keys(page, "1")
    assert download_decisions(page) == {"q0": "ash"}
    assert "2 decisions on another version" in page.inner_text("#earlier")
    page.click("#keep-earlier")
    assert page.is_hidden("#earlier")
    assert download_decisions(page) == {"q0": "ash", "q1": "oak"}


def test_question_page_has_its_name_a_link_back_and_its_own_download(open_report, tmp_path, blob_votes):
    lk.audit({"tone": blob_votes, "Tone?": blob_votes}).save(tmp_path / "out")
    page, file_names = open_report(tmp_path / "out"), set()
    for question in ("tone", "Tone?"):
        page.get_by_role("link", name=question, exact=True).click()
        expect(page.locator("h1")).to_have_text(f"Label audit: {question}")
        expect(page.locator("#progress")).to_contain_text("0 of")
        page.click("#accept")
        with page.expect_download() as download:
            page.click("#download")
        assert download.value.suggested_filename in page.inner_text(".command code >> nth=0")
        file_names.add(download.value.suggested_filename.lower())
        page.click("#overview")
    assert len(file_names) == 2


@pytest.mark.parametrize("command", ["audit", "clean"])
def test_gold_accumulates_over_two_review_rounds(open_report, tmp_path, blobs, blob_votes, command):
    features, truth = blobs
    table = features.assign(label=lk.add_label_noise(truth, 0.1)).reset_index()
    (blob_votes if command == "audit" else table).to_csv(tmp_path / "input.csv", index=False)
    gold, rounds = [], []

    def run_and_open_report():
        assert run(command, tmp_path / "input.csv", *gold, "--out", tmp_path / "out").exit_code == 0
        return open_report(tmp_path / "out")

    for expected_status in ("estimated", "verified"):
        page = run_and_open_report()
        assert page.inner_text(".findings .tag >> nth=0") == expected_status
        press_keys(page, "Enter", "s")
        page.click("#spot-check")
        press_keys(page, "k", *"123" * 10, "k")
        progress_text = page.inner_text("#progress")
        rounds.append(download_rows(page, tmp_path / "decisions.csv"))
        gold = ["--gold", tmp_path / "decisions.csv"]

    first, second = ({item: (label, bool(draw)) for item, label, draw in rows} for rows in rounds)
    assert len(first) == 34
    assert len(second) >= 64
    assert all(second[item] == decision for item, decision in first.items() if decision[0])
    page = run_and_open_report()
    page.click("#spot-check")
    summary = json.loads((tmp_path / "out" / "summary.json").read_text())
    assert page.inner_text("#progress") == progress_text
    assert progress_text == "60 checked, 3 skipped. A skip counts once a later item is checked"
    assert summary["random_checks"] == 60
    assert any("skipped 3 items" in note for note in summary["notes"])
    assert (page.locator("#annotators summary .verified").count() > 0) == (command == "audit")


def test_review_opens_spot_check_when_queue_is_empty(open_report, tmp_path):
    lk.audit(build_long_table((1, "a", "x"), (2, "a", "y"))).save(tmp_path / "out")
    page = open_report(tmp_path / "out")
    press_keys(page, "1", "k")
    assert page.inner_text("#confirmation").endswith("skipped. That was the last one.")
    assert [row[1:] for row in download_rows(page, tmp_path / "decisions.csv")] == [["x", "1"], ["", "2"]]


def test_previous_gold_is_downloaded_and_excluded_from_spot_check(open_report, tmp_path):
    previous_gold = pd.DataFrame(
        {"item": ["=x", "a", "q0", "b"], "label": ["oak", "elm", None, None], "draw": [None, 1, 2, 3]}
    )
    page = open_report(
        write_review(
            tmp_path, TREES, previous_gold=previous_gold, spot_check=build_spot_check("a", "q0", "b", "c")
        )
    )
    press_keys(page, "Enter")
    page.click("#spot-check")
    press_keys(page, "3")
    assert download_rows(page, tmp_path / "decisions.csv") == [
        ["'=x", "oak", ""],
        ["a", "elm", "1"],
        ["b", "", "3"],
        ["q0", "ash", "2"],
        ["c", "oak", "4"],
    ]


def test_previous_gold_is_omitted_with_notice_when_too_large(tmp_path):
    previous_gold = pd.DataFrame({"item": range(100_000), "label": "oak", "draw": None})
    html = (write_review(tmp_path, TREES, previous_gold=previous_gold) / "report.html").read_text()
    assert "gold labels again" in html
    assert len(html) < 200_000


def test_suggested_and_empty_label_sets_are_read_back_as_gold(open_report, tmp_path):
    features, given, _, _ = create_sample(400)
    cleaning = lk.clean(features.assign(label=convert_to_sets(given)))
    cleaning.save(tmp_path / "out")
    page = open_report(tmp_path / "out")
    press_keys(page, "s", "n")
    download_rows(page, tmp_path / "decisions.csv")
    first, second = cleaning.issues.to_review.index[:2]
    checked = cleaning.refit(tmp_path / "decisions.csv")
    assert checked.issues.is_gold.sum() == 2
    assert checked.table["label"][[first, second]].tolist() == [cleaning.issues.table["suggested"][first], ()]


def test_markup_and_formulas_are_escaped(open_report, tmp_path):
    markup = '</script><img src="absent.png" onerror="alert(1)"><!--'
    names = np.array([markup, "=1+1", '"a",b'])
    truth = pd.Series(names[sample_truth(120, 3)], [f"=SUM({number}){markup}" for number in range(120)])
    votes = lk.simulate_crowd(truth, [0.3, 0.7, 0.7, 0.8], 3).votes
    votes["annotator"] = markup + votes["annotator"].astype(str)
    features = pd.DataFrame({markup: markup + " " + truth + " words"})
    lk.audit(votes, features).save(tmp_path / "out")

    page = open_report(tmp_path / "out")
    assert page.locator("img").count() == 0
    assert markup in page.inner_text("#item-view")
    reviewed_ids = [cell.removeprefix("'") for cell in get_listed_ids(page)[:3]]
    press_keys(page, "1", "2", "3")
    cells = download_labels(page, tmp_path / "decisions.csv")
    assert not any(cell.startswith("=") for cell in [*cells, *cells.index])
    second_audit = lk.audit(votes, gold=tmp_path / "decisions.csv")
    assert second_audit.items.loc[reviewed_ids, "label"].tolist() == sorted(names)


def test_report_size_is_bounded_for_large_input(open_report, tmp_path):
    truth = sample_truth(6_000, 1_000)
    votes = lk.simulate_crowd(truth, np.linspace(0.3, 0.9, 5_000), 4).votes
    votes.assign(text=votes["item"].astype(str) + " word" * 1_000).to_parquet(tmp_path / "votes.parquet")
    run("audit", tmp_path / "votes.parquet", "--out", tmp_path / "out", "--format", "parquet")
    assert (tmp_path / "out" / "report.html").stat().st_size < 5e6
    page = open_report(tmp_path / "out")
    annotator_count = json.loads((tmp_path / "out" / "summary.json").read_text())["annotators"]
    assert f"200 of {annotator_count:,}" in page.inner_text("#annotators .aside:last-child >> nth=-1")
    expect(page.locator("#item-view")).to_contain_text("word word")
    press_keys(page, "o", "9", "9", "8", "Enter")
    page.fill("#label-input", "997")
    page.click("#submit")
    assert download_labels(page, tmp_path / "decisions.csv").tolist() == ["998", "997"]


@pytest.mark.parametrize("kind", ["span", "box"])
def test_edited_regions_are_read_back_as_gold(open_report, tmp_path, kind):
    votes = import_module(f"tests.kinds.{kind}.samples").build_votes()
    lk.audit(votes, kind=kind).save(tmp_path / "out")
    page = open_report(tmp_path / "out")
    press_keys(page, "ArrowRight", "x", "Enter", "Enter", "n")
    cells = download_labels(page, tmp_path / "decisions.csv")
    audit = lk.audit(votes, kind=kind, gold=tmp_path / "decisions.csv")
    region_counts = (
        audit.consensus.regions["item"].astype(str).value_counts().reindex(cells.index, fill_value=0)
    )
    assert region_counts.tolist() == [len(json.loads(cell)) for cell in cells]
    audit.save(tmp_path / "out")
    page.reload()
    expect(page.locator("#decision-count")).to_have_text("3")
    assert page.inner_text("#save-status") == ""  # no decision differs from the run's gold
