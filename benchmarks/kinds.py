"""Ratings, label sets and pairs: accuracy on real data, simulated designs, speed and memory.

Run `python -m benchmarks.kinds`, or name some of: accuracy, coverage, simulated, speed, pairs, memory.
"""

import resource
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import labelkit as lk
from benchmarks import simulated_kinds as simulated
from benchmarks.datasets import DATA
from benchmarks.timing import print_header, print_timing

# Candidates, annotators and prompts.
PAIR_SHAPES = [(20, 10, 0), (20, 10, 300_000), (1_000, 2_000, 0), (100_000, 20_000, 0)]


def rename_for_crowdkit(votes):
    return votes.rename(columns={"item": "task", "annotator": "worker"})


def compute_z_scores(votes):
    by_rater = votes.groupby("annotator")["label"]
    scores = (votes["label"] - by_rater.transform("mean")) / by_rater.transform("std")
    return scores.fillna(0).groupby(votes["item"]).mean()


def fit_noisy_bradley_terry(votes):
    from crowdkit.aggregation import NoisyBradleyTerry

    return NoisyBradleyTerry().fit_predict(rename_for_crowdkit(votes))


def fit_evalica_bradley_terry(votes):
    import evalica

    winners = np.array([evalica.Winner.Y, evalica.Winner.X], dtype=object)[
        (votes["label"] == votes["left"]) * 1
    ]
    return evalica.bradley_terry(votes["left"], votes["right"], list(winners)).scores


def fit_dawid_skene_per_class(votes):
    from crowdkit.aggregation import DawidSkene

    indicators = simulated.build_indicators(votes).astype(int)
    return pd.DataFrame(
        {
            name: DawidSkene().fit_predict(rename_for_crowdkit(votes.assign(label=indicators[name])))
            for name in indicators
        }
    )


METHODS = {
    "ratings": {
        "labelkit": lambda votes: lk.aggregate_ratings(votes).scores["score"],
        "mean": lambda votes: votes.groupby("item")["label"].mean(),
        "z-scores": compute_z_scores,
    },
    "pairs": {
        "labelkit": lambda votes: lk.aggregate_pairs(votes).scores["score"],
        "Bradley-Terry": simulated.fit_bradley_terry,
        "noisy Bradley-Terry": fit_noisy_bradley_terry,
    },
    "multilabel": {
        "labelkit": lambda votes: lk.aggregate_multilabel(votes).labels,
        "majority": simulated.compute_majority,
        "Dawid-Skene": fit_dawid_skene_per_class,
    },
}
METRICS = {"ratings": simulated.spearman, "pairs": simulated.in_order, "multilabel": simulated.f1}


def load_dataset(directory):
    votes, truth = (
        pd.read_csv(directory / "annotations.csv"),
        pd.read_csv(directory / "truth.csv", index_col="item"),
    )
    if directory.parent.name != "multilabel":
        return votes, truth.iloc[:, 0]
    votes, truth = (
        table.assign(label=[tuple(filter(None, cell.split("|"))) for cell in table["label"].fillna("")])
        for table in (votes, truth)
    )
    return votes, simulated.build_indicators(truth).reindex(
        columns=simulated.build_indicators(votes).columns, fill_value=False
    )


def measure_accuracy():
    for kind, methods in METHODS.items():
        sets = {directory.name: load_dataset(directory) for directory in sorted((DATA / kind).iterdir())}
        scores = {
            name: {each: METRICS[kind](method(votes), truth) for each, (votes, truth) in sets.items()}
            for name, method in methods.items()
        }
        table = pd.DataFrame(scores)
        table.loc["mean"] = table.mean()
        print(table.rename_axis(kind).round(4), end="\n\n", flush=True)


