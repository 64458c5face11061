"""The formats of regions through `audit`: votes, gold labels, output files and tasks."""

import json
import pickle
import zipfile

import pandas as pd
import pytest

import labelkit as lk
from tests.regions.formats.support import write_files

SENTENCES = [f"Ann B-PER\nsaw O\nno{index} O\n\n" for index in range(6)]


def answer_tasks(tasks, result):
    return [
        {"id": index, "data": task["data"], "annotations": [{"completed_by": 1, "result": result}]}
        for index, task in enumerate(tasks)
    ]


@pytest.fixture(scope="module")
def conll_directory(tmp_path_factory):
    return write_files(
        tmp_path_factory.mktemp("votes"), {f"{name}.conll": "".join(SENTENCES) for name in "abc"}
    )


@pytest.fixture(scope="module")
def span_audit(conll_directory):
    return lk.audit(conll_directory)


def test_unanimous_conll_is_written_back_unchanged(span_audit, tmp_path):
    pickle.loads(pickle.dumps(span_audit)).save(tmp_path, tasks=2)
    assert (tmp_path / "curated.conll").read_text() == "".join(SENTENCES).replace(" ", "\t")
    assert (
        '<Labels name="label" toName="text">\n    <Label value="PER" />'
        in (tmp_path / "label_config.xml").read_text()
    )


def test_brat_gold_is_joined_to_long_table_by_features(tmp_path):
    files = {
        "gold/doc.txt": "Bob  met\r\nAnn",
        "gold/doc.ann": "T1\tPER 10 13\tAnn",
        "texts.csv": "item,text\n7,Hi\n8,Bob met Ann",
    }
    votes = pd.DataFrame(
        {"item": [7, 7, 8, 8], "annotator": [1, 2] * 2, "start": 0, "end": 2, "label": "PER"}
    )
    result = lk.aggregate_spans(votes, write_files(tmp_path, files) / "texts.csv", gold=tmp_path / "gold")
    assert json.loads(result.labels[8]) == [{"start": 8, "end": 11, "label": "PER"}]


def test_answered_spot_check_tasks_are_random_gold_and_not_votes(span_audit, conll_directory, tmp_path):
    write_files(tmp_path, {"checked.json": answer_tasks(span_audit.tasks("spot_check", 3), [])})
    as_gold = lk.audit(conll_directory, gold=tmp_path / "checked.json")
    as_votes = lk.audit([conll_directory, tmp_path / "checked.json"], kind="span")
    for audit in (as_gold, as_votes):
        assert (audit.summary["random_checks"], audit.n_votes, len(audit.consensus.regions)) == (3, 18, 3)


def test_yolo_audit_keeps_class_order_and_takes_gold_in_pixels(tmp_path):
    files = {f"votes/{name}/{image}.txt": "1 0.5 0.5 0.2 0.2\n" for name in "ab" for image in "xy"}
    gold = {
        "images": [{"id": 1, "file_name": "y.jpg", "width": 200, "height": 100}],
        "annotations": [{"image_id": 1, "category_id": 1, "bbox": [0, 0, 100, 25]}],
        "categories": [{"id": 1, "name": "zebra"}],
    }
    write_files(tmp_path, files | {"votes/classes.txt": "zebra\nant\n", "gold.json": gold})
    audit = lk.audit(tmp_path / "votes", gold=tmp_path / "gold.json")
    pickle.loads(pickle.dumps(audit)).save(tmp_path / "votes" / "out")
    with zipfile.ZipFile(tmp_path / "votes" / "out" / "curated.yolo.zip") as archive:
        assert archive.read("labels/x.txt") == b"1 0.5 0.5 0.2 0.2\n"
        assert archive.read("labels/y.txt") == b"0 0.25 0.125 0.5 0.25\n"
    assert any(note.startswith("COCO needs the size") for note in audit.notes)
    assert len(lk.read_annotations(tmp_path / "votes")) == 4


def test_flagged_box_tasks_suggest_consensus_in_percent():
    votes = pd.DataFrame(
        {"item": 1, "annotator": [1, 2], "x": 20, "y": 10, "width": 40, "height": 30, "label": "cat"}
    )
    images = pd.DataFrame({"item": [1], "image": "a.png", "image_width": 200, "image_height": 100})
    exporter = lk.audit(votes, images, kind="box")._build_task_exporter()
    (task,) = exporter._convert_to_tasks("flagged", exporter.answers)
    (result,) = task["predictions"][0]["result"]
    assert result["value"] == {"x": 10, "y": 10, "width": 20, "height": 30, "rectanglelabels": ["cat"]}
    assert (result["to_name"], task["data"]["image"]) == ("image", "a.png")
