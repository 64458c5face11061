"""Long columns of decimals are parsed straight to floats, which must change no result."""

import os
import threading
import tracemalloc

import pandas as pd
import pytest

import labelkit as lk
from labelkit.io.formats import delimited
from labelkit.io.formats.sources import read_source
from labelkit.io.item_tables.features import read_features

ROWS = "".join(f"{n:04},0.{n},{n}.25\n" for n in range(1_100))


def read_both_ways(path, monkeypatch, **options):
    as_text = read_features(path, **options)
    monkeypatch.setattr(delimited, "ARROW_BLOCK_BYTES", 2**12)
    as_floats = read_features(path, **options)
    pd.testing.assert_frame_equal(as_floats.frame, as_text.frame, check_exact=True)
    assert as_floats.notes == as_text.notes
    return read_source(path, is_text_column=lambda _: False).frame


@pytest.mark.parametrize("marks", [",.", ";,", ";.", "\t,"])
@pytest.mark.parametrize(
    "last",
    [
        "x,1,2",
        "x,,NA",
        "x, 1.5,1e-3",
        "x,1.234,5",
        "x,infinity,",
        "x,oak,$5",
        ",,",
        ",NA,NA",
        "item,0,1",
        "x,1",
    ],
)
def test_last_row_matches_text_parser(tmp_path, monkeypatch, marks, last):
    path = tmp_path / "f.csv"
    path.write_text(f"Title\nitem,0,1\n{ROWS}{last}\n".translate(str.maketrans(",.", marks)))
    cells = read_both_ways(path, monkeypatch)
    is_plain = marks in (",.", ";,") and last in ("x,1,2", "x,,NA", "x, 1.5,1e-3", "x,1.234,5")
    assert (cells["0"].dtype == float) == is_plain


@pytest.mark.parametrize("cells", [("1.200", "950"), ("007", "1.5"), ("1", "2")])
def test_ambiguous_columns_stay_text(tmp_path, monkeypatch, cells):
    rows = (f"{row},{cells[n % 2]}\n" for n, row in enumerate(ROWS.split()))
    (tmp_path / "f.csv").write_text("item,a,b,c\n" + "".join(rows))
    frame = read_both_ways(tmp_path / "f.csv", monkeypatch)
    assert (frame["b"][0], frame["c"][0]) == (0.25, cells[0])


@pytest.mark.parametrize("options", [{}, {"item": "Version"}, {"column_types": {"version": "category"}}])
def test_ids_and_categories_keep_their_spelling(tmp_path, monkeypatch, options):
    rows = (f"{row},{n}.10,{n}.50\n" for n, row in enumerate(ROWS.split()))
    (tmp_path / "f.csv").write_text("code,a,b,item,version\n" + "".join(rows))
    read_both_ways(tmp_path / "f.csv", monkeypatch, **options)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_utf8_file_is_streamed(tmp_path, encoding):
    path = tmp_path / "f.csv"
    path.write_text("item,größe,b\n" + "é,0.123456789012345,0.123456789012345\n" * 600_000, encoding)
    tracemalloc.start()
    try:
        assert list(read_source(path, "utf-8").frame) == ["item", "größe", "b"]
        assert tracemalloc.get_traced_memory()[1] < path.stat().st_size / 2
    finally:
        tracemalloc.stop()


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_predictions_are_read_from_pipe(tmp_path):
    os.mkfifo(pipe := tmp_path / "p.csv")
    threading.Thread(target=pipe.write_text, args=["item,label\n0,a\n1,b\n"], daemon=True).start()
    assert lk.evaluate(pipe, ["a", "a"]).errors.tolist() == [False, True]
