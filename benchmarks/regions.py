"""Accuracy, calibration and speed of the consensus of spans and boxes.

Usage: python -m benchmarks.regions [accuracy | simulated | ablation | speed | scaling]
"""

import sys
import tempfile
import time
import warnings
from dataclasses import fields, replace
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

import labelkit as lk
from benchmarks.datasets import DATA, compute_calibration_error, print_table
from benchmarks.region_peers import TokenVotes, cluster_with_majority
from benchmarks.simulated_regions import RegionDesign, compute_true_iou, score_regions, simulate_regions
from benchmarks.timing import print_header, print_timing
from labelkit.consensus.answers import AnswerSource
from labelkit.data.gold import GoldLabels
from labelkit.data.registry import get_kind
from labelkit.regions.consensus.config import RegionConfig
from labelkit.regions.table import parse_region_table

KINDS_BY_DATASET = {
    "spans/conll_crowd": "span",
    "spans/pico_participants": "span",
    "boxes/photo_objects": "box",
    "boxes/pedestrians": "box",
}
DESIGNS = {
    "short spans": RegionDesign(),
    "long spans": RegionDesign(class_count=1, max_length=30, boundary_error_rate=0.25),
    "no spaces": RegionDesign(max_length=8, token_width=1),
    "nested spans": RegionDesign(max_length=8, is_nested=True),
    "20 classes": RegionDesign(class_count=20),
    "careful spans": RegionDesign(
        miss_rate=0.03, spurious_rate=0.01, class_error_rate=0.02, boundary_error_rate=0.02
    ),
    "many spurious spans": RegionDesign(miss_rate=0.05, spurious_rate=0.2),
    "rare spans": RegionDesign(prevalence=0.03),
    "often missed spans": RegionDesign(miss_rate=0.5, spurious_rate=0.01),
    "rare boxes": RegionDesign("box", prevalence=0.03),
    "boxes": RegionDesign("box"),
    "nested boxes": RegionDesign("box", is_nested=True),
    "loose boxes": RegionDesign("box", edge_error=0.12),
    "many spurious boxes": RegionDesign("box", miss_rate=0.05, spurious_rate=0.2),
}


@cache
def load_dataset(name):
    """Return the votes, the texts or None, and the true regions."""
    directory, geometry = DATA / name, get_kind(KINDS_BY_DATASET[name]).codec.geometry
    truth, keys, _ = parse_region_table(pd.read_csv(directory / "truth.csv"), geometry, ["item"])
    assert keys["item"].tolist() == list(range(len(truth)))
    texts = (
        pd.read_csv(directory / "features.csv", keep_default_na=False)["text"]
        if geometry.is_discrete
        else None
    )
    return pd.read_csv(directory / "annotations.csv"), texts, truth


def aggregate_regions(votes, texts, kind, **changes):
    source, config = AnswerSource.from_votes(votes, kind), replace(RegionConfig(), **changes)
    auditor = get_kind(kind).auditor
    return auditor.aggregate_annotations(
        source, GoldLabels(None, None), features=texts, config=config
    ).regions


def score_consensus(regions, truth):
    is_correct = compute_true_iou(regions, truth) >= truth.geometry.min_correct_iou
    return {
        "f1": score_regions(regions, truth),
        "ece": compute_calibration_error(regions["certainty"], is_correct),
    }


def compare_methods(votes, texts, truth):
    from crowdkit.aggregation import DawidSkene, MajorityVote

    kind = truth.geometry.kind
    scores = score_consensus(aggregate_regions(votes, texts, kind), truth)
    scores["clustering"] = score_regions(cluster_with_majority(votes, kind), truth)
    if texts is not None:
        scores["f1 without texts"] = score_regions(lk.aggregate_spans(votes).regions, truth)
        tokens = TokenVotes(votes, texts)
        proportions = MajorityVote().fit_predict_proba(tokens.table).sort_index(axis=1)
        # The better of two ways to break ties: for the tag O, and against it.
        scores["token majority"] = max(
            score_regions(tokens.decode_tags(proportions.iloc[:, ::step].idxmax(axis=1)), truth)
            for step in (1, -1)
        )
        scores["token Dawid-Skene"] = score_regions(
            tokens.decode_tags(DawidSkene().fit_predict(tokens.table)), truth
        )
    return scores


def measure_accuracy():
    rows = {name: compare_methods(*load_dataset(name)) for name in KINDS_BY_DATASET}
    print_table("Real crowds", pd.DataFrame(rows).T)


def measure_simulated():
    rows = {}
    for name, design in DESIGNS.items():
        for vote_count in (2, 3, 5):
            votes, simulator = simulate_regions(
                design, 200, per_item=vote_count, spammer_count=vote_count // 5
            )
            texts = simulator.draw_texts() if simulator.geometry.is_discrete else None
            rows[name, vote_count] = compare_methods(votes, texts, simulator.truth)
    print_table("Simulated crowds: 2 or 3 votes per item, or 5 with a spammer", pd.DataFrame(rows).T)


def measure_ablation():
    changes = {"default": {}} | {
        field.name: {field.name: field.metadata["disabled"]}
        for field in fields(RegionConfig)
        if field.metadata
    }
    scores = {}
    for dataset, kind in KINDS_BY_DATASET.items():
        votes, texts, truth = load_dataset(dataset)
        for name, change in changes.items():
            scores[name, dataset] = score_consensus(aggregate_regions(votes, texts, kind, **change), truth)
    print_table("Each correction disabled", pd.DataFrame(scores).T.unstack())


def measure_cpu_time(function, *arguments):
    start = time.process_time()
    function(*arguments)
    return time.process_time() - start


def measure_speed():
    """The peer's time excludes tokenizing and decoding."""
    from crowdkit.aggregation import DawidSkene

    print_header()
    for name in (name for name, kind in KINDS_BY_DATASET.items() if kind == "span"):
        votes, texts, _ = load_dataset(name)
        own = min(
            measure_cpu_time(lambda *inputs: lk.aggregate_spans(*inputs).regions, votes, texts)
            for _ in range(3)
        )
        table, peer = TokenVotes(votes, texts).table, DawidSkene()
        seconds = measure_cpu_time(peer.fit_predict, table)
        print_timing(f"{name}, stopped after {len(peer.loss_history_)} iterations", own, seconds)
        print_timing(
            f"{name}, 20 iterations", own, measure_cpu_time(DawidSkene(20, -np.inf).fit_predict, table)
        )


def audit_file(directory, texts):
    lk.audit(Path(directory, "votes.csv"), texts).save(Path(directory, "audit"))


def measure_scaling():
    rows = {}
    for kind in ("span", "box"):
        for item_count in (12_000, 120_000):
            votes, simulator = simulate_regions(RegionDesign(kind), item_count, 200)
            texts = simulator.draw_texts() if kind == "span" else None
            with tempfile.TemporaryDirectory() as directory:
                votes.to_csv(Path(directory, "votes.csv"), index=False)
                rows[kind, votes["label"].count()] = {
                    "aggregate": measure_cpu_time(aggregate_regions, votes, texts, kind),
                    "audit, file to report": measure_cpu_time(audit_file, directory, texts),
                }
    print_table("CPU seconds by number of regions", pd.DataFrame(rows).T, 1)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for part in sys.argv[1:] or ["accuracy", "simulated", "ablation", "speed", "scaling"]:
        globals()[f"measure_{part}"]()
