"""Print the default's mean gain over the plain method in each cell.

Usage: python -m benchmarks.grid.run [TASK_PREFIX [SEED_COUNT]]
"""

import sys
import warnings

import numpy as np
import pandas as pd

from benchmarks.datasets import print_table
from benchmarks.grid.design import CELLS, simulate_votes
from benchmarks.grid.kinds import TASKS

MAX_LOSS = 0.015


def measure_gains(task_name, cell, seeds):
    """Return the default's score minus the plain method's, for each seed."""
    simulations = (simulate_votes(TASKS[task_name], cell, seed) for seed in seeds)
    return np.array([np.subtract(*task.compute_scores(votes)) for task, votes in simulations])


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    prefix, seed_count = sys.argv[1] if sys.argv[1:] else "", int(sys.argv[2]) if sys.argv[2:] else 20
    for name in (name for name in TASKS if name.startswith(prefix)):
        rows = [vars(cell) | {"gain": measure_gains(name, cell, range(seed_count)).mean()} for cell in CELLS]
        table = pd.DataFrame(rows)
        gains = table["gain"]
        failure_count = (gains < -MAX_LOSS).sum()
        title = f"{name}: mean {gains.mean():+.3f}, min {gains.min():+.3f}, {failure_count} cells fail"
        pivoted = table.pivot(index="assignment", columns=["votes_per_item", "population"], values="gain")
        print_table(title, pivoted.sort_index(axis=1))
