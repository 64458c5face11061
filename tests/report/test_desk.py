"""The layout, lists and keys of the desk, and the links that lead to it."""

import json

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from playwright.sync_api import expect
from sklearn.datasets import load_sample_image

import labelkit as lk
from labelkit.report import review
from labelkit.report.content import Content
from labelkit.report.page import Page
from tests.report.support import (
    TREES,
    build_spot_check,
    describe_image,
    download_rows,
    get_listed_ids,
    get_selected_id,
    press_keys,
    set_event_time,
    write_review,
)
from tests.support import sample_truth

pytestmark = pytest.mark.xdist_group("browser")

PHONE = {"width": 360, "height": 700}
FIND_CLIPPED_TEXT_SCRIPT = """nodes => nodes.filter(node => node.scrollWidth > node.clientWidth + 1 && node.clientWidth
    || node.offsetHeight > node.parentElement.offsetHeight).map(node => node.textContent)"""
FIND_SPLIT_WORDS_SCRIPT = """nodes => nodes.flatMap(node => [...node.childNodes]).filter(node => node.data)
    .flatMap(node => [...node.data.matchAll(/[a-z]+/gi)].filter(match => {
        const range = new Range();
        range.setStart(node, match.index);
        range.setEnd(node, match.index + match[0].length);
        return range.getClientRects().length > 1;
    }).map(match => match[0]))"""
FIND_SCROLL_CONTAINERS_SCRIPT = """nodes => nodes.filter(node => {
    const style = getComputedStyle(node);
    return /auto|scroll/.test(style.overflowY) && node.scrollHeight > node.clientHeight + 1
        || /auto|scroll/.test(style.overflowX) && node.scrollWidth > node.clientWidth + 1;
}).map(node => node.id || node.className)"""


@pytest.fixture(scope="module")
def crowd_audit(tmp_path_factory):
    """Audit votes on texts that name their class, so that the features overrule some items' votes."""
    truth = pd.Series(np.array(TREES)[sample_truth(300, 3)])
    votes = lk.simulate_crowd(truth, [0.3, 0.6, 0.7, 0.7, 0.8], 2).votes
    features = pd.DataFrame(
        {"text": "This is the leaf of an " + truth + " in plot " + truth.index.astype(str)}
    )
    audit = lk.audit(votes, features, gold=truth[:5])
    audit.save(directory := tmp_path_factory.mktemp("crowd") / "out")
    return audit, votes, directory


def test_content_is_the_headline_above_the_answers_and_keys_need_no_click(open_report, crowd_audit):
    page = open_report(crowd_audit[2])
    page.evaluate("scrollTo(0, 0)")
    press_keys(page, "1")  # the item is outside the viewport
    expect(page.locator("#item-view")).to_be_in_viewport()
    assert page.inner_text("#progress").startswith("0 of")
    page.evaluate("document.activeElement.blur()")
    press_keys(page, "1", "Enter")
    assert page.locator("#progress-bar").evaluate("bar => bar.value") == 2
    headline = page.locator("#item-view .headline")
    assert page.inner_text("[aria-selected=true] .excerpt") == headline.inner_text() != get_selected_id(page)
    assert headline.evaluate("node => parseFloat(getComputedStyle(node).fontSize)") > 22
    item, answers, evidence = (
        page.locator(name).bounding_box() for name in ("#item-view", "#choices", "#evidence")
    )
    assert 0 <= answers["y"] - item["y"] - item["height"] < 20
    assert evidence["y"] > answers["y"]
    assert page.locator(".neighbors li").count() == 3


