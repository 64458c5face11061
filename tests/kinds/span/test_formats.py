import json
import shutil

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import labelkit as lk
from labelkit.data.annotations import to_annotations
from labelkit.io.layouts.extract import ReadOptions
from labelkit.kinds.span.formats import SPAN_FORMATS
from labelkit.kinds.span.formats.tags import decode_tags
from labelkit.regions.formats.table import RegionTable
from labelkit.workflows.inspect import inspect_files
from tests.regions.formats.support import build_task, list_rows, read_answers, save_outputs, write_files

TEXT = "😀😀 Ann Lee\r\n\r\nmet Bob in Oslo"
SPAN_OPTIONS = ReadOptions(kind="span")


def build_result(start, end, label, text=None, **fields):
    value = {"start": start, "end": end, "text": text, "labels": [label]}
    return {"from_name": "ner", "to_name": "text", "type": "labels", "value": value, **fields}


def list_phrases(table):
    rows = table.regions.dropna(subset="start")
    return [table.content["text"][row.item][int(row.start) : int(row.end)] for row in rows.itertuples()]


def read_file(directory, name, contents, options=None, reference=None):
    return SPAN_FORMATS.read_regions(write_files(directory, {name: contents}) / name, options, reference)


@pytest.mark.parametrize("shift", [0, 2, -2], ids=["code points", "UTF-16", "CRLF as one"])
def test_label_studio_offsets_follow_stored_phrase(tmp_path, shift):
    start = TEXT.index("Bob") + shift
    table = read_file(
        tmp_path, "a.json", [build_task(1, {"text": TEXT}, [build_result(start, start + 3, "PER", "Bob")])]
    )
    assert list_phrases(table) == ["Bob"]
    assert any("Converted the offsets" in note for note in table.notes) == bool(shift)


def test_label_studio_reports_phrase_that_no_unit_explains(tmp_path):
    results = [build_result(0, 3, "PER", "Bob"), build_result(5, 50, "PER", "x")]
    table = read_file(tmp_path, "a.json", [build_task(7, {"text": "Ann met Bob"}, results)])
    assert table.skipped == {"span outside its text": 1}
    assert "Check the items 7." in table.notes[-1]


def test_label_studio_separates_empty_skipped_and_gold_annotations(tmp_path):
    ann = build_result(0, 3, "PER", "Ann", id="a")
    attribute = {
        "id": "a",
        "from_name": "mood",
        "to_name": "text",
        "value": {"start": 0, "end": 3, "choices": ["glad"]},
    }
    relation = {"from_id": "a", "to_id": "a", "type": "relation"}
    tasks = [
        build_task(1, {"body": "Ann sings"}, [ann, attribute, relation], []),
        build_task(2, {"body": "Ann"}, [], was_cancelled=True),
        build_task(3, {"body": "Ann hums"}),
    ]
    tasks[0]["annotations"].append({"completed_by": 9, "result": [ann], "ground_truth": True})
    votes, answers = read_answers(write_files(tmp_path, {"export.json": tasks}))
    assert answers == {(1, 1): [(0, 3, "PER")], (1, 2): []}
    assert votes.skipped == {"attribute of a region": 1, "relation": 1, "skipped": 1, "gold answer": 1}
    assert votes.content["text"].to_dict() == {1: "Ann sings"}
    assert json.loads(votes.gold[1]) == [{"start": 0, "end": 3, "label": "PER"}]


@pytest.mark.parametrize("options", [{"kind": "span"}, {"label": "ner"}])
def test_label_studio_spans_beside_choices_are_read_on_request(tmp_path, options):
    results = [
        build_result(0, 3, "PER"),
        {"from_name": "tone", "type": "choices", "value": {"choices": ["calm"]}},
    ]
    write_files(tmp_path, {"a.json": [build_task(1, {"text": "Ann"}, results, results)]})
    assert lk.read_annotations(tmp_path).kind == "choice"
    assert lk.read_annotations(tmp_path, **options).kind == "span"


def test_label_studio_csv_equals_json(tmp_path):
    cell = json.dumps([build_result(0, 3, "PER", "Ann")["value"]])
    rows = {
        "id": 1,
        "text": "Ann sings",
        "ner": [cell, ""],
        "annotator": [1, 2],
        "annotation_id": [1, 2],
        "lead_time": 3,
    }
    pd.DataFrame(rows).to_csv(tmp_path / "a.csv", index=False)
    assert read_answers(tmp_path)[1] == {(1, 1): [(0, 3, "PER")], (1, 2): []}


