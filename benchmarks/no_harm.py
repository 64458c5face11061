"""The default consensus against majority vote on simulated projects. `no_harm 500` runs that many cells."""

import sys
import warnings

import numpy as np
import pandas as pd

import labelkit as lk
from benchmarks.datasets import print_table, score_labels
from benchmarks.projects import build_designs, sample_designs, simulate

TOLERANCE = 0.015


def measure_gain(design, seed=0):
    """Compare with majority vote, which gets the expected accuracy of a random tie-break."""
    project = simulate(design, seed)
    result = lk.aggregate(project.votes, features=project.features)
    counts = pd.crosstab(project.votes["item"], project.votes["label"])
    is_top = counts.eq(counts.max(axis=1), axis=0)
    is_true = counts.columns.to_numpy() == project.truth.to_numpy()[:, None]
    majority = ((is_top * is_true).sum(axis=1) / is_top.sum(axis=1)).to_numpy()
    gains = (result.labels == project.truth).to_numpy() - majority
    scores = score_labels(result.labels, result.certainty, project.truth)
    return {
        "majority": majority.mean(),
        "gain": gains.mean(),
        "noise": 2 * gains.std() / np.sqrt(len(gains)),
        "ece": scores["ece"],
        "error rate bias": result.error_rate - (1 - scores["accuracy"]),
    }


def measure_loss(design, seed_count=5):
    """Measure the loss beyond `TOLERANCE` and sampling noise, with `seed_count` seeds if the first one loses."""
    first = measure_gain(design)
    if first["gain"] + first["noise"] >= -TOLERANCE:
        return first | {"loss": 0.0}
    gains = np.array([first["gain"], *(measure_gain(design, seed)["gain"] for seed in range(1, seed_count))])
    noise = 2 * gains.std(ddof=1) / np.sqrt(seed_count)
    return first | {"loss": max(-TOLERANCE - gains.mean() - noise, 0.0)}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    cell_count = int(sys.argv[1]) if sys.argv[1:] else 1_000
    designs = sample_designs(build_designs(), cell_count) + sample_designs(
        build_designs(signals=(0.5, 3.0)), cell_count // 10
    )
    table = pd.DataFrame([measure_loss(design) for design in designs], map(str, designs)).astype(float)
    table["missed"] = table["gain"] + table["noise"] < -TOLERANCE
    for axis in ("assignment", "crowd", "signal"):
        print_table(f"By {axis}", table.groupby([str(getattr(design, axis)) for design in designs]).mean())
    print_table(f"First projects that missed, of {len(table)}", table[table["missed"]].sort_index())
