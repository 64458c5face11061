"""Print the loss from disabling each correction of the rating or the multilabel model.

Usage: python -m benchmarks.kind_ablations rating|multilabel [SEED_COUNT [FIELD...]]
"""

import sys
from dataclasses import fields, replace

import numpy as np
import pandas as pd

import labelkit as lk
from benchmarks.datasets import DATA
from benchmarks.grid.design import CELLS, simulate_votes
from benchmarks.grid.kinds import TASKS
from benchmarks.kinds import load_dataset
from benchmarks.simulated_kinds import f1, spearman
from labelkit.kinds.multilabel.config import MultilabelConfig
from labelkit.kinds.multilabel.consensus import aggregate_multilabel
from labelkit.kinds.rating.config import RatingConfig
from labelkit.kinds.rating.consensus import aggregate_ratings


def score_ratings(votes, truth, config):
    return spearman(aggregate_ratings(votes, config=config).scores["score"], truth)


def score_label_sets(votes, truth, config):
    return f1(aggregate_multilabel(votes, config=config).labels, truth)


KINDS = {
    "rating": ("ratings", RatingConfig(), score_ratings),
    "multilabel": ("multilabel", MultilabelConfig(), score_label_sets),
}


def iterate_cases(kind, seed_count):
    """Yield the source, the name, the votes and the truth of each real set and each simulation."""
    for directory in sorted((DATA / KINDS[kind][0]).iterdir()):
        yield "real", directory.name, *load_dataset(directory)
    for task_name in (name for name in TASKS if name.startswith(kind)):
        for cell in CELLS:
            for seed in range(seed_count):
                task, votes = simulate_votes(TASKS[task_name], cell, seed)
                frame = task.build_frame(votes)
                if kind == "multilabel":
                    sets = [
                        tuple(np.flatnonzero(mask & task.bits).tolist()) for mask in range(2 * task.bits[-1])
                    ]
                    frame["label"] = pd.Series(sets).to_numpy()[votes.answer]
                yield "grid", f"{task_name} {cell}", frame, pd.DataFrame(task.truth).squeeze()


def measure_losses(kind, seed_count, field_names):
    """Return, by source and case, the default's score minus the score without each correction."""
    _, default, score = KINDS[kind]
    configs = {
        field.name: replace(default, **{field.name: field.metadata["disabled"]})
        for field in fields(default)
        if "disabled" in field.metadata and (field.name in field_names or not field_names)
    }
    rows = []
    for source, name, frame, truth in iterate_cases(kind, seed_count):
        votes = lk.Annotations.from_long(frame, kind=kind)
        baseline = score(votes, truth, default)
        losses = {field: baseline - score(votes, truth, config) for field, config in configs.items()}
        rows.append({"source": source, "case": name} | losses)
    return pd.DataFrame(rows).groupby(["source", "case"]).mean()


if __name__ == "__main__":
    losses = measure_losses(sys.argv[1], int(sys.argv[2]) if sys.argv[2:] else 3, sys.argv[3:])
    grid = losses.loc["grid"]
    summary = grid.agg(["mean", "sem", "min", "max"]).T.add_prefix("grid_")
    print(summary.assign(real=losses.loc["real"].mean(), worst_cell=grid.idxmax()).round(4).to_string())
