import gzip
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest

import labelkit as lk
from labelkit.io.item_tables.features import read_features
from labelkit.io.item_tables.labels import read_item_labels
from labelkit.io.item_tables.predictions import read_probabilities
from tests.support import build_long_table, list_vote_triples

ROWS = [(1, "Zoë", "café"), (1, "Bob", "EU"), (2, "Zoë", "None"), (2, "Bob", "a, b"), (3, "Bob", "café")]
FRAME = build_long_table(*ROWS)
CSV = FRAME.to_csv(index=False, lineterminator="\n")
HEADER, BODY = CSV.split("\n", 1)


@pytest.fixture
def write(tmp_path):
    def write(content, name="votes.csv"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


SAVED_AS = {
    "semicolons": FRAME.to_csv(index=False, sep=";"),
    "tabs": FRAME.to_csv(index=False, sep="\t"),
    "with an index": FRAME.to_csv(),
    "crlf and bom": CSV.replace("\n", "\r\n").encode("utf-8-sig"),
    "old mac": CSV.replace("\n", "\r"),
    "utf-16": CSV.encode("utf-16"),
    "windows": CSV.encode("cp1252"),
    "gzip": gzip.compress(CSV.encode()),
    "title": "Votes, second round\n\n" + CSV,
    "padded title": "Votes,,\n,,\n" + CSV,
    "separator hint": "sep=;\n" + FRAME.to_csv(index=False, sep=";"),
    "empty rows": HEADER + "\n\n,,\n" + BODY + ",,\n\n",
    "repeated header": CSV + HEADER + "\n",
    "trailing separators": CSV.replace("\n", ",\n"),
    "usual names": " Task ID,WORKER_ID,Answer\n" + BODY,
    "spaces": CSV.replace(",Bob,", " , Bob ,"),
    "float ids": FRAME.astype({"item": float}).to_csv(index=False),
}


@pytest.mark.parametrize("variant", SAVED_AS)
def test_csv_dialects_and_encodings_are_detected(write, variant):
    assert list_vote_triples(lk.read_annotations(write(SAVED_AS[variant]))) == sorted(ROWS)


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("v.parquet", lambda path: FRAME.to_parquet(path)),
        ("v.parquet", lambda path: FRAME.set_index("item").to_parquet(path)),
        ("v.xlsx", lambda path: FRAME.to_excel(path, index=False, startrow=2)),
        ("v.json", lambda path: FRAME.to_json(path, orient="records")),
        ("v.json", lambda path: FRAME.to_json(path)),
        ("v.jsonl.gz", lambda path: FRAME.to_json(path, orient="records", lines=True)),
    ],
)
def test_other_formats_match_csv(tmp_path, name, save):
    save(tmp_path / name)
    assert list_vote_triples(lk.read_annotations(tmp_path / name)) == sorted(ROWS)


def test_workbook_with_several_sheets_requires_sheet_name(tmp_path):
    with pd.ExcelWriter(tmp_path / "v.xlsx") as book:
        FRAME.to_excel(book, sheet_name="Old", index=False)
        FRAME[:2].to_excel(book, sheet_name="New", index=False)
    with pytest.raises(lk.InputError, match=r"v\.xlsx#Old"):
        lk.read_annotations(tmp_path / "v.xlsx")
    assert len(lk.read_annotations(f"{tmp_path}/v.xlsx#New")) == 2


def test_short_accented_utf8_is_not_mistaken_for_another_encoding(write):
    assert list(lk.read_annotations(write(f"{HEADER}\n" + "1,Zoë,Suë Fütä-Muçvöfî\n" * 40)).annotators) == [
        "Zoë"
    ]


def test_wide_table_keeps_text_and_gold(write):
    votes = lk.read_annotations(write("ID,Text,Ann,Bob,Gold\n1,hello,x,x,X\n2,bye,,y,\n3,hi,y,y,\n"))
    assert list_vote_triples(votes) == [
        (1, "Ann", "x"),
        (1, "Bob", "x"),
        (2, "Bob", "y"),
        (3, "Ann", "y"),
        (3, "Bob", "y"),
    ]
    assert votes.gold.to_dict() == {1: "x"}
    assert votes.content["Text"].tolist() == ["hello", "bye", "hi"]
    assert "a column per annotator ('Ann', 'Bob')" in votes.notes[0]


def test_wide_file_requires_missing_when_it_has_minus_one(write):
    path = write("item,a,b\n1,0,-1\n2,1,1\n3,-1,0\n")
    with pytest.raises(lk.InputError, match="--missing=-1"):
        lk.read_annotations(path)
    assert list(lk.read_annotations(path, missing=-1).classes) == [0, 1]
    assert list(lk.read_annotations(path, missing="").classes) == [-1, 0, 1]


