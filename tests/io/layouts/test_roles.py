"""Columns get their roles from their cells as well as their names, and answers their kind."""

import json

import numpy as np
import pandas as pd
import pytest

import labelkit as lk
from labelkit.io.annotations.votes import read_questions
from labelkit.io.item_tables.labels import read_item_labels

RNG = np.random.default_rng(0)
VOTES = pd.DataFrame(
    {
        "item": np.arange(36) // 3,
        "annotator": ["ann", "bob", "cy"] * 12,
        "label": RNG.choice(["neg", "pos"], 36),
    }
)
TEXTS = "the text of item " + VOTES["item"].astype(str)
TOPICS = RNG.choice(["price", "fit", "speed"], 36)
SCORES = RNG.random(36).round(3)
TIMES = pd.date_range("2025-01-01", periods=36, freq="min").astype(str)
RIGHT = VOTES["label"].tolist()


@pytest.fixture
def save(tmp_path):
    def save(table, name="votes.csv", **options):
        if isinstance(table, str):
            (tmp_path / name).write_text(table)
        else:
            table.to_csv(tmp_path / name, index=False, **options)
        return tmp_path / name

    return save


def list_answers(annotations):
    return annotations.to_frame()["label"].tolist()


def build_label_table(labels):
    return pd.DataFrame({"item": range(len(labels)), "annotator": "ann", "label": labels})


UNAMBIGUOUS_TABLES = {
    "a row id": VOTES.rename(columns={"item": "traceId"}).assign(id=range(36), created=TIMES),
    "a row id, and an id with its text": VOTES.rename(columns={"item": "story_id"}).assign(
        id=range(36), story=TEXTS
    ),
    "unusual names": VOTES.rename(columns={"item": "headline"}).assign(
        headline=TEXTS.str.replace(r"(\b\d)$", r"0\1", regex=True)
    ),
    "an unusual annotator": VOTES.rename(columns={"annotator": "who"}).assign(when=TIMES),
    "an uploaded label": VOTES.assign(
        sentiment=VOTES["label"], label=np.where(VOTES["item"] % 2, "neg", "pos")
    ),
    "bookkeeping": VOTES.rename(columns={"label": "mood"}).assign(
        confidence=SCORES,
        stamp=TIMES,
        team=["x", "y", "y"] * 12,
        source=VOTES["item"] % 2,
        why=TEXTS + " at " + TIMES,
    ),
    "an item id that is the row's": VOTES.assign(
        item=range(36), text=TEXTS.str.replace(r"(\b\d)$", r"0\1", regex=True)
    ),
    "a row id, and an unusual item": VOTES.rename(columns={"item": "story"}).assign(id=range(36)),
    "a question's text": VOTES.assign(question=TEXTS + "?"),
    "another column beside the label": VOTES.assign(topic=TOPICS),
}


@pytest.mark.parametrize("name", UNAMBIGUOUS_TABLES)
def test_roles_are_detected_when_unambiguous(save, name):
    votes = lk.read_annotations(save(UNAMBIGUOUS_TABLES[name]))
    assert (list_answers(votes), len(votes.items), list(votes.annotators)) == (
        RIGHT,
        12,
        ["ann", "bob", "cy"],
    )


def test_roles_do_not_depend_on_the_order_of_a_large_file(save):
    table = pd.DataFrame(
        {"id": range(12_000), "doc_id": np.tile(np.arange(6000), 2), "rater": np.repeat(["a", "b"], 6000)}
    )
    table = table.rename(columns={"doc_id": "story_id"}).assign(mood=RNG.choice(["x", "y"], 12_000))
    assert len(lk.read_annotations(save(table)).items) == 6000


