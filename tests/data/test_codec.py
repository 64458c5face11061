"""A registered kind is readable from files and DataFrames with no other edit."""

import pandas as pd
import pytest
from typer.testing import CliRunner

import labelkit as lk
from labelkit.cli.app import app
from labelkit.data.codes import encode_values, to_index
from labelkit.data.kinds import CodedLabels
from labelkit.data.protocols.codec import AnswerCodec
from labelkit.data.registry import Kind, get_kind, register_kind
from labelkit.io.parsing.answers import parse_gold_answers

FRAME = pd.DataFrame(
    {
        "item": [1, 1, 2, 2, 3, 3],
        "annotator": ["ann", "bob"] * 3,
        "label": ["0xFF", "0xff", "0x0A", None, "0x10", "0x0a"],
        "gold": ["0xFF", "0xFF", None, None, "0x11", "0x11"],
    }
)


class HexCodec(AnswerCodec):
    def encode_values(self, answers):
        numbers = answers.cells.map(lambda text: int(text, 16), na_action="ignore")
        return CodedLabels(*encode_values(numbers.astype("Int64"), "label"))


class DetectedHexCodec(HexCodec):
    detection_rank = 0

    def encode_values(self, answers):
        is_hex = answers.cells.dropna().astype(str).str.startswith("0x").all()
        return super().encode_values(answers) if answers.is_stated or is_hex else None


def register_codec(codec_class):
    return register_kind(Kind(name="hex", description="a hexadecimal number", load_codec=codec_class))


@pytest.fixture
def path(tmp_path):
    FRAME.to_csv(tmp_path / "votes.csv", index=False)
    return tmp_path / "votes.csv"


@pytest.mark.parametrize(("codec_class", "kind"), [(HexCodec, "hex"), (DetectedHexCodec, None)])
def test_registered_kind_is_equal_from_file_and_dataframe(path, codec_class, kind):
    with register_codec(codec_class):
        from_file, from_frame = (
            lk.read_annotations(path, kind=kind),
            lk.Annotations.from_long(FRAME, kind=kind),
        )
    for annotations in (from_file, from_frame):
        assert annotations.kind == "hex"
        assert annotations.to_frame()["label"].tolist() == [255, 255, 10, 16, 10]
        assert annotations.skipped == {"empty label": 1}
    assert from_file.gold.to_dict() == {1: 255, 3: 17}


def test_default_parse_cells_masks_missing_marker(path):
    with register_codec(HexCodec):
        assert lk.read_annotations(path, kind="hex", missing="0x10").classes.tolist() == [10, 255]


def test_codec_without_rank_is_not_detected(path):
    with register_codec(HexCodec):
        assert lk.read_annotations(path).kind == "choice"


def test_kind_option_accepts_only_registered_kinds(path):
    arguments = ["inspect", str(path), "--kind", "hex"]
    with register_codec(HexCodec):
        assert "each answer is a hexadecimal number" in CliRunner().invoke(app, arguments).output
    assert CliRunner().invoke(app, arguments).exit_code == 2


@pytest.mark.parametrize(
    ("kind", "answers"),
    [
        ("choice", ["oak", "elm"]),
        ("rating", [1.5, 3.0]),
        ("multilabel", [("elm", "oak"), ("a|b",), ("oak",)]),
    ],
)
def test_parse_gold_reverses_format_answers(kind, answers):
    cells = get_kind(kind).codec.format_answers(pd.Series(answers))
    assert parse_gold_answers(cells, kind, to_index(answers)).tolist() == answers
