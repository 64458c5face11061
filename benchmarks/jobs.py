"""End-to-end time of each command, from process start to saved report, against an equivalent peer script.

Usage: python -m benchmarks.jobs [audit] [tables] [texts] [dask]
"""

import contextlib
import os
import shutil
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import pandas as pd
from sklearn.datasets import make_classification

import labelkit as lk
from benchmarks.cluster import write_votes
from benchmarks.datasets import compute_f1
from benchmarks.encoders import load_text_set
from benchmarks.inputs import sample_labels, simulate_features, simulate_shuffled_votes
from benchmarks.timing import measure_best_time, print_header, print_timing
from labelkit.encoders.selection import ENGLISH_MODEL

PEER_SCRIPTS = Path(__file__).resolve().with_name("peer_scripts")
ROW_COUNT = 100_000


def run_python(*arguments):
    shutil.rmtree("embeddings", ignore_errors=True)
    environment = os.environ | {"LABELKIT_CACHE": "embeddings"}
    subprocess.run([sys.executable, *arguments], check=True, capture_output=True, env=environment)


def compare_with_script(name, table, command, script, *script_arguments, repeats):
    table.to_csv("input.csv", index=False)
    own = measure_best_time(
        lambda: run_python("-m", "labelkit", *command.split(), "input.csv", "--out", "out"), repeats
    )
    peer = measure_best_time(
        lambda: run_python(PEER_SCRIPTS / script, "input.csv", "peer.csv", *script_arguments), repeats
    )
    print_timing(name, own, peer)


def report_f1(is_wrong):
    own, peer = (
        compute_f1(pd.read_csv(path)["flagged"].to_numpy(), is_wrong)
        for path in ("out/issues.csv", "peer.csv")
    )
    print(f"{'    F1 of the flags':<52}{own:>11.3f}{peer:>11.3f}", flush=True)


def benchmark_audit():
    compare_with_script(
        "audit, 5,000 votes", simulate_shuffled_votes(1_000, 50, 5, 5)[0], "audit", "audit.py", repeats=9
    )


def simulate_tables():
    """Yield a name, features, true labels, a noise model and a noise rate."""
    for class_count, column_count in [(5, 20), (6, 24)]:
        truth = sample_labels(ROW_COUNT, class_count)
        yield f"{class_count} round classes", simulate_features(truth, column_count), truth, "uniform", 0.2
    for column_count, class_count, cluster_count, kind in [
        (20, 2, 8, "uniform"),
        (20, 5, 2, "class"),
        (24, 6, 2, "uniform"),
        (20, 10, 2, "uniform"),
    ]:
        features, truth = make_classification(
            ROW_COUNT,
            column_count,
            n_informative=12,
            n_classes=class_count,
            n_clusters_per_class=cluster_count,
            flip_y=0,
            random_state=0,
        )
        name = f"{class_count} classes of {cluster_count} clusters"
        yield name, pd.DataFrame(features).add_prefix("x"), truth, kind, 0.1


def benchmark_tables():
    for name, features, truth, kind, rate in simulate_tables():
        given = lk.add_label_noise(truth, rate, kind).to_numpy()
        table = features.assign(label=given).reset_index(names="item")
        compare_with_script(
            f"clean, {ROW_COUNT:,} × {features.shape[1]}, {name}", table, "clean", "clean_table.py", repeats=1
        )
        report_f1(given != truth)


def benchmark_texts():
    values, given, truth = load_text_set("banking77")
    table = pd.DataFrame({"text": values, "label": given}).reset_index(names="item")
    compare_with_script(
        "clean, 10,000 texts", table, "clean --encoder auto", "clean_texts.py", ENGLISH_MODEL, repeats=1
    )
    report_f1((given != truth).to_numpy())


def benchmark_dask():
    """Compare an audit on Dask with the same audit in memory. Both write Parquet."""
    Path("votes").mkdir()
    write_votes(Path("votes"), 10)
    command = partial(run_python, "-m", "labelkit", "audit", "votes", "--format", "parquet", "--out")
    on_dask, in_memory = partial(command, "dask", "--cluster", "local"), partial(command, "memory")
    print_timing(
        "audit, 10M votes, on Dask against in memory",
        measure_best_time(on_dask, 1),
        measure_best_time(in_memory, 1),
    )


if __name__ == "__main__":
    print_header()
    jobs = {
        "audit": benchmark_audit,
        "tables": benchmark_tables,
        "texts": benchmark_texts,
        "dask": benchmark_dask,
    }
    for name in sys.argv[1:] or jobs:
        with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
            jobs[name]()
