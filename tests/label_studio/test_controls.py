"""The server accepts the configuration and the predictions for each kind of control, and its export reads back."""

import json

import pandas as pd
import pytest

import labelkit as lk
from labelkit.report.content import Content
from labelkit.workflows.audit.tasks import build_audit_task_exporter

CONTROLS = {
    "rating": ("rating", "text", [{"rating": 2}, {"rating": 7}]),
    "number": ("number", "text", [{"number": 2.5}, {"number": -1.25}]),
    "multilabel": ("choices", "text", [{"choices": ["a", "b"]}, {"choices": ["b"]}]),
    "taxonomy": ("taxonomy", "text", [{"taxonomy": [["tree", "oak"]]}, {"taxonomy": [["tree", "elm"]]}]),
    "pair": ("pairwise", "text,other", [{"selected": "left"}, {"selected": "right"}]),
}


@pytest.mark.parametrize("name", CONTROLS)
def test_accepted_prediction_round_trips(server, name, tmp_path):
    control, target, values = CONTROLS[name]
    results = [[{"from_name": "q", "to_name": target, "type": control, "value": value}] for value in values]
    initial_tasks = [
        {
            "id": task_id,
            "data": {"text": f"one {task_id}", "other": f"two {task_id}"},
            "annotations": [{"completed_by": 9, "result": result}],
        }
        for task_id, result in enumerate(results, 50)
    ]
    (tmp_path / "first.json").write_text(json.dumps(initial_tasks))
    votes = lk.read_annotations(tmp_path / "first.json")
    answers = votes.to_frame().set_index("item")[["label"]]
    files = build_audit_task_exporter(
        votes, Content(), answers, {"flagged": pd.DataFrame(index=votes.items)}
    ).build_file_writers(10)
    for file, write in files.items():
        write(tmp_path / file)

    generated_tasks = json.loads((tmp_path / "tasks_flagged.json").read_text())
    assert [task["predictions"][0]["result"] for task in generated_tasks] == results
    project = server.create_project((tmp_path / "label_config.xml").read_text(), generated_tasks)
    for task, result in zip(server.list_tasks(project), results, strict=True):
        assert len(task["predictions"]) == 1
        server.call_api(f"tasks/{task['id']}/annotations/", {"result": result})
    merged_votes = lk.read_annotations(
        [tmp_path / "first.json", server.export_project(project, tmp_path / "back.json")]
    )
    assert merged_votes.to_frame().groupby("item")["label"].agg(list).to_dict() == {
        item: [label] * 2 for item, label in answers["label"].items()
    }
