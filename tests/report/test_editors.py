"""Keyboard, mouse and touch input in each editor."""

import json

import pandas as pd
import pytest
from PIL import Image

import labelkit as lk
from labelkit.io.parsing.answers import parse_gold_answers
from tests.report.support import (
    TREES,
    build_spot_check,
    describe_image,
    press_keys,
    set_event_time,
    write_review,
)

pytestmark = pytest.mark.xdist_group("browser")


def test_repeated_input_decides_one_item(open_report, tmp_path, download_decisions):
    page = open_report(write_review(tmp_path, TREES))
    set_event_time(page, 0)
    page.dblclick("#choices button >> nth=1")
    for _ in range(4):
        page.keyboard.down("Enter")
    page.keyboard.up("Enter")
    tap_event = (
        "new PointerEvent('click', {pointerType: 'touch', detail: 1})"  # some phones always report detail 1
    )
    page.evaluate(
        f"for (const _ of [1, 2]) document.querySelector('#choices').lastChild.dispatchEvent({tap_event})"
    )
    assert download_decisions(page) == {"q0": "elm", "q1": "ash", "q2": "oak"}


def test_digit_keys_select_by_name_when_classes_are_numeric(open_report, tmp_path, download_decisions):
    page = open_report(write_review(tmp_path, range(14), {"label": 6}))
    set_event_time(page, 0)
    press_keys(page, "1")
    assert download_decisions(page) == {"q0": "1"}
    set_event_time(page, 700)
    page.keyboard.type("7012")
    page.keyboard.press("Enter")
    assert download_decisions(page) == {"q0": "1", "q1": "7", "q2": "0", "q3": "12"}


def test_buttons_keep_their_position_between_short_items(open_report, tmp_path):
    page = open_report(
        write_review(tmp_path, TREES, answer_format="unregistered")
    )  # which uses the class editor
    layout_script = "nodes => nodes.map(node => [node.offsetLeft, node.offsetTop, node.offsetWidth]).join()"
    layouts = set()
    for _ in range(3):
        layouts.add(page.locator("#choices button, #accept, #skip").evaluate_all(layout_script))
        page.click("#choices button >> nth=2")
    assert len(layouts) == 1
    assert page.inner_text("#confirmation") == "✓ Item q2: “oak”"


def test_number_editor_accepts_typed_values_and_refuses_those_off_the_scale(
    open_report, tmp_path, download_decisions
):
    entry = {"label": 4.2, "summary": "4.2, from 3.6 to 4.8"}
    options = {"range": [-5, 95], "margin": 200}
    page = open_report(write_review(tmp_path, [], entry, answer_format="number", editor_options=options))
    assert entry["summary"] in page.inner_text("#evidence")
    press_keys(page, "Enter", *"-3.5", "Enter", *"2,5", "Enter", *"1,000", "Enter")
    assert page.inner_text("#field-error").startswith("Type a number")
    for text, expected_message in [("5000", "5000 is not on the scale"), ("100", "Save again to keep 100")]:
        page.fill("#label-input", text)
        press_keys(page, "Enter")
        assert expected_message in page.inner_text("#field-error")
        press_keys(page, "Enter")
    page.fill("#label-input", "0")
    page.click("#submit")
    assert download_decisions(page) == {"q0": "4.2", "q1": "-3.5", "q2": "2.5", "q3": "100", "q4": "0"}


def test_label_set_editor_output_parses_as_gold(open_report, tmp_path, download_decisions):
    names = ["=ash", "elm", "oak|red"]
    entry = {
        "label": [0],
        "suggested": [1, 2],
        "voteCount": 2,
        "votes": [{"text": "no tree", "count": 2, "annotators": []}],
    }
    previous_gold = pd.DataFrame({"item": ["old", "bare"], "label": [("=ash", "elm"), ()], "draw": None})
    page = open_report(
        write_review(
            tmp_path,
            names,
            entry,
            answer_format="several",
            previous_gold=previous_gold,
            spot_check=build_spot_check("a", "b"),
        )
    )
    assert "no tree" in page.inner_text("#evidence")
    press_keys(page, "Enter", "2", "Enter", "n", "s")
    page.click("#spot-check")
    press_keys(page, "Enter", "2", "Enter")  # the first Enter has no selection to save
    cells = pd.Series(download_decisions(page))
    assert cells[["q1", "q2", "old"]].tolist() == ["'=ash|elm", "[]", "'=ash|elm"]
    assert parse_gold_answers(
        cells, "multilabel", pd.Index([tuple(names)], tupleize_cols=False)
    ).to_dict() == {
        "old": ("=ash", "elm"),
        "bare": (),
        "q0": ("=ash",),
        "q1": ("=ash", "elm"),
        "q2": (),
        "q3": ("elm", "oak|red"),
        "a": ("elm",),
    }


def test_pair_editor_shows_both_images_side_by_side_under_their_names(
    open_report, tmp_path, download_decisions
):
    for name in TREES:
        Image.new("RGB", (8, 8)).save(tmp_path / f"{name}.png")
    rows = [(judge, f"{left}.png", "oak.png", "oak.png") for judge in "xy" for left in TREES[:2]]
    pd.DataFrame(rows, columns=["annotator", "left", "right", "label"]).to_csv(
        tmp_path / "votes.csv", index=False
    )
    lk.audit(tmp_path / "votes.csv").save(tmp_path / "out")
    page = open_report(tmp_path / "out")
    left_name, right_name = page.locator(".side h5").all_inner_texts()
    assert (left_name[-4:], right_name) == (".png", "oak.png")
    press_keys(page, "ArrowLeft")
    assert download_decisions(page) == {f"{left_name} vs oak.png": "left"}
    page.click("#spot-check")
    left, right = (image.bounding_box() for image in page.locator(".side img").all())
    assert left["y"] == right["y"]
    assert left["x"] + left["width"] <= right["x"]