def test_phone_scrolls_only_the_page_and_accepts_and_undoes_by_touch(
    open_report, crowd_audit, download_decisions
):
    audit, _, directory = crowd_audit
    page = open_report(directory)
    page.set_viewport_size(PHONE)
    assert page.locator("#review *, nav, .annotator-table").evaluate_all(FIND_SCROLL_CONTAINERS_SCRIPT) == []
    item = get_selected_id(page)
    set_event_time(page, 0)
    page.tap("#accept")
    label = audit.items["label"][int(item)]
    assert page.inner_text("#confirmation") == f"✓ Item {item}: “{label}”"
    assert download_decisions(page)[item] == label
    set_event_time(page, 400)
    page.tap("#undo")
    assert get_selected_id(page) == item not in download_decisions(page)
    page.click("#annotators summary")
    expect(page.locator("#annotators .heatmap").first).to_be_visible()
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
    color_script = "getComputedStyle(document.body).backgroundColor"
    light_color = page.evaluate(color_script)
    page.emulate_media(color_scheme="dark")
    assert page.evaluate(color_script) != light_color


def test_finding_leads_to_exactly_its_items(open_report, crowd_audit):
    audit, votes, directory = crowd_audit
    page, items = open_report(directory), audit.items.query("not gold")
    has_vote = votes.join(items["label"].rename("consensus"), on="item").query("label == consensus")["item"]
    for text, expected in [
        ("differs from all of the votes", items.index.difference(has_vote)),
        ("consensus labels are wrong", items.index[items["flagged"]]),
    ]:
        page.locator(".findings li", has_text=text).get_by_text(f"Review {len(expected)} ").click()
        assert sorted(map(int, get_listed_ids(page))) == sorted(expected)
    page.click("#review-queue")
    assert len(get_listed_ids(page)) > len(expected) > 1


def test_item_list_follows_filter_sort_search_and_undo(open_report, crowd_audit):
    page = open_report(crowd_audit[2])
    all_ids = get_listed_ids(page)
    press_keys(page, "s", "Enter", "s", "u")
    page.select_option("#filter", "changed")
    assert get_listed_ids(page) == all_ids[:1]
    page.select_option("#filter", "undecided")
    page.select_option("#sort", "id")
    expected_ids = sorted(all_ids[2:], key=int)
    assert get_listed_ids(page) == expected_ids
    press_keys(page, "ArrowDown", "s")
    assert get_selected_id(page) == expected_ids[2]
    page.fill("#search", f"PLOT {expected_ids[-1]}")
    assert get_listed_ids(page) == expected_ids[-1:]


def test_long_class_names_fit_and_six_classes_are_offered(open_report, tmp_path):
    rng, truth = np.random.default_rng(0), sample_truth(800, 40).to_numpy()
    names = np.array([f"wrong_exchange_rate_for_cash_withdrawal_{n:02}" for n in range(40)])
    probabilities = pd.DataFrame(
        0.3 * rng.dirichlet(np.ones(40), 800) + 0.7 * np.eye(40)[truth], columns=names
    )
    table = pd.DataFrame({"x": rng.random(800), "label": lk.add_label_noise(pd.Series(names[truth]), 0.2)})
    lk.clean(table, "label", pred_probs=probabilities).save(tmp_path / "out")
    page = open_report(tmp_path / "out")
    ids = page.locator("[id]").evaluate_all("nodes => nodes.map(node => node.id)")
    assert len(ids) == len(set(ids))
    assert page.locator("#choices button").count() == 6
    page.fill("#label-input", "Withdrawal_17")
    page.click("#submit")
    assert page.inner_text("#confirmation").endswith(f"“{names[17]}”")
    page.click('nav a[href="#classes"]')
    expect(page.locator("#classes table")).to_be_in_viewport()
    assert page.locator("#classes *, nav").evaluate_all(FIND_SCROLL_CONTAINERS_SCRIPT) == []
    for viewport in ({"width": 1280, "height": 720}, PHONE):
        page.set_viewport_size(viewport)
        assert page.locator(".name, #accept-caption, td").evaluate_all(FIND_SPLIT_WORDS_SCRIPT) == []
        assert page.evaluate("document.documentElement.scrollWidth") <= viewport["width"]


