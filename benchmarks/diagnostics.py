"""Compare duplicates and outliers with Datalab and slices with sliceline, and backtest learning curves.

Needs the `benchmarks` dependency group. Usage: python -m benchmarks.diagnostics [neighbors] [slices] [curves]
"""

import contextlib
import io
import sys
import time
import warnings
from functools import partial

import numpy as np
import pandas as pd
from sklearn.datasets import load_digits, make_blobs, make_classification
from sklearn.neighbors import NearestNeighbors

import labelkit as lk
from benchmarks.datasets import compute_f1, load_datasets, print_table
from benchmarks.timing import measure_best_time, print_header, print_timing
from labelkit.simulate.paper import make_paper_data


def simulate_slice(row_count, seed, condition_count, column_count=20):
    """Simulate a table, a slice mask of 3% of its rows, and errors at a rate of 30% inside and 10% outside."""
    rng = np.random.default_rng(seed)
    numbers = {f"x{i}": rng.random(row_count) for i in range(column_count // 2)}
    categories = {
        f"c{i}": pd.Categorical.from_codes(rng.integers(4, size=row_count), list("ABCD"))
        for i in range(column_count // 2)
    }
    table = pd.DataFrame(numbers | categories)
    inside = {
        1: table["x0"] > 0.97,
        2: (table["x0"] > 0.88) & (table["c0"] == "B"),
        3: (table["x0"] > 0.65) & (table["x1"] < 0.343) & (table["c0"] == "B"),
    }[condition_count]
    return table, inside, rng.random(row_count) < np.where(inside, 0.3, 0.1)


def benchmark_neighbors(row_count=100_000, injected_count=500):
    from cleanlab import Datalab

    rng = np.random.default_rng(0)
    rows, _ = make_blobs(row_count, 32, centers=20, center_box=(-3, 3), random_state=0)
    noise = rng.normal(size=(injected_count, 32)) * rng.choice([0, 0.01, 0.05], (injected_count, 1))
    rows[:injected_count] = rows[injected_count : 2 * injected_count] + noise
    rows[-injected_count:] += rng.normal(size=(injected_count, 32)) * rng.uniform(1.5, 4, (injected_count, 1))
    is_duplicate, is_outlier = (
        np.arange(row_count) < 2 * injected_count,
        np.arange(row_count) >= row_count - injected_count,
    )

    start = time.perf_counter()
    duplicates, outliers = lk.find_duplicates(rows)["group"].notna(), lk.find_outliers(rows)["flagged"]
    middle = time.perf_counter()
    with contextlib.redirect_stdout(io.StringIO()):
        lab = Datalab({"row": np.arange(row_count)})
        # Given this graph, Datalab is many times faster than with its own search by cosine.
        graph = (
            NearestNeighbors(n_neighbors=10).fit(rows.astype(np.float32)).kneighbors_graph(mode="distance")
        )
        lab.find_issues(knn_graph=graph, issue_types={"near_duplicate": {}, "outlier": {}})
    print_timing("Duplicates and outliers, 100,000 × 32", middle - start, time.perf_counter() - middle)
    peer_issues = lab.get_issues()
    scores = {
        "labelkit": [compute_f1(duplicates, is_duplicate), compute_f1(outliers, is_outlier)],
        "Datalab": [
            compute_f1(peer_issues["is_near_duplicate_issue"], is_duplicate),
            compute_f1(peer_issues["is_outlier_issue"], is_outlier),
        ],
    }
    print_table("F1 on planted cases", pd.DataFrame(scores, ["duplicates", "outliers"]))


def benchmark_slices():
    from sliceline import Slicefinder

    # With two conditions on 1M rows, sliceline needs over 19 GB. labelkit always tries three.
    for row_count, condition_count in [(1_000_000, 1), (100_000, 2)]:
        table, _, errors = simulate_slice(row_count, 0, 2)
        # sliceline needs bins, and binning is excluded from its time.
        binned = table.apply(lambda c: c.cat.codes if c.dtype == "category" else (c * 8).astype(int))
        finder = Slicefinder(alpha=0.95, k=1, max_l=condition_count, min_sup=row_count // 100, verbose=False)
        peer = measure_best_time(partial(finder.fit, binned.to_numpy(), errors.astype(float)), 2)
        own_seconds = measure_best_time(partial(lk.find_slices, table, errors))
        print_timing(f"Slices, {row_count:,} × 20, sliceline to depth {condition_count}", own_seconds, peer)


def benchmark_curves():
    """Fit on a quarter of each data set, and predict the accuracy measured on the whole."""
    datasets = {
        data.name: (data.features.loc[data.truth.index], data.truth) for data in load_datasets("features")
    }
    datasets |= {
        "digits": load_digits(return_X_y=True, as_frame=True),
        "paper": make_paper_data(4_000),
        "clusters": make_classification(4_000, 60, n_informative=30, n_classes=4, random_state=0),
    }
    rows = []
    for name, (features, labels) in datasets.items():
        features, labels = pd.DataFrame(features), pd.Series(labels)
        size, actual = next(reversed(lk.learning_curve(features, labels).table["accuracy"].to_dict().items()))
        for seed in range(4):
            quarter = labels.sample(frac=0.25, random_state=seed)
            curve = lk.learning_curve(features.loc[quarter.index], quarter, random_state=seed)
            predictions = {shape: curve.predict(size, shape).iloc[0] for shape in ("line", "saturating")}
            absolute_errors = {
                shape: abs(prediction["accuracy"] - actual) for shape, prediction in predictions.items()
            }
            covered = predictions["line"]["low"] <= actual <= predictions["line"]["high"]
            baseline_error = abs(curve.table["accuracy"].iloc[-1] - actual)
            rows.append({"set": name, "last value": baseline_error, **absolute_errors, "covered": covered})
    table = pd.DataFrame(rows).groupby("set").mean()
    table.loc["mean"] = table.mean()
    print_table("Absolute error of the extrapolated accuracy", table)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print_header()
    sections = {"neighbors": benchmark_neighbors, "slices": benchmark_slices, "curves": benchmark_curves}
    for name in sys.argv[1:] or sections:
        sections[name]()
