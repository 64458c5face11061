import io
import json
import zipfile

import pandas as pd
import pytest
from PIL import Image

import labelkit as lk
from labelkit.kinds.box.formats import BOX_FORMATS
from labelkit.regions.formats.table import RegionTable
from tests.regions.formats.support import build_task, list_rows, read_answers, save_outputs, write_files

BOX = (20, 10, 40, 30, "cat")
YOLO_LINE = "1 0.2 0.25 0.2 0.3\n"
COCO = {
    "images": [
        {"id": 7, "file_name": "a.png", "width": 200, "height": 100},
        {"id": 8, "file_name": "b.png", "width": 200, "height": 100},
    ],
    "annotations": [
        {
            "image_id": 7,
            "category_id": 5,
            "bbox": [20, 10, 40, 30],
            "segmentation": [[20, 10, 60, 10, 60, 40]],
        },
        {"image_id": 7, "category_id": 5, "bbox": [0, 0, 9, 9], "iscrowd": 1},
    ],
    "categories": [{"id": 2, "name": "ant"}, {"id": 5, "name": "cat"}],
}
VOC = """<annotation><filename>a.png</filename><size><width>200</width><height>100</height></size>
<object><name>cat</name><part><name>ear</name><bndbox><xmin>1</xmin></bndbox></part>
<bndbox><xmin>20</xmin><ymin>10</ymin><xmax>60</xmax><ymax>40</ymax></bndbox></object></annotation>"""
CVAT = """<?xml version="1.0" encoding="utf-8"?><annotations><image name="frames/a.png" width="200" height="100">
<box label="cat" xtl="25" ytl="5" xbr="55" ybr="45" rotation="90"/><polygon points="1,1"/></image></annotations>"""


def encode_image(size=(200, 100), image_format="PNG", **options):
    Image.new("RGB", size).save(buffer := io.BytesIO(), image_format, **options)
    return buffer.getvalue()


def build_result(**fields):
    value = {"x": 10, "y": 10, "width": 20, "height": 30, "rectanglelabels": ["cat"]} | fields
    return {
        "from_name": "box",
        "to_name": "image",
        "original_width": 200,
        "original_height": 100,
        "value": value,
    }


def read_path(directory, files, name="", reference=None):
    return BOX_FORMATS.read_regions(write_files(directory, files) / name, reference=reference)


def test_annotators_in_different_formats_give_same_box(tmp_path):
    polygon = {"from_name": "outline", "value": {"points": [[1, 1]], "polygonlabels": ["cat"]}}
    span = {"type": "rect", "x": 20, "y": 10, "width": 40, "height": 30, "label": "cat"}
    files = {
        "ann.json": COCO,
        "bob.xml": CVAT,
        "cy/Annotations/a.xml": VOC,
        "dee/labels/a.txt": YOLO_LINE,
        "dee/labels/b.txt": "",
        "dee/classes.txt": "ant\r\ncat\r\n",
        "dee/notes.json": {},
        "eve.json": [build_task(1, {"image": "/data/upload/3/0a1b2c3d-a.png"}, [build_result(), polygon])],
        "fay.jsonl": [{"image": "a.png", "_input_hash": 3, "answer": "accept", "spans": [span]}],
    }
    votes, answers = read_answers(write_files(tmp_path, files))
    expected = {("a.png", name): [BOX] for name in ("ann", "bob", "cy", "dee", "1", "fay")}
    assert answers == expected | {("b.png", "ann"): [], ("b.png", "dee"): []}
    assert votes.skipped == {"crowd region": 1, "polygon": 2, "object part": 1}
    assert "Read only the box of 1 polygon." in votes.notes
    assert votes.content.loc["a.png"].tolist() == ["a.png", "200", "100"]


def test_label_studio_rotation_is_clockwise_about_corner_in_pixels(tmp_path):
    table = read_path(
        tmp_path, {"a.json": [build_task(1, {"img": "a.png"}, [build_result(x=50, rotation=90)])]}
    )
    assert list_rows(table) == [(1, "1", 70, 10, 30, 40, "cat")]
    assert "1 rotated box" in table.notes[-1]


def test_label_studio_rectangle_takes_label_from_second_result(tmp_path):
    results = [build_result(rectanglelabels=None) | {"id": "r"}, build_result(labels=["cat"]) | {"id": "r"}]
    del results[0]["value"]["rectanglelabels"], results[1]["value"]["rectanglelabels"]
    table = read_path(tmp_path, {"a.json": [build_task(1, {"image": "a.png"}, results)]})
    assert (list_rows(table), table.skipped) == ([(1, "1", *BOX)], {})


