import io
import shutil
from urllib.parse import urlsplit

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from tests.server.support import Client, Server
from tests.support import run

pytestmark = pytest.mark.xdist_group("server")

AUDIT_OPTIONS = ["--label", "tree,height,images", "--kind", "images=multilabel"]


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """An audit of three questions on 24 images, beside a file that is no item's image."""
    directory, rng = tmp_path_factory.mktemp("project"), np.random.default_rng(0)
    for number in range(24):
        Image.new("RGB", (30, 20), (10 * number, 0, 0)).save(directory / f"{number}.png")
    shutil.copy(directory / "0.png", directory / "private.png")
    numbers = np.repeat(np.arange(24), 3)
    columns = {
        "item": [f"{number}.png" for number in numbers],
        "annotator": np.tile(["ann", "bob", "cy"], 24),
        "tree": np.array(["oak", "=elm", "ash"])[(numbers + (rng.random(72) < 0.2)) % 3],
        "height": (4 * numbers + 4 * rng.random(72)).round(2),
        "images": np.array(["old|tall", "tall", "old|sick"])[(numbers + (rng.random(72) < 0.2)) % 3],
    }
    pd.DataFrame(columns).to_csv(directory / "votes.csv", index=False)
    result = run("audit", directory / "votes.csv", "--out", directory / "out", *AUDIT_OPTIONS)
    assert result.exit_code == 0, result.output
    return directory


@pytest.fixture(scope="module")
def server(project):
    server = Server(project / "out" / "tree")  # a question's directory stands for the whole audit
    yield server
    server.kill()


def test_server_refuses_request_without_token(server):
    token = urlsplit(server.url).path
    for path in ["/", "/report.html", "/tree/api/state", f"{token[:-2]}/", f"/x{token}", "/%C3%A9/"]:
        reply = server.send_request(path)
        assert reply.status == 403
        assert token[1:-1].encode() not in reply.body
    assert server.send_request("").status == 200


def test_server_refuses_decision_with_other_host_or_origin(server):
    port, decision = urlsplit(server.url).port, {"item": "1.png", "label": "oak", "isDraw": False}
    for headers in [
        {"Host": f"example.invalid:{port}"},
        {"Host": "127.0.0.1"},
        {"Origin": "http://example.invalid"},
        {"Origin": f"http://127.0.0.1:{port + 1}"},
        {"Origin": "null"},
    ]:
        assert server.send_request("tree/api/decisions", decision, headers).status == 403
    assert "1.png" not in Client(f"{server.url}tree/").get_decisions()
    own_page = {"Host": f"localhost:{port}", "Origin": f"http://localhost:{port}"}
    assert server.send_request("tree/api/state", None, own_page).status == 200


def test_question_page_is_served_when_named_like_route(server):
    assert server.send_request("images/report.html").status == 200


def test_server_serves_only_item_images(server):
    question = Client(f"{server.url}tree/")
    entry = question.get_queue()[0]
    image = Image.open(io.BytesIO(question.send_request(entry["images"][0]["url"]).body))
    assert image.getpixel((0, 0)) == (10 * int(entry["cell"].removesuffix(".png")), 0, 0)
    for path in [
        "tree/../run.json",
        "tree/items.csv",
        "images/private.png",
        "images/..%2Fprivate.png",
        "../private.png",
    ]:
        assert server.send_request(path).status == 404


@pytest.mark.parametrize(
    ("question", "item", "label", "expected_message"),
    [
        ("tree", "2.png", "fir", "item '2.png' was not saved. 'fir' is not among the classes"),
        ("tree", "2.png", "NA", "stands for a missing value"),
        ("tree", "2.png", "\ud800", "not valid Unicode"),
        ("tree", "99.png", "oak", "no item '99.png'"),
        ("height", "2.png", "5000", "item '2.png' was not saved. The gold ratings 5000"),
        ("height", "2.png", "high", "are not numbers"),
        ("images", "2.png", "old|young", "'young' is not among the classes"),
    ],
)
def test_decision_is_refused_when_label_is_invalid(server, question, item, label, expected_message):
    client = Client(f"{server.url}{question}/")
    reply = client.post_decision(item, label)
    assert reply.status == 422
    assert expected_message in reply.body.decode()
    assert item not in client.get_decisions()


def test_decision_is_refused_when_request_is_malformed(server):
    for body in [b"", b"{", b"[" * 100_000, {"item": 1, "label": "oak", "isDraw": False}, {"item": "1.png"}]:
        assert server.send_request("tree/api/decisions", body).status == 422
    assert server.send_request("api/state").status == 404  # the overview has no review


def test_outputs_follow_decisions_on_each_question(server, project):
    labels = {"tree": "'=elm", "height": "-1.5", "images": "[]"}
    for question, label in labels.items():
        assert Client(f"{server.url}{question}/").post_decision("3.png", label).json["label"] == label
    assert Client(f"{server.url}tree/").wait_for_outputs()["problems"] == []

    def read_labels():
        paths = {question: project / "out" / question / "items.csv" for question in labels}
        tables = (
            pd.read_csv(path, index_col="item", dtype=str, keep_default_na=False) for path in paths.values()
        )
        return [table.loc["3.png", "label"] for table in tables]

    assert read_labels() == ["'=elm", "-1.5", ""]
    assert run("audit", project / "votes.csv", "--out", project / "out", *AUDIT_OPTIONS).exit_code == 0
    assert read_labels() == ["'=elm", "-1.5", ""]
    for question, label in labels.items():
        assert Client(f"{server.url}{question}/").get_decisions()["3.png"] == (label, None)
        assert (project / "out" / question / "reviewed.csv").is_file()