def test_long_names_are_not_truncated_and_do_not_overflow(open_report, tmp_path):
    names = np.array([f"Complaint about the delivery of a parcel, of type {n}" for n in range(10)])
    votes = lk.simulate_crowd(pd.Series(names[sample_truth(300, 10)]), [0.6, 0.7, 0.8], 3).votes
    votes["annotator"] = "an-annotator-with-a-very-long-name-from-some-tool-" + votes["annotator"].astype(str)
    lk.audit(votes).save(tmp_path / "out")
    page = open_report(tmp_path / "out")
    page.locator("nav").evaluate(
        "nav => nav.append(...nav.cloneNode(true).children)"
    )  # more than any report has
    assert page.locator("nav").evaluate("nav => nav.scrollWidth <= nav.clientWidth")
    for width in (1280, 360):
        page.set_viewport_size({"width": width, "height": 720})
        assert page.locator(".name").evaluate_all(FIND_CLIPPED_TEXT_SCRIPT) == []
        assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert page.locator("#choices .name").all_inner_texts() == list(names)
    assert [text[2:] for text in page.locator("#confusion .name").all_inner_texts()] == list(names)
    assert set(page.locator("summary .name").all_inner_texts()) == set(votes["annotator"])


def test_annotator_table_is_filtered_by_finding_link_and_search(open_report, tmp_path):
    truth = sample_truth(300, 4)
    votes = lk.simulate_crowd(truth, [0.25] * 105 + [0.5] * 3 + [0.92] * 130, 238).votes
    audit = lk.audit(votes, gold=truth[:40])
    audit.save(tmp_path / "out")
    weak = audit.annotators.query("verdict == 'weak'")
    page = open_report(tmp_path / "out")
    visible_names = page.locator("summary > .name:visible")
    page.locator(".findings li", has_text="low quality (weak)").locator("a").click()
    assert sorted(visible_names.all_inner_texts()) == sorted(map(str, weak.index)) != []
    page.fill("#annotators input", "106")
    assert visible_names.all_inner_texts() == ["106"]
    assert page.inner_text("summary .gold:visible") == f"{weak.loc[106, 'gold_accuracy']:.0%} of 40"


def test_photograph_keeps_resolution_and_can_be_enlarged(open_report, tmp_path):
    entry = describe_image(tmp_path, Image.fromarray(load_sample_image("flower.jpg")))
    page = open_report(write_review(tmp_path, ["a", "b"], entry))
    image = page.locator("#item-view img")
    assert image.evaluate("image => image.naturalWidth") > 500
    assert page.locator("#items img").count() == 8
    initial_box = image.bounding_box()
    image.click()
    assert image.bounding_box()["height"] > 1.5 * initial_box["height"] > 400
    press_keys(page, "2")
    assert page.inner_text("#confirmation") == "✓ Item q0: “b”"
    press_keys(page, "Escape")
    assert image.bounding_box()["height"] == initial_box["height"]


def test_live_desk_shows_status_and_keeps_open_item_across_refit(open_report, tmp_path):
    entries = [{"id": name, "cell": name, "label": 1.5, "errorProbability": 0.4} for name in "abc"]
    draws = [{"id": name, "cell": name, "draw": number} for number, name in enumerate("xy", 1)]
    queue = review.build_queue([entries[0], *draws, *entries[1:]], pd.Index([]), answer_format="number")
    html = Page("Review", [], {"Items": 5}, [], [], [], queue).render_html(is_live=True)
    state = {"fitCount": 1, "revision": 0, "status": {"problems": []}}
    # The stub answers polls with `window.state`, and never confirms a decision.
    stub = f"state = {json.dumps(state)}; fetch = (_, post) => post ? new Promise(() => 0) : Response.json(state)"
    (tmp_path / "report.html").write_text(html, "utf-8")
    page = open_report(tmp_path, stub)
    expect(page.locator("#items li")).to_have_count(4)
    assert get_listed_ids(page) == ["a", "x", "b", "c"]

    press_keys(page, "4")
    rates = [
        {"value": 0.1, "low": 0.1 - margin, "high": 0.1 + margin, "checkCount": 9} for margin in (0.08, 0.04)
    ]
    status = {
        "errorRate": rates[1],
        "errorRateHistory": rates,
        "correctedCount": 17,
        "problems": ["<b>It moved."],
    }
    state = {"fitCount": 2, "revision": 0, "status": status, "queue": queue | {"items": entries[::-1]}}
    page.evaluate("state => (window.state = state)", state)
    expect(page.locator("#problems")).to_have_text("<b>It moved.")
    assert page.locator("#error-interval, #corrected-count").all_inner_texts() == ["6.0% to 14.0%", "17"]
    wide, narrow = (bar.bounding_box()["height"] for bar in page.locator("#error-history i").all())
    assert wide == pytest.approx(2 * narrow, abs=2)
    press_keys(page, "2", "Enter")
    assert page.inner_text("#items [data-cell=a] .decision") == "1.5 → 42"
    assert (page.inner_text("#save-status"), get_selected_id(page)) == ("Saving…", "c")