def measure_coverage():
    """How often `low` to `high` holds the reference rating, alone and with a random fifth of it as gold."""
    for directory in sorted((DATA / "ratings").iterdir()):
        votes, truth = load_dataset(directory)
        sample = truth.sample(min(len(truth) // 5, 100), random_state=0)
        rest = truth.drop(sample.index)
        results = (
            lk.aggregate_ratings(votes, random_gold=gold).scores.loc[rest.index] for gold in (None, sample)
        )
        print(
            f"{directory.name:<20}",
            *(f"{rest.between(r['low'], r['high']).mean():.2f}" for r in results),
            flush=True,
        )


def measure_designs():
    for simulate, score, design in simulated.DESIGNS:
        ours, plain = simulated.compute_mean_scores(simulate, score, design, 20)
        print(f"{simulate.__name__:<12}{design!s:<40}{ours:.3f} {plain:.3f} {ours - plain:+.3f}", flush=True)


def measure_cpu_time(function, votes):
    with warnings.catch_warnings(action="ignore"):
        function(votes[:1000])  # imports and compiled code
    start = time.process_time()
    function(votes)
    return time.process_time() - start


def measure_speed():
    print_header()
    votes, _ = simulated.pairs(n_things=1_000, n_annotators=2_000, n_votes=1_000_000, habits=0.4, spam=0.1)
    ours = measure_cpu_time(METHODS["pairs"]["labelkit"], votes)
    print_timing(
        "1M pairs, evalica's plain Bradley-Terry", ours, measure_cpu_time(fit_evalica_bradley_terry, votes)
    )
    print_timing(
        "1M pairs, crowd-kit's noisy Bradley-Terry", ours, measure_cpu_time(fit_noisy_bradley_terry, votes)
    )
    votes, _ = simulated.label_sets(
        n_items=20_000, n_annotators=500, per_item=5, n_classes=8, habits=0.5, spam=0.1
    )
    times = (measure_cpu_time(METHODS["multilabel"][name], votes) for name in ("labelkit", "Dawid-Skene"))
    print_timing("100,000 label sets, crowd-kit's Dawid-Skene", *times)


def measure_pair_shapes():
    """Time 900,000 pairs in CPU seconds: the scores, all tables of `aggregate_pairs`, and the whole command."""
    print(f"{'candidates':>10}{'annotators':>12}{'prompts':>10}{'scores':>9}{'tables':>9}{'audit':>9}")
    for candidate_count, annotator_count, prompt_count in PAIR_SHAPES:
        votes, _ = simulated.pairs(0, candidate_count, annotator_count, 900_000, habits=0.3)
        if prompt_count:
            votes["item"] = np.arange(len(votes)) % prompt_count
        seconds = [measure_cpu_time(step, votes) for step in (compute_pair_scores, compute_pair_tables)]
        print(
            f"{candidate_count:>10,}{annotator_count:>12,}{prompt_count:>10,}"
            + "".join(f"{each:>9.1f}" for each in (*seconds, measure_audit_command(votes))),
            flush=True,
        )


def fit_pairs(votes):
    return lk.aggregate_pairs(lk.Annotations.from_pairs(votes, item="item" if "item" in votes else None))


def compute_pair_scores(votes):
    return fit_pairs(votes).scores


def compute_pair_tables(votes):
    pairs = fit_pairs(votes)
    return pairs.scores, pairs.annotators, pairs.comparisons


def measure_audit_command(votes):
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "votes.csv")
        votes.to_csv(path, index=False)
        command = [sys.executable, "-m", "labelkit", "audit", path, "--out", Path(directory, "out")]
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        subprocess.run(command, check=True, capture_output=True)
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def measure_memory():
    """Each step has a process of its own, so that its peak is its own."""
    write = (
        "from benchmarks.simulated_kinds import *; ratings(0, 2_000_000, 2_000, 5, 0.4)[0].to_parquet({0!r})"
    )
    steps = {
        "aggregate_ratings": "lk.aggregate_ratings(lk.read_annotations({0!r})).scores",
        "audit": "lk.audit({0!r}).save({0!r} + '.out')",
    }
    with tempfile.TemporaryDirectory() as directory:
        path = str(Path(directory, "ratings.parquet"))
        subprocess.run([sys.executable, "-c", write.format(path)], check=True)
        for name, step in steps.items():
            code = f"from benchmarks.kinds import *; {step.format(path)}; show_usage({name!r})"
            subprocess.run([sys.executable, "-c", code], check=True)


def show_usage(name):
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    print(f"10M distinct ratings, {name}: {time.process_time():.1f} s, {peak:.2f} GB", flush=True)


if __name__ == "__main__":
    parts = {
        "accuracy": measure_accuracy,
        "coverage": measure_coverage,
        "simulated": measure_designs,
        "speed": measure_speed,
        "pairs": measure_pair_shapes,
        "memory": measure_memory,
    }
    for name in sys.argv[1:] or parts:
        parts[name]()
