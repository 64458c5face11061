import json

import pandas as pd
import pytest

import labelkit as lk
from labelkit.data.annotations import to_annotations
from labelkit.kinds.box.geometry import GEOMETRY as BOX
from labelkit.kinds.span.geometry import GEOMETRY as SPAN
from labelkit.regions.cells import format_cells, parse_cells
from labelkit.regions.table import build_region_table, parse_region_table

SPANS = "item,annotator,start,end,label\n1,ann,6,9,LOC\n1,ann,0,5,PER\n1,bob,,,\n2,bob,0,5,PER\n"


def read_text(tmp_path, text, **options):
    (tmp_path / "regions.csv").write_text(text)
    return lk.read_annotations(tmp_path / "regions.csv", **options)


def list_answers(annotations):
    return [(item, name, json.loads(cell)) for item, name, cell in annotations.to_frame().to_numpy()]


def test_long_table_keeps_empty_answers_apart_from_missing_ones(tmp_path):
    person, place = {"start": 0, "end": 5, "label": "PER"}, {"start": 6, "end": 9, "label": "LOC"}
    from_file = read_text(tmp_path, SPANS)
    for annotations in (from_file, to_annotations(pd.read_csv(tmp_path / "regions.csv"), None)):
        assert annotations.kind == "span"
        assert list_answers(annotations) == [
            (1, "ann", [person, place]),
            (1, "bob", []),
            (2, "bob", [person]),
        ]


def test_corner_columns_become_width_and_height(tmp_path):
    annotations = read_text(tmp_path, "image,worker,xmin,ymin,xmax,ymax,class\na,1,0.1,2,0.3,6,7\na,2,,,,,\n")
    assert list_answers(annotations)[0][2] == [{"x": 0.1, "y": 2, "width": 0.2, "height": 4, "label": 7}]


@pytest.mark.parametrize("second_row", ["1,bob,0,5,no", "1,bob,1700000000,1700000060,no"])
def test_fixed_ranges_and_timestamps_are_read_as_choices(tmp_path, second_row):
    text = f"item,annotator,start,end,label\n1,ann,0,5,yes\n{second_row}\n"
    assert read_text(tmp_path, text, label="label").kind == "choice"


def test_degenerate_and_repeated_regions_are_counted_in_notes(tmp_path):
    annotations = read_text(tmp_path, SPANS + "2,bob,0,5,per\n2,bob,7,7,PER\n")
    assert len(list_answers(annotations)[2][2]) == 1
    assert "1 span of zero or negative size" in annotations.notes[-2]
    assert "1 span repeated" in annotations.notes[-1]


@pytest.mark.parametrize(
    ("row", "message"), [("3,ann,4,,PER", "a number"), ("3,ann,1.5,4,PER", "integers"), ("3,,1,4,PER", "ids")]
)
def test_invalid_row_raises_input_error_with_its_number(tmp_path, row, message):
    with pytest.raises(lk.InputError, match=f"Row 5 .*{message}"):
        read_text(tmp_path, SPANS + row, kind="span")


def test_cells_and_table_survive_round_trip():
    box = {"x": -1.5, "y": 2, "width": 1e-3, "height": 4, "label": 'a "b"\n🙂'}
    regions = parse_cells(pd.Series([json.dumps([box], indent=1), None, "[]", [box | {"label": 3}]]), BOX)
    cells = format_cells(regions)
    assert cells.isna().tolist() == [False, True, False, False]
    assert cells.dropna().map(json.loads).tolist() == [[box], [], [box | {"label": "3"}]]
    parsed = parse_region_table(build_region_table(regions, pd.DataFrame({"item": range(4)})), BOX, ["item"])
    assert parsed.keys["item"].tolist() == [0, 2, 3]
    assert format_cells(parsed.regions).tolist() == cells.dropna().tolist()


@pytest.mark.parametrize("cell", ["PER", '[{"start": 1}]', "[[0, 5]]", '[]} {"cell": []', "[null]"])
def test_invalid_cell_raises_input_error_that_quotes_it(cell):
    with pytest.raises(lk.InputError) as error:
        parse_cells(pd.Series(["[]", cell, "[]"]), SPAN)
    assert repr(cell) in str(error.value)
