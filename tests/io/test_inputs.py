"""Small files in the formats of real tools, each with its expected parse."""

import shutil
import zipfile
from pathlib import Path

import pandas as pd
import pytest

import labelkit as lk
from labelkit.io.annotations.votes import read_questions
from labelkit.io.item_tables.features import read_features

INPUTS = Path(__file__).parents[1] / "fixtures" / "inputs"
DEFAULT_SIZES = (12, 4, 3)
SENTIMENTS = ["neg", "pos"]


def describe_annotations(annotations):
    sizes = len(annotations), len(annotations.items), len(annotations.annotators)
    return sizes, annotations.kind, list(annotations.classes)


@pytest.mark.parametrize(
    ("name", "sizes", "kind", "classes"),
    [
        ("argilla_flat_pandas.csv", DEFAULT_SIZES, "choice", SENTIMENTS),
        ("doccano.zip", DEFAULT_SIZES, "choice", SENTIMENTS),
        ("google_forms.csv", DEFAULT_SIZES, "choice", SENTIMENTS),
        ("langfuse_scores.csv", DEFAULT_SIZES, "choice", SENTIMENTS),
        ("ls_storage", DEFAULT_SIZES, "choice", ["elm", "oak"]),
        ("mturk_one_checkbox.csv", DEFAULT_SIZES, "choice", ["false", "true"]),
        ("prodigy_same_text.jsonl", DEFAULT_SIZES, "choice", SENTIMENTS),
        ("qualtrics.csv", DEFAULT_SIZES, "choice", SENTIMENTS),
        ("row_id_as_item.csv", DEFAULT_SIZES, "choice", SENTIMENTS),
        ("sagemaker_custom.manifest", DEFAULT_SIZES, "choice", SENTIMENTS),
        ("sagemaker_two_jobs", (12, 4, 6), "choice", SENTIMENTS),
        ("tsv_stray_quotes.tsv", (14, 7, 2), "choice", SENTIMENTS),
        ("xlsx_hidden_sheet.xlsx", DEFAULT_SIZES, "choice", SENTIMENTS),
        ("enc/cp1253.csv", (60, 20, 3), "choice", ["αρνητικό", "θετικό"]),
        ("enc/cp1255.csv", (60, 20, 3), "choice", ["חיובי", "שלילי"]),
        ("ls_rating.csv", DEFAULT_SIZES, "rating", [1, 2, 3]),
        ("ls_pairwise.json", DEFAULT_SIZES, "pair", ["left", "right", "tie"]),
        ("arena.csv", (36, 18, 2), "pair", ["left", "right", "tie"]),
        ("doccano_csv", DEFAULT_SIZES, "multilabel", [("neg",), ("neg", "pos"), ("pos",)]),
        (
            "comma_joined.csv",
            (72, 24, 3),
            "multilabel",
            [("delivery",), ("delivery", "price"), ("price",), ("price", "quality"), ("quality",)],
        ),
    ],
)
def test_single_question_file_has_expected_sizes_kind_and_classes(name, sizes, kind, classes):
    assert describe_annotations(lk.read_annotations(INPUTS / name)) == (sizes, kind, classes)


@pytest.mark.parametrize(
    ("name", "sizes", "questions"),
    [
        ("ls_two_questions", (8, 4, 2), {"sentiment": SENTIMENTS, "confidence": ["high", "low"]}),
        (
            "mturk_pair_two_questions.csv",
            DEFAULT_SIZES,
            {"q1": ["first", "second"], "q2": ["sure", "unsure"]},
        ),
        ("question_column.csv", (18, 6, 3), {"mood": SENTIMENTS, "topic": ["delivery", "price"]}),
    ],
)
def test_multi_question_file_is_split_by_question(name, sizes, questions):
    expected = {question: (sizes, "choice", classes) for question, classes in questions.items()}
    assert {
        question: describe_annotations(votes) for question, votes in read_questions(INPUTS / name).items()
    } == expected
    assert {
        question: describe_annotations(lk.read_annotations(INPUTS / name, label=question))
        for question in questions
    } == expected
    with pytest.raises(lk.InputError, match="several questions.*" + ".*".join(questions)):
        lk.read_annotations(INPUTS / name)


def test_label_studio_data_column_named_label_is_content_and_durations_are_kept():
    votes = lk.read_annotations(INPUTS / "ls_data_column_named_label.csv")
    assert votes.to_frame()["label"].tolist()[:3] == ["neg", "neg", "pos"]
    assert votes.content["label"].tolist() == ["neg", "pos", "pos", "neg"]
    assert votes.seconds.iloc[1].to_dict() == {"item": 1, "annotator": 2, "seconds": 2.5}


def test_pairs_record_compared_candidates():
    arena = lk.read_annotations(INPUTS / "arena.csv").to_frame()
    assert arena.iloc[0].tolist() == ["0 | 1: ash vs birch", "judge0", "right", "ash", "birch"]
    compared = lk.read_annotations(INPUTS / "ls_pairwise.json").compared
    assert compared.iloc[0].tolist() == ["the kettle leaks", "lid is cracked"]


