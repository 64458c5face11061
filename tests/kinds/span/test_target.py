import numpy as np
import pandas as pd
import pytest

import labelkit as lk

NAMES = {"PER": ["Ann", "Bob Lee", "Cyd"], "LOC": ["Rome", "New York", "Oslo"]}
UNSPACED_NAMES = {"PER": ["李明", "王小红", "张伟"], "LOC": ["北京", "哈尔滨", "上海"]}


def build_spans(names=NAMES, separator=" ", item_count=300):
    """Return true spans and texts. Each name stands between two random words, so contexts seldom repeat."""
    rng, rows, texts = np.random.default_rng(0), [], {}
    words = [f"w{index}" if separator else chr(0x5000 + index) for index in range(40)]
    for item in range(item_count):
        label, (before, after) = rng.choice(list(names)), rng.choice(words, 2)
        name, start = rng.choice(names[label]), len(before + separator)
        texts[item] = separator.join([before, name, after])
        rows.append((item, start, start + len(name), str(label)))
    return pd.DataFrame(rows, columns=["item", "start", "end", "label"]), pd.Series(texts)


@pytest.mark.parametrize("arguments", [(NAMES, " "), (UNSPACED_NAMES, "")])
def test_tagger_finds_errors_without_predictions(arguments):
    truth, texts = build_spans(*arguments)
    assert lk.find_label_issues(truth, features=texts).n_flagged == 0
    given = truth.astype({"start": "Int64", "end": "Int64"})
    given.loc[:4, "label"] = given["label"].map({"PER": "LOC", "LOC": "PER"})
    given.loc[5:9, ["start", "end", "label"]] = None
    top = lk.find_label_issues(given, features=texts).regions.head(10).set_index("item").sort_index()
    assert top["issue"].tolist() == ["mislabelled"] * 5 + ["missing"] * 5
    assert (
        top.filter(like="suggested_").iloc[:, :3].to_numpy().tolist()
        == truth.iloc[:10, 1:].to_numpy().tolist()
    )


def test_tagger_is_not_used_when_spans_are_unpredictable(rng):
    texts = pd.Series([" ".join(rng.choice(list("abcdefgh"), 12)) for _ in range(200)])
    starts = 2 * rng.integers(4, size=200)
    spans = pd.DataFrame(
        {"item": range(200), "start": starts, "end": starts + 2 * rng.integers(3, 9, 200) - 1, "label": "X"}
    )
    with pytest.warns(UserWarning, match="too few"):
        issues = lk.find_label_issues(spans, features=texts)
    assert np.isnan(issues.error_rate)
    assert set(issues.regions["issue"]) <= {"inconsistent"}


def test_phrase_is_inconsistent_only_in_equal_context():
    texts = pd.Series(["to New York ."] * 5 + ["the New York Times", "by New York ."])
    rows = [(item, 3, 11, "LOC") for item in range(3)] + [
        (3, 3, 11, "ORG"),
        (4, None, None, None),
        (5, 4, 18, "ORG"),
        (6, 3, 11, "ORG"),
    ]
    spans = pd.DataFrame(rows, columns=["item", "start", "end", "label"])
    issues = lk.find_label_issues(spans, spans, texts)  # the model shares the errors
    phrases = issues.inconsistent_phrases.sort_values("item")
    assert phrases[["item", "suggested_text", "suggested_label"]].to_numpy().tolist() == [
        [3, "New York", "LOC"],
        [4, "New York", "LOC"],
    ]
    assert sorted(issues.ranked.index) == [3, 4]


def test_nested_spans_survive_relabelling():
    rows = [(item, 0, end, label) for item in range(60) for end, label in [(3, "LOC"), (12, "ORG")]]
    truth = pd.DataFrame(rows, columns=["item", "start", "end", "label"])
    predictions = truth.assign(score=np.tile([0.99, 1, 1], 40))
    table = lk.clean(truth.drop(index=range(0, 40, 2)), pred_probs=predictions, policy="relabel").table
    pd.testing.assert_frame_equal(table.sort_values(["item", "end"], ignore_index=True), truth)


def test_offsets_refer_to_unstripped_text_in_files(tmp_path):
    (tmp_path / "texts.csv").write_text('item,text\n1,"  😀 Ann"\n2,007\n', encoding="utf-8")
    (tmp_path / "spans.csv").write_text("item,start,end,label\n1,4,7,PER\n2,0,5,PER\n")
    cleaning = lk.clean(
        tmp_path / "spans.csv", features=tmp_path / "texts.csv", pred_probs=tmp_path / "spans.csv"
    )
    flagged = cleaning.issues.regions.query("flagged")
    assert flagged[["item", "issue", "suggested_text"]].to_numpy().tolist() == [[2, "impossible", "007"]]
    (entry,) = cleaning._build_review_entries(pd.Index([2])).entries
    assert (entry["text"], entry["label"][0]["issue"], entry["suggested"][0]["end"]) == (
        "007",
        "impossible",
        3,
    )


def test_cleanlab_method_ranks_the_mislabelled_span_first():
    truth, texts = build_spans(item_count=40)
    given = truth.assign(
        label=truth["label"].mask(truth["item"] == 3, "LOC" if truth["label"][3] == "PER" else "PER")
    )
    issues = lk.find_label_issues(given, truth.assign(score=0.9), texts, method="cleanlab")
    assert issues.table["error_probability"].idxmax() == 3


def test_tagger_flags_nothing_without_training_texts():
    spans = pd.DataFrame({"item": 0, "start": [0, 8], "end": [3, 11], "label": "PER"})
    with pytest.warns(UserWarning, match="too few"):
        issues = lk.find_label_issues(spans, features=pd.Series(["Ann met Bob in a park"]))
    assert issues.regions.empty
