"""Import tasks into a real server, submit simulated annotations, and merge the export with the earlier votes."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import labelkit as lk
from tests.support import run

CLASSES = ["cat", "dog", "bird & <other>"]
CONFIGURATION = """<View>
  <Image name="photo" value="$image"/><Paragraphs name="chat" value="$dialogue"/>
  <Choices name="animal" toName="photo">
    <Choice value="cat"/><Choice value="dog"/><Choice value="bird &amp; &lt;other&gt;"/>
  </Choices>
</View>"""
ITEM_COUNT = 60


@pytest.fixture(autouse=True)
def _change_to_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def build_choice_result(label, name="animal", target="photo"):
    return [{"from_name": name, "to_name": target, "type": "choices", "value": {"choices": [label]}}]


def build_task_data(number):
    return {
        "image": f"/data/local-files/?d=pets/{number}%20a.jpg",
        "dialogue": [{"author": "A", "text": f"Qu'est-ce que c'est, n° {number}?"}],
        "weight": number + 0.5,
        "code": f"{number:03}",
    }


def simulate_answers():
    """Items × three annotators. The truth of item n is class n mod 3."""
    rng = np.random.default_rng(0)
    label_offsets = rng.integers(1, 3, (ITEM_COUNT, 3)) * (rng.random((ITEM_COUNT, 3)) < 0.35)
    return np.array(CLASSES)[(np.arange(ITEM_COUNT)[:, None] + label_offsets) % 3]


def run_successfully(*arguments):
    result = run(*arguments)
    assert result.exit_code == 0, result.output


def read_json(path):
    return json.loads(Path(path).read_text("utf-8"))


@pytest.fixture
def first_round(server):
    """A project that three annotators labelled, and its audit. Also the true class by task."""
    existing_users = {user["email"]: user for user in server.call_api("users/")}
    annotators = [
        existing_users.get(email) or server.call_api("users/", {"email": email, "username": email})
        for email in ("a@example.com", "b@example.com", "c@example.com")
    ]
    tasks = [
        {
            "data": build_task_data(number),
            "annotations": [
                {"completed_by": annotator["id"], "result": build_choice_result(label), "ground_truth": False}
                for annotator, label in zip(annotators, answers.tolist(), strict=True)
            ],
        }
        for number, answers in enumerate(simulate_answers())
    ]
    project = server.create_project(CONFIGURATION, tasks)
    run_successfully("audit", server.export_project(project, "first.json"), "--out", "audit", "--tasks", 20)
    return project, {task["id"]: number for number, task in enumerate(server.list_tasks(project))}


def submit_true_labels(server, project, numbers, name="animal", target="photo"):
    """Give each of labelkit's tasks its true class."""
    for task in server.list_tasks(project):
        if item := task["data"].get("labelkit_item"):
            result = build_choice_result(CLASSES[numbers[int(item)] % 3], name, target)
            server.call_api(f"tasks/{task['id']}/annotations/", {"result": result, "lead_time": 4})


@pytest.mark.parametrize("task_list", ["next", "flagged"])
def test_tasks_keep_content_and_answers_merge_with_votes(server, first_round, task_list):
    _, numbers = first_round
    generated_tasks, before = (
        read_json(f"audit/tasks_{task_list}.json"),
        pd.read_csv("audit/items.csv", index_col="item"),
    )
    project = server.create_project(CONFIGURATION, generated_tasks)
    items = [int(task["data"].pop("labelkit_item")) for task in generated_tasks]
    for item, task in zip(items, server.list_tasks(project), strict=True):
        assert task["data"] == build_task_data(numbers[item]) | {"labelkit_item": str(item)}
        stored = server.call_api(f"tasks/{task['id']}/")["predictions"]
        expected = (
            build_choice_result(before.loc[item, "label"]),
            pytest.approx(before.loc[item, "certainty"]),
        )
        assert [(prediction["result"], prediction["score"]) for prediction in stored] == [expected] * (
            task_list == "flagged"
        )

    submit_true_labels(server, project, numbers)
    after = lk.audit(["first.json", server.export_project(project, "second.json")])
    assert after.items["votes"].to_dict() == {item: 3 + (item in items) for item in numbers}
    assert len(after.annotators) == 4
    assert list(after.consensus.annotations.content) == list(build_task_data(0))


