import numpy as np
import pandas as pd
import pytest

from labelkit.kinds.box.geometry import GEOMETRY as BOX
from labelkit.kinds.span.geometry import GEOMETRY as SPAN
from labelkit.regions.array import Regions
from labelkit.regions.matching import find_overlaps, find_overlaps_within, match_greedily


def draw_regions(geometry, seed):
    rng = np.random.default_rng(seed)
    lower = rng.integers(0, 12, (40, len(geometry.columns) // 2))
    edges = np.hstack([lower, lower + rng.integers(0, 7, lower.shape)]).astype(float)
    rows, labels = rng.integers(0, 4, 40), np.zeros(40, dtype=int)
    return Regions.from_rows(geometry, rows, 5, geometry.from_edges(edges), labels, pd.Index(["a"]))[0]


def list_overlaps(first, second):
    def list_cells(edges):
        lower, upper = np.split(edges.astype(int), 2)
        return {tuple(lower + index) for index in np.ndindex(*(upper - lower))}

    return {
        (i, j): len(a & b) / len(a | b)
        for i, a in enumerate(map(list_cells, first.edges))
        for j, b in enumerate(map(list_cells, second.edges))
        if first.rows[i] == second.rows[j] and a & b
    }


@pytest.mark.parametrize("geometry", [SPAN, BOX])
def test_overlaps_equal_naive_count_of_cells(geometry):
    first, second = draw_regions(geometry, 0), draw_regions(geometry, 1)
    between = [((i, j), iou) for i, j, iou in zip(*find_overlaps(first, second), strict=True)]
    assert sorted(between) == sorted(list_overlaps(first, second).items())
    within = zip(*find_overlaps_within(first.rows, first.edges)[:2], strict=True)
    assert sorted(map(sorted, within)) == [[i, j] for i, j in list_overlaps(first, first) if i < j]


def test_greedy_matching_equals_sequential_algorithm():
    first, second, scores = np.random.default_rng(0).integers(0, 30, (3, 100))
    expected = []
    for index in np.argsort(-scores, kind="stable"):
        if first[index] not in first[expected] and second[index] not in second[expected]:
            expected.append(index)
    assert match_greedily(first, second, scores).tolist() == sorted(expected)