def test_spot_check_hides_image_path(open_report, tmp_path):
    (tmp_path / "oak").mkdir()
    Image.new("RGB", (8, 8)).save(tmp_path / "oak" / "1.png")
    content = Content((pd.DataFrame({"image": ["oak/1.png"]}, ["oak/1.png"]),), (tmp_path,))
    page = open_report(
        write_review(tmp_path, TREES, spot_check=build_spot_check("oak/1.png"), content=content)
    )
    page.click("#spot-check")
    assert page.locator("#item-view img").count() == 1
    assert "oak" not in "".join(page.locator("#items, #item-heading, #item-view").all_inner_texts())


def test_spot_check_hides_labels_keeps_order_and_survives_reload(open_report, tmp_path):
    entry = {"flagged": True, "suggested": 1, "probabilities": {0: 0.3, 1: 0.7}}
    spot_check = build_spot_check("a", "q0", "q5", "b", "q1", "c", "d")
    page = open_report(write_review(tmp_path, TREES, entry, spot_check=spot_check))
    press_keys(page, "s")  # q0 is selected before it is drawn
    page.click('nav a[href="#spot-check"]')
    press_keys(page, "Enter", "s", "End", "ArrowDown", "1")
    assert page.inner_text("#item-heading h3") == "Check 3, item q5"
    assert page.locator("#choices :is(.tag, small, [aria-pressed=true]), #accept:visible").count() == 0
    press_keys(page, "3", "k", "1", "2", "u")
    page.reload()
    expect(page.locator("#item-heading h3")).to_have_text("Check 6, item c")
    assert page.inner_text("#progress") == "3 checked, 1 skipped"
    page.click("#review-queue")
    page.click("#items [data-cell=q1]")
    press_keys(page, "s")  # q1 stays in the random sample
    page.click("#spot-check")
    assert page.inner_text("#progress") == "3 checked, 1 skipped"
    assert sorted(download_rows(page, tmp_path / "decisions.csv")) == [
        ["a", "ash", "1"],
        ["b", "", "4"],
        ["q0", "elm", ""],
        ["q1", "elm", "5"],
        ["q5", "oak", "3"],
    ]


def test_report_refuses_change_that_decision_log_would_override(tmp_path, open_report, download_decisions):
    (tmp_path / "decisions.jsonl").write_text(
        '{"labelkit_decision_log": 1}\n'
        '{"question": "", "item": "0", "label": "oak", "draw": null, "row_hash": null}\n'
    )
    votes = lk.Annotations.from_wide([["oak", "elm", "elm"], ["elm", "elm", "oak"]])
    lk.audit(votes, gold=tmp_path / "decisions.jsonl").save(tmp_path)
    page = open_report(tmp_path)
    page.click("#decisions")
    press_keys(page, "1")
    expect(page.locator("#refusal")).to_contain_text("decided in labelkit review")
    assert download_decisions(page) == {"0": "oak"}