def test_all_task_lists_import_into_original_project(server, first_round):
    project, numbers = first_round
    for task_list in ("next", "spot_check"):
        server.call_api(f"projects/{project}/import", read_json(f"audit/tasks_{task_list}.json"))
    submit_true_labels(server, project, numbers)
    after = lk.audit(server.export_project(project, "all.json")).summary
    assert (after["items"], after["votes"]) == (ITEM_COUNT, 3 * ITEM_COUNT + 20)
    assert (after["random_checks"], after["gold"]) == (20, 20)


def test_spot_check_has_no_predictions_and_exports_as_random_gold(server, first_round):
    _, numbers = first_round
    project = server.create_project(
        Path("audit/label_config.xml").read_text(), read_json("audit/tasks_spot_check.json")
    )
    assert not any(task["predictions"] for task in server.list_tasks(project))
    submit_true_labels(server, project, numbers)
    run_successfully(
        "audit",
        "first.json",
        "--random-gold",
        server.export_project(project, "checks.json"),
        "--out",
        "second",
    )
    summary, gold = read_json("second/summary.json"), pd.read_csv("second/spot_check.csv").head(20)
    assert (summary["verified"], summary["random_checks"], summary["votes"]) == (True, 20, 3 * ITEM_COUNT)
    assert gold["label"].tolist() == [CLASSES[numbers[item] % 3] for item in gold["item"]]


@pytest.mark.parametrize(("export_type", "suffix"), [("JSON", "json"), ("JSON_MIN", "json"), ("CSV", "csv")])
def test_table_votes_round_trip_in_each_export_format(server, export_type, suffix):
    table = pd.DataFrame(simulate_answers()).stack().rename_axis(["pet", "who"]).reset_index(name="animal")
    table.assign(text="A photo of pet " + table["pet"].astype(str)).to_csv("votes.csv", index=False)
    options = "--item", "pet", "--annotator", "who", "--label", "animal"
    run_successfully("audit", "votes.csv", *options, "--out", "audit", "--tasks", 20)
    exports = []
    for task_list in ("next", "spot_check"):
        project = server.create_project(
            Path("audit/label_config.xml").read_text(), read_json(f"audit/tasks_{task_list}.json")
        )
        submit_true_labels(server, project, range(ITEM_COUNT), target="text")
        exports.append(server.export_project(project, f"{task_list}.{suffix}", export_type))
    run_successfully("audit", "votes.csv", *exports, *options, "--out", "second")
    summary = read_json("second/summary.json")
    assert (summary["items"], summary["votes"], summary["annotators"]) == (ITEM_COUNT, 3 * ITEM_COUNT + 20, 4)
    assert (summary["random_checks"], summary["classes"]) == (20, sorted(CLASSES))


def test_clean_flagged_tasks_export_as_gold(server):
    truth = np.arange(150) % 3
    given = np.where(np.arange(150) < 6, (truth + 1) % 3, truth)
    size = truth * 10 + np.random.default_rng(0).random(150)
    pd.DataFrame({"body size": size, "animal": np.array(CLASSES)[given]}).to_csv("pets.csv", index=False)
    options = "pets.csv", "--label", "animal", "--policy", "relabel"
    run_successfully("clean", *options, "--out", "clean", "--tasks", 20)
    tasks = read_json("clean/tasks_flagged.json") + read_json("clean/tasks_spot_check.json")
    project = server.create_project(Path("clean/label_config.xml").read_text(), tasks)
    submit_true_labels(server, project, range(150), target="body_size")
    run_successfully(
        "clean", *options, "--gold", server.export_project(project, "checked.json"), "--out", "second"
    )
    assert read_json("second/summary.json")["fixed"] == 6
    assert pd.read_csv("second/cleaned.csv")["animal"].tolist() == np.array(CLASSES)[truth].tolist()
