"""Write one known set of simulated votes in random layouts, and count how often each is read correctly.

Run with `python -m benchmarks.layouts [CASE_COUNT] [FIRST_SEED]`.
"""

import json
import re
import shlex
import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd

import labelkit as lk

ITEM_NAMES = [
    "item",
    "id",
    "task_id",
    "docID",
    "post_id",
    "uid",
    "Sentence #",
    "stimulus",
    "clip",
    "ref",
    "c1",
]
ANNOTATOR_NAMES = [
    "annotator",
    "worker_id",
    "Rater",
    "judge",
    "coderID",
    "annotator_idx",
    "who",
    "initials",
    "c2",
]
LABEL_NAMES = ["label", "answer", "Rating", "sentiment", "hate_label", "stance", "relevant", "y", "c3"]
CLASS_SETS = [["no", "yes"], [0, 1], ["neg", "neu", "pos"], [1, 2, 3, 4, 5], list("ABCD"), list("pqrstuvw")]
ITEM_FORMATS = ["{}", "doc{}", "{}.png", "x{:03}", "T-{}"]
FIRST_NAMES = ["ada", "bo", "cyrus", "dee", "eli", "fay", "gus", "hana", "ivo", "jo", "kai", "lea"]
WORDS = ["the", "soil", "was", "dry", "after", "rain", "near", "old", "trees", "and", "moss", "grew", "there"]


def simulate_votes(rng):
    """Simulate votes of 70% to 90% accuracy, with the columns item, annotator and label."""
    item_count, annotator_count = rng.integers(15, 60), rng.integers(3, 9)
    classes, item_format = choose(rng, CLASS_SETS), choose(rng, ITEM_FORMATS)
    annotator_format = choose(rng, [None, "rater_{}", "W{}X", "{}"])
    annotators = [
        annotator_format.format(100 + n) if annotator_format else FIRST_NAMES[n]
        for n in range(annotator_count)
    ]
    votes_per_item, accuracy = choose(rng, [3, annotator_count]), rng.uniform(0.7, 0.9)
    rows = []
    for item in range(item_count):
        truth = choose(rng, classes)
        for annotator in sorted(rng.choice(annotator_count, votes_per_item, replace=False)):
            label = truth if rng.random() < accuracy else choose(rng, classes)
            rows.append((item_format.format(item + 1), annotators[annotator], label))
    return pd.DataFrame(rows, columns=["item", "annotator", "label"])


def choose(rng, values):
    """Choose one of `values`, and keep its type."""
    return values[rng.integers(len(values))]


def add_side_columns(rng, table, level, key=None):
    """Append up to three random columns that describe a `level`, and are constant within the column `key`."""
    generators = {
        "item": {
            "text": lambda: " ".join(rng.choice(WORDS, 8)),
            "passage": lambda: " ".join(rng.choice(WORDS, 12)),
            "split": lambda: choose(rng, ["train", "dev"]),
            "domain": lambda: choose(rng, ["news", "blog", "wiki", "forum"]),
            "n_words": lambda: int(rng.integers(20, 400)),
            "hidden": lambda: f"set/{rng.integers(10**6)}",
        },
        "annotator": {
            "age": lambda: int(rng.integers(18, 70)),
            "country": lambda: choose(rng, ["US", "IN", "DE"]),
        },
        "vote": {
            "reasoning": lambda: " ".join(rng.choice(WORDS, 10)),
            "why": lambda: " ".join(rng.choice(WORDS, 7)),
            "trace": lambda: json.dumps({"taps": [{"x": int(rng.integers(99)), "y": 3}]}),
            "took": lambda: round(rng.uniform(2, 90), 1),
            "saved": lambda: f"2026-03-{rng.integers(10, 28)} 10:{rng.integers(10, 60)}:00",
            "receipt": lambda: f"{rng.integers(2**40):010x}",
            "screen": lambda: choose(rng, ["phone", "laptop"]),
            "confidence": lambda: int(rng.integers(1, 6)),
        },
    }[level]
    codes = np.arange(len(table)) if key is None else pd.factorize(table[key])[0]
    for name in rng.choice(list(generators), rng.integers(min(len(generators), 3) + 1), replace=False):
        values = [generators[name]() for _ in range(codes.max() + 1)]
        table = table.assign(**{str(name): [values[code] for code in codes]})
    return table


