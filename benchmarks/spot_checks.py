"""Coverage and width of the intervals from 100 random gold labels, on real sets with at least 300 truths.

Usage: python -m benchmarks.spot_checks [SAMPLE_COUNT]
"""

import sys
import warnings

import numpy as np
import pandas as pd
from ppi_py import ppi_mean_ci

import labelkit as lk
from benchmarks.datasets import load_datasets, print_table, score_labels
from labelkit.stats.calibration import compute_wilson_interval

GOLD_LABEL_COUNT = 100
MIN_TRUTHS = 300
MIN_VOTES = 20


def compute_ppi_width(majority, gold, classes):
    """Compute the mean width of ppi-python's power-tuned intervals, with the majority label as prediction."""
    remaining, widths = majority.drop(gold.index), []
    for name in classes:
        columns = (1.0 * (labels == name).to_numpy() for labels in (gold, majority[gold.index], remaining))
        low, high = ppi_mean_ci(*columns, alpha=0.05)
        widths.append(float(np.ravel(high - low)[0]))
    return np.mean(widths)


def measure_intervals(data, sample_count):
    """Average over `sample_count` gold samples. Items without a truth are excluded, so each sample is random."""
    truth, frame = data.truth, data.votes[data.votes["item"].isin(data.truth.index)]
    votes = lk.Annotations.from_long(frame)
    is_correct = (frame["label"] == frame["item"].map(truth)).groupby(frame["annotator"])
    accuracy = is_correct.mean()[is_correct.size() >= MIN_VOTES]
    before, majority, rows = lk.aggregate(votes), lk.aggregate(votes, "majority").labels, []
    for seed in range(sample_count):
        gold = truth.sample(GOLD_LABEL_COUNT, random_state=seed)
        result, remaining = lk.aggregate(votes, random_gold=gold), truth.drop(gold.index)
        (low, high), proportions = result.error_range, result.shares
        true_proportions = truth.value_counts(normalize=True).reindex(proportions.index, fill_value=0)
        annotators = result.annotators.loc[accuracy.index]
        verified = annotators[annotators["verified"] & (annotators["gold_votes"] > 0)]
        _, *bounds = compute_wilson_interval(
            verified["gold_accuracy"] * verified["gold_votes"], verified["gold_votes"]
        )
        old, new = (
            score_labels(consensus.labels, consensus.certainty, remaining) for consensus in (before, result)
        )
        rows.append(
            {
                "errors held": low <= (result.labels[truth.index] != truth).mean() <= high,
                "errors width": high - low,
                "shares held": true_proportions.between(
                    proportions["low"] - 1e-9, proportions["high"] + 1e-9
                ).mean(),
                "shares width": (proportions["high"] - proportions["low"]).mean(),
                "ppi width": compute_ppi_width(majority, gold, proportions.index),
                "annotators held": accuracy.between(
                    annotators["accuracy_low"] - 1e-9, annotators["accuracy_high"] + 1e-9
                ).mean(),
                "over Wilson": (
                    (verified["accuracy_high"] - verified["accuracy_low"]) / (bounds[1] - bounds[0])
                ).mean(),
                "ece": new["ece"],
                "gain": new["accuracy"] - old["accuracy"],
            }
        )
    return pd.DataFrame(rows).mean()


def run_benchmark(sample_count):
    datasets = [data for group in ("votes", "judges", "features") for data in load_datasets(group)]
    datasets = [data for data in datasets if len(data.truth) >= MIN_TRUTHS and data.name != "music_genre"]
    table = pd.DataFrame({data.name: measure_intervals(data, sample_count) for data in datasets}).T
    table["over ppi"] = table["shares width"] / table["ppi width"]
    table.loc["mean"] = table.mean()
    return table


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print_table(
        "Votes alone, with 100 random checks", run_benchmark(int(sys.argv[1]) if sys.argv[1:] else 20)
    )
