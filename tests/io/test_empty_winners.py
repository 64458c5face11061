import pandas as pd
import pytest

import labelkit as lk


@pytest.fixture(params=["file", "frame"])
def read_winners(request, tmp_path):
    def read(winners):
        frame = pd.DataFrame({"annotator": "ann", "left": range(len(winners)), "right": -1, "label": winners})
        if request.param == "frame":
            return lk.Annotations.from_pairs(frame)
        frame.to_csv(tmp_path / "pairs.csv", index=False)
        return lk.read_annotations(tmp_path / "pairs.csv")

    return read


@pytest.mark.parametrize("empty", [None, "", " "])
def test_empty_winner_beside_explicit_ties_is_skipped(read_winners, empty):
    votes = read_winners(["left", empty, "tie", "right", empty])
    assert votes.to_frame()["label"].tolist() == ["left", "tie", "right"]
    assert votes.skipped == {"empty label": 2}
    assert sorted(lk.aggregate_pairs(votes).scores.index) == [-1, 0, 2, 3]


def test_empty_winner_without_explicit_ties_is_a_tie_with_a_note(read_winners):
    votes = read_winners(["left", None, "right"])
    assert votes.to_frame()["label"].tolist() == ["left", "tie", "right"]
    assert any('--missing=""' in note for note in votes.notes)


def test_trailing_empty_winners_are_rejected(read_winners):
    with pytest.raises(lk.InputError, match=r'last 6 rows.*--missing=""'):
        read_winners(["left", "right", *[None] * 6])


def test_aggregate_pairs_notes_empty_winners_of_a_frame():
    frame = pd.DataFrame({"annotator": [1, 2], "left": "oak", "right": "elm", "label": [None, "oak"]})
    assert "read as a tie" in lk.aggregate_pairs(frame).notes[0]


@pytest.mark.parametrize(("last_row", "expected"), [("0,0,1", "tie"), ("0,1,0", "right")])
def test_row_without_a_winner_indicator_is_skipped(tmp_path, last_row, expected):
    rows = [f"m{index},base,{cells}" for index, cells in enumerate(["1,0,0", "0,0,0", "0,1,0", last_row])]
    path = tmp_path / "arena.csv"
    path.write_text("\n".join(["model_a,model_b,winner_model_a,winner_model_b,winner_tie", *rows]))
    assert lk.read_annotations(path).to_frame()["label"].tolist() == ["left", "right", expected]