def test_coco_results_take_names_from_reference(tmp_path):
    results = [{"image_id": 7, "category_id": 5, "bbox": [20, 10, 40, 30], "score": 0.9}]
    reference = read_path(tmp_path, {"labels.json": COCO, "results.json": results}, "labels.json")
    table = BOX_FORMATS.read_regions(tmp_path / "results.json", reference=reference)
    assert list_rows(table) == [("a.png", *BOX, 0.9), ("b.png", *[None] * 6)]


def test_yolo_predictions_take_sizes_and_classes_from_reference(tmp_path):
    reference = read_path(tmp_path, {"labels.json": COCO}, "labels.json")
    table = read_path(tmp_path, {"run/a.txt": YOLO_LINE.replace("\n", " 0.9\n")}, "run", reference)
    assert list_rows(table) == [("a.png", *BOX, 0.9)]


@pytest.mark.parametrize(
    ("files", "message"),
    [({"classes.txt": "ant\ncat"}, r"size of a\.png is unknown"), ({}, "classes are the ids '1'")],
)
def test_yolo_that_reference_cannot_explain_raises_input_error(tmp_path, files, message):
    reference = RegionTable(
        pd.DataFrame([("a.png", *BOX)], columns=["item", "x", "y", "width", "height", "label"])
    )
    with pytest.raises(lk.InputError, match=message):
        read_path(tmp_path, {"a.txt": YOLO_LINE} | files, reference=reference)


def test_yolo_splits_are_one_labelling_with_sizes_from_images(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    files = {
        "data.yaml": "names:\n  0: ant\n  1: no\n",
        "labels/train/a.txt": YOLO_LINE + "0 0.1 0.1 0.2 0.1 0.2 0.2\n",
        "labels/val/a.txt": YOLO_LINE,
        "images/train/a.png": encode_image(),
        "images/val/a.jpg": encode_image((100, 200), "JPEG", exif=exif),
        "images/val/unseen.png": b"",
    }
    table = read_path(tmp_path, files)
    assert list_rows(table) == [("train/a.png", *BOX[:4], "no"), ("val/a.jpg", *BOX[:4], "no")]
    assert table.skipped == {"polygon or keypoint set": 1, "image without a file of labels": 1}


def test_yolo_annotators_share_names_and_images_of_parent_directory(tmp_path):
    files = {
        "classes.txt": "ant\ncat",
        "images/a.png": encode_image(),
        "ann/a.txt": YOLO_LINE,
        "bob/a.txt": YOLO_LINE,
    }
    assert read_answers(write_files(tmp_path, files))[1] == {("a.png", "ann"): [BOX], ("a.png", "bob"): [BOX]}


def test_yolo_annotator_with_only_empty_files_saw_the_images(tmp_path):
    _, answers = read_answers(write_files(tmp_path, {"ann/a.txt": YOLO_LINE, "bob/a.txt": ""}))
    assert answers == {("a", "ann"): [(0.1, 0.1, 0.2, 0.3, 1)], ("a", "bob"): []}


def test_yolo_label_file_is_read_when_its_name_resembles_metadata(tmp_path):
    files = {"license_plate_1.txt": YOLO_LINE, "license_plate_2.txt": "", "test.txt": YOLO_LINE}
    metadata = {"train.txt": "images/test.png\n", "README.roboflow.txt": "Exported", "LICENSE.txt": "MIT"}
    table = read_path(tmp_path, files | metadata)
    assert table.content.index.tolist() == ["license_plate_1", "license_plate_2", "test"]


def test_cvat_tracks_are_read_by_frame(tmp_path):
    shapes = "".join(f'<box frame="{n}" outside="{n}" xtl="20" ytl="10" xbr="60" ybr="40"/>' for n in (0, 1))
    table = read_path(tmp_path, {"a.xml": f'<annotations><track label="cat">{shapes}</track></annotations>'})
    assert list_rows(table) == [("frame_000000", *BOX)]


def test_table_of_votes_wins_over_files_per_image(tmp_path):
    write_files(tmp_path, {"votes.csv": "item,annotator,label\na,1,x\na,2,y\n", "Annotations/a.xml": VOC})
    assert lk.read_annotations(tmp_path).kind == "choice"


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a.xml": '<!DOCTYPE a [<!ENTITY e "cat">]>' + VOC}, "declares XML entities"),
        ({"a.xml": VOC, "b.xml": VOC[:-5]}, r"b\.xml: It is not valid XML"),
        ({"a.xml": VOC.replace("<ymax>40</ymax>", "")}, "missing or malformed: 'ymax'"),
        ({"a.xml": VOC.replace(">60<", ">inf<")}, "not a finite number"),
        ({"a.json": [build_task(1, {}, [{"value": {"points": []}}] * 2)]}, r"no box.*polygon \(2\)"),
        ({"a.txt": YOLO_LINE + "1 20 25 20 30\n"}, "Line 2 must be a class index"),
        ({"a.txt": YOLO_LINE, "classes.txt": "ant"}, "class index 1"),
        ({"a.txt": YOLO_LINE, "data.yaml": "names: ["}, "not valid YAML"),
        ({"a.json": COCO | {"images": COCO["images"][1:]}}, "image_id '7'"),
        ({"ann/a.txt": YOLO_LINE, "bob/a.txt": YOLO_LINE}, "one annotation per item is needed"),
    ],
)
def test_malformed_input_raises_input_error(tmp_path, files, message):
    with pytest.raises(lk.InputError, match=message):
        read_path(tmp_path, files)


