"""The reprs of the diagnostic results, and the effect of each config."""

import numpy as np
import pandas as pd
import pytest
from sklearn.tree import DecisionTreeClassifier

import labelkit as lk
from labelkit.diagnostics.checks import run_checks
from labelkit.diagnostics.config import CurveConfig, DuplicateConfig, OutlierConfig, SliceConfig
from labelkit.diagnostics.duplicates import build_duplicate_table
from labelkit.diagnostics.neighbors import NeighborIndex
from labelkit.diagnostics.outliers import build_outlier_table

SITES = pd.DataFrame({"site": list("ABCD") * 100})


@pytest.fixture
def rows():
    """200 rows, with one pair of near duplicates and one outlier."""
    rows = np.random.default_rng(0).normal(size=(200, 5))
    rows[7] = rows[3] + 0.001
    rows[9] += 10
    return rows


def test_reprs_summarize_results(rows):
    labels = pd.Series(rows[:, 0] > 0)
    checks, _ = run_checks(rows, labels, labels * 0.0, labels.index, 0)
    assert repr(checks) == "Checks(2 duplicates, 1 outlier, 0 slices)"
    assert repr(lk.split(rows, time=np.arange(200))) == "Split(160 train, 40 test, 0 left out)"
    assert repr(lk.compare_samples(rows[:100], rows[100:] + np.eye(5)[2] * 3)).endswith("1 shifted column)")
    assert repr(lk.learning_curve(rows, labels)).endswith("at 160 training items)")
    assert repr(lk.simulate_crowd(labels, [0.8] * 4)) == "SimulatedCrowd(600 votes, 4 annotators)"
    weak_slice = lk.find_slices(SITES, SITES["site"] == "B").iloc[0]
    lift = lk.lift_slice(DecisionTreeClassifier(random_state=0), SITES, [0, 1, 0, 0] * 100, weak_slice)
    assert repr(lift) == "Lift(error: slice 0.0% to 0.0%, rest 0.0% to 0.0%, all 0.0% to 0.0%)"


def test_configs_override_defaults(rows):
    index = NeighborIndex.from_features(rows)
    assert build_duplicate_table(index, config=DuplicateConfig(max_distance_ratio=0))["group"].isna().all()
    assert not build_outlier_table(index, OutlierConfig(min_score=100))["flagged"].any()
    assert lk.find_slices(SITES, SITES["site"] == "B", config=SliceConfig(min_rows=80)).empty
    assert lk.learning_curve(rows, rows[:, 0] > 0, config=CurveConfig(size_count=4)).errors.shape == (10, 4)