@pytest.mark.parametrize(("start", "end"), [(5, 12), (3, 10)], ids=["UTF-16", "graphemes"])
def test_doccano_offsets_follow_word_boundaries(tmp_path, start, end):
    record = {"id": 1, "text": TEXT, "label": [[start, end, "PER"]], "Comments": []}
    assert list_phrases(read_file(tmp_path, "ann.jsonl", [record])) == ["Ann Lee"]


def test_doccano_offsets_default_to_utf16_without_word_boundaries(tmp_path):
    record = {
        "id": 1,
        "text": "😀我在北京工作",
        "entities": [{"start_offset": 4, "end_offset": 6, "label": "LOC"}],
    }
    assert list_phrases(read_file(tmp_path, "ann.jsonl", [record])) == ["北京"]


def test_doccano_unfinished_file_is_unseen_after_last_span(tmp_path):
    def build_records(stop):
        labels = [[[0, 4, "X"]] if index < stop and index % 5 != 1 else [] for index in range(40)]
        return [
            {"id": index, "text": f"text {index}", "label": each, "Comments": []}
            for index, each in enumerate(labels)
        ]

    _, answers = read_answers(
        write_files(tmp_path, {"ann.jsonl": build_records(39), "bob.jsonl": build_records(20)})
    )
    assert answers[39, "ann"] == answers[1, "bob"] == []
    assert max(item for item, annotator in answers if annotator == "bob") == 19


def test_prodigy_reads_only_accepted_records(tmp_path):
    span = {"start": 0, "end": 3, "label": "PER"}
    decisions = [("a", "accept", []), ("a", "accept", [span]), ("b", "accept", None), ("c", "ignore", [span])]
    records = [
        {"text": "Ann", "_input_hash": -5, "_annotator_id": name, "answer": answer, "spans": spans}
        for name, answer, spans in decisions
    ]
    votes, answers = read_answers(write_files(tmp_path, {"ner.jsonl": records}))
    assert answers == {(-5, "a"): [(0, 3, "PER")], (-5, "b"): []}
    assert votes.skipped == {"skipped": 1, "annotation replaced by a later one": 1}


@pytest.mark.parametrize("is_archive", [False, True])
def test_brat_directories_are_annotators(tmp_path, is_archive):
    start = TEXT.index("Bob")
    files = {
        "ann/d1.txt": TEXT,
        "ann/d1.ann": f"T1\tPER {start} {start + 3}\tBob\r\nT2\tPER 3 6;7 10\tAnn Lee\r\nR1\tKnows Arg1:T1 Arg2:T2\r\n",
        "ann/d2.txt": "Nothing",
        "ann/d2.ann": "",
        "bob/d1.txt": "\ufeff" + TEXT.replace("\r", ""),
        "bob/d1.ann": f"T1\tPER {start - 1} {start + 2}\tBob\n",
        "bob/d2.txt": "Nothing",
    }
    path = write_files(tmp_path / "corpus", files)
    votes, answers = read_answers(shutil.make_archive(path, "zip", path) if is_archive else path)
    expected = [(start, start + 3, "PER")]
    assert answers == {("d1", "ann"): expected, ("d1", "bob"): expected, ("d2", "ann"): []}
    assert votes.skipped == {"discontinuous span": 1, "relation": 1}


def test_brat_files_of_one_directory_raise_input_error(tmp_path):
    write_files(tmp_path, {"a.ann": "", "b.ann": ""})
    with pytest.raises(lk.InputError, match="Name the directory"):
        lk.read_annotations(sorted(tmp_path.iterdir()))


@pytest.mark.parametrize(
    "tags",
    ["I-A I-A B-A O I-B", "B-A I-A B-A O B-B", "B-A L-A U-A O U-B", "B-A E-A S-A O S-B", "I-A E-A I-A O I-B"],
)
def test_decode_tags_gives_same_spans_in_each_scheme(tags):
    (spans,) = decode_tags(pa.array(tags.split()), np.array([1, 2, 1, 1, 2]), np.array([0, 5]), str)
    assert [span[:3] for span in spans] == [(0, 4, "A"), (5, 6, "A"), (9, 11, "B")]


