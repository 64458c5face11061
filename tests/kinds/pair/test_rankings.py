import json
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import labelkit as lk

NAMES = ["elm", "fir", "oak", "yew"]
RNG = np.random.default_rng(0)
ORDERS = {
    (f"q{item}", annotator): RNG.permutation(NAMES).tolist()
    for item in range(4)
    for annotator in ("ann", "bob")
}
RANKING_FIELDS = {
    "list": lambda order: {"ranking": order},
    "list under a label's name": lambda order: {"label": order},
    "text": lambda order: {"answer": " > ".join(order)},
    "joined": lambda order: {"ranking": ", ".join(order)},
    "objects": lambda order: {"ranking": [{"model": name, "rank": order.index(name)} for name in NAMES]},
    "ranks by name": lambda order: {"ranks": {name: order.index(name) + 1 for name in NAMES}},
    "column per position": lambda order: {f"rank_{index + 1}": name for index, name in enumerate(order)},
    "ordinals": lambda order: dict(zip(["first", "second", "third", "fourth"], order, strict=True)),
    "column per candidate": lambda order: {name: order.index(name) + 1 for name in NAMES},
    "named column per candidate": lambda order: {f"rank_{name}": order.index(name) + 1 for name in NAMES},
    "parallel ranks": lambda order: {"models": NAMES, "ranks": [order.index(name) + 1 for name in NAMES]},
}
BEST_FIELDS = {
    "name": lambda order: {"candidates": NAMES, "best": order[0]},
    "index": lambda order: {"candidates": NAMES, "chosen": NAMES.index(order[0])},
    "letter": lambda order: (
        {f"model_{letter}": name for letter, name in zip("abcd", NAMES, strict=True)}
        | {"winner": "ABCD"[NAMES.index(order[0])]}
    ),
    "number": lambda order: (
        {f"system{index + 1}": name for index, name in enumerate(NAMES)} | {"best": NAMES.index(order[0]) + 1}
    ),
}


def read_rows(directory, rows, suffix="csv", **options):
    path = directory / f"votes.{suffix}"
    if suffix == "csv":
        pd.DataFrame(rows).to_csv(path, index=False)
    else:
        path.write_text(json.dumps(rows))
    return lk.read_annotations(path, **options)


def build_rows(build_fields):
    return [
        {"item": item, "annotator": annotator} | build_fields(order)
        for (item, annotator), order in ORDERS.items()
    ]


def list_wins(votes):
    return sorted(
        (
            row.item.partition(":")[0],
            row.annotator,
            *(row.left, row.right)[:: 1 if row.label == "left" else -1],
        )
        for row in votes.to_frame().itertuples()
    )


def list_expected_wins(is_implied=lambda order, pair: True):
    return sorted(
        (*key, *pair)
        for key, order in ORDERS.items()
        for pair in combinations(order, 2)
        if is_implied(order, pair)
    )


@pytest.mark.parametrize("suffix", ["csv", "json"])
@pytest.mark.parametrize("layout", RANKING_FIELDS)
def test_rankings_are_read_as_their_pairs(tmp_path, layout, suffix):
    votes = read_rows(tmp_path, build_rows(RANKING_FIELDS[layout]), suffix)
    assert votes.is_ranked
    assert list_wins(votes) == list_expected_wins()


def test_rankings_are_read_from_a_row_per_candidate(tmp_path):
    rows = [
        row | {"model": name, "rank": row.pop("order").index(name) + 1}
        for name in NAMES
        for row in build_rows(lambda order: {"order": order})
    ]
    rows = [{key: value for key, value in row.items() if key != "order"} for row in rows]
    assert list_wins(read_rows(tmp_path, rows)) == list_expected_wins()


def test_rankings_are_read_from_a_data_frame():
    frame = pd.DataFrame(build_rows(lambda order: {"label": order}))
    assert list_wins(lk.Annotations.from_long(frame, kind="pair")) == list_expected_wins()
    assert sorted(lk.aggregate_pairs(frame).scores.index) == NAMES


@pytest.mark.parametrize("layout", BEST_FIELDS)
def test_best_of_n_implies_only_the_pairs_with_the_best(tmp_path, layout):
    votes = read_rows(tmp_path, build_rows(BEST_FIELDS[layout]))
    assert list_wins(votes) == list_expected_wins(lambda order, pair: order[0] in pair)