def test_batches_and_per_annotator_files_are_combined(write):
    batches = [
        write(FRAME[:2].to_csv(index=False), "a.csv"),
        write("Task;Rater;Label\n" + FRAME[2:].to_csv(index=False, header=False, sep=";"), "b.csv"),
    ]
    assert list_vote_triples(lk.read_annotations(batches)) == sorted(ROWS)
    annotators = [
        write(rows[["item", "label"]].to_csv(index=False), f"{name}.csv")
        for name, rows in FRAME.groupby("annotator")
    ]
    assert list_vote_triples(lk.read_annotations(annotators)) == sorted(ROWS)


def test_spellings_merge_and_are_listed(write):
    labels = ["Café", "Café", "cafe\u0301 ", "CAFÉ", "1", "1.0", "007", "7", "None"]
    path = write(
        build_long_table(*[(f"0{i}", "a", label) for i, label in enumerate(labels)], ("0", "a", "7")).to_csv(
            index=False
        )
    )
    votes = lk.read_annotations(path)
    assert list(votes.classes) == ["007", "1", "7", "Café", "None"]
    assert {"0", "00"} <= set(votes.items)
    assert "Merged '1', '1.0' into '1'." in votes.notes
    assert len(lk.read_annotations(path, exact_labels=True).classes) == 8


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("foo,bar,baz\n1,x,u\n1,y,v\n", "--item.*'foo', 'bar', 'baz'"),
        ("item,worker,rater,label\n1,a,b,x\n", "--annotator worker .*--annotator rater "),
        ("item,label\n1,x\n2,y\n", "--annotator"),
        (CSV + "4,Bob,x,y\n", "Line 7 has 4 cells"),
        (CSV + '4,Bob,"x\n5,Bob,y\n', "Line 7.*quote"),
        (CSV + ",Bob,x\n", "item is empty"),
        (CSV + '4,Bob,"[[0, 4, ""x""]]"\n', "spans"),
        ("item,label,label\n1,a,b\n", "More than one column"),
        (HEADER + "\n" + "".join(f"{i},a,text {i}\n" for i in range(500)), "free text"),
        (bytes(range(256)) * 4, "not text"),
        (
            "item,human,gpt,judge,label\n1,x,x,y,x\n2,y,y,y,y\n3,x,y,x,x\n",
            "--annotator human,gpt,judge,label",
        ),
        (gzip.compress(CSV.encode())[:-12], "damaged"),
    ],
    ids=range(13),
)
def test_invalid_file_error_names_cause(write, content, message):
    with pytest.raises(lk.InputError, match=rf"(?s)votes\.csv: .*{message}"):
        lk.read_annotations(write(content))


def test_decompression_bombs_are_rejected(write, tmp_path):
    with pytest.raises(lk.InputError, match="expands"):
        lk.read_annotations(write(gzip.compress(bytes(2**24)) * 500, "bomb.gz"))
    with zipfile.ZipFile(tmp_path / "bomb.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", bytes(80 * 2**20))
    with pytest.raises(lk.InputError, match="expands"):
        lk.read_annotations(tmp_path / "bomb.xlsx")
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["XFD1000000"] = "x"
    book.save(tmp_path / "far.xlsx")
    with pytest.raises(lk.InputError, match="spans more than"):
        lk.read_annotations(tmp_path / "far.xlsx")
    for depth in (200, 200_000):
        with pytest.raises(lk.InputError, match="nests"):
            lk.read_annotations(write("[" * depth + "]" * depth, "deep.json"))


ITEMS = pd.Index([1, 2, 3])


@pytest.mark.parametrize(
    "content",
    [
        "item,x,y\n3,1500.5,a\n1,-2,b\n2,,a\n",
        "item,x,y\n,kg,\n3,$1 500.5,a\n   \n1,(2),b\n2,,a\n",
        "y;ID;x\na;3;1.500,5\nb;1;-2\na;2;NA\n",
        'key,x,y\n3,"1,500.5",a\n1, -2,b\n2,?,a\n',
    ],
)
def test_features_join_by_id_with_any_decimal_mark(write, content):
    frame = read_features(write(content), ITEMS).frame.loc[ITEMS]
    np.testing.assert_array_equal(frame["x"], [-2, np.nan, 1500.5])
    assert frame["y"].tolist() == ["b", "a", "a"]


def test_matrices_join_by_id_or_by_row_number(tmp_path):
    np.savez(tmp_path / "f.npz", ids=["b", "a"], embeddings=[[2.0], [1.0]])
    assert read_features(tmp_path / "f.npz", pd.Index(["a", "b"])).frame[0].to_dict() == {"a": 1, "b": 2}
    np.save(tmp_path / "f.npy", [[5.0], [6.0], [7.0]])
    assert read_features(tmp_path / "f.npy", pd.Index([0, 2])).frame.loc[2, 0] == 7
    with pytest.raises(lk.InputError, match="have no ids"):
        read_features(tmp_path / "f.npy", pd.Index(["a", "b", "c"]))
    np.save(tmp_path / "f.npy", np.array([{}], dtype=object), allow_pickle=True)
    with pytest.raises(lk.InputError, match="without pickle"):
        read_features(tmp_path / "f.npy")