@pytest.mark.parametrize("name", ["curated.coco.json", "curated.yolo.zip", "curated.label_studio.json"])
def test_written_file_round_trips(tmp_path, name):
    curated = read_path(tmp_path, {"labels.json": COCO})
    assert save_outputs(BOX_FORMATS, curated, tmp_path)[1] == []
    assert list_rows(BOX_FORMATS.read_regions(tmp_path / name, reference=curated)) == list_rows(curated)


def test_writers_keep_ids_of_input(tmp_path):
    save_outputs(BOX_FORMATS, read_path(tmp_path, {"labels.json": COCO}), tmp_path)
    document = json.loads((tmp_path / "curated.coco.json").read_text())
    assert (document["images"], document["categories"]) == (COCO["images"], COCO["categories"])
    assert zipfile.Path(tmp_path / "curated.yolo.zip", "labels/a.txt").read_text().startswith("1 0.2")


def test_writers_report_unknown_sizes_and_clipped_boxes(tmp_path):
    rows = [("a.png", 190, 10, 40, 30, "cat"), ("b.png", *BOX)]
    table = RegionTable(pd.DataFrame(rows, columns=["item", "x", "y", "width", "height", "label"]))
    assert save_outputs(BOX_FORMATS, table, tmp_path)[0] == ["curated.coco.json"]
    _, notes = save_outputs(BOX_FORMATS, table, tmp_path, [write_files(tmp_path, {"a.png": encode_image()})])
    assert "unknown for 1 image" in notes[0]
    assert "1 box clipped" in notes[1]
    assert list_rows(BOX_FORMATS.read_regions(tmp_path / "curated.yolo.zip")) == [
        ("a", 0.95, 0.1, 0.05, 0.3, "cat")
    ]


def test_yolo_writer_gives_each_image_distinct_relative_name(tmp_path):
    content = pd.DataFrame(
        {"image": ["../a.png", "/x/a.png", "/x/a.jpg"], "image_width": 200, "image_height": 100}
    )
    regions = pd.DataFrame(
        [(item, *BOX) for item in range(3)], columns=["item", "x", "y", "width", "height", "label"]
    )
    save_outputs(BOX_FORMATS, RegionTable(regions, content), tmp_path)
    with zipfile.ZipFile(tmp_path / "curated.yolo.zip") as archive:
        assert archive.namelist()[2:] == ["labels/_./a.txt", "labels/x/a.txt", "labels/x/a (2).txt"]


def test_real_coco_and_cvat_exports_have_equal_boxes(real_data):
    _, answers = read_answers(real_data.parent / "exports" / "voc_sample")
    coco, cvat = (
        {item: boxes for (item, name), boxes in answers.items() if name == each} for each in ("coco", "cvat")
    )
    assert coco == cvat
    assert (len(coco), sum(map(len, coco.values()))) == (100, 273)


def test_writers_accept_labelling_without_boxes(tmp_path):
    empty = read_path(tmp_path, {"labels.json": COCO | {"annotations": []}})
    save_outputs(BOX_FORMATS, empty, tmp_path)
    for name in ("curated.coco.json", "curated.yolo.zip"):
        assert list_rows(BOX_FORMATS.read_regions(tmp_path / name, reference=empty)) == list_rows(empty)
