"""Disable each correction of `AutoConfig` in turn, and print its gain on real vote sets and on the grid.

Usage: python -m benchmarks.ablation [GROUP...], where a group is votes, judges, features or grid.
A gain is the default's score minus the score without the correction; for ECE, the sign is reversed.
"""

import sys
import warnings
from dataclasses import replace
from itertools import cycle

import pandas as pd

import labelkit as lk
from benchmarks.datasets import Dataset, load_datasets, print_table, score_labels
from benchmarks.grid.design import CELLS, simulate_votes
from benchmarks.grid.kinds import TASKS
from labelkit.consensus.auto.config import AutoConfig, get_disabled_values


def simulate_grid():
    """Simulate each cell once, rotating through the choice tasks."""
    task_names = [name for name in TASKS if name.startswith("choice")]
    for cell, name in zip(CELLS, cycle(task_names)):
        task, votes = simulate_votes(TASKS[name], cell, seed=0)
        yield Dataset(f"{name}:{cell}", task.build_frame(votes), pd.Series(task.truth))


def score_config(data, config):
    """Return accuracy and negated ECE, so that higher is better for both."""
    result = lk.aggregate(data.votes, lk.Auto(config=config), features=data.features)
    return pd.Series(score_labels(result.labels, result.certainty, data.truth)) * [1, -1]


def measure_gains(datasets):
    """Return the mean, max and min gain over `datasets`, by correction and metric."""

    def score_datasets(config):
        return pd.DataFrame([score_config(data, config) for data in datasets])

    default_scores, gains = score_datasets(AutoConfig()), {}
    for name, value in get_disabled_values().items():
        differences = default_scores - score_datasets(replace(AutoConfig(), **{name: value}))
        gains[name] = differences.agg(["mean", "max", "min"]).unstack()
    return pd.DataFrame(gains).T


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for group in sys.argv[1:] or ["votes", "judges", "features", "grid"]:
        print_table(
            group, measure_gains(list(simulate_grid()) if group == "grid" else load_datasets(group)), digits=4
        )