def test_best_and_worst_imply_the_pairs_with_either(tmp_path):
    votes = read_rows(
        tmp_path, build_rows(lambda order: {"options": NAMES, "best": order[0], "worst": order[-1]})
    )
    assert list_wins(votes) == list_expected_wins(lambda order, pair: order[0] in pair or order[-1] in pair)


def test_equal_ranks_are_ties(tmp_path):
    votes = read_rows(tmp_path, [{"item": 1, "annotator": "ann", "ranking": "oak > elm = fir"}])
    assert votes.to_frame()["label"].tolist() == ["tie", "right", "right"]


@pytest.mark.parametrize(
    ("build_fields", "kind"),
    [
        (lambda order: {"label": order[:2]}, "multilabel"),
        (lambda order: {"label": f"tree > {order[0]}"}, "choice"),
        (lambda order: {"options": NAMES, "answer": order[0]}, "choice"),
    ],
)
def test_label_sets_taxonomies_and_multiple_choice_are_not_rankings(tmp_path, build_fields, kind):
    assert read_rows(tmp_path, build_rows(build_fields)).kind == kind


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"models": NAMES, "ranking": [2, 0, 1, 3]}, "each candidate's rank, or the candidates' indices"),
        ({"models": NAMES, "best": 1}, "start at 0 or at 1"),
    ],
)
def test_ambiguous_numbers_raise(tmp_path, fields, message):
    with pytest.raises(lk.InputError, match=message):
        read_rows(tmp_path, build_rows(lambda order: fields))


@pytest.mark.parametrize("sides", [{}, {"model_a": "oak", "model_b": "elm"}])
@pytest.mark.parametrize(
    "labels",
    [
        ["A>>B", "A>B", "A=B", "B>A", "[[B>>A]]"],
        [
            "A is much better",
            "A is slightly better",
            "About the same",
            "Response 2 is better",
            "B much better",
        ],
    ],
)
def test_graded_preferences_are_read_as_outcomes(tmp_path, labels, sides):
    rows = [{"item": item, "judge": "j", "verdict": label} | sides for item, label in enumerate(labels)]
    votes = read_rows(tmp_path, rows)
    assert (votes.kind, votes.is_ranked) == ("pair", False)
    assert votes.to_frame()["label"].tolist() == ["left", "left", "tie", "right", "right"]


def test_chain_of_wins_is_ranked_in_its_order():
    votes = lk.read_annotations(Path(__file__).parents[2] / "fixtures/inputs/pair_chain.csv")
    assert [int(name[3:]) for name in lk.aggregate_pairs(votes).scores.index] == [
        7,
        2,
        11,
        3,
        9,
        1,
        4,
        5,
        0,
        8,
        6,
        10,
    ]


@pytest.mark.parametrize("form", ["column per position", "named column per candidate"])
def test_rankings_are_separate_questions_when_columns_name_two_criteria(tmp_path, form):
    def build_fields(order):
        return {
            f"{criterion}_{name}": cell
            for criterion, step in (("fluency", 1), ("style", -1))
            for name, cell in RANKING_FIELDS[form](order[::step]).items()
        }

    pd.DataFrame(build_rows(build_fields)).to_csv(tmp_path / "votes.csv", index=False)
    fluency, style = lk.read_questions(tmp_path).values()
    assert list_wins(fluency) == list_expected_wins()
    assert list_wins(style) == sorted((*key, loser, winner) for *key, winner, loser in list_expected_wins())


def test_rankings_have_kept_columns_as_content(tmp_path):
    rows = build_rows(lambda order: {"ranking": order, "language": "de"})
    assert set(read_rows(tmp_path, rows, keep=["language"]).content["language"]) == {"de"}


@pytest.mark.parametrize("options", [{}, {"annotator": ""}])
def test_rankings_of_one_item_stay_separate_when_they_have_no_names(tmp_path, options):
    rows = [{"item": item, "ranking": order} for (item, _), order in ORDERS.items()]
    votes = read_rows(tmp_path, rows, **options)
    assert (votes.is_anonymous, len(votes.annotators)) == (True, 2)
    assert lk.aggregate_pairs(votes).scores["votes"].tolist() == [len(ORDERS)] * len(NAMES)


def test_candidate_is_read_when_its_rank_column_starts_late(tmp_path):
    rows = [
        {"item": item, "annotator": "ann"}
        | {f"Rank these trees [{name}]": rank for rank, name in enumerate(NAMES[: 3 + (item > 250)], 1)}
        for item in range(260)
    ]
    assert list(lk.aggregate_pairs(read_rows(tmp_path, rows)).scores.index) == NAMES
