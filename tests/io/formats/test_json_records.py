import json

import pytest

import labelkit as lk

ANNOTATORS = ["ann", "bob", "cy"]
VOTES = {
    f"doc{index}": [label, label, "fir" if index % 4 == 0 else label]
    for index, label in enumerate(["oak", "elm", "yew"] * 4)
}
TRIPLES = [(item, *vote) for item, labels in VOTES.items() for vote in zip(ANNOTATORS, labels, strict=True)]
DOCUMENTS = {
    "columns": dict(zip(["item", "annotator", "label"], zip(*TRIPLES, strict=True), strict=True)),
    "one list of records": {
        "votes": [dict(zip(["item", "annotator", "label"], row, strict=True)) for row in TRIPLES]
    },
    "rows as lists": TRIPLES,
    "matrix": list(VOTES.values()),
    "lists by item": VOTES,
    "pairs by item": {item: list(zip(ANNOTATORS, labels, strict=True)) for item, labels in VOTES.items()},
}


@pytest.mark.parametrize("shape", DOCUMENTS)
def test_json_document_has_the_same_votes_in_any_shape(tmp_path, shape):
    (tmp_path / "votes.json").write_text(json.dumps(DOCUMENTS[shape]))
    frame = lk.read_annotations(tmp_path).to_frame()
    labels_by_item = [sorted(labels) for _, labels in frame["label"].astype(str).groupby(frame["item"])]
    assert sorted(labels_by_item) == sorted(map(sorted, VOTES.values()))
    assert frame["annotator"].nunique() == 3