def save_table(rng, table, directory, suffixes=("csv", "tsv", "jsonl", "parquet")):
    """Save `table` in `directory` with one of `suffixes`, and return the path."""
    path = directory / f"votes.{choose(rng, suffixes)}"
    if path.suffix == ".jsonl":
        table.to_json(path, orient="records", lines=True)
    elif path.suffix == ".parquet":
        table.to_parquet(path, index=False)
    else:
        table.to_csv(path, index=False, sep="\t" if path.suffix == ".tsv" else ",")
    return path


def pivot_votes(votes, rows, columns):
    """Build a matrix of the labels in `votes`, whose first column is `rows`."""
    matrix = votes.astype(object).pivot(index=rows, columns=columns, values="label")
    return matrix.loc[votes[rows].unique()].reset_index().rename_axis(columns=None)


def write_long(rng, votes, names, directory):
    table = add_side_columns(rng, add_side_columns(rng, votes, "item", "item"), "annotator", "annotator")
    table = add_side_columns(rng, table, "vote").rename(columns=names)
    return save_table(
        rng, table.sample(frac=1, random_state=rng).sample(frac=1, axis=1, random_state=rng), directory
    )


def write_wide(rng, votes, names, directory):
    table = add_side_columns(rng, pivot_votes(votes, "item", "annotator"), "item")
    return save_table(rng, table.rename(columns=names), directory)


def write_annotator_rows(rng, votes, names, directory):
    table = add_side_columns(rng, pivot_votes(votes, "annotator", "item"), "annotator")
    return save_table(rng, table.rename(columns=names), directory)


def write_counts(rng, votes, names, directory):
    table = pd.crosstab(votes["item"], votes["label"]).add_prefix(choose(rng, ["", "n_", "votes."]))
    return save_table(
        rng, add_side_columns(rng, table.reset_index(), "item").rename(columns=names), directory
    )


def write_vote_lists(rng, votes, names, directory):
    table = votes.groupby("item", sort=False)[["label"]].agg(list).reset_index()
    return save_table(rng, add_side_columns(rng, table, "item").rename(columns=names), directory)


def write_parallel_lists(rng, votes, names, directory):
    join = choose(rng, [list, lambda cells: ",".join(map(str, cells))])
    table = votes.groupby("item", sort=False).agg(join).reset_index()
    return save_table(rng, add_side_columns(rng, table, "item").rename(columns=names), directory)


def write_nested(rng, votes, names, directory):
    outer = choose(rng, ["item", "item", "annotator"])
    groups = add_side_columns(rng, votes, "vote").rename(columns=names).groupby(names[outer], sort=False)
    records = [(key, rows.drop(columns=names[outer]).to_dict("records")) for key, rows in groups]
    table = add_side_columns(
        rng, pd.DataFrame(records, columns=[names[outer], choose(rng, ["votes", "data"])]), outer
    )
    path, rows = directory / "votes.json", table.to_dict("records")
    path.write_text(json.dumps(choose(rng, [rows, {"version": 2, "rows": rows}])))
    return path


def write_mapping(rng, votes, names, directory):
    outer, inner = choose(rng, [("item", "annotator"), ("annotator", "item")])
    wrap = choose(
        rng, [lambda label: label, lambda label: {names["label"]: label, "seconds": int(rng.integers(99))}]
    )
    document = {
        key: dict(zip(rows[inner], map(wrap, rows["label"].tolist()), strict=True))
        for key, rows in votes.groupby(outer)
    }
    (path := directory / "votes.json").write_text(json.dumps(document))
    return path