def test_single_votes_and_perfect_agreement_are_accepted(save):
    single = VOTES.assign(item=range(36), annotator=range(36), topic=TOPICS, length=RNG.integers(9, size=36))
    assert len(lk.read_annotations(save(single)).items) == 36
    assert len(lk.read_annotations(save(VOTES.assign(label=VOTES["item"] % 2, seconds=SCORES)))) == 36


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (VOTES.assign(label=VOTES["item"] % 2, topic=TOPICS), "(?s)--label label\n.*--label topic\n"),
        (pd.concat([VOTES.assign(system=name) for name in "pq"]), "(?s)--item item,system .*--item item "),
        (
            "HITId,WorkerId,Input.s1,Input.s2,Answer.q1,Answer.q2\nH,A,p,q,y,y\n",
            '--label "q1,q2".*--label q ',
        ),
        (build_label_table(["a\nmore", "a", "c"]), "--kind multilabel or --kind choice"),
        (build_label_table(["a|b", "a", "c"]), "--kind multilabel or --kind choice"),
        (build_label_table(["1,2", "1", "2"]), "--kind multilabel or --kind rating"),
        (build_label_table([*SCORES, "refused"]), "apart from 'refused'.*--missing"),
    ],
)
def test_ambiguous_roles_error_names_both_options(save, table, message):
    with pytest.raises(lk.InputError, match=message):
        lk.read_annotations(save(table))


def test_ip_address_column_is_the_annotator_only_if_stated(save):
    table = VOTES.assign(annotator=[f"192.0.2.{n % 3}" for n in range(36)], IPAddress="").rename(
        columns={"annotator": "origin"}
    )
    assert lk.read_annotations(save(table)).is_anonymous
    assert len(lk.read_annotations(save(table), annotator="origin").annotators) == 3


def test_several_item_columns_are_joined(save):
    path = save(pd.concat([VOTES.assign(system=name) for name in "pq"]))
    for item in (["item", "system"], "item,system"):
        assert list(lk.read_annotations(path, item=item).items[:2]) == ["0 | p", "0 | q"]
    gold = read_item_labels(
        save("system,item,label\nq,0,neg\n", "gold.csv"), pd.Index(["0 | q"]), item=["item", "system"]
    )
    assert gold["label"].to_dict() == {"0 | q": "neg"}


def test_mixed_questions_are_equal_in_every_layout(save, tmp_path):
    tags = RNG.choice(["a|b", "a", "b", ""], 36)
    wide = VOTES.rename(columns={"label": "mood"}).assign(
        score=SCORES, tags=tags, stars=RNG.integers(1, 6, 36)
    )
    long = wide.melt(["item", "annotator"], var_name="aspect", value_name="answer")
    people = [save(rows.drop(columns="annotator"), f"{name}.csv") for name, rows in wide.groupby("annotator")]
    unnamed = save(long.rename(columns={"aspect": "what"}), "unnamed.csv")
    generic = save(long.rename(columns={"aspect": "question", "item": "id"}), "generic.csv")
    for source in (save(wide), save(long, "long.csv"), unnamed, generic, people):
        actual = read_questions(source, kind={"stars": "rating"})
        kinds = {name: votes.kind for name, votes in actual.items()}
        assert kinds == {"mood": "choice", "score": "rating", "tags": "multilabel", "stars": "rating"}
        assert list_answers(actual["score"]) == list(SCORES)
        assert list_answers(actual["tags"]) == [tuple(cell.replace("|", "")) for cell in tags]


def test_files_with_same_items_and_columns_are_annotators(save):
    files = [
        save(
            pd.DataFrame(
                {"item": range(36), "fluency": RNG.integers(3, size=36), "style": RNG.integers(3, size=36)}
            ),
            f"{name}.csv",
        )
        for name in "ab"
    ]
    for label in (None, "fluency,style"):
        assert [list(votes.annotators) for votes in read_questions(files, label=label).values()] == [
            ["a", "b"]
        ] * 2


