import numpy as np
import pytest

from benchmarks.grid.design import CELLS
from benchmarks.grid.kinds import TASKS
from benchmarks.grid.run import MAX_LOSS, measure_gains

SEED_RANGES = [range(1), range(1, 4), range(4, 12)]
# Two votes from closed teams cannot separate a bias toward a class from that class being common, so
# the default breaks ties toward it. docs/benchmarks.md reports the loss.
UNIDENTIFIABLE_CELLS = {"choice-balanced": ["closed_teams-biased-2"]}
# These kinds share one model, and each runs a part of the grid to save time. benchmarks/grid/run.py runs all of it.
CELLS_BY_TASK = {"span": CELLS[::3], "box": CELLS[1::3]}


def is_clear_loss(task_name, cell):
    """Add seeds only while the mean loss exceeds the limit, and then allow two standard errors."""
    gains = np.empty(0)
    for seeds in SEED_RANGES:
        gains = np.append(gains, measure_gains(task_name, cell, seeds))
        if gains.mean() >= -MAX_LOSS:
            return False
    return gains.mean() + 2 * gains.std(ddof=1) / np.sqrt(len(gains)) < -MAX_LOSS


@pytest.mark.parametrize("task_name", TASKS)
def test_default_loses_to_plain_method_only_in_unidentifiable_cells(task_name):
    losses = [str(cell) for cell in CELLS_BY_TASK.get(task_name, CELLS) if is_clear_loss(task_name, cell)]
    assert losses == UNIDENTIFIABLE_CELLS.get(task_name, [])