@pytest.mark.parametrize(
    "contents",
    [
        "-DOCSTART- -X- -X- O\r\n\r\nAnn NNP B-NP B-PER\r\n# NN I-NP O\r\n\r\nHi UH O O",
        "# id = 1\nAnn\tB-PER\n#\tO\n\n\nHi\tO\n",
        "1\tAnn\tB-PER\tO\n2\t#\tO\tB-PER\n\n1\tHi\tO\tO\n",
    ],
)
def test_conll_variants_give_same_spans(tmp_path, contents):
    table = read_file(tmp_path, "train.txt", contents)
    assert list_rows(table) == [(0, 0, 3, "PER"), (1, None, None, None)]
    assert table.content["text"].tolist() == ["Ann #", "Hi"]


def test_conll_columns_are_annotators_with_unseen_sentences(tmp_path):
    _, answers = read_answers(
        write_files(tmp_path, {"answers.txt": "Ann B-PER O ? \nsings O O ? \n\nHi ? ? O \n"})
    )
    assert answers == {(0, 1): [(0, 3, "PER")], (0, 2): [], (1, 3): []}


def test_conll_files_are_joined_by_text(tmp_path):
    files = {"ann.conll": "Hi O\n\nAnn B-PER\n\nHi O\n", "bob.conll": "Ann O\n\nNew O\n\nHi B-X\n"}
    _, answers = read_answers(write_files(tmp_path, files))
    expected = {"1": [], "1 (file 2)": [], "2": [(0, 2, "X")]}
    assert {item: spans for (item, name), spans in answers.items() if name == "bob"} == expected


@pytest.mark.parametrize("suffix", ["jsonl", "csv", "parquet"])
def test_tag_lists_are_read_from_any_table(tmp_path, suffix):
    frame = pd.DataFrame(
        {"worker": ["a", "b"], "tokens": [["Ann", "Lee"]] * 2, "ner_tags": [["B-PER", "I-PER"], ["O", "O"]]}
    )
    if suffix == "jsonl":
        frame.to_json(tmp_path / "a.jsonl", orient="records", lines=True)
    else:
        getattr(frame, f"to_{suffix}")(tmp_path / f"a.{suffix}", index=False)
    assert read_answers(tmp_path)[1] == {(0, "a"): [(0, 7, "PER")], (0, "b"): []}


@pytest.mark.parametrize(
    ("name", "contents", "message"),
    [
        ("a.conll", "Ann B-PER\n\nBob PERSON\n", "line 3: 'PERSON' is not a tag"),
        ("a.conll", "Ann B-PER\nLee I-PER\nsings\n", "other rows have 2 fields"),
        ("a.ann", "T1\tPER zero 3\tAnn", "Line 1 must have the form"),
        ("a.jsonl", [{"tokens": ["a"], "tags": ["O", "O"]}] * 2, "Record 1: It has 1 tokens and 2 tags"),
        ("a.jsonl", [{"tokens": ["a"], "ner_tags": [0]}] * 2, "class indices"),
        (
            "a.jsonl",
            [{"text": "a", "_input_hash": 1, "answer": "accept", "spans": [{}]}] * 2,
            "missing or malformed",
        ),
    ],
)
def test_malformed_file_raises_input_error(tmp_path, name, contents, message):
    with pytest.raises(lk.InputError, match=message):
        read_file(tmp_path, name, contents)


@pytest.mark.parametrize(
    "contents", ["item\tannotator\tlabel\n1\ta\tB-PER\n1\tb\tO\n", "item\tstart\tend\n1\t0\t3\n"]
)
def test_ordinary_table_is_not_a_span_format(tmp_path, contents):
    assert read_file(tmp_path, "a.tsv", contents) is None


@pytest.fixture
def curated():
    rows = [
        ("a", 3, 10, "PER"),
        ("a", 18, 21, "PER"),
        ("b", None, None, None),
        ("c", 2, 4, "LOC"),
        ("d", 0, 4, "LOC"),
    ]
    texts = {"a": TEXT, "b": "No, nothing.", "c": "我在北京工作", "d": "Oslo's port"}
    regions = pd.DataFrame(rows, columns=["item", "start", "end", "label"]).assign(certainty=0.5)
    return RegionTable(regions, pd.DataFrame({"text": texts}))


@pytest.mark.parametrize("name", ["curated.jsonl", "curated.conll", "curated.label_studio.json"])
def test_written_file_round_trips(tmp_path, curated, name):
    assert save_outputs(SPAN_FORMATS, curated, tmp_path)[1] == []
    table = SPAN_FORMATS.read_regions(tmp_path / name, reference=curated)
    assert [row[:4] for row in list_rows(table)] == [row[:4] for row in list_rows(curated)]
    assert table.content["text"].tolist() == curated.content["text"].tolist()