@pytest.mark.parametrize(
    ("cells", "options", "expected"),
    [
        (["0.5", "NA", "1", ""], {}, [0.5, 1]),
        (["3,5", " 4", "n/a", "-1"], {"missing": -1}, [3.5, 4]),
        (["1,250.5", "2.5E-1"], {}, [1250.5, 0.25]),
        (["1,2,3", "1,2", "1", "2", "3"], {}, [(1, 2, 3), (1, 2), (1,), (2,), (3,)]),
        (["1.0", "2.0"], {}, [1, 2]),
        (["Good", "bad"], {"order": ["Bad", "so-so", "good"]}, ["Good", "bad"]),
        (
            ['["b", "A"]', "['a']", "[]", "", "['a' 'b']", "{'b'}"],
            {},
            [("a", "b"), ("a",), (), ("a", "b"), ("b",)],
        ),
        (["b; a", "a", "b", "", "skip"], {"missing": "skip"}, [("a", "b"), ("a",), ("b",), ()]),
        (["1|10", "2", "10|2", "1"], {}, [(1, 10), (2,), (2, 10), (1,)]),
        (["a|b", "a", "b"], {"kind": "choice"}, ["a|b", "a", "b"]),
        (["Yes, partly", "Yes", "No", "C#"], {}, ["Yes, partly", "Yes", "No", "C#"]),
    ],
)
def test_cells_are_parsed_for_each_kind(save, cells, options, expected):
    assert list_answers(lk.read_annotations(save(build_label_table(cells)), **options)) == expected


def test_parquet_keeps_lists_and_orders(tmp_path):
    build_label_table([["b", "a"], [], None]).to_parquet(path := tmp_path / "v.parquet")
    assert list_answers(lk.read_annotations(path)) == [("a", "b"), ()]
    build_label_table(pd.Categorical(["high", "low"], ["low", "high"], True)).to_parquet(path)
    assert list(lk.read_annotations(path).classes) == ["low", "high"]


def test_checkbox_columns_and_wide_scores_are_detected(save):
    checkboxes = RNG.random((36, 2)) < 0.5
    votes = lk.read_annotations(
        save(VOTES.drop(columns="label").assign(cat=checkboxes[:, 0], dog=checkboxes[:, 1].astype(int)))
    )
    assert list_answers(votes) == [tuple(np.array(["cat", "dog"])[row]) for row in checkboxes]
    votes = lk.read_annotations(save(pd.DataFrame(RNG.random((9, 3)), columns=["gpt", "claude", "llama"])))
    assert (votes.kind, len(votes), len(votes.items)) == ("rating", 27, 9)


def test_gold_is_parsed_for_other_kinds(save):
    sets = lk.read_annotations(save(build_label_table(["a|b", "a", "b"]).assign(gold=["B|a", "", "b"])))
    assert sets.gold.to_dict() == {0: ("a", "b"), 2: ("b",)}
    assert lk.read_annotations(
        save(build_label_table([0.5, 1.5]).assign(gold=["0,7", ""]))
    ).gold.to_dict() == {0: 0.7}


@pytest.mark.parametrize(
    "table",
    [
        "judge,left,right,label\nj,p,q,p\nj,q,r,r\nj,p,r,\n",
        "id,judge,model_a,model_b,response_a,response_b,winner\n1,j,p,q,s,t,A\n2,j,q,r,u,v,B\n3,j,p,r,w,x,both_bad\n",
        "model_a,model_b,winner_model_a,winner_model_b,winner_tie\np,q,1,0,0\nq,r,0,1,0\np,r,0,0,1\n",
        "rater,system1,system2,preferred\nj,p,q,system1\nj,q,r,system2\nj,p,r,tie\n",
    ],
)
def test_arena_tables_are_read_as_pairs(save, table):
    rows = lk.read_annotations(save(table)).to_frame()[["left", "right", "label"]].to_numpy().tolist()
    assert sorted(rows) == [["p", "q", "left"], ["p", "r", "tie"], ["q", "r", "right"]]


def test_winner_and_loser_names_ignore_case(save):
    rows = lk.read_annotations(save("judge,winner,loser\na,P,q\nb,q,p\n")).to_frame()
    assert rows[["item", "label"]].to_numpy().tolist() == [["P vs q", "left"], ["P vs q", "right"]]


