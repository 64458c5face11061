import json
from pathlib import Path

import pandas as pd
import pytest

import labelkit as lk

TOOLS = Path(__file__).parents[2] / "fixtures/inputs/tools"
MOODS = ["neg", "pos"]
AGREEMENT_LEVELS = ["Agree", "Disagree", "Neutral"]
# By file and question: the counts of votes, items and annotators, and the classes.
EXPECTED = {
    "appen_hidden_field.csv": {"state": (24, 8, 4, ["dry", "wet"])},
    "argilla_rank.json": {"mood": (16, 6, 3, MOODS), "rank": (54, 18, 3, ["left", "right", "tie"])},
    "doccano_intent": {"cats": (18, 6, 3, MOODS)},
    "doccano_meta": {"label": (17, 6, 3, MOODS)},
    "forms_quiz.csv": {"Mood of": (12, 4, 3, MOODS)},
    "langfuse_api_v3.json": {"mood": (18, 6, 3, MOODS)},
    "langfuse_ui_export.csv": {"mood": (18, 6, 3, MOODS)},
    "ls_cond.json": {"mood": (18, 6, 3, MOODS), "fault": (6, 3, 2, [("crack", "leak"), ("leak",)])},
    "ls_dataid.csv": {"mood": (18, 6, 3, MOODS)},
    "ls_nested.json": {"topic": (18, 6, 3, ["A > a1", "A > a2", "B > b1"])},
    "ls_peritem.json": {"animal": (36, 12, 3, ["cat", "dog"])},
    "ls_repeated": {"soil": (9, 3, 3, ["dry", "wet"])},
    "mturk_click_log.csv": {"best": (18, 6, 4, ["A", "B"])},
    "mturk_trimmed.csv": {"best": (24, 8, 4, ["A", "B"])},
    "prodigy_sittings": {"accept": (12, 6, 2, ["dry", "wet"])},
    "qualtrics_99.csv": {"Q1": (12, 4, 4, [1, 2])},
    "qualtrics_do.csv": {"Q1": (24, 4, 6, [1, 2, 3, 4])},
    "qualtrics_routing.csv": {"d0": (36, 12, 3, [1, 2, 3])},
    "qualtrics_row_per_item.csv": dict.fromkeys(["clear", "short"], (16, 8, 2, AGREEMENT_LEVELS)),
    "qualtrics_status.csv": {"Q1": (12, 4, 3, MOODS)},
    "qualtrics_status_codes.csv": {"Q1": (12, 4, 3, [1, 2])},
    "zoo_dropdown_v2.csv": {"T0": (17, 6, 3, MOODS)},
}


def build_task(task_id, results_by_annotator, **data):
    annotations = [
        {"id": 10 * task_id + annotator, "completed_by": annotator, "result": results}
        for annotator, results in enumerate(results_by_annotator)
    ]
    return {"id": task_id, "data": {"text": f"t{task_id}"} | data, "annotations": annotations}


def build_choices(name, *choices, **fields):
    return {"from_name": name, "type": "choices", "value": {"choices": list(choices)}} | fields


def read_tasks(directory, tasks):
    (directory / "export.json").write_text(json.dumps(tasks))
    return lk.read_questions(directory / "export.json")


@pytest.mark.parametrize("name", EXPECTED)
def test_export_has_the_votes_that_its_tool_recorded(name):
    questions = lk.read_questions(TOOLS / name)
    assert {
        question: (len(votes), len(votes.items), len(votes.annotators), list(votes.classes))
        for question, votes in questions.items()
    } == EXPECTED[name]


def test_label_studio_choices_on_a_region_are_not_a_question(tmp_path):
    region = {"id": "r", "from_name": "shape", "type": "polygonlabels", "value": {"points": [[0, 1]]}}
    results = [region, build_choices("damage", "dent", id="r"), build_choices("scene", "street", id="s")]
    assert list(read_tasks(tmp_path, [build_task(1, [results] * 2)])) == ["scene"]