def test_conll_writer_keeps_tokenized_text_and_reports_nested_spans(tmp_path):
    regions = pd.DataFrame({"item": 1, "start": [4, 0], "end": [8, 13], "label": ["LOC", "big org"]})
    _, notes = save_outputs(
        SPAN_FORMATS, RegionTable(regions, pd.DataFrame({"text": {1: "The U.S. Navy ."}})), tmp_path
    )
    assert (
        tmp_path / "curated.conll"
    ).read_text() == "The\tB-big_org\nU.S.\tI-big_org\nNavy\tI-big_org\n.\tO\n\n"
    assert "span that overlaps a longer one (1)" in notes[0]
    assert len(SPAN_FORMATS.read_regions(tmp_path / "curated.jsonl").regions) == 2


def test_writers_without_texts_write_only_jsonl(tmp_path, curated):
    names, notes = save_outputs(SPAN_FORMATS, RegionTable(curated.regions), tmp_path)
    assert names == ["curated.jsonl"]
    assert "4 items without one" in notes[0]


def test_unanswered_tasks_are_not_votes(tmp_path, curated):
    save_outputs(SPAN_FORMATS, curated, tmp_path)
    with pytest.raises(lk.InputError, match="no answers yet"):
        lk.read_annotations(tmp_path / "curated.label_studio.json")


@pytest.mark.parametrize(
    ("name", "item_count", "phrase"),
    [
        ("brat", 1, "phenylalanine hydroxylase deficiency"),
        ("doccano/admin.jsonl", 15, "me parece un articulo interesante"),
        ("prodigy_spans/food_ingredients.jsonl", 18, "jalapeño"),
        ("label_studio/LEOKA_team_6.json", 20, "officer"),
    ],
)
def test_real_export_has_expected_phrases(real_data, name, item_count, phrase):
    table = SPAN_FORMATS.read_regions(real_data.parent / "exports" / name, SPAN_OPTIONS)
    assert (len(table.content), len(table.notes)) == (item_count, 1)
    assert phrase in list_phrases(table)


def test_writers_accept_labelling_without_spans(tmp_path, curated):
    empty = RegionTable(curated.regions[2:3], curated.content)
    save_outputs(SPAN_FORMATS, empty, tmp_path)
    for name in ("curated.jsonl", "curated.conll", "curated.label_studio.json"):
        assert list_rows(SPAN_FORMATS.read_regions(tmp_path / name, SPAN_OPTIONS, empty)) == [
            ("b", None, None, None)
        ]


def test_tasks_are_omitted_with_note_above_limit(tmp_path, curated, monkeypatch):
    monkeypatch.setattr("labelkit.regions.formats.label_studio.MAX_TASK_REGIONS", 3)
    names, notes = save_outputs(SPAN_FORMATS, curated, tmp_path)
    assert names == ["curated.conll", "curated.jsonl"]
    assert "at most 3 regions" in notes[0]


@pytest.mark.parametrize("kind", [None, "span"])
def test_frame_of_tag_lists_is_read_as_spans(kind):
    tags = [["B-PER", "I-PER"], ["O", "O"]]
    frame = pd.DataFrame({"item": "a", "annotator": [1, 2], "tokens": [["Ann", "Lee"]] * 2, "label": tags})
    votes = to_annotations(frame, kind)
    assert votes.to_frame()["label"].tolist() == ['[{"start":0,"end":7,"label":"PER"}]', "[]"]
    assert votes.content["text"].to_dict() == {"a": "Ann Lee"}


def test_inspect_counts_spans_by_class_without_annotators(tmp_path):
    write_files(tmp_path, {"a.conll": "Ann B-PER\nBob B-PER\n\nOslo B-LOC\n\nHi O\n"})
    (preview,) = inspect_files(tmp_path).values()
    assert (preview.kind, preview.class_counts.to_dict()) == ("span", {"LOC": 1, "PER": 2})


@pytest.mark.parametrize(
    "layout", ["{name}/tags/{batch}.conll", "{batch}/{name}.conll", "{batch}/{name}/{batch}.ann"]
)
def test_annotator_is_directory_or_file_in_tree_of_batches(tmp_path, layout):
    files = {
        layout.format(name=name, batch=batch): f"{batch} O\n" * layout.endswith("conll")
        for name in ("ann", "bob")
        for batch in "xyz"
    }
    votes, answers = read_answers(write_files(tmp_path, files))
    assert (list(votes.annotators), len(votes.items), len(answers)) == (["ann", "bob"], 3, 6)
