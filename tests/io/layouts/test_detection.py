"""Any table or JSON of votes is read correctly, or refused with options that read it correctly."""

import json
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import labelkit as lk
from benchmarks.layouts import WRITERS, parse_suggestions, run_case
from labelkit.cli.app import app
from labelkit.io.layouts import long_readings

INPUTS = Path(__file__).parents[2] / "fixtures" / "inputs"
RNG = np.random.default_rng(0)
TRUTH = list(enumerate(RNG.integers(3, size=24).tolist()))
CLASSES = ["elm", "fir", "oak"]
ASPECTS = ["coherence", "fluency"]


def draw_label(truth):
    return CLASSES[truth if RNG.random() < 0.8 else RNG.integers(3)]


def draw_rating(truth):
    return int(np.clip(round(2 * truth + RNG.normal(1, 0.6)), 1, 5))


def draw_annotators():
    return [f"w{index}" for index in RNG.choice(6, 3, replace=False)]


def draw_counts(truth, total):
    return dict(zip(CLASSES, RNG.multinomial(total, np.roll([0.8, 0.1, 0.1], truth)).tolist(), strict=True))


def draw_aspects(item):
    return {aspect: draw_rating(TRUTH[item - index][1]) for index, aspect in enumerate(ASPECTS)}


def save_records(directory, name, records):
    path = directory / name
    if name.endswith(".csv"):
        pd.DataFrame(records).to_csv(path, index=False)
    else:
        path.write_text(json.dumps(records))
    return path


def list_sizes(questions):
    """Return, by question, the counts of votes, items and annotators; the last is None without names."""
    return [
        (len(each), len(each.items), None if each.is_anonymous else len(each.annotators))
        for each in questions.values()
    ]


@pytest.mark.parametrize(
    ("name", "options", "sizes", "classes"),
    [
        ("vote_list.jsonl", {}, (27, 9, None), CLASSES),
        ("parallel_lists.json", {}, (27, 9, 4), [0, 1]),
        ("nested_votes.jsonl", {}, (24, 8, 4), ["dry", "wet"]),
        ("by_annotator.json", {}, (45, 15, 3), CLASSES),
        ("rater_rows_agree.csv", {}, (36, 12, 3), CLASSES),
        ("counts.csv", {}, (42, 14, None), [0, 1]),
        ("sheet_per_person.xlsx", {}, (18, 6, 3), ["dry", "wet"]),
        ("ticks", {"label": "moss,rot,crack"}, (27, 9, 3), None),
        ("judge_minus_one.csv", {"kind": "rating"}, (41, 15, 3), [1, 2, 3, 4, 5]),
        ("annotators_and_responses.json", {}, (36, 12, 3), [0, 1, 2]),
        ("bool_beside_int.csv", {}, (42, 14, 3), [0, 1]),
        ("no_header.csv", {}, (48, 12, 5), [0, 1]),
        ("answer_in_gold.jsonl", {"label": "gold"}, (18, 9, 4), CLASSES),
        ("judge_reasoning.csv", {}, (12, 6, 2), [1, 2, 3, 4, 5]),
    ],
)
def test_sample_file_has_expected_votes(name, options, sizes, classes):
    questions = lk.read_questions(INPUTS / name, **options)
    assert list_sizes(questions) == [sizes]
    assert classes is None or list(next(iter(questions.values())).classes) == classes


SHAPES = {
    "object_of_counts.json": (
        [
            {"uid": item, "counter": draw_counts(truth, 50), "old": [draw_label(truth)] * 5}
            for item, truth in TRUTH
        ],
        [(1200, 24, None)],
    ),
    "counts_with_total.csv": (
        [
            {"total": 3 + item % 2, **draw_counts(truth, 3 + item % 2), "class": truth}
            for item, truth in TRUTH
        ],
        [(84, 24, None)],
    ),
    "count_per_row.csv": (
        [
            {"item": item, "label": label, "count": count}
            for item, truth in TRUTH
            for label, count in draw_counts(truth, 9).items()
            if count
        ],
        [(216, 24, None)],
    ),
    "annotators_by_class.json": (
        [
            {
                "text_id": item,
                "answers": {
                    name: [annotator for annotator, label in votes if label == name] for name in CLASSES
                },
            }
            for item, truth in TRUTH
            for votes in [[(annotator, draw_label(truth)) for annotator in draw_annotators()]]
        ],
        [(72, 24, 6)],
    ),
    "questions_in_column_names.csv": (
        [
            {"id": item}
            | {
                f"{name}_{aspect}": rating
                for name in ("ada", "bo", "cy")
                for aspect, rating in draw_aspects(item).items()
            }
            for item, _ in TRUTH
        ],
        [(72, 24, 3)] * 2,
    ),
    "two_series_of_annotators.csv": (
        [
            {"id": item}
            | {name: draw_label(truth) for name in ("expert_1", "expert_2", "crowd_1", "crowd_2")}
            for item, truth in TRUTH
        ],
        [(96, 24, 4)],
    ),
    "two_levels_of_lists.json": (
        {
            "version": 1,
            "posts": [
                {
                    "post_id": item,
                    "reviews": [
                        {
                            "user": {"id": name},
                            "answers": [
                                {"question": key, "value": value} for key, value in draw_aspects(item).items()
                            ],
                        }
                        for name in draw_annotators()
                    ],
                }
                for item, _ in TRUTH
            ],
        },
        [(72, 24, 6)] * 2,
    ),
}