@pytest.mark.parametrize(
    ("header", "first", "item_count"),
    [
        ("Timestamp,Score,Is it a cat?,Is it a dog?,Is it red?", "3/1/2025 10:0{}:00,0 / 0", 3),
        ("Timestamp,What is it?,What is it?,What is it?", "2025/03/01 10:0{}:00 AM GMT+1", 3),
        ("ID,Start time,Email,Rating of a,Rating of b,Rating of c", "{},3/1/25 10:00:00,anonymous", 3),
        ("rater,i1,i2,i3", "person{}", 3),
        ("name,ann,bob,cy", "{}.png", 4),
        ("id,model,ann,bob,cy", "{0},m{0}", 4),
        ("id,created,ann,bob,cy", "{0},2025-01-1{0}", 4),
    ],
)
def test_annotator_rows_are_distinguished_from_item_rows(save, header, first, item_count):
    rows = [f"{first.format(row)},{cells}" for row, cells in enumerate(["y,n,y", "n,n,y", "y,y,n", "y,n,n"])]
    votes = lk.read_annotations(save("\n".join([header, *rows])))
    assert (len(votes), len(votes.items)) == (12, item_count)


def test_two_annotators_and_adjudicator_are_not_pairs(save):
    table = pd.DataFrame({"item": range(36), "rater_a": RIGHT, "rater_b": RIGHT[::-1], "rater_final": RIGHT})
    assert lk.read_annotations(save(table)).kind == "choice"


def test_long_and_multiline_cells_are_read(save):
    rows = (
        f'HITId,WorkerId,Input.text,Answer.mood,Approve\nH,A,"{"word " * 40_000}",neg\nH,B,"two\nlines",pos\n'
    )
    assert list_answers(lk.read_annotations(save(rows))) == ["neg", "pos"]
    assert list_answers(lk.read_annotations(save(VOTES.assign(text="one, two,\nthree, and, four")))) == RIGHT


def test_unchecked_appen_checkbox_is_an_answer(save):
    votes = lk.read_annotations(save("_unit_id,_worker_id,rude,text\n1,7,true,p\n1,8,,p\n2,7,,q\n"))
    assert list_answers(votes) == ["true", "false", "false"]


def test_zooniverse_export_is_read(save):
    def tasks(kind, checkboxes):
        drawing = {"task": "T2", "value": [{"x": 1, "y": 2}]}
        return json.dumps(
            [
                {"task": "T0", "value": kind},
                {"task": "T9", "value": [{"task": "T1", "value": checkboxes}]},
                drawing,
            ]
        )

    export = pd.DataFrame(
        {
            "classification_id": [1, 2, 3],
            "user_name": ["ann", "not-logged-in-1f", "expert"],
            "user_ip": "192.0.2.1",
            "gold_standard": ["", "", "true"],
            "metadata": json.dumps(
                {"started_at": "2025-01-01T10:00:00Z", "finished_at": "2025-01-01T10:00:09Z"}
            ),
            "annotations": [tasks("Spiral", ["Ring", "Bar"]), tasks("Smooth", []), tasks("Spiral", ["Bar"])],
            "subject_data": json.dumps({"77": {"retired": None, "file": "a.jpg"}}),
            "subject_ids": 77,
        }
    )
    actual = read_questions(save(export))
    assert {name: list_answers(votes) for name, votes in actual.items()} == {
        "T0": ["Spiral", "Smooth"],
        "T1": [("Bar", "Ring"), ()],
    }
    assert actual["T0"].gold.to_dict() == {77: "Spiral"}
    assert actual["T0"].content.to_dict() == {"file": {77: "a.jpg"}}
    assert actual["T0"].seconds["seconds"].tolist() == [9, 9]


def test_langfuse_scores_of_two_types_are_read(save):
    rows = "trace_id,name,source,value,string_value,author_user_id\n"
    rows += "t,ok,ANNOTATION,1,yes,u\nt,use,ANNOTATION,4,,u\nt,use,EVAL,2,,\n"
    actual = read_questions(save(rows))
    assert (actual["ok"].kind, actual["use"].kind, list(actual["use"].annotators)) == (
        "choice",
        "rating",
        ["EVAL", "u"],
    )


def test_label_studio_content_preserves_links(save):
    link = "/data/upload/6/d57549b9-a.jpg"
    votes = lk.read_annotations(
        save(f"id,annotator,annotation_id,image,choice\n1,1,1,{link},x\n1,2,2,{link},y\n")
    )
    assert votes.content["image"].tolist() == [link]


def test_clean_detects_numbers(save):
    assert lk.clean(save(pd.DataFrame({"x": [1, 2, 3] * 12, "label": SCORES})), "label").kind == "rating"
