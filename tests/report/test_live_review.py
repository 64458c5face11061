"""The whole loop of `labelkit review` in a browser, for every kind, with a kill in the middle."""

import json
from importlib import import_module

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

from labelkit.data.registry import get_kind, get_kinds
from tests.report.test_editors import drag_mouse
from tests.server.support import start_server as start_server
from tests.server.support import wait_until
from tests.support import run

pytestmark = pytest.mark.xdist_group("server")  # so that one process starts the fork server

# The actions that give an item a label, and those that then give it another. A string is a key.
ACTIONS = {
    "choice": (["1"], ["2"]),
    "rating": (["3"], ["4"]),
    "multilabel": (["1", "Enter"], ["n"]),
    "pair": (["ArrowLeft"], ["ArrowRight"]),
    "span": ([lambda page: page.fill("#label-input", "first"), "Enter", "Enter"], ["n"]),
    "box": ([lambda page: draw_box(page), "Enter"], ["n"]),
}
CASES = [("audit", name) for name in get_kinds()]
CASES += [("clean", name) for name, kind in get_kinds().items() if kind.load_target]


def draw_box(page):
    page.locator("#item-view .canvas").scroll_into_view_if_needed()
    canvas = page.locator("#item-view .canvas").bounding_box()
    drag_mouse(page, (canvas["x"] + 10, canvas["y"] + 10), (canvas["x"] + 60, canvas["y"] + 60))


def write_inputs(command, kind, directory):
    """Write the kind's sample as input.csv, and return any further arguments of `command`."""
    table = import_module(f"tests.kinds.{kind}.samples").build_votes()
    table["label"] = get_kind(kind).codec.format_answers(table["label"])
    content = {"span": {"text": "first" + " word" * 400}, "box": {"image_width": 2000, "image_height": 1000}}
    if command == "clean":
        table = table.drop_duplicates("item").drop(columns="annotator")
        if kind in content:
            rows = [
                {"item": item, **region} for item, cell in table.to_numpy() for region in json.loads(cell)
            ]
            table = pd.DataFrame(rows)
        else:
            table["size"] = np.random.default_rng(0).normal(size=len(table))
    table.to_csv(directory / "input.csv", index=False)
    if kind not in content:
        return []
    pd.DataFrame({"item": table["item"].unique(), **content[kind]}).to_csv(
        directory / "content.csv", index=False
    )
    return ["--features", directory / "content.csv"]


@pytest.fixture
def open_page(get_blank_tab, add_listener):
    """Yield a function that opens a URL in a tab. A script error or a request to another server fails the test."""
    allowed_urls, errors = ["data:"], []
    add_listener(
        "request", lambda request: request.url.startswith(tuple(allowed_urls)) or errors.append(request.url)
    )
    add_listener("weberror", lambda event: errors.append(event.error))

    def open_url(url):
        allowed_urls.append(url)
        page = get_blank_tab()
        page.goto(url)
        wait_until(lambda: page.locator("#items li").count() or errors)
        assert not errors
        return page

    yield open_url
    assert not errors


def expect_text(page, selector, text):
    expect(page.locator(selector)).to_contain_text(text)


def decide_item(page, actions):
    page.locator("#desk").scroll_into_view_if_needed()
    for action in actions:
        action(page) if callable(action) else page.keyboard.press(action)
    if page.locator("#label-input").input_value():
        page.keyboard.press("Enter")


@pytest.mark.parametrize(("command", "kind"), CASES)
def test_review_keeps_decisions_and_updates_outputs_when_killed(
    command, kind, tmp_path, start_server, open_page
):
    arguments, output_directory = write_inputs(command, kind, tmp_path), tmp_path / "out"
    result = run(command, tmp_path / "input.csv", "--kind", kind, *arguments, "--out", output_directory)
    assert result.exit_code == 0, result.output
    first_actions, second_actions = ACTIONS[kind]

    server = start_server(output_directory)
    page = open_page(server.url)
    expect(page.locator("#evidence")).to_be_empty()
    for _ in range(4):
        decide_item(page, first_actions)
    expect_text(page, "#decision-count", "4")
    expect_text(page, "#save-status", "All saved")
    server.kill()
    expect_text(page, "#problems", "the review is paused")
    decide_item(page, first_actions)
    expect_text(page, "#refusal", "Not recorded")
    expect_text(page, "#decision-count", "4")
    page.goto("about:blank")

    server = start_server(output_directory)
    page = open_page(server.url)
    expect_text(page, "#decision-count", "4")
    for _ in range(6):
        decide_item(page, first_actions)
    page.click("#decisions")
    page.keyboard.press("End")  # the first decision, from before the kill
    expect_text(page, "#item-heading", "1")
    decide_item(page, second_actions)
    expect_text(page, "#save-status", "All saved")
    expect_text(page, "#random-count", "10")
    expect_text(page, "#error-interval", " to ")
    assert server.wait_for_outputs()["problems"] == []

    reviewed = pd.read_csv(output_directory / "reviewed.csv", dtype={"label": str}).sort_values("draw")
    assert reviewed["draw"].tolist() == list(range(1, 11))
    assert reviewed["label"].iloc[0] != reviewed["label"].iloc[1]
    assert json.loads((output_directory / "summary.json").read_text())["random_checks"] == 10


def test_page_pauses_and_resumes_when_request_fails(tmp_path, start_server, open_page):
    write_inputs("audit", "choice", tmp_path)
    assert run("audit", tmp_path / "input.csv", "--out", tmp_path / "out").exit_code == 0
    server = start_server(tmp_path / "out")
    page = open_page(server.url)
    page.route("**/api/decisions", lambda route: route.abort())
    for _ in range(3):
        decide_item(page, ["1"])
        expect_text(page, "#save-status", "1 not saved")
    page.unroute("**/api/decisions")
    expect_text(page, "#save-status", "All saved")
    assert list(server.get_decisions().values()) == [("ash", 1)]


def test_tabs_follow_each_others_decisions_and_rerun(tmp_path, start_server, open_page):
    write_inputs("audit", "choice", tmp_path)
    assert run("audit", tmp_path / "input.csv", "--out", tmp_path / "out").exit_code == 0
    server = start_server(tmp_path / "out")
    first, second = open_page(server.url), open_page(server.url)
    decide_item(first, ["1"])
    expect_text(second, "#decision-count", "1")
    second.keyboard.press("ArrowDown")
    decide_item(second, ["2"])
    expect_text(first, "#decision-count", "2")
    second.keyboard.press("u")
    expect_text(first, "#decision-count", "1")
    assert list(server.get_decisions().values()) == [("ash", 1)]

    with (tmp_path / "input.csv").open("a") as file:
        file.write("id-new,0,alder\n")
    assert run("audit", tmp_path / "input.csv", "--out", tmp_path / "out").exit_code == 0
    expect_text(first, "#choices", "alder")
