import json
import math
import os
import signal
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import labelkit as lk
from labelkit.io.output.staging import lock_directory
from tests.server.support import TIMEOUT_SECONDS, Client, wait_until
from tests.support import run

pytestmark = pytest.mark.xdist_group("server")


def decide_queue(client, truth, count):
    entries = client.get_queue()[:count]
    for entry in entries:
        assert client.post_decision(entry["cell"], truth[entry["cell"]], "draw" in entry).status == 200
    return entries


def read_summary(directory):
    with lock_directory(directory):
        return json.loads((directory / "summary.json").read_text())


def test_queue_is_next_to_check_with_blind_draws(audit_directory, start_server, blobs):
    server = start_server(audit_directory)
    decide_queue(server, blobs[1], 35)
    status = server.wait_for_outputs()
    queue, expected = server.get_queue(), pd.read_csv(audit_directory / "next_to_check.csv").head(200)
    assert [(entry["cell"], entry.get("draw", 0)) for entry in queue] == list(
        zip(expected["item"], expected["draw"].fillna(0), strict=True)
    )
    assert 35 + sum("draw" in entry for entry in queue) == math.ceil((35 + 200) / 3)
    for entry in queue:
        assert ("draw" in entry) == entry.keys().isdisjoint(
            {"label", "suggested", "votes", "errorProbability"}
        )
    progress = read_summary(audit_directory)["progress"]
    assert status["randomCheckCount"] == 35
    assert [status["errorRate"][key] for key in ("value", "low", "high")] == progress["error_after"]
    assert status["correctedCount"] == progress["corrected_count"]


def test_random_sample_stays_prefix_of_random_order(audit_directory, start_server):
    server = start_server(audit_directory)
    order = pd.read_csv(audit_directory / "spot_check.csv")["item"].tolist()

    def post_decision(index, label, is_draw=True):
        reply = server.post_decision(order[index], label, is_draw).json
        return reply["label"], reply["draw"]

    assert post_decision(0, "ant") == ("ant", 1)
    assert post_decision(2, "ant") == ("ant", None)  # out of turn
    assert server.post_decision(order[3], "", True).status == 422
    assert post_decision(1, "bee", is_draw=False) == ("bee", 2)  # it was shown as the next draw
    assert post_decision(0, "cat", is_draw=False) == ("cat", 1)
    assert post_decision(3, "ant") == ("ant", 3)
    server.wait_for_outputs()
    assert post_decision(3, None) == (None, None)
    assert post_decision(0, None) == ("", 1)  # within the sample, a deletion is a skip
    assert post_decision(4, "ant") == ("ant", None)
    assert post_decision(3, "bee")[1] > 2
    assert server.wait_for_outputs()["randomCheckCount"] == 2


def test_decisions_survive_two_servers_kill_and_rerun(audit_directory, start_server, blobs):
    servers = start_server(audit_directory), start_server(audit_directory)
    order = pd.read_csv(audit_directory / "spot_check.csv")["item"][:12]
    expected = {item: (blobs[1][item], draw) for draw, item in enumerate(order, 1)}
    for item, (label, draw) in expected.items():
        assert servers[draw % 2].post_decision(item, label, True).json["draw"] == draw
    assert servers[0].get_decisions() == servers[1].get_decisions() == expected
    for server in servers:
        server.kill()
    result = run("audit", "votes.csv", "--out", "out", "--seed", 1)
    assert "Used 12 decisions from the review." in result.output
    assert read_summary(audit_directory)["random_checks"] == 12
    server = start_server(audit_directory)
    assert server.get_decisions() == expected
    assert server.send_request(f"api/decisions?query={order[0].upper()}").json == [order[0]]
    assert server.send_request("api/entries", {"items": [order[0], "unknown"]}).json[0]["cell"] == order[0]


def test_server_reports_changed_input_and_adopts_rerun(audit_directory, start_server):
    server = start_server(audit_directory)
    with Path("votes.csv").open("a") as file:
        file.write("new-item,ann,ant\n")
    (problem,) = wait_until(lambda: server.get_state()["status"]["problems"])
    assert "votes.csv has changed" in problem
    assert server.post_decision("item-007", "cat").status == 200
    assert server.wait_for_outputs()["problems"] == [problem]
    assert run("audit", "votes.csv", "--out", "out").exit_code == 0
    wait_until(lambda: not server.get_state()["status"]["problems"])
    server.wait_for_outputs()
    assert run("audit", "votes.csv", "--out", "out", "--method", "majority").exit_code == 0
    assert server.post_decision("new-item", "bee").status == 200
    server.wait_for_outputs()
    summary = read_summary(audit_directory)
    assert (summary["method"], summary["gold"]) == ("majority", 2)


def test_server_restores_outputs_when_rerun_lacks_latest_decision(audit_directory, start_server):
    earlier_audit = lk.audit("votes.csv")
    earlier_audit.save(audit_directory)
    server = start_server(audit_directory)
    assert server.post_decision("item-007", "cat").status == 200
    server.wait_for_outputs()
    with pytest.warns(lk.InputWarning, match="does not use the 1 decision"):
        earlier_audit.save(audit_directory)
    wait_until(lambda: read_summary(audit_directory)["gold"] == 1)


def test_server_opens_when_logged_decision_is_unusable(tmp_path, start_server):
    votes = pd.DataFrame({"item": [*range(9)] * 2, "annotator": [*"a" * 9, *"b" * 9], "label": range(18)})
    votes.assign(label=votes["label"] * 1.01).to_csv(tmp_path / "votes.csv", index=False)
    lk.audit(tmp_path / "votes.csv").save(tmp_path / "out")
    record = {"question": "", "item": "4", "label": "5000", "draw": None, "row_hash": None}
    (tmp_path / "out/decisions.jsonl").write_text(f'{{"labelkit_decision_log": 1}}\n{json.dumps(record)}')
    server = start_server(tmp_path / "out")
    assert "the items 4" in server.get_state()["status"]["problems"][0]
    assert server.post_decision("4", "5").status == 200
    assert server.wait_for_outputs()["problems"] == []
    assert read_summary(tmp_path / "out")["gold"] == 1


def test_command_updates_outputs_when_interrupted(audit_directory, blobs):
    command = [sys.executable, "-m", "labelkit", "review", audit_directory, "--no-browser"]
    environment = os.environ | {"PYTHONPATH": str(Path(lk.__file__).parents[1])}
    with subprocess.Popen(
        command,
        cwd=audit_directory,
        env=environment,
        stdout=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as process:
        try:
            decide_queue(Client(process.stdout.readline().strip()), blobs[1], 3)
            os.killpg(process.pid, signal.SIGINT)  # as Ctrl+C does
            output, _ = process.communicate(timeout=TIMEOUT_SECONDS)
        finally:
            process.kill()
    assert process.returncode == 0
    assert "are up to date with 3 decisions" in output
    assert read_summary(audit_directory)["gold"] == 3