def test_gold_and_probabilities_take_the_votes_spelling(write):
    classes = pd.Index(["Cat", "Dog"])
    assert read_item_labels(write("Task,Truth\n2,cat \n1,DOG\n"), ITEMS, classes)["label"].to_dict() == {
        2: "Cat",
        1: "Dog",
    }
    probabilities = read_probabilities(write("item;p_dog;p_cat\n1;0,25;0,75\n"), ITEMS, classes)
    assert probabilities.loc[1].to_dict() == {"Dog": 0.25, "Cat": 0.75}


def test_files_without_ids_are_not_joined_by_row(write):
    with pytest.raises(lk.InputError, match="no item ids"):
        lk.read_annotations([write("ann,bob\nx,x\ny,x\ny,y\n", name) for name in ("a.csv", "b.csv")])


def test_merged_cells_and_annotator_case_are_normalized(tmp_path):
    FRAME.assign(annotator=["Zoë", "Bob", "zoë", "Bob", "Bob"]).set_index(["item", "annotator"]).to_excel(
        tmp_path / "v.xlsx"
    )
    assert list_vote_triples(lk.read_annotations(tmp_path / "v.xlsx")) == sorted(ROWS)


def test_thousands_separator_is_not_decimal_mark(write):
    assert list(lk.read_annotations(write(HEADER + '\n1,a,1\n1,b,"1,000"\n')).classes) == ["1", "1,000"]


TIMED = "".join(f"{item},{who},{item % 3},{item + 2}\n" for item in range(8) for who in ("ann", "bob"))
WORDED = "".join(f"x{item},{who},{'ab'[item % 2]}\n" for item in range(8) for who in ("ann", "bob"))
HEIGHTS = "".join(f"x{item},{item}.5,{item}.25\n" for item in range(12))


@pytest.mark.parametrize(
    ("header", "units", "body"),
    [
        ("item,annotator,label,seconds\n", ",,0-2,s\n", TIMED),
        ("item,annotator,label\n", "(id),(name),[a or b]\n", WORDED),
        ("item,annotator,label,seconds\n", "-,-,,(s)\n", TIMED),
        ("item,ann,bob\n", ",cm,cm\n", HEIGHTS),
    ],
)
def test_units_row_is_skipped(write, header, units, body):
    votes = lk.read_annotations(write(header + units + body))
    assert list_vote_triples(votes) == list_vote_triples(lk.read_annotations(write(header + body)))
    assert "taken for units" in votes.notes[0]


@pytest.mark.parametrize(
    ("header", "first", "body"),
    [
        ("item,annotator,label\n", "y,cy,rare\n", WORDED),
        ("item,annotator,label,seconds\n", "extra,ann,unsure,\n", TIMED),
        ("item,annotator,label,seconds\n", "extra,cy,7,\n", TIMED),
        ("item,annotator,label,seconds\n", "intro,cy,unsure,\n", TIMED),
    ],
)
def test_unusual_first_vote_is_kept(write, header, first, body):
    assert len(lk.read_annotations(write(header + first + body))) == 17


def test_possible_units_row_is_kept_with_note(write):
    votes = lk.read_annotations(write("item,annotator,label,seconds\nid,name,stars,s\n" + TIMED))
    assert len(votes) == 17
    assert "delete it if it holds units" in votes.notes[0]


@pytest.mark.parametrize("votes", [FRAME, FRAME.to_numpy(), [FRAME], None])
def test_read_annotations_rejects_dataframe(votes):
    with pytest.raises(lk.InputError, match=r"paths of files.*from_long"):
        lk.read_annotations(votes)


def test_side_column_is_ignored_when_its_objects_nest_beyond_the_recursion_limit(tmp_path):
    log = '{"a":' * 1100 + "1" + "}" * 1100
    votes = pd.DataFrame({"item": 1, "annotator": ["ann", "bob"], "label": ["oak", "elm"], "log": log})
    votes.to_csv(tmp_path / "votes.csv", index=False)
    assert len(lk.read_annotations(tmp_path)) == 2


def test_minus_one_is_a_failure_code_when_a_complete_wide_table_has_a_scale(tmp_path):
    (tmp_path / "votes.csv").write_text("item,judge1,judge2\na,1,2\nb,3,-1\nc,4,5\n")
    votes = lk.read_annotations(tmp_path)
    assert (list(votes.classes), votes.skipped) == ([1, 2, 3, 4, 5], {"missing value": 1})