def write_numbered_columns(rng, votes, names, directory):
    table = votes.assign(number=votes.groupby("item").cumcount() + 1).pivot(index="item", columns="number")
    table.columns = [f"{names[role]}_{number}" for role, number in table.columns]
    return save_table(
        rng, add_side_columns(rng, table.reset_index(), "item").rename(columns=names), directory
    )


def write_annotator_files(rng, votes, names, directory):
    table = add_side_columns(rng, add_side_columns(rng, votes, "item", "item"), "vote")
    tables = {
        name: rows.drop(columns="annotator").rename(columns=names)
        for name, rows in table.groupby("annotator")
    }
    if rng.random() < 0.5:
        for name, rows in tables.items():
            rows.to_csv(directory / f"{name}.csv", index=False)
        return directory
    with pd.ExcelWriter(path := directory / "votes.xlsx") as workbook:
        for name, rows in tables.items():
            rows.to_excel(workbook, sheet_name=name, index=False)
    return path


def write_headerless(rng, votes, names, directory):
    table = choose(rng, [votes, votes[["annotator", "item", "label"]]])
    table.to_csv(path := directory / "votes.csv", header=False, index=False)
    return path


WRITERS = [
    write_long,
    write_wide,
    write_annotator_rows,
    write_counts,
    write_vote_lists,
    write_parallel_lists,
    write_nested,
    write_mapping,
    write_numbered_columns,
    write_annotator_files,
    write_headerless,
]


def parse_suggestions(message):
    """Parse the readings that the error `message` offers, as keyword arguments of `read_questions`."""
    lines = [shlex.split(line) for line in re.findall(r"^  (--layout .*)$", message, re.MULTILINE)]
    return [{name[2:]: value for name, value in zip(line[::2], line[1::2], strict=True)} for line in lines]


def is_read_correctly(path, votes, has_names, **options):
    """Return whether `path` has one question with exactly the `votes`, which are anonymous unless `has_names`."""
    questions = list(lk.read_questions(path, **options).values())
    # Any column that identifies the items will do, so they are compared by their votes.
    columns = ["annotator", "label"] if has_names else ["label"]
    actual, expected = (
        sorted(
            sorted(rows.tolist())
            for rows in np.split(
                each[columns].to_numpy(str), np.flatnonzero(each["item"].ne(each["item"].shift()))
            )
        )
        for each in (questions[0].to_frame(), votes)
    )
    return len(questions) == 1 and actual == expected and questions[0].is_anonymous != has_names


def run_case(seed, directory):
    """Write the case `seed` to the empty `directory`, and return its layout and the outcome of reading it."""
    rng, write = np.random.default_rng(seed), WRITERS[seed % len(WRITERS)]
    votes = simulate_votes(rng)
    names = {
        "item": choose(rng, ITEM_NAMES),
        "annotator": choose(rng, ANNOTATOR_NAMES),
        "label": choose(rng, LABEL_NAMES),
    }
    path, has_names = write(rng, votes, names, directory), write not in (write_counts, write_vote_lists)
    try:
        outcome = "correct" if is_read_correctly(path, votes, has_names) else "misread"
    except lk.InputError as error:
        is_solved = any(
            is_read_correctly(path, votes, has_names, **options) for options in parse_suggestions(str(error))
        )
        outcome = "correct with a suggestion" if is_solved else "refused"
    return write.__name__.removeprefix("write_"), outcome


def main(case_count=1100, first_seed=0):
    """Print the outcomes of `case_count` cases by layout, and the seeds of those that fail."""
    counts = Counter()
    for seed in range(first_seed, first_seed + case_count):
        with tempfile.TemporaryDirectory() as directory:
            layout, outcome = run_case(seed, Path(directory))
        counts[layout, outcome] += 1
        if outcome in ("misread", "refused"):
            print(seed, layout, outcome)
    table = pd.Series(counts).unstack(fill_value=0)
    print(pd.concat([table, table.sum().to_frame("all").T]))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
