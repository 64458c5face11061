"""Print the loss in correctly ordered candidate pairs when each correction of `PairConfig` is disabled.

Usage: python -m benchmarks.pair_ablation [SEED_COUNT]
"""

import sys
import warnings
from dataclasses import fields, replace
from functools import partial

import numpy as np
import pandas as pd

import labelkit as lk
from benchmarks.datasets import DATA, print_table
from benchmarks.grid.design import CELLS, simulate_votes
from benchmarks.grid.kinds import TASKS
from benchmarks.simulated_kinds import in_order, pairs
from labelkit.kinds.pair.config import PairConfig
from labelkit.kinds.pair.consensus import aggregate_pairs

ABLATIONS = {
    field.name: replace(PairConfig(), **{field.name: field.metadata["disabled"]})
    for field in fields(PairConfig)
    if "disabled" in field.metadata
}


def simulate_arbitrary_annotator(seed, copy_count):
    """Return votes of which 40% follow a random order, under `copy_count` ids from 10 upwards; and the truth."""
    votes, truth = pairs(seed, n_things=20, n_annotators=10, n_votes=1500)
    preference = np.random.default_rng([seed, 1]).permutation(20)
    arbitrary = votes[:600].assign(
        annotator=10 + np.arange(600) % copy_count,
        label=votes["left"].where(preference[votes["left"]] > preference[votes["right"]], votes["right"]),
    )
    return pd.concat([arbitrary, votes[600:]]), truth


def simulate_chain(seed, length=80):
    """Return votes in which each candidate beats the next one once; and the truth, best first."""
    rng = np.random.default_rng(seed)
    chain, is_swapped = rng.permutation(length), rng.random(length - 1) < 0.5
    left, right = np.where(is_swapped, [chain[1:], chain[:-1]], [chain[:-1], chain[1:]])
    votes = pd.DataFrame({"annotator": 0, "left": left, "right": right, "label": chain[:-1]})
    return votes, pd.Series(-np.arange(length), chain)


def measure_stress_losses(seed_count):
    """Return the mean losses in designs that the grid lacks."""
    designs = {
        "chain": simulate_chain,
        "arbitrary annotator": partial(simulate_arbitrary_annotator, copy_count=1),
        "two copies of one": partial(simulate_arbitrary_annotator, copy_count=2),
    }
    return {
        name: sum(measure_losses(*simulate(seed)) for seed in range(4 * seed_count)) / (4 * seed_count)
        for name, simulate in designs.items()
    }


def measure_losses(frame, truth):
    """Return the default's score minus each ablation's, in percentage points."""
    votes = lk.Annotations.from_pairs(frame)

    def score_config(config):
        return 100 * in_order(aggregate_pairs(votes, config=config).scores["score"], truth)

    return score_config(PairConfig()) - pd.Series(ABLATIONS).map(score_config)


def measure_real_losses(directory, seed_count):
    """Return the losses on all votes, and their mean on random quarters of the votes."""
    frame = pd.read_csv(directory / "annotations.csv")
    truth = pd.read_csv(directory / "truth.csv", index_col="item")["score"]
    quarters = [frame.sample(frac=0.25, random_state=seed) for seed in range(4 * seed_count)]
    return {
        directory.name: measure_losses(frame, truth),
        f"{directory.name} / 4": sum(measure_losses(quarter, truth) for quarter in quarters) / len(quarters),
    }


def measure_grid_losses(seed_count):
    """Return the losses by task, cell and seed."""
    rows = {}
    for name in (name for name in TASKS if name.startswith("pair")):
        for cell in CELLS:
            for seed in range(seed_count):
                task, votes = simulate_votes(TASKS[name], cell, seed)
                losses = measure_losses(task.build_frame(votes), pd.Series(task.truth))
                rows[cell.assignment, cell.population, name, cell.votes_per_item, seed] = losses
    return pd.DataFrame(rows).T


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    seed_count = int(sys.argv[1]) if sys.argv[1:] else 3
    for directory in sorted((DATA / "pairs").iterdir()):
        print_table("Real votes", pd.DataFrame(measure_real_losses(directory, seed_count)), 2)
    print_table("Stress tests", pd.DataFrame(measure_stress_losses(seed_count)), 2)
    losses = measure_grid_losses(seed_count)
    print_table("Grid", losses.agg(["mean", "sem"]).T)
    for level, axis in enumerate(("assignment", "population")):
        print_table(f"Grid, by {axis}", losses.groupby(level=level).mean().T, 2)
