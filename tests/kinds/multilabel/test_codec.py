import pytest

import labelkit as lk


@pytest.mark.parametrize("kind", [None, "multilabel"])
def test_joined_text_is_split_when_empty_set_is_written_as_list(kind, tmp_path):
    answers = {
        "oak|elm": ("elm", "oak"),
        "oak": ("oak",),
        "[]": (),
        "elm|fir": ("elm", "fir"),
        "fir": ("fir",),
    }
    rows = [f"{item},{name},{text}" for item, text in enumerate(answers) for name in ("a", "b")]
    (path := tmp_path / "votes.csv").write_text("\n".join(["item,annotator,label", *rows, "0,c,"]))
    votes = lk.read_annotations(path, kind=kind)
    assert lk.aggregate_multilabel(votes).sets.tolist() == list(answers.values())
    assert list(votes.annotators) == ["a", "b"]  # beside "[]", a blank is no vote