def test_pair_editor_shows_each_response_under_its_model(open_report, tmp_path):
    columns = {
        "model_a": "small",
        "model_b": "large",
        "response_a": "It is four.",
        "response_b": "Five, I think.",
    }
    votes = pd.DataFrame(
        {"judge": ["x", "y"], "prompt": "What is 2 + 2?", **columns, "winner": ["model_a", "model_b"]}
    )
    votes.to_csv(tmp_path / "votes.csv", index=False)
    lk.audit(tmp_path / "votes.csv").save(tmp_path / "out")
    page = open_report(tmp_path / "out")
    assert page.locator(".side").all_text_contents() == ["smallIt is four.", "largeFive, I think."]
    assert page.locator("#choices .name").all_inner_texts() == ["small", "large", "Tie"]


def drag_mouse(page, start, end):
    page.mouse.move(*start)
    page.mouse.down()
    page.mouse.move(*end, steps=2)
    page.mouse.up()


def test_span_editor_rejects_relabels_and_adds_spans_by_code_point(open_report, tmp_path, download_decisions):
    text = "🎉 <b>Bank of New York</b>\r\n👍 hired Maria Okafor in 東京都 today"

    def build_span(phrase, label):
        return {"start": text.index(phrase), "end": text.index(phrase) + len(phrase), "label": label}

    nested = [build_span("Bank of New York", 1), build_span("New York", 0)]
    layers = [{"name": "ann", "regions": [build_span("hired", 2)]}, {"name": "bob", "regions": []}]
    entry = {
        "text": text,
        "label": nested,
        "candidates": [build_span("of New York</b>", 0)],
        "layers": layers,
    }
    classes = ["LOC", "ORG", "PER"]
    page = open_report(write_review(tmp_path, classes, entry, answer_format="span"))
    assert page.text_content("#item-view .marked") == text
    assert page.locator("#item-view mark").all_text_contents() == ["Bank ", "of ", "New York", "</b>"]
    assert page.locator(".layers figcaption").all_text_contents() == ["ann: 1 span", "bob: no spans"]
    press_keys(page, "Enter", "ArrowRight", "3", "ArrowRight", "ArrowRight", "x")
    points = page.locator("#item-view .marked").evaluate("""({ lastChild: node }) => ["aria", "for "].map(part => {
        const range = new Range();
        range.setStart(node, node.data.indexOf(part));
        range.setEnd(node, node.data.indexOf(part) + 1);
        const { x, y, height } = range.getBoundingClientRect();
        return [x, y + height / 2];
    })""")
    drag_mouse(page, *points)  # from inside "Maria" to inside "Okafor"
    page.fill("#label-input", "東京")
    press_keys(page, "Enter", "1")
    page.click(".layers mark")
    press_keys(page, "Enter", "ArrowRight")
    box = page.locator("#item-view mark").first.bounding_box()
    drag_mouse(
        page, (box["x"] + 1, box["y"] + 10), (box["x"] + 25, box["y"] + 10)
    )  # shortens the span to "Bank"
    press_keys(page, "Enter", "n")
    edited = [("Bank of New York", "PER"), ("hired", "PER"), ("Maria Okafor", "PER"), ("東京", "LOC")]
    assert {item: json.loads(cell) for item, cell in download_decisions(page).items()} == {
        "q0": [span | {"label": classes[span["label"]]} for span in nested],
        "q1": [build_span(*arguments) for arguments in edited],
        "q2": [build_span("Bank", "ORG"), build_span("New York", "LOC")],
        "q3": [],
    }
    page.click("#items [data-cell=q1]")
    assert page.locator(".region-list li:not(.rejected) .name").all_inner_texts() == [
        phrase for phrase, _ in edited
    ]


def test_box_editor_digit_keys_select_by_name_when_classes_are_numeric(
    open_report, tmp_path, download_decisions
):
    entry = {"label": [{"x": 10, "y": 10, "width": 40, "height": 40, "label": 0}], "size": (200, 100)}
    page = open_report(write_review(tmp_path, range(10), entry, answer_format="box"))
    press_keys(page, "ArrowRight", "7", "Enter")
    assert str(json.loads(download_decisions(page)["q0"])[0]["label"]) == "7"


@pytest.mark.parametrize("has_image", [True, False])
def test_box_editor_rejects_resizes_and_draws_boxes_in_original_pixels(
    open_report, tmp_path, download_decisions, has_image
):
    boxes = [{"x": x, "y": 100, "width": 400, "height": 400, "label": 0} for x in (100, 800)]
    size = (2_000, 1_000)
    content = describe_image(tmp_path, Image.new("RGB", size)) if has_image else {"size": size}
    page = open_report(write_review(tmp_path, TREES, {"label": boxes, **content}, answer_format="box"))
    assert page.locator("#item-view .canvas img").count() == has_image
    canvas = page.locator("#item-view .canvas").bounding_box()

    def to_screen(x, y):
        return canvas["x"] + x * canvas["width"] / size[0], canvas["y"] + y * canvas["height"] / size[1]

    page.mouse.click(*to_screen(1_000, 300))
    press_keys(page, "x", "ArrowLeft")
    drag_mouse(page, to_screen(500, 500), to_screen(600, 700))
    drag_mouse(page, to_screen(1_900, 900), to_screen(1_500, 600))
    press_keys(page, "2", "Enter")
    saved = pd.DataFrame(json.loads(download_decisions(page)["q0"]))
    assert saved.pop("label").tolist() == ["ash", "elm"]
    assert saved.to_numpy().ravel() == pytest.approx([100, 100, 500, 600, 1_500, 600, 400, 300], abs=5)
