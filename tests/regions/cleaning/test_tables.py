import json

import pandas as pd
import pytest

import labelkit as lk
from tests.support import run


def test_clean_command_writes_issues_and_keeps_the_notation(tmp_path):
    rows = [f"{item:03};1,5;2;11,5;12;Cat;n{item}" for item in range(40)]
    lines = ["image;xmin;ymin;xmax;ymax;class;note", *rows, rows[0], "040;;;;;;empty"]
    (tmp_path / "boxes.csv").write_text("\n".join(lines) + "\n")
    predicted = [f"{item:03},1.5,2,10,10,cat,0.9" for item in range(41)]
    (tmp_path / "model.csv").write_text("\n".join(["item,x,y,width,height,label,confidence", *predicted]))
    gold = pd.DataFrame({"item": ["040"], "label": ['[{"x":0.5,"y":1,"width":2,"height":3,"label":"cat"}]']})
    gold.to_csv(tmp_path / "gold.csv", index=False)
    options = "--predictions", tmp_path / "model.csv", "--gold", tmp_path / "gold.csv", "--tasks", 5
    result = run("clean", tmp_path / "boxes.csv", *options, "--out", tmp_path / "out")
    assert result.exit_code == 0, result.output
    expected = [lines[0], *rows, "040;0,5;1;2,5;4;Cat;empty"]
    assert (tmp_path / "out/cleaned.csv").read_text().splitlines() == expected
    issues = pd.read_csv(tmp_path / "out/issues.csv", dtype={"item": str}).query("flagged")
    assert dict(zip(issues["item"], issues["issue"], strict=True)) == {"000": "duplicate", "040": "missing"}
    assert len(json.loads((tmp_path / "out/cleaned.coco.json").read_text())["annotations"]) == 41


def test_coco_labels_take_coco_results_and_keep_category_ids(tmp_path):
    boxes = [
        {"id": index, "image_id": index, "category_id": 7, "bbox": [1, 2, 30, 40]} for index in range(20)
    ]
    images = [{"id": index, "file_name": f"{index}.jpg", "width": 99, "height": 99} for index in range(20)]
    coco = {"images": images, "annotations": boxes[5:], "categories": [{"id": 7, "name": "cat"}]}
    (tmp_path / "labels.json").write_text(json.dumps(coco))
    (tmp_path / "results.json").write_text(
        json.dumps([box | {"score": 0.99 + box["id"] % 2 / 100} for box in boxes])
    )
    cleaning = lk.clean(tmp_path / "labels.json", pred_probs=tmp_path / "results.json", policy="relabel")
    cleaning.save(tmp_path / "out")
    annotations = json.loads((tmp_path / "out/cleaned.coco.json").read_text())["annotations"]
    assert [each["category_id"] for each in annotations] == [7] * 20


def test_table_with_unique_ids_and_other_features_is_read_as_classes(rng):
    table = pd.DataFrame(rng.integers(9, size=(40, 3)), columns=["start", "end", "age"])
    table = table.assign(item=range(40), label=["a", "b"] * 20)
    assert lk.clean(table, pred_probs=[[0.9, 0.1], [0.1, 0.9]] * 20).kind == "choice"


def test_repaired_box_keeps_its_other_columns():
    table = pd.DataFrame({"item": "a", "xmin": 10, "ymin": 10, "xmax": [5, 50], "ymax": 50, "label": "cat"})
    cleaned = lk.clean(table.assign(note=["first", "second"])).table
    assert cleaned[["xmin", "xmax", "note"]].to_numpy().tolist() == [[5, 10, "first"], [10, 50, "second"]]


def test_several_annotators_raise():
    table = pd.DataFrame({"item": 1, "annotator": ["a", "b"], "start": 0, "end": [2, 3], "label": "PER"})
    with pytest.raises(lk.InputError, match="labelkit audit"):
        lk.clean(table)


def test_column_of_marked_phrases_is_not_the_text():
    table = pd.DataFrame({"item": [1, 2], "start": 4, "end": 7, "label": "PER", "text": ["Ann", "Bob"]})
    assert lk.find_label_issues(table).regions.empty
