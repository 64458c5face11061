"""Speed relative to a peer library, including input conversion and result construction.

Usage: python -m benchmarks.speed [SECTION ...]
"""

import sys
import tempfile
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv as pa_csv

import labelkit as lk
from benchmarks.inputs import (
    convert_ids_to_strings,
    sample_labels,
    simulate_features,
    simulate_probabilities,
    simulate_shuffled_votes,
)
from benchmarks.peers import to_cleanlab_table, to_crowdkit_table
from benchmarks.timing import measure_best_time, print_header, print_timing
from labelkit.simulate.paper import make_paper_data, simulate_paper_crowd


def measure_consensus_time(votes, method, **inputs):
    def compute_consensus():
        result = lk.aggregate(votes, method, **inputs)
        return result.labels, result.certainty, result.probabilities

    return measure_best_time(compute_consensus, 7)


def benchmark_votes():
    from crowdkit.aggregation import DawidSkene, MajorityVote

    numbered, _ = simulate_shuffled_votes(200_000, 2_000, 5, 5)
    for ids, table in [("", numbered), (", string ids", convert_ids_to_strings(numbered))]:
        peer_votes = to_crowdkit_table(table)
        peer = measure_best_time(lambda peer_votes=peer_votes: DawidSkene(20, tol=-np.inf).fit(peer_votes), 2)
        print_timing(
            f"Dawid-Skene, 1M votes{ids}",
            measure_consensus_time(table, lk.DawidSkene(max_iter=20, tol=0)),
            peer,
        )
        print_timing(f"auto against that Dawid-Skene{ids}", measure_consensus_time(table, "auto"), peer)
        peer = measure_best_time(lambda peer_votes=peer_votes: MajorityVote().fit(peer_votes), 7)
        print_timing(f"Majority vote, 1M votes{ids}", measure_consensus_time(table, "majority"), peer)


def benchmark_crowdlab():
    from cleanlab.multiannotator import get_label_quality_multiannotator

    table, truth = simulate_shuffled_votes(20_000, 200, 10, 3)
    probabilities, (wide, _) = simulate_probabilities(truth, 10), to_cleanlab_table(table)
    only_labels = {"return_detailed_quality": False, "return_annotator_stats": False, "verbose": False}
    peer = measure_best_time(lambda: get_label_quality_multiannotator(wide, probabilities, **only_labels), 1)
    print_timing(
        "CROWDLAB, 20,000 × 200", measure_consensus_time(table, "crowdlab", pred_probs=probabilities), peer
    )


def benchmark_cleaning():
    from cleanlab.filter import find_label_issues

    for item_count, class_count in [(100_000, 5), (1_000_000, 10), (50_000, 1_000)]:
        truth = sample_labels(item_count, class_count)
        inputs = lk.add_label_noise(truth, 0.2).to_numpy(), simulate_probabilities(truth, class_count)
        peer = min(
            measure_best_time(partial(find_label_issues, *inputs, n_jobs=n_jobs), 7) for n_jobs in (1, 2)
        )
        for method in ("prune_by_noise_rate", "auto"):
            own = measure_best_time(partial(lk.find_label_issues, *inputs, method=method), 7)
            print_timing(f"{method}, {item_count:,} × {class_count:,}", own, peer)


def benchmark_classifier():
    from cleanlab.classification import CleanLearning
    from sklearn.ensemble import RandomForestClassifier
    from sklearn.linear_model import LogisticRegression

    cases = {  # each side gets the best of the variants
        "logistic regression": ([LogisticRegression()], [2_000, 20_000, 100_000], 5),
        "forest": (
            [RandomForestClassifier(50, random_state=0, n_jobs=n) for n in (1, -1)],
            [2_000, 10_000],
            2,
        ),
    }
    for name, (variants, sizes, repeats) in cases.items():
        peers = [CleanLearning(e, find_label_issues_kwargs={"n_jobs": n}) for e in variants for n in (1, 2)]
        for row_count in sizes:
            truth = sample_labels(row_count, 5)
            inputs = simulate_features(truth).to_numpy(), lk.add_label_noise(truth, 0.2).to_numpy()
            own, peer = (
                min(measure_best_time(partial(model.fit, *inputs), repeats) for model in models)
                for models in (map(lk.CleanClassifier, variants), peers)
            )
            print_timing(f"CleanClassifier, {name}, {row_count:,} × 20", own, peer)


def benchmark_alpha():
    import krippendorff
    from crowdkit.metrics.data import alpha_krippendorff

    table, _ = simulate_shuffled_votes(200_000, 2_000, 5, 5)
    peer_votes = to_crowdkit_table(table)

    def compute_alpha_from_counts():  # its other input, a matrix of annotators × items, would take 3 GB
        counts = table.groupby(["item", "label"]).size().unstack(fill_value=0)
        return krippendorff.alpha(value_counts=counts.to_numpy(), level_of_measurement="nominal")

    own = measure_best_time(lambda: lk.krippendorff_alpha(table))
    print_timing(
        "Krippendorff's alpha, 1M votes, crowd-kit",
        own,
        measure_best_time(lambda: alpha_krippendorff(peer_votes), 1),
    )
    print_timing(
        "Krippendorff's alpha, 1M votes, krippendorff", own, measure_best_time(compute_alpha_from_counts)
    )


def benchmark_reading():
    table, _ = simulate_shuffled_votes(2_000_000, 2_000, 5, 5)
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "votes.csv"
        for ids, frame in [("", table), (", string ids", convert_ids_to_strings(table))]:
            pa_csv.write_csv(pa.Table.from_pandas(frame), path, pa_csv.WriteOptions(quoting_style="none"))
            peer = measure_best_time(
                lambda: [column.dictionary_encode() for column in pa_csv.read_csv(path).columns], 2
            )
            print_timing(
                f"Reading 10M votes{ids}, against bare Arrow",
                measure_best_time(lambda: lk.read_annotations(path), 2),
                peer,
            )


def benchmark_training():
    from benchmarks.plain_crowdteacher import fit_plain

    features, truth = make_paper_data(10_000)
    consensus = lk.aggregate(simulate_paper_crowd(truth).votes, "dawid-skene")
    own = measure_best_time(lambda: lk.CrowdTeacher.paper().fit(features, consensus), 2)
    peer = measure_best_time(
        lambda: fit_plain(
            features, consensus.classes.get_indexer(consensus.labels), consensus.certainty.to_numpy()
        ),
        1,
    )
    print_timing("CrowdTeacher.paper(), 10,000 × 40", own, peer)


SECTIONS = {
    "votes": benchmark_votes,
    "crowdlab": benchmark_crowdlab,
    "cleaning": benchmark_cleaning,
    "classifier": benchmark_classifier,
    "alpha": benchmark_alpha,
    "reading": benchmark_reading,
    "training": benchmark_training,
}

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print_header()
    for name in sys.argv[1:] or SECTIONS:
        SECTIONS[name]()