def test_label_studio_per_item_answers_have_their_own_content():
    assert lk.read_annotations(TOOLS / "ls_peritem.json").content["images"]["1-2"] == "0b.jpg"


def test_label_studio_unanswered_control_is_the_empty_set_when_it_was_displayed(tmp_path):
    tasks = [
        build_task(
            index,
            [
                [build_choices("mood", mood), build_choices("fault", "leak", "crack")],
                [build_choices("mood", mood)],
            ],
        )
        for index, mood in enumerate(MOODS * 3)
    ]
    assert read_tasks(tmp_path, tasks)["fault"].to_frame()["label"].tolist().count(()) == 6


def test_label_studio_ranker_is_read_as_pairs(tmp_path):
    result = {"from_name": "order", "type": "ranker", "value": {"ranker": {"rank": ["c", "a", "b"]}}}
    votes = read_tasks(tmp_path, [build_task(1, [[result]] * 2)])["order"]
    assert list(lk.aggregate_pairs(votes).scores.index) == ["c", "a", "b"]


def test_label_studio_snapshots_keep_the_last_version_of_an_annotation(tmp_path):
    for name, label, day in (("a", "pos", 2), ("b", "neg", 1)):
        task = build_task(1, [[build_choices("mood", label)]])
        task["annotations"][0] |= {"created_at": "2026-01-01", "updated_at": f"2026-01-0{day}"}
        (tmp_path / f"{name}.json").write_text(json.dumps([task]))
    assert lk.read_annotations(tmp_path).to_frame()["label"].tolist() == ["pos"]


def test_prodigy_timestamp_sessions_are_annotators_when_they_share_tasks(tmp_path):
    lines = [path.read_text() for path in (TOOLS / "prodigy_sittings").iterdir()]
    (tmp_path / "all.jsonl").write_text("".join(lines))
    assert len(lk.read_annotations(tmp_path).annotators) == 4


def test_mturk_hidden_id_log_and_timer_are_not_questions(tmp_path):
    frame = pd.read_csv(TOOLS / "mturk_click_log.csv")
    side_columns = {
        "Answer.code": frame["Input.code"],
        "Answer.elapsed_ms": 1000 + 37 * frame.index,
        "Answer.log": "[[1, 2], [3, " + frame.index.astype(str) + "]]",
    }
    frame.assign(**side_columns).to_csv(tmp_path / "batch.csv", index=False)
    assert list(lk.read_questions(tmp_path)) == ["best"]


def test_qualtrics_rank_order_questions_are_read_as_pairs(tmp_path):
    rows = [
        "StartDate,ResponseId,Q1_1,Q1_2,Q1_3,Q2_1,Q2_2,Q2_3",
        "Start Date,Response ID,"
        + ",".join(f"Rank {topic} - {name}" for topic in "xy" for name in ("oak", "elm", "fir")),
        *(f"2026-01-01,R_{index},2,1,3,3,1,2" for index in range(3)),
        "2026-01-01,R_3,1,2,3,2,1,3",
    ]
    (tmp_path / "survey.csv").write_text("\n".join(rows))
    votes = lk.read_annotations(tmp_path)
    assert (len(votes), list(lk.aggregate_pairs(votes).scores.index)) == (24, ["elm", "oak", "fir"])


def test_argilla_spans_are_left_out_with_a_note_beside_another_question(tmp_path):
    spans = [{"label": "TREE", "start": 0, "end": 3}]
    responses = {
        "mood": [{"value": mood, "user_id": mood} for mood in MOODS],
        "entities": [
            {"value": value, "user_id": mood} for value, mood in zip([[], spans], MOODS, strict=True)
        ],
    }
    questions = read_tasks(tmp_path, [{"id": 1, "fields": {"text": "oak"}, "responses": responses}])
    assert list(questions) == ["mood"]
    assert any("'entities'" in note for note in questions["mood"].notes)