@pytest.mark.parametrize("name", SHAPES)
def test_shape_is_detected(tmp_path, name):
    records, expected = SHAPES[name]
    assert list_sizes(lk.read_questions(save_records(tmp_path, name, records))) == expected


def test_two_lists_of_votes_are_offered_and_selected_by_path(tmp_path):
    records = [
        {"id": item // 2, "model_id": f"M{item % 2}"}
        | {name: [draw_aspects(item) for _ in range(count)] for name, count in [("experts", 3), ("crowd", 5)]}
        for item, _ in TRUTH
    ]
    path = save_records(tmp_path, "votes.json", records)
    with pytest.raises(lk.InputError, match="72 votes, 24 items, no annotator names") as error:
        lk.read_questions(path)
    offered = [
        list_sizes(lk.read_questions(path, **options)) for options in parse_suggestions(str(error.value))
    ]
    assert sorted(offered) == [[(72, 24, None)] * 2, [(120, 24, None)] * 2]
    assert list_sizes(lk.read_questions(path, label="crowd.fluency")) == [(120, 24, None)]


@pytest.mark.parametrize(
    "records",
    [
        [
            {"id": item, "toxic": truth % 2, "insult": truth % 2, "threat": truth // 2}
            for item, truth in TRUTH
        ],
        [
            {"id": item} | {name: count / 20 for name, count in draw_counts(truth, 20).items()}
            for item, truth in TRUTH
        ],
        [{"id": item, "topic": item % 2, "label": CLASSES[truth]} for item, truth in TRUTH],
    ],
    ids=["classes", "probabilities", "labels"],
)
def test_table_without_votes_is_refused_without_suggestions(tmp_path, records):
    with pytest.raises(lk.InputError, match="No layout was detected"):
        lk.read_questions(save_records(tmp_path, "table.csv", records))


def test_stated_layout_and_header_override_detection():
    result = CliRunner().invoke(
        app, ["inspect", str(INPUTS / "rater_rows_agree.csv"), "--layout", "wide", "--item", "rater"]
    )
    assert "36 votes, 3 items, 12 annotators" in result.output
    with pytest.raises(lk.InputError, match="More than one column"):
        lk.read_annotations(INPUTS / "no_header.csv", header=True)
    with pytest.raises(lk.InputError, match="layout must be one of"):
        lk.read_annotations(INPUTS / "counts.csv", layout="tall")


@pytest.mark.parametrize(
    ("scale", "code", "is_dropped"),
    [(range(1, 6), 99, True), (range(1, 6), "error", True), (range(-2, 3), -1, False), (range(2), -1, False)],
)
def test_failure_code_is_dropped_only_outside_scale(tmp_path, scale, code, is_dropped):
    records = [{"item": item, "judge": "a", "score": score} for item, score in enumerate([*scale, code])]
    path = save_records(tmp_path, "votes.csv", records)
    assert len(lk.read_annotations(path)) == len(records) - is_dropped
    assert len(lk.read_annotations(path, missing="")) == len(records)


@pytest.mark.parametrize("kind", ["choice", "rating"])
def test_anonymous_votes_have_no_verdicts(tmp_path, kind):
    records = [{"id": item, "labels": [draw_rating(truth) for _ in range(3)]} for item, truth in TRUTH * 3]
    votes = lk.read_annotations(save_records(tmp_path, "votes.json", records), item="", kind=kind)
    result = (lk.aggregate if kind == "choice" else lk.aggregate_ratings)(votes)
    assert (len(result.labels), set(result.annotators["verdict"])) == (72, {"unknown"})


def test_kept_column_completes_item_and_is_content(tmp_path):
    records = [
        {"prompt": item, "system": system, "judge": judge, "label": draw_label(truth)}
        for item, truth in TRUTH
        for system in "pq"
        for judge in "ab"
    ]
    votes = lk.read_annotations(save_records(tmp_path, "votes.csv", records), keep=["System", "absent"])
    assert votes.content["system"].value_counts().to_dict() == {"p": 24, "q": 24}


def test_random_layouts_are_never_misread(tmp_path_factory):
    seeds = range(2 * len(WRITERS))
    outcomes = Counter(run_case(seed, tmp_path_factory.mktemp("case"))[1] for seed in seeds)
    assert outcomes.keys() <= {"correct", "correct with a suggestion"}
    assert outcomes["correct"] >= 0.85 * len(seeds)


def draw_matrix(names, classes, accuracy=0.5):
    """Return the votes of the annotators `names` on 60 items, with a column per annotator."""
    rng = np.random.default_rng(1)
    truth, guesses = rng.choice(classes, (60, 1)), rng.choice(classes, (60, len(names)))
    return pd.DataFrame(np.where(rng.random(guesses.shape) < accuracy, truth, guesses), columns=names)


def save_matrix(directory, matrix):
    return save_records(directory, "votes.csv", matrix.reset_index(names="item"))


def list_offered_sizes(path):
    with pytest.raises(lk.InputError, match="layout is ambiguous") as error:
        lk.read_questions(path)
    return [list_sizes(lk.read_questions(path, **options)) for options in parse_suggestions(str(error.value))]


@pytest.mark.parametrize(
    ("names", "classes", "guesses"),
    [
        (["j1", "j2", "j3"], CLASSES, CLASSES),
        (["j1", "j2", "j3"], [1, 2, 3, 4, 5], [1, 2, 3, 4, 5]),
        (["gpt-4o", "claude", "human"], [0, 1], [0, 1]),
        (["ada", "bo", "cy"], [0, 1], [1]),
    ],
)
def test_guessing_annotator_is_read(tmp_path, names, classes, guesses):
    matrix = draw_matrix(names, classes).assign(spam=np.resize(guesses, 60))
    assert list_sizes(lk.read_questions(save_matrix(tmp_path, matrix))) == [(240, 60, 4)]


@pytest.mark.parametrize(
    ("names", "compute_column"),
    [
        (["rater1", "rater2", "rater3"], lambda matrix: matrix.index % 3),
        (["a1", "a2", "a3"], lambda matrix: matrix.mode(axis=1)[0].astype(int)),
        (["ada", "bo", "cy"], lambda matrix: matrix.mode(axis=1)[0].astype(int)),
        (["ada", "bo", "cy"], lambda matrix: matrix.index % 6),
    ],
    ids=["guesses", "majority of series", "majority", "other scale"],
)
def test_uncertain_column_is_offered_with_and_without(tmp_path, names, compute_column):
    path = save_matrix(tmp_path, draw_matrix(names, [0, 1, 2]).assign(extra=compute_column))
    assert list_offered_sizes(path)[:2] == [[(240, 60, 4)], [(180, 60, 3)]]


def test_counts_with_varying_total_are_offered(tmp_path):
    rng = np.random.default_rng(0)
    counts = [rng.multinomial(rng.integers(2, 30), np.roll([0.65, 0.2, 0.15], item)) for item in range(60)]
    assert [(np.sum(counts), 60, None)] in list_offered_sizes(
        save_matrix(tmp_path, pd.DataFrame(counts, columns=CLASSES))
    )


def test_subject_is_annotator_if_other_column_has_agreement(tmp_path):
    votes = draw_matrix(range(6), CLASSES).reset_index(names="word").melt("word", None, "subject", "label")
    assert list_sizes(lk.read_questions(save_records(tmp_path, "votes.csv", votes))) == [(360, 60, 6)]


def test_question_without_agreement_is_read_on_shared_scale(tmp_path):
    votes = draw_matrix(list("abcd"), CLASSES).reset_index(names="item").melt("item", None, "rater", "bark")
    votes = votes.assign(leaf=np.random.default_rng(0).choice(CLASSES, 240), wait=votes.index % 97)
    assert list(lk.read_questions(save_records(tmp_path, "votes.csv", votes))) == ["bark", "leaf"]


def test_unanimous_column_without_label_name_is_offered(tmp_path):
    records = [
        {"item": item, "judge": name, "tree": CLASSES[truth]} for item, truth in TRUTH for name in "ab"
    ]
    assert list_offered_sizes(save_records(tmp_path, "votes.csv", records)) == [[(48, 24, 2)]]


def test_read_annotations_scores_no_column_as_question_when_items_outnumber_rows(tmp_path, monkeypatch):
    truth = np.random.default_rng(0).integers(4, size=120)
    votes = lk.simulate_crowd(truth, [0.8] * 6, 6).votes
    votes = votes.assign(
        item="item-" + votes["item"].astype(str), label="class " + votes["label"].astype(str)
    )
    votes.pivot(index="annotator", columns="item", values="label").to_csv(tmp_path / "votes.csv")
    monkeypatch.delattr(long_readings, "assign_answer_columns")  # it takes minutes on 10,000 columns
    annotations = lk.read_annotations(tmp_path / "votes.csv")
    assert set(annotations.items) == set(votes["item"])
    assert len(annotations.annotators) == 6