def test_form_uses_email_as_annotator_and_ignores_unrelated_question(tmp_path):
    form = pd.read_csv(INPUTS / "google_forms.csv")
    form.insert(1, "Email Address", ["ann@example.com", "bob@example.com", "cy@example.com"])
    form.assign(**{"Your age?": [30, 41, 52]}).to_csv(tmp_path / "form.csv", index=False)
    votes = lk.read_annotations(tmp_path / "form.csv")
    assert describe_annotations(votes) == (DEFAULT_SIZES, "choice", SENTIMENTS)
    assert [name.split("-")[0] for name in votes.annotators] == ["ann", "bob", "cy"]


def test_export_is_detected_when_headers_are_title_case(tmp_path):
    table = pd.read_csv(INPUTS / "ls_rating.csv").rename(columns=lambda name: name.replace("_", " ").title())
    table.to_csv(tmp_path / "votes.csv", index=False)
    assert describe_annotations(lk.read_annotations(tmp_path / "votes.csv")) == (
        DEFAULT_SIZES,
        "rating",
        [1, 2, 3],
    )


def test_separate_forms_have_distinct_annotators(tmp_path):
    for name in ("monday.csv", "friday.csv"):
        shutil.copy(INPUTS / "google_forms.csv", tmp_path / name)
    assert describe_annotations(lk.read_annotations(tmp_path))[0] == (24, 4, 6)


def test_zip_equals_directory_and_excessive_expansion_raises(tmp_path):
    for name in ("ls_storage", "sagemaker_two_jobs"):
        archive = shutil.make_archive(tmp_path / name, "zip", INPUTS, name)
        assert lk.read_annotations(archive).to_frame().equals(lk.read_annotations(INPUTS / name).to_frame())
    with zipfile.ZipFile(tmp_path / "large.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("votes.csv", bytes(80 * 2**20))
    with pytest.raises(lk.InputError, match="expands"):
        lk.read_annotations(tmp_path / "large.zip")


@pytest.mark.parametrize(("encoding", "classes"), [("cp932", ["悪い", "良い"]), ("gbk", ["正面", "负面"])])
def test_encoding_with_too_little_text_to_detect_is_read_when_stated(encoding, classes):
    assert list(lk.read_annotations(INPUTS / f"enc/{encoding}.csv", encoding=encoding).classes) == classes


def test_stated_encoding_is_used_and_invalid_bytes_or_unknown_encoding_raises():
    with pytest.raises(lk.InputError, match=r"not text in utf-8, at .*--encoding"):
        lk.read_annotations(INPUTS / "enc_one_bad_byte.csv", encoding="utf-8")
    assert (
        "αρνητικό".encode("cp1253").decode("cp1252")
        in lk.read_annotations(INPUTS / "enc/cp1253.csv", encoding="cp1252").classes
    )
    with pytest.raises(lk.InputError, match="no encoding 'klingon'"):
        lk.read_annotations(INPUTS / "arena.csv", encoding="klingon")


def test_features_distinguish_thousands_separator_from_decimal_point(tmp_path):
    assert read_features(INPUTS / "features_thousands_point.csv").frame["salary"].tolist()[:3] == [
        950,
        1200,
        12500,
    ]
    (tmp_path / "f.csv").write_text("item;x;y\n0;1.234;0.5\n1;2.345;0.25\n")
    assert read_features(tmp_path / "f.csv").frame["x"].tolist() == [1.234, 2.345]


@pytest.mark.parametrize("is_unique", [False, True])
def test_tables_without_ids_match_by_position(tmp_path, is_unique):
    table = pd.read_csv(INPUTS / "text_without_ids.csv")
    table = table.drop_duplicates("text") if is_unique else pd.concat([table, table[:1]])
    table.to_csv(truth := tmp_path / "truth.csv", index=False)
    assert not lk.evaluate(truth, truth, truth).errors.any()
    predictions = ["other", *table["category"][1:]]
    for index in (True, False):
        pd.Series(predictions, name="label").rename_axis("item").to_csv(
            tmp_path / "predictions.csv", index=index
        )
        assert lk.evaluate(tmp_path / "predictions.csv", truth).errors.tolist() == [True] + [False] * (
            len(table) - 1
        )
    pd.Series(predictions[1:], name="label").to_csv(tmp_path / "short.csv", index=False)
    with pytest.raises(lk.InputError, match="match by position"):
        lk.evaluate(tmp_path / "short.csv", truth)


def test_tables_with_text_column_match_in_any_order(tmp_path):
    table = pd.read_csv(INPUTS / "text_without_ids.csv")
    table.to_csv(tmp_path / "truth.csv", index=False)
    table[::-1].to_csv(tmp_path / "predictions.csv", index=False)
    assert not lk.evaluate(tmp_path / "predictions.csv", tmp_path / "truth.csv").errors.any()
